"""Tables in and out: files and DataFrames become named, checked columns."""

import json
import re
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import replace
from functools import lru_cache
from typing import Any

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from netsim.base.files import OutputKind, PathLike, staged
from netsim.base.units import SECONDS_IN
from netsim.errors import InputError
from netsim.trace.tables.columns import Column
from netsim.trace.tables.formats import FORMULA, load, to_arrow
from netsim.trace.tables.formats import Source as Source
from netsim.trace.tables.formats import describe as describe

Wanted = Mapping[str, Sequence[str]]

_UNIT = rf"\s*[(\[].*|([ _]per)?[ _/]({'|'.join(SECONDS_IN)}|utc)$"


def read_table(
    source: Source,
    wanted: Wanted,
    *,
    optional: Collection[str] = (),
    columns: Sequence[str] | None = None,
    layout: Callable[[list[Column]], Sequence[str] | None] | None = None,
) -> dict[str, Column]:
    """Find the `wanted` columns, each given with other headings it may have, best first.

    Those in `optional` may be absent. `columns` names the source's columns in order, whatever its
    header says. With neither a header nor `columns`, `layout` may name them from their cells.

    >>> frame = pd.DataFrame({"Who": ["007", "NA"], "Rate": ["0,5", "2"]})
    >>> table = read_table(frame, {"user": ["who"], "rate": []})
    >>> table["user"].names().tolist(), table["rate"].numbers(low=0).tolist()
    (['007', 'NA'], [0.5, 2.0])
    >>> table["rate"].numbers(high=1)
    Traceback (most recent call last):
    netsim.errors.InputError: the table, row 2: rate '2' must be at most 1
    """
    required = [name for name in wanted if name not in optional]
    spellings = [set(map(_key, (name, *wanted[name]))) for name in required]

    def is_header(cells: Sequence[str]) -> bool:
        keys = {key for cell in cells for key in _keys(cell)}
        return all(keys & words for words in spellings)

    label = describe(source)
    found = load(source, is_header)
    if columns is not None:
        if len(columns) != len(found) or not is_header(columns):
            raise InputError(
                f"{label}: columns = {list(columns)} must name each of its {len(found)} columns "
                f"in order, among them {', '.join(required)}"
            )
        headings = columns
    elif is_header([column.heading for column in found]):
        headings = [column.heading for column in found]
    elif layout and not found[0].heading and (told := layout(found)):
        headings = told
    else:
        raise InputError(_no_header(label, found, wanted, required, settable=layout is not None))

    table = {}
    for name, synonyms in wanted.items():
        positions = _positions(headings, name, synonyms)
        if len(positions) > 1:
            raise InputError(
                f"{label}: {len(positions)} columns could be {name}; rename or drop one"
            )
        for position in positions:
            column = found[position]
            others = [] if columns else _fitting(headings, name, synonyms)
            table[name] = replace(
                column,
                name=name,
                heading=f"{column.heading} {headings[position]}",
                rivals=tuple(replace(found[at], name=name) for at in others if at != position),
            )
    return table


def write_csv(
    frame: pd.DataFrame, path: PathLike, kind: OutputKind | None = None, overwrite: bool = False
) -> None:
    """Write a table, all or nothing, so that spreadsheets and `read_table` both keep its text.

    Text that would run as a formula gets an apostrophe before it, which `read_table` takes off.
    With a `kind`, its rule says what may be replaced.
    """
    header = _guarded(pa.array([str(name) for name in frame.columns], pa.string()))
    columns = [_guarded(to_arrow(column)) for _, column in frame.items()]
    texts = [pc.unique(cells) for cells in (header, *columns) if _is_text(cells)]

    def holds(pattern: str) -> bool:
        return any(pc.any(pc.match_substring_regex(text, pattern)).as_py() for text in texts)

    quoting = "needed" if holds(r'[",;|\t\r\n]') else "none"
    options = pyarrow.csv.WriteOptions(include_header=False, quoting_style=quoting)
    writing = kind.writing(path, overwrite) if kind else staged(path)
    with writing as draft, draft.open("wb") as file:
        if holds("[^[:ascii:]]"):
            file.write(b"\xef\xbb\xbf")  # without it, Excel reads Zoë in a legacy encoding
        for part in ([header[i : i + 1] for i in range(len(header))], columns):
            pyarrow.csv.write_csv(pa.table(part, names=header.to_pylist()), file, options)


def _positions(headings: Sequence[str], name: str, synonyms: Sequence[str]) -> list[int]:
    """Find the columns that bear a name, or else its best synonym, in any case and spacing."""
    keys = dict(enumerate(map(_keys, headings)))
    positions: list[int] = []
    for word in map(_key, (name, *synonyms)):
        # A later synonym may break a tie, as between "To (Name)" and "To (Address)".
        positions = [at for at in positions or keys if word in keys[at]] or positions
        if len(positions) == 1:
            break
    return positions


def _fitting(headings: Sequence[str], name: str, synonyms: Sequence[str]) -> list[int]:
    keys, words = list(enumerate(map(_keys, headings))), map(_key, (name, *synonyms))
    return list(dict.fromkeys(at for word in words for at, own in keys if word in own))


@lru_cache(maxsize=4096)
def _keys(heading: str) -> tuple[str, str]:
    return _key(heading), _key(re.sub(_UNIT, "", heading[:200].strip('" ').casefold()))


@lru_cache(maxsize=4096)
def _key(heading: str) -> str:
    return re.sub(r"[\W_]+", "", heading.casefold())


def _no_header(
    label: str, found: list[Column], wanted: Wanted, required: list[str], settable: bool
) -> str:
    headings = [column.heading for column in found]
    if any(headings):
        missing = [name for name in required if not _positions(headings, name, wanted[name])]
        problem = f"no column {' or '.join(missing)} among {headings[:12]}; rename them"
    else:
        problem = f"cannot tell which column is which; add a header with {', '.join(required)}"
    example = json.dumps(required + ["other"] * min(len(found) - len(required), 9))
    setting = f", or name all {len(found)} in their order, as in columns = {example}"
    settable &= len(found) >= len(required)
    return f"{label}: {problem}{setting if settable else ''}"


def _is_text(cells: Any) -> bool:
    return cells.type in (pa.string(), pa.large_string())


def _guarded(cells: Any) -> Any:
    if _is_text(cells) and pc.any(pc.match_substring_regex(pc.unique(cells), FORMULA)).as_py():
        return pc.replace_substring_regex(cells, FORMULA, r"'\0")
    return cells
