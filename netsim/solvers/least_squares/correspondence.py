"""Parting an observation's sends into replies, with where they are heading, and the rest."""

from dataclasses import replace
from functools import cached_property

import numpy as np
from scipy.sparse import csr_array, vstack

from netsim.base.arrays import Floats, Ints
from netsim.solvers.least_squares.answers import Answers, Inboxes
from netsim.solvers.least_squares.departures import RoundBlock, carry_forward, departures
from netsim.solvers.least_squares.fit import scale_is_unknown
from netsim.solvers.methods import too_many_pairs
from netsim.solvers.rounds import Counts, model_of
from netsim.trace.observed import Observed

# This form holds every message in memory, with the senders that each may have come from.
MAX_SENDS = 2_000_000
MAX_SENDS_TIMES_SENDERS = 500_000_000
FAINT = 1e-4


def cannot_follow_replies(observed: Observed) -> str | None:
    """Say why no `Correspondence` can be made, if so."""
    sends, senders = observed.sent.count, observed.sent.names
    if observed.system.partial or scale_is_unknown(observed.system):
        return "it needs a view of every send, and public dummy rates"
    if senders.intersection(observed.delivered.names).empty:
        return "nobody both sends and receives, so there are no replies"
    if sends > (most := min(MAX_SENDS, MAX_SENDS_TIMES_SENDERS // len(senders))):
        return f"it takes at most {most:,} sends from {len(senders):,} senders, not {sends:,}"
    return too_many_pairs(observed)


class Correspondence:
    """Every send and delivery, tied to its round and to the sends or deliveries around it."""

    def __init__(self, observed: Observed, think: float | None = None) -> None:
        self._observed, model = observed, model_of(observed)
        sent, sender = observed.sent.arrays()
        delivered, receiver = observed.delivered.arrays()
        owner = observed.sent.names.get_indexer(observed.delivered.names)[receiver]
        order = np.flatnonzero(owner >= 0)
        order = order[np.argsort(owner[order], kind="stable")]
        self.home = observed.delivered.names.get_indexer(observed.sent.names)
        self._sent_in = model.clock.of_sends(sent, 0)
        self._delivered_in = model.clock.of_deliveries(delivered)[order]
        # The send that fires a mix does not answer what then leaves it.
        fires = model.ends_on_count & (np.diff(self._sent_in, append=np.inf) > 0)
        times = np.where(fires, np.nextafter(sent, -np.inf), sent)
        self._inboxes = Inboxes.of(times, sender, delivered[order], owner[order])
        self.answers = Answers.fit(self._inboxes, sent, observed.end - observed.start, think)

    def chances(self, answers: Answers) -> Floats:
        """Give the share of deliveries that each sender answers."""
        received = np.bincount(self._inboxes.owner, minlength=len(self.home))
        chances: Floats = np.bincount(self._inboxes.sender, answers.is_answer) / received.clip(1)
        return chances

    @cached_property
    def _counts(self) -> Counts:
        return model_of(self._observed).counts()

    @cached_property
    def _leaving(self) -> csr_array:
        return _leaving(self._observed, self._counts)

    def _rows(self, rounds: Ints) -> Ints:
        """Give rows of the counts. Rounds that are out of view get one spare row at the end."""
        first, in_view = model_of(self._observed).clock.first, self._counts.rounds
        return np.where(rounds < first, len(in_view), in_view.searchsorted(rounds))

    def _unprompted(self, is_answer: Floats, send_row: Ints) -> Counts:
        (sent, sender), cover = self._observed.sent.arrays(), model_of(self._observed).cover
        usual = (np.bincount(sender, is_answer) / np.bincount(sender))[sender]
        unprompted = (1 - is_answer) / (1 - usual).clip(1e-9)
        at = cover.stretch(sent), sender

        def by_round(weights: Floats) -> csr_array:
            return csr_array((weights, (send_row, sender)), shape=self._leaving.shape)[:-1]

        return replace(
            self._counts,
            real=by_round(unprompted * (cover.real[at] - usual).clip(0)),
            loops=by_round(unprompted * cover.loop[at]),
        )

    def split(self, answers: Answers, shares: Floats) -> tuple[Counts, Floats]:
        """Give counts whose `real` part holds no replies, and the replies from sender to sender.

        A reply is known to be heading for a certain user, as a loop is, so it counts as one.
        """
        inboxes, senders = self._inboxes, len(shares)
        send_row, delivery_row = self._rows(self._sent_in), self._rows(self._delivered_in)
        replies = np.zeros((senders, senders))
        heading = csr_array(self._leaving.shape)
        parts: list[tuple[Floats, Ints, Ints]] = []
        answering = np.flatnonzero(answers.is_answer > FAINT)
        answering = answering[np.argsort(inboxes.sender[answering], kind="stable")]
        users, starts = np.unique(inboxes.sender[answering], return_index=True)
        for user, sends in zip(users, np.split(answering, starts[1:]), strict=True):
            inbox = slice(*np.searchsorted(inboxes.owner, [user, user + 1]))
            writers = np.flatnonzero(shares[:, self.home[user]])
            origins = self._leaving[delivery_row[inbox]][:, writers].toarray()
            origins = _normalised(origins * shares[writers, self.home[user]])
            owed = carry_forward(origins, np.exp(-inboxes.gaps[inbox] / answers.think))
            targets = _normalised(owed[inboxes.latest[sends] - inbox.start])
            targets *= answers.is_answer[sends, None]
            replies[user, writers] = targets.sum(axis=0)
            send, writer = np.nonzero(targets > FAINT)
            parts.append((targets[send, writer], send_row[sends[send]], writers[writer]))
            if user == users[-1] or sum(len(part[0]) for part in parts) > MAX_SENDS:
                weights, row, column = map(np.concatenate, zip(*parts, strict=True))
                heading, parts = heading + csr_array((weights, (row, column)), heading.shape), []
        counts = self._unprompted(answers.is_answer, send_row)
        return replace(counts, loops=counts.loops + heading[:-1]), replies


def _leaving(observed: Observed, counts: Counts) -> csr_array:
    """Give each sender's expected departures in each row of `counts`, then a row of zeros."""
    senders, parts = len(observed.sent.names), []
    traffic = RoundBlock(counts.rounds, counts.real, counts.delivered, counts.leave)
    for block in departures([traffic], model_of(observed)):
        held = block.held[np.flatnonzero(np.isin(block.rounds, counts.rounds))]
        part = csr_array(held * (held > FAINT))
        columns = block.columns[part.indices].astype(np.int32)
        parts.append(csr_array((part.data, columns, part.indptr), shape=(part.shape[0], senders)))
    return csr_array(vstack([*parts, csr_array((1, senders))], format="csr"))


def _normalised(rows: Floats) -> Floats:
    shares: Floats = rows / rows.sum(axis=1, keepdims=True).clip(1e-300)
    return shares
