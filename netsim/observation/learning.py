"""What two logs show of the delays between them, with nothing known of the system."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np

from netsim.base.arrays import Bools, Floats
from netsim.network.topology import Layout
from netsim.observation.correlogram import CLEAR, Anchors, Filling, FittedLaw, Lags, Log
from netsim.observation.delay_law import Transit, by_messages, by_seconds
from netsim.observation.dependence import (
    SIGNIFICANT,
    Peak,
    on_other_days,
    peak_of_pairs,
    peaks_of_totals,
)
from netsim.observation.rivals import lead_over_rivals
from netsim.solvers.rounds import tally
from netsim.solvers.rounds.delays import DelayLaw, quantiles_of
from netsim.trace.sightings import Sightings

_FEWEST_ROWS, _MOST_ROWS = 100, 1_000_000
_FEW, _MOSTLY = 0.1, 0.75
_DRAWS = 200_000
_MATERIAL = 0.15  # the largest gap between two cdfs
_TIE = 0.02  # of a law's standard deviation
_STRETCH = 1.5  # exponential means so many times apart give that gap
_LIKELY = 7.81  # the chi-squared by which a law of three parameters may fit worse, at 95%
FILLING = 20  # sends before the first delivery, which show that the system began empty


@dataclass(frozen=True)
class Learnt:
    """The law that fits best, and what showed it.

    `pairs` show each message's own delay. `totals` show it only if messages do not hold each other
    up. The `filling` of an empty system shows it too, but not that the logs belong together.
    Deliveries `come_in_batches` if their counts vary far more than the sends'. A law `by_count`
    is in sends that follow, not in seconds.
    """

    fit: FittedLaw
    evidence: Literal["pairs", "totals", "filling"]
    come_in_batches: bool
    by_count: bool

    def confirms(self, stated: DelayLaw) -> bool:
        """Say whether a law is so near that the difference does not matter."""
        seconds = np.r_[self.fit.law.seconds, stated.seconds]
        return bool(np.abs(self.fit.law.cdf(seconds) - stated.cdf(seconds)).max() <= _MATERIAL)

    def contradicts(self, stated: DelayLaw) -> bool:
        """Say whether a law is wrong beyond chance, and by enough to matter."""
        law, correlogram = self.fit
        excess = correlogram.misfit(stated) - correlogram.misfit(law)
        return excess > CLEAR and not self.confirms(stated)

    def is_narrower_than(self, poll: float) -> bool:
        """Say whether the law clearly lacks the spread of a uniform wait for a `poll`."""
        return _STRETCH * self.fit.law.std < poll / math.sqrt(12)

    def is_moved(self, stated: DelayLaw) -> bool:
        """Say whether the law is the stated one, but for an offset between the clocks."""
        offset = self.fit.law.ppf(0.5) - stated.ppf(0.5)
        return self.confirms(DelayLaw(stated.seconds + offset, stated.levels))

    @cached_property
    def is_rough(self) -> bool:
        """Say whether another law fits about as well, though it differs by enough to matter."""
        return lead_over_rivals(self.fit, _MATERIAL) < _LIKELY

    @property
    def may_be_shared_timing(self) -> bool:
        """Say whether keeping the same hours would look alike: in totals, or on both sides of 0."""
        return self.evidence == "totals" or bool(self.fit.law.cdf(0) > _MATERIAL)

    def is_sharper_than(self, other: "Learnt") -> bool:
        """Say whether this law explains more of its pairs than the other, on its clock, does."""
        own, others = (fit.correlogram.explained_by(fit.law) for fit in (self.fit, other.fit))
        return own > others

    def in_seconds(self, sends: Floats, deliveries: Floats) -> DelayLaw:
        """Give what a law `by_count` comes to for the messages that were delivered."""
        delivered, counts = self._draws(deliveries)
        return DelayLaw.of_quantiles(
            quantiles_of(delivered - _sends_back(sends, delivered, counts))
        )

    def _draws(self, deliveries: Floats) -> tuple[Floats, Floats]:
        rng = np.random.default_rng(0)
        return rng.choice(deliveries, _DRAWS), self.fit.law.ppf(rng.random(_DRAWS))

    def transit(self, sends: Floats, deliveries: Floats, layout: Layout, tick: float) -> Transit:
        """Tabulate the law. Delays are drawn back from real deliveries, which keep any period."""
        delivered, delays = self._draws(deliveries)
        if self.by_count:
            sent = _sends_back(sends, delivered, delays)
            law = by_messages(sent, delivered, sends, len(sends))
            return Transit(law, 1.0, quantiles_of(delivered - sent, tick))
        sent = delivered - (tick * np.round(delays / tick) if tick else delays)
        law = by_seconds(sent, delivered, layout, tick)
        crowding = 0.0 if self.come_in_batches else None
        return Transit(law.model_copy(update={"crowding": crowding}), 1.0, self.fit.law.quantiles)


def differ(one: DelayLaw, other: DelayLaw, slack: float) -> bool:
    """Say whether two laws differ by enough to matter, though any delay may move by `slack`.

    Without some, two that let many messages out at once would differ over a rounding error.
    """
    slack += _TIE * one.std
    gaps = [a.levels - b.cdf(a.seconds + slack) for a, b in ((one, other), (other, one))]
    return bool(np.concatenate(gaps).max() > _MATERIAL)


def _sends_back(sends: Floats, times: Floats, counts: Floats) -> Floats:
    """Give the time of the send that was followed by about so many others until each time.

    Sends that share an instant do not follow each other, so a count ends between two instants.

    >>> _sends_back(np.array([1.0, 2, 3, 3, 3]), np.full(5, 3.0), np.arange(5.0)).tolist()
    [3.0, 2.0, 2.0, 2.0, 1.0]
    """
    until, steps = sends.searchsorted(times, "right"), counts.round().clip(0).astype(np.int64)
    so_far = (until - steps).clip(1)
    before, through = (sends.searchsorted(sends[so_far - 1], side) for side in ("left", "right"))
    is_earlier = (through - so_far > so_far - before) | ((through == until) & (steps > 0))
    sent: Floats = sends[(np.where(is_earlier, before, through) - 1).clip(0)]
    return sent


def fires_on_count(sends: Floats, deliveries: Floats, tick: float) -> bool:
    """Say whether deliveries come in batches, at gaps more regular in sends than in seconds."""
    instants = np.unique(deliveries[deliveries <= sends[-1]])
    if not 2 < len(instants) < 0.7 * len(deliveries) or period_of(deliveries, tick):
        return False
    seconds, counts = np.diff(instants), np.diff(sends.searchsorted(instants, "right"))
    return bool(counts.std() * seconds.mean() < 0.8 * seconds.std() * counts.mean())


def learn_delays(
    sends: Sightings,
    deliveries: Sightings,
    tick: float = 0.0,
    period: float | None = None,
    *,
    stated: DelayLaw | None = None,
    by_count: bool = False,
    poll: float = 0.0,
) -> Learnt | None:
    """Find and fit the delay law, if the logs show one.

    `tick` is the unit of their rounding, and `poll` the seconds between a client's fetches.
    """
    sent, delivered = (Log(*side.arrays()) for side in (sends, deliveries))
    period = period_of(delivered.time, tick) or period
    control = on_other_days(delivered, poll)
    if by_count:
        sent, delivered, control = (
            Log(sent.time.searchsorted(rows.time, "right").astype(float), rows.user)
            for rows in (sent, delivered, control)
        )
        tick, period = 1.0, period_of(delivered.time, 1.0)  # the batch, if it is constant
    rng = np.random.default_rng(0)
    sent, delivered, control = (_dithered(rows, tick, rng) for rows in (sent, delivered, control))
    if min(len(sent.time), len(delivered.time)) < _FEWEST_ROWS or not np.ptp(sent.time):
        return None
    ahead, behind = peaks_of_totals(sent.time, delivered.time, period)
    home = deliveries.names.get_indexer(sends.names)
    # Replies put a peak before lag 0 too, so it counts only if few users both send and receive.
    both = np.minimum(tally(sends)[home >= 0], tally(deliveries)[home[home >= 0]]).sum()
    totals = max(ahead, behind) if both < _FEW * sends.count else ahead
    starts_empty = sent.time.searchsorted(delivered.time[0]) > FILLING
    evidence: Literal["pairs", "totals", "filling"]
    if found := peak_of_pairs(sent, delivered, control, home, (ahead, behind), stated):
        evidence, (peak, anchors) = "pairs", found
    elif totals.score > SIGNIFICANT and not _keeps_step(sent.time, period):
        evidence, peak = "totals", totals
    elif starts_empty and (filling := _filling(sent.time, delivered.time)):
        evidence, peak = "filling", filling
    else:
        return None
    if not found:
        sent, delivered = (Log(rows.time, 0 * rows.user) for rows in (sent, delivered))
        anchors = Anchors(sent.time, sent.user, sent.user)

    low, high = peak.lag - 2 * peak.width, peak.lag + 5 * peak.width
    least = -tick if peak.lag >= 0 and not found else -math.inf
    starts_empty &= delivered.time[0] - sent.time[0] < high
    lags = Lags(sent, delivered, anchors, bool(starts_empty))
    if evidence == "filling":
        lags = Filling(sent.time, delivered.time)
    fit = lags.fit(max(low, least), high, least, tick, period)
    if fit is None or (evidence != "filling" and not fit.correlogram.supports(fit.law)):
        return None
    if not found and abs(fit.law.ppf(0.5)) < tick + peak.width / 100:
        return None  # instant replies, or sends that make a mix fire
    width = max(fit.law.std / 2, 2 * float(np.median(np.diff(sent.time))))
    sends_vary, deliveries_vary = (_dispersion(rows.time, width) for rows in (sent, delivered))
    return Learnt(fit, evidence, deliveries_vary > max(1.1 * sends_vary, 1.5), by_count)


def _dithered(rows: Log, tick: float, rng: np.random.Generator) -> Log:
    """Take the first rows, with rounded times spread over their tick."""
    time, user = rows.time[:_MOST_ROWS], rows.user[:_MOST_ROWS]
    time = time + tick * rng.random(len(time))
    order = time.argsort(kind="stable")
    return Log(time[order], user[order])


def period_of(deliveries: Floats, tick: float) -> float | None:
    """Give the time of which the gaps between deliveries are multiples, if there is one."""
    gaps = np.diff(np.unique(deliveries[:_MOST_ROWS]))
    if len(gaps) < _FEWEST_ROWS / 5 or (period := np.quantile(gaps, 0.02)) <= 2 * tick:
        return None
    multiples = np.rint(gaps / period)
    is_periodic = _is_whole(gaps / period).mean() >= _MOSTLY
    return float(gaps.sum() / multiples.sum()) if is_periodic else None


def _keeps_step(sends: Floats, period: float | None) -> bool:
    """Say whether sends favour some phase of the firings, as prompt replies do.

    The totals then peak at every whole period from a send, whatever the delays.
    """
    if not period:
        return False
    # Sends that come together are no more evidence of a phase than one.
    rounds = np.unique(sends // (2 * period), return_inverse=True)[1]
    turns = np.exp(2j * np.pi * (sends % period) / period)
    sums = np.bincount(rounds, turns.real) + 1j * np.bincount(rounds, turns.imag)
    return bool(2 * abs(sums.sum()) ** 2 > SIGNIFICANT**2 * (abs(sums) ** 2).sum())


def _is_whole(numbers: Floats) -> Bools:
    return np.abs(numbers - np.rint(numbers)) < 0.02


def _filling(sends: Floats, deliveries: Floats) -> Peak | None:
    """By Little's law, the k-th delivery follows the k-th send by about the mean delay."""
    count = min(len(sends), len(deliveries))
    low, lag, high = np.quantile(deliveries[:count] - sends[:count], [0.25, 0.5, 0.75])
    is_steady = 0 <= high - low < lag / 2 and deliveries[0] - sends[0] < lag / 2
    return Peak(0.0, lag, lag / 2) if is_steady else None


def _dispersion(times: Floats, width: float) -> float:
    """Give the variance of counts over their mean, from second differences, which drop trends."""
    bins, counts = np.unique(times // max(width, 1e-9), return_counts=True)

    def products(lag: int) -> int:
        place = bins.searchsorted(bins + lag).clip(max=len(bins) - 1)
        return int(counts @ (counts[place] * (bins[place] == bins + lag)))

    return (6 * products(0) - 8 * products(1) + 2 * products(2)) / (6 * len(times))
