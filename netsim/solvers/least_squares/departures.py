"""Whose messages are expected to leave in each round: equation 31, a block of rounds at a time.

Every delay law is treated as a short filter that feeds a leaking pool. Between events the pool
only decays, so one row stands for a whole silent gap.
"""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass

import numpy as np
from scipy.sparse import csr_array, hstack, vstack

from netsim.base.arrays import Floats, Ints
from netsim.solvers.rounds import SystemModel, merged
from netsim.solvers.rounds.clocks import Clock

NEGLIGIBLE = 1e-18
CELLS_AT_ONCE = 1 << 20


@dataclass(frozen=True)
class RoundBlock:
    """What entered and what was delivered in some consecutive busy rounds; see `Counts`."""

    rounds: Ints
    entered: csr_array
    delivered: csr_array
    leave: Floats


@dataclass(frozen=True)
class Departures:
    """Row r covers `spans[r]` rounds from `rounds[r]`, of which only the first has any event.

    In the m-th of them, `leave[r] * tail**m * held[r]` messages are expected to leave, for each of
    `columns`. `held[r]` is `keep[r - 1] * held[r - 1] + added[r]`; it is `added` itself, still
    sparse, when nothing is ever kept. `added` is `lags @ entered`, which have far fewer entries.
    """

    rounds: Ints
    spans: Ints
    columns: Ints
    lags: csr_array
    entered: csr_array
    added: csr_array
    held: Floats | csr_array
    leave: Floats
    keep: Floats
    tail: float
    delivered: csr_array


def departures(
    pieces: Iterable[RoundBlock],
    model: SystemModel,
    marks: Callable[[int, int], Ints] = lambda first, _: np.array([first]),
) -> Iterator[Departures]:
    """Cover every round, starting a new row at least at `marks(first, stop)`."""
    (taps, tail), clock = model.taps, model.clock
    cursor, pool, recent = clock.first, None, None
    for piece, stop in _with_stops(pieces, clock):
        width = piece.entered.shape[1]
        pool = np.zeros(width) if pool is None else pool
        sources, entered = piece.rounds, piece.entered
        if recent is not None and len(recent[0]):
            sources = np.r_[recent[0], sources]
            entered = csr_array(vstack([recent[1], entered], format="csr"))
        anchors = merged(np.array([cursor]), piece.rounds, marks(cursor, stop))
        # Short blocks have fewer busy columns, but each costs a pass over the sums.
        most_rows = int(np.clip(CELLS_AT_ONCE // width, min(width, 2048), 32_768))
        for rounds, spans in _grids(anchors, stop, len(taps), most_rows):
            felt = slice(*np.searchsorted(sources, [rounds[0] - len(taps), rounds[-1]], "right"))
            # What the pool holds enters in the first row.
            first_row = csr_array(([1.0], ([0], [0])), (len(rounds), 1))
            lags = csr_array(hstack([first_row, _lags(taps, sources[felt], rounds)], format="csr"))
            left_over = csr_array([np.where(np.abs(pool) > NEGLIGIBLE, pool, 0)])
            columns, inputs = busy_columns(csr_array(vstack([left_over, entered[felt]], "csr")))
            added = csr_array(lags @ inputs)
            here = slice(*np.searchsorted(piece.rounds, [rounds[0], rounds[-1] + 1]))
            leave = np.ones(len(rounds))
            leave[np.searchsorted(rounds, piece.rounds[here])] = piece.leave[here]
            keep = tail ** spans.astype(float) + (1 - leave)  # a law has one or the other
            held: Floats | csr_array = added
            pool = np.zeros(width)
            if keep.any():
                held = carry_forward(added.toarray(), np.r_[0, keep[:-1]])
                pool[columns] = keep[-1] * held[-1]
            delivered = csr_array(_lags(np.ones(1), piece.rounds, rounds) @ piece.delivered)
            yield Departures(
                rounds, spans, columns, lags, inputs, added, held, leave, keep, tail, delivered
            )
        still_felt = int(np.searchsorted(sources, stop - len(taps), "right"))
        cursor, recent = stop, (sources[still_felt:], entered[still_felt:])


def carry_forward(rows: Floats, factors: Floats) -> Floats:
    """Add `factors[r]` times the finished row r - 1 to each row r, in place.

    Pairing neighbours halves the problem, so the loop runs in NumPy with linear work.

    >>> carry_forward(np.array([[8.0], [0.0], [1.0]]), np.full(3, 0.5)).ravel().tolist()
    [8.0, 4.0, 3.0]
    """
    factors = np.where(factors > NEGLIGIBLE, factors, 0)  # subnormal numbers are slow
    if factors[1:].any():
        odd, later_even = rows[1::2], rows[2::2]
        odd += factors[1::2, None] * rows[:-1:2]
        carry_forward(odd, factors[1::2] * factors[:-1:2])
        later_even += factors[2::2, None] * odd[: len(later_even)]
    return rows


def busy_columns(matrix: csr_array) -> tuple[Ints, csr_array]:
    """Drop the empty columns, if they are the majority. Gives the positions of those kept."""
    busy = np.zeros(matrix.shape[1], bool)
    busy[matrix.indices] = True
    if 2 * busy.sum() > len(busy):
        return np.arange(len(busy)), matrix
    position = np.cumsum(busy, dtype=matrix.indices.dtype) - 1
    parts = matrix.data, position[matrix.indices], matrix.indptr
    return np.flatnonzero(busy), csr_array(parts, shape=(matrix.shape[0], int(busy.sum())))


def _with_stops(pieces: Iterable[RoundBlock], clock: Clock) -> Iterator[tuple[RoundBlock, int]]:
    """Pair each piece with the round at which the next begins."""
    waiting = None
    for piece in pieces:
        if len(piece.rounds):
            if waiting is not None:
                yield waiting, int(piece.rounds[0])
            waiting = piece
    if waiting is not None:
        yield waiting, clock.stop


def _grids(anchors: Ints, stop: int, reach: int, most_rows: int) -> Iterator[tuple[Ints, Ints]]:
    """Give blocks of rounds and their spans: each anchor, and the `reach - 1` rounds after it."""
    edges = np.append(anchors, stop)
    lengths = np.minimum(np.diff(edges), reach)
    starts = np.cumsum(lengths) - lengths
    cuts = np.flatnonzero(np.diff(starts // most_rows, prepend=-1))
    for low, high in zip(cuts, [*cuts[1:], len(anchors)], strict=True):
        rounds = np.repeat(anchors[low:high] - starts[low:high], lengths[low:high])
        rounds += np.arange(starts[low], starts[low] + len(rounds))
        yield rounds, np.diff(rounds, append=edges[high])


def _lags(taps: Floats, sources: Ints, rounds: Ints) -> csr_array:
    """Give a matrix of `rounds` by `sources`, with `taps[k]` where one is k after the other."""
    low = np.searchsorted(sources, rounds - len(taps), "right")
    lengths = np.searchsorted(sources, rounds, "right") - low
    starts = np.r_[0, np.cumsum(lengths)]
    source = np.arange(starts[-1]) + np.repeat(low - starts[:-1], lengths)
    weights = taps[np.repeat(rounds, lengths) - sources[source]]
    parts = weights, source.astype(np.int32), starts.astype(np.int32)
    return csr_array(parts, shape=(len(rounds), len(sources)))
