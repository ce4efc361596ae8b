"""The mixture solver's inner loops: belief propagation, one receiver at a time.

A receiver's n deliveries are a mixture of columns: each source's expected departures, and the
background. Giving a column the weight w, and the rest 1 - w, has the likelihood ratio

    product over deliveries of (1 - w + w y),    y = the column's density over the rest's.

A source is unrelated, or has a log-normal share w n / mass. The integral over w is by Laplace's
method. Each delivery is told a column's weight as all other deliveries would have it, so that no
chance meeting confirms itself.

That takes deliveries to be independent, so a sender who meets one burst of a stranger's mail, or
keeps a stranger's hours, is credited with every message. The fit therefore ends with more columns,
the inbox's echoes, by which a delivery makes later ones likelier, as in a Hawkes process. A source
loses most of the odds that they can explain as well. Its share stays that of the first fit.
"""

import math
from typing import NamedTuple

import numpy as np

from netsim.base.arrays import Floats, Ints
from netsim.base.compiled import compiled
from netsim.solvers.bayes.sources import CROWD, Rows, Sources, departures, fast

BATCH = 24  # sources that one screen adds
MOST_SCREENS, MOST_COLUMNS = 20, 400
MOST_EDGES = 1 << 24
MOST_SWEEPS, SETTLED = 8, 0.3  # the change of a weight, in its standard deviations
HOPELESS, LIKELY, CLEAR, SURE = -9.0, -2.0, 3.0, 1e3  # log odds
VAGUE = 3.0  # the width of the prior on a column that is no relationship
BLOCKS = 8  # of time, over which a pair's messages are compared with its sender's
BACKGROUNDS = 3
# An echo also takes the later messages of a true sender's burst, so it is not wholly believed.
ECHO_WEIGHT, ECHO_SWEEPS = 0.8, 4

# What is kept of a column. The last ones are its state between sweeps.
SOURCE, RECEIVER, ODDS, WEIGHT, VARIANCE, RATIO, SCATTER = range(7)
PRIOR, CENTRE, WIDTH, LOGIT, MASS, FIRST, STOP = range(7, 14)
RESULTS, FIELDS = 7, 14


class SharePrior(NamedTuple):
    """Each receiver's log odds of a relationship, and the law of a related pair's log share."""

    odds: Floats
    centre: float
    width: float


class _ReceiverFit(NamedTuple):
    """One receiver's fit. It got mail that many `times` in each `row`, whose tick is `delivered`.

    A column's edges run from its `FIRST` to its `STOP`. Each joins it to the delivery `where`, and
    has in `edges` a density, what it adds to that delivery's `rate`, and two places to work in.
    `totals` holds n and the mass of all columns.
    """

    row: Ints
    delivered: Ints
    times: Floats
    rate: Floats
    totals: Floats
    where: Ints
    edges: Floats


@fast
def _update(column: Floats, inbox: _ReceiverFit) -> float:
    """Refit one column given the rest, and give how far it moved."""
    _, _, count, rate, totals, where, edges = inbox
    first, stop = np.uintp(column[FIRST]), np.uintp(column[STOP])
    density, added, ratio, times = edges[0], edges[1], edges[2], edges[3]
    n, others = totals[0], max(totals[1] - column[MASS], 1e-9 * totals[1])
    for e in range(first, stop):
        d = np.uintp(where[e])
        rate[d] = max(rate[d] - added[e], 1e-9 * rate[d])
        ratio[e - first], times[e - first] = density[e] * others / rate[d], count[d]
    logit, precision = column[LOGIT], column[WIDTH] ** -2
    curve = step = 1.0
    for _ in range(12):
        t = math.exp(logit)
        w = t / (1 + t)
        taken = unsure = 0.0
        for e in range(stop - first):
            left = 1 / (1 + t * ratio[e])
            taken += times[e] * (1 - left)
            unsure += times[e] * (1 - left) * left
        pull = (math.log(w) - column[CENTRE]) * precision
        slope = taken - (n + 1) * w - (1 - w) * pull
        curve = (1 - w) * ((n + 1 - pull) * w + (1 - w) * precision) - unsure
        curve = max(curve, min(precision, 1.0) / 2)
        step = min(max(slope / curve, -1.5), 1.5)
        logit += step
        if step * step * curve < SETTLED**2:
            break
    t = math.exp(logit)
    w = t / (1 + t)
    fit, product = -n * math.log1p(t), 1.0
    for e in range(stop - first):
        if times[e] > 1:
            fit += times[e] * math.log(1 + t * ratio[e])
        elif (product := product * (1 + t * ratio[e])) > 1e200:  # quicker than a logarithm each
            fit, product = fit + math.log(product), 1.0
    fit += math.log(product)
    occam = (
        math.log((1 - w) ** 2 * precision / curve) - (math.log(w) - column[CENTRE]) ** 2 * precision
    )
    odds = column[PRIOR] + fit + occam / 2
    against, stiffness = math.exp(-min(max(odds, -300.0), 300.0)), max(curve, 1.0)
    # Without one delivery, both the weight and the odds are a little lower.
    for e in range(first, stop):
        y = ratio[e - first]
        without = t * (stiffness + w) / (stiffness + t * y / (1 + t * y))
        added[e] = others * density[e] * without / (1 + against * (1 + without * y))
        rate[np.uintp(where[e])] += added[e]
    before, mass = column[MASS], others * t / (1 + against * (1 + t))
    column[ODDS], column[WEIGHT], column[VARIANCE], column[RATIO] = odds, w, 1 / curve, fit
    column[LOGIT], column[MASS], totals[1] = logit, mass, others + mass
    return float(abs(mass - before) / max(mass, before, others * t) * math.sqrt(curve))


@fast
def _screen(
    sources: Sources,
    delivered: Ints,
    pull: Floats,
    expected: float,
    seen: Ints,
    sums: Floats,
    touched: Ints,
    stamp: int,
) -> Ints:
    """Give the sources not `seen` that send most before the deliveries, as weighed by `pull`."""
    starts, senders, weights = sources.by_tick
    found = first = stop = k = 0
    while first < len(delivered):
        if first == stop:
            k = max(k, np.searchsorted(sources.ticks, delivered[first] - sources.near + 1))
        if k == len(sources.ticks):
            break
        now = sources.ticks[k]
        while stop < len(delivered) and delivered[stop] < now + sources.near:
            stop += 1
        while first < stop and delivered[first] < now:
            first += 1
        total = 0.0
        for d in range(first, stop):
            total += pull[d] * sources.delay[delivered[d] - now]
        if total > 0:
            for entry in range(np.uintp(starts[k]), np.uintp(starts[k + 1])):
                source = np.uintp(senders[entry])
                touched[found] = source
                found += sums[source] == 0
                sums[source] += total * weights[entry] + 1e-200
        k += first < stop
    best, scores = np.full(BATCH, -1), np.full(BATCH, -np.inf)
    for source in touched[:found]:
        score = (sums[source] - expected * sources.mass[source]) / sources.spread[source]
        sums[source] = 0
        if score > scores[-1] and seen[source] != stamp:
            place = BATCH - 1
            while place and scores[place - 1] < score:
                best[place], scores[place] = best[place - 1], scores[place - 1]
                place -= 1
            best[place], scores[place] = source, score
    return best


@compiled
def _scatter(sources: Sources, column: Floats, inbox: _ReceiverFit) -> float:
    """Give the variance of a pair's messages between blocks of time, over a Poisson one."""
    starts, sent, weights = sources.by_source
    source, scale = int(column[SOURCE]), BLOCKS / (sources.tick[-1] + 1)
    got, due, squares = np.zeros(BLOCKS), np.zeros(BLOCKS), 1e-9
    for e in range(int(column[FIRST]), int(column[STOP])):
        d = inbox.where[e]
        share = inbox.edges[1, e] / inbox.rate[d]
        got[int(inbox.delivered[d] * scale)] += inbox.times[d] * share
        squares += inbox.times[d] * share**2
    for send in range(starts[source], starts[source + 1]):
        due[min(int(sent[send] * scale), BLOCKS - 1)] += weights[send]
    each, total = got.sum() / due.sum(), 0.0
    for block in range(BLOCKS):
        total += (got[block] - each * due[block]) ** 2
    return total / squares * BLOCKS / (BLOCKS - 1)


@compiled
def _opened(sources: Sources, j: int, columns: Floats, where: Ints, edges: Floats) -> _ReceiverFit:
    """Start the fit of receiver j, with all its deliveries left to the background."""
    starts, rows, counts = sources.by_receiver
    row, count = rows[starts[j] : starts[j + 1]], counts[starts[j] : starts[j + 1]]
    size, n = len(row), count.sum()
    delivered, rate = np.empty(size, np.int64), np.zeros(size)
    for c in range(BACKGROUNDS):
        column = columns[c]
        column[PRIOR], column[CENTRE], column[WIDTH], column[LOGIT] = SURE, -VAGUE, VAGUE, -1.0
        column[FIRST], column[STOP], column[MASS] = c * size, (c + 1) * size, 1 / BACKGROUNDS
        for d in range(size):
            density, e = sources.background[c, row[d]], c * size + d
            if c == BACKGROUNDS - 1:  # as all deliveries to others
                density = (density - count[d]) / (sources.deliveries - n + 1)
            where[e], edges[0, e], edges[1, e] = d, density, density / BACKGROUNDS
            delivered[d] = sources.tick[row[d]]
            rate[d] += density / BACKGROUNDS
    return _ReceiverFit(row, delivered, count, rate, np.array([n, 1.0]), where, edges)


@compiled
def _admit(sources: Sources, column: Floats, inbox: _ReceiverFit) -> bool:
    """Give a new column its edges and fit it. Says whether it is worth keeping."""
    starts, sent, weights = sources.by_source
    row, delivered, _, _, _, where, edges = inbox
    source, first = int(column[SOURCE]), int(column[FIRST])
    sends = slice(starts[source], starts[source + 1])
    stop = first + departures(
        sent[sends], weights[sends], delivered, sources.delay, where[first:], edges[0, first:]
    )
    for e in range(first, stop):
        edges[0, e] *= sources.leave[row[where[e]]] / sources.mass[source]
        edges[1, e] = 0
    column[STOP], column[LOGIT], column[MASS], column[SCATTER] = stop, min(column[CENTRE], 0), 0, 0
    _update(column, inbox)
    if column[ODDS] > HOPELESS:
        return True
    _withdraw(column, inbox)
    return False


@compiled
def _withdraw(column: Floats, inbox: _ReceiverFit) -> None:
    """Take a column's weight out of the fit, until its next update."""
    _, _, _, rate, totals, where, edges = inbox
    for e in range(int(column[FIRST]), int(column[STOP])):
        rate[where[e]] = max(rate[where[e]] - edges[1, e], 1e-9 * rate[where[e]])
        edges[1, e] = 0
    totals[1], column[MASS] = max(totals[1] - column[MASS], 1e-9 * totals[1]), 0


@compiled
def _renormalise(columns: Floats, inbox: _ReceiverFit) -> None:
    """Sum afresh. The masses of a small inbox shrink together, down to the sums' rounding error."""
    total = 0.0
    for column in columns:
        total += column[MASS]
    inbox.rate[:], inbox.totals[1] = 0, 1
    for column in columns:
        column[MASS] /= total
        for e in range(int(column[FIRST]), int(column[STOP])):
            inbox.edges[1, e] /= total
            inbox.rate[inbox.where[e]] += inbox.edges[1, e]


@compiled
def _settle(columns: Floats, inbox: _ReceiverFit, sweeps: int) -> None:
    """Refit the columns in turn, until they stop moving."""
    for _ in range(sweeps):
        if inbox.totals[1] < 1e-4:
            _renormalise(columns, inbox)
        moved = 0.0
        for c in range(len(columns)):
            if c < BACKGROUNDS or columns[c, ODDS] > HOPELESS:
                moved = max(moved, _update(columns[c], inbox) * (c >= BACKGROUNDS))
        if moved < SETTLED:
            break


@compiled
def _admit_echo(sources: Sources, memory: float, column: Floats, inbox: _ReceiverFit) -> None:
    """Give a column the inbox's own earlier deliveries, fading over `memory` rounds, and fit it."""
    (row, _, count, _, totals, where, edges), rounds = inbox, sources.rounds
    first, earlier, scale = int(column[FIRST]), 0.0, 2 * math.tanh(0.5 / memory) / totals[0]
    for d in range(len(row)):
        earlier *= math.exp((rounds[row[max(d - 1, 0)]] - rounds[row[d]]) / memory)
        where[first + d], edges[1, first + d] = d, 0
        edges[0, first + d] = scale * sources.surge[row[d]] * (earlier + (count[d] - 1) / 2)
        earlier += count[d]
    column[PRIOR], column[CENTRE], column[WIDTH], column[LOGIT] = LIKELY, -VAGUE, VAGUE, -1.0
    column[STOP], column[MASS] = first + len(row), 0
    _update(column, inbox)


@compiled
def _against_echoes(column: Floats, echoes: Floats, inbox: _ReceiverFit) -> float:
    """Give a source's odds once the echoes have had its mail, and then restore the fit.

    A source that explains most of an inbox starves its rivals, and so seems to have none.
    """
    odds = float(column[ODDS])
    if odds > 0:
        _withdraw(column, inbox)
        for _ in range(2):
            for echo in echoes:
                _update(echo, inbox)
            _update(column, inbox)
            odds = min(odds, column[ODDS])
    return odds


@compiled
def _unexplained(sources: Sources, inbox: _ReceiverFit, pull: Floats) -> float:
    """Count the deliveries left to the background. `pull` gets each one's weight in a screen."""
    row, _, count, rate, _, _, edges = inbox
    size, total = len(row), 0.0
    steady = 0.1 if len(sources.mass) >= 3 * CROWD else 1.0
    for d in range(size):
        share = count[d] * (edges[1, d] + edges[1, size + d] + edges[1, 2 * size + d]) / rate[d]
        usual = steady * edges[0, d] + (1 - steady) * edges[0, size + d]
        pull[d] = share * sources.leave[row[d]] / usual
        total += share
    return total


@compiled
def fit_receivers(
    sources: Sources, prior: SharePrior, known: Rows, receivers: Ints, results: Floats
) -> int:
    """Fit each receiver, and write a row of `results` for each source tried. Gives their number.

    `known` has a row for each receiver: 1 for senders known to be related, and -1 if impossible.
    """
    inboxes, senders, written, longest = sources.by_receiver[0], len(sources.mass) // 3, 0, 1
    for j in receivers:
        longest = max(longest, inboxes[j + 1] - inboxes[j])
    room = max(min(longest * MOST_COLUMNS, MOST_EDGES), longest * (BACKGROUNDS + BATCH))
    echoes = len(sources.memories)
    where, pull = np.empty(room + echoes * longest, np.int32), np.empty(longest)
    edges = np.empty((4, len(where)))
    seen, sums = np.full(3 * senders, -1), np.zeros(2 * senders)
    touched, columns = (
        np.empty(2 * senders + 1, np.int32),
        np.empty((MOST_COLUMNS + echoes, FIELDS)),
    )
    screened = sources.delay[: sources.near].sum() / sources.delay.sum()

    for j in receivers:
        if inboxes[j] == inboxes[j + 1]:
            continue
        inbox, held, own = (
            _opened(sources, j, columns, where, edges),
            BACKGROUNDS,
            sources.as_sender[j],
        )
        # First come the known pairs, then one screen after another. The receiver's loops follow the
        # first screen, or they would take the mail of a partner who writes at the same times.
        batch = np.full(1 + known[0][j + 1] - known[0][j], -1)
        if own >= 0:
            seen[own], seen[senders + own] = j, j
        for k in range(known[0][j], known[0][j + 1]):
            batch[k - known[0][j] + 1] = known[1][k] if known[2][k] > 0 else -1
            seen[known[1][k]] = j
        for screens in range(MOST_SCREENS):
            old = held
            for k in range(len(batch) + (screens == 1 and own >= 0)):
                source = batch[k] if k < len(batch) else 2 * senders + own
                used = columns[held - 1, STOP]
                is_full = held == MOST_COLUMNS or used + len(inbox.row) > room
                if is_full or source < 0 or sources.mass[source] <= 0:
                    continue
                column, seen[source] = columns[held], j
                column[SOURCE], column[RECEIVER], column[FIRST] = source, j, used
                is_given = not screens or (source >= 2 * senders and sources.has_loops)
                column[PRIOR] = SURE if is_given else prior.odds[j]
                column[CENTRE] = prior.centre + math.log(sources.mass[source] / inbox.totals[0])
                column[WIDTH] = prior.width if source < 2 * senders else VAGUE
                if _admit(sources, column, inbox):
                    held += 1
                else:
                    written = _write(column, results, written)
            _settle(columns[:held], inbox, MOST_SWEEPS if screens else 2)
            likely, left = 0, _unexplained(sources, inbox, pull)
            for c in range(old, held):
                likely += columns[c, ODDS] > LIKELY
            if screens and (batch[-1] < 0 or likely < min(screens, 2) or left < 0.5):
                break
            batch = _screen(sources, inbox.delivered, pull, left * screened, seen, sums, touched, j)
        for column in columns[BACKGROUNDS:held]:
            if column[ODDS] > CLEAR:
                column[SCATTER] = _scatter(sources, column, inbox)
            written = _write(column, results, written)
        for c in range(held, held + echoes):
            columns[c, FIRST] = columns[c - 1, STOP]
            _admit_echo(sources, sources.memories[c - held], columns[c], inbox)
        _settle(columns[: held + echoes], inbox, ECHO_SWEEPS)
        for c in range(BACKGROUNDS, held):
            result = results[written - held + c]
            odds = _against_echoes(columns[c], columns[held : held + echoes], inbox)
            result[ODDS] -= ECHO_WEIGHT * max(result[ODDS] - odds, 0)
    return written


@compiled
def _write(column: Floats, results: Floats, written: int) -> int:
    for field in range(RESULTS):
        results[written, field] = column[field]
    return written + 1
