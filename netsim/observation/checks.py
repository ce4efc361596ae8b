"""Tests of a stated system against a real system's logs. Each refuses what it cannot explain."""

import numpy as np

from netsim.base.arrays import Floats
from netsim.errors import InputError
from netsim.observation.delay_law import closed_form, phase
from netsim.observation.dependence import SIGNIFICANT, peaks_of_totals, slope_of_totals
from netsim.observation.learning import Learnt, learn_delays
from netsim.observation.monte_carlo import DelaySample, Replica
from netsim.solvers.conservation import breaks_conservation
from netsim.solvers.rounds import model_of
from netsim.solvers.rounds.delays import DelayLaw, quantiles_of
from netsim.trace.observed import Observed
from netsim.trace.sightings import Sightings
from netsim.trace.system import Flushes, Rounds

_ENOUGH_TIMES = 20  # to tell a pattern in them from chance
_SAME_INSTANT = 1e-5  # seconds; above the rounding error of a Unix time
_USUAL_UNMATCHED = 0.002  # lets a row go unmatched, yet hardly inflates the estimated shares
_MOST_UNMATCHED = 0.25


def shows_firings(replica: Replica, sample: DelaySample, deliveries: Floats, tick: float) -> bool:
    """Say whether each firing of a single pool is one instant in the log, unblurred by `tick`."""
    law = closed_form(replica)
    firings = len(np.unique(sample.delivered, equal_nan=True))
    if not law or not law.is_read_from_deliveries:
        return False
    if firings < _ENOUGH_TIMES:
        return True
    expected = firings / len(sample.sent) * replica.sends.count * replica.load
    instants = (
        np.count_nonzero(np.diff(deliveries[deliveries <= replica.sends.arrays()[0][-1]])) + 1
    )
    # Hidden dummies that seem to be dropped at the door may help to fill the mix.
    if instants > 1.4 * expected / (1 if replica.observer.knows_dummies else replica.entering):
        raise InputError(
            f"the deliveries have {instants:,} distinct times, but this mix would fire only about "
            f"{expected:,.0f} times. Check its settings; if a batch takes a while to deliver, give "
            "network.latency a distribution, or set observer.jitter"
        )
    is_fine = expected * tick < 0.03 * (deliveries[-1] - deliveries[0])
    return bool(is_fine and not law.before + law.after and 0.9 < instants / expected < 1.03)


def check_lead(law: Rounds | Flushes | None, sends: Floats, deliveries: Floats) -> None:
    """Refuse logs in which a threshold mix fires just before the send that fills it."""
    if not law or not law.batch or len(sends) < _ENOUGH_TIMES * law.batch:
        return
    firings = np.unique(deliveries) - law.before - law.after
    following = sends.searchsorted(firings + _SAME_INSTANT).clip(1, len(sends) - 1)
    lead, lag = sends[following] - firings, firings - sends[following - 1]
    if np.mean((lead > 0) & (lead < lag)) > 0.75:
        raise InputError(
            f"each batch is logged about {np.median(lead):.3g} s before the send that fills it. "
            "Add that much to the deliveries' times, lower network.latency, or set observer.jitter"
        )


def phase_shift(
    period: float | None, sample: DelaySample, deliveries: Floats, tick: float
) -> float | None:
    """Give what to add to every time, so that the mixes fire at multiples of their period.

    That is None if the firings leave no mark on the deliveries.
    """
    expected_times = sample.delivered[np.isfinite(sample.delivered)]
    if not period or period < 2 * tick or not len(expected_times):
        return 0.0
    expected, found = phase(expected_times, period), phase(deliveries, period)
    if abs(expected) > 0.5 and abs(found) < abs(expected) / 2:
        raise InputError(
            f"the deliveries do not come every {period:g} s. Check the mix's period, which must be "
            "exact; if links spread the deliveries out, give network.latency a distribution"
        )
    if abs(expected) < 0.1:
        return None
    shift = float(np.angle(expected * found.conjugate()) / (2 * np.pi) * period)
    # What is sent at the instant of a firing must not come out a rounding error before it.
    return (round(shift / tick) * tick if tick else shift + 1e-6 * period) % period


def common_time(sends: Floats, deliveries: Floats, longest: float) -> tuple[float, float]:
    """Give the first and last instants that both logs cover, allowing for the `longest` delay."""
    slack = 2 * longest
    start = deliveries[0] if deliveries[0] > sends[0] + slack else sends[0]
    ends = sends[-1], deliveries[-1]
    end = min(ends) if max(ends) > min(ends) + slack else max(ends)
    late = deliveries[[0, -1]] - sends[[0, -1]]
    if start > min(ends):
        raise InputError(
            f"the logs share no time: from the earliest row, sends run from {sends[0]:,.0f} to "
            f"{sends[-1]:,.0f} s and deliveries from {deliveries[0]:,.0f} to {deliveries[-1]:,.0f} "
            "s. Give the sends first, and both on one clock and in one time zone"
        )
    if abs(late).min() > slack and np.ptp(late) < min(slack, abs(late).min() / 2):
        raise InputError(
            f"the deliveries both begin and end about {abs(late.mean()):,.0f} s "
            f"{'after' if late[0] > 0 else 'before'} the sends, which this system cannot explain. "
            "Put the logs on one clock and in one time zone; if they are, give the link's "
            "network.latency, or cut them to the time that they share"
        )
    return float(start), float(end)


def unmatched_share(observed: Observed) -> float:
    """Give the share of rows that miss their round, through gaps in a log or errors of its clock.

    It shows best where each round should deliver as many messages as it took in.
    """
    model = model_of(observed)
    if not (model.batch or model.leaves_at_once) or not model.conserves_messages:
        if abs(surplus := _surplus(observed)) > _MOST_UNMATCHED:
            raise InputError(
                f"the logs do not fit this system: there are {observed.sent.count:,} sends and "
                f"{observed.delivered.count:,} deliveries. Describe any dummies, network.loss or "
                "observer.miss, or leave out the system to learn it"
            )
        return max(abs(surplus), _USUAL_UNMATCHED)
    counts = model.counts()
    rounds = np.array([counts.sent.sum(axis=1), counts.delivered.sum(axis=1)])[:, 1:-1]
    if rounds.shape[1] < _ENOUGH_TIMES:
        return _USUAL_UNMATCHED
    # Two unrelated logs would differ by this much: Poisson noise, or more in bursts.
    unrelated = max(rounds.sum(), (np.diff(rounds) ** 2).sum() / 2)
    unmatched = float(((rounds[0] - rounds[1]) ** 2).sum() / unrelated)
    if unmatched > _MOST_UNMATCHED:
        raise InputError(
            "the logs do not fit this system: its rounds should deliver as many messages as they "
            f"take in, and {np.mean(rounds[0] != rounds[1]):.0%} of them do not. Check the mix's "
            "kind and settings and the logs' clocks, and describe any dummies, network.latency, "
            "network.loss, observer.miss or observer.jitter"
        )
    return unmatched


def imbalance(observed: Observed) -> dict[str, bool | float]:
    """Give the fields of `System` that account for more sends than deliveries, or fewer."""
    surplus = _surplus(observed)
    if surplus > _USUAL_UNMATCHED:
        return {
            "strays": _USUAL_UNMATCHED,
            "seen_sends": observed.system.seen_sends / (1 + surplus),
        }
    is_hidden = observed.system.hidden_cover or surplus < -_MOST_UNMATCHED
    return {"strays": max(-surplus * (not is_hidden), _USUAL_UNMATCHED), "hidden_cover": is_hidden}


def _surplus(observed: Observed) -> float:
    """Give the deliveries beyond those expected, or minus those lacking, as a share of them.

    Chance, and the messages that are inside at either end of the logs, are allowed for.
    """
    model, seconds = model_of(observed), observed.end - observed.start
    if observed.system.partial or observed.system.cover or observed.system.hidden_cover:
        return 0.0
    expected = observed.sent.count * model.noticed / model.seen_sends
    leeway = 3 * expected**0.5 + 2 * abs(model.delay.mean) * expected / seconds
    gap = observed.delivered.count - expected
    return float(gap / expected) if abs(gap) > leeway else 0.0


def check_related(observed: Observed, sample: DelaySample, period: float | None) -> None:
    """Refuse logs that show no link between sends and deliveries, where the system would."""
    model = model_of(observed)
    if observed.system.partial or observed.system.hidden_cover:
        return
    # Cover and misses weaken the correlation.
    matched = model.noticed * np.add(*model.send_chances()).sum()
    matched = min(matched, observed.delivered.count)
    correlation = matched / (observed.sent.count * observed.delivered.count) ** 0.5
    sent, delivered = sample.sent, sample.delivered[np.isfinite(sample.delivered)]
    if not model.is_crowded:  # then the sample repeats the sends, which would flatter the test
        sent = observed.sent.arrays()[0]
        delivered = sent + model.delay.ppf(np.random.default_rng(0).random(len(sent)))
    expected = (
        peaks_of_totals(np.sort(sent), np.sort(delivered), period)[0].score if len(delivered) else 0
    )
    found = peaks_of_totals(observed.sent.arrays()[0], observed.delivered.arrays()[0], period)[0]
    if found.score < SIGNIFICANT and correlation * expected > SIGNIFICANT + 4:
        raise InputError(
            "the deliveries do not follow the sends at any lag, as they would in this system. "
            "Check that the logs are of the same system and time, and describe any dummies"
        )


def check_predicted(observed: Observed) -> None:
    """Refuse logs whose deliveries lack most of the rises and falls that the system predicts."""
    model = model_of(observed)
    if observed.system.partial or observed.system.hidden_cover or model.is_crowded:
        return
    slope, error = slope_of_totals(model)
    if slope < 0.5 and 1 - slope > SIGNIFICANT * error:
        raise InputError(
            "the deliveries do not follow the sends as they would in this system. Check its "
            "delays, that the logs are of the same system and time, and describe any dummies"
        )


def is_a_repeat(observed: Observed, learnt: Learnt) -> bool:
    """Say whether totals peak at the stated delays too, so a far peak only repeats a schedule."""
    model, (soonest, latest) = model_of(observed), learnt.fit.law.ppf([0.25, 0.75])
    least, most = model.delay.ppf([0.01, 0.99])
    if learnt.evidence != "totals" or model.is_crowded or (soonest < most and latest > least):
        return False
    slope, error = slope_of_totals(model)
    return slope - 0.5 > SIGNIFICANT * error


def check_conserved(observed: Observed) -> None:
    """Refuse logs that rise and fall together, yet differ in their totals as unrelated ones do."""
    model = model_of(observed)
    if breaks_conservation(model, model.counts()):
        raise InputError(
            "the logs are busy at the same times, but the numbers of deliveries do not follow "
            "those of sends: their users may only keep the same hours. Check that the logs belong "
            "together; if they do, describe the mix and any dummies"
        )


def correction_of_pools(
    sent: Sightings, delivered: Sightings, replica: Replica, sample: DelaySample, learnt: Learnt
) -> tuple[Learnt | None, Learnt | None]:
    """Give any law to use where a pool's delays seem wrong, and any in sends that bears them out.

    They stretch when traffic is thin, and the totals show a send pushing others out. So they must
    lie clear of the learnt ones, or pairs must show them wrong in sends that follow too.
    """
    arrived = np.isfinite(sample.delivered)
    times = sample.sent[arrived], sample.delivered[arrived]
    least, lower, most = np.quantile(times[1] - times[0], [0, 0.1, 0.9])
    early, late = learnt.fit.law.ppf([0.25, 0.75])
    if early > most or late < 2 * least - lower:
        return learnt, None
    if learnt.evidence != "pairs":
        return None, None
    start, end = (sample.seen.searchsorted(each, "right") for each in times)
    stated = DelayLaw.of_quantiles(quantiles_of((end - start).astype(float), 1))
    counted = learn_delays(sent, delivered, stated=stated, by_count=True)
    if counted is None or counted.evidence != "pairs":
        return None, None
    if not counted.contradicts(stated):
        return None, counted if counted.confirms(stated) else None
    # An offset between the clocks, or sends that go unseen, blur a law in sends.
    is_sharper = counted.is_sharper_than(learnt) and counted.fit.law.ppf(0.1) > -1
    return counted if replica.fires_on_count and is_sharper else learnt, None
