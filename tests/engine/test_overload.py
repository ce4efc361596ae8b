"""Queues with a size limit, mixes that come and go, and processes that run away."""

import numpy as np
import pytest
from scipy import stats

import netsim
from netsim.network.links import delay_quantiles

STRAIGHT_THROUGH = netsim.ThresholdMix(threshold=1)


def lost_share(network, rate, until, mix=STRAIGHT_THROUGH):
    sim = netsim.Simulation(mix, network, seed=1)
    sim.add_user("ann", netsim.Poisson({"bo": rate}))
    return (sim.run(until).messages["status"] == "lost").mean()


def m_d_1_k_blocking(load, places):
    """From the chain of how many a departing message leaves behind."""
    steps = np.array(
        [stats.poisson(load).pmf(np.arange(places) - max(0, n - 1)) for n in range(places)]
    )
    steps[:, -1] += 1 - steps.sum(axis=1)
    empty = np.linalg.matrix_power(steps, 10_000)[0, 0]
    return 1 - 1 / (empty + load)


@pytest.mark.parametrize(("load", "places"), [(1, 1), (0.9, 3), (1.5, 10)])
def test_a_queue_with_a_limit_is_m_d_1_k(load, places):
    network = netsim.Network(links={("senders", "mix"): {"bandwidth": 10, "buffer": places}})
    expected = m_d_1_k_blocking(load, places)
    assert lost_share(network, 10 * load, 10_000) == pytest.approx(expected, rel=0.03)


def test_a_burst_fills_exactly_the_buffer():
    network = netsim.Network(links={("senders", "mix"): {"bandwidth": 0.7, "buffer": 5}})
    sim = netsim.Simulation(STRAIGHT_THROUGH, network)
    sim.add_user("ann", lambda user: (yield user.send_many([1e5 / 3] * 8, "bo")))
    assert sim.run(until=1e5).messages["delivered"].count() == 5


def test_a_buffer_needs_a_bandwidth():
    with pytest.raises(netsim.InputError, match=r"buffer: .*bandwidth"):
        netsim.Simulation(STRAIGHT_THROUGH, netsim.Network(buffer=5))


@pytest.mark.parametrize("churning", [(), ("mix2",)])
def test_a_route_under_churn_is_open_when_all_its_mixes_are_up(churning):
    network = netsim.Cascade(length=3, churn=netsim.Churn(up=8, down=2, mixes=churning))
    expected = 1 - 0.8 ** (len(churning) or 3)
    assert lost_share(network, 0.2, 200_000) == pytest.approx(expected, rel=0.04)


def test_the_loops_of_mixes_count_toward_the_size_of_a_run():
    network = netsim.Cascade(loops=netsim.MixLoops(rate=1e8, timeout=1))
    with pytest.raises(netsim.InputError, match="past the limit"):
        netsim.Simulation(netsim.TimedMix(period=1), network).run(until=10)


def polls(user):
    yield user.env.timeout(3)
    while True:
        yield user.receive(timeout=0)


def spins(user):
    yield user.env.timeout(3)
    while True:
        yield user.send_many([3], "bo")


def spawns(user):
    yield user.env.timeout(max(0, 3 - user.env.now))
    user.env.process(spawns(user))


@pytest.mark.parametrize("script", [polls, spins, spawns])
def test_a_loop_in_which_no_time_passes_is_stopped(script, monkeypatch):
    monkeypatch.setattr("netsim.engine.environment.MAX_AT_ONE_INSTANT", 1000)
    sim = netsim.Simulation(STRAIGHT_THROUGH)
    sim.add_user("ann", script)
    with pytest.raises(netsim.SimulationError, match="at 3 s, a process keeps waking"):
        sim.run(until=10)


def test_much_work_at_one_instant_is_no_loop(monkeypatch):
    monkeypatch.setattr("netsim.engine.environment.MAX_AT_ONE_INSTANT", 1000)
    read = []

    def drains(user):
        yield user.env.timeout(5)
        while message := (yield user.receive(timeout=0)):
            read.append(message)
        yield user.env.all_of([user.env.timeout(0) for _ in range(5000)])

    sim = netsim.Simulation(STRAIGHT_THROUGH)
    sim.add_user("ann", lambda user: (yield user.send_many([1] * 5000, "bo")))
    sim.add_user("bo", drains)
    sim.run(until=10)
    assert len(read) == 5000


def test_endless_injecting_is_stopped(monkeypatch):
    monkeypatch.setattr("netsim.agents.nodes.MAX_UNSENT", 1000)

    def injects(node):
        for gap in [1, 1, 1, 0, 0]:
            node.inject(600)
            yield node.env.timeout(gap)

    with pytest.raises(netsim.SimulationError, match=r"at 3 s, the mix .* injected at one instant"):
        netsim.Simulation(injects).run(until=10)


def test_a_client_that_gives_its_packets_no_time_is_stopped():
    clients = netsim.Clients(acks=True, timeout=1e-9, timeout_factor=0)
    sim = netsim.Simulation(netsim.ContinuousMix(mean_delay=1), clients=clients, seed=1)
    sim.add_user("ann", netsim.Poisson({"bo": 1}))
    with pytest.raises(netsim.NetsimError, match=r"clients\.timeout"):
        sim.run(until=10)


@pytest.mark.parametrize("law", [stats.lognorm(0.5, 1, scale=2), stats.truncnorm(a=0, b=2)])
def test_quick_quantiles_are_scipys(law):
    shares = np.linspace(0, 0.999, 7)
    assert delay_quantiles(law, shares) == pytest.approx(law.ppf(shares))
