"""A sweep's folder: its plan (`sweep.json`), each finished run (`runs.sqlite`) and its tables."""

import json
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import asdict, dataclass
from pathlib import Path

from netsim.base.files import OutputKind, staged
from netsim.errors import InputError, NetsimError
from netsim.experiments.sweeps.grid import Row
from netsim.experiments.sweeps.worker import Outcome

FORMAT = 1
PLAN, JOURNAL, SUMMARY, RESULTS = "sweep.json", "runs.sqlite", "summary.csv", "results.csv"
TABLE_FILE = OutputKind("a table of a sweep")
_SCHEMA = "runs (key TEXT PRIMARY KEY, outcome TEXT)"


@dataclass(frozen=True)
class SweepPlan:
    """What a sweep consists of. Run n is repeat n % repeats of point n // repeats."""

    name: str
    points: list[Row]
    repeats: int
    seed: int | None
    by: list[str]
    main: list[str]
    digests: list[str]  # for each point, a hash of all that decides its results
    inputs: dict[str, str]  # hashes of what the points share, to say which has changed
    files: dict[str, str]  # likewise
    format: int = FORMAT

    @property
    def runs(self) -> range:
        return range(len(self.points) * self.repeats)

    def seed_of(self, number: int) -> int | None:
        return None if self.seed is None else self.seed + number % self.repeats

    def known(self, number: int) -> Row:
        """Give the cells that say which run this is."""
        point, repeat = divmod(number, self.repeats)
        seed = {} if self.seed is None else {"seed": self.seed_of(number)}
        return {**self.points[point], "repeat": repeat, **seed}

    def key(self, number: int) -> str:
        """Name a run by its inputs, so that it is found again when the sweep has grown."""
        return f"{self.digests[number // self.repeats]} {self.seed_of(number)}"


def write_plan(folder: Path, plan: SweepPlan) -> None:
    with staged(folder / PLAN) as draft:
        draft.write_text(json.dumps(asdict(plan), indent=1) + "\n")


def read_plan(folder: Path) -> SweepPlan:
    """Read what the sweep in `folder` was asked to do."""
    try:
        stored = json.loads((folder / PLAN).read_bytes())
        if stored["format"] == FORMAT:
            return SweepPlan(**stored)
    except (FileNotFoundError, NotADirectoryError):
        raise InputError(f"{folder}: not a sweep's folder, since it has no {PLAN}") from None
    except (ValueError, TypeError, KeyError):
        raise InputError(f"{folder / PLAN}: damaged; run the sweep into a new folder") from None
    raise InputError(f"{folder}: written in format {stored['format']}; upgrade netsim to read it")


class Journal:
    """The finished runs. Each is committed as it arrives, so a kill loses only those under way."""

    def __init__(self, database: sqlite3.Connection) -> None:
        self._database = database

    def find(self, number: int, key: str) -> Outcome | None:
        """Give the run recorded under this key, if there is one."""
        found = self._database.execute("SELECT outcome FROM runs WHERE key = ?", [key]).fetchone()
        return Outcome(number, *json.loads(found[0])) if found else None

    def outcomes(self, plan: SweepPlan) -> dict[int, Outcome]:
        """Give the recorded runs of this plan, by number."""
        return {
            number: found for number in plan.runs if (found := self.find(number, plan.key(number)))
        }

    def record(self, key: str, outcome: Outcome) -> None:
        """Store a run for good."""
        stored = json.dumps([outcome.rows, outcome.failure, outcome.traceback])
        self._database.execute("REPLACE INTO runs VALUES (?, ?)", (key, stored))


@contextmanager
def _connect(folder: Path | None) -> Iterator[sqlite3.Connection]:
    # A plain path, since SQLite refuses the URI of a Windows network share.
    address = (folder / JOURNAL).absolute() if folder else ":memory:"
    try:
        with closing(sqlite3.connect(address, timeout=0.5, isolation_level=None)) as database:
            yield database
    except sqlite3.DatabaseError as error:
        if error.sqlite_errorname.startswith("SQLITE_BUSY"):
            raise InputError(f"{folder}: a sweep is running in this folder; wait for it") from None
        raise NetsimError(f"{folder}: cannot use {JOURNAL}: {error}") from None


def read_outcomes(folder: Path, plan: SweepPlan) -> dict[int, Outcome]:
    """Read the runs of a sweep that is not running."""
    if not (folder / JOURNAL).is_file():
        raise InputError(f"{folder / JOURNAL}: missing, so the folder is incomplete")
    with _connect(folder) as database:
        return Journal(database).outcomes(plan)


@contextmanager
def open_journal(folder: Path | None, plan: SweepPlan) -> Iterator[Journal]:
    """Take `folder` for this sweep alone, unless it holds another. None keeps runs in memory."""
    if folder:
        if (folder / PLAN).exists():
            read_plan(folder)  # before a journal is left beside someone else's file
        else:
            _check_tables(folder)
        if (folder / RESULTS).exists() and not (folder / JOURNAL).exists():
            raise InputError(f"{folder} has results but no {JOURNAL}; choose another folder")
    with locked_journal(folder) as journal:
        if folder:
            _check_extends(folder, plan, journal)
            _check_tables(folder)
        yield journal


@contextmanager
def locked_journal(folder: Path | None) -> Iterator[Journal]:
    """Open the journal in `folder` for this process alone. None keeps runs in memory."""
    if folder:
        folder.mkdir(parents=True, exist_ok=True)
    with _connect(folder) as database:
        # The system drops the lock when its holder dies, so a kill leaves nothing to clean up.
        database.execute("PRAGMA locking_mode = EXCLUSIVE")
        tables = database.execute("SELECT sql FROM sqlite_master WHERE type = 'table'").fetchall()
        if tables not in ([], [(f"CREATE TABLE {_SCHEMA}",)]):
            raise InputError(f"{folder}: netsim did not write its {JOURNAL}; choose another folder")
        database.executescript(
            "PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL;"
            f"CREATE TABLE IF NOT EXISTS {_SCHEMA};"
        )
        try:
            yield Journal(database)
        finally:
            database.execute("PRAGMA journal_mode = DELETE")  # one file again, readable anywhere


def _check_tables(folder: Path) -> None:
    for path in (folder / RESULTS, folder / SUMMARY):
        if path.exists() and not TABLE_FILE.is_own(path):
            raise InputError(
                f"{path} would be overwritten, and is not as this sweep left it; rename it, "
                "or choose another folder"
            )


def _check_extends(folder: Path, plan: SweepPlan, journal: Journal) -> None:
    """Refuse a plan that would drop a run which worked. It may add runs, or mend failed ones."""
    if (folder / PLAN).exists():
        old = read_plan(folder)
        kept = {old.key(n) for n, outcome in journal.outcomes(old).items() if outcome.worked}
        if kept.difference(map(plan.key, plan.runs)):
            raise InputError(
                f"{folder} holds runs made with other inputs (changed: {_changes(old, plan)}); "
                "choose another folder, or delete this one to start again"
            )
    # A finished sweep stays as it is until the one that extends it has finished too.
    if not (folder / RESULTS).exists():
        write_plan(folder, plan)


def _changes(old: SweepPlan, new: SweepPlan) -> str:
    files = [name for name, digest in new.files.items() if old.files.get(name, digest) != digest]
    before, after = ({"seed": p.seed, "repeats": p.repeats, **p.inputs} for p in (old, new))
    settings = [name for name in after | before if before.get(name) != after.get(name)]
    return ", ".join((files or settings or ["vary"])[:5])
