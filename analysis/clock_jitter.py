"""What clock jitter costs the observer.

Every time that the observer writes down is off by a Gaussian error. Four mixes have the same mean
delay of a minute. An observer who allows for the jitter is compared with one who does not.
"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from scipy.special import erfcx

import netsim
from analysis.scaffold import arguments, band, panels, save

DAY, DELAY = 86_400, 60
MIXES = {
    "timed": netsim.TimedMix(period=2 * DELAY),
    "threshold": netsim.ThresholdMix(threshold=21),  # a message waits for 10 more, 6 s apart
    "binomial pool": netsim.BinomialPoolMix(period=DELAY / 1.5, alpha=0.5),
    "continuous": netsim.ContinuousMix(mean_delay=DELAY),
}
JITTERS = [0.6, 2, 6, 20, 60, 200]
DAYS = [1, 2, 4, 8, 16, 32]


def simulate(mix: netsim.Mix, jitter: float, days: float, seed: int) -> netsim.Run:
    """One seed gives the same messages whatever the observer's clock."""
    sim = netsim.Simulation(mix, observer=netsim.Observer(jitter=jitter), seed=seed)
    sim.add_traffic(netsim.Population(users=50, rate=1 / 300, contacts=5))
    return sim.run(until=days * DAY)


def error(observed: netsim.Observed, run: netsim.Run) -> float:
    score = netsim.attack(observed, "least-squares").score(run)
    return score.mse / score.blind_mse


def cost(mix: netsim.Mix, seed: int) -> Iterator[dict[str, float]]:
    """Give the error after four days, and its ratio to that with an exact clock."""
    runs = (simulate(mix, jitter, 4, seed) for jitter in [0, *JITTERS])
    exact, *errors = (error(run.observed, run) for run in runs)
    for jitter, found in zip(JITTERS, errors, strict=True):
        yield {"jitter": jitter, "error": found, "cost": found / exact}


def patience(seed: int) -> Iterator[dict[str, float | str]]:
    """Follow three observers of the pool. The jitter is as large as the mean delay."""
    exact, shaky = (simulate(MIXES["binomial pool"], j, DAYS[-1], seed) for j in (0, DELAY))
    observers = {
        "exact clock": exact.observed,
        "allows for the jitter": shaky.observed,
        "trusts its clock": replace(shaky.observed, system=exact.observed.system),
    }
    for name, observed in observers.items():
        for days in DAYS:
            seen = observed.between(0, days * DAY)
            yield {"observer": name, "days": days, "error": error(seen, exact)}


def main() -> None:
    options = arguments(__doc__, repeats=10).parse_args()
    shared = {"repeats": options.repeats, "jobs": options.jobs}
    costs = netsim.sweep(cost, {"mix": MIXES}, by=["jitter"], **shared).summary()
    errors = netsim.sweep(patience, by=["observer", "days"], **shared).summary()

    figure, (left, right) = panels(2)
    for mix, rows in costs.groupby("mix", sort=False):
        band(left, rows, "jitter", "cost", label=mix)
    jitters = np.geomspace(JITTERS[0], JITTERS[-1])
    left.plot(jitters, 1 / erfcx(2**0.5 * jitters / DELAY), "k--", lw=1, label="theory, continuous")
    left.set(xlabel="Jitter, seconds", ylabel="Error, times that with an exact clock")
    left.set(title="Mixes with a mean delay of 60 s", xscale="log", yscale="log")
    left.set_xticks(JITTERS, map(str, JITTERS))
    left.set_yticks([1, 2, 5, 10], ["1", "2", "5", "10"])
    for color, (observer, rows) in enumerate(errors.groupby("observer", sort=False), start=4):
        band(right, rows, "days", "error", label=observer, color=f"C{color}")
    right.set(xlabel="Days observed", ylabel="Error, as a share of a blind guess's")
    right.set(title="The pool, with 60 s of jitter", xscale="log", yscale="log")
    right.set_xticks(DAYS, map(str, DAYS))
    right.set_yticks([0.01, 0.03, 0.1, 0.3, 1], ["0.01", "0.03", "0.1", "0.3", "1"])
    for ax in (left, right):
        ax.minorticks_off()
        ax.legend()
    save(options.out, "clock-jitter", figure, costs)
    save(options.out, "patience", errors)


if __name__ == "__main__":
    main()
