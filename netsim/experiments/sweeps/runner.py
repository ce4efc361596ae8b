"""Run a sweep: plan its runs, skip those already made, hand out the rest."""

import warnings
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING, Any

from netsim.base.version import VERSION
from netsim.errors import NetsimError, unknown
from netsim.experiments.sweeps import code
from netsim.experiments.sweeps.folder import (
    RESULTS,
    SUMMARY,
    TABLE_FILE,
    SweepPlan,
    open_journal,
    write_plan,
)
from netsim.experiments.sweeps.grid import Point, describe
from netsim.experiments.sweeps.inputs import InputFiles
from netsim.experiments.sweeps.worker import Job, Outcome, Task

if TYPE_CHECKING:
    from netsim.experiments.sweeps.result import Sweep


class FailedRunsWarning(UserWarning):
    """Some runs of a sweep failed, and its means leave them out."""


@dataclass(frozen=True)
class Study:
    """A function, and the arguments to call it with. `seed` is None if it takes none from us."""

    name: str
    function: Callable[..., Any]
    modules: list[ModuleType]  # the user's own, which travel with the function
    points: list[Point]
    fixed: dict[str, Any]
    repeats: int
    seed: int | None
    by: list[str]
    main: list[str] = field(default_factory=list)  # the measures to show, if not all


def run_study(
    study: Study,
    folder: Path | None,
    run: Callable[[Job, list[Task]], Iterator[Outcome]],
    progress: Callable[[float], None] | None,
) -> "Sweep":
    """Make the runs that `folder` lacks, and write its tables once all are there."""
    files = InputFiles()
    fixed, *values = files.mark([study.fixed, *(point.values for point in study.points)])
    function, shared, *packed = code.pack([study.function, fixed, *values], study.modules)
    plan = _plan(study, fixed, values, files, is_kept=folder is not None)

    with open_journal(folder, plan) as journal:
        made, tasks = journal.outcomes(plan), []
        for number in plan.runs:
            point = number // plan.repeats
            if problem := study.points[point].problem:
                journal.record(plan.key(number), Outcome(number, [], problem))
            elif number not in made or not made[number].worked:
                tasks.append(Task(number, packed[point], plan.seed_of(number)))
        arriving = run(Job(function, shared, files.paths), tasks)
        for count, outcome in enumerate(arriving, start=len(plan.runs) - len(tasks) + 1):
            files.check_unchanged()
            outcome.repeat_notes()
            journal.record(plan.key(outcome.number), _checked(outcome, plan))
            if progress:
                progress(count / len(plan.runs))
        return _finish(plan, journal.outcomes(plan), folder)


def _plan(
    study: Study, fixed: dict[str, Any], values: list[Any], files: InputFiles, *, is_kept: bool
) -> SweepPlan:
    """Hash what decides the results."""
    labels = [point.labels for point in study.points]
    plan = partial(SweepPlan, study.name, labels, study.repeats, study.seed, study.by, study.main)
    if not is_kept:
        return plan([str(point) for point in range(len(labels))], {}, {})
    digest = partial(files.fingerprint, modules=study.modules)
    own = {"the function": study.function, "by=": study.by, "netsim's version": VERSION}
    inputs = {name: digest(part) for name, part in (own | fixed).items()}
    common, contents = digest(inputs), defaultdict[str, str](str)
    for path in files.paths:
        contents[Path(path).name] += files.digest(path)
    digests = [digest([common, *each]) for each in zip(labels, values, strict=True)]
    return plan(digests, inputs, dict(contents))


def _checked(outcome: Outcome, plan: SweepPlan) -> Outcome:
    """Fail a run whose results would overwrite the columns that say which run it is."""
    known = plan.known(outcome.number)
    for row in outcome.rows:
        clashes = [name for name in known if row.get(name, known[name]) != known[name]]
        if clashes := clashes + ["runs"] * ("runs" in row):
            problem = f"the sweep has a column {clashes[0]!r}; rename the result"
            return Outcome(outcome.number, [], problem)
        if missing := [name for name in plan.by if name not in row]:
            return Outcome(outcome.number, [], f"by: {unknown('result', missing[0], row)}")
    return outcome


def _finish(plan: SweepPlan, outcomes: dict[int, Outcome], folder: Path | None) -> "Sweep":
    # Imported late, so that the workers are not kept waiting for pandas.
    from netsim.experiments.sweeps.result import Sweep

    result = Sweep(plan, outcomes)
    failures = result.failures["failure"]
    if len(failures) == len(result.rows):
        error = NetsimError(f"every run failed; at {describe(plan.points[0])}: {failures.iloc[0]}")
        error.add_note(result.tracebacks.get(0, ""))
        raise error
    if folder:
        from netsim.trace.tables import write_csv

        write_plan(folder, plan)
        write_csv(result.summary(), folder / SUMMARY, TABLE_FILE)
        write_csv(result.rows, folder / RESULTS, TABLE_FILE)
    if len(failures):
        commonest = failures.value_counts().head(5).items()
        warnings.warn(
            f"{len(failures):,} of {len(result.rows):,} rows failed; their `failure` says why:"
            + "".join(f"\n  {count:,} x {reason}" for reason, count in commonest),
            FailedRunsWarning,
            stacklevel=4,
        )
    return result
