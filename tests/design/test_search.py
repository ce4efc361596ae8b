"""The search, on costs and times whose optimum is known in closed form."""

import numpy as np
import pandas as pd
import pytest

from netsim import InputError
from netsim.experiments.design.request import Requirement
from netsim.experiments.design.search import DesignSearch, holds
from netsim.experiments.design.space import Space

NEED = Requirement(safe_for=1000, latency_p95=2)
RANGES = {"delay": [0.01, 5.5], "cover": [0.1, 200]}


def solve(search, seed, scale=10, longest=np.inf):
    """Time is `scale` x delay x cover squared, so that by default the least cover is 10."""
    rng = np.random.default_rng(seed)

    def run(points):
        return [row(**point) for point in points]

    def row(delay, cover, kind="good"):
        if kind == "broken":
            return {"failure": "no such kind"}
        time = scale * delay * cover**2 * rng.lognormal(0, 0.2) / (4 if kind == "poor" else 1)
        figures = {"overhead": cover, "latency_p95": 2 * delay, "exposed": 0, "watched": 1000}
        figures["basis"] = "at least" if time > longest else "measured"
        time = min(time, longest)
        return figures | {"loss": 0, "time_to_exposure": time, "time_low": 0, "failure": None}

    searching = DesignSearch(Space(search, lambda _: None), NEED, run, seed)
    searching.explore(8 + 6 * len(search), 2)
    return searching.confirm()


@pytest.mark.parametrize("seed", range(2))
def test_the_answer_is_feasible_and_nearly_the_cheapest(seed):
    answer = solve(RANGES | {"kind": ["poor", "broken", "good"]} if seed else RANGES, seed)
    delay, cover = answer.values["delay"], answer.values["cover"]
    assert answer.holds
    assert delay <= 1
    assert 10 * delay * cover**2 >= 1000
    assert cover <= 12.5


def test_times_that_are_only_bounds_do_not_drive_the_search_away():
    answer = solve(RANGES, 2, longest=1010)
    assert answer.holds
    assert 9 < answer.values["cover"] <= 15


def test_ranges_that_are_not_enough_give_the_nearest_miss():
    answer = solve(RANGES, 0, scale=0.001)
    assert not answer.holds
    assert answer.values["cover"] > 150


@pytest.mark.parametrize(
    ("change", "verdict"),
    [
        ({}, True),
        ({"time_to_exposure": [500, 3000, 900, 2000, 700, 1100]}, False),  # could be luck
        ({"watched": 10}, False),  # extrapolated, so only `time_low` counts
        ({"exposed": 0.2}, False),
        ({"loss": 0.5}, False),
        ({"latency_p95": np.nan}, False),
    ],
)
def test_what_counts_as_confirmed(change, verdict):
    row = {"overhead": 1, "latency_p95": 1, "exposed": 0.05, "watched": 1000, "failure": None}
    runs = pd.DataFrame(
        row | {"loss": 0, "time_to_exposure": 2000, "time_low": 100} | change, range(6)
    )
    assert holds(runs, NEED) is verdict


def test_ranges_counts_and_choices():
    def check(values):
        if values["count"] % 1:
            raise InputError("should be whole")

    given = {"count": [2, 50], "rate": [0, 5], "delay": ["10 ms", "1 min"], "kind": ["a", "b"]}
    space = Space(given | {"few": {"choices": [1, 9]}}, check)
    assert list(space.values(np.zeros(5)).values()) == [2, 0, 0.01, "a", 1]
    assert list(space.values(np.ones(5)).values()) == [50, 5, 60, "b", 9]
    assert list(space.values(np.full(5, 0.4)).values()) == [7, 0.267, 0.325, "a", 1]
