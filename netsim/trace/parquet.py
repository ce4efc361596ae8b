"""Parquet files, written and read a piece at a time."""

import shutil
import tempfile
import weakref
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import chain
from os import stat_result
from os.path import samestat
from pathlib import Path
from typing import IO, Any

import pandas as pd
import pyarrow as pa

from netsim.errors import InputError
from netsim.trace.store import PIECE_ROWS


def write(path: Path, frames: Iterator[pd.DataFrame]) -> None:
    """Write one frame or more, with like columns, as one table."""
    import pyarrow.parquet as pq  # a twentieth of a small run's time, which may save nothing

    tables = (pa.Table.from_pandas(frame, preserve_index=False, nthreads=1) for frame in frames)
    first = next(tables)
    repetitive = [field.name for field in first.schema if not _is_varied(field)]
    with pq.ParquetWriter(
        path,
        first.schema,
        use_dictionary=repetitive,
        write_statistics=False,
        write_page_checksum=True,
    ) as writer:
        for table in chain([first], tables):
            if len(table):
                writer.write_table(table)


def _is_varied(field: Any) -> bool:
    return field.name in ("id", "time", "sent", "arrived", "left", "delivered")


class ParquetTable:
    """A table on disk. The file stays open, so a later save in its place cannot change it.

    `categories` gives the names that each column of names may hold.
    """

    def __init__(
        self,
        path: Path,
        columns: Sequence[str] | None = None,
        categories: Mapping[str, pd.Index] | None = None,
    ) -> None:
        self._path, self._categories = path, categories or {}
        with self._explained():
            self._open(path)
            _OPEN[self] = path.resolve(), path.stat()
            self.rows: int = self._file.metadata.num_rows
            self._columns = list(columns or self._file.schema_arrow.names)
            if missing := set(self._columns) - set(self._file.schema_arrow.names):
                raise KeyError(min(missing))

    def _open(self, source: Path | IO[bytes]) -> None:
        import pyarrow.parquet as pq

        names = list(self._categories)
        self._file = pq.ParquetFile(source, read_dictionary=names, page_checksum_verification=True)

    def _move_to_copy(self, scratch: Path) -> None:
        copy = tempfile.TemporaryFile(dir=scratch)  # noqa: SIM115
        weakref.finalize(self, copy.close)
        with _OPEN.pop(self)[0].open("rb") as file:
            shutil.copyfileobj(file, copy)
        self._file.close()
        self._open(copy)

    def has(self, column: str) -> bool:
        return column in self._file.schema_arrow.names

    def frames(self, columns: Sequence[str] | None = None) -> Iterator[pd.DataFrame]:
        """Read the table, or some of its columns, as one frame or more."""
        with self._explained():
            if not self.rows:
                yield self._frame(self._file.schema_arrow.empty_table())
            for group in range(self._file.num_row_groups):
                for batch in self._file.iter_batches(PIECE_ROWS, [group], columns or self._columns):
                    yield self._frame(pa.Table.from_batches([batch]))

    def _frame(self, table: Any) -> pd.DataFrame:
        # Without the stored pandas metadata, which could name types to import.
        frame: pd.DataFrame = table.to_pandas(ignore_metadata=True, use_threads=False)
        if "reply_to" in frame and self._categories:
            frame["reply_to"] = table["reply_to"].to_pandas(types_mapper=_NULLABLE.get)
        for column in self._categories.keys() & set(frame):
            known = frame[column].astype("category").cat.set_categories(self._categories[column])
            if known.count() < frame[column].count():
                raise ValueError(f"{column} has a name that the run does not list")
            frame[column] = known
        return frame

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except FileNotFoundError:
            raise InputError(f"{self._path}: missing, so the folder is incomplete") from None
        except (pa.ArrowException, OSError, KeyError, ValueError) as error:
            raise InputError(f"{self._path}: damaged: {error}") from None


def release(folder: Path) -> None:
    """Close the files in `folder`, which Windows cannot otherwise replace. Their tables go on."""
    folder = folder.resolve()
    for table, (path, status) in list(_OPEN.items()):
        if path.is_relative_to(folder) and path.exists() and samestat(path.stat(), status):
            table._move_to_copy(folder.parent)


_OPEN: weakref.WeakKeyDictionary[ParquetTable, tuple[Path, stat_result]] = (
    weakref.WeakKeyDictionary()
)
_NULLABLE = {pa.int64(): pd.Int64Dtype()}
