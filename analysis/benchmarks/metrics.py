"""CPU time of each metric beside the simulation's, and the peak memory of all of them together."""

import resource
import sys
import time
from collections.abc import Callable
from functools import partial
from typing import Any

import pandas as pd

import netsim
from analysis.scaffold import arguments, save
from netsim import metrics

USERS, RATE = 100, 5
SYSTEMS = {
    "pool": (netsim.BinomialPoolMix(period=1, alpha=0.5), None, []),
    "layers": (netsim.ContinuousMix(mean_delay=0.1), netsim.Stratified(), ["mix1-1", "mix2-1"]),
}
METRICS = (metrics.summary, metrics.occupancy, metrics.compromised_routes, metrics.entropy)


def simulate(system: str, messages: float) -> netsim.Run:
    mix, network, corrupt = SYSTEMS[system]
    sim = netsim.Simulation(mix, network, observer=netsim.Observer(corrupt=corrupt), seed=1)
    sim.add_traffic(netsim.Population(users=USERS, rate=RATE, contacts=25))
    return sim.run(until=messages / (USERS * RATE))


def timed(work: Callable[[], Any]) -> tuple[Any, float]:
    start = time.process_time()
    return work(), time.process_time() - start


def peak_megabytes() -> float:
    unit = 1 if sys.platform == "darwin" else 1024
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit / 1e6


def main() -> None:
    parser = arguments(__doc__, messages=1e6)
    parser.add_argument("--system", choices=SYSTEMS, default="pool")
    options = parser.parse_args()
    metrics.entropy(simulate(options.system, 1e4))  # compiles
    run, seconds = timed(partial(simulate, options.system, options.messages))
    rows = [("simulation", seconds, peak_megabytes())]
    for metric in METRICS:
        rows.append((metric.__name__, timed(partial(metric, run))[1], peak_megabytes()))
    table = pd.DataFrame(rows, columns=["step", "cpu_seconds", "peak_mb_so_far"])
    save(options.out, options.system, table)


if __name__ == "__main__":
    main()
