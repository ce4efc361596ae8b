"""A delay law for each period at which inboxes are polled.

A polled inbox gets its mail at one phase of the period, and its user answers at that phase. Under
the law of all inboxes together, a stranger who answers just before a poll would be credited with
all that it brings. The inbox's own law favours no phase.
"""

import numpy as np
from scipy import fft

from netsim.base.arrays import Floats, Ints
from netsim.solvers.rounds import model_of
from netsim.trace.observed import Observed

STEPS = 200  # of the deconvolution


def poll_laws(observed: Observed, delay: Floats) -> tuple[Floats, Ints]:
    """Give rows of laws in rounds, the first being the common `delay`, and each inbox's row."""
    system, names = observed.system, observed.delivered.names
    if (
        not (system.polls and system.delay.period and len(names))
        or model_of(observed).ends_on_count
    ):
        return delay[None], np.zeros(len(names), np.int64)
    rounds = np.array([system.polls.get(name, 0) for name in names]) / system.delay.period
    periods, row = np.unique(rounds.round(1).clip(1), return_inverse=True)
    # A wait ends in one of two rounds, by where in its own round it began.
    waits = (periods[:, None] - np.arange(np.ceil(periods[-1]) + 1)).clip(0, 1) / periods[:, None]
    late = (periods[:, None] > 1) / 2  # shorter periods are those of a timed mix
    waits = (1 - late) * waits + late * np.roll(waits, 1, axis=1)
    # The common law has no wait for a padded poll, nor for one that is longer than itself.
    inboxes = np.bincount(row, ~names.isin(system.padded), len(waits)) * (periods <= len(delay) + 1)
    way = _before_waiting(delay, inboxes @ waits if inboxes.any() else waits[0])
    own = [np.convolve(way, each) for each in waits]
    return np.array([np.pad(delay, (0, waits.shape[1] - 1)), *own]), row + 1


def _before_waiting(delay: Floats, wait: Floats) -> Floats:
    """Give the likeliest law that a further `wait` turns into `delay`, by Richardson and Lucy.

    >>> _before_waiting(np.array([0, 0.5, 0.5]), np.array([0.5, 0.5])).round(3).tolist()
    [0.0, 1.0, 0.0]
    """
    size = fft.next_fast_len(len(delay) + len(wait), real=True)
    spectrum, way = fft.rfft(wait / wait.sum(), size), delay
    for _ in range(STEPS):
        fitted = fft.irfft(fft.rfft(way, size) * spectrum, size)[: len(delay)]
        back = fft.irfft(fft.rfft(delay / fitted.clip(1e-9), size) * spectrum.conj(), size)
        way = way * back[: len(delay)].clip(0)
    return way
