"""The default attack's CPU time on random systems, for whichever netsim is on the path.

The yardstick runs it under another release. It takes a cap in seconds and the logs as arguments,
reads a seed from each line of its input, and answers with the time.
"""

import sys
import time
from contextlib import suppress
from pathlib import Path

from random_systems import MOST_PACKETS, draw

import netsim


def seconds(system: dict, cap: float) -> float:
    """Give the time taken, or the time at which the attack was stopped for passing the cap."""
    observed = netsim.Scenario(system).run().observed
    observed.system  # noqa: B018  # measuring the delay law is no part of an attack's time
    start = time.process_time()

    def check(_: float) -> None:
        if time.process_time() - start > cap:
            raise TimeoutError

    with suppress(TimeoutError, netsim.InputError):
        netsim.attack(observed, progress=check)
    return time.process_time() - start


if __name__ == "__main__":
    cap, logs = float(sys.argv[1]), [Path(name) for name in sys.argv[2:]]
    seconds(draw(0, (), MOST_PACKETS // 60), cap)  # keeps compiling out of the times
    for line in sys.stdin:
        print(seconds(draw(int(line), logs), cap), flush=True)
