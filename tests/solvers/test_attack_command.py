"""Estimates, scores, plug-ins and `netsim attack`."""

import tracemalloc
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.sparse import csr_array

import netsim
from netsim.solvers import methods
from netsim.trace.sightings import Sightings
from netsim.trace.system import Flushes, Rounds

PLUGIN = Path(__file__).parents[2] / "scenarios" / "own_attack.py"
PROFILES = {"<b>": {"NA": 0.75, "007": 0.25}, "=1+1": {"Zoë": 1.0}}
SQUARES = "--method", "least-squares"


@pytest.fixture(autouse=True)
def _forget_plugins():
    yield
    for name in "follows", "mine":
        methods.METHODS.pop(name, None)


@pytest.fixture(scope="module")
def run():
    simulation = netsim.Simulation(netsim.TimedMix(period=1), seed=1)
    for name, rates in PROFILES.items():
        simulation.add_user(name, netsim.Poisson(rates))
    return simulation.run(until=3_000)


@pytest.fixture(scope="module")
def folder(run, tmp_path_factory):
    run.save(path := tmp_path_factory.mktemp("attack") / "run")
    return path


def test_a_score_is_its_definition():
    def script(user):
        yield user.send_many([1, 2, 3, 4], ["cy", "cy", "cy", "di"])

    observer = netsim.Observer(users=["ann", "bob", "cy", "di"])
    simulation = netsim.Simulation(netsim.TimedMix(period=1), seed=1, observer=observer)
    simulation.add_user("ann", script)
    simulation.add_user("bob", netsim.Poisson({"cy": 1, "ed": 3}))
    simulation.add_user("unseen", netsim.Poisson({"di": 1}))
    run = simulation.run(until=50)
    guess = np.array([[0.5, 0.5], [1.0, 0.0]])
    score = netsim.Estimate.of(run.observed, guess, linked=guess > 0.6).score(run)

    truth = np.array([[0.75, 0.25, 0], [0.25, 0, 0.75], [0, 1, 0]])
    blind = np.r_[run.observed.deliveries["user"].value_counts(normalize=True, sort=False), 0]
    errors = ((np.vstack([np.c_[guess, [0, 0]], blind]) - truth) ** 2).mean(axis=1)
    sent = run.messages["sender"].value_counts()[["ann", "bob", "unseen"]]
    assert (score.truth, score.senders, score.receivers, score.unsure) == ("mixed", 3, 3, 1)
    assert score.mse == pytest.approx(errors.mean())
    assert score.weighted_mse == pytest.approx(np.average(errors, weights=sent))
    assert score.blind_mse == pytest.approx(((blind - truth) ** 2).mean())
    assert score.misclassified == pytest.approx(4 / 9)
    assert score.blind_misclassified == pytest.approx(4 / 9)


def test_results_display_as_text_in_a_notebook(run):
    estimate = netsim.attack(run.observed, "least-squares")
    assert "&lt;b&gt;" in estimate._repr_html_()
    assert "<b>" not in estimate._repr_html_()
    assert "blind guess" in estimate.score(run)._repr_html_()
    assert "configured profiles" in str(estimate.score(run))


def test_the_csv_and_the_json(folder, cli, tmp_path):
    result = cli("attack", folder, *SQUARES, "--out", tmp_path / "pairs.csv", "--json").json()
    assert (result["senders"], result["receivers"]) == (2, 3)
    assert result["score"]["mse"] < result["score"]["blind_mse"] / 100
    pairs = pd.read_csv(tmp_path / "pairs.csv", dtype={"receiver": str}, keep_default_na=False)
    assert pairs.columns[:5].tolist() == ["sender", "receiver", "probability", "evidence", "linked"]
    assert pairs["linked"].sum() == result["linked"]
    found = pairs.query("linked and evidence > 5").set_index("receiver")["probability"].to_dict()
    assert found == pytest.approx({"NA": 0.75, "007": 0.25, "Zoë": 1}, abs=0.03)


def test_the_observed_folder_is_enough(folder, cli):
    alone, whole = (cli("attack", path, *SQUARES) for path in (folder / "observed", folder))
    assert "=1+1" in alone.out
    assert "blind guess" not in alone.out
    assert alone.out in whole.out
    assert whole.out.startswith("An observer")
    assert "blind guess" in whole.out


def test_without_the_truth_no_links_do_not_read_as_safety(cli, tmp_path):
    simulation = netsim.Simulation(netsim.TimedMix(period=100), seed=1)
    simulation.add_traffic(netsim.Population(users=20, rate=0.1, contacts=10))
    simulation.run(until=1_000).observed.save(tmp_path / "seen")
    out = cli("attack", tmp_path / "seen").out
    assert " 0 linked pairs" in out
    assert "does not show that the system is safe" in out


def test_a_time_range_and_options(folder, cli):
    command = "attack", folder, *SQUARES, "--start", "10", "--until", "1 min", "--json"
    assert cli(*command).json()["diagnostics"]["rounds"] == 49
    assert cli(*command, "--set", "max-error=0.001").json()["unsure"] == list(PROFILES)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--method", "least-square"], "did you mean 'least-squares'"),
        ([*SQUARES, "--set", "max_eror=1"], "did you mean 'max_error'"),
        ([*SQUARES, "--set", "max_error=-1"], "max_error: should be greater than 0"),
        ([*SQUARES, "--set", "progress=1"], "progress is not one"),
        (["--method", "sda", "--set", "x=1"], "takes no options"),
        (["--start", "2 days"], "nothing lies between"),
        (["--until", "soon"], "not a duration"),
        ([*SQUARES, "--until", "0.001"], "holds no sends"),
        (["--out", "run.json"], "end the name in .csv"),
        (["--out", "truth"], "is a folder; name a file"),
    ],
)
def test_bad_requests(folder, cli, monkeypatch, arguments, message):
    monkeypatch.chdir(folder)
    result = cli("attack", ".", *arguments)
    assert result.code == 2
    assert message in result.err


def test_a_plug_in_is_run_and_scored_like_the_rest(folder, cli):
    command = "attack", folder, "--plugin", PLUGIN, "--method", "follows", "--json"
    result = cli(*command, "--set", "within=1").json()
    assert result["method"] == "follows"
    assert result["score"]["mse"] < result["score"]["blind_mse"] / 20
    assert "within: should be a valid number" in cli(*command, "--set", "within=soon").err


def test_a_plug_in_that_goes_wrong_is_named(run):
    with pytest.raises(netsim.InputError, match="built-in"):
        netsim.attack_method("sda")(lambda observed: None)
    for answer, message in [
        (None, "2 senders by 3 receivers"),
        (pd.DataFrame({"NA": {"eve": 1}}), "'eve', who was not observed"),
        (pd.DataFrame(1, ["<b>", "<b>"], ["NA"]), "'<b>' twice"),
        (np.full((2, 3), "yes"), "a number in each cell"),
    ]:
        netsim.attack_method("mine")(lambda observed, answer=answer: answer)
        with pytest.raises(netsim.InputError, match=message):
            netsim.attack(run.observed, "mine")
    netsim.attack_method("mine")(lambda observed: 1 / 0)
    with pytest.raises(netsim.NetsimError, match="'mine' raised ZeroDivisionError"):
        netsim.attack(run.observed, "mine")
    netsim.attack_method("mine", refuses=lambda observed: 1 / 0)(lambda observed: None)
    with pytest.raises(netsim.NetsimError, match="'mine' raised ZeroDivisionError"):
        netsim.attack(run.observed, "mine")
    with pytest.raises(netsim.InputError, match="give the attack a name"):
        netsim.attack_method(lambda observed: None)


def test_tables_are_taken_as_pandas_and_scipy_make_them(run):
    shares = [[0.25, 0.75, 0], [0, 0, 1]]
    pivot = pd.DataFrame(PROFILES).T  # has NaN for the pairs left out
    for table in pivot, csr_array(shares):
        assert netsim.Estimate.of(run.observed, table).profiles.to_numpy().tolist() == shares
    gaps = np.where(np.array(shares) > 0, 1, np.nan)
    estimate = netsim.Estimate.of(run.observed, shares, evidence=gaps, linked=gaps)
    assert netsim.curves(estimate, run).roc_area == 1
    assert estimate.score(run).misclassified == 0
    for unsure in ["=1+1"], [False, True], pd.Series({"=1+1": True, "<b>": False}):
        assert netsim.Estimate.of(run.observed, shares, unsure=unsure).unsure.tolist() == ["=1+1"]


@pytest.mark.parametrize("law", [Rounds(period=1), Flushes(threshold=100, keeps=0)])
def test_memory_does_not_grow_with_the_observation(law):
    def peak(pieces, size=50_000):
        def side(clock):
            def read():
                for piece in range(pieces):
                    rows = np.arange(piece * size, (piece + 1) * size)
                    yield (
                        clock(rows),
                        np.random.default_rng(piece).integers(9, size=size, dtype="i4"),
                    )

            return Sightings(pd.Index(list("abcdefghi")), pieces * size, read)

        sides = side(lambda rows: (rows + 0.5) / 100), side(lambda rows: rows // 100 + 1.0)
        observed = netsim.Observed(*sides, netsim.System(delay=law), 0, pieces * size / 100 + 1)
        tracemalloc.start()
        estimate = netsim.attack(observed, "least-squares")
        most = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        np.testing.assert_allclose(estimate.profiles, np.eye(9), atol=1e-6)
        return most

    assert peak(32) < 1.3 * peak(8)


def test_a_file_that_an_option_names_is_not_overwritten(folder, cli, tmp_path):
    (known := tmp_path / "known.csv").write_text("sender,receiver\n<b>,NA\n")
    result = cli("attack", folder, "--set", f"related={known}", "--out", known)
    assert "is an input" in result.err
