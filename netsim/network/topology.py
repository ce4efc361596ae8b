"""Topologies: which mixes there are, and the routes through them."""

import math
from bisect import bisect_left
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from itertools import islice, pairwise
from operator import itemgetter
from typing import TYPE_CHECKING, Annotated, Any, NamedTuple

import numpy as np
from pydantic import BeforeValidator, Field

from netsim.base.settings import Rate
from netsim.errors import InputError, about, require_known, unknown
from netsim.mixes.rules import ProcessMix, as_mix
from netsim.network.graphs import directed_edges
from netsim.network.latencies import read_latencies
from netsim.network.links import Link, delay_quantiles, is_number
from netsim.network.loops import MixLoops
from netsim.network.outages import Churn, Outage

if TYPE_CHECKING:
    import networkx as nx

SENDERS, RECEIVERS = "senders", "receivers"
MAX_MIXES = 1_000
MAX_HOPS = 1_000
_LEAST_LATENCY = 1e-6

Count = Annotated[int, Field(ge=1, le=MAX_MIXES)]
Ends = tuple[str, str]
RouteChoice = Callable[[str, str | None, np.random.Generator], Iterable[str]]
Targets = Mapping[str, Sequence[str]]  # where each node's links lead, in order of name


class Edge(NamedTuple):
    """One link out of a node, taken with a chance in proportion to `weight`."""

    target: str
    link: Link
    weight: float


class Layout(NamedTuple):
    """A checked topology. `edges` has the links out of `SENDERS` and out of every mix."""

    mixes: dict[str, Any]
    edges: dict[str, list[Edge]]
    hops: int | None
    outages: tuple[Outage | Churn, ...]
    pinned: bool = False
    route: RouteChoice | None = None
    loops: MixLoops | None = None
    taps: tuple[tuple[str, list[int], Any], ...] = ()  # each one's name, edge numbers and process

    @property
    def has_processes(self) -> bool:
        """Whether SimPy processes act inside the network, which may then never fall silent."""
        is_process = (isinstance(rule, ProcessMix) for rule in self.mixes.values())
        return bool(self.loops or self.taps or any(is_process))

    def all_edges(self) -> list[Edge]:
        return [edge for edges in self.edges.values() for edge in edges]


class Network(Link):
    """One mix between senders and receivers, and the base of the other topologies.

    `latency`, `loss` and `bandwidth` apply to every link, those to and from users included.
    `links` overrides them, or the routing `weight`, for single links. `mixes` gives some nodes a
    mix other than the simulation's. `latencies` is a table of measurements between mixes, or
    between the `locations` that they are given.

    The sender picks each next mix with a chance in proportion to the link's `weight`, times the
    mix's entry in `weights`, times the link's median latency to the power of -`latency_bias`.
    Or `route(sender, receiver, rng)` lists the mixes. A `pinned` route is chosen once for each
    pair of sender and receiver, and not for each packet.

    >>> network = Cascade(length=2, latency=0.05, links={("mix1", "mix2"): {"loss": 0.1}})
    >>> network.to_networkx().edges["mix1", "mix2"]["loss"]
    0.1
    """

    mixes: dict[str, Any] = Field(default_factory=dict)
    links: dict[Ends, dict[str, Any]] = Field(default_factory=dict)
    outages: tuple[Outage, ...] = ()
    churn: Churn | None = None
    loops: MixLoops | None = None
    latencies: Annotated[dict[Ends, Any], BeforeValidator(read_latencies)] = Field(
        default_factory=dict
    )
    locations: dict[str, str] = Field(default_factory=dict)
    weights: dict[str, Rate] = Field(default_factory=dict)
    latency_bias: Annotated[float, Field(ge=0, le=20)] = 0.0
    pinned: bool = False
    route: RouteChoice | None = None

    def _targets(self) -> Targets:
        return _through([["mix"]])

    def _own_links(self) -> dict[Ends, dict[str, Any]]:
        return {}

    def _own_mixes(self) -> dict[str, Any]:
        return {}

    def _route_length(self) -> int | None:
        return None

    def layout(self, mix: Any = None) -> Layout:
        """Resolve every node's mix and every link's settings.

        :meta private:
        """
        targets = self._targets()
        names = sorted(targets.keys() - {SENDERS})
        mixes = self._own_mixes() | self.mixes
        require_known("mix", [*mixes, *self.weights, *(out.mix for out in self.outages)], names)
        for part in (self.churn, self.loops):
            require_known("mix", part.mixes if part else (), names)
        require_known("mix", self.locations, [*names, SENDERS, RECEIVERS])
        usual = Link(**{key: getattr(self, key) for key in Link.model_fields})
        # A free route of 1,000 mixes has a million links, and few differ from the usual one.
        shared = {name: Edge(name, usual, 1.0) for name in [*names, RECEIVERS]}
        edges = {name: list(map(shared.__getitem__, targets[name])) for name in [SENDERS, *names]}
        own = self._own_links()
        own |= {ends: own.get(ends, {}) | link for ends, link in self.links.items()}
        if self.latencies:
            self._measure(edges, usual, {ends for ends in own if "latency" in own[ends]})
        for (source, target), link in own.items():
            place = bisect_left(known := targets.get(source, ()), target)
            if target not in known[place : place + 1]:
                links = (f"{one} -> {other}" for one in targets for other in targets[one])
                raise InputError(unknown("link", f"{source} -> {target}", islice(links, 10_000)))
            edges[source][place] = _edge((source, target), edges[source][place].link, link)
        if own or self.weights or self.latency_bias:
            edges = {name: self._weighted(out) for name, out in edges.items()}
        _check_routes(edges, self._route_length())
        return Layout(
            {name: (rule := mixes.get(name, mix)) and as_mix(rule, name) for name in names},
            edges,
            self._route_length(),
            (*self.outages, self.churn) if self.churn else self.outages,
            self.pinned,
            self.route,
            self.loops,
        )

    def _measure(self, edges: dict[str, list[Edge]], usual: Link, given: set[Ends]) -> None:
        """Look each link up in `latencies`, in either direction. The users' links may be absent."""
        links = {
            pair: usual.model_copy(update={"latency": latency})
            for pair, latency in self.latencies.items()
        }
        places = {place for pair in links for place in pair}
        require_known("location", self.locations.values(), places)
        unplaced = {SENDERS, RECEIVERS} - places
        for source, out in edges.items():
            for number, edge in enumerate(out):
                here, there = (self.locations.get(node, node) for node in (source, edge.target))
                if link := links.get((here, there)) or links.get((there, here)):
                    out[number] = Edge(edge.target, link, 1.0)
                elif not (
                    here == there or {here, there} & unplaced or (source, edge.target) in given
                ):
                    raise InputError(
                        f"latencies: no row joins {here!r} and {there!r}; add one, or say where "
                        "each mix is with `locations`"
                    )

    def _weighted(self, edges: list[Edge]) -> list[Edge]:
        """Share out anew the weight of the links to mixes, so that routes keep their length."""
        if self.weights or self.latency_bias:
            onward = [edge for edge in edges if edge.target != RECEIVERS]
            shares = np.array([edge.weight * self.weights.get(edge.target, 1) for edge in onward])
            if self.latency_bias and onward:
                half = np.array([0.5])
                medians = np.concatenate([delay_quantiles(e.link.latency, half) for e in onward])
                shares *= medians.clip(_LEAST_LATENCY) ** -self.latency_bias
            shares *= sum(edge.weight for edge in onward) / (shares.sum() or 1)
            weights = dict(zip((edge.target for edge in onward), shares.tolist(), strict=True))
            edges = [edge._replace(weight=weights.get(edge.target, edge.weight)) for edge in edges]
        return [edge for edge in edges if edge.weight]

    def check_users(self, users: Collection[str]) -> None:
        """Refuse a mix that was probably meant to be one of these users.

        :meta private:
        """

    def to_networkx(self) -> "nx.DiGraph[str]":
        """Give the topology as a graph, with the two nodes `senders` and `receivers`."""
        import networkx as nx

        return nx.DiGraph(
            (source, edge.target, {**dict(edge.link), "weight": edge.weight})
            for source, edges in self.layout().edges.items()
            for edge in edges
        )


def _edge(ends: Ends, usual: Link, own: dict[str, Any]) -> Edge:
    with about(f"link {' -> '.join(ends)}"):
        own = dict(own)
        weight = own.pop("weight", 1.0)
        if not is_number(weight) or not 0 <= weight < math.inf:
            raise InputError(f"weight: should be a number, 0 or more, not {weight!r}")
        return Edge(ends[1], Link(**(dict(usual) | own)) if own else usual, float(weight))


def _check_routes(edges: dict[str, list[Edge]], hops: int | None) -> None:
    targets = {node: set(map(itemgetter(0), out)) for node, out in edges.items()}
    if hops is not None:
        reached = targets[SENDERS]
        for _ in range(hops - 1):
            if stuck := [node for node in reached if targets[node] <= {RECEIVERS}]:
                raise InputError(
                    f"mix {min(stuck)!r} leads to no other, so routes of {hops} cannot pass"
                )
            before, reached = reached, set().union(*map(targets.__getitem__, reached)) - {RECEIVERS}
            if reached == before:
                break
        if stuck := [node for node in reached if RECEIVERS not in targets[node]]:
            raise InputError(
                f"routes of {hops} can end at {min(stuck)!r}; link it to {RECEIVERS!r}"
            )
    leads_out = {RECEIVERS}
    while found := {
        node for node in edges.keys() - leads_out if not leads_out.isdisjoint(targets[node])
    }:
        leads_out |= found
    if stuck := list(edges.keys() - leads_out):
        raise InputError(f"no route leads from {min(stuck)!r} to {RECEIVERS!r}")


def _through(layers: Sequence[Sequence[str]]) -> dict[str, Sequence[str]]:
    """Link every node of each layer to every node of the next."""
    _check_size(sum(map(len, layers)))
    stages = pairwise([[SENDERS], *map(sorted, layers), [RECEIVERS]])
    return {source: targets for sources, targets in stages for source in sources}


def _check_size(mixes: int) -> None:
    if mixes > MAX_MIXES:
        raise InputError(f"{mixes:,} mixes is past the limit of {MAX_MIXES:,}; use fewer")


class Cascade(Network):
    """`length` mixes in a row: mix1, mix2, ..."""

    length: Count = 3

    def _targets(self) -> Targets:
        return _through([[f"mix{place + 1}"] for place in range(self.length)])


class ParallelCascades(Network):
    """`width` separate cascades, of which each message picks one. mix2-1 is second in the first."""

    length: Count = 3
    width: Count = 2

    def _targets(self) -> Targets:
        _check_size(self.length * self.width)
        columns = zip(*_grid(self.length, self.width), strict=True)
        rest = {one: [other] for column in columns for one, other in pairwise([*column, RECEIVERS])}
        return rest | {SENDERS: sorted(_grid(1, self.width)[0])}


class Stratified(Network):
    """`layers` of `width` mixes, each linked to all of the next layer. mix2-1 is in layer 2."""

    layers: Count = 3
    width: Count = 3

    def _targets(self) -> Targets:
        return _through(_grid(self.layers, self.width))


def _grid(layers: int, width: int) -> list[list[str]]:
    return [[f"mix{layer + 1}-{place + 1}" for place in range(width)] for layer in range(layers)]


class FreeRoute(Network):
    """`size` mixes, all linked. A route has `hops` of them, never the same one twice running."""

    size: Count = 6
    hops: Annotated[int, Field(ge=1, le=MAX_HOPS)] = 3

    def _targets(self) -> Targets:
        names = sorted(f"mix{place + 1}" for place in range(self.size))
        others = {name: [*names[:at], *names[at + 1 :], RECEIVERS] for at, name in enumerate(names)}
        return others | {SENDERS: names}

    def _route_length(self) -> int | None:
        return self.hops


class GraphNetwork(Network):
    """Your own NetworkX graph of mixes, or a list of its edges.

    Nodes may have a `mix`, and edges a `latency`, `loss`, `bandwidth` or `weight`. Messages enter
    by the edges out of a node named `senders`, and leave by those into `receivers`. Without those
    nodes, they enter where nothing leads in and leave where nothing leads on. With `hops`, every
    route has that many mixes, and by default may start and end anywhere.

    >>> sorted(GraphNetwork(graph=[("a", "b"), ("a", "c")]).to_networkx().pred["receivers"])
    ['b', 'c']
    """

    graph: Any
    hops: Annotated[int, Field(ge=1, le=MAX_HOPS)] | None = None

    def _graph(self) -> Any:
        import networkx as nx

        try:
            return self.graph if isinstance(self.graph, nx.Graph) else nx.DiGraph(self.graph)
        except (nx.NetworkXError, TypeError, ValueError):
            raise InputError("graph: should be a NetworkX graph or a list of pairs") from None

    def _targets(self) -> Targets:
        targets: dict[str, list[str]] = {}
        for source, target in sorted(self._own_links()):
            targets.setdefault(source, []).append(target)
            targets.setdefault(target, [])
        del targets[RECEIVERS]
        return targets

    def _own_links(self) -> dict[Ends, dict[str, Any]]:
        graph = self._graph()
        nodes = list(map(str, graph))
        mixes = [node for node in nodes if node not in (SENDERS, RECEIVERS)]
        _check_size(len(mixes))
        edges: dict[Ends, dict[str, Any]] = {}
        for source, target, data in directed_edges(graph):
            if target != SENDERS and source != RECEIVERS:
                own = {key: data[key] for key in data.keys() & _EDGE_KEYS}
                ends = source, target
                edges[ends] = _merged(ends, edges[ends], own) if ends in edges else own
        sources, targets = {source for source, _ in edges}, {target for _, target in edges}
        if (SENDERS, RECEIVERS) in edges:
            raise InputError(f"graph: {SENDERS!r} leads straight to {RECEIVERS!r}, past every mix")
        if SENDERS not in nodes:
            edges |= {(SENDERS, mix): {} for mix in mixes if self.hops or mix not in targets}
        if RECEIVERS not in nodes:
            edges |= {(mix, RECEIVERS): {} for mix in mixes if self.hops or mix not in sources}
        if not {SENDERS, RECEIVERS} <= {node for ends in edges for node in ends}:
            raise InputError(
                f"graph: there is no way in or out; give hops, or add edges from {SENDERS!r} "
                f"and to {RECEIVERS!r}"
            )
        return edges

    def _own_mixes(self) -> dict[str, Any]:
        nodes = self._graph().nodes(data=True)
        return {str(node): data["mix"] for node, data in nodes if "mix" in data}

    def check_users(self, users: Collection[str]) -> None:
        """Refuse a node that has a user's name, unless it was given a mix of its own.

        :meta private:
        """
        nodes = set(map(str, self._graph())) - {SENDERS, RECEIVERS, *self._own_mixes(), *self.mixes}
        if both := sorted(node for node in nodes if node in users):
            raise InputError(
                f"graph: {both[0]!r} is a user, but every node of the graph is a mix; call the "
                f"users' ends {SENDERS!r} and {RECEIVERS!r}. If a mix has that name, rename it or "
                "list it in `mixes`"
            )

    def _route_length(self) -> int | None:
        return self.hops


def _merged(ends: Ends, first: dict[str, Any], second: dict[str, Any]) -> dict[str, Any]:
    """Make one link of two parallel ones, which can be done only if they are alike."""
    weights = [_edge(ends, Link(), own).weight for own in (first, second)]
    if first | {"weight": 0} != second | {"weight": 0} or first.get("bandwidth"):
        raise InputError(
            f"graph: parallel links {' -> '.join(ends)} may differ only in weight, and have no "
            "bandwidth; keep one, or put a node on each"
        )
    return first | {"weight": sum(weights)}


_EDGE_KEYS = {*Link.model_fields, "weight"}

NETWORKS: dict[str, type[Network]] = {
    "single": Network,
    "cascade": Cascade,
    "parallel-cascades": ParallelCascades,
    "stratified": Stratified,
    "free-route": FreeRoute,
    "graph": GraphNetwork,
}
