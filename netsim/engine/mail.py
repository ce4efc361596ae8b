"""Delivered messages, on their way to the behaviours that read them."""

from collections import defaultdict
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from netsim.base.ordering import groups, in_order
from netsim.engine.batch import Batch, Row, join
from netsim.engine.inbox import Inbox
from netsim.engine.kernel.tables import MAIL, NOBODY, PACKET, RECORDED
from netsim.engine.names import Names, PerUser
from netsim.engine.recorder import Recorder
from netsim.engine.scheduler import Scheduler
from netsim.trace.codes import DELIVERED, PAYLOAD, REAL, WAKES
from netsim.trace.store import Columns, take

_new_tuple = tuple.__new__  # twice as quick as calling a named tuple


class Message(NamedTuple):
    """A received message. `reply_to` is the `id` of the message that it answers, or None."""

    id: int
    sender: str
    receiver: str
    sent: float
    delivered: float
    size: float
    reply_to: int | None
    payload: Any


class Mail:
    """Hands each real delivery to its user's inboxes.

    A behaviour may never read its mail, so an inbox opens only at its first `receive`, and then
    gets what it has missed. That comes from the record the first time, and afterwards from a shelf
    on which the rows for unopened inboxes are kept.
    """

    def __init__(self, scheduler: Scheduler, recorder: Recorder, names: Names) -> None:
        self.payloads: dict[int, Any] = {}
        self._scheduler, self._history = scheduler, recorder.ended
        self._names = names.by_number
        self._open: dict[int, list[Inbox]] = {}
        self._takers: dict[int, Callable[[Message], None]] = {}
        self._opening: list[tuple[int, float, Inbox]] = []
        self._opened, self._unopened = PerUser(), PerUser()
        self._unsorted_shelf: list[Batch] = []
        self._shelf: defaultdict[int, list[Batch]] = defaultdict(list)
        scheduler.handlers[MAIL], recorder.on_ended = self._hand_over, self._note_ended

    def new_inboxes(self, users: list[int]) -> list[Inbox]:
        """Make an inbox for each of these users, for what is delivered from now on."""
        newcomers, env = PerUser(), self._scheduler.env
        for user in users:
            newcomers.add(user, user not in self._unopened)
            self._unopened.add(user)
        for rows in self._history() if self._open and users else ():
            self._shelve(rows, newcomers)
        return [Inbox(env, partial(self._open_soon, user, env.now)) for user in users]

    def _open_soon(self, user: int, since: float, inbox: Inbox) -> None:
        """Open an inbox, along with all others that ask within this instant."""
        if not self._opening:
            self._scheduler.env.call_soon(self._open_all)
        self._opening.append((user, since, inbox))

    def discard(self) -> None:
        del self._unsorted_shelf, self._shelf, self._open, self._takers

    def _share(self, inboxes: list[Inbox], message: Message) -> None:
        for inbox in inboxes:
            inbox.unread.append(message)
            self._scheduler.env.call_soon(inbox.serve)

    def _hand_over(self, row: Any, take: Callable[[Message], None] | None = None) -> None:
        time, number, sent, reply_to, size, sender, receiver, _, _, _, _, _, flags, _ = row
        payload = None
        if flags & PAYLOAD:
            is_last = receiver not in self._unopened
            payload = self.payloads.pop(number, None) if is_last else self.payloads.get(number)
        names, answers = self._names, None if reply_to == NOBODY else reply_to
        fields = number, names[sender], names[receiver], sent, time, size, answers, payload
        (take or self._takers[receiver])(_new_tuple(Message, fields))

    def _note_ended(self, rows: Columns) -> None:
        if self._open:
            self._shelve(rows, self._unopened)
        if self.payloads:
            self._forget_payloads(take(rows, np.flatnonzero(rows["flags"] & PAYLOAD)))

    def _forget_payloads(self, rows: Columns) -> None:
        """Let go of those that nobody will read. A reader may still be added after this run."""
        users = rows["receiver"]
        is_wanted = self._opened.has(users) | self._unopened.has(users)
        is_wanted |= rows["time"] >= self._scheduler.horizon
        for message in rows["id"][~is_wanted | (rows["status"] != DELIVERED)].tolist():
            self.payloads.pop(message, None)

    def _shelve(self, rows: Columns, users: PerUser) -> None:
        # What `WAKES` a client is a piece of a message, and reaches no inbox.
        is_mail = (
            (rows["status"] == DELIVERED) & (rows["kind"] == REAL) & (rows["flags"] & WAKES == 0)
        )
        if len(wanted := np.flatnonzero(is_mail & users.has(rows["receiver"]))):
            self._unsorted_shelf.append(batch := np.zeros(len(wanted), PACKET))
            for field in RECORDED:
                batch[field] = rows[field][wanted]

    def _open_all(self, _: object) -> None:
        scheduler = self._scheduler
        scheduler.catch_up()
        for rows in () if self._open else self._history():
            self._shelve(rows, self._unopened)
        self._sort_shelf()
        scheduler.listen(to_mail_only=True)
        opening, self._opening = self._opening, []
        for user, since, inbox in opening:
            if user in self._shelf:
                self._give_shelved(user, since, inbox)
            scheduler.loop.user(user)["is_listening"] = True
            (inboxes := self._open.setdefault(user, [])).append(inbox)
            self._takers[user] = partial(self._share, inboxes) if inboxes[1:] else inbox.put
            self._opened.add(user)
            self._unopened.add(user, -1)
            if user not in self._unopened:
                self._shelf.pop(user, None)

    def _give_shelved(self, user: int, since: float, inbox: Inbox) -> None:
        scheduler, batch = self._scheduler, join(self._shelf[user])
        batch = batch.take(in_order(batch["time"].copy(), batch["step"], batch["id"]))
        now, times = scheduler.env.now, batch["time"]
        is_past = (times < now) | (times == now) & (batch["step"] < scheduler.step_at(now))
        coming = batch.compress(~is_past)
        for row in batch.compress(is_past & (times >= since))[list(Row._fields)].tolist():
            self._hand_over(row, inbox.unread.append)
        scheduler.env.call_soon(inbox.serve)
        if len(coming) and user not in self._opened:
            coming["stage"], coming["next"] = MAIL, 0
            scheduler.send_rows(coming)

    def _sort_shelf(self) -> None:
        if self._unsorted_shelf:
            batch, self._unsorted_shelf = join(self._unsorted_shelf), []
            for user, rows in groups(batch["receiver"]):
                self._shelf[user].append(batch.take(rows))
