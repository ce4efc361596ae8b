"""Changing a regression's columns after its sums have been taken."""

from typing import NamedTuple

import numpy as np

from netsim.base.arrays import Floats, Ints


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

    def apart_from(self, column: int, scale: float) -> "Regression":
        """Project a column out of everything, unless it is mere rounding error beside `scale`."""
        gram, cross, squares = self
        if (size := gram[column, column]) <= 1e-7 * scale:
            return self
        share = gram[column] / size
        return Regression(
            gram - np.outer(share, gram[column]),
            cross - np.outer(share, cross[column]),
            squares - cross[column] ** 2 / size,
        )

    def row_sums(self, columns: int, receivers: int) -> Floats:
        """Fit the first few columns alone, and add up the coefficients of each."""
        gram = self.gram[:columns, :columns]
        ridge = np.diag(1e-6 * gram.diagonal() + 1e-9)
        return np.linalg.solve(gram + ridge, self.cross[:columns, :receivers].sum(axis=1)).astype(
            float
        )
