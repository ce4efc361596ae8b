"""Estimating one small effect for each sender, from measurements that are each too noisy."""

import numpy as np

from netsim.base.arrays import Floats

STEPS = 20


def pooled(values: Floats, variances: Floats) -> tuple[Floats, Floats]:
    """Pull values towards their mean, and that towards 0, as far as noise explains the difference.

    Also gives the variances that remain.

    >>> pooled(np.array([0.9, 1.1, 1.0, 1.0]), np.full(4, 0.01))[0].round(2).tolist()
    [1.0, 1.0, 1.0, 1.0]
    >>> pooled(np.array([0.0, 1.0, 2.0]), np.full(3, 0.0001))[0].round(2).tolist()
    [0.0, 1.0, 2.0]
    """
    between = 0.0
    for _ in range(STEPS):
        weights = 1 / (variances + between)
        mean, noise = np.average(values, weights=weights), 1 / weights.sum()
        excess = (values - mean) ** 2 + noise - variances
        between = max(float(np.average(excess, weights=weights**2)), 0)
    common = mean * (1 - noise / max(mean**2, noise))
    own = between / (between + variances)
    return common + own * (values - common), own * variances + (1 - own) ** 2 * noise
