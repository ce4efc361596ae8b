"""Weights of relationships, turned into the cheapest weights of people that meet them.

A pair's protection is its sender's times its receiver's, so either end can supply it, and a user's
dummies serve all of that user's pairs. In logarithms the demands are linear and the costs convex.
Cutting planes (Kelley, 1960) solve that: each cost is replaced by its tangents, and tangents are
added at each answer until the true cost fits the budget.
"""

import numpy as np
import scipy  # which loads `optimize`, a fifth of a second, on first use
from scipy import sparse

from netsim.base.arrays import Floats, Ints
from netsim.errors import InputError
from netsim.solvers.dummies.filling import Basin
from netsim.solvers.dummies.weights import Weights

_ROUNDS = 60
_TOLERANCE = 1e-8  # of the budget


def lift(
    basins: tuple[Basin, Basin], weights: Weights, budget: float, sender_share: float | None
) -> tuple[Basin, Basin]:
    """Give basins in which plain water-filling also gives each weighted pair its due."""
    shares = (1.0, 1.0) if sender_share is None else (sender_share, 1 - sender_share)
    sides = [
        _Side(basin, users, budget * share)
        for basin, users, share in zip(basins, weights.pairs.T, shares, strict=True)
    ]
    split = len(sides[0].low)
    low, high = (np.concatenate([getattr(side, end) for side in sides]) for end in ("low", "high"))
    size = len(low)

    # The unknowns: the logarithm of each level, what each costs, and the least protection.
    levels, costs, least = (
        sparse.eye_array(rows, 2 * size + 1, k=first, format="csr")
        for rows, first in ((size, 0), (size, size), (1, 2 * size))
    )
    ends = np.append(0, sides[0].ends), split + np.append(0, sides[1].ends)
    commons = np.repeat([0, split], [split, size - split])
    budget_rows = (
        np.ones((1, size)) if sender_share is None else np.array([commons == 0, commons > 0])
    )
    rows = [
        least[np.zeros_like(ends[0])] - levels[ends[0]] - levels[ends[1]],
        levels[commons] - levels,
        sparse.csr_array(budget_rows.astype(float)) @ costs,
    ]
    allowed = np.array(shares[: len(budget_rows)])
    limits = [-np.log(np.append(1, weights.pair_weights)), np.zeros(size), allowed]
    bounds = [*zip(low, high, strict=True), *[(0, None)] * size, (None, None)]

    point, spent = high, np.zeros(size)
    for _ in range(_ROUNDS):
        cost, slope = (
            np.hstack([sides[0].cost(point[:split]), sides[1].cost(point[split:])]) / budget
        )
        if point is not high and (budget_rows @ cost <= allowed + _TOLERANCE).all():
            break
        short = np.flatnonzero(cost >= spent)
        rows.append((sparse.diags_array(slope) @ levels - costs)[short])
        limits.append((slope * point - cost)[short])
        found = scipy.optimize.linprog(  # type: ignore[call-overload]  # the stubs omit sparse matrices
            -least.toarray()[0],
            sparse.vstack(rows),
            np.concatenate(limits),
            bounds=bounds,
            options={"primal_feasibility_tolerance": 1e-10},
        )
        if not found.success:
            raise InputError(
                "the weights span too wide a range to be met; make the largest smaller"
            )
        point, spent = found.x[:size], found.x[size:-1] + _TOLERANCE / size
    return sides[0].lifted(point[:split]), sides[1].lifted(point[split:])


class _Side:
    """A level common to all senders, or to all receivers, then one for each in a weighted pair."""

    def __init__(self, basin: Basin, users: Ints, spend: float) -> None:
        self.basin = basin
        self.chosen, ends = np.unique(users, return_inverse=True)
        self.ends = ends + 1
        rates, prices = basin.rates[self.chosen], basin.prices[self.chosen]
        self.low = np.log(np.append(basin.level(0), rates / prices))
        self.high = np.log(np.append(basin.level(spend), (rates + spend) / prices))

    def cost(self, logs: Floats) -> Floats:
        """Give the dummies that each level takes, and below them the derivatives."""
        totals = self.basin.prices * self._levels(logs)
        dummies = totals - self.basin.rates
        both = np.array([dummies, totals]) * (dummies > 0)
        return np.column_stack(
            [np.delete(both, self.chosen, axis=1).sum(axis=1), both[:, self.chosen]]
        )

    def lifted(self, logs: Floats) -> Basin:
        return Basin(self.basin.rates, self.basin.prices * self._levels(logs - logs[0]))

    def _levels(self, logs: Floats) -> Floats:
        every = np.full(len(self.basin.rates), logs[0])
        every[self.chosen] = logs[1:]
        return np.asarray(np.exp(every))
