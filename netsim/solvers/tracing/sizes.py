"""Whose packet each delivery may be, given that a packet keeps its size."""

import numpy as np
import pandas as pd
from scipy.sparse import csr_array

from netsim.base.arrays import Bools, Floats
from netsim.solvers.chance import FALSE_LINK_RATE
from netsim.solvers.rounds import model_of
from netsim.trace.observed import Observed


def sizes_differ(observed: Observed) -> bool:
    """Say whether the sends have several sizes, and deliveries have some of them."""
    sizes = pd.unique(observed.sent.sizes())
    return len(sizes) > 1 and bool(np.isin(observed.delivered.sizes(), sizes).any())


def shares_by_size(observed: Observed) -> Floats:
    """Give for each delivery its receiver's share of the other deliveries of that size."""
    table = pd.DataFrame({"size": observed.delivered.sizes(), "to": observed.delivered.arrays()[1]})
    same, others = (
        table.groupby(keys, dropna=False)["to"].transform("size").to_numpy() - 1
        for keys in (["size", "to"], ["size"])
    )
    return np.asarray(same / others.clip(1))


def origins_by_size(observed: Observed, most: int) -> tuple[csr_array, Bools]:
    """Give each delivery its senders' chances, if at most `most` sends fit its size and time.

    Also marks the deliveries that are certain: only one user ever sent that size, and their sends
    account for every delivery of it.
    """
    model, (sent, sender) = model_of(observed), observed.sent.arrays()
    delivered, senders = observed.delivered.arrays()[0], len(observed.sent.names)
    kinds, sizes = pd.factorize(np.r_[observed.sent.sizes(), observed.delivered.sizes()])
    kind_sent, kind = kinds[: len(sent)], kinds[len(sent) :]
    # Sorted by size and then by time, the sends that fit a delivery are consecutive.
    order = np.argsort(kind_sent, kind="stable")
    keys = kind_sent[order] * (len(sent) + 1) + order
    least, longest = model.delay.ppf([0, 1])
    slack = 0.05 * (longest - least) + 1e-6
    first, stop = (
        keys.searchsorted(kind * (len(sent) + 1) + sent.searchsorted(delivered - lag))
        for lag in (longest + slack, least - slack)
    )
    fits = np.where(stop - first <= most, stop - first, 0)
    row = np.repeat(np.arange(len(delivered)), fits)
    send = order[np.arange(len(row)) - (fits.cumsum() - fits - first)[row]]
    weights = model.delay.pdf(delivered[row] - sent[send]) + 1e-3 / slack
    chances = weights / np.bincount(row, weights)[row]
    table = csr_array((chances, (row, sender[send])), (len(delivered), senders))

    def total(kind: np.typing.ArrayLike) -> np.typing.NDArray[np.intp]:
        return np.bincount(np.asarray(kind), minlength=len(sizes))

    owners = total(pd.unique(kind_sent * senders + sender) // senders)
    is_sure = (owners == 1) & (total(kind) <= total(kind_sent))
    is_sure &= 10 * total(kind[stop == first]) <= total(kind)
    # With senders out of view, a size that recurs by chance proves nothing.
    if model.system.partial or model.seen_sends < 1:
        is_sure &= total(kind) > 2
        # By Good and Turing's rule, sizes with two users show how often one has an unseen second.
        is_sure &= np.sum(owners == 2) <= FALSE_LINK_RATE * np.sum(owners == 1)
    return table, is_sure[kind] & (fits > 0)
