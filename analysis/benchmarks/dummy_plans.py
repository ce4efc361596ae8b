"""Time dummy plans for many users, and a general optimiser on the same problem for a few."""

import time
import tracemalloc
from functools import partial
from statistics import median

import numpy as np
import pandas as pd
from scipy.optimize import minimize

from analysis.scaffold import arguments, save
from netsim.solvers.dummies import Plan, Traffic, plan_dummies, pool_delay, predict, smallest_budget

POOL, DAY = pool_delay(60, 0.5), 86_400


def made_up(users: int) -> Traffic:
    """Give log-normal rates, so that a few users carry much of the traffic."""
    sent, received = np.random.default_rng(users).lognormal(-5, 1.5, (2, users))
    return Traffic(sent, received * sent.sum() / received.sum())


def general_optimiser(traffic: Traffic, budget: float) -> Plan:
    """Solve the maximin problem by SLSQP, with one constraint per user and not one per pair."""
    sent, received = traffic.senders.to_numpy(), traffic.receivers.to_numpy()
    rates, prices = np.append(sent, received), np.append(sent**2, np.ones_like(received))
    side = np.repeat([0, 1], [len(sent), len(received)])

    def slack(x):
        return np.log((rates + budget * x[2:]) / prices) - x[side]

    found = minimize(
        lambda x: -x[:2].sum(),
        [-20, -20, *np.full(len(rates), 1 / len(rates))],
        bounds=[(None, None)] * 2 + [(0, 1)] * len(rates),
        constraints=[
            {"type": "ineq", "fun": slack},
            {"type": "eq", "fun": lambda x: x[2:].sum() - 1},
        ],
        options={"maxiter": 1000, "ftol": 1e-9},
    )
    return Plan(*np.split(budget * found.x[2:].clip(0), [len(sent)]))


def measure(task: str, traffic: Traffic, make_plan) -> dict:
    seconds = []
    for _ in range(3):
        start = time.process_time()
        plan = make_plan()
        seconds.append(time.process_time() - start)
    tracemalloc.start()
    make_plan()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return {
        "task": task,
        "users": len(traffic.senders),
        "cpu_seconds": median(seconds),
        "peak_mb": peak / 1e6,
        "least_error": predict(traffic, POOL, DAY, plan, equation=10).least,
    }


def main() -> None:
    options = arguments(__doc__, users=100_000).parse_args()
    few, many = made_up(min(100, options.users)), made_up(options.users)
    rng = np.random.default_rng(0)
    pairs = {side: rng.integers(options.users, size=100) for side in ("sender", "receiver")}
    weights = pd.DataFrame(pairs).drop_duplicates().assign(weight=10)
    plan = partial(plan_dummies, many, many.total)
    target = predict(many, POOL, DAY, plan("maximin"), equation=10).least
    rows = [
        measure("maximin by SLSQP", few, partial(general_optimiser, few, few.total)),
        measure("maximin", few, partial(plan_dummies, few, few.total, "maximin")),
        measure("maximin", many, partial(plan, "maximin")),
        measure("proportional", many, plan),
        measure("100 weighted relationships", many, partial(plan, weights=weights)),
        measure("smallest budget", many, partial(smallest_budget, many, target, POOL, DAY)),
    ]
    save(options.out, "dummy_plans", pd.DataFrame(rows))


if __name__ == "__main__":
    main()
