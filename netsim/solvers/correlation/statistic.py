"""How far two users' series agree, against what their own bursts would give by chance."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.fft import dct
from scipy.special import expit, log_ndtr, logsumexp, ndtri_exp

from netsim.base.arrays import Floats, Ints
from netsim.base.compiled import compiled_with
from netsim.solvers.chance import judge, shifted
from netsim.solvers.correlation.series import (
    BINS,
    Events,
    Grid,
    Rows,
    Series,
    is_affordable,
    stretches,
)
from netsim.solvers.estimate import Estimate
from netsim.solvers.rounds import model_of, tally
from netsim.trace.observed import Observed
from netsim.trace.sightings import Sightings

SCALE_STEP = 4
DAY = 86_400
PARTNER_MEANS, FITTED_ROWS = np.linspace(0, 6, 25), 200  # the mean z of a partner, and its sample

_COSINES = dct(np.eye(BINS), norm="ortho").astype(np.float32)
_BAND = np.searchsorted([3, 5, 8, 12, 18, 28, 44], np.arange(BINS), "right")
_BANDS = (np.eye(8)[_BAND] / np.bincount(_BAND[1:]) ** 0.5).astype(np.float32)


class Scores(NamedTuple):
    z: Floats
    profiles: Floats
    diagnostics: dict[str, Any]
    backward: Floats | None = None


class Correlation:
    """Sums x(t) y(t) over windows, for every pair of users, with the sum's null distribution.

    Each window is centred, so only timing within it counts. A user's y is first reduced by its
    share of everyone else's, which removes a common rhythm and the firings of mixes. By chance, a
    window's term has the variance of a random shift, which is the product of the two spectra, and
    the skew of a rare coincidence if both rows are spiky. The tail is that of a Poisson variable
    with those moments.
    """

    def __init__(self, senders: int, receivers: int) -> None:
        self._sums = np.zeros((senders, receivers, 3), np.float32)

    def add(self, x: Series, y: Series, are_counts: bool = True) -> None:
        """Add some windows. Only series that `are_counts` have a share of the common traffic."""
        if len(x.keys) and len(y.keys):
            sender, rows, power, spikiness = _described(x)
            if are_counts:
                power, y = power * _crowding(x)[:, None], less_common(y)
            sides = sender, rows, power, spikiness, *_described(y)
            _add(self._sums, *sides, *meetings(x, y))

    def z(self) -> Rows:
        """Give values that are standard normal, or lighter in the upper tail, if unrelated."""
        total, variance, third = np.moveaxis(self._sums, 2, 0)
        variance = variance.clip(1e-12)
        z = total / np.sqrt(variance)
        # The signed root of the Poisson deviance, as a multiple of z. `excess` is count / mean - 1.
        excess = (total / variance * third / variance).clip(0.01)
        result: Rows = z * np.sqrt(2 * ((1 + excess) * np.log1p(excess) - excess)) / excess
        return result


def meetings(x: Series, y: Series) -> tuple[Ints, Ints]:
    """Give the first and the stop of the rows of `y` in the window of each row of `x`."""
    return y.window.searchsorted(x.window), y.window.searchsorted(x.window, "right")


def _pooled(series: Series, values: Rows) -> Rows:
    """Give each row the sum of these values over its window."""
    is_first = np.diff(series.window, prepend=-1) > 0
    totals: Rows = np.add.reduceat(values, np.flatnonzero(is_first))[is_first.cumsum() - 1]
    return totals


def _crowding(x: Series) -> Rows:
    """Say how much more than by chance different users are active in the same bins of a window."""
    own, rest = x.values.sum(axis=1), _pooled(x, x.values) - x.values
    parts = np.c_[BINS * _dots(x.values, rest), own * rest.sum(axis=1), own**2, np.ones_like(own)]
    together, apart, squares, users = _pooled(x, parts).T
    prior = 20 * squares / users + 1e-6  # as if from 20 pairs of independent users
    crowding: Rows = ((together + prior) / (apart + prior)).clip(1)
    return crowding


def less_common(y: Series) -> Series:
    """Take from each row its share of what the others in its window received."""
    rest = _pooled(y, y.values.clip(0)) - y.values.clip(0)
    own, theirs = y.values.sum(axis=1), rest.sum(axis=1)
    rest *= (own / np.maximum(theirs, np.abs(own)).clip(1e-6))[:, None]
    return y.having(y.values - rest)


def _described(series: Series) -> tuple[Ints, Rows, Rows, Rows]:
    """Give each row's user, centred values, power by band, and skew over norm."""
    rows = series.values - series.values.mean(axis=1, keepdims=True)
    energy = _dots(rows, rows)
    # Bounded, so that no single window can decide.
    scale = (energy + energy.mean() + 1e-6) ** -0.5
    rows *= scale[:, None]
    energy, squares = (energy * scale**2).clip(1e-12), rows * rows
    skew = np.abs(_dots(squares, rows)) * BINS**0.5 / energy**1.5
    kurtosis = _dots(squares, squares) * BINS / energy**2 - 3
    spikiness = np.sqrt(np.maximum(skew**2, kurtosis) / energy)
    return series.user, rows, (rows @ _COSINES) ** 2 @ _BANDS, spikiness


def _dots(one: Rows, other: Rows) -> Rows:
    dots: Rows = np.einsum("ij,ij->i", one, other)
    return dots


@compiled_with(fastmath=True)
def _add(
    sums: Rows,
    sender: Ints,
    x: Rows,
    x_power: Rows,
    x_spikiness: Rows,
    receiver: Ints,
    y: Rows,
    y_power: Rows,
    y_spikiness: Rows,
    first: Ints,
    stop: Ints,
) -> None:
    for a in range(len(sender)):
        for b in range(first[a], stop[a]):
            total = variance = np.float32(0)
            for t in range(BINS):
                total += x[a, t] * y[b, t]
            for band in range(8):
                variance += x_power[a, band] * y_power[b, band]
            sums[sender[a], receiver[b], 0] += total
            sums[sender[a], receiver[b], 1] += variance
            sums[sender[a], receiver[b], 2] += variance * variance * x_spikiness[a] * y_spikiness[b]


class Scan(NamedTuple):
    """Each pair's best z over several time scales, allowing for the choice, and its bin width."""

    z: Floats
    width: Floats


def scan(
    x: Events,
    y: Events,
    grids: Iterable[Grid],
    series: Callable[[Grid, range], tuple[Series, Series]],
    *,
    are_counts: bool = True,
) -> Scan:
    """Correlate `series(grid, windows)` on finer and finer grids, while that is affordable."""
    best, width, tried = np.full((x.users, y.users), -np.inf), np.zeros((x.users, y.users)), 0
    for grid in grids:
        keys = pd.unique(x.keys(grid)), pd.unique(y.keys(grid))
        if tried and not is_affordable(keys, (x.users, y.users), len(x.time) + len(y.time)):
            break
        correlation = Correlation(x.users, y.users)
        for windows in stretches(grid, x, y):
            correlation.add(*series(grid, windows), are_counts)
        z = correlation.z()
        width[z > best] = grid.width
        best, tried = np.maximum(best, z), tried + 1
    # Sidak's correction, and Bonferroni's where the first would round to 1.
    far = -ndtri_exp(np.minimum(log_ndtr(-best) + np.log(tried), 0))
    return Scan(np.where(best > 6, far, ndtri_exp(tried * log_ndtr(best))), width)


def grids_over(start: float, end: float, finest: float, coarsest: float = np.inf) -> list[Grid]:
    """List grids from coarse to fine, with bins from `finest` up to one window for all the time."""
    steps = np.log(min((end - start) / BINS, coarsest) / finest) / np.log(SCALE_STEP)
    widths = finest * float(SCALE_STEP) ** np.arange(max(int(steps), 0), -1, -1)
    return [Grid.over(start, end, width) for width in widths]


def shares_from(z: Floats, observed: Observed) -> Floats:
    """Estimate profiles. A pair's z grows as its messages over the root of the receiver's."""
    strength = z.clip(0)
    weights = expit(strength**2 / 2 - np.log(z.shape[1])) * strength
    weights *= np.sqrt(tally(observed.delivered))
    return normalised(weights)


def normalised(weights: Floats) -> Floats:
    shares: Floats = weights / weights.sum(axis=1, keepdims=True).clip(1e-30)
    return shares


def judged(
    observed: Observed, scores: Callable[[Observed], Scores], *, uses_sends: bool = True
) -> Estimate:
    """Score the pairs, check the scores against surrogates, and decide the links."""
    if poll := observed.system.poll:
        # A poll's phase is its user's own, so deliveries are spread over the time between polls.
        noise = np.random.default_rng(0).random(observed.delivered.count) - 0.5
        observed = _retimed(observed, observed.delivered.arrays()[0] + poll * noise)
    z, profiles, diagnostics, backward = scores(observed)
    nulls, expected = [], np.sqrt(2 * np.log(z.size))
    for surrogate in _surrogates(observed, uses_sends):
        null = scores(surrogate).z
        if null.max() > expected + 1:
            z = z * 2 / null.max()
        elif null.max() > expected:
            nulls.append(null)
    if uses_sends and z.max() > expected:
        nulls.append(_by_shared_timing(observed, scores, z))
    estimate = judge(observed, z, null=nulls, profiles=profiles, backward=backward)
    if "confidence" not in diagnostics:
        diagnostics = diagnostics | {"confidence": partner_chance(z, profiles.argmax(axis=1))}
    return replace(estimate, diagnostics=diagnostics)


def partner_chance(z: Floats, partner: Ints) -> Floats:
    """Give the chance that each sender's `partner` is theirs, beyond the chance of a guess.

    One z in a row has a raised mean. That mean is learnt from all rows, so scores too weak to link
    still count where most rows hold one, as far as the rows together speak against a mean of 0.
    Scores that a whole row shares, as from a common start, single out nobody.
    """
    some, guess = z[:: len(z) // FITTED_ROWS + 1], 1 / z.shape[1]
    fits = [(logsumexp(m * some, axis=1, b=guess) - m**2 / 2).sum() for m in PARTNER_MEANS]
    odds = PARTNER_MEANS[np.argmax(fits)] * z
    chance = np.exp(odds[np.arange(len(z)), partner] - logsumexp(odds, axis=1))
    is_raised = expit(logsumexp(fits, b=1 / len(fits)))
    return np.asarray(is_raised * (chance - guess).clip(0) / max(1 - guess, guess))


def _by_shared_timing(
    observed: Observed, scores: Callable[[Observed], Scores], z: Floats
) -> Floats:
    """Score senders against inboxes that each hold one other sender's messages."""
    model, (times, senders) = model_of(observed), observed.sent.arrays()
    seen = observed.delivered.arrays()[0]
    if model.whole_round_lag is None:
        times = times + model.delay.ppf(np.random.default_rng(0).random(len(times)))
        after = seen.searchsorted(times)
    else:
        rounds = model.clock.of_sends(times, 0) + model.whole_round_lag
        after = model.clock.of_deliveries(seen).searchsorted(rounds)
    if not model.is_smooth:  # messages leave only when a mix fires
        times = np.append(seen, np.inf)[after]
    order = np.argsort(times)[: np.count_nonzero(times < observed.end)]
    if not len(order):
        return np.zeros(1)
    inboxes = Sightings.whole(observed.sent.names, (times[order], senders[order]))
    null = scores(replace(observed, delivered=inboxes)).z
    if not observed.system.partial:  # partners write at the same times, and to each other
        home = observed.delivered.names.get_indexer(observed.sent.names)
        null[z.argmax(axis=0)[home[home >= 0]], home >= 0] = 0
    # Dummies that reach no real inbox fill these, and dilute the variance that is due to timing.
    arriving = np.mean(model.cover.real + model.cover.loop).clip(1e-3)
    shared = max(float(np.mean(null**2)) - 1, 0)
    return np.asarray(null * np.sqrt((1 + shared / arriving) / (1 + shared)))


def _surrogates(observed: Observed, uses_sends: bool) -> Iterator[Observed]:
    """Unrelate the users, but keep what makes some agree for ever: a beat, or their daily hours."""
    start, length = observed.start, observed.end - observed.start
    if is_periodic(Events.of(observed.delivered)):
        moved = shifted(observed.delivered, start, observed.end, length / 20, length / 10)
        yield replace(observed, delivered=moved)
    # Moving every inbox by the same days leaves them related to each other.
    if uses_sends and (days := round(length / DAY)) >= 2:
        times = observed.delivered.arrays()[0] - start
        yield _retimed(observed, start + (times + days // 2 * DAY) % (days * DAY))


def _retimed(observed: Observed, times: Floats) -> Observed:
    users, order = observed.delivered.arrays()[1], np.argsort(times)
    moved = Sightings.whole(observed.delivered.names, (times[order], users[order]))
    return replace(observed, delivered=moved)


def is_periodic(events: Events) -> bool:
    """Say whether a tenth of the users spend most of their time in gaps of one length."""
    gaps = [np.diff(np.unique(times[:5000])) for times in events.by_user()]
    gaps = [each for each in gaps if len(each) > 10 and 5 * each.max() < each.sum()]
    quartiles = [
        np.quantile(each, [0.25, 0.75], weights=each + 1e-12, method="inverted_cdf")
        for each in gaps[:: len(gaps) // 50 + 1]
    ]
    return 10 * sum(high < 1.3 * low for low, high in quartiles) > len(quartiles)
