"""A checked scenario, ready to run."""

import json
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Annotated, Any

from pydantic import Field

from netsim.agents.cover import Dummies
from netsim.base.files import PathLike
from netsim.base.settings import PositiveSeconds, read_toml
from netsim.base.streams import Streams
from netsim.errors import InputError, about
from netsim.experiments.scenario.adversaries import read_adversaries
from netsim.experiments.scenario.dummies import DummySchedule
from netsim.experiments.scenario.overrides import overridden
from netsim.experiments.scenario.presets import with_preset
from netsim.experiments.scenario.system import SystemTables
from netsim.experiments.scenario.tables import Files, as_tables, under
from netsim.experiments.scenario.traffic import Role, UserTraffic, read_traffic
from netsim.simulation import Simulation
from netsim.trace.run import Run


class _ScenarioTables(SystemTables):
    seed: Annotated[int, Field(ge=0)] | None = None
    duration: PositiveSeconds | None = None
    traffic: Any = ()
    taps: Any = ()
    observers: Any = ()


class Scenario:
    """What a scenario file holds. Its data files are found from `folder`, and listed in `files`.

    With no `seed` in it, a fresh one is drawn and kept. With no `duration`, its replay drains.

    >>> scenario = Scenario({
    ...     "duration": "1 min",
    ...     "traffic": [{"kind": "poisson", "users": 5, "rate": 1}],
    ...     "mix": {"kind": "timed", "period": 2},
    ... })
    >>> scenario.run(seed=1)
    Run(5 users, until=60, seed=1)
    """

    def __init__(self, content: Mapping[str, Any], folder: PathLike = ".") -> None:
        content = with_preset(content)
        outline = _ScenarioTables(**content)
        self.seed, self.duration = Streams(outline.seed).seed, outline.duration
        self.files = Files(Path(folder))
        self._content = content
        self._traffic = self._read_traffic(as_tables(outline.traffic))
        self.mix, self.network, self.observer, self.clients = outline.read(self.files)
        with under("network"):
            mixes = self.network.layout(self.mix).mixes
        self._add_adversaries = read_adversaries(outline.taps, outline.observers)
        self.has_taps = bool(outline.taps)
        with under("dummies"):
            self.dummies = DummySchedule(outline.dummies, self.files)
        if None in mixes.values():
            raise InputError('[mix] is missing; the simplest has kind = "timed" and period = 60')
        self.observer.check_mixes(mixes)
        if self.duration is None and not any(
            isinstance(t, UserTraffic) and t.ends for t in self._traffic
        ):
            raise InputError(
                'duration is missing; put a line such as duration = "1 day" above the first table'
            )

    def _read_traffic(self, tables: list[Any]) -> list[UserTraffic | Role]:
        if not tables:
            raise InputError("[[traffic]] is missing, so nobody would send anything")
        traffic, names = [], []
        for number, table in enumerate(tables, 1):
            name = table.get("name") if isinstance(table, Mapping) else None
            with under(f"traffic.{name or number}"):
                if name in names:
                    raise InputError("name: two tables have it; give each its own")
                names += [name] if name else []
                traffic.append(read_traffic(table, f"traffic.{number}", self.files))
        # Behaviours go to users who exist, wherever in the file those are made.
        return sorted(traffic, key=lambda each: (isinstance(each, Role), not _adds_users(each)))

    def simulation(
        self,
        seed: int | None = None,
        dummies: Dummies | Sequence[Dummies] | None = None,
        *,
        scratch: PathLike | None = None,
    ) -> Simulation:
        """Set up the users and the system, with these `dummies` instead of the file's."""
        sim = Simulation(
            self.mix,
            self.network,
            seed=self.seed if seed is None else seed,
            dummies=dummies,
            clients=self.clients,
            observer=self.observer,
            scratch=scratch,
        )
        for traffic in self._traffic:
            traffic.add_to(sim)
        self._add_adversaries(sim)
        return sim

    def start(self, seed: int | None = None, *, scratch: PathLike | None = None) -> Simulation:
        """Set everything up as `run` does, and simulate nothing yet.

        :meta private:
        """
        seed = self.seed if seed is None else Streams(seed).seed
        system = self.duration, self.mix, self.network, self.observer
        dummies = self.dummies.resolve(lambda: self.simulation(seed), *system)
        return self.simulation(seed, dummies, scratch=scratch)

    def run(
        self,
        seed: int | None = None,
        *,
        progress: Callable[[float], None] | None = None,
        scratch: PathLike | None = None,
    ) -> Run:
        """Simulate it, with its own seed or another. `Scenario(run.scenario)` repeats the run."""
        run = self.start(seed, scratch=scratch).run(self.duration, progress=progress)
        resolved = overridden(self._content, {"seed": run.seed, **self.files})
        run.scenario = json.loads(json.dumps(resolved, default=_plain))
        return run


def _adds_users(traffic: UserTraffic | Role) -> bool:
    return isinstance(traffic, Role) and isinstance(traffic.who, tuple)


def _plain(value: Any) -> Any:
    return value.tolist() if hasattr(value, "tolist") else str(value)


def load_scenario(path: PathLike, overrides: Mapping[str, Any] | None = None) -> Scenario:
    """Read and check a scenario file. It is data, and never runs code.

    `overrides` changes values by dotted key, as in `{"mix.alpha": 0.3}`.
    """
    content = read_toml(path)
    with about(path):
        if "scenario" in content:
            raise InputError("this is a sweep, which names a scenario; run it with `netsim sweep`")
        return Scenario(overridden(content, overrides or {}), Path(path).parent)


class _PublicTables(SystemTables):
    watched: Any = 1.0


def read_public_part(path: Path | None, overrides: Mapping[str, Any]) -> dict[str, Any]:
    """Give the keywords of `observe`. A scenario's traffic, seed and duration are passed over."""
    content, files = read_toml(path) if path else {}, Files(path.parent if path else Path())
    content = {k: v for k, v in content.items() if k not in ("traffic", "seed", "duration")}
    with about(path or "--set"):
        outline = _PublicTables(**with_preset(overridden(content, overrides)))
        return outline.keywords(files) | {"watched": outline.watched}
