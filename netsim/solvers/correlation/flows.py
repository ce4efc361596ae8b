"""Flow matching: comparing each inbox with each sender's delayed stream, in continuous time."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import expit, ndtri, ndtri_exp

from netsim.base.arrays import Bools, Floats, Ints
from netsim.solvers.chance import z_of_doubt
from netsim.solvers.correlation.inboxes import fills_with_loops
from netsim.solvers.correlation.series import (
    BINS,
    Events,
    Grid,
    Rows,
    Series,
    is_affordable,
    stretches,
)
from netsim.solvers.correlation.statistic import (
    Correlation,
    Scores,
    judged,
    normalised,
    shares_from,
)
from netsim.solvers.correlation.streams import StreamMatches, matching
from netsim.solvers.estimate import Estimate
from netsim.solvers.methods import attack_method, too_many_pairs
from netsim.solvers.rounds import model_of, tally
from netsim.trace.observed import Observed

STREAM = 8  # packets in a window
SPREAD = 12  # bins of a window that a stream fills, and a few bursts do not
FORCED = 20.0  # log odds in favour of having a partner
TEMPER = 2 / 3  # a Gaussian model overstates how rare a close match is


class _Flows(NamedTuple):
    grid: Grid
    kernel: Floats
    sends: Events
    deliveries: Events


def _flows(observed: Observed) -> _Flows | None:
    """Lay a grid over the traffic. If it is too much to compare, keep the busiest windows."""
    delay = model_of(observed).delay
    least, low, high, most = delay.ppf([0.001, 0.25, 0.75, 0.95])
    sends = Events.of(observed.sent).later(least)
    deliveries = Events.of(observed.delivered)
    # Earlier deliveries may come from sends that were not seen.
    start = observed.start + min(max(most, 0), (observed.end - observed.start) / 2)
    gaps = np.diff(np.unique(sends.time[:100_000]), append=observed.end + abs(least))
    width = max((high - low) / 2.5, np.median(gaps) / BINS)
    grid = Grid.over(start, observed.end, width)
    # The chance of each lag in bins, for a send anywhere in its own.
    lags = np.arange(BINS + 2)[:, None] - np.linspace(0.05, 0.95, 10)
    kernel = np.diff(delay.cdf(least + grid.width * lags).mean(axis=1))
    sides = [pd.factorize(side.keys(grid)) for side in (sends, deliveries)]
    counts = [np.bincount(row) for row, _ in sides]
    users, packets = (sends.users, deliveries.users), len(sends.time) + len(deliveries.time)
    for fewest in 2 ** np.arange(12):
        one, other = (keys[n >= fewest] for (_, keys), n in zip(sides, counts, strict=True))
        if not (len(one) and len(other)):
            break
        if is_affordable((one, other), users, packets):
            kept = [(n >= fewest)[row] for (row, _), n in zip(sides, counts, strict=True)]
            return _Flows(grid, kernel, sends.where(kept[0]), deliveries.where(kept[1]))
    return None


def _objection(observed: Observed) -> str | None:
    if reason := too_many_pairs(observed):
        return reason
    return None if _flows(observed) else "there are many users, and none sends a stream of packets"


def _has_streams(observed: Observed) -> bool:
    """Say whether a fair part of the traffic comes as several packets of one user per delay."""
    time, user = (column[:200_000] for column in observed.sent.arrays())
    order = np.argsort(user, kind="stable")
    time, user, model = time[order], user[order], model_of(observed)
    spans = (time[STREAM:] - time[:-STREAM])[user[STREAM:] == user[:-STREAM]]
    is_dense = spans < STREAM * model.delay.std
    return model.is_smooth and 10 * int(is_dense.sum()) > len(time)


@attack_method("flow-matching", refuses=_objection, helps=_has_streams)
def flow_matching(observed: Observed) -> Estimate:
    """Match each inbox with the sender whose stream, delayed, it resembles.

    A sender's expected deliveries are their sends convolved with the delay law. Each receiver's own
    loops are taken from their inbox. Two tests follow: the correlation of the two series, which
    finds any steady share of a stream, and the likelihood that a whole stream went to one receiver
    for a while, which finds a download in seconds. Sinkhorn's method then pairs the streams off.
    The setting is that of Oldenburg, Juarez, Argones Rúa and Diaz, "MixMatch", PoPETs 2024.

    >>> import netsim
    >>> sim = netsim.Simulation(netsim.ContinuousMix(mean_delay=0.05), netsim.Cascade(), seed=1)
    >>> for n in range(20):
    ...     _ = sim.add_user(f"server{n}", netsim.Poisson({f"client{n}": 50}))
    >>> estimate = netsim.attack(sim.run(until=10).observed, "flow-matching")
    >>> estimate.profiles.loc["server7"].idxmax(), estimate.linked.loc["server7", "client7"].item()
    ('client7', True)
    """
    return judged(observed, _scores)


def _scores(observed: Observed) -> Scores:
    z, ratios, found, tries = _compared(observed)
    as_receiver = observed.delivered.names.get_indexer(observed.sent.names)
    selves = np.flatnonzero(as_receiver >= 0), as_receiver[as_receiver >= 0]
    z[selves], ratios[selves] = 0, -np.inf
    # Assuming that every stream has a partner names more of them, but says nothing of how surely.
    paired, confidence = matching(ratios + FORCED), matching(ratios).sum(axis=1, keepdims=True)
    # Chance reaches a likelihood ratio L at most once in L tries, and only some pairs had a try.
    best = ratios.max(axis=1, keepdims=True)
    is_likely = ratios > (TEMPER * np.minimum(best, ratios.max(axis=0))).clip(0)
    surprise = (TEMPER * ratios[is_likely] + np.log(z.size / max(tries, 1))).clip(0)
    correlated = expit(z.max(axis=1, keepdims=True).clip(0) ** 2 / 2 - np.log(z.size))
    weights = paired * confidence + shares_from(z, observed) * correlated * (1 - confidence)
    is_sure = is_likely & (TEMPER * ratios > np.log(100 * max(tries, 1)))
    is_strong = is_sure | (z > np.sqrt(2 * np.log(z.size)))
    z[is_likely] = np.maximum(z[is_likely], -ndtri_exp(-surprise))
    # Weak evidence for a pair counts for little if the sender's stream plainly went elsewhere.
    is_outbid = (best > 0) & ~is_strong
    z[is_outbid] = np.minimum(z[is_outbid], ndtri(paired[is_outbid].clip(1e-3)) + 3)
    # Where most streams find a partner, a pair gains from its rivals being taken.
    looks = max(tries / max(np.isfinite(ratios).sum(), 1), 1)
    together = matching(TEMPER * ratios - np.log(looks), learns=True)
    z[together > 0.5] = np.maximum(
        z[together > 0.5], z_of_doubt(1 - together[together > 0.5], z.size)
    )
    # A sender with several streams in turn shares its traffic as their lengths.
    weights = np.maximum(weights, is_sure * ratios.clip(0) / best.clip(1) * (paired < 0.5) * 0.99)
    has_no_match = best < 0  # no stream matches, so the correlation has the last word
    partner = weights.argmax(axis=1)
    main = np.arange(len(z)), partner
    is_whole = _went_whole(observed, partner, found[main])
    diagnostics = {
        "confidence": np.maximum(paired * confidence, has_no_match * correlated).max(axis=1),
        "matched": is_whole & (ratios[main] > 0),
        "accounted": is_whole & is_sure[main],
    }
    return Scores(z, normalised(weights), diagnostics)


def _went_whole(observed: Observed, partner: Ints, found: Rows) -> Bools:
    """Mark the senders whose partner got as many packets as they sent, own loops apart.

    Users of like activity have totals that agree by chance, so most must have been `found` there.
    """
    sent, got = tally(observed.sent), np.append(tally(observed.delivered), 0)
    as_receiver = observed.delivered.names.get_indexer(observed.sent.names)
    fills = fills_with_loops(model_of(observed).cover)
    given = sent - fills * got[as_receiver]
    got[as_receiver] -= fills * sent
    agrees = np.abs(got[partner] - given) < 0.03 * given + 3 * np.sqrt(sent)
    return np.asarray(agrees & (2 * found > given))


def _compared(observed: Observed) -> tuple[Floats, Floats, Rows, float]:
    """Give the correlations' z, and the streams' log likelihood ratios, packets and tries."""
    model, shape = model_of(observed), (len(observed.sent.names), len(observed.delivered.names))
    if (flows := _flows(observed)) is None:
        return np.zeros(shape), np.full(shape, -np.inf), np.zeros(shape, np.float32), 0
    (grid, kernel, sends, deliveries), cover = flows, model.cover
    as_receiver = observed.delivered.names.get_indexer(observed.sent.names)
    as_sender = observed.sent.names.get_indexer(observed.delivered.names)
    # Of what a sender sends while it streams: every slot is real, if it has slots.
    fills = fills_with_loops(cover)
    # The allowance for a log's stray rows is no loss that a stream is known to suffer.
    noticed, seen = np.divide([model.noticed, model.seen_sends], 1 - model.unmatched)
    streamed = np.where(fills, 1, np.where(cover.slot > 0, cover.slot, cover.real)) * noticed
    share = min(float(np.median(streamed)) * seen, 0.995)
    correlation, streams = Correlation(*shape), StreamMatches(shape, kernel, share)
    for windows in stretches(grid, sends, deliveries):
        x, y = sends.series(grid, windows, kernel), deliveries.series(grid, windows)
        when = cover.stretch(grid.start + (x.window - 0.5) * BINS * grid.width), x.user
        looped = x.having(x.values * (cover.loop[when] * noticed)[:, None])
        loops, sent = (_own(side, as_receiver, y) for side in (looped, x))
        inboxes = y.having(y.values - loops)
        # An inbox that lacks many of its loops shows what its user sent, not what they got.
        net, loop_total = inboxes.values.sum(axis=1), loops.sum(axis=1)
        correlation.add(x, inboxes.where(~_is_stream(-net, loop_total)))

        # Where empty slots carry loops, what did not come back is what went to others.
        returned = _own(y, as_sender, x) * fills[x.user, None]
        x = x.having(x.values * streamed[when][:, None] - returned)
        x = x.where(_is_stream(x.values.sum(axis=1), returned.sum(axis=1)))
        kept = _is_stream(net, loop_total) & (np.count_nonzero(y.values, axis=1) >= SPREAD)
        if len(x.keys) and kept.any():
            loop_share = loop_total / sent.sum(axis=1).clip(1e-6)
            streams.add(x, inboxes.where(kept), loop_total[kept] / BINS, loop_share[kept])
    return correlation.z().astype(float), streams.log_ratios(), streams.found, streams.tries()


def _is_stream(packets: Rows, loops: Rows) -> Bools:
    is_stream: Bools = packets > STREAM + np.sqrt(loops)
    return is_stream


def _own(series: Series, numbers: Ints, other: Series) -> Rows:
    """Give each row of `other` the same user's row of `series`. `numbers` translates the users."""
    series = series.where(numbers[series.user] >= 0)
    return series._replace(keys=series.window * other.users + numbers[series.user]).at(other.keys)
