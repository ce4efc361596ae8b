"""Estimate the delay distribution by Monte Carlo.

A replica of the system is built from the public parameters, is fed the observed sends, and has a
seed of its own. It tells the observer nothing that it could not work out for itself.
"""

import math
from dataclasses import dataclass
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np
import pandas as pd

from netsim.agents.behaviour import Process
from netsim.agents.runtime import Engine
from netsim.agents.user import User
from netsim.base.arrays import Floats, Ints
from netsim.base.streams import Streams
from netsim.mixes.rules import Mix
from netsim.network.topology import Layout
from netsim.solvers.rounds.delays import untied
from netsim.trace.codes import DELIVERED, LOST, MIX_DUMMY, REAL, SENDER_DUMMY
from netsim.trace.record import Record
from netsim.trace.sightings import Sightings
from netsim.trace.store import concatenate, take
from netsim.trace.viewpoint import Observer

# The replica's noise must stay well under an attack's, so its probes grow with the observation.
_FEWEST_PROBES, _FEWEST_LONE_PROBES, _MOST_PROBES = 10_000, 100_000, 1_000_000
_FEWEST_REPLAYED = 50_000
_SENDS_PER_PROBE = 4
_REFILLS = 200  # of every pool, so that filling them at the start hardly counts
_FEWEST_REFILLS, _MOST_RUNS = 5, 10
_SENDS_PER_STRETCH, _SENDS_PER_RATE = 2_000, 100
_FIRST_SEED = 2**62


class DelaySample(NamedTuple):
    """Times by the observer's clock. `delivered` is NaN for a probe that was not.

    `seen` are the sends that the observer would notice, in order. `arrival` is the chance that a
    message is not lost, and `injected` the share of the deliveries that a mix made up. Where routes
    are pinned, `by_mix` lists the probes that went through each mix.
    """

    seen: Floats
    sent: Floats
    delivered: Floats
    arrival: float
    injected: float
    by_mix: list[Ints]


@dataclass(frozen=True)
class Replica:
    """Of all sends, the share `in_view` is seen, and the share `entering` gets into a pool.

    The mixes add `mix_dummies` a second. If the observer `knows_phase`, timed mixes fire at
    multiples of their period. Replays are numbered from 1, and differ in their seeds.
    A `replay` takes every send at its own time, while a law needs only some stretches of them.
    """

    layout: Layout
    observer: Observer
    sends: Sightings
    in_view: float = 1.0
    entering: float = 1.0
    size: float = 1.0
    mix_dummies: float = 0.0
    knows_phase: bool = True
    replay: int = 0

    @property
    def load(self) -> float:
        """How many messages enter the first pools for each send seen."""
        return max(self.entering, 0.001) / max(self.in_view, 0.01)

    @property
    def pools(self) -> list[Mix]:
        """The mixes whose choice depends on what they hold."""
        return [rule for rule in self.layout.mixes.values() if not rule.independent]

    @property
    def fires_on_count(self) -> bool:
        """Whether some mix waits for messages alone, so that delays stretch in thin traffic."""
        return any(pool.firing_threshold and not pool.firing_period for pool in self.pools)

    @property
    def has_queues(self) -> bool:
        """Whether some link's bandwidth makes packets wait their turn."""
        return any(edge.link.bandwidth for edge in self.layout.all_edges())

    @property
    def is_crowded(self) -> bool:
        """Whether one message can hold up another, or hurry it."""
        return bool(self.pools) or self.has_queues or self.layout.has_processes

    @property
    def can_replay(self) -> bool:
        """Whether the sends are few enough to simulate them all."""
        return self.sends.count * self.load < 2 * _MOST_PROBES

    @cached_property
    def usual_sample(self) -> DelaySample:
        """The `sample` with its default number of runs, drawn once."""
        return self.sample()

    @property
    def _keeps_times(self) -> bool:
        return bool(self.replay or self.layout.outages)

    def sample(self, most_runs: int = _MOST_RUNS) -> DelaySample:
        """Send probes at the times of the observed sends, through several runs if they are few."""
        rng = np.random.default_rng(self.replay)

        def read_clock(times: Floats) -> Floats:
            return self.observer.read_clock(times, lambda _: 1 - rng.random(len(times)))

        seen, probes = self._crowd(rng, most_runs) if self.is_crowded else self._lone_probes(rng)
        records = [self._simulate(times, number).record() for number, times in enumerate(probes)]
        rows = concatenate([chunk.fetch() for record in records for chunk in record.message_chunks])
        is_added = (rows["kind"] != REAL) & (rows["status"] == DELIVERED)
        is_added &= (rows["kind"] != MIX_DUMMY) | (rows["sender"] < 0)  # not the replica's own
        added = int((rows["time"][is_added] <= probes[0].max(initial=0)).sum())
        rows = take(rows, np.flatnonzero(rows["kind"] == REAL))
        arrived, lost = rows["status"] == DELIVERED, int((rows["status"] == LOST).sum())
        delivered = np.full(len(arrived), np.nan)
        delivered[arrived] = read_clock(rows["time"][arrived])
        arrival = 1 - lost / max(lost + int(arrived.sum()), 1)
        # Each probe that stands for a send in view must get the same clock error as that send.
        noted = read_clock(seen)
        sent = read_clock(rows["sent"])
        if len(seen) and self.observer.jitter:
            at = seen.searchsorted(rows["sent"]).clip(max=len(seen) - 1)
            sent = np.where(seen[at] == rows["sent"], noted[at], sent)
        injected = added / max(added + int(arrived.sum()), 1)
        by_mix = _by_mix(records) if self.layout.pinned else []
        return DelaySample(np.sort(noted), sent, delivered, arrival, injected, by_mix)

    def picks_at_random(self) -> bool:
        """Say whether the one mix leaves it to chance which of its messages go."""
        probes = self._some_sends(_FEWEST_PROBES, _SENDS_PER_STRETCH)
        return all(self._simulate(probes, 0).memoryless())

    def stays(self) -> tuple[Floats, Floats]:
        """Give when each probe came to the one mix and left it, unless any was lost or added."""
        record = self._simulate(self._some_sends(_FEWEST_PROBES, _SENDS_PER_STRETCH), 0).record()
        rows, stays = (
            concatenate([chunk.fetch() for chunk in chunks])
            for chunks in (record.message_chunks, record.hop_chunks)
        )
        if (rows["kind"] != REAL).any() or (rows["status"] == LOST).any():
            return np.empty(0), np.empty(0)
        return stays["arrived"], stays["left"]

    def _wanted(self, fewest: int) -> int:
        return min(max(fewest, self.sends.count // _SENDS_PER_PROBE), _MOST_PROBES)

    def _lone_probes(self, rng: np.random.Generator) -> tuple[Floats, list[Floats]]:
        """Where messages never meet, any sends will do, and repeats do no harm."""
        wanted = self._wanted(_FEWEST_LONE_PROBES)
        times = self._some_sends(wanted, 1)
        repeats = math.ceil(wanted / max(len(times), 1))
        return np.empty(0), [self._unrounded(np.tile(times, repeats), rng)]

    def _crowd(self, rng: np.random.Generator, most_runs: int) -> tuple[Floats, list[Floats]]:
        """Give the sends in view, and for each run all that enter it."""
        room = sum(pool.capacity for pool in self.pools)
        wanted = _FEWEST_REPLAYED if self.replay else max(_FEWEST_PROBES, _REFILLS * room)
        wanted = self._wanted(wanted)
        sampled = _MOST_PROBES if self._keeps_times else wanted
        seen = np.sort(
            self._unrounded(self._some_sends(sampled / self.load, _SENDS_PER_STRETCH), rng)
        )
        seen = untied(seen) if self.replay else seen
        if len(seen) and not self._keeps_times:
            # Sends too few to flush the pools are repeated, or only the shortest delays would show.
            lap = (seen[-1] - self.observer.start) * (1 + 1 / len(seen))
            laps = math.ceil(min(_FEWEST_REFILLS * room, _MOST_PROBES) / len(seen) / self.load)
            seen = np.sort(np.add.outer(lap * np.arange(max(laps, 1)), seen), axis=None)
        runs = min(most_runs, math.ceil(wanted / max(1, len(seen) * self.load)))
        # Dummies that the first mix drops still take their turn in the link before it.
        load = self.load / min(max(self.entering, 0.001), 1) if self.has_queues else self.load
        # What the pools held when the view began is not known.
        held = (
            rng.integers(room + 1, size=runs) if self.replay and self.observer.start else [0] * runs
        )
        return seen, [np.append(seen[:1].repeat(n), _loaded(seen, load, rng)) for n in held]

    def _some_sends(self, wanted: float, stretch: int) -> Floats:
        """Take stretches of consecutive sends, evenly from the whole observation."""
        stride, earlier, parts = max(1, int(self.sends.count / wanted)), 0, [np.empty(0)]
        for times, _ in self.sends.pieces():
            parts.append(times[np.arange(earlier, earlier + len(times)) // stretch % stride == 0])
            earlier += len(times)
        times = np.concatenate(parts)
        if stride > 1 and stretch > 1 and not self._keeps_times:
            # Join the stretches, or whatever the pools hold would sit out the time between them.
            skipped = np.zeros(len(times))
            skipped[stretch::stretch] = np.diff(times)[stretch - 1 :: stretch]
            times -= skipped.cumsum()
        return times.clip(0)

    def _unrounded(self, times: Floats, rng: np.random.Generator) -> Floats:
        return times + self.observer.resolution * rng.random(len(times))

    def _simulate(self, times: Floats, number: int) -> Engine:
        seed = _FIRST_SEED + _MOST_RUNS * self.replay + number
        engine = Engine(self.layout._replace(pinned=False), Streams(seed))  # probes are one pair
        engine.add("probe", partial(self._send_all, times=times))
        last = float(times.max(initial=0))
        # A pool that never empties would go on firing, so it gets only as long again.
        is_endless = self.pools or self.layout.has_processes
        engine.advance(2 * last - times.min(initial=last) + 1 if is_endless else 100 * last + 1e6)
        return engine

    def _send_all(self, user: User, times: Floats) -> Process:
        if self.has_queues and len(times) > 1:
            # Dummies keep a steady rate, so they are more of the sends at quiet times.
            gaps = pd.Series(np.gradient(times)).rolling(_SENDS_PER_RATE, 1, center=True).mean()
            share = (1 - self.entering) * gaps.to_numpy()
            is_dropped = gaps.mean() * user.rng.random(len(times)) < share
            added = user.rng.poisson(self.mix_dummies * np.ptp(times))
            dummies = {
                SENDER_DUMMY: times[is_dropped],
                MIX_DUMMY: np.sort(user.rng.uniform(times.min(), times.max(), added)),
            }
            for kind, at in dummies.items():
                user.post(at, user.addresses(["probe"]).repeat(len(at)), kind=kind, size=self.size)
            times = times[~is_dropped]
        yield user.send_many(times, "probe", size=self.size)


def _by_mix(records: list[Record]) -> list[Ints]:
    """List the probes that went through each mix, numbered through all the runs."""
    probes, mixes, earlier = [], [], 0
    for record in records:
        rows, visits = (
            concatenate([chunk.fetch() for chunk in chunks])
            for chunks in (record.message_chunks, record.hop_chunks)
        )
        ids = pd.Index(rows["id"][rows["kind"] == REAL])
        place = ids.get_indexer(pd.Index(visits["id"]))
        probes.append(earlier + place[place >= 0])
        mixes.append(visits["mix"][place >= 0])
        earlier += len(ids)
    by_mix = pd.Series(np.concatenate(probes)).groupby(np.concatenate(mixes))
    return [each.to_numpy() for _, each in by_mix]


def _loaded(times: Floats, load: float, rng: np.random.Generator) -> Floats:
    """Thin the sends to `load` times as many, or add others whose rate follows theirs."""
    if load <= 1 or len(times) < 2:
        return times[rng.random(len(times)) < load]
    knots = np.r_[: len(times) - 1 : _SENDS_PER_RATE, len(times) - 1]
    places = rng.uniform(0, len(times) - 1, round((load - 1) * len(times)))
    return np.sort(np.append(times, np.interp(places, knots, times[knots])))
