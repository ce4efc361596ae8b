"""How many messages the mixes hold."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from netsim.base.arrays import Floats, Ints
from netsim.base.ordering import groups
from netsim.errors import InputError
from netsim.trace.codes import MIX_DUMMY
from netsim.trace.run import Run

MAX_POINTS = 10_000


def occupancy(run: Run) -> pd.DataFrame:
    """Give for each mix the `messages` that entered, and the `mean` and `peak` number it held.

    The mean is over time, so by Little's law it is the arrival rate times the mean stay. A message
    that leaves the instant it arrives is never held: a threshold mix of 10 peaks at 9.

    >>> import netsim
    >>> sim = netsim.Simulation(netsim.ThresholdMix(threshold=10), seed=1)
    >>> sim.add_user("alice", netsim.Poisson({"bob": 100}))
    >>> occupancy(sim.run(until=1000)).loc["mix", ["mean", "peak"]].round(1).tolist()
    [4.5, 9.0]
    """
    count = len(run.mixes)
    entered, held_for, peak = np.zeros(count, np.int64), np.zeros(count), np.zeros(count, np.int64)
    leaving = [np.empty(0)] * count  # when those that each mix still holds will leave
    for mix, arrived, left in _stays(run):
        entered += np.bincount(mix, minlength=count)
        held_for += np.bincount(mix, left - arrived, count)
        for at, rows in groups(mix):
            departures = np.sort(np.append(leaving[at], left[rows]))
            gone = departures.searchsorted(arrived[rows], "right")
            held = len(leaving[at]) + np.arange(1, len(rows) + 1) - gone
            peak[at], leaving[at] = held.max(initial=peak[at]), departures[gone[-1] :]
    mean = held_for / run.until if run.until else np.nan
    mixes = pd.Index(list(run.mixes), name="mix")
    return pd.DataFrame({"messages": entered, "mean": mean, "peak": peak}, mixes)


def occupancy_over_time(run: Run, points: int = 200) -> pd.DataFrame:
    """Cut the run into `points` equal spans, and give the mean number that each mix held in each.

    Rows are labelled with the middle of their span, and columns with the mixes' names.

    >>> import netsim
    >>> sim = netsim.Simulation(netsim.ContinuousMix(mean_delay=0.1), seed=1)
    >>> sim.add_user("alice", netsim.Poisson({"bob": 100}))
    >>> occupancy_over_time(sim.run(until=1000), points=2)["mix"].round().to_dict()
    {250.0: 10.0, 750.0: 10.0}
    """
    if not isinstance(points, int) or not 1 <= points <= MAX_POINTS:
        raise InputError(f"points: should be a whole number from 1 to {MAX_POINTS:,}, not {points}")
    width, cells = run.until / points, len(run.mixes) * points
    changes, within = np.zeros((2, cells))
    for mix, arrived, left in _stays(run):
        for times, sign in [(arrived, 1), (left, -1)]:
            place = times / width
            span = np.minimum(place.astype(np.int64), points - 1)
            cell = mix * points + span
            changes += sign * np.bincount(cell, minlength=cells)
            within += sign * np.bincount(cell, place - span, cells)
    # What a mix holds at the end of a span, less the part of the span before each change.
    held = changes.reshape(-1, points).cumsum(axis=1) - within.reshape(-1, points)
    middles = pd.Index((np.arange(points) + 0.5) * width, name="time")
    return pd.DataFrame(held.T.clip(0), middles, pd.Index(list(run.mixes), name="mix"))


def _stays(run: Run) -> Iterator[tuple[Ints, Floats, Floats]]:
    """Give the mix, start and end of each stay. A mix's own dummies are never in its pool."""
    for piece in run.truth.hops():
        pooled = piece["kind"].cat.codes.to_numpy() != MIX_DUMMY
        mix = piece["mix"].cat.codes.to_numpy(np.int64)
        left = np.fmin(piece["left"].to_numpy(), run.until)
        yield mix[pooled], piece["arrived"].to_numpy()[pooled], left[pooled]
