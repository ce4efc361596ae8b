"""Hold the dummy planner's prediction against measured least squares, on systems drawn at random.

python -m analysis.planner_accuracy [FIRST_SEED [SYSTEMS]]
"""

import sys

import numpy as np

import netsim

MESSAGES = 400_000


@netsim.behaviour_kind("scripted")
def scripted(user, users: int, rate: float, until: float, shape: float, joint: float, stay: float):
    """Send with gamma gaps, at times with a partner, and to one contact for a while."""
    own = user.rng.gamma(shape, 1 / (shape * rate * (1 - joint)), round(2 * rate * until)).cumsum()
    partner = np.random.default_rng(int(user.name) // 2)
    times = np.sort(np.r_[own, partner.uniform(0, until, partner.poisson(joint * rate * until))])
    picks = user.rng.choice(users, 8, replace=False)[user.rng.integers(8, size=len(times))]
    last_drawn = np.maximum.accumulate(np.arange(len(times)) * (user.rng.random(len(times)) > stay))
    yield user.send_many(times, picks[last_drawn], among=list(map(str, range(users))))


def draw(seed: int) -> tuple[dict, dict]:
    """Draw a scenario and a request near the edge of the formula's conditions, on either side."""
    rng = np.random.default_rng([seed, 10])

    def between(low: float, high: float) -> float:
        return float(np.exp(rng.uniform(np.log(low), np.log(high))))

    def rarely(table: dict, chance: float = 0.05) -> dict:
        return {key: value for key, value in table.items() if rng.random() < chance}

    users = round(between(12, 60))
    each_round, overhead = between(0.7, 10), between(0.1, 3)  # for each user and second
    rounds = min(users * between(8, 200), MESSAGES / (users * each_round * (1 + overhead)))
    traffic = {"kind": "poisson", "users": users, "rate": each_round}
    traffic |= {
        "contacts": round(between(3, users - 1)),
        "weights": rng.choice(["uniform", "zipf"]),
    }
    traffic |= rarely(
        {
            "recipients": between(1.05, 2),
            "bursts": {"size": between(1.1, 3), "gap": between(0.1, 10)},
            "rhythm": {"depth": between(0.05, 1), "period": rounds / 3, "spread": rounds / 9},
            "online": {"on": between(3, 100), "off": between(1, 30)},
        }
    )
    mixes = [
        {"kind": "timed", "period": 1},
        {"kind": "binomial-pool", "period": 1, "alpha": between(0.15, 0.9)},
        {"kind": "general-pool", "period": 1, "law": rng.dirichlet(np.ones(3)).tolist()},
        {"kind": "threshold", "threshold": round(users * each_round)},
        {"kind": "continuous", "mean_delay": 1},
    ]
    random_latency = {"distribution": "expon", "scale": between(0.02, 5)}
    network = rarely({"latency": between(0.1, 5)}, 0.3) | rarely({"latency": random_latency}, 0.1)
    scenario = {
        "seed": seed,
        "duration": rounds,
        "traffic": [traffic],
        "mix": mixes[rng.choice(len(mixes), p=[0.25, 0.4, 0.2, 0.075, 0.075])],
        "network": network | rarely({"loss": 0.1, "kind": "cascade"}),
        "observer": rarely({"miss": 0.1, "jitter": 0.3, "start": rounds / 2}),
    }
    goal = str(rng.choice(["proportional", "maximin", "uniform"]))
    if rng.random() < 0.4:
        habits = {"shape": between(0.7, 2), "joint": between(0.1, 0.8), "stay": between(0.02, 0.4)}
        script = {"kind": "scripted", "who": list(map(str, range(users))), "until": rounds}
        script |= {"users": users, "rate": each_round, "shape": 1, "joint": 0, "stay": 0}
        scenario["traffic"] = [script | rarely(habits, 0.4)]
    return scenario, {"budget": overhead * users * each_round, "goal": goal}


def measure(seed: int) -> tuple[float, list[str]]:
    """Give measured least squares' mean error over the predicted, and the conditions that fail."""
    scenario, request = draw(seed)
    design = netsim.design_dummies(netsim.Scenario(scenario), **request)
    measured = design.check("least-squares").table.loc[("mean", "least-squares"), "with"]
    broken = [each.name for each in design.conditions if not each.holds]
    return measured / design.predict(design.plan).mean, broken


def main(first: int = 0, systems: int = 120) -> None:
    ratios: dict[bool, list[float]] = {True: [], False: []}
    for seed in range(first, first + systems):
        ratio, broken = measure(seed)
        ratios[not broken].append(ratio)
        print(f"{seed:4} {ratio:6.2f}  {', '.join(broken)}")
    for holds, found in ratios.items():
        within = sum(0.8 <= ratio <= 1.25 for ratio in found)
        print(
            f"Conditions {'hold' if holds else 'fail'}: {within} of {len(found)} within 25%; "
            f"measured / predicted is {min(found, default=0):.2f} to {max(found, default=0):.2f}"
        )


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
