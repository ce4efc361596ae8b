"""`netsim run`: simulate a scenario, and save the run."""

from pathlib import Path
from typing import Annotated

import typer

from netsim.cli.output import (
    Json,
    Overrides,
    Plugins,
    option,
    print_json,
    print_table,
    progress_bar,
    quoted,
    read_overrides,
)


def run(
    file: Annotated[Path, typer.Argument(metavar="SCENARIO", help="The scenario's TOML file.")],
    out: Annotated[Path, option("DIR", "Where to save the run.")],
    seed: Annotated[
        int | None, typer.Option(metavar="N", min=0, help="Use this seed instead of the file's.")
    ] = None,
    overrides: Overrides = None,
    overwrite: Annotated[
        bool, typer.Option("--overwrite", help="Replace the run that DIR holds.")
    ] = False,
    plugins: Plugins = None,
    as_json: Json = False,
) -> None:
    """Simulate a scenario, and save the truth and what the observer saw."""
    import netsim
    from netsim.trace import folders

    netsim.load_plugins(plugins)
    scenario = netsim.load_scenario(file, read_overrides(overrides))
    folders.check_free(out, folders.RUN, overwrite)
    # Spill to the disk that is to hold the run, since the temporary folder may be in memory.
    scratch = next(folder for folder in out.resolve().parents if folder.exists())
    with progress_bar("Simulating") as progress:
        result = scenario.run(seed, progress=progress, scratch=scratch)
    with progress_bar("Saving") as progress:
        result.save(out, overwrite=overwrite, progress=progress)
    summary = netsim.metrics.summary(result)
    facts = {"seed": result.seed, "until": result.until, "users": len(result.users)}
    if as_json:
        print_json({"out": out, **facts, **summary})
        return
    rows = [(key.replace("_", " "), value) for key, value in (facts | summary).items()]
    print_table(["", ""], [("seed", str(result.seed)), *rows[1:]])
    place = quoted(out)
    print(f"Saved to {out}. Next: netsim attack {place}, or netsim report {place}")
