"""Whom a sender is likely to write to, given all other messages, and how that is learnt.

The chance that a message of i goes to j is in proportion to a sum of habits, each a count times a
strength. With n messages from i to j, K contacts of i, N messages of i, and j's share v of all
relationships:

    each      n - 1, if n > 0                        old      1, if n > 0
    mutual    1, if n = 0 and j writes to i          returned all messages from j to i
    repeat    N times recent messages from i to j    reply    N times recent messages from j to i
    season    N times either's in a longer window

and, if neither writes to the other:

    anyone    1 / receivers                          wide     K / receivers
    popular   v                                      outgoing K v
    famous    v² / the sum of all v²                 circle   shared contacts

`each` and `old` alone make a Dirichlet or Pitman-Yor profile. `wide` and `famous` make a core and
a periphery: hubs write to anyone, and outsiders to hubs. The strengths are those that best
predict each message from the others, in the sampler's current guess: stochastic EM on the
pseudo-likelihood. Each kind of burst has its own, since a circular is seldom a reply and often
goes to strangers. The sum is multiplied by `again` if j already has a message of the same burst.
A contact is then open to fewer of the sender's messages, and its count is scaled up to match.
"""

from typing import NamedTuple

import numpy as np

from netsim.base.arrays import Floats, Ints
from netsim.solvers.bayes.network import RelationGraph

HABITS = (
    *("each", "old"),
    *("mutual", "anyone", "wide", "popular", "outgoing", "famous", "circle"),
    *("returned", "repeat", "reply", "season"),
)
EACH, OLD, MUTUAL, ANYONE, WIDE, POPULAR, OUTGOING, FAMOUS, CIRCLE, RETURNED = range(10)
REPEAT, REPLY, IN_SEASON = range(10, len(HABITS))
NEW = slice(MUTUAL, CIRCLE + 1)
FIRST_STRENGTHS = (1, 1, 0.3, 0.5, 0.05, 0.5, 0.1, 0.2, 0.05, 0.05, 0.003, 0.01, 0.001)

# Fitted freely, the prior of well-seen traffic would forbid pairs of one or two messages, and the
# sampler could no longer add or drop a pair. So counts are taken to be at least as spread as a
# geometric law's: `old` has a ceiling, and the habits that start a pair have a floor.
MOST_OLD = 2.0

# Not learnt: people receive when they send, which would pass for writing to themselves.
ONESELF = 1e-3


class PriorWeights(NamedTuple):
    """The prior as the sampler reads it. `strengths` and `rest` have a row for each kind of burst.

    A sender has `contacts`, a `size` of one more than their messages, and the total `rest` of the
    habits beside `each` and recency.
    """

    strengths: Floats
    contacts: Floats
    size: Floats
    appeal: Floats
    shared: Floats
    rest: Floats
    again: float
    taken: Floats


def weights_of(
    strengths: Floats, again: float, mates: Floats, network: RelationGraph
) -> PriorWeights:
    """Combine the strengths with what a guess says of each user, who has `mates` a message."""
    rest = np.einsum("kh,ih->ki", strengths[:, OLD:REPEAT], network.totals[:, OLD:]) + ONESELF
    strengths, size = strengths.copy(), network.sent + 1
    strengths[:, [ANYONE, WIDE]] /= len(network.known_by)
    strengths[:, FAMOUS] *= network.hubs
    return PriorWeights(
        *(strengths, network.totals[:, OLD].copy(), size, network.known_by, network.shared),
        rest=np.ascontiguousarray(rest - network.totals[:, OLD]),
        again=again,
        taken=max(1 - again, 0) * mates / size,
    )


def learn(strengths: Floats, network: RelationGraph, samples: Ints) -> Floats:
    """Move the strengths toward those that predict the sampled messages best."""
    i, count, back = samples[:, [0, 6, 7]].T
    samples = samples[(i >= 0) & (count > (back < 0))]  # a first message to oneself has no habit
    parts = (samples[samples[:, 2] == kind] for kind in range(len(strengths)))
    return np.array(
        [
            _learnt(row, network, part) if len(part) else row
            for row, part in zip(strengths, parts, strict=True)
        ]
    )


def _learnt(strengths: Floats, network: RelationGraph, samples: Ints) -> Floats:
    i, j, _, recent_out, recent_in, in_season, count, back, recent, recent_back, season = samples.T
    others, sent = count - 1, network.sent[i] + 1
    stranger = (others == 0) & (back == 0)
    anyone, appeal = stranger / len(network.known_by), stranger * network.known_by[j]
    contacts = (network.totals[i, OLD] - 1).clip(0)
    habits = np.array(
        [
            *((others - 1).clip(0), others > 0, (others == 0) & (back > 0)),
            *(anyone, anyone * contacts, appeal, appeal * contacts, appeal**2 * network.hubs),
            stranger * network.shared[i, j],
            back.clip(0),
            *(sent * (recent - 1), sent * recent_back, sent * (season - 1)),
        ]
    )
    totals = np.vstack(
        [network.totals[i].T, sent * (recent_out - 1), sent * recent_in, sent * (in_season - 1)]
    )
    # Take the message itself out of its sender's totals.
    totals[EACH] -= others > 0
    totals[OLD] -= others == 0
    totals[[WIDE, OUTGOING]] -= (others == 0) * totals[[ANYONE, POPULAR]]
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
