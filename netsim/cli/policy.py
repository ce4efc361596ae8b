"""`netsim policy`: solve a sharing model or a general POMDP."""

import math
import textwrap
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from netsim.base.files import OutputKind
from netsim.cli.output import (
    DayFirst,
    Json,
    Overwrite,
    check_targets,
    option,
    print_json,
    print_table,
    progress_bar,
)
from netsim.errors import InputError, require_known

if TYPE_CHECKING:
    from netsim.solvers.sharing import Advice, Policy, Tampering
    from netsim.solvers.sharing.policy import Step

_POMDP_METHODS = {"auto": "auto", "exact": "exact", "fast": "point-based"}
_TABLE_FILE = OutputKind("a policy table from netsim")
_TREE_FILE = OutputKind("a policy tree from netsim")
_MOST_SHOWN = 32  # scenarios in the table, unless --show asks for more


def policy(
    path: Annotated[Path, typer.Argument(metavar="MODEL.toml|FILE.pomdp")],
    horizon: Annotated[
        int | None, option("N", "Epochs still to come, in place of the model's.")
    ] = None,
    history: Annotated[
        Path | None, option("ALARMS.csv", "Past packets: time, recipient, outcome.")
    ] = None,
    dayfirst: DayFirst = None,
    method: Annotated[str, typer.Option(metavar="NAME", help="auto, exact or fast.")] = "auto",
    effort: Annotated[float, typer.Option(help="Scale the work allowed.")] = 1,
    show: Annotated[int | None, option("N", "Epochs in the table and the tree.")] = None,
    tampering: Annotated[
        Path | None, option("CURVE.csv", "Find the recipient's best row of detection and quality.")
    ] = None,
    out: Annotated[Path | None, option("FILE.csv", "Write the table that is shown.")] = None,
    tree: Annotated[Path | None, option("FILE.png", "Draw the policy: PNG, SVG or PDF.")] = None,
    export: Annotated[Path | None, option("FILE.pomdp", "Write the model as a POMDP.")] = None,
    overwrite: Overwrite = False,
    as_json: Json = False,
) -> None:
    """Find whom to share data with, or solve a POMDP in Cassandra's format."""
    require_known("method", [method], _POMDP_METHODS)
    if not effort > 0:
        raise InputError(f"effort must be above 0, not {effort:g}")
    if path.name.lower().endswith((".pomdp", ".pomdp.txt")):  # as a browser or Notepad saves it
        if any([history, show, tampering, out, tree, export]):
            raise InputError(f"{path}: a .pomdp file takes only --horizon, --method and --effort")
        return _solve_pomdp(path, horizon, method, effort, as_json)
    if history and (tampering or export):
        raise InputError("--tampering and --export start from the priors; leave out --history")
    outputs = (out, ".csv"), (tree, ".png .svg .pdf"), (export, ".pomdp")
    check_targets([path, history, tampering], *outputs)

    from netsim.solvers import sharing

    for kind, target in (_TABLE_FILE, out), (_TREE_FILE, tree):
        kind.check(target, overwrite)
    if export:
        from netsim.solvers.pomdp.writer import POMDP_FILE, write_pomdp  # slow to import

        POMDP_FILE.check(export, overwrite)
    model = sharing.load_model(path)
    if horizon is not None:
        model = model.replace(epochs=horizon)
    general = sharing.to_pomdp(model) if export else None
    choice = sharing.best_tampering(model, tampering) if tampering else None
    with progress_bar("Solving") as progress:
        options: dict[str, Any] = {"effort": effort, "progress": progress}
        dated: dict[str, Any] = options | {"dayfirst": dayfirst}
        advice = sharing.advise(model, history, method, **dated) if history else None
        found = advice.policy if advice else sharing.solve(model, method, **options)
    if show is None:
        width = len(found.decide()) if model.broadcast else 1
        show = min(4, 1 + int(math.log2(_MOST_SHOWN)) // max(width, 1))

    with ExitStack() as drafts:  # no file appears unless all of them do
        if out:
            from netsim.trace.tables import write_csv

            table = advice.partners if advice else choice.options if choice else found.table(show)
            write_csv(table, drafts.enter_context(_TABLE_FILE.writing(out, overwrite)))
        if tree:
            figure: Any = sharing.draw_tree(found, epochs=show).figure
            draft = drafts.enter_context(_TREE_FILE.writing(tree, overwrite))
            figure.savefig(draft, dpi=120)
        if export and general:
            write_pomdp(general, drafts.enter_context(POMDP_FILE.writing(export, overwrite)))
    if as_json:
        return print_json(_as_object(found, advice, choice))
    _print(found, advice, choice, show)
    for target in filter(None, (out, tree, export)):
        print(f"Wrote {target}")


def _solve_pomdp(
    path: Path, horizon: int | None, method: str, effort: float, as_json: bool
) -> None:
    from netsim.solvers import pomdp

    model = pomdp.read_pomdp(path)
    if horizon is None and model.discount == 1:
        raise InputError(f"{path}: with no discount, give a horizon, as in --horizon 10")
    chosen: Any = _POMDP_METHODS[method]
    with progress_bar("Solving") as progress:
        found = pomdp.solve(model, horizon, chosen, effort=5 * effort, progress=progress)
    if as_json:
        keys = ("value", "upper_bound", "exact", "action")
        return print_json({key: getattr(found, key) for key in keys} | {"horizon": horizon})
    rows = [
        ("Steps", horizon or f"no end, discount {model.discount:g}"),
        ("Expected reward", f"{found.value:.8g}"),
        ("Optimal", _verdict(found.exact, found.upper_bound)),
        ("First action", found.action),
    ]
    print_table(["", ""], rows)


def _verdict(exact: bool, bound: float) -> str:
    return "yes, exact" if exact else f"not proven; no policy earns over {bound:.6g}"


def _as_object(found: "Policy", advice: "Advice | None", choice: "Tampering | None") -> Any:
    keys = ("value", "upper_bound", "exact", "standard_error", "method")
    result = {key: getattr(found, key) for key in keys}
    result |= {"horizon": found.epochs, "next": found.decide()}
    if advice:
        result["recipients"] = advice.partners.to_dict("records")
        result |= {key: getattr(advice, key) for key in ("depends", "next_by_detection", "caveat")}
    if choice:
        best = None if choice.best is None else choice.best.to_dict()
        result["tampering"] = {"best": best, "options": choice.options.to_dict("records")}
    return result


def _print(found: "Policy", advice: "Advice | None", choice: "Tampering | None", show: int) -> None:
    error = f" ± {found.standard_error:.2g} (simulated)" if found.standard_error else ""
    courses = [] if advice or choice else found.scenarios(show)
    rows = [
        ("Epochs to come", found.epochs),
        ("Expected reward", f"{found.value:.{5 if error else 8}g}{error}"),
        ("Optimal", _verdict(found.exact, found.upper_bound)),
        ("Share next with", ", ".join(found.decide()) or "nobody"),
    ]
    if advice:
        chosen = advice.partners[advice.partners["recipient"].isin(advice.next)]
        if (needed := chosen["least_detection"].max()) > 0:
            rows.append(("Provided that", f"{needed:.0%} or more of their leaks would be caught"))
    if advice and advice.next_by_detection:
        rows.append(("Depends on detection", "yes" if advice.depends else "no"))
        rows += [
            (f"Next, at its {end}", ", ".join(names) or "nobody")
            for end, names in advice.next_by_detection.items()
            if names != advice.next
        ]
    print_table(["", ""], rows)
    if advice:
        header = [
            "recipient",
            "alarms\n(pending)",
            "leak rate (95%)",
            "decision",
            "alarms\nto stop",
            "detection\nneeded",
        ]
        safest_first = advice.partners.sort_values(["decision", "leak_rate"], kind="stable")
        print_table(header, map(_advice_row, safest_first.to_dict("records")))
        if len(held := advice.partners.query("untraced > 0")):
            counts = ", ".join(held["recipient"] + " " + held["untraced"].astype(str))
            print(textwrap.fill(f"Packets that leaked untraced: {counts}.", 80))
        if advice.partners["depends"].any():
            print("* Some detection rate in the model's range would reverse this decision.")
        if advice.caveat:
            print(textwrap.fill(advice.caveat, 80))
    if choice:
        paying = choice.options[choice.options["payoff"] > 0]
        best = paying.sort_values(["payoff", "detection"], ascending=[False, True]).head(8)
        title = "The recipient's best choices" if len(best) else "No choice gets it a packet"
        print_table(list(best.columns), best.itertuples(index=False), title)
    if courses and len(courses[0]) > 1:
        header = [f"epoch {number}" for number in range(1, len(courses[0]) + 1)]
        print_table(header, (list(map(_step_cell, course)) for course in courses))


def _step_cell(step: "Step") -> str:
    names, outcomes = step
    return (
        ", ".join(map(" ".join, zip(names, outcomes, strict=False)) if outcomes else names) or "-"
    )


def _advice_row(row: dict[Any, Any]) -> list[Any]:
    pending = f" ({row['pending']})" if row["pending"] else ""
    needed, least = row["alarms_to_stop"], row["least_detection"]
    return [
        row["recipient"],
        f"{row['alarms']} of {row['alarms'] + row['quiet'] + row['untraced']}" + pending,
        "{leak_rate:.2f} ({low:.2f}-{high:.2f})".format(**row),
        row["decision"] + "*" * row["depends"],
        int(needed) if math.isfinite(needed) else "never",
        "" if math.isnan(least) else f"{least:.2g}",
    ]
