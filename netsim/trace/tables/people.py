"""Who a cell names: one spelling for each person, and one entry for each recipient in a list."""

import re
from collections import Counter
from collections.abc import Callable, Collection, Sequence
from email.utils import parseaddr
from functools import partial
from string import ascii_letters, ascii_lowercase, digits
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from netsim.base.arrays import Bools, Ints
from netsim.trace.tables.columns import Column, may_hold

ADDRESS = re.compile(r"[^\s@]@[^\s@]")
_BRACKETED = [
    re.compile(rf"\{left}([^\{left}\{right}]+@[^\{left}\{right}]+)\{right}")
    for left, right in ("<>", "[]", "()")
]
_WRAPPED = re.compile(r"""(-?\d+)[.,]0{1,2}|'([^']+)'|"([^"]+)\"""")  # as 7.0 and 'ann' are
_SCHEME = re.compile(r"(?i)^(mailto|smtp):")
_EMPTY_GROUP = re.compile(r"(?i)[<\"]?(undisclosed|unlisted)[- ]recipients\W*")
_GROUP_OR_COMMENT = re.compile(r".*:|\(.*\)")
# Lists as Python, NumPy, PostgreSQL and PowerShell print them.
_BRACKETS = r"^(?:frozenset\(\{|[\[{(])(.*?)(?:\}\)|[\]})])$"
_SURELY_LIST = (
    r"""^(frozenset\(\{|[\[{(])['"].*['"],?[\]})]+$|^[\[{]([\d ]*|[^\[{]*[@,][^\[{]*)[\]}]$"""
)
_SPOILT = {
    r"^\s*\d[.,]\d{1,5}E\+\d\d$": "was rounded by a spreadsheet; format the column as text",
    r"^#(N/A|REF!|NAME\?|VALUE!)$": "is a spreadsheet's error; mend the cell",
    r"^System\.\S+[\]}]$": "is a type's name; export again, with the list joined by semicolons",
    r"""^\s*\{?['"]\w+['"]: """: "is a record; keep only its address or id",
}
_INVISIBLE = str.maketrans("\xa0\u202f", "  ", "\u200b\u200e\u200f\ufeff")  # from pasted text
_MISSING = {"NA", "N/A", "n/a", "NaN", "nan", "NULL", "null", "None", "-"}
_IN_ADDRESSES = f"{ascii_lowercase}{digits}_-.+@".encode()
_IN_IDS, _IN_WORDS = (f"{ascii_letters}_-.{more}".encode() for more in (digits, " "))


class People(NamedTuple):
    """Each person named in some columns: the row, and the person's place in `names`.

    `displayed` pairs each display name with the address that it stood before.
    """

    rows: Ints
    codes: Ints
    names: list[str]
    displayed: set[tuple[str, str]]

    def cells(self) -> Any:
        """Give each entry's name, in a PyArrow array."""
        return pa.array(self.names, pa.large_string()).take(self.codes)


def are_plain(column: Column) -> bool:
    """Tell from its bytes, ten times faster than by parsing, that each cell is one name as it is.

    >>> [are_plain(Column("to", pa.array([cell]), str)) for cell in ("a@x.org", "A@x.org", "7.0")]
    [True, False, False]
    """
    text = column.text()
    bounds = np.frombuffer(text.buffers()[1], np.int64, len(text) + 1, 8 * text.offset)
    if not np.diff(bounds).all():
        return False
    held, bounds = text.buffers()[2][bounds[0] : bounds[-1]].to_pybytes(), bounds - bounds[0]
    if b"@" in held:
        signs = np.flatnonzero(np.frombuffer(held, np.uint8) == ord("@"))
        has_one = len(signs) == len(text) and (bounds[:-1] < signs) & (signs < bounds[1:] - 1)
        return bool(np.all(has_one)) and not held.translate(None, _IN_ADDRESSES)
    if held.translate(None, _IN_WORDS if b" " in held else _IN_IDS):
        return False
    edges = [
        (pc.starts_with, " "),
        (pc.ends_with, " "),
        (pc.ends_with, ".0"),
        (pc.ends_with, ".00"),
    ]
    return b"recipients" not in held.lower() and not any(
        mark.encode() in held and pc.any(has(text, mark)).as_py() for has, mark in edges
    )


def read_person(column: Column) -> People:
    """Read cells that each name one person.

    >>> read_person(Column("sender", pa.array(["Ann <Ann@X.org>", "ann@x.org", "2.0"]), str)).names
    ['ann@x.org', '2']
    """
    people = _identified(column, np.arange(len(column)), _unbracketed(column.text()), _meant)
    counts = np.bincount(people.rows, minlength=len(column))
    column.reject(counts == 0, "names nobody")
    column.reject(counts > 1, "has several addresses; keep one")
    return people


def read_recipients(
    columns: Sequence[Column], senders: Sequence[str], shown: Collection[str] = ()
) -> People:
    """Read cells that list people, such as To, Cc and Bcc. Each person counts once in a row.

    Semicolons separate people. So do commas, unless they belong to names such as "Lee, Ann", of
    which `senders` and the display names `shown` for them are the evidence.

    >>> cells = pa.array(['"Roe, Bob" <bob@x.org>, cy@x.org', "di; 7"])
    >>> people = read_recipients([Column("receiver", cells, str)], [])
    >>> people.rows.tolist(), people.cells().to_pylist()
    ([0, 0, 1, 1], ['bob@x.org', 'cy@x.org', 'di', '7'])
    """
    known, is_mail = set(senders), bool(senders) and all(map(ADDRESS.search, senders))
    if not is_mail:  # mail may have no recipient on record
        blank = np.all([np.asarray(pc.equal(column.text(), "")) for column in columns], axis=0)
        columns[0].reject(blank, "is empty")

    def meant(entry: str, is_copy: bool) -> list[str]:
        names = _meant(entry)
        if len(names) != 1 or (name := names[0]) in known or ADDRESS.search(name):
            return names
        # NA is a name, but R and others also write it for a blank.
        if (is_mail or is_copy) and (name in _MISSING or _GROUP_OR_COMMENT.fullmatch(name)):
            return []
        listed = re.split(r" *\| *|(?<=\d) +(?=\d)", name)
        return names if known.isdisjoint(listed) else list(filter(None, listed))

    parts = [
        _identified(column, *_split(column, senders, shown), partial(meant, is_copy=position > 0))
        for position, column in enumerate(columns)
    ]
    names = pd.Index([name for part in parts for name in part.names], dtype=object).unique()
    rows = np.concatenate([part.rows for part in parts])
    codes = np.concatenate([names.get_indexer(pd.Index(p.names))[p.codes] for p in parts])
    if (rows[1:] <= rows[:-1]).any():
        first = np.sort(np.unique(rows * len(names) + codes, return_index=True)[1])
        first = first[rows[first].argsort(kind="stable")]
        rows, codes = rows[first], codes[first]
    return People(rows, codes, names.tolist(), set().union(*(part.displayed for part in parts)))


def unified(*sides: People) -> list[People]:
    """Give "Ann Lee" the address that she has elsewhere, if the log shows only one."""
    pairs = set().union(*(side.displayed for side in sides))
    uses = Counter(name for name, _ in pairs)
    address = {name: found for name, found in pairs if uses[name] == 1}
    return [side._replace(names=[address.get(name, name) for name in side.names]) for side in sides]


def addresses_in(cell: str) -> list[str]:
    """Give the people in a cell that lists addresses or ids."""
    return [name for entry in cell.split(";") for name in _meant(entry)]


def known_spelling(name: str, known: Collection[str]) -> str:
    """Give a name as `read_log` spells it, if only that spelling is `known`.

    >>> known_spelling("Ann <Ann@X.org>", ["ann@x.org"])
    'ann@x.org'
    """
    meant = [] if name in known else _meant(name)
    return meant[0] if len(meant) == 1 and meant[0] in known else name


def _identified(
    column: Column, rows: Ints, entries: Any, parse: Callable[[str], list[str]]
) -> People:
    """Parse each distinct spelling once, since a large log repeats few."""
    coded = entries.dictionary_encode()
    spellings, indices = coded.dictionary.to_pylist(), np.asarray(coded.indices)
    for pattern, problem in _SPOILT.items():
        if (spoilt := _flags(coded, pattern)).any():
            column.fail(rows[spoilt][0], problem)
    places: dict[str, int] = {}
    meant, displayed = [], set()
    for spelling in spellings:
        names = parse(spelling)
        meant.append([places.setdefault(name, len(places)) for name in names])
        shown, bracket, _ = spelling.partition("<")
        if bracket and len(names) == 1 and "@" not in shown:
            displayed.add((shown.strip(" \t\r\n'\""), names[0]))
    if all(len(people) == 1 for people in meant):
        return People(rows, np.ravel(meant).astype(np.int64).take(indices), list(places), displayed)
    lists = pa.array(meant, pa.large_list(pa.int64())).take(indices)
    rows = rows[np.asarray(lists.value_parent_indices())]
    return People(rows, np.asarray(lists.flatten()), list(places), displayed)


def _meant(entry: str) -> list[str]:
    """Give the addresses in an entry, in lower case, or else the entry as a name."""
    entry = entry if entry.isascii() else entry.translate(_INVISIBLE)
    entry = entry.strip().strip(";").removesuffix(",").strip()
    if not ADDRESS.search(entry):
        if not entry or _EMPTY_GROUP.fullmatch(entry):
            return []
        if entry.lower().startswith("/o="):  # an Exchange address, whose case varies
            return [entry.lower()]
        wrapped = _WRAPPED.fullmatch(entry)
        return [wrapped[wrapped.lastindex or 0] if wrapped else entry]
    found = next(filter(None, (pattern.findall(entry) for pattern in _BRACKETED)), None)
    if found is None:
        bare = re.sub(r"\(.*\)|^[^@]*:", "", entry)  # a comment, or the name of a group
        found = re.findall(r"[^\s,;|]+@[^\s,;|]+", bare) if bare.count("@") > 1 else [bare]
    return [_address(each) for each in found]


def _address(text: str) -> str:
    text = _SCHEME.sub("", text.strip(" '\""))
    return (parseaddr(text)[1] or text if '"' in text else text).lower()


def _unbracketed(text: Any) -> Any:
    """Write printed lists with semicolons. "[ann]" is one only if all its column's cells are."""
    marks = (*held, "frozenset") if (held := may_hold(text, "[{(")) else ()
    if not any(pc.any(pc.starts_with(text, mark)).as_py() for mark in marks):
        return text
    printed = pc.match_substring_regex(text, _SURELY_LIST)
    if not pc.any(printed).as_py():
        return text
    if pc.all(pc.match_substring_regex(text, f"^$|{_BRACKETS}")).as_py():
        printed = pc.not_equal(text, "")
    bare = pc.replace_substring_regex(text, _BRACKETS, r"\1")
    cut = pc.replace_substring_regex(bare, r"""'\s+'|['"], ?['"]|^['"]|['"],?$""", ";")
    quoted = pc.match_substring_regex(bare, r"""^['"].*['"],?$""")
    return pc.if_else(printed, pc.if_else(quoted, cut, bare), text)


def _split(column: Column, senders: Sequence[str], shown: Collection[str]) -> tuple[Ints, Any]:
    """Cut cells into entries, and give the row of each.

    `email.utils.getaddresses` takes half a minute on a million lists, and knows no plain names.
    """
    text = _unbracketed(column.text())
    if "status" in column.heading.lower():  # Exchange writes "ann@x.org##Receive, Deliver"
        text = pc.replace_substring_regex(text, "##[^;]*", "")
    if not (marks := may_hold(text, ",;\n")):
        return np.arange(len(text)), text
    for mark in marks.replace(";", ""):
        text = pc.replace_substring(text, mark, f"{mark};")
    lists = pc.split_pattern(text, ";")
    rows, pieces = np.asarray(lists.value_parent_indices()), lists.flatten()
    joined = _inner_commas(column, rows, pieces.dictionary_encode(), senders, shown)
    if not joined.any():
        return rows, pieces
    starts = np.flatnonzero(np.r_[True, ~joined])
    entries = pc.binary_join(
        pa.LargeListArray.from_arrays(starts, pieces), pa.scalar("", text.type)
    )
    return rows[starts[:-1]], entries


def _inner_commas(
    column: Column, rows: Ints, pieces: Any, senders: Sequence[str], shown: Collection[str]
) -> Bools:
    """Tell for each piece whether the comma that ends it is part of a name."""
    comma, address = _flags(pieces, ",$"), _flags(pieces, ADDRESS.pattern)
    unclosed: Bools = _flags(pieces, r"\([^)]*,$") & np.r_[rows[1:] == rows[:-1], False]
    unclosed |= _in_quotes(rows, pieces)
    plain = comma & ~address
    if not (plain & ~unclosed).any():
        return unclosed
    # A run of plain pieces is a display name if it leads to an address in brackets.
    index = np.arange(len(rows))
    end = np.minimum.accumulate(np.where(plain, len(rows), index)[::-1])[::-1]
    displayed = plain & _flags(pieces, r"[<\[(].*@|@.*\([^)]*$")[end]
    plain &= ~address[end] & ~_flags(pieces, r"^\s*$")[end]
    with_semicolon = np.asarray(pc.match_substring(column.text(), ";"))[rows]
    if len(bare := np.flatnonzero(displayed & ~unclosed & ~with_semicolon)):
        alone = ~displayed & ~unclosed & ~address & ~np.roll(displayed | unclosed, 1)
        elsewhere = pieces.dictionary.take(pd.unique(np.asarray(pieces.indices)[alone]))
        people = {*senders, *shown, *pc.utf8_trim(elsewhere, ", ").to_pylist()}
        signs = _signs_of_two(pieces, bare, people)
        _ask(column, rows[bare], signs == 1)
        displayed[bare[signs == 2]] = False
    if any("," in name for name in senders):
        known = pa.array(senders, pa.large_string())
        is_sender = pc.is_in(pc.utf8_trim(pieces.dictionary, ", "), known).take(pieces.indices)
        listed = plain & ((end > index + 1) | np.asarray(is_sender)) & ~with_semicolon
        _ask(column, rows, listed & ~np.asarray(pc.is_in(column.text(), known))[rows])
        return np.asarray(unclosed | displayed | plain)
    _ask(column, rows, _lone_pairs(pieces, plain & ~with_semicolon, comma, senders))
    return np.asarray(unclosed | displayed | plain & with_semicolon)


def _signs_of_two(pieces: Any, places: Ints, known: Collection[str]) -> Ints:
    """Count the signs that "bo, Cy <cy@x.org>" is two people, where "Lee, Ann <a@x.org>" is one.

    They are that bo is known from elsewhere, and that the words are not shaped as a surname and a
    first name. Neither counts if the whole is known, or the address holds the supposed surname.
    """
    codes, words = np.asarray(pieces.indices, np.int64), pieces.dictionary.to_pylist()
    which, pairs = pd.factorize(codes[places] * len(words) + codes[places + 1])

    def signs(first: str, rest: str) -> int:
        first, second = first.strip(", "), re.split(r"[<\[(,]", rest)[0].strip()
        if not first or f"{first}, {second}" in known:
            return 0
        mailbox = rest.partition(second)[2] if second else rest
        if first.split()[-1].lower() in mailbox.lower().partition("@")[0]:
            return 0
        is_login = first.islower() and " " not in first
        return (first in known) + (is_login or not second or (" " in first and " " in second))

    found = [signs(words[one], words[two]) for one, two in np.c_[divmod(pairs, len(words))]]
    return np.array(found, np.int64)[which]


def _in_quotes(rows: Ints, pieces: Any) -> Bools:
    """Tell for each piece whether it ends inside quotes that close later in its row."""
    odd = _flags(pieces, r'^[^"]*"([^"]*"[^"]*")*[^"]*$')
    odd &= (np.bincount(rows[odd], minlength=rows[-1] + 1) % 2 == 0)[rows]
    return np.asarray(np.logical_xor.accumulate(odd))


def _lone_pairs(pieces: Any, plain: Bools, comma: Bools, senders: Sequence[str]) -> Bools:
    """Find "Lee, Ann" where neither Lee nor Ann is known from anywhere else."""
    first = plain & _flags(pieces, r"^\p{Lu}\S*,$") & ~np.roll(comma, 1) & ~np.roll(comma, -1)
    first &= np.roll(_flags(pieces, r"^ \p{Lu}"), -1)
    if not first.any():
        return first
    words = pc.utf8_trim(pieces.dictionary, ", ")
    elsewhere = words.take(np.unique(np.asarray(pieces.indices)[~first & ~np.roll(first, 1)]))
    known = pc.is_in(words, pa.array([*senders, *elsewhere.to_pylist()], words.type))
    unknown = ~np.asarray(known)[np.asarray(pieces.indices)]
    return np.asarray(first & unknown & np.roll(unknown, -1))


def _ask(column: Column, rows: Ints, doubtful: Bools) -> None:
    if doubtful.any():
        problem = 'may be one name or several; end each name with a semicolon, as in "Lee, Ann;"'
        column.fail(rows[doubtful][0], problem)


def _flags(coded: Any, pattern: str) -> Bools:
    found = np.asarray(pc.match_substring_regex(coded.dictionary, pattern))
    if not found.any():
        return np.zeros(len(coded), bool)
    return np.asarray(found.take(np.asarray(coded.indices)), bool)
