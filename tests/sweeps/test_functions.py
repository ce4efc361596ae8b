import functools
import os
import signal
import sys
import threading
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import netsim
from netsim.experiments.sweeps.grid import points
from netsim.experiments.sweeps.runner import FailedRunsWarning


def noisy(mean, spread, seed):
    return {"x": np.random.default_rng(seed).normal(mean, spread)}


GRID = {"mean": [0, 5], "spread": np.array([1.0, 2.0])}


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    folder = tmp_path_factory.mktemp("sweep")
    return netsim.sweep(noisy, GRID, repeats=6, seed=10, jobs=2, out=folder), folder


def test_rows_are_those_of_a_plain_loop_for_any_number_of_workers(finished):
    expected = [
        [mean, spread, repeat, 10 + repeat, noisy(mean, spread, 10 + repeat)["x"]]
        for mean in GRID["mean"]
        for spread in GRID["spread"]
        for repeat in range(6)
    ]
    rows = finished[0].rows
    assert list(rows) == ["mean", "spread", "repeat", "seed", "x", "failure"]
    assert rows.drop(columns="failure").to_numpy().tolist() == expected
    assert rows["failure"].isna().all()
    assert rows.equals(netsim.sweep(noisy, GRID, repeats=6, seed=10, jobs=1).rows)


def test_intervals_are_students(finished):
    summary = finished[0].summary(confidence=0.9)
    assert len(summary) == 4
    for row in summary.itertuples():
        sample = [noisy(row.mean, row.spread, seed)["x"] for seed in range(10, 16)]
        low, high = stats.ttest_1samp(sample, 0).confidence_interval(0.9)
        assert (row.runs, row.x, row.x_low, row.x_high) == pytest.approx(
            (6, np.mean(sample), low, high)
        )


def test_folder_holds_the_same_results(finished):
    result, folder = finished
    assert netsim.load_sweep(folder).rows.equals(result.rows)
    written = pd.read_csv(folder / "results.csv", dtype=str)
    assert list(map(float, written["x"])) == result.rows["x"].tolist()
    assert len(pd.read_csv(folder / "summary.csv")) == 4


def test_every_form_of_result_and_of_failure():
    @dataclass
    class Found:
        y: float

    def answer(form):
        match form:
            case "number":
                return np.float32(1)
            case "record":
                return Found(2)
            case "table":
                return pd.DataFrame({"y": [3, 4]}, pd.Index(["a", "b"], name="part"))
            case "rows":
                return ({"part": "a", "y": y} for y in (5, 7))
            case "array":
                return {"y": np.zeros(3)}
            case "clash":
                return {"form": "another"}
            case "exit":
                sys.exit(3)
            case "error":
                return 1 / 0

    forms = ["number", "record", "table", "rows", "array", "clash", "exit", "error", "nothing"]
    with pytest.warns(FailedRunsWarning, match="5 of 11 rows failed"):
        result = netsim.sweep(answer, {"form": forms}, jobs=1)
    assert (result.keys, result.measures) == (["form", "part"], ["value", "y"])
    summary = result.summary()
    assert summary["value"][0] == 1
    assert summary["y"][1:].tolist() == [2, 3, 4, 6]
    assert summary["y_low"].isna().all()  # two rows of one run are not two runs
    reasons = ["is a ndarray", "column 'form'", "SystemExit: 3", "ZeroDivision", "returned nothing"]
    for reason, failure in zip(reasons, result.failures["failure"], strict=True):
        assert reason in failure
    assert "in answer" in result.tracebacks[9]


@functools.cache
def doubled(number):
    return 2 * number


def test_labels_stay_text_and_runs_cannot_touch_each_other(tmp_path):
    def measure(who, basket, seed):
        basket.append(who)
        threads = int(os.environ["OPENBLAS_NUM_THREADS"])
        return [{"time": t, "size": len(basket), "y": doubled(t) * threads} for t in (1, 2)]

    names = ["<b>", "=1+1", "NA", "007", "Zoë"]
    vary = {"who": dict.fromkeys(names, object)}
    result = netsim.sweep(
        measure, vary, fixed={"basket": []}, repeats=2, by="time", jobs=1, out=tmp_path
    )
    summary = netsim.load_sweep(tmp_path).summary()
    assert summary[["who", "time", "size", "y"]].to_numpy().tolist() == [
        [name, time, 1, 2 * time] for name in names for time in (1, 2)
    ]
    assert "<b>" not in result._repr_html_()
    assert "&lt;b&gt;" in result._repr_html_()
    assert "Zoë" in repr(result)
    assert "'=1+1" in (tmp_path / "results.csv").read_text(encoding="utf-8")


def test_a_dead_worker_costs_only_its_own_run(tmp_path):
    def fragile(x, folder):
        with (folder / str(x)).open("a") as file:
            file.write(".")
        if x == 4 or (x == 2 and (folder / "2").read_text() == "."):
            os.kill(os.getpid(), signal.SIGKILL)
        return x

    with pytest.warns(FailedRunsWarning, match="worker died"):
        result = netsim.sweep(fragile, {"x": range(7)}, fixed={"folder": tmp_path}, jobs=2)
    assert result.summary()["value"].tolist() == [0, 1, 2, 3, 5, 6]
    assert [len((tmp_path / str(x)).read_text()) for x in range(7)] == [1, 1, 2, 1, 3, 1, 1]


def test_a_sweep_that_never_worked_raises_and_can_be_mended_in_place(tmp_path):
    with pytest.raises(netsim.NetsimError, match="every run failed; at x = 1: ZeroDivisionError"):
        netsim.sweep(lambda x: x / 0, {"x": [1, 2]}, jobs=1, out=tmp_path)
    assert not (tmp_path / "results.csv").exists()
    mended = netsim.sweep(lambda x: x / 2, {"x": [1]}, jobs=1, out=tmp_path)
    assert mended.rows["value"].tolist() == [0.5]


def test_listed_points_need_not_form_a_grid():
    listed = points([{"a": 1, "b": [1, 2]}, {"a": np.int64(2), "b": max}], repeats=1)
    assert [point.labels for point in listed] == [{"a": 1, "b": "[1, 2]"}, {"a": 2, "b": "max"}]


@pytest.mark.parametrize(
    ("vary", "options", "message"),
    [
        ({"maen": [1], "spread": [1]}, {}, "did you mean 'mean'"),
        ({"mean": [1]}, {}, "missing a required argument: 'spread'"),
        ({"mean": 1}, {}, r"needs a list of values, such as \[1\]"),
        ({"mean": "12"}, {}, "needs a list"),
        ({"mean": []}, {}, "has no values"),
        ({"mean": [1, 1.0]}, {}, "comes twice"),
        ({"mean": range(10**12)}, {}, "the limit is 100,000"),
        ({"mean": range(999), "spread": range(999)}, {}, "998,001 runs"),
        ([1, 2], {}, "list of points"),
        (GRID, {"repeats": 0}, "repeats: should be"),
        (GRID, {"methods": ["sda"]}, "methods is for sweeps of a scenario"),
        (GRID, {"jobs": 0}, "jobs must be"),
        (GRID, {"seed": 1.5}, "seed: should be"),
        (GRID, {"fixed": {"mean": 1}}, "both varied and fixed"),
        (GRID | {"seed": [1, 2]}, {"repeats": 2}, "seed cannot be varied"),
        ({"mean": [1]}, {"fixed": {"spread": threading.Lock()}}, "cannot be sent to workers"),
    ],
)
def test_bad_requests_are_refused_before_anything_runs(tmp_path, vary, options, message):
    with pytest.raises(netsim.InputError, match=message):
        netsim.sweep(noisy, vary, out=tmp_path / "out", **options)
    assert not (tmp_path / "out").exists()


def test_repeats_need_a_seed_argument():
    with pytest.raises(netsim.InputError, match="argument called seed"):
        netsim.sweep(lambda x: x, {"x": [1]}, repeats=2)
