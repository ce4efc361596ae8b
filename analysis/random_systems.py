"""Anonymity systems drawn at random, as scenario data, on which to judge attacks and metrics.

`draw(seed)` gives what a scenario file would hold, for `netsim.Scenario`. Traffic, habits, mix,
network, cover and observer are drawn independently, so that features meet in every combination.
"""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

import netsim
from netsim.trace.sightings import Sightings

DURATION = 2 * 86_400
MOST_PACKETS = 300_000  # cover included; the largest systems get fewer messages for each user
REAL_LOGS = 0.1  # the share of systems that replay a log, if any is given


@netsim.behaviour_kind("chat")
def chat(user, sessions: int, gap: float, messages: float, seed: int):
    """Users 2k and 2k + 1 meet for `sessions`, in which each writes about every `gap` seconds."""
    number = int(user.name.removeprefix("chat"))
    length = gap * messages / sessions
    starts = np.random.default_rng([seed, number // 2]).uniform(0, DURATION - length, sessions)
    count = user.rng.poisson(messages)
    times = user.rng.choice(starts, count) + user.rng.uniform(0, length, count)
    yield user.send_many(np.sort(times), f"chat{number ^ 1}")


def draw(seed: int, logs: Sequence[Path] = (), most_packets: int = MOST_PACKETS) -> dict:
    """Draw a scenario of 25 to 2,000 users with 40 to 400 messages each, or one of the `logs`."""
    rng = np.random.default_rng([seed, 11])
    if rng.random() < REAL_LOGS and logs:
        traffic = [{"kind": "replay", "log": str(logs[rng.integers(len(logs))])}]
        mix = draw_mix(rng, between(rng, 60, 600), between(rng, 5, 20))
        return {"seed": seed, "traffic": traffic, "mix": mix}
    cover = rng.choice(["none", "dummies", "loops", "constant-rate"], p=[0.45, 0.2, 0.2, 0.15])
    overhead = 0 if cover == "none" else between(rng, 0.3, 3) * (1 + 2 * (cover[0] == "c"))
    each = most_packets / (1.5 + overhead)
    users = 2 * round(between(rng, 25, min(2000, max(each / 40, 26))) / 2 + 0.5)
    rate = between(rng, 40, np.clip(each / users, 41, 400)) / DURATION
    # The mix is set by its crowd: the packets that enter during one delay.
    crowd = between(rng, 3, min(3 * users, 200))
    delay = crowd / (users * rate * (1 + overhead))
    names, traffic = draw_traffic(rng, users, rate, seed)
    system = {"seed": seed, "duration": DURATION, "traffic": traffic}
    network, hops, width = draw_network(rng, delay)
    system |= {"network": network, "mix": draw_mix(rng, delay / hops, crowd / hops / width)}
    if cover == "constant-rate":
        traffic.append({"kind": "constant-rate", "rate": rate * (1.5 + overhead)})
    elif cover == "loops":
        system["dummies"] = {"loops": rate * overhead}
    elif cover == "dummies":
        system["dummies"] = {"senders": rate * overhead / 2, "receivers": rate * overhead / 2}
    system["observer"] = _observer(rng, names, delay, cover != "none")
    return system


def null(system: dict, observed: netsim.Observed) -> netsim.Observed:
    """Spoil the observation of a run of `system`, so that nobody is related.

    For an even seed, the deliveries are those of another run, with its bursts and rhythm. For an
    odd one, or a log, they keep their times, which fit the sends exactly, under shuffled names.
    """
    if system["seed"] % 2 or "log" in system["traffic"][0]:
        times, users = observed.delivered.arrays()
        users = np.random.default_rng(system["seed"]).permutation(users)
        return replace(observed, delivered=Sightings.of(times, observed.delivered.names[users]))
    seed = {"seed": system["seed"] + 10**6}
    traffic = [table | seed if "seed" in table else table for table in system["traffic"]]
    other = netsim.Scenario(system | seed | {"traffic": traffic}).run().observed
    return replace(observed, delivered=other.delivered)


def describe(system: dict) -> str:
    """Name a system's features in a few words."""
    first = system["traffic"][0]
    words = [Path(first["log"]).name] if "log" in first else []
    words += [f"{first.get('users') or len(first['who'])} users"] if not words else []
    words += [system["mix"]["kind"], system.get("network", {}).get("kind", "single")]
    words += [key for key in ("recipients", "bursts", "rhythm", "online") if key in first]
    words += [t["kind"] for t in system["traffic"] if t["kind"] not in ("poisson", "replay")]
    words += [*system.get("dummies", ()), *system.get("observer", ())]
    return ", ".join(words)


def between(rng: np.random.Generator, low: float, high: float) -> float:
    return float(np.exp(rng.uniform(np.log(low), np.log(high))))


def draw_traffic(
    rng: np.random.Generator, users: int, rate: float, seed: int
) -> tuple[list[str], list[dict]]:
    if rng.random() < 0.1:
        names, messages = [f"chat{number}" for number in range(users)], rate * DURATION
        habit = {"sessions": int(rng.integers(3, 12)), "gap": between(rng, 10, 60)}
        return names, [{"kind": "chat", "who": names, "messages": messages, "seed": seed, **habit}]
    habits = {
        "recipients": between(rng, 1.3, 3),
        "bursts": {"size": between(rng, 2, 5), "gap": between(rng, 10, 300)},
        "rhythm": {"depth": rng.uniform(0.5, 1), "spread": rng.uniform(0, 4 * 3600)},
        "online": {"on": between(rng, 900, 7200), "off": between(rng, 1800, 14_400)},
    }
    table = {"kind": "poisson", "users": users, "rate": rate}
    table |= {"contacts": round(between(rng, 2, 12))}
    traffic = [table | {key: habit for key, habit in habits.items() if rng.random() < 0.25}]
    # Replies take an event each to simulate.
    if rng.random() < 0.25 and users * rate * DURATION < 30_000:
        chance, think = rng.uniform(0.2, 0.5), between(rng, 30, 1800)
        traffic.append({"kind": "reply", "chance": chance, "think": think})
    return [f"user{number + 1:0{len(str(users))}}" for number in range(users)], traffic


def draw_mix(rng: np.random.Generator, delay: float, crowd: float) -> dict:
    batch, alpha = max(round(crowd), 2), rng.uniform(0.3, 0.8)
    mixes = [
        {"kind": "timed", "period": delay},
        {"kind": "threshold", "threshold": batch},
        {"kind": "binomial-pool", "period": delay * alpha, "alpha": alpha},
        {"kind": "continuous", "mean_delay": delay / 2},
        {"kind": "threshold-pool", "threshold": batch, "keep": batch // 2},
        {"kind": "dynamic-pool", "period": delay / 2, "keep": batch // 4, "fraction": 0.7},
    ]
    return mixes[rng.choice(len(mixes), p=[0.2, 0.2, 0.2, 0.24, 0.08, 0.08])]


def draw_network(rng: np.random.Generator, delay: float) -> tuple[dict, int, int]:
    """Give a network, the mixes on a route, and the mixes that share each hop's traffic."""
    links = {"latency": {"distribution": "expon", "scale": delay / 50}}
    links |= {"loss": 0.01} if rng.random() < 0.3 else {}
    networks = [
        ({"kind": "single"}, 1, 1),
        ({"kind": "cascade", "length": 2}, 2, 1),
        ({"kind": "stratified", "layers": 3, "width": 2, **links}, 3, 2),
        ({"kind": "parallel-cascades", "length": 2, "width": 2, **links}, 2, 2),
    ]
    return networks[rng.choice(len(networks), p=[0.6, 0.1, 0.2, 0.1])]


def _observer(rng: np.random.Generator, names: list[str], delay: float, cover: bool) -> dict:
    watched = rng.choice(names, round(between(rng, 10, len(names) / 2)), replace=False)
    flaws = [
        (0.35 * cover, "knows_dummies", False),
        (0.15, "miss", rng.uniform(0.02, 0.2)),
        (0.15, "jitter", delay * between(rng, 0.02, 0.3)),
        (0.12, "users", watched.tolist()),
    ]
    return {key: value for chance, key, value in flaws if rng.random() < chance}
