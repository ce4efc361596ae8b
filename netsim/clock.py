"""Time arithmetic, done in one place so that results never depend on rounding or batching."""

import math

import numpy as np

from netsim.arrays import Floats, Ints


def ticks(times: Floats, period: float) -> Ints:
    """Give for each time the k with k * period <= time < (k + 1) * period, as floats compute it.

    >>> ticks(np.array([0.0, 3 * 0.7, 2.0]), 0.7).tolist()
    [0, 3, 2]
    """
    tick = np.floor(times / period)
    tick -= tick * period > times
    tick += (tick + 1) * period <= times
    return tick.astype(np.int64)


def just_after(time: float) -> float:
    """Give the next time that a float can hold."""
    return math.nextafter(time, math.inf)
