"""An observation as single sends and deliveries, with what the system says of matching them.

Matching send s with delivery d, as against leaving both unmatched, multiplies the likelihood by

    delay(s, d) * (real[s] * P(receiver | sender) + loop[s] * [receiver is sender])
    -----------------------------------------------------------------------------
                 (chance that s is never seen to leave) * noise[d]

where `noise` is the rate at which the receiver gets deliveries that no send in view explains.
"""

import math
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from netsim.base.arrays import Floats, Ints
from netsim.solvers.bayes.bursts import bursts_of
from netsim.solvers.bayes.sources import convolved
from netsim.solvers.rounds import Counts, model_of
from netsim.trace.observed import Observed

UNLIKELY = 1e-12  # stands for 0, so that a message the law cannot explain is merely left out
TRIES = 10  # other sends that a sweep offers each delivery
CLUMPED = 1.3
STRAYS = 1e-3  # the share of delays that a measured law leaves out


class Candidates(NamedTuple):
    """Who sent and received, and when. Delivery d comes from a send in [first[d], last[d]).

    It usually comes from `near[d]` or later. `delay` is indexed by the difference of two ticks.
    `as_receiver` and `as_sender` give a user's place on the other side, or -1. `burst[s]` is the
    range of sends that share the sender and the instant of s, and `kind[s]` says how long it is.
    """

    sender: Ints
    sent_tick: Ints
    receiver: Ints
    delivered_tick: Ints
    first: Ints
    near: Ints
    last: Ints
    delay: Floats
    as_receiver: Ints
    as_sender: Ints
    burst: Ints
    kind: Ints


class Odds(NamedTuple):
    """The factors of a match that belong to its send, or to its delivery, alone.

    Only `looks` at all recent sends can change who is unmatched, so there are more where many are.
    """

    real: Floats
    loop: Floats
    signal: Floats
    noisy: bool
    looks: int


@dataclass(frozen=True)
class Messages:
    """Sends and deliveries in order of rounds.

    `real` and `loop` are a send's chances of being seen to leave as either, given time enough, and
    `in_time` the chance that there was. `leave` is the factor that `delay` lacks in a
    delivery's round. `in_turn` is the place among the sends that a delivery is expected to have,
    were they to leave in order.

    Mail `is_held` if a message may wait for others through any number of rounds.
    The law `is_averaged` if delays depend on what the mixes hold, and it leaves that out.
    Traffic `is_steady` if senders meet in a round about as Poisson traffic would have them.
    `inside_at_start` counts the messages sent before the view began, or read so by a bad clock.
    Any send has at least the chance `strays` of being left unmatched.
    """

    candidates: Candidates
    real: Floats
    loop: Floats
    in_time: Floats
    noise: Floats
    leave: Floats
    in_turn: Floats
    is_held: bool
    is_averaged: bool
    is_steady: bool
    inside_at_start: int
    strays: float

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.candidates.as_receiver), len(self.candidates.as_sender)

    @property
    def crowd(self) -> float:
        """The mean number of sends among which a delivery's own usually hides."""
        sizes = self.candidates.last - self.candidates.near
        return float(sizes.sum() / max(len(sizes), 1))

    @property
    def vanishing(self) -> float:
        """The share of sends that are never seen to leave."""
        return float((1 - self.real - self.loop).sum() / max(len(self.real), 1))

    def pairs(self, source: Ints) -> tuple[Ints, Ints]:
        """Give the sender and receiver of each match, but for loops, which are no relationship."""
        given, delivery = self.candidates, np.flatnonzero(source >= 0)
        send = source[delivery]
        sender, receiver = given.sender[send], given.receiver[delivery]
        if not self.loop.any():
            return sender, receiver
        real = (self.loop[send] == 0) | (given.as_receiver[sender] != receiver)
        return sender[real], receiver[real]

    def off_law(self, source: Ints) -> float:
        """Give the largest gap between the cdfs of a matching's delays and of a law in rounds.

        What sampling noise alone would usually give is taken off.
        """
        given, matched = self.candidates, source >= 0
        lags = given.delivered_tick[matched] - given.sent_tick[source[matched]]
        held = np.bincount(lags.clip(0, len(given.delay) - 1), minlength=len(given.delay))
        gaps = held.cumsum() / max(len(lags), 1) - given.delay.cumsum() / given.delay.sum()
        return float(np.abs(gaps).max() - 1 / math.sqrt(len(lags) + 1))

    def recalibrated(self, target: Ints) -> "Messages":
        """Let a sender's chances vary only as much as their matches to each `target` do.

        A constant-rate sender's chances take real messages to come singly. With bursts the gap
        before a slot says less, and a stranger would be credited with the rest of a burst.
        """
        given = self.candidates
        sends = np.bincount(given.sender).clip(1)
        real, loop = (
            each - (np.bincount(given.sender, each) / sends)[given.sender]
            for each in (self.real, self.loop)
        )
        is_real = (target >= 0) & (given.receiver[target] != given.as_receiver[given.sender])
        # The slope of one on the other, with a send's worth of faith in the chances as they are.
        slope = ((is_real - self.real + real) @ real + 1) / (real**2 @ self.in_time + 1)
        excess = 1 - np.clip(slope, 0, 1)
        return replace(self, real=self.real - excess * real, loop=self.loop - excess * loop)

    def odds(self) -> Odds:
        """Give the odds of matching."""
        unmatched = np.maximum(1 - (self.real + self.loop) * self.in_time, self.strays)
        real, signal = (self.real + UNLIKELY) / unmatched, self.leave / (self.noise + UNLIKELY)
        noisy = bool(self.noise.any())
        spare = max((1 - self.real - self.loop).sum() / max(len(real), 1), noisy / 4)
        looks = 1 + math.ceil(TRIES * math.sqrt(spare) - 1e-3)
        return Odds(real, self.loop / unmatched, signal, noisy, looks)


def messages_of(observed: Observed, counts: Counts) -> Messages:
    """List the messages of an observation, and bound where each delivery can have come from."""
    model = model_of(observed)
    clock, cover = model.clock, model.cover
    sent_in, sender, entry = _one_by_one(counts.sent)
    delivered_in, receiver, _ = _one_by_one(counts.delivered)
    tick, delay, inside, from_before, earlier = model.stays(counts)

    def first_within(lag: int) -> Ints:
        return np.searchsorted(sent_in, np.searchsorted(tick, tick - lag))[delivered_in]

    reached = np.cumsum(delay) / delay.sum()
    soonest, usual, latest = np.searchsorted(reached, [UNLIKELY, 0.85, 1 - 1e-6])
    last = np.searchsorted(sent_in, np.arange(len(tick)), "right")[delivered_in]
    last = np.minimum(last, first_within(soonest - 1))
    first = first_within(latest)
    near = np.maximum(first, np.minimum(first_within(usual), last - 2))
    senders, receivers = observed.sent.names, observed.delivered.names
    candidates = Candidates(
        *(sender, tick[sent_in], receiver, tick[delivered_in]),
        *(first.astype(np.int32), near.astype(np.int32), last.astype(np.int32)),
        np.append(delay, 0),
        receivers.get_indexer(senders),
        senders.get_indexer(receivers),
        *bursts_of(observed.sent, clock),
    )

    begins = clock.begins(counts.rounds)
    lasts = (clock.begins(counts.rounds + 1) - begins)[delivered_in]
    exposure = lasts / (observed.end - observed.start)
    received = np.bincount(receiver)[receiver]
    noise = (
        cover.mix[cover.stretch(begins)[delivered_in], receiver]
        * model.system.seen_deliveries
        * lasts
    )
    # With one message too few or too many inside, some match is false at every moment. Unless that
    # number is certain, the chains must be able to change it, by leaving a few messages unmatched.
    is_counted = model.system.delay.timed and (observed.start <= 0 or model.leaves_at_once)
    strays = 0 if is_counted else STRAYS
    noise += max(1 - model.seen_sends, strays) * received * exposure
    if observed.start > 0:
        noise += from_before[delivered_in] * received / len(receiver)

    def chance(part: csr_array) -> Floats:
        shares = part.data / counts.sent.data if part.nnz else np.zeros(counts.sent.nnz)
        return shares[entry] * model.noticed

    real, loop = chance(counts.real), chance(counts.loops)
    leave = counts.leave[delivered_in].clip(UNLIKELY)
    in_time = 1 - inside[sent_in]
    inside_at_start = round(max(earlier, 0)) * (not is_counted and model.conserves_messages)
    entered, waits = counts.sent.sum(axis=1), np.append(1, 1 - reached[:latest])
    gone = np.append(entered.cumsum() - convolved(tick, entered, tick, waits), in_time.sum())
    in_turn = np.interp(
        np.arange(len(receiver)), np.append(0, counts.delivered.sum(axis=1).cumsum()), gone
    )
    return Messages(
        *(candidates, real, loop, in_time, noise, leave, in_turn),
        is_held=model.is_crowded and not model.leaves_at_once,
        is_averaged=model.is_crowded and not model.system.delay.timed,
        is_steady=_clumping(counts.sent) < CLUMPED,
        inside_at_start=inside_at_start,
        strays=max(strays, UNLIKELY),
    )


def _clumping(sent: csr_array) -> float:
    """Give how often two sends of a round share their sender, over how often chance would."""
    by_round, by_sender = sent.sum(axis=1), sent.sum(axis=0)
    by_chance = (by_round * (by_round - 1)).sum() * (by_sender**2).sum() / max(sent.sum(), 1) ** 2
    return float(((sent.data * (sent.data - 1)).sum() + 1) / (by_chance + 1))


def _one_by_one(counts: csr_array) -> tuple[Ints, Ints, Ints]:
    """Give each message's row, user and place among the stored entries."""
    entry = np.repeat(np.arange(counts.nnz, dtype=np.int32), counts.data.astype(np.int64))
    rows = np.repeat(np.arange(counts.shape[0], dtype=np.int32), np.diff(counts.indptr))
    return rows[entry], counts.indices[entry].astype(np.int32), entry
