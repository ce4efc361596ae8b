"""Weighted samples of tables that are too many to count one by one."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from netsim.base.arrays import Floats, Ints
from netsim.errors import InputError, require_known
from netsim.solvers.contingency.margins import margins

MAX_CELLS = 500_000_000  # 2 GB of tables
PROPOSALS = ("guided", "paper")


@dataclass(frozen=True)
class TableSample:
    """Tables with the same sums. Weighted by 1/q(T), they stand for all such tables alike."""

    tables: Ints
    log_weights: Floats

    @cached_property
    def weights(self) -> Floats:
        """The weights, scaled to add up to 1."""
        weights: Floats = np.exp(self.log_weights - self.log_weights.max())
        weights /= weights.sum()
        return weights

    @property
    def log_count(self) -> float:
        """The natural logarithm of the mean of 1/q(T), which estimates the number of tables."""
        return float(self.log_weights.max()) - math.log(self.weights.max() * len(self.weights))

    @property
    def count(self) -> float:
        """The estimated number of tables. Past 1e308 there is only `log_count`."""
        try:
            return math.exp(self.log_count)
        except OverflowError:
            raise InputError(
                f"about 10^{self.log_count / math.log(10):.1f} tables is more than a float holds; "
                "use log_count"
            ) from None

    @property
    def effective_size(self) -> float:
        """How many uniform tables the sample is worth: (sum of w)^2 / sum of w^2."""
        return float(1 / (self.weights @ self.weights))

    @property
    def relative_error(self) -> float:
        """The standard error of `count`, over `count`; also the standard error of `log_count`."""
        size = len(self.weights)
        return math.sqrt(max(size / self.effective_size - 1, 0) / (size - 1))

    @property
    def zero_shares(self) -> Floats:
        """For each cell, the estimated share of all tables in which it is 0.

        A share of 0 is no proof that the cell is positive; `forced_cells` gives those.
        """
        shares: Floats = np.einsum("t,tij->ij", self.weights, self.tables == 0)
        return shares

    @property
    def zero_share_errors(self) -> Floats:
        """The standard error of each of `zero_shares`."""
        squares, shares = self.weights**2, self.zero_shares
        on_zeros = np.einsum("t,tij->ij", squares, self.tables == 0)
        variance = on_zeros * (1 - 2 * shares) + squares.sum() * shares**2
        errors: Floats = np.sqrt(np.maximum(variance, 0))
        return errors


def sample_tables(
    row_sums: ArrayLike,
    column_sums: ArrayLike,
    size: int = 10_000,
    *,
    proposal: str = "guided",
    shuffle: bool = False,
    seed: int | np.random.Generator = 0,
) -> TableSample:
    """Draw tables with these sums, one cell at a time, by sequential importance sampling.

    With row sums r and `left` still to place in the column, cell k lies between
    max(0, left - sum of r[i] for i > k) and min(r[k], left). The `paper` proposal is uniform
    there (Portela et al., Sensors 15, 2015, algorithm 1), and its weights are of little use past
    a few dozen cells. The `guided` one favours each value by about how many tables complete it.
    `shuffle` fills rows and columns in a new order each time.

    >>> sample = sample_tables([50, 104, 51], [46, 99, 60])
    >>> abs(sample.count / 1_268_792 - 1) < 3 * sample.relative_error < 0.01
    True
    """
    from netsim.solvers.contingency.kernels import fill_tables

    rows, columns = margins(row_sums, column_sums)
    require_known("proposal", [proposal], PROPOSALS)
    most = MAX_CELLS // (len(rows) * len(columns))
    if not 2 <= size <= most:
        raise InputError(f"size must be from 2 to {most:,} tables of this shape, not {size:,}")
    tables = np.empty((size, len(rows), len(columns)), np.int32)
    log_weights = np.empty(size)
    rng = np.random.default_rng(seed)
    fill_tables(rows, columns, proposal == "guided", shuffle, tables, log_weights, rng)
    return TableSample(tables, log_weights)
