"""A user as its behaviours see it."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import simpy
from numpy.typing import ArrayLike

from netsim.agents.agent import Agent, World
from netsim.base.arrays import Floats, Ints
from netsim.engine.blocks import Block
from netsim.engine.kernel.tables import NOBODY
from netsim.engine.mail import Message
from netsim.errors import InputError
from netsim.trace.codes import DROP, PAYLOAD, REAL

MAX_MESSAGES = 1_000_000_000
_WINDOWS_AHEAD = 4  # how much traffic all users together draw before its time
_SMALLEST_BLOCK = 24
_BUSY_SHARE, _BUSY_BLOCK = 8, 512  # past which the cost of starting a block hardly counts
_NO_CONTACTS: tuple[Sequence[str], Ints] = ((), np.empty(0, np.int32))


class User(Agent):
    """One behaviour's handle on its user: `name`, `env`, `rng`, and ways to send and receive.

    >>> import netsim
    >>> def greeter(user):
    ...     user.send("bob", payload="hello")
    ...     yield user.env.timeout(0)
    >>> def listener(user):
    ...     message = yield user.receive()
    ...     print(user.env.now, message.sender, message.payload)
    >>> sim = netsim.Simulation(netsim.TimedMix(period=60), seed=1)
    >>> sim.add_user("alice", greeter)
    >>> sim.add_user("bob", listener)
    >>> run = sim.run(until=100)
    60.0 alice hello
    """

    def __init__(self, world: World, name: str, label: tuple[str, int]) -> None:
        super().__init__(world, name, label)
        self.has_sent_real = False
        self.since = self.env.now
        self.number = world.names[name] if name else NOBODY
        self._numbers = world.names
        self._contacts = _NO_CONTACTS

    def send(
        self,
        receiver: str,
        *,
        payload: Any = None,
        size: float = 1,
        reply_to: Message | None = None,
        after: float = 0,
    ) -> int:
        """Send a message, now or `after` some seconds, and give its id."""
        if not (0 <= after < math.inf and 0 < size < math.inf):
            raise InputError(f"size should be over 0 and after 0 or more, not {size} and {after}")
        if not self.has_sent_real:
            self.has_sent_real = True
            self.take_ids(0)
        number: int = self._next_id  # type: ignore[assignment]
        self._scheduler.send(
            self.env.now + float(after) if after else self.env.now,
            number,
            self.number,
            self._numbers[receiver],
            size,
            NOBODY if reply_to is None else reply_to.id,
            0 if payload is None else PAYLOAD,
        )
        self._next_id = number + 1
        if payload is not None:
            self._world.mail.payloads[number] = payload
        return number

    def send_many(
        self,
        times: ArrayLike,
        receivers: str | Sequence[str] | ArrayLike,
        *,
        among: Sequence[str] | None = None,
        size: float = 1,
    ) -> simpy.Event:
        """Send one message at each of these times, and give the event of the last.

        `receivers` is one name, a name for each message, or positions in the names `among`.
        """
        times = self._from_now(times)
        if not 0 < size < math.inf:
            raise InputError(f"size should be over 0, not {size}")
        numbers: Ints
        if isinstance(receivers, str):
            numbers = np.full(len(times), self._numbers[receivers], np.int32)
        elif among is None:
            numbers = self._numbers.numbers(receivers)  # type: ignore[arg-type]
        else:
            numbers = self.addresses(among).take(receivers)  # type: ignore[arg-type]
        if numbers.shape != times.shape:
            raise InputError(f"there are {len(times)} times but {numbers.size} receivers")
        self.post(times, numbers, size=size)
        if (last := times.max(initial=self.env.now)) >= self.horizon:
            self._world.timetables.append((self.name, times, numbers))
        return self.wait_until(last)

    def send_slots(self, times: ArrayLike) -> simpy.Event:
        """Give a `paced` behaviour's user a slot at each time, and give the event of the last.

        Each carries the user's oldest waiting message, or else a drop message.
        """
        if not self._scheduler.loop.user(self.number)["is_paced"]:
            raise InputError("slots need a subclass of netsim.Behaviour with `paced = True`")
        times, client = self._from_now(times), self.clients.get(self.name)
        size = client.wire_size() if client else 1
        self.post(times, np.full(len(times), NOBODY, np.int32), kind=DROP, size=size)
        return self.wait_until(times.max(initial=self.env.now))

    def _from_now(self, given: ArrayLike) -> Floats:
        times = np.array(given, dtype=np.float64)
        if times.ndim != 1 or not np.all((times >= self.env.now) & (times < np.inf)):
            raise InputError(f"times should be a list of times from now, {self.env.now:g} s, on")
        return times

    # The rest is for clients, and for behaviours that draw their traffic ahead in blocks.

    @property
    def horizon(self) -> float:
        """The end of the run that is under way.

        :meta private:
        """
        return self._scheduler.horizon

    @property
    def clients(self) -> Mapping[str, Any]:
        """The `Clients` of each user who has one.

        :meta private:
        """
        return self._world.clients

    def addresses(self, names: Sequence[str]) -> Ints:
        """Give the numbers by which `post` knows these users.

        :meta private:
        """
        if names is not self._contacts[0] or not isinstance(names, tuple):
            self._contacts = names, self._numbers.numbers(names)
        return self._contacts[1]

    def block_size(self, rate: float | None = None, *, is_busy: bool = False) -> int:
        """Say how many messages to draw next. The draws themselves must not depend on it.

        A behaviour that `is_busy` sends far more than most, and gets a larger share of memory.

        :meta private:
        """
        window = self._scheduler.window
        most = min(window, max(_SMALLEST_BLOCK, _WINDOWS_AHEAD * window // self._world.behaviours))
        if is_busy:
            most = max(most, min(_BUSY_SHARE * most, _BUSY_BLOCK, window))
        if rate is None:
            return most
        expected = rate * max(0.0, self.horizon - self.env.now)
        return int(min(most, expected + 3 * math.sqrt(expected) + 4))

    def post(
        self,
        times: Floats,
        addresses: Ints,
        *,
        kind: int | Ints = REAL,
        size: float | Floats = 1,
        flags: int | Ints = 0,
        places: tuple[object, Ints] | None = None,
    ) -> None:
        """Hand over a block of messages, unchecked.

        Users who share one sequence of messages give its name and their `places` in it.

        :meta private:
        """
        self.has_sent_real |= kind == REAL if isinstance(kind, int) else REAL in kind
        ids: Ints
        if places is None:
            first = self.take_ids(len(times))
            ids = np.arange(first, first + len(times))
        else:
            shared = self._world.shared_ids
            if places[0] not in shared:
                shared[places[0]] = self._world.streams.new_origin(places[0])
            ids = places[1] + shared[places[0]]
        if len(times):
            block = Block(times, ids, addresses, self.number, kind, size, flags)
            self._scheduler.send_block(block)
