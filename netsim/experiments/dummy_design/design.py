"""`netsim.design_dummies`: the best plan for some traffic, and what it is expected to buy."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import Literal

import pandas as pd

from netsim.agents.cover import Dummies
from netsim.base.settings import PositiveSeconds, Seconds, Settings, seconds
from netsim.errors import InputError
from netsim.experiments.dummy_design.check import MAX_MESSAGES, Check, check_plan
from netsim.experiments.dummy_design.workload import Workload
from netsim.experiments.pilot.delay import delay_of
from netsim.experiments.pilot.request import PlanRequest
from netsim.experiments.scenario.scenario import Scenario
from netsim.mixes.built_in import BinomialPoolMix
from netsim.mixes.rules import Mix
from netsim.network.topology import Network
from netsim.solvers.dummies import (
    Condition,
    LatencyLimit,
    Plan,
    Prediction,
    Traffic,
    check_conditions,
    plan_dummies,
    predict,
)
from netsim.trace.run import Run
from netsim.trace.system import Rounds
from netsim.trace.tables import Source


@dataclass(frozen=True, eq=False)
class DummyDesign:
    """A `plan` for this `traffic` and `mix`, against an attacker watching for `observe` s."""

    plan: Plan = field(repr=False)
    goal: str
    mix: Mix | None
    observe: float
    delay: Rounds = field(repr=False)
    _workload: Workload = field(repr=False)
    _limit: LatencyLimit | None = field(repr=False)

    @property
    def traffic(self) -> Traffic:
        """The real rates from which the plan was made."""
        return self._workload.traffic

    @property
    def duration(self) -> float:
        """The seconds for which that traffic lasts."""
        return self._workload.duration

    @property
    def dummies(self) -> Dummies:
        """The plan, as `Simulation` takes it."""
        return Dummies(**self.plan.rates())

    @property
    def gain(self) -> float:
        """By equation 10: under maximin, the least error's rise; else the least rise of any."""
        before, after = (self.predict(plan, equation=10) for plan in (None, self.plan))
        if self.goal == "maximin":
            return after.least / before.least
        senders = (after.sender_terms / before.sender_terms).min()
        return float(senders * (after.receiver_terms / before.receiver_terms).min())

    @property
    def conditions(self) -> list[Condition]:
        """The formula's assumptions, each with whether this traffic and mix meet it."""
        sends, extras = self._workload.sends(), self._workload.extras
        finding = f"the formula leaves out {'; '.join(extras) or 'nothing that is set'}"
        return [
            *check_conditions(self.traffic, self.delay, self.observe, self.plan, sends),
            Condition("the paper's model", not extras, finding),
        ]

    def predict(self, plan: Plan | None, *, equation: Literal[6, 10] = 6) -> Prediction:
        """Predict the attacker's error with the dummies of any plan, or with none."""
        return predict(self.traffic, self.delay, self.observe, plan, equation=equation)

    def summary(self, sigmas: float = 3) -> pd.DataFrame:
        """Set the plan beside no dummies, and beside the same budget spread evenly.

        `least_error` is by equation 10, and `mean_error` by equation 6. Where it is known who
        writes to whom, `first_exposed` and `half_exposed` are the seconds until that many related
        pairs stand `sigmas` standard errors above zero.
        """

        def figures(plan: Plan | None) -> dict[str, float]:
            full = self.predict(plan)
            found = {"least_error": self.predict(plan, equation=10).least, "mean_error": full.mean}
            if self.traffic.pairs is None:
                return found
            seconds = full.exposure(sigmas)["seconds"]
            return found | {"first_exposed": seconds.min(), "half_exposed": seconds.median()}

        uniform = plan_dummies(self.traffic, self.plan.budget, "uniform")
        plans = {"without": None, "with": self.plan, "uniform": uniform}
        return pd.DataFrame({name: figures(plan) for name, plan in plans.items()})

    def check(
        self,
        method: str = "auto",
        *,
        max_messages: int = MAX_MESSAGES,
        progress: Callable[[float], None] | None = None,
    ) -> Check:
        """Simulate with and without the plan, and attack by least squares and by `method`.

        Both runs stop where the one with dummies reaches about `max_messages`.
        """
        if not max_messages >= 1:
            raise InputError(f"a check needs 1 message or more, not {max_messages}")
        return check_plan(
            partial(self._workload.simulation, self.mix),
            self.plan,
            self.traffic,
            self.delay,
            self.duration,
            limit=self._limit,
            method=method,
            max_messages=max_messages,
            progress=progress or (lambda _: None),
        )


class _RateWindow(Settings):
    start: Seconds
    until: PositiveSeconds | None


def design_dummies(
    source: Scenario | Run | tuple[pd.DataFrame, pd.DataFrame],
    budget: float | None = None,
    goal: str | None = None,
    *,
    error: float | None = None,
    observe: float | str | None = None,
    max_latency: str | None = None,
    sender_share: float | None = None,
    weights: Source | None = None,
    start: float | str = 0,
    until: float | str | None = None,
    mix: Mix | None = None,
    network: Network | None = None,
    progress: Callable[[float], None] | None = None,
) -> DummyDesign:
    """Plan dummy traffic, as in Oya, Troncoso and Pérez-González, "Do Dummies Pay Off?" (2014).

    A pair's squared error is about (λ + δ) / λ² · (λ' + δ') / (rounds · alpha_q), with λ, δ the
    real and dummy rates of its sender, and λ', δ' those of its receiver (equation 10).

    Args:
        source: A scenario; a pilot run of your own; or the two logs that `read_sightings` gives.
        budget: Dummies per second, for senders and mix together.
        goal: "proportional", "maximin" or "uniform", as for `plan_dummies`.
        error: In place of a budget: find the smallest that leaves every pair this error.
        observe: How long the attacker watches; by default, as long as the traffic lasts.
        max_latency: Such as "p95=600": also choose the period and alpha of a binomial pool.
        sender_share: Fixes the senders' part of the budget.
        weights: A table of those who need more protection, as for `plan_dummies`.
        start: With `until`, the stretch of time from which the rates are taken.
        mix: With `network`, the system that carries a pilot run or logs. A scenario has its own.
        progress: Called with the share done of a scenario's pilot run.

    >>> import netsim
    >>> sim = netsim.Simulation(mix := netsim.TimedMix(period=1), seed=1)
    >>> sim.add_traffic(netsim.Population(users=20, rate=1, contacts=5))
    >>> design = design_dummies(sim.run(until=100), budget=20, mix=mix)
    >>> round(design.plan.sender_share, 3), round(design.gain, 3)
    (0.5, 2.25)
    """
    request = PlanRequest(
        budget=budget,
        error=error,
        goal=goal,
        observe=seconds(observe),
        sender_share=sender_share,
        weights=weights,
    )
    limit = None if max_latency is None else LatencyLimit.parse(max_latency)
    stretch = _RateWindow(start=seconds(start), until=seconds(until))
    if isinstance(source, Scenario):
        if mix or network:
            raise InputError("a scenario has its own mix and network; change them there")
        mix, network = source.mix, source.network
    network = network or Network()
    if not limit and None in network.layout(mix).mixes.values():
        raise InputError(
            'say which mix carries this traffic, as with mix.kind = "timed" and mix.period = 60, '
            "or give a latency limit to have one chosen"
        )
    mix_limit = limit and _less_links(limit, network)
    workload = _workload(source, stretch.start, stretch.until or math.inf, network, progress)
    if mix_limit:
        period, alpha = mix_limit.best_pool(messages=workload.traffic.total * workload.duration)
        mix = BinomialPoolMix(period=period, alpha=alpha)
    delay = delay_of(mix, network, workload.load)
    if (watched := request.observe or workload.watched) <= 0:
        raise InputError("the observer sees none of this traffic; change observer.start or end")
    plan = request.plan(workload.traffic, lambda: delay, watched)
    return DummyDesign(plan, request.aim, mix, watched, delay, workload, limit)


def _workload(
    source: object,
    start: float,
    end: float,
    network: Network,
    progress: Callable[[float], None] | None,
) -> Workload:
    match source:
        case Scenario():
            return Workload.of_scenario(source, start, end, progress)
        case Run():
            return Workload.of_run(source, start, end, network)
        case (pd.DataFrame() as sends, pd.DataFrame() as deliveries):
            return Workload.of_logs(sends, deliveries, start, end, network)
    raise InputError(
        "dummies are designed for what load_scenario, Simulation.run or read_sightings gives, "
        f"not for a {type(source).__name__}"
    )


def _less_links(limit: LatencyLimit, network: Network) -> LatencyLimit:
    """Give what the links leave of a limit for the mix."""
    links = [edge.link for edge in network.layout().all_edges()]
    is_plain = all(isinstance(link.latency, float) and not link.bandwidth for link in links)
    if len(links) != 2 or network.mixes or not is_plain:
        raise InputError(
            "a latency limit chooses the period and alpha of one mix, between links of constant "
            "latency; for this network, search the mix's settings with `netsim design`"
        )
    if (lost := sum(link.latency for link in links)) >= limit.seconds:
        raise InputError(f"the links alone take {lost:g} s; raise the latency limit")
    return LatencyLimit(limit.seconds - lost, limit.share)
