"""Changing a regression's columns after its sums have been taken."""

from typing import NamedTuple

import numpy as np
from scipy import linalg
from scipy.sparse import csr_array

from netsim.base.arrays import Floats, Ints

# Senders who cannot be told apart get enormous errors instead of a singular matrix.
RIDGE = 1e-10


class Regression(NamedTuple):
    """The sums D'D, D'Y and the diagonal of Y'Y, for columns D and deliveries Y."""

    gram: Floats
    cross: Floats
    squares: Floats

    def with_surplus(
        self, explained: Floats, totals: Floats | None, receivers: int
    ) -> "Regression":
        """Add a column: each round's deliveries, if there are `totals`, less D `explained`.

        Where messages hold each other up, more from one sender means fewer from the others. The
        surplus shows by how many, and leaving it out would shift every profile.
        """
        with_columns, with_receivers = -self.gram @ explained, -explained @ self.cross
        with_itself = 0.0
        if totals is not None:
            with_columns += self.cross[:, :receivers].sum(axis=1)
            with_receivers += totals
            with_itself = with_receivers[:receivers].sum()
        with_itself -= float(explained @ with_columns)
        gram = np.block([[self.gram, with_columns[:, None]], [with_columns, with_itself]])
        return Regression(gram, np.vstack([self.cross, with_receivers]), self.squares)

    def without(self, columns: Ints, coefficients: Floats) -> "Regression":
        """Take these columns, times known coefficients, out of the deliveries."""
        cross = self.cross - self.gram[:, columns] @ coefficients
        change = (coefficients * (self.cross[columns] + cross[columns])).sum(axis=0)
        return Regression(self.gram, cross, self.squares - change)

    def apart_from(self, columns: Ints, scales: Floats) -> "Regression":
        """Project columns out of everything, but for what is rounding error beside `scales`."""
        gram, cross, squares = self
        units = np.sqrt(np.where(scales > 0, scales, np.inf))
        sizes, axes = np.linalg.eigh(gram[np.ix_(columns, columns)] / np.outer(units, units))
        if not (kept := sizes > 1e-7).any():
            return self
        basis = (axes[:, kept] / np.sqrt(sizes[kept])).T / units
        with_columns, with_receivers = basis @ gram[columns], basis @ cross[columns]
        return Regression(
            gram - with_columns.T @ with_columns,
            cross - with_columns.T @ with_receivers,
            squares - (with_receivers**2).sum(axis=0),
        )

    def recombined(self, weights: csr_array) -> "Regression":
        """Put D `weights` in the place of D."""
        return Regression(
            weights.T @ (weights.T @ self.gram).T, weights.T @ self.cross, self.squares
        )

    def row_sums(self, columns: int, receivers: int) -> Floats:
        """Fit the first few columns alone, and add up the coefficients of each."""
        gram = self.gram[:columns, :columns]
        ridge = np.diag(1e-6 * gram.diagonal() + 1e-9)
        return np.linalg.solve(gram + ridge, self.cross[:columns, :receivers].sum(axis=1)).astype(
            float
        )


def regular_inverse(gram: Floats, diagonal: Floats, weight: float) -> Floats:
    """Invert `gram + weight * diag(diagonal)`, whatever the scales of its rows."""
    scale = np.sqrt(diagonal)
    balanced = gram / scale / scale[:, None]
    balanced[np.diag_indices_from(balanced)] += weight
    try:
        factor, _ = linalg.cho_factor(balanced.T, overwrite_a=True, check_finite=False)
    except linalg.LinAlgError:  # with fewer rounds than senders, rounding errors may outweigh it
        return regular_inverse(gram, diagonal, 100 * weight)
    upper = np.triu(linalg.lapack.dpotri(factor, overwrite_c=True)[0])
    inverse: Floats = (upper + np.triu(upper, 1).T) / scale / scale[:, None]
    return inverse
