"""Poisson traffic, and the habits that combine with it."""

import math
from collections.abc import Mapping, Sequence
from itertools import pairwise
from typing import Annotated, Any, Self

import numpy as np
from pydantic import BeforeValidator, Field, model_validator

from netsim.agents.behaviour import Behaviour, Process, poisson_blocks
from netsim.agents.habits import Bursts, Presence, Rhythm, Sessions
from netsim.agents.user import User
from netsim.base.arrays import Floats, Ints
from netsim.base.ordering import intervals
from netsim.base.settings import Rate, Seconds, Settings
from netsim.errors import InputError


class Change(Settings):
    """A move to other contacts, starting `at` a time: a switch, or a drift `over` some time.

    `to` weighs the new contacts. Among many users it may be left out, and each then draws new ones.

    >>> Change(at="1 day", to={"carol": 1}).over
    0.0
    """

    at: Seconds
    over: Seconds = 0.0
    to: dict[str, Rate] | None = None


class Habits(Settings):
    """How Poisson traffic is shaped. None of these alters a user's long-run rate of messages.

    `recipients` is the mean number of users who are written to at once. `size` is each message's.
    """

    rhythm: Rhythm | None = None
    online: Sessions | None = None
    bursts: Bursts | None = None
    recipients: Annotated[float, Field(ge=1, le=1000)] = 1.0
    change: Annotated[
        tuple[Change, ...],
        BeforeValidator(lambda given: [given] if isinstance(given, Change | dict) else given),
    ] = ()
    size: Annotated[float, Field(gt=0, allow_inf_nan=False)] = 1.0

    @model_validator(mode="after")
    def _changes_follow_each_other(self) -> Self:
        if any(later.at < first.at + first.over for first, later in pairwise(self.change)):
            raise InputError("change: each should start after the one before is over")
        return self


_PLAIN = Habits()


class Poisson(Behaviour):
    """Write to each contact at its own rate, in messages per second: gaps are exponential.

    The keywords are those of `Habits`, and combine freely.

    >>> import netsim
    >>> sim = netsim.Simulation(netsim.TimedMix(period=60), seed=1)
    >>> sim.add_user("alice", Poisson({"bob": 0.02, "carol": 0.01}, rhythm=Rhythm(depth=0.5)))
    >>> round(len(sim.run(until="100 days").messages) / 8_640_000, 3)
    0.03
    """

    def __init__(self, rates: Mapping[str, float], **habits: Any) -> None:
        contacts, values = _checked(rates, "rates")
        self._start(contacts, values, Habits(**habits) if habits else _PLAIN)

    @classmethod
    def of(cls, contacts: Sequence[str], rates: Floats, habits: Habits) -> Self:
        """Make one from checked parts, which many users can share.

        :meta private:
        """
        poisson = cls.__new__(cls)
        poisson._start(contacts, rates, habits)
        return poisson

    def _start(self, contacts: Sequence[str], rates: Floats, habits: Habits) -> None:
        self._habits, self._profiles = habits, [(contacts, rates)]
        for change in habits.change:
            if not change.to or not sum(change.to.values()):
                raise InputError("change: say whom the user writes to afterwards, with `to`")
            self._profiles.append(_checked(change.to, "change.to"))
        self.contacts = sum((tuple(names) for names, _ in self._profiles), ())
        self.total_rate = float(rates.sum())
        self.rates = None if habits.change or self.names_users else rates
        self.rhythm = habits.rhythm

    @property
    def names_users(self) -> bool:
        """A subclass that replaces `__call__` may send anything, so its traffic is counted.

        :meta private:
        """
        return type(self).__call__ is not Poisson.__call__

    def rate_steps(self) -> list[tuple[float, Floats]]:
        """Take a drift as a switch half way through it.

        :meta private:
        """
        if not self._habits.change or self.names_users:
            return super().rate_steps()
        sizes = [len(rates) for _, rates in self._profiles]
        shares = np.concatenate([rates / (rates.sum() or 1) for _, rates in self._profiles])
        levels = np.eye(len(sizes)).repeat(sizes, axis=1) * shares * self.total_rate
        times = [0, *(change.at + change.over / 2 for change in self._habits.change)]
        return list(zip(times, np.diff(levels, axis=0, prepend=0), strict=True))

    def __call__(self, user: User) -> Process:
        if not self.total_rate:
            return
        habits = self._habits
        rhythm, bursts = habits.rhythm, habits.bursts
        presence = habits.online and Presence(habits.online, user)
        rate = self.total_rate / habits.recipients / (bursts.size if bursts else 1)
        rate *= (1 + rhythm.depth if rhythm else 1) / (habits.online.share if habits.online else 1)
        if rhythm:
            awake = user.stream("rhythm")
            shift = rhythm.spread * user.stream("peak", shared=True).uniform(-1, 1)
        if bursts:
            sizes, gaps = user.stream("burst sizes"), user.stream("burst gaps")
        pick = _Picker(user, self.contacts, [rates for _, rates in self._profiles], habits)

        # With sessions, the process runs on a clock that stops while the user is offline.
        on_clock = presence.clock_times if presence else np.asarray
        start = presence.online_by(user.env.now) if presence else user.env.now
        blocks = poisson_blocks(user, user.rng, rate, start)
        for times, draws, last in presence.within_run(blocks) if presence else map(_ended, blocks):
            if rhythm:
                factor = rhythm.factor(on_clock(times) - shift)
                kept = awake.random(len(times)) * (1 + rhythm.depth) < factor
                times, draws = times[kept], draws[kept]
            if bursts:
                times, burst = bursts.spread(times, sizes, gaps)
                draws = draws[burst]
            user.post(*pick(on_clock(times), draws), size=habits.size)
            del times, draws  # which add up, over a million sleeping users
            yield user.wait_until(last)


def _ended(block: tuple[Floats, Floats]) -> tuple[Floats, Floats, float]:
    return *block, block[0].item(-1)


class _Picker:
    """Chooses each message's receivers from the profile that holds at its time."""

    __slots__ = ("_addresses", "_copies", "_drift", "_habits", "_limits", "_profiles")

    def __init__(
        self, user: User, contacts: Sequence[str], profiles: list[Floats], habits: Habits
    ) -> None:
        self._addresses, self._habits = user.addresses(contacts), habits
        # Profile k takes up the interval from k to k + 1.
        totals = profiles[0].cumsum()
        self._limits = totals[:-1] / totals.item(-1)
        for k, totals in enumerate(map(np.cumsum, profiles[1:]), 1):
            self._limits = np.concatenate([self._limits, [k], totals[:-1] / totals[-1] + k])
        self._profiles = len(profiles)
        self._copies = user.stream("recipients") if habits.recipients > 1 else None
        self._drift = user.stream("drift") if habits.change else None

    def __call__(self, times: Floats, draws: Floats) -> tuple[Floats, Ints]:
        if self._copies:
            copies = 1 + self._copies.poisson(self._habits.recipients - 1, len(times))
            # Evenly spaced draws keep each contact's share, and repeat one as seldom as can be.
            place = np.arange(copies.sum()) - (copies.cumsum() - copies).repeat(copies)
            times, draws = (
                times.repeat(copies),
                (draws.repeat(copies) + place / copies.repeat(copies)) % 1,
            )
        if self._drift:
            lag = self._drift.random(len(times))
            draws = draws + sum(times >= c.at + lag * c.over for c in self._habits.change)
        return times, self._addresses.take(intervals(self._limits, draws, self._profiles))


def _checked(rates: Mapping[str, float], key: str) -> tuple[Sequence[str], Floats]:
    try:
        rates = dict(rates)
        values = np.fromiter(rates.values(), np.float64, len(rates))
    except (TypeError, ValueError):
        raise InputError(f"{key}: should map names to numbers, as in {{'bob': 0.02}}") from None
    for name, rate in zip(rates, values.tolist(), strict=True):
        if not 0 <= rate < math.inf:
            raise InputError(f"{key}: the rate to {name!r} should be 0 or more, not {rate}")
    return tuple(rates), values
