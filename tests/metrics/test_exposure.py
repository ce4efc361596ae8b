from itertools import product
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import netsim
from netsim import metrics
from netsim.metrics import slopes

QUICK = "least-squares"
USERS = list("abcd")


def crowd(until, seed=1, users=60, rate=0.02, **options):
    sim = netsim.Simulation(netsim.TimedMix(period=60), seed=seed, **options)
    sim.add_traffic(netsim.Population(users=users, rate=rate, contacts=3))
    return sim.run(until=until)


def covered(until, seed=1):
    """Cover so heavy that least squares is efficient, and exposure takes many rounds."""
    return crowd(until, seed, dummies=netsim.Dummies(senders=0.1, receivers=0.1))


@pytest.fixture(scope="module")
def observed():
    sim = netsim.Simulation(netsim.TimedMix(period=1), seed=1)
    for name, friend in zip(USERS, "bcda", strict=True):
        sim.add_user(name, netsim.Poisson({friend: 1}))
    return sim.run(until=30).observed


@given(
    st.lists(st.integers(0, 4), min_size=16, max_size=16),
    st.lists(st.integers(0, 3), min_size=16, max_size=16).filter(any),
    st.sampled_from([0, 0.05, 0.3]),
)
def test_the_counts_match_brute_force(observed, scores, counts, rate):
    scores, counts = np.reshape(scores, (4, 4)), np.reshape(counts, (4, 4))
    rows = [(USERS[i], USERS[j], counts[i, j]) for i, j in product(range(4), repeat=2)]
    truth = pd.DataFrame(rows, columns=["sender", "receiver", "count"]).query("count > 0")
    run = SimpleNamespace(pair_counts=truth, rates=truth.rename(columns={"count": "rate"})[:0])
    estimate = netsim.Estimate.of(observed, scores + np.arange(4) / 10, evidence=scores)
    found = netsim.measure_exposure(estimate, run, rate)

    cuts = [counts[scores >= cut] > 0 for cut in np.unique(scores)]
    assert found.found == max([0, *(cut.sum() for cut in cuts if (~cut).sum() <= rate * len(cut))])
    is_other = ~np.eye(4, dtype=bool)  # nobody is their own main contact
    to_others = counts * is_other
    shares = np.where(is_other, scores + np.arange(4) / 10, -1)
    named = counts[np.arange(4), shares.argmax(axis=1)]
    assert found.named == ((named == to_others.max(axis=1)) & (named > 0)).sum()
    assert (found.senders, found.relationships) == (to_others.any(axis=1).sum(), len(truth))


def test_the_slope_of_a_timed_mix_is_one_over_the_root_of_its_period():
    # Counts in n rounds of length p correlate by r / sqrt(s d), so z = sqrt(t / p) r / sqrt(s d).
    assert slopes.of_timing(covered(12_000)).value == pytest.approx(60**-0.5, rel=0.15)


def test_a_measured_time_is_when_the_attack_gets_there():
    run = crowd(40_000)
    found = metrics.time_to_exposure(run, share=0.5, method=QUICK)
    assert found.basis == "measured"
    assert found.low < found.seconds < found.high

    def exposed(until):
        estimate = netsim.attack(run.observed.between(0, until), QUICK)
        return netsim.measure_exposure(estimate, run).named / 60

    assert exposed(found.seconds / 2) < 0.5 < exposed(found.seconds * 2)


@pytest.mark.parametrize("seed", [1, 2, 3])
def test_a_short_run_foretells_a_long_one(seed):
    measured = metrics.time_to_exposure(covered(120_000, seed), method=QUICK)
    short = metrics.time_to_exposure(covered(measured.seconds / 6, seed), method=QUICK)
    assert (measured.basis, short.basis) == ("measured", "extrapolated")
    assert 0.5 < short.seconds / measured.seconds < 2
    assert short.low < measured.seconds < short.high


def test_evidence_that_does_not_grow_gives_a_finite_lower_bound():
    sim = netsim.Simulation(netsim.TimedMix(period=60), seed=1)
    sim.add_traffic(netsim.Population(users=30, rate=0.005, contacts=3))
    for name in sim.users:  # each sends exactly once a round
        sim.add_user(name, netsim.ConstantRate(rate=1 / 60, regular=True))
    found = metrics.time_to_exposure(sim.run(until=30_000), method="sda")
    assert (found.basis, found.high) == ("at least", np.inf)
    assert 30_000 <= found.seconds < np.inf
    assert str(found).startswith("at least")


def test_padded_inboxes_show_no_growth():
    traffic = [{"kind": "poisson", "users": 20, "rate": 0.05, "contacts": 2}]
    run = netsim.Scenario(
        {"preset": "loopix", "seed": 1, "duration": 600, "traffic": traffic}
    ).run()
    assert metrics.time_to_exposure(run).basis == "at least"


def test_one_pair_and_one_sender():
    sim = netsim.Simulation(netsim.TimedMix(period=60), seed=1)
    sim.add_traffic(netsim.Population(users=30, rate=0.02, contacts=3))
    sim.add_user("alice", netsim.Poisson({"user01": 0.01, "user02": 0.0001}))
    run = sim.run(until=60_000)
    often, seldom = (metrics.time_to_link(run, "alice", to, method=QUICK) for to in sim.users[1:3])
    before, after = (
        netsim.attack(run.observed.between(0, time), QUICK).linked.loc["alice", "user01"]
        for time in (often.low, often.high)
    )
    assert (before, after, often.basis) == (False, True, "measured")
    assert seldom.basis == "extrapolated"
    assert seldom.seconds > 100 * often.seconds
    assert metrics.time_to_exposure(run, "alice", method=QUICK).seconds < 60_000
    with pytest.raises(netsim.InputError, match="does not write to"):
        metrics.time_to_link(run, "alice", "user03", method=QUICK)
    with pytest.raises(netsim.InputError, match="did you mean 'alice'"):
        metrics.time_to_exposure(run, "alicee", method=QUICK)
