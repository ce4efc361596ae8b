"""What leaks that were seen, but traced to nobody, say about those who held the packets."""

from collections.abc import Iterator, Sequence
from functools import cache

import numpy as np
from scipy.special import gammaln, logsumexp

from netsim.base.arrays import Floats
from netsim.solvers.sharing.model import SharingModel
from netsim.solvers.sharing.partner import UNTRACED, Clue, Leaks, Partner, Share
from netsim.solvers.sharing.solver import plan

MOST_LEAKS = 64  # among the same holders that are weighed jointly; any more count like them
SWEEPS = 3
EFFORT = 0.05  # for a plan that serves one epoch


def replanned(model: SharingModel, past: Sequence[tuple[int, str, str]], epoch: int) -> list[str]:
    """Do as `Policy.decide` does, after outcomes of which some are untraced."""
    priors = model.partners()
    shares = [[Share(*share) for share in past if share[1] == one.name] for one in priors]
    leaks: dict[tuple[int, ...], list[int]] = {}
    for sent in sorted({sent for sent, _, outcome in past if outcome == UNTRACED}):
        holders = (at for at, own in enumerate(shares) if (sent, priors[at].name, UNTRACED) in own)
        leaks.setdefault(tuple(holders), []).append(sent)
    rows = zip(priors, shares, clues(priors, shares, leaks, epoch), strict=True)
    partners = [one.after(own, epoch, more) for one, own, more in rows]
    return plan(partners, model.replace(epochs=model.epochs - epoch), "auto", EFFORT, None).decide()


def clues(
    priors: Sequence[Partner], shares: Sequence[Sequence[Share]], leaks: Leaks, epoch: int
) -> list[list[Clue]]:
    """Give each partner's clues. Each leak was some holder's, who got past the monitor.

    The leaks of one set of holders are weighed exactly, by counting how many the other holders
    leave unexplained. Sets that overlap pass their beliefs to each other (belief propagation).
    """
    found: list[dict[tuple[int, ...], Clue]] = [{} for _ in priors]
    for holders in sorted(leaks, key=len) * min(SWEEPS, len(leaks)):
        epochs = tuple(leaks[holders])
        size, table = min(len(epochs), MOST_LEAKS), cache(_explaining)
        tables = []
        for at in holders:
            others = [clue for group, clue in found[at].items() if group != holders]
            tables.append(table(priors[at].after(shares[at], epoch, others), size))
        everything = np.append(np.full(size, -np.inf), 0)
        for at, left in zip(holders, _left_by_others(everything, tables), strict=True):
            found[at][holders] = Clue(epochs, left)
    return [list(own.values()) for own in found]


def _explaining(partner: Partner, size: int) -> Floats:
    """Give log P(no alarm on `size` packets, and of m unexplained ones it leaves k), at [m, k]."""
    kept, missed = partner.log_silences
    before, after = np.tril_indices(size + 1)
    counts = np.column_stack([after, before - after, size - before])
    with np.errstate(divide="ignore"):
        logs = counts @ [kept, missed, np.logaddexp(kept, missed)] + np.log(partner.belief)
    ways = gammaln(before + 1) - gammaln(after + 1) - gammaln(before - after + 1)
    table = np.full((size + 1, size + 1), -np.inf)
    table[before, after] = ways + logsumexp(logs, axis=1)
    return table


def _left_by_others(left: Floats, tables: Sequence[Floats]) -> Iterator[Floats]:
    """Apply all the tables but one, for each in turn. They commute, so halves share the work."""
    if len(tables) == 1:
        yield left - left.max()
        return
    halves = tables[: len(tables) // 2], tables[len(tables) // 2 :]
    for own, others in halves, halves[::-1]:
        rest = left
        for table in others:
            rest = np.logaddexp.reduce(rest[:, None] + table, axis=0)
        yield from _left_by_others(rest, own)
