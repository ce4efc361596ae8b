"""The compiled event loop as Python sees it: its memory, and the services that it asks for."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from netsim.base.arrays import Floats, Ints
from netsim.base.ordering import depths, groups
from netsim.base.streams import Streams
from netsim.engine.batch import Batch, Row, packing
from netsim.engine.blocks import Block, words
from netsim.engine.downtime import downtime
from netsim.engine.kernel import tables
from netsim.engine.kernel.loop import MARGIN, MAX_DEFERRED
from netsim.engine.kernel.tables import MAX_HOPS, Tables
from netsim.engine.names import Names
from netsim.engine.native import compiled_advance
from netsim.engine.recorder import Recorder
from netsim.engine.rule_calls import RuleCalls
from netsim.engine.wiring import Wiring
from netsim.errors import InputError, SimulationError
from netsim.network.links import delay_quantiles
from netsim.network.topology import RECEIVERS, SENDERS, Layout
from netsim.trace.store import Columns

_LINKS_AHEAD = 8  # whose random latencies are drawn at once
_NOTICE = packing(Row._fields)
_State: Any = np.ctypeslib.as_ctypes_type(tables.STATE)


class EventLoop:
    """One network's packets and events. `state` is `tables.state`, in a form quicker to read."""

    def __init__(self, layout: Layout, streams: Streams, names: Names, recorder: Recorder) -> None:
        self.wiring = wiring = Wiring(layout, streams)
        self._layout, self._streams, self._recorder = layout, streams, recorder
        self._names = names.by_number
        self._advance = compiled_advance()
        self._addresses = np.zeros(len(Tables._fields), np.uintp)
        self._address = self._addresses.ctypes.data
        self.tables = Tables(*(np.zeros(1, dtype) for dtype in Tables()))
        self._store(**self.tables._asdict())
        self._store(
            nodes=wiring.nodes,
            edges=wiring.edges,
            links=wiring.links,
            limits=np.array(wiring.limits),
            tournament=np.array([(math.inf, 0)] * 2, tables.WINNER),
        )
        self.state = state = _State.from_buffer(self.tables.state)
        for field, purpose in tables.PURPOSES.items():
            setattr(state, field, streams.key(purpose))
        state.exit, state.makers = len(wiring.names) - 1, len(wiring.makers)
        state.hops, state.chunk, state.is_pinned = layout.hops or 0, recorder.chunk, layout.pinned
        state.parked_from, state.source_capacity = math.inf, 1
        if len(wiring.laws) > 1:
            state.width = min(_LINKS_AHEAD, 1 + (layout.hops or len(layout.mixes)))
        self._routes: dict[tuple[str, ...], int] = {}
        self._routes_end = 1
        self._users = 0
        self.calls = {
            number: RuleCalls(wiring.names[number], rule, streams, self._arrival_times)
            for number, rule in wiring.rules.items()
            if wiring.nodes["rule"][number] in (tables.CALLED_DELAY, tables.CALLED_POOL)
        }
        self._sizes = wiring.nodes["size"]
        if self.calls or state.width:
            levels = depths(wiring.sources[1:], wiring.edges["target"][1:], len(wiring.nodes))
            wiring.nodes["level"] = 0 if levels is None else levels
            self._grow(deferred=MAX_DEFERRED)
        self._top_level = state.parked_level = int(wiring.nodes["level"].max())
        self._make_room()
        self.note_listeners()

    def user(self, number: int) -> Any:
        """Give a user's row, to set its fields."""
        self._refresh()
        return self.tables.users[number + 1]

    def route(self, mixes: Sequence[str]) -> int:
        """Give the number of the route through these mixes, for a sender that chooses its own."""
        return self.path((SENDERS, *mixes, RECEIVERS))

    def path(self, nodes: tuple[str, ...]) -> int:
        """Do as `route` does, for a packet that starts at the first of these nodes."""
        if nodes not in self._routes:
            if len(nodes) - 2 > MAX_HOPS:
                raise InputError(f"a route may have at most {MAX_HOPS:,} mixes")
            edges, start = self.wiring.route(nodes), self._routes_end
            self._routes_end += len(edges) + 1
            self._grow(routes=self._routes_end)
            self.tables.routes[start : start + len(edges)] = edges
            self._routes[nodes] = start
        return self._routes[nodes]

    def note_listeners(self) -> None:
        """Allow for the taps and observers that have been added."""
        if self.calls or self.state.width:
            self.wiring.mark_routes_to_events(bool(self.state.is_watched))

    def expect_feedback(self) -> None:
        """Keep all events in order of time, since a process may answer a packet upstream."""
        self.wiring.nodes["level"] = self._top_level = self.state.parked_level = 0

    def draw_outages(self, until: float) -> None:
        """Make sure that the outages are known beyond `until`."""
        if until >= self.state.outages_until:
            self.state.outages_until = math.inf
            if self._layout.outages:
                spans, self.state.outages_until = downtime(self._layout, self._streams, until)
                mixes, bounds = self.wiring.nodes[1:-1], np.cumsum([0, *map(len, spans)])
                mixes["first_outage"], mixes["end_outage"] = bounds[:-1], bounds[1:]
                self._store(outages=np.concatenate(spans).ravel().view(tables.OUTAGE))

    def add_blocks(self, blocks: list[Block]) -> None:
        """Take in traffic that was drawn ahead."""
        parts = [part for block in blocks for part in words(block)]
        state, size = self.state, sum(map(len, parts))
        if state.blocks + size > len(self.tables.blocks):
            self._forget_sent_blocks()
            if (wanted := 2 * (state.blocks + size)) > len(kept := self.tables.blocks):
                self._store(blocks=np.empty(2 * wanted))
                self.tables.blocks[: state.blocks] = kept[: state.blocks]
        np.concatenate(parts, out=self.tables.blocks[state.blocks : state.blocks + size])
        state.blocks += size
        self._refresh()

    def advance(self, orders: bytes, until: float) -> list[Any]:
        """Take in orders, and run up to `until` or through the first step that gives notices."""
        count = len(orders) // _NOTICE.size
        if count and (
            len(self._names) > self._users or self._streams.origin_keys is not self.tables.origins
        ):
            self._refresh()
        while (result := self._advance(self._address, orders, count, until)) < 0:
            if result == tables.NEEDS_RELEASE:
                self._release()
            else:
                self._serve(result)
        if result == 1:
            return [_NOTICE.unpack_from(self._notices)]
        return list(_NOTICE.iter_unpack(self._notices[: result * _NOTICE.size])) if result else []

    def settle(self, now: float) -> None:
        """Finish with every packet that can move on, and record those that have ended."""
        while self.state.parked:
            self._draw()
            self.advance(b"", now)
        self._record()

    def live(self) -> Batch:
        """Copy out the packets that have not ended, with the timers and the notices to come."""
        packets = self.tables.packets[1 : self.state.used + 1]
        rows: Batch = packets.compress(packets["stage"] != tables.FREE)
        return rows

    def discard(self) -> None:
        del self.tables, self.wiring, self._addresses, self._advance

    def _serve(self, need: int) -> None:
        if need == tables.NEEDS_ROOM:
            self._make_room()
        elif need == tables.NEEDS_DRAWS:
            self._draw()
        else:
            raise SimulationError(
                f"a message passed {MAX_HOPS:,} mixes; give the links to {RECEIVERS!r} more weight"
            )

    def _release(self) -> None:
        state = self.state
        size = self._sizes.item(state.firing)
        leaving = self.calls[state.firing].release(size, state.firing_time)
        if not isinstance(leaving, int):
            self.tables.packets["stage"][self.tables.members[:size][leaving]] = tables.LEAVE
            leaving = 0
        state.leaving = leaving

    def _arrival_times(self) -> Floats:
        members = self.tables.members[: self._sizes.item(self.state.firing)]
        times: Floats = self.tables.packets["arrived"][members]
        return times

    def _draw(self) -> None:
        """Give every parked packet its delay in a mix, or its next links' latencies."""
        state = self.state
        parked = self.tables.parked[: state.parked]
        for mix, own in groups(parked["mix"]):
            if mix:
                times, keys = parked["time"], parked["key"]
                times[own] = self.calls[mix].departures(times[own], keys[own])
            else:
                self._draw_latencies(parked["row"][own].astype(np.intp))
        state.unparked, state.parked, state.parked_from = state.parked, 0, math.inf
        state.parked_level = self._top_level

    def _draw_latencies(self, rows: Ints) -> None:
        latencies, width = self.tables.latencies, self.state.width
        cells = np.add.outer(rows * width, np.arange(width)).ravel()
        for law, places in groups(self.tables.laws[cells]):
            if law:
                own = cells[places]
                latencies[own] = delay_quantiles(self.wiring.laws[law], latencies[own])

    def _forget_sent_blocks(self) -> None:
        sources, blocks = self.tables.sources, self.tables.blocks
        in_use = sources["place"] < sources["end"]
        starts, which = np.unique(sources["block"][in_use], return_inverse=True)
        sizes = blocks[starts].astype(np.intp)
        places = sizes.cumsum() - sizes
        for start, size, place in zip(
            starts.tolist(), sizes.tolist(), places.tolist(), strict=True
        ):
            blocks[place : place + size] = blocks[start : start + size]
        sources["block"][in_use] = places[which]
        self.state.blocks = self.state.sourced = int(sizes.sum())

    def _make_room(self) -> None:
        state = self.state
        if state.ended >= state.chunk or state.visits >= 2 * state.chunk:
            self._record()
        if state.live + MARGIN >= state.capacity:
            size = state.capacity = max(4 * MARGIN, 2 * state.capacity)
            self._grow(packets=size, events=size, parked=size, members=size)
            self._grow(latencies=size * state.width, laws=size * state.width)
        if not state.free_source:
            self._double_sources()
        if state.notices >= state.notice_capacity:
            state.notice_capacity = max(64, 2 * state.notices)
            self._grow(notices=state.notice_capacity)
            self._notices = self.tables.notices.view(np.uint8).data

    def _double_sources(self) -> None:
        """Make the tournament the left half of a new one."""
        state, old = self.state, self.tables.tournament
        size = state.free_source = state.source_capacity
        state.source_capacity *= 2
        self._grow(sources=2 * size)
        self.tables.sources["next"][size:-1] = np.arange(size + 1, 2 * size)
        new = np.zeros(4 * size, tables.WINNER)
        new["time"], new[1] = math.inf, old[1]
        for width in (1 << depth for depth in range(size.bit_length())):
            new[2 * width : 3 * width] = old[width : 2 * width]
        self._store(tournament=new)

    def _record(self) -> None:
        state = self.state
        if state.ended:
            self._recorder.add_ended(_columns(self.tables.ended, state.ended))
        if state.visits:
            self._recorder.add_visits(_columns(self.tables.visits, state.visits))
        state.ended = state.visits = 0

    def _refresh(self) -> None:
        """Allow for the users and the origins of ids that have come since the last orders."""
        count = len(self._names)
        self._grow(users=count + 2, mailboxes=count + 2)
        if self.state.is_pinned:
            keys = [self._streams.key("pinned", name) for name in self._names[self._users :]]
            self.tables.users["key"][self._users + 1 : count + 1] = keys
        self._users = count
        if self._streams.origin_keys is not self.tables.origins:
            self._store(origins=self._streams.origin_keys)

    def _grow(self, **sizes: int) -> None:
        for name, size in sizes.items():
            old = getattr(self.tables, name)
            if size > len(old):
                new = np.zeros(max(size, 2 * len(old)), old.dtype)
                new.view(np.uint8)[: old.nbytes] = old.view(np.uint8)
                self._store(**{name: new})

    def _store(self, **arrays: Any) -> None:
        self.tables = self.tables._replace(**arrays)
        for name, array in arrays.items():
            self._addresses[Tables._fields.index(name)] = array.ctypes.data


def _columns(table: Batch, rows: int) -> Columns:
    return {key: table[key][0, :rows] for key in table.dtype.names or ()}
