"""Sorting and searching, in the forms that NumPy does fastest."""

import numpy as np

from netsim.base.arrays import Floats, Ints

_FEW = 500  # below this, the number of calls counts for more than the work in each
_CELLS = 1024


def in_order(times: Floats, *tiebreaks: Ints) -> Ints:
    """Give the positions that sort by time, and equal times by each tiebreak in turn.

    >>> in_order(np.array([2.0, 1.0, 2.0]), np.array([9, 8, 7])).tolist()
    [1, 2, 0]
    """
    if len(times) < _FEW:
        return np.lexsort((*reversed(tiebreaks), times))
    if (np.greater if tiebreaks else np.greater_equal)(times[1:], times[:-1]).all():
        return np.arange(len(times))
    rounded = times - times.min()
    rounded /= rounded.max() or 1
    rounded *= 2.0 ** min(52, 62 - len(times).bit_length())
    coarse = rounded.astype(np.int64)
    del rounded
    order = sort_in_place(coarse)
    repeats = coarse[1:] == coarse[:-1]
    if repeats.any() and (tiebreaks or (np.diff(times.take(order)) < 0).any()):
        tied = np.flatnonzero(np.append(repeats, False) | np.append(False, repeats))
        rows, follows = order.take(tied), repeats.take(tied[:-1])
        keys = [key[rows] for key in (times, *tiebreaks)]
        if telling := [key for key in keys if (follows & (key[1:] != key[:-1])).any()]:
            ranked = telling.pop().argsort()
            for key in reversed(telling):
                ranked = ranked.take(key.take(ranked).argsort(kind="stable"))
            group = np.append(0, ~follows).cumsum()
            order[tied] = rows.take(ranked.take(sort_in_place(group.take(ranked))))
    return order


def sort_in_place(keys: Ints) -> Ints:
    """Sort small 64-bit keys, and give their stable order. `argsort` takes thrice as long."""
    bits = len(keys).bit_length()
    keys <<= bits
    keys |= np.arange(len(keys))
    keys.sort()
    order = keys & ((1 << bits) - 1)
    keys >>= bits
    return order


def sort_within(times: Floats, values: Ints) -> Ints:
    """Sort the 32-bit values that share each of these sorted times.

    >>> sort_within(np.array([1.0, 1.0, 2.0]), np.array([9, 8, 7])).tolist()
    [8, 9, 7]
    """
    is_later = times[1:] != times[:-1]
    if is_later.all():
        return values
    packed = np.zeros(len(times), np.int64)
    is_later.cumsum(out=packed[1:])
    packed <<= 32
    packed |= values
    packed.sort()
    return packed.astype(np.int32)


def intervals(limits: Floats, draws: Floats, top: int = 1) -> Ints:
    """Count the sorted `limits` at or below each draw from [0, `top`].

    >>> intervals(np.array([0.25, 0.5]), np.array([0.1, 0.25, 0.9])).tolist()
    [0, 1, 2]
    """
    if len(draws) < _FEW or len(limits) > _CELLS // 4:
        return limits.searchsorted(draws, side="right")
    # A binary search mispredicts every branch, so only the cells that hold a limit get one.
    cells = np.bincount((limits * _CELLS).astype(np.intp), minlength=top * _CELLS + 1)
    counts = cells.cumsum()
    counts[cells > 0] = -1
    found = counts.take((draws * _CELLS).astype(np.intp))
    open_rows = (found < 0).nonzero()[0]
    found[open_rows] = limits.searchsorted(draws.take(open_rows), side="right")
    return found


def groups(keys: Ints) -> list[tuple[int, Ints]]:
    """Give each distinct key in order, with the positions that have it.

    >>> [(key, rows.tolist()) for key, rows in groups(np.array([7, 3, 7]))]
    [(3, [1]), (7, [0, 2])]
    """
    if not len(keys) or (keys == keys[0]).all():
        return [(key, np.arange(len(keys))) for key in keys[:1].tolist()]
    order = keys.argsort(kind="stable")
    parts = np.split(order, np.flatnonzero(np.diff(keys[order])) + 1)
    return [(keys.item(rows[0]), rows) for rows in parts]


def depths(sources: Ints, targets: Ints, nodes: int) -> Ints | None:
    """Count the edges on the longest path to each node of a graph. With a cycle, give None."""
    found = np.zeros(nodes, np.int64)
    while len(targets):
        found[targets] += 1
        if (is_fed := np.isin(sources, targets)).all():
            return None
        sources, targets = sources[is_fed], targets[is_fed]
    return found
