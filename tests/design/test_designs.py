import sqlite3
from contextlib import closing, nullcontext

import numpy as np
import pandas as pd
import pytest

import netsim
from netsim.experiments.design import api
from netsim.experiments.design.inboxes import time_by_inboxes
from netsim.experiments.design.request import Requirement
from netsim.experiments.design.trial import measure

SCENARIO = """
mix = { kind = "timed", period = 60 }
[[traffic]]
kind = "poisson"
users = 40
rate = 0.005
contacts = 2
"""
DESIGN = """
scenario = "mail.toml"
methods = "sda"
runs = 8
[search]
dummies.senders = [0.001, 1]
[require]
safe_for = "1 hour"
exposed = 0.5
latency_p95 = "2 min"
"""


@pytest.fixture
def file(tmp_path):
    (tmp_path / "mail.toml").write_text(SCENARIO)
    (tmp_path / "design.toml").write_text(DESIGN)
    return tmp_path / "design.toml"


@pytest.fixture
def one_worker(monkeypatch):
    """Starting a worker costs more than a search does, so the searches share one."""
    with api.open_workers(1) as workers:
        monkeypatch.setattr(api, "open_workers", lambda *_: nullcontext(workers))
        yield


@pytest.mark.usefixtures("one_worker")
def test_a_design_holds_when_its_scenario_is_run_and_resumes_after_a_stop(cli, file):
    out = file.with_name("out")
    found = cli("design", file, "--out", out, "--jobs", 1, "--json").json()
    assert found["attacks"] == ["sda"]
    assert {"overhead", "latency_p95", "time_to_exposure"} <= found["front"][0].keys()
    assert "safe for 60 min against sda alone" in netsim.report(out).headline

    def exposed(factor):
        rate = {"dummies.senders": factor * found["best"]["dummies.senders"]}
        runs = map(netsim.load_scenario(out / "scenario.toml", rate).run, range(100, 106))
        named = [netsim.measure_exposure(netsim.attack(r.observed, "sda"), r) for r in runs]
        return np.mean([each.shares()["exposed"] for each in named])

    assert exposed(1) <= 0.5 < exposed(0.2)

    trials = (out / "trials.csv").read_bytes()
    with closing(sqlite3.connect(out / "runs.sqlite", isolation_level=None)) as database:
        database.execute("DELETE FROM runs WHERE rowid > (SELECT max(rowid) - 3 FROM runs)")
    (out / "design.json").unlink()
    assert netsim.design(file, out=out, jobs=1).best == found["best"]
    assert (out / "trials.csv").read_bytes() == trials

    hopeless = "--set", "require.latency_p95=5", "--set", "runs=4"
    missed = cli("design", file, "--out", out, "--jobs", 1, *hopeless)
    assert (missed.code, "Nothing in the ranges" in missed.out) == (1, True)
    assert [path.name for path in out.glob("*.toml")] == ["nearest-miss.toml"]


@pytest.mark.parametrize(
    ("setting", "reason"),
    [
        ("search.mix.perod=[1, 5]", "did you mean 'period'"),
        ("search.mix.period=[5, 1]", "from a lower to a higher"),
        ("search.mix.period=5", "should be a range"),
        ("search.duration=[1, 5]", "for the search itself"),
        ("require.exposed=10", "require.exposed"),
        ("dummies.senders=1", "both varied and fixed"),
        ("methods=sdaa", "did you mean 'sda'"),
    ],
)
def test_mistakes_are_named_before_anything_runs(cli, file, setting, reason):
    result = cli("design", file, "--out", file.with_name("out"), "--set", setting)
    assert (result.code, reason in result.err) == (2, True), result.err
    assert not file.with_name("out").exists()


def test_a_scenario_of_your_own_is_never_replaced(cli, file):
    (mine := file.with_name("scenario.toml")).write_text(SCENARIO)
    assert "--overwrite" in cli("design", file, "--out", file.parent).err
    assert mine.read_text() == SCENARIO


def test_the_accelerated_test_agrees_with_a_whole_run():
    traffic = [{"kind": "poisson", "users": 100, "rate": 0.0016, "contacts": 2}]
    cover = {"senders": 0.1, "receivers": 0.1}
    system = {"traffic": traffic, "dummies": cover, "mix": {"kind": "timed", "period": 2}}
    scenario = netsim.Scenario(system | {"duration": 1})
    need, attacks = Requirement(safe_for=60_000, exposed=0.3), {"sda": ("sda", {})}
    whole, short = (measure(scenario, need, attacks, packets, 1) for packets in (10**7, 118_000))
    assert short["simulated"] < whole["simulated"] / 10
    assert short["watched"] >= whole["watched"] == 60_000
    assert 0.5 < short["time_to_exposure"] / whole["time_to_exposure"] < 2
    assert short["overhead"] == pytest.approx(whole["overhead"], rel=0.1)


def test_slow_conversations_show_in_the_inboxes_and_independent_mail_does_not():
    def time(together, cover):
        sim = netsim.Simulation(netsim.ContinuousMix(mean_delay=1), seed=1)
        for number in range(20):
            starts = np.random.default_rng(number // 2 if together else number).uniform(0, 1e6, 100)

            def talk(user, starts=starts, friend=f"u{number ^ 1}"):
                times = user.rng.choice(starts, 3000) + user.rng.uniform(0, 500, 3000)
                yield user.send_many(np.sort(times), friend)

            sim.add_user(f"u{number}", talk)
        return time_by_inboxes(sim.run(until=1e6), pd.Series(cover, sim.users), 0.5)

    assert time(together=False, cover=10.0) == np.inf
    # The correlation goes as 1 / cover, and so the time as its square.
    assert time(True, 20.0) / time(True, 10.0) == pytest.approx(4, rel=0.05)


def test_a_queue_that_the_attack_cannot_follow_is_safe_in_no_time_sweep_or_design(tmp_path):
    watched = [f"user{number:02}" for number in range(1, 9)]
    (file := tmp_path / "queue.toml").write_text(
        f'seed = 3\nduration = "12 h"\nobserver.users = {watched}\nnetwork.bandwidth = 0.04\n'
        'mix = { kind = "continuous", mean_delay = 5 }\n'
        'traffic = [{ kind = "poisson", users = 30, rate = 0.002, contacts = 3 }]'
    )
    scenario = netsim.load_scenario(file)
    time = netsim.metrics.time_to_exposure(scenario.run())
    assert time.seconds == 0
    assert str(time).startswith("unknown (the wait in a congested link")
    need = Requirement(safe_for="12 h", exposed=0.5)
    assert measure(scenario, need, {"auto": ("auto", {})}, 10_000, 3)["time_low"] == 0
    with pytest.warns(UserWarning, match="congested link"):
        rows = netsim.sweep(file, {"network.bandwidth": [0.04, 100]}, repeats=1, jobs=1).rows
    assert rows["exposed"].isna().tolist() == [True, False]
