import numpy as np
import pandas as pd
import pytest
from scipy.optimize import minimize

from analysis.dummy_traffic import paper_rates, simulate
from netsim import InputError
from netsim.solvers.dummies import (
    Plan,
    Traffic,
    plan_dummies,
    pool_delay,
    predict,
    read_plan,
    smallest_budget,
)

POOL = pool_delay(1, 0.5)
PAPER = Traffic.from_pairs(paper_rates())


def errors(traffic, plan=None, equation=10):
    return predict(traffic, POOL, 10_000, plan, equation=equation)


def random_traffic(rng):
    sent, received = (rng.lognormal(0, 1, rng.integers(1, 6)) for _ in range(2))
    return Traffic(sent, received * sent.sum() / received.sum())


def test_the_papers_errors():
    assert errors(PAPER, equation=6).mean == pytest.approx(7.7428e-4, rel=1e-5)
    plan = plan_dummies(PAPER, 500)
    assert plan.sender_share == pytest.approx(0.5)
    assert errors(PAPER, plan, 6).mean == pytest.approx(1.75288e-3, rel=1e-5)


def test_the_papers_simulated_error_is_just_above_equation_6():
    simulated = simulate("proportional", 0, 0.5, rounds=10_000, seed=0).set_index("view")["error"]
    assert simulated["gain"] == pytest.approx(1.02, abs=0.04)  # the mean of each pair's ratio


def test_the_papers_gains():
    plan = plan_dummies(PAPER, 500)
    gains = {
        n: errors(PAPER, plan, n).by_pair() / errors(PAPER, None, n).by_pair() for n in (6, 10)
    }
    assert gains[10].to_numpy() == pytest.approx(2.25)
    assert gains[6].to_numpy().mean() == pytest.approx(2.2615, abs=5e-5)


@pytest.mark.parametrize(
    ("budget", "share", "least"), [(500, 0.42, 4.6126e-4), (100, 0.153, 1.4958e-4)]
)
def test_the_papers_maximin_plans(budget, share, least):
    plan = plan_dummies(PAPER, budget, "maximin")
    stepped = plan_dummies(PAPER, budget, "maximin", sender_share=share)
    assert plan.sender_share == pytest.approx(share, abs=1e-3)
    assert errors(PAPER, stepped).least == pytest.approx(least, rel=4e-5)
    assert errors(PAPER, stepped).least <= errors(PAPER, plan).least < least * 1.0001


def random_weights(rng, traffic):
    needs = np.ones((len(traffic.senders), len(traffic.receivers)))
    rows = [("0", "", 1.5), ("", "0", 2.0)]
    needs[0] *= 1.5
    needs[:, 0] *= 2
    for sender, receiver in np.argwhere(rng.random(needs.shape) < 0.3):
        rows.append((str(sender), str(receiver), rng.uniform(1, 8)))
        needs[sender, receiver] *= rows[-1][2]
    return pd.DataFrame(rows, columns=["sender", "receiver", "weight"]), needs


@pytest.mark.parametrize("goal", ["proportional", "maximin"])
@pytest.mark.parametrize("seed", range(18))
def test_a_general_optimiser_finds_no_better_plan(goal, seed):
    rng = np.random.default_rng(seed)
    traffic = random_traffic(rng)
    sent, received = traffic.senders.to_numpy(), traffic.receivers.to_numpy()
    budget = traffic.total * rng.lognormal(0, 1.5)
    share = rng.random() if seed % 3 == 0 else None
    weights, needs = random_weights(rng, traffic) if seed % 2 else (None, 1)
    if goal == "proportional":
        needs = needs * np.outer(1 / sent, received)

    def protection(shares):
        mine, theirs = np.split(shares * budget, [len(sent)])
        return np.log(np.outer((sent + mine) / sent**2, received + theirs) / needs).ravel()

    size = len(sent) + len(received)
    rules = [
        {"type": "ineq", "fun": lambda x: protection(x[:-1]) - x[-1]},
        {"type": "eq", "fun": lambda x: x[:-1].sum() - 1},
    ]
    if share is not None:
        rules.append({"type": "eq", "fun": lambda x: x[: len(sent)].sum() - share})
    found = minimize(
        lambda x: -x[-1],
        [*np.full(size, 1 / size), -10],
        bounds=[(0, 1)] * size + [(None, None)],
        constraints=rules,
        options={"ftol": 1e-12, "maxiter": 500},
    )

    plan = plan_dummies(traffic, budget, goal, sender_share=share, weights=weights)
    mine = plan.senders.reindex(traffic.senders.index, fill_value=0)
    theirs = plan.receivers.reindex(traffic.receivers.index, fill_value=0)
    assert plan.budget == pytest.approx(budget, rel=1e-12)
    assert share is None or plan.sender_share == pytest.approx(share)
    assert protection(np.append(mine, theirs) / budget).min() == pytest.approx(-found.fun, abs=1e-6)


def test_a_uniform_plan_is_even():
    plan = plan_dummies(PAPER, 500, "uniform")
    assert plan.frame()["rate"].to_numpy() == pytest.approx(np.full(200, 2.5))


@pytest.mark.parametrize("goal", ["proportional", "maximin", "uniform"])
def test_silent_users_get_nothing_and_no_budget_buys_nothing(goal):
    traffic = Traffic({"ann": 2, "mute": 0}, {"bo": 2, "lonely": 0})
    plan = plan_dummies(traffic, 4, goal)
    assert plan.senders.to_dict() == pytest.approx({"ann": 2})
    assert plan.receivers.to_dict() == pytest.approx({"bo": 2})
    nothing = plan_dummies(traffic, 0, goal)
    assert (nothing.budget, nothing.sender_share) == (0, 0)
    assert errors(traffic, nothing).least == errors(traffic).least


@pytest.mark.parametrize("budget", [1e-15, 1e12])
def test_extreme_budgets_are_spent_exactly(budget):
    assert plan_dummies(PAPER, budget, "maximin").budget == pytest.approx(budget, rel=1e-9, abs=0)


def test_smallest_budget_turns_the_papers_values_round():
    plan = smallest_budget(PAPER, 4.6126e-4, POOL, 10_000)
    assert plan.budget == pytest.approx(500, rel=1e-4)
    target = 2.25 * errors(PAPER).least
    assert smallest_budget(PAPER, target, POOL, 10_000, "proportional").budget == pytest.approx(500)
    assert smallest_budget(PAPER, 1e-9, POOL, 10_000).budget == 0


@pytest.mark.parametrize("plan", [Plan({"=1+1": 0.1, "007": 1 / 3}, {"NA": 2e-9}), Plan({}, {})])
def test_a_plan_comes_back_from_its_file(tmp_path, plan):
    plan.save(tmp_path / "plan.csv")
    again = read_plan(tmp_path / "plan.csv")
    assert again.senders.to_dict() == plan.senders.to_dict()
    assert again.receivers.to_dict() == plan.receivers.to_dict()


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ("mix,ann,1", "line 2: side 'mix' must be sender or receiver"),
        ("sender,ann,1\nSender,ann,2", "line 3: user 'ann' already has a rate"),
        ("sender,ann,-1", "line 2: rate '-1' must be at least 0"),
    ],
)
def test_a_bad_plan_file_names_the_line(tmp_path, rows, message):
    (tmp_path / "plan.csv").write_text(f"side,user,rate\n{rows}")
    with pytest.raises(InputError, match=message):
        read_plan(tmp_path / "plan.csv")


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"budget": -1}, "budget must be"),
        ({"budget": float("nan")}, "budget must be"),
        ({"budget": 1e300}, "times the real traffic"),
        ({"goal": "maxmin"}, "did you mean 'maximin'"),
        ({"sender_share": 40}, "sender_share must be"),
        ({"weights": pd.DataFrame({"sender": ["nobody"], "weight": [2]})}, "'nobody' is not a"),
        ({"weights": pd.DataFrame({"weight": [2]})}, "needs a sender"),
        ({"traffic": Traffic({}, {})}, "no real messages"),
    ],
)
def test_bad_requests(settings, message):
    with pytest.raises(InputError, match=message):
        plan_dummies(**{"traffic": PAPER, "budget": 1} | settings)
