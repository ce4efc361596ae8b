"""The social network of one guess: who is popular, who owes a reply, who shares contacts."""

from dataclasses import dataclass

import numpy as np
from scipy.sparse import csr_array, diags_array

from netsim.base.arrays import Floats, Ints
from netsim.solvers.bayes.messages import Candidates, Messages
from netsim.solvers.bayes.state import BACK, State


@dataclass(frozen=True)
class RelationGraph:
    """The related pairs of one guess, and each sender's total of each habit over all receivers.

    A `pair` is a place in the flattened table of senders by receivers. `known_by` is a receiver's
    share of all relationships, and `hubs` the number of equal shares that would be as concentrated.
    `shared` weighs the contacts that two users have in common.
    """

    pair: Ints
    count: Ints
    sent: Floats
    known_by: Floats
    hubs: float
    shared: Floats
    totals: Floats
    mutual_share: float


def network_of(messages: Messages, state: State, shared: Floats | None = None) -> RelationGraph:
    """Summarise a guess. `shared` is slow to count and slow to change, so an old one will do."""
    given, (senders, receivers) = messages.candidates, messages.shape
    i, j = messages.pairs(state.source)
    keys, count = np.unique(i * np.int32(receivers) + j, return_counts=True)
    i, j = np.divmod(keys, receivers)
    back = state.cells[i, j, BACK]
    known_by = np.bincount(j, minlength=receivers) / max(len(keys), 1)
    hubs = 1 / float(known_by @ known_by or 1)
    shared = _shared_contacts(given, i, j) if shared is None else shared

    def by_sender(rows: Ints, values: Floats | Ints | None = None) -> Floats:
        return np.bincount(rows, values, senders).astype(float)

    owing, owed = given.as_sender[j[back == 0]], given.as_receiver[i[back == 0]]
    owing, owed = (side[(owing >= 0) & (owed >= 0)] for side in (owing, owed))
    sent, contacts, unanswered = by_sender(i, count), by_sender(i), by_sender(owing)

    # The habits that pick among strangers leave out all who are tied to the sender either way.
    rows, columns = np.append(i, owing), np.append(j, owed)
    strangers = 1 - by_sender(rows) / receivers
    unknown = (1 - by_sender(rows, known_by[columns])).clip(0)
    famous = (1 - by_sender(rows, known_by[columns] ** 2) * hubs).clip(0)
    circle = (shared.sum(axis=1) - by_sender(rows, shared[rows, columns])).clip(0)
    totals = [sent - contacts, contacts, unanswered, strangers, strangers * contacts]
    totals += [unknown, unknown * contacts, famous, circle]
    writes_back = (given.as_sender[j] >= 0) & (given.as_receiver[i] >= 0) & (back >= 0)
    totals.append(by_sender(given.as_sender[j[writes_back]], count[writes_back]))
    mutual_share = float((back > 0).sum() / max(len(keys), 1))
    by_user = sent, known_by, hubs, shared, np.column_stack(totals)
    return RelationGraph(keys, count.astype(np.int32), *by_user, mutual_share)


def _shared_contacts(given: Candidates, i: Ints, j: Ints) -> Floats:
    """Sum, for each pair, 1 / degree over the users who are tied to both."""
    senders, receivers = len(given.as_receiver), len(given.as_sender)
    user = np.where(given.as_sender >= 0, given.as_sender, senders + np.arange(receivers))
    others = i != user[j]
    ties = csr_array((others[others], (i[others], user[j[others]])), (senders + receivers,) * 2)
    ties = (ties + ties.T).astype(np.float32)
    rarity = diags_array(1 / ties.sum(axis=1).clip(1))
    shared: Floats = (ties[:senders] @ rarity @ ties[:, user]).toarray()
    both = np.flatnonzero(given.as_receiver >= 0)
    shared[both, given.as_receiver[both]] = 0
    return shared
