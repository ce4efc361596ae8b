"""Inbox correlation: finding partners from what they receive, when cover hides what they send."""

from collections.abc import Callable
from functools import cache

import numpy as np
from scipy.special import expit, log_ndtr, ndtri_exp, softmax

from netsim.base.arrays import Bools, Floats
from netsim.solvers.correlation.series import Events, Grid, Series
from netsim.solvers.correlation.statistic import (
    Scan,
    Scores,
    grids_over,
    is_periodic,
    judged,
    normalised,
    scan,
    shares_from,
)
from netsim.solvers.estimate import Estimate
from netsim.solvers.methods import attack_method, too_many_pairs
from netsim.solvers.rounds import model_of
from netsim.solvers.rounds.cover import CoverTable
from netsim.trace.observed import Observed

CANDIDATE = 2.5  # the z from which a pair gets the second test
CANDIDATES_PER_USER = 10
TOGETHER = 0.9  # the share of two messages sent at once that count as arriving together

_NEARBY = np.array([1, 2, 3, 2, 1]) / 3
_TRIANGLE = np.array([1, 2, 3, 4, 3, 2, 1]) / 4


def fills_with_loops(cover: CoverTable) -> Bools:
    """Mark the senders most of whose dummies come back to them."""
    return np.asarray((cover.loop > (1 - cover.real) / 2).any(axis=0))


def _objection(observed: Observed) -> str | None:
    if len(observed.sent.names.intersection(observed.delivered.names)) < 2:
        return "it needs users who both send and receive"
    return too_many_pairs(observed)


def _has_cover(observed: Observed) -> bool:
    """Say whether most of somebody's sends may be dummies."""
    model = model_of(observed)
    return bool(model.cover.pace.any() or (model.cover.real < 0.25).any())


@attack_method("inbox-correlation", refuses=_objection, helps=_has_cover)
def inbox_correlation(observed: Observed) -> Estimate:
    """Link users whose inboxes move together, on time scales from the delay upward.

    Partners in a chat receive at about the same times. So do two contacts of a third user, so a
    pair must also take turns. Where a user's empty slots carry loops, each real message takes a
    loop from the sender's inbox and adds a packet to the receiver's, which is looked for instead.

    >>> import netsim
    >>> sim = netsim.Simulation(netsim.ContinuousMix(mean_delay=1), seed=1)
    >>> def chat(partner):
    ...     def talk(user):
    ...         while True:
    ...             if (yield user.receive(timeout=600 * user.rng.random())) is None:
    ...                 user.send(partner)
    ...             elif user.rng.random() < 0.8:
    ...                 user.send(partner, after=user.rng.exponential(10))
    ...     return talk
    >>> for one, other in ["ab", "ba", "cd", "dc"]:
    ...     _ = sim.add_user(one, chat(other))
    >>> links = netsim.attack(sim.run(until="3 hours").observed, "inbox-correlation").links()
    >>> sorted(links["sender"] + links["receiver"])
    ['ab', 'ba', 'cd', 'dc']
    """
    return judged(observed, _scores, uses_sends=False)


def _scores(observed: Observed) -> Scores:
    inboxes, cover = Events.of(observed.delivered), model_of(observed).cover
    as_receiver = observed.delivered.names.get_indexer(observed.sent.names)
    # Without slots the dips are just the sends, which need a control for shared timing.
    fills = fills_with_loops(cover) & cover.pace.any(axis=0) & (as_receiver >= 0)
    is_filled = np.isin(np.arange(inboxes.users), as_receiver[fills])
    tables = np.zeros((3, inboxes.users, inboxes.users))
    tables[2] = 1
    if np.count_nonzero(~is_filled) > 1:
        tables[0] = _chats(observed, inboxes.where(~is_filled[inboxes.user]))
    if fills.any():
        sends = Events.of(observed.sent)
        sends = sends.where(fills[sends.user])
        loops = Events(sends.time, as_receiver[sends.user], inboxes.users)
        tables[:, is_filled] = np.array(_displaced_loops(observed, inboxes, loops))[:, is_filled]
    np.fill_diagonal(tables[0], 0)
    z, backward, forth = np.where(as_receiver[:, None] >= 0, tables[:, as_receiver], 0)
    return Scores(z, normalised(shares_from(z, observed) * forth), {}, backward)


def _chats(observed: Observed, inboxes: Events) -> Floats:
    delay, rng = model_of(observed).delay, np.random.default_rng(0)

    def series(grid: Grid, windows: range) -> tuple[Series, Series]:
        nearby = inboxes.later(-(len(_NEARBY) // 2) * grid.width).series(grid, windows, _NEARBY)
        return nearby, inboxes.series(grid, windows)

    grids = grids_over(observed.start, observed.end, max(delay.mean, _slot_gap(observed)))
    found = scan(inboxes, inboxes, grids, series)
    together = np.quantile(np.abs(np.diff(delay.ppf(rng.random(10_000)))), TOGETHER)
    times = inboxes.by_user()

    def take_turns(i: int, j: int, width: float) -> float:
        """A common cause delivers to the two in random order, or to both at once."""
        both = np.r_[times[i], times[j]]
        order = np.lexsort((rng.random(len(both)), both))
        turns, gaps = np.diff(order < len(times[i])), np.diff(both[order])
        # Quick turns count most. Some of those sent at once arrive apart, and are allowed for.
        weights = np.where(turns, 1, -1) / (1 + (gaps - together).clip(0) / (together + width / 2))
        weights = np.where(gaps > together, weights, turns * (1 - 1 / TOGETHER))
        return float(weights.sum() / max(float(weights @ weights), 1) ** 0.5)

    found = Scan((found.z + found.z.T) / 2, np.maximum(found.width, found.width.T))
    z = _confirmed(found, take_turns, np.tri(inboxes.users, k=-1, dtype=bool))
    return np.tril(z) + np.tril(z, -1).T


def _slot_gap(observed: Observed) -> float:
    """Give the usual time between a constant-rate sender's slots, or 0 if there are none.

    Finer timing is that of the slots. Regular ones of like phase would pass for partners' turns.
    """
    sends = Events.of(observed.sent)
    if not (model_of(observed).cover.pace.any() or is_periodic(sends)):
        return 0.0
    gaps = np.concatenate([np.diff(times) for times in sends.by_user()])
    return float(np.median(gaps)) if len(gaps) else 0.0


def _displaced_loops(
    observed: Observed, inboxes: Events, sends: Events
) -> tuple[Floats, Floats, Floats]:
    """Correlate the dips in one user's balance, of packets in less packets out, with rises.

    That shows a pair, either way round. Two more tables hold each pair's `_direction`.
    """
    model = model_of(observed)
    noticed, spread = np.float32(model.noticed / model.seen_sends), max(model.delay.std, 1e-3)
    start = observed.start + min(float(model.delay.ppf(0.99)), (observed.end - observed.start) / 2)
    sides = inboxes, sends.later(model.delay.mean)
    grids = grids_over(start, observed.end, 8 * spread, 128 * spread)

    def balances(grid: Grid, windows: range, came: Events, due: Events) -> Series:
        plus, minus = (side.series(grid, windows, _TRIANGLE, exact=True) for side in (came, due))
        keys = np.union1d(plus.keys, minus.keys)
        values = plus.at(keys) - noticed * minus.at(keys)
        values[keys // came.users == 1, : len(_TRIANGLE) + 1] = 0  # these count packets in flight
        return Series(keys, values, came.users)

    def series(grid: Grid, windows: range) -> tuple[Series, Series]:
        both = balances(grid, windows, *sides)
        return both.having(-both.values), both

    found = scan(sides[1], sides[0], grids, series, are_counts=False)
    np.fill_diagonal(found.z, 0)
    times = [side.by_user() for side in sides] if found.z.max() > CANDIDATE else []

    @cache
    def balance(user: int, grid: Grid) -> Floats:
        windows = range(1, grid.windows + 1)
        came, due = (Events(side[user], np.zeros(len(side[user]), int), 1) for side in times)
        return np.ravel(balances(grid, windows, came, due).at(np.array(windows))).astype(float)

    def unexplained(user: int, partner: int, grid: Grid) -> Floats:
        """Regress out the user's best other partner, who shares any common schedule."""
        rivals = np.where(np.arange(len(found.z)) == partner, 0, found.z[user])
        known = [balance(int(rivals.argmax()), grid)] if rivals.max() > CANDIDATE else []
        own = balance(user, grid)
        basis = np.array([np.ones(len(own)), *known]).T
        return np.asarray(own - basis @ np.linalg.lstsq(basis, own)[0])

    backward, forth = np.full((2, *found.z.shape), 0.5)

    def exchange(i: int, j: int, _: float) -> float:
        """Test the pair on the scale that shows it best, and note how likely only j writes."""
        pairs = [(unexplained(i, j, grid), unexplained(j, i, grid)) for grid in grids]
        z = [_studentised(-a * b) for a, b in pairs]
        best = int(np.argmax(z))
        others = np.delete(found.z[[i, j]], [i, j], axis=1).max(initial=0)
        is_alone = others < max(found.z[i, j] / 2, np.sqrt(2 * np.log(2 * inboxes.users)))
        totals = [balance(user, grids[best]) for user in (i, j)] if is_alone else []
        backward[i, j], forth[i, j] = _direction(*pairs[best], totals)
        return z[best] - 0.2 * (len(grids) - 1)

    return _confirmed(found, exchange, ~np.eye(inboxes.users, dtype=bool)), backward, forth


def _direction(a: Floats, b: Floats, totals: list[Floats]) -> tuple[float, float]:
    """Give the chance that only the second of two users writes, and roughly the first's share.

    Their balances are `a` and `b`. The second cumulant counts packets both ways. The third counts
    the difference, and more than that for long messages. `totals` are the plain balances, if
    neither user has another partner.
    """
    both_ways, difference = (
        -a * b / (_TRIANGLE**2).sum(),
        a * b * (a - b) / (2 * (_TRIANGLE**3).sum()),
    )
    only_back = log_ndtr(-_studentised(both_ways + difference))
    only_forth = log_ndtr(-_studentised(both_ways - difference))
    mutual = -(_studentised(difference) ** 2 + np.log(2 * np.pi)) / 2
    if totals:
        # Turns leave each with as much as they gave. If mail from others evened that out, it would
        # vary by twice the pair's own. A taper hides the packets in flight.
        taper = np.hanning(len(a))
        nets = np.array(totals) @ taper / _TRIANGLE.sum()
        chance = -np.expm1(-(nets @ nets + 1e-9) / max(4 * both_ways @ taper**2, 1e-9))
        mutual += max(-np.log(chance * (1 - np.log(chance)) ** 2), 0)  # as a Bayes factor
    share = expit(2 * difference.sum() / max(both_ways.sum(), 1))
    return float(softmax([only_back, only_forth, mutual])[0]), float(share)


def _studentised(terms: Floats) -> float:
    blocks = np.add.reduceat(terms, np.arange(0, len(terms), len(_TRIANGLE)))
    return float(blocks.sum() / np.sqrt(blocks @ blocks + 1e-12))


def _confirmed(found: Scan, test: Callable[[int, int, float], float], pairs: Bools) -> Floats:
    """Hold the best of these pairs to a second test, allowing only for how many take it."""
    z: Floats = found.z.clip(max=CANDIDATE)
    rows, columns = np.nonzero(pairs & (found.z > CANDIDATE))
    best = np.argsort(-found.z[rows, columns])[: CANDIDATES_PER_USER * len(z)]
    for i, j in zip(rows[best], columns[best], strict=True):
        second = test(i, j, found.width[i, j])
        if second > 2:
            second = -ndtri_exp(log_ndtr(-second) + np.log(len(best) / pairs.sum()))
        z[i, j] = min(found.z[i, j], second)
    return z
