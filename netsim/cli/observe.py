"""`netsim observe`: turn a real system's two logs into an observation."""

from pathlib import Path
from typing import Annotated

import typer

from netsim.cli.output import (
    Columns,
    DayFirst,
    Json,
    Overrides,
    Plugins,
    column_names,
    option,
    print_json,
    print_table,
    quoted,
    read_overrides,
)
from netsim.errors import InputError


def observe(
    sends: Annotated[Path, typer.Argument(help="A table of who sent, and when.")],
    deliveries: Annotated[Path, typer.Argument(help="A table of who received, and when.")],
    out: Annotated[Path, option("DIR", "Where to save the observation.")],
    system: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE.toml",
            help="The [mix], [network], [dummies] and [observer] tables, as in a scenario. "
            "With no mix, the delays are learnt from the logs.",
        ),
    ] = None,
    overrides: Overrides = None,
    columns: Columns = None,
    dayfirst: DayFirst = None,
    overwrite: Annotated[
        bool, typer.Option("--overwrite", help="Replace the observation that DIR holds.")
    ] = False,
    plugins: Plugins = None,
    as_json: Json = False,
) -> None:
    """Save your own logs of sends and deliveries as an observation to attack."""
    import netsim
    from netsim.experiments.scenario.scenario import read_public_part
    from netsim.trace import folders

    netsim.load_plugins(plugins)
    public = read_public_part(system, read_overrides(overrides))
    folders.check_free(out, folders.OBSERVATION, overwrite)
    for log in sends, deliveries:
        if log.resolve() in [out.resolve() / f"{side}.parquet" for side in ("sends", "deliveries")]:
            raise InputError(f"{log} would be replaced; choose another folder for --out")
    names = column_names(columns)
    observed = netsim.observe(sends, deliveries, columns=names, dayfirst=dayfirst, **public)
    observed.save(out, overwrite=overwrite)
    facts = {
        "sends": observed.sent.count,
        "senders": len(observed.sent.names),
        "deliveries": observed.delivered.count,
        "receivers": len(observed.delivered.names),
        "seconds": observed.end - observed.start,
        **observed.system.description,
    }
    if as_json:
        print_json({"out": out, **facts})
        return
    left_out = facts.pop("left_out")
    facts["earliest row is now at"] = f"{facts.pop('shift'):.6g} s"
    print_table(["", ""], facts.items())
    if left_out:
        print(f"Left out {left_out:,} rows from times that only one log covers. Is it one clock?")
    print(f"Saved to {out}. Next: netsim attack {quoted(out)}")
