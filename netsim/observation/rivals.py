"""How well a correlogram rules out the laws that lie far from the fitted one.

A law that starts sooner and lasts longer may fit where either change alone would not, and a long
tail hides in the background. So the rivals differ in start, scale and tail at once. They also
differ in their hazard, which moves weight between a timed mix's rounds and keeps their edges.
"""

from itertools import product

import numpy as np
from scipy.optimize import least_squares

from netsim.base.arrays import Floats
from netsim.observation.correlogram import MOST_POWER, FittedLaw

_PINS = 5  # levels at which a rival is held apart from the law, on either side
_WIDEST = np.log([8, MOST_POWER, 4])  # the most that a rival's scale, power and hazard differ
_STARTS = np.array(list(product([-0.4, 0, 0.4], repeat=3))) * _WIDEST


def lead_over_rivals(fit: FittedLaw, gap: float) -> float:
    """Give the chi-squared by which a law beats every rival whose cdf is `gap` from its own.

    What the law itself leaves unexplained counts as noise, since it may mislead the fit as much.
    """
    law, correlogram = fit
    usual = law.mean - law.seconds[0]
    waits = (law.seconds - law.seconds[0]) / usual

    def residuals(warp: Floats, level: float, seconds: float) -> Floats:
        """Stretch and bend the law, then move it so that its cdf is `level` at `seconds`."""
        scale, power, hazard = np.exp(warp)
        warped, levels = usual * scale * waits**power, 1 - (1 - law.levels).clip(0) ** hazard
        warped += seconds - np.interp(level, levels, warped)
        return correlogram.residuals(np.diff(np.interp(correlogram.edges, warped, levels)))[0]

    def least_misfit(level: float, own_level: float) -> float:
        pin = level, float(law.ppf(own_level))
        start = min(_STARTS, key=lambda warp: (residuals(warp, *pin) ** 2).sum())
        found = least_squares(residuals, start, bounds=(-_WIDEST, _WIDEST), args=pin, max_nfev=15)
        return float(2 * found.cost)

    lower = (np.arange(_PINS) + 0.5) / _PINS * (1 - gap)
    rival = min(map(least_misfit, np.r_[lower, lower + gap], np.r_[lower + gap, lower]))
    own = correlogram.misfit(law)
    return (rival - own) / max(own / len(correlogram.counts), 1)
