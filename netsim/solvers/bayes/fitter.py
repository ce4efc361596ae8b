"""Running the mixture solver's loops on some receivers, and naming what they give."""

import math
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from scipy import special
from scipy.sparse import csr_array

from netsim.base.arrays import Bools, Floats, Ints
from netsim.errors import NetsimError
from netsim.solvers.bayes import belief_propagation as loops
from netsim.solvers.bayes.belief_propagation import SharePrior
from netsim.solvers.bayes.sources import Sources, rows_of, under_law


class Fits(NamedTuple):
    """The senders and decoys that were tried, each with a receiver.

    If the two are related, the logarithm of their share has that mean and `variance`. `ratio` is
    the log likelihood ratio, and `scatter` how unevenly a clear pair's messages come.
    """

    source: Ints
    receiver: Ints
    odds: Floats
    log_share: Floats
    variance: Floats
    ratio: Floats
    scatter: Floats

    def where(self, kept: Bools | Ints) -> "Fits":
        return Fits._make(column[kept] for column in self)

    def split(self, senders: int) -> tuple["Fits", "Fits"]:
        """Give the senders, and the decoys that count, each in order of sender and receiver.

        The decoy of a true sender is no stranger, so a decoy counts only if it beats its original.
        """
        ordered = self.where(np.lexsort((-self.odds, self.receiver, self.source % senders)))
        pair = ordered.source % senders * np.int64(2**31) + ordered.receiver
        is_best = np.diff(pair, prepend=-1) > 0
        is_real = ordered.source < senders
        return ordered.where(is_real), ordered.where(is_best & ~is_real)

    def cells(self, receivers: int) -> Ints:
        """Give each pair's place in a flattened table."""
        return np.asarray(self.source * np.int64(receivers) + self.receiver)


def joined(parts: Iterable[Fits]) -> Fits:
    return Fits(*map(np.concatenate, zip(*parts, strict=True)))


class Fitter:
    """Fits some receivers at a time."""

    def __init__(self, sources: Sources, known: csr_array) -> None:
        self.sources, self.known = sources, known
        self._known = rows_of(csr_array(known.T))
        starts, _, counts = sources.by_receiver
        self.received = np.diff(np.append(0, counts.cumsum())[starts])

    def prior(self, centre: float, width: float) -> SharePrior:
        """A profile sums to 1, so the law of the shares fixes how many pairs are related.

        A receiver has senders in proportion to their mail, with a pseudo-count of one pair's.
        """
        share = math.exp(centre + width**2 / 2)
        popularity = self.received / max(self.received.sum(), 1) + share / len(self.received)
        density = popularity / (1 + share) / share
        return SharePrior(special.logit(density.clip(max=0.5)), centre, width)

    def __call__(self, receivers: Ints, prior: SharePrior) -> Fits:
        most = len(receivers) * (loops.MOST_SCREENS * loops.BATCH + 1) + len(self._known[1])
        results = np.empty((most, loops.RESULTS))
        written = 0
        for law in np.unique(laws := self.sources.law_of[receivers]):
            sources, some = under_law(self.sources, law), receivers[laws == law]
            written += loops.fit_receivers(sources, prior, self._known, some, results[written:])
        results = results[:written]
        if np.isnan(results).any():  # it would spread to the prior, and hide every pair
            raise NetsimError("bayes failed numerically on this observation; use another method")
        # A padded inbox shows only its polls, so just the pairs that were known beforehand stay.
        is_padded = self.sources.padded[results[:, loops.RECEIVER].astype(int)]
        results = results[~is_padded | (results[:, loops.ODDS] > loops.SURE / 2)]
        results = results[results[:, loops.SOURCE] < len(self.sources.mass) // 3 * 2]
        source, receiver = results[:, [loops.SOURCE, loops.RECEIVER]].T.astype(np.int32)
        odds, weight, variance, ratio, scatter = results[:, loops.ODDS :].T.copy()
        n = self.received[receiver]
        log_share = np.log(weight * n / self.sources.mass[source])
        variance = variance * (1 - weight) ** 2 + 1 / n
        return Fits(source, receiver, odds, log_share, variance, ratio, scatter)
