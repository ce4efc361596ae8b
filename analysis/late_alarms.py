"""What late alarms cost a sender whose policy assumes instant ones.

python -m analysis.late_alarms [--repeats N] [--jobs N] [--out DIR]

A packet, its leak and the alarm each cross one continuous mix. The delay is their mean total.
"""

import argparse
import math
from functools import cache
from pathlib import Path

from matplotlib.figure import Figure

import netsim
from netsim.solvers.sharing import Policy, solve

MODEL = netsim.SharingModel(
    epochs=20,
    period=60,
    reward=2,
    leak_reward=-4,
    detection=0.7,
    false_alarm=0.1,
    recipients=[{"count": 5, "levels": 3}],
)
DELAYS = [0.001, 0.5, 1, 2, 4, 8]  # in epochs
SENDERS = {
    "hasty": "no alarm by the next epoch counts as quiet",
    "patient": "pending for the mean delay",
    "waiting": "the same, and shares nothing meanwhile",
}


@cache
def policy() -> Policy:
    return solve(MODEL)


def episode(sender: str, delay: float, seed: int) -> dict[str, float]:
    patience = 1 if sender == "hasty" else math.ceil(delay)
    sharing = netsim.Sharing(MODEL, policy(), patience=patience, wait=sender == "waiting")
    sim = netsim.Simulation(netsim.ContinuousMix(mean_delay=delay * 60 / 3), seed=seed)
    sim.add_traffic(sharing)
    played = netsim.Episode(sim.run(until=sharing.duration))
    return {"reward": played.reward, "leaks": played.packets["leaked"].sum()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, default=30)
    parser.add_argument("--jobs", type=int)
    parser.add_argument("--out", type=Path, default=Path("out"))
    options = parser.parse_args()
    # Up to a delay of one epoch, the three senders are the same.
    points = [
        {"sender": sender, "delay": delay}
        for sender in SENDERS
        for delay in DELAYS
        if sender == "hasty" or delay > 1
    ]
    result = netsim.sweep(episode, points, repeats=options.repeats, jobs=options.jobs)
    summary = result.summary("reward", "leaks")

    figure = Figure((7, 4), layout="constrained")
    ax = figure.subplots()
    ax.axhline(policy().value, color="black", linestyle="--", label="the solver's value")
    ax.axhline(0, color="tab:gray", linewidth=0.6)
    for sender, meaning in SENDERS.items():
        rows = summary[summary["sender"] == sender]
        ax.plot(rows["delay"], rows["reward"], "o-", label=f"{sender}: {meaning}")
        ax.fill_between(rows["delay"], rows["reward_low"], rows["reward_high"], alpha=0.2)
    ax.set(xlabel="Mean delay from packet to alarm, in epochs", ylabel="Reward over 20 epochs")
    ax.legend(loc="lower left")
    options.out.mkdir(parents=True, exist_ok=True)
    figure.savefig(options.out / "late-alarms.png", dpi=90)
    summary.to_csv(options.out / "late-alarms.csv", index=False)
    print(f"The solver's value: {policy().value:.3f}")
    print(summary.to_string(index=False, float_format="{:.2f}".format))


if __name__ == "__main__":
    main()
