"""Carrying messages in packets: splitting, acknowledging, sending again and putting together."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from netsim.agents.clients.settings import Clients
from netsim.agents.clients.timetable import OnlineClock
from netsim.agents.user import User
from netsim.base.clock import just_after
from netsim.engine.batch import Row
from netsim.engine.blocks import Block
from netsim.engine.kernel import tables
from netsim.engine.scheduler import Scheduler
from netsim.errors import InputError
from netsim.trace.codes import ACK, ACKED, QUEUED, REAL, WAKES

_MOST_DOUBLINGS = 30
_MOST_COPIES = 1_000
_FEW = 16  # packets, which cost less one by one than as arrays


class Endpoint:
    """One user's client, as the transport knows it. `on_written` is given each of its messages."""

    def __init__(self, settings: Clients, user: User, on_written: Callable[[Row], None]) -> None:
        self.settings, self.user, self.on_written = settings, user, on_written
        self.number = user.number
        self.clock = OnlineClock(settings, user)
        self.flags = WAKES | QUEUED * bool(settings.rate) | ACKED * settings.acks


@dataclass(slots=True)
class Transfer:
    """Packets that belong together. `on_end` is told whether all arrived, or one never will."""

    source: Endpoint
    receiver: int
    size: float
    kind: int
    message: int
    on_end: Callable[[bool], None] | None
    missing: int = 0

    def end(self, arrived: bool) -> None:
        on_end, self.on_end = self.on_end, None
        if on_end:
            on_end(arrived)


@dataclass(slots=True)
class _Piece:
    """One packet's worth of a transfer, of which several copies may be sent."""

    transfer: Transfer
    sent: int = 1
    lost: int = 0
    has_arrived: bool = False
    is_acknowledged: bool = False

    @property
    def may_be_sent_again(self) -> bool:
        settings = self.transfer.source.settings
        return settings.acks and (settings.retries is None or self.sent <= settings.retries)


class RoundTrips:
    """The part of a round trip that senders cannot plan, estimated as TCP does (RFC 6298)."""

    def __init__(self) -> None:
        self.is_unknown = True
        self._mean = self._deviation = 0.0

    def add(self, sample: float) -> None:
        if self.is_unknown:
            self.is_unknown, self._mean, self._deviation = False, sample, sample / 2
        self._deviation += (abs(sample - self._mean) - self._deviation) / 4
        self._mean += (sample - self._mean) / 8

    @property
    def bound(self) -> float:
        return self._mean + 4 * self._deviation


class Transport:
    """Every client's packets. The event loop holds each message until it is delivered or lost."""

    def __init__(self, scheduler: Scheduler) -> None:
        self._scheduler, self._env = scheduler, scheduler.env
        self.endpoints: dict[int, Endpoint] = {}
        self._held: dict[int, int] = {}
        self._travelling: dict[int, _Piece] = {}
        self._unanswered: dict[int, tuple[_Piece, float]] = {}
        # A sender draws its own packets' delays. Pools and random links it can only measure.
        wiring = scheduler.loop.wiring
        has_pools = (wiring.nodes["rule"] != tables.DRAWN_DELAY).any()
        self._measured = RoundTrips() if has_pools or wiring.links["law"].any() else None
        scheduler.handlers |= {
            tables.AT_CLIENT: self._written,
            tables.DEPARTED: self._departed,
            tables.INCOMING: self._arrived,
            tables.MISSED: self._lost,
        }

    def connect(self, endpoint: Endpoint) -> None:
        settings, row = endpoint.settings, self._scheduler.loop.user(endpoint.number)
        self.endpoints[endpoint.number] = endpoint
        row["has_client"], row["ack_size"] = True, settings.ack_size or settings.wire_size()
        row["has_mailbox"] = bool(settings.poll or settings.online)
        self._scheduler.listen()

    def carry(self, row: Row) -> None:
        """Send a message as the built-in client does. Its first packet has its id."""
        source, on_end = self.endpoints[row.sender], partial(self.settle, row.id)
        self.send(Transfer(source, row.receiver, row.size, REAL, row.id, on_end), row.id)

    def holds(self, message: int) -> bool:
        """Say whether a message is neither delivered nor lost yet."""
        return message in self._held

    def settle(self, message: int, arrived: bool) -> None:
        """Deliver a message or record it as lost, unless that has been done."""
        if held := self._held.pop(message, 0):
            self._scheduler.resume(
                held, self._env.now, tables.DELIVER if arrived else tables.DISCARD
            )

    def send(self, transfer: Transfer, first_id: int | None = None) -> None:
        source = transfer.source
        transfer.missing = rest = source.settings.packets(transfer.size)
        transfer.size = source.settings.wire_size(transfer.size)
        if first_id is not None:
            self._transmit(_Piece(transfer), first_id)
            rest -= 1
        first = source.user.take_ids(rest) if rest else 0
        if rest <= _FEW:
            for number in range(first, first + rest):
                self._transmit(_Piece(transfer), number)
            return
        self._travelling |= {number: _Piece(transfer) for number in range(first, first + rest)}
        block = Block(
            time=np.full(rest, source.clock.next_online(self._env.now)),
            id=np.arange(first, first + rest),
            receiver=np.full(rest, transfer.receiver, np.int32),
            sender=source.number,
            kind=transfer.kind,
            size=transfer.size,
            flags=source.flags,
            reply_to=transfer.message,
        )
        self._scheduler.send_block(block)

    def send_cover(self, source: Endpoint, receiver: int, size: float, kind: int) -> None:
        """Send packets whose fate nobody follows."""
        settings, time = source.settings, source.clock.next_online(self._env.now)
        flags = source.flags & (QUEUED | ACKED * settings.cover_acks)
        for _ in range(settings.packets(size)):
            ends = source.user.take_ids(1), source.number, receiver
            self._scheduler.send(time, *ends, settings.wire_size(size), flags=flags, kind=kind)

    def _transmit(self, piece: _Piece, number: int) -> None:
        transfer = piece.transfer
        source = transfer.source
        self._travelling[number] = piece
        self._scheduler.send(
            source.clock.next_online(self._env.now),
            number,
            source.number,
            transfer.receiver,
            transfer.size,
            transfer.message,
            source.flags,
            transfer.kind,
        )

    def _written(self, notice: Any) -> None:
        row = Row._make(notice)
        self._held[row.id] = row.next
        self.endpoints[row.sender].on_written(row)

    def _departed(self, notice: Any) -> None:
        """Start a packet's timer. The notice's `size` is the round trip that its sender planned."""
        now, number, _, _, planned = notice[:5]
        piece = self._travelling[number]
        self._unanswered[number] = piece, now + planned
        if piece.may_be_sent_again:
            self._wait(piece, now, planned)

    def _deadline(self, piece: _Piece, sent: float, planned: float) -> float:
        source = piece.transfer.source
        settings, measured = source.settings, self._measured
        wait = settings.timeout + settings.timeout_factor * (
            planned + (measured.bound if measured else 0)
        )
        if piece.sent > _MOST_COPIES and wait * _MOST_COPIES < planned:
            raise InputError(
                f"clients.timeout: a packet is sent over {_MOST_COPIES:,} times within its round "
                f"trip of {planned:.2g} s; raise timeout or timeout_factor, or set retries"
            )
        if measured and measured.is_unknown:
            wait *= 2 ** min(piece.sent - 1, _MOST_DOUBLINGS)
        return just_after(source.clock.next_fetch(sent + wait))

    def _wait(self, piece: _Piece, sent: float, planned: float, _: object = None) -> None:
        if piece.is_acknowledged:
            return
        deadline = self._deadline(piece, sent, planned)
        if deadline > self._env.now:
            self._env.at(deadline).callbacks.append(partial(self._wait, piece, sent, planned))
        else:
            piece.sent += 1
            self._transmit(piece, piece.transfer.source.user.take_ids(1))

    def _arrived(self, notice: Any) -> None:
        if notice[_KIND] == ACK:
            piece, expected = self._unanswered.pop(notice[_REPLY_TO])
            piece.is_acknowledged = True
            if self._measured:
                self._measured.add(max(0.0, self._env.now - expected))
            return
        piece = self._travelling.pop(notice[_ID])
        if not piece.has_arrived:
            piece.has_arrived = True
            piece.transfer.missing -= 1
            if not piece.transfer.missing:
                piece.transfer.end(arrived=True)

    def _lost(self, notice: Any) -> None:
        if notice[_KIND] == ACK:
            del self._unanswered[notice[_REPLY_TO]]
            return
        self._unanswered.pop(notice[_ID], None)
        piece = self._travelling.pop(notice[_ID])
        piece.lost += 1
        if piece.lost == piece.sent and not piece.may_be_sent_again:
            piece.transfer.end(arrived=False)


_ID, _REPLY_TO, _KIND = map(Row._fields.index, ("id", "reply_to", "kind"))
