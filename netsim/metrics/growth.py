"""When each true pair will be exposed, if its z-value goes on growing as the root of time."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Self

import numpy as np
import pandas as pd
from scipy.special import log_ndtr, ndtri

from netsim.base.arrays import Floats
from netsim.metrics.clustering import Clustering, clustering
from netsim.metrics.forecast import ENDS, Forecast, Rates
from netsim.metrics.slopes import Slope, of_timing
from netsim.solvers.exposure import FALSE_LINK_RATE

DRAWS = 400
_STEP, _MOST_STEPS = 1.5, 30  # by which a horizon grows, while rates change
_MOST_CELLS = 500_000  # draws times pairs
# The standard deviation of log(measured time / predicted time) that is left on random systems
# when c is known well. analysis/time_to_exposure.py checks the intervals.
_MODEL_ERROR = 0.35
_TIMETABLE_ERROR = 0.5  # more for timetables, whose evidence comes a session at a time
_FORMULA_ERROR = 0.1  # of the c that the clustering gives, on the same systems


@dataclass(frozen=True)
class Growth:
    """The `true_pairs` of a `forecast`, and the constant c of `slopes`.

    An attack chooses among so many `receivers`. `doubt` is the forecast's.
    """

    forecast: Forecast
    clusters: Clustering
    pairs: pd.DataFrame
    slope: Slope
    receivers: int
    doubt: float

    @classmethod
    def by_timing(cls, forecast: Forecast, sender: str | None = None) -> Self:
        """Take c from the deliveries and from the clustering, or if they disagree, the former."""
        clusters = clustering(forecast)
        slope = Slope()
        if not forecast.observed.system.poll:  # or a message may take the place of padding, unseen
            (value, error), slope = clusters.slope, of_timing(forecast.run)
            formula = Slope(value, math.hypot(error, _FORMULA_ERROR * value))
            if abs(slope.value - value) < 3 * math.hypot(slope.error, formula.error):
                slope = formula.pooled(slope)
        pairs = true_pairs(forecast, forecast.so_far, clusters.window)
        receivers = _receivers(forecast, forecast.so_far)
        return cls(forecast, clusters, pairs, slope, receivers, forecast.doubt(sender))

    def within(self, seconds: float) -> Self:
        """Change the traffic of the run for that expected in the observer's first `seconds`."""
        forecast, rates = self.forecast, self.forecast.rates(seconds)
        stretch = forecast.stretch(forecast.so_far.entering, rates.entering)
        pairs = true_pairs(forecast, rates, self.clusters.window * stretch)
        slope = self.slope.times(stretch**-0.5)
        return replace(self, pairs=pairs, slope=slope, receivers=_receivers(forecast, rates))

    def first_passages(self, draw: Callable[[Self], Floats]) -> Floats:
        """Draw the first time that is long enough at the mean rates up to that time.

        A mean over any longer would thin out a busy stretch with the quiet that follows it.
        """
        observed, settles = self.forecast.observed, self.forecast.settles
        span = observed.end - observed.start
        steps = int(np.clip(math.ceil(math.log(settles / span, _STEP)), 1, _MOST_STEPS))
        found = np.array(np.nan)
        for before, seconds in pairwise(np.geomspace(span, settles, steps + 1)):
            times = draw(self.within(seconds))
            if before > span:  # those that were too long a step ago passed at some time in it
                times = np.where(times < before, np.geomspace(before, seconds, len(times)), times)
            found = np.where(np.isnan(found) & (times <= seconds), times, found)
            if np.isnan(found).mean() < 0.025:  # the rest are past any interval
                break
        return np.where(np.isnan(found), times, found).clip(span)

    def times_of_share(self, share: float) -> Floats:
        """Draw when that share of the senders have their main contact named."""
        times: Floats = np.quantile(self.naming_times(), share, axis=1, method="inverted_cdf")
        return times

    def naming_times(self) -> pd.DataFrame:
        """Draw when each sender's main contact is named: a row for each draw.

        That takes a first message to it, a z-value above every stranger's, and an estimated rate
        above every other contact's. Traced messages need no z-value.
        """
        rng, pairs = np.random.default_rng(0), self.pairs
        owner, senders = pd.factorize(pairs["sender"])
        starts, rate = np.flatnonzero(np.diff(owner, prepend=-1)), pairs["rate"].to_numpy()
        lead = rate[starts][owner] - rate
        is_main = np.isclose(lead, 0, atol=1e-9 * rate[starts][owner])

        def named(stands_out: Floats, error: Floats) -> Floats:
            main = np.maximum.reduceat(np.where(is_main, error, -np.inf), starts, axis=1)
            overtaken = ((error - main[:, owner]).clip(0) / np.where(is_main, np.inf, lead)) ** 2
            times: Floats = np.maximum(
                np.minimum.reduceat(np.where(is_main, stands_out, np.inf), starts, axis=1),
                np.maximum.reduceat(overtaken, starts, axis=1),
            )
            return times

        noise, error, first, model_error = self._draw(rng, pairs)
        strangers = np.maximum(self.receivers - np.bincount(owner), 1)
        best = ndtri(rng.random((len(noise), len(senders))) ** (1 / strangers))[:, owner]
        times = named(np.maximum(self._passing(best, noise, error, rate), first), error)
        if self.forecast.traced:
            times = np.minimum(times, named(*self._traced(rng, rate, first)))
        times[:, pairs["is_obvious"].to_numpy()[starts]] = 0
        return pd.DataFrame(times * model_error, columns=senders)

    def linking_times(self, sender: str, receiver: str) -> Floats:
        """Draw when a pair's z-value passes the Benjamini-Hochberg cut."""
        pairs, strength = self.pairs, self.pairs["rate"] / self.pairs["noise"]
        pair = pairs[(pairs["sender"] == sender) & (pairs["receiver"] == receiver)]
        ahead = (strength >= strength[pair.index].item()).sum()
        cut = -ndtri(FALSE_LINK_RATE * ahead / (pairs["sender"].nunique() * self.receivers))
        rng, rate = np.random.default_rng(0), pair["rate"].to_numpy()
        noise, error, first, model_error = self._draw(rng, pair)
        times = np.maximum(self._passing(cut, noise, error, rate), first)
        if self.forecast.traced:
            times = np.minimum(times, self._traced(rng, rate, first)[0])
        return (times * model_error).ravel()

    def _traced(
        self, rng: np.random.Generator, rate: Floats, first: Floats
    ) -> tuple[Floats, Floats]:
        """Draw when corrupt mixes trace a first message, and the error in a rate of such ones."""
        luck, missed = rng.standard_normal(first.shape), 1 / self.forecast.traced - 1
        error = luck * np.sqrt((self.forecast.burst + missed) * rate)
        return first - log_ndtr(luck) * missed / rate, error

    def _passing(self, z: Floats, noise: Floats, error: Floats, rate: Floats) -> Floats:
        """Solve rate t + error sqrt(t) = the coincidences past their mean that a stranger has at z.

        Those are Poisson, so z noise sqrt(t) + (z^2 - 1) / 6 clusters, by Cornish and Fisher.
        """
        together = self.clusters.together
        cluster = (3 * together - 1 / together) / 2  # E[m^3] / E[m^2], if geometric
        half, skew = (z * noise - error) / 2, cluster * np.maximum(z**2 - 1, 0) / 6
        times: Floats = ((half + np.sqrt(half**2 + rate * skew)) / rate) ** 2
        return times

    def _draw(self, rng: np.random.Generator, pairs: pd.DataFrame) -> tuple[Floats, ...]:
        """Give a row for each draw of c, and a column for each pair.

        The tables are the noise in an estimate of the pair's rate after one second, the error that
        luck then makes of it, when its first message comes, and a factor for the model's own error.
        """
        draws = int(np.clip(_MOST_CELLS // len(pairs), DRAWS // 10, DRAWS))
        value, spread = self.slope
        normal = ndtri((np.arange(draws) + 0.5) / draws)  # evenly, so that a few draws do
        # A slope under 0 is noise, and must not make the bound any longer.
        slope = max(value, 0) + spread * normal
        noise = pairs["noise"].to_numpy() / slope.clip(1e-6 * spread)[:, None]
        (rate, begins), burst = pairs[["rate", "begins"]].to_numpy().T, self.forecast.burst
        sessions = _TIMETABLE_ERROR * math.sqrt(np.isfinite(begins).mean())
        model_error = math.hypot(_MODEL_ERROR, self.doubt, sessions)
        # A pair that happens to write more than usual also starts sooner.
        writing, timing = rng.standard_normal((2, *noise.shape))
        return (
            noise,
            writing * np.sqrt(burst * rate) + timing * noise,
            np.where(np.isnan(begins), -log_ndtr(writing) * burst / rate, begins),
            np.exp(model_error * rng.permutation(normal))[:, None],
        )


def _receivers(forecast: Forecast, rates: Rates) -> int:
    """Give their effective number, as some are likelier than others."""
    gets = rates.gets[forecast.watched]
    return round(float(gets.sum() ** 2 / (gets**2).sum()))


def true_pairs(forecast: Forecast, rates: Rates, window: float = math.inf) -> pd.DataFrame:
    """List the watched relationships by sender, the main contact first.

    Each has its `rate` r, its `noise` sqrt(s d), and the `strength` that it had in this run.
    A receiver `is_obvious` if it gets most of all packets.
    """
    run, observed, watched = forecast.run, forecast.observed, forecast.watched
    pairs = rates.pairs[watched[rates.pairs["sender"]] & watched[rates.pairs["receiver"]]]
    sender, receiver = (pairs[end].to_numpy() for end in ENDS)

    def noise(rates: Rates) -> Floats:
        sends, gets = (_despite_loops(each, forecast.loops, window) for each in rates[1:3])
        return np.sqrt(sends[sender] * gets[receiver])

    # Only messages that show at both ends tell anything. c allows for that, so r / noise stays.
    shown = forecast.noticed or 1
    seen = math.sqrt(observed.end - observed.start) / (run.until - observed.start)
    pairs = pairs.assign(
        sender=forecast.users[sender],
        receiver=forecast.users[receiver],
        rate=pairs["rate"] * shown,
        noise=noise(rates) * shown,
        strength=seen * pairs["count"] / noise(forecast.so_far),
        is_obvious=rates.gets[receiver] > rates.gets[watched].sum() / 2,
    )
    return pairs.sort_values(["sender", "rate"], ascending=[True, False], ignore_index=True)


def _despite_loops(gets: Floats, loops: Floats, window: float) -> Floats:
    """Give the rate that hides a delivery, where a user's own sends show when loops come back.

    That is the harmonic mean of the rate over time, with that of the loops taken to be gamma.
    """
    if window == math.inf or not loops.any():
        return gets
    others, steps = np.maximum(gets - loops, 1e-6 * gets)[:, None], np.geomspace(1e-8, 30, 40)
    others[others == 0] = 1  # nobody writes to these
    chances = np.exp(-steps - (loops * window)[:, None] * np.log1p(steps / others / window))
    rates: Floats = others[:, 0] / np.trapezoid(chances * steps, np.log(steps))
    return rates
