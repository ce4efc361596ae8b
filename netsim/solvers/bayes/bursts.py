"""Messages that one sender sends at one instant, which in mail seldom share a receiver."""

import numpy as np

from netsim.base.arrays import Ints
from netsim.solvers.rounds.clocks import Clock
from netsim.trace.sightings import Sightings

LONGEST = 32  # a move looks through the whole burst, so longer ones are cut into pieces
KINDS = 1, 2, 16  # the least size of each kind: one message, a few copies, and a circular


def bursts_of(sent: Sightings, clock: Clock) -> tuple[Ints, Ints]:
    """Give the range and kind of each send's burst. Sends are listed by round, then by sender."""
    times, sender = sent.arrays()
    rounds = clock.of_sends(times, 0)
    order = np.lexsort((sender, rounds))[slice(*np.searchsorted(rounds, [clock.first, clock.stop]))]
    opens = (np.diff(times[order], prepend=np.nan) != 0) | (np.diff(sender[order], prepend=-1) != 0)
    place = np.arange(len(order))
    start = place - (place - np.maximum.accumulate(place * opens)) % LONGEST
    stop = np.searchsorted(start, start, "right")
    kind = np.searchsorted(KINDS[1:], stop - start, "right")
    return np.column_stack([start, stop]).astype(np.int32), kind.astype(np.uint8)
