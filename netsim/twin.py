"""The public delay law of a system: in closed form, or measured on a twin of it.

The twin is built from the public parameters, is fed the observed sends, and has a seed of its own.
It tells the observer nothing that it could not work out for itself.
"""

import math
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
import simpy

from netsim.agents.engine import Engine
from netsim.agents.mix_rules import PoolMix
from netsim.agents.user import User
from netsim.arrays import Floats, Ints
from netsim.clock import ticks
from netsim.network.links import delay_quantiles
from netsim.network.topology import SENDERS, Layout
from netsim.streams import Streams
from netsim.trace.codes import DELIVERED, LOST
from netsim.trace.sightings import Sightings
from netsim.trace.store import concatenate
from netsim.trace.system import Flushes, Rounds
from netsim.trace.viewpoint import Observer

_PROBES = 200_000
_MOST_TWINS = 10
_MOST_SHARES = 64


def delay_law(
    layout: Layout, observer: Observer, sends: Sightings, *, load: float = 1, size: float = 1
) -> tuple[Rounds | Flushes, float]:
    """Give the law as the observer sees it, and the chance that a message is not lost.

    `load` is how many messages enter the first pools for each send seen, and `size` their mean
    size.
    """
    ways = layout.all_ways()
    rules = list(layout.mixes.values())
    is_plain = all(isinstance(way.link.latency, float) and not way.link.bandwidth for way in ways)
    is_plain &= len(ways) == 2 and not (layout.outages or observer.jitter or observer.resolution)
    law = rules[0].delay_law() if is_plain else None
    has_state = any(isinstance(rule, PoolMix) for rule in rules) or any(
        w.link.bandwidth for w in ways
    )
    if isinstance(law, Flushes) and law.keeps is None and not _picks_at_random(layout, sends):
        law = None
    if law is not None:
        first, last = (way.link for way in ways)
        law = law.model_copy(update={"before": first.latency, "after": last.latency})
        return law, (1 - first.loss) * (1 - last.loss)

    rng, times = np.random.default_rng(0), _first(sends) if has_state else _spread(sends)
    twins = min(_MOST_TWINS, math.ceil(_PROBES / max(1, len(times) * load))) if has_state else 1
    probes = [_loaded(times, load if has_state else 1, rng) for _ in range(twins)]
    records = [_simulate(layout, probe, size, seed).record() for seed, probe in enumerate(probes)]
    rows = concatenate([chunk.fetch() for record in records for chunk in record.message_chunks])
    arrived, lost = rows["status"] == DELIVERED, np.count_nonzero(rows["status"] == LOST)
    if not arrived.any():
        return Rounds(period=1, timed=False), 0.0 if lost else 1.0
    sent, delivered = (
        observer.read_clock(rows[key][arrived], lambda _: 1 - rng.random(np.count_nonzero(arrived)))
        for key in ("sent", "time")
    )
    if any(isinstance(rule, PoolMix) and not rule.period for rule in rules):
        law = _by_messages(sent, delivered, times)
    else:
        law = _by_seconds(sent, delivered, layout, observer.resolution)
    return law, len(sent) / (len(sent) + lost)


def _first(sends: Sightings) -> Floats:
    times = np.empty(0)
    for piece, _ in sends.pieces():
        if len(times := np.append(times, piece)) >= _PROBES:
            break
    return times[:_PROBES]


def _spread(sends: Sightings) -> Floats:
    """Pick probes from the whole observation. Where messages never meet, repeats do no harm."""
    stride = max(1, sends.count // _PROBES)
    times = np.concatenate([[], *(piece[::stride] for piece, _ in sends.pieces())])
    return np.tile(times, max(1, _PROBES // max(1, len(times))))


def _loaded(times: Floats, load: float, rng: np.random.Generator) -> Floats:
    """Thin the sends, or add more in the gaps between them, to `load` times as many."""
    gaps = np.diff(times, append=times[-1:])
    extra = [times + gaps * rng.random(len(times)) for _ in range(math.ceil(load) - 1)]
    candidates = np.concatenate([times, *extra])
    return candidates[rng.random(len(candidates)) * math.ceil(load) < load]


def _simulate(layout: Layout, times: Floats, size: float, seed: int) -> Engine:
    engine = Engine(layout, Streams(seed))
    engine.add("probe", partial(_send_all, times=times, size=size))
    engine.advance(2 * times.max(initial=0) + 1)
    return engine


def _send_all(user: User, times: Floats, size: float) -> Iterator[simpy.Event]:
    yield user.send_many(times.clip(0), "probe", size=size)


def _picks_at_random(layout: Layout, sends: Sightings) -> bool:
    [mix] = _simulate(layout, _first(sends)[:10_000], 1, 0).wiring.mixes
    return mix.is_memoryless


def _by_messages(sent: Floats, delivered: Floats, seen: Floats) -> Rounds:
    # Shifted by a little less than the shortest delay, so that rounding never reorders the two.
    after = float(np.quantile(delivered - sent, 0.001))
    after -= 1e-6 * abs(after)
    start, end = (seen.searchsorted(times, "right") - 1 for times in (sent, delivered - after))
    is_whole = end < len(seen) - 1
    if is_whole.any():
        start, end = start[is_whole], end[is_whole]
    width = max(1, round(_bin_width(end - start)))
    return _tabulate(end // width - start // width, period=width, clock="messages", after=after)


def _by_seconds(sent: Floats, delivered: Floats, layout: Layout, resolution: float) -> Rounds:
    periods = {getattr(rule, "period", None) for rule in layout.mixes.values()}
    delays = delivered - sent
    after = float(np.quantile(delays, 0.001))
    if len(periods) == 1 and (period := periods.pop()) and period >= resolution:
        # Bins follow the mixes' common clock, with each firing's deliveries in the middle of one.
        width = period * max(
            1, math.ceil((np.quantile(delays, 0.99) - after) / period / _MOST_SHARES)
        )
        before = delay_quantiles(layout.ways[SENDERS][0].link.latency, np.array([0.5])).item()
        phase = np.angle(np.exp(2j * np.pi * (delivered % period) / period).mean()) / (2 * np.pi)
        after = (phase - 0.5) * period
    elif resolution:
        width = resolution * max(1, math.ceil(_bin_width(delays) / resolution))
        before, after = resolution / 2, after - resolution / 2
    else:
        width, before = max(_bin_width(delays), 1e-9 * float(delivered.max()), 1e-9), 0.0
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
