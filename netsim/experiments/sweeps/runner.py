"""Carry a sweep out: plan its runs, skip those already made, hand out the rest."""

import os
import warnings
from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass, field
from importlib.metadata import version
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING, Any

from netsim.errors import InputError, NetsimError, unknown
from netsim.experiments.sweeps import code
from netsim.experiments.sweeps.cluster import run_on_cluster
from netsim.experiments.sweeps.folder import RESULTS, SUMMARY, Plan, open_journal
from netsim.experiments.sweeps.grid import Point, describe
from netsim.experiments.sweeps.local import run_locally
from netsim.experiments.sweeps.worker import InputFile, Job, Outcome, Task, replace_files

if TYPE_CHECKING:
    from netsim.experiments.sweeps.result import Sweep


@dataclass(frozen=True)
class Study:
    """A function, and the arguments to call it with. `seed` is None if it takes none from us."""

    name: str
    function: Callable[..., Any]
    points: list[Point]
    fixed: dict[str, Any]
    repeats: int
    seed: int | None
    by: list[str]


def carry_out(
    study: Study,
    folder: Path | None,
    jobs: int | None,
    scheduler: str | None,
    progress: Callable[[float], None] | None,
) -> "Sweep":
    """Make the runs that `folder` lacks, and write its tables once all are there."""
    files = _Files()
    fixed, *values = files.mark([study.fixed, *(point.values for point in study.points)])
    modules = code.own_modules(study.function)
    function, shared, *packed = code.pack([study.function, fixed, *values], modules)
    inputs = _inputs(study, fixed, values, files, modules) if folder else {}
    labels = [point.labels for point in study.points]
    plan = Plan(study.name, labels, study.repeats, study.seed, study.by, inputs)
    total = len(labels) * study.repeats

    with open_journal(folder, plan) as journal:
        done = {number for number, each in journal.outcomes().items() if not each.failure}
        tasks = [
            Task(number, packed[point], None if study.seed is None else study.seed + repeat)
            for number in range(total)
            if number not in done
            for point, repeat in [divmod(number, study.repeats)]
        ]
        job = Job(function, shared)
        if scheduler and tasks:
            arriving = run_on_cluster(job, tasks, list(files.stamps), scheduler)
        else:
            arriving = run_locally(job, tasks, jobs)
        with closing(arriving):
            for count, outcome in enumerate(arriving, start=len(done) + 1):
                files.check_unchanged()
                journal.record(_checked(outcome, plan))
                if progress:
                    progress(count / total)
        return _conclude(plan, journal.outcomes(), folder)


@dataclass
class _Files:
    """The input files: every `Path` among the arguments that names a file."""

    stamps: dict[Path, tuple[int, int]] = field(default_factory=dict)

    def mark(self, arguments: Any) -> Any:
        return replace_files(arguments, Path, self._mark)

    def _mark(self, path: Path) -> Path | InputFile:
        if not path.is_file():
            return path
        path = Path(os.path.abspath(path))  # noqa: PTH100 - a link keeps its own name and folder
        self.stamps.setdefault(path, _stamp(path))
        return InputFile(path)

    def check_unchanged(self) -> None:
        for path, stamp in self.stamps.items():
            if _stamp(path) != stamp:
                raise InputError(
                    f"{path} changed while the sweep was running; restore it and resume, "
                    "or start again in another folder"
                )


def _stamp(path: Path) -> tuple[int, int]:
    status = path.stat()
    return status.st_size, status.st_mtime_ns


def _inputs(
    study: Study, fixed: dict[str, Any], values: list[Any], files: _Files, modules: list[ModuleType]
) -> dict[str, str]:
    """Hash what decides the results. Files count by content, so that a project can be moved."""
    digests = {path: code.file_digest(path) for path in files.stamps}
    named: dict[str, str] = {}
    for path, digest in digests.items():
        named[path.name] = named.get(path.name, "") + digest
    parts = {"the function": study.function, "the varied values": values, **fixed}
    parts = replace_files(parts, InputFile, lambda file: file.path.name)
    hashes = {name: code.fingerprint(part, modules) for name, part in parts.items()}
    return named | hashes | {"netsim's version": version("netsim")}


def _checked(outcome: Outcome, plan: Plan) -> Outcome:
    """Fail a run whose results would overwrite the columns that say which run it is."""
    known = plan.known(outcome.number)
    for row in outcome.rows:
        clashes = [name for name in known if row.get(name, known[name]) != known[name]]
        for name in [*clashes, *{"runs"}.intersection(row)]:
            return Outcome(
                outcome.number, [], f"the sweep has a column {name!r}; rename the result"
            )
        for name in plan.by:
            if name not in row:
                return Outcome(outcome.number, [], f"by: {unknown('result', name, row)}")
    return outcome


def _conclude(plan: Plan, outcomes: dict[int, Outcome], folder: Path | None) -> "Sweep":
    # Imported late, so that the workers are not kept waiting for pandas.
    from netsim.experiments.sweeps.result import Sweep

    result = Sweep(plan, outcomes)
    failures = result.failures["failure"]
    if all(outcome.failure for outcome in outcomes.values()):
        error = NetsimError(f"every run failed; at {describe(plan.points[0])}: {failures.iloc[0]}")
        error.add_note(result.tracebacks.get(0, ""))
        raise error
    if folder:
        from netsim.trace.tables import write_csv

        write_csv(result.summary(), folder / SUMMARY)
        write_csv(result.rows, folder / RESULTS)
    if len(failures):
        warnings.warn(
            f"{len(failures):,} of {len(result.rows):,} rows failed (see .failures); "
            f"the first: {failures.iloc[0]}",
            FailedRunsWarning,
            stacklevel=4,
        )
    return result


class FailedRunsWarning(UserWarning):
    """Some runs of a sweep failed, and its means leave them out."""
