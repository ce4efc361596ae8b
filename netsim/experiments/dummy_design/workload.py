"""The traffic to protect and the system that carries it, from wherever they were found."""

import copy
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache, partial
from typing import Self

import numpy as np
import pandas as pd

from netsim.agents.behaviour import declared
from netsim.agents.cover import Dummies
from netsim.agents.replay import Replay
from netsim.base.arrays import Floats
from netsim.base.clock import just_after
from netsim.errors import InputError
from netsim.experiments.pilot.traffic import SAMPLE, Counted, Pilot, length_of, pilot_of
from netsim.experiments.scenario.scenario import Scenario
from netsim.mixes.rules import Mix
from netsim.network.topology import Network
from netsim.simulation import Simulation
from netsim.solvers.dummies import Traffic
from netsim.solvers.dummies.traffic import within
from netsim.trace.run import Run
from netsim.trace.viewpoint import Observer

STAND_IN_CONTACTS = 10
_OWN_COVER = ["loop", "drop", "mix-loop"]

SetUp = Callable[[Mix | None, Dummies | None], Simulation]


@dataclass(frozen=True)
class Workload:
    """`traffic` over `duration` seconds, of which the observer has `watched` so many.

    `sends` and `load` are samples of it, as a `Pilot` gives them, and `simulation(mix, dummies)`
    sets it up again. `extras` names what the system has that the error formula knows nothing of.
    """

    traffic: Traffic
    duration: float
    watched: float
    sends: Callable[[], pd.DataFrame]
    load: Floats
    simulation: SetUp
    extras: tuple[str, ...] = ()

    @classmethod
    def of_scenario(
        cls, scenario: Scenario, start: float, end: float, progress: Callable[[float], None] | None
    ) -> Self:
        """Take a scenario's traffic. A stretch that starts later is replayed from the pilot run."""

        def afresh(mix: Mix | None, dummies: Dummies | None) -> Simulation:
            changed = copy.copy(scenario)
            changed.mix = mix
            return changed.simulation(dummies=dummies)

        bare = scenario.simulation()
        _refuse_cover(
            {
                "constant-rate senders": any(declared(each).paced for _, each in bare.behaviours),
                "loops or drops": scenario.dummies.has_own_cover,
                "mixes that send loops": scenario.network.loops,
                "clients that send cover or acknowledgements": any(
                    each.cover_rate or each.acks or each.is_padded for each in scenario.clients
                ),
            }
        )
        pilot = pilot_of(bare, scenario.duration, end, progress)
        simulation: SetUp = afresh
        if start and isinstance(pilot, Counted):
            log = partial(_log, pilot, start, end)
            always = scenario.observer.model_copy(update={"start": 0.0, "end": None})
            simulation = _replayer(log, scenario.network, scenario.seed, always)
        found = cls._of_pilot(pilot, start, end, simulation, _extras(scenario))
        opens, closes = scenario.observer.window(start + found.duration)
        return replace(found, watched=closes - max(opens, start))

    @classmethod
    def of_run(cls, run: Run, start: float, end: float, network: Network) -> Self:
        """Take the real messages of a run, to be replayed."""
        kinds = (piece["kind"] for piece in run.truth.messages(ordered=False, needs=["kind"]))
        _refuse_cover({"loops or drops": any(kind.isin(_OWN_COVER).any() for kind in kinds)})
        pilot = Counted(run, run.until)
        replay = _replayer(partial(_log, pilot, start, end), network, run.seed)
        extras = ("clients",) * bool(run.gateways) + _losses(network)
        return cls._of_pilot(pilot, start, end, replay, extras)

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
        replay = _replayer(partial(stand_in, sends, deliveries), network, seed=0)
        first = sends.head(SAMPLE)
        load = np.sort(first["time"].to_numpy(float))
        return cls(
            traffic, just_after(length), length, lambda: first, load, replay, _losses(network)
        )

    @classmethod
    def _of_pilot(
        cls, pilot: Pilot, start: float, end: float, simulation: SetUp, extras: tuple[str, ...]
    ) -> Self:
        traffic, length = pilot.traffic(start, end), length_of(pilot, start, end)
        sends = partial(pilot.sends, start, end)
        extras += ("users who react to their mail",) * pilot.reacts
        return cls(traffic, length, length, sends, pilot.load(start, end), simulation, extras)


def _extras(scenario: Scenario) -> tuple[str, ...]:
    observer = scenario.observer
    found = {
        "what the observer misses": observer.users is not None or observer.miss,
        "the observer's clock errors": observer.jitter or observer.resolution,
        "that dummy rates are secret": not observer.knows_dummies,
        "what the observer sees inside the network": observer.corrupt or observer.links,
        "active adversaries": scenario.has_taps,
        "clients": scenario.clients,
    }
    return (*(extra for extra, is_there in found.items() if is_there), *_losses(scenario.network))


def _losses(network: Network) -> tuple[str, ...]:
    layout = network.layout()
    is_lossy = layout.outages or any(e.link.loss or e.link.buffer for e in layout.all_edges())
    return ("lost messages",) if is_lossy else ()


def _refuse_cover(cover: dict[str, object]) -> None:
    if found := [name for name, is_there in cover.items() if is_there]:
        raise InputError(
            f"this system already has {' and '.join(found)}, which the planner's formula cannot "
            "take into account. Search its rates by simulation with `netsim design`, or plan for "
            "the system without them"
        )


def _log(pilot: Counted, start: float, end: float) -> pd.DataFrame:
    return pd.concat(pilot.pieces(start, end))


def _replayer(
    log: Callable[[], pd.DataFrame], network: Network, seed: int, observer: Observer | None = None
) -> SetUp:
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
