"""`netsim.sweep`: check what was asked, then run it."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from numbers import Integral
from pathlib import Path
from typing import TYPE_CHECKING, Any

from netsim.errors import InputError, unknown
from netsim.experiments.sweeps import grid
from netsim.experiments.sweeps.runner import Study, carry_out
from netsim.files import PathLike

if TYPE_CHECKING:
    from netsim.experiments.sweeps.result import Sweep

MAX_JOBS = 512


def sweep(
    target: Callable[..., Any],
    vary: grid.Vary | None = None,
    *,
    repeats: int = 1,
    seed: int | None = None,
    fixed: Mapping[str, Any] | None = None,
    by: Sequence[str] = (),
    out: PathLike | None = None,
    jobs: int | None = None,
    scheduler: str | None = None,
    progress: Callable[[float], None] | None = None,
) -> "Sweep":
    """Run a function or a scenario file at every point of a grid, on all cores.

    Args:
        target: A function that returns a number, a dict of numbers, or several rows (a list of
            dicts or a DataFrame); or the path of a scenario file.
        vary: The values of each argument or scenario key, of which every combination is run; or a
            list of points. A dict in place of a list of values gives each value a label.
        repeats: Runs at each point. Repeat r has the seed `seed + r` at every point.
        seed: The first seed: by default the scenario's, or 0.
        fixed: Arguments or scenario keys that are the same at every point.
        by: For a function, the numeric results that label its rows, such as a time.
        out: A folder for `results.csv`, in which an interrupted sweep resumes.
        jobs: Worker processes, by default one for each core.
        scheduler: The address of a Dask scheduler, whose workers are used instead.
        progress: Called with the share of runs made.

    >>> def power(base, seed):
    ...     return {"square": base**2 + seed}
    >>> sweep(power, {"base": [2, 3]}, repeats=3, jobs=1).summary().round(2)
       base  runs  square  square_low  square_high
    0     2     3     5.0        2.52         7.48
    1     3     3    10.0        7.52        12.48
    """
    _check_count("repeats", repeats, 1, grid.MAX_RUNS)
    _check_count("seed", 0 if seed is None else seed, 0, 2**62)
    _check_count("jobs", 1 if jobs is None else jobs, 1, MAX_JOBS)
    if jobs and scheduler:
        raise InputError("give jobs or a scheduler, not both: a cluster uses all its workers")
    points, fixed = grid.points({} if vary is None else vary, repeats), dict(fixed or {})
    varied = dict.fromkeys(key for point in points for key in point.values)
    for key in varied:
        if key in fixed:
            raise InputError(f"{key} is both varied and fixed; drop one")
        if key in grid.RESERVED:
            raise InputError(f"vary: the table has a column {key!r} of its own; rename it")
    if "seed" in fixed:
        raise InputError("fixed: give the first seed as seed=, since each repeat has its own")
    if "seed" in varied and (repeats > 1 or seed is not None):
        raise InputError("vary: seed cannot be varied beside repeats or a first seed; drop one")
    study = _function_study(target, points, fixed, int(repeats), seed, by)
    return carry_out(study, None if out is None else Path(out), jobs, scheduler, progress)


def _check_count(name: str, value: Any, low: int, high: int) -> None:
    if isinstance(value, bool) or not isinstance(value, Integral) or not low <= int(value) <= high:
        raise InputError(f"{name} must be a whole number from {low} to {high:,}, not {value!r}")


def _function_study(
    function: Callable[..., Any],
    points: list[grid.Point],
    fixed: dict[str, Any],
    repeats: int,
    seed: int | None,
    by: Sequence[str],
) -> Study:
    name = getattr(getattr(function, "func", function), "__name__", type(function).__name__)
    signature = inspect.signature(function)
    open_ended = any(each.kind is each.VAR_KEYWORD for each in signature.parameters.values())
    seeded = "seed" in signature.parameters or open_ended
    if not seeded and (repeats > 1 or seed is not None):
        raise InputError(f"{name} needs an argument called seed, so that its repeats can differ")
    for keys in {(*fixed, *point.values) for point in points}:
        for key in keys:
            if key not in signature.parameters and not open_ended:
                raise InputError(f"{name}: {unknown('argument', key, signature.parameters)}")
        try:
            signature.bind(**dict.fromkeys([*keys, *["seed"] * seeded]))
        except TypeError as error:
            raise InputError(f"{name}: {error}; give it in vary or fixed") from None
    first = int(seed or 0) if seeded and "seed" not in points[0].values else None
    return Study(
        name, function, points, fixed, repeats, first, [by] if isinstance(by, str) else [*by]
    )
