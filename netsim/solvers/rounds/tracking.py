"""Following a delay that drifts, as in a queue of unknown length, without knowing any pair.

Users keep their contacts. So two moments that have senders in common are followed, one delay later,
by two that have receivers in common. Each bin of time is described by how much it has in common
with its neighbours, and the Viterbi algorithm finds the lags that match the two logs' descriptions.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.ndimage import uniform_filter1d
from scipy.sparse import csr_array

from netsim.base.arrays import Floats, Ints
from netsim.solvers.rounds.sharpening import MOST_BINS, moved, with_system
from netsim.trace.observed import Observed
from netsim.trace.sightings import Sightings
from netsim.trace.system import Rounds

NEIGHBOURS = 48  # the bins over which the lag is taken to hold
CORRELATION = 0.1  # between the two descriptions, at the right lag
STEP = np.log(NEIGHBOURS)  # what it costs the lag to move by a bin, in nats
SIGNIFICANT = 2  # deviations, by which a path must beat the best through a reversed log
_SHARES = np.exp(-np.abs(np.arange(-8, 9)) / 2)  # of the delay that remains, in quarters of a bin


class _Path(NamedTuple):
    gain: float
    is_significant: bool
    width: float
    lags: Floats


def tracked(observed: Observed) -> Observed | None:
    """Move the deliveries back by the lag at their time, or give None if no lag shows."""
    span, most = observed.end - observed.start, min(observed.sent.count, MOST_BINS)
    sizes = [most >> halvings for halvings in range(12) if most >> halvings > 2 * NEIGHBOURS]
    paths = [_path(observed, bins) for bins in sizes]
    if not any(path.is_significant for path in paths):
        return None
    best = max(paths, key=lambda path: path.gain)
    times = observed.delivered.arrays()[0]
    edges = observed.start + np.linspace(0, span, len(best.lags))
    earlier = np.maximum.accumulate(times - np.interp(times, edges, best.lags))
    delivered = moved(observed.delivered, earlier)
    width = best.width / 4
    law = Rounds(
        period=width,
        shares=tuple(_SHARES / _SHARES.sum()),
        after=-width * (len(_SHARES) // 2),
        timed=False,
    )
    view = replace(observed, delivered=delivered, end=observed.end - max(best.lags[-1], 0))
    # The lag is that of one queue. What took another way is background, and holds nothing up.
    return with_system(view, delay=law, delay_quantiles=(), partial=True)


def _path(observed: Observed, bins: int) -> _Path:
    width = (observed.end - observed.start) / bins
    sent, delivered = (
        _described(side, observed.start, width, bins)
        for side in (observed.sent, observed.delivered)
    )
    scores, lags = _viterbi(sent, delivered)
    by_chance, _ = _viterbi(sent[::-1], delivered)
    # Lining up two strangers' bursts scores high too, but only in a few stretches of the path.
    gains = np.bincount(np.arange(bins) // NEIGHBOURS, scores - by_chance)
    return _Path(
        gains.sum() / np.sqrt(bins),
        gains.sum() > SIGNIFICANT * np.linalg.norm(gains),
        width,
        width * uniform_filter1d(lags.astype(float), NEIGHBOURS),
    )


def _described(side: Sightings, start: float, width: float, bins: int) -> Floats:
    """Give, for each bin and distance, the users that two bins so far apart around it share."""
    times, users = side.arrays()
    place = ((times - start) // width).astype(np.int64)
    kept = (place >= 0) & (place < bins)
    table = csr_array((np.ones(kept.sum()), (place[kept], users[kept])), (bins, len(side.names)))
    table.data[:] = 1  # a burst counts once
    present, chance = table.sum(axis=1), table.sum(axis=0) / max(table.nnz, 1)
    described = np.zeros((bins, NEIGHBOURS))
    for apart in range(1, NEIGHBOURS + 1):
        shared = table[apart:].multiply(table[:-apart]).sum(axis=1)
        expected = present[apart:] * present[:-apart] * (chance @ chance)
        expected *= shared.sum() / max(expected.sum(), 1e-9)
        excess = (shared - expected) / np.sqrt(expected + expected.mean() + 1e-9)
        described[apart // 2 :][: len(excess), apart - 1] = excess / max(excess.std(), 1e-9)
    return described


def _viterbi(sent: Floats, delivered: Floats) -> tuple[Floats, Ints]:
    """Give the best path's log likelihood ratio and its lag, at each bin of deliveries."""
    bins = len(sent)
    ahead, behind = bins // 8, bins // 2
    padded = np.pad(CORRELATION * sent, ((behind, ahead), (0, 0))).astype(np.float32)
    total = np.zeros(behind + ahead + 1)
    moves = np.zeros((bins, len(total)), np.int8)
    for now in range(bins):
        stepped = total - STEP
        up, down = stepped[:-1] > total[1:], stepped[1:] > total[:-1]
        moves[now, 1:][up], total[1:][up] = -1, stepped[:-1][up]
        down &= stepped[1:] > total[:-1]
        moves[now, :-1][down], total[:-1][down] = 1, stepped[1:][down]
        total += padded[now : now + len(total)] @ delivered[now].astype(np.float32)
    path = np.full(bins, total.argmax())
    for now in range(bins - 1, 0, -1):
        path[now - 1] = path[now] + moves[now, path[now]]
    scores = np.sum(padded[np.arange(bins) + path] * delivered, axis=1)
    return scores - STEP * np.abs(np.diff(path, prepend=path[0])), behind - path
