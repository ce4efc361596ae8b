"""What happens in a worker: a run is unpacked and made, and its result becomes rows."""

import dataclasses
import logging
import pickle
import re
import tempfile
import traceback
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import lru_cache
from logging.handlers import BufferingHandler
from pathlib import Path
from typing import Any, NamedTuple

from netsim.base.nested import converted
from netsim.errors import InputError, NetsimError
from netsim.experiments.sweeps.grid import Row, cell

DIED = "its worker died each time, perhaps for lack of memory; try fewer jobs or a smaller run"
MAX_NOTES = 1000

_log = logging.getLogger("netsim")


class Task(NamedTuple):
    """One run: its place in the sweep, its pickled point, and its seed if it takes one."""

    number: int
    point: bytes
    seed: int | None


class Outcome(NamedTuple):
    """A run's rows, or why there are none."""

    number: int
    rows: list[Row]
    failure: str | None = None
    traceback: str | None = None
    notes: tuple[str, ...] = ()  # what netsim logged in the worker; these are not stored

    def repeat_notes(self) -> None:
        for note in self.notes:
            _log.info("%s", note)

    @property
    def worked(self) -> bool:
        return any(not row.get("failure") for row in self.rows)


@dataclass(frozen=True)
class InputFile:
    """Stands for a file in a run's arguments, and becomes a path that the worker can read.

    The path is text, since a worker on another system cannot make this system's kind of `Path`.
    """

    path: str


@dataclass(frozen=True)
class Job:
    """What all runs share: the pickled function and arguments, and the input files."""

    function: bytes
    fixed: bytes
    files: list[str]


class LoadedJob:
    """A job, ready to run in this process. With no disk in common, give its files' `contents`."""

    def __init__(self, job: Job, contents: list[bytes] | None = None) -> None:
        self._job = job
        self._copies: dict[str, Path] = {}
        if contents:
            self._scratch = tempfile.TemporaryDirectory(prefix="netsim-sweep-")
        for path, content in zip(job.files, contents or [], strict=False):
            # The layout is kept, so that relative paths from one file to another still hold.
            copy = self._copies[path] = Path(self._scratch.name, *re.findall(r"[^/\\:]+", path))
            copy.parent.mkdir(parents=True, exist_ok=True)
            copy.write_bytes(content)

    def run(self, task: Task) -> Outcome:
        """Make one run. Whatever goes wrong in it is its outcome, and harms no other run."""
        kept = BufferingHandler(MAX_NOTES)
        _log.setLevel(logging.INFO)
        _log.addHandler(kept)
        try:
            outcome = self._attempt(task)
        finally:
            _log.removeHandler(kept)
        notes = dict.fromkeys(self._as_given(record.getMessage()) for record in kept.buffer)
        return outcome._replace(notes=tuple(notes))

    def _attempt(self, task: Task) -> Outcome:
        try:
            # Unpickled anew, so that a run which changes its arguments cannot reach the next.
            arguments = pickle.loads(self._job.fixed) | pickle.loads(task.point)
            if task.seed is not None:
                arguments["seed"] = task.seed
            function = _unpickled(self._job.function)
            result = function(**converted(arguments, InputFile, self._locate))
            return Outcome(task.number, list(_rows(result)))
        except (Exception, SystemExit) as error:
            return Outcome(task.number, [], self._as_given(explain(error)), traceback.format_exc())

    def _as_given(self, message: str) -> str:
        for path, copy in self._copies.items():
            message = message.replace(str(copy), path)
        return message

    def _locate(self, file: InputFile) -> Path:
        return self._copies.get(file.path, Path(file.path))


# The function is kept from run to run, and with it whatever it has cached.
_unpickled = lru_cache(1)(pickle.loads)


def explain(error: BaseException) -> str:
    """Put an error in one line."""
    text = " ".join(str(error).split())
    return text if isinstance(error, NetsimError) else f"{type(error).__name__}: {text}"


def _rows(result: Any) -> Iterator[Row]:
    if hasattr(result, "columns"):
        result = result.reset_index(drop=not any(result.index.names)).to_dict("records")
    several = list(result) if isinstance(result, list | Iterator) else [result]
    if result is None or not several:
        raise InputError("the function returned nothing; return a number, a dict or a table")
    for each in several:
        if dataclasses.is_dataclass(each):
            each = {field.name: getattr(each, field.name) for field in dataclasses.fields(each)}
        elif hasattr(each, "_asdict"):
            each = each._asdict()
        named = each if isinstance(each, Mapping) or hasattr(each, "to_dict") else {"value": each}
        yield {str(name): _scalar(name, value) for name, value in named.items()}


def _scalar(name: Any, value: Any) -> Any:
    if getattr(value, "ndim", None) == 0:
        value = cell(value)
    if value is not None and not isinstance(value, str | int | float):
        raise InputError(
            f"the result {name!r} is a {type(value).__name__}, and a cell holds a number or text; "
            "return a dict of those, or a list of dicts for several rows"
        )
    return value
