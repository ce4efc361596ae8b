"""Small systems drawn at random, whose packets are not padded to one size.

`draw(seed)` keeps the mixes, networks, cover and observers of `analysis.random_systems`. A size
goes with a sender, a receiver, a pair or a single message, and few or many share it.
"""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

import netsim
from analysis import random_systems
from analysis.random_systems import DURATION, between

MOST_PACKETS = 15_000
OWNERS = "sender", "receiver", "pair", "message"


@netsim.behaviour_kind("sized")
def sized(user, names: list[str], rate: float, burst: float, owner: str, sizes: int, seed: int):
    """Write to three contacts. Each `owner` has one of so many `sizes`; cover has the first."""
    rng, me = user.rng, names.index(user.name)
    contacts = (me + 1 + rng.permutation(len(names) - 1)[:3]) % len(names)
    starts = rng.uniform(0, DURATION, rng.poisson(rate * DURATION / burst))
    lengths = rng.geometric(1 / burst, len(starts))
    to = contacts[(rng.geometric(0.55, len(starts)) - 1) % 3].repeat(lengths)
    times = (starts.repeat(lengths) + rng.exponential(60, len(to))) % DURATION
    table = np.random.default_rng(seed).integers(sizes, size=(len(names), len(names)))
    size = {
        "sender": np.full(len(to), table[me, 0]),
        "receiver": table[0, to],
        "pair": table[me, to],
        "message": rng.integers(sizes, size=len(to)),
    }[owner]
    for k in times.argsort():
        yield user.send_many(times[[k]], names[to[k]], size=1 + int(size[k]))


def draw(seed: int, logs: Sequence[Path] = (), most_packets: int = MOST_PACKETS) -> dict:
    """Draw a scenario. It replays no `logs`."""
    rng = np.random.default_rng([seed, 13])
    system = random_systems.draw(seed, most_packets=min(most_packets, MOST_PACKETS))
    first, *others = system["traffic"]
    width = len(str(first.get("users")))
    names = first.get("who") or [f"user{n + 1:0{width}}" for n in range(first["users"])]
    traffic = {
        "kind": "sized",
        "who": names,
        "names": names,
        "rate": (first.get("rate") or first["messages"] / DURATION) * between(rng, 0.15, 1),
        "burst": between(rng, 2, 5) if rng.random() < 0.3 else 1,
        "owner": str(rng.choice(OWNERS)),
        "sizes": round(between(rng, 2, 1000)),
        "seed": seed,
    }
    return system | {"traffic": [traffic, *others]}


def describe(system: dict) -> str:
    """Name a system's features in a few words."""
    first = system["traffic"][0]
    return f"{random_systems.describe(system)}, {first['sizes']} sizes by {first['owner']}"
