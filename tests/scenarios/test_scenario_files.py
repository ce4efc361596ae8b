"""Scenario files, through Python and `netsim run`."""

import runpy
import shutil
import tomllib
from pathlib import Path

import networkx as nx
import pytest

import netsim
from netsim.base.plugins import MIX_KINDS

SCENARIOS = Path(__file__).parents[2] / "scenarios"
SIMULATIONS = [
    path
    for path in sorted(SCENARIOS.glob("*.toml"))
    if "traffic" in tomllib.loads(path.read_text())
]
POOL = """
seed = 1
duration = 100

[[traffic]]
name = "replies"
kind = "reply"
chance = 0.4
think = 1

[[traffic]]
kind = "poisson"
users = 10
rate = 0.2

[mix]
kind = "binomial-pool"
period = 1
alpha = 0.5
"""


@pytest.fixture
def pool(tmp_path):
    (tmp_path / "pool.toml").write_text(POOL)
    return tmp_path / "pool.toml"


@pytest.mark.parametrize("path", SIMULATIONS, ids=lambda path: path.name)
def test_every_example_runs_and_repeats_from_its_folder(cli, tmp_path, path):
    plugin = path.with_suffix(".py")
    plugins = ["--plugin", plugin] if plugin.exists() else []
    shorter = ["--set", "duration=30"] if "preset" in tomllib.loads(path.read_text()) else []
    assert cli("run", path, "--out", tmp_path, "--json", *plugins, *shorter).json()["users"] > 1
    run = netsim.load_run(tmp_path)
    assert netsim.Scenario(run.scenario).run().messages.equals(run.messages)


def test_the_scripted_example_finds_whom_alice_writes_to():
    estimate = runpy.run_path(SCENARIOS / "scripted.py")["estimate"]
    assert estimate.profiles.loc["alice"].idxmax() == "bob"


def test_a_scenario_equals_the_same_in_python(pool):
    sim = netsim.Simulation(netsim.BinomialPoolMix(period=1, alpha=0.5), seed=1)
    sim.add_traffic(netsim.Population(users=10, rate=0.2))
    for name in sim.users:
        sim.add_user(name, netsim.Reply(chance=0.4, think=1))
    assert netsim.load_scenario(pool).run().messages.equals(sim.run(until=100).messages)


def test_a_file_from_windows_reads_the_same(pool):
    expected = netsim.load_scenario(pool).run().messages
    pool.write_bytes(POOL.replace("\n", "\r\n").encode("utf-8-sig"))
    assert netsim.load_scenario(pool).run().messages.equals(expected)


def test_set_and_seed_reach_the_saved_run(cli, pool, tmp_path):
    changes = ["mix.kind=timed", "traffic.replies.chance=0", "traffic.2.users=4", "duration=2 min"]
    sets = [part for change in changes for part in ("--set", change)]
    assert cli("run", pool, "--out", tmp_path / "out", "--seed", 0, *sets).code == 0
    run = netsim.load_run(tmp_path / "out")
    assert (run.seed, run.until, len(run.users)) == (0, 120, 4)
    assert run.scenario["mix"] == {"kind": "timed", "period": 1}
    assert run.messages["reply_to"].count() == 0


def test_a_larger_share_of_users_takes_in_a_smaller(pool):
    def repliers(who):
        messages = netsim.load_scenario(pool, {"traffic.replies.who": who}).run().messages
        return set(messages.dropna(subset="reply_to")["sender"])

    assert len(repliers(0.3)) == 3
    assert repliers(0.3) < repliers(0.6)
    assert repliers(["user02"]) == {"user02"}


def test_a_run_with_no_seed_keeps_the_one_that_it_drew(pool):
    pool.write_text(POOL.replace("seed = 1", ""))
    first, second = (netsim.load_scenario(pool).run() for _ in range(2))
    assert not first.messages.equals(second.messages)
    assert netsim.load_scenario(pool).run(first.seed).messages.equals(first.messages)


def test_graphs_come_from_graphml_files(tmp_path):
    nx.write_graphml(nx.DiGraph([("a", "b")]), tmp_path / "g.graphml")
    nx.write_graphml(nx.DiGraph([("m", "n")]), tmp_path / "mixes.graphml")
    content = tomllib.loads(POOL) | {
        "traffic": {"kind": "poisson", "graph": "g.graphml", "rate": 1},
        "network": {"kind": "graph", "graph": "mixes.graphml"},
    }
    run = netsim.Scenario(content, tmp_path).run()
    assert run.rates.to_numpy().tolist() == [["a", "b", 1]]
    assert list(run.mixes) == ["m", "n"]


@pytest.mark.parametrize(
    ("change", "complaint"),
    [
        ("mix.alpah=1", "mix: unknown key 'alpah'; did you mean 'alpha'?"),
        ("mix.kind=treshold", "did you mean 'threshold'?"),
        ("mix.alpha=1.5", "mix.alpha: should be less than or equal to 1, not 1.5"),
        ("mix.period=true", "mix.period"),
        ("mix.period=nan", "mix.period"),
        ("duraton=5", "did you mean 'duration'?"),
        ("duration=3 fortnights", "duration: '3 fortnights' is not a duration"),
        ("traffic.replies.chance=2", "traffic.replies.chance: should be"),
        ("traffic.repplies.chance=1", "did you mean 'replies'?"),
        ("traffic.2.kind=poison", "did you mean 'poisson'?"),
        ("traffic.2.rate=-1", "traffic.2.rate: should be"),
        ("traffic.2.rhythm.dept=1", "traffic.2.rhythm: unknown key 'dept'"),
        ("traffic.2.rates=x.csv", "exactly one of users, rates and graph"),
        ("traffic.1.who=['usr01']", "did you mean 'user01'?"),
        ("traffic.1.who=alice", "traffic.replies.who: should be"),
        ("traffic.2={kind='replay', log='gone.txt'}", "traffic.2.log: there is no file"),
        ("traffic.2={kind='poisson', graph='pool.toml', rate=1}", "not a GraphML file"),
        ("network.layers=3", "network: unknown key 'layers'"),
        ("network.links={loss=1}", "network.links: each needs its two ends"),
        ("observer.miss=2", "observer.miss: should be"),
        ("observer.users=['usr01']", "did you mean 'user01'?"),
        ("dummies.senders=-1", "dummies.senders"),
        ("dummies.senders={usr01=1}", "did you mean 'user01'?"),
        ("mix=3", "mix: should be a table"),
        ("seed.x=3", "single value"),
        ("traffic.2.rate=1e9", "past the limit"),
        ("nonsense", "KEY=VALUE"),
    ],
)
def test_a_mistake_is_named_and_nothing_is_written(cli, pool, tmp_path, change, complaint):
    result = cli("run", pool, "--out", tmp_path / "out", "--set", change)
    assert result.code == 2
    assert complaint in result.err
    assert list(tmp_path.iterdir()) == [pool]


def test_a_taken_folder_is_refused_before_anything_runs(cli, pool, tmp_path):
    result = cli("run", pool, "--out", tmp_path, "--overwrite", "--set", "traffic.2.rate=1e9")
    assert result.code == 2
    assert "not a saved run" in result.err


def test_a_plugins_error_shows_its_own_line_and_no_other(cli, tmp_path):
    source = (SCENARIOS / "plugin.py").read_text().replace("< chance", "< chance / 0")
    (tmp_path / "faulty.py").write_text(source)
    shutil.copy(SCENARIOS / "plugin.toml", tmp_path)
    arguments = [tmp_path / "plugin.toml", "--plugin", tmp_path / "faulty.py"]
    result = cli("run", *arguments, "--out", tmp_path / "out")
    assert result.code == 2
    assert result.err.count("File ") == 1
    assert "chance / 0" in result.err
    assert "a behaviour of 'user0" in result.err
    result = cli("run", *arguments, "--out", tmp_path / "out", "--set", "traffic.2.chanse=1")
    assert "did you mean 'chance'?" in result.err


@pytest.mark.parametrize(
    ("source", "complaint"),
    [
        ("netsim.behaviour_kind('reply')(print)", "built-in kind"),
        ("netsim.behaviour_kind('poisson')(print)", "built-in kind"),
        ("netsim.mix_kind('Mine')(dict)", "subclass of netsim.Mix"),
        (
            "@netsim.mix_kind('Mine')\nclass M(netsim.RoundMix):\n"
            "  def __init__(self, period): self.period = period",
            "annotated fields",
        ),
    ],
)
def test_a_slip_in_a_plugin_is_explained(cli, pool, source, complaint):
    (plugin := pool.with_suffix(".py")).write_text(f"import netsim\n{source}")
    arguments = ["--plugin", plugin, "--set", "mix={kind='Mine', period=1}"]
    result = cli("run", pool, "--out", pool.with_name("out"), *arguments)
    assert result.code == 2
    assert complaint in result.err


def test_a_plugin_may_import_its_neighbours_and_postpone_its_hints(pool):
    pool.with_name("neighbour_of_plugin.py").write_text("NAME = 'zed'")
    pool.with_suffix(".py").write_text(
        "from __future__ import annotations\nimport netsim, neighbour_of_plugin\n"
        "@netsim.behaviour_kind('once')\ndef once(user: Unknown, at: int):\n"
        "  yield user.send_many([at], neighbour_of_plugin.NAME)"
    )
    netsim.load_plugins(str(pool.with_suffix(".py")))
    table = {"kind": "once", "who": ["ann"], "at": "3"}
    messages = netsim.load_scenario(pool, {"traffic": table}).run().messages
    assert messages[["receiver", "sent"]].to_numpy().tolist() == [["zed", 3]]


def test_setting_a_kind_ignores_letter_case_and_explains_one_that_is_no_mix(pool, monkeypatch):
    assert netsim.load_scenario(pool, {"mix.kind": "Timed"}).mix == netsim.TimedMix(period=1)
    monkeypatch.setitem(MIX_KINDS, "plain", dict)
    with pytest.raises(netsim.InputError, match="subclass of netsim"):
        netsim.load_scenario(pool, {"mix.kind": "plain"})
