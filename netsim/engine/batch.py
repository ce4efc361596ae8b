"""Batches: packets as the rows of one NumPy array, and single packets as tuples."""

import struct
from collections.abc import Collection, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from netsim.engine.kernel.tables import PACKET

Batch = NDArray[Any]
EMPTY: Batch = np.empty(0, PACKET)


class Row(NamedTuple):
    """A packet of which the event loop gives notice. `next` is its row, and `stage` the reason."""

    time: float
    id: int
    sent: float
    reply_to: int
    size: float
    sender: int
    receiver: int
    step: int
    edge: int
    next: int
    node: int
    kind: int
    flags: int
    stage: int


def packing(fields: Collection[str]) -> struct.Struct:
    """Give the format that reads or writes these fields of a packet, in the packet's own order."""
    codes = {"f8": "d", "i8": "q", "i4": "i", "i2": "h", "i1": "b", "u1": "B"}
    layout = "".join(
        codes[dtype.str[1:]] if name in fields else f"{dtype.itemsize}x"
        for name in PACKET.names or ()
        for dtype in [PACKET[name]]
    )
    return struct.Struct(f"={layout}{PACKET.itemsize - struct.calcsize(f'={layout}')}x")


def join(batches: Sequence[Batch]) -> Batch:
    """Put batches end to end."""
    if len(batches) < 2:
        return batches[0] if batches else EMPTY
    # NumPy would copy structured rows field by field.
    return np.concatenate([batch.view(np.int64) for batch in batches]).view(batches[0].dtype)
