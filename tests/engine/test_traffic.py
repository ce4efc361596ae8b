"""The built-in behaviours against the laws that they claim."""

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from scipy import stats

import netsim

RATES = {"bo": 0.6, "cy": 0.3, "di": 0.1}
HABITS = {
    "rhythm": netsim.Rhythm(peak=25, depth=0.8, period=100),
    "online": netsim.Sessions(on=10, off=30),
    "bursts": netsim.Bursts(size=4, gap=0.01),
    "recipients": 2.0,
}


def simulation(**options):
    return netsim.Simulation(netsim.ContinuousMix(mean_delay=0.1), seed=3, **options)


def sent_by(*behaviours, until=100_000):
    sim = simulation()
    sim.add_user("ann", *behaviours)
    return sim.run(until).messages


def test_poisson_gaps_are_exponential():
    gaps = sent_by(netsim.Poisson(RATES))["sent"].diff().dropna()
    assert stats.kstest(gaps, stats.expon.cdf).pvalue > 0.01


@pytest.mark.parametrize("keys", [[], *([key] for key in HABITS), list(HABITS)], ids=str)
def test_no_habit_alters_the_rates(keys):
    messages = sent_by(netsim.Poisson(RATES, **{key: HABITS[key] for key in keys}), until=400_000)
    found = messages["receiver"].value_counts()[list(RATES)] / 400_000
    assert found.to_dict() == pytest.approx(RATES, rel=0.05)


def test_rhythm_follows_its_cosine():
    phase = (sent_by(netsim.Poisson(RATES, rhythm=HABITS["rhythm"]))["sent"] - 25) % 100 / 100
    assert (
        stats.kstest(phase, lambda x: x + 0.8 * np.sin(2 * np.pi * x) / (2 * np.pi)).pvalue > 0.01
    )


def test_sessions_leave_silences_of_the_given_length_and_number():
    messages = sent_by(netsim.Poisson({"bo": 25}, online=HABITS["online"]), until=20_000)
    silences = messages["sent"].diff().loc[lambda gaps: gaps > 0.3]
    assert silences.mean() == pytest.approx(30, rel=0.1)
    assert len(silences) == pytest.approx(20_000 / 40, rel=0.1)


def test_a_burst_goes_to_one_contact():
    bursts = netsim.Bursts(size=4, gap=1e-6)
    messages = sent_by(netsim.Poisson(RATES, bursts=bursts), until=20_000)
    groups = messages.groupby((messages["sent"].diff() > 2e-5).cumsum())["receiver"]
    assert groups.size().mean() == pytest.approx(4, rel=0.04)
    assert (groups.nunique() == 1).mean() > 0.999


def test_several_recipients_share_one_instant():
    groups = sent_by(netsim.Poisson(RATES, recipients=2)).groupby("sent").size()
    assert groups.mean() == pytest.approx(2, rel=0.02)


@pytest.mark.parametrize(("over", "shares"), [(0, [0, 1, 1, 1]), (50_000, [0, 0.25, 0.75, 1])])
def test_a_profile_switches_or_drifts(over, shares):
    change = netsim.Change(at=25_000, over=over, to={"eve": 1})
    messages = sent_by(netsim.Poisson(RATES, change=change))
    found = (messages["receiver"] == "eve").groupby(messages["sent"] // 25_000).mean()
    assert found.tolist() == pytest.approx(shares, abs=0.01)


def test_replies_come_with_their_chance_after_their_think_time():
    sim = simulation()
    sim.add_user("ann", netsim.Poisson({"bo": 1}))
    sim.add_user("bo", netsim.Reply(chance=0.3, think=stats.uniform(2, 3)))
    messages = sim.run(until=3000).messages.set_index("id")
    replies = messages.dropna(subset="reply_to")
    thinks = replies["sent"].to_numpy() - messages.loc[replies["reply_to"], "delivered"].to_numpy()
    assert len(replies) / 3000 == pytest.approx(0.3, rel=0.1)
    assert stats.kstest(thinks, stats.uniform(2, 3).cdf).pvalue > 0.01


def test_a_constant_rate_sender_looks_the_same_whatever_it_has_to_say():
    idle = sent_by(netsim.ConstantRate(rate=2))
    busy = sent_by(netsim.ConstantRate(rate=2), netsim.Poisson(RATES))
    assert busy["sent"].equals(idle["sent"])
    real = busy[busy["kind"] == "real"]
    assert len(real) == pytest.approx(len(sent_by(netsim.Poisson(RATES))), abs=10)
    assert real["waited"].mean() == pytest.approx(1 / (2 - 1), rel=0.03)  # M/M/1


def test_loops_come_back_and_drops_reach_nobody():
    sim = simulation(dummies=[netsim.Dummies(loops=1), netsim.Dummies(drops=1, start=500)])
    sim.add_user(
        "ann", lambda user: pytest.fail(f"a dummy was handed over: {(yield user.receive())}")
    )
    run = sim.run(until=1000)
    assert ((run.messages["kind"] == "drop") == (run.messages["sent"] >= 500)).all()
    assert (
        run.observed.deliveries["user"].tolist() == ["ann"] * run.messages["kind"].eq("loop").sum()
    )


def test_a_population_has_its_contacts_and_weights():
    sim = simulation()
    sim.add_traffic(netsim.Population(users=30, rate=11, contacts=3))
    rates = sim.run(until=1).rates
    assert (rates["sender"] != rates["receiver"]).all()
    assert not rates.duplicated(["sender", "receiver"]).any()
    assert rates["rate"].tolist() == pytest.approx([6, 3, 2] * 30)


def test_a_social_graph_writes_only_along_its_edges():
    sim, graph = simulation(), nx.karate_club_graph()
    sim.add_traffic(netsim.SocialGraph(graph, rate=1))
    pairs = sim.run(until=1000).pair_counts[["sender", "receiver"]].astype(int)
    assert set(pairs.itertuples(False, None)) == set(graph.to_directed().edges)


@pytest.mark.parametrize(
    ("mix", "left_inside"),
    [
        (netsim.BinomialPoolMix(period=60, alpha=0.01), 0),
        (netsim.ThresholdMix(threshold=4), 2),
        (netsim.DynamicPoolMix(period=60, keep=3, fraction=0.5), 3),
    ],
    ids=repr,
)
def test_a_replay_keeps_every_row_in_order_and_drains(mix, left_inside):
    rng = np.random.default_rng(0)
    people = rng.choice(list("abcde"), (2, 50))
    log = pd.DataFrame(
        {"sender": people[0], "receiver": people[1], "time": rng.integers(9, 20, 50)}
    )
    sim = netsim.Simulation(mix, seed=1, dummies=netsim.Dummies(senders=0.01, receivers=0.01))
    sim.add_traffic(netsim.Replay(log))
    run = sim.run()
    real = run.messages.query("kind == 'real'")
    assert run.until == pytest.approx(real["delivered"].max(), rel=0.06)
    expected = log.assign(time=log["time"] - log["time"].min()).sort_values("time", kind="stable")
    assert real[["sender", "receiver", "sent"]].to_numpy().tolist() == expected.to_numpy().tolist()
    assert (real["status"] == "in-flight").sum() == left_inside


@pytest.mark.parametrize(
    ("network", "others"),
    [
        (netsim.Network(bandwidth=0.1), []),
        (None, [netsim.Poisson({"bo": 0.1})]),
        (None, [netsim.ConstantRate(rate=1)]),
    ],
    ids=["long queue", "background", "constant rate"],
)
def test_a_replay_drains_whole_and_for_as_long_in_any_window(network, others):
    def replay(window):
        mix = netsim.ThresholdPoolMix(threshold=10, keep=5 * bool(others))
        sim = netsim.Simulation(mix, network, seed=1, window=window)
        sim.add_traffic(
            netsim.Replay(pd.DataFrame({"from": "ann", "to": "cy", "time": [0] * 1500}))
        )
        sim.add_user("ann", *others)
        return sim.run()

    run = replay(window=10_000)
    assert run.messages.query("receiver == 'cy'")["delivered"].count() == 1500
    assert replay(window=10).until == run.until


def test_constant_rate_queues_match_a_loop_over_the_slots():
    def trace(*kinds):
        sim = simulation(window=50)
        for name in ("ann", "bo", "cy"):
            sim.add_user(name, *kinds)
        return sim.run(until=300).messages

    writer, pace = netsim.Poisson({"di": 0.9}), netsim.ConstantRate(rate=1)
    written, slots = trace(writer), trace(pace)
    for name, real in trace(writer, pace).query("kind == 'real'").groupby("sender"):
        queue, expected = written.loc[written["sender"] == name, "sent"].tolist(), []
        for slot in slots.loc[slots["sender"] == name, "sent"]:
            if queue and queue[0] < slot:
                expected.append([slot, slot - queue.pop(0)])
        assert real[["sent", "waited"]].to_numpy().tolist() == expected


def test_one_population_leaves_another_alone():
    def contacts(*prefixes):
        sim = simulation()
        for prefix in prefixes:
            sim.add_traffic(netsim.Population(users=8, rate=1, contacts=2, prefix=prefix))
        return sim.run(until=1).rates.query("sender >= 'b'").to_numpy().tolist()

    assert contacts("b") == contacts("a", "b")


def test_a_quiet_user_draws_no_sessions_far_past_the_run():
    assert sent_by(netsim.Poisson({"bo": 1e-15}, online=HABITS["online"]), until=100).empty
