"""Systems with no cover, whose delays have several scales. None may pass for safe."""

from dataclasses import replace

import numpy as np
import pytest

import netsim
from analysis import random_systems, uneven_delays
from netsim.solvers.bayes.polls import poll_laws
from netsim.solvers.conservation import lacks_prompt_mail
from netsim.solvers.rounds import model_of
from netsim.solvers.rounds.model import shares_of
from netsim.solvers.rounds.sharpening import moved, replayed, sharpened, with_system
from netsim.solvers.rounds.tracking import tracked

FAST = {"kind": "continuous", "mean_delay": 5}
SESSIONS = {"on": "1 h", "off": "2 h"}
TWO_ROUTES = {"kind": "parallel-cascades", "length": 1, "width": 2}


def simulate(mix=FAST, habits=None, **system):
    traffic = {"kind": "poisson", "users": 30, "rate": 1 / 500, "contacts": 3} | (habits or {})
    basics = {"seed": 3, "duration": "1 day", "mix": mix, "traffic": [traffic]}
    return netsim.Scenario(basics | system).run()


@pytest.mark.parametrize(
    ("system", "fewest"),
    [
        ({"network": TWO_ROUTES | {"mixes": {"mix1-2": FAST | {"mean_delay": 5000}}}}, 75),
        (
            {
                "mix": {"kind": "threshold", "threshold": 2},
                "network": TWO_ROUTES
                | {"mixes": {"mix1-2": {"kind": "threshold", "threshold": 400}}},
            },
            55,
        ),
        ({"clients": {"who": 0.3, "poll": "30 min"}}, 50),
        ({"clients": [{"who": 0.5, "poll": 10}, {"poll": "1 h"}]}, 35),
        ({"network": {"kind": "single", "bandwidth": 0.055, "loss": 0.02}}, 80),
        ({"network": {"bandwidth": 0.05}, "observer": {"start": "6 h", "miss": 0.02}}, 80),
        ({"network": {"bandwidth": 0.1}, "dummies": {"senders": 1 / 500}}, 80),
        (
            {
                "mix": {"kind": "threshold", "threshold": 8},
                "habits": {"online": SESSIONS},
                "clients": {"online": SESSIONS},
            },
            40,
        ),
    ],
    ids=[
        *("slow route", "slow threshold", "some poll", "two polls"),
        *("lossy queue", "queue of unknown length", "queue full of dummies", "offline"),
    ],
)
def test_the_default_finds_the_pairs_that_timing_gives_away(system, fewest):
    run = simulate(**system)
    found = netsim.measure_exposure(netsim.attack(run.observed), run)
    assert found.links - found.false_links >= fewest
    assert found.false_links <= 0.1 * found.links
    assert not found.caution


def test_pairs_pinned_to_a_slow_route_are_timed_by_its_law():
    slow = {"pinned": True, "mixes": {"mix1-2": FAST | {"mean_delay": 600}}}
    run = simulate(network=TWO_ROUTES | slow)
    [quantiles] = (law for law in run.observed.system.pair_quantiles if np.median(law) > 50)
    assert np.median(quantiles) == pytest.approx(600 * np.log(2), rel=0.05)
    pooled = with_system(run.observed, pair_quantiles=())
    apart, together = (
        netsim.measure_exposure(netsim.attack(seen, "bayes", solver="mixture"), run)
        for seen in (run.observed, pooled)
    )
    assert apart.links - apart.false_links >= together.links + 6
    assert apart.false_links <= 0.1 * apart.links


def test_no_pairs_are_invented_to_explain_what_a_lossy_pool_held():
    pool = {"kind": "dynamic-pool", "period": 25, "keep": 0, "fraction": 0.7}
    slow = {"mix1-2": {"kind": "binomial-pool", "period": 170, "alpha": 0.8}}
    network = TWO_ROUTES | {"mixes": slow, "loss": 0.005}
    run = simulate(pool, {"users": 60, "rate": 1 / 1500}, network=network)
    found = netsim.measure_exposure(netsim.attack(run.observed), run)
    assert found.false_links <= 0.1 * found.links
    assert found.links >= 100


def test_a_replay_tells_when_each_send_leaves_a_queue(tmp_path):
    run = simulate(FAST | {"mean_delay": 0.01}, network={"bandwidth": 0.05})
    run.observed.save(tmp_path / "seen")
    left = replayed(netsim.load_observed(tmp_path / "seen")).sent.arrays()[0]
    delivered = run.messages["delivered"].dropna()
    assert run.observed.system.congestion == "replayed"
    assert left[: len(delivered)] == pytest.approx(delivered.to_numpy(), abs=1)


def test_a_drifting_lag_is_found_without_the_system_but_not_in_unrelated_logs():
    seen, other = (simulate(seed=seed, duration="8 h").observed for seed in (3, 4))
    times = seen.delivered.arrays()[0]
    late = replace(seen, delivered=moved(seen.delivered, times + 2000 + 100 * np.sin(times / 4000)))
    errors = tracked(late).delivered.arrays()[0] - times
    assert np.median(np.abs(errors)) < 15
    assert tracked(replace(seen, delivered=other.delivered)) is None


def test_a_queue_that_cannot_be_followed_never_reads_as_safe():
    watched = [f"user{number:02}" for number in range(1, 9)]
    run = simulate(network={"bandwidth": 0.04}, observer={"users": watched})
    found = netsim.measure_exposure(netsim.attack(run.observed), run)
    assert "congested link" in found.headline()
    assert "does not show that the system is safe" in found.headline()


def test_streams_that_match_by_chance_do_not_overrule_links():
    run = simulate(network={"bandwidth": 0.055})
    seen = run.observed.between(0, "8 h")
    auto, bayes = (netsim.measure_exposure(netsim.attack(seen, m), run) for m in ("auto", "bayes"))
    assert auto.links >= bayes.links > 70
    assert auto.named >= bayes.named > 24


def test_users_without_a_client_wait_for_no_poll():
    system = simulate(clients={"who": 0.3, "poll": 1000}).observed.system
    assert np.median(system.delay_quantiles) < 20 < 900 < max(system.delay_quantiles)


def test_a_law_with_one_scale_stays_as_it_is():
    observed = simulate(FAST | {"mean_delay": 500}, network={"bandwidth": 10}).observed
    assert sharpened(replayed(observed)) is observed


def test_what_was_queued_before_the_view_is_set_aside():
    run = simulate(
        habits={"rhythm": {"peak": "6 h", "depth": 0.8, "spread": 0}}, network={"bandwidth": 0.08}
    )
    found = netsim.measure_exposure(netsim.attack(run.observed.between("8 h", "1 day")), run)
    assert found.links - found.false_links >= 60
    assert found.false_links <= 0.1 * found.links


@pytest.mark.parametrize(
    ("mix", "clients"),
    [
        ({"kind": "timed", "period": 5}, {"online": {"on": 100, "off": 200}}),
        ({"kind": "threshold", "threshold": 10}, {"online": {"on": 100, "off": 200}}),
        (FAST | {"mean_delay": 0.5}, {"who": 0.5, "online": {"on": 50, "off": 450}}),
    ],
    ids=["timed batches", "threshold batches", "some are always online"],
)
def test_setting_backlogs_aside_keeps_the_links_and_their_shares(mix, clients):
    run = simulate(mix, {"rate": 0.05}, clients=clients, duration=4000)
    estimate, pairs = netsim.attack(run.observed), run.pair_counts
    share = pairs["count"] / pairs.groupby("sender")["count"].transform("sum")
    cells = list(zip(pairs["sender"], pairs["receiver"], strict=True))
    low, high = (end.stack()[cells].to_numpy() for end in (estimate.low, estimate.high))
    assert share.between(low, high).mean() > 0.9
    assert estimate.linked.sum(axis=None) > 45


def test_a_replay_that_names_contacts_is_kept_before_it_has_any_link():
    system = {"network": {"bandwidth": 1.4}, "observer": {"resolution": 10}, "duration": 2000}
    run = simulate(FAST | {"mean_delay": 1}, {"rate": 0.05}, **system)
    estimate = netsim.attack(run.observed.between(1000, 2000))
    assert not estimate.linked.any(axis=None)
    assert netsim.measure_exposure(estimate, run).named > 10  # the other view names about 4


def test_replayed_sends_stay_in_order():
    system = {"clients": {"loops": 0.02, "poll": 3}, "observer": {"knows_dummies": False}}
    mix = {"kind": "threshold", "threshold": 7}
    run = simulate(mix, {"rate": 0.05}, seed=0, duration=1500, **system)
    assert (np.diff(replayed(run.observed).sent.arrays()[0]) >= 0).all()


def chats(seed, **system):
    """Give a run of 32 users who chat in pairs, and its sends with another run's deliveries."""
    habit = {"kind": "chat", "messages": 150, "sessions": 8, "gap": 30, "seed": seed}
    system |= {"traffic": [habit | {"who": [f"chat{number}" for number in range(32)]}]}
    system |= {"seed": seed, "duration": random_systems.DURATION}
    run = netsim.Scenario(system).run()
    return run, random_systems.null(system, run.observed)


@pytest.mark.parametrize(
    "mix", [FAST, {"kind": "threshold", "threshold": 4}], ids=["time", "count"]
)
def test_prompt_mail_comes_when_people_send_unless_the_logs_are_unrelated(mix):
    run, unrelated = chats(8, mix=mix, clients={"online": SESSIONS})
    models = (model_of(sharpened(replayed(each))) for each in (run.observed, unrelated))
    assert [lacks_prompt_mail(model, model.counts()) for model in models] == [False, True]


def test_unrelated_chats_between_offline_clients_get_no_links():
    mix = {"kind": "threshold", "threshold": 4}
    for seed in 2, 20:
        run, unrelated = chats(seed, mix=mix, clients={"online": SESSIONS})
        found = netsim.measure_exposure(netsim.attack(run.observed, "bayes"), run)
        assert found.links - found.false_links > 15
        assert netsim.attack(unrelated, "bayes").links().empty


def test_a_backlog_is_set_aside_whole():
    run = simulate(clients={"online": SESSIONS})
    kept = run.observed.promptly().deliveries.groupby("user").tail(-1)
    lumps = run.observed.deliveries.groupby(["time", "user"]).size().loc[lambda size: size > 1]
    assert len(lumps) > 100
    assert kept["time"].isin(lumps.index.get_level_values("time")).mean() < 0.01


def test_lining_up_strangers_bursts_shows_no_lag():
    run, unrelated = chats(6, mix=FAST, clients={"online": SESSIONS})
    assert tracked(run.observed.promptly())
    assert not tracked(unrelated.promptly())


def test_polls_of_offline_clients_do_not_hide_a_timed_mix():
    clients = {"online": {"on": 100, "off": 200}, "poll": 7}
    run = simulate({"kind": "timed", "period": 5}, {"rate": 0.05}, clients=clients, duration=4000)
    found = netsim.measure_exposure(netsim.attack(run.observed, "bayes"), run)
    assert found.links > 20 > 4 * found.false_links


def test_pairs_that_stand_out_only_together_are_reported():
    run = netsim.Scenario(uneven_delays.draw(9177)).run()  # a small threshold beside a large one
    estimate = netsim.attack(run.observed)
    assert netsim.measure_exposure(estimate, run).named > 30 > 2 * len(estimate.links())
    assert "timing leaks" in str(estimate)


def test_a_partial_view_sees_through_the_batches_of_a_cascade():
    watched = {"users": [f"user{number:02}" for number in range(1, 31)]}
    mix, cascade = {"kind": "threshold", "threshold": 16}, {"kind": "cascade", "length": 2}
    run = simulate(mix, {"users": 60, "rate": 1 / 900}, network=cascade, observer=watched)
    found, rival = (
        netsim.measure_exposure(netsim.attack(run.observed, method), run)
        for method in ("auto", "least-squares")
    )
    assert found.named >= 0.9 * rival.named
    assert found.links - found.false_links >= max(rival.links - rival.false_links, 10)


@pytest.mark.parametrize("watched", [7, 12])
def test_a_few_watched_senders_are_not_credited_with_the_batches_they_set_off(watched):
    observer = {"users": [f"user{number + 1:02}" for number in range(watched)]}
    traffic = {"users": 24, "rate": 1 / 500, "rhythm": {"depth": 0.9}}
    links = false = 0
    for threshold in 3, 4, 6:
        mix = {"kind": "threshold", "threshold": threshold}
        run = simulate(mix, traffic, network={"kind": "cascade", "length": 3}, observer=observer)
        found = netsim.measure_exposure(netsim.attack(run.observed), run)
        links, false = links + found.links, false + found.false_links
    assert links - false >= watched / 2
    assert false <= 0.1 * links + 1


@pytest.mark.parametrize("knows_dummies", [True, False])
def test_regular_slots_of_like_phase_do_not_pass_for_a_chat(knows_dummies):
    names = [f"chat{number}" for number in range(30)]
    chats = {"kind": "chat", "who": names, "messages": 100, "seed": 1, "sessions": 8, "gap": 30}
    traffic = [chats, {"kind": "constant-rate", "rate": 1 / 500, "regular": True}]
    run = simulate(traffic=traffic, duration="2 days", observer={"knows_dummies": knows_dummies})
    found = netsim.measure_exposure(netsim.attack(run.observed, "inbox-correlation"), run)
    assert found.named >= 26
    assert found.false_links <= 2


@pytest.mark.parametrize("network", [netsim.Network(), netsim.Cascade()])
def test_the_one_inbox_in_view_gives_away_its_sender(network):
    clients = [f"client{number}" for number in range(12)]
    mix, observer = netsim.ThresholdMix(threshold=4), netsim.Observer(users=[*clients, "server"])
    sim = netsim.Simulation(mix, network, observer=observer, seed=1)
    sim.add_traffic(netsim.Population(users=30, rate=1 / 500, contacts=3))
    for name in clients:
        sim.add_user(name, netsim.Poisson({"server" if name == "client0" else "user01": 1 / 500}))
    links = netsim.attack(sim.run(until="1 day").observed).links()
    assert links[["sender", "receiver"]].to_numpy().tolist() == [["client0", "server"]]


def test_a_busy_mix_that_keeps_the_order_does_not_pass_for_safe():
    def in_order(node):
        while True:
            packet = yield node.receive()
            yield node.env.timeout(node.rng.exponential(40))
            node.forward(packet)

    sim = netsim.Simulation(in_order, seed=4)
    sim.add_traffic(netsim.Population(users=70, rate=3e-4, contacts=2, rhythm={"depth": 0.9}))
    run = sim.run(until="2 days")
    exposure = netsim.measure_exposure(netsim.attack(run.observed), run)
    assert run.observed.system.congestion == "unknown"
    assert exposure.caution or exposure.named > 35


def polled(*periods, **system):
    """Equal groups of users poll at these periods, and answer soon after."""
    names = [f"user{number:02}" for number in range(1, 61)]
    clients = [{"who": names[k :: len(periods)], "poll": poll} for k, poll in enumerate(periods)]
    traffic = [
        {"kind": "poisson", "users": 60, "rate": 5e-4, "contacts": 3},
        {"kind": "reply", "chance": 0.5, "think": 30},
    ]
    mix = FAST | {"mean_delay": 60}
    return simulate(mix, traffic=traffic, clients=clients, duration="2 days", **system)


@pytest.mark.parametrize("periods", [(0, 2000), (100, 600), (0, 500, 3000)], ids=str)
def test_answering_just_before_a_stranger_polls_makes_no_link(periods):
    run = polled(*periods)
    exposure = netsim.measure_exposure(netsim.attack(run.observed, "bayes"), run)
    assert exposure.links > 60
    assert exposure.false_links < 0.1 * exposure.links


@pytest.mark.parametrize("periods", [(0, 600), (100, 600)], ids=str)
def test_nor_does_least_squares_link_those_whose_polls_keep_step(periods):
    run = polled(*periods)
    exposure = netsim.measure_exposure(netsim.attack(run.observed, "least-squares"), run)
    assert exposure.links > 20
    assert exposure.false_links < 0.1 * exposure.links


def test_slow_pollers_who_answer_are_not_linked_to_faster_inboxes():
    run = polled(60, 600, 1800, observer={"jitter": 5})
    exposure = netsim.measure_exposure(netsim.attack(run.observed), run)
    assert exposure.links > 60
    assert exposure.false_links < 0.1 * exposure.links


def test_nobody_is_linked_to_a_padded_inbox_unless_that_was_known():
    padded = [f"user{number:02}" for number in range(1, 24)]
    traffic = [
        {"kind": "poisson", "users": 40, "rate": 1.2e-3, "contacts": 3},
        {"kind": "reply", "chance": 0.8, "think": 3},
    ]
    clients = [{"who": padded, "poll": 600, "poll_size": 5}, {"poll": 1800}]
    run = simulate(FAST | {"mean_delay": 30}, traffic=traffic, clients=clients, duration="28 hours")
    links = netsim.attack(run.observed, related=[("user30", "user01")]).links()
    assert links.query("receiver in @padded")["sender"].tolist() == ["user30"]


@pytest.mark.parametrize("slow", [{"poll": 900, "poll_size": 4}, {"poll": 900}], ids=str)
def test_messages_are_not_matched_under_one_law_where_polls_differ(slow):
    traffic = [{"kind": "poisson", "users": 50, "rate": 0.03, "contacts": 3}]
    clients = [slow | {"who": 0.9 if "poll_size" in slow else 0.1}, {"poll": 10}]
    mix = {"kind": "binomial-pool", "period": 2, "alpha": 0.5}
    run = simulate(mix, traffic=traffic, clients=clients, duration=5000)
    estimate = netsim.attack(run.observed)
    assert estimate.diagnostics["solver"] == "mixture"
    exposure = netsim.measure_exposure(estimate, run)
    assert exposure.false_links <= max(3, 0.1 * exposure.links)


def test_the_system_names_no_client_who_is_out_of_view():
    system = polled(100, 600, observer={"users": ["user01", "user02"]}).observed.system
    assert system.polls == {"user01": 100, "user02": 600}


def test_each_inbox_gets_the_law_of_its_own_poll():
    observed = polled(0, 2000).observed
    law = observed.system.delay
    laws, row = poll_laws(observed, shares_of(law))
    is_polled = observed.delivered.names.str[4:].astype(int) % 2 == 0
    means = laws[row] @ np.arange(laws.shape[1]) * law.period + law.after
    assert means == pytest.approx(60 + is_polled * 2000 / 2, abs=law.period)
