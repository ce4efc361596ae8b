"""Adversaries inside the network: what they see, and what they make of it."""

import pickle

import numpy as np
import pandas as pd
import pytest

import netsim

CONTINUOUS = netsim.ContinuousMix(mean_delay=3)
NETWORK = netsim.Stratified(layers=2, width=3, latency=0.1)
COVER = netsim.Dummies(senders=0.03, receivers=0.03, loops=0.03, drops=0.03)


def simulate(mix=CONTINUOUS, network=NETWORK, dummies=None, window=4096, **observer):
    observer = netsim.Observer(**observer)
    sim = netsim.Simulation(mix, network, dummies=dummies, observer=observer, seed=1, window=window)
    sim.add_traffic(netsim.Population(users=30, rate=0.1, contacts=3))
    return sim.run(until=400)


def pairs(table):
    return set(zip(table["sender"], table["receiver"], strict=True))


def plain_trails(run, links):
    """Walk each packet's route, and break it at every honest mix."""
    corrupt, found = {name for name, facts in run.mixes.items() if facts["corrupt"]}, []
    stays = {number: list(rows.itertuples()) for number, rows in run.hops.groupby("id")}
    for packet in run.messages.itertuples():
        start, source, is_followed = packet.sent, packet.sender, False
        for stay in stays.get(packet.id, []):
            if stay.mix in corrupt:
                is_followed = True
                continue
            if is_followed or source in run.users or (source, stay.mix) in links:
                found.append((start, source, stay.arrived, stay.mix))
            start, source, is_followed = stay.left, stay.mix, False
        if packet.status == "delivered":
            found.append((start, source, packet.delivered, packet.receiver))
        elif is_followed:
            found.append((start, source, -1, ""))
    return sorted(found)


@pytest.mark.parametrize("mix", [CONTINUOUS, netsim.ThresholdMix(threshold=4)])
def test_trails_are_those_of_a_plain_walk(mix):
    network, links = netsim.FreeRoute(size=4, latency=0.1, loss=0.05), [("mix2", "mix3")]
    run = simulate(mix, network, corrupt=["mix1"], links=links)
    t = run.observed.inside.trails.astype(object)
    source, target = t["sender"].fillna(t["from_mix"]), t["receiver"].fillna(t["to_mix"])
    rows = zip(t["start"], source, t["end"].fillna(-1), target.fillna(""), strict=True)
    assert sorted(rows) == plain_trails(run, links)


def test_an_honest_mix_shows_nothing_of_who_wrote_to_whom():
    def trails(receivers):
        observer = netsim.Observer(corrupt=["mix1", "mix3"], links="all")
        sim = netsim.Simulation(netsim.TimedMix(period=1), netsim.Cascade(), observer=observer)
        for sender, to in zip("abc", receivers, strict=True):
            sim.add_user(sender, lambda user, to=to: (yield user.send_many([0.5], to)))
        inside = sim.run(until=9).observed.inside
        return inside.held, inside.trails.to_csv()

    assert trails("xyz") == trails("zxy")


def test_dummies_enter_an_honest_mix_like_any_packet():
    run = simulate(dummies=netsim.Dummies(senders=0.1), links="all")
    entering = run.observed.inside.trails.query("sender.notna() and end < 399")
    assert len(entering) == (run.observed.sends["time"] < 398.9).sum()
    assert np.allclose(entering["end"] - entering["start"], 0.1)


def test_batching_changes_no_trail():
    one, other = (simulate(dummies=COVER, window=n, corrupt=0.5, jitter=0.1) for n in (7, 4096))
    pd.testing.assert_frame_equal(one.observed.inside.trails, other.observed.inside.trails)


def test_trails_are_saved_pickled_and_sliced(tmp_path):
    observed = simulate(corrupt=0.5, links="all").observed
    observed.save(tmp_path / "seen")
    for copy in (netsim.load_observed(tmp_path / "seen"), pickle.loads(pickle.dumps(observed))):
        assert copy.inside.held == observed.inside.held
        pd.testing.assert_frame_equal(copy.inside.trails, observed.inside.trails)
    window = simulate(corrupt=0.5, links="all", start=100, end=200).observed
    assert observed.between(100, 200).inside.trails.to_csv() == window.inside.trails.to_csv()
    simulate().observed.save(tmp_path / "seen", overwrite=True)
    assert netsim.load_observed(tmp_path / "seen").inside is None
    assert not (tmp_path / "seen" / "trails.parquet").exists()


def test_a_larger_share_adds_to_a_smaller():
    held = [set(simulate(corrupt=share).observed.inside.held.mixes) for share in (0.2, 0.5, 1)]
    assert [len(each) for each in held] == [1, 3, 6]
    assert held[0] < held[1] < held[2]


@pytest.mark.parametrize(
    ("observer", "message"),
    [
        ({"corrupt": 2}, "share from 0 to 1"),
        ({"corrupt": "mix1-1"}, "list of names"),
        ({"corrupt": ["gateway1"]}, "unknown gateway"),
        ({"links": [["mix1-1", "mix1-2"]]}, "unknown link"),
        ({"links": "every"}, "links"),
    ],
)
def test_a_wrong_adversary_is_refused(observer, message):
    with pytest.raises(netsim.InputError, match=message):
        simulate(**observer).observed  # noqa: B018


@pytest.mark.parametrize("dummies", [None, COVER])
def test_with_every_mix_corrupt_every_delivered_pair_is_found(dummies):
    run = simulate(dummies=dummies, corrupt=1.0, miss=0.2)
    delivered = run.messages.query("kind == 'real' and status == 'delivered'")
    estimate = netsim.attack(run.observed, "packet-tracing")
    assert pairs(estimate.links()) == pairs(delivered)
    assert estimate.diagnostics["followed"] == len(delivered)


@pytest.mark.parametrize("mix", [CONTINUOUS, netsim.BinomialPoolMix(period=2, alpha=0.5)])
def test_more_reach_finds_more(mix):
    found = []
    for reach in ({"corrupt": ["mix1-1"]}, {"links": "all"}, {"links": "all", "corrupt": 0.7}):
        run = simulate(mix, **reach)
        links, true = pairs(netsim.attack(run.observed, "packet-tracing").links()), pairs(run.rates)
        assert len(links - true) <= 3
        found.append(len(links & true))
    assert found[0] < found[1] < found[2]


def test_sizes_undo_a_mix_that_does_not_pad():
    def writer(user):
        for _ in range(3):
            user.send(f"to-{user.name}", size=user.rng.integers(2, 10**6))
        yield user.env.timeout(1)

    sim = netsim.Simulation(netsim.TimedMix(period=60), dummies=netsim.Dummies(drops=1), seed=1)
    for n in range(20):
        sim.add_user(f"u{n}", writer)
    observed = sim.run(until=100).observed
    assert pairs(netsim.attack(observed, "packet-tracing").links()) == {
        (f"u{n}", f"to-u{n}") for n in range(20)
    }
    with pytest.raises(netsim.InputError, match="holds no mix"):
        netsim.attack(simulate().observed, "packet-tracing")


def test_the_default_attack_uses_what_corrupt_mixes_saw():
    run = simulate(netsim.ContinuousMix(mean_delay=20), corrupt=1.0)
    delivered = run.messages.query("status == 'delivered'")
    assert pairs(netsim.attack(run.observed).links()) == pairs(delivered)


def sized(sizes, seed, senders=80, until=600, clients=None, **observer):
    """Each user writes to one other, in packets of one of a few sizes."""
    mix, observer = netsim.ContinuousMix(mean_delay=3), netsim.Observer(**observer)
    sim = netsim.Simulation(mix, clients=clients, observer=observer, seed=seed)
    for user, step in enumerate(np.random.default_rng(seed).integers(1, senders, senders)):
        size = sizes[user % len(sizes)]
        sim.add_user(f"u{user}", netsim.Poisson({f"u{(user + step) % senders}": 0.1}, size=size))
    return sim.run(until=until)


@pytest.mark.parametrize("sizes", [8, 30])
def test_nobody_is_linked_for_using_the_size_of_an_unwatched_sender(sizes):
    watched = [f"u{user}" for user in range(40)]
    runs = [sized(range(100, 100 + sizes), seed, users=watched) for seed in range(3)]
    found = [netsim.measure_exposure(netsim.attack(run.observed), run) for run in runs]
    links, false = np.sum([(each.links, each.false_links) for each in found], axis=0)
    assert links > 30
    assert false <= 0.1 * links


def test_a_size_that_nearly_all_mail_has_takes_nothing_from_the_attack():
    run = sized([1500], 0, senders=150, until=300, clients=netsim.Clients(loops=0.1))
    auto, bayes = (
        netsim.measure_exposure(netsim.attack(run.observed, method), run).named
        for method in ("auto", "bayes")
    )
    assert auto >= 0.9 * bayes > 20


def test_mail_to_oneself_that_is_followed_keeps_its_share():
    sim = netsim.Simulation(CONTINUOUS, observer=netsim.Observer(corrupt=1.0), seed=1)
    sim.add_traffic(netsim.Population(users=10, rate=0.1, contacts=2))
    sim.add_user("ann", netsim.Poisson({"ann": 0.1}))
    assert netsim.attack(sim.run(until=400).observed).profiles.loc["ann", "ann"] == 1
