"""Whose packet each delivery may be, given the trails into and out of the honest mixes."""

from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from netsim.base.arrays import Bools, Floats, Ints
from netsim.base.compiled import compiled
from netsim.base.ordering import groups
from netsim.trace.inside import MixLoad


class Trails(NamedTuple):
    """The columns of `Inside.trails`, with names as numbers, and -1 for a blank."""

    start: Floats
    sender: Ints
    from_mix: Ints
    end: Floats
    receiver: Ints
    to_mix: Ints


def origins(trails: Trails, loads: list[MixLoad], senders: int, most: int) -> csr_array:
    """Give each trail that a receiver got from a mix its senders' chances, where over 1 / `most`.

    A mix is taken to send a random pick of what it holds, so a departure has the mean of the
    distributions in the pool (theorem 1 of the Loopix paper).
    """
    came, went = np.flatnonzero(trails.to_mix >= 0), np.flatnonzero(trails.from_mix >= 0)
    trail, arrives = np.r_[came, went], np.arange(len(came) + len(went)) < len(came)
    mix, time = np.r_[trails.to_mix[came], trails.from_mix[went]], trails.start[trail]
    time[arrives] = np.maximum(trails.end[came], trails.start[came])
    # Within an instant, timers fire first, and then packets go on from mix to mix.
    depth, prompt = (np.array([getattr(m, key) for m in loads]) for key in ("depth", "prompt"))
    turn = np.where(arrives, depth[mix], np.where(prompt[mix], depth[mix] + 1e-3, 0))
    order = np.lexsort((turn, time))
    trail, arrives, mix, time = trail[order], arrives[order], mix[order], time[order]
    kept = np.ones(len(time))
    for number, own in groups(mix):
        if arrives[own].any():
            kept[own[arrives[own]]] = _kept(time[own], arrives[own], loads[number])
    is_relayed = (trails.from_mix >= 0) & (trails.to_mix >= 0)
    in_flight = (np.where(arrives, -1, 1) * is_relayed[trail]).cumsum()
    slots = in_flight.max(initial=0) + np.count_nonzero(is_relayed & (trails.end <= trails.start))
    seen = np.array([load.seen_in for load in loads])
    space = np.count_nonzero(trails.receiver[went] >= 0) * min(most, senders)
    rows, columns, chances = np.empty(space, np.int32), np.empty(space, np.int32), np.empty(space)
    used = _spread(
        (trail, arrives, mix, kept),
        (trails.sender, trails.receiver >= 0, is_relayed),
        seen,
        np.zeros((len(loads), senders), np.float32),
        np.empty((min(slots, 20_000_000 // senders), senders), np.float32),
        1 / most,
        (rows, columns, chances),
    )
    return csr_array((chances[:used], (rows[:used], columns[:used])), (len(trails.start), senders))


def _kept(time: Floats, arrives: Bools, load: MixLoad) -> Floats:
    """Give the share of one mix's pool that stayed from each arrival's predecessor until it."""
    if load.seen_in == load.seen_out == 1:
        held = np.where(arrives, 1, -1).cumsum()
        after = held[arrives] - min(held.min(), 0)
        return np.asarray((after - 1) / np.r_[1, after[:-1]])
    # The pool cannot be counted, so it drains at its mean rate: at firings, if any show.
    departures = time[~arrives]
    fires = ~arrives
    fires[~arrives] = np.diff(departures, prepend=-np.inf) > 0
    if 1.2 * fires.sum() < len(departures):
        stays = max(1 - float(np.diff(time[fires]).mean() if fires.sum() > 1 else 0) / load.stay, 0)
        return np.asarray(stays ** np.diff(fires.cumsum()[arrives], prepend=0))
    return np.exp(-np.diff(time[arrives], prepend=time[0]) / load.stay)


@compiled
def _spread(
    events: tuple[Ints, Bools, Ints, Floats],
    trails: tuple[Ints, Bools, Bools],
    seen: Floats,
    pools: Floats,
    carried: Floats,
    least: float,
    found: tuple[Ints, Ints, Floats],
) -> int:
    trail, arrives, mix, kept = events
    sender, is_delivered, is_relayed = trails
    rows, columns, chances = found
    mass, slot = np.zeros(len(pools)), np.full(len(sender), -1)
    free, spare, used = np.arange(len(carried)), len(carried), 0
    for event in range(len(trail)):
        t, m = trail[event], mix[event]
        pool = pools[m]
        if arrives[event]:
            keep = np.float32(kept[event])
            mass[m] = keep * mass[m] + 1
            for i in range(len(pool)):
                pool[i] = pool[i] * keep if pool[i] > 1e-12 else 0
            if slot[t] >= 0:
                for i in range(len(pool)):
                    pool[i] += carried[slot[t], i]
                free[spare], spare = slot[t], spare + 1
            elif sender[t] >= 0:
                pool[sender[t]] += 1
            slot[t] = -2
        elif mass[m]:
            scale = np.float32(seen[m] / mass[m])
            if is_relayed[t] and spare and slot[t] == -1:
                spare -= 1
                slot[t] = free[spare]
                for i in range(len(pool)):
                    carried[slot[t], i] = pool[i] * scale
            elif is_delivered[t]:
                for i in range(len(pool)):
                    if pool[i] * scale > least:
                        rows[used], columns[used], chances[used] = t, i, pool[i] * scale
                        used += 1
    return used
