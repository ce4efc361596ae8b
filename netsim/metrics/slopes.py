"""Two estimates of the constant c in z = c sqrt(t) r / sqrt(s d), the growth of a true pair.

Here t is the time watched, r the pair's rate of real messages, s the rate of all that the sender
is seen to send, and d the rate of all that the receiver is seen to get.
"""

import math
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.optimize import minimize_scalar
from scipy.special import log_ndtr, ndtri

from netsim.base.arrays import Floats, Ints
from netsim.metrics.forecast import ENDS, Forecast, Rates
from netsim.solvers.estimate import Estimate
from netsim.solvers.rounds import model_of
from netsim.solvers.rounds.model import shares_of

_MOST_CELLS = 1_000_000  # a sample this large leaves an error far under the extrapolation's own
_SUREST = 5.0  # a typical z-value past this is beyond all the unrelated pairs anyway
_RESOLVED = 0.01  # the least clustering that is told from none


class Slope(NamedTuple):
    """An estimate of c, and its standard error."""

    value: float = 0.0
    error: float = np.inf

    def plus(self, errors: float) -> float:
        """Give the value that lies so many standard errors higher."""
        return self.value + errors * self.error


def of_attack(estimate: Estimate, pairs: pd.DataFrame) -> Slope:
    """Regress an attack's z-values of true `pairs` on their `strength`, sqrt(t) r / sqrt(s d).

    This sees whatever the attack sees, but through all the noise of the traffic.
    """
    rows = estimate.senders.get_indexer(pd.Index(pairs["sender"]))
    columns = estimate.receivers.get_indexer(pd.Index(pairs["receiver"]))
    is_seen = np.minimum(rows, columns) >= 0
    x = pairs["strength"].to_numpy()[is_seen]
    if not (weight := float(x @ x)):
        return Slope()
    low, high = _z_values(estimate, rows[is_seen], columns[is_seen])

    def log_chances(slope: float) -> Floats:
        below, above = low - slope * x, high - slope * x
        # Each bracket is taken from its nearer tail, where the logarithms keep their precision.
        near, far = log_ndtr(np.minimum(above, -below)), log_ndtr(np.minimum(below, -above))
        chances: Floats = near + np.log1p(-np.exp(far - near))
        return chances

    unit = weight**-0.5  # the standard error, if every z were known exactly
    reach = _SUREST * np.sqrt(len(x))
    # The prior, a typical z of 1, decides where ties leave the likelihood flat.
    best = minimize_scalar(
        lambda c: c**2 / 2 / len(x) - log_chances(c * unit).sum(), bounds=(-reach, reach)
    ).x
    less, at, more = (log_chances((best + step) * unit) for step in (-1, 0, 1))
    information = max(float((2 * at - less - more).sum()), 0) + 1 / len(x)
    # White's standard error, and no less than the model's own.
    spread = max(float((((more - less) / 2) ** 2).sum()), information)
    return Slope(float(best * unit), unit * np.sqrt(spread) / information)


def _z_values(estimate: Estimate, rows: Ints, columns: Ints) -> tuple[Floats, Floats]:
    """Bracket true pairs' scores on the normal scale, by their ranks among unrelated senders.

    The receiver stays the same, since what its popularity gives away does not grow with time.
    """
    score, (height, width) = "z" if "z" in estimate.values else "evidence", estimate.shape
    others = np.arange(0, height, math.ceil(height / max(_MOST_CELLS / len(rows), 10)))[:, None]
    unrelated = ~np.isin(others * width + columns, rows * width + columns)
    unrelated &= estimate.receivers.get_indexer(estimate.senders)[others] != columns
    null, true = estimate.at(score, others, columns), estimate.at(score, rows, columns)
    below, up_to = ((unrelated & is_less).sum(axis=0) for is_less in (null < true, null <= true))
    places = unrelated.sum(axis=0) + 1
    return ndtri(below / places), ndtri((up_to + 1) / places)


def of_timing(forecast: Forecast, rates: Rates) -> tuple[Slope, float]:
    """Work c out from how the packets cluster. Also give how many reach an inbox together.

    A send and a delivery coincide within a window W, the inverse of the integral of the delay's
    density squared. A real packet has k of its sender's packets within its window, itself included
    and beyond what chance puts there; any send has k_s, and any delivery k_d of its inbox's.
    Then c = k / sqrt(k_s k_d W), which for Poisson traffic is 1 / sqrt(W).
    """
    run, packets, system = forecast.run, forecast.packets, forecast.observed.system
    if system.poll or not forecast.observed.sent.count:
        return Slope(), 1  # a polled message may take the place of padding, and show nothing
    law = model_of(forecast.observed).as_timed_pool()
    window = law.period / float(np.square(shares_of(law)).sum())
    if any(mix["threshold"] for mix in run.mixes.values()):  # it waits longer in thin traffic
        in_view = forecast.observed.sent.count / (forecast.observed.end - forecast.observed.start)
        window *= in_view / (rates.sends[forecast.watched].sum() * system.seen_sends)
    sends, inbox = (
        _company(packets[packets[end] >= 0], end, usual, window)
        for end, usual in zip(ENDS, forecast.so_far[1:], strict=True)
    )
    # Real packets cluster at least as much as any do, which is all that is known before the first.
    any_send, error = _mean(sends, packets["sender"], 1)
    own, spread = _mean(sends[packets["real"][sends.index]], packets["sender"], any_send)
    error, together = max(error, spread), max(inbox.mean() if len(inbox) else 1, 1)
    noise = max(any_send, min(error, 1)) * together
    unit = math.sqrt(system.seen_sends * system.seen_deliveries * system.arrival / noise / window)
    return Slope(own * unit, error * unit), together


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
