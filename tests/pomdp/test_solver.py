import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from analysis.benchmarks.pomdp import CHECKED
from netsim import InputError
from netsim.solvers.pomdp import POMDP, envelope, read_pomdp, solve
from netsim.solvers.pomdp.bounds import Budget, first_bounds
from netsim.solvers.pomdp.search import Search


def random_model(seed, states, actions, observations, discount=0.95):
    """Sticky states and some zeros, so that looking pays and some outcomes cannot happen."""
    rng = np.random.default_rng(seed)

    def rows(width):
        drawn = rng.dirichlet(np.ones(width), (actions, states))
        drawn[drawn < 0.3 / width] = 0
        return drawn / drawn.sum(axis=2, keepdims=True)

    rewards = rng.normal(size=(actions, states)) * 10.0 ** rng.integers(-3, 4)
    return POMDP(
        0.7 * np.eye(states) + 0.3 * rows(states),
        rows(observations),
        rewards - rewards.mean(axis=1, keepdims=True),
        start=rng.dirichlet(np.full(states, 5)),
        discount=discount,
    )


def expectimax(model, belief, steps, policy=None):
    """Walk the whole tree of histories, taking the best action or else the policy's."""
    if steps == 0:
        return 0
    actions = range(len(model.actions))
    if policy:
        actions = [model.actions.index(policy.action(belief, policy.horizon - steps))]
    values = []
    for action in actions:
        value = belief @ model.rewards[action]
        for likelihood in model.emissions[action].T:
            joint = belief @ model.transitions[action] * likelihood
            if chance := joint.sum():
                later = expectimax(model, joint / chance, steps - 1, policy)
                value += model.discount * chance * later
        values.append(value)
    return max(values)


def slack(model):
    return 1e-9 * abs(model.rewards).max()


models = st.builds(
    random_model,
    st.integers(0, 10**6),
    st.integers(1, 8),
    st.integers(1, 3),
    st.integers(1, 3),
    st.sampled_from([1, 0.9, 0]),
)


@given(models, st.integers(1, 4), st.sampled_from(["auto", "exact", "point-based"]))
def test_small_models_match_brute_force(model, horizon, method):
    solution = solve(model, horizon, method)
    best = pytest.approx(expectimax(model, model.start, horizon), abs=slack(model))
    assert solution.exact
    assert solution.value == solution.upper_bound == best
    assert expectimax(model, model.start, horizon, solution.policy) == best


def test_unfinished_solutions_bracket_the_optimum_and_earn_their_value():
    inexact = 0
    for seed in range(12):
        model = random_model(seed, 7, 3, 2)
        solution = solve(model, 5, "point-based", effort=0)
        earned = expectimax(model, model.start, 5, solution.policy)
        best = expectimax(model, model.start, 5)
        assert np.diff([solution.value, earned, best, solution.upper_bound]).min() > -slack(model)
        assert solution.exact == (solution.value == solution.upper_bound)
        inexact += not solution.exact
    assert inexact >= 6


@pytest.mark.parametrize("seed", range(6))
def test_bounds_hold_at_beliefs_that_were_never_visited(seed):
    model, budget = random_model(seed, 3, 3, 2), Budget(1)
    steps = first_bounds(model, 6, budget)
    for width in (2, 4, 8):
        Search(model, steps, budget).tighten(width)
    beliefs = np.vstack([np.eye(3), np.random.default_rng(0).dirichlet([0.5] * 3, 10)])
    best = np.array([expectimax(model, belief, 3) for belief in beliefs])
    assert (steps[3].lower(beliefs) <= best + slack(model)).all()
    assert (steps[3].upper(beliefs) >= best - slack(model)).all()


@pytest.mark.parametrize("states", [2, 3, 5])
@pytest.mark.parametrize("tolerance", [0.1, 1e-11])
def test_value_iteration_loses_no_more_than_it_says_at_any_belief(states, tolerance):
    model = random_model(states, states, 3, 2)
    tolerance *= abs(model.rewards).max()
    plans, loss = envelope.iterate(model, 4, tolerance, Budget(5))
    assert loss <= 4 * tolerance
    for belief in np.random.default_rng(0).dirichlet(np.ones(states), 10):
        shortfall = expectimax(model, belief, 4) - (plans[0] @ belief).max()
        assert -slack(model) <= shortfall <= loss + slack(model)


def test_few_states_are_solved_exactly_where_the_search_alone_falls_short():
    model = random_model(3, 2, 3, 3)
    searched, iterated = solve(model, 30, "point-based", effort=0.2), solve(model, 30, effort=0.8)
    assert iterated.exact
    assert not searched.exact
    assert searched.value - slack(model) <= iterated.value <= searched.upper_bound


def test_results_repeat_and_progress_only_rises():
    model, shares = random_model(1, 12, 3, 3), []
    first, second = (
        solve(model, 12, effort=0.1, progress=shares.append),
        solve(model, 12, effort=0.1),
    )
    assert (first.value, first.upper_bound) == (second.value, second.upper_bound)
    assert shares == sorted(shares)
    assert 0.3 < shares[-1] <= 1


def test_a_huge_penalty_does_not_blur_small_differences():
    model = random_model(3, 4, 3, 2)
    rewards = model.rewards / abs(model.rewards).max()
    rewards[0] = -1e12
    model = POMDP(model.transitions, model.emissions, rewards)
    assert solve(model, 5).value == pytest.approx(expectimax(model, model.start, 5), abs=1e-9)


def test_ties_go_to_the_first_action():
    model = POMDP([np.eye(2)] * 2, np.ones((2, 2, 1)), [[0, 0], [1, -1]], actions=["stop", "go"])
    assert solve(model, 3).action == "stop"


@pytest.mark.parametrize(
    ("name", "horizon", "value"),
    [
        *CHECKED,
        ("R_light_maze", 4, 0.95**3),  # look, go forward, turn, collect
        ("ejs5", 10, 0),  # the second action never costs anything
    ],
)
def test_public_models_have_pomdp_solves_values(shared, name, horizon, value):
    solution = solve(read_pomdp(shared(f"pomdp/{name}.POMDP")), horizon)
    assert solution.exact
    assert solution.value == pytest.approx(value, abs=6e-8)


SEEN = POMDP([np.eye(2)], [np.eye(2)], [[1, 0]], start=[1, 0], actions=["look"])


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: solve(SEEN, 0), "horizon must be"),
        (lambda: solve(SEEN, 2.5), "horizon must be"),
        (lambda: solve(SEEN, 10**9), "from 1 to 2,000"),
        (lambda: solve(SEEN, 1, "exakt"), "did you mean 'exact'"),
        (lambda: solve(SEEN, 1, effort=float("nan")), "effort must be"),
        (lambda: solve(random_model(0, 200, 20, 50), 2000), "keep the horizon within"),
        (lambda: solve(random_model(1, 12, 3, 3), 12, "exact", effort=0), "lies between"),
        (lambda: solve(SEEN, 1).policy.after([("look", 0)]), "covers steps 0 to 0"),
        (lambda: solve(SEEN, 2).policy.after([("look", 1)]), "cannot be observed"),
        (lambda: solve(SEEN, 2).policy.after([("lok", 0)]), "did you mean 'look'"),
        (lambda: solve(SEEN, 2).policy.action([0.5, 0.6]), "sum to 1"),
        (lambda: POMDP([[[0.5]]], [[[1]]], [[0]]), "transitions for action '0' and state '0'"),
        (lambda: POMDP([[[1]]], [[[np.nan]]], [[0]]), "emissions for action"),
        (lambda: POMDP([[[1]]], [[[1]]], [[np.inf]]), "rewards must be"),
        (lambda: POMDP([[[1]]], [[[1]]], [0]), r"rewards must have shape \(1, 1\)"),
        (lambda: POMDP([[[1]]], [[[1]]], [[0]], discount=2), "discount must be"),
        (lambda: POMDP([np.eye(2)], [np.eye(2)], [[0, 0]], states=["a", "a"]), "called 'a'"),
    ],
)
def test_bad_requests_say_what_to_change(call, message):
    with pytest.raises(InputError, match=message):
        call()
