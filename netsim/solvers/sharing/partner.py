"""One recipient as the solvers see it, and Bayes' rule for its leak rate."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple, Self

import numpy as np

from netsim.base.arrays import Floats

ALARM, QUIET, PENDING = OUTCOMES = ("alarm", "quiet", "pending")
UNTRACED = "untraced"  # only in a history: the packet leaked, and no holder's mark was found

# What the model rules out keeps this chance, so that every history has a posterior.
UNHEARD_OF = 1e-30
TIE = 1e-11  # a gain below this share of the stakes is rounding, and a tied sender does not share


class Share(NamedTuple):
    """One packet: its epoch, counted from 0, who got it, and "alarm", "quiet" or "pending"."""

    epoch: int
    recipient: str
    outcome: str


# For each set of holders, by their positions: the epochs of the untraced leaks that they all held.
Leaks = Mapping[tuple[int, ...], Sequence[int]]


class Clue(NamedTuple):
    """Untraced leaks of packets that one partner held, with the same other holders.

    `left[m]` is the log chance, up to a constant, that those others leave m of them unexplained.
    """

    epochs: tuple[int, ...]
    left: Floats

    def log_likelihood(self, partner: "Partner") -> Floats:
        """Give the evidence of one of these leaks, at each level."""
        kept, missed = partner.log_silences
        silent, size = np.logaddexp(kept, missed), len(self.left) - 1
        explains = self.left[:, None] + np.outer(np.arange(size + 1), missed - silent)
        return np.asarray(silent + np.logaddexp.reduce(explains, axis=0) / size)


@dataclass(frozen=True)
class Partner:
    """A recipient who leaks at rate `levels[l]` with probability `belief[l]`.

    `transitions[l, m]` is the chance of moving from level l to m after an epoch; None if the level
    never changes. An uncertain `detection` has a rate for each level, and a leak rate is then
    listed once for each. Partners that differ only in name are equal, so solvers can merge them.

    >>> ann = Partner("ann", (0, 1), (0.5, 0.5), 2, -4, detection=0.7, false_alarm=0.1)
    >>> ann.after([Share(0, "ann", "quiet")], epoch=1).leak_rate
    0.25
    """

    name: str = field(compare=False)
    levels: tuple[float, ...]
    belief: tuple[float, ...]
    reward: float
    leak_reward: float
    detection: float | tuple[float, ...]
    false_alarm: float
    transitions: tuple[tuple[float, ...], ...] | None = None

    @property
    def leak_rate(self) -> float:
        """The expected leak rate."""
        return float(np.dot(self.belief, self.levels))

    @property
    def loss(self) -> float:
        """How much less a leaked packet earns than a kept one."""
        return self.reward - self.leak_reward

    @property
    def break_even(self) -> float:
        """The leak rate at which a packet earns nothing."""
        return self.reward / self.loss

    @property
    def rewards(self) -> Floats:
        """The expected reward of a packet, at each level."""
        return self.reward - self.loss * np.array(self.levels, dtype=np.float64)

    @property
    def likelihoods(self) -> Floats:
        """P(quiet | level) in row 0 and P(alarm | level) in row 1."""
        leak = np.array(self.levels)
        alarm = leak * np.array(self.detection) + (1 - leak) * self.false_alarm
        return np.array([1 - alarm, alarm]).clip(0, 1)

    @property
    def log_silences(self) -> Floats:
        """Log P(kept, no alarm | level) in row 0, and log P(leaked, no alarm | level) in row 1.

        An untraced leak shows that the monitor can miss, whatever the model says.
        """
        leak, miss = np.array(self.levels), np.maximum(1 - np.array(self.detection), UNHEARD_OF)
        chances = np.array([(1 - leak) * (1 - self.false_alarm), leak * miss])
        return np.asarray(np.log(chances.clip(1e-300)))

    @property
    def drift(self) -> Floats:
        """`transitions` as a matrix, which is the identity for a steady recipient."""
        return np.eye(len(self.levels)) if self.transitions is None else np.array(self.transitions)

    def interval(self, coverage: float) -> tuple[float, float]:
        """Give the levels between which the leak rate lies, with equal chances left either side."""
        order = np.argsort(self.levels)
        below = np.take(self.belief, order).cumsum()
        low, high = order[np.searchsorted(below[:-1], [(1 - coverage) / 2, (1 + coverage) / 2])]
        return self.levels[low], self.levels[high]

    def posterior(self, alarms: Floats, quiets: Floats, evidence: Floats | float = 0) -> Floats:
        """Give a steady recipient's belief for each pair of counts, with other log `evidence`."""
        quiet, alarm = np.log(self.likelihoods.clip(UNHEARD_OF))
        with np.errstate(divide="ignore"):
            logs = (
                np.log(self.belief) + evidence + np.outer(alarms, alarm) + np.outer(quiets, quiet)
            )
        return normalised(np.exp(logs - logs.max(axis=1, keepdims=True)))

    def after(self, shares: Sequence[Share], epoch: int, clues: Sequence[Clue] = ()) -> Self:
        """Give this recipient as it stands at the start of `epoch`, after its own `shares`."""
        logs = [(clue.epochs, clue.log_likelihood(self)) for clue in clues]
        if self.transitions is None:
            alarms, quiets = np.array(count(shares), dtype=float)[:, None]
            belief = self.posterior(alarms, quiets, sum(len(at) * log for at, log in logs))[0]
        else:
            belief, drift, now = np.array(self.belief), self.drift, 0
            rows = dict(zip((QUIET, ALARM), self.likelihoods.clip(UNHEARD_OF), strict=True))
            seen = [(share.epoch, rows[share.outcome]) for share in shares if share.outcome in rows]
            seen += [(at, np.exp(log - log.max()) + UNHEARD_OF) for ats, log in logs for at in ats]
            for at, likelihood in sorted(seen, key=lambda each: each[0]):
                belief = normalised(belief @ np.linalg.matrix_power(drift, at - now) * likelihood)
                now = at
            belief = normalised(belief @ np.linalg.matrix_power(drift, epoch - now))
        return replace(self, belief=tuple(belief.tolist()))


def count(shares: Iterable[Share]) -> tuple[int, int]:
    """Count the alarms and the quiet outcomes."""
    outcomes = [share.outcome for share in shares]
    return outcomes.count(ALARM), outcomes.count(QUIET)


def normalised(weights: Floats) -> Floats:
    """Scale the last axis to sum to 1."""
    shares: Floats = weights / weights.sum(axis=-1, keepdims=True)
    return shares


def kinds(partners: Sequence[Partner]) -> tuple[list[Partner], list[int]]:
    """Give the distinct partners in order, and each partner's position among them."""
    found: dict[Partner, int] = {}
    positions = [found.setdefault(partner, len(found)) for partner in partners]
    return list(found), positions


def joint_states(partners: Sequence[Partner]) -> int:
    """Count the combinations of levels."""
    return math.prod(len(partner.levels) for partner in partners)
