"""One guess at which send became which delivery, with the counts that follow from it."""

from typing import NamedTuple

import numpy as np
from scipy.ndimage import uniform_filter1d
from scipy.optimize import isotonic_regression

from netsim.base.arrays import Ints
from netsim.solvers.bayes.messages import Messages

FIELDS = 5
COUNT, BACK, RECENT, RECENT_BACK, SEASON = range(FIELDS)
WINDOW, LONG_WINDOW = 30, 600  # deliveries, either way, that count as recent and as in season
NEVER = -(2**30)


class State(NamedTuple):
    """`source[d]` is the send of delivery d and `target[s]` the delivery of send s, or -1.

    `cells[i, j]` counts the messages from i to j, those going `BACK`, the `RECENT` ones of
    each, and those in `SEASON` both ways together. A pair known to be related starts with one
    message. `COUNT` is far below 0 where a pair is impossible, and `BACK` where it is one user.
    A spare last row and column take the counts of users who appear on one side only.
    `related` has a bit for each pair with either count not 0; unlike `cells`, it fits in a cache.
    The next four add up each sender's row. Loops are counted nowhere. During a sweep, `inside`
    lists the matched sends that have entered and not yet left, and `slot` has their places in it.
    """

    source: Ints
    target: Ints
    cells: Ints
    related: Ints
    sent: Ints
    recent_out: Ints
    recent_in: Ints
    in_season: Ints
    inside: Ints
    slot: Ints


def first_state(messages: Messages, known: Ints, rng: np.random.Generator) -> State:
    """Match first in, first out. Where sends may vanish, skip as many as seem to have.

    Swaps keep the number of messages inside at each moment, so that must be right from the start.
    """
    given, (senders, receivers) = messages.candidates, messages.shape
    first, from_before = _earliest(messages)
    source = _in_order(first, np.where(np.arange(len(first)) < from_before, 0, given.last))
    # Rounds list users by name, which would start every chain from the same pairs.
    source = source[np.lexsort((rng.random(len(source)), given.last, given.delivered_tick))]
    matched = np.flatnonzero(source >= 0)
    target = np.full(len(given.sender), -1, np.int32)
    target[source[matched]] = matched
    cells = np.zeros((senders + 1, receivers + 1, FIELDS), np.int32)
    i, j = messages.pairs(source)
    for row, column in ((i, j), np.nonzero(known > 0)):
        np.add.at(cells[..., COUNT], (row, column), 1)
        np.add.at(cells[..., BACK], (given.as_sender[column], given.as_receiver[row]), 1)
    cells[:-1, :-1, COUNT][known < 0] += NEVER
    cells[np.arange(senders), given.as_receiver, BACK] = NEVER
    sent = np.bincount(i, minlength=senders + 1)
    related = np.packbits(cells[..., COUNT] | cells[..., BACK], axis=1, bitorder="little")
    sums, lists = np.zeros((3, senders + 1), np.int64), np.full((2, len(target)), -1, np.int32)
    return State(source, target, cells, related, sent, *sums, *lists)


def _earliest(messages: Messages) -> tuple[Ints, int]:
    """Give the first send that each delivery may take, so that the usual number stay inside.

    Sends that vanish add up, while chance in the number inside averages out. So the count of those
    skipped is smoothed, and the more so the rarer they are. It cannot fall, and may stay level for
    long, as between outages. Also gives the number of deliveries that were sent before the view.
    """
    given, place = messages.candidates, np.arange(len(messages.in_turn))
    if messages.vanishing < 1e-9 or not len(place):
        # A pool may hold a message through a quiet night, for longer than its usual law allows.
        return given.first * (not messages.is_held), messages.inside_at_start
    width = int(min(messages.crowd / np.sqrt(messages.vanishing), len(place))) + 1
    smooth = uniform_filter1d(messages.in_turn - place, width)
    skipped = np.rint(isotonic_regression(smooth).x).astype(int)
    still_to_leave = given.last.searchsorted(given.last, "right") - place
    first = np.minimum(place + skipped, given.last - still_to_leave).clip(given.first)
    return np.asarray(first), int(max(-skipped[0], 0) * (messages.noise[0] > 0))


def unmatchable(messages: Messages) -> float:
    """Give the share of deliveries that no matching explains, beyond those sent before the view."""
    source = _in_order(messages.candidates.first, messages.candidates.last)
    return float(((source < 0).sum() - messages.inside_at_start) / max(len(source), 1))


def _in_order(first: Ints, last: Ints) -> Ints:
    source, waiting = [], 0
    for low, high in zip(first.tolist(), last.tolist(), strict=True):
        waiting = max(waiting, low)
        source.append(waiting if waiting < high else -1)
        waiting += waiting < high
    return np.array(source, np.int32)
