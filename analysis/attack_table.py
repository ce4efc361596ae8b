"""Every method's accuracy and CPU time, through threshold, timed and pool mixes.

The traffic is each log that is named, or else made up: 100 users with 10 to 25 contacts, who
together send 10 messages a period for 3,000 periods. `misclassified` is the share of wrong verdicts
when as many pairs are linked as are related, and `own_cut` that of the method's own verdicts.
`error` is a sender's squared error, weighted by messages sent. `bayes` is averaged over `--seeds`.
"""

import time
from pathlib import Path

import pandas as pd

import netsim
from analysis.scaffold import arguments, save

METHODS = [
    "sda",
    "least-squares",
    "recursive-least-squares",
    "constrained-least-squares",
    "reply-aware-least-squares",
    "contingency",
    "bayes",
]


def measure(
    traffic: Path | None, mix: netsim.Mix, period: float, methods: list[str], seeds: int
) -> list[dict]:
    sim = netsim.Simulation(mix, seed=1)
    made_up = netsim.Population(users=100, rate=0.1 / period, contacts=(10, 25))
    sim.add_traffic(netsim.Replay(traffic) if traffic else made_up)
    run, rows = sim.run(until=None if traffic else 3000 * period), []
    for method in methods:
        tries = [{"seed": seed} for seed in range(seeds)] if method == "bayes" else [{}]
        try:
            warm_up(method)
            table = pd.DataFrame([scored(run, method, options) for options in tries])
        except netsim.InputError:  # the method does not apply, and gets no row
            continue
        noise = table["misclassified"].sem()
        rows.append({"method": method, "standard_error": noise, **table.mean()})
    return rows


def scored(run: netsim.Run, method: str, options: dict) -> dict:
    start = time.process_time()
    estimate = netsim.attack(run.observed, method, **options)
    seconds, score = time.process_time() - start, estimate.score(run)
    return {
        "misclassified": netsim.curves(estimate, run).misclassified_at_true_count,
        "own_cut": score.misclassified,
        "blind": score.blind_misclassified,
        "error": score.weighted_mse * score.receivers,
        "seconds": seconds,
    }


def warm_up(method: str) -> None:
    """Keep importing and compiling out of the time."""
    sim = netsim.Simulation(netsim.TimedMix(period=1), seed=1)
    sim.add_traffic(netsim.Population(users=5, rate=0.3, contacts=2))
    netsim.attack(sim.run(until=50).observed, method)


def main() -> None:
    parser = arguments(__doc__, threshold=20, period=600.0, alpha=0.5, seeds=1)
    parser.add_argument("logs", nargs="*", type=Path, help="files of sender, receiver and time")
    parser.add_argument("--mixes", nargs="+", choices=["threshold", "timed", "pool"])
    parser.add_argument("--methods", nargs="+", default=METHODS, choices=METHODS, metavar="NAME")
    parser.add_argument("--jobs", type=int, help="default: all cores")
    options = parser.parse_args()
    mixes = {
        "threshold": netsim.ThresholdMix(threshold=options.threshold),
        "timed": netsim.TimedMix(period=options.period),
        "pool": netsim.BinomialPoolMix(period=options.period, alpha=options.alpha),
    }
    vary = {
        "traffic": {str(log): log for log in options.logs} or {"made up": None},
        "mix": {name: mixes[name] for name in options.mixes or mixes},
    }
    fixed = {"period": options.period, "methods": options.methods, "seeds": options.seeds}
    rows = netsim.sweep(measure, vary, fixed=fixed, jobs=options.jobs).rows
    save(
        options.out, "attack_table", rows.filter(regex="^(?!repeat|seed)").dropna(axis=1, how="all")
    )


if __name__ == "__main__":
    main()
