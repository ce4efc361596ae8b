"""Inboxes that are related to no sender, regressed beside the real ones to see what chance scores.

A decoy is a real inbox shifted in time, which keeps its bursts. A stand-in holds one sender's
messages, and is fitted without that sender, which shows who else keeps the same times.
"""

import numpy as np
from scipy.sparse import csr_array, hstack

from netsim.base.arrays import Floats, Ints
from netsim.solvers.chance import CONTROL_MESSAGES, Null, departed
from netsim.solvers.conservation import breaks_conservation
from netsim.solvers.rounds import Counts, model_of
from netsim.trace.observed import Observed

FEWEST = 8  # inboxes of each kind
SHIFT = 1 / 16  # of the busy rounds, so that most users are still active


class Controls:
    """Decoys of some `receivers`, and then stand-ins of some `senders`.

    `misfit` says whether the first counts read were those of unrelated logs.
    """

    def __init__(self, observed: Observed) -> None:
        self._model, self._rng = model_of(observed), np.random.default_rng(0)
        self.receivers, self.senders = (
            self._sample(len(side.names), side.count)
            for side in (observed.delivered, observed.sent)
        )
        if self._model.conserves_messages:  # the totals show if an inbox's senders are missing
            self.senders = self.senders[:0]
        self._inboxes = observed.delivered.names.get_indexer(observed.sent.names[self.senders])
        self.misfit: bool | None = None
        self.count = len(self.receivers) + len(self.senders)

    def _sample(self, users: int, messages: int) -> Ints:
        return self._rng.permutation(users)[: max(users * CONTROL_MESSAGES // messages, FEWEST)]

    def beside(self, counts: Counts) -> csr_array:
        """Give the deliveries, with more columns for the controls."""
        if self.misfit is None:
            self.misfit = breaks_conservation(self._model, counts)
        got = counts.delivered[:, self.receivers].tocoo()
        moved = self._shifted(counts.rounds)[got.row]
        inboxes = [counts.delivered, csr_array((got.data, (moved, got.col)), got.shape)]
        if len(self.senders):
            tick, delay, *_ = self._model.stays(counts)
            inboxes.append(departed(counts.sent[:, self.senders], tick, delay, self._rng))
        return csr_array(hstack(inboxes, format="csr"))

    def _shifted(self, rounds: Ints) -> Ints:
        """Give the row to which each row's decoys move, a whole number of polls away.

        Users answer just after their poll, so a stranger's sends may keep step with an inbox.
        """
        rows = np.roll(np.arange(len(rounds)), -int(np.ceil(SHIFT * len(rounds))))
        if not (poll := self._model.system.poll):
            return rows
        begins = self._model.clock.begins(rounds)
        moved = begins + poll * np.ceil((begins[rows] - begins) / poll)
        return np.interp(moved, begins, np.arange(len(rounds))).round().astype(np.int64)

    def leave_out(self, shares: Floats, inverse: Floats) -> None:
        """Turn the stand-ins' coefficients, the last columns, into those without their senders."""
        own = self.senders, np.arange(-len(self.senders), 0)
        shares[:, own[1]] -= inverse[:, own[0]] * shares[own] / inverse.diagonal()[own[0]]

    def nulls(self, z: Floats) -> list[Null]:
        """Take the controls' z-scores from a table that also has the real inboxes'."""
        ends = z.shape[1] - np.array([self.count, len(self.senders)])
        real, decoys, stand_ins = np.split(z, ends, axis=1)
        if not self._model.system.partial:  # partners write at the same times, and to each other
            has_inbox = self._inboxes >= 0
            stand_ins[real[:, self._inboxes[has_inbox]].argmax(axis=0), has_inbox] = 0
        # Senders explain part of a real inbox and none of a decoy, so its scores spread less.
        decoys = decoys * min(_spread(real) / _spread(decoys), 1)
        return [(each.ravel(), each.size) for each in (decoys, stand_ins) if each.size]


def _spread(z: Floats) -> float:
    """Measure the lower half, which holds no related pair."""
    sample = z[:, :: -(-z.size // 1_000_000)]
    return float(np.sqrt(np.mean((sample - np.median(sample)).clip(max=0) ** 2))) + 1e-9
