"""Finding the periods at which clients fetch their mail, from the gaps between deliveries."""

from typing import NamedTuple, Self

import numpy as np
import pandas as pd
from scipy import special

from netsim.base.arrays import Bools, Floats, Ints
from netsim.solvers.rounds import tally
from netsim.trace.sightings import Sightings

MOST_ROWS, MOST_INBOXES, MOST_GAPS = 1_000_000, 100, 64
FEW = 0.1  # of the busiest inboxes, which may be those of robots
CLOSE, LOOSEST = 0.05, 0.2  # of a period, by which a whole number of them may be missed
MOST_TURNS = 16  # in a gap that counts in the search
FINEST = 1e-5  # of the longest gap: the shortest period that is tried
ALIKE = 0.8  # of the best fit, which a period's fractions share with it
CLOCKWORK = 0.95  # of a sender's gaps
BY_CHANCE = 1e-4


class Gaps(NamedTuple):
    """The `seconds` between the rows of each `user`, which the clock may get wrong by `slack`."""

    seconds: Floats
    user: Ints
    users: int
    slack: float

    @classmethod
    def of(cls, side: Sightings, slack: float) -> Self:
        """Take rows that the clock may have parted for one, at their mean time."""
        time, user = (each[:MOST_ROWS] for each in side.arrays())
        order = user.argsort(kind="stable")
        time, user = time[order], user[order]
        opens = (np.diff(user, prepend=-1) != 0) | (np.diff(time, prepend=0) > 2 * slack)
        poll = opens.cumsum() - 1
        time, user = np.bincount(poll, time) / np.bincount(poll), user[opens]
        follows = np.diff(user) == 0
        return cls(np.diff(time)[follows], user[1:][follows], len(side.names), slack)

    def where(self, keep: Bools) -> Self:
        return self._replace(seconds=self.seconds[keep], user=self.user[keep])

    def kept(self, period: float, share: float = 0.5) -> Floats:
        """Count each user's gaps of whole periods, if they are over a `share` and beyond chance."""
        turns, tolerance = self.seconds / period, max(self.slack / period, CLOSE)
        is_apart = turns > tolerance  # the rest are within one poll
        is_whole = is_apart & (np.abs(turns - turns.round()) < tolerance)
        whole, apart = (np.bincount(self.user[k], None, self.users) for k in (is_whole, is_apart))
        luck = special.bdtrc(whole - 1, apart, 2 * tolerance)
        return np.where((whole > share * apart) & (luck < BY_CHANCE), whole, 0.0)


def polls_of(
    sends: Sightings, deliveries: Sightings, tick: float, jitter: float
) -> dict[str, float]:
    """Give the period of each inbox that keeps one in a phase of its own.

    The times are rounded to `tick`, after normal errors of deviation `jitter`.
    """
    slack = tick + 3 * jitter
    gaps, busiest = Gaps.of(deliveries, slack), np.argsort(-tally(deliveries))[:MOST_INBOXES]
    if not (periods := _periods(gaps, busiest)):
        return {}
    kept, polls = np.array([gaps.kept(period) for period in periods]), np.zeros(gaps.users)
    for period, count in zip(periods, kept, strict=True):
        polls[(count > 0) & (count >= ALIKE * kept.max(axis=0))] = period
    written, may_answer = Gaps.of(sends, slack), sends.names.isin(deliveries.names[polls > 0])
    for period, count in zip(periods, kept, strict=True):
        keeps = polls == period
        # Jobs on a schedule make inboxes keep time too. Those who answer a poll keep it less well.
        jobs = np.where(may_answer, written.kept(period, CLOCKWORK), written.kept(period))
        if 2 * jobs.sum() >= count[keeps].sum() or _share_a_phase(deliveries, keeps, period):
            polls[keeps] = 0
    if (polls[busiest] > 0).mean() <= FEW:
        return {}
    return dict(zip(deliveries.names[polls > 0], polls[polls > 0].tolist(), strict=True))


def _share_a_phase(deliveries: Sightings, inboxes: Bools, period: float) -> bool:
    """Say whether these inboxes fill at the same moments, as behind a timed mix."""
    time, user = deliveries.arrays()
    rows = np.flatnonzero(inboxes[user[:MOST_ROWS]])
    turns = time[rows] / period
    # Only rows that are near in time are compared, since the period is a little off.
    phases = pd.Series(np.exp(2j * np.pi * turns)).groupby([turns // MOST_TURNS, user[rows]]).mean()
    alone = (phases.abs() ** 2).sum()
    found, most = (
        (each.groupby(level=0).sum().abs() ** 2).sum() for each in (phases, phases.abs())
    )
    return bool(2 * (found - alone) >= most - alone)


def _periods(gaps: Gaps, inboxes: Ints) -> list[float]:
    """List the periods that these inboxes suggest, the shortest first."""
    some = gaps.where(np.isin(gaps.user, inboxes))
    rough = pd.Series({user: _rough_period(some.where(some.user == user)) for user in inboxes})
    rough = rough.dropna().sort_values()
    return [
        _refined(some.where(np.isin(some.user, alike.index)), float(alike.median()))
        for _, alike in rough.groupby((rough.pct_change() > CLOSE).cumsum())
    ]


def _rough_period(gaps: Gaps) -> float:
    """Give the longest period at which one inbox's gaps are clearly in phase, or NaN."""
    seconds = gaps.seconds[:: len(gaps.seconds) // MOST_GAPS + 1]
    if not len(seconds):
        return np.nan
    longest = 1.1 * seconds.max()
    shortest = max(gaps.slack / LOOSEST, FINEST * longest, seconds.min() / MOST_TURNS)
    periods = np.exp(-np.arange(-np.log(longest), -np.log(shortest), 1 / (8 * MOST_TURNS)))
    turns = np.outer(1 / periods, seconds).astype(np.float32)
    counts = (turns > 0.5) & (turns < MOST_TURNS + 0.5)
    scores, tried = (np.cos(2 * np.pi * turns) * counts).sum(axis=1), counts.sum(axis=1)
    scores *= scores > -special.ndtri(BY_CHANCE) * np.sqrt(tried / 2)
    if not scores.any():
        return np.nan
    first = int(np.argmax(scores >= ALIKE * scores.max()))
    return float(periods[first + scores[first : first + 2 * MOST_TURNS].argmax()])


def _refined(gaps: Gaps, period: float) -> float:
    """Fit the period to ever longer gaps, whose turns the fit so far can count."""
    for most in (1, 4, 16, 64):
        turns = (gaps.seconds / period).round()
        near = (turns > 0) & (turns <= most) & (np.abs(gaps.seconds / period - turns) < LOOSEST)
        if near.any():
            period = float(np.median(gaps.seconds[near] / turns[near]))
    return period
