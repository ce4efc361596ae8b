"""The constant c of `slopes`, worked out from how packets cluster. It needs no deliveries.

A send and a delivery coincide within a window W, the inverse of the integral of the delay's density
squared. A real packet has k of its sender's packets in its window, itself included and beyond what
chance puts there. Any send has k_s, and any delivery k_d of its inbox's. Then
c = k / sqrt(k_s k_d W), which for Poisson traffic is 1 / sqrt(W).
"""

import math
from typing import NamedTuple

import numpy as np
import pandas as pd

from netsim.base.arrays import Floats, Ints
from netsim.metrics.forecast import Forecast
from netsim.metrics.slopes import Slope
from netsim.solvers.rounds import model_of
from netsim.solvers.rounds.model import shares_of

_LONG_RUN = 1e12  # seconds
_RESOLVED = 0.01  # the least clustering that is told from none


class Clustering(NamedTuple):
    """The `slope` c, how many packets reach an inbox `together` (k_d), and the `window` W."""

    slope: Slope = Slope()
    together: float = 1.0
    window: float = math.inf


def clustering(forecast: Forecast) -> Clustering:
    """Measure it, for traffic as dense as was to be expected in the run."""
    packets, noticed = forecast.packets, forecast.noticed
    if not noticed * forecast.observed.sent.count:
        return Clustering()
    window = _window(forecast)
    sends, inbox = (
        _company(packets[packets[end] >= 0], end, usual, window)
        for end, usual in [("sender", forecast.so_far.sends), ("receiver", forecast.so_far.gets)]
    )
    # Before the first real packet, all that is known is how any packets cluster.
    any_send, error = _mean(sends, packets["sender"], 1)
    own, spread = _mean(sends[packets["real"][sends.index]], packets["sender"], any_send)
    error, together = max(error, spread), max(inbox.mean() if len(inbox) else 1, 1)
    if own < any_send > 0:
        # A slot after a long gap is more likely real. An attack that weighs sends so has less
        # noise, as much as it has less signal.
        own, most = (math.sqrt(any_send * max(k, 0)) for k in (own, max(own, 0) + error))
        error = max(most - own, _RESOLVED)
    unit = math.sqrt(noticed / max(any_send, min(error, 1)) / together / window)
    return Clustering(Slope(own * unit, error * unit), together, window)


def _window(forecast: Forecast) -> float:
    observed, entering = forecast.prompt, forecast.so_far.entering
    model = model_of(observed)
    law = model.as_timed_pool()
    rounds = 1 / float(np.square(shares_of(law)).sum())
    if model.batch:  # a short run holds too few firings to time them by
        return rounds * model.batch / entering
    # The law took the sends that happened to be seen to bring their long-run share into the pools.
    usual = forecast.rates(_LONG_RUN)
    seen = observed.sent.count / observed.system.seen_sends / (observed.end - observed.start)
    assumed = usual.entering * seen / float(usual.sends[forecast.watched].sum())
    return rounds * law.period * forecast.stretch(assumed, entering)


def _company(packets: pd.DataFrame, end: str, usual: Floats, window: float) -> "pd.Series[float]":
    """Count the packets at the same `end` in each one's window, less those that chance gives."""
    times, users = packets["sent"].to_numpy() / window, packets[end].to_numpy()
    own = _overlaps(times, users)
    rest = usual.sum() - usual[users]
    chance = (_overlaps(times, 0 * users) - own) * usual[users] / np.where(rest > 0, rest, np.inf)
    return pd.Series(own - chance, packets.index)


def _overlaps(times: Floats, groups: Ints) -> Floats:
    """Sum max(1 - |t - u|, 0) for each of the ordered times t, over the times u of its group."""
    order = np.argsort(groups, kind="stable")
    # Gaps over 1 are all alike, and closing them keeps the sums small enough to be exact.
    gaps = np.diff(times[order], prepend=0).clip(0, 1)
    gaps[np.flatnonzero(np.diff(groups[order])) + 1] = 1
    places = gaps.cumsum()
    sums, at = np.append(0, places.cumsum()), np.arange(len(times))
    first, stop = places.searchsorted([places - 1, places + 1])
    distances = (2 * at - first - stop) * places + sums[first] + sums[stop] - 2 * sums[at]
    overlaps = np.empty(len(times))
    overlaps[order] = stop - first - distances
    return overlaps


def _mean(
    values: "pd.Series[float]", senders: "pd.Series[int]", prior: float
) -> tuple[float, float]:
    """Give a mean, in which the `prior` counts as one value, and its error between senders."""
    sums = values.groupby(senders[values.index]).agg(["sum", "size"])
    mean = float(sums["sum"].sum() + prior) / (len(values) + 1)
    error = np.linalg.norm(sums["sum"] - mean * sums["size"]) / (len(values) + 1)
    return mean, max(float(error), _RESOLVED)
