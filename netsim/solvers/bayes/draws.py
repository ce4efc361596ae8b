"""From the chains' draws to a posterior, and a check that the chains agree."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from netsim.arrays import Floats, Ints
from netsim.solvers.bayes.messages import Messages
from netsim.solvers.bayes.posterior import Posterior
from netsim.solvers.bayes.sizes import BINS, size_bins, size_factors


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
            squares, related = squares + count.sum(), related + len(pair)
        of_groups += group_roots @ group_roots / half
        roots += group_roots
    size = half * len(groups)
    given_counts = (related + 1) / size / 4
    within = (squares - of_groups) / (size - len(groups))
    overall = (squares - roots @ roots / size) / (size - 1)
    return float(np.sqrt((overall + given_counts) / (within + given_counts)))


def posterior_of(draws: Sequence[Draw], messages: Messages, known: Ints, old: float) -> Posterior:
    """Average the draws. `old` is the strength of that habit in the prior that they came from."""
    senders, receivers = shape = messages.shape
    allowed = (known >= 0).ravel()
    draws = [Draw(pair[allowed[pair]], count[allowed[pair]]) for pair, count in draws]
    sums, present = np.zeros((3, senders * receivers)), np.zeros(senders)
    for pair, count in draws:
        sent = np.bincount(pair // receivers, count, senders)
        present += sent > 0
        total = np.maximum(sent, messages.least_sent)[pair // receivers]
        smooth = (count + 0.5) / (total + 1)  # even a known count leaves the true share open
        sums[0, pair] += 1
        sums[1, pair] += count / total
        sums[2, pair] += (count / total) ** 2 + smooth * (1 - smooth) / (total + 1)
    sums /= len(draws)
    if messages.is_steady:
        drawn = np.flatnonzero(sums[0])
        sums[:, drawn] *= _reweighed_chances(draws, drawn, shape, old) / sums[0, drawn]
    related, mean, squares = sums.reshape(3, *shape)

    # In a partial view, the rest of a profile goes to users who are not watched.
    scale = np.maximum(mean.sum(axis=1), np.where(messages.least_sent > 0, 1, 1e-100))[:, None]
    shares = mean / scale
    chance = np.where(known > 0, 1, related.clip(max=1))
    evidence = chance + shares / (2 * len(draws))  # the share breaks ties
    variance = (squares / scale**2 - shares**2).clip(0)
    return Posterior(shares, variance, chance, evidence, present < len(draws) / 2)


def _reweighed_chances(
    draws: Sequence[Draw], drawn: Ints, shape: tuple[int, int], old: float
) -> Floats:
    """Give the chances of the pairs ever `drawn`, by how common pairs of their sizes are."""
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
    chances: Floats = found @ factors / (1 + found @ (factors - 1))
    return chances
