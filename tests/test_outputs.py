"""One rule for every output: it replaces netsim's own of that kind, unedited, or on --overwrite."""

from pathlib import Path

import pytest
from sharing_models import TOML

import netsim

SCENARIO = """duration = 3000
seed = 1
mix = {kind = "timed", period = 10}
traffic = [{kind = "poisson", users = 5, rate = 0.05, contacts = 2}]
"""
ATTACK = ("attack", "run", "--method", "least-squares")
DUMMIES = ("dummies", "scenario.toml", "--budget", 1, "--no-check")
POLICY = ("policy", "model.toml", "--horizon", 2)
LOG = "time,sender,receiver\n1,ann,bo\n"


@pytest.fixture
def inputs(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("scenario.toml").write_text(SCENARIO)
    Path("model.toml").write_text(TOML + "[[recipients]]\nlevels = 2\n")
    Path("alarms.csv").write_text("time,recipient,outcome\n1,ann,quiet\n")
    Path("curve.csv").write_text("quality,detection\n1,0.9\n")
    assert cli("run", "scenario.toml", "--out", "run").code == 0


@pytest.mark.parametrize(
    ("command", "name", "own"),
    [
        ((*ATTACK, "--out"), "out.csv", LOG),
        ((*ATTACK, "--graph"), "out.graphml", "<graphml/>"),
        ((*DUMMIES, "--out"), "out.csv", "side,user,rate\nsender,ann,1\n"),
        ((*DUMMIES, "--exposure"), "out.csv", LOG),
        ((*POLICY, "--out"), "out.csv", LOG),
        ((*POLICY, "--history", "alarms.csv", "--out"), "out.csv", LOG),
        ((*POLICY, "--tampering", "curve.csv", "--out"), "out.csv", "quality,detection\n1,1\n"),
        ((*POLICY, "--export"), "out.pomdp", "discount: 1.0\nvalues: reward\n"),
        ((*POLICY, "--tree"), "out.png", "a photograph"),
        ((*POLICY, "--tree"), "out.svg", "<svg/>"),
        ((*POLICY, "--tree"), "out.pdf", "%PDF-1.4"),
    ],
)
def test_only_an_earlier_output_is_replaced_unasked(cli, inputs, command, name, own):
    Path(name).write_text(own)
    refused = cli(*command, name)
    assert (refused.code, Path(name).read_text()) == (2, own)
    assert "--overwrite" in refused.err
    assert cli(*command, name, "--overwrite").code == 0
    assert Path(name).read_bytes() != own.encode()
    assert cli(*command, name).code == 0
    Path(name).write_bytes(edited := Path(name).read_bytes() + b"# my note\n")
    assert (cli(*command, name).code, Path(name).read_bytes()) == (2, edited)


def test_one_kind_of_output_does_not_replace_another(cli, inputs):
    assert cli(*DUMMIES, "--out", "out.csv").code == 0
    assert "is not an estimate" in cli(*ATTACK, "--out", "out.csv").err


def test_a_moved_folder_still_knows_its_outputs_and_keeps_an_edited_report(cli, inputs):
    netsim.Report("a run", "Found", "").save("run/report.html")
    page = Path("run").rename("moved") / "report.html"
    netsim.Report("a run", "Found more", "").save(page)
    page.write_text(edited := page.read_text().replace("more", "less"))
    assert cli("run", "scenario.toml", "--out", "moved", "--overwrite").code == 0
    assert page.read_text() == edited
