"""What the observer saw, and nothing else."""

import json
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from netsim.base.arrays import Bools, Floats, Ints
from netsim.base.files import PathLike
from netsim.base.settings import seconds
from netsim.errors import InputError
from netsim.trace import folders, parquet
from netsim.trace.inside import Inside
from netsim.trace.sightings import Piece, Sightings
from netsim.trace.system import System


class _OnDemand:
    """A field that takes a `System`, or a function to make one when it is first needed."""

    def __get__(self, observed: "Observed | None", owner: type) -> System:
        if observed is None:
            raise AttributeError("system")  # tells `dataclass` that there is no default
        if callable(system := vars(observed)["_system"]):
            system = vars(observed)["_system"] = system()
        return system  # type: ignore[no-any-return]

    def __set__(self, observed: "Observed", system: System | Callable[[], System]) -> None:
        vars(observed)["_system"] = system


@dataclass(frozen=True, repr=False)
class Observed:
    """Who sent and who received, and when, during [start, end), with the public parameters.

    Nothing in it links a send to a delivery: rows have no ids or flags, and are ordered by time
    and then by name. An adversary who holds mixes or inner links also has what it saw `inside`.

    >>> import netsim
    >>> sim = netsim.Simulation(netsim.TimedMix(period=60), seed=1)
    >>> sim.add_user("alice", netsim.Poisson({"bob": 0.02}))
    >>> sim.run(until="1 day").observed.between(0, "1 hour").deliveries.columns.tolist()
    ['time', 'user', 'size']
    """

    sent: Sightings
    delivered: Sightings
    system: _OnDemand = _OnDemand()
    start: float  # type: ignore[misc]
    end: float  # type: ignore[misc]
    inside: Inside | None = None

    @cached_property
    def sends(self) -> pd.DataFrame:
        """One row for each message seen entering the system: `time`, `user`, `size`."""
        return self.sent.frame()

    @cached_property
    def deliveries(self) -> pd.DataFrame:
        """One row for each message seen leaving the system: `time`, `user`, `size`."""
        return self.delivered.frame()

    def between(self, start: float | str, end: float | str) -> "Observed":
        """Keep what was seen in [start, end)."""
        first, last = max(self.start, seconds(start)), min(self.end, seconds(end))
        if not first < last:
            raise InputError(
                f"nothing lies between {start} and {end}: the observation covers "
                f"{self.start:g} to {self.end:g} s"
            )
        sides = self.sent.between(first, last), self.delivered.between(first, last)
        inside = self.inside and self.inside.between(first, last)
        return Observed(*sides, self.system, first, last, inside)

    def without_acks(self) -> "Observed":
        """Keep the data packets, as every attack does. See `System.ack_size`."""
        if (ack_size := self.system.ack_size) is None:
            return self
        delivered = self.delivered.where(lambda time, user, size: size != ack_size)
        system = self.system.model_copy(update={"ack_size": None})
        inside = self.inside and self.inside.where(lambda trails: trails["size"] != ack_size)
        return Observed(self.sent, delivered, system, self.start, self.end, inside)

    def promptly(self) -> "Observed":
        """Take mail that waited for offline clients for background, if that sharpens the law.

        The evidence goes with the share of packets that a law covers, over the law's width.

        :meta private:
        """
        prompt, whole = self.system.prompt, self.system.delay_quantiles
        if not prompt or np.std(prompt.delay_quantiles) >= prompt.share * np.std(whole or [0]):
            return self
        law = dict(prompt) | {"arrival": self.system.arrival * prompt.share, "partial": True}
        del law["share"]
        law["hidden_mail"] = self.system.poll > 0  # a full poll passes for a backlog
        system = self.system.model_copy(update=law | {"prompt": None})

        def is_no_backlog(time: Floats, user: Ints, size: Floats) -> Bools:
            # All that waited comes at once, after a silence. So may a poll's packets: one stays.
            gaps = pd.Series(time).groupby(user).diff()
            silence = gaps.mask(gaps == 0).groupby(user).ffill()
            is_alone = (gaps != 0) & ((gaps.groupby(user).shift(-1) != 0) | (system.poll > 0))
            is_fresh = silence <= np.ptp(prompt.delay_quantiles)
            # Each user's first row stays too, so that the view has the same receivers.
            return np.asarray(is_alone | is_fresh | _in_batches(time, user) | gaps.isna())

        return replace(self, delivered=self.delivered.where(is_no_backlog), system=system)

    def save(self, folder: PathLike, *, overwrite: bool = False) -> None:
        """Write a folder that `load_observed` opens. It appears whole, or not at all."""
        with folders.replacing(folder, folders.OBSERVATION, overwrite) as draft:
            self.write_into(draft)

    def write_into(self, folder: Path) -> None:
        folder.mkdir()
        for name, side in [("sends", self.sent), ("deliveries", self.delivered)]:
            parquet.write(folder / f"{name}.parquet", side.frames())
        facts = {
            "start": self.start,
            "end": self.end,
            "system": json.loads(self.system.model_dump_json()),
            "sends": self.sent.names.tolist(),
            "deliveries": self.delivered.names.tolist(),
        }
        if self.inside:
            facts["inside"] = self.inside.write_into(folder)
        folders.write_facts(folder, folders.OBSERVATION, facts)

    def __reduce__(self) -> tuple[Any, ...]:
        return Observed, (self.sent, self.delivered, self.system, self.start, self.end, self.inside)

    def __repr__(self) -> str:
        return (
            f"Observed({self.sent.count:,} sends by {len(self.sent.names):,} users, "
            f"{self.delivered.count:,} deliveries to {len(self.delivered.names):,}, "
            f"{self.start:g} to {self.end:g} s)"
        )


def load_observed(folder: PathLike) -> Observed:
    """Open a saved observation, or the `observed/` of a saved run. Only data is read."""
    folder = Path(folder)
    if (folder / "observed").is_dir() or (folder / folders.RUN.marker).exists():
        folder = folder / "observed"
    with folders.reading(folder, folders.OBSERVATION) as facts:
        sides = [_open(folder / f"{name}.parquet", facts[name]) for name in ("sends", "deliveries")]
        start, end = float(facts["start"]), float(facts["end"])
        inside = Inside.read_from(folder, facts["inside"]) if "inside" in facts else None
        return Observed(sides[0], sides[1], System(**facts["system"]), start, end, inside)


def _open(path: Path, users: list[str]) -> Sightings:
    names = pd.Index(users, dtype="str")
    table = parquet.ParquetTable(path, ["time", "user"], {"user": names})

    def pieces() -> Iterator[Piece]:
        latest = -np.inf
        for frame in table.frames():
            time, user = frame["time"].to_numpy(float), frame["user"].cat.codes.to_numpy(np.int32)
            if not (np.diff(time, prepend=latest) >= 0).all() or (user < 0).any():
                raise InputError(f"{path}: damaged: rows are out of order, or have blanks")
            latest = time.max(initial=latest)
            yield time, user

    def sizes() -> Iterator[Floats]:
        return (frame["size"].to_numpy(float) for frame in table.frames(["size"]))

    return Sightings(names, table.rows, pieces, sizes if table.has("size") else None)


def _in_batches(time: Floats, user: Ints) -> Bools:
    """Mark the instants that several users share, unless the clock is so coarse that most would."""
    instants, first, place = np.unique(time, return_index=True, return_inverse=True)
    is_shared = np.bincount(place, user != user[first][place]) > 0
    gaps = np.diff(instants)
    is_fine = len(gaps) > 0 and gaps.min() < 0.1 * gaps.mean()
    return np.asarray(is_shared[place] & is_fine)
