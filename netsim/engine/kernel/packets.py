"""What can be done to any packet: make it, draw for it, delay it, set it aside, end it."""

from typing import Any

import numpy as np

from netsim.base.streams import IDS_PER_ORIGIN, message_key, to_uniform
from netsim.engine.kernel.tables import DELAY_WANTED, FREE, MISSED, PACE, Tables
from netsim.trace.codes import ACKED, LOST, REAL, WAKES


def prefetch(table: Any, index: int) -> None:
    """Have the processor start loading a row that it cannot foresee. `compiler` has the code."""


def allocate(net: Tables) -> int:
    state = net.state[0]
    state.live += 1
    row: int = state.free
    if row:
        state.free = net.packets[row].next
    else:
        state.used += 1
        row = state.used
    return row


def release(net: Tables, row: int) -> None:
    state, packet = net.state[0], net.packets[row]
    packet.stage, packet.next = FREE, state.free
    state.free = row
    state.live -= 1


def make_ready(net: Tables, row: int) -> None:
    """Have a packet move on before the next event."""
    net.packets[row].next = net.state[0].ready
    net.state[0].ready = row


def append(net: Tables, queue: Any, row: int) -> None:
    """Put a packet at the end of a mix's pool, a sender's queue or a mailbox."""
    net.packets[row].next = 0
    if queue.head:
        net.packets[queue.tail].next = row
    else:
        queue.head = row
    queue.tail = row


def copy(net: Tables, row: int, stage: int) -> Any:
    """Set a copy of a packet going, at another stage."""
    new = allocate(net)
    net.packets[new] = net.packets[row]
    net.packets[new].stage = stage
    make_ready(net, new)
    return net.packets[new]


def end(net: Tables, row: int, status: int) -> None:
    """Record a packet's fate, and free its row."""
    state, packet, ended = net.state[0], net.packets[row], net.ended[0]
    if status == LOST and packet.flags & WAKES:
        copy(net, row, MISSED)
    at = state.ended
    state.ended += 1
    ended.id[at], ended.sender[at], ended.receiver[at] = packet.id, packet.sender, packet.receiver
    ended.kind[at], ended.flags[at], ended.status[at] = packet.kind, packet.flags, status
    ended.reply_to[at], ended.size[at], ended.sent[at] = packet.reply_to, packet.size, packet.sent
    ended.waited[at], ended.arrived[at] = packet.waited, packet.arrived
    ended.time[at], ended.step[at] = packet.time, packet.step
    release(net, row)


def draw(net: Tables, packet: Any, salt: Any) -> Any:
    """Hash a packet's id, its hop and a purpose to a number between 0 and 1."""
    return to_uniform(_key(net, packet) + salt)


def _key(net: Tables, packet: Any) -> Any:
    origin = net.origins[packet.id // IDS_PER_ORIGIN]
    return message_key(origin, np.uint64(packet.id), np.uint64(packet.hop))


def postpone(packet: Any, time: float) -> None:
    if time != packet.time:
        packet.time, packet.step = time, 0


def park(net: Tables, row: int) -> None:
    """Set a packet aside until Python has drawn for it, which costs less for many at once.

    If it can meet another packet or wake a process, only events upstream of it may overtake it.
    """
    state, packet = net.state[0], net.packets[row]
    entry = net.parked[state.parked]
    entry.time, entry.key, entry.row = packet.time, _key(net, packet), row
    entry.mix = packet.node if packet.stage == DELAY_WANTED else 0
    state.parked += 1
    if (
        packet.stage == PACE
        or packet.route
        or packet.flags & WAKES
        or net.users[packet.receiver + 1].has_mailbox
        or (packet.flags & ACKED and net.users[packet.sender + 1].has_mailbox)
        or net.nodes[0 if packet.flags & ACKED else packet.node].leads_to_event
        or (packet.kind == REAL and net.users[packet.receiver + 1].is_listening)
    ):
        state.parked_from = min(state.parked_from, packet.time)
        state.parked_level = min(state.parked_level, net.nodes[packet.node].level)
