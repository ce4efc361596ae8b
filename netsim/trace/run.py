"""A finished simulation: the truth, and what the observer saw of it."""

import math
import platform
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial
from importlib.metadata import version
from pathlib import Path
from typing import Any, Protocol

import numpy as np
import pandas as pd

from netsim.base.files import PathLike
from netsim.base.version import VERSION
from netsim.trace import folders, parquet
from netsim.trace.codes import KINDS, REAL, STATUSES
from netsim.trace.logbook import TABLE_NAME
from netsim.trace.observed import Observed, load_observed
from netsim.trace.outlook import Outlook
from netsim.trace.portable import absolute_paths, relative_paths

_LIBRARIES = ("numpy", "scipy", "simpy", "pandas", "pyarrow")
_TABLES = ("rates", "messages", "hops", "packets")
Frames = Iterator[pd.DataFrame]


class Truth(Protocol):
    """A run's tables, in a simulation's record or in files. Each comes as one frame or more.

    Messages come faster if they need not be `ordered`, or if the caller `needs` only some columns.
    """

    @property
    def users(self) -> pd.Index: ...
    def messages(self, ordered: bool = True, needs: Sequence[str] | None = None) -> Frames: ...
    def packets(self, ordered: bool = True, needs: Sequence[str] | None = None) -> Frames: ...
    def hops(self) -> Frames: ...
    def rates(self) -> Frames: ...


@dataclass(repr=False, eq=False)
class Run:
    """What happened in [0, until). Tables are built when first asked for.

    `mixes` describes each mix by name: its `rule`, whether it is `corrupt`, and whether it is
    `memoryless` (what leaves is a random pick from all that it holds). `logs` has the tables
    that behaviours wrote, and `scenario` the resolved scenario, if the run came from one.
    `gateways` names the gateway of each user who has a client. Times to exposure are extrapolated
    with the `outlook`: what the users were set to go on doing.

    >>> import netsim
    >>> sim = netsim.Simulation(netsim.ThresholdMix(threshold=10), seed=1)
    >>> sim.add_user("alice", netsim.Poisson({"bob": 1}))
    >>> messages = sim.run(until=100).messages
    >>> int((messages["status"] == "delivered").sum()) % 10
    0
    """

    until: float
    seed: int
    truth: Truth
    observe: Callable[[], Observed]
    mixes: dict[str, dict[str, Any]]
    logs: Mapping[str, pd.DataFrame]
    scenario: dict[str, Any] | None = None
    gateways: dict[str, str] = field(default_factory=dict)
    outlook: Outlook = field(default_factory=Outlook)

    @cached_property
    def observed(self) -> Observed:
        """What the observer saw, which is all that an attack is given."""
        return self.observe()

    @cached_property
    def messages(self) -> pd.DataFrame:
        """Every message, in order of sending. `truth.messages()` gives the same in pieces.

        The columns are `id`, `sender`, `receiver`, `kind`, `sent`, `delivered`, `status`,
        `reply_to`, `size`, and `waited` in a constant-rate sender's queue.
        """
        return _whole(self.truth.messages())

    @cached_property
    def packets(self) -> pd.DataFrame:
        """What went on the wire. Only clients make it differ from `messages`.

        Each piece of a real message, and each copy that was sent again, is a `real` packet.
        """
        return _whole(self.truth.packets()) if self.gateways else self.messages

    @cached_property
    def hops(self) -> pd.DataFrame:
        """Packets' stays in mixes, by arrival: `id`, `kind`, `hop`, `mix`, `arrived`, `left`."""
        return _whole(self.truth.hops())

    @cached_property
    def rates(self) -> pd.DataFrame:
        """The configured `sender`, `receiver` and `rate`, for senders who had no other traffic."""
        return _whole(self.truth.rates())

    @property
    def users(self) -> pd.Index:
        """Everyone who sent a message, or was sent one."""
        return self.truth.users

    @cached_property
    def pair_counts(self) -> pd.DataFrame:
        """How many real messages each `sender` sent to each `receiver`: the `count`."""
        return self.count_pairs(0, math.inf)

    def count_pairs(self, start: float, end: float) -> pd.DataFrame:
        """Give the `pair_counts` of the messages sent in [start, end).

        :meta private:
        """
        users, (pairs, counts) = self.users, np.empty((2, 0), np.int64)
        for piece in self.truth.messages(False, ["sender", "receiver", "kind", "sent"]):
            sender, receiver, kind = (
                piece[key].cat.codes.to_numpy() for key in ("sender", "receiver", "kind")
            )
            sent = piece["sent"].to_numpy()
            is_counted = (kind == REAL) & (start <= sent) & (sent < end)
            codes = (sender * np.int64(len(users)) + receiver)[is_counted]
            found, times = np.unique(codes, return_counts=True)
            pairs, places = np.unique(np.append(pairs, found), return_inverse=True)
            counts = np.bincount(places, np.append(counts, times)).astype(np.int64)
        sender, receiver = np.divmod(pairs, max(1, len(users)))
        return pd.DataFrame({"sender": users[sender], "receiver": users[receiver], "count": counts})

    def save(
        self,
        folder: PathLike,
        *,
        overwrite: bool = False,
        progress: Callable[[float], None] = lambda _: None,
    ) -> None:
        """Write a folder that `load_run` opens. It appears whole, or not at all.

        An earlier run is replaced only with `overwrite`, and any other folder never.
        """
        with folders.replacing(folder, folders.RUN, overwrite) as draft:
            (draft / "truth" / "logs").mkdir(parents=True)
            tables = _TABLES if self.gateways else _TABLES[:-1]
            for done, table in enumerate(tables):
                parquet.write(draft / "truth" / f"{table}.parquet", getattr(self.truth, table)())
                progress(done / len(tables))
            for table, frame in self.logs.items():
                parquet.write(draft / "truth" / "logs" / f"{table}.parquet", iter([frame]))
            self.observed.write_into(draft / "observed")
            versions = {name: version(name) for name in _LIBRARIES}
            facts = {
                "seed": self.seed,
                "until": self.until,
                "scenario": relative_paths(self.scenario, Path(folder)),
                "versions": {"python": platform.python_version(), "netsim": VERSION, **versions},
                "mixes": self.mixes,
                "gateways": self.gateways,
                "outlook": self.outlook.as_json(),
                "logs": list(self.logs),
                "users": self.users.tolist(),
            }
            folders.write_facts(draft, folders.RUN, facts)

    def __reduce__(self) -> tuple[Any, ...]:
        tables = {name: partial(_in_one_piece, getattr(self, name)) for name in _TABLES}
        truth = _StoredTruth(self.users, **tables)
        observe = partial(_same, self.observed)
        facts = self.mixes, dict(self.logs), self.scenario, self.gateways, self.outlook
        return Run, (self.until, self.seed, truth, observe, *facts)

    def __repr__(self) -> str:
        return f"Run({len(self.users):,} users, until={self.until:g}, seed={self.seed})"


def _whole(frames: Frames) -> pd.DataFrame:
    return pd.concat(frames, ignore_index=True)


def _in_one_piece(table: pd.DataFrame, needs: object = None) -> Frames:
    yield table


def _same(observed: Observed) -> Observed:
    return observed


class _StoredTruth:
    """Tables in files, or in memory for a run that is sent to another process."""

    def __init__(self, users: pd.Index, **readers: Callable[..., Frames]) -> None:
        self.users, self._readers = users, readers
        self.hops, self.rates = readers["hops"], readers["rates"]

    def messages(self, ordered: bool = True, needs: Sequence[str] | None = None) -> Frames:
        return self._readers["messages"](needs)

    def packets(self, ordered: bool = True, needs: Sequence[str] | None = None) -> Frames:
        return self._readers.get("packets", self._readers["messages"])(needs)


def _saved_truth(folder: Path, facts: dict[str, Any]) -> Truth:
    users, kinds = pd.Index(facts["users"], dtype="str"), pd.Index(KINDS)
    named = {"sender": users, "receiver": users, "status": pd.Index(STATUSES), "kind": kinds}
    tables = {"messages": named, "hops": {"kind": kinds, "mix": pd.Index([*facts["mixes"]])}}
    tables |= {"rates": {}} | ({"packets": named} if facts.get("gateways") else {})
    readers = {
        table: parquet.ParquetTable(folder / f"{table}.parquet", None, names).frames
        for table, names in tables.items()
    }
    return _StoredTruth(users, **readers)


def load_run(folder: PathLike) -> Run:
    """Open a saved run. Only data is read, and nothing in the folder is executed."""
    folder = Path(folder)
    with folders.reading(folder, folders.RUN) as facts:
        logs = {
            name: _whole(
                parquet.ParquetTable(folder / "truth" / "logs" / f"{name}.parquet").frames()
            )
            for name in facts["logs"]
            if TABLE_NAME.fullmatch(name)
        }
        return Run(
            until=float(facts["until"]),
            seed=facts["seed"],
            truth=_saved_truth(folder / "truth", facts),
            observe=partial(_same, load_observed(folder / "observed")),
            mixes=facts["mixes"],
            logs=logs,
            scenario=absolute_paths(facts["scenario"], folder),
            gateways=facts.get("gateways", {}),
            outlook=Outlook.from_json(facts.get("outlook", {})),
        )
