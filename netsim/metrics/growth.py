"""When each true pair will be exposed, if its z-value goes on growing as the root of time."""

import math
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd
from scipy.special import log_ndtr, ndtri

from netsim.base.arrays import Floats
from netsim.metrics.clustering import clustering
from netsim.metrics.forecast import ENDS, Forecast, Rates
from netsim.metrics.slopes import Slope, of_timing
from netsim.solvers.exposure import FALSE_LINK_RATE

DRAWS = 400
_MOST_CELLS = 2_000_000  # draws times pairs
# The standard deviation of log(measured time / predicted time) that is left on random systems
# when c is known well. analysis/time_to_exposure.py checks the intervals.
_MODEL_ERROR = 0.35
_FORMULA_ERROR = 0.1  # of the c that the clustering gives, on the same systems


@dataclass(frozen=True)
class Growth:
    """The `true_pairs` of a `forecast`, and the constant c of `slopes`.

    Packets reach an inbox so many `together`, and an attack chooses among so many `receivers`.
    """

    forecast: Forecast
    pairs: pd.DataFrame
    slope: Slope
    together: float
    receivers: int

    @classmethod
    def by_timing(cls, forecast: Forecast) -> Self:
        """Take c from the deliveries and from the clustering, or if they disagree, the former."""
        pairs, gets = true_pairs(forecast, forecast.so_far), forecast.so_far.gets[forecast.watched]
        receivers = round(gets.sum() ** 2 / (gets**2).sum())  # in effect, as some are likelier
        if forecast.observed.system.poll:  # a message may take the place of padding, unseen
            return cls(forecast, pairs, Slope(), 1, receivers)
        ((value, error), together), measured = clustering(forecast), of_timing(forecast.run)
        formula = Slope(value, math.hypot(error, _FORMULA_ERROR * value))
        agree = abs(measured.value - value) < 3 * math.hypot(measured.error, formula.error)
        return cls(
            forecast, pairs, formula.pooled(measured) if agree else measured, together, receivers
        )

    def within(self, seconds: float) -> Self:
        """Change the traffic of the run for that expected in the observer's first `seconds`."""
        forecast, rates = self.forecast, self.forecast.rates(seconds)
        stretch = forecast.stretch(forecast.so_far.entering, rates.entering)
        slope = self.slope.times(stretch**-0.5)
        return replace(self, pairs=true_pairs(forecast, rates), slope=slope)

    def times_of_share(self, share: float) -> Floats:
        """Draw when that share of the senders have their main contact named."""
        times: Floats = np.quantile(self.naming_times(), share, axis=1, method="inverted_cdf")
        return times

    def naming_times(self) -> pd.DataFrame:
        """Draw when each sender's main contact is named: a row for each draw.

        That takes a first message to it, a z-value above every stranger's, and an estimated rate
        above every other contact's.
        """
        rng, pairs = np.random.default_rng(0), self.pairs
        owner, senders = pd.factorize(pairs["sender"])
        starts, rate = np.flatnonzero(np.diff(owner, prepend=-1)), pairs["rate"].to_numpy()
        lead = rate[starts][owner] - rate
        is_main = np.isclose(lead, 0, atol=1e-9 * rate[starts][owner])
        noise, error, first, model_error = self._draw(rng, pairs)
        strangers = np.maximum(self.receivers - np.bincount(owner), 1)
        best = ndtri(rng.random((len(noise), len(senders))) ** (1 / strangers))[:, owner]
        stands_out = np.maximum(self._passing(best, noise, error, rate), first)
        main_error = np.maximum.reduceat(np.where(is_main, error, -np.inf), starts, axis=1)
        overtaken = ((error - main_error[:, owner]).clip(0) / np.where(is_main, np.inf, lead)) ** 2
        times = np.maximum(
            np.minimum.reduceat(np.where(is_main, stands_out, np.inf), starts, axis=1),
            np.maximum.reduceat(overtaken, starts, axis=1),
        )
        times[:, pairs["is_obvious"].to_numpy()[starts]] = 0
        return pd.DataFrame(times * model_error, columns=senders)

    def linking_times(self, sender: str, receiver: str) -> Floats:
        """Draw when a pair's z-value passes the Benjamini-Hochberg cut."""
        pairs, strength = self.pairs, self.pairs["rate"] / self.pairs["noise"]
        pair = pairs[(pairs["sender"] == sender) & (pairs["receiver"] == receiver)]
        ahead = (strength >= strength[pair.index].item()).sum()
        cut = -ndtri(FALSE_LINK_RATE * ahead / (pairs["sender"].nunique() * self.receivers))
        noise, error, first, model_error = self._draw(np.random.default_rng(0), pair)
        passes = self._passing(cut, noise, error, pair["rate"].to_numpy())
        return (np.maximum(passes, first) * model_error).ravel()

    def _passing(self, z: Floats, noise: Floats, error: Floats, rate: Floats) -> Floats:
        """Solve rate t + error sqrt(t) = the coincidences past their mean that a stranger has at z.

        Those are Poisson, so z noise sqrt(t) + (z^2 - 1) / 6 clusters, by Cornish and Fisher.
        """
        cluster = (3 * self.together - 1 / self.together) / 2  # E[m^3] / E[m^2], if geometric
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
        # A slope under 0 is noise, and must not make the bound any longer.
        slope = max(value, 0) + spread * ndtri((np.arange(draws) + 0.5) / draws)
        noise = pairs["noise"].to_numpy() / slope.clip(1e-6 * spread)[:, None]
        (rate, begins), burst = pairs[["rate", "begins"]].to_numpy().T, self.forecast.burst
        # A pair that happens to write more than usual also starts sooner.
        writing, timing = rng.standard_normal((2, *noise.shape))
        return (
            noise,
            writing * np.sqrt(burst * rate) + timing * noise,
            np.where(np.isnan(begins), -log_ndtr(writing) * burst / rate, begins),
            rng.lognormal(0, math.hypot(_MODEL_ERROR, self.forecast.doubt), (draws, 1)),
        )


def true_pairs(forecast: Forecast, rates: Rates) -> pd.DataFrame:
    """List the watched relationships by sender, the main contact first.

    Each has its `rate` r, its `noise` sqrt(s d), and the `strength` that it had in this run.
    A receiver `is_obvious` if it gets most of all packets.
    """
    run, observed, watched = forecast.run, forecast.observed, forecast.watched
    pairs = rates.pairs[watched[rates.pairs["sender"]] & watched[rates.pairs["receiver"]]]
    sender, receiver = (pairs[end].to_numpy() for end in ENDS)
    noise, so_far = (
        np.sqrt(each.sends[sender] * each.gets[receiver]) for each in (rates, forecast.so_far)
    )
    pairs = pairs.assign(
        sender=forecast.users[sender],
        receiver=forecast.users[receiver],
        noise=noise,
        strength=np.sqrt(observed.end - observed.start) * pairs["count"] / run.until / so_far,
        is_obvious=rates.gets[receiver] > rates.gets[watched].sum() / 2,
    )
    return pairs.sort_values(["sender", "rate"], ascending=[True, False], ignore_index=True)
