"""The constrained, recursive and reply-aware forms, and SDA."""

import numpy as np
import pytest
from plain_traffic import (
    address,
    binomial_pool,
    observe,
    poisson,
    pool_law,
    table,
    through_pool,
    through_threshold,
    with_replies,
    zipf_profiles,
)
from scipy.optimize import minimize

import netsim
from netsim.solvers.rounds import count_rounds


def shares(observed, method, shape, **options):
    return table(netsim.attack(observed, method, **options).profiles, shape)


@pytest.mark.parametrize("seed", range(6))
def test_constrained_matches_a_general_optimiser(seed):
    observed = through_threshold(
        seed, zipf_profiles(np.random.default_rng(seed), 5, 4), 30, batch=6
    )
    counts = count_rounds(observed)
    u, y = counts.sent.toarray(), counts.delivered.toarray()
    shape = u.shape[1], y.shape[1]
    best = minimize(
        lambda p: np.mean((y - u @ p.reshape(shape)) ** 2),
        np.full(shape, 1 / shape[1]).ravel(),
        bounds=[(0, 1)] * (shape[0] * shape[1]),
        constraints={"type": "eq", "fun": lambda p: p.reshape(shape).sum(axis=1) - 1},
        options={"ftol": 1e-13, "maxiter": 500},
    )
    estimate = netsim.attack(observed, "constrained-least-squares", max_error=np.inf)
    assert estimate.diagnostics["converged"]
    assert (estimate.profiles == 0).any(axis=None)
    np.testing.assert_allclose(estimate.profiles, best.x.reshape(shape), atol=1e-4)


def test_recursive_follows_a_switch_and_equals_plain_when_it_forgets_nothing():
    rng = np.random.default_rng(0)
    early, late = zipf_profiles(rng, 10, 3), zipf_profiles(rng, 10, 3)
    sent, senders = poisson(rng, np.ones(10), 20_000)
    receivers = np.where(sent < 10_000, address(rng, early, senders), address(rng, late, senders))
    observed = observe(
        sent, senders, binomial_pool(rng, sent, 0.5), receivers, 20_000, pool_law(0.5)
    )

    plain = shares(observed, "least-squares", late.shape)
    assert np.abs(plain - (early + late) / 2).max() < 0.1
    assert (shares(observed, "recursive-least-squares", late.shape, forgetting=1) == plain).all()
    for options in {}, {"half_life": "20 min"}, {"forgetting": 0.9995}:
        recent = shares(observed, "recursive-least-squares", late.shape, **options)
        assert np.mean((recent - late) ** 2) < np.mean((plain - late) ** 2) / 8
    with pytest.raises(netsim.InputError, match="not both"):
        netsim.attack(observed, "recursive-least-squares", forgetting=0.9, half_life=5)


def test_recursive_errors_are_honest_and_a_forgotten_sender_is_unsure():
    rng = np.random.default_rng(1)
    profiles = zipf_profiles(rng, 40, 10)
    sent, senders = poisson(rng, np.ones(40), 8000)
    kept = (senders > 0) | (sent < 1000)
    sent, senders = sent[kept], senders[kept]
    delivered, receivers = binomial_pool(rng, sent, 0.5), address(rng, profiles, senders)
    observed = observe(sent, senders, delivered, receivers, 8000, pool_law(0.5))
    estimate = netsim.attack(observed, "recursive-least-squares", half_life=400)
    assert estimate.unsure.tolist() == ["u0000"]
    z = ((estimate.profiles - profiles) / estimate.errors).to_numpy()[1:]
    assert z.std() == pytest.approx(1, abs=0.1)


@pytest.mark.parametrize("think", [0, 0.5])
def test_knowing_of_replies_removes_the_false_links_to_oneself(think):
    profiles = zipf_profiles(np.random.default_rng(2), 15, 3)
    observed, realised = with_replies(3, np.full(15, 0.05), profiles, 10_000, 0.5, think)
    unaware = shares(observed, "constrained-least-squares", profiles.shape) - realised
    estimate = netsim.attack(observed, "reply-aware-least-squares")
    aware = table(estimate.profiles, profiles.shape) - realised
    assert unaware.diagonal().mean() > 0.05
    assert abs(aware.diagonal().mean()) < unaware.diagonal().mean() / 4
    assert np.mean(aware**2) < np.mean(unaware**2) / 3
    assert estimate.diagnostics["think"] == pytest.approx(think, abs=0.05)
    assert estimate.diagnostics["reply_share"] == pytest.approx(0.5, abs=0.03)


def test_without_replies_the_reply_aware_form_is_the_constrained_one():
    profiles = zipf_profiles(np.random.default_rng(4), 15, 3)
    observed = through_pool(5, np.full(15, 0.1), profiles, 3000)
    aware = netsim.attack(observed, "reply-aware-least-squares")
    assert aware.diagnostics["think"] is None
    assert aware.profiles.equals(netsim.attack(observed, "constrained-least-squares").profiles)


def test_sda_is_its_formula():
    observed = through_threshold(6, zipf_profiles(np.random.default_rng(6), 8, 3), 300, batch=5)
    counts = count_rounds(observed)
    x, y = counts.sent.toarray(), counts.delivered.toarray()
    found = netsim.attack(observed, "sda").profiles.to_numpy()
    for sender, u in enumerate(x.T):
        b, q = x.sum(axis=1) - u, y[u == 0].sum(axis=0) / y[u == 0].sum()
        np.testing.assert_allclose(found[sender], (u @ y - (u @ b) * q) / (u @ u), atol=1e-12)


def test_sda_cannot_judge_a_sender_who_is_in_every_round():
    profiles = zipf_profiles(np.random.default_rng(7), 3, 2)
    observed = through_pool(7, [30, 0.3, 0.3], profiles, 300, alpha=1)
    assert netsim.attack(observed, "sda").unsure.tolist() == ["u0000"]
