"""Pairs that the attacker knows beforehand to be related, or to be impossible."""

from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any

import numpy as np
import pandas as pd
from pydantic import PlainValidator
from scipy.sparse import csr_array

from netsim.base.arrays import Ints
from netsim.base.wording import counted
from netsim.errors import InputError, require_known
from netsim.solvers.chance import FALSE_ALARM_RATE
from netsim.solvers.estimate import Estimate
from netsim.trace.observed import Observed

_NOTHING = {"probability": 0, "related": 0, "low": 0, "high": 0, "linked": False}


def _listed(given: Any) -> list[tuple[str, str]]:
    """Take (sender, receiver) pairs, or a file or DataFrame with those columns."""
    if given is None:
        return []
    if isinstance(given, str | Path | pd.DataFrame):
        from netsim.trace.tables import headings, read_table

        table = read_table(given, {"sender": headings.SENDER, "receiver": headings.RECEIVER})
        return list(zip(table["sender"].names(), table["receiver"].names(), strict=True))
    try:
        pairs = [(pair,) if isinstance(pair, str) else tuple(pair) for pair in given]
        return [(str(sender), str(receiver)) for sender, receiver in pairs]
    except (TypeError, ValueError):
        raise InputError(
            'should be pairs, as in [["ann", "bo"]], or a CSV file of sender and receiver'
        ) from None


Pairs = Annotated[Any, PlainValidator(_listed)]


def known_pairs(observed: Observed, related: Pairs, impossible: Pairs) -> csr_array:
    """Give senders by receivers: 1 where related, -1 where impossible, and otherwise 0."""
    senders, receivers = observed.sent.names, observed.delivered.names
    users, tables = senders.union(receivers), []
    for option, pairs in (("related", related), ("impossible", impossible)):
        writers, readers = (_spelt([pair[k] for pair in pairs or ()], users) for k in (0, 1))
        rows, columns = senders.get_indexer(writers), receivers.get_indexer(readers)
        if pairs:
            require_known("user", writers.union(readers), users, option)
        # Someone who was seen only to receive has no row, and likewise no column.
        seen = (rows >= 0) & (columns >= 0)
        table = csr_array((seen[seen], (rows[seen], columns[seen])), (len(senders), len(receivers)))
        tables.append(table.astype(np.int8))
    if len(clashes := np.transpose((tables[0] * tables[1]).nonzero())):
        pair = senders[clashes[0, 0]], receivers[clashes[0, 1]]
        raise InputError(f"{pair} is listed as both related and impossible")
    return csr_array(tables[0] - tables[1])


def _spelt(names: list[str], users: "pd.Index[str]") -> "pd.Index[str]":
    if not pd.Index(names, dtype="str").isin(users).all():
        from netsim.trace.tables.people import known_spelling

        names = [known_spelling(name, users) for name in names]
    return pd.Index(names, dtype="str")


def cells_of(pairs: csr_array) -> Ints:
    """Give the places of some pairs in the flattened table."""
    rows, columns = pairs.nonzero()
    return rows.astype(np.int64) * pairs.shape[1] + columns


def credible(known: csr_array, free: Estimate) -> csr_array:
    """Forget that a pair is impossible if an estimate `free` of that claim links it."""
    rows, columns = (known < 0).nonzero()
    is_linked = free.at("linked", rows, columns).astype(np.int8)
    return csr_array(known + csr_array((is_linked, (rows, columns)), known.shape))


def with_dissent(estimate: Estimate, free: Estimate, impossible: Ints) -> Estimate:
    """Add a caution if the `free` estimate is surer of `impossible` cells than luck would be."""
    rows, columns = np.divmod(impossible, free.shape[1])
    doubt = 1 - free.at("related", rows, columns)
    clear = np.count_nonzero(doubt < FALSE_ALARM_RATE / max(free.values["linked"].sum(), 1))
    if not clear:
        return estimate
    sender, receiver = free.senders[rows[doubt.argmin()]], free.receivers[columns[doubt.argmin()]]
    caution = (
        f"the traffic clearly links {counted(int(clear), 'pair')} given as impossible and left "
        f"out, such as {sender} to {receiver}"
    )
    return replace(estimate, diagnostics={"caution": caution} | estimate.diagnostics)


def ruled_out(estimate: Estimate, impossible: Ints) -> Estimate:
    """Give the `impossible` cells nothing, and their shares to the sender's other receivers."""
    if not len(impossible):
        return estimate
    (senders, receivers), blind = estimate.shape, estimate.blind.to_numpy()
    # The busiest receiver who is left must be held, to be named. One more may be the sender.
    rows, counts = np.unique(impossible // receivers, return_counts=True)
    counts = (counts + 2).clip(max=receivers)
    ranks = np.arange(counts.sum()) - (counts.cumsum() - counts).repeat(counts)
    busiest = rows.repeat(counts) * receivers + np.argsort(-blind, kind="stable")[ranks]
    estimate = estimate.holding(np.append(impossible, busiest))

    values, rest = dict(estimate.values), estimate.elsewhere.get("probability", np.zeros(senders))
    row, is_out = estimate.cells // receivers, np.isin(estimate.cells, impossible)
    lost = np.bincount(row, values["probability"] * is_out, senders)
    kept = np.bincount(row, values["probability"] * ~is_out, senders) + rest * estimate.not_held
    factor = 1 + lost / np.where(kept > 0, kept, np.inf)
    values["probability"] = values["probability"] * factor[row]
    if "high" in values:
        values["high"] = np.maximum(values["high"], values["probability"])
    least = np.append(values["evidence"], estimate.elsewhere.get("evidence", 0)).min() - 1
    for name, nothing in _NOTHING.items() | {("evidence", least)}:
        if name in values:
            values[name] = np.where(is_out, nothing, values[name])
    return replace(
        estimate, values=values, elsewhere=estimate.elsewhere | {"probability": rest * factor}
    )
