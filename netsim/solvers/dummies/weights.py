"""Who needs more protection than the rest."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from netsim.base.arrays import Floats, Ints
from netsim.errors import InputError
from netsim.solvers.dummies.traffic import Traffic
from netsim.trace.tables import Source, headings, read_table
from netsim.trace.tables.people import known_spelling

MAX_WEIGHT = 1e6
MAX_RELATIONSHIPS = 500  # they are settled by linear programmes, which take seconds at this size


@dataclass(frozen=True)
class Weights:
    """A pair needs its sender's weight, times its receiver's, times its own if it has one.

    `pairs` holds positions among the senders and the receivers, one row for each `pair_weights`.
    """

    senders: Floats
    receivers: Floats
    pairs: Ints
    pair_weights: Floats


def read_weights(source: Source | None, traffic: Traffic) -> Weights:
    """Read a table of `sender`, `receiver` and `weight`, in which a blank name means everyone."""
    users = {"sender": traffic.senders.index, "receiver": traffic.receivers.index}
    senders, receivers = (np.ones(len(names)) for names in users.values())
    if source is None:
        return Weights(senders, receivers, np.empty((0, 2), np.intp), np.empty(0))

    wanted = {"sender": headings.SENDER, "receiver": headings.RECEIVER, "weight": []}
    table = read_table(source, wanted, optional=users)
    weights = table["weight"].numbers(low=1, high=MAX_WEIGHT)
    pairs = np.full((len(weights), 2), -1)
    for positions, (side, known) in zip(pairs.T, users.items(), strict=True):
        if side in table:
            names = table[side].names(allow_empty=True)
            positions[:] = known.get_indexer(pd.Index([known_spelling(n, known) for n in names]))
            is_unknown = (positions < 0) & (names != "").to_numpy()
            table[side].reject(is_unknown, f"is not a {side} of any real message; check the name")
    named = pairs >= 0
    table["weight"].reject(~(named[:, 0] | named[:, 1]), "needs a sender, a receiver or both")
    table["weight"].reject(pd.DataFrame(pairs).duplicated().to_numpy(), "repeats an earlier row")

    both = named.all(axis=1)
    if both.sum() > MAX_RELATIONSHIPS:
        raise InputError(
            f"{both.sum():,} relationships have a weight, and at most {MAX_RELATIONSHIPS:,} may; "
            "give weights to their senders or receivers instead"
        )
    for column, people in enumerate((senders, receivers)):
        alone = named[:, column] & ~both
        people[pairs[alone, column]] = weights[alone]
    return Weights(senders, receivers, pairs[both], weights[both])
