"""An observation made from the logs of a real system, with no simulation of its users."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from logging import getLogger
from typing import Annotated, Any

import numpy as np
import pandas as pd
from pydantic import Field

from netsim.agents.clients.settings import Clients
from netsim.agents.cover import Dummies
from netsim.base.clock import just_after
from netsim.base.settings import Settings
from netsim.base.wording import duration
from netsim.errors import InputError, require_known
from netsim.mixes.rules import Mix
from netsim.network.topology import Layout, Network
from netsim.observation import checks
from netsim.observation.delay_law import Transit, closed_form, common_period
from netsim.observation.learning import FILLING, Learnt, fires_on_count, learn_delays
from netsim.observation.log_forms import rounding, without_acknowledgements
from netsim.observation.monte_carlo import DelaySample, Replica
from netsim.observation.public import cover_of, mailbox_waits, public_system, share_entering
from netsim.solvers.rounds import DelayLaw, model_of, tally
from netsim.trace.codes import DROP, LOOP, SENDER_DUMMY
from netsim.trace.observed import Observed
from netsim.trace.sightings import Sightings
from netsim.trace.system import Cover
from netsim.trace.tables import Source
from netsim.trace.tables.logs import read_sightings
from netsim.trace.viewpoint import Observer


class _Stated(Settings):
    mix: Mix | None
    network: Network
    observer: Observer
    dummies: list[Dummies]
    clients: list[Clients]
    watched: Annotated[float, Field(gt=0, le=1)]


def observe(
    sends: Source,
    deliveries: Source,
    mix: Mix | None = None,
    network: Network | None = None,
    *,
    dummies: Dummies | Sequence[Dummies] | None = None,
    clients: Clients | Sequence[Clients] | None = None,
    observer: Observer | None = None,
    watched: float = 1.0,
    columns: Sequence[str] | None = None,
    dayfirst: bool | None = None,
) -> Observed:
    """Make an observation from two tables of time and user, and what is known of the system.

    The tables are files or DataFrames, with numbers or dates, and may have a `size` column, by
    which acknowledgements are left out. With no `mix`, the delay law is learnt from the logs. A
    stated system is tested against them: wrong delays are replaced by the learnt law, and logs that
    contradict it in other ways, or do not belong together, are refused. If they are too weak to
    tell, `system.untested` is set, and every attack says so. `observer` gives the flaws of the
    logs, and `watched` the share of the system's users that they cover.

    Times in the settings count from the earliest row. The result's `system.description` has that
    row's new time (`shift`, which puts a timed mix's firings on multiples of the period), the rows
    `left_out` because the other log covers less time, the `acknowledgements`, and what became of
    the `delays`.

    >>> import netsim
    >>> sends = pd.DataFrame({"time": [1000.5, 1020, 1075], "user": ["ann", "bob", "ann"]})
    >>> deliveries = pd.DataFrame({"time": [1030, 1030, 1090], "user": ["cy", "di", "cy"]})
    >>> observe(sends, deliveries, netsim.TimedMix(period=60)).deliveries["time"].round().tolist()
    [60.0, 60.0, 120.0]
    """
    given = _Stated(
        mix=mix,
        network=network or Network(),
        observer=observer or Observer(),
        dummies=[dummies] if isinstance(dummies, Dummies) else list(dummies or []),
        clients=[clients] if isinstance(clients, Clients) else list(clients or []),
        watched=watched,
    )
    layout, observer = given.network.layout(given.mix), given.observer
    is_stated = None not in layout.mixes.values()
    if not is_stated and given.network != Network():
        raise InputError(
            "mix is missing; give it, or leave out the network too to learn the delays"
        )
    tables = read_sightings(sends, deliveries, columns=columns, dayfirst=dayfirst)
    sent, everything, share = _within_reach(tables, observer)
    delivered = without_acknowledgements(sent, everything)
    client_of = _clients(given.clients, sent, delivered)
    covers = _covers(given.dummies, client_of, sent, delivered, observer)
    if any(client.rate and client.filler != "none" for client in given.clients):
        # Filled slots hide how much each user really sends.
        observer = observer.model_copy(update={"knows_dummies": False})
    tick = observer.resolution or rounding(sent.arrays()[0], delivered.arrays()[0])
    logs = _Logs(
        sent,
        delivered,
        given.network,
        layout,
        observer,
        covers,
        list(client_of.values()),
        share * watched,
        tick,
    )
    observed = logs.as_stated() if is_stated else logs.unknown_system()
    return _described(observed, acknowledgements=everything.count - delivered.count)


@dataclass(frozen=True)
class _Logs:
    """Two logs, whose times are rounded to `tick`, with all that is stated about them."""

    sent: Sightings
    delivered: Sightings
    network: Network
    layout: Layout
    observer: Observer
    covers: list[tuple[Cover, float]]
    clients: list[Clients]
    watched: float
    tick: float

    @property
    def _size(self) -> float:
        return float(self.sent.sizes().mean()) or 1.0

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
        if self._has_mailboxes:
            waits = mailbox_waits(self.clients, len(sample.sent))
            sample = sample._replace(delivered=sample.delivered + waits)
        else:
            checks.check_lead(closed_form(replica), sends, deliveries)
        delays = sample.delivered - sample.sent
        is_padded = any(client.is_padded for client in self.clients)  # then times show nothing
        shift = 0.0 if is_padded else checks.phase_shift(period, sample, deliveries, self.tick)
        shift = shift or period or self._least_shift(np.nanmedian(np.r_[delays, 0]))
        longest = np.fmax.reduce(delays, initial=math.nan)
        window = checks.common_time(sends, deliveries, np.nan_to_num(longest, nan=math.inf))
        observed = replace(self, observer=observer)._observed(shift, window, None)
        observed = _updated(observed, strays=checks.unmatched_share(observed))
        if is_padded:
            words = f"{_in_words(model_of(observed).delay)}, as stated; padding hides them"
            return _described(_updated(observed, untested=True), delays=words)
        return self._tested(observed, replica, sample, shift)

    def _tested(
        self, observed: Observed, replica: Replica, sample: DelaySample, shift: float
    ) -> Observed:
        """Keep the stated delays, unless the logs show others."""
        period = common_period(self.layout)
        stated, poll = model_of(observed).delay, observed.system.poll
        if prompt := observed.system.prompt:  # backlogs are spread too thinly to show
            stated = DelayLaw.of_quantiles(prompt.delay_quantiles)
        learnt = learn_delays(
            self.sent, self.delivered, self.tick, period, stated=stated, poll=poll
        )
        has_echoes = self._has_mailboxes or any(client.acks for client in self.clients)
        if learnt and learnt.evidence != "pairs" and has_echoes:
            learnt = None  # the totals also show acknowledgements, and users fetching their mail
        if learnt is None or learnt.evidence == "filling":
            checks.check_related(observed, sample, period)
        correction = learnt if learnt and learnt.contradicts(stated) else None
        is_confirmed = bool(learnt and learnt.confirms(stated))
        if correction and replica.is_crowded:
            correction, is_confirmed = checks.correction_of_pools(
                self.sent, self.delivered, replica, sample, correction
            )
        if correction is None:
            if not is_confirmed:
                checks.check_predicted(observed)
            verdict = "the logs agree" if is_confirmed else "the logs are too weak to test them"
            if learnt and not is_confirmed and not replica.is_crowded:
                verdict += f", but suggest {_in_words(learnt.fit.law)}"
            observed = _updated(observed, untested=not is_confirmed)
            return _described(observed, delays=f"{_in_words(stated)}, as stated; {verdict}")
        how = f"corrected from the logs; this system gives {_in_words(stated)}"
        corrected = self._as_learnt(correction, shift, how)
        getLogger("netsim").warning("Delays: %s", corrected.system.description["delays"])
        return corrected

    def unknown_system(self) -> Observed:
        """Learn the delay law."""
        by_count = fires_on_count(self.sent.arrays()[0], self.delivered.arrays()[0], self.tick)
        learnt = learn_delays(self.sent, self.delivered, self.tick, by_count=by_count)
        if learnt is None or (learnt.come_in_batches and learnt.evidence != "pairs"):
            raise InputError(
                "the logs do not show how long messages take: they are too short or too well "
                "covered, or do not belong together. Describe the mix; the simplest has "
                'kind = "timed" and period = 60'
            )
        shift = self._least_shift(0 if by_count else learnt.fit.law.mean)
        if learnt.evidence != "totals":
            return self._as_learnt(learnt, shift, "learnt from the logs")
        # In a pool they show how soon a send pushes another out, and nothing here rules out a pool.
        observed = self._as_learnt(learnt, shift, "learnt from the logs' totals alone")
        return _updated(observed, untested=True)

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
        observed = _updated(observed, untested=learnt.is_rough, **checks.imbalance(observed))
        if learnt.may_be_shared_timing:
            checks.check_conserved(observed)
        how += ", but only roughly" * learnt.is_rough
        return _described(observed, delays=f"{_in_words(law)}, {how}")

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
            clients=self.clients,
        )
        left_out = self.sent.count + self.delivered.count - sent.count - delivered.count
        observed = Observed(sent, delivered, system, start, end)
        return _described(observed, shift=shift, left_out=left_out)


def _in_words(law: DelayLaw) -> str:
    return f"{duration(law.mean)} ± {duration(law.std)}"


def _updated(observed: Observed, **fields: Any) -> Observed:
    return replace(observed, system=observed.system.model_copy(update=fields))


def _described(observed: Observed, **facts: Any) -> Observed:
    return _updated(observed, description=observed.system.description | facts)


def _shifted(side: Sightings, shift: float) -> Sightings:
    times, users = side.arrays()
    return Sightings.whole(side.names, (times + shift, users), side.sizes())


def _within_reach(
    tables: Sequence[pd.DataFrame], observer: Observer
) -> tuple[Sightings, Sightings, float]:
    """Keep the users and the time that `observer` names. Also gives the share of users kept."""
    share = 1.0
    if observer.users is not None:
        everyone = {name for table in tables for name in table["user"].unique()}
        require_known("user", observer.users, everyone, "observer.users")
        share = len(set(observer.users)) / len(everyone)
        tables = [table[table["user"].isin(observer.users)] for table in tables]
    sent, delivered = (
        Sightings.of(table["time"], table["user"], table.get("size", 1.0)).between(
            *observer.window(math.inf)
        )
        for table in tables
    )
    if not sent.count or not delivered.count:
        missing = "deliveries" if sent.count else "sends"
        raise InputError(f"observer: its users, start and end leave no {missing}")
    return sent, delivered, share


def _clients(groups: list[Clients], sent: Sightings, delivered: Sightings) -> dict[str, Clients]:
    """Give each user's client, with acknowledgements only if they are still among the rows."""
    everyone = sent.names.union(delivered.names).tolist()
    found: dict[str, Clients] = {}
    has_acks = delivered.count > 1.3 * sent.count
    for group in groups:
        if isinstance(group.who, float) and group.who < 1:
            raise InputError(
                "clients.who: the logs do not show which share has them; name the users"
            )
        client = group.model_copy(update={"acks": group.acks and has_acks, "ack_size": None})
        found |= dict.fromkeys(everyone if isinstance(group.who, float) else group.who, client)
    return found


def _covers(
    schedule: list[Dummies],
    clients: dict[str, Clients],
    sent: Sightings,
    delivered: Sightings,
    observer: Observer,
) -> list[tuple[Cover, float]]:
    """Take each sender's real rate to be what the log shows, less the public rates of dummies."""
    if not observer.knows_dummies:
        schedule = [Dummies(senders=1)]  # says that there are some; the rate stays hidden
    if (schedule and schedule[0].start) or (clients and not schedule):
        schedule = [Dummies(), *schedule]
    everyone, times = sent.names.union(delivered.names).tolist(), sent.arrays()[0]
    covers, ends = [], [*(dummies.start for dummies in schedule[1:]), math.inf]
    for dummies, end in zip(schedule, ends, strict=False):
        if end <= dummies.start:
            raise InputError("dummies: each in the list should start after the one before")
        seconds = min(end, times[-1]) - max(dummies.start, times[0])
        if seconds > 0:
            stretch, rates = sent.between(dummies.start, end), dummies.rates(everyone)
            seen = zip(stretch.names, tally(stretch) / seconds / (1 - observer.miss), strict=True)
            own = [rates[kind] for kind in (SENDER_DUMMY, LOOP, DROP)]
            own.append({name: c.cover_rate * c.online_share for name, c in clients.items()})
            real = {name: max(rate - sum(r.get(name, 0) for r in own), 0.0) for name, rate in seen}
            covers.append(cover_of(dummies, everyone, real, {}, clients))
    return covers
