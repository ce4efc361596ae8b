"""Observers that are SimPy processes, and see traffic as it happens."""

import math
from collections.abc import Collection
from typing import Literal, NamedTuple

import numpy as np

from netsim.agents.agent import Agent, World
from netsim.engine.batch import Row
from netsim.engine.inbox import Inbox
from netsim.engine.kernel.tables import SEEN_ON_LINK, SEEN_SENT, SEEN_STORED
from netsim.trace.record import Record
from netsim.trace.viewpoint import Observer


class Sighting(NamedTuple):
    """A packet that an observer saw: a `user`'s send or delivery, or one that entered a `link`.

    `time` is by the observer's own clock.
    """

    time: float
    event: Literal["send", "delivery", "link"]
    user: str | None
    link: tuple[str, str] | None
    size: float


class Watcher(Agent):
    """An observer's handle: `receive` gives the next `Sighting` that its position allows.

    >>> import netsim
    >>> def clerk(watcher):
    ...     while True:
    ...         print((yield watcher.receive())[:3])
    >>> sim = netsim.Simulation(netsim.TimedMix(period=60), seed=1)
    >>> sim.add_user("alice", lambda user: (yield user.send_many([5], "bob")))
    >>> sim.add_observer(clerk)
    >>> run = sim.run(until=100)
    (5.0, 'send', 'alice')
    (60.0, 'delivery', 'bob')
    """

    role = "the observer"

    def __init__(
        self, world: World, label: tuple[str, int], position: Observer, edges: Collection[int]
    ) -> None:
        super().__init__(world, label[0], label)
        self.inbox = self.read(Inbox(self.env))
        self._position = position
        self._users = None if position.users is None else set(position.users)
        self._exposed: set[str] = set()
        self._end = position.end or math.inf
        self._links = {edge: self._scheduler.loop.wiring.ends(edge) for edge in edges}

    def note_gateways(self, record: Record) -> None:
        """Allow for the users who have been given a corrupt gateway.

        :meta private:
        """
        self._exposed = set(self._position.behind_gateways(record, self._world.streams))

    def sighting(self, row: Row) -> Sighting | None:
        """Say what is seen of a packet, with the very errors that `run.observed` has.

        :meta private:
        """
        if row.stage == SEEN_ON_LINK:
            link = self._links.get(row.edge)
            time = self._noted(row, f"link {row.edge}") if link else None
            return None if time is None else Sighting(time, "link", None, link, row.size)
        is_send = row.stage == SEEN_SENT
        user = self._world.names.by_number[row.sender if is_send else row.receiver]
        is_exposed = user in self._exposed
        if self._users is not None and user not in self._users and not is_exposed:
            return None
        # A corrupt gateway sees a packet enter the mailbox. Others see it when it is fetched.
        sees_mailbox = is_exposed and self._scheduler.loop.user(row.receiver)["has_mailbox"]
        if not is_send and sees_mailbox != (row.stage == SEEN_STORED):
            return None
        time = self._noted(row, "sender" if is_send else "receiver")
        event: Literal["send", "delivery"] = "send" if is_send else "delivery"
        return None if time is None else Sighting(time, event, user, None, row.size)

    def _noted(self, row: Row, side: str) -> float | None:
        position, time, is_seen = self._position, row.time, True
        if position.jitter or position.resolution or position.miss:
            noted = position.notice(np.array([time]), np.array([row.id]), side, self._world.streams)
            time, is_seen = noted[0].item(), noted[1].item()
        return time if is_seen and position.start <= time < self._end else None
