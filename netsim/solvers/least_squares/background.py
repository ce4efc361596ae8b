"""The columns of the regression that stand for traffic from no sender in view."""

import numpy as np

from netsim.arrays import Floats, Ints
from netsim.errors import InputError
from netsim.solvers.clocks import Clock, conserves_messages
from netsim.solvers.cover import CoverTable
from netsim.solvers.least_squares.departures import Departures
from netsim.solvers.pool import fixed_batch
from netsim.trace.observed import Observed
from netsim.trace.system import Flushes

# Each setting of the mix's dummy rates adds a row and a column to the Gram matrix.
MAX_COVER_CHANGES = 5_000
# With this many deliveries seen at the average firing, hardly any firing goes unnoticed.
IN_PLAIN_VIEW = 4

ONES, SECONDS, SURPLUS, STRETCHES = range(4)


class Background:
    """Columns of ones, seconds, surplus deliveries, and seconds under each setting of `dummies`.

    Unseen traffic comes at a steady rate, so seconds stand for it. Where rounds end on a count,
    it also `enters` the pool unevenly, and more of one sender means less of all that is unseen:
    the surplus of a firing over what the senders explain stands for that. A column that the system
    does not call for is zero. `marks` are the rounds at which a column may change.
    """

    def __init__(self, observed: Observed, clock: Clock, cover: CoverTable) -> None:
        system, law = observed.system, observed.system.delay
        self._clock = clock
        active = np.flatnonzero(cover.mix.any(axis=1))
        if len(active) > MAX_COVER_CHANGES:
            raise InputError(
                f"the mix's dummy rates change {len(active):,} times, and least squares takes at "
                f"most {MAX_COVER_CHANGES:,}; attack a shorter time with observed.between"
            )
        self.dummies = cover.mix[active] * system.seen_deliveries
        self._from, self._until = cover.edges[active], cover.edges[active + 1]

        by_count = isinstance(law, Flushes) or law.clock == "messages"
        self._surplus = by_count and not (system.hidden_cover or conserves_messages(system))
        self._seconds = system.partial or system.hidden_cover or system.seen_sends < 1
        self.enters = by_count and system.partial
        batch = (fixed_batch(law) or 0) if isinstance(law, Flushes) else 0
        seen_at_a_firing = observed.delivered.count / max(clock.stop, 1)
        self._batch = 0.0
        if system.partial:
            self._surplus &= batch > 0 and seen_at_a_firing > IN_PLAIN_VIEW
            self._batch = batch * system.arrival * system.seen_deliveries
        elif seen_at_a_firing <= batch:
            self._seconds = False  # the firings have no room for anything that grows with time
        if by_count:
            self.marks: Ints = np.arange(clock.first, clock.stop)
        else:
            changes = clock.of_sends(cover.edges[1:-1] - law.before, 0)
            self.marks = np.r_[changes, changes + 1]

    def of(self, block: Departures, messages: int) -> tuple[Ints, Floats]:
        """Give the columns that matter in `block`, and their mean value per round in each row.

        The first `messages` columns of the departures count messages.
        """
        begins = self._clock.begins(block.rounds)[:, None]
        ends = self._clock.begins(block.rounds + block.spans)[:, None]
        now = np.flatnonzero((self._from < ends[-1]) & (self._until > begins[0]))
        overlap = np.minimum(ends, self._until[now]) - np.maximum(begins, self._from[now])
        values = np.zeros((len(block.rounds), STRETCHES + len(now)))
        values[:, ONES] = 1
        values[:, STRETCHES:] = overlap.clip(0) / block.spans[:, None]
        if self._seconds:
            values[:, SECONDS] = (ends - begins)[:, 0] / block.spans
        if self._surplus:
            dummies = values[:, STRETCHES:] @ self.dummies[now].sum(axis=1)
            left = self._batch or block.delivered.sum(axis=1) - dummies
            values[:, SURPLUS] = left - block.leave * (block.held @ (block.columns < messages))
        return np.r_[:STRETCHES, STRETCHES + now], values
