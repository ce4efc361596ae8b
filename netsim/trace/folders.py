"""The folders that hold runs and observations: their version, and when one may be replaced."""

import json
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

from netsim.base.files import OutputKind, PathLike, is_empty, staged
from netsim.errors import InputError
from netsim.trace import parquet

FORMAT_VERSION = 1


class Kind(NamedTuple):
    """A kind of folder, known by its `marker` file."""

    name: str
    marker: str


OBSERVATION = Kind("observation", "observed.json")
RUN = Kind("run", "run.json")
REPORT_FILE = OutputKind("a report from netsim")


def write_facts(folder: Path, kind: Kind, facts: dict[str, Any]) -> None:
    marked = {"format": f"netsim {kind.name}", "format_version": FORMAT_VERSION, **facts}
    text = json.dumps(marked, indent=1, ensure_ascii=False)
    (folder / kind.marker).write_text(text + "\n", encoding="utf-8")


def _read_facts(folder: Path, kind: Kind) -> dict[str, Any]:
    path = folder / kind.marker
    if not folder.exists():
        raise InputError(f"{folder}: no such folder")
    if not path.is_file():
        raise InputError(f"{folder}: not a saved {kind.name}, as it has no {kind.marker}")
    try:
        facts = json.loads(path.read_text(encoding="utf-8-sig"))
    except ValueError as error:
        raise InputError(f"{path}: damaged: {error}") from None
    if not isinstance(facts, dict) or facts.get("format") != f"netsim {kind.name}":
        raise InputError(
            f"{folder}: not a saved {kind.name}, as netsim did not write {kind.marker}"
        )
    return facts


@contextmanager
def reading(folder: Path, kind: Kind) -> Iterator[dict[str, Any]]:
    """Give the folder's facts, and blame the marker file for any that are missing or malformed."""
    facts, path = _read_facts(folder, kind), folder / kind.marker
    if facts.get("format_version") != FORMAT_VERSION:
        raise InputError(
            f"{path}: has format version {facts.get('format_version')}, and this netsim reads "
            f"version {FORMAT_VERSION}; upgrade netsim"
        )
    try:
        yield facts
    except (KeyError, TypeError, ValueError) as error:
        if str(error).startswith(str(folder)):
            raise
        problem = f"{error} is missing" if isinstance(error, KeyError) else error
        raise InputError(f"{path}: damaged: {problem}") from None


def check_free(folder: PathLike, kind: Kind, overwrite: bool) -> None:
    """Refuse a place that holds anything, except a folder of this kind that may be replaced."""
    folder = Path(folder)
    if not folder.exists() or (folder.is_dir() and is_empty(folder)):
        return
    try:
        _read_facts(folder, kind)
    except InputError:
        raise InputError(
            f"{folder}: already exists and is not a saved {kind.name}; choose another folder"
        ) from None
    if not overwrite:
        raise InputError(
            f"{folder}: already holds a saved {kind.name}; choose another folder, or replace it "
            "with --overwrite (in Python, overwrite=True)"
        )
    if Path.cwd().is_relative_to(folder.resolve()):
        raise InputError(f"{folder}: cannot replace the folder that you are in; step out of it")


@contextmanager
def replacing(folder: PathLike, kind: Kind, overwrite: bool) -> Iterator[Path]:
    """Give a path at which to build the folder. Files that the user put in the old one are kept."""
    folder = Path(folder)
    check_free(folder, kind, overwrite)
    with staged(folder) as draft:
        yield draft
        check_free(folder, kind, overwrite)  # someone else may have saved there meanwhile
        for path in sorted(set(folder.rglob("*")) - _outdated(folder, kind)):
            kept = draft / path.relative_to(folder)
            if path.is_dir() and not path.is_symlink():
                kept.mkdir(exist_ok=True)
            elif not kept.exists():
                shutil.copy2(path, kept, follow_symlinks=False)
        parquet.release(folder)


def _outdated(folder: Path, kind: Kind) -> set[Path]:
    """List what netsim made of the earlier result, and a new save may not make again."""
    if not (folder / kind.marker).exists():
        return set()
    tables = ["packets", *(f"logs/{name}" for name in _read_facts(folder, kind).get("logs", []))]
    reports = [folder / "report.html", folder / "observed" / "report.html"]
    made = {folder / "truth" / f"{name}.parquet" for name in tables}
    made.add(folder / ("observed" if kind == RUN else "") / "trails.parquet")
    return made | {report for report in reports if report.is_file() and REPORT_FILE.is_own(report)}
