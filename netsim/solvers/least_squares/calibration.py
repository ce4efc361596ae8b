"""How far real mail follows what the gaps between a constant-rate sender's packets predict.

The prediction takes that mail to be written at a steady rate. Mail that comes in bursts or by day
follows it less closely, which would pull every profile towards the blind guess.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.sparse import csr_array, eye_array

from netsim.base.arrays import Floats, Ints
from netsim.solvers.least_squares.background import ONES
from netsim.solvers.least_squares.pooling import pooled
from netsim.solvers.least_squares.regression import RIDGE, Regression, regular_inverse
from netsim.solvers.least_squares.sums import Sums

LEAST_SLOPE = 0.1


@dataclass(frozen=True)
class Calibration:
    """For each of the `paced` senders, how many more deliveries follow one more message predicted.

    `loops` are the columns of the loops that fill their empty slots, or -1.
    """

    paced: Ints
    loops: Ints
    slopes: Floats
    errors: Floats

    @classmethod
    def of(
        cls, apart: Regression, energy: Floats, rounds: float, paced: Ints, loops: Ints, home: Ints
    ) -> Self:
        """Take a regression `apart` from any steady rate, whose last receiver is the total.

        A sender's `home` inbox does not count if it gets one of the `loops` for each message fewer.
        """
        senders, has_loops = len(energy), loops >= 0
        inverse = regular_inverse(apart.gram[:senders, :senders], energy, RIDGE)
        inboxes, place = np.unique(np.r_[-1, np.where(has_loops, home, -1)], return_inverse=True)
        cross, own = apart.cross[:senders, inboxes], place[1:]
        shares = inverse @ cross
        noise = (apart.squares[inboxes] - (shares * cross).sum(axis=0)).clip(0) + 1
        noise /= max(rounds - senders, 1)
        slopes = shares[paced, 0] - has_loops * shares[paced, own]
        variances = inverse.diagonal()[paced] * (noise[0] + has_loops * noise[own])
        beyond, variances = pooled(slopes - 1, variances)
        return cls(paced, loops, (1 + beyond).clip(LEAST_SLOPE), np.sqrt(variances))

    def weights(self, sums: Sums) -> csr_array:
        """Give the new columns in terms of the old: the same means, with swings that fit."""
        ones, size = sums.width + ONES, len(sums.gram)
        has_loops, change = self.loops >= 0, self.slopes - 1
        sources = np.r_[self.paced, self.paced[has_loops]]
        targets = np.r_[self.paced, self.loops[has_loops]]
        change = np.r_[change, -change[has_loops]]
        means = sums.gram[sources, ones] / sums.gram[ones, ones]
        cells = np.r_[sources, np.full(len(sources), ones)], np.r_[targets, targets]
        swings = csr_array((np.r_[change, -change * means], cells), (size, size))
        return csr_array(eye_array(size) + swings)
