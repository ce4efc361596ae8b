"""What late alarms cost a sender whose policy assumes instant ones.

python -m analysis.late_alarms [--repeats N] [--jobs N] [--out DIR]

A packet, its leak and the alarm each cross one continuous mix. The delay is their mean total.
A hasty sender takes one epoch's silence as quiet. A patient one holds a packet pending for the mean
delay. A waiting one also shares nothing more with that recipient meanwhile.
"""

import math
from functools import cache

import netsim
from analysis.scaffold import arguments, band, panels, save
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
SENDERS = ["hasty", "patient", "waiting"]


@cache
def policy() -> Policy:
    return solve(MODEL)


def episode(sender: str, delay: float, seed: int) -> dict[str, float]:
    patience = 1 if sender == "hasty" else math.ceil(delay)
    sharing = netsim.Sharing(MODEL, policy(), patience=patience, wait=sender == "waiting")
    sim = netsim.Simulation(netsim.ContinuousMix(mean_delay=delay * 60 / 3), seed=seed)
    sim.add_traffic(sharing)
    played = netsim.Episode(sim.run(until=4 * sharing.duration))  # until the last packets arrive
    return {"reward": played.reward, "leaks": played.packets["leaked"].sum()}


def main() -> None:
    options = arguments(__doc__, repeats=100).parse_args()
    # Up to a delay of one epoch, the three senders are the same.
    points = [
        {"sender": sender, "delay": delay}
        for sender in SENDERS
        for delay in DELAYS
        if sender == "hasty" or delay > 1
    ]
    summary = netsim.sweep(episode, points, repeats=options.repeats, jobs=options.jobs).summary()

    figure, (ax,) = panels()
    ax.axhline(policy().value, color="black", linestyle="--", label="the solver's value")
    for sender in SENDERS:
        band(ax, summary[summary["sender"] == sender], "delay", "reward", label=sender)
    ax.set(xlabel="Mean delay from packet to alarm, in epochs", ylabel="Reward over 20 epochs")
    ax.legend(loc="upper right", bbox_to_anchor=(1, 0.86), frameon=False)
    print(f"The solver's value: {policy().value:.3f}")
    save(options.out, "late-alarms", figure, summary)


if __name__ == "__main__":
    main()
