"""`netsim report`: one page that says what was found."""

from pathlib import Path
from typing import Annotated

import typer

from netsim.cli.output import Json, Overwrite, Plugins, option, print_json, progress_bar


def report(
    folder: Annotated[
        Path, typer.Argument(metavar="DIR", help="A run, its observed/ folder, or a sweep.")
    ],
    method: Annotated[str | None, option("NAME", "The attack to run; auto by default.")] = None,
    out: Annotated[Path | None, option("FILE.html", "Write here, not to DIR/report.html.")] = None,
    plugins: Plugins = None,
    overwrite: Overwrite = False,
    as_json: Json = False,
) -> None:
    """Write a report of a run, an observation, a sweep or a sharing episode."""
    import netsim

    netsim.load_plugins(plugins)
    with progress_bar("Reporting") as progress:
        page = netsim.report(folder, out, method=method, overwrite=overwrite, progress=progress)
    if as_json:
        print_json({"report": page.path, "headline": page.headline, "lede": page.lede})
    else:
        print(page.headline, f"Wrote {page.path}", sep="\n")
