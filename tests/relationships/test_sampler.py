"""The sampler's moves, against a posterior found by listing every matching."""

import itertools
import math
from collections import Counter
from dataclasses import replace

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from relationship_runs import rounds, simulate

import netsim
from netsim.solvers.bayes.draws import Draw, r_hat
from netsim.solvers.bayes.kernels import sweep
from netsim.solvers.bayes.messages import messages_of as listed
from netsim.solvers.bayes.network import network_of
from netsim.solvers.bayes.prior import HABITS, PriorWeights
from netsim.solvers.bayes.state import first_state
from netsim.solvers.rounds import count_rounds
from netsim.trace.sightings import Sightings
from netsim.trace.system import Cover, Rounds

PRIOR = 0.4  # of a Dirichlet profile, for each receiver


def messages_of(observed):
    return listed(observed, count_rounds(observed))


def start(messages):
    return first_state(messages, np.zeros(messages.shape, np.int8), np.random.default_rng(0))


def exact_counts(observed, law, real, noise, again):
    """Give each pair's mean count. A send is `real` so often, and `noise` dummies come a round."""
    sends = [(int(time), user) for time, user, _ in observed.sends.values]
    deliveries = [(int(time) - 1, user) for time, user, _ in observed.deliveries.values]
    receivers, stop = len(observed.delivered.names), int(observed.end)
    total, means = 0, Counter()
    for sources in itertools.product([None, *range(len(sends))], repeat=len(deliveries)):
        taken = [source for source in sources if source is not None]
        if len(set(taken)) < len(taken):
            continue
        weight, counts, sent = noise ** sources.count(None), Counter(), Counter()
        reached = set()
        for source, (left, receiver) in zip(sources, deliveries, strict=True):
            if source is not None:
                entered, sender = sends[source]
                weight *= real * law(left - entered) * (counts[sender, receiver] + PRIOR)
                weight /= sent[sender] + PRIOR * receivers
                weight *= again if (entered, sender, receiver) in reached else 1
                reached.add((entered, sender, receiver))
                counts[sender, receiver] += 1
                sent[sender] += 1
        for source in set(range(len(sends))) - set(taken):
            weight *= 1 - real * math.fsum(map(law, range(stop - sends[source][0])))
        total += weight
        for pair, count in counts.items():
            means[pair] += weight * count
    names = observed.sent.names, observed.delivered.names
    return np.array([[means[i, j] / total for j in names[1]] for i in names[0]])


@pytest.mark.parametrize(
    ("alpha", "real", "noise"), [(1, 1, 0), (0.5, 1, 0), (1, 0.6, 0.3), (0.5, 0.6, 0.3)]
)
@pytest.mark.parametrize("again", [1.0, 0.1])
def test_the_chain_draws_from_the_exact_posterior(alpha, real, noise, again):
    cover = Cover(real_share=dict.fromkeys("abc", real), mix_dummies=dict.fromkeys("xyz", noise))
    law = Rounds(period=1, shares=(alpha,), tail=1 - alpha)
    observed = rounds("ab>xy", "ac>xz", "b>y") if alpha == 1 else rounds("ab>x", "ac>xy", "b>z")
    if again != 1:
        observed = rounds("aab>xxy", "c>z", "b>y") if alpha == 1 else rounds("aab>xx", "c>y", "b>z")
    observed = replace(observed, system=netsim.System(delay=law, cover=[cover]))
    messages, none = messages_of(observed), np.zeros(3)
    strengths = [dict.fromkeys(HABITS, 0.0) | {"each": 1, "old": 1 + PRIOR, "anyone": PRIOR}]
    strengths, shared = pd.DataFrame(strengths * 3).to_numpy(float), np.zeros((3, 3), np.float32)
    rest = np.full((3, 3), 3 * PRIOR)
    weights = PriorWeights(strengths.copy(), none, none, none, shared, rest, again, none)
    state = start(messages)
    odds, samples = messages.odds(), np.zeros((1, 11), np.int32)
    seeds, counts = np.random.default_rng(0).integers(2**64, size=6000, dtype=np.uint64), 0
    for seed in seeds:
        sweep(messages.candidates, odds, weights, state, seed, samples)
        counts += state.cells[:3, :3, 0]
    exact = exact_counts(
        observed, lambda k: alpha * (1 - alpha) ** k if k >= 0 else 0, real, noise, again
    )
    np.testing.assert_allclose(counts / len(seeds), exact, atol=0.04)


@pytest.mark.parametrize(
    "mix",
    [netsim.BinomialPoolMix(period=1, alpha=0.1), netsim.ThresholdPoolMix(threshold=30, keep=22)],
)
def test_a_late_view_knows_how_many_messages_were_inside(mix):
    run = simulate(mix, 1000)
    inside = ((run.messages["sent"] < 200.5) & (run.messages["delivered"] >= 200.5)).sum()
    found = messages_of(run.observed.between(200.5, 1000)).inside_at_start
    assert found == pytest.approx(inside, abs=2)


def test_a_burst_is_one_sender_at_one_instant():
    sends = Sightings.of([0.1, 0.1, 0.1, 0.2, *[1.5] * 33], [*"baaa", *"a" * 33])
    observed = replace(rounds("baaa>wxyz", f"{'a' * 33}>{'x' * 33}"), sent=sends)
    expected = [[0, 2], [0, 2], [2, 3], [3, 4], *[[4, 36]] * 32, [36, 37]]
    assert messages_of(observed).candidates.burst.tolist() == expected


@pytest.mark.parametrize(("replace_drawn", "low", "high"), [(False, 0, 0.15), (True, 0.6, 1.6)])
def test_whether_a_burst_repeats_a_receiver_is_learnt(replace_drawn, low, high):
    rng = np.random.default_rng(0)
    rows = [
        (f"u{sender}", f"u{(sender + step) % 12}", time)
        for time, sender in enumerate(rng.integers(12, size=600))
        for step in rng.choice([1, 2, 3, 4], 2, replace=replace_drawn)
    ]
    log = pd.DataFrame(rows, columns=["sender", "receiver", "time"])
    run = simulate(netsim.ThresholdMix(threshold=6), None, netsim.Replay(log))
    estimate = netsim.attack(run.observed, "bayes", sweeps=60)
    assert low < estimate.diagnostics["habits"]["again"] < high


def test_shared_contacts_are_the_resource_allocation_index():
    sides = ["a>b", "b>c", "c>b", "a>d", "d>c", "d>e", "a>a"]
    observed = rounds(*sides)
    messages = messages_of(observed)
    shared = network_of(messages, start(messages)).shared
    graph = nx.Graph([side.split(">") for side in sides[:-1]])
    pairs = [(i, j) for i in "abcd" for j in "abcde" if i != j]
    for i, j, index in nx.resource_allocation_index(graph, pairs):
        assert shared["abcd".index(i), "abcde".index(j)] == pytest.approx(index)


def test_r_hat_tells_chains_that_disagree():
    rng, pairs = np.random.default_rng(0), np.arange(50)

    def chain(mean):
        return [Draw(pairs, rng.poisson(mean, 50)) for _ in range(40)]

    assert r_hat([chain(30), chain(30)], 50) == pytest.approx(1, abs=0.02)
    assert r_hat([chain(30), chain(50)], 50) > 1.3


def test_mail_that_waits_out_the_night_starts_matched():
    mix, users = netsim.DynamicPoolMix(period=30, keep=2, fraction=0.7), 20
    people = netsim.Population(users=users, rate=1 / 2000, contacts=3, rhythm={"depth": 1})
    run = simulate(mix, 2 * 86_400, people, network=netsim.Cascade(length=2))
    source = start(messages_of(run.observed)).source
    assert sorted(source) == list(range(run.observed.delivered.count))


@pytest.mark.parametrize("loss", [0.005, 0.3])
def test_a_chain_starts_with_as_many_inside_as_a_lossy_mix_held(loss):
    mix = netsim.BinomialPoolMix(period=1, alpha=0.2)
    run = simulate(mix, 1000, network=netsim.Network(loss=loss))
    messages = messages_of(run.observed)
    given, source = messages.candidates, start(messages).source
    waits = (given.delivered_tick - given.sent_tick[source])[source >= 0]
    assert waits.mean() == pytest.approx(0.8 / 0.2, rel=0.1)


@pytest.mark.parametrize(
    ("burst", "low", "high"), [(None, 0.85, 1), ({"size": 6, "gap": 1}, 0, 0.5)]
)
def test_the_gap_before_a_slot_counts_for_less_if_mail_comes_in_bursts(burst, low, high):
    people = {"kind": "poisson", "users": 10, "rate": 0.01, "contacts": 2, "bursts": burst}
    traffic = [people, {"kind": "constant-rate", "rate": 0.03}]
    mix = {"kind": "timed", "period": 1}
    run = netsim.Scenario({"seed": 1, "duration": 30_000, "mix": mix, "traffic": traffic}).run()
    messages, sent = messages_of(run.observed), run.observed.sends
    truth = run.messages.query("kind == 'real'").set_index(["sender", "sent"]).index
    sent = sent.assign(round=sent["time"] // 1).sort_values(["round", "user"], kind="stable")
    is_real = sent.set_index(["user", "time"]).index.isin(truth)[: len(messages.real)]
    given = messages.candidates
    to_another = np.array([np.argmax(given.receiver != own) for own in given.as_receiver])
    refitted = messages.recalibrated(np.where(is_real, to_another[given.sender], -1))
    assert low <= refitted.real.std() / messages.real.std() <= high + 1e-9


@pytest.mark.parametrize("view", [(0, 1000), (300, 1000)])
def test_a_chain_starts_with_as_many_inside_where_only_an_outage_loses_mail(view):
    mix = netsim.BinomialPoolMix(period=1, alpha=0.2)
    network = netsim.Network(outages=[netsim.Outage(mix="mix", start=0, end=100)])
    messages = messages_of(simulate(mix, 1000, network=network).observed.between(*view))
    given, source = messages.candidates, start(messages).source
    waits = (given.delivered_tick - given.sent_tick[source])[source >= 0]
    assert waits.mean() == pytest.approx(0.8 / 0.2, rel=0.1)


@pytest.mark.parametrize("lost", [1, 3])
def test_sends_that_jitter_moved_out_of_view_make_no_false_links(lost):
    """The chains then start with too few messages inside, and must find that out."""
    sim = netsim.Simulation(
        netsim.BinomialPoolMix(period=60, alpha=0.6),
        dummies=netsim.Dummies(loops=0.001),
        observer=netsim.Observer(jitter=15),
        seed=1,
    )
    sim.add_traffic(netsim.Population(users=50, rate=0.0003, contacts=3))
    run = sim.run(until=120_000)
    first = run.observed.sent.arrays()[0][lost]
    observed = replace(run.observed, sent=run.observed.sent.where(lambda time, *_: time >= first))
    estimate = netsim.attack(observed, "bayes", sweeps=150)
    exposure = netsim.measure_exposure(estimate, run)
    assert exposure.links > 130
    assert exposure.false_links < 0.1 * exposure.links


def test_chains_that_empty_a_pool_which_never_empties_are_set_aside():
    mix = netsim.DynamicPoolMix(period=40, keep=2, fraction=0.58)
    sim = netsim.Simulation(mix, netsim.Network(loss=0.03), seed=13)
    sim.add_traffic(netsim.Population(users=71, rate=9e-5, contacts=5))
    run = sim.run(until="2 days")
    estimate = netsim.attack(run.observed, "bayes", sweeps=200)
    exposure = netsim.measure_exposure(estimate, run)
    assert estimate.diagnostics["solver"] == "mixture"
    assert exposure.false_links < 0.1 * exposure.links


def test_one_message_makes_no_link_where_jitter_reorders_a_batch():
    sim = netsim.Simulation(
        netsim.ThresholdMix(threshold=2),
        dummies=netsim.Dummies(loops=0.002),
        observer=netsim.Observer(jitter=1.7),
        seed=1,
    )
    sim.add_traffic(netsim.Population(users=40, rate=2e-4, contacts=3))
    run = sim.run(until="2 days")
    exposure = netsim.measure_exposure(netsim.attack(run.observed, sweeps=100), run)
    assert exposure.links > 0.9 * exposure.relationships
    assert exposure.false_links < 0.05 * exposure.links
