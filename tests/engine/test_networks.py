"""Links and topologies against their closed forms."""

import networkx as nx
import numpy as np
import pytest
from scipy import stats

import netsim

STRAIGHT_THROUGH = netsim.ThresholdMix(threshold=1)
CONTINUOUS = netsim.ContinuousMix(mean_delay=0.1)


def through(network, mix=CONTINUOUS, until=3_000, behaviour=None):
    sim = netsim.Simulation(mix, network, seed=2)
    sim.add_user("ann", behaviour or netsim.Poisson({"bo": 10}))
    return sim.run(until)


def delays(run):
    return (run.messages["delivered"] - run.messages["sent"]).dropna()


@pytest.mark.parametrize(
    "topology", [netsim.Cascade, netsim.ParallelCascades, netsim.Stratified, netsim.FreeRoute]
)
def test_three_continuous_mixes_give_an_erlang_delay_and_share_the_load(topology):
    network = topology(latency=0.05)
    run = through(network)
    assert stats.kstest(delays(run), stats.erlang(3, loc=0.2, scale=0.1).cdf).pvalue > 0.01
    assert stats.chisquare(run.hops["mix"].value_counts()).pvalue > 0.01
    hops = run.hops.sort_values(["id", "hop"])
    steps = zip(hops.groupby("id")["mix"].shift(), hops["mix"], strict=True)
    between_mixes = network.to_networkx().subgraph(run.mixes).edges
    assert {step for step in steps if isinstance(step[0], str)} == set(between_mixes)


def test_random_latency_is_drawn_afresh_on_each_link():
    run = through(netsim.Network(latency=stats.gamma(2, scale=0.1)))
    assert stats.kstest(delays(run), stats.gamma(5, scale=0.1).cdf).pvalue > 0.01


def test_loss_compounds_over_the_links():
    status = through(netsim.Cascade(length=2, loss=0.1)).messages["status"]
    assert (status == "lost").mean() == pytest.approx(1 - 0.9**3, abs=0.008)


def slow_entrance(bandwidth):
    return netsim.Network(links={("senders", "mix"): {"bandwidth": bandwidth}})


def test_a_queue_of_equal_messages_is_m_d_1():
    service, load = 1 / 20, 0.5
    expected = service + load * service / (2 * (1 - load))
    run = through(slow_entrance(20), STRAIGHT_THROUGH)
    assert delays(run).mean() == pytest.approx(expected, rel=0.02)


def test_a_queue_of_exponential_sizes_is_m_m_1():
    def sender(user):
        while True:
            yield user.env.timeout(user.rng.exponential(1 / 10))
            user.send("bo", size=user.rng.exponential(1000))

    run = through(slow_entrance(20_000), STRAIGHT_THROUGH, behaviour=sender)
    assert delays(run).mean() == pytest.approx(1 / (20 - 10), rel=0.05)


def test_a_mix_that_is_down_loses_arrivals_and_holds_the_rest():
    network = netsim.Network(outages=[netsim.Outage(mix="mix", start=8, end=25)])
    times = [5, 8, 24, 25]
    run = through(
        network, netsim.TimedMix(period=10), 50, lambda u: (yield u.send_many(times, "bo"))
    )
    assert run.messages["status"].tolist() == ["delivered", "lost", "lost", "delivered"]
    assert run.messages["delivered"].dropna().tolist() == [30, 30]


def test_a_graph_carries_its_own_mixes_links_and_weights():
    graph = nx.DiGraph()
    graph.add_edge("in", "slow", weight=3, latency=5)
    graph.add_edge("in", "quick")
    graph.nodes["slow"]["mix"] = netsim.TimedMix(period=1)
    messages = through(netsim.GraphNetwork(graph=graph)).messages.dropna(subset="delivered")
    is_slow = messages["delivered"] - messages["sent"] > 5
    assert is_slow.mean() == pytest.approx(0.75, abs=0.01)
    assert (is_slow == (messages["delivered"] == np.round(messages["delivered"]))).all()


@pytest.mark.parametrize(
    ("make", "complaint"),
    [
        (lambda: netsim.Network(latency=stats.norm(1, 0.1)), "negative delay"),
        (lambda: netsim.Network(latency={"distribution": "lognrom"}), "did you mean 'lognorm'"),
        (lambda: netsim.Network(latency=stats.expon), "with its parameters"),
        (lambda: netsim.Cascade(mixes={"mix_1": CONTINUOUS}), "did you mean 'mix1'"),
        (lambda: netsim.Cascade(links={("mix1", "mix3"): {}}), "unknown link"),
        (lambda: netsim.FreeRoute(size=1, hops=2), "leads to no other"),
        (lambda: netsim.GraphNetwork(graph=nx.cycle_graph(3)), "no way in or out"),
        (lambda: netsim.Stratified(layers=100, width=100), "past the limit"),
    ],
)
def test_a_bad_network_is_refused(make, complaint):
    with pytest.raises(netsim.InputError, match=complaint):
        netsim.Simulation(CONTINUOUS, make())


@pytest.mark.parametrize(
    "network",
    [
        netsim.Network(bandwidth=12),
        netsim.Cascade(length=2, mixes={"mix2": netsim.ThresholdMix(threshold=7)}),
    ],
    ids=["queue", "second mix"],
)
def test_the_delay_behind_a_mix_does_not_depend_on_who_sent(network):
    sim = netsim.Simulation(netsim.ThresholdMix(threshold=10), network, seed=1)
    sim.add_traffic(netsim.Population(users=10, rate=1))
    run = sim.run(until=1000)
    by_sender = delays(run).groupby(run.messages["sender"])
    assert stats.f_oneway(*(own for _, own in by_sender)).pvalue > 0.01
