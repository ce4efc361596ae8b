"""Water-filling: raise the worst protected of the senders, or of the receivers, to one level."""

import numpy as np
import scipy

from netsim.base.arrays import Floats


class Basin:
    """Users whose protection is (rate + dummies) / price, so each unit of it costs them `price`.

    Equations 17 to 19 and 21 to 23 are both of this form, and so are 12 and 13.

    >>> Basin(rates=np.array([1.0, 2.0, 9.0]), prices=np.ones(3)).fill(3).tolist()
    [2.0, 1.0, 0.0]
    """

    def __init__(self, rates: Floats, prices: Floats) -> None:
        self.rates, self.prices, self.floors = rates, prices, rates / prices
        order = np.argsort(self.floors)
        self._steps = self.floors[order]
        self._widths = np.cumsum(prices[order])
        self._volumes = np.append(0, np.cumsum(np.diff(self._steps) * self._widths[:-1]))

    def fill(self, spend: float) -> Floats:
        """Share out `spend` dummies so that the least protection is as high as it can be."""
        step, depth, _ = self._surface(spend)
        return np.maximum(0, step - self.floors + depth) * self.prices

    def level(self, spend: float) -> float:
        """Give the least protection after `fill`."""
        step, depth, _ = self._surface(spend)
        return step + depth

    def marginal_cost(self, spend: float) -> float:
        """Give the dummies that it takes, at the margin, to raise the level's logarithm by 1."""
        step, depth, width = self._surface(spend)
        return (step + depth) * width

    def _surface(self, spend: float) -> tuple[float, float, float]:
        top = np.searchsorted(self._volumes, spend, side="right") - 1
        width = self._widths[top]
        return self._steps[top], (spend - self._volumes[top]) / width, width


def best_share(senders: Basin, receivers: Basin, budget: float) -> float:
    """Find the senders' share of the budget that maximises the product of the two levels.

    Each level's logarithm is concave in what is spent on it, so the best share is the one at which
    the marginal costs cross. That replaces the exhaustive search below equation 24.
    """

    def excess(share: float) -> float:
        return senders.marginal_cost(share * budget) - receivers.marginal_cost((1 - share) * budget)

    if excess(0) >= 0:
        return 0.0
    if excess(1) <= 0:
        return 1.0
    return float(scipy.optimize.brentq(excess, 0, 1, xtol=1e-14, maxiter=500))
