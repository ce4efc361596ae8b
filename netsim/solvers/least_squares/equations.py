"""The normal equations of equation 4, with all the traffic that is not real taken out."""

from dataclasses import dataclass

import numpy as np
from scipy.sparse import csr_array, hstack

from netsim.arrays import Floats
from netsim.solvers.clocks import clock_of
from netsim.solvers.cover import CoverTable
from netsim.solvers.least_squares.background import ONES, SECONDS, STRETCHES, SURPLUS, Background
from netsim.solvers.least_squares.departures import Traffic, departures
from netsim.solvers.least_squares.sums import Sums
from netsim.solvers.methods import Progress
from netsim.solvers.rounds import Counts, count_in_pieces
from netsim.trace.observed import Observed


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
    counts: Counts | None = None,
) -> Equations:
    """Read the observation once, in pieces. `counts` replaces the observation's own."""
    system, clock, cover = observed.system, clock_of(observed), CoverTable.of(observed)
    background = Background(observed, clock, cover)
    senders, receivers = len(observed.sent.names), len(observed.delivered.names)
    loopers = np.flatnonzero((counts.loops if counts else cover.loop).sum(axis=0))
    noticed = system.arrival * system.seen_deliveries

    # The columns are real messages, loops, perhaps the time in which others entered, background.
    messages = senders + len(loopers)
    width = messages + background.enters

    def traffic(piece: Counts) -> Traffic:
        entered = piece.real
        if width > senders:
            seconds = clock.begins(piece.rounds + 1) - clock.begins(piece.rounds)
            parts = [entered, piece.loops[:, loopers], csr_array(seconds[:, None])]
            entered = csr_array(hstack(parts[: 2 + background.enters], format="csr"))
        entered = entered * noticed if noticed < 1 else entered
        return Traffic(piece.rounds, entered, piece.delivered, piece.leave)

    sums, read = Sums(width, STRETCHES + len(background.dummies), receivers, forgetting), 0.0
    pieces = map(traffic, [counts] if counts else count_in_pieces(observed, clock))
    for block in departures(pieces, system.delay, clock, background.marks):
        sums.add(block, *background.of(block, messages))
        read += block.delivered.data.sum()
        progress(0.9 * read / observed.delivered.count)

    # Loops and the mix's dummies are columns whose coefficients are known.
    gram, cross, squares = sums.gram, sums.cross.T, sums.squares
    known = np.r_[senders:messages, width + STRETCHES : len(gram)]
    if len(known):
        home = observed.delivered.names.get_indexer(observed.sent.names[loopers])
        coefficients = np.vstack([home[:, None] == np.arange(receivers), background.dummies])
        cross = cross - gram[:, known] @ coefficients
        squares = squares - (coefficients * (sums.cross.T[known] + cross[known])).sum(axis=0)

    # What no sender explains has profiles of its own, which are fitted and set aside.
    for other in *range(messages, width), width + SECONDS, width + SURPLUS:
        size = gram[other, other]
        if size > 1e-9 * sums.gram[other, other] + 1e-18 * sums.busy_rounds:
            share = gram[other] / size
            squares = squares - cross[other] ** 2 / size
            gram, cross = gram - np.outer(share, gram[other]), cross - np.outer(share, cross[other])
    return Equations(
        gram=gram[:senders, :senders],
        cross=cross[:senders],
        squares=squares,
        received=sums.cross[:, width + ONES],
        mass=sums.gram[:senders, width + ONES],
        energy=sums.gram.diagonal()[:senders],
        overlap=sums.cross.T[:senders],
        busy_rounds=sums.busy_rounds,
        rounds=max(clock.stop - clock.first, 0),
        forgetting=forgetting,
    )
