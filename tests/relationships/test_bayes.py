"""The Bayesian attack and `auto`, on simulated runs."""

from dataclasses import replace

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from relationship_runs import rounds, simulate, truth_of

import netsim
from analysis import shared_timing
from analysis.random_systems import DURATION
from netsim.solvers.bayes.messages import messages_of
from netsim.solvers.bayes.state import unmatchable
from netsim.solvers.rounds import count_rounds
from netsim.trace.system import Flushes, Rounds

TIMED, CONTINUOUS = netsim.TimedMix(period=1), netsim.ContinuousMix(mean_delay=0.5)
POOL = netsim.BinomialPoolMix(period=1, alpha=0.5)
SYSTEMS = {
    "threshold": {},
    "pool": {"mix": POOL},
    "law with gaps": {"mix": netsim.GeneralPoolMix(period=1, law=[0, 0.5, 0, 0.5])},
    "threshold or timed": {"mix": netsim.ThresholdOrTimedMix(threshold=4, period=2)},
    "dynamic pool": {"mix": netsim.DynamicPoolMix(period=1, keep=2)},
    "late view": {
        "mix": netsim.ThresholdPoolMix(threshold=6, keep=3),
        "observer": netsim.Observer(start=50.5),
    },
    "network": {"mix": CONTINUOUS, "network": netsim.Stratified(layers=2, width=2, loss=0.02)},
    "dummies": {"mix": TIMED, "dummies": netsim.Dummies(senders=0.1, receivers=0.1)},
    "loops": {"mix": CONTINUOUS, "dummies": netsim.Dummies(loops=0.1, drops=0.05)},
    "hidden dummies": {
        "dummies": netsim.Dummies(senders=0.05, receivers=0.05),
        "observer": netsim.Observer(knows_dummies=False),
    },
    "misses": {"mix": TIMED, "observer": netsim.Observer(miss=0.1)},
    "rough clock": {"mix": TIMED, "observer": netsim.Observer(jitter=0.2, resolution=0.5)},
}


@pytest.mark.parametrize("system", SYSTEMS)
def test_bayes_beats_constrained_least_squares(system):
    gain = 0
    # Under hidden dummies no sampler runs, and about one seed in ten is a tie.
    for seed in (1, 2, 3) if system == "hidden dummies" else (1,):
        run = simulate(**SYSTEMS[system], seed=seed)
        found = netsim.attack(run.observed, "bayes", sweeps=150).score(run)
        gain += netsim.attack(run.observed, "constrained-least-squares").score(run).mse - found.mse
        assert found.misclassified < 0.4 * found.blind_misclassified
    assert gain > 0


def test_a_partial_view_leaves_room_for_the_unwatched():
    watched = [f"user{number:02}" for number in range(1, 9)]
    run = simulate(TIMED, 800, observer=netsim.Observer(users=watched))
    estimate = netsim.attack(run.observed, "bayes")
    errors = estimate.profiles.sum(axis=1) - truth_of(run, estimate).sum(axis=1)
    assert errors.abs().mean() < 0.12


@pytest.mark.parametrize(
    ("solver", "mix", "rate", "until"),
    [("matching", netsim.ThresholdMix(threshold=6), 0.1, 500), ("mixture", TIMED, 1, 500)],
)
def test_probabilities_and_intervals_mean_what_they_say(solver, mix, rate, until):
    run = simulate(mix, until, netsim.Population(users=100, rate=rate, contacts=(5, 20)))
    estimate = netsim.attack(run.observed, "bayes", solver=solver)
    truth, chance = truth_of(run, estimate), estimate.related.to_numpy()
    assert (truth[(chance > 0.8) & (chance < 0.98)] > 0).mean() == pytest.approx(0.9, abs=0.09)
    assert (truth[chance < 0.1] > 0).mean() < 0.1
    assert ((estimate.low <= truth) & (truth <= estimate.high)).mean(axis=None) > 0.95
    assert estimate.diagnostics["converged"]


def test_the_prior_learns_whether_contacts_are_mutual():
    def mutuality(graph):
        run = simulate(TIMED, 500, netsim.SocialGraph(graph, rate=0.2))
        estimate = netsim.attack(run.observed, "bayes", sweeps=60)
        return estimate.diagnostics["mutuality"]

    assert mutuality(nx.cycle_graph(20)) > 0.7
    assert mutuality(nx.cycle_graph(20, nx.DiGraph)) < 0.3


def test_on_a_real_log_bayes_beats_a_sampler_with_a_prior_for_replies(shared):
    log = netsim.Replay(shared("logs/email-Eu-core-temporal-Dept3.txt"))
    run = simulate(netsim.ThresholdMix(threshold=20), None, log)
    estimate = netsim.attack(run.observed, "bayes", sweeps=80)
    assert netsim.curves(estimate, run).misclassified_at_true_count < 0.13  # that one has 0.1382


def test_the_mixture_has_a_quarter_of_the_error_of_least_squares_through_a_pool_with_dummies():
    users = netsim.Population(users=100, rate=0.1, contacts=(10, 25))
    run = simulate(POOL, 10_000, users, dummies=netsim.Dummies(senders=0.05, receivers=0.05))
    plain = netsim.attack(run.observed, "least-squares")
    found = netsim.attack(run.observed, solver="mixture")
    assert found.score(run).mse < 0.25 * plain.score(run).mse


@pytest.mark.parametrize("bursts", [None, netsim.Bursts(size=3, gap=0.3)])
def test_ample_traffic_through_a_network_gives_no_false_pairs(bursts):
    users = netsim.Population(users=8, rate=0.5, contacts=2, bursts=bursts)
    run = simulate(CONTINUOUS, 8000, users, network=netsim.Cascade(length=2, loss=0.02))
    assert netsim.attack(run.observed).score(run).misclassified == 0


def test_a_seed_fixes_the_result():
    observed = simulate(until=60).observed
    first, again, other = (netsim.attack(observed, sweeps=20, seed=seed) for seed in (0, 0, 1))
    pd.testing.assert_frame_equal(first.pairs(), again.pairs(), check_exact=True)
    assert not first.related.equals(other.related)


def test_a_run_cut_short_says_so():
    estimate = netsim.attack(simulate(POOL, 1000).observed, sweeps=10)
    assert not estimate.diagnostics["converged"]
    assert "has not converged" in estimate.why


def test_matching_is_refused_where_it_would_take_dummies_for_mail():
    hidden = SYSTEMS["hidden dummies"]
    with pytest.raises(netsim.InputError, match="public dummy rates; use solver='mixture'"):
        netsim.attack(simulate(until=60, **hidden).observed, solver="matching")


@pytest.mark.parametrize("solver", ["matching", "mixture"])
@pytest.mark.parametrize("law", [Rounds(period=1), Flushes(threshold=3, keeps=1)])
@pytest.mark.parametrize("sides", [["a>b"], ["a>a"], [">b", "a>"], ["a>bcb"], ["abca>b"]])
def test_degenerate_observations_give_probabilities(sides, law, solver):
    observed = replace(rounds(*sides), system=netsim.System(delay=law))
    estimate = netsim.attack(observed, "bayes", solver=solver, sweeps=10)
    tables = np.array([estimate.profiles, estimate.related, estimate.low, estimate.high])
    assert ((tables >= 0) & (tables <= 1)).all()


def test_a_view_that_ends_within_its_first_round_gives_the_blind_guess():
    observed = replace(rounds("ab>xy"), system=netsim.System(delay=Rounds(period=10)))
    estimate = netsim.attack(observed)
    assert (estimate.profiles == 0.5).all(axis=None)
    assert (len(estimate.links()), len(estimate.pairs()), len(estimate.unsure)) == (0, 0, 2)


def test_what_the_rounds_cannot_tell_stays_in_doubt():
    related = netsim.attack(rounds("ab>xy", "c>z")).related
    assert related.loc["c", "z"] > 0.95
    assert related.loc["a", "z"] < 0.05
    assert related.loc["a", "x"] == pytest.approx(0.5, abs=0.15)


def test_the_order_of_names_favours_no_pair():
    observed = rounds(*["ab>xy"] * 20)
    runs = [netsim.attack(observed, sweeps=10, seed=seed) for seed in range(12)]
    assert 0.25 < np.mean([each.profiles.loc["a", "x"] for each in runs]) < 0.75


def test_matching_keeps_away_from_deliveries_that_do_not_fit_the_sends():
    observed, other = (simulate(TIMED, seed=seed).observed for seed in (1, 2))
    for delivered, fits in (observed.delivered, True), (other.delivered, False):
        mixed = replace(observed, delivered=delivered)
        assert (unmatchable(messages_of(mixed, count_rounds(mixed))) == 0) == fits


def quick_answers(behaviour):
    sim = netsim.Simulation(netsim.TimedMix(period=1), seed=1)
    sim.add_traffic(netsim.Population(users=60, rate=0.4, contacts=4))
    for user in sim.users:
        sim.add_user(user, behaviour)
    return sim.run(until=200)


def test_replies_give_away_more_than_reply_aware_least_squares_finds():
    run = quick_answers(netsim.Reply(chance=0.5, think=0.01))
    found, rival, plain = (
        netsim.measure_exposure(netsim.attack(run.observed, method, **options), run)
        for method, options in [
            ("auto", {}),
            ("reply-aware-least-squares", {}),
            ("bayes", {"solver": "mixture"}),
        ]
    )
    assert found.found > max(rival.found, 1.5 * plain.found)
    assert found.named >= 0.9 * rival.named
    assert found.false_links < 0.1 * found.links


def test_forwarded_mail_is_not_taken_for_replies():
    def forward(user):
        while True:
            yield user.receive()
            if user.rng.random() < 0.5:
                user.send(f"user{int(user.name[4:]) % 60 + 1:02}", after=0.01)

    run = quick_answers(forward)
    estimate = netsim.attack(run.observed)
    found = netsim.measure_exposure(estimate, run)
    assert "reply_share" not in estimate.diagnostics
    assert found.false_links < 0.1 * found.links


@pytest.mark.parametrize("knows_dummies", [True, False])
def test_a_chat_partner_is_not_taken_for_ones_own_loops(knows_dummies):
    names = [f"chat{number}" for number in range(30)]
    chats = {"kind": "chat", "who": names, "messages": 50, "sessions": 10, "gap": 20, "seed": 1}
    system = {"seed": 1, "duration": DURATION, "traffic": [chats]}
    system |= {"mix": {"kind": "timed", "period": 1300}, "dummies": {"senders": 1e-4}}
    run = netsim.Scenario(system | {"observer": {"knows_dummies": knows_dummies}}).run()
    assert netsim.measure_exposure(netsim.attack(run.observed), run).named >= 28


@pytest.mark.parametrize("method", ["auto", "reply-aware-least-squares"])
def test_a_chat_that_looks_like_replies_keeps_its_links_and_gains_no_strangers(method):
    names = [f"chat{number}" for number in range(60)]
    chats = {"kind": "chat", "who": names, "messages": 100, "sessions": 4, "gap": 40, "seed": 1}
    system = {"seed": 1, "duration": DURATION, "traffic": [chats]}
    system["mix"] = {"kind": "dynamic-pool", "period": 15, "keep": 0, "fraction": 0.7}
    system["network"] = {"kind": "stratified", "layers": 3, "width": 2}
    run = netsim.Scenario(system).run()
    estimate = netsim.attack(run.observed, method)
    found = netsim.measure_exposure(estimate, run)
    assert estimate.diagnostics["reply_share"] > 0.5
    assert found.links - found.false_links >= 57
    assert found.false_links <= 3


def test_users_who_never_answer_are_not_linked_back_to_those_who_write_to_them():
    false = links = 0
    for seed in range(3):
        rng, users = np.random.default_rng(seed), [f"u{number}" for number in range(50)]
        mix, dummies = netsim.ContinuousMix(mean_delay=100), netsim.Dummies(senders=1e-3)
        sim = netsim.Simulation(mix, seed=seed, dummies=dummies)
        for number, user in enumerate(users):
            contacts = dict.fromkeys(rng.choice(np.delete(users, number), 2).tolist(), 1e-3)
            sim.add_user(user, netsim.Poisson(contacts | {f"server{number % 4}": 2e-3}))
        for number in range(4):
            sim.add_user(f"server{number}", netsim.Reply(chance=1, think=5))
        run = sim.run(until=100_000)
        estimate = netsim.attack(run.observed)
        assert "reply_share" in estimate.diagnostics
        found = netsim.measure_exposure(estimate, run)
        false, links = false + found.false_links, links + found.links
    assert links > 400
    assert false < 0.05 * links


def test_scheduled_jobs_that_pass_for_replies_link_nobody_in_unrelated_logs():
    (row,) = shared_timing.measure(15587, ["auto"])
    assert row["their links"] == 0
