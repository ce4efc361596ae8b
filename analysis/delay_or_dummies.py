"""How much delay do dummies save, at equal protection?

Protection is the attacker's error. The yardstick is a pool with no dummies and a mean delay of 16
minutes. For each dummy overhead, the study finds the delay that leaves the attacker as wrong.
"""

from collections.abc import Iterator

import numpy as np

import netsim
from analysis.scaffold import arguments, band, panels, save

USERS, RATE = 50, 1 / 1200
YARDSTICK = 16  # mean minutes in the pool
OVERHEADS = [0, 0.5, 1, 2, 4]  # dummies for each real message
TRAFFIC = {"steady": None, "bursty": netsim.Bursts(size=5, gap="1 min")}
METHODS = ["least-squares", "constrained-least-squares"]


def errors(
    bursts: netsim.Bursts | None, delay: float, overhead: float, days: float, seed: int
) -> np.ndarray:
    """Give each method's error. Half of the dummies come from senders, and half from the mix."""
    mix = netsim.BinomialPoolMix(period=delay * 60 / 1.5, alpha=0.5)  # the mean is 1.5 periods
    dummies = netsim.Dummies(senders=RATE * overhead / 2, receivers=RATE * overhead / 2)
    sim = netsim.Simulation(mix, dummies=dummies, seed=seed)
    sim.add_traffic(netsim.Population(users=USERS, rate=RATE, contacts=5, bursts=bursts))
    run = sim.run(until=days * 86_400)
    return np.array([netsim.attack(run.observed, method).score(run).mse for method in METHODS])


def equal_protection(traffic: netsim.Bursts | None, days: float, seed: int) -> Iterator[dict]:
    """Halve the delay until the error is below the yardstick's, then interpolate."""
    target = errors(traffic, YARDSTICK, 0, days, seed)
    for overhead in OVERHEADS:
        delays, gains = [YARDSTICK], [errors(traffic, YARDSTICK, overhead, days, seed) / target]
        while gains[0].max() > 1:
            delays.insert(0, delays[0] / 2)
            gains.insert(0, errors(traffic, delays[0], overhead, days, seed) / target)
        for method, curve in zip(METHODS, np.transpose(gains), strict=True):
            delay = np.exp(np.interp(0, np.log(curve), np.log(delays)))
            yield {"method": method, "overhead": overhead, "delay": delay, "gain": curve[-1]}


def main() -> None:
    options = arguments(__doc__, repeats=10, days=14.0).parse_args()
    summary = netsim.sweep(
        equal_protection,
        {"traffic": TRAFFIC},
        fixed={"days": options.days},
        repeats=options.repeats,
        by=["method", "overhead"],
        jobs=options.jobs,
    ).summary()

    figure, axes = panels(2, sharey=True)
    overheads = np.linspace(0, OVERHEADS[-1])
    for ax, method in zip(axes, METHODS, strict=True):
        for traffic, rows in summary[summary["method"] == method].groupby("traffic", sort=False):
            band(ax, rows, "overhead", "delay", label=f"{traffic} traffic")
        ax.plot(overheads, YARDSTICK / (1 + overheads / 2) ** 2, "k--", lw=1, label="theory")
        ax.set(title=f"Against {method}", xlabel="Dummies for each real message", ylim=0)
    axes[0].set_ylabel("Mean delay for equal protection, minutes")
    axes[0].legend()
    save(options.out, "delay-or-dummies", figure, summary)


if __name__ == "__main__":
    main()
