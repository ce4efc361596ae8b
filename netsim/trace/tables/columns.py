"""One column of a table, read as names or numbers, with errors that say where the cell is."""

import math
import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any, NoReturn, Self

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from netsim.base.arrays import Bools, Floats
from netsim.base.units import SECONDS_IN
from netsim.errors import InputError

LARGEST = 1e30  # time or rate: far past any real one, and safe from overflow in any unit

_STRINGS: Any = pd.StringDtype(na_value=np.nan)

# The two ways to write a number: (decimal mark, marks between thousands).
_STYLES = ((".", ", '\u00a0\u202f"), (",", ". '\u00a0\u202f"))

_UNIT = rf"(\d+(?:\.\d+)?)? *(?<![^\W\d_])({'|'.join(SECONDS_IN)}|m)(?![^\W\d_])"


@dataclass(frozen=True)
class Column:
    """Cells as they were found, in a PyArrow array. `place(row)` names the file and the line.

    `decimal_comma` says that the file's separator suggests a locale in which 1.234 is a thousand.
    `rivals` are the other columns whose headings fit `name`, best first.
    """

    name: str
    cells: Any
    place: Callable[[int], str]
    heading: str = ""
    decimal_comma: bool = False
    rivals: tuple["Column", ...] = ()

    def __len__(self) -> int:
        return len(self.cells)

    def head(self, rows: int = 1) -> Self:
        """Give the first cells alone, to try on them what would be slow on all."""
        return replace(self, cells=self.cells[:rows])

    def fail(self, row: int, problem: str) -> NoReturn:
        """Raise `InputError` about one cell: "FILE, line N: NAME 'CELL' PROBLEM"."""
        cell = self.cells[row].as_py()
        if cell is None or cell == "":
            raise InputError(f"{self.place(row)}: {self.name} is empty; fill it in")
        raise InputError(f"{self.place(row)}: {self.name} {str(cell)[:60]!r} {problem}")

    def reject(self, bad: Bools, problem: str) -> None:
        """Raise `InputError` about the first row marked `bad`, if there is one."""
        if bad.any():
            self.fail(int(bad.argmax()), problem)

    def text(self) -> Any:
        """Give the cells as a PyArrow array of strings. A missing one is ""."""
        cells = self.cells
        if pa.types.is_floating(
            cells.type
        ):  # whole numbers, which a gap made pandas read as floats
            with suppress(pa.ArrowInvalid):
                cells = cells.cast(pa.int64())
        text = cells if cells.type == pa.large_string() else cells.cast(pa.large_string())
        return pc.fill_null(text, "") if text.null_count else text

    def matches(self, pattern: str) -> Bools:
        """Tell for each cell whether a regular expression is found in it."""
        return np.asarray(pc.match_substring_regex(self.text(), pattern))

    def names(self, *, allow_empty: bool = False) -> "pd.Series[str]":
        """Read the cells as text: 007 is not 7, and NA is a name."""
        text = self.text()
        if not allow_empty:
            self.reject(np.asarray(pc.equal(text, "")), "is empty")
        return pd.Series(as_strings(text), name=self.name)

    def numbers(self, low: float = -math.inf, high: float = math.inf) -> Floats:
        """Read the cells as finite numbers from `low` to `high`, in either decimal style."""
        values = self._plain_numbers()
        if values is None:
            values = self._styled_numbers()
        self.reject(~np.isfinite(values), "is not a finite number")
        self.reject(values < low, f"must be at least {low:g}")
        self.reject(values > high, f"must be at most {high:g}")
        return values

    def rates(self) -> Floats:
        """Read the cells as rates per second, from whichever unit the heading gives."""
        return self.numbers(0, LARGEST) / (self.time_unit() or 1)

    def time_unit(self) -> float | None:
        """Give the seconds in the heading's unit: its last word, or else the first in brackets.

        >>> Column("rate", [], str, "rate (per 10 min, mean)").time_unit()
        600.0
        """
        heading = self.heading.casefold().strip()[-200:]
        found = re.search(f"{_UNIT}$", heading) or re.search(rf"[(\[][^)\]]*?{_UNIT}", heading)
        if not found:
            return None
        if found[2] in SECONDS_IN and (multiple := float(found[1] or 1)):
            return multiple * SECONDS_IN[found[2]]
        raise InputError(
            f"{self.place(0)}: {self.name} has an unclear unit in its heading; write min or months"
        )

    def _plain_numbers(self) -> Floats | None:
        if self.decimal_comma and self.matches(_number(*_STYLES[1])).all():
            return None
        try:
            return np.array(self.cells.cast(pa.float64(), safe=False))
        except (pa.ArrowInvalid, pa.ArrowNotImplementedError):
            return None

    def _styled_numbers(self) -> Floats:
        fits = [self.matches(_number(*style)) for style in _STYLES]
        if not any(fit.all() for fit in fits):
            self.reject(~(fits[0] | fits[1]), "is not a number")
            self.reject(~max(fits, key=np.sum), "has another decimal mark than the other rows")
        if all(fit.all() for fit in fits):
            self.reject(
                self.matches("[.,]"),
                "may have a decimal mark or a thousands separator; "
                "save numbers without separators, or with a fourth decimal",
            )
        mark, separators = _STYLES[0 if fits[0].all() else 1]
        bare = pc.replace_substring_regex(self.text(), f"[{separators}]", "")
        return np.array(pc.replace_substring(bare, mark, ".").cast(pa.float64()))


def as_strings(text: Any) -> Any:
    """Give a PyArrow array of strings as pandas' own, without a copy."""
    return _STRINGS.__from_arrow__(text)


def joined(chunks: Any) -> Any:
    """Give a chunked PyArrow array as one array, which PyArrow would copy even if it is one."""
    return chunks.chunk(0) if chunks.num_chunks == 1 else chunks.combine_chunks()


def may_hold(text: Any, marks: str) -> str:
    """Give those of `marks` that may be in an array of strings, by a quick look at its bytes."""
    held = bytes(text.buffers()[2] or b"")
    return "".join(mark for mark in marks if mark.encode() in held)


def _number(mark: str, separators: str) -> str:
    whole = rf"(\d+|[1-9]\d{{0,2}}([{separators}]\d{{3}})+)"
    return rf"^[-+]?({whole}([{mark}]\d*)?|[{mark}]\d+)([eE][-+]?\d+)?$"
