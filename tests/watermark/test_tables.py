import csv
import io
import re
from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from analysis.table_marks import CENT, LEAKS, MERGES, customers
from netsim import InputError
from netsim.watermark import Key, Ledger, detect_file, embed_file
from netsim.watermark.table_cells import read_cells
from netsim.watermark.table_marks import RowBits

KEY = Key("an example")
NAMES = ["ann", "bob", "carol", "dan", "erin"]


@pytest.fixture(scope="module")
def marked(tmp_path_factory):
    ledger, table = Ledger(KEY, tmp_path_factory.mktemp("tables") / "ledger"), customers(0)
    return ledger, table, {name: ledger.embed(table, name, change=CENT) for name in NAMES}


def test_only_the_named_column_changes_within_its_limit_and_range(marked):
    _, table, copies = marked
    copy = copies["bob"]
    pd.testing.assert_frame_equal(copy.drop(columns="balance"), table.drop(columns="balance"))
    assert set(((copy["balance"] - table["balance"]) * 100).round(6)) == {-1, 0, 1}
    assert (copy["balance"] == copy["balance"].round(2)).all()
    assert copy["balance"].between(*table["balance"].agg(["min", "max"])).all()


@pytest.mark.parametrize("how", LEAKS)
def test_a_leak_is_traced_to_its_recipient_alone(marked, how):
    ledger, _, copies = marked
    result = ledger.detect(LEAKS[how](copies["carol"], np.random.default_rng(1)))
    assert (result.found(), result.confirmed) == (["carol"], True)


@pytest.mark.parametrize("how", MERGES)
def test_all_three_who_combine_their_copies_are_named(marked, how):
    ledger, _, copies = marked
    leak = MERGES[how]([copies[name] for name in NAMES[:3]], np.random.default_rng(1))
    assert sorted(ledger.detect(leak).found()) == NAMES[:3]


@pytest.mark.parametrize("column", ["balance", "note"])
def test_a_mark_counts_only_on_the_table_that_fits_best(tmp_path, column):
    ledger, first = Ledger(KEY, tmp_path / "ledger"), customers(0)[:500].assign(note=1.0)
    second = first.copy()
    second.loc[:4, column] += 100
    bob, carol = (ledger.embed(*each, change=CENT) for each in [(first, "bob"), (second, "carol")])
    steps = bob["balance"] - first["balance"]
    for leak, names in [
        (second.assign(balance=second["balance"] + steps), []),
        (carol.assign(balance=carol["balance"] + steps), ["carol"]),
        (bob, ["bob"]),
        (pd.concat([bob, carol]), ["bob", "carol"]),
    ]:
        assert sorted(ledger.detect(leak.round(2)).accused()) == names


def test_a_coarser_mark_on_the_same_table_takes_no_leak_and_no_blame(tmp_path):
    ledger, table = Ledger(KEY, tmp_path / "ledger"), customers(0)[:800]
    bob = ledger.embed(table, "bob", change=CENT)
    ledger.embed(table, "carol", change={"balance": 1})
    for cut in np.floor, np.ceil, np.trunc:
        ledger.add_alarms(ledger.detect(table.assign(balance=cut(table["balance"]))))
    assert set(ledger.history()["outcome"]) == {"pending"}
    bob["balance"] += np.random.default_rng(0).integers(-3, 4, len(bob)) / 100
    assert ledger.detect(bob.round(2)).accused() == ["bob"]


def test_the_key_alone_traces_a_tenth_as_unconfirmed(marked, tmp_path):
    marked[2]["dan"].sample(frac=0.1, random_state=0).iloc[:, ::-1].to_csv(tmp_path / "leak.csv")
    result = detect_file(tmp_path / "leak.csv", KEY, NAMES)
    assert (result.found(), result.confirmed) == (["dan"], False)
    assert not detect_file(tmp_path / "leak.csv", Key("another"), NAMES).is_marked


def test_innocent_names_score_as_chance_does(marked, tmp_path):
    marked[2]["dan"].to_csv(tmp_path / "leak.csv")
    result = detect_file(tmp_path / "leak.csv", KEY, [f"name {n}" for n in range(400)])
    assert result.is_marked
    assert np.mean([match.score**2 for match in result.matches]) == pytest.approx(1, abs=0.25)
    assert not marked[0].detect(marked[1]).is_marked


@pytest.mark.parametrize("lift", ["steps", "last digits"])
def test_a_mark_moved_to_other_numbers_accuses_nobody(marked, lift, tmp_path):
    ledger, table, copies = marked
    ours, bobs, other = (
        (each["balance"] * 100).round() for each in (table, copies["bob"], customers(1))
    )
    cents = other + bobs - ours if lift == "steps" else other // 10 * 10 + bobs % 10
    result = ledger.detect(table.assign(balance=cents / 100))
    assert (result.found(), result.transplanted) == ([], lift == "last digits")
    table.assign(balance=cents / 100).to_csv(tmp_path / "leak.csv")
    assert detect_file(tmp_path / "leak.csv", KEY, NAMES).found() == []


@pytest.mark.parametrize(("gain", "names"), [(1, []), (0.4, ["carol"]), (3, []), (-0.5, ["carol"])])
def test_steps_added_to_another_copy_do_not_name_their_owner(marked, gain, names):
    ledger, table, copies = marked
    steps = copies["bob"]["balance"] - table["balance"]
    result = ledger.detect(table.assign(balance=copies["carol"]["balance"] + gain * steps))
    assert (result.found(), result.doubled) == (names, True)


def test_a_table_with_other_numbers_in_places_is_called_altered(marked):
    ledger, _, copies = marked
    edited = copies["bob"].copy()
    edited.loc[5, "balance"] += 100
    assert [ledger.detect(each).altered for each in (copies["bob"], edited)] == [False, True]


@pytest.mark.parametrize("is_forged", [False, True])
def test_the_ledger_is_asked_about_renamed_rows_among_many_others(marked, is_forged):
    ledger, _, copies = marked
    rows, others = copies["bob"][["id", "balance"]][:600], customers(1)[["id", "balance"]]
    if is_forged:
        cents = others["balance"] * 100 // 10 * 10 + (rows["balance"] * 100).round() % 10
        rows = rows.assign(balance=cents / 100)
    leak = pd.concat([others.assign(id=others["id"] + 9000), rows]).add_prefix("x")
    result = ledger.detect(leak)
    assert (result.transplanted, result.confirmed) == (is_forged, not is_forged)
    assert result.found() == ["bob"] * (not is_forged)


def test_zeros_codes_signs_and_other_units_stay(tmp_path):
    amounts = np.random.default_rng(0).normal(0, 2, 1500)
    cells = [f"({-x:.2f})" if x < 0 else f"{x:.2f}" for x in amounts]
    fixed = ["0.00"] * 6000 + ["-999", "9999", "1.2M"] * 100
    table = pd.DataFrame({"amount": fixed + cells}).reset_index()
    ledger = Ledger(KEY, tmp_path / "ledger")
    copy = ledger.embed(table, "bob", change={"amount": 1})
    assert copy["amount"].tolist()[: len(fixed)] == fixed
    assert not copy["amount"][len(fixed) :].str.contains("-").any()
    result = ledger.detect(copy)
    assert (result.found(), result.confirmed) == (["bob"], True)


def test_a_comma_that_may_separate_thousands_is_not_guessed(tmp_path):
    source = tmp_path / "in.csv"
    source.write_text("id;pay\n" + "".join(f"{n};{20_000 + 37 * n:,}\n" for n in range(400)))
    with pytest.raises(InputError, match=r"'20,000' .* thousands separator"):
        embed_file(source, tmp_path / "out.csv", KEY, "bob", change={"pay": 1})


def test_a_marked_copy_is_not_marked_again(marked, tmp_path):
    ledger, _, copies = marked
    for book in ledger, Ledger(KEY, tmp_path / "empty"):
        with pytest.raises(InputError, match="already carries"):
            book.embed(copies["bob"], "carol", change={"age": 1})


def test_rows_with_no_identifier_and_several_kinds_of_number(tmp_path):
    rng, ledger = np.random.default_rng(0), Ledger(KEY, tmp_path / "ledger")
    table = pd.DataFrame({f"q{n}": rng.integers(0, 6, 900) for n in range(5)}, np.arange(900) * 3)
    table["age"] = pd.array(rng.integers(18, 90, 900), "Int16")
    table.loc[::7, "age"] = None
    table[7] = (rng.random(900) * 50).astype(np.float32)
    copy = ledger.embed(table, "bob", change={"age": 3, 7: 0.05})
    assert (copy.dtypes == table.dtypes).all()
    assert (copy.isna() == table.isna()).all(axis=None)
    assert (copy - table).abs().max()[["age", 7]].tolist() == pytest.approx([3, 0.05], abs=1e-5)
    for dropped in "age", 7:
        assert ledger.detect(copy.drop(columns=dropped).sample(300, random_state=0)).found() == [
            "bob"
        ]


def messy(separator, money):
    table, text = customers(2, 400), io.StringIO()
    writer = csv.writer(text, delimiter=separator)
    writer.writerows([["Export of 3 May"], [], ["id", "note", "Balance ", "zip"]])
    for n, balance in enumerate(table["balance"] - 900):
        note = ['Zoë said "no";\nthen, 12.50', " padded ", "", "NA"][n % 4]
        writer.writerows([[f"{n:05}", note, money(balance) if n % 50 else "n/a", "01234"]])
        text.write("\r\n" * (n == 9))
    return text.getvalue().removesuffix("\r\n")


@pytest.mark.parametrize(
    ("separator", "money", "encoding"),
    [
        (",", "{:.2f}".format, "utf-8"),
        (",", "${:,.2f}".format, "utf-8-sig"),
        (";", lambda x: f"{x:_.2f} €".replace(".", ",").replace("_", "\u00a0"), "cp1252"),
        ("\t", "{:09.2f}".format, "utf-16"),
    ],
)
def test_every_other_byte_of_a_file_stays(tmp_path, separator, money, encoding):
    source, target, text = tmp_path / "in.csv", tmp_path / "out.csv", messy(separator, money)
    source.write_bytes(text.encode(encoding))
    embed_file(source, target, KEY, "bob", ledger=tmp_path / "ledger", change={"balance": "0.01"})
    copy = target.read_bytes().decode(encoding)
    assert re.sub(r'[\d,"\u00a0]', "", copy) == re.sub(r'[\d,"\u00a0]', "", text)
    moved = 0
    rows = (csv.reader(io.StringIO(each, newline=""), delimiter=separator) for each in (text, copy))
    for old, new in zip(*rows, strict=True):
        if old != new:
            assert old[:2] + old[3:] == new[:2] + new[3:]
            before, after = (int(re.sub(r"[^-\d]", "", row[2])) for row in (old, new))
            assert (abs(after - before), new[2]) == (1, money(after / 100))
            moved += 1
    assert 150 < moved < 250
    assert detect_file(target, KEY, ledger=tmp_path / "ledger").found() == ["bob"]


def test_parquet_keeps_its_schema_and_is_traced_as_csv(tmp_path, cli):
    table = pa.Table.from_pandas(customers(3, 500).set_index("id"))
    exact = pa.array(
        [Decimal(f"{x:.2f}") for x in table["balance"].to_pylist()], pa.decimal128(9, 2)
    )
    table = table.set_column(table.column_names.index("balance"), "balance", exact)
    source, target, key = (tmp_path / name for name in ("in.parquet", "out.parquet", "key"))
    pq.write_table(table, source)
    Key.create(key)
    options = ["--key-file", key, "--recipient", "bob"]
    assert cli("watermark", "embed", source, target, *options, "--change", "balance=0.01").code == 0
    copy = pq.read_table(target)
    assert copy.schema.equals(pq.read_schema(source), check_metadata=True)
    assert copy.drop_columns("balance").equals(table.drop_columns("balance"))
    copy.to_pandas().to_csv(tmp_path / "leak.csv")
    assert cli("watermark", "detect", tmp_path / "leak.csv", *options, "--json").json()["confirmed"]


@pytest.mark.parametrize(
    ("change", "rows", "message"),
    [
        ([], 400, "say which columns may change"),
        (["balance"], 400, "COLUMN=MOST"),
        (["balanse=1"], 400, "did you mean 'balance'"),
        (["balance=0,01"], 400, "such as 0.01"),
        (["balance=nan"], 400, "such as 0.01"),
        (["balance=0.001"], 400, "last digit of 'balance' is worth 0.01"),
        (["balance=1", "balance=2"], 400, "named twice"),
        (["joined=1"], 400, "holds no numbers"),
        (["age=500"], 400, "vary too little"),
        (["age=1"], 60, "200 distinct rows"),
    ],
)
def test_bad_requests_write_nothing(tmp_path, cli, change, rows, message):
    customers(0, rows).to_csv(tmp_path / "in.csv", index=False)
    Key.create(tmp_path / "key")
    options = [
        "--key-file",
        tmp_path / "key",
        "--recipient",
        "bob",
        *(f"--change={c}" for c in change),
    ]
    result = cli("watermark", "embed", tmp_path / "in.csv", tmp_path / "out.csv", *options)
    assert message in result.err
    assert sorted(path.name for path in tmp_path.iterdir()) == ["in.csv", "key"]


def test_hashes_never_change_since_ledgers_and_copies_rest_on_them():
    (cells,) = read_cells(pd.DataFrame({"id": ["007", "7.0", "Ann", " ANN"]}), [])
    assert cells.hashes.tolist() == [3955498375465532209] * 2 + [15203920426015911114] * 2
    assert RowBits(KEY, cells.hashes[:1]).parities("bob").tolist() == [10071526496832798375]
