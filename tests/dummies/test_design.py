from functools import partial

import numpy as np
import pandas as pd
import pytest

import netsim
from analysis.dummy_traffic import paper_rates
from netsim import InputError
from netsim.experiments.dummy_design.workload import stand_in
from netsim.trace.tables.logs import read_sightings

POOL = {"kind": "binomial-pool", "period": 1, "alpha": 0.5}
CROWD = {"kind": "poisson", "users": 40, "rate": 1, "contacts": 20, "weights": "uniform"}
QUICK = "constrained-least-squares"


def scenario(**tables):
    return netsim.Scenario({"seed": 1, "duration": 1500, "traffic": [CROWD], "mix": POOL} | tables)


def test_the_papers_values_from_a_scenario(tmp_path):
    paper_rates().to_csv(tmp_path / "rates.csv", index=False)
    traffic = [{"kind": "poisson", "rates": tmp_path / "rates.csv"}]
    design = netsim.design_dummies(scenario(traffic=traffic, duration=10_000), 500)
    assert (design.gain, design.plan.sender_share) == pytest.approx((2.25, 0.5))
    errors = design.summary().loc["mean_error", ["without", "with"]]
    assert errors.tolist() == pytest.approx([7.7428e-4, 1.75288e-3], rel=1e-5)
    assert all(condition.holds for condition in design.conditions)


def test_the_check_bears_the_formula_out():
    design = netsim.design_dummies(scenario(duration=4000), 40)
    table = design.check(QUICK).table.loc["mean"]
    assert table.loc["least-squares"].tolist() == pytest.approx(table.loc["formula"], rel=0.1)
    assert (table.loc["strongest"] < table.loc["least-squares"])[["without", "with"]].all()


@pytest.mark.parametrize(
    "tables",
    [
        {"mix": {"kind": "threshold", "threshold": 40}},
        {"mix": {"kind": "threshold-pool", "threshold": 80, "keep": 40}},
        {"mix": {"kind": "dynamic-pool", "period": 1, "keep": 10, "fraction": 0.5}},
        {"mix": {"kind": "continuous", "mean_delay": 1}},
        {"network": {"kind": "cascade", "length": 2, "latency": 0.1}, "duration": 4000},
        {"network": {"latency": {"distribution": "expon", "scale": 2}}, "duration": 12_000},
    ],
)
def test_other_systems_are_flagged_and_still_predicted(tables):
    design = netsim.design_dummies(scenario(**tables), 40)
    assert "one timed mix" in [each.name for each in design.conditions if not each.holds]
    errors = design.check(QUICK).table.loc["mean", "with"]
    assert errors["least-squares"] == pytest.approx(errors["formula"], rel=0.25)


@pytest.mark.parametrize(
    ("habit", "broken"),
    [({"rhythm": {"depth": 0.2}}, "steady rates"), ({"recipients": 3}, "Poisson senders")],
)
def test_habits_are_noticed_without_running_all_the_traffic(habit, broken):
    design = netsim.design_dummies(scenario(traffic=[CROWD | habit], duration="2 days"), 400)
    assert [each.name for each in design.conditions if not each.holds] == [broken]


def scripted(user, shape=1, joint=0, stay=0, listens=False):
    number = int(user.name)
    own = user.rng.gamma(shape, 1 / (shape * (2 - joint)), 2000).cumsum()
    times = np.sort(np.r_[own, np.random.default_rng(number // 2).uniform(0, 1000, 1000 * joint)])
    picks = user.rng.integers(1, 9, len(times))
    picks = picks[np.arange(len(times)) // (1 + stay)]
    user.send_many(times, (number + picks) % 24, among=list(map(str, range(24))))
    yield user.receive() if listens else user.env.timeout(0)


@pytest.mark.parametrize(
    ("habit", "broken"),
    [
        ({}, []),
        ({"shape": 2}, ["Poisson senders"]),
        ({"joint": 1}, ["independent senders"]),
        ({"stay": 1}, ["independent choices"]),
        ({"listens": True}, ["the paper's model"]),
    ],
)
def test_scripted_users_meet_the_conditions_only_if_they_act_as_the_formula_says(habit, broken):
    sim = netsim.Simulation(mix := netsim.TimedMix(period=1), seed=1)
    for number in range(24):
        sim.add_user(str(number), partial(scripted, **habit))
    design = netsim.design_dummies(sim.run(until=900), 20, mix=mix)
    assert [each.name for each in design.conditions if not each.holds] == broken


def test_what_the_formula_leaves_out_is_named():
    design = netsim.design_dummies(scenario(observer={"miss": 0.1}, network={"loss": 0.1}), 400)
    findings = [each.finding for each in design.conditions if not each.holds]
    assert findings == ["the formula leaves out what the observer misses; lost messages"]


def test_adversaries_inside_the_network_break_the_conditions():
    tap = {"kind": "flood", "to": "mix", "target": "user01", "packets": 20}
    for tables in {"observer": {"corrupt": ["mix"]}}, {"taps": [tap]}:
        design = netsim.design_dummies(scenario(**tables), 400)
        assert [each.name for each in design.conditions if not each.holds] == ["the paper's model"]


def test_the_loops_of_mixes_are_cover_that_the_planner_refuses():
    network = {"kind": "cascade", "loops": {"rate": 1, "timeout": 60}}
    with pytest.raises(netsim.InputError, match="mixes that send loops"):
        netsim.design_dummies(scenario(network=network), 400)


def test_a_target_error_is_reached_at_the_time_asked():
    design = netsim.design_dummies(scenario(), error=0.001, observe="2 hours")
    assert design.summary().loc["least_error", "with"] == pytest.approx(0.001)
    cheaper = netsim.design_dummies(scenario(), 0.99 * design.plan.budget, "maximin", observe=7200)
    assert cheaper.summary().loc["least_error", "with"] < 0.001


@pytest.mark.parametrize("limit", ["p95=4", "median=4", "mean=4"])
def test_the_chosen_pool_uses_up_the_latency_limit(limit):
    design = netsim.design_dummies(scenario(network={"latency": 0.5}), 10, max_latency=limit)
    latency = design.check(QUICK).latency
    assert 3.9 < latency <= (4.05 if limit == "mean=4" else 4)


def test_scripted_users_are_counted_in_a_pilot_run():
    def chatter(user):
        while True:
            yield user.env.timeout(2)
            user.send("bo")

    sim = netsim.Simulation(mix := netsim.TimedMix(period=1), seed=1)
    sim.add_user("ann", chatter)
    sim.add_user("cy", netsim.Poisson({"di": 0.25}))
    design = netsim.design_dummies(sim.run(until=1001), 1.5, mix=mix)
    assert design.plan.senders.to_dict() == pytest.approx({"ann": 0.5, "cy": 0.25}, rel=1e-3)


def test_replies_count_as_traffic():
    replying = scenario(traffic=[CROWD, {"kind": "reply", "chance": 0.5}], duration=300)
    sent = (replying.run().messages["kind"] == "real").sum()
    assert netsim.design_dummies(replying, 1).traffic.total == pytest.approx(sent / 300)


@pytest.fixture
def shifts(tmp_path):
    """A log in which ann writes for 1000 s, and then bo writes half as often."""
    times = [*range(1000), *range(1000, 2001, 2)]
    log = pd.DataFrame({"time": times, "sender": ["ann"] * 1000 + ["bo"] * 501})
    log.assign(receiver=np.resize(["cy", "di"], 1501)).to_csv(tmp_path / "log.csv", index=False)
    return {"traffic": [{"kind": "replay", "log": tmp_path / "log.csv"}], "duration": None}


def test_a_stretch_of_a_log(shifts):
    whole = netsim.design_dummies(scenario(**shifts), 1)
    assert whole.traffic.senders.to_dict() == pytest.approx({"ann": 0.5, "bo": 0.2505})
    late = netsim.design_dummies(scenario(**shifts), 1, start=900, until="25 min")
    assert late.traffic.senders.to_dict() == pytest.approx({"ann": 100 / 600, "bo": 250 / 600})
    assert late.check(QUICK).duration == late.observe == 600


def dummy_rates(run, start, end):
    dummies = run.messages.query(f"kind == 'sender-dummy' and {start} <= sent < {end}")
    return (dummies["sender"].astype(str).value_counts() / (end - start)).to_dict()


def test_a_schedule_plans_each_stretch_from_its_own_traffic(shifts):
    schedule = [{"budget": 20, "sender_share": 1}, {"start": 1000, "budget": 10, "sender_share": 1}]
    run = scenario(**shifts, dummies=schedule).run()
    assert dummy_rates(run, 0, 1000) == pytest.approx({"ann": 20}, rel=0.05)
    assert dummy_rates(run, 1000, 2000) == pytest.approx({"bo": 10}, rel=0.05)
    schedule[1]["rates_from"] = [0, 1000]
    stale = scenario(**shifts, dummies=schedule).run()
    assert dummy_rates(stale, 1000, 2000) == pytest.approx({"ann": 10}, rel=0.05)


@pytest.mark.parametrize("asked", [{"budget": 9, "goal": "maximin"}, {"error": 0.02}])
def test_a_saved_plan_gives_the_run_that_its_request_gives(tmp_path, asked):
    netsim.design_dummies(scenario(duration=200), **asked).plan.save(tmp_path / "plan.csv")
    planned = scenario(duration=200, dummies=asked).run()
    saved = scenario(duration=200, dummies={"plan": tmp_path / "plan.csv"}).run()
    assert (planned.messages["kind"] != "real").any()
    assert planned.messages.equals(saved.messages)
    assert netsim.Scenario(saved.scenario).run().messages.equals(saved.messages)


@pytest.mark.parametrize(
    ("dummies", "message"),
    [
        ({"budgit": 1}, "did you mean 'budget'"),
        ({"budget": -1}, "dummies.budget: should be greater than or equal to 0"),
        ({"budget": 1, "goal": "maxmin"}, "dummies.goal: .*did you mean 'maximin'"),
        ({"goal": "maximin"}, "either a budget"),
        ({"budget": 1, "senders": 1}, "senders and budget each set the rates"),
        ({"plan": "absent.csv"}, "dummies.plan: there is no file"),
        ([{"budget": 1}, {"budget": 2}], "dummies.start: give each table a later one"),
        ([{"budget": 1}, {"start": 5, "error": 2}], r"dummies.error: .* \(table 2\)"),
    ],
)
def test_a_bad_table_is_refused_on_loading(dummies, message):
    with pytest.raises(InputError, match=message):
        scenario(dummies=dummies)


def test_a_plan_for_other_users_is_refused(tmp_path):
    (tmp_path / "plan.csv").write_text("side,user,rate\nsender,7,1\n")
    with pytest.raises(InputError, match="names none of this scenario's users"):
        scenario(dummies={"plan": tmp_path / "plan.csv"}).run()


def test_an_operators_logs_give_the_plan_that_the_truth_gives():
    run = scenario(mix={"kind": "timed", "period": 1}).run()
    logs = read_sightings(run.observed.sends, run.observed.deliveries)
    design = netsim.design_dummies(logs, 40, "maximin", mix=netsim.TimedMix(period=1))
    informed = netsim.design_dummies(scenario(), 40, "maximin")
    assert design.plan.sender_share == pytest.approx(informed.plan.sender_share, abs=0.02)
    errors = design.check(QUICK).table.loc["mean", "with"]
    assert errors["least-squares"] == pytest.approx(errors["formula"], rel=0.15)


def test_stand_in_contacts_are_few_and_keep_everyones_totals():
    rng = np.random.default_rng(0)
    sends, deliveries = (
        pd.DataFrame({"time": np.arange(9000.0), "user": rng.integers(0, 90, 9000).astype(str)})
        for _ in range(2)
    )
    log = stand_in(sends, deliveries)
    assert log["sender"].equals(sends["user"])
    assert log["receiver"].value_counts().to_dict() == deliveries["user"].value_counts().to_dict()
    assert 5 < log.groupby("sender")["receiver"].nunique().mean() < 15


@pytest.mark.parametrize(
    ("tables", "settings", "message"),
    [
        ({}, {"start": 2000}, "no time is left"),
        ({}, {"error": 0.1}, "either a budget"),
        ({}, {"mix": netsim.TimedMix(period=1)}, "has its own mix"),
        ({"traffic": [CROWD | {"rate": 0}]}, {}, "nothing for dummies to hide"),
        ({"traffic": [CROWD, {"kind": "constant-rate", "rate": 5}]}, {}, "netsim design"),
        ({"observer": {"start": 2000}}, {}, "observer sees none"),
        ({"network": {"latency": 3}}, {"max_latency": "p95=5"}, "links alone take 6 s"),
        ({"network": {"kind": "cascade", "length": 2}}, {"max_latency": "p95=5"}, "one mix"),
        ({"mix": {"kind": "threshold", "threshold": 10**6}}, {}, "never fires"),
    ],
)
def test_bad_requests(tables, settings, message):
    with pytest.raises(InputError, match=message):
        netsim.design_dummies(scenario(**tables), 1, **settings)
