"""`netsim dummies`: plan dummy traffic, predict what it buys, and check that by simulation."""

from collections.abc import Iterator
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from netsim.base.files import OutputKind
from netsim.base.wording import duration
from netsim.cli.output import (
    Columns,
    DayFirst,
    Json,
    Overrides,
    Overwrite,
    Plugins,
    check_targets,
    column_names,
    option,
    print_json,
    print_table,
    progress_bar,
    read_overrides,
)
from netsim.errors import InputError, require_known

if TYPE_CHECKING:
    from netsim.experiments.dummy_design.check import Check
    from netsim.experiments.dummy_design.design import DummyDesign

_EXPOSURE_FILE = OutputKind("a table of exposure from netsim")
_FIGURES = {
    "least_error": "Least error of any pair",
    "mean_error": "Mean error",
    "first_exposed": "First related pair exposed after",
    "half_exposed": "Half of them exposed after",
}
_MEASURES = {
    "weighted": "Error, by messages",
    "weakest": "Error, weakest pairs",
}


def dummies(
    file: Annotated[
        Path | None,
        typer.Argument(metavar="SCENARIO", help="Traffic and mix. The plan replaces its own."),
    ] = None,
    budget: Annotated[float | None, option("N", "Dummies per second, in all.")] = None,
    goal: Annotated[
        str | None, option("GOAL", "proportional (the default), maximin or uniform.", "--goal")
    ] = None,
    error: Annotated[
        float | None, option("MSE", "Find the least budget that leaves every pair this error.")
    ] = None,
    observe: Annotated[
        str | None, option("TIME", "How long the attacker watches. Default: the whole run.")
    ] = None,
    max_latency: Annotated[
        str | None, option("p95=600", "Also choose the pool's period and alpha, within this.")
    ] = None,
    sender_share: Annotated[float | None, option("SHARE", "Fix the senders' part.")] = None,
    weights: Annotated[
        Path | None, option("FILE.csv", "Who needs more protection: sender, receiver, weight.")
    ] = None,
    start: Annotated[str | None, option("TIME", "Take the rates from this time on.")] = None,
    until: Annotated[str | None, option("TIME", "Take the rates up to this time.")] = None,
    sends: Annotated[
        Path | None, option("LOG", "Plan from a log of sends (time, user), and --deliveries.")
    ] = None,
    deliveries: Annotated[Path | None, option("LOG", "The log of deliveries.")] = None,
    columns: Columns = None,
    dayfirst: DayFirst = None,
    sigmas: Annotated[
        float, typer.Option(metavar="Z", help="Standard errors at which a pair is exposed.")
    ] = 3,
    check: Annotated[bool, typer.Option(help="Simulate the plan, and attack it.")] = True,
    check_messages: Annotated[
        int, typer.Option(metavar="N", min=1, help="Stop the check after about so many messages.")
    ] = 2_000_000,
    method: Annotated[str, typer.Option(metavar="NAME", help="The check's attack.")] = "auto",
    out: Annotated[Path | None, option("PLAN.csv", "Write the plan.")] = None,
    exposure: Annotated[
        Path | None, option("FILE.csv", "Write each related pair's time to exposure.")
    ] = None,
    overrides: Overrides = None,
    plugins: Plugins = None,
    overwrite: Overwrite = False,
    as_json: Json = False,
) -> None:
    """Plan dummy traffic, predict its protection, and check that by simulation.

    With --sends and --deliveries, SCENARIO needs only a [mix] table, which --set can also give.
    """
    import netsim
    from netsim.solvers.dummies.plan import PLAN_FILE
    from netsim.solvers.methods import method_names
    from netsim.trace.tables import write_csv

    netsim.load_plugins(plugins)
    require_known("method", [method], method_names())
    changes = read_overrides(overrides)
    if sends and deliveries:
        logs, names = [sends, deliveries], column_names(columns)
        settings, inputs = _from_logs(file, changes, logs, columns=names, dayfirst=dayfirst)
    elif file and not sends and not deliveries:
        settings, inputs = _from_scenario(file, changes)
    else:
        raise InputError("name a scenario file, or both logs with --sends and --deliveries")
    check_targets([file, weights, *inputs, *(plugins or ())], (out, ".csv"), (exposure, ".csv"))
    PLAN_FILE.check(out, overwrite)
    _EXPOSURE_FILE.check(exposure, overwrite)
    with progress_bar("Pilot run") as progress:
        design = netsim.design_dummies(
            budget=budget,
            goal=goal,
            error=error,
            observe=observe,
            max_latency=max_latency,
            sender_share=sender_share,
            weights=weights,
            start=start or 0,
            until=until,
            progress=progress,
            **settings,
        )
    facts = _facts(design, sigmas)
    if exposure:
        write_csv(design.predict(design.plan).exposure(sigmas), exposure, _EXPOSURE_FILE, overwrite)
    if out:
        design.plan.save(out, overwrite=overwrite)
    result, unchecked = None, None
    try:
        with progress_bar("Checking by simulation") as progress:
            if check:
                result = design.check(method, max_messages=check_messages, progress=progress)
    except InputError as reason:  # the plan stands, even if it is out of an attack's reach
        unchecked = str(reason)
    if as_json:
        checked = {"check": result and result.as_dict(), "unchecked": unchecked}
        verdict = {
            "headline": result and result.headline(),
            "exposure": result and result.exposure["with"].as_dict(),
        }
        print_json(verdict | facts | checked | {"out": out, "exposure_file": exposure})
        return
    if result:
        print(f"{result.headline()}\n")
    _print_design(facts, is_chosen=max_latency is not None)
    if result:
        _print_check(result, design, is_stand_in=sends is not None)
    if unchecked:
        print(f"Not checked by simulation: {unchecked}.")
    for path in filter(None, (out, exposure)):
        print(f"Wrote {path}")


def _from_scenario(file: Path, overrides: dict[str, Any]) -> tuple[dict[str, Any], list[Path]]:
    """Give the arguments of `design_dummies` that say what to protect, and their files."""
    import netsim
    from netsim.base.settings import read_toml
    from netsim.experiments.scenario.overrides import overridden
    from netsim.experiments.scenario.tables import as_tables

    # The plan that the scenario follows may be the one to be made, but its weights must stay.
    tables = as_tables(overridden(read_toml(file), overrides).get("dummies"))
    own = [each for each in tables if isinstance(each, dict)]
    kept = [{key: each[key] for key in each.keys() & {"loops", "drops", "start"}} for each in own]
    others = {key: value for key, value in overrides.items() if not key.startswith("dummies")}
    scenario = netsim.load_scenario(file, others | {"dummies": kept})
    weights = [file.parent / str(table["weights"]) for table in own if "weights" in table]
    return {"source": scenario}, [*scenario.files.values(), *weights]


def _from_logs(
    file: Path | None, overrides: dict[str, Any], logs: list[Path], **layout: Any
) -> tuple[dict[str, Any], list[Path]]:
    import netsim
    from netsim.experiments.scenario.scenario import read_public_part

    system = read_public_part(file, overrides | {"dummies": []})
    source = netsim.read_sightings(logs[0], logs[1], **layout)
    return {"source": source, "mix": system["mix"], "network": system["network"]}, logs


def _facts(design: "DummyDesign", sigmas: float) -> dict[str, Any]:
    from netsim.observation.public import describe

    plan, traffic = design.plan, design.traffic
    return {
        "goal": design.goal,
        "budget": plan.budget,
        "sender_share": plan.sender_share,
        "gain": design.gain,
        "real_rate": traffic.total,
        "senders": len(traffic.senders),
        "receivers": len(traffic.receivers),
        "mix": describe(design.mix) if design.mix else "as the network says",
        "period": design.mix and design.mix.firing_period,
        "alpha": getattr(design.mix, "alpha", None),
        "observe": design.observe,
        "predicted": design.summary(sigmas).to_dict(),
        "conditions": [asdict(condition) for condition in design.conditions],
    }


def _print_design(facts: dict[str, Any], is_chosen: bool) -> None:
    budget, share = facts["budget"], facts["sender_share"]
    whose = "the least error" if facts["goal"] == "maximin" else "every pair's error, at least"
    rows = [
        ("Real traffic", f"{facts['real_rate']:.4g} per second, from {facts['senders']:,} senders"),
        ("Mix, as chosen" if is_chosen else "Mix", facts["mix"]),
        ("Dummies", f"{budget:.4g} per second, {budget / facts['real_rate']:.3g} per real message"),
        ("Senders' share", f"{share:.1%}"),
        ("Predicted gain", f"{facts['gain']:.4g} times {whose}"),
    ]
    print_table(["", ""], rows, f"The {facts['goal']} plan")
    columns = facts["predicted"].values()
    table = [
        (label, *(duration(column[key]) if "exposed" in key else column[key] for column in columns))
        for key, label in _FIGURES.items()
        if key in facts["predicted"]["with"]
    ]
    title = f"Predicted for least squares, watching for {duration(facts['observe'])}"
    print_table(["", "no dummies", "this plan", "uniform plan"], table, title)
    broken = [(each["name"], each["finding"]) for each in facts["conditions"] if not each["holds"]]
    if broken:
        print_table(["", ""], broken, "Conditions of the formula that do not hold")
        print("So the prediction may be far off. `netsim design` searches by simulation instead.\n")
    else:
        print("The formula's conditions all hold.\n")


def _exposed(check: "Check") -> Iterator[tuple[str, ...]]:
    without, planned = (check.exposure[name].table() for name in ("without", "with"))
    for label, *sides in zip(without.index, without.to_numpy(), planned.to_numpy(), strict=True):
        yield label, check.method, *(f"{found:,} of {total:,}" for found, _, total in sides), ""
        yield "", "blind guess", *(f"{blind:,}" for _, blind, _ in sides), ""


def _print_check(check: "Check", design: "DummyDesign", is_stand_in: bool) -> None:
    names = {"strongest": check.method, "blind": "blind guess"}
    names[check.method] = f"{check.method}, raw"  # if that is the formula's attack too
    rows = [
        ("" if place else label, names.get(attacker, attacker), *figures)
        for measure, label in _MEASURES.items()
        for place, (attacker, *figures) in enumerate(
            check.table.loc[[measure]].droplevel(0).itertuples()
        )
    ]
    title = f"Simulated for {duration(check.duration)}"
    print_table(
        ["", "attacker", "no dummies", "this plan", "gain"], [*_exposed(check), *rows], title
    )
    errors = check.table["with"]["weighted"]
    if (formula := errors["formula"]) > 0:
        ratio = errors["strongest"] / formula
        print(f"With this plan, {check.method} has {ratio:.2g} times the predicted error.")
    if check.duration < min(design.observe, design.duration) * 0.99:
        print("An attacker who watches for longer does better: raise --check-messages to see how.")
    if check.latency is not None:
        print(f"The latency that was limited came to {check.latency:.4g} s.")
    if is_stand_in:
        print("The logs do not say who wrote to whom, so the simulated contacts are made up.")
