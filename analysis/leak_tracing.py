"""Trace a leak through a mix: by its timing, by its watermark, and by both.

python -m analysis.leak_tracing [--repeats N] [--jobs N] [--out DIR]

One of 50 colleagues shrinks three of their marked pictures and sends them to an outlet, across the
continuous mix that all of them use. The investigator has the mix's timings, and the pictures.
"""

from collections.abc import Iterator

import numpy as np
import pandas as pd
from scipy.special import log_ndtr

import netsim
from analysis.benchmarks.watermark import STANDARD, standard
from analysis.scaffold import arguments, band, panels, save
from netsim.watermark import Key, detect, embed, similarity, tamper

COLLEAGUES = netsim.Population(users=50, rate=1 / 600, contacts=5)
SUSPECTS = [f"user{number:02}" for number in range(1, 51)]
LEAKS, DAY = 3, 86_400
DELAYS = [3, 10, 30, 100, 300, 1000]  # the mix's mean, in seconds
SCALES = [0.25, 0.23, 0.2]  # of each side
METHODS = {"timing": "timing alone", "watermark": "watermark alone", "both": "both"}


def timing_evidence(leaker: str, delay: float, seed: int) -> pd.Series:
    """Give each suspect's -log p of writing to the outlet, from least squares' z-score."""

    def leak(user: netsim.User) -> Iterator[object]:
        yield user.send_many(np.sort(user.rng.uniform(0, 0.9 * DAY, LEAKS)), "outlet")

    sim = netsim.Simulation(netsim.ContinuousMix(mean_delay=delay), seed=seed)
    sim.add_traffic(COLLEAGUES)
    sim.add_user(leaker, leak)
    estimate = netsim.attack(sim.run(until=DAY).observed, "least-squares")
    return -log_ndtr(-estimate.evidence["outlet"])


def watermark_evidence(leaks: list[np.ndarray], key: Key) -> pd.Series:
    """Give each suspect's -log p, summed over the pictures."""
    matches = pd.DataFrame(
        m for one in leaks for m in detect(one, key, SUSPECTS, quick=True).matches
    )
    return -np.log(matches["p_value"]).groupby(matches["recipient"]).sum()


def credit(evidence: pd.Series, leaker: str) -> float:
    """Give the chance of naming the leaker, when a tie for first place is broken by lot."""
    first = evidence == evidence.max()
    return first[leaker] / first.sum()


def investigation(seed: int) -> list[dict[str, float]]:
    rng, key = np.random.default_rng(seed), Key(f"study {seed}")
    leaker = str(rng.choice(SUSPECTS))
    originals = [standard(name) for name in rng.choice(STANDARD, LEAKS, replace=False)]
    copies = [embed(original, key, leaker) for original in originals]
    # The mix leaves a picture as it is, so each kind of evidence serves every setting of the other.
    timings = {delay: timing_evidence(leaker, delay, seed) for delay in DELAYS}
    rows = []
    for scale in SCALES:
        leaks = [tamper(copy, "rescale", scale) for copy in copies]
        quality = np.mean(list(map(similarity, originals, leaks)))
        marks = watermark_evidence(leaks, key)
        for delay, timing in timings.items():
            evidence = {"timing": timing, "watermark": marks, "both": timing + marks}
            named = {method: credit(evidence[method], leaker) for method in METHODS}
            rows.append({"scale": scale, "delay": delay, "quality": quality, **named})
    return rows


def main() -> None:
    options = arguments(__doc__, repeats=20).parse_args()
    summary = netsim.sweep(
        investigation, repeats=options.repeats, by=["scale", "delay"], jobs=options.jobs
    ).summary()

    figure, axes = panels(len(SCALES), sharey=True)
    for ax, scale in zip(axes, SCALES, strict=True):
        rows = summary[summary["scale"] == scale]
        for method, label in METHODS.items():
            band(
                ax, rows, "delay", method, label=label, linestyle="-" if method == "both" else "--"
            )
        ax.axhline(1 / len(SUSPECTS), color="black", linestyle=":", label="a blind guess")
        title = f"Shrunk to {scale:.0%}: quality {rows['quality'].mean():.2f}"
        ax.set(title=title, xscale="log", xlabel="Mean delay in the mix, s", ylim=(0, 1.03))
    axes[0].set_ylabel("Share of runs that name the leaker")
    axes[0].legend(loc="lower left", frameon=False)
    save(options.out, "leak-tracing", figure, summary)


if __name__ == "__main__":
    main()
