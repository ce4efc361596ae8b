"""`netsim demo`: simulate, attack and report, with no files needed."""

from pathlib import Path
from typing import Annotated

import typer

from netsim.cli.output import Json, Overwrite, print_json, print_table, progress_bar, quoted

SENDERS_SHOWN = 8


def demo(
    out: Annotated[
        Path, typer.Option(metavar="DIR", help="Where to save the run and its report.")
    ] = Path("out/demo"),
    overwrite: Overwrite = False,
    as_json: Json = False,
) -> None:
    """Send a day's mail through a pool mix, and recover who writes to whom."""
    with progress_bar("Running the demo") as progress:
        import netsim
        from netsim.base.wording import percent
        from netsim.experiments import demo
        from netsim.solvers.score import true_shares

        run = demo.simulate()
        demo.save(run, out)
        progress(0.3)
        estimate = netsim.attack(run.observed, demo.METHOD)
        page = netsim.report(run, out / "report.html", method=demo.METHOD, overwrite=overwrite)
    pairs = {
        "true": true_shares(run),
        "recovered": estimate.links().rename(columns={"probability": "share"}),
    }
    contacts: dict[str, dict[str, dict[str, float]]] = {
        sender: {side: {} for side in pairs} for sender in run.users
    }
    for side, table in pairs.items():
        for pair in table.sort_values("share", ascending=False).to_dict("records"):
            contacts[pair["sender"]][side][pair["receiver"]] = pair["share"]
    if as_json:
        found = {"headline": page.headline, "score": estimate.score(run).as_dict()}
        print_json({"out": out, "report": page.path, **found, "contacts": contacts})
        return

    def listed(shares: dict[str, float]) -> str:
        return ", ".join(f"{name} {percent(share)}" for name, share in shares.items())

    rows = [(sender, *map(listed, sides.values())) for sender, sides in contacts.items()]
    print(demo.STORY)
    print_table(["Sender", "True contacts", "Recovered contacts"], rows[:SENDERS_SHOWN])
    print(page.headline)
    print(f"Open {page.path}, or try a stronger attack: netsim attack {quoted(out)}")
