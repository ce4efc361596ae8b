"""What an observation leaves open about the shares, however long it lasts."""

from dataclasses import dataclass

import numpy as np

from netsim.base.arrays import Bools, Floats, Ints
from netsim.solvers.least_squares.pooling import pooled

CLEAR = 1.96  # standard errors in a 95% interval, either way
STANDS_OUT = 3  # standard errors above the floor
QUARTILE = 0.674  # standard errors from the median
FLOOR_STEPS = 4
LEAST_LEFT = 0.2


@dataclass(frozen=True)
class Unseen:
    """The ways in which a fit may be off, beside noise.

    No mail shows in the inboxes that are `padded`. Unless the observer `sees_all_mail`, profiles
    need not sum to 1, and nothing then shows how much of the `unscaled` senders' traffic is real.
    `refills` are the pairs that hold loops in the slots that were wrongly predicted to be real.

    A profile may also hold a multiple of the `usual` one, that of everyone's mail. `slack` is that
    multiple's standard error. Where messages hold each other up unseen, it may be as high as
    `most_floor`, which is None elsewhere. A fit that `sums_to_one` has it in place of real mail.
    """

    padded: Bools
    sees_all_mail: bool
    sums_to_one: bool
    unscaled: Bools
    refills: tuple[Ints, Ints]
    usual: Floats
    slack: Floats
    most_floor: Floats | None

    def lift(self, shares: Floats, errors: Floats) -> tuple[Floats, Floats]:
        """Take out `refills` and any floor below 0, in place.

        No share is negative, so a floor below 0 is a bias. One above may be mail to anybody, and
        adds to the slack. Gives that, and the part of each sender's mail that the refills left.
        """
        left = np.ones(len(shares))
        if self.most_floor is None:
            return self.slack, left
        if len(senders := self.refills[0]):
            own = pooled(shares[self.refills], errors[self.refills] ** 2)[0]
            left[senders], shares[self.refills] = (1 - own).clip(LEAST_LEFT), 0
            for table in shares, errors:
                table /= left[:, None]
        floors = _floors(shares, errors, self.usual * ~self.padded)
        below = floors.clip(max=0)[:, None]
        shares -= below * self.usual
        if self.sums_to_one:
            shares /= 1 - below
        return np.hypot(self.slack, floors.clip(0, self.most_floor)), left

    def filled(self, shares: Floats) -> Floats:
        """Share what each profile lacks of 1 evenly among the padded inboxes."""
        if not self.padded.any():
            return shares
        rest = (1 - shares @ ~self.padded).clip(0, 1) / self.padded.sum()
        return np.where(self.padded, rest[:, None], shares)

    def widened(self, shares: Floats, errors: Floats, slack: Floats | None) -> Floats:
        """Give errors whose intervals also hold what is left open, for `filled` shares.

        With no `slack`, they leave out what would move all of a sender's shares alike.
        """
        noise = errors
        if slack is not None and slack.any():
            moved = self.usual - shares * self.sees_all_mail
            # The higher the floor, the less is left of a profile's own shape.
            left = (1 - slack * self.sees_all_mail).clip(LEAST_LEFT)
            errors = np.hypot(errors, (slack / left)[:, None] * moved)
        if slack is not None and self.unscaled.any():
            # The real messages may be as few as those that are seen to arrive.
            is_clear = (shares > STANDS_OUT * noise) & ~self.padded
            seen = shares.sum(axis=1, keepdims=True, where=is_clear).clip(1e-9, 1)
            scaled = (errors + shares.clip(0) * (1 - seen) / CLEAR) / seen
            scaled = np.maximum(np.minimum(scaled, (1 - shares.clip(max=0)) / CLEAR), errors)
            errors = np.where(self.unscaled[:, None], scaled, errors)
        if self.padded.any():
            # Any one of them may get all the mail that is not seen.
            most = (shares @ self.padded / CLEAR) ** 2 + noise**2 @ ~self.padded
            errors = np.where(self.padded, np.sqrt(most)[:, None], errors)
        return errors


def _floors(shares: Floats, errors: Floats, usual: Floats) -> Floats:
    """Give the multiple of the `usual` profile that each sender's lowest shares come to."""
    floors, variances = np.zeros(len(shares)), errors**2
    for _ in range(FLOOR_STEPS):
        low = _are_low(shares - np.outer(floors, usual), errors) & (usual > 0)
        weight = (low @ usual).clip(1e-9)
        noise = (variances.sum(axis=1, where=low) + 1e-9) / weight**2
        floors = pooled(shares.sum(axis=1, where=low) / weight, noise)[0]
    return floors


def _are_low(shares: Floats, errors: Floats) -> Bools:
    """Pick the shares that do not stand out above the lower half of their receiver's.

    The noise is measured too. Cutting into its upper tail would sink the floor.
    """
    levels = np.quantile(shares + QUARTILE * errors, 0.25, axis=0)
    z = (shares - levels) / errors
    lowest, lower = np.quantile(z[:, :: -(-z.size // 1_000_000)], [0.025, 0.25])
    low: Bools = z < STANDS_OUT * max((lower - lowest) / (CLEAR - QUARTILE), 1)
    return low
