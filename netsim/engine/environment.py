"""SimPy's environment, made to share its clock with the event loop.

This is the only file that touches SimPy's private attributes.
"""

import math
from collections.abc import Callable
from heapq import heappop, heappush
from typing import Any, NoReturn

import simpy
from simpy.events import NORMAL, URGENT, Condition, Event, Initialize, ProcessGenerator

from netsim.errors import InputError, SimulationError

MAX_AT_ONE_INSTANT = 1_000_000
_LONG_CHAIN, _CHECK_EVERY = 100, 20

# Within an instant, lower goes first. SimPy has 0 for starts and interrupts, and 1 for the rest.
_AT_ONCE, _SOON = -1, 0.5
_new = object.__new__


class Environment(simpy.Environment):
    """Events come in SimPy's order, but those made for the `present` instant skip the long queue.

    Time is always a Python float: a NaN would scramble the queue, and a float32 round it. Events
    later than `pause` wait, because the event loop has work to do first. `failed` is the event
    whose exception ended the run.
    """

    now = 0.0  # in place of SimPy's property, which is slower to read

    def __init__(self) -> None:
        super().__init__(0.0)
        self.now = 0.0
        self.present: list[tuple[float, int, Event]] = []
        self.pause = math.inf
        self.failed: Event | None = None
        self._is_completing = False
        self._next_check = self._chain = self._chain_start = 0
        self._chain_time = -1.0

    def schedule(self, event: Event, priority: float = NORMAL, delay: float = 0) -> None:
        if delay:
            self._schedule_after(event, delay)
            return
        if self._is_completing and not self._active_proc and isinstance(event, Condition):
            priority = _AT_ONCE if event._ok else priority
        heappush(self.present, (priority, next(self._eid), event))

    def _schedule_after(self, event: Event, delay: float) -> None:
        if not delay >= 0:
            raise InputError(f"a delay cannot be negative; give 0 or more seconds, not {delay}")
        if (time := self.now + float(delay)) > self.now:
            heappush(self._queue, (time, NORMAL, next(self._eid), event))
        else:
            heappush(self.present, (NORMAL, next(self._eid), event))

    # These two make SimPy's own events without its chain of calls, which is half of their cost.

    def timeout(self, delay: float = 0, value: Any = None) -> simpy.Timeout:
        event = _new(simpy.Timeout)
        event.env, event.callbacks, event._value = self, [], value
        event._delay, event._ok = delay, True
        self._schedule_after(event, delay)
        return event

    def process(self, generator: ProcessGenerator) -> simpy.Process:
        if not hasattr(generator, "throw"):
            raise ValueError(f"{generator} is not a generator.")
        process, start = _new(simpy.Process), _new(Initialize)
        process.env, process.callbacks, process._generator = self, [], generator
        start.env, start.callbacks, start._value, start._ok = self, [process._resume], None, True
        process._target = start
        heappush(self.present, (URGENT, next(self._eid), start))
        return process

    def peek(self) -> float:
        return self.now if self.present else super().peek()

    def run(self, until: object = None) -> NoReturn:
        raise InputError("call run on the Simulation; its env alone leaves the network behind")

    step = run

    def at(self, time: float, priority: float = NORMAL) -> Event:
        """Make an event at exactly `time`, which `timeout(time - now)` may miss by rounding."""
        event = Event(self)
        event._ok, event._value = True, None
        if time == self.now:
            heappush(self.present, (priority, next(self._eid), event))
        elif time < math.inf:
            heappush(self._queue, (time, NORMAL, next(self._eid), event))
        return event

    def call_soon(self, callback: Callable[[Event], None]) -> None:
        """Call this within the instant, after any interrupt and before any timeout."""
        self.at(self.now, _SOON).callbacks.append(callback)

    def complete(self, event: Event, value: Any) -> None:
        """Resume whoever waits on an event, even through conditions, before anything else happens.

        That leaves no gap in which an interrupt could make a process miss the value.
        """
        callbacks, event.callbacks = event.callbacks, None  # type: ignore[assignment]
        event._ok, event._value = True, value
        self._is_completing = True
        for callback in callbacks:
            callback(event)
        if self.present and self.present[0][0] == _AT_ONCE:
            self.run_urgent(URGENT)
        self._is_completing = False

    def run_urgent(self, priority: float = NORMAL) -> None:
        """Process the starts, the interrupts and the `call_soon`s of this instant. None fails."""
        present = self.present
        while present and present[0][0] < priority:
            event = heappop(present)[2]
            callbacks, event.callbacks = event.callbacks, None  # type: ignore[assignment]
            for callback in callbacks:
                callback(event)

    def run_before(self, end: float) -> float:
        """Process the events before `end`, or until `pause`, and say how far the way is clear."""
        queue, present = self._queue, self.present
        while present or queue:
            time = self.now if present else queue[0][0]
            if time >= end:
                break
            if time > self.pause:
                return time
            # What is queued for this instant is older than what is present, though never urgent.
            if present and (not queue or queue[0][0] > time or present[0][0] < NORMAL):
                priority, number, event = heappop(present)
                if number >= self._next_check and priority != _SOON:
                    self._check_time_passes()
            else:
                self.now, _, _, event = heappop(queue)
            callbacks, event.callbacks = event.callbacks, None  # type: ignore[assignment]
            for callback in callbacks:
                callback(event)
            if not event._ok and not event.defused:
                self.failed = event
                raise event._value
        return end

    def _check_time_passes(self) -> None:
        """Stop a chain of events, each made by the one before, that stays within one instant."""
        made = next(self._eid)
        if self.now != self._chain_time:
            self._chain_time, self._chain, self._chain_start = self.now, 0, made
        self._chain, self._next_check = self._chain + 1, made + _CHECK_EVERY
        if self._chain > _LONG_CHAIN and made - self._chain_start > MAX_AT_ONE_INSTANT:
            raise SimulationError(
                f"at {self.now:g} s, a process keeps waking while no time passes, as with "
                "receive(timeout=0) or timeout(0) in a loop; wait for longer than 0 s"
            )

    def discard(self) -> None:
        """Let go of every process that waits for a timeout."""
        for event in [entry[3] for entry in self._queue] + [entry[2] for entry in self.present]:
            event.callbacks = []
