import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot
from matplotlib.colors import to_hex
from matplotlib.figure import Figure

import netsim
from netsim import metrics, plots
from netsim.plots import style

RATES = {"ann": {"cy": 3, "di": 1}, "bob": {"di": 1}, "eve": {"cy": 1, "di": 1}}
GUESS = {"ann": {"cy": 0.6, "di": 0.4}, "bob": {"cy": 1, "di": 0}, "eve": {"cy": 0.4, "di": 0.6}}


@pytest.fixture(scope="module")
def run():
    sim = netsim.Simulation(netsim.TimedMix(period=10), seed=1)
    for name, rates in RATES.items():
        sim.add_user(name, netsim.Poisson(rates))
    return sim.run(until=1000)


@pytest.fixture
def estimate(run):
    profiles = pd.DataFrame(GUESS).T
    return netsim.Estimate.of(run.observed, profiles, linked=profiles > 0.5)


@pytest.fixture
def ax():
    return Figure().add_subplot()


def test_exposure_by_hand(run, estimate):
    table = metrics.exposure(estimate, run)
    assert table.index.tolist() == ["eve", "ann", "bob"]
    assert table["exposure"].tolist() == pytest.approx([1 - 0.02 / 0.5, 1 - 0.045 / 0.625, -1])
    assert table["is_right"].tolist() == [True, True, False]  # eve has two main contacts
    assert table["blind_is_right"].tolist() == [True, True, False]
    assert table["true"].tolist() == [0.5, 0.75, 0]


def test_a_profile_has_true_then_recovered_bars(run, estimate, ax):
    assert plots.profile(estimate, "ann", run, ax) is ax
    assert [bar.get_width() for bar in ax.patches] == [0.75, 0.25, 0.6, 0.4]
    with pytest.raises(netsim.InputError, match="did you mean 'ann'"):
        plots.profile(estimate, "anne")


def test_the_graph_tells_found_from_false_and_missed(run, estimate, ax):
    plots.social_graph(estimate, run, ax)
    colours = [to_hex(chord.get_edgecolor()) for chord in ax.patches]
    assert [colours.count(c) for c in (style.TRUTH, style.ATTACK, style.BLIND)] == [2, 1, 3]


def test_latency_of_a_timed_mix_is_a_straight_line_on_a_new_figure(run):
    ax = plots.latency(run)
    seconds, shares = ax.lines[0].get_data()
    pyplot.close(ax.figure)
    assert shares == pytest.approx(seconds / 10, abs=0.02)


def test_the_tradeoff_takes_the_strongest_attack_and_joins_the_best_points(ax):
    def costs(design):
        cost, error = {"a": (1, 1), "b": (2, 5), "c": (3, 4), "d": (4, 6)}[design]
        return [
            {"method": "weak", "cost": cost, "mse": 9},
            {"method": "strong", "cost": cost, "mse": error},
        ]

    result = netsim.sweep(costs, {"design": list("abcd")}, jobs=1)
    plots.tradeoff(result, "cost", ax=ax)
    assert ax.lines[0].get_xydata().tolist() == [[1, 1], [2, 5], [4, 6]]


def test_a_sweep_of_many_lines_draws_eight_and_says_so(ax):
    result = netsim.sweep(lambda x, k: {"y": k * x}, {"x": [1, 2], "k": np.arange(20)}, jobs=1)
    plots.sweep(result, "y", ax=ax)
    assert ax.get_legend().get_title().get_text() == "k (8 of 20)"
    ax.clear()
    assert plots.sweep(result, "y", ax=ax, only={"k": 7}).lines[0].get_ydata().tolist() == [7, 14]
