"""Each user's traffic as a time series, held only for the windows in which they are active."""

from collections.abc import Iterator
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.linalg import toeplitz

from netsim.base.arrays import Bools, Floats, Ints
from netsim.trace.sightings import Sightings

BINS = 64  # in a window
EVENTS_AT_ONCE = 1 << 17

Rows = NDArray[np.float32]


class Series(NamedTuple):
    """One row of `BINS` values for each of the sorted `keys`, which are window * `users` + user."""

    keys: Ints
    values: Rows
    users: int

    @property
    def window(self) -> Ints:
        return self.keys // self.users

    @property
    def user(self) -> Ints:
        return self.keys % self.users

    def having(self, values: NDArray[Any]) -> Self:
        return self._replace(values=values.astype(np.float32, copy=False))

    def where(self, kept: Bools) -> Self:
        return self._replace(keys=self.keys[kept], values=self.values[kept])

    def at(self, keys: Ints) -> Rows:
        """Give the rows with these keys, and zeros where there is none."""
        found = pd.Index(self.keys).get_indexer(pd.Index(keys))
        return np.concatenate([self.values, np.zeros((1, BINS), np.float32)])[found]


class Grid(NamedTuple):
    """Windows 1 to `windows`, of `BINS` bins each `width` long. Window 0 ends at `start`."""

    start: float
    width: float
    windows: int

    @classmethod
    def over(cls, start: float, end: float, width: float) -> Self:
        """Fill the time with whole windows, whose bins are at most `width` long."""
        windows = max(int(np.ceil((end - start) / (BINS * width))), 1)
        # A view of one instant has no length to divide.
        return cls(start, max((end - start) / (BINS * windows), 1e-9 * width), windows)

    def position(self, times: Floats) -> Floats:
        return (times - self.start) / self.width + BINS

    def bin(self, times: Floats) -> Ints:
        return self.position(times).astype(np.int64)

    def time(self, window: int) -> float:
        return self.start + (window - 1) * BINS * self.width


class Events(NamedTuple):
    """Packets in order of time. Each `user` is below `users`."""

    time: Floats
    user: Ints
    users: int

    @classmethod
    def of(cls, sightings: Sightings) -> Self:
        return cls(*sightings.arrays(), len(sightings.names))

    def where(self, kept: Bools) -> Self:
        return self._replace(time=self.time[kept], user=self.user[kept])

    def later(self, seconds: float) -> Self:
        return self._replace(time=self.time + seconds)

    def keys(self, grid: Grid) -> Ints:
        return grid.bin(self.time) // BINS * self.users + self.user

    def series(
        self, grid: Grid, windows: range, kernel: Floats | None = None, *, exact: bool = False
    ) -> Series:
        """Count the packets by bin. A `kernel` spreads each over its own bin and those after it.

        If `exact`, the kernel is interpolated to each packet's place within its bin.
        """
        edges = [grid.time(windows.start - (kernel is not None)), grid.time(windows.stop)]
        rows = slice(*self.time.searchsorted(edges))
        window, place = np.divmod(grid.bin(self.time[rows]), BINS)
        row, keys = pd.factorize(window * self.users + self.user[rows], sort=True)

        def counts(weights: Floats | None = None) -> Rows:
            totals = np.bincount(row * BINS + place, weights, len(keys) * BINS)
            return totals.reshape(-1, BINS).astype(np.float32)

        if kernel is None:
            series = Series(keys, counts(), self.users)
        else:
            spread = counts() @ spreading(kernel).astype(np.float32)
            if exact:
                slope = spreading(-np.diff(kernel, prepend=0, append=0)).astype(np.float32)
                spread += counts(grid.position(self.time[rows]) % 1) @ slope
            series = _overlapped(keys, spread, self.users)
        return series.where((series.window >= windows.start) & (series.window < windows.stop))

    def by_user(self) -> list[Floats]:
        ends = np.bincount(self.user, minlength=self.users).cumsum()
        return np.split(self.time[np.argsort(self.user, kind="stable")], ends[:-1])


def spreading(kernel: Floats) -> Floats:
    """Give the matrix that spreads one window's counts over that window and the next."""
    return np.triu(toeplitz(np.pad(kernel, (0, 2 * BINS - len(kernel)))))[:BINS]


def _overlapped(keys: Ints, spread: Rows, users: int) -> Series:
    """Add the second half of each row to the same user's next window."""
    spills = np.abs(spread[:, BINS:]).sum(axis=1) > 0.05
    following = keys[spills] + users
    joined = np.union1d(keys, following)
    values = np.zeros((len(joined), BINS), np.float32)
    values[joined.searchsorted(keys)] = spread[:, :BINS]
    values[joined.searchsorted(following)] += spread[spills, BINS:]
    return Series(joined, values, users)


def stretches(grid: Grid, *events: Events) -> Iterator[range]:
    """Cut the windows into runs that hold a bounded number of packets."""
    marks = [grid.bin(each.time[::EVENTS_AT_ONCE][1:]) // BINS for each in events]
    cuts = np.unique(np.r_[1, *marks, grid.windows + 1].clip(1, grid.windows + 1))
    return map(range, cuts[:-1], cuts[1:])


def is_affordable(keys: tuple[Ints, Ints], users: tuple[int, int], packets: int) -> bool:
    """Say whether rows with these keys can be compared in about a microsecond a packet."""
    one, other = (pd.Series(key // n).value_counts() for key, n in zip(keys, users, strict=True))
    pairs, rows = float((one * other).sum()), len(keys[0]) + len(keys[1])
    return pairs + 100 * rows <= 1e7 + 30 * packets
