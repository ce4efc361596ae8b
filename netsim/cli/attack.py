"""`netsim attack`: estimate who writes to whom from a saved observation."""

from pathlib import Path
from textwrap import fill
from typing import TYPE_CHECKING, Annotated, Any

import typer

from netsim.cli.output import (
    Json,
    Overwrite,
    Plugins,
    check_targets,
    option,
    print_json,
    print_table,
    progress_bar,
    read_overrides,
)

if TYPE_CHECKING:
    from netsim.solvers.estimate import Estimate
    from netsim.solvers.exposure import Exposure
    from netsim.solvers.score import Score

LINKS_SHOWN = 10


def attack(
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="A run, or its observed/ folder.")],
    method: Annotated[
        str,
        typer.Option(
            metavar="NAME",
            help="auto, bayes, flow-matching, inbox-correlation, intersection, packet-tracing, "
            "least-squares, constrained-least-squares, recursive-least-squares, "
            "reply-aware-least-squares, sda, contingency, or one from a plug-in.",
        ),
    ] = "auto",
    settings: Annotated[
        list[str] | None,
        typer.Option("--set", metavar="KEY=VALUE", help="Give the method an option."),
    ] = None,
    start: Annotated[str | None, option("TIME", "Ignore what came before this time.")] = None,
    until: Annotated[
        str | None, option("TIME", 'Stop watching at this time, as in "2 days".')
    ] = None,
    out: Annotated[Path | None, option("FILE.csv", "Write the estimate for every pair.")] = None,
    graph: Annotated[
        Path | None, option("FILE.graphml", "Write the graph of linked pairs.")
    ] = None,
    plugins: Plugins = None,
    overwrite: Overwrite = False,
    as_json: Json = False,
) -> None:
    """Estimate who writes to whom. If DIR holds the truth too, score the estimate."""
    import netsim
    from netsim.base.settings import seconds
    from netsim.solvers.estimate import ESTIMATE_FILE, GRAPH_FILE
    from netsim.solvers.methods import checked_options

    options = {key.replace("-", "_"): value for key, value in read_overrides(settings).items()}
    inputs = [Path(value) for value in options.values() if isinstance(value, str)]
    check_targets(inputs, (out, ".csv"), (graph, ".graphml"))  # which no file of a run has
    ESTIMATE_FILE.check(out, overwrite)
    GRAPH_FILE.check(graph, overwrite)
    netsim.load_plugins(plugins)
    checked_options(method, options)
    observed = netsim.load_observed(folder)
    if start or until:
        observed = observed.between(
            seconds(start or observed.start), seconds(until or observed.end)
        )
    with progress_bar("Attacking") as progress:
        estimate = netsim.attack(observed, method, progress=progress, **options)
    run = netsim.load_run(folder) if (folder / "truth").is_dir() else None
    score = exposure = None
    if run and len(run.pair_counts):
        score, exposure = estimate.score(run), netsim.measure_exposure(estimate, run)
    if out:
        estimate.to_csv(out, overwrite=overwrite)
    if graph:
        from netsim.solvers.graph import write_graphml  # loads NetworkX

        write_graphml(estimate, graph, directed=options.get("directed", True), overwrite=overwrite)
    if as_json:
        print_json(_as_object(estimate, exposure, score) | {"out": out, "graph": graph})
    else:
        _print(estimate, exposure, score)
        for path in filter(None, (out, graph)):
            print(f"Wrote {path}")


def _as_object(
    estimate: "Estimate", exposure: "Exposure | None", score: "Score | None"
) -> dict[str, Any]:
    return {
        "method": estimate.method,
        "why": estimate.why,
        "senders": len(estimate.senders),
        "receivers": len(estimate.receivers),
        "linked": estimate.values["linked"].sum(),
        "unsure": estimate.unsure,
        "strongest": estimate.links(LINKS_SHOWN).to_dict("records"),
        "diagnostics": estimate.diagnostics,
        "exposure": exposure and exposure.as_dict(),
        "score": score and score.as_dict(),
    }


def _print(estimate: "Estimate", exposure: "Exposure | None", score: "Score | None") -> None:
    if exposure:
        print(fill(exposure.headline(), 100))
    for sentence in filter(None, [str(estimate), estimate.why]):
        print(fill(f"{sentence[0].upper()}{sentence[1:]}.", 100))
    links = estimate.links(LINKS_SHOWN).drop(columns=["linked", "unsure"])
    if links.empty and not (exposure or "caution" in estimate.diagnostics):
        print("That does not show that the system is safe: contacts can be guessed without a link.")
    print()
    if len(links):
        print_table(list(links.columns), links.itertuples(index=False), "Strongest links")
    if exposure:
        table = exposure.table()
        print_table(["", *table.columns], table.itertuples(), "Exposure")
    if score:
        table = score.table()
        print_table(["", *table.columns], table.itertuples(), score.title)
