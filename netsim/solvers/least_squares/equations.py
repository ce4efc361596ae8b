"""The normal equations of equation 4, with all the traffic that is not real taken out."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np
from scipy.sparse import csr_array, hstack

from netsim.arrays import Floats, Ints
from netsim.errors import InputError
from netsim.solvers.clocks import Clock, clock_of, conserves_messages
from netsim.solvers.cover import CoverTable
from netsim.solvers.least_squares.departures import Departures, Traffic, departures
from netsim.solvers.least_squares.sums import Sums
from netsim.solvers.methods import Progress
from netsim.solvers.rounds import Counts, count_in_pieces
from netsim.trace.observed import Observed
from netsim.trace.system import Flushes

# Each setting of the mix's dummy rates adds a row and a column to the Gram matrix.
MAX_COVER_CHANGES = 5_000

_ONES, _UNEXPLAINED, _STRETCHES = range(3)


@dataclass(frozen=True)
class Equations:
    """`gram @ profiles = cross`, with what the standard errors need.

    `squares` is each receiver's sum of squared deliveries after the same corrections. The rest is
    uncorrected: `received` counts each receiver's deliveries, `mass` and `energy` sum each
    sender's expected departures and their squares, and `overlap` sums departures times deliveries.
    """

    gram: Floats
    cross: Floats
    squares: Floats
    received: Floats
    mass: Floats
    energy: Floats
    overlap: Floats
    busy_rounds: float
    rounds: int
    forgetting: float


def equations(
    observed: Observed,
    progress: Progress,
    forgetting: float = 1.0,
    counts: Iterable[Counts] | None = None,
) -> Equations:
    """Read the observation once, in pieces. `counts` replaces the observation's own."""
    clock, cover = clock_of(observed), CoverTable.of(observed)
    background = _Background(observed, clock, cover)
    senders, receivers = len(observed.sent.names), len(observed.delivered.names)
    loopers = np.flatnonzero(cover.loop.any(axis=0))
    width = senders + len(loopers)
    sums = Sums(width, _STRETCHES + len(background.dummies), receivers, forgetting)
    pieces = _traffic(observed, counts or count_in_pieces(observed, clock), loopers)
    read = 0.0
    for block in departures(pieces, observed.system.delay, clock, background.marks):
        sums.add(block, *background.of(block))
        read += block.delivered.data.sum()
        progress(0.9 * read / observed.delivered.count)

    # Loops and the mix's dummies are columns whose coefficients are known.
    known = np.r_[senders:width, width + _STRETCHES : len(sums.gram)]
    home = observed.delivered.names.get_indexer(observed.sent.names[loopers])
    coefficients = np.vstack([home[:, None] == np.arange(receivers), background.dummies])
    cross = sums.cross.T
    squares = sums.squares
    if len(known):
        cross = cross - sums.gram[:, known] @ coefficients
        squares = squares - (coefficients * (sums.cross.T[known] + cross[known])).sum(axis=0)
    gram, corrected = sums.gram[:senders, :senders], cross[:senders]

    # What no sender explains has a profile of its own, which is fitted and set aside.
    other = width + _UNEXPLAINED
    if (size := sums.gram[other, other]) > 1e-12 * sums.busy_rounds:
        share = sums.gram[:senders, other] / size
        gram = gram - size * np.outer(share, share)
        corrected = corrected - np.outer(share, cross[other])
        squares = squares - cross[other] ** 2 / size
    return Equations(
        gram=gram,
        cross=corrected,
        squares=squares,
        received=sums.cross[:, width + _ONES],
        mass=sums.gram[:senders, width + _ONES],
        energy=sums.gram.diagonal()[:senders],
        overlap=sums.cross.T[:senders],
        busy_rounds=sums.busy_rounds,
        rounds=max(clock.stop - clock.first, 0),
        forgetting=forgetting,
    )


def _traffic(observed: Observed, pieces: Iterable[Counts], loopers: Ints) -> Iterator[Traffic]:
    noticed = observed.system.arrival * observed.system.seen_deliveries
    for counts in pieces:
        entered = counts.real
        if len(loopers):
            entered = csr_array(hstack([entered, counts.loops[:, loopers]], format="csr"))
        entered = entered * noticed if noticed < 1 else entered
        yield Traffic(counts.rounds, entered, counts.delivered, counts.leave)


class _Background:
    """The columns beside the senders': ones, unexplained traffic, and seconds of mix dummies."""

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
        # Where rounds end on a count, more of one sender means less of all that is unseen.
        self._by_surplus = by_count and not system.partial and not conserves_messages(system)
        self._by_time = system.partial or system.hidden_cover or system.seen_sends < 1
        if by_count:
            self.marks: Ints = np.arange(clock.first, clock.stop)
        else:
            changes = clock.of_sends(cover.edges[1:-1] - law.before, 0)
            self.marks = np.r_[changes, changes + 1]

    def of(self, block: Departures) -> tuple[Ints, Floats]:
        """Give the columns that matter in `block`, and their mean value per round in each row."""
        begins = self._clock.begins(block.rounds)[:, None]
        ends = self._clock.begins(block.rounds + block.spans)[:, None]
        now = np.flatnonzero((self._from < ends[-1]) & (self._until > begins[0]))
        overlap = np.minimum(ends, self._until[now]) - np.maximum(begins, self._from[now])
        seconds = overlap.clip(0) / block.spans[:, None]
        unexplained = np.zeros(len(block.rounds))
        if self._by_surplus:
            dummies = seconds @ self.dummies[now].sum(axis=1)
            expected = block.leave * block.held.sum(axis=1) + dummies
            unexplained = block.delivered.sum(axis=1) - expected
        elif self._by_time:
            unexplained = (ends - begins)[:, 0] / block.spans
        values = np.column_stack([np.ones(len(block.rounds)), unexplained, seconds])
        return np.r_[_ONES, _UNEXPLAINED, _STRETCHES + now], values
