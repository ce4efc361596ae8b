"""From scores to verdicts: how many pairs would score as well with no relationship?

Every method's links are decided here. The count comes from theory and, where there is one, from a
surrogate: the same data with each user's times shifted, which keeps their bursts and rhythm but
no relationship. Whichever expects more false links is believed.
"""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import scipy  # which loads `optimize`, a fifth of a second, on first use
from scipy import special
from scipy.sparse import csr_array, issparse

from netsim.base.arrays import Bools, Floats, Ints
from netsim.solvers.estimate import Estimate, flattened
from netsim.trace.observed import Observed
from netsim.trace.sightings import Sightings

FALSE_LINK_RATE = 0.05
# The chance of linking anything in noise. It leaves room for `auto` to ask several methods.
FALSE_ALARM_RATE = 0.01
CONTROL_MESSAGES = 30_000  # in the inboxes of a control, where there is a choice
OPEN = 0.5  # the chance given to a pair that would be linked, if nothing else could explain it
TAIL = 20  # the surrogate's best scores, from which higher ones are extrapolated
TAIL_INDEX = 5  # the power by which they thin out
LIKELY_ODDS = 2.0  # log odds. Lower ones are mostly the prior's
LEAST_RELATED = 1e-9
_LEAST_ODDS = special.logit(FALSE_LINK_RATE)  # lower odds say nothing of the tail

Null = tuple[Floats, int]  # the z-values of unrelated pairs, and how many pairs were tried


def shifted(
    sightings: Sightings, start: float, end: float, least: float, most: float, seed: int = 0
) -> Sightings:
    """Move each user by `least` to `most` seconds either way, circularly in [start, end)."""
    times, users = sightings.arrays()
    moved = start + (times - start + offsets(len(sightings.names), least, most, seed)[users]) % (
        end - start
    )
    order = np.lexsort((users, moved))
    return Sightings.whole(sightings.names, (moved[order], users[order]))


def offsets(users: int, least: float, most: float, seed: int = 0) -> Floats:
    """Draw each user's shift."""
    rng = np.random.default_rng(seed)
    shifts: Floats = rng.uniform(least, most, users) * rng.choice([-1, 1], users)
    return shifts


def departed(sent: csr_array, tick: Ints, delay: Floats, rng: np.random.Generator) -> csr_array:
    """Move each message to a row in which it might leave. `tick` and `delay` are as in `Stays`."""
    sends = sent.tocoo()
    row, sender = (each.repeat(sends.data.astype(int)) for each in sends.coords)
    lag = rng.choice(len(delay), len(row), p=delay / delay.sum())
    left = tick.searchsorted(tick[row] + lag, "right") - 1
    return csr_array((np.ones(len(row)), (left, sender)), sent.shape)


def judge(
    observed: Observed,
    z: Any,
    *,
    null: Any = None,
    profiles: Any = None,
    backward: Floats | None = None,
    confounded: Any = None,
    diagnostics: dict[str, Any] | None = None,
) -> Estimate:
    """Make an estimate of z-values, which are about standard normal for unrelated pairs.

    `z` is a table of senders by receivers, dense or sparse. `null` is the same statistic on a
    surrogate, or a list of several, of which the worst counts. `profiles` default to the chances of
    being related, scaled to sum to 1. The estimate's evidence is the log odds of being related.

    If `z` shows only that mail passes between two users, `backward` is the chance that none of it
    goes this way. Both are then dense. `confounded` is a sharper z that other causes may raise too,
    so it ranks pairs but makes none likelier than not.
    """
    tables = {"z": z, "probability": profiles, "confounded": confounded}
    cells, values = flattened(observed, {k: t for k, t in tables.items() if t is not None})
    senders, receivers = len(observed.sent.names), len(observed.delivered.names)
    nulls = [] if null is None else null if isinstance(null, list) else [null]
    nulls = [
        (np.ravel(each.data if bool(issparse(each)) else each), senders * receivers)
        for each in nulls
    ]
    values["z"] = np.nan_to_num(values["z"])
    doubt = doubt_of_z(values["z"], senders * receivers, nulls)
    if backward is not None:
        doubt += (1 - doubt) * backward.ravel()
    rank = values.pop("confounded", values["z"])
    if confounded is not None:
        doubt = np.minimum(doubt, doubt_of_z(rank, senders * receivers).clip(OPEN))
    values |= verdicts(doubt, rank)
    if profiles is None:
        weights = values["related"] + LEAST_RELATED * special.expit(values["z"])
        values["probability"] = (
            weights / np.bincount(cells // receivers, weights)[cells // receivers]
        )
    elsewhere = {"evidence": np.full(senders, values["evidence"].min(initial=0) - 1)}
    return Estimate.of_pairs(observed, cells, values, elsewhere=elsewhere, diagnostics=diagnostics)


def doubt_of_z(z: Floats, pairs: int, nulls: Sequence[Null] = ()) -> Floats:
    """Give each z-value's chance of coming from an unrelated pair, among that many `pairs`."""
    doubt, telling = np.ones(len(z)), np.flatnonzero(z > 1)
    order = telling[np.argsort(-z[telling])]
    expected = pairs * special.ndtr(-z[order])
    for null, tried in nulls:
        expected = np.maximum(expected, pairs * _share_above(z[order], null[null > 1], tried))
    doubt[order] = _local_rates(expected)
    return doubt


def _share_above(z: Floats, null: Floats, tried: int) -> Floats:
    """Give the share of a control's `tried` pairs above each z. `null` has its values above 1.

    Its tail is only roughly known, so it counts as a normal one stretched to fit its best values,
    or as their own where they are clearly too many.
    """
    usual = min(TAIL / 2, tried / 6)
    best = np.sort(null)[::-1][: int(usual)]
    normal = -special.ndtri((np.arange(len(best)) + 0.5) / tried)
    share: Floats = special.ndtr(-z / max(best.sum() / (normal.sum() + 1e-9), 1))
    if np.count_nonzero(null > -special.ndtri(usual / tried)) > usual + 2 * math.sqrt(usual):
        share = np.maximum(share, _by_chance(z**2 / 2, null**2 / 2) / tried)
    return share


def z_of_doubt(doubt: Floats, pairs: int) -> Floats:
    """Give the z-values that `doubt_of_z` turns into these chances, if they are the best ones.

    >>> doubt_of_z(z_of_doubt(np.array([0.2, 0.01]), 1000), 1000).round(6).tolist()
    [0.2, 0.01]
    """
    order, z = np.argsort(doubt), np.empty(len(doubt))
    z[order] = -special.ndtri(doubt[order].clip(1e-6).cumsum() / pairs)
    return z


def doubt_of_odds(log_odds: Floats, expected: Floats) -> Floats:
    """Give each pair's chance of being unrelated: the model's, unless a control says more.

    `expected` counts, for every pair, the unrelated pairs that would score as well.
    """
    doubt: Floats = special.expit(-log_odds)
    telling = np.flatnonzero(log_odds > _LEAST_ODDS)
    order = telling[np.argsort(-log_odds[telling])]
    doubt[order] = np.maximum(doubt[order], _local_rates(expected[order]))
    return doubt


def as_good(log_odds: Floats, control: Floats) -> Floats:
    """Count the log odds of a `control` that are above each of `log_odds`."""
    return _by_chance(log_odds - _LEAST_ODDS, control[control > _LEAST_ODDS] - _LEAST_ODDS)


def beats(one: Floats, other: Floats) -> bool:
    """Say whether one set of log odds has more weight above 0 than another, beyond chance."""
    weights = np.append(one[one > 0], -other[other > 0])
    return bool(weights.sum() > special.ndtri(1 - FALSE_LINK_RATE) * np.linalg.norm(weights))


def surplus(log_odds: Floats, control: Floats) -> int:
    """Count the `LIKELY_ODDS` beyond those of a `control`, or give 0 if that may be chance.

    >>> surplus(np.full(80, 3), np.full(20, 3)), surplus(np.full(25, 3), np.full(20, 3))
    (60, 0)
    """
    more, fewer = (int(np.count_nonzero(each > LIKELY_ODDS)) for each in (log_odds, control))
    return (more - fewer) * bool(special.bdtr(fewer, more + fewer, 0.5) < FALSE_ALARM_RATE)


def rescaled(log_odds: Floats, own: Floats, other: Floats, larger: float) -> Floats:
    """Stretch log odds as their `own` decoys' must be to match those of an `other` fit.

    The other fit has `larger` times as many receivers.
    """

    def tail(odds: Floats, count: int) -> float:
        best = np.sort(np.append(odds.clip(_LEAST_ODDS), np.full(count, _LEAST_ODDS)))[-count:]
        return float(best.mean() - 2 * _LEAST_ODDS)

    stretch = tail(other, math.ceil(TAIL * larger)) / tail(own, TAIL)
    return np.asarray(_LEAST_ODDS + (log_odds - _LEAST_ODDS) * stretch)


def verdicts(doubt: Floats, score: Floats) -> dict[str, Any]:
    """Give `related`, `linked` and `evidence`: the log odds, in which `score` breaks ties."""
    odds = -special.logit(doubt.clip(1e-300, 1 - LEAST_RELATED))
    return {
        "related": 1 - doubt,
        "evidence": odds + 1e-3 * np.arcsinh(score),
        "linked": discoveries(doubt),
    }


def discoveries(doubt: Floats) -> Bools:
    """Link the surest pairs, while `FALSE_LINK_RATE` of them at most are expected to be false.

    No link is more likely false than true, and there is none unless the best is beyond chance.

    >>> discoveries(np.array([0.3, 0.001, 0.9, 0.08])).tolist()
    [False, True, False, True]
    """
    ranked = np.sort(doubt[doubt < 0.5])
    if not len(ranked) or ranked[0] > FALSE_ALARM_RATE:
        return np.zeros(len(doubt), bool)
    too_many = ranked.cumsum() > FALSE_LINK_RATE * np.arange(1, len(ranked) + 1)
    found: Bools = doubt < ranked[too_many].min(initial=0.5)
    return found


def _by_chance(scores: Floats, surrogate: Floats) -> Floats:
    """Count a surrogate's scores above each of `scores`. Both are in nats, and not negative.

    The best few are smoothed by a Lomax law of the same mean: an exponential tail whose scale
    varies, as a wrong model's does with each pair's traffic. A right model has a scale of 1, and
    that counts as a few of them.
    """
    pooled = np.sort(np.append(0.0, surrogate))
    tail = min(TAIL, len(pooled) - 1)
    knee = pooled[-tail - 1]
    mean = ((pooled[-tail - 1 :] - knee).sum() + math.sqrt(TAIL)) / (tail + math.sqrt(TAIL))
    smooth = tail * (1 + (scores - knee).clip(0) / mean / (TAIL_INDEX - 1)) ** -TAIL_INDEX
    counted = len(pooled) - 1 - pooled[1:].searchsorted(scores)
    return np.where(scores > knee, smooth, counted)


def _local_rates(expected: Floats) -> Floats:
    """Turn the false pairs expected down to each rank into a chance that rises with the rank."""
    steps = np.diff(expected, prepend=0).clip(0)
    rates: Floats = scipy.optimize.isotonic_regression(steps).x.clip(max=1) if len(steps) else steps
    return rates
