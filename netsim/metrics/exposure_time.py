"""How long an observer must watch before a pair, a sender or a share of senders is exposed."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np
import pandas as pd

from netsim.base.arrays import Floats
from netsim.base.wording import duration
from netsim.errors import InputError, unknown
from netsim.metrics import slopes
from netsim.metrics.forecast import ENDS, Forecast
from netsim.metrics.growth import Growth, true_pairs
from netsim.metrics.slopes import Slope
from netsim.metrics.timeline import Timeline
from netsim.solvers.estimate import Estimate
from netsim.solvers.exposure import main_contacts
from netsim.solvers.score import true_shares
from netsim.trace.run import Run

_MOST_STEPS = 20
_BISECTIONS_OF_ONE = 4  # which leave a bracket of 7%


@dataclass(frozen=True)
class TimeToExposure:
    """A time in `seconds`, with a 95% interval from `low` to `high`.

    Its `basis` is "measured" if the run shows it, "extrapolated" if it lies past the run's end, and
    "at least" if the evidence shows no growth: `seconds` is then `low`, and `high` is infinite.
    If the attack has a `caution`, no time is shown to be safe, and it is "at least" 0.
    """

    seconds: float
    low: float
    high: float
    basis: Literal["measured", "extrapolated", "at least"]
    caution: str | None = None

    @property
    def headline(self) -> str:
        """The time in words.

        :meta private:
        """
        if self.caution:
            return "unknown"
        return f"{'at least ' * (self.basis == 'at least')}{duration(self.seconds)}"

    @property
    def caveat(self) -> str:
        """The basis and the interval in words.

        :meta private:
        """
        if self.basis == "at least":
            return self.caution or "the run is too short to say more"
        high = f"to {duration(self.high)}" if self.high < math.inf else "or more"
        return f"{self.basis}; {duration(self.low)} {high}"

    def __str__(self) -> str:
        return f"{self.headline} ({self.caveat})"


def time_to_exposure(
    run: Run, sender: str | None = None, *, share: float = 0.5, method: Any = "auto", **options: Any
) -> TimeToExposure:
    """Say from when on an attack names the main contact of `sender`, or of a `share` of senders.

    The attack is repeated on beginnings of the run. If the whole is too short, the time is
    extrapolated from the z-values of the true pairs, which grow as its square root. That takes
    users to go on as configured, or else as they did in the run. `options` go to the `method`.

    >>> import netsim
    >>> sim = netsim.Simulation(netsim.TimedMix(period=60), seed=1)
    >>> sim.add_traffic(netsim.Population(users=100, rate=0.01, contacts=3))
    >>> found = time_to_exposure(sim.run(until="1 day"), method="least-squares")
    >>> found.basis, 1800 < found.seconds < 4 * 3600
    ('measured', True)
    """
    if not 0 < share <= 1:
        raise InputError(f"share: should be over 0 and at most 1, not {share}")
    timeline = Timeline(run, method, **options)
    return of_share(timeline, share) if sender is None else _of_sender(timeline, sender)


def time_to_link(
    run: Run, sender: str, receiver: str, *, method: Any = "auto", **options: Any
) -> TimeToExposure:
    """Say from when on an attack links `sender` to `receiver`, as `time_to_exposure` does.

    >>> import netsim
    >>> sim = netsim.Simulation(netsim.TimedMix(period=60), seed=1)
    >>> sim.add_traffic(netsim.Population(users=30, rate=0.01, contacts=3))
    >>> sim.add_user("alice", netsim.Poisson({"bob": 0.01}))
    >>> time_to_link(sim.run(until="1 day"), "alice", "bob", method="least-squares").basis
    'measured'
    """
    timeline = Timeline(run, method, **options)
    forecast = Forecast(run)
    pairs = _pairs(forecast, sender)
    if not ((pairs["sender"] == sender) & (pairs["receiver"] == receiver)).any():
        raise InputError(f"{sender!r} does not write to {receiver!r} where the observer watches")

    if unknown_time := _unknown(timeline):
        return unknown_time

    def is_linked(estimate: Estimate) -> bool:
        links = estimate.links()
        return bool(((links["sender"] == sender) & (links["receiver"] == receiver)).any())

    if _level(timeline, is_linked, timeline.span):
        return _of_one(timeline, is_linked)
    return _extrapolate(
        timeline, forecast, lambda growth: growth.linking_times(sender, receiver), sender
    )


def of_share(timeline: Timeline, share: float, among: float = math.inf) -> TimeToExposure:
    """Find when `share` of the watched senders, or of so many if fewer, are exposed."""
    forecast = Forecast(timeline.run)
    pairs = _pairs(forecast)
    if unknown_time := _unknown(timeline):
        return unknown_time
    senders = pairs["sender"].nunique()
    share *= min(among / senders, 1)
    truth = _truth(timeline.run, pairs)

    def named(estimate: Estimate) -> float:
        return float(main_contacts(estimate, truth)["is_right"].sum() / senders)

    def foreseen(share: float) -> TimeToExposure:
        return _extrapolate(timeline, forecast, lambda growth: growth.times_of_share(share))

    if (reached := _level(timeline, named, timeline.span)) < share:
        return foreseen(share)
    # Another run of the same system would name a binomial share more, or fewer.
    margin = 1.96 * math.sqrt(max(share * (1 - share), 1 / senders) / senders)
    least, most = share - margin, min(share + margin, 1)
    curve = _descend(timeline, named, max(least, share / 2))
    _bisect(timeline, named, curve, share)
    high = _crossing(curve, most) if reached >= most else foreseen(most).high
    return TimeToExposure(_crossing(curve, share), _crossing(curve, least), high, "measured")


def _unknown(timeline: Timeline) -> TimeToExposure | None:
    """An attack whose model does not fit is slow for that reason, which is no safety."""
    whole = timeline.after(timeline.span)
    caution = whole.diagnostics.get("caution") if whole else None
    return TimeToExposure(0, 0, math.inf, "at least", caution) if caution else None


def _extrapolate(
    timeline: Timeline,
    forecast: Forecast,
    draw: Callable[[Growth], Floats],
    sender: str | None = None,
) -> TimeToExposure:
    """Foresee a time that lies past the run's end.

    Timing gives the sharper estimate. But the attack may use more than timing, such as replies or
    corrupt mixes, so it takes over where it is clearly ahead, and always has a say in the low end.
    """
    span = timeline.span

    def quantiles(growth: Growth) -> list[float]:
        if growth.slope.error == math.inf:
            return [span] * 3
        return list(map(float, np.quantile(growth.first_passages(draw), [0.025, 0.5, 0.975])))

    whole, timing = timeline.after(span), Growth.by_timing(forecast, sender)
    untraced = timing.pairs
    if whole and forecast.traced:  # one traced message is proof, which is no z-value that grows
        linked = pd.MultiIndex.from_frame(whole.links()[ENDS])
        untraced = untraced[~pd.MultiIndex.from_frame(untraced[ENDS]).isin(linked)]
    by_attack = slopes.of_attack(whole, untraced) if whole else Slope()
    attack = replace(timing, slope=by_attack)
    found = quantiles(timing), quantiles(attack)
    is_ahead = bool(attack.slope.plus(-2) > max(timing.slope.value, 0))
    low, (_, middle, high) = min(each[0] for each in found), found[is_ahead]
    if forecast.loops.any() or timeline.run.observed.inside:
        # Loops cancel in what a user gets less what they send, where z grows as the time itself.
        # And each hop that is seen from inside narrows the choice further.
        low = math.sqrt(low * span)
    holds = max(forecast.holds, span)
    # Corrupt mixes that trace no whole route still see through some delay and cover.
    is_modelled = forecast.traced or not any(mix["corrupt"] for mix in timeline.run.mixes.values())
    grows = is_ahead or (is_modelled and timing.slope.plus(-2) > 0)
    if not (grows and span < middle <= holds):
        return TimeToExposure(min(low, holds), min(low, holds), math.inf, "at least")
    return TimeToExposure(middle, low, high, "extrapolated")


def _pairs(forecast: Forecast, sender: str | None = None) -> pd.DataFrame:
    pairs = true_pairs(forecast, forecast.so_far)
    if pairs.empty:
        raise InputError("the observer saw both ends of no relationship; watch more, or for longer")
    if sender is not None and sender not in pairs["sender"].array:
        raise InputError(unknown("watched sender", sender, pairs["sender"].unique()))
    return pairs


def _truth(run: Run, pairs: pd.DataFrame) -> pd.DataFrame:
    """Give the true shares of those of the `pairs` that the run already counts as related."""
    return true_shares(run).merge(pairs[ENDS])


def _of_sender(timeline: Timeline, sender: str) -> TimeToExposure:
    forecast = Forecast(timeline.run)
    pairs = _pairs(forecast, sender)
    if unknown_time := _unknown(timeline):
        return unknown_time
    truth = _truth(timeline.run, pairs[pairs["sender"] == sender])

    def is_named(estimate: Estimate) -> bool:
        return bool(main_contacts(estimate, truth)["is_right"].any())

    if _level(timeline, is_named, timeline.span):
        return _of_one(timeline, is_named)
    return _extrapolate(
        timeline, forecast, lambda growth: growth.naming_times()[sender].to_numpy(), sender
    )


def _of_one(timeline: Timeline, is_exposed: Callable[[Estimate], bool]) -> TimeToExposure:
    """Bracket the last change of a verdict. The interval is that bracket, for this run alone."""
    curve = _descend(timeline, is_exposed, 1)
    for _ in range(_BISECTIONS_OF_ONE):
        _bisect(timeline, is_exposed, curve, 1)
    low, high = _bracket(curve, 1)
    return TimeToExposure(high, low, high, "measured")


Curve = dict[float, float]  # a level of exposure, by seconds watched
Level = Callable[[Estimate], float]


def _level(timeline: Timeline, level: Level, seconds: float) -> float:
    estimate = timeline.after(seconds)
    return 0.0 if estimate is None else float(level(estimate))


def _descend(timeline: Timeline, level: Level, below: float) -> Curve:
    curve = {0.0: -math.inf}
    for steps in range(_MOST_STEPS):
        seconds = timeline.shortened(steps)
        curve[seconds] = _level(timeline, level, seconds)
        if curve[seconds] < below:
            break
    return curve


def _bisect(timeline: Timeline, level: Level, curve: Curve, target: float) -> None:
    if middle := math.sqrt(math.prod(_bracket(curve, target))):
        curve[middle] = _level(timeline, level, middle)


def _bracket(curve: Curve, target: float) -> tuple[float, float]:
    """Give the last time under `target`, and the next."""
    before = max(seconds for seconds, level in curve.items() if level < target)
    return before, min(seconds for seconds in curve if seconds > before)


def _crossing(curve: Curve, target: float) -> float:
    before, after = _bracket(curve, target)
    if not before:
        return 0.0
    return float(
        before * (after / before) ** ((target - curve[before]) / (curve[after] - curve[before]))
    )
