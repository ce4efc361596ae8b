import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sharing_models import model_of

from netsim import InputError
from netsim.solvers.sharing import advise, draw_tree, solve


def history(**outcomes):
    words = {"a": "alarm", "q": "quiet", "p": "pending"}
    rows = [(name, words[letter]) for name, letters in outcomes.items() for letter in letters]
    return pd.DataFrame(rows, columns=["recipient", "outcome"]).rename_axis("time").reset_index()


def test_advice_continues_the_optimal_policy():
    model = model_of(9, {"name": "D", "levels": 2}, {"name": "F", "beta": [1, 2]}, leak_reward=-2)
    for row in solve(model).table(4).to_numpy():
        past = pd.DataFrame(row[:-1].reshape(3, 2), columns=["recipient", "outcome"])
        advice = advise(model.replace(epochs=6), past[past["outcome"] != "-"])
        assert (advice.next or ["-"]) == [row[-1]]


def test_a_beta_interval_is_the_conjugate_one():
    model = model_of(5, {"beta": [1, 2]}, detection=1, false_alarm=0)
    row = advise(model, history(ann="a" * 3 + "q" * 20 + "pp"), coverage=0.9).partners.iloc[0]
    assert row[["alarms", "quiet", "pending"]].tolist() == [3, 20, 2]
    assert row["leak_rate"] == pytest.approx(4 / 26)
    assert row[["low", "high"]].tolist() == pytest.approx(stats.beta(4, 22).interval(0.9), abs=2e-3)


def test_that_many_alarms_and_no_fewer_end_the_sharing():
    model = model_of(30, {"levels": 11})
    needed = int(advise(model, history(ann="q" * 25)).partners["alarms_to_stop"][0])
    decisions = [
        advise(model.replace(epochs=30 - more), history(ann="q" * 25 + "a" * more)).next
        for more in range(needed + 1)
    ]
    assert needed > 3
    assert decisions == [["ann"]] * needed + [[]]


def test_a_harmless_partner_is_never_stopped():
    advice = advise(model_of(5, {"levels": 2}, leak_reward=1), history(ann="aaa"))
    assert advice.partners["alarms_to_stop"].tolist() == [np.inf]


def test_thirty_partners_take_their_names_from_the_table():
    past = history(**{f"p{number}": "aaaq" for number in range(27)}, good="q" * 12)
    advice = advise(model_of(20, {"count": 30, "levels": 11}), past)
    kept = advice.partners.query("decision == 'keep'")["recipient"].tolist()
    assert (advice.next, kept) == (["good"], ["good", "recipient-29", "recipient-30"])


def test_a_notebook_shows_names_as_text():
    page = advise(model_of(9, {"levels": 2}), history(**{"<b>": "qq"}))._repr_html_()
    assert (page.count("&lt;b&gt;"), page.count("<b>")) == (2, 0)


def test_a_members_alarms_count_against_its_group():
    group = {"name": "lab", "members": ["ann", "bo"], "levels": 3}
    partners = advise(model_of(10, group), history(ann="a", bo="aq", lab="q")).partners
    assert partners[["recipient", "alarms", "quiet"]].to_numpy().tolist() == [["lab", 2, 2]]


def test_old_alarms_fade_when_recipients_change():
    model = model_of(4, {"count": 2, "levels": 2, "change": 0.1}, period="1 day")
    past = history(new="a", old="a").assign(time=["2024-03-21", "2024-03-01"])
    rates = advise(model, past, effort=0.1).partners["leak_rate"].tolist()
    assert rates == pytest.approx([0.5 + 0.375 * 0.9, 0.5 + 0.375 * 0.9**21])
    with pytest.raises(InputError, match="period"):
        advise(model.replace(period=None), past)


@pytest.mark.parametrize(
    ("heading", "times", "dayfirst"),
    [
        ("time", ["2024-02-03 08:59", "2024-02-01 09:00"], None),
        ("time", ["03/02/2024", "01/02/2024"], True),
        ("time", ["02/03/2024", "02/01/2024"], False),
        ("time (days)", [3, 1], None),
        ("epoch", [3, 1], None),
    ],
)
def test_packets_two_days_apart_are_two_epochs_apart(heading, times, dayfirst):
    model = model_of(2, {"count": 2, "levels": 2, "change": 0.1}, period="1 day")
    past = history(new="a", old="a").assign(time=times).rename(columns={"time": heading})
    rates = advise(model, past, dayfirst=dayfirst, effort=0.1).partners["leak_rate"].tolist()
    assert rates == pytest.approx([0.5 + 0.375 * 0.9, 0.5 + 0.375 * 0.9**3])


def test_day_numbers_are_not_taken_for_seconds():
    model = model_of(2, {"levels": 2, "change": 0.1}, period="1 day")
    with pytest.raises(InputError, match="epochs or seconds"):
        advise(model, history(ann="aq").assign(time=[1, 200]))


@pytest.mark.parametrize(
    ("recipients", "past", "message"),
    [
        ([{"name": "ann"}], {"anne": "q"}, "row 1: unknown recipient 'anne'; did you mean 'ann'"),
        ([{"count": 3}], {"ann": "q", "Ann": "q"}, "row 2: 'Ann' differs from 'ann' only in"),
        ([{"count": 1}], {"ann": "q", "bo": "q", "cy": "q"}, "raise its count by 2"),
        ([{}, {"reward": 3}], {"ann": "q"}, "cannot tell which"),
        ([{"detection": 1, "false_alarm": 0}], {"ann": "qa"}, "cannot have 1 alarms and 1 quiet"),
    ],
)
def test_a_history_that_does_not_fit_the_model(recipients, past, message):
    with pytest.raises(InputError, match=message):
        advise(model_of(5, *({"levels": 2} | each for each in recipients)), history(**past))


def test_a_broadcast_tree_says_whose_alarm_it_was():
    model = model_of(2, {"names": ["a", "b"], "levels": 2, "prior": [0.8, 0.2]}, broadcast=True)
    texts = [text.get_text() for text in draw_tree(solve(model)).texts]
    assert texts[:6] == ["a, b", "all quiet", "a", "alarm: b", "b", "alarm: a"]
