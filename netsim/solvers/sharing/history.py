"""A sender's past packets and their outcomes, read from a table."""

import numpy as np

from netsim.base.arrays import Floats, Ints
from netsim.errors import InputError, unknown
from netsim.solvers.sharing.model import SharingModel
from netsim.solvers.sharing.partner import OUTCOMES, UNTRACED, Leaks, Share
from netsim.trace.tables import Source, read_table
from netsim.trace.tables.columns import Column
from netsim.trace.tables.times import read_times

MAX_EPOCH = 1e9
_COLUMNS = {
    "recipient": ["partner", "receiver", "name", "who", "user"],
    "outcome": ["result", "status", "observation"],
    "time": ["timestamp", "date", "datetime", "when"],
    "epoch": [],
    "document": [],
}


def read_history(
    source: Source, model: SharingModel, dayfirst: bool | None
) -> tuple[list[str], list[list[Share]], Leaks]:
    """Give the recipients' names, each one's shares and the untraced leaks: a row a packet.

    Recipients that the model leaves unnamed take the names in the table, if they are all alike.
    Times matter, and are read, only if a recipient can change.
    """
    table = read_table(source, _COLUMNS, optional=["time", "epoch", "document"])
    outcomes = table["outcome"].names().str.strip().str.lower()
    is_known = outcomes.isin([*OUTCOMES, UNTRACED]).to_numpy()
    table["outcome"].reject(~is_known, "must be alarm, quiet or pending, or untraced")
    codes, spellings = table["recipient"].names().factorize()
    names, positions = _identify(table["recipient"], np.asarray(codes), list(spellings), model)
    epochs = _epochs(table, model, dayfirst) if model.changes else np.zeros(len(codes))
    shares: list[list[Share]] = [[] for _ in names]
    rows = epochs.astype(int).tolist(), np.take(positions, codes).tolist(), outcomes.tolist()
    for epoch, at, outcome in zip(*rows, strict=True):
        shares[at].append(Share(epoch, names[at], outcome))
    untraced = np.flatnonzero(outcomes == UNTRACED)
    packets: dict[tuple[str, ...], dict[int, int]] = {}
    for row, packet in zip(untraced, _packets(table, untraced), strict=True):
        holders = packets.setdefault(packet, {})
        holders[rows[1][row]] = rows[0][row]
    leaks: dict[tuple[int, ...], list[int]] = {}
    for holders in packets.values():
        leaks.setdefault(tuple(sorted(holders)), []).append(max(holders.values()))
    return names, shares, leaks


def _packets(table: dict[str, Column], rows: Ints) -> list[tuple[str, ...]]:
    """Label rows alike if they are copies of one packet: by document, or else by epoch or time."""
    columns = [name for name in ("document", "epoch", "time") if name in table and len(rows)]
    # A label that split in two would make each holder the only one, with all of the blame.
    texts = (table[name].names(allow_empty=True).str.normalize("NFKC") for name in columns)
    labels = [text.str.replace(r"\s+", " ", regex=True).to_numpy() for text in texts]
    known = list(zip(columns, labels, strict=True))
    return [
        next(((name, cells[row]) for name, cells in known if cells[row]), (str(row),))
        for row in rows
    ]


def _identify(
    column: Column, codes: Ints, spellings: list[str], model: SharingModel
) -> tuple[list[str], list[int]]:
    entries = [(block, name) for block, names in model.roster() for name in names]
    names = [name for _, name in entries]
    known = {
        alias: at for at, (block, name) in enumerate(entries) for alias in (name, *block.members)
    }
    used = set(spellings)
    free = [at for at, (b, name) in enumerate(entries) if not (b.name or b.names or name in used)]
    alike = len({entries[at][0].model_copy(update={"count": None}) for at in free}) <= 1
    folded, unnamed = {alias.casefold(): alias for alias in known}, iter(free)
    for code, name in enumerate(spellings):
        if name in known:
            continue
        twin, at = folded.setdefault(name.casefold(), name), next(unnamed, None)
        if twin == name and alike and at is not None:
            names[at], known[name] = name, at
            continue
        if twin != name:
            problem = f"{name!r} differs from {twin!r} only in letter case; spell them alike"
        elif not alike:
            problem = f"cannot tell which of the model's recipients {name!r} is; give them names"
        elif free:
            problem = (
                f"{name!r} is one recipient more than the model has; "
                f"raise its count by {len(used - known.keys())}"
            )
        else:
            problem = unknown("recipient", name, known)
        raise InputError(f"{column.place(int(np.argmax(codes == code)))}: {problem}")
    return names, [known[name] for name in spellings]


def _epochs(table: dict[str, Column], model: SharingModel, dayfirst: bool | None) -> Floats:
    if "epoch" in table:
        epochs = table["epoch"].numbers(low=0, high=MAX_EPOCH)
        table["epoch"].reject(epochs % 1 > 0, "must be a whole number")
        return epochs
    if "time" not in table or model.period is None:
        raise InputError(
            "recipients change, so the history needs a column epoch, or a column time together "
            'with the length of an epoch in the model, such as period = "1 day"'
        )
    column = table["time"]
    epochs = read_times(column, dayfirst) / model.period
    column.reject(epochs > MAX_EPOCH, "is too many periods after the first")
    is_bare = column.matches(r"^\d+$").all() and not column.time_unit()
    if epochs.any() and is_bare and column.numbers().max() < model.period:
        column.fail(0, 'may count epochs or seconds; head the column "epoch" or "time (s)"')
    # The nearest, since a daily packet may go out a little earlier than the first one did.
    return np.floor(epochs + 0.5)
