"""One run of a design search: what a setting costs, and how long it stays safe."""

import math
from pathlib import Path
from typing import Any

from netsim import metrics
from netsim.agents.behaviour import declared
from netsim.errors import InputError
from netsim.experiments.design.budget import PILOT_SHARE, affordable
from netsim.experiments.design.folding import Acceleration, accelerate
from netsim.experiments.design.request import Requirement
from netsim.experiments.scenario.scenario import Scenario
from netsim.experiments.sweeps.scenarios import Attacks, Kinds, as_text, load_in_worker
from netsim.metrics.exposure_time import TimeToExposure, of_share
from netsim.metrics.timeline import Timeline
from netsim.solvers.exposure import measure_exposure

_CYCLES = 5  # of clients going online and off, which a run must span to speak for a longer one
_SLOWEST = 1.25  # times the true latency, which folded traffic may cause


def trial(
    scenario: Path,
    fixed: dict[str, Any],
    changes: dict[str, Any],
    methods: Attacks,
    plugins: list[Path],
    kinds: Kinds,
    require: dict[str, Any],
    packets: int,
    seed: int,
) -> dict[str, Any]:
    """Do `measure` on a worker."""
    loaded = load_in_worker(scenario, fixed | changes, plugins, kinds)
    return measure(loaded, Requirement(**require), methods, packets, seed)


def measure(
    scenario: Scenario, require: Requirement, methods: Attacks, packets: int, seed: int
) -> dict[str, Any]:
    """Simulate about `packets` at most, and attack. The quickest of the methods counts.

    `simulated` seconds stand for `watched` seconds, after which the share `exposed` is named.
    """
    sim = scenario.start(seed)
    ends = [end for _, script in sim.behaviours if (end := declared(script).ends) is not None]
    needed = scenario.observer.start + require.safe_for
    longest = min(needed, max(ends, default=math.inf))  # a log's silence is no safety
    pilot, span = affordable(sim, longest, packets, PILOT_SHARE)
    cycle = max((c.online.on + c.online.off for c in scenario.clients if c.online), default=0)
    opens, closes = scenario.observer.window(span)
    changes = any(0 < start < needed for start in scenario.dummies.starts)
    test = None
    if span < needed and (changes or span < _CYCLES * cycle):
        # It says nothing of what other cover, or absences, reveal.
        test = Acceleration(sim.run(span), limit=closes - opens)
    elif span < longest:
        test = accelerate(scenario, pilot, span, longest, require, packets)
    test = test or Acceleration(sim.run(span))
    costs, found = metrics.summary(test.run), list[dict[str, Any]]()
    if test.gain > 1 and _feels_load(scenario):
        hurried, costs = costs, metrics.summary(plain := sim.run(span))
        if not hurried["latency_p50"] <= _SLOWEST * costs["latency_p50"]:
            test = test._replace(run=plain, gain=1)  # a queue would pass for protection
    if not costs["messages"]:
        raise InputError(f"no real message was sent among the first {packets:,} packets")
    for label, (method, options) in methods.items():
        timeline = Timeline(test.run, method, **as_text(options))
        exposure = measure_exposure(timeline.whole, test.run)
        # The requirement allows the share itself, so exposure begins with one sender more.
        senders = max(exposure.senders, 1)
        share = (math.floor(require.exposed * senders + 1e-9) + 0.5) / senders
        # Senders who have yet to write may not do so within `safe_for`, and must not dilute it.
        time = of_share(timeline, share, among=senders)
        found.append(
            {
                "time_to_exposure": min(time.seconds * test.gain, test.limit),
                "time_low": min(time.low * test.gain, test.limit),
                "basis": _basis(time, test),
                "exposed": exposure.shares()["exposed"],
                "blind_exposed": exposure.shares()["blind_exposed"],
                "attacks": "; ".join(timeline.whole.diagnostics.get("links", [label])),
            }
        )
    return {
        "overhead": costs["overhead"] if test.overhead is None else test.overhead,
        "latency_p95": costs["latency_p95"],
        "loss": costs["loss"],
        **min(found, key=lambda row: row["time_to_exposure"]),
        "time_low": min(row["time_low"] for row in found),
        "exposed": max(row["exposed"] for row in found),
        "attacks": "; ".join(row["attacks"] for row in found),
        "simulated": span,
        "watched": round((closes - opens) * test.gain, 6),
    }


def _feels_load(scenario: Scenario) -> bool:
    mixes = scenario.network.layout(scenario.mix).mixes.values()
    return not all(mix is None or mix.independent for mix in mixes)


def _basis(time: TimeToExposure, test: Acceleration) -> str:
    if time.seconds * test.gain < test.limit:
        return time.basis
    return "at least" if test.overhead is None else "extrapolated"
