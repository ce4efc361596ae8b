"""Changing a scenario's contents by dotted key, as `--set` and sweeps do."""

from collections.abc import Mapping
from copy import deepcopy
from typing import Any

from netsim.base.plugins import MIX_KINDS
from netsim.errors import InputError, about, unknown
from netsim.experiments.scenario.tables import Table
from netsim.network.topology import NETWORKS

Location = tuple[str | int, ...]

_KINDS: dict[str, Mapping[str, Any]] = {"mix": MIX_KINDS, "network": NETWORKS}


def overridden(content: Mapping[str, Any], overrides: Mapping[str, Any]) -> Table:
    """Give a changed copy. One of several tables is picked by its name, kind or number from 1.

    >>> overridden({"traffic": [{"kind": "reply"}]}, {"traffic.reply.chance": 1, "mix.period": 2})
    {'traffic': [{'kind': 'reply', 'chance': 1}], 'mix': {'period': 2}}
    """
    return _applied(content, overrides)[0]


def locations(content: Mapping[str, Any], overrides: Mapping[str, Any]) -> dict[str, Location]:
    """Say where each key puts its value, which is the same for all of a setting's names.

    >>> locations({"traffic": [{"kind": "reply"}]}, {"traffic.chance": 1, "traffic.1.chance": 1})
    {'traffic.chance': ('traffic', 0, 'chance'), 'traffic.1.chance': ('traffic', 0, 'chance')}
    """
    return _applied(content, overrides)[1]


def _applied(
    content: Mapping[str, Any], overrides: Mapping[str, Any]
) -> tuple[Table, dict[str, Location]]:
    changed, found = deepcopy(dict(content)), {}
    for name, kinds in _KINDS.items():
        # The keys that only the file's own kind has would stand in the way of another.
        new = kinds.get(str(overrides.get(f"{name}.kind")).lower())
        known = getattr(new, "model_fields", None)
        if known is not None and isinstance(table := changed.get(name), dict):
            fields = {key for key, field in known.items() if field.repr}
            changed[name] = {key: value for key, value in table.items() if key in fields}
    for key in sorted(overrides, key=lambda key: key.count(".")):
        with about(key):
            found[key] = _assign(changed, key.split("."), deepcopy(overrides[key]))
    return changed, found


def _assign(place: Any, path: list[str], value: Any) -> Location:
    first, *rest = path
    slot: Any = first
    if isinstance(place, list):
        slot = _position(place, first)
        if slot is None:
            return 0, *_assign(place[0], path, value)
    elif not isinstance(place, dict):
        raise InputError(f"{place!r} is a single value, and has no key {first!r}")
    elif rest:
        place.setdefault(first, {})
    if rest:
        return slot, *_assign(place[slot], rest, value)
    place[slot] = value
    return (slot,)


def _position(items: list[Any], label: str) -> int | None:
    """Find the item with this label. With just one table, the label may be a key of it: None."""
    tables = [item if isinstance(item, dict) else {} for item in items]
    numbers = [str(number + 1) for number in range(len(items))]
    names, kinds = ([str(table.get(key, "")) for table in tables] for key in ("name", "kind"))
    for labels in (names, numbers, kinds):
        if labels.count(label) > 1:
            raise InputError(f"several tables are {label!r}; give one a name, or use its number")
        if label and label in labels:
            return labels.index(label)
    if len(items) == 1 and tables[0] and not label.isdigit():
        return None
    raise InputError(unknown("table", label, filter(None, {*names, *numbers, *kinds})))
