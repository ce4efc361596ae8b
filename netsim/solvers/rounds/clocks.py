"""Where the rounds of an observation begin and end, for each kind of delay law."""

from typing import Protocol

import numpy as np

from netsim.base.arrays import Floats, Ints
from netsim.base.clock import ticks
from netsim.trace.observed import Observed
from netsim.trace.sightings import Sightings
from netsim.trace.system import Flushes, Rounds, System


class Clock(Protocol):
    """Numbers the rounds. Those from `first` up to `stop` have all their deliveries in view."""

    first: int
    stop: int

    def of_sends(self, times: Floats, earlier: int) -> Ints:
        """Give the rounds of consecutive sends, which follow `earlier` others."""

    def of_deliveries(self, times: Floats) -> Ints:
        """Give the rounds of deliveries."""

    def begins(self, rounds: Ints) -> Floats:
        """Give the time at which each round begins; `stop` gives the end of the last."""


def conserves_messages(system: System) -> bool:
    """Say whether each send seen is one delivery seen, and the other way round."""
    dummies = any(
        any(cover.mix_dummies.values())
        or any(
            real + cover.loop_share.get(name, 0) < 1 - 1e-9  # two rounded shares may miss 1
            for name, real in cover.real_share.items()
        )
        for cover in system.cover
    )
    missed = system.arrival * system.seen_sends * system.seen_deliveries < 1
    return not (dummies or missed or system.hidden_cover or system.partial)


class TimeClock:
    """Rounds of equal length in seconds."""

    def __init__(self, observed: Observed, law: Rounds) -> None:
        self._law = law
        self.first = int(self.of_sends(np.array([observed.start]), 0)[0])
        self.stop = int(ticks(np.array([observed.end - law.after]), law.period)[0])
        if law.timed and self.stop * law.period + law.after >= observed.end:
            self.stop -= 1

    def of_sends(self, times: Floats, earlier: int) -> Ints:
        return ticks(times + self._law.before, self._law.period)

    def of_deliveries(self, times: Floats) -> Ints:
        if self._law.timed:
            return np.rint((times - self._law.after) / self._law.period).astype(np.int64) - 1
        return ticks(times - self._law.after, self._law.period)

    def begins(self, rounds: Ints) -> Floats:
        begins: Floats = rounds.astype(float) * self._law.period
        return begins


class MessageClock:
    """Rounds of equally many sends. At any time the clock reads the sends so far, less one."""

    def __init__(self, observed: Observed, law: Rounds) -> None:
        self._law = law
        openers, earlier = [np.empty(0)], 0
        for times, _ in observed.sent.pieces():
            rounds = ticks(np.arange(earlier - 1.0, earlier + len(times)), law.period)
            openers.append(np.repeat(times, np.diff(rounds.clip(-1))))
            earlier += len(times)
        self._begins = np.concatenate([*openers, [observed.end]])
        self.first, self.stop = 0, len(self._begins) - 1

    def of_sends(self, times: Floats, earlier: int) -> Ints:
        return np.searchsorted(self._begins, times, "right") - 1

    def of_deliveries(self, times: Floats) -> Ints:
        return self.of_sends(times - self._law.before - self._law.after, 0)

    def begins(self, rounds: Ints) -> Floats:
        return self._begins[rounds]


class FlushClock:
    """One round for each instant at which messages are delivered."""

    def __init__(self, observed: Observed, law: Flushes) -> None:
        self.law = law
        self._times, self._sizes = _instants(observed.delivered)
        self.first, self.stop = 0, len(self._times)
        self._begins = np.r_[observed.start, self._times - law.after]
        self._entered = self._sends_in_time(observed, law)

    def _sends_in_time(self, observed: Observed, law: Flushes) -> Ints:
        """Count, for each firing, the sends that reached the mix before it."""
        closing = self._times - law.after - law.before
        # Latencies add rounding errors, of up to a microsecond in a log of Unix times.
        latency = law.after + law.before
        slack = 4 * np.spacing(self._times) * (latency > 0) + min(1e-6, 1e-4 * latency)
        before, through = _count_below(observed.sent, closing - slack, closing + slack)
        tied = through - before
        by_timer = np.zeros(self.stop, bool)
        if law.period:
            multiple = np.rint(self._begins[1:] / law.period) * law.period
            by_timer = np.abs(multiple - self._begins[1:]) <= np.maximum(slack, 1e-5 * law.period)
        if law.threshold is None:
            return np.where(by_timer, before, through)
        # Of the sends that share a firing's instant, those after the one that filled the mix wait.
        most_waiting = np.where(by_timer, tied, (tied - 1).clip(0))
        if not conserves_messages(observed.system) or law.keeps is None:
            return through - np.where(by_timer, tied, most_waiting // 2)
        inside = np.r_[law.keeps, through - np.cumsum(self._sizes)]
        # Count from the last firing that left nobody waiting: the view may have begun mid-run.
        plain = np.maximum.accumulate(np.where(most_waiting == 0, np.arange(1, self.stop + 1), 0))
        entered: Ints = through - np.clip(inside[1:] - inside[plain], 0, most_waiting)
        return entered

    def of_sends(self, times: Floats, earlier: int) -> Ints:
        return np.searchsorted(self._entered, np.arange(earlier, earlier + len(times)), "right")

    def of_deliveries(self, times: Floats) -> Ints:
        return np.searchsorted(self._times, times)

    def begins(self, rounds: Ints) -> Floats:
        begins: Floats = self._begins[rounds]
        return begins


def _instants(sightings: Sightings) -> tuple[Floats, Ints]:
    """Give the distinct times, and the number of rows at each."""
    instants, starts, earlier, latest = [np.empty(0)], [np.empty(0, np.int64)], 0, -np.inf
    for times, _ in sightings.pieces():
        new = np.flatnonzero(np.diff(times, prepend=latest))
        instants.append(times[new])
        starts.append(earlier + new)
        earlier, latest = earlier + len(times), times.max(initial=latest)
    sizes: Ints = np.diff(np.concatenate([*starts, [earlier]]))
    return np.concatenate(instants), sizes


def _count_below(sightings: Sightings, low: Floats, high: Floats) -> tuple[Ints, Ints]:
    """Count the rows before each of `low`, and those at or before each of `high`."""
    before, through = np.full((2, len(low)), sightings.count)
    earlier = done_low = done_high = 0
    for times, _ in sightings.pieces():
        if len(times):
            # Each piece settles the bounds that no later row can fall under.
            lows = slice(done_low, done_low := np.searchsorted(low, times[-1], "right"))
            highs = slice(done_high, done_high := np.searchsorted(high, times[-1], "left"))
            before[lows] = earlier + np.searchsorted(times, low[lows], "left")
            through[highs] = earlier + np.searchsorted(times, high[highs], "right")
            earlier += len(times)
    return before, through
