"""Hold least squares' shares and 95% intervals against the truth, where mail is partly hidden.

python -m analysis.standard_errors [FIRST_SEED [SYSTEMS]]

The systems are small and busy, so that a bias stands out from the noise.
"""

import sys

import numpy as np
import pandas as pd

import netsim
from analysis.random_systems import DURATION, between, draw_mix, draw_network
from netsim.solvers.score import true_shares

KINDS = ["nothing hidden", "padded polls", "constant rate", "hidden dummies", "shared hours"]
POOLS = "threshold", "threshold-pool", "dynamic-pool"
DUMMIES = [["senders"], ["senders", "receivers"], ["loops"], ["drops"], ["receivers"]]


def draw(kind: str, seed: int) -> dict:
    rng = np.random.default_rng([seed, KINDS.index(kind)])
    users = round(between(rng, 12, 80))
    rate = between(rng, 600, 150_000 / users) / DURATION
    overhead = between(rng, 0.3, 3) if kind in ("constant rate", "hidden dummies") else 0
    crowd = between(rng, 3, users)
    delay = crowd / (users * rate * (1 + overhead))
    table = {"kind": "poisson", "users": users, "rate": rate, "contacts": round(between(rng, 2, 8))}
    habits = {
        "bursts": {"size": between(rng, 2, 5), "gap": between(rng, 10, 300)},
        "rhythm": {"depth": rng.uniform(0.5, 1), "spread": rng.uniform(0, 4 * 3600)},
        "online": {"on": between(rng, 900, 7200), "off": between(rng, 1800, 14_400)},
    }
    table |= {key: habit for key, habit in habits.items() if rng.random() < 0.25}
    network, hops, width = draw_network(rng, delay)
    mix = draw_mix(rng, delay / hops, crowd / hops / width)
    while kind == "hidden dummies" and mix["kind"] not in POOLS:
        mix = draw_mix(rng, delay / hops, crowd / hops / width)
    system = {"seed": seed, "duration": DURATION, "traffic": [table], "network": network}
    system["mix"] = mix
    if kind == "padded polls":
        poll = between(rng, 0.5, 4) / rate
        size, who = int(np.ceil(rate * poll * between(rng, 1.5, 4))), rng.choice([1, 0.5, 0.2])
        system["clients"] = {"poll": poll, "poll_size": size, "who": float(who)}
    elif kind == "constant rate":
        filler = str(rng.choice(["loop", "drop"]))
        system["clients"] = {"rate": rate * (1.2 + overhead), "filler": filler}
        system["observer"] = {"knows_dummies": bool(rng.random() < 0.75)}
    elif kind == "hidden dummies":
        kinds = DUMMIES[rng.integers(len(DUMMIES))]
        system["dummies"] = dict.fromkeys(kinds, rate * overhead / len(kinds))
        system["observer"] = {"knows_dummies": False}
    elif kind == "shared hours":
        table["rhythm"] = habits["rhythm"]
        watched = rng.choice(users, round(users * rng.uniform(0.2, 0.7)) + 2, replace=False)
        system["observer"] = {"users": [f"user{number + 1:02}" for number in watched]}
    return system


def outcome(system: dict) -> dict[str, float]:
    """Give the intervals' coverage, and the slope of the shares on the true ones."""
    run = netsim.Scenario(system).run()
    estimate = netsim.attack(run.observed, "least-squares")
    truth = true_shares(run).pivot(index="sender", columns="receiver", values="share")
    truth = truth.reindex_like(estimate.profiles).fillna(0).to_numpy()
    shares, errors = estimate.profiles.to_numpy(), estimate.errors.to_numpy()
    linked, has_error = estimate.linked.to_numpy(), np.isfinite(errors)
    found = {"true links": (linked & (truth > 0)).sum(), "false": (linked & (truth == 0)).sum()}
    if not (related := has_error & (truth > 0)).any():
        return found
    covered = np.abs(shares - truth) < 1.96 * errors
    slope = (shares * truth)[related].sum() / (truth[related] ** 2).sum()
    return found | {
        "all": covered[has_error].mean(),
        "related": covered[related].mean(),
        "slope": slope,
    }


def main(first: int = 0, systems: int = 50) -> None:
    rows = {}
    for kind in KINDS:
        table = pd.DataFrame([outcome(draw(kind, seed)) for seed in range(first, first + systems)])
        rows[kind] = {
            "with errors": table["related"].count(),
            "cover all": table["all"].mean(),
            "cover related": table["related"].mean(),
            "that under 80%": (table["related"] < 0.8).sum(),
            "slope off by 10%": ((table["slope"] - 1).abs() > 0.1).sum(),
            **table[["true links", "false"]].sum(),
        }
    print(pd.DataFrame(rows).T.to_string(float_format="{:.5g}".format))


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
