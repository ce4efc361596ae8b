"""Message logs, rate tables, and a mix operator's separate logs of sends and deliveries."""

import logging
import re
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from netsim.base.arrays import Bools, Floats, Ints
from netsim.base.wording import counted, duration
from netsim.errors import InputError
from netsim.trace.tables import Source, Wanted, headings, read_table
from netsim.trace.tables.columns import LARGEST, Column, as_strings
from netsim.trace.tables.formats import describe
from netsim.trace.tables.identity import are_numbers, identifying
from netsim.trace.tables.layout import infer_layout
from netsim.trace.tables.people import are_plain, read_person, read_recipients, unified
from netsim.trace.tables.times import read_times, with_dates
from netsim.trace.tables.zones import ZONE

MAX_COPIES = 10**8  # messages that a column of counts may stand for: they are held in memory

_WHOLE = r"^(\d{1,3}|[1-9]\d{0,2}([.,]\d{3})+)$"  # bytes are whole, so 2,048 is thousands

_PAIR = {"sender": headings.SENDER, "receiver": headings.RECEIVER}

_log = logging.getLogger(__name__)


class _Entries(NamedTuple):
    """Each person named in some columns: the row, and the name in a PyArrow array."""

    rows: Ints
    names: Any

    def take(self, places: Ints) -> Any:
        is_all = len(places) == len(self.rows) and (np.diff(places) == 1).all()
        return self.names if is_all else self.names.take(places)


def read_log(
    source: Source, *, columns: Sequence[str] | None = None, dayfirst: bool | None = None
) -> pd.DataFrame:
    """Read one message per row: `time` in seconds from the earliest, `sender` and `receiver`.

    A row with several recipients, in To, Cc or Bcc, gives a message to each. Rows are sorted by
    time, and equal times keep their order. `columns` names the source's columns in order, and
    `dayfirst` says whether 01/02/2024 is in February. Each is needed only where the source leaves
    it open. What was understood goes to the logger "netsim", at level INFO.

    >>> read_log(pd.DataFrame({"From": ["007", "7"], "To": ["NA", "007; bo"], "Time": [90, 30]}))
       time sender receiver
    0   0.0      7      007
    1   0.0      7       bo
    2  60.0    007       NA
    """
    extra = headings.COPIED | {"message id": headings.MESSAGE_ID}
    table = _read_timed(source, _PAIR, extra, headings.SENT + headings.DELIVERED, columns)
    listing = [table[name] for name in ("receiver", *headings.COPIED) if name in table]
    senders, receivers = _people(table["sender"], listing)
    times = read_times(table["time"], dayfirst, table.get("time zone"))
    entries = _in_order(source, table, receivers, times, senders)
    rows = receivers.rows[entries]
    return pd.DataFrame(
        {
            "time": times[rows] - times[rows[0]],
            "sender": as_strings(senders.take(rows)),
            "receiver": as_strings(receivers.take(entries)),
        },
        copy=False,
    )


def read_rates(source: Source) -> pd.DataFrame:
    """Read one pair per row: `sender`, `receiver`, and `rate` in messages per second.

    >>> read_rates(pd.DataFrame({"from": ["ann"], "to": ["bo"], "rate (per hour)": [90]}))
      sender receiver   rate
    0    ann       bo  0.025
    """
    table = read_table(source, _PAIR | {"rate": ["messages per"]})
    _require_rows(source, table["rate"])
    people = ("sender", "receiver")
    written = pd.DataFrame({name: table[name].names() for name in people})
    merged = pd.DataFrame({name: as_strings(read_person(table[name]).cells()) for name in people})
    # Other settings refer to these names, so they stay as written unless someone has two.
    rates = merged if merged.stack().nunique() < written.stack().nunique() else written
    table["receiver"].reject(
        rates.duplicated().to_numpy(), "already has a rate from this sender; keep one row per pair"
    )
    return rates.assign(rate=table["rate"].rates())


def read_sightings(
    sends: Source,
    deliveries: Source,
    *,
    columns: Sequence[str] | None = None,
    dayfirst: bool | None = None,
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Read who sent when, and who received when, as `time` and `user` on one clock.

    Time 0 is the earliest row of either log. A log with a column of sizes also gives `size`. The
    settings are those of `read_log`.

    >>> sends, deliveries = read_sightings(
    ...     pd.DataFrame({"time": [100], "sender": ["ann"]}),
    ...     pd.DataFrame({"time": [160], "receiver": ["bo"]}),
    ... )
    >>> deliveries
       time user
    0  60.0   bo
    """
    sender, receiver = ({"user": side + headings.USER} for side in _PAIR.values())
    size = {"size": headings.SIZE}
    first = _read_timed(sends, sender, size, headings.SENT, columns)
    second = _read_timed(deliveries, receiver, size | headings.COPIED, headings.DELIVERED, columns)
    if (first["time"].time_unit() or 1) != (second["time"].time_unit() or 1):
        second["time"].fail(0, "is in another unit than the sends; use one unit in both logs")
    zones = [table["time zone"] for table in (first, second) if "time zone" in table]
    if len(zones) == 1:
        zones[0].fail(0, "has no counterpart in the other log; give both a time zone, or neither")
    times = read_times(
        _stacked(first["time"], second["time"]), dayfirst, _stacked(*zones) if zones else None
    )
    sent, delivered = np.split(times, [len(first["time"])])
    listing = [second[name] for name in ("user", *headings.COPIED) if name in second]
    senders, receivers = _people(first["user"], listing)
    return _sightings(sends, first, senders, sent), _sightings(
        deliveries, second, receivers, delivered
    )


def _people(sender: Column, listing: Sequence[Column]) -> list[_Entries]:
    sender, pairs = identifying(sender, ids=True)
    are_ids = are_numbers(sender)
    listing, more = zip(*(identifying(column, are_ids) for column in listing), strict=True)
    pairs.update(*more)
    columns = sender, *listing
    # Only in mail can a plain word, such as NA, stand for nobody.
    if len(listing) == 1 and not pairs and _are_alike(columns) and all(map(are_plain, columns)):
        return [_Entries(np.arange(len(column)), column.text()) for column in columns]
    senders = read_person(sender)
    senders.displayed.update(pairs)
    shown = {name for name, _ in senders.displayed}
    sides = unified(senders, read_recipients(listing, senders.names, shown))
    return [_Entries(side.rows, side.cells()) for side in sides]


def _are_alike(columns: Sequence[Column]) -> bool:
    return len({"@" in column.head().text()[0].as_py() for column in columns}) == 1


def _sightings(
    source: Source, table: dict[str, Column], users: _Entries, times: Floats
) -> pd.DataFrame:
    entries = _in_order(source, table, users, times)
    rows = users.rows[entries]
    size = {"size": _sizes(table["size"])[rows]} if "size" in table else {}
    names = as_strings(users.take(entries))
    return pd.DataFrame({"time": times[rows], "user": names, **size}, copy=False)


def _sizes(column: Column) -> Floats:
    is_text = not pa.types.is_floating(column.cells.type)
    if is_text and not re.search("(?i)[kmg]i?b", column.heading) and column.matches(_WHOLE).all():
        column = replace(column, cells=pc.replace_substring_regex(column.text(), "[.,]", ""))
    return column.numbers(0, LARGEST)


def _read_timed(
    source: Source,
    people: Wanted,
    extra: Wanted,
    time: Sequence[str],
    columns: Sequence[str] | None,
) -> dict[str, Column]:
    table = read_table(
        source,
        {**people, "time": (*headings.TIME, *time), **extra, **headings.QUALIFIERS},
        optional=[*extra, *headings.QUALIFIERS],
        columns=columns,
        layout=lambda found: infer_layout(found, list(people)),
    )
    _require_rows(source, table["time"])
    if "zone" in table and table["zone"].head().matches(ZONE)[0]:
        table.setdefault("time zone", table["zone"])
    if "utc" in table["time"].heading.lower():
        table.pop("time zone", None)
    if "date" in table:
        table["time"] = with_dates(table["time"], table["date"])
    if "count" in table and columns is None and "copies" not in table:
        _ask_about(table["count"])
    return table


def _ask_about(counts: Column) -> None:
    if counts.matches(r"^\d+([.,]0+)?$").all():
        counts.reject(
            ~counts.matches(r"^1([.,]0+)?$"),
            'may stand for that many messages. If so, name its column "copies", and if not, '
            '"other": in the header, or with columns = [...]',
        )


def _in_order(
    source: Source,
    table: dict[str, Column],
    people: _Entries,
    times: Floats,
    senders: _Entries | None = None,
) -> Ints:
    """Give the entry in `people` of each message, by time, and say what the log amounts to."""
    entries = times[people.rows].argsort(kind="stable")
    if senders and "message id" in table:
        entries = entries[~_is_repeat(table["message id"], senders, people, entries)]
    repeats = len(people.rows) - len(entries)
    if "copies" in table:
        copies = table["copies"].numbers(0, MAX_COPIES)
        table["copies"].reject(copies % 1 > 0, "must be a whole number")
        if copies[people.rows].sum() > MAX_COPIES:
            raise InputError(f"{describe(source)}: stands for over {MAX_COPIES:,} messages")
        entries = entries.repeat(copies[people.rows[entries]].astype(np.int64))
    if not len(entries):
        raise InputError(f"{describe(source)}: there are no messages in it")
    if not _log.isEnabledFor(logging.INFO):
        return entries
    first, last = times[people.rows[entries[[0, -1]]]]
    unaddressed = int((np.bincount(people.rows, minlength=len(times)) == 0).sum())
    named = [people.names, senders.take(people.rows)] if senders else [people.names]
    _log.info(
        "Read %s: %s, %s, %s, over %s.%s%s",
        describe(source),
        counted(len(times), "row"),
        counted(len(entries), "message"),
        counted(len(pa.chunked_array(named).unique()), "user"),
        duration(last - first),
        f" Left out {counted(unaddressed, 'row')} with no recipient." * bool(unaddressed),
        f" Left out {counted(repeats, 'repeat')} of a Message-ID." * bool(repeats),
    )
    return entries


def _is_repeat(ids: Column, senders: _Entries, receivers: _Entries, entries: Ints) -> Bools:
    """Find mail that is listed again, as at each step through a server or in a second folder."""
    rows = receivers.rows[entries]
    texts = ids.text().take(rows), senders.take(rows), receivers.take(entries)
    keys = dict(enumerate(map(as_strings, texts)))
    is_mail = ids.matches("@")[rows]  # other ids need not be unique
    return np.asarray(pd.DataFrame(keys).duplicated() & is_mail)


def _require_rows(source: Source, column: Column) -> None:
    if not len(column):
        raise InputError(f"{describe(source)}: there are no rows in it")


def _stacked(top: Column, bottom: Column) -> Column:
    alike = top.cells.type == bottom.cells.type
    return replace(
        top,
        cells=pa.concat_arrays(
            [column.cells if alike else column.text() for column in (top, bottom)]
        ),
        place=lambda row: top.place(row) if row < len(top) else bottom.place(row - len(top)),
    )
