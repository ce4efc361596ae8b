"""An accelerated test, for cover so heavy that the time asked for cannot be simulated.

Where cover drowns the real traffic, a pair's z-value goes with its rate of messages and with the
root of the time. So a short run with k times the real traffic shows what a run k squared times as
long would. The extra traffic is the users' own from later on, simulated without cover and folded
back in time.
"""

import math
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.optimize import brentq

from netsim import metrics
from netsim.agents.behaviour import Process, declared
from netsim.agents.user import User
from netsim.experiments.design.budget import PILOT_SHARE, affordable
from netsim.experiments.design.inboxes import time_by_balances, time_by_inboxes
from netsim.experiments.design.request import Requirement
from netsim.experiments.scenario.scenario import Scenario
from netsim.mixes.built_in import ContinuousMix
from netsim.simulation import Simulation
from netsim.solvers.rounds import tally
from netsim.trace.outlook import Outlook
from netsim.trace.run import Run
from netsim.trace.sightings import Sightings

_ROOM = 0.25  # the share of anyone's packets that the extra traffic may take
_BARE_SHARE = 0.04  # of the budget, since real messages may each cost a SimPy event


class Acceleration(NamedTuple):
    """A `run` that stands for one `gain` times as long.

    Habits too slow to show in it expose the senders by `limit`. `overhead` is the true system's.
    """

    run: Run
    gain: float = 1.0
    limit: float = math.inf
    overhead: float | None = None


def accelerate(
    scenario: Scenario, pilot: Run, span: float, longest: float, require: Requirement, packets: int
) -> Acceleration | None:
    """Run for `span` with as much folded traffic as is needed and fits, if there is any."""
    costs = metrics.summary(pilot)
    bare = _without_cover(scenario, pilot.seed, costs["latency_p50"], longest, packets)
    real, observed = bare.messages, pilot.observed.without_acks()
    if real.empty or not observed.sent.count:
        return None
    sends, send_cover = _rates(real["sender"], bare.until, observed.sent, pilot, "sender")
    gets, inbox_cover = _rates(real["receiver"], bare.until, observed.delivered, pilot, "receiver")
    # The users with the least cover decide, so the gain is no more than anyone's.
    of_sends, of_inbox = (sends / (sends + send_cover)).max(), (gets / (gets + inbox_cover)).max()
    windows = int(bare.until // span)

    def gain(k: float) -> float:
        by_noise = k**2 / (1 + of_sends * (k - 1)) / (1 + of_inbox * (k - 1))
        # From inside, one message on an unlucky route is enough, however loud the cover.
        return float(min(by_noise, k) if _is_inside(scenario) else by_noise)

    most, wanted = max(min(int(1 + _ROOM / of_sends), windows), 1), require.safe_for / span
    k = most if gain(most) <= wanted else math.ceil(brentq(lambda k: gain(k) - wanted, 1, most))
    sim = scenario.start(pilot.seed)
    written = real["sent"] - real["waited"]
    chosen = np.linspace(0, windows, k, endpoint=False).astype(int)[1:]
    # Replies are left to the users, who make them anew.
    extra = real.assign(time=written % span)[
        (written // span).isin(chosen) & real["reply_to"].isna()
    ]
    for (sender, _), own in extra.sort_values("time").groupby(["sender", "size"], observed=True):
        sim.add_user(str(sender), partial(_folded, messages=own))
    run = sim.run(span)
    return Acceleration(
        replace(run, outlook=Outlook(watched=run.outlook.watched)),  # which folding has overtaken
        gain(k),
        min(
            time_by_inboxes(bare, inbox_cover, require.exposed),
            _time_despite_loops(bare, pilot, require.exposed),
        ),
        costs["dummies"] / pilot.until / (len(real) / bare.until),
    )


def _time_despite_loops(bare: Run, pilot: Run, share: float) -> float:
    """Loops hide less the longer one watches, so folding cannot stand for that time."""
    needs = ["sender", "receiver", "kind", "sent", "delivered"]
    packets, seen = pd.concat(pilot.truth.packets(False, needs)), pilot.observed.without_acks()
    users = seen.sent.names.intersection(seen.delivered.names)
    is_real = packets["kind"] == "real"
    loops = packets[packets["kind"] == "loop"]
    if loops.empty or users.empty:
        return math.inf
    one_way = packets[~is_real & ~packets["kind"].isin(["loop", "ack"])]

    def rate(names: "pd.Series[str]") -> "pd.Series[float]":
        return names.astype("str").value_counts().reindex(users, fill_value=0) / pilot.until

    others = rate(one_way["sender"]) + rate(one_way["receiver"].where(one_way["delivered"] >= 0))
    # A message of several packets is a louder one.
    loudness = max(is_real.sum() / max(pilot.pair_counts["count"].sum(), 1), 1) ** 2
    spread = float(np.fmax((loops["delivered"] - loops["sent"]).std(), 1e-3))
    return time_by_balances(
        bare, rate(loops["sender"]) / loudness, others / loudness, spread, share
    )


def _is_inside(scenario: Scenario) -> bool:
    return bool(scenario.observer.corrupt or scenario.observer.links or scenario.has_taps)


def _without_cover(
    scenario: Scenario, seed: int, latency: float, longest: float, packets: int
) -> Run:
    """Simulate the users alone, behind a plain delay."""
    sim = Simulation(ContinuousMix(mean_delay=latency if latency > 0 else 1e-3), seed=seed)
    for name, script in scenario.simulation(seed).behaviours:
        if not declared(script).paced:
            sim.add_user(name, script)
    return sim.run(affordable(sim, longest, _BARE_SHARE * packets, PILOT_SHARE)[1])


def _rates(
    real: "pd.Series[str]", until: float, seen: Sightings, pilot: Run, side: str
) -> tuple["pd.Series[float]", "pd.Series[float]"]:
    """Give the watched users' rates of real messages, and of all else that they are seen with."""
    rates = real.astype("str").value_counts() / until
    if pilot.observed.system.partial:
        rates = rates[rates.index.isin(seen.names)]
    own = pilot.pair_counts.groupby(side)["count"].sum() / pilot.until
    others = pd.Series(tally(seen), seen.names) / (pilot.observed.end - pilot.observed.start)
    return rates, others.sub(own, fill_value=0).clip(lower=0).reindex(rates.index, fill_value=0)


def _folded(user: User, messages: pd.DataFrame) -> Process:
    receivers = messages["receiver"].astype("str").tolist()
    yield user.send_many(messages["time"], receivers, size=messages["size"].iloc[0])
