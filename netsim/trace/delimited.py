"""Delimited text as people save it: find the separator and the first row, and split the cells."""

import bz2
import csv
import gzip
import io
import lzma
import re
import zipfile
import zlib
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import IO, Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from netsim.errors import InputError

MAX_BYTES = 2**31  # of text, once unpacked: it is held in memory
MAX_COLUMNS = 1000
HEAD_LINES = 200  # the header, or the first row, is looked for in these

_SEPARATORS = "\t;,| "
_COMMENT = re.compile(r"\s*[#%]+(\s|$)")


@dataclass(frozen=True)
class Text:
    """A file's rows: `body` starts at the first of them, which is on line `first_line`."""

    path: Path
    body: bytes
    first_line: int
    separator: str
    header: list[str] | None
    width: int

    def columns(self) -> list[Any]:
        """Split the rows into one PyArrow array of strings per column, without the empty rows."""
        if not self.body.strip():
            return [pa.array([], pa.string())] * self.width
        try:
            table = self._parse(self.body)
        except pa.ArrowInvalid:
            table = self._parse(self._evened())
        columns = [pc.utf8_trim_whitespace(column) for column in table.columns]
        filled = pc.not_equal(columns[0], "")
        if pc.all(filled).as_py():
            return columns
        for column in columns[1:]:
            filled = pc.or_(filled, pc.not_equal(column, ""))
        return [column.filter(filled) for column in columns]

    def place(self, row: int) -> str:
        """Name the file and the line of a row. Only errors need it, so it may be slow."""
        line, _ = next(islice(self._rows(), row, None), (self.first_line, None))
        return f"{self.path}, line {line}"

    def _parse(self, body: bytes) -> Any:
        names = [str(position) for position in range(self.width)]
        quoted = b'"' in body
        table = pyarrow.csv.read_csv(
            pa.BufferReader(body),
            pyarrow.csv.ReadOptions(column_names=names, block_size=1 << 24),
            pyarrow.csv.ParseOptions(delimiter=self.separator, newlines_in_values=quoted),
            pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string())),
        )
        return table

    def _evened(self) -> bytes:
        """Write the rows again, all of one width, or name the line that has too many cells."""
        even = io.StringIO()
        writer = csv.writer(even, delimiter=self.separator, quoting=csv.QUOTE_ALL)
        for line, cells in self._rows():
            if any(cell.strip() for cell in cells[self.width :]):
                raise InputError(
                    f"{self.path}, line {line}: {len(cells)} cells where {self.width} were "
                    f"expected; put quotes around a cell that contains {self.separator!r}"
                )
            writer.writerow((cells + [""] * self.width)[: self.width])
        return even.getvalue().encode() or b"\n"

    def _rows(self) -> Iterator[tuple[int, list[str]]]:
        lines = io.StringIO(self.body.decode(), newline="")
        reader = csv.reader(lines, delimiter=self.separator)
        line = self.first_line
        try:
            for cells in reader:
                if any(cell.strip() for cell in cells):
                    yield line, cells
                line = self.first_line + reader.line_num
        except csv.Error as error:
            raise InputError(f"{self.path}, line {line}: {error}; is a quote left open?") from None


def read_text(path: Path, is_header: Callable[[list[str]], bool]) -> Text:
    """Read a file, and find where its rows begin. Whatever stands above a header is a title."""
    data = _unpack(path)
    lines = [found[0] for found in islice(re.finditer(rb"[^\r\n]*(\r\n?|\n)", data), HEAD_LINES)]
    head = [line.decode().strip("\r\n") for line in lines]
    start, separator, header = _find_header(head, is_header) or _find_rows(path, head)
    width = len(header or _split(head[start], separator))
    if width > MAX_COLUMNS:
        raise InputError(f"{path}: over {MAX_COLUMNS:,} columns; keep only those that are needed")
    start += header is not None
    body = _tidy(data[sum(map(len, lines[:start])) :], separator)
    return Text(path, body, start + 1, separator, header, width)


def _find_header(
    head: list[str], is_header: Callable[[list[str]], bool]
) -> tuple[int, str, list[str]] | None:
    for number, line in enumerate(head):
        for separator in _SEPARATORS:
            if is_header(cells := _split(line.lstrip("#%"), separator)):
                return number, separator, cells
    return None


def _find_rows(path: Path, head: list[str]) -> tuple[int, str, None]:
    rows = {
        number: line
        for number, line in enumerate(head)
        if line.strip(_SEPARATORS) and not _COMMENT.match(line)
    }
    if not rows:
        raise InputError(f"{path}: there are no rows in it")

    def agreement(separator: str) -> float:
        widths = Counter(len(_split(line, separator)) for line in rows.values())
        width, count = widths.most_common(1)[0]
        return width > 1 and count > len(rows) / 2

    return min(rows), max(_SEPARATORS, key=agreement), None


def _split(line: str, separator: str) -> list[str]:
    if separator == " ":
        line = line.replace("\t", " ").strip()
    cells = csv.reader([line[: csv.field_size_limit()]], delimiter=separator, skipinitialspace=True)
    return [cell.strip() for cell in next(cells)]


def _tidy(body: bytes, separator: str) -> bytes:
    """Blank the comments and drop the padding, keeping every line where it is."""
    if b"#" in body or b"%" in body:
        body = re.sub(rb"(?m)^[#%]+([ \t][^\r\n]*)?(?=[\r\n])", b"", body)
    if separator == " ":
        body = body.replace(b"\t", b" ").lstrip(b" ")
        for padded, bare in ((b"  ", b" "), (b"\n ", b"\n"), (b" \n", b"\n"), (b" \r", b"\r")):
            while padded in body:
                body = body.replace(padded, bare)
    elif b'"' in body:
        body = body.replace(f'{separator} "'.encode(), f'{separator}"'.encode())
    return body


def _unpack(path: Path) -> bytes:
    """Give the file's UTF-8 text, uncompressed, without a byte-order mark, ending in a newline."""
    try:
        with _open(path) as file:
            data = file.read(MAX_BYTES + 1)
        if len(data) > MAX_BYTES:
            raise InputError(f"{path}: over {MAX_BYTES >> 30} GB of text; save it as Parquet")
        data.decode()
    except UnicodeDecodeError:
        data = b"\0"
    except (OSError, EOFError, zlib.error, lzma.LZMAError, zipfile.BadZipFile) as error:
        raise InputError(f"{path}: {getattr(error, 'strerror', None) or error}") from None
    if b"\0" in data:
        raise InputError(f'{path}: not UTF-8 text; save it as "CSV UTF-8" or as Parquet')
    data = data.removeprefix(b"\xef\xbb\xbf")
    return data if data.endswith(b"\n") else data + b"\n"


def _open(path: Path) -> IO[bytes] | io.BufferedIOBase:
    match path.suffix.lower():
        case ".gz":
            return gzip.open(path)
        case ".bz2":
            return bz2.open(path)
        case ".xz":
            return lzma.open(path)
        case ".zip":
            with zipfile.ZipFile(path) as archive:
                files = [name for name in archive.namelist() if not re.search("^__MACOSX|/$", name)]
                if len(files) != 1:
                    raise InputError(f"{path}: holds {len(files)} files; unpack the one to read")
                return archive.open(files[0])
    return path.open("rb")
