"""The likelihood that a sender's whole stream went to one receiver, for some stretch of time.

Every packet of such a stream arrives, so the counts at the two ends differ only by the packets in
flight. That is far less than Poisson noise at low frequencies, which plain correlation ignores.
"""

import numpy as np
from scipy.sparse import csr_array

from netsim.base.arrays import Floats, Ints
from netsim.base.compiled import compiled_with
from netsim.solvers.correlation.series import BINS, Rows, Series, spreading
from netsim.solvers.correlation.statistic import less_common, meetings

MODES = 24  # the smoothest shapes in a window; the delay erases the others
TYPICAL = MODES + (2 * MODES) ** 0.5  # a sum of that many squares
MISFIT = -12.0  # the log likelihood ratio of a window in which a pair does not match at all
SWITCH = 3.0  # the cost of starting or stopping while both streams go on
SWEEPS = 200


class StreamMatches:
    """Finds each pair's best run of windows, by Viterbi's algorithm on Gaussian likelihoods.

    With H the delay kernel, a share p of a stream of rate r arrives with covariance
    p r (I - p H H'). An unrelated stream has p r I. A receiver's own loops add noise to both.
    `found` counts each pair's packets in the windows that match.
    """

    def __init__(self, shape: tuple[int, int], kernel: Floats, share: float) -> None:
        own, earlier = np.hsplit(spreading(kernel), 2)
        # Two cases: a stream that is under way, and one that starts with nothing in flight.
        scale = own.sum(axis=0).clip(0.1) ** -0.5
        fresh = own * scale
        gains, modes = np.linalg.eigh([own.T @ own + earlier.T @ earlier, fresh.T @ fresh])
        modes[1] *= scale[:, None]
        self._gains = gains[:, -MODES:].clip(max=1).astype(np.float32)
        self._modes = modes[:, :, -MODES:].astype(np.float32)
        self._early = earlier.sum(axis=0) > 0.05
        self._share = share
        self._meetings = 0
        self._run = np.full(shape, MISFIT, np.float32)
        self._best = np.full(shape, MISFIT, np.float32)
        self._last = np.zeros(shape, np.int32)
        self.found = np.zeros(shape, np.float32)

    def add(self, x: Series, y: Series, loops: Rows, loop_share: Rows) -> None:
        """Take expected deliveries, and inboxes less the `loops` that are expected in each bin."""
        case = np.where(y.values[:, self._early].any(axis=1), 0, 1)
        gains, own = self._gains[case], (case, np.arange(len(case)))
        rate = y.values.mean(axis=1, keepdims=True).clip(0)
        loops, loop_share = loops[:, None], loop_share[:, None]
        first, stop = meetings(x, y)
        self._meetings += int((stop - first).sum())
        noise = 0.1 / BINS + loops * (1 - loop_share * gains)
        related, unrelated = noise + rate * (1 - self._share * gains), noise + rate
        seen, expected = (y.values @ self._modes)[own], x.values @ self._modes
        # A bursty inbox is not held to be less likely than a typical steady one.
        unusual = less_common(y).values
        unusual -= unusual.mean(axis=1, keepdims=True)
        surprise = ((unusual @ self._modes)[own] ** 2 / unrelated).sum(axis=1).clip(max=TYPICAL)
        constant = (surprise + (np.log(unrelated / related) - seen**2 / related).sum(axis=1)) / 2
        _extend(
            (self._run, self._best, self._last, self.found),
            x.window,
            x.user,
            x.values.sum(axis=1),
            np.dstack([expected, expected**2]),
            y.user,
            np.hstack([seen / related, -0.5 / related]).astype(np.float32),
            constant.astype(np.float32),
            case,
            first,
            stop,
        )

    def tries(self) -> float:
        """Count the starts of runs, each by its weight. Unrelated, their ratios sum to this."""
        return float(np.count_nonzero(self._last) + self._meetings * np.exp(-SWITCH))

    def log_ratios(self) -> Floats:
        ratios = np.maximum(self._run, self._best - SWITCH).astype(float)
        return np.where(self._last > 0, ratios, -np.inf)


@compiled_with(fastmath=True)
def _extend(
    state: tuple[Rows, Rows, Ints, Rows],
    window: Ints,
    sender: Ints,
    packets: Rows,
    x: Rows,
    receiver: Ints,
    y: Rows,
    constant: Rows,
    case: Ints,
    first: Ints,
    stop: Ints,
) -> None:
    run, best, last, found = state
    for a in range(len(sender)):
        i = sender[a]
        for b in range(first[a], stop[a]):
            j, ratio = receiver[b], constant[b]
            for k in range(2 * MODES):
                ratio += x[case[b], a, k] * y[b, k]
            so_far = run[i, j] + MISFIT * (window[a] - last[i, j] - 1)
            run[i, j] = ratio + (max(so_far, -SWITCH) if last[i, j] else 0)
            best[i, j] = max(best[i, j], run[i, j])
            last[i, j] = window[a]
            found[i, j] += packets[a] * (ratio > 0)


def matching(log_ratios: Floats, *, learns: bool = False) -> Floats:
    """Give each pair's chance in a one-to-one matching that may leave anyone out, by Sinkhorn.

    If it `learns`, the prior odds of a pair follow from how many streams have found a partner.
    """
    log_odds = log_ratios - np.log(max(log_ratios.shape))
    # Beyond certainty, only the order matters.
    log_odds = np.minimum(log_odds, 30) + np.log1p((log_odds - 30).clip(0))
    odds = csr_array(np.where(log_odds > -15, np.exp(log_odds), 0))
    columns, gain = np.ones(odds.shape[1]), 1.0
    streams = np.array([np.isfinite(log_ratios).any(axis).sum() for axis in (0, 1)])
    for _ in range(SWEEPS):
        rows = 1 / (1 + gain * (odds @ columns))
        columns = 1 / (1 + gain * (odds.T @ rows))
        if learns:
            matched = (1 - columns).sum()
            gain = max(odds.shape) * (matched + 1) / (streams - matched).clip(1).prod()
    weights = odds.toarray() * (gain * columns)
    chances: Floats = weights / (1 + weights.sum(axis=1, keepdims=True))
    return chances
