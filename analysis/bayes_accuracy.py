"""The error of `auto` on made-up traffic, and whether its probabilities can be taken at their word.

"tifs" is the benchmark of Pérez-González, Troncoso and Oya (IEEE TIFS, 2014, figure 7).
"""

import numpy as np
import pandas as pd

import netsim
from analysis.scaffold import arguments, save

POOL, TIMED = netsim.BinomialPoolMix(period=1, alpha=0.5), netsim.TimedMix(period=1)
COVER = netsim.Dummies(senders=0.05, receivers=0.05)
CASES = {  # the mix, the dummies, each of 100 users' rate and contacts, and the seconds watched
    "tifs": (netsim.ThresholdMix(threshold=10), None, 0.1, 25, 10_000),
    "pool with dummies": (POOL, COVER, 0.1, (10, 25), 10_000),
    "short, threshold": (netsim.ThresholdMix(threshold=10), None, 0.1, (5, 20), 1_000),
    "short, pool": (POOL, None, 0.05, (3, 12), 1_500),
    "crowded": (TIMED, None, 1, (5, 20), 1_000),
}
BANDS = [0, 0.05, 0.2, 0.4, 0.6, 0.85, 0.95, 1]


def measure(case: tuple, seed: int) -> pd.DataFrame:
    """Give a row for each band of probability. Each repeats the errors of the whole estimate."""
    mix, dummies, rate, contacts, seconds = case
    sim = netsim.Simulation(mix, dummies=dummies, seed=seed)
    sim.add_traffic(netsim.Population(users=100, rate=rate, contacts=contacts))
    run = sim.run(until=seconds)
    estimate = netsim.attack(run.observed)
    rates = run.rates.pivot(index="sender", columns="receiver", values="rate")
    shares = rates.reindex_like(estimate.profiles).fillna(0).to_numpy() / rate
    covered = ((estimate.low <= shares) & (shares <= estimate.high)).to_numpy()
    chances = estimate.related.to_numpy()
    sums = {"pairs": None, "expected": chances, "related": 1.0 * (shares > 0)}
    return pd.DataFrame(
        {name: np.histogram(chances, BANDS, weights=values)[0] for name, values in sums.items()}
    ).assign(
        up_to=BANDS[1:],
        mse=estimate.score(run).mse,
        least_squares_mse=netsim.attack(run.observed, "least-squares").score(run).mse,
        covered=covered.mean(),
        related_covered=covered[shares > 0].mean(),
    )


def main() -> None:
    options = arguments(__doc__, repeats=3).parse_args()
    shared = {"repeats": options.repeats, "jobs": options.jobs}
    rows = netsim.sweep(measure, {"case": CASES}, by=["up_to"], **shared).rows
    cases = rows.groupby("case", sort=False)
    errors = cases[["mse", "least_squares_mse", "covered", "related_covered"]].mean()
    near = rows[rows["up_to"] == 0.95].groupby("case")[["pairs", "related"]].sum()
    errors = errors.assign(worst_mse=cases["mse"].max()).join(near.add_suffix("_near_0.9"))
    save(options.out, "errors", errors)
    bands = rows.groupby("up_to")[["pairs", "expected", "related"]].sum()
    shares = bands[["expected", "related"]].div(bands["pairs"], axis=0)
    save(options.out, "calibration", bands[["pairs"]].join(shares))


if __name__ == "__main__":
    main()
