"""Give `netsim.observe` right, wrong and unrelated logs of systems drawn at random.

python -m analysis.own_logs [FIRST_SEED [SYSTEMS]]
"""

import logging
import sys

import numpy as np
import pandas as pd

import netsim
from analysis.random_systems import describe, draw
from netsim.solvers.rounds import DelayLaw, model_of

LEVELS = np.linspace(0.05, 0.95, 19)
NEAR = 0.15  # the largest gap between the model's cdf of delays and the true one
SLACK = 0.02  # of the true delays' standard deviation


def true_delays(run: netsim.Run, observer: netsim.Observer) -> pd.Series:
    """Give the real messages' delays by the observer's clock, as the model does."""
    real, rng = (
        run.messages.query("kind == 'real'").dropna(subset="delivered"),
        np.random.default_rng(0),
    )
    sent, delivered = (
        observer.read_clock(real[side].to_numpy(), lambda _: 1 - rng.random(len(real)))
        for side in ("sent", "delivered")
    )
    return pd.Series(delivered - sent)


def gap(law: DelayLaw, delays: pd.Series) -> float:
    """Give the largest gap between two cdfs, where each delay may move by the `SLACK`.

    A threshold mix lets many messages out at once, and at such a tie a cdf has a range of levels.
    """
    seconds, slack = delays.quantile(LEVELS).to_numpy(), SLACK * delays.std()
    return float(np.max([LEVELS - law.cdf(seconds + slack), law.cdf(seconds - slack) - LEVELS]))


def outcomes(seed: int) -> dict[str, str]:
    """Say what became of each kind of logs of one system. They begin in the middle of its run."""
    system = draw(seed, most_packets=60_000)
    scenario = netsim.Scenario(system)
    run, reseeded = scenario.run(), {"seed": seed + 10**6}
    traffic = [table | reseeded if "seed" in table else table for table in system["traffic"]]
    other = netsim.Scenario(system | reseeded | {"traffic": traffic}).run()
    sends, deliveries, unrelated = (
        log.query("time > 9000")
        for log in (run.observed.sends, run.observed.deliveries, other.observed.deliveries)
    )
    delays = true_delays(run, scenario.observer)
    is_paced = any(table["kind"] == "constant-rate" for table in traffic)
    flaws = {"users": None} | ({"knows_dummies": False} if is_paced else {})
    stated = {
        "mix": scenario.mix,
        "network": scenario.network,
        "dummies": netsim.Dummies(**system["dummies"]) if "dummies" in system else None,
        "observer": scenario.observer.model_copy(update=flaws),
        "watched": len(scenario.observer.users or run.users) / len(run.users),
    }

    def outcome(log: pd.DataFrame, settings: dict, late: float = 0) -> str:
        try:
            observed = netsim.observe(sends, log.assign(time=log["time"] + late), **settings)
        except netsim.InputError:
            return "refused"
        words = observed.system.description["delays"]
        if log is unrelated and len(netsim.attack(observed).links()):
            return "linked"
        if observed.system.untested:
            return "untested"
        is_near = gap(model_of(observed).delay, delays + late) < NEAR
        return f"{'kept' if 'as stated' in words else 'learnt'}, {'near' if is_near else 'far'}"

    found = {
        "right system": outcome(deliveries, stated),
        "no system": outcome(deliveries, {}),
        "late clock": outcome(deliveries, stated, 5 * delays.mean()),
        "unrelated": outcome(unrelated, stated),
    }
    print(seed, *found.values(), describe(system), sep=" | ")
    return found


def main(first: int = 200, systems: int = 50) -> None:
    logging.disable(logging.WARNING)
    table = pd.DataFrame([outcomes(seed) for seed in range(first, first + systems)])
    print(table.apply(pd.Series.value_counts).fillna(0).astype(int).T.to_string())


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
