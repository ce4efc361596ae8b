"""An observation made from the logs of a real system, with no simulation of its users."""

import math
from collections.abc import Sequence
from typing import Annotated

import pandas as pd
from pydantic import Field

from netsim.agents.clients.settings import Clients
from netsim.agents.cover import Dummies
from netsim.agents.runtime import Program
from netsim.base.settings import Settings
from netsim.errors import InputError, require_known
from netsim.mixes.rules import Mix, as_mix
from netsim.network.topology import Network
from netsim.observation.alignment import Logs, described
from netsim.observation.copies import with_copied_processes
from netsim.observation.log_forms import rounding, without_acknowledgements
from netsim.observation.polling import polls_of
from netsim.observation.public import cover_of
from netsim.solvers.rounds import tally
from netsim.trace.codes import DROP, LOOP, SENDER_DUMMY
from netsim.trace.observed import Observed
from netsim.trace.sightings import Sightings
from netsim.trace.system import Cover
from netsim.trace.tables import Source
from netsim.trace.tables.logs import read_sightings
from netsim.trace.viewpoint import Observer


class _Stated(Settings):
    network: Network
    observer: Observer
    dummies: list[Dummies]
    clients: list[Clients]
    watched: Annotated[float, Field(gt=0, le=1)]


def observe(
    sends: Source,
    deliveries: Source,
    mix: Mix | Program | None = None,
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
        network=network or Network(),
        observer=observer or Observer(),
        dummies=[dummies] if isinstance(dummies, Dummies) else list(dummies or []),
        clients=[clients] if isinstance(clients, Clients) else list(clients or []),
        watched=watched,
    )
    rule = None if mix is None else as_mix(mix, "mix")
    layout, observer = with_copied_processes(given.network.layout(rule)), given.observer
    is_stated = None not in layout.mixes.values()
    if not is_stated and given.network != Network():
        raise InputError(
            "mix is missing; give it, or leave out the network too to learn the delays"
        )
    tables = read_sightings(sends, deliveries, columns=columns, dayfirst=dayfirst)
    sent, everything, share = _within_reach(tables, observer)
    delivered = without_acknowledgements(sent, everything)
    tick = observer.resolution or rounding(sent.arrays()[0], delivered.arrays()[0])
    client_of = _with_polls(
        _clients(given.clients, sent, delivered), sent, delivered, tick, observer.jitter
    )
    covers = _covers(given.dummies, client_of, sent, delivered, observer)
    if any(client.rate and client.filler != "none" for client in given.clients):
        # Filled slots hide how much each user really sends.
        observer = observer.model_copy(update={"knows_dummies": False})
    logs = Logs(
        sent,
        delivered,
        given.network,
        layout,
        observer,
        covers,
        client_of,
        share * watched,
        tick,
    )
    observed = logs.as_stated() if is_stated else logs.unknown_system()
    return described(observed, acknowledgements=everything.count - delivered.count)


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


def _with_polls(
    clients: dict[str, Clients], sent: Sightings, delivered: Sightings, tick: float, jitter: float
) -> dict[str, Clients]:
    """Add the polls that the deliveries show, if none is stated."""
    if any(client.poll for client in clients.values()):
        return clients
    polls, usual = polls_of(sent, delivered, tick, jitter), Clients()
    return clients | {u: clients.get(u, usual).model_copy(update={"poll": polls[u]}) for u in polls}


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
