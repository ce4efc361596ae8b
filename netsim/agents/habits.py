"""Habits that shape when people write: daily rhythm, online periods and bursts."""

import math
from collections.abc import Iterator
from typing import Annotated

import numpy as np
from pydantic import Field

from netsim.agents.user import User
from netsim.base.arrays import Floats, Ints
from netsim.base.clock import running_sum
from netsim.base.settings import PositiveSeconds, Probability, Seconds, Settings

_SESSIONS_AT_ONCE = 64


class Rhythm(Settings):
    """A daily rhythm: the rate is multiplied by 1 + depth cos(2 pi (t - peak) / period).

    With a `spread`, each user's peak is moved by up to that much either way.

    >>> Rhythm(peak="14 h", depth=0.8).factor(np.array([2, 14]) * 3600.0).round(2).tolist()
    [0.2, 1.8]
    """

    peak: Seconds = 14 * 3600
    depth: Probability = 0.9
    period: PositiveSeconds = 86_400
    spread: Seconds = 0

    @property
    def shared_depth(self) -> float:
        """The depth of many users' traffic together, whose peaks are spread.

        :meta private:
        """
        angle = 2 * math.pi * self.spread / self.period
        return self.depth * (math.sin(angle) / angle if angle else 1)

    def factor(self, times: Floats) -> Floats:
        return 1 + self.depth * np.cos((times - self.peak) * (2 * math.pi / self.period))


class Sessions(Settings):
    """Online and offline periods of exponential length, with means `on` and `off`.

    All of a user's behaviours that have the same sessions are online together.

    >>> Sessions(on="1 h", off="3 h").share
    0.25
    """

    on: PositiveSeconds
    off: PositiveSeconds

    @property
    def share(self) -> float:
        """The share of the time that is spent online."""
        return self.on / (self.on + self.off)


class Presence:
    """One user's sessions, drawn as far as they are needed."""

    def __init__(self, sessions: Sessions, user: User) -> None:
        self._sessions, self._rng = sessions, user.stream("sessions", shared=True)
        self._user = user
        self._starts = self._ends = self._online_by_end = np.zeros(1)
        self._starts_online = self._rng.random() < sessions.share

    def _extend(self) -> None:
        count = max(_SESSIONS_AT_ONCE, len(self._starts) - 1)
        spans = self._rng.standard_exponential((count, 2)) * (self._sessions.off, self._sessions.on)
        if len(self._starts) == 1 and self._starts_online:
            spans[0, 0] = 0
        online = running_sum(self._online_by_end[-1], spans[:, 1].copy())
        edges = running_sum(self._ends[-1], spans.ravel())
        self._starts = np.append(self._starts, edges[0::2])
        self._ends = np.append(self._ends, edges[1::2])
        self._online_by_end = np.append(self._online_by_end, online)

    def _session(self, time: float) -> int:
        while self._ends[-1] <= time:
            self._extend()
        return int(self._ends.searchsorted(time, side="right"))

    def next_online(self, time: float) -> float:
        """Give `time` if the user is online then, or else when it comes back."""
        session = self._session(time)
        return max(time, self._starts.item(session))

    def sessions(self, time: float, most: int) -> tuple[Floats, Floats]:
        """Give the starts and ends of the next few sessions, from `time` on."""
        chosen = slice(first := self._session(time), first + most)
        return self._starts[chosen].clip(time), self._ends[chosen]

    def online_by(self, time: float) -> float:
        """Count the seconds spent online before `time`."""
        session = self._session(time)
        return self._online_by_end.item(session - 1) + max(0, time - self._starts.item(session))

    def within_run(
        self, blocks: Iterator[tuple[Floats, Floats]]
    ) -> Iterator[tuple[Floats, Floats, float]]:
        """Cut blocks of online times near the run's end, and say until when each part lasts.

        A quiet user's block may reach years of sessions past it.
        """
        for times, draws in blocks:
            while len(times):
                horizon = self._user.horizon
                cut = times.searchsorted(self.online_by(horizon + self._sessions.on))
                last = horizon if cut < len(times) else self.clock_times(times[-1:]).item()
                yield times[:cut], draws[:cut], last
                times, draws = times[cut:], draws[cut:]

    def clock_times(self, online_seconds: Floats) -> Floats:
        """Say when the user has been online for this long."""
        while self._online_by_end[-1] <= online_seconds.max(initial=0):
            self._extend()
        session = self._online_by_end.searchsorted(online_seconds, side="right")
        into = online_seconds - self._online_by_end[session - 1]
        return np.minimum(self._starts[session] + into, self._ends[session])


class Bursts(Settings):
    """Runs of messages to one contact: a geometric number with mean `size`, a mean `gap` apart.

    >>> Bursts(size=5, gap="20 s")
    Bursts(size=5.0, gap=20.0)
    """

    size: Annotated[float, Field(ge=1, le=1000)]
    gap: Seconds

    def spread(
        self, times: Floats, sizes: np.random.Generator, gaps: np.random.Generator
    ) -> tuple[Floats, Ints]:
        """Give the times of all the messages in bursts that begin then, and each one's burst.

        :meta private:
        """
        counts = sizes.geometric(1 / self.size, len(times))
        burst = np.arange(len(times)).repeat(counts)
        firsts = counts.cumsum() - counts
        # Whole numbers add up exactly, so a burst does not depend on those before it in the block.
        grain = 2.0**-30
        steps = (gaps.standard_exponential(len(burst)) / grain).astype(np.int64).cumsum()
        return times[burst] + (steps - steps[firsts][burst]) * (grain * self.gap), burst
