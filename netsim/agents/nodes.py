"""Mixes and taps as their SimPy processes see them."""

import math
from collections.abc import Sequence
from numbers import Integral
from typing import Any

from netsim.agents.agent import Agent, World
from netsim.base.streams import IDS_PER_ORIGIN
from netsim.engine.inbox import Inbox
from netsim.engine.kernel.tables import DISCARD, LEAVE, NOBODY, ROUTE, TRANSMIT
from netsim.engine.scheduler import MAX_UNSENT
from netsim.errors import InputError
from netsim.network.topology import RECEIVERS, SENDERS
from netsim.trace.codes import INJECTED


class Packet:
    """A packet that a node holds. It shows its `size` and when it `arrived`, and no address.

    It is the node's `own` if the node injected it. All taps count as one adversary.
    """

    __slots__ = ("_holder", "_row", "arrived", "own", "size")
    _holder: "Node | None"
    _row: Any
    arrived: float
    own: bool
    size: float

    def __repr__(self) -> str:
        return f"Packet(size={self.size:g}, arrived={self.arrived:g}, own={self.own})"


class Node(Agent):
    """A mix's handle: `receive` gives a `Packet`, which it holds until it forwards or drops it.

    >>> import netsim
    >>> def pairs(node):
    ...     while True:
    ...         for packet in [(yield node.receive()), (yield node.receive())]:
    ...             node.forward(packet)
    >>> sim = netsim.Simulation(pairs, seed=1)
    >>> sim.add_user("alice", lambda user: (yield user.send_many([1, 2, 3], "bob")))
    >>> sim.run(until=10).messages["delivered"].tolist()
    [2.0, 2.0, nan]
    """

    role = "the mix"
    _onward = LEAVE

    def __init__(self, world: World, name: str, label: tuple[str, int]) -> None:
        super().__init__(world, name, label)
        self.inbox = self.read(Inbox(self.env))
        self._origins: set[int] = set()
        self._injected, self._injected_at = 0, 0.0

    def forward(self, packet: Packet, after: float = 0) -> None:
        """Send a packet on its way, now or `after` some seconds."""
        self._let_go(packet, after, self._onward)

    def drop(self, packet: Packet) -> None:
        """Destroy a packet. Its status becomes `lost`."""
        self._let_go(packet, 0, DISCARD)

    def inject(
        self, count: int = 1, *, size: float = 1, to: str | None = None, after: float = 0
    ) -> None:
        """Send packets of the kind `injected`, which end at the exit unless they go `to` a user."""
        node = self._scheduler.loop.wiring.numbers[self.name]
        self._inject(count, size, to, after, stage=ROUTE, node=node)

    def take(self, row: Any) -> None:
        """Be handed the fields of a `Row`.

        :meta private:
        """
        packet = Packet()
        packet._holder, packet._row, packet.arrived, packet.size = self, row, row[0], row[4]
        packet.own = row[11] == INJECTED and row[1] // IDS_PER_ORIGIN in self._origins
        self.inbox.put(packet)

    def _let_go(self, packet: Packet, after: float, stage: int) -> None:
        if getattr(packet, "_holder", None) is not self:
            if not isinstance(packet, Packet):
                raise InputError(
                    f"{packet!r} is not a packet; one comes from `yield node.receive()`"
                )
            if packet._holder is None:
                raise InputError("a packet was forwarded or dropped twice; `inject` makes new ones")
            raise InputError(f"this packet is held by {packet._holder.name!r}")
        time = self._time(after) if after else self.env.now
        packet._holder = None
        self._scheduler.resume(packet._row[9], time, stage)

    def _time(self, after: float) -> float:
        if not 0 <= after < math.inf:
            raise InputError(f"after should be 0 or more seconds, not {after}")
        return self.env.now + float(after)

    def _inject(self, count: int, size: float, to: str | None, after: float, **start: int) -> None:
        if not isinstance(count, Integral) or count < 0:
            raise InputError(f"count should be a whole number, 0 or more, not {count!r}")
        if not 0 < size < math.inf:
            raise InputError(f"size should be over 0, not {size}")
        time, receiver = self._time(after), NOBODY if to is None else self._world.names[to]
        self._injected = count + self._injected * (self._injected_at == self.env.now)
        self._injected_at = self.env.now
        if self._injected > MAX_UNSENT:
            raise InputError(f"over {MAX_UNSENT:,} packets injected at one instant; let time pass")
        first = self.take_ids(count)
        self._origins.add(first // IDS_PER_ORIGIN)
        for number in range(first, first + count):
            self._scheduler.send(time, number, NOBODY, receiver, size, kind=INJECTED, **start)


class Tap(Node):
    """An active adversary's handle: a `Node` at the head of its `links`, before any queue.

    >>> import netsim
    >>> def censor(tap):
    ...     while True:
    ...         packet = yield tap.receive()
    ...         (tap.drop if tap.user(packet) == "alice" else tap.forward)(packet)
    >>> sim = netsim.Simulation(netsim.TimedMix(period=1), seed=1)
    >>> sim.add_user("alice", netsim.Poisson({"bob": 1}))
    >>> sim.add_tap("senders", "mix", censor)
    >>> set(sim.run(until=10).messages["status"])
    {'lost'}
    """

    role = "the tap"
    _onward = TRANSMIT

    def __init__(
        self, world: World, name: str, label: tuple[str, int], edges: Sequence[int]
    ) -> None:
        super().__init__(world, name, label)
        self._origins = world.tap_origins
        self._ends = {edge: self._scheduler.loop.wiring.ends(edge) for edge in edges}
        self._edges = {ends: edge for edge, ends in self._ends.items()}
        self.links = list(self._edges)

    def declare_log(self, table: str, *fields: str) -> None:
        """Make `run.logs[table]` exist even if it stays empty.

        :meta private:
        """
        self._world.logbook.declare(table, *fields)

    def link(self, packet: Packet) -> tuple[str, str]:
        """Name the two ends of the link on which a packet came."""
        return self._ends[packet._row[8]]

    def user(self, packet: Packet) -> str | None:
        """Name the user at the outer end of that link. A link between two mixes has none."""
        source, target = self.link(packet)
        sender, receiver = packet._row[5:7]
        number = sender if source == SENDERS else receiver if target == RECEIVERS else NOBODY
        return None if number == NOBODY else self._world.names.by_number[number]

    def inject(
        self,
        count: int = 1,
        *,
        size: float = 1,
        to: str | None = None,
        after: float = 0,
        link: tuple[str, str] | None = None,
    ) -> None:
        """Send packets of the kind `injected` down a `link`, which is needed if it has several."""
        if link is None and len(self.links) == 1:
            [link] = self.links
        if link not in self._edges:
            raise InputError(f"link should be one of the tap's links, such as {self.links[0]}")
        node = self._scheduler.loop.wiring.numbers[link[0]]
        self._inject(count, size, to, after, stage=TRANSMIT, node=node, edge=self._edges[link])
