"""Every method against the truth, on systems drawn at random and on nulls made from them.

`allowed` is the true links that a method's own ranking holds at 5% false, and `found` those that it
linked. `covered` counts the true pairs whose share lies in their 95% interval. A method is behind
`beyond chance` if the senders whom only the best names outnumber those whom only it names by two
standard errors. Each system on which `auto` is behind is also simulated again `--reruns` times, to
tell a weakness from luck. A run goes on from the systems that `--out` already holds.
"""

import os
import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import pandas as pd

import netsim
from analysis import packet_sizes, random_systems, sharp_systems, uneven_delays
from analysis.random_systems import MOST_PACKETS, null
from analysis.scaffold import arguments, save
from netsim.solvers.exposure import watched_relationships
from netsim.solvers.methods import method_names
from netsim.trace.tables import write_csv

METHODS = method_names()
FAMILIES = {
    "usual": random_systems,
    "uneven-delays": uneven_delays,
    "packet-sizes": packet_sizes,
    "sharp": sharp_systems,
}


def measure(
    seed: int,
    methods: Sequence[str] = METHODS,
    logs: Sequence[Path] = (),
    most_packets: int = MOST_PACKETS,
    family: str = "usual",
    rerun: int = 0,
) -> list[dict]:
    """Give a row for each method that applies to the system of this seed."""
    system = FAMILIES[family].draw(seed, logs, most_packets)
    has_cover = "dummies" in system or system["traffic"][-1]["kind"] == "constant-rate"
    run, rows = netsim.Scenario(system | {"seed": seed + rerun * 10**7}).run(), []
    observed = run.observed
    observed.system  # noqa: B018  # measuring the delay law is no part of an attack's time
    for method in methods:
        if method == "bayes" and rows and rows[0].get("only_bayes"):
            rows.append(rows[0] | {"method": "bayes", "null_links": None})
            continue
        start = time.process_time()
        try:
            estimate = netsim.attack(observed, method)
        except netsim.InputError:  # the method does not apply
            continue
        row = {"seed": seed, "method": method, "seconds": time.process_time() - start}
        row |= _scored(estimate, run) | {"is_log": "log" in system["traffic"][0]}
        warns = estimate.leak or "caution" in estimate.diagnostics
        row["silent"] = not (has_cover or row["found"] or warns)
        if method == "auto":
            row["null_links"] = len(netsim.attack(null(system, observed)).links())
            row["only_bayes"] = len(estimate.diagnostics["links"]) == 1
        rows.append(
            row
            | {
                "solver": estimate.diagnostics.get("solver"),
                "system": FAMILIES[family].describe(system),
            }
        )
    best = max((row["right"] for row in rows), key=len, default=set())
    for row in rows:
        right = row.pop("right")
        row["surely_behind"] = len(best) - len(right) > 2 * len(best ^ right) ** 0.5
    return rows


def _scored(estimate: netsim.Estimate, run: netsim.Run) -> dict:
    exposure, truth = netsim.measure_exposure(estimate, run), watched_relationships(estimate, run)
    row = {
        "true": exposure.relationships,
        "allowed": exposure.found,
        "found": exposure.links - exposure.false_links,
        "false": exposure.false_links,
        "named": exposure.named,
        "right": set(exposure.by_sender.query("is_right").index),
    }
    if "low" in estimate.values:
        low, high = (estimate.at(end, truth["row"], truth["column"]) for end in ("low", "high"))
        row["covered"] = int(truth["share"].between(low - 1e-9, high + 1e-9).sum())
    return row


def _is_behind(rows: pd.DataFrame) -> pd.Series:
    return rows["named"] < 0.9 * rows.groupby("seed")["named"].transform("max")


def summary(rows: pd.DataFrame) -> pd.DataFrame:
    """Give each method's figures over all systems."""
    rows = rows.reindex(
        columns=rows.columns.union(["null_links", "silent", "covered", "released_seconds"])
    )
    links = rows["found"] + rows["false"]
    behind = _is_behind(rows)
    rows = rows.assign(
        links=links,
        misleading=(rows["false"] > 0.2 * links) & (rows["false"] > 3),
        behind=behind,
        surely_behind=behind & rows["surely_behind"],
        log_false=rows["false"] * rows["is_log"],
        log_links=links * rows["is_log"],
        within=rows[["found", "allowed"]].min(axis=1),
        accusing=rows["null_links"].gt(0).where(rows["null_links"].notna()),
        systems=1,
    )
    totals = rows.drop(columns=["solver", "system"]).groupby("method", sort=False).sum(min_count=1)
    columns = {
        "systems": totals["systems"],
        "false links": totals["false"] / totals["links"],
        "on real logs": totals["log_false"] / totals["log_links"],
        "systems over 20% false": totals["misleading"],
        "no cover, link or caution": totals["silent"],
        "found of allowed": totals["within"] / totals["allowed"],
        "named": totals["named"],
        "systems under 90% of the best": totals["behind"],
        "of those, beyond chance": totals["surely_behind"],
        "covered": totals["covered"] / totals["true"],
        "nulls with a link": totals["accusing"],
        "seconds": totals["seconds"],
        "the release's, at least": totals["released_seconds"],
    }
    return pd.DataFrame(columns)


@contextmanager
def _timer(
    release: Path | None, cap: float, logs: Sequence[Path]
) -> Iterator[Callable[[int], float | None]]:
    """Give a function from a seed to the time that another release's default takes on it."""
    if not release:
        yield lambda _: None
        return
    command = [sys.executable, Path(__file__).with_name("released_time.py"), str(cap), *logs]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, env=os.environ | {"PYTHONPATH": str(release)}, **pipes) as other:

        def seconds(seed: int) -> float:
            print(seed, file=other.stdin, flush=True)
            return float(other.stdout.readline())

        yield seconds


def main() -> None:
    parser = arguments(__doc__, first=3000, systems=100, cap=10.0, reruns=20)
    parser.add_argument("logs", nargs="*", type=Path, help="files of sender, receiver and time")
    parser.add_argument("--methods", nargs="+", default=METHODS, metavar="NAME")
    parser.add_argument("--release", type=Path, help="a checkout to time too, up to --cap seconds")
    parser.add_argument("--family", choices=FAMILIES, default="usual", help="of systems")
    options = parser.parse_args()
    seeds, table = (
        range(options.first, options.first + options.systems),
        options.out / "systems.csv",
    )
    rows = pd.read_csv(table).to_dict("records") if table.exists() else []
    measure(0, options.methods, most_packets=5_000)  # keeps compiling out of the times
    with _timer(options.release, options.cap, options.logs) as released:
        for seed in sorted(set(seeds) - {row["seed"] for row in rows}):
            measured = measure(seed, options.methods, options.logs, family=options.family)
            rows += [row | {"released_seconds": released(seed)} for row in measured[:1]]
            rows += measured[1:]
            write_csv(pd.DataFrame(rows), table)
    whole = pd.DataFrame(rows).query("seed in @seeds")
    save(options.out, "yardstick", summary(whole))
    again = [
        row
        for seed in whole[_is_behind(whole)].query("method == 'auto'")["seed"]
        for rerun in range(1, options.reruns + 1)
        for row in measure(seed, options.methods, options.logs, family=options.family, rerun=rerun)
    ]
    if again:
        save(options.out, "reruns", pd.DataFrame(again).pivot_table("named", "seed", "method"))


if __name__ == "__main__":
    main()
