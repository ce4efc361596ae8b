"""`netsim sweep`: many runs of a scenario, and one table."""

import sys
import warnings
from pathlib import Path
from typing import Annotated

import typer

from netsim.cli.output import Json, Plugins, print_json, print_table, progress_bar

MAX_LINES = 30
_SHOWN = ("mse", "misclassified", "latency_mean", "overhead")


def sweep(
    file: Annotated[Path, typer.Argument(metavar="SWEEP", help="The sweep's TOML file.")],
    out: Annotated[
        Path, typer.Option(metavar="DIR", help="Where results go. An interrupted sweep resumes.")
    ],
    jobs: Annotated[
        int | None, typer.Option(metavar="N", help="Worker processes. Default: one per core.")
    ] = None,
    scheduler: Annotated[
        str | None, typer.Option(metavar="ADDRESS", help="Run on this Dask cluster instead.")
    ] = None,
    plugins: Plugins = None,
    as_json: Json = False,
) -> None:
    """Run a scenario over a grid of settings, and write DIR/results.csv.

    Exits with 1 if some runs failed; their rows say why.
    """
    from netsim.experiments.sweeps import api
    from netsim.experiments.sweeps.folder import RESULTS
    from netsim.experiments.sweeps.runner import FailedRunsWarning
    from netsim.experiments.sweeps.sweep_file import read_sweep

    asked = read_sweep(file)
    with (
        progress_bar("Sweeping") as progress,
        warnings.catch_warnings(action="ignore", category=FailedRunsWarning),
    ):
        result = api.sweep(
            **asked,
            plugins=plugins or (),
            out=out,
            jobs=jobs,
            scheduler=scheduler,
            progress=progress,
        )
    failures = result.failures["failure"]
    if as_json:
        counts = {"rows": len(result.rows), "failed": len(failures)}
        summary = result.summary().to_dict("records")
        print_json({"results": out / RESULTS, **counts, "summary": summary})
    else:
        table = result.brief(*(name for name in _SHOWN if name in result.measures))
        print_table(list(table.columns), table[:MAX_LINES].to_numpy(), result.headline())
        if len(table) > MAX_LINES:
            print(f"{len(table) - MAX_LINES:,} more lines are in summary.csv.")
        print(f"Wrote {out / RESULTS}")
    for reason, count in failures.value_counts().head(5).items():
        print(f"netsim: {count:,} of the rows failed: {reason}", file=sys.stderr)
    raise typer.Exit(1 if len(failures) else 0)
