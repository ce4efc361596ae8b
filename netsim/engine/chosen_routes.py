"""Routes that a user's own function chooses."""

from bisect import bisect
from collections import Counter
from functools import partial
from itertools import accumulate
from typing import Any

import numpy as np

from netsim.base.arrays import Ints
from netsim.base.streams import IDS_PER_ORIGIN, Streams
from netsim.engine.event_loop import EventLoop
from netsim.engine.kernel.tables import NOBODY
from netsim.engine.names import Names
from netsim.errors import InputError, SimulationError, about
from netsim.network.topology import RouteChoice


class ChosenRoutes:
    """Calls `choose` for every packet or, if routes are `pinned`, once for each pair of users."""

    def __init__(
        self, choose: RouteChoice, pinned: bool, loop: EventLoop, streams: Streams, names: Names
    ) -> None:
        self._choose, self._pinned, self._loop = choose, pinned, loop
        self._streams, self._names = streams, names.by_number
        self._rng = np.random.Generator(np.random.PCG64(0))
        self._fresh: Any = dict(self._rng.bit_generator.state)
        self._used: Counter[tuple[str, ...]] = Counter()
        self._pins: dict[tuple[int, int], int] = {}

    def for_packet(self, number: int, sender: int, receiver: int) -> int:
        """Give the event loop's number for a packet's route. What a mix sends has none."""
        if sender == NOBODY:
            return 0
        ends = self._names[sender], None if receiver == NOBODY else self._names[receiver]
        if self._pinned:
            if (sender, receiver) not in self._pins:
                self._pins[sender, receiver] = self._ask(
                    ends, self._streams.generator("route", ends)
                )
            return self._pins[sender, receiver]
        # Each packet has a stream of its own, and setting a state is far quicker than seeding.
        key = self._streams.origin_keys.item(number // IDS_PER_ORIGIN) + number
        state = self._fresh["state"] | {"state": self._streams.key("route", key % 2**64)}
        self._rng.bit_generator.state = self._fresh | {"state": state}
        return self._ask(ends, self._rng)

    def for_block(self, numbers: Ints, senders: int | Ints, receivers: Ints) -> Ints:
        columns = (
            np.broadcast_to(each, len(numbers)).tolist() for each in (numbers, senders, receivers)
        )
        return np.fromiter(map(self.for_packet, *columns), np.int32, len(numbers))

    def typical(self) -> RouteChoice | None:
        """Give a function that picks among the routes chosen so far, whoever sends."""
        paths = sorted(self._used)
        totals = list(accumulate(map(self._used.__getitem__, paths)))
        return partial(_one_of, paths, totals) if paths else None

    def _ask(self, ends: tuple[str, str | None], rng: np.random.Generator) -> int:
        try:
            mixes = self._choose(*ends, rng)
        except Exception as error:
            raise SimulationError(
                f"route: for {ends}, it raised {type(error).__name__}: {error}"
            ) from error
        if isinstance(mixes, str) or not hasattr(mixes, "__iter__"):
            raise InputError(f"route: should give a list of mixes' names, not {mixes!r}")
        with about("route"):
            number = self._loop.route(path := tuple(map(str, mixes)))
        self._used[path] += 1
        return number


def _one_of(paths: list[tuple[str, ...]], totals: list[int], *call: Any) -> tuple[str, ...]:
    return paths[bisect(totals, call[-1].random() * totals[-1])]
