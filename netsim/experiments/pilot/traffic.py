"""The real traffic of a simulation: as configured, or as counted in a run without dummies."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import chain
from typing import Any

import numpy as np
import pandas as pd

from netsim.agents.behaviour import Behaviour, declared
from netsim.base.arrays import Floats
from netsim.base.clock import just_after
from netsim.errors import InputError
from netsim.mixes.built_in import TimedMix
from netsim.simulation import Simulation
from netsim.solvers.dummies import Traffic
from netsim.trace.run import Run

SAMPLE = 500_000  # messages from which the delay law and the formula's conditions are measured
SAMPLED_USERS = 200


@dataclass(frozen=True)
class Counted:
    """The traffic of a run's first `duration` seconds. Each method looks at [start, end)."""

    run: Run
    duration: float

    @property
    def reacts(self) -> bool:
        """Whether some user's sending may follow from their mail."""
        return self.run.outlook.reacts

    def pieces(self, start: float, end: float, ordered: bool = True) -> Iterator[pd.DataFrame]:
        """Give the real messages: `time`, `sender` and `receiver`."""
        for piece in self.run.truth.messages(ordered):
            wanted = (piece["kind"] == "real") & piece["sent"].between(start, end, "left")
            if wanted.any():
                rows = piece.loc[wanted, ["sent", "sender", "receiver"]]
                yield rows.rename(columns={"sent": "time"})

    def traffic(self, start: float, end: float) -> Traffic:
        """Give the mean rates, except for senders whose rates are all configured."""
        run, length = self.run, length_of(self, start, end)
        counts = run.pair_counts if start <= 0 and end >= run.until else run.count_pairs(start, end)
        counted = counts[~counts["sender"].isin(run.rates["sender"])]
        counted = counted.assign(rate=counted["count"] / length)
        return _traffic(
            pd.concat([run.rates, counted]), f"from {start:g} s to {start + length:g} s"
        )

    def sends(self, start: float, end: float) -> pd.DataFrame:
        """Give the `time` of the first real messages, and numbers for `user` and `receiver`."""
        parts: list[Any] = [(np.empty(0), np.empty(0, int), np.empty(0, int))]
        for piece in self.pieces(start, end):
            parts.append((piece["time"], piece["sender"].cat.codes, piece["receiver"].cat.codes))
            if sum(len(part[0]) for part in parts) >= SAMPLE:
                break
        columns = map(np.concatenate, zip(*parts, strict=True))
        return pd.DataFrame(dict(zip(("time", "user", "receiver"), columns, strict=True)))

    def load(self, start: float, end: float) -> Floats:
        """Give times at which the mix gets a message."""
        return self.sends(start, end)["time"].to_numpy()


@dataclass(frozen=True)
class Configured:
    """Traffic whose `behaviours` all state their rates, so that there is no need to run them."""

    behaviours: list[tuple[str, Behaviour]]
    duration: float
    reacts = False

    def traffic(self, start: float, end: float) -> Traffic:
        length_of(self, start, end)
        names, each = [name for name, _ in self.behaviours], [b for _, b in self.behaviours]
        pairs = {
            "sender": pd.Index(names, dtype="str").repeat([len(one.contacts) for one in each]),
            "receiver": list(chain.from_iterable(one.contacts for one in each)),
            "rate": np.concatenate([[], *(one.rates for one in each if one.rates is not None)]),
        }
        return _traffic(pd.DataFrame(pairs), "at these rates")

    def sends(self, start: float, end: float) -> pd.DataFrame:
        """Run a few of the senders, for long enough that their habits show."""
        active = np.flatnonzero(self._totals)
        length = length_of(self, start, end)
        fit = min(SAMPLED_USERS, math.ceil(len(active) * SAMPLE / (self._totals.sum() * length)))
        few = active[:: max(1, len(active) // fit)]
        length = min(length, SAMPLE / self._totals[few].sum())
        sim = Simulation(TimedMix(period=length), seed=0)
        for place in few:
            sim.add_user(*self.behaviours[place])
        return Counted(sim.run(length), length).sends(0, length)

    def load(self, start: float, end: float) -> Floats:
        total = self._totals.sum()
        count = math.ceil(min(SAMPLE, total * length_of(self, start, end)))
        return np.random.default_rng(0).exponential(1 / total, count).cumsum()

    @cached_property
    def _totals(self) -> Floats:
        return np.array([np.sum(b.rates) for _, b in self.behaviours if b.rates is not None])


Pilot = Counted | Configured


def pilot_of(
    sim: Simulation,
    duration: float | None,
    until: float = math.inf,
    progress: Callable[[float], None] | None = None,
) -> Pilot:
    """Find the traffic of a new simulation, running it only if need be, at most `until` then."""
    if duration is None:
        run = sim.run(progress=progress)
        pieces = Counted(run, run.until).pieces(0, math.inf, ordered=False)
        return Counted(run, just_after(max(piece["time"].max() for piece in pieces)))
    stated = [(name, declared(script)) for name, script in sim.behaviours]
    if all(each.rates is not None and not each.reads_inbox for _, each in stated):
        return Configured(stated, duration)
    return Counted(run := sim.run(min(duration, until), progress=progress), run.until)


def length_of(pilot: Pilot, start: float, end: float) -> float:
    """Give the seconds of traffic in [start, end)."""
    end = min(end, pilot.duration)
    if not end - start > 1e-9:
        stretch = f"between {start:g} s and {round(end, 9):g} s"
        raise InputError(f"no time is left to take rates from, {stretch}")
    return end - start


def _traffic(pairs: pd.DataFrame, when: str) -> Traffic:
    traffic = Traffic.from_pairs(pairs)
    if not traffic.total:
        raise InputError(f"no real message is sent {when}, so there is nothing for dummies to hide")
    return traffic
