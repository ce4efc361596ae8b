"""Dummy traffic: from senders, from the mix, and Loopix's loops, drops and constant rate."""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Annotated, Any, NamedTuple

import numpy as np
from pydantic import BeforeValidator

from netsim.agents.behaviour import Behaviour, Process, poisson_blocks
from netsim.agents.clients.settings import Clients
from netsim.agents.clients.timetable import OnlineClock, even_blocks
from netsim.agents.user import User
from netsim.base.arrays import Floats
from netsim.base.ordering import intervals
from netsim.base.plugins import behaviour_kind
from netsim.base.settings import Rate, Seconds, Settings
from netsim.engine.kernel.tables import NOBODY
from netsim.errors import InputError
from netsim.trace.codes import DROP, KINDS, LOOP, MIX_DUMMY, SENDER_DUMMY

_NO_CLIENT = Clients()


def _rates(given: Any) -> Any:
    rates = dict(given) if hasattr(given, "keys") else {"": given}
    for name, rate in rates.items():
        if not isinstance(rate, int | float | np.number) or not 0 <= rate < math.inf:
            whose = f" for {name!r}" if name else ""
            raise InputError(f"the rate{whose} should be 0 or more per second, not {rate!r}")
    return rates if hasattr(given, "keys") else given


Rates = Annotated[dict[str, float] | float, BeforeValidator(_rates)]


class Dummies(Settings):
    """Poisson dummy traffic, per second: a rate for each named user, or one rate for every user.

    `senders` send dummies that the first mix discards, and `receivers` get dummies that the last
    mix adds to its output, as in section 2 of Oya, Troncoso and Pérez-González, *Do Dummies Pay
    Off?* Loopix's `loops` cross the network and come back to their sender, and its `drops` cross it
    and reach nobody. In a list of `Dummies`, each holds from its `start` until the next one's.
    With a client, a user's dummies have its packets' size, and are all sent while it is online.

    >>> import netsim
    >>> dummies = Dummies(senders={"alice": 1}, receivers={"bob": 2})
    >>> run = netsim.Simulation(netsim.TimedMix(period=1), dummies=dummies, seed=1).run(until=1e5)
    >>> (run.messages["kind"].value_counts() / 1e5).round().head(2).to_dict()
    {'mix-dummy': 2.0, 'sender-dummy': 1.0}
    """

    senders: Rates = 0.0
    receivers: Rates = 0.0
    loops: Rates = 0.0
    drops: Rates = 0.0
    start: Seconds = 0.0

    def rates(self, everyone: Iterable[str]) -> dict[int, dict[str, float]]:
        """Give each kind's rates by name, leaving out the zeros.

        :meta private:
        """
        given = {
            SENDER_DUMMY: self.senders,
            MIX_DUMMY: self.receivers,
            LOOP: self.loops,
            DROP: self.drops,
        }
        return {kind: _by_name(rates, everyone) for kind, rates in given.items()}


def _by_name(rates: Mapping[str, float] | float, everyone: Iterable[str]) -> dict[str, float]:
    if not isinstance(rates, Mapping):
        rates = dict.fromkeys(everyone, rates) if rates else {}
    return {name: rate for name, rate in sorted(rates.items()) if rate}


class DummyPeriod(NamedTuple):
    """Dummies to each of `receivers` at its rate, from `start` to `end`. No names means nobody."""

    start: float
    end: float
    receivers: Sequence[str]
    rates: Floats


class DummySource(Behaviour):
    """One kind of dummy from one source."""

    names_users = False

    def __init__(self, kind: int, periods: list[DummyPeriod]) -> None:
        self._kind, self._periods = kind, periods
        self.fills_pools = kind in (LOOP, DROP)
        self.total_rate = float(periods[-1].rates.sum()) if periods[-1].end == math.inf else 0.0
        levels = {
            period.start: dict(zip(period.receivers or [""], period.rates, strict=True))
            for period in periods
        }
        self.cover_cuts = [
            end
            for start, end, _, _ in periods
            if end < math.inf
            and any(levels.get(end, {}).get(name, 0) < rate for name, rate in levels[start].items())
        ]

    def __call__(self, user: User) -> Process:
        client = user.clients.get(user.name, _NO_CLIENT)
        clock = OnlineClock(client, user)
        for start, end, receivers, rates in self._periods:
            addresses = user.addresses(receivers) if receivers else np.array([NOBODY], np.int32)
            ends = receivers or [user.name]
            sizes = np.array([user.clients.get(name, _NO_CLIENT).wire_size() for name in ends])
            totals = rates.cumsum()
            limits, rate = totals[:-1] / totals[-1], totals.item(-1) / client.online_share
            blocks = poisson_blocks(user, user.stream(start), rate, clock.reading(start))
            for times, draws, block_end in clock.run(blocks):
                last, within = min(block_end, end), times.searchsorted(end)
                chosen = intervals(limits, draws[:within])
                size = sizes.take(chosen) if user.clients else 1.0
                user.post(times[:within], addresses.take(chosen), kind=self._kind, size=size)
                yield user.wait_until(last)
                if last == end:
                    break


class _Pace(Settings):
    rate: Rate
    regular: bool


@behaviour_kind("constant-rate")
class ConstantRate(Behaviour):
    """Send `rate` messages a second, whatever there is to say, as a Loopix client does.

    The user's real messages queue, and each takes the place of the next drop message. Gaps are
    exponential, or equal if `regular`. A client sets their size, and pauses them while offline.

    >>> import netsim
    >>> sim = netsim.Simulation(netsim.ContinuousMix(mean_delay=1), seed=1)
    >>> sim.add_user("alice", netsim.Poisson({"bob": 0.1}), ConstantRate(rate=2, regular=True))
    >>> len(sim.run(until=1000).observed.sends)
    2000
    """

    paced, names_users = True, False

    def __init__(self, rate: float, regular: bool = False) -> None:
        pace = _Pace(rate=rate, regular=regular)
        if not pace.rate:
            raise InputError("rate: should be greater than 0, or nothing is ever sent")
        self.total_rate, self._regular = pace.rate, pace.regular

    def __call__(self, user: User) -> Process:
        client = user.clients.get(user.name, _NO_CLIENT)
        clock, gap = OnlineClock(client, user), 1 / self.total_rate
        start, size = clock.reading(user.env.now), client.wire_size()
        if self._regular:
            blocks = even_blocks(user, start + gap * user.rng.random(), gap)
        else:
            blocks = poisson_blocks(user, user.rng, self.total_rate, start)
        for times, _, last in clock.run(blocks):
            user.post(times, np.full(len(times), NOBODY, np.int32), kind=DROP, size=size)
            yield user.wait_until(last)


def dummy_behaviours(
    schedule: Sequence[Dummies], everyone: Sequence[str]
) -> Iterator[tuple[str, str, DummySource]]:
    """Give the user, label and behaviour of each source of dummies. The mixes' has no user."""
    periods: defaultdict[tuple[str, int], list[DummyPeriod]] = defaultdict(list)
    for dummies, end in zip(schedule, [*(d.start for d in schedule[1:]), math.inf], strict=False):
        for kind, rates in dummies.rates(everyone).items():
            if kind != MIX_DUMMY:
                for name, rate in rates.items():
                    back = (name,) if kind == LOOP else ()
                    periods[name, kind].append(
                        DummyPeriod(dummies.start, end, back, np.array([rate]))
                    )
            elif rates:
                values = np.array(list(rates.values()))
                periods["", kind].append(DummyPeriod(dummies.start, end, tuple(rates), values))
    for (name, kind), own in periods.items():
        yield name, KINDS[kind], DummySource(kind, own)
