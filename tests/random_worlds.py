"""Small random simulations that use every part of the engine, for property tests."""

from dataclasses import dataclass
from functools import partial

import networkx as nx
from hypothesis import strategies as st
from scipy import stats

import netsim

NAMES = ["ann", "bo", "cy", "di"]
UNTIL = 24

mixes = st.sampled_from(
    [
        netsim.TimedMix(period=1),
        netsim.ThresholdMix(threshold=3),
        netsim.ThresholdMix(threshold=1),
        netsim.ContinuousMix(mean_delay=0.5),
        netsim.BinomialPoolMix(period=0.7, alpha=0.5),
        netsim.GeneralPoolMix(period=0.5, law=[0.5, 0, 0.5]),
        netsim.ThresholdPoolMix(threshold=4, keep=2),
        netsim.ThresholdOrTimedMix(threshold=4, period=1),
        netsim.DynamicPoolMix(period=0.5, keep=1, fraction=0.65),
    ]
)
links = st.fixed_dictionaries(
    {
        "latency": st.sampled_from([0, 0, 0.25, stats.uniform(0, 0.5), stats.expon(0.1, 0.1)]),
        "loss": st.sampled_from([0, 0, 0.1]),
        "bandwidth": st.sampled_from([None, None, 8]),
    }
)
habits = st.fixed_dictionaries(
    {},
    optional={
        "rhythm": st.just(netsim.Rhythm(period=10, spread=2)),
        "online": st.just(netsim.Sessions(on=3, off=2)),
        "bursts": st.just(netsim.Bursts(size=2, gap=0.3)),
        "recipients": st.just(1.5),
        "change": st.just(netsim.Change(at=8, over=5, to={"di": 1})),
    },
)
dummies = st.sampled_from(
    [
        None,
        netsim.Dummies(senders=0.3, receivers=0.3),
        [netsim.Dummies(loops=0.3, start=2), netsim.Dummies(receivers=0.3, drops=0.3, start=11)],
    ]
)


@st.composite
def graph_networks(draw):
    """A chain of mixes with extra edges, which may go backwards or to the same mix."""
    nodes = [f"m{number}" for number in range(draw(st.integers(1, 3)))]
    graph = nx.path_graph(["senders", *nodes, "receivers"], nx.DiGraph)
    sources, targets = st.sampled_from(nodes), st.sampled_from([*nodes, "receivers"])
    graph.add_edges_from(draw(st.lists(st.tuples(sources, targets), max_size=3)))
    for edge in graph.edges:
        graph.edges[edge].update(draw(links))
    outages = [netsim.Outage(mix=draw(sources), start=5, end=7.5)] * draw(st.booleans())
    own = {node: draw(mixes) for node in nodes}
    return netsim.GraphNetwork(graph=graph, mixes=own, outages=outages)


networks = graph_networks() | st.builds(
    lambda kind, link: kind(**link),
    st.sampled_from(
        [
            netsim.Network,
            partial(netsim.Cascade, length=2),
            partial(netsim.ParallelCascades, length=2, width=2),
            partial(netsim.Stratified, layers=2, width=2),
            partial(netsim.FreeRoute, size=3, hops=2),
        ]
    ),
    links,
)


def on_the_second(user):
    """Sends at whole seconds, which tie with firings and with each other."""
    while True:
        yield user.env.timeout(int(user.rng.integers(3)))
        user.send(NAMES[user.rng.integers(len(NAMES))], payload=user.env.now)


def answer_at_once(user):
    while True:
        message = yield user.receive()
        if user.rng.random() < 0.5:
            user.send(message.sender, reply_to=message)


def answer_impatiently(user):
    while True:
        message = yield user.receive(timeout=1)
        if message is None:
            user.send("ann")
        elif user.rng.random() < 0.5:
            yield user.env.timeout(0.5)
            user.send(message.sender, reply_to=message)


def _poisson(habits):
    return netsim.Poisson({"ann": 0.3, "bo": 0.4, "cy": 0.3}, **habits)


def _some(*choices):
    return st.sampled_from([None, *choices])


users = st.tuples(
    habits.map(_poisson) | st.just(on_the_second),
    _some(answer_at_once, answer_impatiently, netsim.Reply(think=0.5), None),
    _some(netsim.ConstantRate(rate=2), None, None, None),
)


@dataclass
class World:
    seed: int
    mix: netsim.Mix
    network: netsim.Network
    dummies: object
    users: list

    def simulation(self, **options):
        sim = netsim.Simulation(
            self.mix, self.network, seed=self.seed, dummies=self.dummies, **options
        )
        for name, behaviours in zip(NAMES, self.users, strict=True):
            sim.add_user(name, *filter(None, behaviours))
        return sim


worlds = st.builds(
    World, st.integers(0, 1000), mixes, networks, dummies, st.lists(users, min_size=4, max_size=4)
)
