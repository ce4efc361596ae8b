"""`netsim design`: the cheapest system that stays safe for long enough."""

import sys
from pathlib import Path
from textwrap import fill
from typing import Annotated

import typer

from netsim.cli.output import (
    Jobs,
    Json,
    Overrides,
    Overwrite,
    Plugins,
    Scheduler,
    option,
    print_json,
    progress_bar,
    read_overrides,
)


def design(
    file: Annotated[Path, typer.Argument(metavar="FILE", help="The design's TOML file.")],
    out: Annotated[Path, option("DIR", "Where results go. An interrupted search resumes.")],
    jobs: Jobs = None,
    scheduler: Scheduler = None,
    overrides: Overrides = None,
    plugins: Plugins = None,
    overwrite: Overwrite = False,
    as_json: Json = False,
) -> None:
    """Find the least overhead that meets a time to exposure and a latency limit.

    Exits with 1 if nothing in the ranges is enough.
    """
    import netsim
    from netsim.experiments.design.result import NEAREST, SCENARIO
    from netsim.trace.folders import REPORT_FILE

    given, page = read_overrides(overrides), out / "report.html"
    keys = ["seed", "methods", "runs", "packets"]
    own = {key: given.pop(key) for key in keys if key in given}
    for table in ("search", "require"):
        keys = [key for key in given if key.startswith(f"{table}.")]
        own[table] = {key.partition(".")[2]: given.pop(key) for key in keys} or None
    REPORT_FILE.check(page, overwrite)
    try:
        with progress_bar("Searching") as progress:
            found = netsim.design(
                file,
                fixed=given,
                plugins=plugins,
                out=out,
                overwrite=overwrite,
                jobs=jobs,
                scheduler=scheduler,
                progress=progress,
                **own,
            )
    except KeyboardInterrupt:
        print("netsim: stopped; the same command resumes the search", file=sys.stderr)
        raise
    netsim.report(found, page, overwrite=overwrite)
    scenario = out / (SCENARIO if found.is_met else NEAREST)
    if as_json:
        answer = {"best": found.best, "nearest_miss": None if found.is_met else found.chosen}
        facts = {"confirmed": found.confirmed, "attacks": found.attacks, "runs": len(found.trials)}
        files = {"scenario": scenario, "report": page}
        print_json(answer | facts | files | {"front": found.front.to_dict("records")})
    else:
        print(fill(found.headline, 100), fill(found.details, 100), sep="\n\n", end="\n\n")
        print(f"Wrote {scenario} and {page}")
    raise typer.Exit(0 if found.is_met else 1)
