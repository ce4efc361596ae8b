"""Search two logs, at every lag and time scale, for evidence that deliveries follow sends."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from scipy import fft
from scipy.ndimage import uniform_filter1d
from scipy.sparse import csr_array

from netsim.base.arrays import Floats, Ints
from netsim.base.units import SECONDS_IN
from netsim.observation.correlogram import Anchors, Log
from netsim.solvers.rounds import DelayLaw, SystemModel

SIGNIFICANT = 5.0  # standard errors
_MOST_BINS, _FEWEST_BINS = 1 << 19, 32
_MOST_SENDERS, _MOST_SENDS = 300, 40_000
_BLOCK, _GROUPS = 8, 64
_DAY, _WEEK = SECONDS_IN["day"], SECONDS_IN["week"]
_TREND = 7  # bins, over which a slower change is taken out


class Peak(NamedTuple):
    """Deliveries follow sends at `lag`, give or take `width`, by `score` standard errors."""

    score: float
    lag: float
    width: float


def peaks_of_totals(
    sends: Floats, deliveries: Floats, period: float | None = None
) -> tuple[Peak, Peak]:
    """Cross-correlate the logs' counts, less their trends. Gives the peaks from lag 0, and before.

    Bins are powers of two times `period`, so that each holds equally many firings of a timed mix.
    """
    origin = min(sends[0], deliveries[0])
    span = max(sends[-1], deliveries[-1]) - origin + 1e-9
    width = span / min(_MOST_BINS, 16 * len(sends))
    if period:
        width = period * 2 ** np.ceil(np.log2(width / period))
        origin -= (origin - deliveries[0] - 0.05 * width) % width
    size = int(span / width) + 2
    counts = np.array(
        [np.bincount(((t - origin) / width).astype(int), None, size) for t in (sends, deliveries)]
    )
    ahead = behind = Peak(0.0, 0.0, span)
    while (size := counts.shape[1]) >= _FEWEST_BINS:
        changes = counts - uniform_filter1d(counts, _TREND, output=float, mode="reflect")
        changes = np.sign(changes) * np.sqrt(np.abs(changes))  # or a few bursts would decide
        size = fft.next_fast_len(size, real=True)
        sums, squares = (
            fft.irfft(spectra[0].conj() * spectra[1], size)
            for spectra in (fft.rfft(changes, size), fft.rfft(changes**2, size))
        )
        scores = sums / np.sqrt(squares.clip(0) + 1)
        scores = np.maximum(scores, (scores + np.roll(scores, -1)) / np.sqrt(2))
        # A rhythm that the logs share shows at many lags, and so raises the bar.
        scores /= max(1.1, 1.48 * np.median(np.abs(scores)))
        # The further from lag 0, the more lags have been tried.
        scores -= np.log1p(np.minimum(np.arange(size), size - np.arange(size))) / 7 - 0.5
        later, earlier = scores[: size // 2].argmax(), scores[size // 2 :].argmax() + size // 2
        ahead = max(ahead, Peak(scores[later], later * width, width))
        behind = max(behind, Peak(scores[earlier], (earlier - size) * width, width))
        even = counts.shape[1] // 2 * 2
        counts, width = counts[:, 0:even:2] + counts[:, 1:even:2], 2 * width
    return ahead, behind


def slope_of_totals(model: SystemModel) -> tuple[float, float]:
    """Regress each round's deliveries on those that a model predicts, less their trends.

    Gives the slope, which is 1 if the model is right, and its standard error. A rhythm that sends
    and deliveries share only raises it. The model must not be crowded.
    """
    size, period = model.clock.stop - model.clock.first, model.as_timed_pool().period
    # Earlier rounds deliver what was sent before the logs began.
    first = int(np.ptp(model.delay.ppf([0, 0.99])) / period) + 1
    if not first + 2 * _GROUPS < size < 8 * _MOST_BINS:
        return 1.0, np.inf
    counts, (taps, keeps) = model.counts(), model.taps
    entered, delivered = (
        np.bincount(counts.rounds - model.clock.first, side.sum(axis=1), size)
        for side in (counts.real + counts.loops, counts.delivered)
    )
    law = fft.rfft(taps, size) / fft.rfft([1, -keeps], size)
    expected = model.noticed * fft.irfft(fft.rfft(entered) * law, size)
    totals = np.array([expected, delivered])[:, first:]
    # The trend is of earlier rounds alone. Later ones hold the replies to this round's deliveries.
    rounds = int(_TREND * max(model.delay.std / period, 1))
    x, y = totals - uniform_filter1d(totals, rounds, origin=(rounds - 1) // 2)
    group = np.arange(len(x)) * _GROUPS // len(x)
    products, squares = np.bincount(group, x * y), np.bincount(group, x * x) + 1e-9
    slope = products.sum() / squares.sum()
    error = np.sqrt(((products - slope * squares) ** 2).sum() + 1) / squares.sum()
    return float(slope), float(error)


def on_other_days(rows: Log, poll: float = 0.0) -> Log:
    """Put in place of each day's rows those of the next, or of the next week in a long log.

    That keeps each user's hours, and no link to any send. The last day takes the one before it.
    Users who answer their mail send in step with their `poll`, so rows move by whole polls.
    """
    first, last = rows.time[[0, -1]]
    cycle = _WEEK if last - first > 4 * _WEEK else _DAY
    if poll:
        cycle = min(cycle, (last - first) / 2) // poll * poll
    if not 0 < 2 * cycle <= last - first:
        return Log(rows.time[:0], rows.user[:0])
    later = rows.time >= first + cycle
    earlier = (rows.time > last - 2 * cycle) & (rows.time <= last - cycle)
    time = np.r_[rows.time[later] - cycle, rows.time[earlier] + cycle]
    return Log(time, np.r_[rows.user[later], rows.user[earlier]])


def peak_of_pairs(
    sent: Log,
    delivered: Log,
    control: Log,
    home: Ints,
    totals: Sequence[Peak],
    stated: DelayLaw | None,
) -> tuple[Peak, Anchors] | None:
    """Find the window of lags in which senders' likeliest receivers stand out most, if they do.

    Unlike the totals, pairs show how long a message itself stays, also where it is another that it
    pushes out of a pool. `home` is each sender's place among the receivers; those pairs are passed
    over, for a reply follows its cause closely. What also shows in the `control`, the deliveries
    `on_other_days`, comes of keeping the same hours, and does not count. Nor does a window in which
    other senders follow a send half as closely, since shared timing then explains it.
    """
    sends = np.bincount(sent.user)
    busiest = np.argsort(-sends, kind="stable")[:_MOST_SENDERS]
    busiest = busiest[: max(20, np.cumsum(sends[busiest]).searchsorted(_MOST_SENDS))]
    few = np.flatnonzero(np.isin(sent.user, busiest))[: 4 * _MOST_SENDS]
    span = float(np.ptp(sent.time))
    everyone, sent = sent, Log(sent.time[few], sent.user[few])
    nobody, themselves = Log(sent.time[:0], sent.user[:0]), np.arange(len(home))
    best = None
    for lag, width in _windows(span, len(delivered.time), totals):
        score, effect, anchors = _cross_validate(sent, delivered, control, home, lag, width)
        if score > (best[0].score if best else SIGNIFICANT):
            shared, by_timing, _ = _cross_validate(sent, everyone, nobody, themselves, 0, width)
            if shared < SIGNIFICANT / 2 or effect > 2 * by_timing:
                best = Peak(score, lag, width), anchors
    if best and stated:
        # Relayed messages show at a longer lag too, so the stated window stands if it is near best.
        low, lag, high = stated.ppf([0.1, 0.5, 0.9])
        width = max(high - low, span * 1e-9)
        score, _, anchors = _cross_validate(sent, delivered, control, home, lag, width)
        if score > max(0.7 * best[0].score, SIGNIFICANT):
            return Peak(score, lag, width), anchors
    return best


def _windows(span: float, deliveries: int, totals: Sequence[Peak]) -> Iterator[tuple[float, float]]:
    """Give lags and widths: every scale from lag 0, and around the peaks of the totals."""
    peaks = [peak for peak in totals if peak.score > SIGNIFICANT]
    width = min([span / deliveries, *(peak.width for peak in peaks)])
    while width < span / _FEWEST_BINS:
        yield width / 2, width
        for peak in peaks:
            if peak.width / 2 <= width <= 2 * abs(peak.lag):
                yield peak.lag + width / 4, width
        width *= 3


def _cross_validate(
    sent: Log, delivered: Log, control: Log, home: Ints, lag: float, width: float
) -> tuple[float, float, Anchors]:
    """Pick each sender's receiver on half of the time, and score the picks on the other half.

    Also gives their excess, as a share of all that a picked receiver gets.
    """
    ticks = (sent.time // width).astype(np.int64)
    bins, row = np.unique(ticks, return_inverse=True)
    receivers = control.user.max(initial=0) + 1
    popularity = np.bincount(delivered.user, minlength=receivers) / len(delivered.user)

    def contrast_of(rows: Log) -> tuple[csr_array, csr_array]:
        """Count deliveries in the bins, less those just before and after. Also gives the noise."""
        arrivals = ((rows.time - lag) // width).astype(np.int64)

        def within(wanted: Ints) -> csr_array:
            place = wanted.searchsorted(arrivals).clip(max=len(wanted) - 1)
            hit = wanted[place] == arrivals
            cells = place[hit], rows.user[hit]
            return csr_array((np.ones(hit.sum()), cells), shape=(len(bins), len(popularity)))

        during, around = within(bins), (within(bins - 2) + within(bins + 2)) / 2
        return during - around, during + around / 2

    contrast, noise = contrast_of(delivered)
    surplus = contrast.sum(axis=1)
    senders, sender = np.unique(sent.user, return_inverse=True)
    half, picks = ticks // _BLOCK % 2, np.full(len(ticks), -1)
    for learn in (half == 0, half == 1):
        cells = sender[learn], row[learn]
        sends = csr_array((np.ones(learn.sum()), cells), shape=(len(senders), len(bins))).sqrt()
        excess = (sends @ contrast).toarray() - np.outer(sends @ surplus, popularity)
        scores = excess / np.sqrt((sends.power(2) @ noise).toarray() + 1)
        scores[home[senders] >= 0, home[senders][home[senders] >= 0]] = 0
        picked = np.where(scores.max(axis=1) > 2, scores.argmax(axis=1), -1)
        picks[~learn] = picked[sender[~learn]]
    kept = picks >= 0
    anchors = Anchors(sent.time[kept], sent.user[kept], picks[kept])
    if not kept.any():
        return 0.0, 0.0, anchors
    _, cell, together = np.unique(
        (row * len(senders) + sender)[kept], return_inverse=True, return_counts=True
    )
    group = (sender + ticks // _BLOCK)[kept] % _GROUPS
    row, picks = row[kept], picks[kept]

    def by_group(contrast: csr_array) -> Floats:
        values = contrast[row, picks] - contrast.sum(axis=1)[row] * popularity[picks]
        return np.bincount(group, values / np.sqrt(together[cell]), _GROUPS).astype(float)

    sums = by_group(contrast)
    if _t_statistic(sums) > SIGNIFICANT and len(control.time):
        habitual = by_group(contrast_of(control)[0])
        sums -= habitual * (_t_statistic(habitual) > 2)  # or it would only add noise
    return (
        _t_statistic(sums),
        float(sums.sum() / (popularity[picks].mean() * len(delivered.time))),
        anchors,
    )


def _t_statistic(sums: Floats) -> float:
    return float(sums.sum() / np.sqrt(len(sums) * sums.var(ddof=1) + 1))
