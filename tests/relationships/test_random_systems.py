"""A seeded slice of the yardstick: the default attack on small systems drawn at random."""

import numpy as np
import pandas as pd
import pytest
from scipy.sparse import csr_array

import netsim
from analysis import short_views, yardstick
from netsim.solvers.auto import _combined
from netsim.solvers.chance import judge, shifted


def test_the_default_earns_its_links_and_keeps_up_with_other_methods():
    methods = ["auto", "constrained-least-squares"]
    rows = [row for seed in range(16) for row in yardstick.measure(seed, methods, (), 8_000)]
    auto, squares = (row for _, row in yardstick.summary(pd.DataFrame(rows)).iterrows())
    assert auto["false links"] < 0.05
    assert auto["systems over 20% false"] == 0
    assert auto["found of allowed"] > 0.8
    assert auto["covered"] > 0.9
    assert auto["nulls with a link"] <= 1
    assert auto["named"] > 0.97 * squares["named"] > 100


@pytest.fixture(scope="module")
def observed():
    sim = netsim.Simulation(netsim.TimedMix(period=1), seed=1)
    sim.add_traffic(netsim.Population(users=100, rate=0.2, contacts=20))
    return sim.run(until=200).observed


@pytest.mark.parametrize("inflation", [1, 1.6])
def test_a_surrogate_corrects_scores_that_are_too_wide(observed, inflation):
    rng, related = np.random.default_rng(0), np.arange(10_000).reshape(100, 100) % 37 == 0
    false = links = alarms = 0
    for _ in range(20):
        noise, surrogate = inflation * rng.standard_normal((2, 100, 100))
        linked = judge(observed, noise + 4 * inflation * related, null=surrogate).linked.to_numpy()
        false, links = false + (linked & ~related).sum(), links + linked.sum()
        alarms += judge(observed, noise, null=surrogate).linked.any(axis=None)
    assert 0.02 < false / links < 0.07
    assert links > 20 * 0.7 * related.sum()
    assert alarms <= 1


def test_a_shift_keeps_each_users_gaps(observed):
    moved = shifted(observed.sent, 0, 200, 10, 20).frame()
    for user in "user001", "user050":
        before, after = (
            t.loc[t["user"] == user, "time"].to_numpy() for t in (observed.sends, moved)
        )
        gaps = [np.sort(np.diff(times, append=times[0] + 200)) for times in (before, after)]
        np.testing.assert_allclose(*gaps)
        assert not np.isin(after, before).any()


def test_a_sparse_estimate_reads_as_its_dense_tables_do(observed):
    rng = np.random.default_rng(0)
    shares = rng.random((100, 100)) * (rng.random((100, 100)) < 0.05)
    sparse, dense = (
        netsim.Estimate.of(observed, table, unsure=["user007"])
        for table in (csr_array(shares), shares)
    )
    assert len(sparse.cells) == np.count_nonzero(shares)
    for name in "profiles", "evidence", "linked":
        pd.testing.assert_frame_equal(getattr(sparse, name), getattr(dense, name))
    guessed = dense.profiles.idxmax(axis=1)[dense.profiles.any(axis=1)]
    assert (sparse.main_contacts()[guessed.index] == guessed).all()
    pd.testing.assert_frame_equal(*(netsim.undirected(each).linked for each in (sparse, dense)))


def test_the_default_takes_more_senders_than_a_table_could():
    rng = np.random.default_rng(0)
    sender = rng.permutation(np.arange(7_000).repeat(8))
    log = pd.DataFrame({"sender": sender, "receiver": (sender + 1) % 7_000, "time": range(56_000)})
    sim = netsim.Simulation(netsim.ThresholdMix(threshold=20), seed=1)
    sim.add_traffic(netsim.Replay(log))
    run = sim.run()
    estimate = netsim.attack(run.observed)
    exposure = netsim.measure_exposure(estimate, run)
    assert (exposure.named, exposure.links, exposure.false_links) == (7_000, 7_000, 0)
    assert estimate.score(run).mse < 0.1 * estimate.score(run).blind_mse
    with pytest.raises(netsim.InputError, match="too large; read the estimate with links"):
        _ = estimate.profiles
    with pytest.raises(netsim.InputError, match=r"too many for it.*Methods that do: auto"):
        netsim.attack(run.observed, "least-squares")


def test_a_function_is_an_attack(observed):
    def alike(observed, share: float = 0.5):
        return np.full((100, 100), share)

    estimate = netsim.attack(observed, alike, share=0.01)
    assert (estimate.method, estimate.profiles.iloc[0, 0]) == ("alike", 0.01)
    with pytest.raises(netsim.InputError, match="options of alike"):
        netsim.attack(observed, alike, share="much")


@pytest.mark.parametrize(
    ("case", "fewest"),
    [("several-recipients", 85), ("hidden-loops", 75), ("few-watched", 16), ("strong-cover", 0)],
)
def test_known_hard_cases(shared, case, fewest):
    run = netsim.load_scenario(shared(f"cases/verdicts/{case}.toml")).run()
    exposure = netsim.measure_exposure(netsim.attack(run.observed), run)
    assert exposure.links - exposure.false_links >= fewest
    assert exposure.false_links <= 0.05 * exposure.links
    assert exposure.named == exposure.senders or not fewest


@pytest.mark.parametrize("first", [0, 1], ids=["edges", "inside"])
def test_guesses_too_weak_to_link_still_name_the_contacts(first):
    rows = pd.DataFrame(filter(None, map(short_views.measure, range(first, 36, 2))))
    assert rows["named"].sum() >= 0.9 * rows["best named"].sum() > 50


def test_a_method_that_suspects_every_pair_alike_does_not_name_the_contacts(observed):
    first = netsim.attack(observed, "bayes", solver="mixture")
    sharp, everyone = np.roll(np.eye(100), 1, axis=1), np.ones((100, 100))
    vague = netsim.Estimate.of(observed, everyone / 100, related=0.8 * everyone)
    modest = netsim.Estimate.of(
        observed,
        sharp,
        related=0 * sharp,
        linked=0 * sharp,
        diagnostics={"confidence": np.full(100, 0.5)},
    )
    others = [each.with_values(z=each.values["evidence"]) for each in (vague, modest)]
    named = _combined([first, *others], np.empty(0, int)).main_contacts()
    follows = named == observed.delivered.names[sharp.argmax(axis=1)]
    sure = np.array([first.linked.loc[pair] for pair in first.main_contacts().items()])
    assert 3 < sure.sum() < 97
    assert follows[~sure].all()
    assert follows[sure].mean() < 0.1
