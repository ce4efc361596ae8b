import numpy as np
import pytest
from hypothesis import given, settings
from scipy import stats
from sharing_models import brute_force, model_of, small_models

from netsim import InputError
from netsim.solvers import pomdp
from netsim.solvers.sharing import solve, to_pomdp


@settings(max_examples=30)
@given(small_models())
def test_both_solvers_match_brute_force(model):
    policy, best = solve(model), brute_force(model)
    assert policy.exact
    assert policy.value == pytest.approx(best, abs=1e-9)
    assert brute_force(model, policy) == pytest.approx(best, abs=1e-9)
    assert pomdp.solve(to_pomdp(model), model.epochs).value == pytest.approx(best, abs=1e-9)


@settings(max_examples=15)
@given(small_models(change=True))
def test_changing_recipients_match_brute_force(model):
    policy, best = solve(model), brute_force(model)
    assert policy.exact
    assert policy.value == pytest.approx(best, abs=1e-9)
    assert brute_force(model, policy) == pytest.approx(best, abs=1e-9)


@settings(max_examples=10)
@given(small_models(broadcast=True))
def test_broadcast_matches_brute_force(model):
    policy, best = solve(model), brute_force(model)
    assert policy.value == pytest.approx(best, abs=1e-9)
    assert brute_force(model, policy) == pytest.approx(best, abs=1e-9)


@settings(max_examples=25)
@given(small_models() | small_models(change=True) | small_models(change=True, broadcast=True))
def test_a_fast_policy_earns_its_value_and_its_bound_holds(model):
    policy, best = solve(model, "fast", effort=0.005), brute_force(model)
    earned = brute_force(model, policy)
    assert policy.value == pytest.approx(earned, abs=4.5 * policy.standard_error + 1e-9)
    assert 0.9 * best - 0.05 <= earned <= best + 1e-9 <= policy.upper_bound + 2e-9


@pytest.mark.parametrize("levels", [2, 3, 30])
def test_the_bound_from_charges_holds_and_is_close(levels, monkeypatch):
    monkeypatch.setattr("netsim.solvers.sharing.solver.SHORT", 0)
    model = model_of(60, {"levels": levels}, {"levels": levels, "reward": 2.5, "detection": 0.9})
    best, fast = solve(model, "exact").value, solve(model, "fast", effort=0.05)
    assert best <= fast.upper_bound <= 1.06 * best
    assert fast.value == pytest.approx(best, abs=4 * fast.standard_error + 0.01 * best)


@pytest.mark.parametrize(("prior", "gap"), [([1 / 3] * 3, 0.01), ([0.1, 0.45, 0.45], 0.035)])
def test_200_unlike_recipients(prior, gap):
    scales = np.random.default_rng(7).uniform(0.9, 1.1, (200, 2))
    recipients = [
        {"levels": 3, "prior": prior, "reward": 2 * kept, "leak_reward": -4 * leaked}
        for kept, leaked in scales
    ]
    policy = solve(model_of(500, *recipients), effort=0.3)
    assert not policy.exact
    assert policy.value >= (1 - gap) * policy.upper_bound


def test_exact_refuses_what_is_out_of_reach():
    with pytest.raises(InputError, match="out of reach"):
        solve(model_of(500, {"count": 9, "levels": 3}), "exact")


def test_a_beta_prior_matches_its_conjugate_recursion():
    def value(leaked, kept, left):
        leak = leaked / (leaked + kept)
        if not left:
            return 0
        later = leak * value(leaked + 1, kept, left - 1)
        return max(0, 2 - 6 * leak + later + (1 - leak) * value(leaked, kept + 1, left - 1))

    for epochs in (1, 8, 9):
        model = model_of(epochs, {"beta": [0.3, 0.7]}, detection=1, false_alarm=0)
        assert solve(model).value == pytest.approx(value(0.3, 0.7, epochs), rel=1e-11)


def test_a_beta_prior_is_the_limit_of_many_levels():
    levels = stats.beta(2, 5).ppf((np.arange(1000) + 0.5) / 1000).tolist()
    fine = solve(model_of(12, {"count": 3, "levels": levels})).value
    assert solve(model_of(12, {"count": 3, "beta": [2, 5]})).value == pytest.approx(fine, rel=1e-3)


def test_a_forgiving_sender_pauses_and_resumes():
    policy = solve(model_of(14, {"name": "ann", "levels": 2, "change": 0.3}, leak_reward=-2))
    decisions = [policy.decide([(0, "ann", "alarm")], epoch) for epoch in (1, 8)]
    assert decisions == [[], ["ann"]]


def test_pending_packets_use_up_epochs_and_tell_nothing():
    for count in (1, 3):
        recipients = {"name": "r", "count": count, "levels": 3}
        policy, name = solve(model_of(12, recipients)), "r-1" if count > 1 else "r"
        for epoch in range(1, 12):
            shares = [(sent, name, "pending") for sent in range(epoch)]
            assert policy.decide(shares) == solve(model_of(12 - epoch, recipients)).decide()


def test_a_tied_sender_does_not_share():
    for count in (1, 2):
        assert solve(model_of(1, {"count": count, "levels": 4}, leak_reward=-2)).decide() == []


@pytest.mark.parametrize(
    ("shares", "message"),
    [
        ([(0, "an", "quiet")], "did you mean 'ann'"),
        ([(0, "ann", "leak")], "unknown outcome"),
        ([(0, "ann", "quiet")] * 2, "two shares in one epoch"),
        ([(4, "ann", "quiet")], "covers epochs 0 to 4"),
    ],
)
def test_bad_shares_are_named(shares, message):
    with pytest.raises(InputError, match=message):
        solve(model_of(5, {"name": "ann", "levels": 2})).decide(shares)
