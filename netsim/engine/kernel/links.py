"""A packet between two nodes: the choice of link, then a tap, a queue, loss and latency.

Here and in the other stages, a function says whether the packet can move on.
"""

from typing import Any

import numpy as np

from netsim.base.streams import message_key, to_uniform
from netsim.engine.kernel.packets import copy, draw, end, park, postpone
from netsim.engine.kernel.tables import (
    ARRIVE,
    AT_TAP,
    CROSS,
    DELIVER,
    NOBODY,
    QUEUE,
    SEEN_ON_LINK,
    Tables,
)
from netsim.trace.codes import LOST, MIX_DUMMY

_ROUNDING = 1e-6  # of a packet's size


def choose_edge(net: Tables, packet: Any) -> None:
    """Follow the route that the sender chose, or else draw the next link by weight."""
    state, node = net.state[0], net.nodes[packet.node]
    if packet.route:
        packet.edge = net.routes[packet.route]
        packet.route += 1
        return
    if node.exit and (packet.kind == MIX_DUMMY or 0 < state.hops <= packet.hop or not node.choices):
        packet.edge = node.exit
        return
    edge = node.first_edge
    if node.choices > 1:
        share = _pinned(net, packet) if state.is_pinned else draw(net, packet, state.route_salt)
        edge += int(share * node.choices)  # which is right at once if the weights are equal
        while net.edges[edge].limit <= share:
            edge += 1
        while edge > node.first_edge and net.edges[edge - 1].limit > share:
            edge -= 1
    packet.edge = edge


def _pinned(net: Tables, packet: Any) -> Any:
    """Draw the same number for every packet from one sender to one receiver, at this hop."""
    if packet.sender == NOBODY and packet.receiver == NOBODY:
        return draw(net, packet, net.state[0].route_salt)
    sender, receiver = net.users[packet.sender + 1].key, net.users[packet.receiver + 1].key
    return to_uniform(message_key(sender, receiver >> np.uint64(1), np.uint64(packet.hop)))


def route(net: Tables, row: int) -> bool:
    choose_edge(net, net.packets[row])
    return offer(net, row)


def offer(net: Tables, row: int) -> bool:
    """Show a packet to the adversaries at the head of its link."""
    packet = net.packets[row]
    edge = net.edges[packet.edge]
    if edge.is_watched:
        copy(net, row, SEEN_ON_LINK)
    packet.stage = AT_TAP
    return bool(edge.is_tapped) or transmit(net, row)


def transmit(net: Tables, row: int) -> bool:
    packet = net.packets[row]
    packet.stage = QUEUE if net.links[net.edges[packet.edge].link].bandwidth else CROSS
    return True


def queue(net: Tables, row: int) -> bool:
    """Serve first in, first out, by Lindley's recursion. A full queue drops the newcomer."""
    packet = net.packets[row]
    edge = net.edges[packet.edge]
    link = net.links[edge.link]
    start = max(packet.time, edge.free_at)
    if (start - packet.time) * link.bandwidth + packet.size * (1 - _ROUNDING) > link.buffer:
        end(net, row, LOST)
        return False
    edge.free_at = start + packet.size / link.bandwidth
    packet.step += 1
    postpone(packet, edge.free_at)
    packet.stage = CROSS
    return True


def cross(net: Tables, row: int) -> bool:
    state, packet = net.state[0], net.packets[row]
    edge = net.edges[packet.edge]
    link = net.links[edge.link]
    if link.loss and draw(net, packet, state.loss_salt) < link.loss:
        end(net, row, LOST)
        return False
    latency = link.latency
    if link.law:
        if packet.hop >= packet.drawn:
            request_latencies(net, row)
            return False
        latency = net.latencies[row * state.width + packet.hop % state.width]
    postpone(packet, packet.time + latency)
    packet.node = edge.target
    packet.stage = DELIVER if edge.target == state.exit else ARRIVE
    return True


def request_latencies(net: Tables, row: int) -> None:
    """Ask for the random latencies of several links ahead. A route does not depend on time."""
    state = net.state[0]
    net.packets[0] = net.packets[row]
    probe, first = net.packets[0], row * state.width
    for cell in range(first, first + state.width):
        net.laws[cell] = 0
    for _ in range(state.width):
        edge, cell = net.edges[probe.edge], first + probe.hop % state.width
        net.laws[cell] = net.links[edge.link].law
        net.latencies[cell] = draw(net, probe, state.latency_salt)
        probe.hop += 1
        if edge.target == state.exit or (probe.route and not net.routes[probe.route]):
            break
        probe.node = edge.target
        choose_edge(net, probe)
    net.packets[row].drawn = probe.hop
    park(net, row)
