"""An observation as the mixture solver reads it: who could have caused each delivery, and when.

A source is a sender's real messages, a decoy, or a sender's loops, numbered in that order. A decoy
is a sender moved in time, who has no relationship.
"""

from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from netsim.base.arrays import Bools, Floats, Ints
from netsim.base.compiled import compiled_with
from netsim.solvers.bayes.decoys import decoy_rounds
from netsim.solvers.bayes.polls import poll_laws
from netsim.solvers.rounds import Counts, model_of
from netsim.solvers.rounds.clocks import Clock
from netsim.trace.observed import Observed

SCREENED, FITTED = 0.9, 0.999  # the shares of the delay law that each step looks through
SHIFT = 10  # a decoy's usual least shift, in lengths of the delay law
# Among fewer senders, "everyone writes to this receiver" is a finding, and no background.
CROWD = 10
HALVINGS = 12  # in the search for the share of deliveries that follow the sends
SPELL = 0.02  # of the time in view
DECOYS_FIRST = 1 - 1e-6  # scales a decoy's spread, so that it wins ties in a screen

Rows = tuple[Ints, Ints, Floats]  # a sparse matrix: where each row starts, columns and values

fast = compiled_with(fastmath={"reassoc", "contract", "arcp", "nsz"})


class Sources(NamedTuple):
    """Sparse sends, `by_tick` and `by_source`, and deliveries by receiver.

    A send at `ticks[k]` leaves in row r with chance `delay[tick[r] - ticks[k]] * leave[r]`. The
    screen looks at the first `near` lags. `mass` is the number of deliveries expected of each
    source, and `spread` the deviation of its sends. `background` has three laws over the rows, for
    deliveries that no source explains: steady, as all sends, and as all deliveries. `rounds`
    numbers the rows, and an inbox's echoes fade over `memories` of them: a burst's, and a spell's.
    `surge` is the factor in `leave` that fits it to the number of deliveries in each row. A send
    that is seen stands for `most_yield` deliveries in view at most, on average. Inbox j has the law
    `laws[law_of[j]]`, and the first of those is `delay`. No mail shows in those that are `padded`.
    """

    ticks: Ints
    by_tick: Rows
    by_source: Rows
    by_receiver: Rows
    tick: Ints
    leave: Floats
    surge: Floats
    delay: Floats
    near: int
    laws: Floats
    law_of: Ints
    padded: Bools
    mass: Floats
    spread: Floats
    background: Floats
    rounds: Ints
    memories: Floats
    most_yield: float
    deliveries: float
    as_sender: Ints
    has_loops: bool
    is_balanced: bool
    is_partial: bool
    is_crowded: bool
    hides_cover: bool


def sources_of(observed: Observed, counts: Counts, seed: int, sees_all_senders: bool) -> Sources:
    """Index the counts by time and by user, and add the decoys."""
    model = model_of(observed)
    stays, clock, senders = model.stays(counts), model.clock, counts.real.shape[1]
    reached = np.cumsum(stays.delay) / stays.delay.sum()
    soonest, near, far = np.searchsorted(reached, [1 - SCREENED, SCREENED, FITTED]) + 1
    real = counts.real.tocoo()
    # Hidden loops and quick answers pass for mail to oneself, so every user gets this source.
    loops = (counts.loops if counts.loops.nnz else counts.sent).tocoo()

    ticks_a_round = max((stays.tick[-1] - stays.tick[0]) / max(np.ptp(counts.rounds), 1), 1e-9)
    width = max((near - soonest) / ticks_a_round, 1)
    busy = np.ptp(np.quantile(counts.rounds, [0.1, 0.9]))
    moved = decoy_rounds(counts.rounds[real.row], real.col, real.data, clock, SHIFT * width, seed)
    later = counts.rounds.searchsorted(moved).clip(max=len(counts.rounds) - 1)
    decoy_tick = stays.tick[later] - (counts.rounds[later] - moved)

    source = np.concatenate([real.col, real.col + senders, loops.col + 2 * senders])
    weight = np.concatenate([real.data, real.data, loops.data])
    tick = np.concatenate([stays.tick[real.row], decoy_tick, stays.tick[loops.row]])
    del moved, later, decoy_tick
    ticks = np.unique(tick)
    place = ticks.searchsorted(tick).astype(np.int32)
    sends = csr_array((weight, (source, place)), (3 * senders, len(ticks)))
    del source, weight, tick, place
    sends.eliminate_zeros()
    by_source = sends.indptr.astype(np.int64), ticks[sends.indices], sends.data
    by_tick = csr_array(sends[: 2 * senders].T)

    delay, leave, delivered = stays.delay[:far], counts.leave, counts.delivered.sum(axis=1)
    entered = counts.real.sum(axis=1)
    crowd = convolved(stays.tick, entered, stays.tick, delay)
    in_time = np.interp(ticks, stays.tick, 1 - stays.inside)
    lasts = clock.begins(counts.rounds + 1) - clock.begins(counts.rounds)
    # Rounds that end on a count may take no time, yet hold their share of unseen traffic.
    steady = (lasts / _seconds(clock) + 1 / (clock.stop - clock.first)) / 2
    inboxes = counts.delivered.sum(axis=0)
    are_many = senders >= CROWD and inboxes.sum() ** 2 >= CROWD * inboxes @ inboxes > 0
    if model.is_crowded and (sees_all_senders or are_many):
        # Where messages hold each other up, how many left says nothing of whose they were. The mail
        # of a few watched users does not show how many left.
        held = entered + counts.loops.sum(axis=1)
        due = leave * convolved(stays.tick, held, stays.tick, delay)
        due /= held @ (1 - stays.inside) + 1e-300
        leave = leave * delivered / _blended(due, steady, delivered)
        leave *= entered @ (1 - stays.inside) / (leave @ crowd + 1e-300)
        in_time = convolved(-stays.tick[::-1], leave[::-1].copy(), -ticks[::-1], delay)[::-1]
        if not sees_all_senders:  # unseen mail leaves in the same batches, or senders would get it
            steady = (delivered + steady) / (delivered.sum() + 1)
    crowd *= leave * (senders >= CROWD) / (entered @ (1 - stays.inside) + 1e-300)
    laws, law_of = poll_laws(observed, delay)
    return Sources(
        *(ticks, rows_of(by_tick), by_source, rows_of(csr_array(counts.delivered.T))),
        tick=stays.tick,
        leave=leave,
        surge=leave / counts.leave.clip(1e-9),
        delay=delay,
        near=int(near),
        laws=laws,
        law_of=law_of,
        padded=observed.delivered.names.isin(observed.system.padded),
        mass=sends @ in_time,
        # Of sources that send alike, the first one tried takes all. That must not favour a sender.
        spread=np.sqrt(sends.power(2).sum(axis=1)) * np.repeat([1, DECOYS_FIRST, 1], senders),
        background=np.array([steady, crowd, delivered]),
        rounds=counts.rounds,
        memories=np.array([width / 2, max(SPELL * busy, width)]),
        most_yield=model.noticed / model.seen_sends,
        deliveries=float(delivered.sum()),
        as_sender=observed.sent.names.get_indexer(observed.delivered.names),
        has_loops=bool(counts.loops.nnz or model.has_background),
        is_balanced=model.conserves_messages,
        is_partial=not sees_all_senders,
        is_crowded=model.is_crowded,
        hides_cover=model.system.hidden_cover,
    )


def under_law(sources: Sources, row: int) -> Sources:
    """Put one of the `laws` in the place of `delay`."""
    reached = sources.laws[row].cumsum()
    near, far = reached.searchsorted(reached[-1] * np.array([SCREENED, FITTED])) + 1
    delay = sources.laws[row, :far]
    return sources._replace(delay=delay, near=int(near)) if row else sources


def _blended(due: Floats, steady: Floats, delivered: Floats) -> Floats:
    """Give the mixture of two laws over the rows under which the deliveries are likeliest.

    Were all taken to be `due`, a lone sender would be credited with whatever else left then: a
    backlog, a slow route's mail, or an unrelated log's. No decoy would, so chance would not show.
    """
    low, high, gain = 0.0, 1.0, due - steady
    for _ in range(HALVINGS):
        share = (low + high) / 2
        blend = steady + share * gain
        low, high = (share, high) if delivered @ (gain / blend) > 0 else (low, share)
    return blend


def _seconds(clock: Clock) -> float:
    return max(float(np.ptp(clock.begins(np.array([clock.first, clock.stop])))), 1e-300)


def real_sends(sources: Sources) -> csr_array:
    """Give each sender's expected real messages at each of `sources.ticks`."""
    senders, (starts, ticks, weights) = len(sources.mass) // 3, sources.by_source
    place = sources.ticks.searchsorted(ticks[: starts[senders]])
    parts = weights[: len(place)], place, starts[: senders + 1]
    return csr_array(parts, (senders, len(sources.ticks)))


def rows_of(matrix: csr_array) -> Rows:
    """Unpack a matrix, with types that do not vary, so that the loops compile only once."""
    return (
        matrix.indptr.astype(np.int64),
        matrix.indices.astype(np.int32),
        matrix.data.astype(float, copy=False),
    )


def convolved(sent: Ints, weights: Floats, delivered: Ints, delay: Floats) -> Floats:
    """Give the `departures` at every place in `delivered`."""
    where, expected = np.empty(len(delivered), np.int32), np.empty(len(delivered))
    edges = departures(sent, weights, delivered, delay, where, expected)
    return np.bincount(where[:edges], expected[:edges], len(delivered)).astype(float)


@fast
def departures(
    sent: Ints, weights: Floats, delivered: Ints, delay: Floats, where: Ints, expected: Floats
) -> int:
    """List the places in `delivered` that follow some sends, and the sends expected at each."""
    first = stop = edges = 0
    for place in range(len(delivered)):
        now = delivered[place]
        while stop < len(sent) and sent[stop] <= now:
            stop += 1
        while first < stop and sent[first] <= now - len(delay):
            first += 1
        total = 0.0
        for send in range(np.uintp(first), np.uintp(stop)):
            total += weights[send] * delay[np.uintp(now - sent[send])]
        where[edges], expected[edges] = place, total
        edges += total > 0
    return edges
