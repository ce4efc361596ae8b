"""Systems of which a short or early run gives a false picture."""

import pandas as pd
import pytest

import netsim
from netsim.experiments.design.request import Requirement
from netsim.experiments.design.result import Design
from netsim.experiments.design.stretch import busiest_stretches
from netsim.experiments.design.trial import measure

COVER = {"senders": 0.1, "receivers": 0.1}


def tried(packets=20_000, safe_for=1e5, method="sda", **tables):
    traffic = [{"kind": "poisson", "users": 10, "rate": 0.002, "contacts": 2}]
    system = {"traffic": traffic, "dummies": COVER, "mix": {"kind": "timed", "period": 100}}
    scenario = netsim.Scenario(system | {"duration": safe_for} | tables)
    need = Requirement(safe_for=safe_for, exposed=0.5)
    return measure(scenario, need, {method: (method, {})}, packets, 1)


def test_cover_that_stops_later_is_not_taken_to_go_on():
    found = tried(dummies=[COVER, {"start": 20_000}])
    assert found["time_to_exposure"] < 20_000
    assert found["basis"] == "at least"


def test_an_observer_who_starts_late_still_watches_for_the_whole_time():
    found = tried(safe_for=1000, observer={"start": 5000})
    assert (found["simulated"], found["watched"]) == (6000, 1000)


def test_folded_traffic_does_not_hurry_a_threshold_mix():
    # The oldest of ten messages waits for nine more, at 0.02 a second.
    found = tried(mix={"kind": "threshold", "threshold": 10})
    assert found["watched"] > found["simulated"]
    assert found["latency_p95"] == pytest.approx(520, rel=0.35)


def test_a_log_is_tested_where_it_is_busiest(tmp_path):
    times = [0, 5000, 5010, 5020, 9000]
    log = pd.DataFrame({"time": times, "sender": list("zabab"), "receiver": "c"})
    log.to_csv(path := tmp_path / "log.csv", index=False)
    table, files = {"kind": "replay", "log": "log.csv"}, {"traffic.1.log": path}
    assert busiest_stretches({"traffic": [table]}, files, 100) == {"traffic.1.skip": 5000}
    assert busiest_stretches({"traffic": [table]}, files, 10_000) == {}
    assert busiest_stretches({"traffic": [table | {"skip": 0}]}, files, 100) == {}

    content = {"traffic": [table | {"skip": 5000}], "mix": {"kind": "timed", "period": 1}}
    sim = netsim.Scenario(content, tmp_path).simulation()
    assert "z" in sim.users  # and so has cover
    assert sim.run().messages["sent"].tolist() == [0, 10, 20, 4000]


def test_loops_alone_hide_less_than_folding_would_say():
    # In whole runs, the default attack names half of the first system's senders in about 3,000 s.
    traffic = [{"kind": "poisson", "users": 12, "rate": 0.01, "contacts": 2}]
    system = {"traffic": traffic, "mix": {"kind": "continuous", "mean_delay": 0.3}}
    alone, mixed = (
        tried(200_000, 50_000, "least-squares", dummies=cover, **system)["time_to_exposure"]
        for cover in ({"loops": 5}, {"loops": 5, "drops": 5})
    )
    assert 100 < alone < 3000 < mixed / 10


def test_senders_who_first_write_after_the_time_asked_do_not_dilute_the_exposed():
    @netsim.behaviour_kind("next-year")
    def next_year(user):
        yield user.send_many([3e7], "user01")

    active = {"kind": "poisson", "users": 10, "rate": 0.002, "contacts": 2}
    idle = {"kind": "next-year", "new": True, "who": [f"idle{number}" for number in range(30)]}
    found = tried(traffic=[active, idle], dummies={})
    assert found["exposed"] > 0.5
    assert found["time_to_exposure"] < 1e5


def test_a_design_says_if_no_setting_was_quick_enough():
    trials = pd.DataFrame([tried(safe_for=1000) | {"x": 1, "seed": 1, "failure": None}])
    scenario, trials["confirms"] = {"traffic": []}, True
    slow, quick = (
        Design(
            "", Requirement(safe_for=1e6, latency_p95=most), {"x": 1}, False, trials, scenario, True
        )
        for most in (1, 1000)
    )
    assert "No setting tried kept to the latency limit" in slow.details
    assert "latency limit" not in quick.details
    assert "more real traffic" not in quick.details
