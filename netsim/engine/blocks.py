"""Blocks of traffic that a behaviour has drawn ahead."""

from typing import Any, NamedTuple

import numpy as np

from netsim.base.arrays import Floats, Ints
from netsim.engine.kernel.tables import BLOCK_HEADER, NOBODY


class Block(NamedTuple):
    """Packets drawn ahead. Each field after the third is one value for all, or one for each."""

    time: Floats
    id: Ints
    receiver: Ints
    sender: int | Ints
    kind: int | Ints
    size: float | Floats
    flags: int | Ints
    route: int | Ints = 0
    step: int | Ints = 0
    reply_to: int = NOBODY


def words(block: Block) -> list[Any]:
    """Give the parts of a block in the form that `kernel.sources` reads, to be put end to end."""
    count, size, varies = len(block.time), BLOCK_HEADER + len(block), 0
    values, columns = list(block), []
    for field, value in enumerate(block):
        if isinstance(value, np.ndarray):
            values[field], size, varies = size, size + count, varies | 1 << field
            columns.append(value)
    return [np.array([size, count, varies, *values], np.float64), *columns]
