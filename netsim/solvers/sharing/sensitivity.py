"""How a keep-or-stop decision depends on the detection rate."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from netsim.base.arrays import Bools, Floats
from netsim.solvers.sharing.alone import Alone
from netsim.solvers.sharing.model import SharingModel
from netsim.solvers.sharing.partner import TIE, Clue, Partner, Share

STEP = 0.1  # between the detection rates that are tried
_EFFORT = 0.01  # for each of them, where recipients change


def alarms_to_stop(partners: Sequence[Partner], model: SharingModel, effort: float) -> Floats:
    """Count for each partner, with no rival, the alarms in a row that would end the sharing."""
    if not model.changes:
        return Alone(partners, model.epochs).alarms_to_stop()
    from netsim.solvers.sharing.priced import Priced  # brings in SciPy's slow-loading optimisers
    from netsim.solvers.sharing.relaxation import Relaxation

    relaxation = Relaxation(partners, model.epochs, effort, alone=True)
    return Priced(partners, relaxation, effort / 100, None).alarms_to_stop()


class Sensitivity:
    """Decisions after one history, if the detection rates were known to be other than modelled."""

    def __init__(
        self,
        model: SharingModel,
        names: list[str],
        shares: list[list[Share]],
        clues: list[list[Clue]],
        epoch: int,
    ) -> None:
        self._model, self._shares, self._clues, self._epoch = model, shares, clues, epoch
        priors = model.partners(max(map(len, shares)), nodes=1)
        self._priors = [replace(one, name=name) for one, name in zip(priors, names, strict=True)]
        self.lowest, self.highest = np.array(model.detection_extremes()).T

    def partner(self, at: int, detection: float) -> Partner:
        """Give one recipient as it stands now, if this were its detection rate."""
        known = replace(self._priors[at], detection=float(detection))
        return known.after(self._shares[at], self._epoch, self._clues[at])

    def _keeps(self, which: Bools, rates: Floats) -> Bools:
        partners = [self.partner(at, rates[at]) for at in np.flatnonzero(which).tolist()]
        keeps = np.array([one.break_even - one.leak_rate > TIE for one in partners], dtype=bool)
        # The others lose on the next packet, and may be worth it for what it would teach.
        if others := [one for one, keep in zip(partners, keeps, strict=True) if not keep]:
            keeps[~keeps] = alarms_to_stop(others, self._model, _EFFORT) > 0
        return keeps

    def differs(self, kept: Bools) -> Bools:
        """Say for whom some rate from the lowest to the highest would reverse the decision."""
        differs = np.zeros_like(kept)
        for rates in np.linspace(self.lowest, self.highest, 5):
            open_ = (self.lowest < self.highest) & ~differs
            differs[open_] = self._keeps(open_, rates) != kept[open_]
        return differs

    def least_detection(self, which: Bools) -> Floats:
        """Lower each rate from its highest, and give the last at which the recipient is kept.

        That is 0 if it is kept even when alarms tell nothing, and NaN for those not asked about.
        """
        floors = np.array([one.false_alarm for one in self._priors])
        least, rates, going = np.full(len(which), np.nan), self.highest, which.copy()
        while going.any():
            keeps = np.zeros_like(going)
            keeps[going] = self._keeps(going, np.maximum(rates, floors))
            least[keeps] = np.where(rates > floors, rates, 0)[keeps]
            going &= np.where(keeps, rates > floors, np.isnan(least) & (rates > self.lowest))
            rates = np.round(np.ceil(rates / STEP - 1 - 1e-9) * STEP, 9)
        return least
