"""One SimPy environment with its users, network and adversaries."""

import inspect
from collections import Counter, defaultdict
from collections.abc import Callable, Generator, Iterator, Sequence
from functools import partial
from traceback import walk_tb
from types import TracebackType
from typing import Any

import numpy as np

from netsim.agents.agent import Agent, World
from netsim.agents.behaviour import Script, declared
from netsim.agents.clients.assignment import Assignment
from netsim.agents.clients.settings import Clients
from netsim.agents.mix_loops import LoopSender, loop_senders
from netsim.agents.nodes import Node, Tap
from netsim.agents.user import User
from netsim.agents.watchers import Watcher
from netsim.base.files import PathLike
from netsim.base.memory import rare_collections, reuse_freed_arrays
from netsim.base.streams import Streams
from netsim.engine.batch import Row
from netsim.engine.chosen_routes import ChosenRoutes
from netsim.engine.environment import Environment
from netsim.engine.event_loop import EventLoop
from netsim.engine.kernel import tables
from netsim.engine.mail import Mail
from netsim.engine.names import Names
from netsim.engine.recorder import Recorder
from netsim.engine.scheduler import Scheduler
from netsim.errors import InputError, NetsimError, SimulationError
from netsim.mixes.rules import ProcessMix
from netsim.network.topology import Layout
from netsim.trace.outlook import Outlook, Profile, Timetable
from netsim.trace.record import Record
from netsim.trace.store import Store
from netsim.trace.viewpoint import Observer

WINDOW = 1 << 16
Program = Callable[[Any], Any]  # a generator function of an agent


class Engine:
    """Starts processes, advances the clock, and shows the record so far."""

    def __init__(
        self,
        layout: Layout,
        streams: Streams,
        window: int = WINDOW,
        scratch: PathLike | None = None,
        clients: Sequence[Clients] = (),
    ) -> None:
        reuse_freed_arrays()
        self.env, self.names = Environment(), Names()
        self._recorder = Recorder(Store(scratch))
        self.loop = EventLoop(layout, streams, self.names, self._recorder)
        self.scheduler = scheduler = Scheduler(self.env, self.loop, self.names, window)
        self.world = World(
            streams, self.names, scheduler, Mail(scheduler, self._recorder, self.names)
        )
        if layout.route:
            scheduler.routes = ChosenRoutes(
                layout.route, layout.pinned, self.loop, streams, self.names
            )
        self.clients = Assignment(clients, self.world)
        self.behaviours: list[tuple[User, Script]] = []
        self._started = 0
        self._unstarted: list[tuple[Agent, Program]] = []
        self._labels: Counter[tuple[str, str]] = Counter()
        self._owners: dict[object, Agent] = {}
        self._senders: set[str] = set()
        self._has_failed = False
        self._nodes: dict[int, Node] = {}
        self._taps: dict[int, Tap] = {}
        self._watchers: list[Watcher] = []
        nodes, taps, handlers = self._nodes, self._taps, scheduler.handlers
        handlers[tables.AT_MIX] = lambda row: nodes[row[10]].take(row)
        handlers[tables.AT_TAP] = lambda row: taps[row[8]].take(row)
        handlers |= dict.fromkeys(range(tables.SEEN_SENT, tables.POOLED), self._show)
        for number, rule in self.loop.wiring.rules.items():
            if isinstance(rule, ProcessMix):
                nodes[number] = Node(self.world, self.loop.wiring.names[number], ("mix", 0))
                self.add_process(nodes[number], rule.process)
        if layout.loops:
            size = max((group.wire_size() for group in clients), default=1.0)
            for sender in loop_senders(self.world, layout.loops, layout.hops):
                self.add_process(sender, partial(LoopSender.send_loops, size=size))
        for tap in layout.taps:
            self.add_tap(*tap)

    def add(self, name: str, behaviour: Script, label: str = "") -> None:
        """Give a user a behaviour, which starts with the next advance."""
        self._check(repr(name), behaviour)
        facts = declared(behaviour)
        if facts.starts < self.env.now:
            raise InputError("a replay starts at time 0; add it before the first run")
        if facts.rates is not None and np.shape(facts.rates) != (len(facts.contacts),):
            raise InputError(f"{name!r}: `rates` should list one number for each of its `contacts`")
        if facts.paced and not facts.total_rate > 0:
            raise InputError(f"{name!r} is paced; state its slots per second as `total_rate`")
        if facts.paced and name in self._senders:
            raise InputError(f"{name!r} has begun to send; pace it before it does")
        user = User(self.world, str(name), self._label(name, behaviour, label))
        self.world.behaviours += 1
        self.behaviours.append((user, behaviour))
        user.addresses(facts.contacts)

    def add_clients(self) -> None:
        """Give the users who have been named since the last call their clients."""
        for name, label, part in self.clients.behaviours(self.names):
            self.add(name, part, label)
        for watcher in self._watchers:
            watcher.note_gateways(self.record())

    def add_tap(self, name: str, edges: Sequence[int], program: Program) -> None:
        """Put one process at the head of these links."""
        self._check_adversary("a tap", program)
        if taken := self._taps.keys() & set(edges):
            link = " -> ".join(self.loop.wiring.ends(min(taken)))
            raise InputError(f"{link} has a tap already; let one process do the work of both")
        tap = Tap(self.world, name, ("tap", 0), edges)
        self._taps.update(dict.fromkeys(edges, tap))
        self.loop.wiring.edges["is_tapped"][list(edges)] = True
        self.add_process(tap, program)

    def add_watcher(self, position: Observer, edges: Sequence[int], program: Program) -> None:
        """Show a process the users' packets, and those on these links."""
        self._check_adversary("an observer", program)
        self._watchers.append(Watcher(self.world, self._label("", program), position, edges))
        self.loop.state.is_watched = True
        self.loop.wiring.edges["is_watched"][list(edges)] = True
        self.add_process(self._watchers[-1], program)

    def add_process(self, agent: Agent, program: Program) -> None:
        """Have a process inside the network start with the next advance."""
        self._unstarted.append((agent, program))
        self.scheduler.listen()

    @rare_collections()
    def advance(self, until: float, progress: Callable[[float], None] | None = None) -> None:
        """Run everything that happens before `until`."""
        if self._has_failed:
            raise SimulationError(
                "this simulation stopped part way, and cannot go on; make a new one"
            )
        self._has_failed = True
        self._start_processes()
        try:
            self.scheduler.run(until, progress)
        except Exception as raised:
            error = self._explain(raised)
            raise error from error.__cause__
        self._has_failed = False

    def record(self) -> Record:
        """Give the record as it stands. Later advances leave it unchanged."""
        live, (profiles, outlook) = self.loop.live(), self._configured()
        return Record(
            until=self.env.now,
            names=list(self.names.by_number),
            mixes=self.loop.wiring.names[1:-1],
            message_chunks=self._recorder.messages(live),
            hop_chunks=self._recorder.hops(live),
            profiles=profiles,
            outlook=outlook,
            gateways=dict(self.clients.gateways),
            whole_chunks=self._recorder.whole(live, self.clients.stranded()),
        )

    def memoryless(self) -> list[bool]:
        """Say of each mix whether what has left it was a random pick from all that it held."""
        calls = self.loop.calls
        return [
            not (number in calls and calls[number].has_picked)
            if rule.memoryless is None
            else rule.memoryless
            for number, rule in self.loop.wiring.rules.items()
        ]

    def discard(self) -> None:
        """Let go of the users, the packets, the record and the unread mail, for good."""
        del self.behaviours, self._owners, self.clients
        for part in (self.env, self.loop, self._recorder, self.world.mail):
            part.discard()

    def _label(self, name: str, program: Program, label: str = "") -> tuple[str, int]:
        # Streams are keyed by a behaviour's name, so that one more behaviour leaves the rest alone.
        named = getattr(program, "func", program)
        label = label or getattr(named, "__name__", type(named).__name__)
        self._labels[name, label] += 1
        return label, self._labels[name, label]

    def _check(self, who: str, program: Program) -> None:
        if self.env.active_process:
            raise InputError("users cannot be added during a run; add one that sleeps until needed")
        if inspect.isclass(program):
            raise InputError(f"{who} was given a class; call it, as {program.__name__}(...)")
        if inspect.isgenerator(program):
            raise InputError(f"{who} was given a generator; pass its function, uncalled")
        if not callable(program):
            raise InputError(f"{who} was given {program!r}, which is no behaviour")

    def _check_adversary(self, who: str, program: Program) -> None:
        if self._owners:
            raise InputError(f"add {who} before the first run; it can sleep until it is needed")
        self._check(who, program)

    def _show(self, fields: tuple[Any, ...]) -> None:
        row = Row._make(fields)
        for watcher in self._watchers:
            if sighting := watcher.sighting(row):
                watcher.inbox.put(sighting)
                self.env.run_urgent()

    def _configured(self) -> tuple[list[Profile], Outlook]:
        """Give the profiles that are all of their senders' traffic, and what else is foreseen."""
        steady, changing, others, total = list[Profile](), list[Profile](), set(), 0.0
        waves: defaultdict[tuple[float, float], float] = defaultdict(float)
        due, cuts, reacts = self._posted(), set[float](), False
        for user, script in self.behaviours[: self._started]:
            behaviour = declared(script)
            is_steady = behaviour.rates is not None and not user.since
            for start, rates in (steps := behaviour.rate_steps()):
                profile = Profile(user.name, behaviour.contacts, rates, max(start, user.since))
                (steady if is_steady else changing).append(profile)
            if steps:
                total += behaviour.total_rate
                if rhythm := behaviour.rhythm:
                    waves[rhythm.peak, rhythm.period] += behaviour.total_rate * rhythm.shared_depth
            if user.has_sent_real and behaviour.paced:
                raise SimulationError(
                    f"a paced behaviour of {user.name!r} sent messages; give them to another"
                )
            reacts |= user.has_sent_real and user.has_listened
            if user.has_sent_real and not is_steady:
                others.add(user.name)
            if timetable := behaviour.timetable_left(user.name, self.env.now):
                due.append(timetable)
            cuts.update(behaviour.cover_cuts)
        return [profile for profile in steady if profile.sender not in others], Outlook(
            [profile for profile in steady if profile.sender in others] + changing,
            due,
            [(swing / total, *timing) for timing, swing in waves.items() if swing],
            cuts=sorted(cuts),
            reacts=reacts,
        )

    def _posted(self) -> list[Timetable]:
        """Give the messages that scripts have posted for later."""
        posted, now = self.world.timetables, self.env.now
        posted[:] = [each for each in posted if (each[1] >= now).any()]
        names = np.array(self.names.by_number if posted else [], object)
        return [
            Timetable(sender, names[receivers[is_due]], times[is_due], int((~is_due).sum()))
            for sender, times, receivers in posted
            for is_due in [times >= now]
        ]

    def _start_processes(self) -> None:
        # In order of name, so that the order in which users were added decides nothing.
        fresh = sorted(
            self.behaviours[self._started :], key=lambda pair: (pair[0].name, pair[0].label)
        )
        self.behaviours[self._started :], self._started = fresh, len(self.behaviours)
        readers = [user for user, behaviour in fresh if getattr(behaviour, "reads_inbox", True)]
        inboxes = self.world.mail.new_inboxes([user.number for user in readers])
        for user, inbox in zip(readers, inboxes, strict=True):
            user.read(inbox)
        for user, behaviour in fresh:
            self._senders.add(user.name)
            if declared(behaviour).paced:
                self.loop.user(user.number)["is_paced"] = True
        if self._unstarted:
            self.loop.note_listeners()
        for agent, program in [*self._unstarted, *fresh]:
            self._owners[self.env.process(self._begin(agent, program))] = agent
        self._unstarted = []

    def _begin(self, agent: Agent, program: Program) -> Generator[Any, Any, Any]:
        try:
            process = program(agent)
        except Exception as error:
            raise _blame(agent, error, self.env.now) from error
        if not isinstance(process, Generator):
            raise SimulationError(
                f"{agent.role} {agent.name!r} ({agent.label[0]}) is not a generator; it needs a "
                "`yield`, such as `yield user.env.timeout(1)` or `yield node.receive()`"
            )
        return process

    def _explain(self, error: Exception) -> Exception:
        """Find whose code raised an exception."""
        if isinstance(error, SimulationError):
            return error
        agent = self._owners.get(self.env.failed or self.env.active_process)
        agent = agent or next(_agents_in(error.__traceback__), None)
        if agent is None and isinstance(error, NetsimError | OSError | MemoryError):
            return error
        return _blame(agent, error, self.env.now)


def _agents_in(traceback: TracebackType | None) -> Iterator[Agent]:
    for frame, _ in walk_tb(traceback):
        yield from (value for value in frame.f_locals.values() if isinstance(value, Agent))


def _blame(agent: Agent | None, error: Exception, now: float) -> SimulationError:
    whose = f"{agent.role} {agent.name!r}" if agent else "a process"
    blamed = SimulationError(f"at {now:.10g} s, {whose} raised {type(error).__name__}: {error}")
    blamed.__cause__ = error
    return blamed
