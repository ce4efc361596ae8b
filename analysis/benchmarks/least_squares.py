"""Time least squares beside numpy.linalg.lstsq on the same data, and check that they agree.

netsim's time runs from the observation to the estimate with its standard errors. lstsq is handed
its two dense matrices ready made. At --users 1000 --rounds 100000 those take about 4 GB.
"""

import math
import time
from statistics import median

import numpy as np
import pandas as pd
from scipy.signal import lfilter

import netsim
from analysis.scaffold import arguments, save


def dense_rounds(observed: netsim.Observed, rounds: int, alpha: float) -> list[np.ndarray]:
    """Give the expected departures and the deliveries, rounds by users, for a period of 1."""
    tables = []
    for side, lag in (observed.sent, 0), (observed.delivered, 1):
        times, users = side.arrays()
        tables.append(table := np.zeros((rounds + 1, len(side.names))))
        np.add.at(table, (times.astype(int) - lag, users), 1)
    return [lfilter([alpha], [1, alpha - 1], tables[0][:rounds], axis=0), tables[1][:rounds]]


def timed(work, tries: int):
    seconds = []
    for _ in range(tries):
        start = time.process_time()
        result = work()
        seconds.append(time.process_time() - start)
    return median(seconds), result


def compare(users: int, rounds: int, per_round: int, alpha: float, tries: int) -> dict:
    simulation = netsim.Simulation(netsim.BinomialPoolMix(period=1, alpha=alpha), seed=1)
    simulation.add_traffic(netsim.Population(users=users, rate=per_round / users, contacts=25))
    observed = simulation.run(until=rounds + 0.5).observed
    ours, estimate = timed(
        lambda: netsim.attack(observed, "least-squares", max_error=math.inf), tries
    )
    matrices = dense_rounds(observed, rounds, alpha)
    theirs, (shares, *_) = timed(lambda: np.linalg.lstsq(*matrices), tries)
    return {
        "alpha": alpha,
        "messages": observed.sent.count,
        "netsim_seconds": ours,
        "lstsq_seconds": theirs,
        "times_faster": theirs / ours,
        "largest_difference": np.abs(estimate.profiles.to_numpy() - shares).max(),
    }


def main() -> None:
    options = arguments(__doc__, users=300, rounds=20_000, tries=3).parse_args()
    rows = [
        compare(options.users, options.rounds, per_round, alpha, options.tries)
        for per_round, alpha in [(10, 1.0), (10, 0.5), (200, 0.5)]
    ]
    save(options.out, "least_squares", pd.DataFrame(rows))


if __name__ == "__main__":
    main()
