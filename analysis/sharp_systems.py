"""Small systems drawn at random, seen whole, in which a delivery hides among a few sends.

These are the ones on which the `matching` solver runs. It explains every delivery, so `draw(seed)`
adds what may put one out of its reach: clock errors, a late start, loss, and much cover.
"""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from analysis.random_systems import DURATION, between, draw_mix, draw_network, draw_traffic
from analysis.random_systems import describe as describe

MOST_PACKETS = 15_000


def draw(seed: int, logs: Sequence[Path] = (), most_packets: int = MOST_PACKETS) -> dict:
    """Draw a scenario. It replays no `logs`."""
    rng = np.random.default_rng([seed, 14])
    users = 2 * round(between(rng, 10, 40))
    cover = rng.choice(["none", "loops", "senders"], p=[0.35, 0.5, 0.15])
    overhead = (cover != "none") * between(rng, 0.5, 10)
    most = min(most_packets, MOST_PACKETS) / users / (1 + overhead)
    rate, crowd = min(between(rng, 25, 120), most) / DURATION, between(rng, 0.3, 12)
    delay = crowd / (users * rate * (1 + overhead))
    network, hops, width = draw_network(rng, delay)
    if rng.random() < 0.3:
        network["loss"] = between(rng, 0.001, 0.05)
    flaws = [
        (0.6, "jitter", delay * between(rng, 0.02, 1)),
        (0.25, "start", DURATION * rng.uniform(0.01, 0.3)),
        (0.15, "resolution", 2.0 ** round(np.log2(delay * between(rng, 0.02, 1)))),
    ]
    system = {
        "seed": seed,
        "duration": DURATION,
        "traffic": draw_traffic(rng, users, rate, seed)[1],
        "network": network,
        "mix": draw_mix(rng, delay / hops, crowd / hops / width),
        "observer": {key: value for chance, key, value in flaws if rng.random() < chance},
    }
    return system | ({"dummies": {str(cover): rate * overhead}} if overhead else {})
