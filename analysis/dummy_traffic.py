"""Figures 2, 3 and 4 of "Do Dummies Pay Off?", with simulation beside theory.

Oya, Troncoso and Pérez-González, PETS 2014. The paper's size is --rounds 10000 --repeats 200.
An interrupted study resumes.
"""

import math

import numpy as np
import pandas as pd
from matplotlib.colors import LogNorm
from matplotlib.figure import Figure
from scipy import stats

import netsim
from analysis.scaffold import arguments, panels, save
from netsim.solvers.dummies import Traffic, plan_dummies, pool_delay, predict

ALPHA = 0.5
NONE = ("proportional", 0, 0.5)  # a point is a goal, a budget and the senders' share of it
SHARES = {"proportional": (0, 0.25, 0.5, 0.75, 1), "maximin": (0, 0.2, 0.4, 0.6, 0.8, 1)}
POINTS = [
    NONE,
    ("uniform", 500, 0.5),
    *[(goal, 500, share) for goal, shares in SHARES.items() for share in shares],
    *[("maximin", 100, share) for share in (0, 1)],
]
KEYS = ["goal", "budget", "share"]
TITLES = {2: "Error by pair", 3: "The same gain for every pair", 4: "Maximin"}


def paper_rates(users: int = 100, total: float = 500) -> pd.DataFrame:
    """Section 6: user i sends at a rate proportional to i, evenly to users 1 to i."""
    senders, receivers = np.tril_indices(users)
    names = np.array([f"{number:03}" for number in range(1, users + 1)])
    rate = total / len(senders)
    return pd.DataFrame({"sender": names[senders], "receiver": names[receivers], "rate": rate})


TRAFFIC = Traffic.from_pairs(paper_rates())


class Theory:
    """One plan for the paper's traffic, and what equation 6 says of it."""

    def __init__(self, goal: str, budget: float, share: float, rounds: int) -> None:
        traffic, delay = TRAFFIC, pool_delay(1, ALPHA)
        self.plan = plan_dummies(traffic, budget, goal, sender_share=share)
        self.errors = predict(traffic, delay, rounds, self.plan).by_pair()
        self.bare = predict(traffic, delay, rounds).by_pair().to_numpy()
        designed = predict(traffic, delay, rounds, self.plan, equation=10).by_pair().to_numpy()
        self.weakest = designed <= designed.min() * (1 + 1e-9)

    def views(self, errors: pd.DataFrame) -> pd.DataFrame:
        """Reduce every pair's squared error to what the figures show."""
        cells = errors.to_numpy()
        views = {
            "sender": cells.mean(axis=1),
            "receiver": cells.mean(axis=0),
            "mean": [cells.mean()],
            "gain": [(cells / self.bare).mean()],
            # The least of many noisy errors is biased low, so average the pairs at the water level.
            "least": [cells[self.weakest].mean()],
        }
        return pd.DataFrame(
            {"view": view, "user": user, "error": error}
            for view, values in views.items()
            for user, error in enumerate(values, 1)
        )


def simulate(goal: str, budget: float, share: float, rounds: int, seed: int) -> pd.DataFrame:
    theory, rates = Theory(goal, budget, share, rounds), paper_rates()
    mix = netsim.BinomialPoolMix(period=1, alpha=ALPHA)
    simulation = netsim.Simulation(mix, seed=seed, dummies=netsim.Dummies(**theory.plan.rates()))
    simulation.add_traffic(netsim.RateTable(rates))
    observed = simulation.run(until=rounds).observed
    estimate = netsim.attack(observed, "least-squares", max_error=math.inf)
    truth = rates.pivot(index="sender", columns="receiver", values="rate").fillna(0)
    return theory.views(estimate.profiles.sub(truth.div(truth.sum(axis=1), axis=0)) ** 2)


def summarise(rows: pd.DataFrame, rounds: int) -> pd.DataFrame:
    """Give the mean over repeats, half its 95% interval, and theory. Gains pair runs by seed."""
    gains = rows["view"] == "gain"
    bare = rows[gains & (rows["budget"] == 0)].set_index("seed")["error"]
    rows = rows.assign(error=rows["error"].mask(gains, rows["error"] / rows["seed"].map(bare)))
    runs = rows.groupby([*KEYS, "view", "user"])["error"]
    theories = {point: Theory(*point, rounds) for point in POINTS}
    theory = pd.concat(
        {point: t.views(t.errors).set_index(["view", "user"]) for point, t in theories.items()},
        names=KEYS,
    )
    margin = runs.sem() * stats.t.ppf(0.975, runs.count() - 1)
    return pd.DataFrame({"simulated": runs.mean(), "margin": margin}).assign(theory=theory["error"])


def draw_by_user(axes, table: pd.DataFrame, view: str, points: dict) -> None:
    for colour, (label, point) in enumerate(points.items()):
        rows = table.loc[(*point, view)]
        spread = np.exp(rows["margin"] / rows["simulated"])  # the interval of the logarithm
        low, high = rows["simulated"] / spread, rows["simulated"] * spread
        axes.fill_between(rows.index, low, high, color=f"C{colour}", alpha=0.25, linewidth=0)
        axes.plot(rows["simulated"], ".", color=f"C{colour}", markersize=3)
        axes.plot(rows["theory"], color=f"C{colour}", linewidth=1, label=label)
    axes.set(xlabel=view, ylabel="mean squared error", yscale="log")
    axes.legend(frameon=False)


def draw_by_share(axes, table: pd.DataFrame, goal: str, view: str, rounds: int) -> None:
    shares = np.linspace(0, 1, 21)
    theories = (Theory(goal, 500, share, rounds) for share in shares)
    curve = [t.views(t.errors).set_index("view").loc[view, "error"] for t in theories]
    rows = table.xs((goal, 500, view, 1), level=["goal", "budget", "view", "user"])
    axes.plot(shares, curve, linewidth=1, label="equation 6")
    axes.errorbar(rows.index, rows["simulated"], rows["margin"], fmt="k.", label="simulation")
    label = {"gain": "gain in error", "least": "error of the weakest pairs"}[view]
    axes.set(xlabel="senders' share of 500 dummies", ylabel=label)
    axes.ticklabel_format(axis="y", scilimits=(-2, 2))
    axes.legend(frameon=False, loc="lower center")


def draw(number: int, table: pd.DataFrame, rounds: int, repeats: int) -> Figure:
    figure, (first, *others) = panels(3)
    key = f"lines: equation 6; dots and 95% bands: {repeats} runs of {rounds:,} rounds"
    figure.suptitle(f"{TITLES[number]} ({key})")
    for axes, view in zip(others, ("sender", "receiver"), strict=True):
        share = int(view == "sender")
        points = {
            2: {"250 + 250 uniform": ("uniform", 500, 0.5)},
            3: {"250 + 250 proportional": ("proportional", 500, 0.5)},
            4: {f"{n} for {view}s only": ("maximin", n, share) for n in (100, 500)},
        }[number]
        draw_by_user(axes, table, view, {"no dummies": NONE, **points})
    if number == 2:
        bare = Theory(*NONE, rounds).bare
        image = first.imshow(bare, norm=LogNorm(), origin="lower", extent=(0.5, 100.5) * 2)
        first.set(xlabel="receiver", ylabel="sender")
        first.grid(visible=False)
        figure.colorbar(image, label="equation 6, no dummies")
    else:
        goal, view = ("proportional", "gain") if number == 3 else ("maximin", "least")
        draw_by_share(first, table, goal, view, rounds)
    return figure


def main() -> None:
    parser = arguments(__doc__, rounds=2000, repeats=3)
    options = parser.parse_args()
    if options.repeats < 2 or options.rounds < 500:
        parser.error("the bands need 2 or more repeats, and the attack 500 or more rounds")

    result = netsim.sweep(
        simulate,
        [dict(zip(KEYS, point, strict=True)) for point in POINTS],
        repeats=options.repeats,
        fixed={"rounds": options.rounds},
        by=["user"],
        out=options.out / f"{options.rounds}-rounds",
        jobs=options.jobs,
    )
    if len(result.failures):
        raise SystemExit(f"a run failed: {result.failures['failure'].iloc[0]}")
    table = summarise(result.rows, options.rounds)
    for number in TITLES:
        figure = draw(number, table, options.rounds, options.repeats)
        save(options.out, f"dummy-traffic-{number}", figure)
    shown = "view == 'mean' or (view == 'gain' and goal == 'proportional')"
    overall = table.query(f"{shown} or (view == 'least' and goal == 'maximin')").droplevel("user")
    save(options.out, "dummy-traffic", overall.eval("ratio = simulated / theory"))


if __name__ == "__main__":
    main()
