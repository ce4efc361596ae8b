"""Cutting packets' routes at the honest mixes, and keeping the parts that the adversary sees."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from netsim.base.arrays import Bools, Floats, Ints
from netsim.base.files import PathLike
from netsim.base.streams import Streams
from netsim.network.topology import Layout
from netsim.trace.inside import COLUMNS, Holdings, Inside, MixLoad
from netsim.trace.journeys import Journeys, journeys
from netsim.trace.record import Record
from netsim.trace.store import Chunk, Columns, Store, compact, in_pieces, take
from netsim.trace.viewpoint import Observer

_MADE_IN_MIXES = ["mix-dummy", "mix-loop"]
_ENTRIES = 256


def watch_inside(
    observer: Observer,
    record: Record,
    layout: Layout,
    users: tuple[pd.Index, pd.Index],
    streams: Streams,
    scratch: PathLike | None,
) -> Inside | None:
    """Give what is seen inside, or None if nothing is held. Only these `users` are ever named."""
    mixes, edges = pd.Index(record.mixes), layout.edges
    corrupt = observer.corrupt_among(mixes, streams)
    gateways = observer.corrupt_among(record.gateways.values(), streams)
    if not (corrupt or gateways or observer.links):
        return None
    inner = [(mix, edge.target) for mix in mixes for edge in edges[mix] if edge.target in mixes]
    links = [ends for ends in inner if observer.watches(*ends)]
    is_watched = np.zeros((len(mixes), len(mixes)), bool)
    is_watched[tuple(mixes.get_indexer(pd.Index([e[k] for e in links])) for k in (0, 1))] = True
    watcher = _TrailRecorder(observer, record, ~mixes.isin(corrupt), is_watched, users, streams)
    drafts, store = Store(scratch, share=1 / 4), Store(scratch, share=1 / 4)
    chunks = []
    for piece in journeys(record.packets(), record.hops()):
        trails = watcher.seen(piece)
        chunks.append(Chunk(trails["start"].min(initial=np.inf), drafts.keep(trails)))
    pieces = [
        store.keep({key: compact(column) for key, column in piece.items()})
        for piece in in_pieces(chunks, "start", np.inf, _order)
    ]
    names = {"sender": users[0], "receiver": users[1], "from_mix": mixes, "to_mix": mixes}

    def frames() -> Iterator[pd.DataFrame]:
        for fetch in pieces:
            rows = {key: np.array(column) for key, column in fetch().items()}
            named = {key: pd.Categorical.from_codes(rows[key], names[key]) for key in names}
            yield pd.DataFrame({**rows, **named})

    held = Holdings(
        mixes=corrupt,
        gateways=gateways,
        links=links,
        honest=watcher.loads(),
        clock_error=2 * observer.jitter + observer.resolution / 2,
    )
    return Inside(held, frames)


def _order(rows: Columns) -> Ints:
    is_tied = len(np.unique(rows["start"])) < len(rows["start"])
    return np.lexsort([rows[key] for key in reversed(COLUMNS if is_tied else COLUMNS[:1])])


class _TrailRecorder:
    def __init__(
        self,
        observer: Observer,
        record: Record,
        is_honest: Bools,
        is_watched: Bools,
        users: tuple[pd.Index, pd.Index],
        streams: Streams,
    ) -> None:
        self._observer, self._streams, self._mixes = observer, streams, record.mixes
        self._is_honest, self._is_watched = is_honest, is_watched
        self._window = observer.window(record.until)
        self._numbers = [np.append(names.get_indexer(record.users), -1) for names in users]
        self._entries: tuple[Ints, Floats] = np.empty(0, np.int64), np.empty(0)
        self._totals = np.zeros((8, len(is_honest)))

    def seen(self, piece: Journeys) -> Columns:
        """Give the trails that are in view. A packet with h honest stays has h + 1 trails."""
        piece = self._with_dummy_entries(piece)
        packets, count = piece.packets, len(piece.packets)
        stays = np.bincount(piece.packet, minlength=count)
        place = np.arange(len(piece.packet)) - (stays.cumsum() - stays)[piece.packet]
        honest = np.flatnonzero(self._is_honest[piece.mix])
        per_packet = np.bincount(piece.packet[honest], minlength=count) + 1
        packet, last = np.repeat(np.arange(count), per_packet), per_packet.cumsum() - 1
        first, into = last - per_packet + 1, np.arange(len(honest)) + piece.packet[honest]

        def joined(outer: Ints, at_edge: object, inner: Ints, at_mix: object, kind: type) -> Any:
            column: NDArray[Any] = np.empty(len(packet), kind)
            column[outer], column[inner] = at_edge, at_mix
            return column

        starts, ends = partial(joined, first), partial(joined, last)
        sender, receiver = (
            numbers[packets[side].cat.codes.to_numpy()]
            for numbers, side in zip(self._numbers, ("sender", "receiver"), strict=True)
        )
        delivered, mix = packets["delivered"].to_numpy(), piece.mix[honest]
        trails: Columns = {
            "start": starts(packets["sent"], into + 1, piece.left[honest], float),
            "sender": starts(
                np.where(packets["kind"] == "ack", -1, sender), into + 1, -1, np.int32
            ),
            "from_mix": starts(-1, into + 1, mix, np.int16),
            "end": ends(delivered, into, piece.arrived[honest], float),
            "receiver": ends(np.where(np.isnan(delivered), -1, receiver), into, -1, np.int32),
            "to_mix": ends(-1, into, mix, np.int16),
            "size": packets["size"].to_numpy()[packet],
        }
        step = starts(0, into + 1, place[honest] + 1, np.int64)
        is_followed = ends(stays, into, place[honest], np.int64) > step
        keys = self._streams.keys(packets["id"].to_numpy()[packet], step)
        is_seen = self._on_watched_link(trails, keys)
        is_seen[first[packets["kind"].isin(_MADE_IN_MIXES)]] = False
        is_seen |= is_followed
        is_seen &= ~np.isnan(trails["start"])
        is_inside = (
            np.isnan(piece.left[honest])
            & (packets["status"] == "in-flight").to_numpy()[piece.packet[honest]]
        )
        stay = piece.left[honest] - piece.arrived[honest]
        self._tally(mix, place[honest], stay, is_seen[into], is_seen[into + 1], is_inside)
        return take(trails, np.flatnonzero(is_seen & self._timed(trails, keys)))

    def _with_dummy_entries(self, piece: Journeys) -> Journeys:
        """Let the dummies that a first mix discards enter as others do, or they would show."""
        sent = piece.packets["sent"].to_numpy()
        if not len(self._entries[0]):
            firsts = np.flatnonzero(np.diff(piece.packet, prepend=-1))
            firsts = firsts[piece.packets["sender"].notna().to_numpy()[piece.packet[firsts]]]
            firsts = firsts[:_ENTRIES]
            self._entries = piece.mix[firsts], piece.arrived[firsts] - sent[piece.packet[firsts]]
        dummies = np.flatnonzero(piece.packets["kind"] == "sender-dummy")
        mixes, latencies = self._entries
        if not (len(dummies) and len(mixes)):
            return piece
        keys = self._streams.keys(piece.packets["id"].to_numpy()[dummies])
        like = (self._streams.uniform(keys, "entry") * len(mixes)).astype(int)
        added: list[Any] = [dummies, mixes[like], sent[dummies] + latencies[like], np.nan]
        at = piece.packet.searchsorted(dummies)
        columns = (np.insert(old, at, new) for old, new in zip(piece[1:], added, strict=True))
        return Journeys(piece.packets, *columns)

    def _on_watched_link(self, trails: Columns, keys: NDArray[np.uint64]) -> Bools:
        source, target = trails["from_mix"], trails["to_mix"]
        is_seen: Bools = (source >= 0) & (target >= 0) & self._is_watched[source, target]
        is_seen |= (trails["sender"] >= 0) & (target >= 0)
        is_seen |= (source >= 0) & (trails["receiver"] >= 0)
        if miss := self._observer.miss:
            is_seen &= self._streams.uniform(keys, "trail miss") >= miss
        return is_seen

    def _timed(self, trails: Columns, keys: NDArray[np.uint64]) -> Bools:
        """Put the times on the observer's clock, and mark the trails within its watch."""
        for key in ("start", "end"):
            is_known = ~np.isnan(trails[key])
            trails[key][is_known] = self._observer.read_clock(
                trails[key][is_known], partial(self._draw, keys[is_known], key)
            )
        start, end = self._window
        is_within: Bools = (trails["start"] >= start) & (
            np.fmax(trails["start"], trails["end"]) < end
        )
        return is_within

    def _draw(self, keys: NDArray[np.uint64], key: str, purpose: str) -> Floats:
        return self._streams.uniform(keys, f"trail {key} {purpose}")

    def _tally(
        self, mix: Ints, place: Ints, stay: Floats, came: Bools, went: Bools, is_inside: Bools
    ) -> None:
        has_left = ~np.isnan(stay)
        terms = None, place, np.nan_to_num(stay), has_left, stay == 0, came, went, ~is_inside
        self._totals += [np.bincount(mix, term, len(self._mixes)) for term in terms]

    def loads(self) -> dict[str, MixLoad]:
        return {
            name: MixLoad(
                stay=float(f"{stay / left:.2g}"),
                depth=round(1 + place / count, 2),
                seen_in=100 * came // count / 100,
                seen_out=100 * went // ended / 100,
                prompt=bool(at_once),
            )
            for name, (count, place, stay, left, at_once, came, went, ended) in zip(
                self._mixes, self._totals.T.tolist(), strict=True
            )
            if left
        }
