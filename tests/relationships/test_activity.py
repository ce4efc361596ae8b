"""Dummies are steady and people are not, so a send's neighbours tell which it is."""

import numpy as np
import pytest

import netsim
from analysis import random_systems  # noqa: F401  # registers the kind "chat"
from netsim.solvers.bayes.activity import with_activity
from netsim.solvers.rounds import model_of

SESSIONS = {"on": "1 h", "off": "3 h"}


def simulate(traffic, mean_delay, **system):
    mix = {"kind": "continuous", "mean_delay": mean_delay}
    basics = {"seed": 2, "duration": "2 days", "mix": mix, "dummies": {"loops": 5e-4}}
    return netsim.Scenario(basics | {"traffic": [traffic]} | system).run()


@pytest.mark.parametrize(
    ("habits", "is_telling"),
    [({}, False), ({"bursts": {"size": 4, "gap": 20}}, True), ({"online": SESSIONS}, True)],
)
def test_the_chances_of_being_real_match_the_truth(habits, is_telling):
    run = simulate({"kind": "poisson", "users": 80, "rate": 5e-4, "contacts": 3} | habits, 0.01)
    observed, model = run.observed, model_of(run.observed)
    counts = with_activity(observed, model.counts())
    real = run.messages.query("kind == 'real'")
    truth = np.zeros(counts.real.shape[0] * 80, np.int8)
    rows = counts.rounds.searchsorted(model.clock.of_sends(np.sort(real["sent"]), 0))
    truth[rows * 80 + observed.sent.names.get_indexer(real.sort_values("sent")["sender"])] = 1
    sends = counts.real.tocoo()
    chance, is_real = sends.data, truth[sends.row * 80 + sends.col]
    for part in np.array_split(np.argsort(chance, kind="stable"), 4):
        assert is_real[part].mean() == pytest.approx(chance[part].mean(), abs=0.05)
    assert (chance.std() > 0.15) == is_telling
    np.testing.assert_allclose((counts.real + counts.loops).toarray(), counts.sent.toarray())


@pytest.mark.parametrize("knows_dummies", [True, False])
def test_a_chat_is_not_taken_for_each_partners_own_loops(knows_dummies):
    who = [f"chat{number}" for number in range(40)]
    chat = {"kind": "chat", "who": who, "messages": 60, "sessions": 5, "gap": 20, "seed": 2}
    run = simulate(chat, 400, observer={"knows_dummies": knows_dummies})
    found = netsim.measure_exposure(netsim.attack(run.observed, "bayes"), run)
    assert found.named == 40
    assert found.links - found.false_links >= 38
    assert found.false_links <= 2


def scripted(cover):
    """Simulate clients that send their mail at once, beside this process."""

    def script(client):
        client.env.process(cover(client))
        while True:
            client.send(message=(yield client.next_message()))

    mix = netsim.ContinuousMix(mean_delay=20)
    sim = netsim.Simulation(mix, clients=netsim.Clients(script=script), seed=1)
    sim.add_traffic(netsim.Population(users=30, rate=0.004, contacts=3))
    return sim.run(until=20_000)


def bursts_of_drops(client):
    while True:
        yield client.env.timeout(client.rng.exponential(600))
        for gap in client.rng.exponential(2, 8):
            yield client.env.timeout(gap)
            client.send(kind="drop")


def receipts(client):
    while True:
        if (arrival := (yield client.receive())).message:
            client.send(arrival.sender, payload="got it")


def quick_drops(client):
    while True:
        yield client.receive()
        yield client.env.timeout(0.1)
        client.send(kind="drop")


def quick_bursts(client):
    while True:
        yield client.receive()
        yield client.env.timeout(0.1)
        for _ in range(3):
            client.send(kind="drop")


@pytest.mark.parametrize(
    ("cover", "fewest"),
    [(bursts_of_drops, 30), (receipts, 30), (quick_drops, 30), (quick_bursts, 70)],
)
def test_cover_that_is_not_steady_does_not_pass_for_safe(cover, fewest):
    run = scripted(cover)
    found = netsim.measure_exposure(netsim.attack(run.observed), run)
    assert found.named >= 27
    assert found.links >= fewest
    assert found.false_links <= 0.1 * found.links


def test_a_common_rhythm_behind_constant_rate_cover_hides_no_more_than_from_least_squares():
    people = {"kind": "poisson", "users": 26, "rate": 1 / 1100, "contacts": 3}
    traffic = [people | {"rhythm": {"depth": 1}}, {"kind": "constant-rate", "rate": 1 / 400}]
    mix = {"kind": "timed", "period": 300}
    run = netsim.Scenario({"seed": 1, "duration": "2 days", "mix": mix, "traffic": traffic}).run()
    found, rival = (
        netsim.measure_exposure(netsim.attack(run.observed, method), run)
        for method in ("bayes", "least-squares")
    )
    assert found.links - found.false_links >= max(rival.links - rival.false_links, 20)
    assert found.false_links <= 0.1 * found.links
