"""From the chains' draws to a posterior, and a check that the chains agree."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.optimize import isotonic_regression

from netsim.base.arrays import Floats, Ints
from netsim.solvers.bayes.messages import Messages
from netsim.solvers.bayes.posterior import Posterior
from netsim.solvers.bayes.sizes import BINS, size_bins, size_factors
from netsim.solvers.chance import OPEN

RARE = 0.1  # under this chance, a short chain may miss a pair by luck alone


class Draw(NamedTuple):
    """The related pairs of one guess, as places in the flattened table, and their messages."""

    pair: Ints
    messages: Ints


def r_hat(chains: Sequence[Sequence[Draw]], pairs: int) -> float:
    """Give the split R-hat of all pairs' shares together, on the scale of root counts.

    There a share's own variance, given the count, is 1/4.
    """
    half = len(chains[0]) // 2
    groups = [part for chain in chains for part in (chain[:half], chain[-half:])]
    roots, squares, of_groups, related = np.zeros(pairs), 0.0, 0.0, 0
    for group in groups:
        group_roots = np.zeros(pairs)
        for pair, count in group:
            group_roots[pair] += np.sqrt(count)
            squares, related = squares + int(count.sum()), related + len(pair)
        of_groups += float(group_roots @ group_roots) / half
        roots += group_roots
    size = half * len(groups)
    given_counts = (related + 1) / size / 4
    within = (squares - of_groups) / (size - len(groups))
    overall = (squares - roots @ roots / size) / (size - 1)
    return float(np.sqrt((overall + given_counts) / (within + given_counts)))


def posterior_of(draws: Sequence[Draw], messages: Messages, known: Ints, old: float) -> Posterior:
    """Average the draws, listed chain by chain. `old` is that habit's strength in their prior."""
    senders, receivers = shape = messages.shape
    allowed = (known >= 0).ravel()
    draws = [Draw(pair[allowed[pair]], count[allowed[pair]]) for pair, count in draws]
    drawn = np.unique(np.concatenate([pair for pair, _ in draws]))
    sums = np.zeros((4, len(drawn)))
    for pair, count in draws:
        total = np.bincount(pair // receivers, count, senders)[pair // receivers]
        share, smooth = count / total, (count + 0.5) / (total + 1)
        # Even a known count leaves the true share open.
        squares = share**2 + smooth * (1 - smooth) / (total + 1)
        sums[:, drawn.searchsorted(pair)] += np.ones(len(pair)), share, squares, count
    chances = _tempered_chances(draws, drawn, known.size)
    if messages.is_steady:
        weighed = chances * _size_odds(draws, drawn, shape, old)
        chances = weighed / (weighed + (1 - chances))
    share, squares, count = sums[1:] / sums[0]
    if messages.is_averaged:
        # Such a law now and then rules out the true send, and every chain picks the same wrong one.
        chances = np.where(count.round() > 1, chances, OPEN * chances)
    # A pair that every draw holds is the surer, the more messages it has.
    doubt = np.maximum(1 - chances, 1 / len(draws) / count.clip(max=30) ** 2)
    deviation = np.sqrt(np.log(squares / share**2))
    return Posterior(drawn, doubt, count, np.zeros(len(drawn)), share, deviation, np.ones(senders))


def _tempered_chances(draws: Sequence[Draw], drawn: Ints, pairs: int) -> Floats:
    """Give the chances of the pairs ever `drawn`, allowing for the luck of short chains.

    A chain sticks in wrong pairs, and seldom in the same ones as another, so the two halves of the
    draws get a geometric mean. And a pair that one half holds 9 times in 10 is, on average, rarer
    in the other. All the draws together have half that luck, so they are moved half as far.
    """
    halves = draws[: len(draws) // 2], draws[len(draws) // 2 :]
    held = np.zeros((2, len(drawn)))
    for row, half in zip(held, halves, strict=True):
        for pair, _ in half:
            row[drawn.searchsorted(pair)] += 1
        row /= len(half)
    levels, level = np.unique(np.append(held, 0), return_inverse=True)
    sizes = np.bincount(level)
    sizes[0] += 2 * (pairs - len(drawn))
    other = np.bincount(level, np.append(held[::-1], 0)) / sizes
    chances = (np.sqrt((held + RARE).prod(axis=0)) - RARE).clip(0, 1)
    expected = np.interp(chances, levels, isotonic_regression(other, weights=sizes).x)
    return np.where(held.min(axis=0) < 1, (chances + expected) / 2, 1)


def _size_odds(draws: Sequence[Draw], drawn: Ints, shape: tuple[int, int], old: float) -> Floats:
    """Give the factor on each `drawn` pair's odds, by how common pairs of its size prove to be."""
    senders, receivers = shape
    sent, contacts = np.zeros((2, senders))
    for pair, count in draws:
        sent += np.bincount(pair // receivers, count, senders)
        contacts += np.bincount(pair // receivers, minlength=senders)
    usual = (sent / contacts.clip(1)).clip(1)
    found = np.zeros((len(drawn), BINS))
    for pair, count in draws:
        found[drawn.searchsorted(pair), size_bins(count / usual[pair // receivers])] += 1
    found /= len(draws)
    factors = size_factors(found, usual, contacts / len(draws) / receivers, receivers, old)
    odds: Floats = found @ factors / found.sum(axis=1)
    return odds
