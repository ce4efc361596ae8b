"""What a sweep is asked to do: the arguments of `netsim.sweep`, given in Python or in a file."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import BeforeValidator, Field, model_validator

from netsim.base.files import PathLike
from netsim.base.settings import PositiveSeconds, Settings, read_toml
from netsim.errors import InputError, about, require_known
from netsim.experiments.sweeps import grid

_FILE_KEYS = {"scenario", "vary", "fixed", "repeats", "seed", "methods", "observe", "exposed"}


def _listed(value: Any) -> Any:
    return [value] if isinstance(value, str | int | float | dict | Path) else value


ONE_OR_MORE = BeforeValidator(_listed)


class SweepRequest(Settings):
    """The checked arguments."""

    target: Path | Callable[..., Any]
    vary: Any = Field(default={})
    fixed: dict[str, Any] = Field(default={})
    repeats: Annotated[int, Field(ge=1)] = 1
    seed: Annotated[int, Field(ge=0, le=2**62)] | None = None
    methods: Annotated[list[Any], ONE_OR_MORE] = Field(default=["auto"])
    observe: Annotated[list[PositiveSeconds], ONE_OR_MORE] = Field(default=[])
    exposed: Annotated[float, Field(gt=0, le=1)] | None = None
    plugins: Annotated[list[Path], ONE_OR_MORE] = Field(default=[])
    by: Annotated[list[str], ONE_OR_MORE] = Field(default=[])

    @cached_property
    def points(self) -> list[grid.Point]:
        return grid.points(self.vary, self.repeats)

    @cached_property
    def varied(self) -> list[str]:
        return list(dict.fromkeys(key for point in self.points for key in point.values))

    @model_validator(mode="after")
    def _keys_agree(self) -> Self:
        for key in self.varied:
            if key in self.fixed:
                raise InputError(f"{key} is both varied and fixed; drop one")
            if key in grid.RESERVED:
                raise InputError(f"vary: the table has a column {key!r} of its own; rename it")
        if "seed" in self.fixed:
            raise InputError("fixed: each repeat has its own seed; give the first as `seed`")
        if "seed" in self.varied and (self.repeats > 1 or self.seed is not None):
            raise InputError("vary: seed cannot be varied beside repeats or a first seed; drop one")
        is_function = callable(self.target)
        foreign = {"methods", "observe", "exposed", "plugins"} if is_function else {"by"}
        if key := min(foreign & self.model_fields_set, default=""):
            raise InputError(
                f"{key} is for sweeps of a {'scenario' if is_function else 'function'}"
            )
        return self


@contextmanager
def request_for(
    target: Callable[..., Any] | PathLike, given: dict[str, Any]
) -> Iterator[SweepRequest]:
    """Give the request. If it comes from a sweep file, any complaint about it names that file."""
    if callable(target) or "traffic" in (content := read_toml(target)):
        if not callable(target) and not given.keys() - {"plugins"}:
            raise InputError(
                f'{target}: this is a scenario; a sweep file names one, as scenario = "FILE", '
                "and says what to vary"
            )
        yield SweepRequest(target=target if callable(target) else Path(target), **given)
        return
    with about(target):
        written = _arguments(content, Path(target).parent)
        arguments = written | given
        arguments["fixed"] = {**written["fixed"], **arguments["fixed"]}
        yield SweepRequest(**arguments)


def _arguments(content: dict[str, Any], folder: Path) -> dict[str, Any]:
    require_known("key", content, _FILE_KEYS)
    vary, fixed = content.get("vary", {}), content.get("fixed", {})
    for table in (*(vary if isinstance(vary, list) else [vary]), fixed):
        if not isinstance(table, dict):
            raise InputError('[vary] and [fixed] are tables, with lines like "mix.alpha" = ...')
        if key := min(table.keys() & (_FILE_KEYS - {"seed"}), default=""):
            raise InputError(f"{key} is inside [vary] or [fixed]; move it above the first table")
    if not isinstance(scenario := content.pop("scenario", None), str):
        raise InputError('name the scenario on the first line, as in scenario = "pool.toml"')
    return content | {
        "target": folder / Path(scenario).expanduser(),
        "vary": [*map(dotted, vary)] if isinstance(vary, list) else dotted(vary),
        "fixed": dotted(fixed),
    }


def dotted(table: dict[str, Any]) -> dict[str, Any]:
    """Undo TOML's nesting, so that `mix.alpha` means the same with and without quotes."""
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
