"""What a mix's operator has: separate logs of sends and deliveries, and the mix's settings."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from pydantic import Field

from netsim.experiments.scenario.overrides import overridden
from netsim.experiments.scenario.system import read_mix, read_network
from netsim.experiments.scenario.tables import Files, under
from netsim.settings import Settings, read_toml
from netsim.trace.logs import read_sightings

_UNUSED = ("seed", "duration", "traffic", "observer", "dummies")  # of a whole scenario


class _Site(Settings):
    mix: Any = None
    network: Any = Field(default_factory=dict)
    columns: list[str] | None = None
    dayfirst: bool | None = None


def read_operator(
    file: Path | None, sends: Path, deliveries: Path, overrides: Mapping[str, Any]
) -> tuple[dict[str, Any], list[Path]]:
    """Give the `source`, `mix` and `network` for `design_dummies`, and the data files read."""
    content = read_toml(file) if file else {}
    files = Files(file.parent if file else Path())
    site = _Site(**overridden({k: v for k, v in content.items() if k not in _UNUSED}, overrides))
    with under("mix"):
        mix = None if site.mix is None else read_mix(site.mix)
    with under("network"):
        network = read_network(site.network, files)
    logs = read_sightings(sends, deliveries, columns=site.columns, dayfirst=site.dayfirst)
    return {"source": logs, "mix": mix, "network": network}, [sends, deliveries, *files.values()]
