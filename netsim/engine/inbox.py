"""Inboxes: where a process receives its messages, packets or sightings."""

from bisect import insort
from collections import deque
from collections.abc import Callable
from typing import Any

import simpy
from simpy.events import Condition, Process

from netsim.engine.environment import Environment

_new = object.__new__


class Inbox:
    """A `simpy.Store` whose `get` takes an item only at the moment of resuming its waiter.

    So a timeout or an interrupt that comes first costs nothing. `on_first_receive` is called once.
    """

    __slots__ = ("_env", "_waiting", "on_first_receive", "receives", "unread")

    def __init__(
        self, env: Environment, on_first_receive: Callable[["Inbox"], None] | None = None
    ) -> None:
        self._env, self.on_first_receive = env, on_first_receive
        self.unread: deque[Any] = deque()
        self._waiting: list[_Receive] = []
        self.receives = 0

    def receive(self, timeout: float | None = None) -> simpy.Event:
        """Give the event of the next item, or of None after `timeout` seconds."""
        event = _new(_Receive)
        event.env, event.callbacks, event.inbox = self._env, [], self
        event.number = self.receives = self.receives + 1
        if self._waiting:
            self._first_awaited()
        elif self.on_first_receive:
            self.on_first_receive(self)
            self.on_first_receive = None
        self._waiting.append(event)
        if self.unread:
            self._env.call_soon(self.serve)
        if timeout is not None:
            self._env.timeout(timeout).callbacks.append(event.expire)
        return event

    def put(self, item: Any) -> None:
        """Hand an item to the first who waits, or else keep it."""
        waiting = self._waiting
        if waiting and not self.unread:
            callbacks = waiting[0].callbacks
            is_yielded = callbacks and type(getattr(callbacks[0], "__self__", None)) is Process
            if is_yielded or self._first_awaited():
                self._env.complete(waiting.pop(0), item)
                return
        self.unread.append(item)

    def serve(self, _: object = None) -> None:
        """Hand over the oldest unread item. An interrupt may then come before the next."""
        if self.unread and self._first_awaited():
            self._env.complete(self._waiting.pop(0), self.unread.popleft())
            if self.unread and self._waiting:
                self._env.call_soon(self.serve)

    def rejoin(self, event: "_Receive") -> None:
        """Take back an event that was set aside, since someone may be waiting for it again."""
        if event.is_aside and not event.triggered:
            event.is_aside = False
            insort(self._waiting, event, key=lambda each: each.number)
            if self.unread:
                self._env.call_soon(self.serve)

    def give_up(self, event: "_Receive") -> None:
        if not event.is_aside:
            self._waiting.remove(event)
        self._env.complete(event, None)

    def _first_awaited(self) -> bool:
        """Set aside the events at the front for which nobody waits, and say if any is left."""
        waiting = self._waiting
        while waiting:
            if _is_awaited(waiting[0]):
                return True
            event = waiting.pop(0)
            event.is_aside = True
            _watch(event, event)
        return False


class _Receive(simpy.Event):
    inbox: Inbox
    number: int
    is_aside = False

    def expire(self, _timer: simpy.Event) -> None:
        if not self.triggered:
            self.inbox.give_up(self)


class _Watched(list[Any]):
    """An event's callbacks, which bring `receives` back when someone starts to wait for it."""

    receives: list[_Receive]

    def append(self, callback: Any) -> None:
        super().append(callback)
        receives, self.receives = self.receives, []
        for receive in receives:
            receive.inbox.rejoin(receive)


def _is_awaited(event: simpy.Event) -> bool:
    """Say whether a process waits for an event, itself or through undecided conditions."""
    for callback in event.callbacks:
        waiter = getattr(callback, "__self__", None)
        if not isinstance(waiter, Condition):
            return True
        if waiter is not event and not waiter.triggered and _is_awaited(waiter):
            return True
    return False


def _watch(event: simpy.Event, receive: _Receive) -> None:
    if not isinstance(event.callbacks, _Watched):
        event.callbacks = _Watched(event.callbacks)
        event.callbacks.receives = []
    event.callbacks.receives.append(receive)
    for callback in event.callbacks:
        condition = callback.__self__
        if condition is not event and not condition.triggered:
            _watch(condition, receive)
