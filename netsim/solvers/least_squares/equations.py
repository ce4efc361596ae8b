"""The normal equations of equation 4, with all the traffic that is not real taken out."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array, hstack

from netsim.arrays import Floats, Ints
from netsim.solvers.clocks import clock_of
from netsim.solvers.cover import CoverTable
from netsim.solvers.least_squares.background import ONES, SECONDS, STRETCHES, Background
from netsim.solvers.least_squares.departures import Traffic, departures
from netsim.solvers.least_squares.sums import Sums
from netsim.solvers.methods import Progress
from netsim.solvers.rounds import Counts, count_in_pieces
from netsim.trace.observed import Observed
from netsim.trace.system import Flushes, Rounds


@dataclass(frozen=True)
class Equations:
    """`gram @ profiles = cross`, with what the standard errors need.

    `squares` is each receiver's sum of squared deliveries after the same corrections. The rest is
    uncorrected: `received` counts each receiver's deliveries, `mass` and `energy` sum each
    sender's expected departures and their squares, and `overlap` and `noise` sum each of those two
    times the deliveries.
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
        sums.add(block, *background.of(block))
        read += block.delivered.data.sum()
        progress(0.9 * read / observed.delivered.count)

    regression = _Regression(sums.gram, sums.cross.T, sums.squares)
    law = system.delay
    is_crowded = isinstance(law, Flushes) or law.crowding is not None
    counted = is_crowded and not (system.partial or system.hidden_cover)
    if has_surplus := counted or bool(background.batch and not system.hidden_cover):
        explained = np.zeros(len(sums.gram))
        explained[:messages] = 1
        if background.batch:
            explained[width + ONES] = -background.batch
        else:
            explained[width + STRETCHES :] = background.dummies.sum(axis=1)
        regression = regression.with_surplus(explained, None if background.batch else sums.totals)

    # Loops and the mix's dummies are columns whose coefficients are known.
    if len(known := np.r_[senders:messages, width + STRETCHES : len(sums.gram)]):
        home = observed.delivered.names.get_indexer(observed.sent.names[loopers])
        coefficients = np.vstack([home[:, None] == np.arange(receivers), background.dummies])
        regression = regression.without(known, coefficients)

    usual = regression.cross[width + ONES] / max(sums.gram[:senders, width + ONES].sum(), 1)

    # What no sender explains has profiles of its own, which are fitted and set aside.
    for other in *range(messages, width), width + SECONDS:
        regression = regression.apart_from(other, sums.gram[other, other])
    if has_surplus:
        regression = regression.apart_from(-1, sums.totals.sum())
    elif isinstance(law, Rounds) and law.crowding:
        # The surplus is out of sight, so take off what each sender adds to it on average.
        weights = np.ones(senders)
        if not system.partial:  # then real shares are hidden, and profiles add up to them
            gram, totals = (
                regression.gram[:senders, :senders],
                regression.cross[:senders].sum(axis=1),
            )
            weights = np.linalg.solve(gram + np.diag(1e-6 * gram.diagonal() + 1e-9), totals)
            weights = weights.clip(0) / max(1 + law.crowding, 0.1)
        regression = regression.without(np.arange(senders), law.crowding * np.outer(weights, usual))
    gram, cross, squares = regression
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
    )


class _Regression(NamedTuple):
    """The sums D'D, D'Y and the diagonal of Y'Y, and ways to change D and Y after the fact."""

    gram: Floats
    cross: Floats
    squares: Floats

    def with_surplus(self, explained: Floats, totals: Floats | None) -> "_Regression":
        """Add a column: each round's deliveries, if there are `totals`, less D `explained`.

        Where messages hold each other up, more from one sender means fewer from the others. The
        surplus shows by how many, and leaving it out would shift every profile.
        """
        with_columns, with_receivers = -self.gram @ explained, -explained @ self.cross
        with_itself = 0.0
        if totals is not None:
            with_columns += self.cross.sum(axis=1)
            with_receivers += totals
            with_itself = with_receivers.sum()
        with_itself -= explained @ with_columns
        gram = np.block([[self.gram, with_columns[:, None]], [with_columns, with_itself]])
        return _Regression(gram, np.vstack([self.cross, with_receivers]), self.squares)

    def without(self, columns: Ints, coefficients: Floats) -> "_Regression":
        """Take these columns, times known coefficients, out of the deliveries."""
        cross = self.cross - self.gram[:, columns] @ coefficients
        change = (coefficients * (self.cross[columns] + cross[columns])).sum(axis=0)
        return _Regression(self.gram, cross, self.squares - change)

    def apart_from(self, column: int, scale: float) -> "_Regression":
        """Project a column out of everything, unless it is mere rounding error beside `scale`."""
        gram, cross, squares = self
        if (size := gram[column, column]) <= 1e-9 * scale:
            return self
        share = gram[column] / size
        return _Regression(
            gram - np.outer(share, gram[column]),
            cross - np.outer(share, cross[column]),
            squares - cross[column] ** 2 / size,
        )
