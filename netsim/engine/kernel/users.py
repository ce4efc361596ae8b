"""A packet at either end: being sent, waiting for a slot, being acknowledged and fetched."""

from typing import Any

from netsim.engine.kernel.links import choose_edge, offer, request_latencies
from netsim.engine.kernel.mixes import departure
from netsim.engine.kernel.packets import append, copy, draw, end, make_ready, release
from netsim.engine.kernel.tables import (
    ACK_IDS,
    ARRIVE,
    AT_CLIENT,
    BACKLOGGED,
    DEPARTED,
    DRAWN_DELAY,
    ENTER,
    ENTRANCE,
    FETCH,
    HAND_OVER,
    INCOMING,
    MAIL,
    MAX_HOPS,
    NOBODY,
    OFFER,
    PACE,
    ROUTE,
    SEEN_DELIVERED,
    SEEN_SENT,
    SEEN_STORED,
    STORE,
    STORED,
    Tables,
)
from netsim.trace.codes import (
    ACK,
    ACKED,
    DELIVERED,
    DISCARDED,
    DROP,
    MIX_DUMMY,
    MIX_LOOP,
    OFF_WIRE,
    PADDING,
    QUEUED,
    REAL,
    SLOT,
    UNSENT,
    WAKES,
)


def send(net: Tables, row: int) -> bool:
    state, packet = net.state[0], net.packets[row]
    user = net.users[packet.sender + 1]
    if packet.kind == MIX_DUMMY:
        packet.node = net.nodes[int(draw(net, packet, state.maker_salt) * state.makers)].maker
        packet.stage = ARRIVE
        return True
    if packet.kind == PADDING:
        packet.stage = FETCH
        return True
    if packet.kind == REAL and user.has_client and not packet.flags & WAKES:
        packet.flags |= OFF_WIRE
        packet.stage = AT_CLIENT
        return True
    if user.is_paced:
        packet.flags |= QUEUED if packet.kind == REAL else SLOT if packet.kind == DROP else 0
    choose_edge(net, packet)
    packet.stage = PACE if packet.flags & (QUEUED | SLOT) else ENTER
    if state.width:
        request_latencies(net, row)
        return False
    return True


def pace(net: Tables, row: int) -> bool:
    """Queue a packet at its sender, or give a slot to the oldest in that queue."""
    packet = net.packets[row]
    user = net.users[packet.sender + 1]
    if not packet.flags & SLOT:
        packet.stage = BACKLOGGED
        append(net, user, row)
        return False
    packet.step += 1
    if user.head:
        oldest, queued = user.head, net.packets[user.head]
        user.head = queued.next
        queued.waited = packet.time - queued.time
        queued.time = queued.sent = packet.time
        queued.step, queued.stage = packet.step, ENTER
        make_ready(net, oldest)
    elif not packet.flags & UNSENT:
        packet.stage = ENTER
        return True
    release(net, row)
    return False


def enter(net: Tables, row: int) -> bool:
    if net.state[0].is_watched:
        copy(net, row, SEEN_SENT)
    if net.packets[row].flags & WAKES and net.packets[row].flags & ACKED:
        copy(net, row, DEPARTED).size = _planned_round_trip(net, row)
    return offer(net, row)


def deliver(net: Tables, row: int) -> bool:
    packet = net.packets[row]
    if packet.kind == MIX_LOOP:  # which goes round to the first mixes, to reach its own again
        packet.hop += 1
        packet.node, packet.stage = ENTRANCE, ROUTE
        return True
    if packet.flags & ACKED:
        _acknowledge(net, row)
    if packet.receiver == NOBODY:
        end(net, row, DISCARDED)
        return False
    if packet.kind == ACK and packet.flags & WAKES:  # a client fetches before it sends again
        copy(net, row, INCOMING)
    waits = net.users[packet.receiver + 1].has_mailbox and not packet.flags & OFF_WIRE
    packet.stage = STORE
    return bool(waits) or hand_over(net, row)


def store(net: Tables, row: int) -> bool:
    """Keep a packet at its receiver's gateway, unless that is passing mail on."""
    packet = net.packets[row]
    mailbox = net.mailboxes[packet.receiver + 1]
    if net.state[0].is_watched:
        copy(net, row, SEEN_STORED)
    packet.arrived = packet.time
    if packet.time < mailbox.open_until:
        packet.stage = HAND_OVER
        return True
    packet.stage = STORED
    append(net, mailbox, row)
    return False


def fetch(net: Tables, row: int) -> bool:
    """Fill one place of a padded poll with the oldest packet in a mailbox, or else with padding.

    A request that is `UNSENT` takes every packet, and leaves the mailbox open until its `size`.
    """
    request = net.packets[row]
    mailbox = net.mailboxes[request.receiver + 1]
    if request.flags & UNSENT:
        mailbox.open_until = request.size
    elif not mailbox.head:
        request.sender, request.stage = NOBODY, HAND_OVER
        return True
    while mailbox.head:
        oldest, stored = mailbox.head, net.packets[mailbox.head]
        mailbox.head = stored.next
        stored.time, stored.step, stored.stage = request.time, request.step + 1, HAND_OVER
        make_ready(net, oldest)
        if not request.flags & UNSENT:
            break
    release(net, row)
    return False


def hand_over(net: Tables, row: int) -> bool:
    packet = net.packets[row]
    if net.state[0].is_watched and not packet.flags & OFF_WIRE:
        copy(net, row, SEEN_DELIVERED)
    if packet.flags & WAKES:
        if packet.kind != ACK:
            copy(net, row, INCOMING)
    elif packet.kind == REAL and net.users[packet.receiver + 1].is_listening:
        copy(net, row, MAIL)
    end(net, row, DELIVERED)
    return False


def _planned_round_trip(net: Tables, row: int) -> Any:
    """Add up the delays that a sender has drawn for a packet, and for its acknowledgement."""
    state, probe = net.state[0], net.packets[0]
    net.packets[0] = net.packets[row]
    while probe.hop <= MAX_HOPS:
        edge = net.edges[probe.edge]
        probe.time += net.links[edge.link].latency
        if edge.target != state.exit:
            probe.node = edge.target
            if net.nodes[probe.node].rule == DRAWN_DELAY:
                probe.time = departure(net, net.nodes[probe.node], probe)
            probe.hop += 1
            choose_edge(net, probe)
        elif probe.kind == ACK:
            break
        else:
            _turn_back(net, probe)
    return probe.time - net.packets[row].time


def _acknowledge(net: Tables, row: int) -> None:
    """Answer from the receiver's gateway, so the receiver itself is not seen to send."""
    ack = copy(net, row, OFFER)
    ack.sent, ack.size, ack.waited = ack.time, net.users[ack.sender + 1].ack_size, 0.0
    ack.step += 1
    _turn_back(net, ack)


def _turn_back(net: Tables, packet: Any) -> None:
    packet.id, packet.reply_to, packet.kind = packet.id + ACK_IDS, packet.id, ACK
    packet.sender, packet.receiver, packet.flags = NOBODY, packet.sender, packet.flags & WAKES
    packet.hop = packet.drawn = packet.route = 0
    packet.node = ENTRANCE
    choose_edge(net, packet)
