"""The hours that the senders in view keep together, which traffic out of view may keep too."""

import numpy as np
from scipy import fft

from netsim.base.arrays import Floats, Ints
from netsim.trace.observed import Observed

MOST_STEPS = 1 << 16
MOST_WAVES = 32
STEPS_PER_WAVE = 20  # at the fewest, so that the waves take little of what a short view shows
BAND = 128  # frequencies, whose median power is taken for noise
BY_CHANCE = 0.01  # that steady senders get a wave


class Hours:
    """A trend, and a sine and a cosine at each frequency that stands out in the sends.

    Those make `count` columns, or none if no frequency does. They change only at the `edges`.
    """

    def __init__(self, observed: Observed, rounds: int) -> None:
        self._steps = steps = max(min(rounds, observed.sent.count, MOST_STEPS), 1)
        self._start, self._step = observed.start, (observed.end - observed.start) / steps
        self._cycles: Ints = np.zeros(0, np.int64)
        if steps >= STEPS_PER_WAVE:
            sends = sum(np.bincount(self._at(t), None, steps) for t, _ in observed.sent.pieces())
            self._cycles = _peaks(np.asarray(sends))[: min(steps // STEPS_PER_WAVE, MOST_WAVES)]
        self.count = 2 * len(self._cycles) + 1 if len(self._cycles) else 0
        self.edges = self._start + self._step * np.arange(1, steps if self.count else 0)

    def _at(self, times: Floats) -> Ints:
        return ((times - self._start) / self._step).astype(np.int64).clip(0, self._steps - 1)

    def columns(self, times: Floats) -> Floats:
        """Give a row for each time."""
        steps, row = np.unique(self._at(times), return_inverse=True)
        angles = 2 * np.pi * np.outer(steps / self._steps, self._cycles)
        # The waves end as they began, and a view need not hold whole days.
        trend = steps / self._steps - 0.5
        return np.column_stack([np.sin(angles), np.cos(angles), trend])[row, : self.count]


def _peaks(counts: Ints) -> Ints:
    """Give the numbers of cycles whose power chance does not explain, the strongest first."""
    power = np.abs(fft.rfft(counts)[1:]) ** 2
    # Bursts and sessions raise whole bands. Within one, the power of noise is exponential.
    bands = np.array_split(power, max(len(power) // BAND, 1))
    noise = np.concatenate([np.full(len(band), np.median(band) / np.log(2)) for band in bands])
    # Senders who keep perfect time have less noise than Poisson's.
    peaks = np.flatnonzero(power > noise.clip(counts.sum()) * np.log(len(power) / BY_CHANCE))
    return 1 + peaks[np.argsort(-power[peaks])]
