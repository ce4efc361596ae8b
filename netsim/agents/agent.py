"""What the handles of users, mixes, taps and observers have in common."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import simpy

from netsim.base.arrays import Floats, Ints
from netsim.base.streams import Streams
from netsim.engine.inbox import Inbox
from netsim.engine.mail import Mail
from netsim.engine.names import Names
from netsim.engine.scheduler import Scheduler
from netsim.errors import InputError
from netsim.trace.logbook import Logbook


@dataclass
class World:
    """What all the agents of one simulation share."""

    streams: Streams
    names: Names
    scheduler: Scheduler
    mail: Mail
    logbook: Logbook = field(default_factory=Logbook)
    behaviours: int = 0
    shared_ids: dict[object, int] = field(default_factory=dict)
    tap_origins: set[int] = field(default_factory=set)
    clients: dict[str, Any] = field(default_factory=dict)  # each user's `Clients`, if it has one
    # The sender, times and receivers of each `send_many` that reaches past the end of a run.
    timetables: list[tuple[str, Floats, Ints]] = field(default_factory=list)


class Agent:
    """A SimPy process's handle on the simulation: its `name`, `env` and `rng`."""

    role = "a behaviour of"

    def __init__(self, world: World, name: str, label: tuple[str, int]) -> None:
        self.name, self.label, self.env = name, label, world.scheduler.env
        self._world, self._scheduler = world, world.scheduler
        self._next_id: int | None = None
        self._inbox: Inbox | None = None

    @cached_property
    def rng(self) -> np.random.Generator:
        """This process's own random stream, which depends only on the seed and on names."""
        return self.stream("rng")

    def stream(self, purpose: object, *, shared: bool = False) -> np.random.Generator:
        """Start a further stream. A `shared` one is the same for all of a user's behaviours."""
        return self._world.streams.generator(self.name, None if shared else self.label, purpose)

    def receive(self, timeout: float | None = None) -> simpy.Event:
        """Give the event of the next thing to reach it, or of None after `timeout` seconds."""
        raise InputError("a behaviour with reads_inbox = False cannot receive")

    def read(self, inbox: Inbox) -> Inbox:
        """Make `receive` this inbox's own, which spares each message a call.

        :meta private:
        """
        self.receive = inbox.receive  # type: ignore[method-assign]
        self._inbox = inbox
        return inbox

    @property
    def has_listened(self) -> bool:
        """Whether it has ever called `receive`.

        :meta private:
        """
        return bool(self._inbox and self._inbox.receives)

    def wait_until(self, time: float) -> simpy.Event:
        """Give an event at exactly this time."""
        if not time >= self.env.now:
            raise InputError(f"cannot wait until {time:g} s, as it is now {self.env.now:g} s")
        return self.env.at(float(time))

    def log(self, table: str, /, **fields: Any) -> None:
        """Add a row of plain values, with the time and the `user`, to `run.logs[table]`."""
        self._world.logbook.add(table, self.env.now, self.name, fields)

    def take_ids(self, count: int) -> int:
        """Give the first of so many new ids.

        :meta private:
        """
        # Numbered at the first send, so that a process that only listens changes nobody's ids.
        if self._next_id is None:
            self._next_id = self._world.streams.new_origin(self.name, self.label)
        self._next_id += count
        return self._next_id - count
