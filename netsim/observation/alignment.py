"""Putting two logs on the clock of a system, whose delays are tested against them or learnt."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from logging import getLogger
from typing import Any

import numpy as np

from netsim.agents.clients.settings import Clients
from netsim.base.arrays import Floats
from netsim.base.clock import just_after
from netsim.base.wording import duration
from netsim.errors import InputError
from netsim.network.topology import Layout, Network
from netsim.observation import checks
from netsim.observation.delay_law import Transit, closed_form, common_period
from netsim.observation.learning import (
    FILLING,
    Learnt,
    differ,
    fires_on_count,
    learn_delays,
    period_of,
)
from netsim.observation.monte_carlo import DelaySample, Replica
from netsim.observation.public import fetching_clients, mailbox_waits, public_system, share_entering
from netsim.solvers.rounds import DelayLaw, model_of
from netsim.solvers.rounds.delays import quantiles_of
from netsim.trace.observed import Observed
from netsim.trace.sightings import Sightings
from netsim.trace.system import Cover
from netsim.trace.viewpoint import Observer


@dataclass(frozen=True)
class Logs:
    """Two logs, whose times are rounded to `tick`, with all that is stated about them."""

    sent: Sightings
    delivered: Sightings
    network: Network
    layout: Layout
    observer: Observer
    covers: list[tuple[Cover, float]]
    client_of: dict[str, Clients]
    watched: float
    tick: float
    knows_phase: bool = True

    @property
    def _size(self) -> float:
        return float(self.sent.sizes().mean()) or 1.0

    @property
    def clients(self) -> list[Clients]:
        """The client of each user who has one."""
        return list(self.client_of.values())

    @property
    def _fetching(self) -> list[Clients]:
        return fetching_clients(self.client_of, self.delivered)

    @property
    def _has_mailboxes(self) -> bool:
        return any(client.poll or client.online for client in self.clients)

    def as_stated(self) -> Observed:
        """Align the logs with the stated system, and test it."""
        sends, deliveries = self.sent.arrays()[0], self.delivered.arrays()[0]
        observer, period = self.observer, common_period(self.layout)
        entering = share_entering(self.covers, observer, self.sent, self.delivered)
        in_view, size = self.watched * (1 - observer.miss), self._size
        replica = Replica(self.layout, observer, self.sent, in_view, entering, size)
        sample = replica.sample(most_runs=1)
        is_sharp = not self._has_mailboxes and checks.shows_firings(
            replica, sample, deliveries, self.tick
        )
        if not is_sharp and self.tick > observer.resolution:
            observer = observer.model_copy(update={"resolution": self.tick})
            sample = replace(replica, observer=observer).sample(most_runs=1)
        way = sample.delivered - sample.sent
        if self._has_mailboxes:
            waits = mailbox_waits(self._fetching, len(sample.sent))
            sample = sample._replace(delivered=sample.delivered + waits)
        else:
            checks.check_lead(closed_form(replica), sends, deliveries)
        delays = sample.delivered - sample.sent
        is_padded = any(client.is_padded for client in self.clients)  # then times show nothing
        to_phase = None if is_padded else checks.phase_shift(period, sample, deliveries, self.tick)
        shift = to_phase or period or self._least_shift(np.nanmedian(np.r_[delays, 0]))
        longest = np.fmax.reduce(delays, initial=math.nan)
        window = checks.common_time(sends, deliveries, np.nan_to_num(longest, nan=math.inf))
        aligned = replace(self, observer=observer, knows_phase=to_phase is not None)
        observed = aligned._observed(shift, window, None)
        observed = _updated(observed, strays=checks.unmatched_share(observed))
        if is_padded:
            words = f"{_in_words(model_of(observed).delay)}, as stated; padding hides them"
            return described(_updated(observed, untested=True), delays=words)
        return self._tested(observed, replica, sample, way, shift)

    def _tested(
        self, observed: Observed, replica: Replica, sample: DelaySample, way: Floats, shift: float
    ) -> Observed:
        """Keep the stated delays, unless the logs show others. `way` has them without mailboxes."""
        period = common_period(self.layout)
        stated = model_of(observed).delay
        if prompt := observed.system.prompt:  # backlogs are spread too thinly to show
            stated = DelayLaw.of_quantiles(prompt.delay_quantiles)
        learnt = self._learnt(period, stated)
        if learnt and checks.is_a_repeat(observed, learnt):
            learnt = None
        elif not self._has_mailboxes and (learnt is None or learnt.evidence == "filling"):
            checks.check_related(observed, sample, period)
        laws = [stated, *self._of_faster_polls(way, learnt)] if learnt else []
        correction = learnt if learnt and all(map(learnt.contradicts, laws)) else None
        is_confirmed = bool(learnt and any(map(learnt.confirms, laws)))
        suggested = learnt.fit.law if learnt and not replica.is_crowded else None
        verdict = "the logs are too weak to test them"
        if correction and replica.is_crowded:
            correction, counted = checks.correction_of_pools(
                self.sent, self.delivered, replica, sample, correction
            )
            if correction and correction.by_count and self._has_mailboxes:
                correction = learnt  # a poll keeps its period in seconds
            if counted:
                # The replica takes all sends alike, but real ones may come when the mix is busier.
                suggested = counted.in_seconds(self.sent.arrays()[0], self.delivered.arrays()[0])
                is_confirmed = not differ(suggested, stated, self.tick)
                verdict = "the logs agree on the sends that a message waits for"
        if correction is None:
            if is_confirmed:
                verdict = "the logs agree"
            elif suggested:
                verdict += f", but suggest {_in_words(suggested)}"
            if not (is_confirmed or self._has_mailboxes):
                checks.check_predicted(observed)
            observed = _updated(observed, untested=not is_confirmed)
            return described(observed, delays=f"{_in_words(stated)}, as stated; {verdict}")
        how = f"corrected from the logs; this system gives {_in_words(stated)}"
        corrected = self._as_learnt(correction, shift, how)
        # Totals also show replies, and sends that push others out. Only a law that was foreseen,
        # of a system without pools, is unlikely to be either.
        if correction.evidence == "totals" and (
            replica.is_crowded or not correction.is_moved(stated)
        ):
            words = corrected.system.description["delays"] + "; only their totals show it"
            corrected = described(_updated(corrected, untested=True), delays=words)
        getLogger("netsim").warning("Delays: %s", corrected.system.description["delays"])
        return corrected

    def _of_faster_polls(self, way: Floats, learnt: Learnt) -> Iterator[DelayLaw]:
        """Yield laws without the slowest polls, whose mail may be spread too thinly to show."""
        way, polls = way[np.isfinite(way)], sorted({client.poll for client in self._fetching})
        for longest in polls if len(polls) > 1 and len(way) else ():
            faster = [client for client in self._fetching if client.poll <= longest]
            delays = way + mailbox_waits(faster, len(way), offline=False)
            if longest == polls[-1]:  # what those add within the lags that were fitted
                delays = delays[delays <= learnt.fit.law.ppf(0.99)]
            if len(delays) > len(way) / len(self._fetching):
                yield DelayLaw.of_quantiles(quantiles_of(delays, self.tick))

    def unknown_system(self) -> Observed:
        """Learn the delay law."""
        times = self.sent.arrays()[0], self.delivered.arrays()[0]
        by_count = not self._has_mailboxes and fires_on_count(*times, self.tick)
        learnt = self._learnt(by_count=by_count)
        if learnt is None or (learnt.come_in_batches and learnt.evidence != "pairs"):
            raise InputError(
                "the logs do not show how long messages take: they are too short or too well "
                "covered, or do not belong together. Describe the mix; the simplest has "
                'kind = "timed" and period = 60'
            )
        shift = self._least_shift(0 if by_count else learnt.fit.law.mean)
        if learnt.evidence == "pairs" and (rival := self._rival_in_sends(learnt)):
            how = f"learnt from the logs, but counting sends suggests {_in_words(rival)}"
            return _updated(self._as_learnt(learnt, shift, how), untested=True)
        if learnt.evidence != "totals":
            return self._as_learnt(learnt, shift, "learnt from the logs")
        # In a pool they show how soon a send pushes another out, and nothing here rules out a pool.
        observed = self._as_learnt(learnt, shift, "learnt from the logs' totals alone")
        return _updated(observed, untested=True)

    def _rival_in_sends(self, learnt: Learnt) -> DelayLaw | None:
        """Give what a law in sends comes to, if it is the sharper one and says otherwise.

        Links can hide that mixes fire on a count. A law in seconds then fits the short delays of
        busy times, and takes the long ones of quiet times for background.
        """
        sends, deliveries = self.sent.arrays()[0], self.delivered.arrays()[0]
        if learnt.by_count or learnt.is_rough or period_of(deliveries, self.tick):
            return None
        counted = self._learnt(by_count=True)
        if not counted or counted.evidence != "pairs" or not counted.is_sharper_than(learnt):
            return None
        rival, edges = counted.in_seconds(sends, deliveries), learnt.fit.correlogram.edges
        return rival if differ(rival, learnt.fit.law, edges[1] - edges[0]) else None

    def _learnt(
        self, period: float | None = None, stated: DelayLaw | None = None, *, by_count: bool = False
    ) -> Learnt | None:
        """Learn the delay law, unless what the logs show may be the clients' doing."""
        polls = [client.poll for client in self._fetching]
        learnt = learn_delays(
            *(self.sent, self.delivered, self.tick, period),
            stated=stated,
            by_count=by_count,
            poll=max(polls),
        )
        # Whoever answers their mail keeps a fixed lag from every other inbox's poll.
        if learnt is None or (not by_count and learnt.is_narrower_than(min(polls))):
            return None
        # The totals also show acknowledgements, and users fetching their mail.
        has_echoes = self._has_mailboxes or any(client.acks for client in self.clients)
        return None if has_echoes and learnt.evidence != "pairs" else learnt

    def _least_shift(self, usual_delay: float) -> float:
        """Attacks take time 0 to mean an empty system, so only logs that show it filling get 0."""
        sends, first = self.sent.arrays()[0], self.delivered.arrays()[0][0]
        is_filling = sends.searchsorted(first) > FILLING and first - sends[0] < usual_delay / 2
        return 0.0 if is_filling else max(self.tick, 1e-6)

    def _as_learnt(self, learnt: Learnt, shift: float, how: str) -> Observed:
        sends, deliveries = self.sent.arrays()[0], self.delivered.arrays()[0]
        transit = learnt.transit(sends + shift, deliveries + shift, self.layout, self.tick)
        law = DelayLaw.of_quantiles(transit.delay_quantiles)
        least, late, most = law.ppf([0.001, 0.75, 1])
        if late < 0:
            raise InputError(
                f"the deliveries come before the sends, by up to {duration(-least)}. Give the "
                "sends first; if you did, the clocks differ, so add that to the deliveries' times"
            )
        first, last = checks.common_time(sends, deliveries - least, most - least)
        # A clock that runs behind logs deliveries before their sends.
        observed = self._observed(
            shift, (max(first + min(least, 0), 0), last + max(least, 0)), transit
        )
        observed = _updated(
            observed, learnt=True, untested=learnt.is_rough, **checks.imbalance(observed)
        )
        if learnt.may_be_shared_timing:
            checks.check_conserved(observed)
        how += ", but only roughly" * learnt.is_rough
        return described(observed, delays=f"{_in_words(law)}, {how}")

    def _observed(
        self, shift: float, window: tuple[float, float], transit: Transit | None
    ) -> Observed:
        """Keep the rows in a window, and add `shift` to every time."""
        start, end = window[0] + shift, just_after(window[1] + shift)
        sent, delivered = (_shifted(side, shift) for side in (self.sent, self.delivered))
        sent, delivered = sent.between(start, end), delivered.between(start, end)
        if not sent.count or not delivered.count:
            raise InputError(
                "the logs share no time in which both have rows; put them on one clock"
            )
        covers = [
            (cover.model_copy(update={"start": cover.start and cover.start + shift}), entering)
            for cover, entering in self.covers
        ]
        system = public_system(
            *(self.network, self.layout, self.observer, sent, delivered, covers),
            watched=self.watched,
            size=self._size,
            transit=transit,
            client_of=self.client_of,
            knows_phase=self.knows_phase,
        )
        left_out = self.sent.count + self.delivered.count - sent.count - delivered.count
        observed = Observed(sent, delivered, system, start, end)
        return described(observed, shift=shift, left_out=left_out)


def _in_words(law: DelayLaw) -> str:
    return f"{duration(law.mean)} ± {duration(law.std)}"


def _updated(observed: Observed, **fields: Any) -> Observed:
    return replace(observed, system=observed.system.model_copy(update=fields))


def described(observed: Observed, **facts: Any) -> Observed:
    """Add to the description of the system."""
    return _updated(observed, description=observed.system.description | facts)


def _shifted(side: Sightings, shift: float) -> Sightings:
    times, users = side.arrays()
    return Sightings.whole(side.names, (times + shift, users), side.sizes())
