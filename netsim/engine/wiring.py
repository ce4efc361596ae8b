"""Writing a topology into the event loop's tables."""

import math
from collections.abc import Sequence
from copy import deepcopy
from itertools import pairwise
from typing import Any

import numpy as np

from netsim.base.streams import Streams
from netsim.engine.batch import Batch
from netsim.engine.kernel import tables
from netsim.errors import InputError, unknown
from netsim.mixes.laws import Holding, Quota
from netsim.mixes.rules import DelayMix, Mix, PoolMix, ProcessMix, as_mix
from netsim.network.links import Link
from netsim.network.topology import RECEIVERS, SENDERS, Layout


class Wiring:
    """The `nodes`, `edges` and `links` of one network, and the `laws` of its random latencies.

    A node's edges are adjacent, with the one to the receivers last.
    """

    def __init__(self, layout: Layout, streams: Streams) -> None:
        self.names = [SENDERS, *layout.mixes, RECEIVERS]
        self.numbers = {name: number for number, name in enumerate(self.names)}
        # A rule may keep state, which nodes must not share.
        self.rules = {
            self.numbers[name]: deepcopy(as_mix(rule, name)) for name, rule in layout.mixes.items()
        }
        self.nodes = np.zeros(len(self.names), tables.NODE)
        self.laws: list[Any] = [None]
        self.limits: list[float] = []
        self.edges, self.links = self._connect(layout)
        for number, rule in self.rules.items():
            self._describe(self.nodes[number], rule)
            self.nodes[number]["random"] = streams.key("pick", self.names[number])
        self.makers = np.flatnonzero(self.nodes["exit"])
        self.nodes["maker"][: len(self.makers)] = self.makers

    def edge(self, source: str, target: str) -> int:
        """Give the number of the link between two nodes."""
        start, end = self._starts[self._number(source) :][:2]
        found = np.flatnonzero(self.edges["target"][start:end] == self._number(target))
        if not len(found):
            raise InputError(f"no link leads from {source!r} to {target!r}")
        return int(start + found[0])

    def edges_between(
        self, sources: str | Sequence[str], targets: str | Sequence[str]
    ) -> list[int]:
        """Give the links from any of some nodes to any of others. "*" stands for every node."""
        is_chosen = np.ones(len(self.edges) - 1, bool)
        for given, column in [(sources, self.sources), (targets, self.edges["target"])]:
            names = [*given] if np.iterable(given) and not isinstance(given, str) else [given]
            if names != ["*"]:
                is_chosen &= np.isin(column[1:], [self._number(str(name)) for name in names])
        if not is_chosen.any():
            raise InputError(f"no link leads from {sources!r} to {targets!r}")
        return (1 + np.flatnonzero(is_chosen)).tolist()

    def inner_edges(self) -> list[tuple[int, tuple[str, str]]]:
        """Give each link between two mixes, with its ends."""
        is_inner = (self.sources > tables.ENTRANCE) & (self.edges["target"] < len(self.names) - 1)
        return [(edge, self.ends(edge)) for edge in np.flatnonzero(is_inner).tolist()]

    def route(self, path: Sequence[str]) -> list[int]:
        """Give the edges along these nodes. A loop steps from the receivers to the senders."""
        return [self.edge(*ends) for ends in pairwise(path) if ends != (RECEIVERS, SENDERS)]

    def ends(self, edge: int) -> tuple[str, str]:
        """Name the two nodes of a link."""
        return self.names[self.sources[edge]], self.names[self.edges["target"][edge]]

    def lookahead(self) -> tuple[float, float]:
        """Give the least latency into the first mixes, and any period at which alone they fire."""
        edges = self.edges[self._starts[0] : self._starts[1]]
        firsts = self.nodes[edges["target"]]
        period = firsts["period"].item(0)
        is_timed = (firsts["period"] == period).all() and not firsts["threshold"].any()
        is_timed &= (firsts["rule"] != tables.CALLED_DELAY).all()  # which may answer any time
        return float(self.links["latency"][edges["link"]].min()), period if is_timed else 0.0

    def mark_routes_to_events(self, is_watched: bool) -> None:
        """Find the nodes from which a packet can still reach a pool, a queue or a process."""
        edges = self.edges[1:]
        stops = (self.links["bandwidth"] > 0)[edges["link"]] | edges["is_tapped"]
        leads = (self.nodes["rule"] >= tables.QUOTA_POOL) | is_watched
        leads[self.sources[1:][stops]] = True
        while len(found := self.sources[1:][leads[edges["target"]] & ~leads[self.sources[1:]]]):
            leads[found] = True
        self.nodes["leads_to_event"] = leads

    def _number(self, name: str) -> int:
        if name not in self.numbers:
            raise InputError(unknown("mix", name, self.names))
        return self.numbers[name]

    def _connect(self, layout: Layout) -> tuple[Batch, Batch]:
        counts = [len(layout.edges.get(name, ())) for name in self.names]
        self._starts = np.cumsum([1, *counts])
        self.sources = np.repeat(np.arange(-1, len(counts), dtype=np.int16), [1, *counts])
        edges = np.zeros(self._starts[-1], tables.EDGE)
        links: dict[int, Link] = {}
        keys = np.zeros(len(edges), np.int64)
        for node, name, start in zip(self.nodes, self.names[:-1], self._starts, strict=False):
            names, own_links, weights = zip(*layout.edges[name], strict=True)
            targets = np.fromiter(map(self.numbers.__getitem__, names), np.int16, len(names))
            order = (targets == len(self.names) - 1).argsort(kind="stable")
            place = slice(start, start + len(order))
            edges["target"][place] = targets[order]
            if own_links.count(own_links[0]) == len(own_links):
                own_links = own_links[:1]
            links |= {id(link): link for link in own_links}
            keys[place] = np.take(list(map(id, own_links)), order, mode="clip")
            has_exit = RECEIVERS in names
            choices = len(order) - (has_exit and layout.hops is not None)
            totals = np.take(weights, order[:choices]).cumsum()
            edges["limit"][start : start + choices] = totals / totals[-1:]
            node["first_edge"], node["choices"] = start, choices
            node["exit"] = place.stop - 1 if has_exit else 0
        known = sorted(links)
        edges["link"] = np.searchsorted(known, keys)
        laws: dict[int, int] = {}
        return edges, np.array([self._link(links[key], laws) for key in known], tables.LINK)

    def _link(self, link: Link, laws: dict[int, int]) -> tuple[Any, ...]:
        if link.buffer and not link.bandwidth:
            raise InputError("buffer: only a link with a bandwidth has a queue; give it one")
        latency, law = link.latency, 0
        if not isinstance(latency, float):
            if id(latency) not in laws:
                laws[id(latency)] = len(self.laws)
                self.laws.append(latency)
            latency, law = 0.0, laws[id(latency)]
        return latency, link.loss, link.bandwidth or 0, link.buffer or math.inf, law

    def _describe(self, node: Any, rule: Mix) -> None:
        node["period"], node["threshold"] = rule.firing_period or 0, rule.firing_threshold or 0
        form = rule.closed_form()
        if isinstance(rule, PoolMix):
            node["rule"] = tables.CALLED_POOL
            node["smallest"] = max(1, rule.smallest_pool())
            if isinstance(form, Quota):
                node["rule"], (node["keep"], node["fraction"]) = tables.QUOTA_POOL, form
        elif isinstance(form, Holding):
            node["rule"] = tables.DRAWN_DELAY
            node["mean_delay"] = form.scale
            node["first_limit"] = len(self.limits)
            self.limits += np.cumsum(form.shares[:-1]).tolist()
            node["end_limit"] = len(self.limits)
        elif isinstance(rule, DelayMix | ProcessMix):
            node["rule"] = tables.CALLED_DELAY if isinstance(rule, DelayMix) else tables.PROCESS
        else:
            raise InputError(f"{rule!r} should be a DelayMix, RoundMix, PoolMix or ProcessMix")
