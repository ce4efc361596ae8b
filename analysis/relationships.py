"""Redraw figures 3 to 8 of Portela et al. (Sensors 15, 2015), with `bayes` beside their attack.

A share of all pairs never write; each of the others sends Poisson traffic through a timed mix.
As many pairs are linked as are truly related, which is the paper's first way to choose the cut.
"""

import numpy as np
import pandas as pd

import netsim
from analysis.scaffold import arguments, band, panels, save

BASE = {"users": 50, "zeros": 0.7, "rate": 2.0, "rounds": 100, "tables": 200}
CURVES = {  # what is varied: the figure, the axis and its values
    "tables": (4, "Tables a round", [1, 5, 20, 200, 1000]),
    "zeros": (5, "Share of pairs that never write", [0.1, 0.3, 0.5, 0.7, 0.9]),
    "rounds": (6, "Rounds", [10, 30, 100, 300, 1000]),
    "rate": (7, "Messages a round for each related pair", [0.03, 0.1, 0.5, 2.0, 5.0]),
    "users": (8, "Users", [10, 20, 30, 50, 70]),
}
METHODS = {
    "contingency": ("contingency", {}),
    "contingency, no shuffling, repeats kept": (
        "contingency",
        {"shuffle": False, "distinct": False},
    ),
    "bayes": ("bayes", {}),
}


def simulate(users: int, zeros: float, rate: float, rounds: int, seed: int) -> netsim.Run:
    cells = np.random.default_rng(seed).permutation(users**2)[round(zeros * users**2) :]
    rates = pd.DataFrame({"sender": cells // users, "receiver": cells % users, "rate": rate})
    sim = netsim.Simulation(netsim.TimedMix(period=1), seed=seed)
    sim.add_traffic(netsim.RateTable(rates))
    return sim.run(until=rounds + 0.5)


def feasible_tables(users: int, zeros: float, seed: int) -> dict:
    observed = simulate(users, zeros, BASE["rate"], 1, seed).observed
    sides = observed.sends.query("time < 1"), observed.deliveries
    sample = netsim.sample_tables(*(side["user"].value_counts() for side in sides), 200, seed=seed)
    return {"digits": sample.log_count / np.log(10)}


def classify(tables: int, seed: int, **traffic: float) -> list[dict]:
    run, rows = simulate(seed=seed, **traffic), []
    for label, (method, options) in METHODS.items():
        options = options | {"tables": tables} if method == "contingency" else options
        estimate = netsim.attack(run.observed, method, **options)
        linked = netsim.link_share(estimate, len(run.rates) / estimate.linked.size)
        table = netsim.confusion(linked, run)
        measures = "classification_rate", "sensitivity", "specificity", "blind_rate"
        rows.append({"method": label} | {name: getattr(table, name) for name in measures})
    return rows


def draw_counts(ax, counts: pd.DataFrame) -> None:
    for zeros, rows in counts.assign(cells=counts["users"] ** 2).groupby("zeros"):
        grey = f"{2 * (zeros - 0.5):.1f}"
        band(ax, rows, "cells", "digits", label=f"{zeros:.0%} never write", color=grey)
    ax.set(title="Figure 3", xlabel="Cells", ylabel="log10 of the feasible tables of a round")
    ax.legend()


def draw_rates(ax, summary: pd.DataFrame, varied: str) -> None:
    rows = summary.sort_values(varied)
    for name in BASE.keys() - {varied}:
        rows = rows[rows[name] == BASE[name]]
    for label in METHODS:
        band(ax, rows[rows["method"] == label], varied, "classification_rate", label=label)
    paper = rows[rows["method"] == "contingency"]
    ax.plot(paper[varied], paper["blind_rate"], "k:", label="the commoner verdict for all")
    if varied == "zeros":
        for measure, style in (("sensitivity", "--"), ("specificity", "-.")):
            ax.plot(paper[varied], paper[measure], f"C0{style}", label=f"{measure} of contingency")
        ax.legend(handles=ax.lines[-2:])
    number, label, _ = CURVES[varied]
    scale = "linear" if varied in ("zeros", "users") else "log"
    ax.set(title=f"Figure {number}", xlabel=label, ylabel="Classification rate", xscale=scale)


def main() -> None:
    options = arguments(__doc__, repeats=3).parse_args()
    shared = {"repeats": options.repeats, "jobs": options.jobs}
    sizes = {"users": [10, 20, 30, 40, 50], "zeros": [0.5, 0.7, 0.9]}
    counts = netsim.sweep(feasible_tables, sizes, **shared).summary()
    changes = [(name, value) for name, (*_, values) in CURVES.items() for value in values]
    points = [BASE, *(BASE | {name: value} for name, value in changes if value != BASE[name])]
    summary = netsim.sweep(classify, points, **shared).summary()

    figure, axes = panels(3, 2)
    draw_counts(axes[0], counts)
    for ax, varied in zip(axes[1:], CURVES, strict=True):
        draw_rates(ax, summary, varied)
    figure.legend(*axes[1].get_legend_handles_labels(), loc="outside lower center", ncols=4)
    save(options.out, "feasible_tables", counts)
    save(options.out, "relationships", figure, summary.filter(regex="(?<!_low)(?<!_high)$"))


if __name__ == "__main__":
    main()
