"""Known pairs, costs, direction, the measures of a verdict, and the graph."""

from types import SimpleNamespace

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from relationship_runs import rounds, simulate
from scipy.stats import mannwhitneyu

import netsim

CHANCES = np.array([[0.0, 0.9, 0.3], [0.2, 0.0, 0.6], [0.4, 0.1, 0.0]])


@pytest.fixture
def estimate():
    tables = {"evidence": CHANCES, "related": CHANCES, "linked": CHANCES > 0.5}
    return netsim.Estimate.of(rounds("abc>abc"), CHANCES, **tables)


def truth(*pairs):
    counts = pd.DataFrame(map(list, pairs), columns=["sender", "receiver"]).assign(count=1)
    return SimpleNamespace(pair_counts=counts, rates=counts[:0].rename(columns={"count": "rate"}))


def links(estimate):
    return sorted(estimate.links()[["sender", "receiver"]].sum(axis=1))


def test_the_five_measures(estimate):
    table = netsim.confusion(estimate, truth("ab", "ac", "ca"))
    assert table == netsim.Confusion(true_links=1, false_links=1, missed_links=2, true_strangers=5)
    assert (table.sensitivity, table.specificity) == (1 / 3, 5 / 6)
    assert (table.positive_predictive_value, table.negative_predictive_value) == (1 / 2, 5 / 7)
    assert (table.classification_rate, table.blind_rate) == (6 / 9, 6 / 9)


def test_a_user_who_was_never_seen_counts_as_missed(estimate):
    assert netsim.confusion(estimate, truth("ab", "dz")) == netsim.Confusion(1, 1, 1, 13)


def test_curves_agree_with_rank_statistics(estimate):
    curves = netsim.curves(estimate, truth("ab", "ac", "ca"))
    wins = mannwhitneyu([0.9, 0.3, 0.4], [0, 0, 0, 0.2, 0.6, 0.1]).statistic
    assert curves.roc_area == pytest.approx(wins / 18)
    assert curves.average_precision == pytest.approx((1 + 2 / 3 + 3 / 4) / 3)
    assert curves.misclassified_at_true_count == pytest.approx(2 / 9)
    assert curves.cheapest_cut(false_link=3, missed_link=1) == 0.9
    assert curves.cheapest_cut(false_link=1, missed_link=1) == 0.3


def test_each_way_to_cut(estimate):
    assert links(netsim.link_by_cost(estimate, false_link=3, missed_link=1)) == ["ab"]
    assert links(netsim.link_by_cost(estimate, false_link=1, missed_link=2)) == ["ab", "bc", "ca"]
    assert links(netsim.link_share(estimate, 1 / 3)) == ["ab", "bc", "ca"]
    assert links(netsim.link_from(estimate, 0.6)) == ["ab", "bc"]
    with pytest.raises(netsim.InputError, match="gives no probabilities"):
        netsim.link_by_cost(netsim.attack(rounds("a>b"), "sda"), false_link=1, missed_link=1)


def test_undirected_pairs_combine_once_and_count_once(estimate):
    either = netsim.undirected(estimate)
    assert either.related.loc["a", "c"] == either.related.loc["c", "a"] == pytest.approx(0.58)
    assert netsim.undirected(either).related.equals(either.related)
    table = netsim.confusion(estimate, truth("ba", "ac", "ca"), directed=False)
    assert table == netsim.Confusion(1, 1, 1, 3)


def test_a_known_pair_settles_the_others():
    observed = rounds(*["ab>xy"] * 20)
    assert links(netsim.attack(observed, impossible=[("a", "x")])) == ["ay", "bx"]
    assert "ax" in links(netsim.attack(rounds("a>y", "b>x"), related=[("a", "x")]))


def test_the_mixture_solver_takes_known_pairs_too():
    run = simulate()
    true = tuple(run.rates.loc[0, ["sender", "receiver"]])
    known = {"impossible": [true], "related": [("user01", "user01")]}
    related = netsim.attack(run.observed, "bayes", solver="mixture", **known).related
    assert (related.loc[true], related.loc["user01", "user01"]) == (0, 1)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"related": [("a", "q")]}, "related: unknown user 'q'"),
        ({"related": [("a", "x")], "impossible": [("a", "x")]}, "both related and impossible"),
        ({"related": ["ax"]}, "should be pairs"),
        ({"related": 3}, "should be pairs"),
        ({"impossible": "nowhere.csv"}, "nowhere.csv"),
        ({"false_link": 0}, "false_link"),
    ],
)
def test_bad_options_are_named(options, message):
    with pytest.raises(netsim.InputError, match=message):
        netsim.attack(rounds("ab>xy"), **options)


@pytest.mark.parametrize("known", ["related", "impossible"])
def test_a_known_pair_that_has_no_bearing_settles_nothing(known):
    observed = rounds(*["ab>xy"] * 20, *["c>z"] * 20)
    found = links(netsim.attack(observed, **{known: [("a", "z")]}))
    assert set(found) - {"az"} == {"cz"}


def test_graphml_keeps_names_and_chances(tmp_path):
    sim = netsim.Simulation(netsim.ThresholdMix(threshold=1), seed=1)
    sim.add_user("007", netsim.Poisson({"<b>Zoë": 1}))
    netsim.write_graphml(netsim.attack(sim.run(20).observed), tmp_path / "graph.graphml")
    graph = nx.read_graphml(tmp_path / "graph.graphml")
    assert list(graph.edges(data="related")) == [("007", "<b>Zoë", pytest.approx(1, abs=0.01))]


def test_the_command_takes_known_pairs_costs_and_direction(cli, tmp_path):
    rounds(*["12>34"] * 20, "3>1").save(tmp_path / "seen")
    (tmp_path / "never.csv").write_text("sender,receiver\n1,3\n")
    settings = [f"impossible={tmp_path / 'never.csv'}", "related=[[2, 1]]", "directed=false"]
    flags = [part for setting in [*settings, "false_link=4"] for part in ("--set", setting)]
    result = cli("attack", tmp_path / "seen", *flags, "--graph", tmp_path / "graph.graphml")
    assert result.code == 0, result.err
    graph = nx.read_graphml(tmp_path / "graph.graphml")
    assert not graph.is_directed()
    assert sorted(map(sorted, graph.edges)) == [["1", "2"], ["1", "3"], ["1", "4"], ["2", "3"]]


def test_mail_that_waits_for_offline_clients_does_not_hide_the_rest(tmp_path):
    clients = netsim.Clients(online=netsim.Sessions(on="1 h", off="2 h"))
    sim = netsim.Simulation(netsim.ContinuousMix(mean_delay=30), seed=4, clients=clients)
    sim.add_traffic(netsim.Population(users=30, rate=0.001, contacts=3))
    run = sim.run("3 days")
    run.observed.save(tmp_path / "seen")
    found = netsim.measure_exposure(netsim.attack(netsim.load_observed(tmp_path / "seen")), run)
    assert found.links - found.false_links > 80
    assert found.false_links < 8


@pytest.mark.parametrize("method", ["auto", "bayes"])
@pytest.mark.parametrize("observer", [{}, {"links": "all"}, {"corrupt": 1.0}], ids=str)
def test_impossible_pairs_get_no_share_and_are_never_named(method, observer):
    sim = netsim.Simulation(
        netsim.ContinuousMix(mean_delay=10),
        netsim.Stratified(layers=2, width=2),
        observer=netsim.Observer(**observer),
        seed=1,
    )
    sim.add_traffic(netsim.Population(users=30, rate=0.1, contacts=3))
    observed = sim.run(until=200).observed
    first = netsim.attack(observed, method)
    impossible = {*first.main_contacts().items(), *first.blind_contacts(first.senders).items()}
    estimate = netsim.attack(observed, method, impossible=sorted(impossible))
    for table in (estimate.profiles, estimate.high, estimate.related, estimate.linked):
        assert not any(table.loc[pair] for pair in impossible)
    assert not impossible & set(estimate.main_contacts().items())
    assert estimate.profiles.sum(axis=1).to_numpy() == pytest.approx(1)


@pytest.mark.parametrize("is_wrong", [True, False])
def test_mail_of_pairs_wrongly_given_as_impossible_goes_to_no_stranger(is_wrong):
    run = simulate(until=600)
    related = set(zip(run.pair_counts["sender"], run.pair_counts["receiver"], strict=True))
    users = run.observed.sent.names
    pairs = [(a, b) for a in users for b in users if ((a, b) in related) == is_wrong]
    exposure = netsim.measure_exposure(netsim.attack(run.observed, impossible=pairs[::3]), run)
    assert exposure.links - exposure.false_links > 0.9 * len(related - set(pairs[::3]))
    assert exposure.false_links <= 2
    assert ("16 pairs given as impossible" in exposure.headline()) == is_wrong


def test_profiles_add_up_to_one_where_clients_go_offline():
    clients = netsim.Clients(rate=0.1, filler="loop", online={"on": 300, "off": 600})
    sim = netsim.Simulation(netsim.ContinuousMix(mean_delay=10), clients=clients, seed=1)
    sim.add_traffic(netsim.Population(users=300, rate=0.01, contacts=2))
    estimate = netsim.attack(sim.run(until=2500).observed)
    assert estimate.profiles.sum(axis=1).to_numpy() == pytest.approx(1)


def test_a_pair_given_as_related_stays_linked_though_tracing_finds_no_packet_of_it():
    sim = netsim.Simulation(
        netsim.TimedMix(period=60), observer=netsim.Observer(corrupt=1.0), seed=1
    )
    sim.add_traffic(netsim.Population(users=10, rate=0.01, contacts=2))
    run = sim.run(until=3000)
    seen = set(zip(run.pair_counts["sender"], run.pair_counts["receiver"], strict=True))
    silent = {("user01", to) for _, to in seen if to != "user01"} - seen
    assert silent
    estimate = netsim.attack(run.observed, related=sorted(silent))
    assert all(estimate.linked.loc[pair] and estimate.related.loc[pair] == 1 for pair in silent)


def test_known_pairs_make_no_room_for_false_links():
    traffic = [
        {"kind": "poisson", "users": 60, "rate": 1.2e-3, "contacts": 5},
        {"kind": "reply", "chance": 0.5, "think": 3},
    ]
    system = {"mix": {"kind": "continuous", "mean_delay": 200}, "observer": {"resolution": 60}}
    run = netsim.Scenario(system | {"seed": 158, "duration": 50_000, "traffic": traffic}).run()
    true = sorted(zip(run.pair_counts["sender"], run.pair_counts["receiver"], strict=True))
    links = netsim.attack(run.observed, "bayes", related=true[::2]).links()
    found = set(zip(links["sender"], links["receiver"], strict=True))
    assert found >= set(true[::2])
    assert len(found - set(true)) <= 3
