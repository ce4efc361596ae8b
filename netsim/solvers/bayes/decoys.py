"""Decoys: senders moved in time, who keep their bursts and the crowd's hours.

A shift by the clock would take a decoy out of the hours in which inboxes fill, so it would meet
fewer bursts by chance than a stranger does. Time is therefore counted in the crowd's own steps.
"""

import numpy as np

from netsim.base.arrays import Floats, Ints
from netsim.base.compiled import compiled
from netsim.solvers.chance import offsets
from netsim.solvers.rounds.clocks import Clock

STEP = 10  # different senders, so that no one's own bursts set the pace


def decoy_rounds(
    sent_in: Ints, sender: Ints, weight: Floats, clock: Clock, least: float, seed: int
) -> Ints:
    """Move each sender, circularly, by once to twice the steps that `least` rounds usually hold.

    The sends are in order of round, and `weight` is the real messages that each stands for.
    """
    senders, lap = int(sender.max(initial=0)) + 1, clock.stop - clock.first
    begins = np.append(clock.first, sent_in[_ends_of_steps(sender, weight, senders)] + 0.5)
    edges = np.concatenate([begins - lap, begins, begins + lap, [clock.stop + lap]])
    steps = np.arange(len(edges))
    usual = np.median(np.interp(begins + least, edges, steps) - np.interp(begins, edges, steps))
    usual = min(float(usual), len(begins) / 4)
    step = np.interp(sent_in + 0.5, edges, steps) + offsets(senders, usual, 2 * usual, seed)[sender]
    moved = np.floor(np.interp(step, steps, edges)).astype(np.int64)
    return np.asarray(clock.first + (moved - clock.first) % lap)


@compiled
def _ends_of_steps(sender: Ints, weight: Floats, senders: int) -> Ints:
    """Give the sends at which `STEP` more senders have written, each counting for at most 1."""
    ends, step, total = np.empty(len(sender), np.int64), 0, 0.0
    seen_in, counted = np.full(senders, -1), np.zeros(senders)
    for send, who in enumerate(sender):
        before = counted[who] if seen_in[who] == step else 0.0
        seen_in[who], counted[who] = step, min(before + weight[send], 1.0)
        total += counted[who] - before
        if total >= STEP:
            ends[step], step, total = send, step + 1, 0.0
    return ends[:step]
