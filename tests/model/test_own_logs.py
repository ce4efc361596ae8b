"""Observations from two logs, against the simulated observation that the logs were cut from."""

import contextlib

import numpy as np
import pandas as pd
import pytest

import netsim
from netsim.observation.polling import polls_of
from netsim.trace.sightings import Sightings

POOL = netsim.BinomialPoolMix(period=60, alpha=0.5)
THRESHOLD = netsim.ThresholdMix(threshold=8)
EPOCH = 1_700_000_017  # no multiple of the period


def simulate(mix, **settings):
    simulation = netsim.Simulation(mix, seed=1, **settings)
    simulation.add_traffic(netsim.Population(users=8, rate=0.01, contacts=2))
    return simulation.run(until=120_000)


def logs(run, clock=lambda times: times + EPOCH + 0.37):
    return [t.assign(time=clock(t["time"])) for t in (run.observed.sends, run.observed.deliveries)]


def dates(times):
    return pd.to_datetime(np.floor(times) + EPOCH, unit="s")


def profiles(observed):
    return netsim.attack(observed, "least-squares").profiles


@pytest.fixture(scope="module")
def run():
    return simulate(POOL)


@pytest.mark.parametrize("clock", [lambda times: times + EPOCH + 0.37, dates])
@pytest.mark.parametrize(
    ("mix", "settings"),
    [
        (POOL, {}),
        (POOL, {"network": netsim.Network(latency=20, loss=0.1)}),
        (POOL, {"network": netsim.Cascade(length=2, latency=5)}),
        (POOL, {"dummies": netsim.Dummies(senders=0.01, receivers=0.005, loops=0.002)}),
        (THRESHOLD, {}),
        (THRESHOLD, {"network": netsim.Network(latency=0.3)}),
        (netsim.DynamicPoolMix(period=60, keep=3), {}),
        (netsim.ContinuousMix(mean_delay=60), {}),
    ],
)
def test_logs_on_any_clock_tell_as_much_as_the_simulation(mix, settings, clock):
    run = simulate(mix, **settings)
    observed = netsim.observe(*logs(run, clock), mix, **settings)
    direct, found = (netsim.attack(each, "least-squares") for each in (run.observed, observed))
    assert observed.system.description["left_out"] == 0
    assert found.score(run).mse < 1.5 * direct.score(run).mse < found.score(run).blind_mse / 5


def test_a_reply_at_the_instant_of_a_firing_waits_for_the_next():
    def echo(user):
        while True:
            yield user.receive()
            user.send("cy")

    mix = netsim.TimedMix(period=0.7)
    simulation = netsim.Simulation(mix, seed=1)
    simulation.add_user("ann", netsim.Poisson({"bob": 0.5}))
    simulation.add_user("bob", echo)
    observed = netsim.observe(*logs(simulation.run(until=300)), mix)
    np.testing.assert_allclose(profiles(observed), np.eye(2), atol=1e-6)


@pytest.mark.parametrize("side", [0, 1])
@pytest.mark.parametrize("half", ["time < 60_000", "time > 60_000"])
def test_time_that_only_one_log_covers_is_left_out(run, side, half):
    tables = logs(run, lambda times: times)
    tables[side] = tables[side].query(half)
    observed = netsim.observe(*tables, POOL)
    assert observed.system.description["left_out"] == pytest.approx(4_800, rel=0.05)
    np.testing.assert_allclose(profiles(observed).sum(axis=1), 1, atol=0.25)
    assert profiles(observed).sum(axis=1).mean() == pytest.approx(1, abs=0.02)


def test_logs_that_contradict_the_system_are_refused(run):
    sends, deliveries = logs(run)
    with pytest.raises(netsim.InputError, match="do not come every 61 s"):
        netsim.observe(sends, deliveries, netsim.TimedMix(period=61))
    with pytest.raises(netsim.InputError, match="share no time"):
        netsim.observe(sends, deliveries.assign(time=deliveries["time"] + 6e6), POOL)
    with pytest.raises(netsim.InputError, match="mix is missing"):
        netsim.observe(sends, deliveries, network=netsim.Cascade())
    with pytest.raises(netsim.InputError, match="did you mean 'user1'"):
        netsim.observe(sends, deliveries, POOL, observer=netsim.Observer(users=["usr1"]))


def test_a_batch_that_trickles_out_needs_a_jitter():
    run = simulate(THRESHOLD)
    sends, deliveries = logs(run)
    deliveries["time"] += np.random.default_rng(0).uniform(0, 0.5, len(deliveries))
    with pytest.raises(netsim.InputError, match=r"observer\.jitter"):
        netsim.observe(sends, deliveries, THRESHOLD)
    observed = netsim.observe(sends, deliveries, THRESHOLD, observer=netsim.Observer(jitter=0.3))
    np.testing.assert_allclose(profiles(observed), profiles(run.observed), atol=0.06)


def test_from_the_command_line_to_an_attack(run, cli, tmp_path):
    files, out = [tmp_path / "in.csv", tmp_path / "out.csv"], tmp_path / "seen"
    for table, file in zip(logs(run, dates), files, strict=True):
        table.to_csv(file, index=False)
    (system := tmp_path / "mix.toml").write_text('[mix]\nkind = "binomial-pool"\nperiod = 60')
    command = "observe", *files, "--out", out, "--system", system

    assert "mix.alpha is missing" in cli(*command).err
    assert not out.exists()
    assert cli(*command, "--set", "mix.alpha=0.5", "--json").json()["senders"] == 8
    assert "--overwrite" in cli(*command, "--set", "mix.alpha=0.5").err
    assert cli("attack", out, "--method", "least-squares", "--json").json()["score"] is None
    np.testing.assert_allclose(
        profiles(netsim.load_observed(out)), profiles(run.observed), atol=0.01
    )
    own = out / "sends.parquet", out / "deliveries.parquet"
    again = cli(
        "observe",
        *own,
        "--out",
        out,
        "--overwrite",
        "--set",
        "mix.kind=timed",
        "--set",
        "mix.period=60",
    )
    assert "would be replaced" in again.err


TIMED = netsim.TimedMix(period=60)


@pytest.mark.parametrize("flaw", ["missing rows", "slow links"])
def test_flawed_logs_give_no_false_links_by_default(flaw):
    run = simulate(TIMED)
    sends, deliveries = logs(run)
    if flaw == "missing rows":
        sends, deliveries = (
            t.sample(frac=0.95, random_state=len(t) + 1) for t in (sends[1:], deliveries)
        )
    else:  # 3 s of each round's 60 go to the wrong one
        deliveries["time"] += np.random.default_rng(0).exponential(3, len(deliveries))
    observed = netsim.observe(sends, deliveries, TIMED)
    assert observed.system.strays == pytest.approx(0.05, rel=0.2)
    assert netsim.attack(observed).score(run).misclassified == 0


def test_a_log_may_begin_with_a_full_pool():
    run = simulate(mix := netsim.ThresholdPoolMix(threshold=10, keep=5))
    whole = netsim.attack(run.observed.between(60_000, 90_000)).score(run)
    tables = [t.query("60_000 < time < 90_000") for t in logs(run, lambda times: times)]
    assert netsim.attack(netsim.observe(*tables, mix)).score(run).mse < 2 * whole.mse


@pytest.mark.parametrize(
    ("mix", "said", "offset", "message"),
    [
        (POOL, TIMED, 0, "do not fit this system"),
        (TIMED, netsim.TimedMix(period=30), 0, "do not fit this system"),
        (POOL, POOL, 3_600, r"about 3,6\d\d s after the sends"),
        (THRESHOLD, THRESHOLD, -3_600, r"about 3,5\d\d s before the sends"),
        (THRESHOLD, THRESHOLD, -0.005, "0.005 s before the send that fills it"),
    ],
)
def test_a_wrong_mix_or_clock_is_refused(mix, said, offset, message):
    sends, deliveries = logs(simulate(mix))
    with pytest.raises(netsim.InputError, match=message):
        netsim.observe(sends, deliveries.assign(time=deliveries["time"] + offset), said)


def test_ample_logs_lose_nothing_to_the_allowance_for_strays(run):
    observed = netsim.observe(*logs(run), POOL)
    found, direct = (netsim.attack(each, solver="mixture") for each in (observed, run.observed))
    np.testing.assert_allclose(found.profiles, direct.profiles, atol=0.003)
    assert found.score(run).mse < 1.1 * direct.score(run).mse


def with_clients(mix, clients, seed=1, **habits):
    simulation = netsim.Simulation(mix, clients=clients, seed=seed)
    simulation.add_traffic(netsim.Population(users=25, rate=0.001, contacts=3, **habits))
    return simulation


@pytest.mark.parametrize("mix", [netsim.ThresholdMix(threshold=20), netsim.TimedMix(period=200)])
@pytest.mark.parametrize(
    "clients",
    [
        netsim.Clients(poll=600),
        netsim.Clients(online=netsim.Sessions(on=3600, off=3600)),
        netsim.Clients(rate=0.003),
        netsim.Clients(poll=600, poll_size=2),
    ],
    ids=["polls", "offline", "filler", "padding"],
)
def test_the_true_clients_are_not_refused(mix, clients):
    run = with_clients(mix, clients).run(until="2 days")
    observed = netsim.observe(*logs(run), mix, clients=clients)
    assert "as stated" in observed.system.description["delays"]
    direct, found = (
        netsim.measure_exposure(netsim.attack(each, "bayes", solver="mixture"), run)
        for each in (run.observed, observed)
    )
    assert found.named >= direct.named - 5
    assert found.false_links <= 3


def answering(mix, clients, think, seed=1):
    simulation = with_clients(mix, clients, seed)
    for name in simulation.users:
        simulation.add_user(name, netsim.Reply(chance=0.45, think=think))
    return simulation.run(until="2 days")


def false_share(observed, run):
    found = netsim.measure_exposure(netsim.attack(observed), run)
    return found.false_links / max(found.links, 1)


def test_answers_in_step_with_polls_are_not_taken_for_the_delay():
    mix, clients = netsim.ContinuousMix(mean_delay=1000), netsim.Clients(poll=6000)
    observed = netsim.observe(*logs(answering(mix, clients, 60)), mix, clients=clients)
    assert "as stated" in observed.system.description["delays"]


@pytest.mark.parametrize("seed", [1, 2])
def test_polls_that_nobody_stated_are_found(seed):
    mix = netsim.ContinuousMix(mean_delay=60)
    run = answering(mix, netsim.Clients(poll=600), 5, seed)
    observed = netsim.observe(*logs(run), mix)
    assert observed.system.poll == pytest.approx(600)
    assert false_share(observed, run) < 0.1
    with contextlib.suppress(netsim.InputError):  # a refusal misleads nobody
        assert false_share(netsim.observe(*logs(run)), run) < 0.1


@pytest.mark.parametrize("jitter", [0, 10])
def test_each_inbox_shows_its_own_unstated_poll(jitter):
    users = [f"user{number:02}" for number in range(1, 41)]
    polls = dict(zip(users, [0, 450, 900, 3000] * 10, strict=True))
    system = {
        "seed": 1,
        "duration": "2 days",
        "mix": {"kind": "continuous", "mean_delay": 30},
        "traffic": [
            {"kind": "poisson", "users": 40, "rate": 6e-4, "contacts": 3},
            {"kind": "reply", "chance": 0.5, "think": 5},
        ],
        "clients": [{"who": [user], "poll": poll} for user, poll in polls.items()],
        "observer": {"jitter": jitter},
    }
    run = netsim.Scenario(system).run()
    observed = netsim.observe(
        *logs(run), netsim.ContinuousMix(mean_delay=30), observer=netsim.Observer(jitter=jitter)
    )
    found = {user: observed.system.polls.get(user, 0) for user in users}
    assert found == pytest.approx(polls, rel=0.01)
    exposure = netsim.measure_exposure(netsim.attack(observed), run)
    assert exposure.named >= netsim.measure_exposure(netsim.attack(run.observed), run).named - 3
    assert exposure.false_links < 0.1 * exposure.links


def test_the_delays_of_the_fastest_inboxes_do_not_overrule_a_right_system():
    mix = netsim.ContinuousMix(mean_delay=30)
    simulation = netsim.Simulation(mix, clients=netsim.Clients(who=0.6, poll=3000), seed=1)
    simulation.add_traffic(netsim.Population(users=40, rate=6e-4, contacts=3))
    observed = netsim.observe(*logs(simulation.run(until="2 days")), mix)
    assert "as stated; the logs agree" in observed.system.description["delays"]


def test_senders_who_keep_time_are_not_taken_for_polls():
    rng = np.random.default_rng(0)
    times = (rng.uniform(0, 600, (20, 1)) + 600 * np.arange(100)).ravel()
    users = np.arange(20).repeat(100).astype(str)
    sends, deliveries = (
        Sightings.of(each[each.argsort()], pd.Index(users[each.argsort()]))
        for each in (times, times + rng.exponential(2, len(times)))
    )
    assert not polls_of(sends, deliveries, 0, 0)
    at_random = Sightings.of(
        np.sort(rng.uniform(0, 60_000, 2000)), pd.Index(rng.permutation(users))
    )
    assert len(polls_of(at_random, deliveries, 0, 0)) == 20
    both = pd.concat([sends.frame(), at_random.frame().assign(user="person")]).sort_values("time")
    assert not polls_of(Sightings.of(both["time"], both["user"]), deliveries, 0, 0)


@pytest.mark.parametrize("seed", range(3))
def test_the_repeats_of_a_schedule_are_not_taken_for_the_delay(seed):
    rng = np.random.default_rng(seed)
    periods = [60, 300, 900] * 7
    times = [np.arange(rng.uniform(0, period), 43_200, period) for period in periods]
    jobs = (
        pd.DataFrame({"time": times})
        .explode("time")
        .astype(float)
        .sample(frac=0.7, random_state=rng)
    )
    sends = jobs.assign(user="job" + jobs.index.astype(str))
    got = {
        "time": jobs["time"] + rng.exponential(1, len(jobs)),
        "user": "box" + jobs.index.astype(str),
    }
    observed = netsim.observe(sends, pd.DataFrame(got), netsim.ContinuousMix(mean_delay=1))
    links = netsim.attack(observed).links()
    assert links["sender"].str[3:].tolist() == links["receiver"].str[3:].tolist()
    assert len(links) > 15


def test_a_timed_mix_is_not_taken_for_a_poll(run):
    assert netsim.observe(*logs(run)).system.poll == 0


@pytest.mark.parametrize("seed", [1, 2, 3])
def test_firings_that_polls_hide_are_given_no_phase(seed):
    mix, clients = netsim.TimedMix(period=30), netsim.Clients(poll=162)
    run = answering(mix, clients, 1, seed)
    assert false_share(netsim.observe(*logs(run), mix, clients=clients), run) < 0.1


def test_a_learnt_law_is_too_short_to_match_every_message():
    run = with_clients(netsim.ThresholdPoolMix(threshold=8, keep=3), None).run(until="2 days")
    direct, found = (netsim.attack(each) for each in (run.observed, netsim.observe(*logs(run))))
    assert (direct.diagnostics["solver"], found.diagnostics["solver"]) == ("matching", "mixture")
    assert netsim.measure_exposure(found, run).false_links <= 3


@pytest.mark.parametrize(
    "clients",
    [
        netsim.Clients(poll=900, poll_size=3),
        netsim.Clients(poll=200, online=netsim.Sessions(on=2000, off=4000)),
    ],
)
def test_mail_that_passes_unseen_is_not_ruled_out(clients):
    mix, loops = netsim.ContinuousMix(mean_delay=5), netsim.Dummies(loops=0.0013)
    simulation = netsim.Simulation(mix, clients=clients, dummies=loops, seed=1)
    simulation.add_traffic(
        netsim.Population(users=30, rate=0.0013, contacts=1, online=clients.online)
    )
    run = simulation.run(until="1 day")
    high = netsim.attack(run.observed).high.stack()
    assert high[list(zip(run.rates.sender, run.rates.receiver, strict=True))].min() > 0.99


def test_a_mix_may_be_a_generator_function_and_its_notes_are_left_alone():
    noted = []

    def stop_and_go(node):
        while True:
            packet = yield node.receive()
            noted.append(node.env.now)
            node.forward(packet, after=node.rng.exponential(30))

    run = simulate(stop_and_go)
    packets, observed = len(noted), netsim.observe(*logs(run), stop_and_go)
    assert observed.system.description["mix"] == run.observed.system.description["mix"]
    assert "as stated; the logs agree" in observed.system.description["delays"]
    assert np.abs(profiles(observed) - profiles(run.observed)).max(axis=None) < 0.05
    assert len(noted) == packets
    with pytest.raises(netsim.InputError, match="mix should be a mix"):
        netsim.observe(*logs(run), "timed")


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    "mix", [netsim.ContinuousMix(mean_delay=1), netsim.ThresholdMix(threshold=1)]
)
def test_logs_of_one_instant_link_nobody(mix):
    sends, deliveries = (pd.DataFrame({"time": [0.0], "user": [name]}) for name in "ab")
    assert netsim.attack(netsim.observe(sends, deliveries, mix)).links().empty
