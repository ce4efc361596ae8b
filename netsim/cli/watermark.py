"""`netsim watermark`: make a key, mark copies, trace a leak, keep the alarm history."""

import textwrap
from collections import Counter
from functools import partial
from pathlib import Path
from shlex import quote
from typing import TYPE_CHECKING, Annotated, Any

import typer

from netsim.base.files import OutputKind
from netsim.base.wording import counted
from netsim.cli.output import (
    Json,
    Overwrite,
    check_targets,
    option,
    print_json,
    print_table,
    progress_bar,
)
from netsim.errors import InputError

if TYPE_CHECKING:
    import pandas as pd

    from netsim.watermark import Ledger

app = typer.Typer(
    help="Mark each recipient's copy of a picture, array or table, and trace a leaked one.",
    no_args_is_help=True,
    rich_markup_mode=None,
)

KeyFile = Annotated[Path, option("FILE", "The file that holds the secret key.")]
Recipients = Annotated[list[str] | None, option("NAME", "Repeat for each name.")]
Names = Annotated[Path | None, option("FILE.csv", "A table with a column `recipient`.")]
LedgerFile = Annotated[Path | None, option("FILE", "By default, the key file with .ledger added.")]
Wait = Annotated[str, option("TIME", "How long a copy is pending before it counts as quiet.")]
SHOWN = 10


@app.command()
def key(file: Annotated[Path, typer.Argument(metavar="FILE")], as_json: Json = False) -> None:
    """Write a new random key to FILE, which only you can read."""
    from netsim.watermark import Key

    Key.create(file)
    if as_json:
        print_json({"key_file": file})
    else:
        print_table(["", ""], [("key file", file)])


@app.command()
def embed(
    source: Annotated[Path, typer.Argument(metavar="IN", help="The original.")],
    target: Annotated[
        Path,
        typer.Argument(metavar="OUT", help="One copy, whose suffix sets the format, or a folder."),
    ],
    key_file: KeyFile,
    recipient: Recipients = None,
    names: Names = None,
    psnr: Annotated[
        float | None,
        option("DB", "42 by default; lower is stronger and more visible."),
    ] = None,
    change: Annotated[
        list[str] | None,
        option("COLUMN=MOST", "A table's column, and the most it may change."),
    ] = None,
    ledger: LedgerFile = None,
    overwrite: Overwrite = False,
    as_json: Json = False,
) -> None:
    """Write a copy of IN with an invisible mark for each recipient, and record it in the ledger."""
    from netsim.watermark import Key, Ledger, embed_file

    secret = Key.load(key_file)
    if not (everyone := _recipients(recipient, names, key_file)):
        raise InputError("say who gets a copy, with --recipient NAME or --names FILE.csv")
    with progress_bar("Marking") as progress:
        options: dict[str, Any] = {"psnr": psnr, "ledger": ledger, "overwrite": overwrite}
        options["change"] = _limits(change) if change else None
        copies = embed_file(source, target, secret, everyone, progress=progress, **options)
    book = Ledger(secret, ledger).path
    if as_json:
        (name, path), *others = copies.items()
        single = {} if others else {"recipient": name, "out": path}
        print_json({**single, "copies": copies, "ledger": book})
    else:
        print_table(["recipient", "marked copy"], copies.items())
        print(f"Recorded in {book}")


@app.command()
def detect(
    suspect: Annotated[Path, typer.Argument(metavar="LEAK", help="The file to trace.")],
    key_file: KeyFile,
    recipient: Recipients = None,
    names: Names = None,
    level: Annotated[float, typer.Option(help="Call a mark found below this p-value.")] = 1e-6,
    quick: Annotated[
        bool, typer.Option("--quick", help="Skip turned and resized copies that the ledger lacks.")
    ] = False,
    history: Annotated[
        Path | None,
        option("ALARMS.csv", "Record the leak, and write the history."),
    ] = None,
    wait: Wait = "7 days",
    ledger: LedgerFile = None,
    overwrite: Overwrite = False,
    as_json: Json = False,
) -> None:
    """Say whose copy LEAK is, among the names given or else everyone in the ledger."""
    from netsim.watermark import Key, Ledger, detect_file

    secret = Key.load(key_file)
    book, suspects = Ledger(secret, ledger), _recipients(recipient, names, key_file)
    if history:
        _check_history(book, history, wait, overwrite, [suspect, names])
    result = detect_file(suspect, secret, suspects or None, quick=quick, ledger=ledger)
    found, alarms, untraced = result.found(level), [], 0
    if history:
        before = book.history(wait)["outcome"].eq("untraced")
        alarms = book.add_alarms(result, level)
        untraced = int((book.history(wait)["outcome"].eq("untraced") & ~before).sum())
        _write_history(book, history, wait)
    if as_json:
        keys = ("is_marked", "confirmed", "transplanted", "doubled", "altered", "document")
        facts = {key: getattr(result, key) for key in keys} | {"verdict": result.verdict(level)}
        matches = [match._asdict() for match in result.matches]
        named = {"accused": result.accused(level), "leads": [] if result.confirmed else found}
        recorded = {"alarms": alarms, "untraced": untraced}
        return print_json({**named, "matches": matches, "found": found, **facts, **recorded})
    word = "found" if result.confirmed else "a lead, unconfirmed"
    rows = [
        (*match, word if match.recipient in found else "")
        for match in result.matches[: max(SHOWN, len(found))]
    ]
    kind = "Unconfirmed marks" if found and not result.confirmed else "Marks"
    title = f"{kind} found at p < {level:g}: {len(found)} of {len(result.matches)} tried"
    print_table(["recipient", "p-value", "score", ""], rows, title)
    print(textwrap.fill(result.verdict(level), 80, break_long_words=False, break_on_hyphens=False))
    if history:
        print(f"Wrote {history}, with an alarm for {', '.join(alarms) or 'nobody'} from this leak.")
    if untraced:
        print(f"It counts as untraced against the {counted(untraced, 'holder')} of that document.")
    elif history and result.document and not alarms:
        print(
            "Nothing new counts against its holders. If you know that one of them leaked it:\n"
            f"  netsim watermark history --key-file {quote(str(key_file))} "
            + f"--ledger {quote(str(ledger))} " * bool(ledger)
            + f"--untraced {quote(result.document)} --out {quote(str(history))}"
        )


@app.command("history")
def show_history(
    key_file: KeyFile,
    out: Annotated[Path | None, option("ALARMS.csv", "For `netsim policy --history`.")] = None,
    untraced: Annotated[
        str | None, option("DOCUMENT", "Record a leak of it that `detect` does not count.")
    ] = None,
    wait: Wait = "7 days",
    ledger: LedgerFile = None,
    overwrite: Overwrite = False,
    as_json: Json = False,
) -> None:
    """List who got which copy and when, and which copies have leaked."""
    from netsim.watermark import Key, Ledger

    book = Ledger(Key.load(key_file), ledger)
    table = _check_history(book, out, wait, overwrite, [])
    if untraced is not None:
        book.add_untraced(untraced)
        table = book.history(wait)
    if out:
        _write_history(book, out, wait)
    if as_json:
        print_json({"copies": table.to_dict("records")})
    elif out:
        print(f"Wrote {out}")
    else:
        print_table(list(table.columns), table.itertuples(index=False))


def _limits(changes: list[str]) -> dict[str, str]:
    limits = {column: most for column, _, most in (each.rpartition("=") for each in changes)}
    if "" in limits:
        raise InputError("write --change COLUMN=MOST, as in --change price=0.01")
    if len(limits) < len(changes):
        raise InputError("a column is named twice; give each one limit")
    return limits


def _check_history(
    book: "Ledger", path: Path | None, wait: str, overwrite: bool, inputs: list[Path | None]
) -> "pd.DataFrame":
    """Give the history as it stands, or refuse before anything is recorded."""
    check_targets([book.key.path, book.path, *inputs], (path, ".csv"))
    table = book.history(wait)
    OutputKind("this ledger's history, unedited", partial(_adds_nothing, table)).check(
        path, overwrite
    )
    if table.empty:
        raise InputError(f"there is no ledger at {book.path}; `netsim watermark embed` starts one")
    return table


def _adds_nothing(history: "pd.DataFrame", path: Path) -> bool:
    """Say whether a file is an earlier history, with no row or alarm that the ledger lacks."""
    from netsim.trace.tables import read_table

    with path.open(encoding="utf-8-sig", errors="replace") as file:
        header = file.readline(1000).strip().replace('"', "")
    if header != ",".join(history.columns):
        return False
    table = read_table(path, {name: [] for name in history.columns})
    rows = zip(*(table[name].names(allow_empty=True) for name in history.columns), strict=True)
    known = Counter((time, who, what) for time, who, _, what in history.to_numpy())
    leaked = {(*row[:2], row[3]): row[2] for row in history.to_numpy()}
    alarmed = {what for (_, _, what), how in leaked.items() if how == "alarm"}
    for time, who, how, what in rows:
        known[time, who, what] -= 1
        is_explained = how == "untraced" and what in alarmed
        if how not in ("quiet", "pending", leaked.get((time, who, what))) and not is_explained:
            return False
    return min(known.values(), default=0) >= 0


def _write_history(book: "Ledger", path: Path, wait: str) -> None:
    from netsim.trace.tables import write_csv

    write_csv(book.history(wait), path)


def _recipients(given: list[str] | None, table: Path | None, key_file: Path) -> list[str]:
    if not table:
        return given or []
    if table.samefile(key_file):  # a complaint about the table would quote it
        raise InputError(f"{table} is the key file; --names takes a table of recipients")
    from netsim.trace.tables import read_table

    listed = read_table(table, {"recipient": ["partner", "name"]})["recipient"].names()
    return [*(given or ()), *listed]
