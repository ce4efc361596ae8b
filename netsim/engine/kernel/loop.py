"""The event loop itself."""

import math
from typing import Any

from netsim.engine.kernel.calendar import next_time, pop, push, schedule
from netsim.engine.kernel.links import cross, offer, queue, route, transmit
from netsim.engine.kernel.mixes import arrive, discard, fire, join, leave, ring
from netsim.engine.kernel.packets import allocate, make_ready, postpone, prefetch, release
from netsim.engine.kernel.sources import add_source, take_packet
from netsim.engine.kernel.tables import (
    ARRIVE,
    CROSS,
    DELIVER,
    DEPARTED,
    DISCARD,
    ENTER,
    FETCH,
    HAND_OVER,
    JOIN,
    LEAVE,
    MAIL,
    MAX_HOPS,
    NEEDS_DRAWS,
    NEEDS_RELEASE,
    NEEDS_ROOM,
    OFFER,
    PACE,
    QUEUE,
    ROUTE,
    ROUTE_TOO_LONG,
    SEND,
    STORE,
    TIMER,
    TRANSMIT,
    Tables,
)
from netsim.engine.kernel.users import deliver, enter, fetch, hand_over, pace, send, store

MARGIN = MAX_HOPS + 8  # the most rows of any table that one packet's move can fill
_FULL_DRAW = 4096  # parked packets, for which a call to Python costs little each
MAX_DEFERRED = 2 * _FULL_DRAW


def advance(net: Tables, orders: Any, count: int, until: float) -> int:
    """Take in `count` orders, and run the events before `until`.

    It stops early after a step that made notices, since a process may react to them, and gives
    their number. A negative result says what it needs; it is then called again, the same way.
    """
    state = net.state[0]
    while state.sourced < state.blocks:
        if not state.free_source:
            return NEEDS_ROOM
        add_source(net)
    if state.unparked:
        _unpark(net)
    while True:
        if _lacks_room(state):
            return NEEDS_ROOM
        if state.firing:
            if state.leaving < 0:
                return NEEDS_RELEASE
            fire(net)
        is_due = False
        if state.ready:
            row = state.ready
            state.ready = net.packets[row].next
            prefetch(net.packets, state.ready)
            prefetch(net.packets, state.ready + 1)  # a row spans two cache lines
        elif state.admitted < count:
            row = _admit(net, orders[state.admitted])
            state.admitted += 1
        elif _source_is_next(net, until):
            row = take_packet(net)
        elif _waits_for_draws(net, until):
            return NEEDS_DRAWS
        elif _is_event_due(net, until):
            row, is_due = _take_event(net), True
        else:
            notices: int = state.notices
            state.next_event = min(next_time(net.events), state.parked_from)
            state.next_send = net.tournament[1].time
            state.admitted = state.notices = 0
            return notices
        if row and not _move(net, row, is_due):
            return ROUTE_TOO_LONG


def _lacks_room(state: Any) -> Any:
    return (
        state.live + MARGIN >= state.capacity
        or state.ended >= state.chunk
        or state.visits >= 2 * state.chunk
        or state.notices >= state.notice_capacity
    )


def _source_is_next(net: Tables, until: float) -> Any:
    """Say whether a source goes next: because it is due, or to make up a batch for Python."""
    state, time = net.state[0], net.tournament[1].time
    if _waits_for_draws(net, until):
        return state.parked < _FULL_DRAW and not state.parked_level and time < math.inf
    return time < until and time <= next_time(net.events) and not state.notices


def _waits_for_draws(net: Tables, until: float) -> Any:
    state = net.state[0]
    if not state.parked or state.parked >= 2 * _FULL_DRAW:
        return state.parked > 0
    if state.notices:
        return state.parked_from <= state.notice_time
    may_overtake = state.parked_level and state.deferred < MAX_DEFERRED
    if may_overtake and min(next_time(net.events), net.tournament[1].time) < until:
        return False
    return state.parked_from < until and state.parked_from <= next_time(net.events)


def _is_event_due(net: Tables, until: float) -> Any:
    state, time = net.state[0], next_time(net.events)
    if state.notices:
        return time == state.notice_time and net.events[1].step == state.notice_step
    return time < until


def _take_event(net: Tables) -> int:
    """Give the next event's row, or 0 if it is deferred because a parked packet could get there."""
    state, event = net.state[0], net.events[1]
    if (
        event.time >= state.parked_from
        and net.nodes[net.packets[event.row].node].level >= state.parked_level
    ):
        net.deferred[state.deferred] = event
        state.deferred += 1
        pop(net.events)
        return 0
    return pop(net.events)


def _unpark(net: Tables) -> None:
    state = net.state[0]
    while state.unparked:
        state.unparked -= 1
        entry = net.parked[state.unparked]
        if entry.mix:
            postpone(net.packets[entry.row], entry.time)
            net.packets[entry.row].stage = LEAVE
        make_ready(net, entry.row)
    for place in range(state.deferred):
        event = net.deferred[place]
        push(net.events, event.time, event.step, event.rank, event.row)
    state.deferred = 0


def _admit(net: Tables, order: Any) -> int:
    """Make a new packet, or take back one that a process held."""
    row: int = order.next
    if row:
        packet = net.packets[row]
        packet.time, packet.step, packet.stage = order.time, order.step, order.stage
    else:
        row = allocate(net)
        net.packets[row] = order
        net.packets[row].arrived = -1.0
        if order.stage != MAIL:  # which is a late notice of an old message
            net.packets[row].sent = order.time
    return row


def _move(net: Tables, row: int, is_due: bool) -> bool:
    """Take a packet through its stages until it must wait. Say whether its route is sound."""
    packet = net.packets[row]
    while packet.hop <= MAX_HOPS:
        if packet.stage >= PACE and not is_due:
            schedule(net, row)
            return True
        if not _pass_stage(net, row, packet.stage):
            return True
        is_due = False
    return False


def _pass_stage(net: Tables, row: int, stage: int) -> bool:
    if stage == SEND:
        return send(net, row)
    if stage == PACE:
        return pace(net, row)
    if stage == ENTER:
        return enter(net, row)
    if stage == ROUTE:
        return route(net, row)
    if stage == OFFER:
        return offer(net, row)
    if stage == TRANSMIT:
        return transmit(net, row)
    if stage == QUEUE:
        return queue(net, row)
    if stage == CROSS:
        return cross(net, row)
    if stage == ARRIVE:
        return arrive(net, row)
    if stage == JOIN:
        return join(net, row)
    if stage == TIMER:
        return ring(net, row)
    if stage == LEAVE:
        return leave(net, row)
    if stage == DELIVER:
        return deliver(net, row)
    if stage == STORE:
        return store(net, row)
    if stage == FETCH:
        return fetch(net, row)
    if stage == HAND_OVER:
        return hand_over(net, row)
    if stage == DISCARD:
        return discard(net, row)
    return _give_notice(net, row)


def _give_notice(net: Tables, row: int) -> bool:
    state, packet = net.state[0], net.packets[row]
    packet.next = row
    net.notices[state.notices] = packet
    state.notices += 1
    state.notice_time, state.notice_step = packet.time, packet.step
    if packet.stage >= DEPARTED:
        release(net, row)
    return False
