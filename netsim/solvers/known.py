"""Pairs that the attacker knows beforehand to be related, or to be impossible."""

from collections.abc import Sequence

import numpy as np

from netsim.arrays import Ints
from netsim.errors import InputError, unknown
from netsim.trace.observed import Observed

Pairs = list[tuple[str, str]]


def known_table(observed: Observed, related: Pairs | None, impossible: Pairs | None) -> Ints:
    """Give senders by receivers: 1 where related, -1 where impossible, and otherwise 0."""
    senders, receivers = observed.sent.names, observed.delivered.names
    table = np.zeros((len(senders), len(receivers)), np.int8)
    for option, pairs, mark in (("related", related, 1), ("impossible", impossible, -1)):
        if not pairs:
            continue
        sides: list[Sequence[str]] = list(zip(*pairs, strict=True))
        rows, columns = senders.get_indexer(sides[0]), receivers.get_indexer(sides[1])
        for side, names, given, places in zip(
            ("sender", "receiver"), (senders, receivers), sides, (rows, columns), strict=True
        ):
            if places.min() < 0:
                raise InputError(f"{option}: {unknown(side, given[places.argmin()], names)}")
        if (clash := table[rows, columns] == -mark).any():
            raise InputError(f"{pairs[clash.argmax()]} is listed as both related and impossible")
        table[rows, columns] = mark
    return table
