import errno
import json
import pickle
import shutil
from pathlib import Path

import pandas as pd
import pyarrow.parquet as pq
import pytest

import netsim
from netsim.trace import parquet, store

NAMES = ["<b>", "=1+1", "$x$", "NA", "Zoë", "007", "7"]
FORMAT_1 = Path(__file__).with_name("format_1")


def simulate(seed=123456789, until=40, **options):
    def diary(user):
        while True:
            user.log("diary", heard=(yield user.receive()).sender, count=1)

    network = netsim.Cascade(length=2, loss=0.1)
    dummies = netsim.Dummies(senders=0.1, receivers=0.1)
    sim = netsim.Simulation(
        netsim.TimedMix(period=2), network, seed=seed, dummies=dummies, **options
    )
    for name, contact in zip(NAMES, NAMES[1:] + NAMES[:1], strict=True):
        sim.add_user(name, netsim.Poisson({contact: 0.5}))
    sim.add_user("NA", netsim.Reply(think=1), diary)
    return sim.run(until)


def tables(run):
    seen = run.observed
    return [run.messages, run.hops, run.rates, seen.sends, seen.deliveries, *run.logs.values()]


def assert_same(run, other):
    for table, expected in zip(tables(run), tables(other), strict=True):
        pd.testing.assert_frame_equal(table, expected)
    assert (run.seed, run.until, run.mixes) == (other.seed, other.until, other.mixes)
    assert run.observed.system == other.observed.system


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.mark.parametrize("until", [0, 40])
def test_a_run_comes_back_whole(tmp_path, until):
    run = simulate(until=until)
    run.save(tmp_path / "run")
    assert_same(netsim.load_run(tmp_path / "run"), run)
    assert_same(pickle.loads(pickle.dumps(run)), run)


def test_a_run_that_outgrows_memory_is_the_same(tmp_path, monkeypatch):
    expected = simulate(until=100)
    tables(expected)
    monkeypatch.setattr(store, "MEMORY", 1000)
    monkeypatch.setattr(store, "PIECE_ROWS", 50)
    with monkeypatch.context() as small:  # not for the long run that measures the delay law
        small.setattr("netsim.engine.recorder._CHUNK_ROWS", 20)
        run = simulate(until=100, window=20, scratch=tmp_path)
    assert len(list(run.truth.messages())) > 3
    run.save(tmp_path / "run")
    assert_same(netsim.load_run(tmp_path / "run"), expected)
    assert [path.name for path in tmp_path.iterdir()] == ["run"]


def test_the_observed_folder_is_enough_and_holds_no_seed(tmp_path):
    run = simulate()
    run.save(tmp_path / "run")
    alone = shutil.move(tmp_path / "run" / "observed", tmp_path / "alone")
    assert netsim.load_observed(alone).sends.equals(run.observed.sends)
    assert not any(b"123456789" in data or b"seed" in data for data in contents(alone).values())


def test_a_run_is_replaced_only_when_asked_and_keeps_the_users_files(tmp_path):
    simulate(seed=1).save(tmp_path)
    (tmp_path / "notes.txt").write_text("mine")
    with pytest.raises(netsim.InputError, match="overwrite"):
        simulate(seed=2).save(tmp_path)
    assert netsim.load_run(tmp_path).seed == 1
    simulate(seed=2).save(tmp_path, overwrite=True)
    assert netsim.load_run(tmp_path).seed == 2
    assert (tmp_path / "notes.txt").read_text() == "mine"


@pytest.mark.parametrize("name", ["thesis.tex", "run.json"])
def test_any_other_folder_is_never_replaced(tmp_path, name):
    (tmp_path / name).write_text("{}")
    for target in (tmp_path, tmp_path / name):
        with pytest.raises(netsim.InputError, match="not a saved run"):
            simulate().save(target, overwrite=True)
    assert contents(tmp_path) == {tmp_path / name: b"{}"}


@pytest.mark.parametrize("failure", [OSError(errno.ENOSPC, "No space"), KeyboardInterrupt()])
def test_a_save_that_fails_changes_nothing(tmp_path, monkeypatch, failure):
    simulate(seed=1).save(tmp_path / "old")
    before, write = contents(tmp_path), parquet.write

    def fail_late(path, frames):
        if path.name == "deliveries.parquet":
            raise failure
        write(path, frames)

    monkeypatch.setattr(parquet, "write", fail_late)
    for name in ("old", "new"):
        with pytest.raises(type(failure)):
            simulate(seed=2).save(tmp_path / name, overwrite=True)
    assert contents(tmp_path) == before


@pytest.mark.parametrize("name", ["run.json", "truth/messages.parquet", "observed/sends.parquet"])
def test_a_damaged_file_is_named(tmp_path, name):
    simulate().save(tmp_path)
    (tmp_path / name).write_bytes((tmp_path / name).read_bytes()[:200])
    with pytest.raises(netsim.InputError, match=f"{Path(name).name}: damaged"):
        netsim.load_run(tmp_path)


def test_a_later_format_is_refused(tmp_path):
    simulate().save(tmp_path)
    facts = json.loads((tmp_path / "run.json").read_bytes())
    (tmp_path / "run.json").write_text(json.dumps(facts | {"format_version": 99}))
    with pytest.raises(netsim.InputError, match="upgrade netsim"):
        netsim.load_run(tmp_path)


def test_the_working_folder_can_be_filled_but_is_never_pulled_away(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    simulate(seed=1).save(".")
    with pytest.raises(netsim.InputError, match="step out"):
        simulate(seed=2).save(".", overwrite=True)
    assert netsim.load_run(".").seed == 1


def test_a_private_folder_stays_private(tmp_path):
    (tmp_path / "run").mkdir(0o700)
    for _ in range(2):
        simulate().save(tmp_path / "run", overwrite=True)
        assert (tmp_path / "run").stat().st_mode & 0o777 == 0o700
    assert [path.name for path in tmp_path.iterdir()] == ["run"]


def test_a_run_saved_in_format_1_opens_whole():
    """The folder is never to be written again: it stands for what users have stored."""
    run = netsim.load_run(FORMAT_1)
    names = [
        "messages",
        "hops",
        "rates",
        "../observed/sends",
        "../observed/deliveries",
        "logs/diary",
    ]
    for table, name in zip(tables(run), names, strict=True):
        stored = pq.read_table(FORMAT_1 / "truth" / f"{name}.parquet").to_pydict()
        assert len(table) > 0
        held = table[list(stored)]
        assert held.astype(object).where(held.notna(), None).to_dict("list") == stored
    assert (run.seed, run.until, run.users.tolist()) == (123456789, 12, sorted(NAMES))
    assert run.observed.system.arrival == pytest.approx(0.9**3, abs=0.02)
    assert run.observed.system.cover[0].mix_dummies == pytest.approx(dict.fromkeys(NAMES, 0.09))
    assert netsim.metrics.summary(run)["messages"] == (run.messages["kind"] == "real").sum()
