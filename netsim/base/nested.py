"""Values inside nested lists, tuples and dicts."""

from collections.abc import Callable
from typing import Any


def converted(value: Any, kind: type, convert: Callable[[Any], Any]) -> Any:
    """Copy a value, converting each instance of `kind` within it."""
    if type(value) is dict:
        return {key: converted(item, kind, convert) for key, item in value.items()}
    if type(value) in (list, tuple):
        return type(value)(converted(item, kind, convert) for item in value)
    return convert(value) if isinstance(value, kind) else value
