"""Write Cassandra's `.pomdp` format, for pomdp-solve, SARSOP and others to check."""

import re
from collections.abc import Iterator

import numpy as np
from scipy import sparse

from netsim.base.files import OutputKind, PathLike
from netsim.solvers.pomdp.model import POMDP

_MARK = "# written by netsim"
POMDP_FILE = OutputKind("a model from netsim")
_NAME = re.compile(r"[A-Za-z][A-Za-z0-9_-]*")
_RESERVED = re.compile(
    "discount|values|states|actions|observations|T|O|R|uniform|identity|reward|cost|start|include"
    "|exclude|reset",
    re.IGNORECASE,
)


def write_pomdp(model: POMDP, path: PathLike, *, overwrite: bool = False) -> None:
    """Write `model` so that every number reads back to the same bits.

    Where the format forbids a name, that set is numbered and its names go in comments. Any file
    but an earlier model from netsim is replaced only with `overwrite`.
    """
    with (
        POMDP_FILE.writing(path, overwrite) as draft,
        draft.open("w", encoding="ascii", newline="\n") as file,
    ):
        file.writelines(f"{line}\n" for line in _lines(model))


def _number(value: float) -> str:
    return np.format_float_positional(value + 0.0, trim="0")  # the format's grammar has no exponent


def _lines(model: POMDP) -> Iterator[str]:
    yield _MARK
    yield f"discount: {_number(model.discount)}"
    yield "values: reward"
    labels = []
    for kind in ("states", "actions", "observations"):
        names = getattr(model, kind)
        if all(_NAME.fullmatch(name) and not _RESERVED.fullmatch(name) for name in names):
            yield f"{kind}: {' '.join(names)}"
            labels.append(names)
        else:
            yield f"{kind}: {len(names)}"
            yield from (f"# {at}: {name!a}" for at, name in enumerate(names) if name != str(at))
            labels.append(range(len(names)))
    states, actions, observations = labels
    yield f"start: {' '.join(map(_number, model.start))}"
    signals = sparse.coo_array(model.emissions.reshape(-1, len(observations)))
    for keyword, table, last in [("T", model.moves.tocoo(), states), ("O", signals, observations)]:
        yield ""
        for row, to, chance in zip(table.row.tolist(), table.col.tolist(), table.data, strict=True):
            a, s = divmod(row, len(states))
            yield f"{keyword}: {actions[a]} : {states[s]} : {last[to]} {_number(chance)}"
    yield ""
    for a, s in np.argwhere(model.rewards).tolist():
        yield f"R: {actions[a]} : {states[s]} : * : * {_number(model.rewards[a, s])}"
