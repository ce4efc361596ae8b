"""`netsim sweep`: many runs of a scenario, and one table."""

import atexit
import gc
import sys
import warnings
from pathlib import Path
from typing import Annotated

import typer

from netsim.cli.output import (
    Jobs,
    Json,
    Overrides,
    Plugins,
    Scheduler,
    option,
    print_json,
    progress_bar,
    quoted,
    read_overrides,
)


def sweep(
    file: Annotated[Path, typer.Argument(metavar="SWEEP", help="The sweep's TOML file.")],
    out: Annotated[Path, option("DIR", "Where results go. An interrupted sweep resumes.")],
    jobs: Jobs = None,
    scheduler: Scheduler = None,
    overrides: Overrides = None,
    plugins: Plugins = None,
    as_json: Json = False,
) -> None:
    """Run a scenario over a grid of settings, and write DIR/results.csv.

    Exits with 1 if some runs failed; their rows say why.
    """
    import netsim
    from netsim.experiments.sweeps.folder import RESULTS, SUMMARY

    atexit.register(gc.freeze)  # or the exit sifts every library's objects, with all cores waiting
    fixed = read_overrides(overrides)
    keys = "repeats", "seed", "methods", "observe", "exposed"
    own = {key: fixed.pop(key) for key in keys if key in fixed}
    try:
        with progress_bar("Sweeping") as progress, warnings.catch_warnings():
            warnings.showwarning = lambda message, *_: print(f"netsim: {message}", file=sys.stderr)
            result = netsim.sweep(
                file,
                fixed=fixed or None,
                plugins=plugins,
                out=out,
                jobs=jobs,
                scheduler=scheduler,
                progress=progress,
                **own,
            )
    except KeyboardInterrupt:
        print("netsim: stopped; the same command resumes the sweep", file=sys.stderr)
        raise
    if as_json:
        counts = {"rows": len(result.rows), "failed": len(result.failures)}
        summary = result.summary().to_dict("records")
        print_json({"results": out / RESULTS, **counts, "summary": summary})
    else:
        print(result, end="\n\n")
        print(f"Wrote {out / RESULTS} and {SUMMARY}. Next: netsim report {quoted(out)}")
    raise typer.Exit(1 if len(result.failures) else 0)
