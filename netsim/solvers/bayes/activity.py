"""Telling real sends from dummies by their timing: dummies are steady, and people are not.

A Poisson dummy falls at a random moment. So of the sends whose nearest neighbour is some distance
away, the dummies number their rate times the time that lies at that distance from a send.
"""

from dataclasses import replace

import numpy as np
from scipy.optimize import isotonic_regression
from scipy.sparse import csr_array

from netsim.base.arrays import Floats, Ints
from netsim.solvers.rounds import Counts, model_of
from netsim.trace.observed import Observed

DISTANCES = 2.0 ** np.arange(-12, 3)  # upper edges of bins, in a sender's mean gaps
LEAST = 0.02  # no send is ruled out as either real or a dummy
STEPS = 12


def with_activity(observed: Observed, counts: Counts) -> Counts:
    """Move the expected dummies and loops from senders' busy moments to their quiet ones."""
    system, model = observed.system, model_of(observed)
    if not (system.hidden_cover or (model.cover.real < 1).any()):
        return counts
    times, sender = observed.sent.arrays()
    rounds = model.clock.of_sends(times, 0)
    seen = slice(*rounds.searchsorted([model.clock.first, model.clock.stop]))
    if seen.start == seen.stop:
        return counts
    row, sender = counts.rounds.searchsorted(rounds[seen]), sender[seen]
    steadiness = _steadiness(times[seen], sender, observed.start, observed.end)
    real, loop = (chances[seen] for chances in model.send_chances())
    if system.hidden_cover:
        # Anything up to all of the quietest sends may be dummies.
        weights = 1 - steadiness / steadiness.max() / 2
        real, loop = real * weights / weights.mean(), steadiness
    else:
        dummy = _weighed(1 - real, steadiness)
        real, loop = 1 - dummy, loop * dummy / (1 - real).clip(1e-9)

    def table(weights: Floats) -> csr_array:
        return csr_array((weights, (row, sender)), counts.sent.shape)

    return replace(counts, real=table(real), loops=table(loop) if loop.any() else counts.loops)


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
    ticks = np.diff(times)
    tick = ticks[ticks > 0].min(initial=end - start)
    place = DISTANCES.searchsorted((np.minimum(gaps, following) + tick / 2) * rate)
    sends = np.bincount(place, minlength=len(DISTANCES) + 1) + 1
    within = [np.minimum(gaps * rate, 2 * distance).sum() for distance in (*DISTANCES, np.inf)]
    ratio = isotonic_regression((np.diff(within, prepend=0) + 1) / sends, weights=sends).x
    steadiness = np.empty(len(times))
    steadiness[order] = ratio.clip(LEAST)[place]
    return steadiness


def _weighed(chances: Floats, weights: Floats) -> Floats:
    """Weigh the chances, keeping their total. Dummies that pause offline would lose some of it."""
    weighed, most = chances * weights, np.maximum(chances, 1 - LEAST)
    for _ in range(STEPS):
        weighed = np.minimum(weighed * chances.sum() / (weighed.sum() + 1e-9), most)
    return weighed
