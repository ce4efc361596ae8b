"""What one delay law leaves out: delays that swing over time, and those that differ by pair."""

from collections.abc import Callable, Collection
from dataclasses import replace
from typing import Any

import numpy as np

from netsim.base.arrays import Floats
from netsim.mixes.rules import ProcessMix
from netsim.observation.monte_carlo import DelaySample, Replica
from netsim.solvers.rounds.delays import counted_by, quantiles_of
from netsim.trace.system import Flushes, ReplayedDelays, Rounds

GAIN = 2  # in evidence, for which another law is worth having
LIGHT_LOAD = 0.1  # the share of the traffic under which a busy mix shows its own delay
MOST_KNOTS = 50_000  # of a replay, which is saved with the observation
MOST_PAIR_LAWS, FEWEST_PROBES = 3, 200


def uneven_delays(
    replica: Replica,
    law: Rounds | Flushes,
    waits: Callable[..., Floats] | None,
    polls: Collection[float],
    *,
    is_obscured: bool,
) -> dict[str, Any]:
    """Give a `System`'s `replay`, `congestion` and `pair_quantiles`, where they matter.

    `waits` and `is_obscured` are as for `delay_law`, and `polls` are the clients' periods.
    """
    # A pool that fires on a count is followed by its firings, unless mailboxes hide those.
    hides_firings = bool(waits and replica.fires_on_count)
    # A mix that is a process may serve one packet at a time, as a link does.
    is_process = any(isinstance(rule, ProcessMix) for rule in replica.layout.mixes.values())
    may_serve = is_process and not law.timed
    may_swing = replica.has_queues or may_serve or hides_firings
    if not (may_swing or replica.layout.pinned or len(polls) > 1) or not replica.sends.count:
        return {}
    sample, fields = replica.usual_sample, dict[str, Any]()
    delays, resolution = sample.delivered - sample.sent, replica.observer.resolution
    # Bins of one send tell senders apart, so finer timing is no more evidence.
    width = max(np.ptp(sample.sent) / replica.sends.count, resolution, 1e-9)
    free = _free_flowing(replica) if replica.has_queues else delays
    if may_serve:
        idle = replace(replica, entering=replica.entering * LIGHT_LOAD).sample()
        free = max(free, idle.delivered - idle.sent, key=lambda each: _evidence(each, width))
    is_congested = _evidence(free, width) > GAIN * _evidence(delays, width)

    if replica.can_replay and (is_congested or hides_firings):
        by_count = hides_firings and not any(polls)
        other, rest, replay = _replayed(replica, waits, by_count)
        if by_count or _evidence(rest, width) > _evidence(delays, width):
            sample, delays, fields["replay"] = other, rest, replay
    if is_congested:
        # The replica starts empty, and its packets are all of one size.
        is_alike = not (is_obscured or replica.observer.start or np.ptp(replica.sends.sizes()))
        is_known = is_alike and GAIN * _evidence(delays, width) > _evidence(free, width)
        fields["congestion"] = "replayed" if is_known else "unknown"

    rng = np.random.default_rng(0)
    routes = [delays[probes] for probes in sample.by_mix] or [delays]
    # Any law serves slower polls too, since each inbox adds its own wait.
    groups = [each + min(polls) * rng.random(len(each)) for each in routes]
    everyone = delays + (waits(len(delays), offline=False) if waits else 0)
    apart = _set_apart(groups, everyone, width)
    return fields | {"pair_quantiles": [quantiles_of(each, resolution) for each in apart]}


def _free_flowing(replica: Replica) -> Floats:
    """Sample the delays that the system would have without limits on bandwidth."""
    unlimited = {"bandwidth": None, "buffer": None}
    edges = {
        node: [edge._replace(link=edge.link.model_copy(update=unlimited)) for edge in out]
        for node, out in replica.layout.edges.items()
    }
    sample = replace(replica, layout=replica.layout._replace(edges=edges)).sample()
    return sample.delivered - sample.sent


def _replayed(
    replica: Replica, waits: Callable[..., Floats] | None, by_count: bool
) -> tuple[DelaySample, Floats, ReplayedDelays | None]:
    """Predict departures by one replay, and give another with the delays that it leaves over."""
    sent, left = _departures(replace(replica, replay=1).sample())
    other = replace(replica, replay=2).sample()
    if not (len(sent) and np.isfinite(other.delivered).any()):
        return other, other.delivered - other.sent, None
    rest = other.delivered - np.interp(other.sent, sent, left)
    if by_count:
        ticks = np.interp(other.seen, sent, left)
        rest = counted_by(ticks, other.delivered) - counted_by(ticks, other.delivered - rest)
    arrived = rest[np.isfinite(rest)]
    whole, prompt = (
        quantiles_of(
            arrived + (waits(len(arrived), offline=offline) if waits else 0),
            replica.observer.resolution,
        )
        for offline in (True, False)
    )
    laws = {"delay_quantiles": whole, "prompt_quantiles": prompt}
    return (
        other,
        rest,
        ReplayedDelays(sent=sent.tolist(), left=left.tolist(), by_count=by_count, **laws),
    )


def _departures(sample: DelaySample) -> tuple[Floats, Floats]:
    """Pair the k-th send with the k-th delivery, and average that over the runs."""
    arrived = np.isfinite(sample.delivered)
    sent, knot = np.unique(np.sort(sample.sent[arrived]), return_inverse=True)
    left = np.bincount(knot, np.sort(sample.delivered[arrived])) / np.bincount(knot)
    kept = np.linspace(0, len(sent) - 1, min(len(sent), MOST_KNOTS)).astype(int)
    return sent[kept], left[kept]


def _set_apart(groups: list[Floats], everyone: Floats, width: float) -> list[Floats]:
    """Pick the groups whose own law gives them far more evidence than any other law at hand."""
    laws = [everyone]
    for group in sorted(groups, key=len, reverse=True):
        if np.isfinite(group).sum() < FEWEST_PROBES or len(laws) > MOST_PAIR_LAWS:
            continue
        own = _evidence(group, width)
        if all(
            own * _evidence(law, width) > GAIN * _overlap(group, law, width) ** 2 for law in laws
        ):
            laws.append(group[np.isfinite(group)])
    return laws[1:]


def _evidence(delays: Floats, width: float) -> float:
    """A message's evidence goes with the integral of the squared density of its delay."""
    return _overlap(delays[::2], delays[1::2], width)


def _overlap(one: Floats, other: Floats, width: float) -> float:
    """Give the chance that a delay from each sample are within half a `width` of each other."""
    one, other = (np.sort(each[np.isfinite(each)]) for each in (one, other))
    near = other.searchsorted(one + width / 2) - other.searchsorted(one - width / 2)
    return float(near.sum() / max(len(one) * len(other), 1))
