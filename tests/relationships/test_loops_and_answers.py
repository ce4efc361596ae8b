"""Loops, dummies and quick answers, which a delivery's true send can be mistaken for."""

from dataclasses import replace

import numpy as np
import pytest

import netsim
from netsim.solvers.exposure import watched_relationships
from netsim.solvers.rounds import model_of

DURATION = 2 * 86_400


def servers(mix, think, seed, **system):
    """Each of 100 clients asks two of 30 servers, which always answer."""
    rng, sim = np.random.default_rng(seed), netsim.Simulation(mix, seed=seed, **system)
    for number in range(30):
        sim.add_user(f"server{number}", netsim.Reply(chance=1, think=think))
    for number in range(100):
        first, second = rng.choice(30, 2, replace=False)
        rates = {f"server{first}": 37.5 / DURATION, f"server{second}": 12.5 / DURATION}
        sim.add_user(f"client{number}", netsim.Poisson(rates))
    return sim.run(until=DURATION)


def people(mix, *more, habits=None, **system):
    traffic = {"kind": "poisson", "users": 30, "rate": 80 / DURATION, "contacts": 3}
    basics = {"seed": 1, "duration": DURATION, "mix": mix}
    return netsim.Scenario(basics | {"traffic": [traffic | (habits or {}), *more]} | system).run()


def assert_exposed(run, observed=None):
    found = netsim.measure_exposure(netsim.attack(observed or run.observed), run)
    assert found.named > 0.7 * found.senders
    assert found.links > 0.5 * found.relationships
    assert found.false_links < 0.08 * found.links


def test_loops_that_nobody_stated_are_not_everyones_main_contact():
    mix = {"kind": "continuous", "mean_delay": 60}
    run = people(mix, dummies={"loops": 80 / DURATION})
    assert_exposed(run, replace(run.observed, system=people(mix).observed.system))


def test_an_answer_that_a_rough_clock_puts_before_its_cause_is_no_mail_to_oneself():
    replies = {"kind": "reply", "chance": 0.5, "think": 0.5}
    assert_exposed(people({"kind": "threshold", "threshold": 3}, replies, observer={"jitter": 5}))


def test_servers_that_answer_at_once_do_not_hide_their_clients():
    assert_exposed(servers(netsim.ContinuousMix(mean_delay=100), think=0.05, seed=3))


def test_chains_that_disagree_do_not_invent_conversations():
    mix, loops = netsim.BinomialPoolMix(period=50, alpha=0.5), netsim.Dummies(loops=30 / DURATION)
    assert_exposed(servers(mix, think=30, seed=2, dummies=loops))


def test_a_strangers_drops_are_not_credited_with_part_of_a_burst():
    habits = {"bursts": {"size": 4, "gap": 60}, "online": {"on": 10_000, "off": 30_000}}
    mix = {"kind": "binomial-pool", "period": 60, "alpha": 0.5}
    assert_exposed(people(mix, habits=habits, dummies={"drops": 120 / DURATION}))


def test_loops_conserve_messages_however_their_shares_round():
    for loops in range(60, 70):
        run = people({"kind": "timed", "period": 600}, dummies={"loops": loops / DURATION})
        assert model_of(run.observed).conserves_messages


@pytest.mark.parametrize("method", ["auto", "least-squares"])
def test_a_main_contact_is_someone_else(method):
    sim = netsim.Simulation(netsim.TimedMix(period=1), seed=1)
    sim.add_user("ann", netsim.Poisson({"ann": 0.2, "bob": 0.1, "cy": 0.02}))
    sim.add_user("bob", netsim.Poisson({"cy": 0.2}))
    run = sim.run(until=2000)
    estimate = netsim.attack(run.observed, method)
    assert estimate.main_contacts().to_dict() == {"ann": "bob", "bob": "cy"}
    assert netsim.measure_exposure(estimate, run).named == 2


def test_under_hidden_cover_a_sender_with_no_link_may_write_to_anyone():
    system = netsim.load_preset("katzenpost") | {"observer": netsim.Observer(knows_dummies=False)}
    sim = netsim.Simulation(**system, seed=2)
    sim.add_traffic(netsim.Population(users=15, rate=0.1, contacts=2))
    run = sim.run(until=600)
    estimate = netsim.attack(run.observed)
    truth = watched_relationships(estimate, run)
    assert (truth["share"] <= estimate.at("high", truth["row"], truth["column"])).mean() > 0.9
