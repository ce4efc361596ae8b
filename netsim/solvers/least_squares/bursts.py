"""How much more a delivery adds to the noise when it comes in a burst that spans several rounds."""

import numpy as np
from scipy.sparse import csr_array

REACH = 0.25  # of an inbox's mean gap, either way


def weighed_by_burst(delivered: csr_array) -> csr_array:
    """Multiply each count by its burst's size, over the inbox's mean size within single rounds.

    A size is the inbox's deliveries nearby, over those that its share of all would give.
    """
    inboxes, (rows, receivers) = delivered.tocsc(), delivered.shape
    row, count = inboxes.indices, inboxes.data
    column = np.repeat(np.arange(receivers), np.diff(inboxes.indptr))
    received, totals = np.bincount(column, count, receivers).clip(1), delivered.sum(axis=1)
    popularity = (received / received.sum())[column]
    reach = np.ceil(REACH * rows / received).astype(np.int64)[column]
    low, high = (row - reach).clip(0), (row + reach + 1).clip(max=rows)
    keys, own, everyone = column * rows + row, np.r_[0, count.cumsum()], np.r_[0, totals.cumsum()]
    near = own[keys.searchsorted(keys + (high - row))] - own[keys.searchsorted(keys + (low - row))]
    sizes = near / (1 + popularity * (everyone[high] - everyone[low] - 1))
    at_once = np.bincount(column, count**2 / (1 + popularity * (totals[row] - 1)), receivers)
    inboxes.data = count * sizes / (at_once / received)[column]
    return csr_array(inboxes)
