"""A system's end-to-end delay law: in closed form where there is one, else by Monte Carlo."""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from scipy.ndimage import uniform_filter1d

from netsim.base.arrays import Floats, Ints
from netsim.base.clock import ticks
from netsim.network.links import delay_quantiles
from netsim.network.topology import SENDERS, Layout
from netsim.observation.monte_carlo import DelaySample, Replica
from netsim.observation.recognition import recognised_law
from netsim.solvers.rounds.delays import quantiles_of
from netsim.trace.system import Flushes, Rounds
from netsim.trace.viewpoint import Observer

_MOST_SHARES = 64
_MOST_MESSAGE_ROUNDS = 20_000_000  # an attack holds the time at which each begins
_CROWDING_ROUNDS = 1 << 21
_SLOW = 8  # times the longest usual delay


class Transit(NamedTuple):
    """What the network does to a message; see the fields of `System` with the same names."""

    delay: Rounds | Flushes
    arrival: float
    delay_quantiles: tuple[float, ...] = ()
    seen_sends: float = 1.0


def delay_law(
    replica: Replica,
    *,
    has_cover: bool,
    is_obscured: bool,
    sees_firings: bool = True,
    waits: Callable[[int], Floats] | None = None,
) -> Transit:
    """Give the law as the observer sees it, and the chance that a message is not lost.

    The view `is_obscured` if some users are not watched, or the rates of dummies are not public.
    Unless the observer `sees_firings`, the deliveries in view cannot mark the rounds. `waits` draws
    so many times in a mailbox, which add to the delay.
    """
    law = None if waits else closed_form(replica)
    arrival = math.prod(1 - edge.link.loss for edge in replica.layout.all_edges())
    if law and law.is_read_from_deliveries and not law.batch:
        # A pool whose size varies can be followed only by counting every message in and out.
        is_counted = arrival * replica.in_view == 1 and not has_cover
        if is_obscured or not (is_counted or law.leaves_at_once):
            law = None
    if law and law.is_read_from_deliveries and not sees_firings:
        law = None
    if law and law.timed:
        return Transit(law, arrival)

    sample = replica.usual_sample
    waited = waits(len(sample.delivered)) if waits else 0.0
    sample = sample._replace(delivered=sample.delivered + waited)
    arrived = np.isfinite(sample.delivered)
    if not arrived.any():
        return Transit(law or Rounds(period=1, timed=False), sample.arrival)
    sent, delivered, seen = sample.sent[arrived], sample.delivered[arrived], sample.seen
    resolution = replica.observer.resolution
    quantiles = quantiles_of(delivered - sent, resolution)
    if law:
        return Transit(law, arrival, quantiles)
    by_count = replica.fires_on_count and not is_obscured and not np.any(waited)
    if by_count and resolution * len(seen) <= seen[-1] - seen[0]:
        law = by_messages(sent, delivered, seen, replica.sends.count)
    else:
        law = by_seconds(sent, delivered, replica.layout, resolution, replica.knows_phase)
        if replica.is_crowded:
            law = law.model_copy(update={"crowding": _crowding(law, sample) * replica.in_view})
    return Transit(law, sample.arrival, quantiles, 1 - sample.injected)


def closed_form(replica: Replica) -> Rounds | Flushes | None:
    """Give the law of one mix between plain links, if the observer's clock does not blur it."""
    layout, observer = replica.layout, replica.observer
    links = [edge.link for edge in layout.all_edges()]
    if len(links) > 2 or layout.outages or layout.loops or layout.taps or observer.jitter:
        return None
    if any(link.bandwidth or not isinstance(link.latency, float) for link in links):
        return None
    [rule], (before, after) = layout.mixes.values(), (link.latency for link in links)
    law: Rounds | Flushes | None = rule.delay_law()
    if law is None and layout.has_processes:
        law = recognised_law(*replica.stays())
    elif law is None and rule.independent and rule.firing_period:
        law = _rounds_kept(replica, rule.firing_period, before, after)
    if law is None or (law.presumes_random_picks and not replica.picks_at_random()):
        return None
    if observer.resolution:
        spans = law.period or 0, before, after
        if not law.by_timer_alone or any(span % observer.resolution for span in spans):
            return None
    return law.model_copy(update={"before": before, "after": after})


def _rounds_kept(replica: Replica, period: float, before: float, after: float) -> Rounds | None:
    """Measure the law of a timed pool that states none, unless it needs wider bins."""
    sample = replace(replica, observer=Observer()).sample()
    firings = (sample.delivered - after) / period
    if not len(firings) or not np.allclose(firings, firings.round(), rtol=0, atol=1e-4):
        return None
    kept = firings.round().astype(np.int64) - 1 - ticks(sample.sent + before, period)
    if np.quantile(kept, 0.99) > _MOST_SHARES:
        return None
    return _tabulate(kept, period=period).model_copy(update={"timed": True})


def common_period(layout: Layout) -> float | None:
    """Give the period at which all the mixes fire, if they share one."""
    periods = {rule and rule.firing_period for rule in layout.mixes.values()}
    return periods.pop() if len(periods) == 1 else None


def phase(times: Floats, period: float) -> complex:
    """Average the times round a circle of one period: the length is 1 if all share one phase.

    >>> round(abs(phase(np.array([3.0, 13.0, 43.0]), 10)), 6)
    1.0
    """
    return complex(np.exp(2j * np.pi * (times % period) / period).mean())


def by_messages(sent: Floats, delivered: Floats, seen: Floats, sends: int) -> Rounds:
    """Tabulate a sample of delays in rounds of equally many of the sends `seen`."""
    # Shifted by a little less than the shortest delay, so that rounding never reorders the two.
    after = float(np.quantile(delivered - sent, 0.001))
    after -= 1e-6 * abs(after)
    start, end = (seen.searchsorted(times, "right") - 1 for times in (sent, delivered - after))
    is_whole = end < len(seen) - 1
    if is_whole.any():
        start, end = start[is_whole], end[is_whole]
    width = max(math.ceil(sends / _MOST_MESSAGE_ROUNDS), round(_bin_width(end - start)))
    rounds = end // width - start // width
    return _tabulate(rounds, period=width, clock="messages", after=after, crowding=0)


def by_seconds(
    sent: Floats, delivered: Floats, layout: Layout, resolution: float, knows_phase: bool = True
) -> Rounds:
    """Tabulate a sample of delays in rounds of equal length."""
    delays = delivered - sent
    after, longest = np.quantile(delays, [0.001, 0.99])
    before = resolution / 2  # keeps rounded times off the edges of the bins
    if knows_phase and (period := common_period(layout)) and period >= 2 * resolution:
        # Bins follow the mixes' common clock, with each firing's deliveries in the middle of one.
        width = period * max(1, math.ceil((longest - after) / period / _MOST_SHARES))
        before += delay_quantiles(layout.edges[SENDERS][0].link.latency, np.array([0.5])).item()
        after = (np.angle(phase(delivered, period)) / (2 * np.pi) - 0.5) * period
    elif resolution:
        width = resolution * max(1, math.ceil(_bin_width(delays) / resolution))
        after -= resolution / 2
    else:
        width = max(_bin_width(delays), 1e-9 * float(delivered.max()), 1e-9)
    rounds = ticks(delivered - after, width) - ticks(sent + before, width)
    fewest = int(np.quantile(rounds, 0.001, method="lower"))
    return _tabulate(rounds - fewest, period=width, before=before, after=after + fewest * width)


def _bin_width(delays: Floats | Ints) -> float:
    """Choose bins that show the law's shape, yet cover nearly all of it in a short list."""
    least, lower, upper, most = np.quantile(delays, [0.001, 0.25, 0.75, 0.99])
    return float(max((upper - lower) / 4, (most - least) / _MOST_SHARES))


def _tabulate(rounds: Ints, **clock: Any) -> Rounds:
    """List the shares up to the 99th percentile, and give the rest to a geometric tail."""
    last = max(0, int(np.quantile(rounds, 0.99, method="higher")))
    *shares, rest = np.bincount(rounds.clip(0, last + 1), minlength=last + 2) / len(rounds)
    return Rounds(shares=tuple(shares), tail=rest / (rest + shares[-1]), timed=False, **clock)


def _crowding(law: Rounds, sample: DelaySample) -> float:
    """Regress each round's deliveries on those that the law expects. The slope is 1 + crowding.

    Slow changes are left out. All that enters leaves in the end, so they would hide the crowding.
    """
    entered = ticks(sample.sent + law.before, law.period)
    delivered = sample.delivered[np.isfinite(sample.delivered)]
    first = entered.min()
    size = min(entered.max() + 1 - first, _CROWDING_ROUNDS)

    def by_round(rounds: Ints) -> Ints:
        return np.bincount(rounds[(rounds >= first) & (rounds < first + size)] - first, None, size)

    expected = sample.arrival * np.convolve(by_round(entered), law.shares)[:size]
    swings = expected - uniform_filter1d(expected, _SLOW * len(law.shares))
    left = by_round(ticks(delivered - law.after, law.period))
    return float(swings @ (left - expected) / max(float(swings @ expected), 1))
