"""A delay law for each period at which inboxes are polled.

A polled inbox gets its mail at one phase of the period, and its user answers at that phase. Under
the law of all inboxes together, a stranger who answers just before a poll would be credited with
all that it brings. The inbox's own law favours no phase.
"""

import numpy as np
import pandas as pd

from netsim.base.arrays import Floats, Ints
from netsim.solvers.rounds import model_of
from netsim.trace.observed import Observed

NEAR = 0.1


def poll_laws(observed: Observed, delay: Floats) -> tuple[Floats, Ints]:
    """Give rows of laws in rounds, the first being the common `delay`, and each inbox's row."""
    law, inboxes = observed.system.delay, len(observed.delivered.names)
    common = delay[None], np.zeros(inboxes, np.int64)
    if not (observed.system.poll and law.period) or model_of(observed).ends_on_count:
        return common
    rounds = (_periods(observed) / law.period).round(1)
    periods, row = np.unique(np.append(0, rounds), return_inverse=True)
    # The way to the gateway takes what the mean wait for a poll leaves of the mean delay.
    lags, wait = np.arange(len(delay)), rounds.mean() / 2
    favour = abs(np.exp(2j * np.pi * lags / max(periods[-1], 1)) @ delay)
    if 2 * wait > (1 - NEAR) * periods[-1] and favour < NEAR:  # all share one period, and its law
        return common
    shrunk = lags * max(1 - wait / max(float(lags @ delay), 1e-9), 0)
    way = np.bincount(shrunk.round().astype(int), delay, len(delay))
    # A wait ends in one of two rounds, by where in its own round it began.
    waits = (periods[1:, None] - np.arange(np.ceil(periods[-1]) + 1)).clip(0, 1) / periods[1:, None]
    late = (periods[1:, None] > 1) / 2  # shorter periods are those of a timed mix
    own = [np.convolve(way, each) for each in (1 - late) * waits + late * np.roll(waits, 1, axis=1)]
    return np.array([np.pad(delay, (0, waits.shape[1] - 1)), *own]), row[1:]


def _periods(observed: Observed) -> Floats:
    """Give each inbox the period of which most of its gaps are multiples, or else 0.

    That is the system's longest, or the inbox's own shortest gap.
    """
    (times, users), inboxes = observed.delivered.arrays(), len(observed.delivered.names)
    gaps = pd.Series(times).groupby(users).diff().to_numpy()
    users, gaps = users[gaps > 0], gaps[gaps > 0]
    (shortest, longest), found = np.full((2, inboxes), observed.system.poll), np.zeros(inboxes)
    np.minimum.at(shortest, users, gaps)
    for period in (shortest, longest):
        turns = gaps / period[users]
        # Jitter parts one poll's packets by short gaps, which any period would fit.
        agrees = np.bincount(users, np.cos(2 * np.pi * turns) * (turns > 0.5), inboxes)
        found = np.where(2 * agrees > np.bincount(users, turns > 0.5, inboxes) + 2, period, found)
    return found
