"""Sweep files: the arguments of `netsim.sweep`, in TOML."""

from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any

from pydantic import BeforeValidator, Field, StrictInt

from netsim.errors import InputError
from netsim.experiments.sweeps import grid
from netsim.files import PathLike
from netsim.settings import PositiveSeconds, Settings, read_toml

_ONE_OR_MORE = BeforeValidator(lambda value: [value] if isinstance(value, str | int | float) else value)


class Attacks(Settings):
    """The attacks made on each run, and the times up to which they watch."""

    methods: Annotated[list[str], _ONE_OR_MORE] = Field(default=["auto"])
    observe: Annotated[list[PositiveSeconds], _ONE_OR_MORE] = Field(default=[])


class _SweepFile(Attacks):
    scenario: str
    vary: Any = Field(default={})
    fixed: dict[str, Any] = Field(default={})
    repeats: Annotated[StrictInt, Field(ge=1)] = 1
    seed: Annotated[StrictInt, Field(ge=0)] | None = None


def read_sweep(path: PathLike) -> dict[str, Any]:
    """Read a sweep file as keyword arguments for `netsim.sweep`."""
    content = read_toml(path)
    try:
        if "scenario" not in content and "traffic" in content:
            raise InputError('this is a scenario; a sweep file names one, as scenario = "FILE"')
        file = _SweepFile(**content)
        vary = [*map(_dotted, file.vary)] if isinstance(file.vary, list) else _dotted(file.vary)
        grid.points(vary, file.repeats)
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    asked = file.model_dump(exclude={"scenario"})
    target = Path(path).parent / file.scenario
    return asked | {"target": target, "vary": vary, "fixed": _dotted(file.fixed)}


def _dotted(table: Any) -> dict[str, Any]:
    """Undo TOML's nesting, so that `mix.alpha` means the same with and without quotes."""
    if not isinstance(table, dict):
        raise InputError('vary must be a table: [vary], then lines like "mix.alpha" = [0.25, 0.5]')
    flat: dict[str, Any] = {}
    for key, value in _leaves(table):
        if key in flat:
            raise InputError(f"{key} is given twice; drop one")
        flat[key] = value
    return flat


def _leaves(table: dict[str, Any]) -> Iterator[tuple[str, Any]]:
    for key, value in table.items():
        if isinstance(value, dict) and value:
            yield from ((f"{key}.{inner}", leaf) for inner, leaf in _leaves(value))
        else:
            yield key, value
