from functools import cache

import numpy as np
import pandas as pd
import pytest

import netsim
from netsim import InputError, SharingModel
from netsim.solvers.sharing import advise, solve


def model(detection, epochs=8, recipients=({"count": 2, "levels": 3},), **terms):
    terms = {"reward": 2, "leak_reward": -3, "false_alarm": 0.1} | terms
    return SharingModel(epochs=epochs, detection=detection, recipients=recipients, **terms)


def history(**outcomes):
    words = {"q": "quiet", "a": "alarm", "u": "untraced"}
    rows = [(name, words[each]) for name, own in outcomes.items() for each in own]
    return pd.DataFrame(rows, columns=["recipient", "outcome"]).rename_axis("epoch").reset_index()


def brute_force(rates, weights, epochs):
    """Two recipients of three levels, by plain recursion over a grid of detection rates."""
    leak = np.array([[0], [0.5], [1]])
    alarm = leak * rates + (1 - leak) * 0.1

    @cache
    def value(counts, left):
        options = [0]
        for at, (alarms, quiets) in enumerate(counts if left else ()):
            belief = weights * alarm**alarms * (1 - alarm) ** quiets
            belief /= belief.sum()
            chance, other = (belief * alarm).sum(), counts[1 - at]
            options.append(
                (belief * (2 - 5 * leak)).sum()
                + chance * value(((alarms + 1, quiets), other), left - 1)
                + (1 - chance) * value(((alarms, quiets + 1), other), left - 1)
            )
        return max(options)

    return value(((0, 0), (0, 0)), epochs)


GRID = (np.arange(2000) + 0.5) / 2000


@pytest.mark.parametrize(
    ("detection", "rates", "weights"),
    [
        ([0.3, 0.9], 0.3 + 0.6 * GRID, 1),
        ({"beta": [14, 3]}, GRID, GRID**13 * (1 - GRID) ** 2),
        ({"rates": [0, 0.9], "prior": [0.2, 0.8]}, np.array([0.1, 0.9]), np.array([0.2, 0.8])),
    ],
)
def test_the_value_is_that_of_brute_force(detection, rates, weights):
    best, uncertain = brute_force(rates, weights, 8), model(detection)
    assert best > 0.1
    assert solve(uncertain).value == pytest.approx(best, abs=1e-5)
    fast = solve(uncertain, "fast", effort=0.02)
    assert fast.value - 4 * fast.standard_error <= best <= fast.upper_bound + 1e-5


@pytest.mark.parametrize("block", [{"levels": 2}, {"beta": [1, 3], "change": 0.05}])
def test_advice_says_whether_the_decision_depends_on_the_rate(block):
    past, options = history(ann="qqq"), {"effort": 0.05}
    wary = {"epochs": 3, "leak_reward": -8, "recipients": [block]}
    wide, narrow = (advise(model(rates, **wary), past, **options) for rates in ([0, 1], [0.9, 1]))
    assert wide.depends
    assert wide.partners["depends"].all()
    assert wide.next_by_detection == {"lowest": [], "highest": ["ann"]}
    assert not narrow.depends


def test_least_detection_is_where_a_known_rate_turns_the_decision():
    past = history(ann="qqq", bo="aa")
    table = advise(model(0.9, leak_reward=-8), past).partners
    least = table["least_detection"][0]
    decisions = [
        advise(model(rate, leak_reward=-8), past).partners["decision"][0]
        for rate in (least, least - 0.1)
    ]
    assert decisions == ["keep", "stop"]
    assert np.isnan(table["least_detection"][1])
    assert not table["depends"].any()


def test_silence_does_not_clear_a_recipient_who_may_defeat_the_mark():
    doubt = model({"rates": [0, 0.9]}, recipients=[{"levels": 2}], false_alarm=0)
    row = advise(doubt, history(ann="q" * 20)).partners.iloc[0]
    assert (row["leak_rate"], row["high"]) == (pytest.approx(1 / 3), 1)


@pytest.mark.parametrize(
    ("detection", "message"),
    [
        ([0.9, 0.5], "detection: write the range lowest first"),
        ([50, 90], "detection: range"),
        ("most", "a range such as"),
        ([0.1, 0.2, 0.3], "a range such as"),
        ({"rates": [0, 1], "prior": [1]}, "prior has 1 entries"),
        ({"bta": [1, 1]}, "did you mean 'beta'"),
    ],
)
def test_bad_rates_say_what_to_write(detection, message):
    with pytest.raises(InputError, match=message):
        model(detection)


def run(detection, mallory, seed=1, delay=0.01, prior=None):
    names = [{"names": ["mallory", "bob"], "levels": 2, "prior": prior}]
    terms = model(detection, 20, names, false_alarm=0, broadcast=True)
    cast = {"mallory": mallory, "bob": netsim.Recipient(0)}
    sim = netsim.Simulation(netsim.ContinuousMix(mean_delay=delay), seed=seed)
    sim.add_traffic(netsim.Sharing(terms, solve(terms), period=1, recipients=cast))
    return sim.run(until=20)


def test_a_report_flags_a_recipient_who_defeats_the_mark(tmp_path):
    evaded = run(0.9, netsim.Recipient(1, detection=0))
    (row,) = netsim.Episode(evaded).missed.to_dict("records")
    assert (row["leaks"], row["caught"], row["expected"], row["flagged"]) == (20, 0, 18, True)
    assert row["p_value"] == pytest.approx(0.1**20)
    report = netsim.report(evaded)
    assert "sharing with mallory should stop" in report.headline
    mallory, bob = report.sections[0].table.rows
    assert mallory[1].startswith("stop")
    assert "%" not in mallory[4]
    assert "0% to 0%" not in bob[4]


def test_untraced_leaks_are_weighed_as_bayes_rule_weighs_them():
    priors = {"ann": [0.6, 0.3, 0.1], "bo": [0.8, 0.1, 0.1], "cy": [0.3, 0.3, 0.4]}
    people = [{"name": name, "levels": 3, "prior": prior} for name, prior in priors.items()]
    past = history(ann="uuuq", bo="uuua", cy="uuuu")
    past["document"] = ["x 1", *"yza", "x\xa01", *"yzb", "x  1", *"yzc"]
    leak = np.array(np.meshgrid(*[[0, 0.5, 1]] * 3, indexing="ij"))
    kept, missed = (1 - leak) * 0.9, leak * 0.3
    quiet = kept + missed
    joint = np.einsum("i,j,k->ijk", *priors.values()) * quiet[0] * (1 - quiet[1]) * missed[2]
    joint *= (quiet.prod(axis=0) - kept.prod(axis=0)) ** 3
    partners = advise(model(0.7, recipients=people), past).partners
    assert partners["leak_rate"].tolist() == pytest.approx(
        (leak * joint).sum((1, 2, 3)) / joint.sum()
    )
    assert partners["untraced"].tolist() == [3, 3, 4]


@pytest.mark.parametrize(("detection", "change"), [(0.9, 0), (1, 0), ([0.2, 0.9], 0), (1, 0.05)])
def test_one_whose_every_packet_leaks_untraced_is_stopped(detection, change):
    people = [{"count": 2, "levels": 2, "change": change}]
    past = history(ann="q" * 20, mallory="u" * 20)
    advice = advise(model(detection, 3, people), past, "fast", effort=0.01)
    assert (advice.next, advice.partners["decision"].tolist()) == (["ann"], ["keep", "stop"])
    assert advice.partners["leak_rate"][1] > 0.95


def test_an_episodes_advice_stops_those_who_held_its_untraced_leaks():
    episode = netsim.Episode(run(0.9, netsim.Recipient(1, detection=0)))
    assert episode.history()["outcome"].eq("untraced").sum() > 30
    assert episode.advice().partners["leak_rate"].tolist() == pytest.approx([0.5, 0.5], abs=0.01)


def test_a_report_does_not_recommend_a_leaker_whom_the_model_excuses():
    excused = run({"rates": [0, 0.9], "prior": [0.1, 0.9]}, netsim.Recipient(1, detection=0))
    assert "nobody should get the next packet" in netsim.report(excused).headline
    unseen = run(
        {"rates": [0, 0.9], "prior": [0.999, 0.001]}, netsim.Recipient(1), prior=[0.9, 0.1]
    )
    assert netsim.report(unseen).headline.endswith("mallory, who really leaked 20 of 20 packets.")
    honest = run(0.9, netsim.Recipient(0))
    assert "should go to mallory and bob" in netsim.report(honest).headline


def test_advice_that_rests_on_silence_says_so_in_every_form(cli, tmp_path):
    past, path = history(ann="q" * 20), tmp_path / "model.toml"
    advice = advise(model(0.9, recipients=[{"levels": 2}], leak_reward=-8), past)
    assert all("removes the mark" in text for text in (repr(advice), advice._repr_html_()))
    assert not advise(model(0.9), history(ann="aaa", bo="aaa")).caveat
    terms = "epochs=8\nreward=2\nleak_reward=-8\ndetection=0.9\nfalse_alarm=0.1\n"
    path.write_text(terms + "[[recipients]]\nlevels=2")
    past.to_csv(tmp_path / "alarms.csv", index=False)
    command = "policy", path, "--history", tmp_path / "alarms.csv"
    assert "Provided that" in cli(*command).out
    assert cli(*command, "--json").json()["caveat"] == advice.caveat


def test_slow_leaks_and_a_modelled_low_rate_are_not_flagged():
    for seed in range(5):
        late = netsim.Episode(run(1, netsim.Recipient(1, mean_delay=4), seed, delay=2))
        assert late.packets["leaked"].sum() > late.packets["alarm"].count()
        assert not late.missed["flagged"].any()
    allowed = netsim.Episode(
        run({"rates": [0, 0.9], "prior": [0.1, 0.9]}, netsim.Recipient(1, 0, None, 0))
    )
    assert allowed.missed[["caught", "flagged"]].to_numpy().tolist() == [[0, False]]
