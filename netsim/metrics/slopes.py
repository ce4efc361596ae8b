"""Two estimates of the constant c in z = c sqrt(t) r / sqrt(s d), the growth of a true pair.

Here t is the time watched, r the pair's rate of real messages, s the rate of all that the sender
is seen to send, and d the rate of all that the receiver is seen to get.
"""

from typing import NamedTuple

import numpy as np
import pandas as pd
import scipy  # which loads `optimize`, a fifth of a second, on first use
from scipy.sparse import csr_array
from scipy.special import log_ndtr, ndtri

from netsim.base.arrays import Floats, Ints
from netsim.solvers.estimate import Estimate
from netsim.solvers.rounds import model_of
from netsim.solvers.rounds.counts import Counts
from netsim.solvers.rounds.model import SystemModel
from netsim.trace.observed import Observed
from netsim.trace.run import Run

# Samples of these sizes leave an error far under that of the extrapolation itself.
_MOST_SENDS = 4_000_000
_MOST_USERS = 400
_MOST_CELLS = 10_000_000
_TAIL = 0.01  # of the delay law's peak, under which it is cut off
_SUREST = 5.0  # a typical z-value past this is beyond all the unrelated pairs anyway


class Slope(NamedTuple):
    """An estimate of c, and its standard error."""

    value: float = 0.0
    error: float = np.inf

    def plus(self, errors: float) -> float:
        """Give the value that lies so many standard errors higher."""
        return self.value + errors * self.error

    def times(self, factor: float) -> "Slope":
        """Scale it."""
        return Slope(self.value * factor, self.error * factor)

    def pooled(self, other: "Slope") -> "Slope":
        """Weigh two independent estimates by their precision."""
        if not (precision := self.error**-2 + other.error**-2):
            return self
        weighted = self.value / self.error**2 + other.value / other.error**2
        return Slope(weighted / precision, precision**-0.5)


def of_attack(estimate: Estimate, pairs: pd.DataFrame) -> Slope:
    """Regress an attack's z-values of true `pairs` on their `strength`, sqrt(t) r / sqrt(s d).

    This sees whatever the attack sees, but through all the noise of the traffic.
    """
    rows = estimate.senders.get_indexer(pd.Index(pairs["sender"]))
    columns = estimate.receivers.get_indexer(pd.Index(pairs["receiver"]))
    is_seen = np.minimum(rows, columns) >= 0
    x = pairs["strength"].to_numpy()[is_seen]
    if not (weight := float(x @ x)):
        return Slope()
    low, high = _z_values(estimate, rows[is_seen], columns[is_seen])

    def log_chances(slope: float) -> Floats:
        below, above = low - slope * x, high - slope * x
        # Each bracket is taken from its nearer tail, where the logarithms keep their precision.
        near, far = log_ndtr(np.minimum(above, -below)), log_ndtr(np.minimum(below, -above))
        chances: Floats = near + np.log1p(-np.exp(far - near))
        return chances

    unit = weight**-0.5  # the standard error, if every z were known exactly
    reach = _SUREST * np.sqrt(len(x))
    # The prior, a typical z of 1, decides where ties leave the likelihood flat.
    best = scipy.optimize.minimize_scalar(
        lambda c: c**2 / 2 / len(x) - log_chances(c * unit).sum(), bounds=(-reach, reach)
    ).x
    less, at, more = (log_chances((best + step) * unit) for step in (-1, 0, 1))
    information = max(float((2 * at - less - more).sum()), 0) + 1 / len(x)
    # White's standard error, and no less than the model's own.
    spread = max(float((((more - less) / 2) ** 2).sum()), information)
    return Slope(float(best * unit), unit * np.sqrt(spread) / information)


def _z_values(estimate: Estimate, rows: Ints, columns: Ints) -> tuple[Floats, Floats]:
    """Bracket true pairs' scores on the normal scale, by their ranks among unrelated senders.

    The receiver stays the same, since what its popularity gives away does not grow with time.
    """
    score, (height, width) = "z" if "z" in estimate.values else "evidence", estimate.shape
    others = _evenly(height, max(_MOST_CELLS / 10 / len(rows), 10))[:, None]
    unrelated = ~np.isin(others * width + columns, rows * width + columns)
    unrelated &= estimate.receivers.get_indexer(estimate.senders)[others] != columns
    null, true = estimate.at(score, others, columns), estimate.at(score, rows, columns)
    below, up_to = ((unrelated & is_less).sum(axis=0) for is_less in (null < true, null <= true))
    places = unrelated.sum(axis=0) + 1
    return ndtri(below / places), ndtri((up_to + 1) / places)


def of_timing(run: Run) -> Slope:
    """Measure how well sends foretell deliveries, with the truth to tell signal from noise.

    The score test of a pair sums, over the receiver's deliveries, the chance that each came from
    the sender, less the usual chance. Its signal is that sum over the pair's own messages, and its
    noise the spread of the sum among unrelated pairs. Both show long before any one pair does.
    """
    observed = _beginning(run.observed.without_acks().promptly())
    if not (observed.sent.count and observed.delivered.count):
        return Slope()
    model = model_of(observed)
    counts, senders = model.counts(), observed.sent.names
    # The usual chances are taken from the same data, which hides one round's worth of the signal.
    hidden = np.sqrt(12) * model.delay.std / (observed.end - observed.start)
    if not counts.real.sum() or not counts.delivered.sum() or hidden > 1 / 2:
        return Slope()
    chosen, own, anyone = _chances(model, counts)
    usual = counts.real.sum(axis=0)[chosen] / counts.real.sum()
    in_round, received = counts.delivered.sum(axis=1), counts.delivered.sum(axis=0)

    def mean(values: csr_array) -> Floats:
        means: Floats = in_round @ values / in_round.sum()
        return means

    variance = mean(own * own) - 2 * usual * mean(own * anyone[:, None])
    variance += usual**2 * np.average(anyone**2, weights=in_round)
    weight = np.divide(1, np.sqrt(variance.clip(0)), np.zeros(len(chosen)), where=variance > 1e-12)

    row, sender, receiver = _true_deliveries(run, observed, counts, senders[chosen])
    messages = np.bincount(sender, minlength=len(chosen))
    if np.count_nonzero(messages) < 2:
        return Slope()
    signals = (own[row, sender] - usual[sender] * anyone[row]) * weight[sender]
    some = _evenly(len(received), _MOST_USERS)
    inboxes = counts.delivered[:, some]
    sums = ((own.T @ inboxes).toarray() - np.outer(usual, anyone @ inboxes)) * weight[:, None]
    unrelated = np.ones((len(chosen), len(received) + 1), bool)
    unrelated[sender, receiver] = False
    unrelated[np.arange(len(chosen)), observed.delivered.names.get_indexer(senders[chosen])] = False
    unrelated = unrelated[:, some] & (weight > 0)[:, None]
    # Bursts spread the sums wider than independent deliveries would.
    spread = (sums**2)[unrelated].sum() / max(float((unrelated @ received[some]).sum()), 1)

    rate = counts.sent.sum(axis=0)[chosen] / (observed.end - observed.start)
    signal = np.bincount(sender, signals, len(chosen))
    signal *= np.sqrt(rate / max(spread, 1) / (1 - hidden)) * model.noticed
    value = signal.sum() / messages.sum()
    error = np.linalg.norm(signal - value * messages) / (messages.sum() - messages.max())
    return Slope(float(value), float(np.hypot(error, value * hidden))) if error else Slope()


def _beginning(observed: Observed) -> Observed:
    if observed.sent.count <= _MOST_SENDS:
        return observed
    span = (observed.end - observed.start) * _MOST_SENDS / observed.sent.count
    return observed.between(observed.start, observed.start + span)


def _evenly(count: int, most: float) -> Ints:
    return np.linspace(0, count, int(np.clip(most, 1, count)), endpoint=False).astype(np.int64)


def _chances(model: SystemModel, counts: Counts) -> tuple[Ints, csr_array, Floats]:
    """Pick senders. Give the chance that a delivery in each round is from each, and from anyone."""
    stays, rounds = model.stays(counts), len(counts.rounds)
    reach = np.flatnonzero(stays.delay >= _TAIL * stays.delay.max())[-1]
    lags = np.arange(rounds) - stays.tick.searchsorted(stays.tick - reach) + 1
    most = _MOST_CELLS / min(counts.real.nnz * lags.mean() / counts.real.shape[1], rounds)
    chosen = _evenly(counts.real.shape[1], min(_MOST_USERS, most))
    ends = np.append(0, lags.cumsum())
    left = np.arange(rounds).repeat(lags)
    entered = left - (np.arange(ends[-1]) - ends[left])
    law = stays.delay[stays.tick[left] - stays.tick[entered]] * counts.leave[left]
    departures = csr_array((law, entered, ends), (rounds, rounds))
    real = departures @ counts.real.sum(axis=1)
    others = max(counts.delivered.sum() - real.sum(), 0) / max(
        model.clock.stop - model.clock.first, 1
    )
    share = np.divide(1, real + others, np.zeros(rounds), where=real + others > 0)
    return chosen, csr_array((departures @ counts.real[:, chosen]) * share[:, None]), real * share


def _true_deliveries(
    run: Run, observed: Observed, counts: Counts, senders: pd.Index
) -> tuple[Ints, Ints, Ints]:
    """Give the row in `counts`, the sender and the receiver of those senders' real packets."""
    parts = [np.empty((3, 0), np.int64)]
    places = senders.get_indexer(run.users), observed.delivered.names.get_indexer(run.users)
    for piece in run.truth.packets(False, ["sender", "receiver", "kind", "sent", "delivered"]):
        is_seen = (piece["sent"] >= observed.start) & (piece["delivered"] < observed.end)
        piece = piece[is_seen & (piece["kind"] == "real")].sort_values("delivered")
        rounds = model_of(observed).clock.of_deliveries(piece["delivered"].to_numpy())
        row = counts.rounds.searchsorted(rounds).clip(max=len(counts.rounds) - 1)
        ends = [
            place[piece[end].cat.codes]
            for place, end in zip(places, ("sender", "receiver"), strict=True)
        ]
        parts.append(
            np.stack([row, *ends])[:, (counts.rounds[row] == rounds) & (np.minimum(*ends) >= 0)]
        )
    row, sender, receiver = np.concatenate(parts, axis=1)
    return row, sender, receiver
