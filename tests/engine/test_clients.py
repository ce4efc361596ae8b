"""Clients, against closed forms and against the rules that every run must keep."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

import netsim
from netsim import Clients

QUICK = netsim.ContinuousMix(mean_delay=0.01)


def simulate(clients, *behaviours, mix=QUICK, network=None, until=2000, seed=1):
    sim = netsim.Simulation(mix, network, clients=clients, seed=seed)
    sim.add_user("alice", *behaviours)
    sim.add_user("bob")
    return sim.run(until=until)


def real(table):
    return table[table["kind"] == "real"]


def latencies(run):
    messages = real(run.messages)
    return (messages["delivered"] - messages["sent"] + messages["waited"]).dropna()


def to_bob(rate=1.0, size=1.0):
    return netsim.Poisson({"bob": rate}, size=size)


def test_a_client_that_does_nothing_changes_no_law():
    plain, through = (simulate(clients, to_bob()) for clients in (None, Clients()))
    assert through.messages["sent"].equals(plain.messages["sent"])
    assert stats.ks_2samp(latencies(plain), latencies(through)).pvalue > 0.01


def test_packets_queue_for_slots_as_in_a_batch_arrival_queue():
    rate, slots, pieces = 1.0, 10.0, 4
    clients = Clients(rate=slots, filler="none", packet_size=100)
    instant = netsim.ContinuousMix(mean_delay=1e-9)
    run = simulate(clients, to_bob(rate, size=350), mix=instant, until=10_000)
    # Pollaczek and Khinchine, for a service time of four exponential gaps.
    mean, square = pieces / slots, pieces * (pieces + 1) / slots**2
    expected = mean + rate * square / (2 * (1 - rate * mean))
    assert netsim.metrics.summary(run)["latency_mean"] == pytest.approx(expected, rel=0.04)
    assert set(run.observed.sends["size"]) == {100}
    assert run.pair_counts["count"].tolist() == [len(run.messages)]


@pytest.mark.parametrize("filler", ["loop", "drop"])
def test_a_busy_client_sends_as_an_idle_one_does(filler):
    clients = Clients(rate=4, filler=filler, loops=1, drops=2, packet_size=10)
    run = simulate(clients, to_bob(0.5, size=30))
    for _, times in run.observed.sends.groupby("user")["time"]:
        assert stats.kstest(np.diff(times), "expon", (0, 1 / 7)).pvalue > 0.001
    rates = run.packets.query("sender == 'alice'")["kind"].value_counts() / run.until
    expected = {"real": 1.5, "loop": 1, "drop": 2}
    expected[filler] += 2.5
    assert rates[list(expected)].to_dict() == pytest.approx(expected, rel=0.08)
    [cover] = run.observed.system.cover
    assert cover.real_share["alice"] == pytest.approx(1.5 / 7, rel=0.08)
    assert cover.loop_share["alice"] == pytest.approx(expected["loop"] / 7, rel=0.08)


def test_acknowledgements_are_seen_but_are_not_mail():
    clients = Clients(loops=1, packet_size=10, acks=True, ack_size=1)
    run = simulate(clients, to_bob())
    sends, deliveries = run.observed.sends, run.observed.deliveries
    acks = deliveries[deliveries["size"] == 1]["user"].value_counts()
    assert acks.to_dict() == pytest.approx(sends["user"].value_counts().to_dict(), abs=2)
    assert set(sends["size"]) == {10}
    assert run.pair_counts[["sender", "receiver"]].values.tolist() == [["alice", "bob"]]
    assert netsim.metrics.summary(run)["overhead"] == pytest.approx(2, rel=0.1)


@pytest.mark.parametrize("retries", [0, 2])
def test_loss_and_copies_meet_the_closed_forms(retries):
    clients = Clients(packet_size=1, acks=True, retries=retries)
    network = netsim.Network(links={("mix", "receivers"): {"loss": 0.4}})
    run = simulate(clients, to_bob(2, size=2), network=network)
    lost = 1 - (1 - 0.4 ** (retries + 1)) ** 2
    assert netsim.metrics.summary(run)["loss"] == pytest.approx(lost, abs=0.025)
    copies = sum((1 - 0.6**2) ** attempt for attempt in range(retries + 1))
    assert len(real(run.packets)) / len(real(run.messages)) == pytest.approx(2 * copies, rel=0.02)


@pytest.mark.parametrize(
    ("mix", "most"),
    [
        (netsim.ContinuousMix(mean_delay=20), 1),
        (netsim.TimedMix(period=60), 1),
        (netsim.ThresholdMix(threshold=30), 1.2),
    ],
    ids=repr,
)
def test_a_slow_mix_does_not_set_off_retransmissions(mix, most):
    run = simulate(Clients(acks=True), to_bob(), mix=mix, network=netsim.Cascade())
    assert len(real(run.packets)) <= most * len(real(run.messages))


def test_an_offline_user_is_silent_and_its_mail_waits():
    sessions = netsim.Sessions(on=20, off=30)
    clients = [Clients(who=["bob"], loops=5, online=sessions)]
    run = simulate(clients, to_bob(), until=20_000)
    # Off with chance 0.6, and then for 30 s more on average.
    assert latencies(run).mean() == pytest.approx(0.6 * 30, rel=0.15)
    sends, deliveries = (
        side.query("user == 'bob'")["time"].to_numpy()
        for side in (run.observed.sends, run.observed.deliveries)
    )
    assert len(sends) / run.until == pytest.approx(5 * 0.4, rel=0.1)
    nearest = np.abs(
        sends[sends.searchsorted(deliveries).clip(1, len(sends) - 1) - [[0], [1]]] - deliveries
    )
    assert np.mean(nearest.min(axis=0) < 2) > 0.99


def test_padded_polls_look_the_same_whatever_the_mail():
    run = simulate(Clients(loops=0.2, poll=10, poll_size=8), to_bob(0.45))
    for _, times in run.observed.deliveries.groupby("user")["time"]:
        polls, counts = np.unique(times, return_counts=True)
        assert set(counts) == {8}
        assert np.diff(polls) == pytest.approx(10)
    assert latencies(run).max() > 10  # some had to wait for a second poll
    assert (real(run.messages)["status"] == "delivered").mean() > 0.98


def test_a_replay_runs_until_its_messages_are_out():
    log = pd.DataFrame({"sender": ["a"] * 30, "receiver": ["b"] * 30, "time": np.arange(30) / 30})
    clients = Clients(rate=1, acks=True, poll=7)
    sim = netsim.Simulation(QUICK, netsim.Network(loss=0.1), clients=clients, seed=1)
    sim.add_traffic(netsim.Replay(log))
    assert real(sim.run().messages)["status"].tolist() == ["delivered"] * 30


def stop_and_wait(client):
    """Send each message until the other side says that it came."""

    def answer():
        while True:
            packet = yield client.receive()
            if packet.message:
                client.send(packet.sender, payload=packet.message.id)
            elif packet.payload in confirmed:
                confirmed.pop(packet.payload).succeed()

    confirmed = {}
    client.env.process(answer())
    while True:
        message = yield client.next_message()
        done = confirmed[message.id] = client.env.event()
        while not done.triggered:
            client.send(message.receiver, message=message)
            client.send(client.name, kind="loop")
            yield done | client.env.timeout(1)


def test_a_users_own_client_has_packets_that_are_not_mail():
    network = netsim.Network(loss=0.1)
    run = simulate(Clients(script=stop_and_wait), to_bob(0.2), network=network)
    messages = real(run.messages)
    assert (messages["status"] == "delivered").iloc[:-3].all()
    assert run.pair_counts.values.tolist() == [["alice", "bob", len(messages)]]
    counts = run.packets["kind"].value_counts() / len(messages)
    assert counts["real"] == counts["loop"] == pytest.approx(0.9**-4, rel=0.1)
    assert counts["control"] == pytest.approx(0.9**-2, rel=0.1)


CLIENTS = st.builds(
    dict,
    who=st.sampled_from(["all", 0.5]),
    rate=st.sampled_from([0, 8]),
    regular=st.booleans(),
    filler=st.sampled_from(["loop", "drop", "none"]),
    loops=st.sampled_from([0, 1]),
    packet_size=st.sampled_from([None, 1]),
    acks=st.booleans(),
    retries=st.sampled_from([None, 0, 2]),
    online=st.sampled_from([None, netsim.Sessions(on=10, off=4)]),
    poll=st.sampled_from([0, 0, 1]),
    poll_size=st.sampled_from([0, 25]),
)


def careless(node):
    while True:
        packet = yield node.receive()
        if node.rng.random() < 0.05:
            node.drop(packet)
        else:
            node.forward(packet, after=node.rng.random())


MIXES = st.sampled_from(
    [
        QUICK,
        netsim.TimedMix(period=0.5),
        netsim.ThresholdOrTimedMix(threshold=4, period=1),
        careless,
    ]
)
LINKS = st.builds(
    dict,
    loss=st.sampled_from([0, 0.1]),
    latency=st.sampled_from([0, stats.expon(scale=0.3)]),
    bandwidth=st.sampled_from([None, 200]),
)


@settings(max_examples=12)
@given(CLIENTS, MIXES, LINKS, st.integers(0, 99))
def test_every_message_is_delivered_once_or_accounted_for(clients, mix, links, seed):
    def run_in(*stages, window):
        written, read = [], []

        def writer(user):
            while user.env.now < 30:
                written.append(user.send(f"u{user.rng.integers(4)}", size=2.5, payload=user.name))
                yield user.env.timeout(user.rng.exponential(2))

        def reader(user):
            while True:
                message = yield user.receive()
                assert message.payload == message.sender
                read.append((message.id, user.env.now))

        outages = [netsim.Outage(mix="mix1-1", start=10, end=15)]
        network = netsim.Stratified(layers=2, width=2, outages=outages, **links)
        sim = netsim.Simulation(mix, network, clients=Clients(**clients), seed=seed, window=window)
        for name in ("u0", "u1", "u2", "u3"):
            sim.add_user(name, writer, reader)
        return [sim.run(until=stage) for stage in stages], written, read

    (early, run), written, read = run_in(20, 250, window=7)
    messages = real(run.messages).set_index("id")
    assert sorted(messages.index) == sorted(written)
    assert sorted(read) == sorted(messages["delivered"].dropna().items())
    assert set(messages["status"]) <= {"delivered", "lost"}
    if clients["acks"] and clients["retries"] is None and clients["who"] == "all":
        assert set(messages["status"]) == {"delivered"}
    assert set(real(early.messages)["id"]) == set(messages.index[messages["sent"] < 20])
    [whole], *_ = run_in(250, window=1 << 16)
    assert whole.messages.equals(run.messages)
    assert whole.packets.equals(run.packets)


@pytest.mark.parametrize(
    ("settings", "complaint"),
    [
        ({"filler": "loops"}, "filler: should be 'loop'"),
        ({"who": ["alise"]}, "did you mean 'alice'"),
        ({"poll_size": 5}, "time between polls"),
        ({"loops": 1, "poll": 10, "poll_size": 5}, "never empty"),
        ({"script": "mine"}, "unknown client 'mine'"),
        ({"rate": 1e9}, "past the limit"),
    ],
)
def test_bad_clients_are_refused(settings, complaint):
    with pytest.raises(netsim.InputError, match=complaint):
        simulate(Clients(**settings), to_bob())


def test_all_cover_has_the_clients_size_and_keeps_to_their_sessions():
    def simulated(*ends, **options):
        sim = netsim.Simulation(
            QUICK,
            netsim.Network(loops=netsim.MixLoops(rate=0.1, timeout=5)),
            clients=Clients(packet_size=500, loops=20, online=netsim.Sessions(on=5, off=5)),
            dummies=netsim.Dummies(senders=1, receivers=1, drops=1),
            seed=1,
            **options,
        )
        sim.add_user("alice", to_bob(0.2), netsim.ConstantRate(rate=2, regular=True))
        return [sim.run(until=end) for end in ends][-1].packets

    packets = simulated(400)
    assert packets.equals(simulated(7, 400, window=99))
    assert set(packets["size"]) == {500}
    own = packets[packets["sender"] == "alice"]
    loops, rest = (
        own["sent"][(own["kind"] == "loop") == want].to_numpy() for want in (True, False)
    )
    assert (np.abs(rest[:, None] - loops).min(axis=1) > 0.5).mean() < 0.01
    assert (own["kind"] == "sender-dummy").sum() == pytest.approx(400, rel=0.3)


@pytest.mark.parametrize(("size", "overhead"), [(1, 1), (50, 3), (250, 1.4)])
def test_a_replayed_message_with_no_size_counts_as_a_whole_packet(size, overhead):
    clients = netsim.Clients(packet_size=100, acks=True)
    sim = netsim.Simulation(netsim.ContinuousMix(mean_delay=0.01), clients=clients, seed=1)
    log = pd.DataFrame({"sender": ["ann", "bo"], "receiver": ["bo", "ann"], "time": [0, 5]})
    sim.add_traffic(netsim.Replay(log, size=size))
    assert netsim.metrics.summary(sim.run(10))["size_overhead"] == pytest.approx(overhead)
