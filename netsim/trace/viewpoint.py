"""The observer's reach and flaws, and what they leave of the truth."""

import re
from collections.abc import Callable, Iterable, Mapping
from numbers import Real
from typing import Any, Literal, Self

import numpy as np
from pydantic import field_validator, model_validator

from netsim.base.arrays import Bools, Floats, Ints
from netsim.base.clock import ticks
from netsim.base.files import PathLike
from netsim.base.ordering import in_order, sort_within
from netsim.base.settings import Probability, Seconds, Settings
from netsim.base.streams import Streams
from netsim.errors import InputError, require_known
from netsim.trace.codes import DELIVERED, DISCARDED, PADDING
from netsim.trace.record import Record, alphabetical
from netsim.trace.sightings import Piece, Sightings
from netsim.trace.store import Chunk, Columns, Store, compact, in_pieces, take

Random = Callable[[str], Floats]


class Observer(Settings):
    """The adversary. By default it sees every send and every delivery, at its exact time.

    It watches only `users`, if given, and only in [`start`, `end`). It misses each packet with
    chance `miss`. Its clock has a Gaussian error with deviation `jitter`, and is then rounded down
    to a multiple of `resolution`. Unless it `knows_dummies`, their rates are not among the public
    parameters.

    It follows packets through the `corrupt` mixes, and sees into corrupt gateways' mailboxes. Give
    their names, or a share of each to be drawn by the seed. It also sees packets pass on the
    `links` between mixes: "all", or a list of (from, to). See `observed.inside`.

    >>> import netsim
    >>> observer = Observer(users=["bob"], resolution=60)
    >>> sim = netsim.Simulation(netsim.ContinuousMix(mean_delay=5), observer=observer, seed=1)
    >>> sim.add_user("alice", netsim.Poisson({"bob": 1, "carol": 1}))
    >>> sim.run(until=120).observed.deliveries.drop_duplicates().values.tolist()
    [[0.0, 'bob', 1.0], [60.0, 'bob', 1.0]]
    """

    users: tuple[str, ...] | None = None
    start: Seconds = 0.0
    end: Seconds | None = None
    miss: Probability = 0.0
    jitter: Seconds = 0.0
    resolution: Seconds = 0.0
    corrupt: float | tuple[str, ...] = ()
    links: Literal["all"] | tuple[tuple[str, str], ...] = ()
    knows_dummies: bool = True

    @model_validator(mode="after")
    def _ends_after_start(self) -> Self:
        if self.end is not None and self.end <= self.start:
            raise InputError("end should be after start")
        return self

    @field_validator("corrupt", mode="before")
    @classmethod
    def _share_or_names(cls, given: Any) -> Any:
        if isinstance(given, str | bool) or (
            isinstance(given, Real) and not 0 <= float(given) <= 1
        ):
            raise InputError(f"should be a share from 0 to 1, or a list of names, not {given!r}")
        return given

    def check_mixes(self, mixes: Iterable[str]) -> None:
        """Refuse a corrupt mix that is not one of these.

        :meta private:
        """
        named = [name for name in self._named if not re.fullmatch(r"gateway\d+", name)]
        require_known("mix", named, mixes, "observer.corrupt")

    def check_links(self, edges: Mapping[str, Iterable[Any]]) -> None:
        """Refuse a watched link that is not among a layout's `edges`.

        :meta private:
        """
        if self.links and self.links != "all":
            links = [f"{source} -> {edge.target}" for source in edges for edge in edges[source]]
            require_known("link", map(" -> ".join, self.links), links, "observer.links")

    @property
    def _named(self) -> tuple[str, ...]:
        return self.corrupt if isinstance(self.corrupt, tuple) else ()

    def corrupt_among(self, nodes: Iterable[str], streams: Streams) -> tuple[str, ...]:
        """List the corrupt ones of these mixes, or gateways. A larger share adds to a smaller.

        :meta private:
        """
        names = sorted(set(nodes))
        if isinstance(self.corrupt, tuple):
            return tuple(name for name in names if name in self.corrupt)
        names.sort(key=lambda name: streams.key("corrupt", name))
        return tuple(sorted(names[: int(self.corrupt * len(names) + 0.5)]))

    def watches(self, source: str, target: str) -> bool:
        """Say whether the link between these two mixes is tapped.

        :meta private:
        """
        return self.links == "all" or (source, target) in self.links

    def behind_gateways(self, record: Record, streams: Streams) -> list[str]:
        """List the users whose gateway is corrupt.

        :meta private:
        """
        gateways = set(record.gateways.values())
        require_known("gateway", set(self._named) - {*record.mixes}, gateways, "observer.corrupt")
        corrupt = set(self.corrupt_among(gateways, streams))
        return [user for user, gateway in record.gateways.items() if gateway in corrupt]

    def notice(self, times: Floats, ids: Ints, side: str, streams: Streams) -> tuple[Floats, Bools]:
        """Give the times that the observer writes down for some packets, and whether it does.

        :meta private:
        """

        def random(purpose: str) -> Floats:
            return streams.uniform(streams.keys(np.ascontiguousarray(ids)), f"{side} {purpose}")

        times = self.read_clock(times, random)
        return times, random("miss") >= self.miss if self.miss else np.ones(len(times), bool)

    def read_clock(self, times: Floats, random: Random) -> Floats:
        """Give the times that the observer writes down. `random(purpose)` draws for each.

        :meta private:
        """
        if self.jitter:
            normal = np.sqrt(-2 * np.log(random("radius"))) * np.cos(2 * np.pi * random("angle"))
            times = times + self.jitter * normal
        if self.resolution:
            times = np.multiply(ticks(times, self.resolution), self.resolution)
        return times

    def window(self, until: float) -> tuple[float, float]:
        """Give the time that is watched, of a run that lasted `until` then.

        :meta private:
        """
        return min(self.start, until), min(self.end or until, until)

    def watch(
        self, record: Record, streams: Streams, scratch: PathLike | None
    ) -> tuple[Sightings, Sightings]:
        """Give the sends and the deliveries that are seen. They keep no hold on the record.

        :meta private:
        """
        watched = None if self.users is None else self._watched(record)
        is_exposed = np.append(np.isin(record.names, self.behind_gateways(record, streams)), False)
        start, end = self.window(record.until)
        drafts, store = Store(scratch, share=1 / 4), Store(scratch, share=1 / 4)
        chunks: dict[str, list[Chunk]] = {"sender": [], "receiver": []}
        seen = {side: np.zeros(len(record.names), np.int8) for side in chunks}
        for chunk in record.message_chunks:
            rows = chunk.fetch()
            if is_exposed.any():
                rows = _at_the_gateway(rows, is_exposed)
            for side, happened in [
                ("sender", (rows["sender"] >= 0) & (rows["sent"] < record.until)),
                ("receiver", (rows["status"] == DELIVERED) & (rows["time"] < record.until)),
            ]:
                when = rows["sent" if side == "sender" else "time"]
                time, is_seen = self.notice(when, rows["id"], side, streams)
                is_seen &= happened & (time >= start) & (time < end)
                if watched is not None:
                    is_seen &= watched[rows[side]]
                draft = {"time": time, "user": rows[side], "size": compact(rows["size"])}
                if not is_seen.all():
                    draft = take(draft, np.flatnonzero(is_seen))
                seen[side][draft["user"].astype(np.intp)] = 1
                chunks[side].append(Chunk(draft["time"].min(initial=np.inf), drafts.keep(draft)))
        sends, deliveries = (_sorted(chunks[side], record, seen[side], store) for side in chunks)
        return sends, deliveries

    def _watched(self, record: Record) -> Bools:
        users = set(self.users or ())
        require_known("user", users, record.names, "observer.users")
        return np.array([name in users for name in record.names] + [False])


def _at_the_gateway(rows: Columns, is_exposed: Bools) -> Columns:
    """Count a packet as delivered once in a corrupt gateway's mailbox, and padding never."""
    is_seen = is_exposed[rows["receiver"]]
    has_come = is_seen & (rows["arrived"] >= 0)
    status = np.where(has_come, DELIVERED, rows["status"])
    status[is_seen & (rows["kind"] == PADDING)] = DISCARDED
    return rows | {"time": np.where(has_come, rows["arrived"], rows["time"]), "status": status}


def _sorted(chunks: list[Chunk], record: Record, seen: Ints, store: Store) -> Sightings:
    names, places = alphabetical(record.names, seen)
    pieces, count = [], 0
    for piece in in_pieces(chunks, "time", np.inf, lambda rows: in_order(rows["time"])):
        if len(time := piece["time"]):
            user, size = places.take(piece["user"]), compact(piece["size"])
            if size.strides[0]:
                order = np.lexsort((size, user, time))
                user, size = user[order], size[order]
            else:
                user = sort_within(time, user)
            pieces.append(store.keep({"time": time, "user": user, "size": size}))
            count += len(time)
    return Sightings(
        names,
        count,
        lambda: (_pair(fetch()) for fetch in pieces),
        lambda: (fetch()["size"] for fetch in pieces),
    )


def _pair(columns: Columns) -> Piece:
    return columns["time"], columns["user"]
