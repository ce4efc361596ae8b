"""How commands speak: tables and JSON on standard output, progress on standard error."""

import json
import logging
import math
import re
import shlex
import sys
import tomllib
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Any

import typer

from netsim.errors import InputError


def option(metavar: str, text: str, *names: str) -> Any:
    """Describe an option whose default needs no showing."""
    return typer.Option(*names, metavar=metavar, help=text, show_default=False)


Json = Annotated[bool, typer.Option("--json", help="Print one JSON object instead of a table.")]
Plugins = Annotated[
    list[Path] | None, option("FILE.py", "Load your own behaviours, mixes or attacks.", "--plugin")
]
Overrides = Annotated[
    list[str] | None, option("KEY=VALUE", "Change a setting. May be repeated.", "--set")
]
Columns = Annotated[
    str | None, option("NAMES", "The logs' columns in order, as in time,user, if unclear.")
]
Overwrite = Annotated[
    bool, typer.Option("--overwrite", help="Replace files that netsim did not write, too.")
]
Jobs = Annotated[int | None, option("N", "Worker processes. Default: one per core.")]
Scheduler = Annotated[str | None, option("ADDRESS", "Run on this Dask cluster instead.")]
DayFirst = Annotated[
    bool | None,
    typer.Option("--dayfirst/--monthfirst", help="How to read 01/02/2024, if unclear."),
]


def read_overrides(overrides: Sequence[str] | None) -> dict[str, Any]:
    """Read each value as TOML would, except that text needs no quotes.

    >>> read_overrides(["mix.alpha=0.3", "duration=2 days"])
    {'mix.alpha': 0.3, 'duration': '2 days'}
    """
    values = {}
    for override in overrides or ():
        key, equals, text = (part.strip() for part in override.partition("="))
        if not key or not equals:
            raise InputError(f"--set {override}: write KEY=VALUE")
        try:
            values[key] = tomllib.loads(f"value = {text}")["value"]
        except tomllib.TOMLDecodeError:
            values[key] = text
    return values


def check_targets(inputs: Sequence[Path | None], *targets: tuple[Path | None, str]) -> None:
    """Refuse to write over a folder, an input or another output, even with --overwrite.

    Each target comes with the suffixes that it may have. Any other belies the contents, and may
    be that of a key, a model or a graph.
    """
    taken = [path.resolve() for path in inputs if path]
    for target, suffixes in targets:
        if not target:
            continue
        if target.is_dir():
            raise InputError(f"{target} is a folder; name a file to write")
        if target.resolve() in taken:
            raise InputError(f"{target} is an input or another output; write somewhere else")
        if target.suffix.lower() not in suffixes.split():
            raise InputError(f"{target}: end the name in {suffixes.replace(' ', ' or ')}")
        taken.append(target.resolve())


def column_names(given: str | None) -> list[str] | None:
    return [name.strip() for name in given.split(",")] if given else None


def print_json(result: Mapping[str, Any]) -> None:
    """Print one object. What JSON cannot say, such as NaN, becomes null."""
    print(json.dumps(_plain(result), allow_nan=False, default=str))


def _plain(value: Any) -> Any:
    if hasattr(value, "tolist"):
        value = value.tolist()
    if isinstance(value, Mapping):
        return {str(key): _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    if isinstance(value, float) and not math.isfinite(value):
        return None
    return value


def print_table(header: Sequence[str], rows: Iterable[Sequence[Any]], title: str = "") -> None:
    """Print a short table. Cells are plain text, whatever they look like."""
    from rich import box
    from rich.console import Console
    from rich.table import Table

    table = Table(box=box.SIMPLE_HEAD, show_header=any(header))
    for name in header:
        table.add_column(name, overflow="fold")
    for row in rows:
        table.add_row(*map(_cell, row))
    console = Console(markup=False, emoji=False, highlight=False)
    if title:
        console.print(title, style="bold")
    console.print(table)


def _cell(value: Any) -> str:
    if isinstance(value, float):
        if math.isnan(value):
            return "-"
        return f"{value:,.0f}" if 1e4 <= abs(value) < 1e12 else f"{value:.4g}"
    if isinstance(value, int) and not isinstance(value, bool):
        return f"{value:,}"
    return "".join(letter if letter.isprintable() else " " for letter in str(value))


def quoted(path: Path) -> str:
    """Spell a path for a command that the user may paste into this system's shell."""
    if sys.platform == "win32":
        return f'"{path}"' if re.search(r"[^-\w.:/\\]", str(path)) else str(path)
    return shlex.quote(str(path))


class _Notes(logging.Handler):
    """Print each of the library's notes once, although a sweep reads its log in every run."""

    def __init__(self) -> None:
        super().__init__()
        self._said: set[str] = set()

    def emit(self, record: logging.LogRecord) -> None:
        if (note := record.getMessage()) not in self._said:
            self._said.add(note)
            print(note, file=sys.stderr)


@contextmanager
def notes_shown() -> Iterator[None]:
    """Show what the library logs, such as what it understood of a log, on standard error."""
    logger, handler = logging.getLogger("netsim"), _Notes()
    logger.setLevel(logging.INFO)
    logger.addHandler(handler)
    try:
        yield
    finally:
        logger.removeHandler(handler)


@contextmanager
def progress_bar(label: str) -> Iterator[Callable[[float], None]]:
    """Give a function to call with the share done, from 0 to 1. Only terminals show the bar."""
    from rich.console import Console
    from rich.progress import Progress

    with Progress(
        console=Console(stderr=True),
        transient=True,
        redirect_stdout=False,
        disable=not sys.stderr.isatty(),
    ) as bar:
        task = bar.add_task(label, total=1)
        yield lambda done: bar.update(task, completed=done)
