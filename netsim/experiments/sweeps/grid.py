"""The points of a sweep, and how their values appear in its table."""

import json
import math
import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import product
from typing import Any

from netsim.errors import InputError

MAX_RUNS = 100_000
RESERVED = ("repeat", "runs", "failure")  # columns that sweeps fill themselves

Cell = str | int | float | bool | None
Row = dict[str, Cell]
Vary = Mapping[str, Any] | Sequence[Mapping[str, Any]]


@dataclass(frozen=True)
class Point:
    """One setting of the varied keys: the values to run with, and their cells in the table.

    A point with a `problem` is known to fail, and is not run.
    """

    values: dict[str, Any]
    labels: Row
    problem: str | None = None


def describe(labels: Row) -> str:
    """Name a point in a message.

    >>> describe({"mix.alpha": 0.5, "mix.kind": "timed"})
    "mix.alpha = 0.5, mix.kind = 'timed'"
    """
    return ", ".join(f"{key} = {value!r}" for key, value in labels.items()) or "the only point"


def cell(value: Any) -> Cell:
    """Show any value in one cell, the same way in every process.

    >>> cell([1, 2]), cell(math.sqrt), cell(0.5)
    ('[1, 2]', 'sqrt', 0.5)
    """
    if hasattr(value, "tolist") and not isinstance(value, type):
        value = value.tolist()
    if value is None or isinstance(value, str | int | float):
        return value
    if isinstance(value, os.PathLike):
        return str(os.fspath(value))
    if isinstance(value, list | tuple | dict):
        return json.dumps(value, ensure_ascii=False, default=cell)
    if isinstance(value, partial):
        return f"{cell(value.func)}{cell([*value.args, value.keywords])}"
    if hasattr(value, "__name__"):
        return str(value.__name__)
    return type(value).__name__ if " at 0x" in repr(value) else repr(value)


def points(vary: Vary, repeats: int) -> list[Point]:
    """List every combination of a mapping's values, or the points of a list, in order."""
    if isinstance(vary, Mapping):
        axes = [_axis(key, values) for key, values in vary.items()]
        _check_runs(math.prod(map(len, axes)), repeats)
        chosen = [dict(zip(vary, each, strict=True)) for each in product(*axes)]
    else:
        if (
            not isinstance(vary, Sequence)
            or not vary
            or not all(isinstance(each, Mapping) for each in vary)
        ):
            raise InputError("vary must map each key to its values, or be a list of points (dicts)")
        _check_runs(len(vary), repeats)
        chosen = [{key: (cell(value), value) for key, value in each.items()} for each in vary]
    found = [
        Point(
            {key: value for key, (_, value) in each.items()},
            {key: label for key, (label, _) in each.items()},
        )
        for each in chosen
    ]
    seen = set()
    for point in found:
        if (identity := frozenset(point.labels.items())) in seen:
            raise InputError(
                f"vary: {describe(point.labels)} comes twice; drop one, or, if they differ, "
                "name the values in a dict of label: value"
            )
        seen.add(identity)
    return found


def _axis(key: str, values: Any) -> list[tuple[Cell, Any]]:
    if isinstance(values, str | bytes | set | frozenset) or not isinstance(values, Iterable):
        raise InputError(f"vary: {key} needs a list of values, such as [{cell(values)!r}]")
    if isinstance(values, Sequence):
        _check_runs(len(values), 1)
    if isinstance(values, Mapping):
        axis = [(cell(label), value) for label, value in values.items()]
    else:
        axis = [(cell(value), value) for value in values]
    if not axis:
        raise InputError(f"vary: {key} has no values; give it at least one")
    return axis


def _check_runs(count: int, repeats: int) -> None:
    if count * repeats > MAX_RUNS:
        raise InputError(
            f"{count:,} points x {repeats:,} repeats make {count * repeats:,} runs, and the limit "
            f"is {MAX_RUNS:,}; vary fewer values, lower repeats or split the sweep"
        )
