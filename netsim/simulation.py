"""The simulation that users script."""

import math
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np

from netsim.agents.behaviour import Behaviour, Script, UserGroup, declared
from netsim.agents.clients.settings import Clients
from netsim.agents.cover import Dummies, dummy_behaviours
from netsim.agents.draining import drain
from netsim.agents.runtime import WINDOW, Engine, Program
from netsim.agents.user import MAX_MESSAGES
from netsim.base.clock import just_after
from netsim.base.files import PathLike
from netsim.base.memory import rare_collections
from netsim.base.settings import seconds
from netsim.base.streams import Streams
from netsim.errors import InputError, require_known
from netsim.mixes.rules import Mix
from netsim.network.topology import Network
from netsim.observation.copies import with_copied_processes
from netsim.observation.public import describe
from netsim.observation.simulated import Observing
from netsim.trace.run import Run
from netsim.trace.viewpoint import Observer

MAX_ROUNDS = 2**50


class Simulation:
    """Users who exchange messages through one mix, or a `network` of such mixes.

    On one platform, a `seed` gives one trace. With none, a fresh one is drawn and kept as `seed`.
    `window` is how many messages are handled at a time, which affects only speed. What does not fit
    in memory goes to a temporary file within `scratch`.

    >>> import netsim
    >>> sim = Simulation(netsim.TimedMix(period=60), seed=1)
    >>> sim.add_user("alice", netsim.Poisson({"bob": 0.02, "carol": 0.01}))
    >>> run = sim.run(until=86_400)
    >>> run.users.tolist()
    ['alice', 'bob', 'carol']
    """

    def __init__(
        self,
        mix: Mix | Program | None = None,
        network: Network | None = None,
        *,
        seed: int | None = None,
        dummies: Dummies | Sequence[Dummies] | None = None,
        clients: Clients | Sequence[Clients] | None = None,
        observer: Observer | None = None,
        window: int = WINDOW,
        scratch: PathLike | None = None,
    ) -> None:
        self._network, self._observer = network or Network(), observer or Observer()
        _require("network", self._network, Network)
        _require("observer", self._observer, Observer)
        if not isinstance(window, int) or window < 1:
            raise InputError(f"window: should be a whole number, 1 or more, not {window!r}")
        self._layout, self._scratch = self._network.layout(mix), scratch
        self._observer.check_mixes(self._layout.mixes)
        self._observer.check_links(self._layout.edges)
        self._dummies = _schedule(dummies)
        self._streams = Streams(seed)
        groups = list(clients) if isinstance(clients, Sequence) else [clients] if clients else []
        for group in groups:
            _require("clients", group, Clients)
        self._engine = Engine(self._layout, self._streams, window, scratch, groups)
        self._positions = [self._observer]
        self._first_users: list[str] | None = None
        self._groups: Counter[tuple[str, str]] = Counter()
        self.seed, self.env = self._streams.seed, self._engine.env

    def __del__(self) -> None:
        # SimPy's processes form cycles, which would keep a large record until the next collection.
        if engine := vars(self).get("_engine"):
            engine.discard()

    def __repr__(self) -> str:
        rules = sorted({describe(rule) for rule in self._layout.mixes.values()})
        count = len(self._layout.mixes)
        mixes = rules[0] if count == 1 else f"{count:,} mixes: {', '.join(rules[:3])}"
        mixes += ", ..." * (len(rules) > 3)
        users = len(self._engine.names)
        return f"Simulation({users:,} users, {mixes}, now={self.env.now:g}, seed={self.seed})"

    @property
    def users(self) -> list[str]:
        """Everyone named so far, as a sender or as a contact."""
        return sorted(self._engine.names)

    @property
    def behaviours(self) -> list[tuple[str, Script]]:
        """Every behaviour so far, with its user's name."""
        return [(user.name, behaviour) for user, behaviour in self._engine.behaviours]

    @property
    def knows_all_users(self) -> bool:
        """Whether `users` is complete, since no script can name another during the run.

        :meta private:
        """
        return not any(getattr(each, "names_users", True) for _, each in self._engine.behaviours)

    def add_user(self, name: str, *behaviours: Script) -> None:
        """Add a user, or give more behaviours to one that exists."""
        self._engine.names.numbers([name])
        for behaviour in behaviours:
            self._engine.add(name, behaviour)

    def add_traffic(self, traffic: UserGroup) -> None:
        """Add many users at once: a `Population`, `RateTable`, `SocialGraph` or `Replay`."""
        if not hasattr(traffic, "behaviours"):
            raise InputError(f"{traffic!r} is not a group of users; give a behaviour to `add_user`")
        group = type(traffic).__name__, getattr(traffic, "prefix", "")
        self._groups[group] += 1
        rng = partial(self._streams.generator, group[0], self._groups[group])
        with rare_collections():
            for name, behaviour in traffic.behaviours(rng):
                self.add_user(name, behaviour)

    def add_tap(
        self, source: str | Sequence[str], target: str | Sequence[str], tap: Program
    ) -> None:
        """Put an active adversary, a generator function of one `Tap`, on a link.

        Each end is "senders", "receivers" or a mix. Lists of them, or "*" for any, give one process
        all the links between the two.
        """
        edges = self._engine.loop.wiring.edges_between(source, target)
        name = " -> ".join(
            end if isinstance(end, str) else ",".join(end) for end in (source, target)
        )
        placed = name, edges, tap
        self._engine.add_tap(*placed)
        self._layout = self._layout._replace(taps=(*self._layout.taps, placed))

    def add_observer(self, watcher: Program, position: Observer | None = None) -> None:
        """Hand each sighting, as it happens, to a generator function of one `Watcher`.

        It sees what the simulation's observer does, unless it has another `position`.
        """
        position = position or self._observer
        _require("position", position, Observer)
        position.check_mixes(self._layout.mixes)
        position.check_links(self._layout.edges)
        corrupt = set(position.corrupt_among(self._layout.mixes, self._streams))
        inner = self._engine.loop.wiring.inner_edges() if corrupt or position.links else ()
        edges = [edge for edge, ends in inner if position.watches(*ends) or corrupt & {*ends}]
        self._engine.add_watcher(position, edges, watcher)
        self._positions.append(position)

    def run(
        self, until: float | str | None = None, *, progress: Callable[[float], None] | None = None
    ) -> Run:
        """Simulate [0, until), going on from any earlier call.

        With a replay, `until` may be left out: the run then lasts until the log's messages are out.
        `progress` is called now and then with the share done.
        """
        end = just_after(self._last_replayed()) if until is None else seconds(until)
        if until is None:
            end = max(end, self.env.now)
        if not isinstance(end, int | float | np.number) or not self.env.now <= end < math.inf:
            raise InputError(f"until: should be a time from {self.env.now:g} s on, not {until!r}")
        end = float(end)
        self._start_dummies()
        self._engine.add_clients()
        self._check_size(end)
        self._network.check_users(self._engine.names)
        self._engine.advance(end, progress)
        if until is None:
            background = sum(each.total_rate for each in self._declared() if each.fills_pools)
            drain(self._engine, end, background)
        self._network.check_users(self._engine.names)  # scripts name users as they go
        record, chosen = self._engine.record(), self._engine.scheduler.routes
        return Run(
            until=record.until,
            seed=self.seed,
            truth=record,
            observe=Observing(
                record=record,
                observer=self._observer,
                network=self._network,
                layout=self._layout._replace(route=chosen.typical() if chosen else None),
                dummies=self._dummies,
                everyone=self._first_users or [],
                paces=self._paces(),
                clients=dict(self._engine.clients.settings),
                streams=self._streams,
                scratch=self._scratch,
            ),
            mixes=self._mix_facts(),
            gateways=dict(record.gateways),
            outlook=record.outlook._replace(watched=self._observer.users),
            logs=self._engine.world.logbook.so_far(),
        )

    def _declared(self) -> Iterator[Behaviour]:
        return (declared(script) for _, script in self._engine.behaviours)

    def _last_replayed(self) -> float:
        ends = [behaviour.ends for behaviour in self._declared() if behaviour.ends is not None]
        if not ends:
            raise InputError("say how long to run, with `until`; only a replay ends by itself")
        return max(ends)

    def _start_dummies(self) -> None:
        if self._first_users is None:
            self._first_users = self.users
            taps, self._layout = self._layout.taps, with_copied_processes(self._layout)
            if self.knows_all_users:
                for position in self._positions:
                    require_known("user", position.users or (), self._first_users, "observer.users")
                for name, _, tap in taps:
                    require_known("user", getattr(tap, "named_users", ()), self._first_users, name)
            sources = dummy_behaviours(self._dummies, self._first_users)
            for name, label, behaviour in sources:
                self._engine.add(name, behaviour, label)

    def _check_size(self, until: float) -> None:
        expected = sum(behaviour.total_rate for behaviour in self._declared()) * until
        if loops := self._layout.loops:
            expected += loops.rate * len(loops.mixes or self._layout.mixes) * until
        if expected > MAX_MESSAGES:
            raise InputError(
                f"this run would send about {expected:.2g} messages, past the limit of "
                f"{MAX_MESSAGES:,}; shorten it, or lower the rates"
            )
        for rule in self._layout.mixes.values():
            period = rule.firing_period
            if period and until > MAX_ROUNDS * period:
                raise InputError(
                    f"this run has {until / period:.2g} rounds, past the limit of "
                    f"{MAX_ROUNDS:.2g}; shorten it, or lengthen the period"
                )

    def _paces(self) -> dict[str, float]:
        paces: defaultdict[str, float] = defaultdict(float)
        for user, script in self._engine.behaviours:
            if (behaviour := declared(script)).paced:
                client = self._engine.clients.settings.get(user.name)
                paces[user.name] += behaviour.total_rate * (client.online_share if client else 1)
        return paces

    def _mix_facts(self) -> dict[str, dict[str, Any]]:
        corrupt = self._observer.corrupt_among(self._layout.mixes, self._streams)
        stations = zip(self._layout.mixes.items(), self._engine.memoryless(), strict=True)
        return {
            name: {
                "rule": describe(rule),
                "corrupt": name in corrupt,
                "memoryless": memoryless,
                "threshold": rule.firing_threshold,
                "keeps": getattr(rule.delay_law(), "keeps", None),
                "route_length": self._layout.hops,
            }
            for (name, rule), memoryless in stations
        }


def _require(key: str, value: object, kind: type) -> None:
    if not isinstance(value, kind):
        raise InputError(f"{key}: should be a netsim.{kind.__name__}, not {value!r}")


def _schedule(dummies: Dummies | Sequence[Dummies] | None) -> list[Dummies]:
    schedule = list(dummies) if isinstance(dummies, Sequence) else [dummies] if dummies else []
    for each in schedule:
        _require("dummies", each, Dummies)
    if any(later.start <= first.start for first, later in pairwise(schedule)):
        raise InputError("dummies: each in the list should start after the one before")
    return [Dummies(), *schedule] if schedule and schedule[0].start else schedule
