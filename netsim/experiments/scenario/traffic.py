"""A scenario's [[traffic]] tables: groups of users, and behaviours given to them."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache, partial
from typing import Any

import pandas as pd

import netsim.agents.cover
import netsim.agents.replies  # noqa: F401  # these two register the built-in kinds
from netsim.agents.behaviour import Script, UserGroup
from netsim.agents.clients.settings import Size
from netsim.agents.poisson import Habits
from netsim.agents.populations import Population, RateTable, SocialGraph
from netsim.agents.replay import Replay
from netsim.agents.selection import read_who, share_of
from netsim.base.plugins import BEHAVIOUR_KINDS
from netsim.base.settings import Rate, Seconds, Settings
from netsim.base.streams import Streams
from netsim.errors import InputError, require_known
from netsim.experiments.scenario.graphs import read_graph
from netsim.experiments.scenario.tables import Files, Table, as_table, maker, take_kind, under
from netsim.simulation import Simulation


@dataclass(frozen=True)
class UserTraffic:
    """Users with their traffic. `load` reads any file on its first call."""

    load: Callable[[], UserGroup]
    ends: bool = False

    def add_to(self, sim: Simulation) -> None:
        sim.add_traffic(self.load())


@dataclass(frozen=True)
class Role:
    """A behaviour for some users: a list of names, or a share of everyone."""

    key: str
    behaviour: Callable[[], Script]
    who: tuple[str, ...] | float
    new: bool

    def add_to(self, sim: Simulation) -> None:
        with under(self.key):
            for name in self._chosen(sim):
                sim.add_user(name, self.behaviour())

    def _chosen(self, sim: Simulation) -> Sequence[str]:
        users = sim.users
        if isinstance(self.who, tuple):
            try:
                require_known("user", self.who if users and not self.new else (), users, "who")
            except InputError as error:
                raise InputError(f"{error} (new = true adds users)") from None
            return self.who
        if not users:
            raise InputError("who: there are no users yet; list their names, or add other traffic")
        return share_of(users, self.who, partial(Streams(sim.seed).key, "who", self.key))


def read_traffic(given: Any, key: str, files: Files) -> UserTraffic | Role:
    table = as_table(given)
    name = table.pop("name", None)
    kind = take_kind(table, BEHAVIOUR_KINDS | _GROUPS)
    if kind in _GROUPS.values():
        group: UserTraffic = kind(table, key, files)
        return group
    with under("who"):
        who, new = read_who(table.pop("who", "all")), table.pop("new", False)
    return Role(f"traffic.{name}" if name else key, maker(kind, table), who, new is True)


class _FromRates(Habits):
    rates: Any


class _FromGraph(Habits):
    graph: Any
    rate: Rate


def _poisson(table: Table, key: str, files: Files) -> UserTraffic:
    if len(sources := table.keys() & {"users", "rates", "graph"}) != 1:
        require_known("key", table, _POISSON_KEYS)
        raise InputError("poisson traffic needs exactly one of users, rates and graph")
    if sources == {"users"}:
        population = Population(**table)
        return UserTraffic(lambda: population)
    if sources == {"graph"}:
        _FromGraph(**table)
        table["graph"] = read_graph(table["graph"], key, files, directed=False)
        return UserTraffic(cache(partial(SocialGraph, **table)))
    rates = _FromRates(**table).rates
    table["rates"] = (
        _pairs(rates) if isinstance(rates, Mapping) else files.find(key, "rates", rates)
    )
    return UserTraffic(cache(partial(RateTable, **table)))


class _Written(Settings):
    rates: dict[str, dict[str, Rate]]


def _pairs(given: Any) -> pd.DataFrame:
    rates = _Written(rates=given).rates
    rows = [(sender, *pair) for sender, contacts in rates.items() for pair in contacts.items()]
    return pd.DataFrame(rows, columns=["sender", "receiver", "rate"])


class _Replayed(Settings):
    log: Any
    columns: list[str] | None = None
    dayfirst: bool | None = None
    skip: Seconds = 0.0
    size: Size = 1.0


def _replay(table: Table, key: str, files: Files) -> UserTraffic:
    options = dict(_Replayed(**table))
    log = files.find(key, "log", options.pop("log"))
    return UserTraffic(cache(partial(Replay, log, **options)), ends=True)


def _sharing(table: Table, key: str, files: Files) -> UserTraffic:
    from netsim.experiments.scenario.sharing import read_sharing  # its solvers are slow to import

    return UserTraffic(read_sharing(table, key, files))


_GROUPS = {"poisson": _poisson, "replay": _replay, "sharing": _sharing}
_POISSON_KEYS = {*Population.model_fields, "rates", "graph"}
