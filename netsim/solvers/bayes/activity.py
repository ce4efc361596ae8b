"""Telling real sends from dummies by their timing: dummies are steady, and people are not.

A Poisson dummy falls at a random moment. So of the sends whose nearest neighbour is some distance
away, the dummies number their rate times the time that lies at that distance from a send.
"""

from dataclasses import replace

import numpy as np
import pandas as pd
from scipy.optimize import isotonic_regression
from scipy.sparse import csr_array

from netsim.base.arrays import Floats, Ints
from netsim.solvers.bayes.sources import CROWD, SHIFT
from netsim.solvers.rounds import Counts, model_of
from netsim.trace.observed import Observed

DISTANCES = 2.0 ** np.arange(-12, 3)  # upper edges of bins, in a sender's mean gaps
LEAST = 0.02  # no send is ruled out as either real or a dummy
STEPS = 12
MOSTLY_ANSWERS = 0.5  # a chance of being unprompted
STEADY = 0.9  # with a larger share of steady sends, bursts hide nothing


def with_activity(
    observed: Observed, counts: Counts, *, cover_bursts: bool = False, backlogs: bool = False
) -> Counts:
    """Move the expected dummies and loops from senders' busy moments to their quiet ones.

    If hidden `cover_bursts`, they move the other way. Without bursts, `counts` itself comes back.
    Quick answers are no loops, and are left out of `sent`, unless they may be the `backlogs` of
    clients who come online, and so mark the deliveries that waited.
    """
    system, model = observed.system, model_of(observed)
    has_cover = system.hidden_cover or (model.cover.real < 1).any()
    may_answer = system.hidden_cover or (model.is_smooth and not backlogs)
    if not (has_cover or may_answer):
        return counts
    times, sender = observed.sent.arrays()
    rounds = model.clock.of_sends(times, 0)
    seen = slice(*rounds.searchsorted([model.clock.first, model.clock.stop]))
    if seen.start == seen.stop:
        return counts
    row, sender = counts.rounds.searchsorted(rounds[seen]), sender[seen]

    def table(weights: Floats) -> csr_array:
        return csr_array((weights, (row, sender)), counts.sent.shape)

    unprompted = np.ones(len(row))
    if may_answer:
        # A round hides the order, so a quick answer would pass for the loop that became its cause.
        a_round = (observed.end - observed.start) / (model.clock.stop - model.clock.first)
        unprompted = _unprompted(observed, a_round)[seen]
    if not system.hidden_cover and (unprompted < MOSTLY_ANSWERS).any():
        counts = replace(counts, sent=table((unprompted >= MOSTLY_ANSWERS).astype(float)))
    if not has_cover:
        return counts
    steadiness = _steadiness(times[seen], sender, observed.start, observed.end)
    real, loop = (chances[seen] for chances in model.send_chances())
    if cover_bursts:
        if steadiness.clip(max=1).mean() > STEADY:
            return counts
        real, loop = real * steadiness / steadiness.mean(), 1 + LEAST - steadiness.clip(max=1)
    elif system.hidden_cover:
        # Anything up to all of the quietest sends may be dummies.
        weights = 1 - steadiness / steadiness.max() / 2
        real, loop = real * weights / weights.mean(), steadiness
    else:
        dummy = _weighed(1 - real, steadiness)
        real, loop = 1 - dummy, loop * dummy / (1 - real).clip(1e-9)
        real = np.minimum(real * _rhythm(observed, times[seen], real, loop), 1)
    # Where only bursts may be loops, bursts of answers would outweigh all the other sends.
    loop = loop * unprompted ** (1 + cover_bursts)
    if system.hidden_cover:
        # Only a program answers in no time, as with a receipt.
        is_automatic = _unprompted(observed, _tick(times, observed.end - observed.start)) < LEAST
        chosen = real * np.where(is_automatic[seen], LEAST, 1)
        real = chosen * real.sum() / chosen.sum()
        # The control for shared timing must not be made of what is taken for cover.
        is_cover = is_automatic[seen] | cover_bursts & (steadiness < steadiness.mean())
        counts = replace(counts, sent=table((~is_cover).astype(float)))
    return replace(counts, real=table(real), loops=table(loop) if loop.any() else counts.loops)


def _rhythm(observed: Observed, times: Floats, real: Floats, loop: Floats) -> Floats:
    """Give how much likelier each send is to be real, going by the deliveries of that hour.

    Cover hides a common rhythm from the sends. Taken to write evenly, every sender would explain an
    inbox worse than the background does.
    """
    model, delivered = model_of(observed), observed.delivered.arrays()[0]
    start, due_at = observed.start + model.delay.mean, times + model.delay.mean
    # A window holds many delays and many users' mail, so that it favours no pair.
    fitting = (observed.end - start) / max(SHIFT * model.delay.std, 1e-9)
    windows = int(min(np.sqrt(len(delivered)) / 2, fitting))
    if windows < 2 or min(len(observed.sent.names), len(observed.delivered.names)) < CROWD:
        return np.ones(len(times))
    edges = np.linspace(start, observed.end, windows + 1)
    found = np.histogram(delivered, edges)[0]
    due, loops = (np.histogram(due_at, edges, weights=each)[0] for each in (real, loop))
    dummies = model.cover.mix_dummies(edges[:-1], edges[1:]) * model.system.seen_deliveries
    mail = found - dummies - loops * model.noticed
    due = (due + 1) * max(mail.sum(), 1) / (due + 1).sum()
    # Only the variance beyond a Poisson one is believed.
    believed = 1 - (found.sum() + 1) / max(((mail - due) ** 2).sum(), found.sum() + 1)
    factor = (1 + believed * (mail / due - 1)).clip(LEAST)
    return np.asarray(np.interp(due_at, (edges[1:] + edges[:-1]) / 2, factor))


def _steadiness(times: Floats, sender: Ints, start: float, end: float) -> Floats:
    """Give each send's chance of being a dummy, over the mean of that chance."""
    order = np.argsort(sender, kind="stable")
    is_first = np.diff(sender[order], prepend=-1) != 0
    rate = (np.bincount(sender) / (end - start))[sender[order]]
    # The view is closed into a circle, so that every send has a gap on either side.
    gaps = np.diff(times[order], prepend=0)
    first, last = np.flatnonzero(is_first), np.flatnonzero(np.roll(is_first, -1))
    gaps[first] = (times[order[first]] - start) + (end - times[order[last]])
    following = np.roll(gaps, -1)
    following[last] = gaps[first]
    # Sends that share a rounded time were up to one tick apart.
    tick = _tick(times, end - start)
    place = DISTANCES.searchsorted((np.minimum(gaps, following) + tick / 2) * rate)
    sends = np.bincount(place, minlength=len(DISTANCES) + 1) + 1
    within = [np.minimum(gaps * rate, 2 * distance).sum() for distance in (*DISTANCES, np.inf)]
    ratio = isotonic_regression((np.diff(within, prepend=0) + 1) / sends, weights=sends).x
    steadiness = np.empty(len(times))
    steadiness[order] = ratio.clip(LEAST)[place]
    return steadiness


def _tick(times: Floats, longest: float) -> float:
    steps = np.diff(times)
    return float(steps[steps > 0].min(initial=longest))


def _unprompted(observed: Observed, within: float) -> Floats:
    """Give each send's chance of not answering a delivery less than `within` seconds before it."""
    (times, sender), (got, receiver) = observed.sent.arrays(), observed.delivered.arrays()
    user = observed.sent.names.get_indexer(observed.delivered.names)[receiver]
    mail = pd.DataFrame({"got": got, "user": user})[user >= 0]
    sends = pd.DataFrame({"sent": times, "user": sender.astype(user.dtype)})
    last = pd.merge_asof(sends, mail, left_on="sent", right_on="got", by="user")["got"]
    follows = times - last.to_numpy() < within
    spells = mail.groupby("user")["got"].diff().fillna(within).clip(upper=within)
    by_chance = np.bincount(sender)[mail["user"]] @ spells / (observed.end - observed.start)
    return np.where(follows, min((by_chance + 1) / (follows.sum() + 1), 1), 1)


def _weighed(chances: Floats, weights: Floats) -> Floats:
    """Weigh the chances, keeping their total. Dummies that pause offline would lose some of it."""
    weighed, most = chances * weights, np.maximum(chances, 1 - LEAST)
    for _ in range(STEPS):
        weighed = np.minimum(weighed * chances.sum() / (weighed.sum() + 1e-9), most)
    return weighed
