"""Twins: senders who send almost only together, so that either explains the other's mail.

A fit changes one sender's share at a time, so it is sure of whichever it happened to favour.
"""

import numpy as np
from scipy.sparse import csr_array
from scipy.sparse.csgraph import connected_components

from netsim.base.arrays import Bools, Ints
from netsim.solvers.bayes.belief_propagation import CLEAR, HOPELESS, LIKELY, SharePrior
from netsim.solvers.bayes.fitter import Fits, Fitter, joined
from netsim.solvers.bayes.sources import Sources, real_sends

BITS, CELLS = 64, 1 << 14  # of a sender's sketch, and of time before the sketch wraps round
UNLIKE = 7  # bits: senders whose sketches differ in more have a correlation under about 0.95


def with_twins(
    fit: Fitter, prior: SharePrior, fits: Fits, clumping: float
) -> tuple[Fits, Bools, Bools]:
    """Where twins have a link, fit the likeliest and its nearest twin each without the others.

    Gives the fits with those added, and marks the twins and the pairs that are left open, which
    are all of theirs but a clear winner.
    """
    (senders, receivers), (twin, family) = fit.known.shape, _twins(fit.sources)
    twin[np.isin(family, _settled(fit, prior, twin, family))] = -1
    links = fits.where((twin[fits.source] >= 0) & (fits.odds > 0))
    if not len(links.odds):
        return fits, twin >= 0, twin[fits.source] >= 0
    links = links.where(np.argsort(-links.odds))
    contests = family[links.source] * np.int64(receivers) + links.receiver
    links = links.where(np.unique(contests, return_index=True)[1])
    members = _table(np.arange(senders), family, (senders, senders))
    rivals = members @ _table(family[links.source], links.receiver, fit.known.shape)

    def alone(source: Ints) -> Fits:
        known = fit.known - rivals + _table(source, links.receiver, fit.known.shape)
        tried = Fitter(fit.sources, known)(np.unique(links.receiver).astype(np.int64), prior)
        # One that the screen passes over is no rival.
        wanted = links._replace(source=source, odds=np.full(len(source), HOPELESS))
        both = joined([tried.split(senders)[0], wanted])
        cells, first = np.unique(both.cells(receivers), return_index=True)
        return both.where(first[cells.searchsorted(wanted.cells(receivers))])

    one, other = alone(links.source), alone(twin[links.source])
    lead = (one.odds - other.odds) / clumping
    # Without rivals, either takes the credit for all that the family shares, as no control does.
    # And a winner is no surer than its lead.
    most = np.where(np.abs(lead) < CLEAR, links.odds, np.minimum(links.odds, np.abs(lead)))
    one, other = (each._replace(odds=np.minimum(each.odds, most)) for each in (one, other))
    whole = joined([one.where(lead > -CLEAR), other.where(lead < CLEAR), fits])
    winners = joined([one.where(lead >= CLEAR), other.where(lead <= -CLEAR)])
    cells, first = np.unique(whole.cells(receivers), return_index=True)
    is_open = (twin[whole.source[first]] >= 0) & ~np.isin(cells, winners.cells(receivers))
    return whole.where(first), twin >= 0, is_open


def _settled(fit: Fitter, prior: SharePrior, twin: Ints, family: Ints) -> Ints:
    """Give the families with a known pair among their likely ones, which may eliminate the rest."""
    (senders, receivers), (sender, receiver) = fit.known.shape, fit.known.nonzero()
    inboxes = np.unique(receiver[twin[sender] >= 0]).astype(np.int64)
    if not len(inboxes):
        return inboxes
    tried = Fitter(fit.sources, csr_array(fit.known.shape))(inboxes, prior).split(senders)[0]
    likely = tried._replace(source=family[tried.source]).where(tried.odds > LIKELY)
    known = family[sender] * np.int64(receivers) + receiver
    return np.asarray(np.intersect1d(likely.cells(receivers), known) // receivers)


def _table(rows: Ints, columns: Ints, shape: tuple[int, int]) -> csr_array:
    return csr_array((np.ones(len(rows)), (rows, columns)), shape)


def _twins(sources: Sources) -> tuple[Ints, Ints]:
    """Give each sender's nearest twin, or -1, and a number that a family of twins shares.

    A sketch holds the signs of random projections of a sender's sends. It is compared with its
    neighbours in several orders, so the cost follows the messages and not the pairs of senders.
    """
    sends = real_sends(sources)
    senders = sends.shape[0]
    cell = np.unique(sources.ticks // sources.near, return_inverse=True)[1] % CELLS
    # Differences add up to nothing over a steady stream, which says nothing of who sent it.
    noise = np.diff(np.random.default_rng(0).random((cell.max(initial=0) + 2, BITS)), axis=0)
    by_cell = sends.data, cell[sends.indices], sends.indptr
    signs = csr_array(by_cell, (senders, len(noise))) @ noise > 0
    orders = [np.lexsort(np.packbits(np.roll(signs, k, 1), 1).T) for k in range(0, BITS, 8)]
    one, other = np.hstack([[order[1:], order[:-1]] for order in orders])
    unlike = np.count_nonzero(signs[one] != signs[other], axis=1)
    near = np.argsort(-unlike)[np.count_nonzero(unlike > UNLIKE) :]
    twin, pairs = np.full(senders, -1), np.c_[one, other][near]
    twin[pairs.ravel()] = pairs[:, ::-1].ravel()
    return twin, connected_components(
        _table(one[near], other[near], (senders, senders)), directed=False
    )[1]
