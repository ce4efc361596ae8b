"""The traffic to protect and the system that carries it, from wherever they were found."""

import copy
import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache
from typing import TYPE_CHECKING, Self

import numpy as np
import pandas as pd

from netsim.agents.cover import Dummies
from netsim.agents.mix_rules import Mix
from netsim.agents.replay import Replay
from netsim.clock import just_after
from netsim.experiments.dummy_design.pilot import SAMPLE, Pilot
from netsim.network.topology import Network
from netsim.simulation import Simulation
from netsim.solvers.dummies import Traffic
from netsim.solvers.dummies.traffic import within
from netsim.trace.system import Rounds
from netsim.trace.viewpoint import Observer

if TYPE_CHECKING:
    from netsim.experiments.scenario.scenario import Scenario

STAND_IN_CONTACTS = 10


@dataclass(frozen=True)
class Workload:
    """`traffic` over `duration` seconds, of which the observer has `watched` so many.

    `sends` has the `time` and `user` of the first messages, and `simulation(mix, dummies)` sets the
    traffic up again. `pilot` has been through the mix already, if there is one.
    """

    traffic: Traffic
    duration: float
    watched: float
    sends: pd.DataFrame
    network: Network
    simulation: Callable[[Mix | None, Dummies | None], Simulation]
    pilot: Pilot | None = None

    @classmethod
    def of_scenario(
        cls,
        scenario: "Scenario",
        start: float,
        end: float,
        progress: Callable[[float], None] | None,
    ) -> Self:
        """Take a scenario's traffic. A stretch that starts later is replayed from the pilot run."""

        def simulation(mix: Mix | None, dummies: Dummies | None) -> Simulation:
            changed = copy.copy(scenario)
            changed.mix = mix
            return changed.simulation(dummies=dummies)

        pilot = Pilot.of(scenario.simulation(), scenario.duration, end, progress=progress)
        if pilot.is_steady:
            start, end = 0, pilot.length(start, end)
        found = cls.of_pilot(pilot, start, end, scenario.network, scenario.seed, scenario.observer)
        opens, closes = scenario.observer.window(start + found.duration)
        found = replace(found, pilot=pilot, watched=closes - max(opens, start))
        return found if start else replace(found, simulation=simulation)

    @classmethod
    def of_pilot(
        cls,
        pilot: Pilot,
        start: float,
        end: float,
        network: Network,
        seed: int,
        observer: Observer | None = None,
    ) -> Self:
        """Take the real messages of a run, to be replayed."""
        traffic, length = pilot.traffic(start, end), pilot.length(start, end)
        first = [pd.DataFrame({"time": np.empty(0), "sender": np.empty(0, np.int32)})]
        for piece in pilot.pieces(start, end):
            first.append(piece.assign(sender=piece["sender"].cat.codes))
            if sum(map(len, first)) >= SAMPLE:
                break
        sends = pd.concat(first).rename(columns={"sender": "user"})
        always = observer and observer.model_copy(update={"start": 0.0, "end": None})
        replay = _replayer(lambda: pd.concat(pilot.pieces(start, end)), network, seed, always)
        return cls(traffic, length, length, sends, network, replay)

    @classmethod
    def of_logs(
        cls,
        sends: pd.DataFrame,
        deliveries: pd.DataFrame,
        start: float,
        end: float,
        network: Network,
    ) -> Self:
        """Take separate logs of sends and deliveries, to be replayed between made-up contacts."""
        traffic = Traffic.from_sightings(sends, deliveries, start, end)
        (sends, deliveries), length = within([sends, deliveries], start, end)
        replay = _replayer(lambda: stand_in(sends, deliveries), network, seed=0)
        return cls(traffic, just_after(length), length, sends.head(SAMPLE), network, replay)

    def delay(self, mix: Mix | None) -> Rounds:
        """Give the delay law of the pilot's mix, or else of this one."""
        length = min(self.duration, SAMPLE / self.traffic.total)
        return (self.pilot or Pilot(self.simulation(mix, None).run(length), math.inf)).delay()


def _replayer(
    log: Callable[[], pd.DataFrame], network: Network, seed: int, observer: Observer | None = None
) -> Callable[[Mix | None, Dummies | None], Simulation]:
    replay = cache(lambda: Replay(log()))

    def simulation(mix: Mix | None, dummies: Dummies | None) -> Simulation:
        sim = Simulation(mix, network, seed=seed, dummies=dummies, observer=observer)
        sim.add_traffic(replay())
        return sim

    return simulation


def stand_in(sends: pd.DataFrame, deliveries: pd.DataFrame) -> pd.DataFrame:
    """Give each send a receiver, so that everyone's totals are those of the logs.

    A sender's messages go in lots, the k-th with a share of about 1 / k. The lots are shuffled, and
    laid along the deliveries in order of receiver. Drawing a receiver for each message would give
    everyone the same profile, and leave the attacker nothing to find.
    """
    rng = np.random.default_rng(0)
    senders, names = pd.factorize(sends["user"])
    shares = 1 / np.arange(1, STAND_IN_CONTACTS + 1)
    lots = rng.choice(STAND_IN_CONTACTS, len(sends), p=shares / shares.sum())
    places = rng.random((len(names), STAND_IN_CONTACTS))[senders, lots].argsort(kind="stable")
    totals = deliveries["user"].value_counts().sort_index()
    along = places.argsort() * len(deliveries) // len(sends)
    receivers = totals.index[totals.to_numpy().cumsum().searchsorted(along, side="right")]
    return sends.rename(columns={"user": "sender"}).assign(receiver=receivers)
