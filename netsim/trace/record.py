"""Turning a simulation's raw record into the tables of a run."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial

import numpy as np
import pandas as pd

from netsim.base.arrays import Ints
from netsim.base.ordering import in_order
from netsim.trace.codes import DELIVERED, IN_FLIGHT, KINDS, REAL, STATUSES, WAKES
from netsim.trace.outlook import Outlook, Profile, rate_table
from netsim.trace.store import Chunk, Columns, in_pieces, take

_KINDS, _STATUSES = pd.CategoricalDtype([*KINDS]), pd.CategoricalDtype([*STATUSES])


def alphabetical(names: Sequence[str], used: Ints) -> tuple[pd.Index, Ints]:
    """Sort the names that were used, and give each one's place among them. Nobody stays -1."""
    numbers = sorted(np.flatnonzero(used[: len(names)]).tolist(), key=names.__getitem__)
    places = np.full(len(names) + 1, -1, np.int32)
    places[numbers] = np.arange(len(numbers))
    return pd.Index([names[number] for number in numbers], dtype="str"), places


@dataclass(frozen=True)
class Record:
    """The record as of `until`. It may run on past that, which the tables leave out.

    `message_chunks` has what went on the wire, and `whole_chunks` the messages that clients carried
    in some of those packets. A packet's `arrived` is when it reached a mailbox, if it did.
    """

    until: float
    names: Sequence[str]
    mixes: Sequence[str]
    message_chunks: Sequence[Chunk]
    hop_chunks: Sequence[Chunk]
    profiles: Sequence[Profile]
    gateways: Mapping[str, str] = field(default_factory=dict)
    whole_chunks: Sequence[Chunk] = ()
    outlook: Outlook = field(default_factory=Outlook)

    @cached_property
    def _census(self) -> tuple[pd.Index, Ints]:
        used = np.zeros(len(self.names) + 1, np.int8)
        for rows in self._sent([*self.message_chunks, *self.whole_chunks]):
            used[rows["sender"].astype(np.intp)] = used[rows["receiver"].astype(np.intp)] = 1
        return alphabetical(self.names, used)

    @property
    def users(self) -> pd.Index:
        return self._census[0]

    def real_rates(self, starts: Sequence[float]) -> list[dict[str, float]]:
        """Give each user's rate of real messages, from each of these times to the next.

        It is the configured rate where there is one. Else it is counted, in packets.
        """
        if not starts:
            return []
        counts = np.zeros((len(starts), len(self.names)))
        for rows in self._sent():
            is_real = rows["kind"] == REAL
            cells = rows["sender"][is_real].astype(np.intp)
            if len(starts) > 1:
                stretch = np.searchsorted(starts[1:], rows["sent"][is_real], side="right")
                cells += stretch * len(self.names)
            np.add.at(counts.ravel(), cells, 1.0)
        lengths = np.diff(np.minimum([*starts, self.until], self.until))
        configured: defaultdict[str, float] = defaultdict(float)
        for profile in self.profiles:
            if profile.sender not in self.gateways:
                configured[profile.sender] += float(profile.rates.sum())
        return [
            dict(zip(self.names, (row / (length or 1)).tolist(), strict=True)) | configured
            for row, length in zip(counts, lengths, strict=True)
        ]

    def mean_size(self) -> float:
        count, size = np.sum([(len(rows["size"]), rows["size"].sum()) for rows in self._sent()], 0)
        # Rounded, since the order of adding depends on the window.
        return float(f"{size / count:.6g}") if count else 1.0

    def _sent(self, chunks: Sequence[Chunk] | None = None) -> Iterator[Columns]:
        for chunk in chunks or self.message_chunks:
            rows = chunk.fetch()
            is_sent = rows["sent"] < self.until
            yield rows if is_sent.all() else take(rows, np.flatnonzero(is_sent))

    def messages(
        self, ordered: bool = True, needs: Sequence[str] | None = None
    ) -> Iterator[pd.DataFrame]:
        if not self.gateways:
            return self.packets(ordered)
        rest = [c._replace(fetch=partial(_without_pieces, c)) for c in self.message_chunks]
        return self._frames([*rest, *self.whole_chunks], ordered)

    def packets(
        self, ordered: bool = True, needs: Sequence[str] | None = None
    ) -> Iterator[pd.DataFrame]:
        return self._frames(self.message_chunks, ordered)

    def _frames(self, chunks: Sequence[Chunk], ordered: bool) -> Iterator[pd.DataFrame]:
        users, places = pd.CategoricalDtype(self.users), self._census[1]
        pieces = self._sent(chunks)
        if ordered:
            pieces = in_pieces(
                chunks,
                "sent",
                self.until,
                lambda rows: in_order(rows["sent"], rows["id"]),
            )
        for piece in pieces:
            status = np.where(piece["time"] < self.until, piece["status"], np.int8(IN_FLIGHT))
            reply_to = np.require(piece["reply_to"], requirements="W")
            columns = {
                "id": piece["id"],
                "sender": _named(places.take(piece["sender"]), users),
                "receiver": _named(places.take(piece["receiver"]), users),
                "kind": _named(piece["kind"], _KINDS),
                "sent": piece["sent"],
                "delivered": np.where(status == DELIVERED, piece["time"], np.nan),
                "status": _named(status, _STATUSES),
                "reply_to": pd.arrays.IntegerArray(reply_to, reply_to < 0),
                "size": piece["size"],
                "waited": piece["waited"],
            }
            yield _frame(columns)

    def hops(self) -> Iterator[pd.DataFrame]:
        mixes = pd.CategoricalDtype([*self.mixes])
        for piece in in_pieces(
            self.hop_chunks,
            "arrived",
            self.until,
            lambda rows: in_order(rows["arrived"], rows["hop"], rows["id"]),
        ):
            columns = {
                "id": piece["id"],
                "kind": _named(piece["kind"], _KINDS),
                "hop": piece["hop"].astype(np.int16),
                "mix": _named(piece["mix"], mixes),
                "arrived": piece["arrived"],
                "left": np.where(piece["left"] < self.until, piece["left"], np.nan),
            }
            yield _frame(columns)

    def rates(self) -> Iterator[pd.DataFrame]:
        yield rate_table(self.profiles)


def _without_pieces(chunk: Chunk) -> Columns:
    rows = chunk.fetch()
    is_piece = (rows["kind"] == REAL) & (rows["flags"] & WAKES > 0)
    return take(rows, np.flatnonzero(~is_piece)) if is_piece.any() else rows


def _named(codes: Ints, names: pd.CategoricalDtype) -> pd.Categorical:
    return pd.Categorical.from_codes(
        np.require(codes, requirements="W"), dtype=names, validate=False
    )


def _frame(columns: dict[str, object]) -> pd.DataFrame:
    # A column of one repeated value is read-only in the record, and users may well assign to it.
    owned = {
        key: np.require(column, requirements="W") if isinstance(column, np.ndarray) else column
        for key, column in columns.items()
    }
    return pd.DataFrame(owned, copy=False)
