"""The running sums of a regression of deliveries on expected departures."""

from functools import cached_property
from typing import Any

import numpy as np
from scipy.sparse import csr_array

from netsim.base.arrays import Floats, Ints
from netsim.solvers.least_squares.bursts import weighed_by_burst
from netsim.solvers.least_squares.departures import Departures, busy_columns, carry_forward

# Above this share of filled cells, a dense product beats a sparse one.
DENSE = 0.08
# With this many receivers a round, a sender's own messages are little of each one's noise.
CROWD = 30


class Sums:
    """`gram` is D'WD, `cross` is Y'WD and `squares` is the diagonal of Y'WY.

    Y holds the deliveries, a row per round. D holds the `width` columns of expected departures,
    then `extra` columns of background. W weighs a round by `forgetting` to the power of its age.
    `totals` are the row sums of Y'WY, and `noise` is Y'W times the squares of the departures.
    Y may have more columns for `controls`, which count in no total. With `stray_bursts`, which no
    sender explains, `noise` weighs each delivery by the size of its burst.
    """

    def __init__(
        self,
        width: int,
        extra: int,
        receivers: int,
        forgetting: float,
        controls: int,
        stray_bursts: bool,
    ) -> None:
        self._stray_bursts = stray_bursts
        self.receivers, receivers = receivers, receivers + controls
        self.width, self._forgetting = width, forgetting
        self._halves = np.zeros((width + extra, width + extra))
        self.cross = np.zeros((receivers, width + extra))
        self.noise = np.zeros((receivers, width))
        self.squares, self.totals = np.zeros((2, receivers))
        self.busy_rounds = 0.0

    @cached_property
    def gram(self) -> Floats:
        """Read it only after the last block. Transposing each block's part would be slow."""
        return (self._halves + self._halves.T) / 2

    def add(self, block: Departures, extras: Ints, background: Floats) -> None:
        """Add the next block. `background` has the `extras` columns, constant within a row."""
        forgetting, spans = self._forgetting, block.spans.astype(float)
        ages = np.cumsum(spans[::-1])[::-1] - spans
        if forgetting < 1:
            fading = forgetting ** spans.sum()
            for total in self._halves, self.cross, self.noise, self.squares, self.totals:
                total *= fading
            self.busy_rounds *= fading

        def over_span(decay: float) -> Floats:
            weights: Floats = forgetting**ages * _mixed_powers(decay, forgetting, spans)
            return weights

        first = over_span(0)
        columns, extras = block.columns, self.width + extras
        receivers, delivered = busy_columns(block.delivered)
        _add(
            self._halves, columns, columns, _gram(block, block.leave**2 * over_span(block.tail**2))
        )
        mixed = block.held.T @ ((block.leave * over_span(block.tail))[:, None] * background)
        _add(self._halves, columns, extras, 2 * mixed)
        _add(self._halves, extras, extras, background.T @ (over_span(1)[:, None] * background))
        leaving, noise = _products(block, delivered, first * block.leave, self._stray_bursts)
        _add(self.cross, receivers, columns, leaving)
        _add(self.noise, receivers, columns, noise)
        _add(self.cross, receivers, extras, delivered.T @ (first[:, None] * background))
        squares = _scaled(delivered, first).data * delivered.data
        self.squares[receivers] += np.bincount(delivered.indices, squares, len(receivers))
        seen = delivered @ (receivers < self.receivers)
        self.totals[receivers] += delivered.T @ (first * seen)
        self.busy_rounds += first[seen > 0].sum()


def _gram(block: Departures, weights: Floats) -> Floats:
    """Sum `weights[r]` times the outer product of `held[r]` with itself, but for symmetry."""
    if isinstance(block.held, csr_array) and not _is_dense(block.added):
        return _inner(_scaled(block.added, weights), block.added)
    held = _dense(block.held)
    if 2 * (block.lags.nnz + block.entered.nnz) > DENSE * held.size:
        rooted = np.sqrt(weights)[:, None] * held
        return rooted.T @ rooted
    # Each pair of messages is counted at the later one, with all the weight that is yet to come.
    # Those of one row are met twice, so only half of what it adds is taken.
    to_come = carry_forward(weights[::-1, None].copy(), block.keep[::-1] ** 2)[::-1, 0]
    earlier: Any = held - block.added / 2
    return _inner(block.entered, _inner(_scaled(block.lags, 2 * to_come), earlier))


def _products(
    block: Departures, counts: csr_array, weights: Floats, by_burst: bool
) -> tuple[Floats, Floats]:
    """Multiply the deliveries by the departures, and by their squares."""
    squares: Any = block.held**2
    delivered = _scaled(counts, weights)
    if not _is_dense(delivered) or delivered.nnz < CROWD * len(block.rounds):
        noisy = _scaled(weighed_by_burst(counts) if by_burst else counts, weights * block.leave)
        return _inner(delivered, block.held), _inner(noisy, squares)
    # Once the mean is out, single precision rounds to a millionth of the statistical error.
    mean = block.held.mean(axis=0)
    swings = (_dense(block.held) - mean).astype(np.float32)
    leaving = np.outer(delivered.sum(axis=0), mean)
    leaving += delivered.toarray().astype(np.float32).T @ swings
    # In a crowd, one factor for each sender serves all receivers, and saves a second product.
    totals = (delivered.sum(axis=1) * block.leave) @ squares
    return leaving, leaving.clip(0) * (totals / leaving.sum(axis=0).clip(1e-6))


def _inner(left: csr_array, right: Floats | csr_array) -> Floats:
    """Give the transpose of `left` times `right`."""
    product: Any = left.toarray().T @ _dense(right) if _is_dense(left) else left.T.tocsr() @ right
    return _dense(product)


def _is_dense(matrix: csr_array) -> bool:
    return matrix.nnz > DENSE * matrix.shape[0] * matrix.shape[1]


def _dense(matrix: Floats | csr_array) -> Floats:
    return matrix if isinstance(matrix, np.ndarray) else matrix.toarray()


def _scaled(matrix: csr_array, by_row: Floats) -> csr_array:
    data = matrix.data * np.repeat(by_row, np.diff(matrix.indptr))
    return csr_array((data, matrix.indices, matrix.indptr), shape=matrix.shape)


def _add(total: Floats, rows: Ints, columns: Ints, part: Floats) -> None:
    if part.size and rows[-1] == len(rows) - 1 and columns[-1] == len(columns) - 1:
        total[: len(rows), : len(columns)] += part  # slices are many times faster
    else:
        total[np.ix_(rows, columns)] += part


def _mixed_powers(a: float, b: float, lengths: Floats) -> Floats:
    """Sum a**m * b**(n - 1 - m) over m below n, for each n in `lengths`. `b` is above 0."""
    ratio = min(a, b) / max(a, b)
    terms = lengths if ratio == 1 else (1 - ratio**lengths) / (1 - ratio)
    total: Floats = max(a, b) ** (lengths - 1) * terms
    return total
