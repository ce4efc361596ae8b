"""The columns of the regression that stand for traffic from no sender in view."""

import numpy as np

from netsim.base.arrays import Floats, Ints
from netsim.errors import InputError
from netsim.solvers.least_squares.departures import Departures
from netsim.solvers.least_squares.hours import Hours
from netsim.solvers.rounds import model_of
from netsim.trace.observed import Observed

# Each setting of the mix's dummy rates adds a row and a column to the Gram matrix.
MAX_COVER_CHANGES = 5_000
# With this many deliveries seen at the average firing, hardly any firing goes unnoticed.
IN_PLAIN_VIEW = 4
OPENING = 1 / 16  # of the rounds

ONES, SECONDS, HOURS = range(3)


class Background:
    """Columns of ones, seconds, `Hours`, the opening, and from `stretches` on, each of `dummies`.

    Seconds stand for the steady part of unseen traffic; they are zero if there is none. The opening
    is cut into ever longer spans, each with a level of its own, while constant-rate queues settle.
    Where rounds end on a count, it also `enters` the pool unevenly. In a partial view, `batch` is
    what leaves at every firing, if that is known.
    """

    def __init__(self, observed: Observed) -> None:
        system, law = observed.system, observed.system.delay
        model = model_of(observed)
        clock, cover, by_count = model.clock, model.cover, model.ends_on_count
        self._clock = clock
        active = np.flatnonzero(cover.mix.any(axis=1))
        if len(active) > MAX_COVER_CHANGES:
            raise InputError(
                f"the mix's dummy rates change {len(active):,} times, and least squares takes at "
                f"most {MAX_COVER_CHANGES:,}; attack a shorter time with observed.between"
            )
        self.dummies = cover.mix[active] * system.seen_deliveries
        self._from, self._until = cover.edges[active], cover.edges[active + 1]

        self._seconds = model.has_background
        self.enters = by_count and system.partial
        seen_at_a_firing = observed.delivered.count / max(clock.stop, 1)
        self.batch = 0.0
        if system.partial and seen_at_a_firing > IN_PLAIN_VIEW:
            self.batch = model.batch * model.noticed
        elif not system.partial and seen_at_a_firing <= model.batch:
            self._seconds = False  # the firings have no room for anything that grows with time
        rounds = max(clock.stop - clock.first, 1)
        self._hours = Hours(observed, rounds * model.has_background)
        ends = 2 ** np.arange(0, np.log2(OPENING * rounds) * cover.pace.any(), 0.5)
        self._opening = clock.first + np.unique(np.r_[0, ends].astype(np.int64))
        self.stretches = HOURS + self._hours.count + len(self._opening) - 1
        self._changes = None
        if not by_count:
            times = np.r_[cover.edges[1:-1], self._hours.edges]
            self._changes = np.r_[clock.of_sends(times - law.before, 0), self._opening[1:]]

    def marks(self, first: int, stop: int) -> Ints:
        """Give the rounds from `first` up to `stop` at which a column may change."""
        if self._changes is None:
            return np.arange(first, stop)
        marks: Ints = np.r_[self._changes, self._changes + 1]
        return marks[(marks >= first) & (marks < stop)]

    def of(self, block: Departures) -> tuple[Ints, Floats]:
        """Give the columns that matter in `block`, and their mean value per round in each row."""
        begins = self._clock.begins(block.rounds)[:, None]
        ends = self._clock.begins(block.rounds + block.spans)[:, None]
        now = np.flatnonzero((self._from < ends[-1]) & (self._until > begins[0]))
        overlap = np.minimum(ends, self._until[now]) - np.maximum(begins, self._from[now])
        values = np.zeros((len(block.rounds), self.stretches + len(now)))
        values[:, ONES] = 1
        opening, span = HOURS + self._hours.count, self._opening.searchsorted(block.rounds, "right")
        if self._hours.count:
            values[:, HOURS:opening] = self._hours.columns(begins[:, 0])
        values[:, opening : self.stretches] = span[:, None] == np.arange(1, len(self._opening))
        values[:, self.stretches :] = overlap.clip(0) / block.spans[:, None]
        if self._seconds:
            values[:, SECONDS] = (ends - begins)[:, 0] / block.spans
        return np.r_[: self.stretches, self.stretches + now], values
