"""Time `bayes` on a log through a threshold mix of 20, on all cores and then on one (Linux)."""

import os
import time
from pathlib import Path

import pandas as pd

import netsim
from analysis.scaffold import arguments, save


def main() -> None:
    parser = arguments(__doc__)
    parser.add_argument("log", type=Path, help="a file of sender, receiver and time")
    options = parser.parse_args()
    sim = netsim.Simulation(netsim.ThresholdMix(threshold=20), seed=1)
    sim.add_traffic(netsim.Replay(options.log))
    run, cores = sim.run(), os.sched_getaffinity(0)
    rows, results = [], []
    for allowed in (cores, {min(cores)}):
        os.sched_setaffinity(0, allowed)
        wall, cpu = time.perf_counter(), time.process_time()
        estimate = netsim.attack(run.observed, "bayes")
        wall, cpu = time.perf_counter() - wall, time.process_time() - cpu
        results.append(estimate.pairs())
        rows.append(
            {
                "cores": len(allowed),
                "seconds": wall,
                "cpu_seconds": cpu,
                "misclassified": netsim.curves(estimate, run).misclassified_at_true_count,
                "r_hat": estimate.diagnostics.get("r_hat"),
                "same_as_first": results[-1].equals(results[0]),
            }
        )
    save(options.out, "bayes", pd.DataFrame(rows))


if __name__ == "__main__":
    main()
