"""Deployed mixnets, each as a scenario file that gives the source of every value."""

import tomllib
from collections.abc import Mapping
from importlib.resources import files
from pathlib import Path
from typing import Any

from netsim.errors import InputError, unknown
from netsim.experiments.scenario.overrides import overridden
from netsim.experiments.scenario.system import SystemTables
from netsim.experiments.scenario.tables import Files, Table

PRESETS = ("katzenpost", "loopix", "nym")
_EXAMPLE = ("seed", "duration", "traffic")


def preset_text(name: str) -> str:
    """Give the scenario file of a deployed mixnet: "nym", "loopix" or "katzenpost".

    >>> "mean_delay" in preset_text("nym")
    True
    """
    if not isinstance(name, str) or name.lower() not in PRESETS:
        raise InputError(unknown("preset", str(name), PRESETS))
    return files(__name__).joinpath(f"{name.lower()}.toml").read_text(encoding="utf-8")


def load_preset(name: str, overrides: Mapping[str, Any] | None = None) -> dict[str, Any]:
    """Give the keywords of a `Simulation` of a deployed mixnet, changed by dotted key.

    >>> import netsim
    >>> nym = load_preset("nym", {"mix.mean_delay": "200 ms"})
    >>> nym["mix"], nym["clients"][0].rate
    (ContinuousMix(mean_delay=0.2), 50.0)
    >>> sim = netsim.Simulation(**nym, seed=1)
    """
    tables = SystemTables(**with_preset(overridden({"preset": name}, overrides or {})))
    return tables.keywords(Files(Path()))


def with_preset(content: Mapping[str, Any]) -> Table:
    """Fill a scenario's tables from its `preset`, wherever it gives no value of its own."""
    if "preset" not in content:
        return dict(content)
    preset, filled = tomllib.loads(preset_text(content["preset"])), dict(content)
    for name in sorted(preset.keys() - _EXAMPLE):
        own = content.get(name, {})
        if isinstance(own, list):
            filled[name] = [_filled(preset, name, table) for table in own]
        else:
            filled[name] = _filled(preset, name, own)
    return filled


def _filled(preset: Table, name: str, own: Any) -> Any:
    if not isinstance(own, Mapping):
        return own
    kind = {f"{name}.kind": own["kind"]} if "kind" in own else {}
    usual = overridden(preset, kind)[name]
    inner = {key for key in usual.keys() & own.keys() if isinstance(usual[key], Mapping)}
    return usual | dict(own) | {key: _filled(usual, key, own[key]) for key in inner}
