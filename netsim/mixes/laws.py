"""The formulas of the built-in mixes. Each serves a rule's arrays and the compiled event loop."""

from typing import Any, NamedTuple

import numpy as np


class Holding(NamedTuple):
    """A delay that the event loop can draw by itself.

    In a mix with no period it is exponential, with this `scale`. Otherwise the firings that a
    message sits out are `geometric` with that scale, or are k with chance `shares[k]`.
    """

    scale: float = 0.0
    shares: tuple[float, ...] = ()


class Quota(NamedTuple):
    """How much of a pool leaves, picked at random: all but `keep`, and at most this `fraction`."""

    keep: int = 0
    fraction: float = 1.0


def exponential(draws: Any, mean: float) -> Any:
    """Turn draws between 0 and 1 into exponential times."""
    return -mean * np.log(draws)


def geometric(draws: Any, scale: float) -> Any:
    """Turn draws into counts of failures, where a trial fails with chance exp(-1 / scale)."""
    return np.floor(exponential(draws, scale))


def batch_size(size: int, keep: int, fraction: float) -> Any:
    """Say how many of a pool leave under a `Quota`."""
    most = np.floor(fraction * size + 1e-9)  # 0.29 * 100 falls just short of 29
    return min(max(size - keep, 0), most)
