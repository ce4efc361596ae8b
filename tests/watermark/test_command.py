from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from watermark_samples import photo

KEYED = ("--key-file", "key", "--recipient")


@pytest.fixture(autouse=True)
def _folder(tmp_path, monkeypatch, cli):
    monkeypatch.chdir(tmp_path)
    photo().save("in.png")
    np.save("in.npy", np.sin(np.arange(5000) / 50))
    assert cli("watermark", "key", "key", "--json").json() == {"key_file": "key"}


@pytest.mark.parametrize("suffix", ["png", "npy"])
def test_a_leak_is_traced_and_the_key_is_nowhere(cli, suffix):
    out, name = f"new/out.{suffix}", "[b]007"
    made = cli("watermark", "embed", f"in.{suffix}", out, *KEYED, name)
    detect = ("watermark", "detect", out, *KEYED, "7", "--recipient", name)
    table, result = cli(*detect), cli(*detect, "--json")
    guilty, innocent = result.json()["matches"]
    assert (guilty["recipient"], result.json()["found"]) == (name, [name])
    assert guilty["p_value"] < 1e-6 < innocent["p_value"]
    assert "1 of 2" in table.out
    assert name in table.out
    everything = "".join(run.out + run.err for run in (made, table, result)).encode()
    assert Path("key").read_bytes().strip() not in everything + Path(out).read_bytes()


def test_names_come_from_a_table_too(cli):
    Path("partners.csv").write_text("Name;City\nann;Oslo\n007;London\nann;Rome\n")
    cli("watermark", "embed", "in.npy", "out.npy", *KEYED, "007")
    result = cli(
        "watermark", "detect", "out.npy", *KEYED, "bo", "--names", "partners.csv", "--json"
    )
    assert (result.json()["found"], len(result.json()["matches"])) == (["007"], 3)


@pytest.mark.parametrize("suffix", ["png", "npy"])
def test_a_copy_is_replaced_but_an_original_never(cli, suffix):
    original, copy = Path(f"in.{suffix}"), Path(f"out.{suffix}")
    before = original.read_bytes()
    for name in ("ann", "bob"):
        assert cli("watermark", "embed", original, copy, *KEYED, name).code == 0
    assert cli("watermark", "detect", copy, *KEYED, "bob", "--json").json()["found"] == ["bob"]
    assert "--overwrite" in cli("watermark", "embed", copy, original, *KEYED, "bob").err
    assert original.read_bytes() == before


def test_neither_an_edited_copy_nor_a_new_ledger_is_replaced(cli):
    embed = ("watermark", "embed", "in.npy", "out.npy", *KEYED, "bob")
    assert "is the ledger" in cli(*embed, "--ledger", "out.npy").err
    assert cli(*embed).code == 0
    np.save("out.npy", np.load("out.npy")[:-1])
    assert "--overwrite" in cli(*embed).err
    assert len(np.load("out.npy")) == 4999


def test_a_misspelt_name_does_not_pass_for_an_unmarked_picture(cli):
    cli("watermark", "embed", "in.png", "out.png", *KEYED, "bob")
    assert "does carry a mark" in cli("watermark", "detect", "out.png", *KEYED, "Bob").out
    assert "does carry" not in cli("watermark", "detect", "in.png", *KEYED, "Bob", "--quick").out


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (("key", "key"), "exists"),
        (("embed", "in.png", "./in.png", *KEYED, "bob"), "is the input"),
        (("embed", "in.png", "link.png", *KEYED, "bob"), "is the input"),
        (("embed", "in.png", "key", *KEYED, "bob"), "is the key file"),
        (("embed", "gone.png", "link.png", *KEYED, "bob"), "gone.png: No such file"),
        (("embed", "in.png", "out.png", *KEYED, "bob", "--recipient", "eve"), "one recipient"),
        (("embed", "in.png", "out.png", *KEYED, ""), "blank"),
        (("embed", "in.png", "out", *KEYED, "bob", "--recipient", "Bob"), "would share the file"),
        (("embed", "in.png", "out", "--key-file", "key"), "who gets a copy"),
        (("embed", "in.png", "out.png", *KEYED, "bob", "--ledger", "in.npy"), "as a ledger"),
        (("history", "--key-file", "key"), "no ledger"),
        (("history", "--key-file", "key", "--wait", "soon"), "must be a duration"),
        (("detect", "in.png", *KEYED, "bob", "--ledger", "gone"), "no ledger at gone"),
        (("detect", "in.png", *KEYED, "bob", "--history", "mine.csv"), "--overwrite"),
        (("detect", "in.png", "--key-file", "key"), "whom to look for"),
        (("detect", "in.png", "--key-file", "key", "--names", "key"), "is the key file"),
        (("detect", "key", *KEYED, "bob"), "not a PNG"),
        (("detect", "in.npy", *KEYED, "bob", "--level", "5"), "between 0 and 1"),
        (("detect", "in.png", "--key-file", "gone", "--recipient", "bob"), "key file gone"),
    ],
)
def test_mistakes_exit_with_2_and_change_nothing(cli, arguments, cause):
    Path("link.png").symlink_to("in.png")
    Path("mine.csv").write_text("time,recipient,outcome\n1,bob,quiet\n")
    before = {path: path.read_bytes() for path in Path().iterdir()}
    result = cli("watermark", *arguments)
    assert result.code == 2
    assert cause in result.err
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


def test_the_owners_loop_runs_from_marking_to_the_next_decision(cli):
    Path("partners.csv").write_text("recipient\nAcme\n=Bo/realis\n")
    Path("model.toml").write_text(
        "reward = 2\nleak_reward = -4\nepochs = 10\ndetection = 0.9\nfalse_alarm = 0.01\n"
        "[[recipients]]\ncount = 2\nlevels = 2\n"
    )
    key, alarms = ("--key-file", "key"), ("--history", "alarms.csv")
    made = cli("watermark", "embed", "in.png", "out", *key, "--names", "partners.csv", "--json")
    assert made.json()["copies"] == {
        "Acme": "out/in-Acme.png",
        "=Bo/realis": "out/in-_Bo_realis.png",
    }
    for _ in range(2):  # the same leak is one alarm
        traced = cli("watermark", "detect", "out/in-_Bo_realis.png", *key, *alarms)
        assert "Confirmed: this was made from the copy of 'in.png'" in traced.out
    assert cli("policy", "model.toml", *alarms, "--json").json()["next"] == ["Acme"]
    for wait, outcome in (("1 day", "pending"), ("0 s", "quiet")):
        copies = cli("watermark", "history", *key, "--wait", wait, "--json").json()["copies"]
        assert [copy["outcome"] for copy in copies] == [outcome, "alarm"]


def test_a_leak_with_its_mark_removed_counts_against_its_holders_until_it_is_traced(cli):
    Path("model.toml").write_text(
        "reward = 2\nleak_reward = -8\nepochs = 10\ndetection = 0.9\nfalse_alarm = 0\n"
        "[[recipients]]\ncount = 2\nlevels = 2\nprior = [0.9, 0.1]\n"
    )
    table = pd.DataFrame({"id": range(400), "price": np.arange(400) * 7.13 + 1}).round(2)
    table.to_csv("prices.csv", index=False)
    key, alarms = ("--key-file", "key"), ("--history", "alarms.csv")
    both = "--recipient", "eve", "--recipient", "ann", "--change", "price=0.01"
    cli("watermark", "embed", "prices.csv", "out", *key, *both)
    pd.read_csv("out/prices-eve.csv").round(1).to_csv("leak.csv", index=False)
    detect = "watermark", "detect", "leak.csv", *key, *alarms
    assert cli(*detect, "--recipient", "ann", "--json").json()["untraced"] == 0
    table.assign(price=(table["price"] * 1.01).round(2)).to_csv("next-year.csv", index=False)
    table.astype("float32").astype(float).to_csv("resaved.csv", index=False)
    table.round(1).to_csv("rounded.csv", index=False)
    for never_sent in "resaved.csv", "rounded.csv", "next-year.csv":
        out = cli("watermark", "detect", never_sent, *key, *alarms).out
        assert "Nothing new counts against its holders" in out
    assert "untraced against the 2 holders" in cli(*detect).out
    rates = [
        row["leak_rate"]
        for row in cli("policy", "model.toml", *alarms, "--json").json()["recipients"]
    ]
    assert rates == pytest.approx([0.5, 0.5], abs=0.01)
    assert "leaked untraced" in cli("policy", "model.toml", *alarms).out
    assert cli("watermark", "detect", "out/prices-eve.csv", *key, *alarms).code == 0
    assert pd.read_csv("alarms.csv")["outcome"].tolist() == ["alarm", "pending"]
    cli("watermark", "embed", "in.npy", "out.npy", *key, "--recipient", "eve")
    told = cli("watermark", "history", *key, "--untraced", "in.npy", "--json").json()["copies"]
    assert [copy["outcome"] for copy in told] == ["alarm", "pending", "untraced"]
    assert "in.npy" in cli("watermark", "history", *key, "--untraced", "in.np").err


@pytest.mark.parametrize("edit", [("pending", "alarm"), ("\n", "\n2020-01-01,bob,quiet,x\n")])
def test_what_the_owner_adds_to_a_history_is_not_lost(cli, edit):
    cli("watermark", "embed", "in.npy", "out.npy", *KEYED, "=Zoë")
    path, command = Path("alarms.csv"), ("watermark", "history", "--key-file", "key", "--out")
    assert [cli(*command, path, "--wait", wait).code for wait in ("0 s", "1 day")] == [0, 0]
    path.write_bytes(edited := path.read_bytes().replace(*map(str.encode, edit), 1))
    assert "--overwrite" in cli(*command, path).err
    assert path.read_bytes() == edited


def test_without_its_ledger_a_leak_is_unconfirmed(cli):
    cli("watermark", "embed", "in.png", "out.png", *KEYED, "bob")
    Path("key.ledger").unlink()
    out = cli("watermark", "detect", "out.png", *KEYED, "bob").out
    assert all(
        words in out for words in ("Unconfirmed marks", "a lead, unconfirmed", "only a lead")
    )
    result = cli("watermark", "detect", "out.png", *KEYED, "bob", "--json").json()
    assert (result["accused"], result["leads"], result["confirmed"]) == ([], ["bob"], False)
    assert not Path("key.ledger").exists()
