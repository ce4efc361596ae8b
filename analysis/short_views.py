"""`auto` beside the methods that it combines, on views too short for most links.

There each method only guesses, and how their guesses are combined decides what is named. A third
of the systems are downloads or chats on Nym. On half, the adversary holds mixes or inner links.
"""

from functools import partial

import numpy as np
import pandas as pd

import netsim
from analysis import random_systems
from analysis.nym_capture import serve
from analysis.random_systems import DURATION, between
from analysis.scaffold import arguments, save
from netsim.solvers.methods import helpers


def draw(seed: int) -> netsim.Run:
    """Simulate a system, for a short time. Odd seeds have an adversary inside."""
    rng = np.random.default_rng([seed, 5])
    reaches = [{"corrupt": between(rng, 0.05, 0.8)}, {"links": "all"}]
    held = [*reaches, reaches[0] | reaches[1]][rng.integers(3)] if seed % 2 else {}
    if seed % 3 == 0:
        return _nym(rng, held, seed)
    system = random_systems.draw(seed, most_packets=round(between(rng, 3_000, 15_000)))
    if held and system["network"]["kind"] == "single":
        system["network"] = {"kind": "stratified", "layers": 2, "width": 3}
    system |= {"observer": system["observer"] | held, "duration": DURATION * between(rng, 0.1, 1)}
    return netsim.Scenario(system).run()


def _nym(rng: np.random.Generator, held: dict, seed: int) -> netsim.Run:
    delay = between(rng, 0.02, 0.15)
    settings = {"mix.mean_delay": delay, "clients.loops": between(rng, 1, 30)}
    if rng.random() < 0.3:
        settings |= {"clients.filler": "none", "clients.loops": 0}
    settings |= {f"observer.{key}": value for key, value in held.items()}
    sim = netsim.Simulation(**netsim.load_preset("nym", settings), seed=seed)
    pairs = rng.integers(10, 40)
    if rng.random() < 0.4:
        for user in range(2 * pairs):
            writing = netsim.Poisson({f"user{user ^ 1}": 1 / 3}, size=100)
            sim.add_user(f"user{user}", writing, netsim.Reply(chance=0.7, think=2))
        return sim.run(until=between(rng, 3, 30))
    for pair in range(pairs):
        sim.add_user(f"server{pair}", partial(serve, client=f"client{pair}"))
        sim.add_user(f"client{pair}")
    return sim.run(until=delay * between(rng, 8, 40))


def measure(seed: int) -> dict | None:
    """Set `auto` against the best of its methods, which is picked with the truth in hand."""
    run = draw(seed)
    observed = run.observed.without_acks()
    if not observed.delivered.count or not (added := helpers(observed)):
        return None  # there is nothing to combine
    methods = ["auto", "bayes", *added]
    auto, *others = (netsim.measure_exposure(netsim.attack(run.observed, m), run) for m in methods)
    best = max(others, key=lambda other: other.named)
    differ = (auto.by_sender["is_right"] != best.by_sender["is_right"]).sum()
    return {
        "adversary": "inside" if seed % 2 else "edges",
        "systems": 1,
        "named": auto.named,
        "best named": best.named,
        "behind beyond chance": best.named - auto.named > 2 * np.sqrt(differ),
        "found": auto.found,
        "best found": max(other.found for other in others),
        "links": auto.links,
        "false": auto.false_links,
    }


def main() -> None:
    options = arguments(__doc__, first=50_000, systems=300).parse_args()
    rows = filter(None, map(measure, range(options.first, options.first + options.systems)))
    save(options.out, "short-views", pd.DataFrame(rows).groupby("adversary").sum())


if __name__ == "__main__":
    main()
