"""When each true pair will be exposed, if its z-value goes on growing as the root of time."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd
from scipy.special import ndtri

from netsim.base.arrays import Floats
from netsim.metrics.forecast import ENDS, Forecast, Rates
from netsim.metrics.slopes import Slope, of_timing
from netsim.solvers.exposure import FALSE_LINK_RATE

DRAWS = 400
_MOST_CELLS = 4_000_000  # draws times pairs
# The standard deviation of log(measured time / predicted time) that is left on random systems
# when c is known well. analysis/time_to_exposure.py checks the intervals.
_MODEL_ERROR = 0.35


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
    def by_timing(cls, forecast: Forecast, seconds: float) -> Self:
        """Take the traffic expected in the observer's first `seconds`."""
        rates = forecast.rates(seconds)
        receivers = int(np.count_nonzero(rates.gets * forecast.watched))
        return cls(forecast, true_pairs(forecast, rates), *of_timing(forecast, rates), receivers)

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
        starts = np.flatnonzero(np.diff(owner, prepend=-1))
        rate, noise = pairs["rate"].to_numpy(), pairs["noise"].to_numpy()
        burst = self.forecast.burst
        lead = rate[starts][owner] - rate
        is_main = np.isclose(lead, 0, atol=1e-9 * rate[starts][owner])
        slope, luck, model_error = self._draw(rng)
        error = luck * np.sqrt(burst * rate + (noise / slope) ** 2)  # of the rate, after one second
        strangers = np.maximum(self.receivers - np.bincount(owner), 1)
        best = ndtri(rng.random((len(slope), len(senders))) ** (1 / strangers))[:, owner]
        stands_out = self._passing(best, noise / slope, error, rate)
        first = rng.exponential(burst / rate, luck.shape)
        ready = np.where(is_main, np.maximum(stands_out, first), np.inf)
        main_error = np.maximum.reduceat(np.where(is_main, error, -np.inf), starts, axis=1)
        overtaken = ((error - main_error[:, owner]).clip(0) / np.where(is_main, np.inf, lead)) ** 2
        times = np.maximum(
            np.minimum.reduceat(ready, starts, axis=1),
            np.maximum.reduceat(overtaken, starts, axis=1),
        )
        times[:, pairs["is_obvious"].to_numpy()[starts]] = 0
        return pd.DataFrame(times * model_error, columns=senders)

    def linking_times(self, sender: str, receiver: str) -> Floats:
        """Draw when a pair's z-value passes the Benjamini-Hochberg cut."""
        rng, pairs = np.random.default_rng(0), self.pairs
        [place] = np.flatnonzero((pairs["sender"] == sender) & (pairs["receiver"] == receiver))
        strength = (pairs["rate"] / pairs["noise"]).to_numpy()
        ahead = (strength >= strength[place]).sum()
        cut = -ndtri(FALSE_LINK_RATE * ahead / (pairs["sender"].nunique() * self.receivers))
        slope, luck, model_error = self._draw(rng)
        rate, noise = pairs["rate"].iloc[place], pairs["noise"].iloc[place] / slope[:, 0]
        passes = self._passing(cut, noise, luck[:, place] * noise, rate)
        first = rng.exponential(self.forecast.burst / rate, len(slope))
        times: Floats = np.maximum(passes, first) * model_error[:, 0]
        return times

    def _passing(self, z: Floats, noise: Floats, error: Floats, rate: Floats) -> Floats:
        """Solve rate t + error sqrt(t) = the coincidences past their mean that a stranger has at z.

        Those are Poisson, so z noise sqrt(t) + (z^2 - 1) / 6 clusters, by Cornish and Fisher.
        """
        cluster = (3 * self.together - 1 / self.together) / 2  # E[m^3] / E[m^2], if geometric
        half, skew = (z * noise - error) / 2, cluster * np.maximum(z**2 - 1, 0) / 6
        times: Floats = ((half + np.sqrt(half**2 + rate * skew)) / rate) ** 2
        return times

    def _draw(self, rng: np.random.Generator) -> tuple[Floats, Floats, Floats]:
        """Give each draw's c, each pair's luck in it, and its factor for the model's own error."""
        draws = int(np.clip(_MOST_CELLS // len(self.pairs), DRAWS // 10, DRAWS))
        # A slope under 0 is noise, and must not make the bound any longer.
        slope = max(self.slope.value, 0) + self.slope.error * ndtri(
            (np.arange(draws) + 0.5) / draws
        )
        return (
            slope.clip(1e-6 * self.slope.error)[:, None],
            rng.standard_normal((draws, len(self.pairs))),
            rng.lognormal(0, np.hypot(_MODEL_ERROR, self.forecast.doubt), (draws, 1)),
        )


def true_pairs(forecast: Forecast, rates: Rates) -> pd.DataFrame:
    """List the watched relationships by sender, the main contact first.

    Each has its `rate` r, its `noise` sqrt(s d), and the `strength` that it had in this run.
    A blind guess names the receiver if it `is_obvious`.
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
        is_obvious=receiver == np.argmax(rates.gets * watched),
    )
    return pairs.sort_values(["sender", "rate"], ascending=[True, False], ignore_index=True)
