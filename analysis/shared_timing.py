"""False links where groups of users share their timing, on systems drawn at random.

Each system is attacked as it is, and with the deliveries of another run in which the groups keep
the same times but nobody's mail is the same.
"""

from dataclasses import replace

import numpy as np
import pandas as pd

import netsim
from analysis.random_systems import DURATION, between, draw_mix, draw_network
from analysis.scaffold import arguments, save

DAY = 86_400
METHODS = ["auto", "least-squares", "sda", "flow-matching", "intersection"]


@netsim.behaviour_kind("group")
def group(user, users: int, groups: int, habit: str, width: float, messages: float, **mail):
    """Write at times that the user's group shares, give or take `width` seconds."""
    number, rng = int(user.name.removeprefix("member")), user.rng
    shared = np.random.default_rng([mail["calendar"], number % groups])
    cues = {
        "news": shared.uniform(0, DURATION, round(messages / 3)),
        "jobs": np.arange(shared.random(), messages) * DURATION / messages,
        "hours": np.arange(shared.random() - 1, DURATION / DAY) * DAY,
    }[habit]
    count = rng.poisson(messages / mail["burst"] * rng.lognormal(0, 0.4)) + 1
    cued = rng.choice(cues, count) + width * rng.gamma(mail["shape"], mail["shape"] ** -0.5, count)
    starts = np.where(rng.random(count) < mail["cued"], cued, rng.uniform(0, DURATION, count))
    circle = np.arange(number % groups, users, groups) if mail["insular"] else np.arange(users)
    contacts = rng.permutation(circle[circle != number])[:3]
    sizes = rng.geometric(1 / mail["burst"], count)
    to = contacts[(rng.geometric(0.55, count) - 1) % len(contacts)].repeat(sizes)
    times = (starts.repeat(sizes) + rng.exponential(mail["gap"], len(to))) % DURATION
    yield user.send_many(np.sort(times), [f"member{each}" for each in to[times.argsort()]])


def draw(seed: int) -> dict:
    """Draw groups and their habit, with a mix, cover and an observer who often sees only a part."""
    rng = np.random.default_rng([seed, 12])
    users, messages = round(between(rng, 30, 150)), between(rng, 50, 200)
    cover = rng.choice(["none", "senders", "receivers", "loops"], p=[0.4, 0.25, 0.15, 0.2])
    overhead, rate = (cover != "none") * between(rng, 0.3, 2), messages / DURATION
    crowd = between(rng, 3, 2 * users)
    delay = crowd / (users * rate * (1 + overhead))
    habit, names = rng.choice(["news", "jobs", "hours"]), [f"member{n}" for n in range(users)]
    traffic = {"kind": "group", "who": names, "users": users, "messages": messages}
    traffic |= {
        "groups": round(users / between(rng, 4, users)),
        "habit": str(habit),
        "width": between(rng, 3600, 10_800) if habit == "hours" else between(rng, 5, 1200),
        "calendar": seed,
        "shape": rng.choice([1, 8]).item(),
        "cued": min(rng.uniform(0.4, 1.3), 1),
        "insular": bool(rng.random() < 0.6),
        "burst": between(rng, 2, 5) if rng.random() < 0.5 else 1,
        "gap": between(rng, 1, 100),
    }
    network, hops, width = draw_network(rng, delay)
    system = {"seed": seed, "duration": DURATION, "traffic": [traffic], "network": network}
    system["mix"] = draw_mix(rng, delay / hops, crowd / hops / width)
    if overhead:
        system["dummies"] = {str(cover): rate * overhead}
    watched = rng.choice(names, round(users * rng.uniform(0.3, 0.8)), replace=False)
    flaws = [
        (0.5 * bool(overhead), "knows_dummies", False),
        (0.25, "miss", rng.uniform(0.05, 0.5)),
        (0.4, "users", watched.tolist()),
    ]
    return system | {"observer": {k: v for chance, k, v in flaws if rng.random() < chance}}


def measure(seed: int, methods: list[str]) -> list[dict]:
    system = draw(seed)
    run, other = (netsim.Scenario(system | {"seed": each}).run() for each in (seed, seed + 10**6))
    null, rows = replace(run.observed, delivered=other.observed.delivered), []
    for method in methods:
        try:
            found = netsim.measure_exposure(netsim.attack(run.observed, method), run)
            accused = len(netsim.attack(null, method).links())
        except netsim.InputError:  # the method does not apply
            continue
        row = {"method": method, "systems": 1, "links": found.links, "false": found.false_links}
        row["over 20% false"] = found.false_links > max(3, 0.2 * found.links)
        rows.append(row | {"nulls with a link": accused > 0, "their links": accused})
    return rows


def main() -> None:
    parser = arguments(__doc__, first=2000, systems=100)
    parser.add_argument("--methods", nargs="+", default=METHODS, metavar="NAME")
    options = parser.parse_args()
    seeds = range(options.first, options.first + options.systems)
    rows = pd.DataFrame([row for seed in seeds for row in measure(seed, options.methods)])
    save(options.out, "shared-timing", rows.groupby("method", sort=False).sum())


if __name__ == "__main__":
    main()
