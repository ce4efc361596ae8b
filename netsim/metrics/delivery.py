"""What a system costs its users: latency, loss and dummy overhead."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from netsim.base.arrays import Floats, Ints
from netsim.base.plotting import draw
from netsim.errors import InputError
from netsim.trace.codes import (
    ACK,
    CONTROL,
    DELIVERED,
    IN_FLIGHT,
    INJECTED,
    KINDS,
    LOST,
    REAL,
    STATUSES,
)
from netsim.trace.run import Run

# The leading bits of a float are a logarithm: with 10 of its fraction, bins are under 0.1% wide.
_DROPPED_BITS = 52 - 10
_FIRST_BIN, _LAST_BIN = (np.array([1e-9, 1e12]).view(np.int64) >> _DROPPED_BITS).tolist()
_BINS = _LAST_BIN - _FIRST_BIN + 1
_IS_COVER = ~np.isin(range(len(KINDS)), [REAL, ACK, CONTROL, INJECTED])
_UNSEEN_TAIL = 0.01  # with more than this outlasting the run, it says too little of the mean


@dataclass(frozen=True, repr=False, eq=False)
class Latency:
    """The distribution of latency: the share of real messages `delivered` within `seconds`.

    The `mean` is NaN if more than 1% of messages take longer than the run can show.
    """

    seconds: Floats
    delivered: Floats
    mean: float

    def quantile(self, share: float) -> float:
        """Give the time within which this share arrives, or NaN if the run is too short to tell."""
        if not 0 <= share <= 1:
            raise InputError(f"share: should be from 0 to 1, as in 0.95, not {share!r}")
        place = self.delivered.searchsorted(share - 1e-12)
        return float(self.seconds[place]) if place < len(self.seconds) else math.nan

    def plot(self, ax: Any = None) -> Any:
        """Draw the share delivered within each time, as `plots.latency` does."""
        return draw("latency", self, ax)

    def __repr__(self) -> str:
        median, high = self.quantile(0.5), self.quantile(0.95)
        return f"Latency(mean={self.mean:.4g}, p50={median:.4g}, p95={high:.4g})"


def latency(run: Run) -> Latency:
    """Estimate how long real messages take, from being written to being delivered.

    The slowest messages are the likeliest to be in flight when the run ends, so leaving them out
    would flatter the system. The estimate of Kaplan and Meier (1958) keeps them for as long as
    they were watched: P(latency > t) is the product, over times s <= t, of
    1 - (delivered at age s) / (seen to reach age s). Quantiles are resolved to 0.1%.

    >>> import netsim
    >>> sim = netsim.Simulation(netsim.TimedMix(period=60), seed=1)
    >>> sim.add_user("alice", netsim.Poisson({"bob": 10}))
    >>> round(latency(sim.run(until="1 day")).quantile(0.95))
    57
    """
    return _Tally(run).latency()


def summary(run: Run) -> dict[str, float]:
    """Give the main costs of a run, from one pass over its messages.

    `messages` counts the real ones, and `dummies` the cover. `overhead` is dummies per real
    message. `loss` and `in_flight` are the shares of real messages that were lost, and that were
    still on their way at the end. The `latency_` figures are those of `latency`, in seconds.
    What the run cannot tell is NaN. With clients, messages count whole; `packets` then counts all
    that went on the wire, and `size_overhead` is its size over the messages', less 1. If no
    message was given a size, each counts as large as a packet.

    >>> import netsim
    >>> dummies = netsim.Dummies(senders={"alice": 5})
    >>> sim = netsim.Simulation(netsim.TimedMix(period=60), dummies=dummies, seed=1)
    >>> sim.add_user("alice", netsim.Poisson({"bob": 10}))
    >>> costs = summary(sim.run(until="1 day"))
    >>> round(costs["latency_mean"]), round(costs["overhead"], 1)
    (30, 0.5)
    """
    tally = _Tally(run)
    real, delays = float(tally.fates.sum()), tally.latency()
    per_message = 1 / real if real else math.nan
    return {
        "messages": real,
        "dummies": float(tally.dummies),
        "overhead": tally.dummies * per_message,
        "loss": tally.fates.item(LOST) * per_message,
        "in_flight": tally.fates.item(IN_FLIGHT) * per_message,
        "latency_mean": delays.mean,
        **{f"latency_p{percent}": delays.quantile(percent / 100) for percent in (50, 95, 99)},
        **(_wire_costs(run, tally.size, real) if run.gateways else {}),
    }


def _wire_costs(run: Run, useful: float, messages: float) -> dict[str, float]:
    count, size, packet = 0, 0.0, 1.0
    for piece in run.truth.packets(ordered=False, needs=["kind", "size"]):
        kinds, sizes = piece["kind"].cat.codes.to_numpy(), piece["size"].to_numpy()
        count += int(np.count_nonzero(kinds != INJECTED))
        size += float(sizes.sum(where=kinds != INJECTED))
        packet = float(sizes.max(where=kinds == REAL, initial=packet))
    useful *= packet if useful == messages else 1
    return {"packets": float(count), "size_overhead": size / useful - 1 if useful else math.nan}


class _Tally:
    """Counts of a run's messages by fate, and of the real ones by age."""

    def __init__(self, run: Run) -> None:
        self.fates, self.dummies = np.zeros(len(STATUSES), np.int64), 0
        self._delivered, self._waiting = np.zeros((2, _BINS), np.int64)
        self._total, self._longest = np.zeros((2, _BINS))
        self._oldest = self.size = 0.0
        for piece in run.truth.messages(ordered=False):
            self._add(piece, run.until)

    def _add(self, piece: pd.DataFrame, until: float) -> None:
        kinds = piece["kind"].cat.codes.to_numpy()
        is_real = kinds == REAL
        self.size += float(piece["size"].to_numpy().sum(where=is_real))
        status = piece["status"].cat.codes.to_numpy()
        self.dummies += int(np.count_nonzero(_IS_COVER.take(kinds)))
        has = {fate: is_real & (status == fate) for fate in range(len(STATUSES))}
        self.fates += [np.count_nonzero(rows) for rows in has.values()]

        sent, waited, delivered = (piece[key].to_numpy() for key in ("sent", "waited", "delivered"))
        took = (delivered - sent + waited)[has[DELIVERED]]
        bins = _bin(took)
        np.add.at(self._delivered, bins, 1)
        np.add.at(self._total, bins, took)
        np.maximum.at(self._longest, bins, took)

        ages = until - sent[has[IN_FLIGHT]] + waited[has[IN_FLIGHT]]
        np.add.at(self._waiting, _bin(ages), 1)
        self._oldest = ages.max(initial=self._oldest)

    def latency(self) -> Latency:
        used = np.flatnonzero(self._delivered)
        if not len(used):
            return Latency(np.empty(0), np.empty(0), math.nan)
        arrived = self._delivered[used]
        watched = self._delivered + self._waiting
        older = (watched.sum() - watched.cumsum())[used]
        slower = np.cumprod(older / (older + arrived))
        mean = -np.diff(slower, prepend=1) @ (self._total[used] / arrived)
        mean += slower[-1] * self._oldest
        is_known = slower[-1] <= _UNSEEN_TAIL
        return Latency(self._longest[used], 1 - slower, float(mean) if is_known else math.nan)


def _bin(seconds: Floats) -> Ints:
    bins: Ints = (seconds.view(np.int64) >> _DROPPED_BITS) - _FIRST_BIN
    return bins.clip(0, _BINS - 1)
