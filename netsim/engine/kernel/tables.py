"""The event loop's memory. Row 0 of a table is unused, so that a reference of 0 means none."""

from typing import Any, NamedTuple

import numpy as np

from netsim.network.topology import MAX_HOPS as MAX_HOPS

NOBODY = -1
ENTRANCE = 0  # the node that stands for the senders. Mixes follow, and the receivers are last
ACK_IDS = 500_000_000  # an acknowledgement's id is its packet's plus this
BLOCK_HEADER = 3

# A packet's stage says what happens to it next. These stages need nothing but the packet itself,
# so it passes them as soon as it can, however far ahead of the clock that takes it.
SEND, ENTER, ROUTE, OFFER, TRANSMIT, CROSS, ARRIVE, LEAVE, DELIVER, HAND_OVER, DISCARD = range(11)
# These depend on other packets, so each is an event in the calendar.
PACE, QUEUE, JOIN, TIMER, STORE, FETCH = range(11, 17)
# These are events too, which end in a notice to a SimPy process. It then holds the packet...
AT_MIX, AT_TAP, AT_CLIENT = range(17, 20)
# ...or is told of it by a copy.
DEPARTED, INCOMING, MISSED, MAIL, RETURNED = range(20, 25)
SEEN_SENT, SEEN_ON_LINK, SEEN_STORED, SEEN_DELIVERED = range(25, 29)
# At rest: in a pool, a sender's queue or a mailbox, waiting for a rule's answer, or unused.
POOLED, BACKLOGGED, STORED, DELAY_WANTED, FREE = range(29, 34)

# How a mix works: by a law that the loop knows, by calls to its rule, or as a SimPy process.
DRAWN_DELAY, CALLED_DELAY, QUOTA_POOL, CALLED_POOL, PROCESS = range(5)

# What the loop may need from Python before it can go on.
NEEDS_ROOM, NEEDS_DRAWS, NEEDS_RELEASE, ROUTE_TOO_LONG = range(-1, -5, -1)


def _row(**fields: Any) -> np.dtype[Any]:
    return np.dtype(list(fields.items()), align=True)


PACKET = _row(
    time="f8",  # of its next stage
    id="i8",
    sent="f8",
    reply_to="i8",
    size="f8",
    waited="f8",  # in its sender's queue
    arrived="f8",  # at the mix that holds it, or at its receiver's mailbox, or else -1
    sender="i4",
    receiver="i4",
    step="i4",  # what an event at step s sets off within the same instant has step s + 1
    route="i4",  # its next edge's place in `routes`, if its sender chose them
    edge="i4",
    next="i4",  # in a list. In a notice or an order, the row of the packet that is meant
    hop="u2",  # mixes passed so far
    drawn="u2",  # the first hop whose random latency is not yet in `latencies`
    node="i2",
    kind="i1",
    flags="u1",
    stage="i1",
)
EVENT = _row(time="f8", rank="i8", step="i4", row="i4")
SOURCE = _row(block="i4", place="i4", end="i4", next="i4")  # `next` is in the list of unused ones
# For a packet in a `mix` whose rule must be asked, Python changes `time` to that of its departure.
PARKED = _row(time="f8", key="u8", row="i4", mix="i4")
WINNER = _row(time="f8", source="i8")

# The record is written by columns. Each has room to spare, and so starts in another cache set.
CHUNK = 1 << 14
RECORDED: tuple[str, ...] = ("id", "sender", "receiver", "kind", "flags", "reply_to", "size")
RECORDED += ("sent", "waited", "arrived", "time", "step")
_ENDED = {key: PACKET[key].str for key in RECORDED} | {"status": "i1"}
_VISITS = {"id": "i8", "arrived": "f8", "left": "f8", "mix": "i2", "hop": "u2", "kind": "i1"}
ENDED = _row(**{key: (code, CHUNK + 72) for key, code in _ENDED.items()})
VISITS = _row(**{key: (code, 2 * CHUNK + MAX_HOPS + 96) for key, code in _VISITS.items()})

EDGE = _row(
    limit="f8",  # the chance that a packet takes this edge or an earlier one
    free_at="f8",
    link="i4",
    target="i2",
    is_tapped="?",
    is_watched="?",
)
LINK = _row(latency="f8", loss="f8", bandwidth="f8", buffer="f8", law="i4")
OUTAGE = _row(start="f8", end="f8")
NODE = _row(
    period="f8",
    mean_delay="f8",
    fraction="f8",
    random="u8",  # the state from which it picks what leaves its pool
    keep="i8",
    threshold="i8",
    smallest="i8",
    size="i8",
    head="i4",
    tail="i4",
    dummies="i4",
    first_edge="i4",
    choices="i4",
    exit="i4",  # its edge to the receivers
    first_limit="i4",
    end_limit="i4",
    first_outage="i4",
    end_outage="i4",
    maker="i2",  # row k names the k-th of the mixes that make dummies
    level="i2",  # which rises along every link, or is 0 everywhere if there may be feedback
    rule="i1",
    has_timer="?",
    leads_to_event="?",
)
USER = _row(
    key="u8",  # of its name, if routes are pinned
    ack_size="f8",
    head="i4",
    tail="i4",
    is_paced="?",
    is_listening="?",
    has_client="?",
    has_mailbox="?",
)
MAILBOX = _row(open_until="f8", head="i4", tail="i4")
PURPOSES = {
    "route_salt": "route",
    "loss_salt": "loss",
    "latency_salt": "latency",
    "delay_salt": "mix 0",
    "order_salt": "order",
    "maker_salt": "maker",
}
STATE = _row(
    next_event="f8",
    next_send="f8",
    parked_from="f8",  # the earliest time at which a parked packet could make an event
    parked_level="i8",  # and the lowest level
    outages_until="f8",
    notice_time="f8",
    notice_step="i8",
    **dict.fromkeys(PURPOSES, "u8"),
    exit="i8",
    makers="i8",
    hops="i8",  # the length of every route, if it is fixed
    width="i8",  # of `latencies` and `laws`, for each packet
    is_watched="i8",
    is_pinned="i8",
    capacity="i8",
    chunk="i8",  # how many rows are recorded at a time
    used="i8",
    live="i8",
    free="i8",
    ready="i8",  # the list of packets that can move on
    admitted="i8",
    firing="i8",  # the pool that is, if any
    firing_time="f8",
    firing_step="i8",
    leaving="i8",
    blocks="i8",  # the words in use
    sourced="i8",  # the first block that is not yet among the sources
    sourced_packets="i8",
    source_capacity="i8",
    free_source="i8",
    parked="i8",
    unparked="i8",
    deferred="i8",
    ended="i8",
    visits="i8",
    notices="i8",
    notice_capacity="i8",
)


class Tables(NamedTuple):
    """Everything that the loop reads and writes."""

    state: Any = STATE
    packets: Any = PACKET
    nodes: Any = NODE
    edges: Any = EDGE
    links: Any = LINK
    users: Any = USER  # row 0 is nobody's
    mailboxes: Any = MAILBOX  # likewise
    outages: Any = OUTAGE
    limits: Any = np.dtype("f8")  # the distribution functions of tabulated delays
    routes: Any = np.dtype("i4")  # lists of edges, each ended by 0
    origins: Any = np.dtype("u8")
    events: Any = EVENT
    deferred: Any = EVENT  # those that must wait for parked packets
    sources: Any = SOURCE
    tournament: Any = WINNER
    blocks: Any = np.dtype("f8")
    parked: Any = PARKED
    members: Any = np.dtype("i4")  # of the pool that is firing
    latencies: Any = np.dtype("f8")
    laws: Any = np.dtype("i4")
    ended: Any = ENDED
    visits: Any = VISITS
    notices: Any = PACKET
