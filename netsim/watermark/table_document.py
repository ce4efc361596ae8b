"""A table as a document in a ledger: CSV, Parquet or a DataFrame."""

import hashlib
import io
import json
from collections.abc import Mapping, Sequence
from dataclasses import replace
from decimal import Decimal, InvalidOperation
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from netsim.base.arrays import Ints
from netsim.errors import InputError, unknown
from netsim.watermark.detection import (
    ABSENT,
    Detection,
    as_transplanted,
    joined,
    ranked,
    sifted,
    tail,
)
from netsim.watermark.documents import Document, Entry
from netsim.watermark.embedding import EMBEDDING_LEVEL
from netsim.watermark.keys import Key
from netsim.watermark.table_cells import PARQUET, Cells, combined, folded, read_cells
from netsim.watermark.table_files import TEXT, Edits, ParquetFile, TextFile, edited_frame
from netsim.watermark.table_marks import MAX_DECIMALS, ColumnChange, RowBits, detect_with_key
from netsim.watermark.table_matching import Evidence, Original, carried, scores

MAX_CHANGED = 64  # columns: a row has this many keyed bits
MIN_DISTINCT_ROWS = 200
_IDENTIFYING = 0.9  # the share of distinct cells in a column that identifies rows
_ARRAYS = ("values", "hashes", "identities")


class TableDocument(Document):
    """Rows in any order. `change` gives the columns that may move, and the most that each may."""

    kind, options = "table", ("change",)

    def __init__(
        self, source: Any, *, leak: bool = False, change: Mapping[str, Any] | None = None
    ) -> None:
        if not isinstance(source, Path | pd.DataFrame):
            raise InputError("a Series is marked as a table; convert it with to_frame()")
        self._source: Any = source
        self._columns: list[Cells] = []
        self.strengths = {}
        if leak:
            return  # its header is told by the ledger's headings, so it is read when traced
        if not (isinstance(change, Mapping) and 0 < len(change) <= MAX_CHANGED):
            raise InputError(
                f"say which columns may change, {MAX_CHANGED} at most, and by how much: "
                '--change price=0.01, or in Python change={"price": 0.01}'
            )
        if isinstance(source, Path) and source.suffix.lower() not in (*TEXT, *PARQUET):
            raise InputError("a table is marked as CSV or Parquet; save it as one")
        self._columns = read_cells(source, [str(name) for name in change])
        limits = {self._find(str(name)): most for name, most in change.items()}
        if len(limits) < len(change):
            raise InputError("a column is named twice; give each one limit")
        self._changes = {
            at: _change(position, self._columns[at], limits[at])
            for position, at in enumerate(sorted(limits))
        }

    def _find(self, name: str) -> int:
        headings = [cells.heading for cells in self._columns]
        found = [at for at, heading in enumerate(headings) if heading == name]
        found = found or [at for at, each in enumerate(headings) if folded(each) == folded(name)]
        if len(found) > 1:
            raise InputError(f"{len(found)} columns are called {name!r}; rename all but one")
        if not found:
            raise InputError(
                unknown("column", name, headings) if any(headings) else f"no header names {name!r}"
            )
        return found[0]

    @cached_property
    def _unchanged(self) -> list[Cells]:
        return [cells for at, cells in enumerate(self._columns) if at not in self._changes]

    @cached_property
    def _identifier(self) -> Cells | None:
        """The unchanged column that tells rows apart, and is least likely to be rounded."""
        usable = [each for each in self._unchanged if each.variety >= _IDENTIFYING * len(each.text)]
        return min(
            usable, key=lambda each: ((each.values % 1 > 0).any(), -each.variety), default=None
        )

    @cached_property
    def _original(self) -> Original:
        changed, count = [self._columns[at] for at in self._changes], len(self._columns[0].text)
        everything = [cells.hashes for cells in self._columns]
        return Original(
            [cells.heading for cells in (*changed, *self._unchanged)],
            [float(each.units * each.unit) for each in self._changes.values()],
            np.array([cells.values for cells in changed]),
            np.array([cells.hashes for cells in self._unchanged], np.uint64).reshape(-1, count),
            self._identifier.hashes if self._identifier else combined(everything, count),
        )

    @cached_property
    def digest(self) -> bytes:
        digest = hashlib.sha256(b"table")
        for part in self.parts().values():
            digest.update(part)
        return digest.digest()

    def parts(self) -> dict[str, bytes]:
        original = self._original
        parts = {"columns": json.dumps([original.headings, original.most]).encode()}
        for name in _ARRAYS:
            np.save(content := io.BytesIO(), getattr(original, name))
            parts[name] = content.getvalue()
        return parts

    def copy(self, key: Key, recipient: str) -> pd.DataFrame:
        if isinstance(self._source, Path):
            raise InputError("to mark a table's file, use embed_file")
        return edited_frame(self._source, self._edits(key, recipient))

    def encoded(self, key: Key, recipient: str, suffix: str, *, tied: bool) -> bytes:
        if suffix.lower() not in self._file.suffixes:
            raise InputError(
                f"a table's copy keeps its format; end its name in {self._source.suffix}"
            )
        if not (tied or self._identifier):
            raise InputError("no unchanged column tells its rows apart; add one, or use a ledger")
        return self._file.edited(self._edits(key, recipient))

    @cached_property
    def _file(self) -> ParquetFile | TextFile:
        if self._source.suffix.lower() in PARQUET:
            return ParquetFile(self._source)
        return TextFile(self._source, {at: self._columns[at] for at in self._changes})

    def _edits(self, key: Key, recipient: str) -> Edits:
        original, edits, evidence = self._original, {}, []
        usable = len(pd.unique(original.identities[~np.isnan(original.values).all(axis=0)]))
        if usable < MIN_DISTINCT_ROWS:
            raise InputError(
                f"a mark needs {MIN_DISTINCT_ROWS} distinct rows with a number to change, "
                f"and this table has {usable}"
            )
        rows = RowBits(key, original.identities)
        self.strengths[recipient] = 1
        for at, change in self._changes.items():
            cells, unit = self._columns[at], change.unit
            steps = change.steps(cells.changeable, rows, recipient, self.digest)
            moved = np.flatnonzero(steps)
            texts = zip(cells.text.take(moved).to_pylist(), steps[moved].tolist(), strict=True)
            new = [cells.style.moved(text, step * unit) for text, step in texts]
            edits[cells.heading] = dict(zip(moved.tolist(), new, strict=True))
            marked = cells.values + steps * float(unit)
            evidence.append(original.evidence(change.position, np.arange(len(steps)), marked))
        found = scores([each for each in evidence if each], key, [recipient], self.digest)
        if tail(found)[0] > EMBEDDING_LEVEL:
            raise InputError(
                "a mark could not be detected here: the numbers vary too little for such a change, "
                "or are mostly 0; allow a smaller one, or name a column with more distinct values"
            )
        return edits

    def trace(
        self, key: Key, names: Sequence[str], entries: Sequence[Entry], *, quick: bool
    ) -> Detection:
        tables = [(e, json.loads(e.part("columns"))) for e in entries if e.kind == self.kind]
        headings = [heading for _, (known, _) in tables for heading in known]
        leak = self._columns or read_cells(self._source, headings)
        if not len(leak[0].text):
            raise InputError("there are no rows in it")
        blind, sighting = detect_with_key(leak, key, names)
        sightings = []  # for each document whose rows the leak has, the ways to match them
        originals = {}
        for entry, (known, most) in tables:
            original = Original(known, most, *(np.load(io.BytesIO(entry.part(n))) for n in _ARRAYS))
            if ways := [*original.alignments(leak), *original.at_sighting(sighting)]:
                sightings.append((entry, ways))
                originals[entry.name] = original
        tries = sum(bool(evidence) for _, ways in sightings for _, evidence in ways)
        results = [_examined(*each, key, names, tries, len(leak[0].text)) for each in sightings]
        shown = sorted(filter(None, results), key=lambda each: -each.matches[0].score)
        if marked := [each for each in shown if each.is_marked]:
            fits = {
                name: each.explained(leak, originals.values()) for name, each in originals.items()
            }
            return joined([_if_best(each, fits) for each in marked])
        leads = set(blind.found()) - {
            m.recipient for e in shown for m in e.matches if m.score > ABSENT
        }
        for (entry, ways), result in zip(sightings, results, strict=True):
            has_other_numbers = result is None and blind.is_marked and not shown
            if any(is_keyed for is_keyed, _ in ways) and (
                has_other_numbers or leads & entry.strengths.keys()
            ):
                return replace(as_transplanted(blind), document=entry.name)
        if shown and not blind.found():
            closest = min(shown, key=lambda each: each.altered)
            return replace(closest, is_marked=blind.is_marked)
        return replace(blind, document=shown[0].document if shown else None)


def _if_best(result: Detection, fits: Mapping[Any, Ints]) -> Detection:
    """A mark counts only if no other table explains the same rows of a leak, and more."""
    own = fits[result.document]
    is_outdone = any(np.sum(fit > own) > 10 * np.sum(fit < own) for fit in fits.values())
    return as_transplanted(result) if is_outdone else result


def _examined(
    entry: Entry,
    ways: list[tuple[bool, list[Evidence]]],
    key: Key,
    names: Sequence[str],
    tries: int,
    length: int,
) -> Detection | None:
    """Test a document's recipients in each way of matching rows, if a leak has its numbers."""
    own = [at for at, name in enumerate(names) if name in entry.strengths]
    best, top, chosen = np.zeros(len(names)), -1.0, []
    for is_keyed, evidence in ways:
        if evidence:
            found = scores(evidence, key, [names[at] for at in own], entry.digest)
            best[own], strongest = np.maximum(best[own], found), found.max(initial=0)
            if strongest > top and (is_keyed or strongest > ABSENT):
                top, chosen = strongest, evidence
    if not chosen:
        return None
    result = Detection(
        ranked(names, best, tries),
        is_marked=False,
        confirmed=True,
        document=entry.name,
        altered=any(each.unchanged < length for each in chosen),
        digest=entry.digest if any(each.has_moved for each in chosen) else b"",
    )
    return sifted(result, partial(carried, chosen, key, entry.digest))


def _change(position: int, cells: Cells, most: Any) -> ColumnChange:
    try:
        limit = Decimal(str(most))
        is_valid = Decimal(1).scaleb(-MAX_DECIMALS) <= limit <= 10**12
    except InvalidOperation:
        is_valid = False
    if not is_valid:
        raise InputError(
            f"the most that {cells.heading!r} may change must be a number from 1e-{MAX_DECIMALS} "
            f"to 1e12, such as 0.01, not {most!r}"
        )
    if np.isnan(cells.values).all():
        raise InputError(f"{cells.heading!r} holds no numbers; name a column that does")
    change = ColumnChange.within(position, limit)
    written, value = cells.example
    if change.decimals > cells.decimals:
        raise InputError(
            f"the last digit of {cells.heading!r} is worth {Decimal(1).scaleb(-cells.decimals):f}, "
            f"where {written!r} is {value:.15g}; allow at least that much, or name another column"
        )
    if limit >= 1 and cells.may_be_thousands:
        raise InputError(
            f"the comma of {written!r} in {cells.heading!r} may be a decimal mark or a thousands "
            "separator; save numbers without separators, or with a fourth decimal"
        )
    return change
