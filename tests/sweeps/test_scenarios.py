import threading

import pandas as pd
import pytest

import netsim
from netsim.base.plugins import MIX_KINDS, TAP_KINDS
from netsim.experiments.sweeps.request import request_for

COMMAND = ("sweep", "sweep.toml", "--out", "out", "--plugin", "plugin.py")


def test_the_command_gives_the_rows_of_a_plain_loop_and_notices_changes(mail, plain_rows, cli):
    done = cli(*COMMAND, "--jobs", 2, "--json")
    assert (done.code, done.json()["rows"], done.json()["failed"]) == (1, 18, 6)
    assert "1 of 3 points cannot run" in done.err
    assert "4 x the attack 'guess' raised ValueError: too soon" in done.err
    rows = pd.read_csv("out/results.csv")
    assert rows.dropna(subset="mse")[list(plain_rows[0])].to_dict("records") == plain_rows
    assert rows.query("`mix.alpha` == 7")["failure"].str.contains("mix.alpha").tolist() == [1, 1]

    results = (mail / "out/results.csv").read_bytes()
    for name, old, new, blamed in [
        ("mail.csv", "u0,u1", "u0,u2", "mail.csv"),
        ("mail.toml", "u0", "u1", "mail.toml"),
        ("plugin.py", "301", "1", "plugin.py"),
        ("sweep.toml", "5 min", "6 min", "observe"),
        ("sweep.toml", "0.25", "0.3", "methods"),
        ("sweep.toml", "period = 5", "period = 6", "fixed"),
        ("sweep.toml", "[0.5,", "[0.6,", "vary"),
    ]:
        original = (mail / name).read_text()
        (mail / name).write_text(original.replace(old, new))
        refused = cli(*COMMAND, "--jobs", 1)
        assert (refused.code, f"(changed: {blamed})" in refused.err) == (2, True)
        (mail / name).write_text(original)
    assert "(changed: seed)" in cli(*COMMAND, "--jobs", 1, "--set", "seed=9").err
    assert "least-squares" in cli(*COMMAND, "--jobs", 1).out
    assert (mail / "out/results.csv").read_bytes() == results


def test_kinds_made_in_memory_and_whole_tables_can_be_swept(mail, monkeypatch):
    def mix_with(default):
        unpicklable = threading.Lock()  # noqa: F841

        class Steady(netsim.DelayMix):
            delay: float = default

            def departures(self, arrivals, random):
                return arrivals + self.delay

        def late(tap):
            while True:
                tap.forward((yield tap.receive()), after=1)

        monkeypatch.setitem(MIX_KINDS, "steady", Steady)
        monkeypatch.setitem(TAP_KINDS, "late", late)

    def sweep():
        vary = {"dummies": {"none": {}, "some": {"senders": 1}}, "seed": [3]}
        fixed = {"mix.kind": "steady", "duration": 100, "taps": [{"kind": "late"}]}
        return netsim.sweep("mail.toml", vary, fixed=fixed, methods=[], jobs=1, out="out").rows

    netsim.load_plugins(["plugin.py"])
    mix_with(2.5)
    rows = sweep()
    assert rows[["dummies", "seed"]].to_numpy().tolist() == [["none", 3], ["some", 3]]
    assert rows["latency_mean"].tolist() == pytest.approx([3.5, 3.5])
    assert rows["dummies_sent"].tolist() == [0, pytest.approx(400, abs=80)]
    mix_with(3.5)
    with pytest.raises(netsim.InputError, match="changed: kinds"):
        sweep()


def test_listed_points_and_nested_keys_are_read(tmp_path):
    (file := tmp_path / "sweep.toml").write_text(
        'scenario = "a.toml"\nmethods = "sda"\nobserve = "1 h"\n[fixed]\nduration = 5\n'
        '[[vary]]\nmix = {kind = "timed", period = 2}\n[[vary]]\n"mix.alpha" = 1\n'
    )
    with request_for(file, {"repeats": 4, "fixed": {"observer.miss": 0.5}}) as request:
        assert [point.values for point in request.points] == [
            {"mix.kind": "timed", "mix.period": 2},
            {"mix.alpha": 1},
        ]
        assert request.fixed == {"duration": 5, "observer.miss": 0.5}
        assert (request.target, request.repeats) == (tmp_path / "a.toml", 4)
        assert (request.methods, request.observe) == (["sda"], [3600])


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("repeats", "repeets", "did you mean 'repeats'"),
        ("repeats = 2", "repeats = 0", "repeats: should be"),
        ("repeats = 2", "repeats = 50_000", "the limit is 100,000"),
        ('scenario = "mail.toml"', "", "name the scenario"),
        ("mail.toml", "male.toml", "male.toml: No such file"),
        ("mail.toml", "sweep.toml", "this is a sweep"),
        ('"mix.alpha"', '"mix.alfa"', "did you mean 'alpha'"),
        ('"mix.alpha"', '"mix.period"', "both varied and fixed"),
        ("[0.5, 7, 1]", "0.5", "needs a list of values"),
        ("[0.5, 7, 1]", "[1]\nmix.alpha = [1]", "given twice"),
        ("[0.5, 7, 1]", "[1]\nrepeats = 3", "move it above the first table"),
        ("least-squares", "least-square", "did you mean 'least-squares'"),
        ("share =", "shar =", "did you mean 'share'"),
        ('method = "guess", ', "", "each is a name"),
        ("5 min", "soon", "not a duration"),
        ("mix.period = 5", "duration = 60", "past the end of the run"),
    ],
)
def test_a_bad_sweep_file_is_named_and_nothing_is_written(mail, cli, old, new, message):
    file = mail / "sweep.toml"
    file.write_text(file.read_text().replace(old, new))
    refused = cli(*COMMAND, "--jobs", 1)
    assert refused.code == 2
    assert "netsim: sweep.toml: " in refused.err
    assert message in refused.err
    assert not (mail / "out").exists()


def test_a_scenario_is_not_taken_for_a_sweep_file(mail, cli):
    assert "this is a scenario" in cli("sweep", "mail.toml", "--out", "out").err


def test_a_file_among_the_options_of_a_method_is_an_input(mail, monkeypatch):
    (mail / "plugin.py").write_text(
        (mail / "plugin.py")
        .read_text()
        .replace("share: float):", "file: str):")
        .replace("), share)", "), float(open(file).read()))")
    )
    (mail / "share.txt").write_text("0.25")
    (mail / "elsewhere").mkdir()
    monkeypatch.chdir(mail / "elsewhere")
    settings = {"methods": [{"method": "guess", "file": "share.txt"}], "observe": [100]}
    settings |= {"plugins": ["../plugin.py"], "out": "out", "jobs": 1}
    with pytest.warns(UserWarning, match="too soon"):
        result = netsim.sweep("../mail.toml", **settings)
    assert result.rows["mse"].notna().tolist() == [False, True]
    assert result.measures.index("mse") < result.measures.index("latency_mean")
    (mail / "share.txt").write_text("0.5")
    with pytest.raises(netsim.InputError, match=r"changed: share\.txt"):
        netsim.sweep("../mail.toml", **settings)
