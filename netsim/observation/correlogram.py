"""Estimate the delay law from two logs, by deconvolving their cross-correlogram.

Every delivery is a send plus a delay. So the deliveries at each lag from a send are, on average,
the sends at each lag from a send, convolved with the delay law, plus a constant background.
"""

from dataclasses import dataclass
from itertools import product
from typing import NamedTuple

import numpy as np
from scipy.linalg import toeplitz
from scipy.ndimage import uniform_filter1d
from scipy.optimize import least_squares, nnls
from scipy.special import gammainc, gammaincinv

from netsim.base.arrays import Floats, Ints
from netsim.solvers.rounds.delays import DelayLaw, levels

BINS = 48
CLEAR = 30  # a difference in chi-squared
MOST_POWER = 3  # to which a gamma law is raised, to lengthen its tail
_GROUPS = 16  # of sends, whose scatter gives the noise
_MOST_ANCHORS = 20_000
_MOST_ZOOMS = 8
_FINE = 8  # steps in a bin, of the fitted law and of the times of anchors


class Log(NamedTuple):
    """One log, in order of time."""

    time: Floats
    user: Ints


class Anchors(NamedTuple):
    """Sends from which lags are counted, each with the receiver to whom it may well have gone."""

    time: Floats
    sender: Ints
    receiver: Ints


@dataclass(frozen=True)
class Correlogram:
    """Counts that are, but for white noise of variance 1, `(a design + b others) @ masses`.

    `masses` are the law's between the `edges`, and a is the share of anchors that is delivered.
    `others` is the design without the anchor itself. It has a weight b of its own, since sends that
    come close together tend to share their receiver, and to be real.
    """

    edges: Floats
    counts: Floats
    design: Floats
    others: Floats

    def supports(self, law: DelayLaw) -> bool:
        """Say whether a law fits clearly better than no link at all, and explains most of it."""
        return self.explained_by(law) > CLEAR + 5 * max(self.misfit(law) - BINS, 0)

    def explained_by(self, law: DelayLaw) -> float:
        """Give the chi-squared by which a law fits better than no link at all."""
        return float(self.counts @ self.counts - self.misfit(law))

    def misfit(self, law: DelayLaw) -> float:
        """Give the chi-squared statistic of a law."""
        return float((self.residuals(np.diff(law.cdf(self.edges)))[0] ** 2).sum())

    def residuals(self, masses: Floats) -> tuple[Floats, float]:
        """Fit a and b. Gives what is left, and a."""
        expected = np.column_stack([self.design @ masses, self.others @ masses])
        gains = nnls(expected, self.counts)[0]
        return self.counts - expected @ gains, float(gains[0])

    def best_law(self, least: float, period: float | None) -> DelayLaw:
        """Fit a shifted gamma law above `least`, and correct the bins that differ clearly.

        It is raised to a power if it needs a longer tail, as a pool's does where traffic varies.
        With a `period`, its density is constant over each period, as that of a timed mix is.
        """
        low, width = self.edges[0], self.edges[1] - self.edges[0]
        stair = period / width if period and period > 2 * width else 0

        def cdf(guess: Floats, bins: Floats) -> Floats:
            mean, shape, power = np.exp(np.r_[guess, 0][1:4])
            since = (bins - guess[0]).clip(0)
            knots = np.arange(0, since[-1] + 2 * stair, stair) if stair else since
            below = gammainc(shape, shape * (knots / mean) ** (1 / power))
            return np.asarray(np.interp(since, knots, below) if stair else below)

        def residuals(guess: Floats) -> Floats:
            return self.residuals(np.diff(cdf(guess, np.arange(BINS + 1.0))))[0]

        def misfit(guess: Floats) -> float:
            return float((residuals(guess) ** 2).sum())

        first = max((least - low) / width, -BINS / 4)
        starts = product(np.arange(first + 0.01, BINS), np.log([0.5, 2, 5, 12]), np.log([1.01, 5]))
        start = min(map(np.array, starts), key=misfit)
        bounds = [first, np.log(0.1), 0], [BINS + 1, np.log(BINS), np.log(100)]
        plain = least_squares(residuals, start, bounds=bounds, max_nfev=40)
        bounds = [*bounds[0], 0], [*bounds[1], np.log(MOST_POWER)]
        # The misfit has a kink wherever the law begins at an edge, so the search begins afresh.
        nearby = np.array(list(product([-0.3, 0, 0.3], np.log([1, 2]), [0], np.log([1.2, 2]))))
        start = min((np.r_[plain.x, 0] + nearby).clip(*bounds), key=misfit)
        tailed = least_squares(residuals, start, bounds=bounds, max_nfev=40)
        # A slow swell of the background looks like a tail too, so it must be clear.
        guess = tailed.x if misfit(plain.x) - misfit(tailed.x) > CLEAR else plain.x
        mean, shape, power = np.exp(np.r_[guess, 0][1:4])
        last = guess[0] + stair + mean * (gammaincinv(shape, 1 - 1e-5) / shape) ** power
        steps = np.arange(np.floor(min(guess[0], 0)), max(last, BINS) + 1 / _FINE, 1 / _FINE)
        masses = np.diff(cdf(guess, steps))

        left, gain = self.residuals(coarse := np.diff(cdf(guess, np.arange(BINS + 1.0))))
        precision = (self.design**2).sum(axis=0) + 1e-200
        scores = left @ self.design / np.sqrt(precision)
        if gain and np.abs(scores).max() > 4.5:
            clear = np.abs(scores) > 2.5
            change = np.linalg.lstsq(self.design[:, clear], left)[0] / gain
            for place, mass in zip(np.flatnonzero(clear), coarse[clear] + change, strict=True):
                masses[np.floor(steps[:-1]) == place] = max(mass, 0) / _FINE
        masses[-1] += 1e-200
        law = DelayLaw.of_bins(low + width * steps, masses)
        return DelayLaw.of_quantiles(law.ppf(np.clip(levels(), 1e-5, 1 - 1e-5)).tolist())


class Lags:
    """Counts rows at lags from the anchors. If the system `starts_empty`, its filling counts."""

    def __init__(self, sent: Log, delivered: Log, anchors: Anchors, starts_empty: bool) -> None:
        self._anchors, self._starts_empty = anchors, starts_empty
        self._sent, self._delivered = sent.time[[0, -1]], delivered.time[[0, -1]]
        # Each user gets a stretch of the time axis, so that one search serves them all.
        self._stride = 4 * float(np.ptp([self._sent, self._delivered])) + 1
        self._sends = self._keyed(sent, anchors.sender)
        self._deliveries = self._keyed(delivered, anchors.receiver)
        self._everyone = delivered.time
        # What a receiver gets of any message that a send pushes out of a pool is not that send.
        popularity = np.bincount(delivered.user) / len(delivered.user)
        self._popularity = popularity[anchors.receiver] * (len(popularity) > 1)

    def _keyed(self, rows: Log, users: Ints) -> tuple[Floats, Floats]:
        """Give the rows of these users on the one axis, and where each anchor lies on it."""
        distinct, place = np.unique(users, return_inverse=True)
        kept = np.isin(rows.user, distinct)
        keys = rows.time[kept] + self._stride * distinct.searchsorted(rows.user[kept])
        return np.sort(keys), self._anchors.time + self._stride * place

    def fit(
        self, low: float, high: float, least: float, finest: float, period: float | None
    ) -> "FittedLaw | None":
        """Start from this window of lags, and move it until it frames the law."""
        found = None
        for _ in range(_MOST_ZOOMS):
            if (correlogram := self.between(low, high)) is None:
                break
            found = FittedLaw(correlogram.best_law(least, period), correlogram)
            first, last = found.law.ppf([0.002, 0.98])
            span = np.clip(last - first, max((high - low) / 12, 4 * finest), high - low)
            wanted = max(first - 0.7 * span, least), first + 2.3 * span
            if max(abs(wanted[0] - low), abs(wanted[1] - high)) < 0.2 * (high - low):
                break
            low, high = wanted
        return found

    def between(self, low: float, high: float) -> Correlogram | None:
        """Give the correlogram of a window of lags, unless the logs are too short for it."""
        time, span = self._anchors.time, high - low
        whole = (time + high <= self._delivered[1]) & (time + span <= self._sent[1])
        if not self._starts_empty:
            whole &= (time + low >= self._delivered[0]) & (time - span >= self._sent[0])
        # Anchors that nearly coincide are merged, so that dense traffic costs no more than sparse.
        own, other = (anchors[whole] for _, anchors in (self._sends, self._deliveries))
        order = np.lexsort((own, np.floor((other - own) / self._stride + 0.5)))
        own, other, step = own[order], other[order], span / BINS / _FINE
        is_new = np.diff(own // step, prepend=np.nan) != 0
        merged = np.cumsum(is_new | (np.abs(np.diff(other, prepend=np.nan)) > 2 * step)) - 1
        weight = np.bincount(merged)[:_MOST_ANCHORS]
        if len(weight) < _GROUPS:
            return None
        own, other, time, popularity = (
            np.bincount(merged, column)[:_MOST_ANCHORS] / weight
            for column in (own, other, time[whole][order], self._popularity[whole][order])
        )

        edges = np.linspace(low, high, BINS + 1)
        sends = _around(self._sends[0], own, (np.arange(-BINS, BINS) + 0.5) * span / BINS)
        deliveries = _around(self._deliveries[0], other, edges)
        if popularity.any():
            deliveries -= popularity * _around(self._everyone, time, edges)
        # Bursts are noisy. Weights that depend only on the sends leave the equation true.
        shares = np.zeros((len(weight), _GROUPS))
        group = np.arange(len(weight)) * 4 * _GROUPS // len(weight) % _GROUPS
        shares[np.arange(len(weight)), group] = weight / sends.sum(axis=0).clip(1)
        lag = np.subtract.outer(np.arange(BINS), np.arange(BINS)) + BINS - 1
        return _whitened(edges, (deliveries @ shares).T, (sends @ shares).T[:, lag], shares.sum())


class Filling(Lags):
    """Counts rows from the first send into an empty system, whose deliveries rise as the cdf."""

    def __init__(self, sent: Floats, delivered: Floats) -> None:
        self._sent, self._delivered = sent, delivered

    def between(self, low: float, high: float) -> Correlogram | None:
        sent, delivered, width = self._sent, self._delivered, (high - low) / BINS
        bins = min(int((min(sent[-1], delivered[-1] - low) - sent[0]) / width), _GROUPS * BINS)
        if bins < BINS / 2:
            return None
        times = sent[0] + width * np.arange(bins + 1)
        counts = np.diff(delivered.searchsorted(times + low))
        design = toeplitz(np.diff(sent.searchsorted(times - width / 2)), np.zeros(BINS))
        noise = np.sqrt(uniform_filter1d(counts, 5, output=float) + 1)
        edges = np.linspace(low, high, BINS + 1)
        return Correlogram(edges, counts / noise, design / noise[:, None], 0 * design)


class FittedLaw(NamedTuple):
    """A `law`, and the correlogram that it was fitted to."""

    law: DelayLaw
    correlogram: Correlogram


def _around(keys: Floats, anchors: Floats, edges: Floats) -> Floats:
    """Count the keys between each two edges (rows) from each anchor (columns)."""
    return np.diff([keys.searchsorted(anchors + edge) for edge in edges], axis=0).astype(float)


def _whitened(edges: Floats, counts: Floats, designs: Floats, itself: float) -> Correlogram:
    """Add up the groups. The noise has the sends' autocorrelation, of which `itself` is white."""
    design = designs.sum(axis=0)
    values, vectors = np.linalg.eigh(design + design.T)
    whiten = vectors.T / np.sqrt(values.clip(itself / 2))[:, None]
    constant = whiten.sum(axis=1)
    whiten -= np.outer(constant, constant @ whiten) / (constant @ constant)
    masses = np.linalg.lstsq(whiten @ design, whiten @ counts.sum(axis=0), rcond=1e-6)[0]
    scatter = (((counts - designs @ masses) @ whiten.T) ** 2).sum() / (BINS - 1)
    whiten /= np.sqrt(max(scatter * _GROUPS / (_GROUPS - 1), 1e-9))
    return Correlogram(
        edges,
        whiten @ counts.sum(axis=0),
        whiten @ design,
        whiten @ (design - itself * np.eye(BINS)),
    )
