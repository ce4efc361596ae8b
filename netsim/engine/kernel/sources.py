"""Traffic that was drawn ahead, in blocks. A packet is made only when its time comes.

Each stretch of a block that is in order of time is a source, and a tournament tree merges the
sources. So the calendar and the packets' table hold only what is on its way, and stay in the
processor's cache. Entry k of the tree has the earlier of entries 2k and 2k + 1, and the leaves
begin at `source_capacity`.
"""

import math
from typing import Any

from netsim.engine.kernel.packets import allocate, prefetch
from netsim.engine.kernel.tables import BLOCK_HEADER, ENTRANCE, SEND, Tables

# A block has its number of words and of packets, and a bit for each field that varies. Then comes
# each field's one value, or the offset of its column. Then come the columns.
_TIME, _ID, _RECEIVER, _SENDER, _KIND, _SIZE, _FLAGS, _ROUTE, _STEP, _REPLY_TO = range(10)
_AHEAD = 9  # words: the next cache line


def add_source(net: Tables) -> None:
    """Make the next source of the newest blocks."""
    state = net.state[0]
    block, start, number = state.sourced, state.sourced_packets, state.free_source
    count, end = int(net.blocks[block + 1]), start + 1
    times = block + int(net.blocks[block + BLOCK_HEADER + _TIME])
    while end < count and net.blocks[times + end] >= net.blocks[times + end - 1]:
        end += 1
    source = net.sources[number]
    source.block, source.place, source.end, state.free_source = block, start, end, source.next
    _replay(net, number, net.blocks[times + start])
    state.sourced_packets = end
    if end == count:
        state.sourced, state.sourced_packets = block + int(net.blocks[block]), 0


def take_packet(net: Tables) -> int:
    """Make the earliest packet of all the sources."""
    state, time, number = net.state[0], net.tournament[1].time, net.tournament[1].source
    source = net.sources[number]
    block, place, varies = source.block, source.place, int(net.blocks[source.block + 2])
    source.place += 1
    following = math.inf
    if source.place < source.end:
        following = _read(net, (block, varies, place + 1), _TIME)
    else:
        source.next, state.free_source = state.free_source, number
    _replay(net, number, following)
    for field in range(_RECEIVER + 1):  # the columns that every block has
        prefetch(net.blocks, block + int(net.blocks[block + BLOCK_HEADER + field]) + place + _AHEAD)
    row, at = allocate(net), (block, varies, place)
    packet = net.packets[row]
    packet.time = packet.sent = time
    packet.id = int(_read(net, at, _ID))
    packet.receiver = int(_read(net, at, _RECEIVER))
    packet.sender = int(_read(net, at, _SENDER))
    packet.kind = int(_read(net, at, _KIND))
    packet.size = _read(net, at, _SIZE)
    packet.flags = int(_read(net, at, _FLAGS))
    packet.route = int(_read(net, at, _ROUTE))
    packet.step = int(_read(net, at, _STEP))
    packet.reply_to = int(_read(net, at, _REPLY_TO))
    packet.stage, packet.node, packet.arrived, packet.waited = SEND, ENTRANCE, -1.0, 0.0
    packet.hop = packet.drawn = packet.edge = 0
    return row


def _read(net: Tables, at: tuple[int, int, int], field: int) -> Any:
    block, varies, place = at
    value = net.blocks[block + BLOCK_HEADER + field]
    return net.blocks[block + int(value) + place] if varies >> field & 1 else value


def _replay(net: Tables, source: int, time: float) -> None:
    """Give a source a new time. Unlike a heap's, the path is known, so no load waits for a test."""
    tree, place = net.tournament, net.state[0].source_capacity + source
    while place:
        tree[place].time, tree[place].source = time, source
        rival_time, rival = tree[place ^ 1].time, tree[place ^ 1].source
        # All ones if the rival wins. A test would become a branch, guessed wrong half the time.
        mask = int(math.copysign(1.0, rival_time - time)) >> 1
        source ^= (source ^ rival) & mask
        time = min(time, rival_time)
        place >>= 1
