"""A sweep's folder: its plan (`sweep.json`), each finished run (`runs.sqlite`) and its tables."""

import json
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import asdict, dataclass
from pathlib import Path

from netsim.errors import InputError, NetsimError
from netsim.experiments.sweeps.grid import Row
from netsim.experiments.sweeps.worker import Outcome
from netsim.files import staged

FORMAT = 1
PLAN, JOURNAL, SUMMARY, RESULTS = "sweep.json", "runs.sqlite", "summary.csv", "results.csv"


@dataclass(frozen=True)
class Plan:
    """What a sweep consists of. Run n is repeat n % repeats of point n // repeats."""

    name: str
    points: list[Row]
    repeats: int
    seed: int | None
    by: list[str]
    inputs: dict[str, str]  # a hash of everything else that decides the results, by name
    format: int = FORMAT

    def known(self, number: int) -> Row:
        """Give the cells that say which run this is."""
        point, repeat = divmod(number, self.repeats)
        seed = {} if self.seed is None else {"seed": self.seed + repeat}
        return {**self.points[point], "repeat": repeat, **seed}


def read_plan(folder: Path) -> Plan:
    """Read what the sweep in `folder` was asked to do."""
    try:
        stored = json.loads((folder / PLAN).read_bytes())
        if stored["format"] == FORMAT:
            return Plan(**stored)
    except (FileNotFoundError, NotADirectoryError):
        raise InputError(f"{folder}: not a sweep's folder, since it has no {PLAN}") from None
    except (ValueError, TypeError, KeyError):
        raise InputError(f"{folder / PLAN}: damaged; run the sweep into a new folder") from None
    raise InputError(f"{folder}: written in format {stored['format']}; upgrade netsim to read it")


class Journal:
    """The finished runs. Each is committed as it arrives, so a kill loses only those under way."""

    def __init__(self, database: sqlite3.Connection) -> None:
        self._database = database

    def outcomes(self) -> dict[int, Outcome]:
        """Give every recorded run, by number."""
        stored = self._database.execute("SELECT outcome FROM runs")
        return {each.number: each for each in (Outcome(*json.loads(text)) for (text,) in stored)}

    def record(self, outcome: Outcome) -> None:
        """Store a run for good."""
        self._database.execute(
            "REPLACE INTO runs VALUES (?, ?)", (outcome.number, json.dumps(outcome))
        )

    def clear(self) -> None:
        """Forget every run."""
        self._database.execute("DELETE FROM runs")


@contextmanager
def _connect(folder: Path | None, mode: str) -> Iterator[sqlite3.Connection]:
    address = f"{(folder / JOURNAL).absolute().as_uri()}?mode={mode}" if folder else ":memory:"
    try:
        with closing(sqlite3.connect(address, 0.5, isolation_level=None, uri=True)) as database:
            yield database
    except sqlite3.DatabaseError as error:
        if error.sqlite_errorname.startswith("SQLITE_BUSY"):
            raise InputError(f"{folder}: a sweep is running in this folder; wait for it") from None
        raise NetsimError(f"{folder}: cannot use {JOURNAL}: {error}") from None


def read_outcomes(folder: Path) -> dict[int, Outcome]:
    """Read the runs of a sweep that is not running."""
    with _connect(folder, "ro") as database:
        return Journal(database).outcomes()


@contextmanager
def open_journal(folder: Path | None, plan: Plan) -> Iterator[Journal]:
    """Take `folder` for this sweep alone, unless it holds another. None keeps runs in memory."""
    if folder:
        if not (folder / PLAN).exists():
            for name in (RESULTS, SUMMARY):
                if (folder / name).exists():
                    raise InputError(f"{folder / name} would be overwritten; choose another folder")
        folder.mkdir(parents=True, exist_ok=True)
    with _connect(folder, "rwc") as database:
        # The system drops the lock when its holder dies, so a kill leaves nothing to clean up.
        database.executescript(
            "PRAGMA locking_mode = EXCLUSIVE; PRAGMA journal_mode = WAL;"
            "PRAGMA synchronous = NORMAL;"
            "CREATE TABLE IF NOT EXISTS runs (number INTEGER PRIMARY KEY, outcome TEXT);"
        )
        journal = Journal(database)
        try:
            if folder:
                _claim(folder, plan, journal)
            yield journal
        finally:
            database.execute("PRAGMA journal_mode = DELETE")  # one file again, readable anywhere


def _claim(folder: Path, plan: Plan, journal: Journal) -> None:
    worked = any(not outcome.failure for outcome in journal.outcomes().values())
    if not worked and not (folder / RESULTS).exists():
        # Nothing here is worth keeping, so a sweep that never worked can be mended in place.
        journal.clear()
        with staged(folder / PLAN) as draft:
            draft.write_text(json.dumps(asdict(plan), indent=1) + "\n")
    elif changed := _changes(read_plan(folder), plan):
        raise InputError(
            f"{folder} holds runs made with other inputs (changed: {', '.join(changed[:5])}); "
            "choose another folder, or delete this one to start again"
        )


def _changes(old: Plan, new: Plan) -> list[str]:
    def parts(plan: Plan) -> dict[str, str]:
        asked = {"vary": plan.points, "repeats": plan.repeats, "seed": plan.seed, "by": plan.by}
        return plan.inputs | {name: json.dumps(value) for name, value in asked.items()}

    before, after = parts(old), parts(new)
    return [name for name in after | before if before.get(name) != after.get(name)]
