"""The paper's tables and figures, and values computed by other programs."""

import pandas as pd
import pytest
from sharing_models import model_of

from netsim import InputError
from netsim.solvers.sharing import best_tampering, solve

DETERMINISTIC, FUZZY = {"name": "D", "levels": 2}, {"name": "F", "levels": 4}
TABLES = {
    "I": ([DETERMINISTIC], "DqDqDqD DqDqDaD DqDaDqD DqDaDa- Da-----", 2.8145, 8.142195),
    "II": ([FUZZY], "FqFqFqF FqFqFaF FqFaFqF FqFaFa- FaFqFqF FaFqFa- FaFa---", 2.2230, 6.136709),
    "III": (
        [DETERMINISTIC, FUZZY],
        "DqDqDqD DqDqDaD DqDaFqF DqDaFa- DaFqFqF DaFqFaF DaFa---",
        3.5775,
        10.700537,
    ),
}


@pytest.mark.parametrize(("recipients", "rows", "at_4", "at_10"), TABLES.values(), ids=TABLES)
def test_tables_1_to_3(recipients, rows, at_4, at_10):
    policy = solve(model_of(4, *recipients, leak_reward=-1))
    assert ["".join(cell[0] for cell in row) for row in policy.table().to_numpy()] == rows.split()
    assert policy.value == pytest.approx(at_4, abs=5e-5)
    assert solve(model_of(10, *recipients, leak_reward=-1)).value == pytest.approx(at_10, abs=5e-7)


def test_table_4():
    best = [best_tampering(model_of(n, DETERMINISTIC, false_alarm=0)).best for n in range(1, 11)]
    assert best[:2] == [None, None]
    assert [row["detection"] for row in best[2:]] == [0.7, 0.5, 0.4, 0.3, 0.3, 0.3, 0.2, 0.2]


@pytest.mark.parametrize(
    ("leak_reward", "detection", "honest", "value"),
    [
        (0, 0.3, 0.5, 10),
        (-2, 1, 0.5, 9),
        (-2, 0.5, 0.5, 8.0020),
        (-4, 1, 0.5, 8),
        (-4, 0.5, 0.5, 6.0039),
        (-6, 1, 0.5, 7),
        (-6, 0.5, 0.5, 4.0059),
        (-4, 0.8, 0.3, 2.5),
        (-6, 0.8, 0.3, 0.75),
        (-4, 0.8, 0.2, 0),
        (-6, 0.8, 0.2, 0),
    ],
)
def test_figures_4_and_5(leak_reward, detection, honest, value):
    recipient = {"levels": 2, "prior": [honest, 1 - honest]}
    model = model_of(10, recipient, leak_reward=leak_reward, detection=detection, false_alarm=0)
    assert solve(model).value == pytest.approx(value, abs=5e-5)


@pytest.mark.parametrize(
    ("count", "levels", "epochs", "value"),
    [
        (2, 3, 10, "3.175015942"),
        (3, 3, 10, "3.545875"),
        (5, 3, 10, "3.661331038"),
        (7, 6, 16, "4.310841123"),
        (10, 11, 20, "4.633621535"),
    ],
)
def test_several_recipients(count, levels, epochs, value):
    policy = solve(model_of(epochs, {"count": count, "levels": levels}))
    assert policy.exact
    assert f"{policy.value:.{len(value) - 2}f}" == value


def test_lost_quality_makes_a_recipient_tamper_less():
    model = model_of(10, DETERMINISTIC, false_alarm=0)
    curve = pd.DataFrame({"detection": [1, 0.5, 0.2, 0], "quality": [1, 0.8, 0.3, 0.9]})
    choice = best_tampering(model, curve, gain=3)
    # The sender stops at the first alarm, so the number of leaks is geometric, cut off at 10.
    leaks = [1, (1 - 0.5**10) / 0.5, (1 - 0.8**10) / 0.2, 0]
    assert choice.options["payoff"].tolist() == pytest.approx(
        (3 * curve["quality"] * leaks).tolist()
    )
    assert choice.best["detection"] == 0.5


def test_tampering_needs_one_steady_recipient():
    with pytest.raises(InputError, match="without rivals"):
        best_tampering(model_of(5, DETERMINISTIC, FUZZY))
    with pytest.raises(InputError, match="say which"):
        best_tampering(model_of(5, DETERMINISTIC, FUZZY, broadcast=True))
    with pytest.raises(InputError, match="steady"):
        best_tampering(model_of(5, {"levels": 2, "change": 0.1}))
