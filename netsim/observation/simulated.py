"""Making an observation of a finished simulation."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial

from netsim.agents.clients.settings import Clients
from netsim.agents.cover import Dummies
from netsim.base.files import PathLike
from netsim.base.streams import Streams
from netsim.network.topology import Layout, Network
from netsim.observation.public import cover_of, public_system
from netsim.observation.trails import watch_inside
from netsim.trace.observed import Observed
from netsim.trace.record import Record
from netsim.trace.viewpoint import Observer


@dataclass(frozen=True)
class Observing:
    """All that it takes to observe a record later, so that the agents need not be kept.

    `everyone` got the dummies that are set for every user, and `paces` are the rates of the
    constant-rate senders.
    """

    record: Record
    observer: Observer
    network: Network
    layout: Layout
    dummies: Sequence[Dummies]
    everyone: Sequence[str]
    paces: Mapping[str, float]
    clients: Mapping[str, Clients]
    streams: Streams
    scratch: PathLike | None

    def __call__(self) -> Observed:
        record, observer = self.record, self.observer
        exposed = observer.behind_gateways(record, self.streams)
        if observer.users is not None:
            observer = observer.model_copy(update={"users": (*observer.users, *exposed)})
        sends, deliveries = observer.watch(record, self.streams, self.scratch)
        schedule = self.dummies or ([Dummies()] if self.paces or self.clients else [])
        real_rates = record.real_rates([dummies.start for dummies in schedule])
        # Behind a corrupt gateway, polls and time offline hide nothing of what arrives.
        clients = {**self.clients, **self._changed(exposed, poll=0.0, poll_size=0)}
        fetching = {**clients, **self._changed(exposed, poll=0.0, poll_size=0, online=None)}
        covers = [
            cover_of(dummies, self.everyone, real, self.paces, clients)
            for dummies, real in zip(schedule, real_rates, strict=True)
        ]
        watched = 1.0
        if observer.users is not None and len(record.users):
            watched = float(record.users.isin(observer.users).mean())
        has_queues = any(edge.link.bandwidth for edge in self.layout.all_edges())
        system = partial(
            public_system,
            self.network,
            self.layout,
            observer,
            sends,
            deliveries,
            covers,
            watched=watched,
            size=record.mean_size() if has_queues else 1.0,
            client_of=fetching,
        )
        users = sends.names, deliveries.names
        inside = watch_inside(observer, record, self.layout, users, self.streams, self.scratch)
        return Observed(sends, deliveries, system, *observer.window(record.until), inside)

    def _changed(self, users: Sequence[str], **settings: object) -> dict[str, Clients]:
        return {user: self.clients[user].model_copy(update=settings) for user in users}
