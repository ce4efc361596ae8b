"""A numeric array's mark: a small step up or down in each value, to the scale of its column."""

import numpy as np

from netsim.base.arrays import Floats
from netsim.errors import InputError
from netsim.watermark import filters, ring
from netsim.watermark.keys import Key
from netsim.watermark.pictures import MIN_SIDE, Array
from netsim.watermark.ring import Plane

MAX_VALUES = 16_000_000
MAX_INTEGER = 2**53
MAX_FLOAT = 1e300


def marked(array: Array, key: Key, recipient: str, psnr: float, digest: bytes = b"") -> Array:
    """Mark a copy. Values that are not finite stay, and none leaves its column's range."""
    table = as_table(array)
    scale, low, high = _scale(table)
    shading = filters.shading(_plain(table, scale), (series_axis(table),))
    signs = ring.pattern(key, recipient, shading, digest or table.tobytes(), tied=bool(digest))
    step = signs / max(filters.rms(signs), 1) * scale * 10 ** (-psnr / 20)
    moved = np.clip(table + (step if array.dtype.kind == "f" else np.trunc(step)), low, high)
    return np.where(np.isfinite(array), moved.reshape(array.shape), array).astype(array.dtype)


def cells(array: Array) -> Plane:
    """Give each value's evidence of the sign embedded there."""
    table = as_table(array)
    scale, _, _ = _scale(table)
    return filters.evidence(_plain(table, scale), banded=False, floor=1e-8) * (scale > 0)


def plain(array: Array) -> Plane:
    """Centre each series and scale it to its range, with no gaps or outliers."""
    table = as_table(array)
    return _plain(table, _scale(table)[0])


def series_axis(table: Array) -> int:
    """Say along which axis each variable runs."""
    return 0 if len(table) >= MIN_SIDE else 1


def _plain(table: Floats, scale: Floats) -> Plane:
    (middle,) = _quantiles(table, series_axis(table), [0.5])
    offset = np.clip(np.nan_to_num(table - middle), -scale, scale)
    return np.divide(offset, scale, out=np.zeros_like(table), where=scale > 0).astype(np.float32)


def as_table(array: Array) -> Floats:
    """Lay an array out as rows along its first axis, with NaN for what is not finite."""
    if not 1 < array.size <= MAX_VALUES:
        raise InputError(
            f"the array has {array.size:,} values; it must have from 2 to {MAX_VALUES:,}, "
            "so mark a larger one in parts"
        )
    table = array.reshape(len(array.squeeze()), -1).astype(np.float64)
    table[np.isinf(table)] = np.nan
    limit = MAX_FLOAT if array.dtype.kind == "f" else MAX_INTEGER
    if (np.abs(table) >= limit).any():
        raise InputError(f"the array has values of {limit:.1g} or more; leave those columns out")
    return table


def _scale(table: Floats) -> tuple[Floats, Floats, Floats]:
    """Give the range that each value's step is a share of, and the bounds it must stay in.

    Variables may run down the columns or along the rows, so the narrower of the two counts.
    """
    scale, low, high = np.array(np.inf), np.array(-np.inf), np.array(np.inf)
    for axis in [axis for axis in (0, 1) if table.shape[axis] >= MIN_SIDE] or [0]:
        least, lower, upper, most = _quantiles(table, axis, [0, 0.05, 0.95, 1])
        # An outlier, or a code such as -9999 for a missing value, must not set the scale.
        scale = np.minimum(scale, np.minimum(most - least, 4 * (upper - lower)))
        low, high = np.maximum(low, least), np.minimum(high, most)
    return scale, low, high


def _quantiles(table: Floats, axis: int, shares: list[float]) -> list[Floats]:
    """Like `np.nanquantile`, which loops over lines in Python; 0 for a line of NaN alone."""
    ordered = np.sort(table, axis)
    last = np.maximum(np.count_nonzero(~np.isnan(table), axis, keepdims=True) - 1, 0)
    ranks = [np.rint(last * share).astype(int) for share in shares]
    return [np.nan_to_num(np.take_along_axis(ordered, rank, axis)) for rank in ranks]
