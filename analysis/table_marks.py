"""Measure how often a table's mark is traced, and whether it ever accuses an innocent name.

python -m analysis.table_marks [--trials N] [--seed N] [--out DIR]
"""

import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
import pandas as pd
from numpy.random import Generator

from analysis.scaffold import arguments, save
from netsim import InputError
from netsim.watermark import Key, Ledger

CENT = {"balance": 0.01}
NAMES = [f"partner {number}" for number in range(100)]
FORGERIES = 20  # of each kind, for each table


def customers(seed: int, rows: int = 2000) -> pd.DataFrame:
    """Make up a table of customers."""
    rng = np.random.default_rng(seed)
    days = pd.to_timedelta(rng.integers(0, 900, rows), unit="D")
    return pd.DataFrame(
        {
            "id": np.arange(rows) + 1,
            "surname": [f"name{number}" for number in rng.integers(0, 300, rows)],
            "city": rng.choice(["Graz", "Lund", "Oslo", "Porto", "Turku"], rows),
            "joined": (pd.Timestamp("2020-01-01") + days).strftime("%Y-%m-%d"),
            "age": rng.integers(18, 90, rows),
            "balance": rng.lognormal(6, 1, rows).round(2),
        }
    )


def _tenth(copy: pd.DataFrame, rng: Generator) -> pd.DataFrame:
    return copy.sample(frac=0.1, random_state=rng)


LEAKS: dict[str, Callable[[pd.DataFrame, Generator], pd.DataFrame]] = {
    "a shuffled tenth": _tenth,
    "a tenth, without id, columns reversed": lambda c, rng: _tenth(c, rng).iloc[:, :0:-1],
    "a tenth, renumbered": lambda c, rng: _tenth(c, rng).assign(id=np.arange(len(c) // 10) + 1),
    "a tenth, columns renamed": lambda c, rng: _tenth(c, rng).add_prefix("x"),
    "a tenth, among 2,000 other rows": lambda c, rng: pd.concat(
        [_tenth(c, rng), customers(int(rng.integers(2**32))).assign(id=c["id"] + 5000)]
    ),
    "the richest tenth": lambda c, _: c.nlargest(len(c) // 10, "balance"),
    "the marked column alone": lambda c, _: c[["balance"]].sort_values("balance"),
    "noise of up to 3 cents added": lambda c, rng: c.assign(
        balance=c["balance"] + rng.integers(-3, 4, len(c)) / 100
    ),
}


def _mean(copies: list[pd.DataFrame]) -> "pd.Series[float]":
    return pd.concat([copy["balance"] for copy in copies], axis=1).mean(axis=1)


MERGES: dict[str, Callable[[list[pd.DataFrame], Generator], pd.DataFrame]] = {
    "three copies averaged": lambda cs, _: cs[0].assign(balance=_mean(cs)),
    "three averaged and rounded": lambda cs, _: cs[0].assign(balance=_mean(cs).round(2)),
    "the median of three": lambda cs, _: cs[0].assign(
        balance=np.median([copy["balance"] for copy in cs], axis=0)
    ),
    "each row from one of three": lambda cs, rng: (
        pd.concat(cs).sample(frac=1, random_state=rng).drop_duplicates("id")
    ),
    "three copies appended": lambda cs, _: pd.concat(cs),
}


def trial(seed: int, folder: Path) -> Iterator[tuple[str, list[str], pd.DataFrame, Ledger]]:
    """Mark a table for 100 recipients, and give each leak with the names that it should accuse."""
    rng, table = np.random.default_rng(seed), customers(seed)
    ledger = Ledger(Key(f"trial {seed}"), folder / f"{seed}.ledger")
    copies = [ledger.embed(table, name, change=CENT) for name in NAMES]
    for how, leak in LEAKS.items():
        for at in range(5):
            yield how, [NAMES[at]], leak(copies[at], rng), ledger
    for how, merge in MERGES.items():
        for at in range(0, 15, 3):
            yield how, NAMES[at : at + 3], merge(copies[at : at + 3], rng), ledger
    for name, copy in zip(NAMES, copies[:FORGERIES], strict=False):
        ours, theirs, other = (
            (each["balance"] * 100).round()
            for each in (table, copy, customers(int(rng.integers(2**32))))
        )
        for how, cents in [
            ("steps moved to other numbers", other + theirs - ours),
            ("last digits moved to other numbers", other // 10 * 10 + theirs % 10),
        ]:
            yield how, [], table.assign(balance=cents / 100), ledger
        added = copies[-1]["balance"] + 3 ** rng.uniform(-1, 1) * (theirs - ours) / 100
        yield "steps added to another copy", NAMES[-1:], table.assign(balance=added), ledger
        try:
            twice, guilty = ledger.embed(copy, "another", change=CENT), ["another"]
        except InputError:
            twice, guilty = copy, [name]  # refused, so the copy is still its first holder's
        yield "a marked copy marked again", guilty, twice, ledger


def main() -> None:
    parser = arguments(__doc__)
    parser.add_argument("--trials", type=int, default=4, help="tables, each with its own key")
    parser.add_argument("--seed", type=int, default=100)
    options, rows = parser.parse_args(), []
    with tempfile.TemporaryDirectory() as folder:
        for seed in range(options.seed, options.seed + options.trials):
            for how, guilty, leak, ledger in trial(seed, Path(folder)):
                began = time.process_time()
                found = set(ledger.detect(leak).found())
                seconds = time.process_time() - began
                rows.append((how, 1, found >= set(guilty), len(found - set(guilty)), seconds))
    table = pd.DataFrame(rows, columns=["leak", "trials", "all_named", "innocents", "cpu_seconds"])
    save(options.out, "table-marks", table.groupby("leak", sort=False).sum().reset_index())


if __name__ == "__main__":
    main()
