"""Users who keep the same times are not linked for that alone."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import netsim
from analysis import random_systems, shared_timing
from netsim.solvers.conservation import breaks_conservation
from netsim.solvers.rounds import model_of

USERS, DAYS, DAY = 40, 3, 86_400
MIXES = [
    netsim.TimedMix(period=300),
    netsim.ContinuousMix(mean_delay=200),
    netsim.ThresholdMix(threshold=20),
    netsim.BinomialPoolMix(period=150, alpha=0.5),
]


def news(rng, number):
    """Four groups write in bursts, after events of their own that are the same in every run."""
    events = np.random.default_rng(number % 4).uniform(0, DAYS * DAY - 7200, 25)
    starts = rng.choice(events, 30) + rng.exponential(600, 30)
    return starts[:, None] + rng.exponential(40, (30, 4)).cumsum(axis=1)


def jobs(rng, number):
    """Everyone writes each half hour, at a minute of their own."""
    return np.arange(rng.uniform(0, 1800), DAYS * DAY, 1800)[:, None]


def simulate(habit, mix, seed, **system):
    sim, rng = netsim.Simulation(mix, seed=seed, **system), np.random.default_rng(seed)

    def writer(times, receivers):
        def write(user):
            yield user.send_many(np.sort(times), receivers[times.argsort()].tolist())

        return write

    for number in range(USERS):
        contacts = (number + 4 * rng.choice(np.arange(1, USERS // 4), 2, replace=False)) % USERS
        times = habit(rng, number)
        receivers = rng.choice([f"u{each}" for each in contacts], len(times), p=[0.7, 0.3])
        sim.add_user(f"u{number}", writer(times.ravel(), receivers.repeat(times.shape[1])))
    return sim.run(until=DAYS * DAY)


def unrelated(habit, mix, **system):
    one, other = (simulate(habit, mix, seed, **system).observed for seed in (1, 2))
    return replace(one, delivered=other.delivered)


@pytest.mark.parametrize("mix", MIXES, ids=lambda mix: type(mix).__name__)
def test_logs_that_share_only_their_news_get_no_links_and_a_reason(mix):
    estimate = netsim.attack(unrelated(news, mix))
    assert estimate.links().empty
    assert "do not follow the numbers of sends" in str(estimate)


@pytest.mark.parametrize("mix", MIXES, ids=lambda mix: type(mix).__name__)
def test_the_same_users_are_linked_where_the_logs_belong_together(mix):
    run = simulate(news, mix, 1)
    estimate = netsim.attack(run.observed, solver="mixture")
    found = netsim.measure_exposure(estimate, run)
    assert "caution" not in estimate.diagnostics
    assert found.links > USERS / 2
    assert found.false_links < 0.2 * found.links


def alerts(rng, number):
    """Four groups write within seconds of their own alerts."""
    events = np.random.default_rng(number % 4).uniform(0, DAYS * DAY - 7200, 60)
    return (rng.choice(events, 80) + rng.exponential(30, 80))[:, None]


@pytest.mark.parametrize("mix", MIXES[:2], ids=lambda mix: type(mix).__name__)
def test_watched_users_are_not_blamed_for_the_mail_of_their_unwatched_group(mix):
    observer = netsim.Observer(users=[f"u{number}" for number in range(USERS // 2)])
    assert netsim.attack(unrelated(alerts, mix, observer=observer)).links().empty
    run = simulate(alerts, mix, 1, observer=observer)
    found = netsim.measure_exposure(netsim.attack(run.observed), run)
    assert found.false_links <= 3
    assert found.named > 0.7 * found.senders


def hours(rng, number):
    """Ten groups write in bursts, within a few hours of their own each day."""
    starts = DAY * (rng.integers(0, DAYS, 25) + number % 10 / 12) + rng.exponential(3600, 25)
    return (starts[:, None] + rng.exponential(40, (25, 4)).cumsum(axis=1)) % (DAYS * DAY)


@pytest.mark.parametrize("mix", MIXES[::2], ids=lambda mix: type(mix).__name__)
def test_watched_users_are_not_blamed_for_the_bursts_and_hours_of_strangers(mix):
    observer = netsim.Observer(users=[f"u{number}" for number in range(USERS // 2)])
    assert netsim.attack(unrelated(hours, mix, observer=observer)).links().empty
    run = simulate(hours, mix, 1, observer=observer)
    found = netsim.measure_exposure(netsim.attack(run.observed), run)
    assert found.false_links <= 3
    assert found.links > found.relationships / 2


@pytest.mark.parametrize("solver", ["auto", "matching"])
@pytest.mark.parametrize("apart", [0, 40])
def test_two_who_send_together_are_told_apart_only_by_what_they_send_alone(solver, apart):
    rng, sim = np.random.default_rng(0), netsim.Simulation(MIXES[1], seed=1)
    together = rng.uniform(0, DAY, 100)
    log = [(sender, sender.upper(), t) for sender in "ab" for t in together + rng.random(100)]
    log += [(sender, sender.upper(), t) for sender in "ab" for t in rng.uniform(0, DAY, apart)]
    log += [(sender, sender.upper(), t) for sender in "cdef" for t in rng.uniform(0, DAY, 100)]
    sim.add_traffic(netsim.Replay(pd.DataFrame(log, columns=["sender", "receiver", "time"])))
    estimate = netsim.attack(sim.run().observed, solver=solver)
    related = estimate.related.loc[["a", "b"], ["A", "B"]]
    np.testing.assert_allclose(related, np.eye(2) if apart else 0.5, atol=0.02)
    assert sorted(estimate.links()["sender"]) == list("abcdef" if apart else "cdef")


def test_the_busiest_of_a_group_is_not_credited_with_the_mail_of_the_rest():
    run = netsim.Scenario(shared_timing.draw(9134)).run()
    estimate = netsim.attack(run.observed, "bayes")
    assert netsim.measure_exposure(estimate, run).false_links <= 3


@pytest.mark.parametrize(
    "seed",
    [
        pytest.param(9409, id="twins are not credited with their family's timing"),
        pytest.param(45, id="echoes compete for mail that one sender has taken"),
        pytest.param(9113, id="echoes know how many left a crowded mix"),
        pytest.param(9422, id="one pair may be far beyond the control's best"),
        pytest.param(21115, id="shared bursts are not taken for hidden cover"),
    ],
)
def test_groups_get_no_links_from_the_deliveries_of_another_run(seed):
    system = shared_timing.draw(seed)
    one, other = (netsim.Scenario(system | {"seed": s}).run() for s in (seed, seed + 10**6))
    null = replace(one.observed, delivered=other.observed.delivered)
    estimate = netsim.attack(null, "bayes")
    assert estimate.links().empty
    assert "timing leaks" not in str(estimate)


def test_replies_are_not_found_in_real_mail_under_shuffled_names(shared):
    traffic = {"kind": "replay", "log": str(shared("logs/email-Eu-core-temporal-Dept2.txt"))}
    system = {"seed": 1, "traffic": [traffic], "mix": {"kind": "timed", "period": 300}}
    estimate = netsim.attack(random_systems.null(system, netsim.Scenario(system).run().observed))
    assert estimate.links().empty
    assert "timing leaks" not in str(estimate)


def test_dummies_do_not_hide_shared_timing_from_the_control_of_flow_matching():
    run = netsim.Scenario(shared_timing.draw(9156)).run()
    found = netsim.measure_exposure(netsim.attack(run.observed, "flow-matching"), run)
    assert found.false_links <= 3


def test_sparse_mail_is_linked_but_not_under_shuffled_names():
    """Every delivery has a plain sender, and no decoy ever meets one."""
    rng, sim = np.random.default_rng(0), netsim.Simulation(netsim.TimedMix(period=10), seed=1)
    weights = rng.lognormal(0, 1, USERS)
    sender, contacts = (rng.choice(USERS, n, p=weights / weights.sum()) for n in (2000, (USERS, 9)))
    receiver = contacts[sender, rng.integers(9, size=2000)]
    log = pd.DataFrame({"sender": sender, "receiver": receiver}).map("u{}".format)
    log["time"] = rng.uniform(0, 100 * DAY, 2000)
    sim.add_traffic(netsim.Replay(log[sender != receiver]))
    observed = sim.run().observed
    assert len(netsim.attack(observed, solver="mixture").links()) > 3 * USERS
    for seed in (1, 3, 5, 7):
        assert netsim.attack(random_systems.null({"seed": seed}, observed)).links().empty


def test_a_wrong_delay_alone_is_not_taken_for_unrelated_logs():
    stated = simulate(news, MIXES[1], 1).observed
    slower = simulate(news, netsim.ContinuousMix(mean_delay=300), 1).observed
    model = model_of(replace(stated, delivered=slower.delivered))
    assert not breaks_conservation(model, model.counts())


@pytest.mark.parametrize("mix", MIXES[1::2], ids=lambda mix: type(mix).__name__)
def test_jobs_that_run_at_the_same_minute_are_not_taken_for_each_other(mix):
    assert netsim.attack(unrelated(jobs, mix)).links().empty
    run = simulate(jobs, mix, 1)
    found = netsim.measure_exposure(netsim.attack(run.observed), run)
    assert found.false_links <= max(3, 0.2 * found.links)


@pytest.mark.parametrize(
    "system",
    [
        {"clients": {"poll": 200}},
        {"clients": {"poll": 200, "poll_size": 6}},
        {"clients": {"acks": True, "timeout": 60}},
        {"clients": {"rate": 0.03}},
        {"network": {"kind": "cascade", "length": 2, "bandwidth": 0.5, "buffer": 4}},
        {"network": {"kind": "cascade", "length": 2, "churn": {"up": 3000, "down": 1500}}},
    ],
    ids=str,
)
def test_systems_that_hold_add_or_lose_whole_bursts_are_not_taken_for_unrelated_logs(system):
    traffic = {"kind": "poisson", "users": 30, "rate": 0.01, "bursts": {"size": 5, "gap": 3}}
    mix = {"kind": "continuous", "mean_delay": 8}
    usual = {"seed": 4, "duration": 20_000, "traffic": [traffic], "mix": mix}
    model = model_of(netsim.Scenario(usual | system).run().observed)
    assert not breaks_conservation(model, model.counts())


@pytest.fixture(scope="module")
def bursty():
    traffic = {"kind": "poisson", "users": 80, "rate": 0.002, "bursts": {"size": 6, "gap": 40}}
    system = {"seed": 2, "duration": DAY, "mix": {"kind": "timed", "period": 60}}
    return netsim.Scenario(system | {"traffic": [traffic]}).run()


@pytest.mark.parametrize("method", ["least-squares", "constrained-least-squares", "sda"])
def test_least_squares_earns_its_links_on_bursts(bursty, method):
    found = netsim.measure_exposure(netsim.attack(bursty.observed, method), bursty)
    assert found.false_links < 0.06 * found.links
    assert found.links > found.relationships / 4


def test_least_squares_does_not_link_logs_that_share_only_their_timing():
    half = netsim.Observer(users=[f"u{number}" for number in range(USERS // 2)])
    whole = netsim.attack(unrelated(news, MIXES[1]), "least-squares")
    assert whole.links().empty
    assert "do not follow the numbers of sends" in str(whole)
    assert netsim.attack(unrelated(alerts, MIXES[1], observer=half), "least-squares").links().empty


def test_least_squares_does_not_link_shared_timing_under_hidden_dummies():
    hidden = netsim.Observer(knows_dummies=False)
    null = unrelated(alerts, MIXES[1], observer=hidden, dummies=netsim.Dummies(senders=1e-4))
    assert netsim.attack(null, "least-squares").links().empty


@pytest.mark.parametrize("watched", [USERS, USERS // 2])
def test_the_standard_errors_of_least_squares_allow_for_bursts(watched):
    observer = netsim.Observer(users=[f"u{number}" for number in range(watched)])
    run = simulate(news, netsim.TimedMix(period=30), 1, observer=observer)
    estimate, mail = netsim.attack(run.observed, "least-squares"), run.messages
    truth = pd.crosstab(mail["sender"], mail["receiver"], normalize="index")
    misses = estimate.profiles - truth.reindex_like(estimate.profiles).fillna(0)
    assert 0.92 < (misses.abs() < 1.96 * estimate.errors).mean(axis=None) < 0.995


def test_least_squares_takes_fewer_rounds_than_senders():
    observed = netsim.Scenario(shared_timing.draw(1061)).run().observed
    assert model_of(observed).clock.stop < len(observed.sent.names)
    assert netsim.attack(observed, "least-squares").links().empty


def test_loops_beside_the_mail_do_not_make_a_group_look_like_partners():
    run = netsim.Scenario(shared_timing.draw(22109)).run()
    found = netsim.measure_exposure(netsim.attack(run.observed, "inbox-correlation"), run)
    assert found.false_links == 0


def test_bursts_in_common_hours_keep_to_the_rate_of_false_links():
    habit = {"kind": "group", "who": [f"member{n}" for n in range(120)], "users": 120}
    habit |= {"messages": 80, "groups": 1, "habit": "hours", "width": 5000, "shape": 8, "cued": 1}
    habit |= {"insular": False, "burst": 5, "gap": 40}
    system = {"duration": 2 * DAY, "mix": {"kind": "continuous", "mean_delay": 250}}
    runs = [
        netsim.Scenario(system | {"seed": s, "traffic": [habit | {"calendar": s}]}).run()
        for s in range(4)
    ]
    found = [netsim.measure_exposure(netsim.attack(run.observed), run) for run in runs]
    links, false = np.sum([(each.links, each.false_links) for each in found], axis=0)
    assert links > 4 * 120
    assert false < 0.07 * links


@pytest.mark.parametrize("seed", [14213, 20777])
def test_hidden_cover_does_not_pass_a_group_in_unrelated_logs_for_partners(seed):
    [row] = shared_timing.measure(seed, ["auto"])
    assert row["their links"] == 0
    assert row["links"] - row["false"] > 50
