"""A scenario's [dummies] table: rates outright, a saved plan, or a request for the best plan."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from itertools import pairwise
from pathlib import Path
from typing import Any

from netsim.agents.cover import Dummies
from netsim.base.settings import Seconds, Settings
from netsim.errors import InputError, require_known
from netsim.experiments.pilot.delay import delay_of
from netsim.experiments.pilot.request import PlanRequest
from netsim.experiments.pilot.traffic import pilot_of
from netsim.experiments.scenario.tables import Files, as_table, as_tables, under
from netsim.mixes.rules import Mix
from netsim.network.topology import Network
from netsim.simulation import Simulation
from netsim.solvers.dummies import Plan, read_plan
from netsim.trace.viewpoint import Observer

_KEYS = {*Dummies.model_fields, *PlanRequest.model_fields, "plan", "rates_from", "name"}


class _Stretch(Settings):
    rates_from: tuple[Seconds, Seconds] | None


@dataclass(frozen=True)
class _DummyTable:
    """One table. A `source` supplies the rates of senders and receivers that `dummies` lacks."""

    key: str
    dummies: Dummies
    source: Path | PlanRequest | None
    rates_from: tuple[float, float] | None


class DummySchedule:
    """The checked table, or tables. Data files are noted in `files`, and read only by `resolve`."""

    def __init__(self, given: Any, files: Files) -> None:
        self._entries = []
        for number, table in enumerate(tables := as_tables(given), 1):
            key = f"dummies.{number}" if isinstance(given, list | tuple) else "dummies"
            try:
                self._entries.append(_read(table, key, files))
            except InputError as error:
                raise InputError(f"{error}{f' (table {number})' * (len(tables) > 1)}") from None
        if any(b.dummies.start <= a.dummies.start for a, b in pairwise(self._entries)):
            raise InputError('start: give each table a later one than the last, as in "2 hours"')

    @property
    def has_own_cover(self) -> bool:
        """Whether users send loops or drops, which a new plan would not replace."""
        return any(entry.dummies.loops or entry.dummies.drops for entry in self._entries)

    @property
    def starts(self) -> list[float]:
        """When each table takes over."""
        return [entry.dummies.start for entry in self._entries]

    def resolve(
        self,
        simulation: Callable[[], Simulation],
        duration: float | None,
        mix: Mix | None,
        network: Network,
        observer: Observer,
    ) -> list[Dummies]:
        """Give the rates for a `simulation` without dummies, on whose seed its contacts depend."""
        bare = cache(simulation)
        pilot = cache(lambda: pilot_of(bare(), duration))

        def filled(entry: _DummyTable, end: float) -> Dummies:
            for rates in dict(entry.dummies).values():
                # A misspelt name would leave the real user with no cover.
                if isinstance(rates, dict) and bare().knows_all_users:
                    require_known("user", rates, bare().users)
            if entry.source is None:
                return entry.dummies
            if isinstance(entry.source, Path):
                plan = _saved_plan(entry.source, bare().users)
            else:
                stretch = entry.rates_from or (entry.dummies.start, end)
                opens, closes = observer.window(pilot().duration)
                plan = entry.source.plan(
                    pilot().traffic(*stretch),
                    lambda: delay_of(mix, network, pilot().load(*stretch)),
                    closes - opens,
                )
            return entry.dummies.model_copy(update=plan.rates())

        schedule, starts = [], [*self.starts, math.inf]
        for entry, end in zip(self._entries, starts[1:], strict=True):
            if entry.dummies.start < (duration or math.inf):
                with under(entry.key):
                    schedule.append(filled(entry, end))
        return schedule


def _saved_plan(path: Path, users: list[str]) -> Plan:
    """Read a plan. Some of its users may have left since, but not all."""
    plan = read_plan(path)
    named = plan.frame()["user"]
    if len(named) and not named.isin(users).any():
        raise InputError(
            f"plan: {path} names none of this scenario's users, but {named[0]!r} and the like; "
            "make a plan for this traffic with `netsim dummies`"
        )
    return plan


def _read(given: Any, key: str, files: Files) -> _DummyTable:
    table = as_table(given)
    require_known("key", table, _KEYS)
    ways = {"senders", "receivers"}, {"plan"}, {*PlanRequest.model_fields, "rates_from"}
    if len(used := [min(table.keys() & way) for way in ways if table.keys() & way]) > 1:
        raise InputError(f"{' and '.join(used)} each set the rates; keep one of them")
    source: Path | PlanRequest | None = None
    if "plan" in table:
        source = files.find(key, "plan", table["plan"])
    elif table.keys() & ways[2]:
        if "weights" in table:
            table["weights"] = files.find(key, "weights", table["weights"])
        source = PlanRequest(
            **{name: table[name] for name in table.keys() & PlanRequest.model_fields}
        )
    dummies = Dummies(**{name: table[name] for name in table.keys() & Dummies.model_fields})
    return _DummyTable(
        key, dummies, source, _Stretch(rates_from=table.get("rates_from")).rates_from
    )
