"""Gathering a system's public parameters, which go with every observation of it."""

from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from netsim.agents.clients.settings import Clients
from netsim.agents.cover import Dummies
from netsim.base.arrays import Floats
from netsim.base.settings import Settings
from netsim.network.topology import RECEIVERS, Layout, Network
from netsim.observation.monte_carlo import Replica
from netsim.trace.codes import DROP, LOOP, MIX_DUMMY, SENDER_DUMMY
from netsim.trace.sightings import Sightings
from netsim.trace.system import Cover, Prompt, System
from netsim.trace.viewpoint import Observer

if TYPE_CHECKING:
    from netsim.observation.delay_law import Transit

_NO_CLIENT = Clients()
_NO_CLIENTS: Mapping[str, Clients] = {}


def cover_of(
    dummies: Dummies,
    everyone: Sequence[str],
    real: Mapping[str, float],
    paces: Mapping[str, float],
    clients: Mapping[str, Clients] = _NO_CLIENTS,
) -> tuple[Cover, float]:
    """Give what is public of this cover, and how many packets enter a pool for each send.

    A sender's share of real packets is its `real` rate over its whole rate. `paces` are the rates
    of the constant-rate senders.
    """
    rates = dummies.rates(everyone)
    real_share, loop_share, pace, slot_share, sent = {}, {}, {}, {}, sum(real.values())
    covered = {name for name, client in clients.items() if client.cover_rate}
    for name in sorted({*rates[SENDER_DUMMY], *rates[LOOP], *rates[DROP], *paces, *covered}):
        client = clients.get(name, _NO_CLIENT)
        own = real.get(name, 0.0)
        drops = rates[DROP].get(name, 0.0) + client.drops * client.online_share
        loops = rates[LOOP].get(name, 0.0) + client.loops * client.online_share
        slots = client.rate * client.online_share * (client.filler != "none")
        if name in paces:
            slots, drops = slots + paces[name] + drops, 0.0
        total = (slots or own) + drops + loops + rates[SENDER_DUMMY].get(name, 0.0)
        real_share[name] = min(own, slots or own) / total
        if loops := loops + max(slots - own, 0) * (client.filler == "loop"):
            loop_share[name] = min(loops / total, 1)
        if slots:
            pace[name], slot_share[name] = slots, slots / total
        sent += total - own
    acks, from_gateways = _from_gateways(clients, real)
    for name, rate in rates[MIX_DUMMY].items():
        from_gateways[name] = from_gateways.get(name, 0.0) + rate
    cover = Cover(
        start=dummies.start,
        real_share=real_share,
        loop_share=loop_share,
        mix_dummies=from_gateways,
        pace=pace,
        slot_share=slot_share,
    )
    return cover, 1 + (acks - sum(rates[SENDER_DUMMY].values())) / sent if sent else 1.0


def _from_gateways(
    clients: Mapping[str, Clients], real: Mapping[str, float]
) -> tuple[float, dict[str, float]]:
    """Give the rate of all acknowledgements, and each user's of what passes for mail but is not."""
    all_acks, rates, known_size = 0.0, {}, ack_size(clients.values())
    usual_mail = sum(real.values()) / max(len(real), 1)
    for name, client in clients.items():
        online = client.online_share
        loops, acks = (online * rate for rate in client.returning(real.get(name, 0.0) / online))
        all_acks += acks
        rate = 0.0 if known_size and client.ack_size == known_size else acks
        if client.is_padded:
            rate += max(online * client.poll_size / client.poll - loops - acks - usual_mail, 0)
        if rate:
            rates[name] = rate
    return all_acks, rates


def ack_size(clients: Iterable[Clients]) -> float | None:
    """Give a size that only acknowledgements have, if there is one."""
    groups = set(clients)
    sizes = {group.ack_size for group in groups if group.acks and group.ack_size}
    return min(sizes - {group.wire_size() for group in groups}, default=None)


def fetching_clients(client_of: Mapping[str, Clients], deliveries: Sightings) -> list[Clients]:
    """Give the clients whose waits belong in the delay law. Padding shows nothing of its own."""
    clients = [client_of.get(name, _NO_CLIENT) for name in deliveries.names] or [_NO_CLIENT]
    return [client for client in clients if not client.is_padded] or clients


def mailbox_waits(clients: Sequence[Clients], count: int, *, offline: bool = True) -> Floats:
    """Draw how long packets wait for a poll, and for `offline` receivers to come back."""
    rng = np.random.default_rng(0)
    facts = [(c.poll, c.online_share, c.online.off if c.online else 0.0) for c in clients]
    poll, online, away = np.array(facts)[rng.integers(len(facts), size=count)].T
    waits: Floats = poll * rng.random(count)
    waits += offline * (rng.random(count) > online) * rng.exponential(away)
    return waits


def share_entering(
    covers: Sequence[tuple[Cover, float]],
    observer: Observer,
    sends: Sightings,
    deliveries: Sightings,
) -> float:
    """Give the share of sends that the first mix keeps, as far as the observer can know it."""
    if not covers:
        return 1.0
    if observer.knows_dummies:
        return float(np.mean([share for _, share in covers]))
    if all(share >= 1 for _, share in covers):
        return 1.0  # where dummies end is part of the design, though their rates are hidden
    return min(deliveries.count / max(sends.count, 1), 1)


def public_system(
    network: Network,
    layout: Layout,
    observer: Observer,
    sends: Sightings,
    deliveries: Sightings,
    covers: Sequence[tuple[Cover, float]] = (),
    *,
    watched: float = 1.0,
    size: float = 1.0,
    transit: "Transit | None" = None,
    client_of: Mapping[str, Clients] = _NO_CLIENTS,
    knows_phase: bool = True,
) -> System:
    """Describe a system to an attacker. `watched` is the share of its users that are in view.

    The `transit` is derived from the layout, unless it is given. Whether the observer `knows_phase`
    is as for `Replica`.
    """
    clients = list(client_of.values())
    has_dummies = any(cover.real_share or cover.mix_dummies for cover, _ in covers)
    is_scripted = any(client.script for client in clients)
    hidden = is_scripted or (has_dummies and not observer.knows_dummies)
    entering = share_entering(covers, observer, sends, deliveries)
    in_view = watched * (1 - observer.miss)
    from netsim.observation.delay_law import delay_law  # with SciPy, which a run does not need
    from netsim.observation.uneven_delays import uneven_delays
    from netsim.solvers.rounds import tally

    # What gateways add is listed with the mixes' dummies, but is padding or part of `entering`.
    is_listed = covers and not (hidden or any(c.acks or c.is_padded for c in clients))
    added = np.mean([sum(cover.mix_dummies.values()) for cover, _ in covers]) if is_listed else 0
    replica = Replica(layout, observer, sends, in_view, entering, size, float(added), knows_phase)
    is_obscured = hidden or watched < 1
    law = partial(delay_law, replica, has_cover=has_dummies, is_obscured=is_obscured)
    prompt, fetching = None, fetching_clients(client_of, deliveries)
    if not transit and any(client.online for client in fetching):
        # Backlogs come at any time, and a clock that counts sends would pin them on the latest.
        at_once = law(waits=partial(mailbox_waits, fetching, offline=False), is_obscured=True)
        share = float(np.mean([client.online_share for client in fetching]))
        prompt = Prompt(share=share, delay=at_once.delay, delay_quantiles=at_once.delay_quantiles)
    waits = partial(mailbox_waits, fetching) if any(c.poll or c.online for c in clients) else None
    polls = sorted({client.poll for client in fetching})
    # If one inbox's deliveries marked the rounds, it would have mail in them all, whoever sent.
    sees_firings = watched == 1 or 2 * tally(deliveries).max(initial=0) <= deliveries.count
    uneven = {}
    if not transit:
        transit = law(waits=waits, sees_firings=bool(sees_firings))
        uneven = uneven_delays(replica, transit.delay, waits, polls, is_obscured=is_obscured)
    inboxes = {name: client_of[name] for name in deliveries.names.intersection(list(client_of))}
    mixes = sorted({describe(rule) if rule else "unknown" for rule in layout.mixes.values()})
    return System(
        **transit._replace(seen_sends=transit.seen_sends * (1 - observer.miss))._asdict(),
        cover=tuple(_as_delivered(c, layout) for c, _ in covers if has_dummies and not hidden),
        hidden_cover=hidden,
        ack_size=ack_size(clients),
        polls={name: client.poll for name, client in inboxes.items() if client.poll},
        hidden_mail=any(client.is_padded for client in inboxes.values()),
        padded=tuple(name for name, client in inboxes.items() if client.is_padded),
        prompt=prompt,
        **uneven,
        seen_deliveries=1 - observer.miss,
        partial=watched < 1,
        description={
            "mix": "; ".join(mixes),
            "network": describe(network),
            "observer": describe(observer),
        }
        | ({"clients": "; ".join(map(describe, dict.fromkeys(clients)))} if clients else {}),
    )


def _as_delivered(cover: Cover, layout: Layout) -> Cover:
    """Allow for the mixes' dummies that the last links lose."""
    loss = float(
        np.mean([edge.link.loss for edge in layout.all_edges() if edge.target == RECEIVERS])
    )
    rates = {name: rate * (1 - loss) for name, rate in cover.mix_dummies.items()}
    return cover.model_copy(update={"mix_dummies": rates})


def describe(thing: Any) -> str:
    """Write settings as one would type them, leaving out those that were not given.

    >>> import netsim, scipy.stats
    >>> describe(netsim.Cascade(length=2, latency=scipy.stats.expon(scale=0.1)))
    'Cascade(latency=expon(scale=0.1), length=2)'
    """
    if isinstance(thing, Settings):
        name, given = type(thing).__name__, {k: v for k, v in thing if k in thing.model_fields_set}
        return f"{name}({', '.join(f'{key}={describe(value)}' for key, value in given.items())})"
    if isinstance(thing, partial):
        keywords = [f"{key}={describe(value)}" for key, value in thing.keywords.items()]
        return f"{describe(thing.func)}({', '.join(keywords)})"
    if hasattr(thing, "__name__"):
        return str(thing.__name__)
    if hasattr(thing, "dist"):
        parts = [*map(describe, thing.args), *(f"{k}={describe(v)}" for k, v in thing.kwds.items())]
        return f"{thing.dist.name}({', '.join(parts)})"
    if isinstance(thing, float):
        return f"{thing:g}"
    if isinstance(thing, str | int | None):
        return repr(thing)
    if isinstance(thing, tuple | list) and len(thing) <= 10:
        return f"[{', '.join(map(describe, thing))}]"
    return "..."
