"""Whom a sender is likely to write to, given all other messages, and how that is learnt.

The chance that a message of i goes to j is in proportion to a sum of habits, each a count times a
strength. With n messages from i to j, K contacts of i, N messages of i, and j's share v of all
relationships:

    each      n - 1, if n > 0                        old      1, if n > 0
    mutual    1, if n = 0 and j writes to i          anyone   1 / receivers, if neither writes
    popular   v, if neither writes                   outgoing K v, if neither writes
    repeat    N times recent messages from i to j    reply    N times recent messages from j to i

`each` and `old` alone make a Dirichlet or Pitman-Yor profile. The strengths are those that best
predict each message from the others, in the sampler's current guess: stochastic EM on the
pseudo-likelihood.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from netsim.arrays import Floats, Ints
from netsim.solvers.bayes.messages import Messages
from netsim.solvers.bayes.state import BACK, State

HABITS = ("each", "old", "mutual", "anyone", "popular", "outgoing", "repeat", "reply")
EACH, OLD, MUTUAL, ANYONE, POPULAR, OUTGOING, REPEAT, REPLY = range(len(HABITS))
NEW = slice(MUTUAL, OUTGOING + 1)
FIRST_STRENGTHS = (1, 1, 0.3, 0.5, 0.5, 0.1, 0.003, 0.01)

# Fitted freely, the prior of well-seen traffic would forbid pairs of one or two messages, and the
# sampler could no longer add or drop a pair. So counts are taken to be at least as spread as a
# geometric law's: `old` has a ceiling, and the habits that start a pair have a floor.
MOST_OLD = 2.0

# Not learnt: people receive when they send, which would pass for writing to themselves.
ONESELF = 1e-3


class Weights(NamedTuple):
    """The prior as the sampler reads it. `rest` is a sender's total beside `each` and recency."""

    each: float
    old: float
    mutual: float
    anyone: float
    oneself: float
    reach: Floats
    appeal: Floats
    repeat: Floats
    reply: Floats
    rest: Floats


@dataclass(frozen=True)
class Network:
    """The related pairs of one guess, and each sender's total of each habit over all receivers.

    A `pair` is a place in the flattened table of senders by receivers.
    """

    pair: Ints
    count: Ints
    sent: Floats
    known_by: Floats
    totals: Floats
    mutual_share: float


def network_of(messages: Messages, state: State) -> Network:
    """Summarise a guess, at a cost that follows messages rather than pairs."""
    given, (senders, receivers) = messages.candidates, messages.shape
    i, j = messages.pairs(state.source)
    keys, count = np.unique(i * np.int32(receivers) + j, return_counts=True)
    i, j = np.divmod(keys, receivers)
    back = state.cells[i, j, BACK]
    known_by = np.bincount(j, minlength=receivers + 1) / max(len(keys), 1)

    def by_sender(rows: Ints, values: Floats | None = None) -> Floats:
        return np.bincount(rows + 1, values, senders + 1)[1:].astype(float)

    owing, owed = given.as_sender[j[back == 0]], given.as_receiver[i[back == 0]]
    owing, owed = owing[owed >= 0], owed[owed >= 0]
    sent, contacts, unanswered = by_sender(i, count), by_sender(i), by_sender(owing)
    unknown = (1 - by_sender(i, known_by[j]) - by_sender(owing, known_by[owed])).clip(0)
    strangers = 1 - (contacts + unanswered) / receivers
    totals = [sent - contacts, contacts, unanswered, strangers, unknown, unknown * contacts]
    mutual_share = float((back > 0).sum() / max(len(keys), 1))
    return Network(
        keys, count.astype(np.int32), sent, known_by[:-1], np.column_stack(totals), mutual_share
    )


def weights_of(strengths: Floats, network: Network) -> Weights:
    """Combine the strengths with what a guess says of each user."""
    each, old, mutual, anyone, popular, outgoing, repeat, reply = strengths
    contacts = network.totals[:, OLD]
    return Weights(
        *(each, old, mutual, anyone / len(network.known_by), ONESELF),
        reach=popular + outgoing * contacts,
        appeal=network.known_by,
        repeat=repeat * (network.sent + 1),
        reply=reply * (network.sent + 1),
        rest=(network.totals * strengths[:REPEAT]).sum(axis=1) - each * network.sent + ONESELF,
    )


def learn(strengths: Floats, network: Network, samples: Ints) -> Floats:
    """Move the strengths toward those that predict the sampled messages best."""
    i, _, _, _, count, back, _, _ = samples.T
    samples = samples[(i >= 0) & (count > (back < 0))]  # a first message to oneself has no habit
    i, j, recent_out, recent_in, count, back, recent, recent_back = samples.T
    others, sent = count - 1, network.sent[i] + 1
    stranger = (others == 0) & (back == 0)
    appeal = stranger * network.known_by[j]
    contacts = (network.totals[i, OLD] - 1).clip(0)
    habits = np.array(
        [
            *((others - 1).clip(0), others > 0, (others == 0) & (back > 0)),
            *(stranger / len(network.known_by), appeal, appeal * contacts),
            *(sent * (recent - 1), sent * recent_back),
        ]
    )
    totals = np.vstack([network.totals[i].T, sent * (recent_out - 1), sent * recent_in])
    # Take the message itself out of its sender's totals.
    totals[EACH] -= others > 0
    totals[OLD] -= others == 0
    totals[OUTGOING] -= (others == 0) * totals[POPULAR]
    totals[NEW] += habits[NEW]
    totals = np.maximum(totals, habits)
    for _ in range(3):
        explained, expected = (
            np.einsum("hm,m->h", part, 1 / np.einsum("h,hm->m", strengths, part))
            for part in (habits, totals)
        )
        # Half a message's worth of each habit keeps it alive, should the guess change.
        strengths = (strengths * explained + 0.5) / (expected + 0.5 / np.array(FIRST_STRENGTHS))
        strengths /= strengths[EACH]
        strengths[OLD] = min(strengths[OLD], MOST_OLD)
    contacts = network.totals[:, OLD]
    least = (contacts**2 / network.sent.clip(1)).sum()
    starting = (network.totals[:, NEW] * strengths[NEW]).sum()
    strengths[NEW] *= max(1, least / (starting + 1))
    return strengths
