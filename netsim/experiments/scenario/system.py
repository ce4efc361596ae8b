"""A scenario's [mix], [network], [clients] and [observer] tables."""

from typing import Any

from pydantic import Field, ValidationError

import netsim.mixes.built_in  # noqa: F401  # registers the built-in kinds
from netsim.agents.clients.settings import Clients
from netsim.agents.cover import Dummies
from netsim.base.plugins import MIX_KINDS
from netsim.base.settings import Settings
from netsim.errors import InputError
from netsim.experiments.scenario.graphs import read_graph
from netsim.experiments.scenario.tables import (
    Files,
    Table,
    as_table,
    as_tables,
    maker,
    take_kind,
    under,
)
from netsim.mixes.rules import Mix, as_mix
from netsim.network.topology import NETWORKS, Ends, Network
from netsim.solvers.dummies import read_plan
from netsim.trace.viewpoint import Observer


class SystemTables(Settings):
    """The tables that describe a system, apart from who uses it, as they were written."""

    preset: Any = None
    mix: Any = None
    clients: Any = ()
    network: Any = Field(default_factory=dict)
    observer: Any = Field(default_factory=dict)
    dummies: Any = ()

    def read(self, files: Files) -> tuple[Mix | None, Network, Observer, list[Clients]]:
        with under("mix"):
            mix = None if self.mix is None else read_mix(self.mix)
        with under("network"):
            network = read_network(self.network, files)
        with under("observer"):
            observer = Observer(**as_table(self.observer))
        with under("clients"):
            clients = [Clients(**as_table(table)) for table in as_tables(self.clients)]
        return mix, network, observer, clients

    def keywords(self, files: Files) -> dict[str, Any]:
        """Give all five by name. With no traffic, dummies are rates outright or a saved plan."""
        with under("dummies"):
            tables = [as_table(table) for table in as_tables(self.dummies)]
            for table in tables:
                if "plan" in table:
                    table |= read_plan(files.find("dummies", "plan", table.pop("plan"))).rates()
            dummies = [Dummies(**table) for table in tables]
        names = "mix", "network", "observer", "clients", "dummies"
        return dict(zip(names, (*self.read(files), dummies), strict=True))


def read_mix(given: Any) -> Mix:
    if isinstance(given, Mix):
        return given
    table = as_table(given)
    kind = take_kind(table, MIX_KINDS)
    if not isinstance(kind, type):
        return as_mix(maker(kind, table)(), "kind")
    if not issubclass(kind, Mix):
        raise InputError("kind: a mix should be a generator function, or a subclass of netsim.Mix")
    try:
        return kind(**table)
    except (TypeError, ValidationError) as error:
        raise InputError(f"{kind.__name__} should have annotated fields, not __init__") from error


def read_network(given: Any, files: Files) -> Network:
    table = as_table(given)
    kind = take_kind(table, NETWORKS, default="single")
    if "graph" in table.keys() & kind.model_fields:
        table["graph"] = read_graph(table["graph"], "network", files, directed=True)
    if "latencies" in table:
        table["latencies"] = files.find("network", "latencies", table["latencies"])
    if "mixes" in table:
        with under("mixes"):
            table["mixes"] = mixes = as_table(table["mixes"])
            for name, mix in mixes.items():
                with under(name):
                    mixes[name] = read_mix(mix)
    if "links" in table:
        with under("links"):
            table["links"] = _links(table["links"])
    if "outages" in table:
        table["outages"] = as_tables(table["outages"])
    return kind(**table)


def _links(given: Any) -> dict[Ends, Table]:
    links: dict[Ends, Table] = {}
    for link in map(as_table, as_tables(given)):
        if not link.keys() >= {"from", "to"}:
            raise InputError('each needs its two ends, as in from = "mix1" and to = "mix2"')
        edge = str(link.pop("from")), str(link.pop("to"))
        if links.setdefault(edge, link) is not link:
            raise InputError(f"{' -> '.join(edge)} is given twice; put its keys in one table")
    return links
