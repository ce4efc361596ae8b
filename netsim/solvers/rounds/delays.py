"""The law of a message's end-to-end delay, in seconds."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from netsim.base.arrays import Floats

QUANTILES = 96
IDLE = 3  # mean gaps between batches; 5% of random gaps are longer
_NARROWEST = 1e-9  # seconds; a fixed delay gets this width, so that its density is finite


def levels(steps: int = QUANTILES) -> Floats:
    """Space the levels of quantiles more closely in the tails, where the density changes most."""
    spaced: Floats = np.sin(np.linspace(0, np.pi / 2, steps + 1)) ** 2
    return spaced


def quantiles_of(delays: Floats, resolution: float = 0.0) -> tuple[float, ...]:
    """Summarise a sample as `System.delay_quantiles`, with rounded delays spread over one tick."""
    if resolution:
        delays = delays + resolution * (np.random.default_rng(0).random(len(delays)) - 0.5)
    ordered, steps = np.sort(delays), int(np.clip(len(delays) ** 0.5 / 3, 4, QUANTILES))
    places = levels(steps) * (len(delays) - 1)
    return tuple(np.interp(places, np.arange(len(delays)), ordered).tolist())


def untied(times: Floats) -> Floats:
    """Move equal times apart by a few rounding errors, so that a time identifies a send."""
    earlier = np.arange(len(times)) - times.searchsorted(times)
    return np.sort(times + 4 * np.spacing(times) * earlier)


def instants(times: Floats) -> Floats:
    """Give the distinct times, a little early, since replayed ones have rounding errors."""
    slack = 1e-3 * (times[-1] - times[0]) / len(times) if len(times) else 0
    distinct: Floats = times[np.diff(times, prepend=-np.inf) > slack] - slack
    return distinct


def counted_by(departures: Floats, times: Floats) -> Floats:
    """Read a clock that advances evenly at each distinct time of `departures`.

    It also advances through a long silence, or whatever came then would be put down to the last
    batch, and so to its senders and no decoy.

    >>> counted_by(np.array([0.0, 1, 1, 8]), np.array([0.5, 1, 8, 25])).round(1).tolist()
    [0.0, 4.0, 8.0, 12.0]
    """
    ticks = instants(departures)
    gap = np.ptp(ticks) / max(len(ticks) - 1, 1)
    idle = IDLE * gap or np.inf
    before = np.append(0, np.cumsum(1 + np.diff(ticks) // idle))
    latest = (ticks.searchsorted(times, "right") - 1).clip(0)
    readings: Floats = departures[0] + gap * (before[latest] + (times - ticks[latest]) // idle)
    return readings


@dataclass(frozen=True)
class DelayLaw:
    """A distribution whose `cdf` is `levels` at `seconds`, and linear in between.

    >>> law = DelayLaw.of_bins(np.array([10.0, 20.0, 40.0]), np.array([0.5, 0.5]))
    >>> law.cdf([15, 30]).tolist(), law.pdf([5, 15, 30]).tolist(), law.mean
    ([0.25, 0.75], [0.0, 0.05, 0.025], 22.5)
    """

    seconds: Floats
    levels: Floats

    @classmethod
    def of_bins(cls, edges: Floats, weights: Floats) -> Self:
        """Take a histogram."""
        return cls(edges, np.r_[0, np.cumsum(weights)] / weights.sum())

    @classmethod
    def of_quantiles(cls, quantiles: Sequence[float]) -> Self:
        """Take `System.delay_quantiles`."""
        seconds = np.array(quantiles)
        step = max(_NARROWEST / len(seconds), 2 * np.spacing(np.abs(seconds).max()))
        return cls(seconds + step * np.arange(len(seconds)), levels(len(seconds) - 1))

    @property
    def quantiles(self) -> tuple[float, ...]:
        """The law as `System.delay_quantiles`."""
        return tuple(self.ppf(levels()).tolist())

    def cdf(self, seconds: ArrayLike) -> Floats:
        """Give the chance that the delay is at most this long."""
        return np.asarray(np.interp(np.asarray(seconds, float), self.seconds, self.levels))

    def pdf(self, seconds: ArrayLike) -> Floats:
        """Give the density per second, which is 0 below `ppf(0)` and above `ppf(1)`."""
        density = np.r_[0, np.diff(self.levels) / np.diff(self.seconds), 0]
        return np.asarray(density[self.seconds.searchsorted(np.asarray(seconds, float), "right")])

    def ppf(self, levels: ArrayLike) -> Floats:
        """Give the delays below which these shares of messages fall."""
        return np.asarray(np.interp(np.asarray(levels, float), self.levels, self.seconds))

    @property
    def mean(self) -> float:
        """The mean delay."""
        return float(np.diff(self.levels) @ (self.seconds[1:] + self.seconds[:-1]) / 2)

    @property
    def std(self) -> float:
        """The standard deviation of the delay."""
        low, high = self.seconds[:-1] - self.mean, self.seconds[1:] - self.mean
        return float(np.sqrt(np.diff(self.levels) @ (low**2 + low * high + high**2) / 3))
