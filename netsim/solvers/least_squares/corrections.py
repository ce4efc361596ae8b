"""Taking out of a regression's sums all that is not a watched sender's real traffic."""

import numpy as np

from netsim.base.arrays import Floats, Ints
from netsim.solvers.least_squares.background import ONES, SECONDS, Background
from netsim.solvers.least_squares.calibration import Calibration
from netsim.solvers.least_squares.regression import Regression
from netsim.solvers.least_squares.sums import Sums
from netsim.solvers.least_squares.unseen import Unseen
from netsim.solvers.rounds import model_of
from netsim.trace.observed import Observed

# How hidden dummies crowd a pool cannot be simulated. This is the standard error allowed for it, as
# a share of a profile; see `analysis/standard_errors.py`.
HIDDEN_CROWDING = 0.1


class Corrections:
    """The columns of `sums` are real messages, the loops of the `loopers`, and the `background`."""

    def __init__(
        self, sums: Sums, observed: Observed, background: Background, loopers: Ints
    ) -> None:
        self._sums, self._observed, self._background = sums, observed, background
        self._model, self._system, self._loopers = model_of(observed), observed.system, loopers
        self._senders, self._receivers = len(observed.sent.names), len(observed.delivered.names)
        self._messages, self._ones = self._senders + len(loopers), sums.width + ONES
        self._home = observed.delivered.names.get_indexer(observed.sent.names)
        self._dummies = np.arange(sums.width + background.stretches, len(sums.gram))
        # What no sender explains has profiles of its own, which are fitted and set aside.
        self._others = np.r_[
            self._messages : sums.width, sums.width + SECONDS : sums.width + background.stretches
        ]

    def applied(self) -> tuple[Regression, Unseen]:
        """Give the regression on real messages alone, and what it leaves open."""
        sums, model, system, senders = self._sums, self._model, self._system, self._senders
        regression = Regression(sums.gram, sums.cross.T, sums.squares)
        is_paced = model.cover.pace.sum(axis=0) > 0
        slack = np.zeros(senders)
        most_floor = slack + abs(model.crowding) + HIDDEN_CROWDING * system.hidden_cover
        refilled: Ints = np.zeros(0, np.int64)
        if system.shows_all_mail and is_paced.any() and sums.busy_rounds:
            fit = self._calibration(np.flatnonzero(is_paced))
            # Totals also show what a send pushes out, and that only firings which deliver are seen.
            if model.crowding or (model.is_crowded and not model.conserves_messages):
                most_floor[fit.paced] += np.abs(1 - fit.slopes) + fit.errors
                refilled = fit.paced[fit.loops >= 0]
            else:
                regression = regression.recombined(fit.weights(sums))
                slack[fit.paced] = fit.errors / fit.slopes

        is_hidden = system.hidden_cover or system.hidden_mail
        knows_totals = not is_hidden and (not system.partial or self._background.batch > 0)
        has_surplus = model.is_crowded and knows_totals
        regression = self._with_surplus(regression) if has_surplus else regression
        regression = self._without_cover(regression)
        usual = regression.cross[self._ones] / max(sums.gram[:senders, self._ones].sum(), 1)
        regression = regression.apart_from(self._others, sums.gram.diagonal()[self._others])
        if has_surplus:
            scale = sums.totals[: self._receivers].sum(keepdims=True)
            regression = regression.apart_from(np.array([-1]), scale)
        elif model.crowding:
            regression = self._without_crowding(regression, usual)

        names, usual = self._observed.delivered.names, usual[: self._receivers].clip(0)
        has_floor = model.is_crowded and (is_paced.any() or not knows_totals)
        return regression, Unseen(
            padded=names.isin(system.padded),
            sees_all_mail=system.shows_all_mail,
            sums_to_one=has_surplus and system.shows_all_mail,
            unscaled=(is_paced | system.hidden_cover) & (not system.shows_all_mail),
            refills=(refilled, self._home[refilled]),
            usual=usual / max(usual.sum(), 1e-100),
            slack=slack,
            most_floor=most_floor if has_floor else None,
        )

    def _calibration(self, paced: Ints) -> Calibration:
        sums, cover, receivers = self._sums, self._model.cover, self._receivers
        cross = sums.cross.T[:, :receivers]
        squares = np.r_[sums.squares[:receivers], sums.totals[:receivers].sum()]
        regression = Regression(sums.gram, np.c_[cross, cross.sum(axis=1)], squares)
        steady, diagonal = np.r_[self._others, self._ones], sums.gram.diagonal()
        apart = self._without_cover(regression, has_total=True).apart_from(steady, diagonal[steady])
        loops = np.full(self._senders, -1)
        loops[self._loopers] = np.arange(self._senders, self._messages)
        loops[(cover.real + cover.loop < 1 - 1e-9).any(axis=0) | (self._home < 0)] = -1
        energy = np.where(diagonal > 1e-100, diagonal, 1)[: self._senders]
        rounds = diagonal[self._ones]
        return Calibration.of(apart, energy, rounds, paced, loops[paced], self._home[paced])

    def _with_surplus(self, regression: Regression) -> Regression:
        explained, is_partial = np.zeros(len(self._sums.gram)), self._system.partial
        explained[: self._messages] = 1
        if is_partial:
            explained[self._ones] = -self._background.batch
        else:
            explained[self._dummies] = self._background.dummies.sum(axis=1)
        totals = None if is_partial else self._sums.totals
        return regression.with_surplus(explained, totals, self._receivers)

    def _without_cover(self, regression: Regression, *, has_total: bool = False) -> Regression:
        """Take out loops and the mix's dummies, whose coefficients are known."""
        if not len(known := np.r_[self._senders : self._messages, self._dummies]):
            return regression
        loops = self._home[self._loopers, None] == np.arange(self._receivers)
        coefficients = np.zeros((len(known), len(regression.squares)))
        coefficients[:, : self._receivers] = np.vstack([loops, self._background.dummies])
        if has_total:
            coefficients[:, -1] = coefficients.sum(axis=1)
        return regression.without(known, coefficients)

    def _without_crowding(self, regression: Regression, usual: Floats) -> Regression:
        """Take off what each sender adds on average to a surplus that is out of sight."""
        crowding, weights = self._model.crowding, np.ones(self._senders)
        if self._system.shows_all_mail:  # then real shares are hidden, and the profiles show them
            weights = regression.row_sums(self._senders, self._receivers).clip(0)
            weights /= max(1 + crowding, 0.1)
        return regression.without(np.arange(self._senders), crowding * np.outer(weights, usual))
