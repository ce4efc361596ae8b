"""Small systems drawn at random, whose delays differ between pairs or swing over time.

`draw(seed)` adds congestion, unequal routes, polls and offline clients to the habits, cover and
observers of `analysis.random_systems`. The mixes hold few messages, so most of these are broken.
"""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

import netsim
from analysis import random_systems
from analysis.random_systems import DURATION, between, draw_mix

MOST_PACKETS = 15_000
FEATURES = "congestion", "routes", "polls", "offline"


def draw(seed: int, logs: Sequence[Path] = (), most_packets: int = MOST_PACKETS) -> dict:
    """Draw a scenario with at least one of the `FEATURES`. It replays no `logs`."""
    rng = np.random.default_rng([seed, 12])
    system = random_systems.draw(seed, most_packets=min(most_packets, MOST_PACKETS))
    entering = len(netsim.Scenario(system).run().hops.query("hop == 1"))
    gap, crowd = DURATION / entering, between(rng, 1, 10)
    features = {rng.choice(FEATURES), *(name for name in FEATURES if rng.random() < 0.15)}
    mix, network, width = draw_mix(rng, gap * crowd, crowd), {"kind": "single"}, 1
    if "routes" in features:
        network, width = _unequal_routes(rng, gap, crowd), 2
    if "congestion" in features:
        network |= {"bandwidth": 1 / gap / width / rng.uniform(0.85, 1.4)}
        network |= {"buffer": between(rng, 20, 500)} if rng.random() < 0.2 else {}
    if rng.random() < 0.4:
        network["loss"] = between(rng, 0.003, 0.05)
    observer = system["observer"]
    if "jitter" in observer:
        observer["jitter"] = gap * between(rng, 0.05, 1)
    if rng.random() < 0.25:
        observer["start"] = DURATION * rng.uniform(0.1, 0.3)
    system |= {"mix": mix, "network": network}
    clients = _polls(rng, gap * crowd) if "polls" in features else [{}]
    if "offline" in features:
        sessions = {"on": between(rng, 1800, 7200), "off": between(rng, 1800, 14_400)}
        sessions = system["traffic"][0].get("online", sessions)
        clients = [client | {"online": sessions} for client in clients]
    return system | ({"clients": clients} if any(clients) else {})


def _unequal_routes(rng: np.random.Generator, gap: float, crowd: float) -> dict:
    """Give two routes, one with a slower mix or a long link."""
    network = {"kind": "parallel-cascades", "length": 1, "width": 2, "pinned": rng.random() < 0.5}
    slow = crowd * between(rng, 4, 100)
    if rng.random() < 0.25:
        return network | {"links": [{"from": "mix1-2", "to": "receivers", "latency": gap * slow}]}
    return network | {"mixes": {"mix1-2": draw_mix(rng, gap * slow, slow / 2)}}


def _polls(rng: np.random.Generator, delay: float) -> list[dict]:
    """Give a share of the users a slow poll, and the rest a fast one or none."""
    slow = {"who": rng.uniform(0.3, 0.7), "poll": delay * between(rng, 3, 50)}
    return [slow, {"poll": delay * between(rng, 0.1, 1)} if rng.random() < 0.5 else {}]


def describe(system: dict) -> str:
    """Name a system's features in a few words."""
    network, client = system["network"], system.get("clients", [{}])[0]
    words = [key for key in ("bandwidth", "buffer", "loss", "pinned", "links") if network.get(key)]
    words += [f"slow {mix['kind']}" for mix in network.get("mixes", {}).values()]
    words += [f"{key} clients" for key in ("poll", "online") if key in client]
    return ", ".join([random_systems.describe(system), *words])
