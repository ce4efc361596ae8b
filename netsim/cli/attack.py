"""`netsim attack`: estimate who writes to whom from a saved observation."""

import json
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from netsim.cli.output import Json, Plugins, print_json, print_table, progress_bar
from netsim.errors import InputError

if TYPE_CHECKING:
    from netsim.solvers.estimate import Estimate
    from netsim.solvers.score import Score

LINKS_SHOWN = 10
_TRUTHS = {
    "configured": "the configured profiles",
    "realised": "the shares realised over the whole run",
    "mixed": "the configured profiles, or realised shares where a sender has none",
}


def attack(
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="A run, or its observed/ folder.")],
    method: Annotated[
        str,
        typer.Option(
            metavar="NAME",
            help="auto, least-squares, constrained-least-squares, recursive-least-squares, "
            "reply-aware-least-squares, sda, contingency, bayes, or one from a plug-in.",
        ),
    ] = "auto",
    settings: Annotated[
        list[str] | None,
        typer.Option("--set", metavar="KEY=VALUE", help="Give the method an option."),
    ] = None,
    start: Annotated[
        str | None, typer.Option(metavar="TIME", help="Ignore what came before this time.")
    ] = None,
    until: Annotated[
        str | None, typer.Option(metavar="TIME", help='Stop watching at this time, as in "2 days".')
    ] = None,
    out: Annotated[
        Path | None, typer.Option(metavar="FILE.csv", help="Write the estimate for every pair.")
    ] = None,
    graph: Annotated[
        Path | None, typer.Option(metavar="FILE.graphml", help="Write the graph of linked pairs.")
    ] = None,
    plugins: Plugins = None,
    as_json: Json = False,
) -> None:
    """Estimate who writes to whom. If DIR holds the truth too, score the estimate."""
    import netsim
    from netsim.plugins import load_plugins
    from netsim.settings import seconds
    from netsim.solvers.graph import write_graphml

    options = dict(map(_option, settings or ()))
    _check_targets([path for path in (out, graph) if path], folder, plugins or [])
    load_plugins(plugins or [])
    observed = netsim.load_observed(folder)
    if start or until:
        observed = observed.between(
            seconds(start or observed.start), seconds(until or observed.end)
        )
    with progress_bar("Attacking") as progress:
        estimate = netsim.attack(observed, method, progress=progress, **options)
    run = netsim.load_run(folder) if (folder / "truth").is_dir() else None
    score = estimate.score(run) if run and len(run.pair_counts) else None
    if out:
        estimate.to_csv(out)
    if graph:
        write_graphml(estimate, graph)
    if as_json:
        print_json(_as_object(estimate, score) | {"out": out, "graph": graph})
    else:
        _print(estimate, score)
        for path in filter(None, (out, graph)):
            print(f"Wrote {path}")


def _option(setting: str) -> tuple[str, Any]:
    key, equals, value = setting.partition("=")
    key = key.strip().replace("-", "_")
    if not equals or key in ("", "observed", "method", "progress"):
        raise InputError(f"--set {setting}: write an option of the method, as in max_error=0.2")
    try:
        return key, json.loads(value)
    except json.JSONDecodeError:
        return key, value


def _check_targets(targets: list[Path], folder: Path, plugins: list[Path]) -> None:
    run = folder.resolve().parent if folder.resolve().name == "observed" else folder
    taken = [run / "observed", run / "truth", run / "run.json", *plugins]
    if not (folder / "observed").is_dir():
        taken += [*folder.glob("*.parquet"), *folder.glob("*.json")]
    for target in targets:
        if target.is_dir():
            raise InputError(f"{target} is a folder; name a file to write")
        if any(target.resolve().is_relative_to(path.resolve()) for path in taken):
            raise InputError(f"{target} is an input or another output; write somewhere else")
        taken.append(target)


def _as_object(estimate: "Estimate", score: "Score | None") -> dict[str, Any]:
    return {
        "method": estimate.method,
        "why": estimate.why,
        "senders": len(estimate.profiles.index),
        "receivers": len(estimate.profiles.columns),
        "linked": estimate.linked.to_numpy().sum(),
        "unsure": estimate.unsure,
        "strongest": estimate.links(LINKS_SHOWN).to_dict("records"),
        "diagnostics": estimate.diagnostics,
        "score": score and score.as_dict(),
    }


def _print(estimate: "Estimate", score: "Score | None") -> None:
    print(f"{estimate}.", *filter(None, [estimate.why]), "", sep="\n")
    links = estimate.links(LINKS_SHOWN).drop(columns=["linked", "unsure"])
    if len(links):
        print_table(list(links.columns), links.itertuples(index=False), "Strongest links")
    if score:
        rows = [
            ("Squared error per probability", score.mse, score.blind_mse),
            ("The same, weighed by messages", score.weighted_mse, score.blind_weighted_mse),
            ("Share of pairs misclassified", score.misclassified, score.blind_misclassified),
        ]
        print_table(["", "attack", "blind guess"], rows, f"Against {_TRUTHS[score.truth]}")
