"""The normal equations of equation 4, with all the traffic that is not real taken out."""

from dataclasses import dataclass

import numpy as np
from scipy.sparse import csr_array, hstack

from netsim.base.arrays import Floats, Ints
from netsim.solvers.least_squares.background import ONES, Background
from netsim.solvers.least_squares.controls import Controls
from netsim.solvers.least_squares.corrections import Corrections
from netsim.solvers.least_squares.departures import RoundBlock, departures
from netsim.solvers.least_squares.sums import Sums
from netsim.solvers.least_squares.unseen import Unseen
from netsim.solvers.methods import Progress
from netsim.solvers.rounds import Counts, model_of
from netsim.trace.observed import Observed


@dataclass(frozen=True)
class Equations:
    """`gram @ profiles = cross`, with what the standard errors need.

    `squares` is each receiver's sum of squared deliveries after the same corrections. The rest is
    uncorrected: `received` counts each receiver's deliveries, `mass` and `energy` sum each
    sender's expected departures and their squares, and `overlap` and `noise` sum each of those two
    times the deliveries. `selves` are the pairs of one user, and `loops` those that may hold
    hidden loops. The last receivers may be `controls`. `stray_bursts` is as for `Sums`.
    """

    gram: Floats
    cross: Floats
    squares: Floats
    received: Floats
    mass: Floats
    energy: Floats
    overlap: Floats
    noise: Floats
    busy_rounds: float
    rounds: int
    forgetting: float
    loops: tuple[Ints, Ints]
    selves: tuple[Ints, Ints]
    controls: Controls | None
    stray_bursts: bool
    unseen: Unseen


def equations(
    observed: Observed,
    progress: Progress,
    forgetting: float = 1.0,
    counts: Counts | None = None,
    *,
    controlled: bool = False,
) -> Equations:
    """Read the observation once, in pieces. `counts` replaces the observation's own.

    Only equations that are `controlled` can decide links.
    """
    controls = Controls(observed) if controlled else None
    model, background = model_of(observed), Background(observed)
    clock, cover, noticed = model.clock, model.cover, model.noticed
    senders, receivers = len(observed.sent.names), len(observed.delivered.names)
    loopers = np.flatnonzero((counts.loops if counts else cover.loop).sum(axis=0))

    # The columns are real messages, loops, perhaps the time in which others entered, background.
    width = senders + len(loopers) + background.enters

    def traffic(piece: Counts) -> RoundBlock:
        entered = piece.real
        if width > senders:
            seconds = clock.begins(piece.rounds + 1) - clock.begins(piece.rounds)
            parts = [entered, piece.loops[:, loopers], csr_array(seconds[:, None])]
            entered = csr_array(hstack(parts[: 2 + background.enters], format="csr"))
        entered = entered * noticed if noticed < 1 else entered
        delivered = controls.beside(piece) if controls and len(piece.rounds) else piece.delivered
        return RoundBlock(piece.rounds, entered, delivered, piece.leave)

    extra, read = background.stretches + len(background.dummies), 0.0
    sums = Sums(
        width, extra, receivers, forgetting, controls.count if controls else 0, model.has_background
    )
    pieces = map(traffic, [counts] if counts else model.counts_in_pieces())
    for block in departures(pieces, model, background.marks):
        sums.add(block, *background.of(block))
        read += block.delivered.data @ (block.delivered.indices < receivers)
        progress(0.9 * read / observed.delivered.count)

    (gram, cross, squares), unseen = Corrections(sums, observed, background, loopers).applied()
    home = observed.delivered.names.get_indexer(observed.sent.names)
    hidden = np.flatnonzero((home >= 0) & observed.system.hidden_cover)
    return Equations(
        gram=gram[:senders, :senders],
        cross=cross[:senders],
        squares=squares,
        received=sums.cross[:, width + ONES],
        mass=sums.gram[:senders, width + ONES],
        energy=sums.gram.diagonal()[:senders],
        overlap=sums.cross.T[:senders],
        noise=sums.noise.T[:senders],
        busy_rounds=sums.busy_rounds,
        rounds=max(clock.stop - clock.first, 0),
        forgetting=forgetting,
        loops=(hidden, home[hidden]),
        selves=(np.flatnonzero(home >= 0), home[home >= 0]),
        controls=controls,
        stray_bursts=model.has_background,
        unseen=unseen,
    )
