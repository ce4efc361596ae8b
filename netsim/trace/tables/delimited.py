"""Delimited text as people save it: find the separator and the first row, and split the cells.

`csv.Sniffer` is no substitute: it fails on a title, on runs of spaces and on decimal commas.
"""

import csv
import io
import re
from collections import Counter, deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import islice, pairwise
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from netsim.errors import InputError
from netsim.trace.tables.columns import joined, may_hold

MAX_COLUMNS = 1000
HEAD_LINES = 200  # the header, or the first row, is looked for in these

_BLOCK = 2**24
_SEPARATORS = "\t;,| "
_COMMENT = re.compile(r"\s*[#%]+(\s|$)|```\w*$")  # or the fence around pasted text


@dataclass(frozen=True)
class Text:
    """A file's rows: `body` starts at the first of them, which is on line `first_line`."""

    label: str
    body: bytes
    first_line: int
    separator: str
    header: list[str] | None
    width: int

    def columns(self) -> list[Any]:
        """Split the rows into one PyArrow array of strings per column, without the empty rows."""
        if not self.body or self.body.isspace():
            return [pa.array([], pa.string())] * self.width
        try:
            table = self._parse(self.body)
        except pa.ArrowInvalid:
            table = self._parse(self._evened())
        if b'"' in self.body and any(
            may_hold(part, "\r\n") for cells in table.columns for part in cells.chunks
        ):
            deque(self._rows(strict=True), maxlen=0)  # an open quote would swallow rows unnoticed
        columns = [_trimmed(joined(column)) for column in table.columns]
        filled = pc.not_equal(columns[0], "")
        if pc.all(filled).as_py():
            return columns
        for column in columns[1:]:
            filled = pc.or_(filled, pc.not_equal(column, ""))
        return [column.filter(filled) for column in columns]

    def place(self, row: int) -> str:
        """Name the file and the line of a row. Only errors need it, so it may be slow."""
        line, _ = next(islice(self._rows(), row, None), (self.first_line, None))
        return f"{self.label}, line {line}"

    def _parse(self, body: bytes) -> Any:
        names = [str(position) for position in range(self.width)]
        quoted = b'"' in body
        return pyarrow.csv.read_csv(
            pa.BufferReader(body),
            pyarrow.csv.ReadOptions(
                column_names=names, block_size=_BLOCK, use_threads=len(body) > _BLOCK
            ),
            pyarrow.csv.ParseOptions(delimiter=self.separator, newlines_in_values=quoted),
            pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string())),
        )

    def _evened(self) -> bytes:
        """Write the rows again, all of one width, or name the line that has too many cells."""
        even = io.StringIO()
        writer = csv.writer(even, delimiter=self.separator, quoting=csv.QUOTE_ALL)
        for line, cells in self._rows(strict=True):
            if any(cell.strip() for cell in cells[self.width :]):
                raise InputError(
                    f"{self.label}, line {line}: {len(cells)} cells where {self.width} were "
                    f"expected; put quotes around a cell that contains {self.separator!r}"
                )
            writer.writerow((cells + [""] * self.width)[: self.width])
        return even.getvalue().encode() or b"\n"

    def _rows(self, strict: bool = False) -> Iterator[tuple[int, list[str]]]:
        lines = io.StringIO(self.body.decode(), newline="")
        reader = csv.reader(lines, delimiter=self.separator, strict=strict)
        line = self.first_line
        try:
            for cells in reader:
                if any(cell.strip() for cell in cells):
                    yield line, cells
                line = self.first_line + reader.line_num
        except csv.Error as error:
            raise InputError(f"{self.label}, line {line}: {error}; is a quote left open?") from None


def _trimmed(cells: Any) -> Any:
    text = np.frombuffer(cells.buffers()[2] or b"", np.int8)  # in which all but ASCII is negative
    return pc.utf8_trim_whitespace(cells) if text.min(initial=127) <= ord(" ") else cells


def find_rows(label: str, data: bytes, is_header: Callable[[list[str]], bool]) -> Text:
    """Find where a text's rows begin. Whatever stands above a header is a title."""
    lines = [found[0] for found in islice(re.finditer(rb"[^\r\n]*(\r\n?|\n)", data), HEAD_LINES)]
    head = [line.decode().strip("\r\n") for line in lines]
    start, separator, header = _find_header(head, is_header) or _first_row(label, head)
    width = len(header or _split(head[start], separator))
    if width > MAX_COLUMNS:
        raise InputError(f"{label}: over {MAX_COLUMNS:,} columns; keep only those that are needed")
    start += header is not None
    body = _tidy(data[sum(map(len, lines[:start])) :], separator)
    return Text(label, body, start + 1, separator, header, width)


def _find_header(
    head: list[str], is_header: Callable[[list[str]], bool]
) -> tuple[int, str, list[str]] | None:
    """Find the line that names the columns. A title may use the same words, but fits no rows."""
    rows = _filled(head)
    found = []
    for number, written in enumerate(head):
        line = written.removeprefix("#Fields:")  # as Exchange and other servers write it
        if not is_header(re.split("[\t;,|]", line) + line.split()):
            continue
        below = next((row for at, row in rows.items() if at > number), line)
        for separator in _SEPARATORS:
            if not is_header(cells := _split(line.lstrip("#%"), separator)):
                continue
            above = (_split(row, separator) for at, row in rows.items() if at < number)
            if any(len(row) == len(cells) and all(row) and not is_header(row) for row in above):
                continue  # those are no title, and must not be dropped
            fits = len(_split(below, separator)) == len(cells)
            if fits or number in rows:
                found.append((not fits, number not in rows, number, separator, cells))
    return min(found, key=lambda each: each[:3])[2:] if found else None


def _first_row(label: str, head: list[str]) -> tuple[int, str, None]:
    if not (rows := _filled(head)):
        raise InputError(f"{label}: there are no rows in it")
    for separator in _SEPARATORS:
        widths = {number: len(_split(line, separator)) for number, line in rows.items()}
        width, count = Counter(widths.values()).most_common(1)[0]
        if width > 1 and count >= len(rows) / 2:
            start = min(at for at in rows if widths[at] == width or rows[at][0] not in "#%")
            if widths[start] != width:
                raise InputError(
                    f"{label}, line {start + 1}: {widths[start]} cells where the rows below have "
                    f"{width}; if it is a title, remove it or start it with '# '"
                )
            return start, separator, None
    return min(rows), ",", None


def _filled(head: list[str]) -> dict[int, str]:
    return {
        number: line
        for number, line in enumerate(head)
        if line.strip(_SEPARATORS + '"') and not _COMMENT.match(line)
    }


def _split(line: str, separator: str) -> list[str]:
    if separator == " ":
        line = line.replace("\t", " ").strip()
    cells = csv.reader([line[: csv.field_size_limit()]], delimiter=separator, skipinitialspace=True)
    found = [cell.strip() for cell in next(cells)]
    # White space that is always beside another separator only pads it.
    for mark in ";,|" if separator.isspace() else "":
        if all(left.endswith(mark) or right.startswith(mark) for left, right in pairwise(found)):
            return [line.strip()]
    return found


def _tidy(body: bytes, separator: str) -> bytes:
    """Blank the comments and drop the padding, keeping every line where it is."""
    if b"#" in body or b"%" in body:
        body = re.sub(rb"(?m)^[#%]+([ \t][^\r\n]*)?(?=[\r\n])", b"", body)
    body = body.rstrip().removesuffix(b"```") if body[-9:].rstrip().endswith(b"\n```") else body
    if separator == " ":
        body = body.replace(b"\t", b" ").lstrip(b" ")
        for padded, bare in ((b"  ", b" "), (b"\n ", b"\n"), (b" \n", b"\n"), (b" \r", b"\r")):
            while padded in body:
                body = body.replace(padded, bare)
    elif b'"' in body:
        body = re.sub(f'{re.escape(separator)}  *"(?!")'.encode(), f'{separator}"'.encode(), body)
    return body
