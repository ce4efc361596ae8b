"""Tables that may outgrow memory, kept as chunks of columns and read back in order."""

import shutil
import tempfile
import weakref
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from netsim.arrays import Ints
from netsim.files import PathLike

Columns = dict[str, NDArray[Any]]
PIECE_ROWS = 1 << 19


class Store:
    """Keeps chunks in memory up to a budget, and the rest in a private folder that goes with it."""

    def __init__(self, scratch: PathLike | None = None, memory: int = 300_000_000) -> None:
        self._scratch, self._room, self._files = scratch, memory, 0

    def keep(self, columns: Columns) -> Callable[[], Columns]:
        """Give a function that fetches these columns again."""
        self._room -= sum(column.nbytes for column in columns.values() if column.strides[0])
        if self._room >= 0:
            return lambda: columns
        self._files += 1
        name, rows = f"{self._files}.npz", len(next(iter(columns.values())))
        short = {
            key: column if column.strides[0] else column[:1] for key, column in columns.items()
        }
        np.savez(self._folder / name, allow_pickle=False, **short)

        def fetch() -> Columns:
            with np.load(self._folder / name) as saved:
                return {key: np.broadcast_to(saved[key], rows) for key in saved}

        return fetch

    @cached_property
    def _folder(self) -> Path:
        folder = tempfile.mkdtemp(prefix=".netsim-scratch-", dir=self._scratch)
        weakref.finalize(self, shutil.rmtree, folder, ignore_errors=True)
        return Path(folder)


class Chunk(NamedTuple):
    """Rows in no order, none of which has a time before `earliest`."""

    earliest: float
    fetch: Callable[[], Columns]


def compact(column: NDArray[Any]) -> NDArray[Any]:
    """Copy a column. One that holds a single value, as many do, then takes no room."""
    if len(column) and column[0] == column[-1] and (column == column[0]).all():
        return np.broadcast_to(column[0], len(column))
    return column.copy()


def concatenate(parts: Sequence[Columns]) -> Columns:
    """Put chunks end to end."""
    return {
        key: _joined([part[key] for part in parts if len(part[key])] or [parts[0][key]])
        for key in parts[0]
    }


def _joined(columns: list[NDArray[Any]]) -> NDArray[Any]:
    if len(columns) == 1:
        return columns[0]
    if all(not column.strides[0] and column[0] == columns[0][0] for column in columns):
        return np.broadcast_to(columns[0][0], sum(map(len, columns)))
    return np.concatenate(columns)


def take(columns: Columns, rows: Ints) -> Columns:
    """Pick rows by position."""
    return {
        key: column.take(rows) if column.strides[0] else column[: len(rows)]
        for key, column in columns.items()
    }


def in_pieces(
    chunks: Sequence[Chunk], time: str, end: float, order: Callable[[Columns], Ints]
) -> Iterator[Columns]:
    """Read the rows before `end` in order of time, holding only those that must wait their turn.

    `order` sorts one piece. Rows with equal times always come in the same piece.
    """
    chunks = sorted(chunks, key=lambda chunk: chunk.earliest)
    parts: list[Columns] = []
    rows = 0
    for chunk, following in zip(chunks, [*chunks[1:], None], strict=False):
        parts.append(chunk.fetch())
        rows += len(parts[-1][time])
        if following is None or rows >= PIECE_ROWS:
            columns = concatenate(parts)
            is_due = columns[time] < min(end, following.earliest if following else end)
            parts, rows = [take(columns, np.flatnonzero(~is_due))], 0
            if 2 * len(parts[0][time]) > len(is_due):
                columns, is_due = take(columns, np.flatnonzero(is_due)), is_due[is_due]
            yield take(columns, order(columns)[: np.count_nonzero(is_due)])
