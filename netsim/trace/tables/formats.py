"""Every kind of source, opened as unnamed columns of cells."""

import csv
import io
import json
import mailbox
import re
import unicodedata
from collections.abc import Callable, Iterator
from contextlib import closing
from email.parser import HeaderParser
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from netsim.base.files import PathLike
from netsim.errors import InputError
from netsim.trace.tables.columns import Column, joined
from netsim.trace.tables.delimited import Text, find_rows
from netsim.trace.tables.encoding import decode, read_utf8

Source = PathLike | pd.DataFrame
IsHeader = Callable[[list[str]], bool]

# Without an apostrophe before it, a cell that starts so is a formula, a comment or trimmed.
FORMULA = r"^'*[-=+@#%\s]"
_JSON = re.compile(rb'(?:\s|(?:#|//|```)[^\r\n]*)*+(\[\s*)?\{\s*"')
_MBOX = re.compile(rb"From \S* .*\d{4}.*\n[\w-]+:")
_FIRST_COMBINING = 0xCC  # in UTF-8, text of lower bytes has no combining marks
_NAMED = re.compile(r"^[^;@]*;([^;]+@[^;]+);$")
_MAIL_HEADERS = ("From", "To", "Cc", "Bcc", "Date", "Message-ID")
_IDENTIFYING = ("emailaddress", "address", "email", "mail", "id", "username", "name")


def describe(source: Source) -> str:
    """Name a source in a message."""
    return "the table" if isinstance(source, pd.DataFrame) else str(source)


def load(source: Source, is_header: IsHeader) -> list[Column]:
    """Open a source. `is_header` tells the row of headings from the titles above it."""
    label = describe(source)
    if isinstance(source, pd.DataFrame):
        return _from_frame(source, label, is_header)
    path = Path(source)
    try:
        if path.suffix.lower() in (".parquet", ".pq"):
            return _from_frame(pd.read_parquet(path.absolute()), label, is_header)
        if path.suffix.lower() in (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"):
            return _from_text(_sheet(path, is_header))
        if _is_mbox(path):
            return _from_records(list(_mail(path)), lambda row: f"{label}, message {row + 1}")
    except (OSError, pa.ArrowException) as error:
        raise InputError(f"{label}: {getattr(error, 'strerror', None) or error}") from None
    data = read_utf8(path)
    if _MBOX.match(data, endpos=1000):
        raise InputError(f"{label}: a mailbox must be a plain file; unpack it first")
    if _JSON.match(data):
        return _from_json(data.decode(), label, is_header)
    return _from_text(find_rows(label, data, is_header))


def to_arrow(column: "pd.Series[Any]") -> Any:
    """Give a DataFrame's column as a flat PyArrow array. A list becomes "ann;bo;"."""
    try:
        cells = pa.array(column, from_pandas=True)
    except (pa.ArrowException, OverflowError):  # objects of several types
        cells = None
    if cells is None or pa.types.is_nested(cells.type):
        cells = pa.array(column.map(_flat, na_action="ignore").astype("str"), from_pandas=True)
    if isinstance(cells, pa.ChunkedArray):
        cells = joined(cells)
    return cells.cast(cells.type.value_type) if pa.types.is_dictionary(cells.type) else cells


def _flat(cell: Any) -> str:
    if isinstance(cell, dict):  # a person, as mail APIs give one
        fields = {str(key).lower().replace("_", ""): value for key, value in cell.items()}
        known = (fields[key] for key in _IDENTIFYING if fields.get(key) not in (None, ""))
        return _flat(next(known, str(cell)))
    if pd.api.types.is_list_like(cell):
        # An inner list is a name and an address, as `email.utils.getaddresses` gives them.
        people = (_NAMED.sub(r"\1", _flat(each)) for each in cell)
        return "".join(f"{person};" for person in people) or ";"
    return str(int(cell) if isinstance(cell, float) and cell.is_integer() else cell)


def _from_frame(frame: pd.DataFrame, label: str, is_header: IsHeader) -> list[Column]:
    if any(frame.index.names) and not is_header([str(name) for name in frame.columns]):
        frame = frame.reset_index(allow_duplicates=True)
    if frame.columns.empty:
        raise InputError(f"{label}: there are no columns in it")
    return [
        Column(
            str(name),
            to_arrow(cells),
            lambda row: f"{label}, row {row + 1}",
            name if isinstance(name, str) else "",
        )
        for name, cells in frame.items()
    ]


def _from_records(records: list[dict[str, Any]], place: Callable[[int], str]) -> list[Column]:
    frame = pd.DataFrame(records, dtype=object)
    return [Column(str(key), to_arrow(cells), place, str(key)) for key, cells in frame.items()]


def _from_json(text: str, label: str, is_header: IsHeader) -> list[Column]:
    """Read JSON Lines, or one array of objects. Numbers stay text, so that no id loses digits."""
    parse = json.JSONDecoder(parse_int=str, parse_float=str).decode
    lines = {
        number: line
        for number, line in enumerate(re.split(r"\r\n?|\n", text))
        if line.strip() and not line.startswith(("#", "//", "```"))
    }
    first = min(lines)
    if is_array := lines[first].lstrip().startswith("[") or lines[first].strip() == "{":
        lines = {first: "\n".join(lines.values())}
    records = []
    for number, line in lines.items():
        try:
            records.append(parse(line))
        except json.JSONDecodeError as error:
            raise InputError(
                f"{label}, line {number + error.lineno}: not JSON: {error.msg}"
            ) from None
    numbers = list(lines)
    if len(records) == 1 and isinstance(only := records[0], dict) and not is_header(list(only)):
        lists = [value for value in only.values() if isinstance(value, list)]
        if len(lists) == 1 and lists[0] and isinstance(lists[0][0], dict):
            records, is_array = lists, True  # an API's answer, such as {"value": [...]}
    if is_array and isinstance(records[0], list):
        records = records[0]

    def place(row: int) -> str:
        return f"{label}, row {row + 1}" if is_array else f"{label}, line {numbers[row] + 1}"

    for row, record in enumerate(records):
        if not isinstance(record, dict):
            raise InputError(f'{place(row)}: not an object such as {{"sender": "ann"}}')
    return _from_records(records, place)


def _is_mbox(path: Path) -> bool:
    if not path.is_file():  # a pipe can be read only once
        return False
    with path.open("rb") as file:
        return _MBOX.match(file.read(1000)) is not None


def _mail(path: Path) -> Iterator[dict[str, str]]:
    with closing(mailbox.mbox(path, create=False)) as box:
        for key in box.iterkeys():
            with box.get_file(key) as file:
                lines = iter(lambda: file.readline().rstrip(b"\r\n"), b"")
                message = HeaderParser().parsestr(decode(b"\n".join(lines), str(path)))
            cells = {
                name: " ".join(", ".join(message.get_all(name, [])).split())
                for name in _MAIL_HEADERS
            }
            if any(cells.values()):  # or else a line of a body began with "From "
                yield cells | {"To": cells["To"] or "undisclosed-recipients:;"}


def _sheet(path: Path, is_header: IsHeader) -> Text:
    """Give the workbook's one sheet that has the table, as the text that it would be saved as."""
    from python_calamine import CalamineError

    try:
        frames = pd.read_excel(
            path.absolute(), None, header=None, dtype=object, na_filter=False, engine="calamine"
        )
    except CalamineError as error:
        raise InputError(f"{path}: not a workbook that can be read: {error}") from None
    sheets, texts = {name: frame.to_numpy().tolist() for name, frame in frames.items()}, {}
    for name, rows in sheets.items():
        saved = io.StringIO()
        csv.writer(saved).writerows(map(_flat, row) for row in rows)
        if rows:
            texts[name] = saved.getvalue().encode()
    headed = [
        name for name in texts if any(is_header([*map(_flat, row)]) for row in sheets[name][:200])
    ]
    if len(chosen := headed or list(texts)) > 1:
        raise InputError(f"{path}: sheets {chosen} could each be the table; keep one, or join them")
    if not chosen:
        raise InputError(f"{path}: there are no rows in it")
    return find_rows(f"{path}, sheet {chosen[0]}", texts[chosen[0]], is_header)


def _from_text(text: Text) -> list[Column]:
    columns = text.columns()
    if not text.body.isascii():
        columns = [_composed(cells) for cells in columns]
    if b"'" in text.body:
        columns = [_unguarded(cells) for cells in columns]
    header, skipped = text.header, 0
    if header is None and _starts_with_header(columns):
        header, skipped = [cells[0].as_py() for cells in columns], 1
    return [
        Column(
            f"column {position + 1}",
            cells[skipped:],
            lambda row: text.place(row + skipped),
            header[position] if header else "",
            decimal_comma=text.separator == ";",
        )
        for position, cells in enumerate(columns)
    ]


def _unguarded(cells: Any) -> Any:
    if not pc.any(pc.starts_with(cells, "'")).as_py():
        return cells
    return pc.replace_substring_regex(cells, f"^'({FORMULA[1:]})", r"\1")


def _composed(cells: Any) -> Any:
    """Spell ë one way, although macOS may write it as two characters."""
    if np.frombuffer(cells.buffers()[2] or b"", np.uint8).max(initial=0) < _FIRST_COMBINING:
        return cells
    coded = cells.dictionary_encode()
    words = [unicodedata.normalize("NFC", word) for word in coded.dictionary.to_pylist()]
    return pa.array(words, pa.string()).take(coded.indices)


def _starts_with_header(columns: list[Any]) -> bool:
    """Tell whether the first row is all words, none used again, one above a number or date."""
    top = [cells[:2].to_pylist() for cells in columns]
    if len(top[0]) < 2 or not all(re.match(r"[#%]?[^\W\d]", first) for first, _ in top):
        return False
    above = [first for first, second in top if re.fullmatch(r"[-+]?\d[-+\d.,:/ TZeAPM]*", second)]
    missing = any(re.fullmatch(r"(?i)n/?a|nan|nat|null|none|inf", word) for word in above)
    words = pa.array([first for first, _ in top])
    recurs = any(pc.any(pc.is_in(cells[1:1000], words)).as_py() for cells in columns)
    return bool(above) and not missing and not recurs
