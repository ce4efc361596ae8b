"""A finished sweep: its rows, and their means with confidence intervals."""

import html
import math
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pandas as pd
from scipy.special import stdtrit

from netsim.base.files import PathLike
from netsim.base.plotting import draw
from netsim.errors import InputError, require_known
from netsim.experiments.sweeps.folder import RESULTS, SweepPlan, read_outcomes, read_plan
from netsim.experiments.sweeps.grid import Row
from netsim.experiments.sweeps.worker import Outcome

_LAYOUT: dict[str, Any] = {"index": False, "max_rows": 30, "float_format": "{:.10g}".format}


class Sweep:
    """The results of a sweep.

    Attributes:
        name: The function's or the scenario file's name.
        rows: One row per result, in the order of the points and then the repeats: the `keys`,
            `repeat`, `seed`, the `measures`, and `failure`, which is empty unless the run failed.
        varied: The columns that were varied.
        keys: Those, and the columns that tell a run's rows apart, such as `method`.
        measures: The numeric results.
        tracebacks: The traceback of each failed run, by its index in `rows`.
    """

    def __init__(self, plan: SweepPlan, outcomes: dict[int, Outcome]) -> None:
        self.name, self._main = plan.name, plan.main
        listed = list(_rows(plan, outcomes))
        self.tracebacks = {at: trace for at, (_, trace) in enumerate(listed) if trace}
        rows = pd.DataFrame([row for row, _ in listed])
        self.varied = [key for key in _columns(plan.points) if key != "seed"]
        own = [name for name in ("repeat", "seed") if name in rows]
        # Failed rows lack some columns, so the others settle the order.
        names = _columns(sorted((row for row, _ in listed), key=lambda row: bool(row["failure"])))
        results = [name for name in names if name not in {*self.varied, *own, "failure"}]
        text = [name for name in results if any(isinstance(cell, str) for cell in rows[name])]
        labels = [
            name
            for name in results
            if name in plan.by or (name in text and _tells_rows_apart(name, outcomes))
        ]
        self.keys = [*self.varied, *labels]
        self.measures = [name for name in results if name not in labels and name not in text]
        rest = [name for name in results if name not in labels]
        self.rows = rows[[*self.keys, *own, *rest, "failure"]].astype({"failure": "str"})

    @property
    def failures(self) -> pd.DataFrame:
        """The rows that failed, each with its reason."""
        return self.rows[self.rows["failure"].notna()].drop(columns=self.measures)

    def summary(self, *measures: str, confidence: float = 0.95) -> pd.DataFrame:
        """Average over the repeats: the `keys`, `runs`, then `x`, `x_low` and `x_high` for each x.

        The interval is Student's, mean ± t(n - 1) s / √n, over the n runs that gave a number.
        With one run there is none. No `measures` means all of them.
        """
        require_known("measure", measures, self.measures)
        if not 0 < confidence < 1:
            raise InputError(f"confidence must lie between 0 and 1, such as 0.95, not {confidence}")
        names = list(measures or self.measures)
        rows = self.rows[self.rows["failure"].isna()]
        group = pd.Series(0, rows.index)
        if self.keys:
            group = rows.groupby(self.keys, sort=False, dropna=False).ngroup()
        # Rows of one run are not independent, so each run counts once.
        run = rows["seed" if "seed" in rows else "repeat"]
        by_group = rows[names].astype(float).groupby([group, run]).mean().groupby(level=0)
        mean, count = by_group.mean(), by_group.count()
        margin = by_group.sem() * stdtrit(count.to_numpy() - 1, (1 + confidence) / 2)
        columns = {"runs": by_group.size()}
        for name in names:
            columns[name] = mean[name]
            columns[f"{name}_low"] = mean[name] - margin[name]
            columns[f"{name}_high"] = mean[name] + margin[name]
        labels = rows.loc[~group.duplicated(), self.keys].reset_index(drop=True)
        return pd.concat([labels, pd.DataFrame(columns).reset_index(drop=True)], axis=1)

    def brief(self, *measures: str) -> pd.DataFrame:
        """Summarise these measures, or the main ones, as text to read: mean ± 95% margin."""
        names = measures or self._main or self.measures
        summary = self.summary(*names)
        table = summary[[*self.keys, "runs"]].copy()
        for name in names:
            table[name] = [*map(_reading, summary[name], summary[f"{name}_high"] - summary[name])]
        return table

    def plot(self, measure: str | None = None, x: str | None = None, ax: Any = None) -> Any:
        """Draw a measure, by default the main one, against the key `x`, as `plots.sweep` does."""
        return draw("sweep", self, measure or next(iter(self._main or self.measures), ""), x, ax)

    def headline(self) -> str:
        """Say in a line what the sweep holds.

        :meta private:
        """
        failed = f", of which {len(self.failures):,} failed" if len(self.failures) else ""
        return f"{self.name}: {len(self.rows):,} rows{failed}. Means ± 95% confidence:"

    def __repr__(self) -> str:
        return f"{self.headline()}\n{self.brief().to_string(**_LAYOUT)}"

    def _repr_html_(self) -> str:
        table = self.brief().to_html(**_LAYOUT, border=0)
        body = f"<p>{html.escape(self.headline())}</p>{table}"
        return f'<div class="tex2jax_ignore mathjax_ignore">{body}</div>'


def load_sweep(folder: PathLike) -> Sweep:
    """Read the finished sweep in `folder`."""
    folder = Path(folder)
    plan = read_plan(folder)
    outcomes, total = read_outcomes(folder, plan), len(plan.runs)
    if len(outcomes) < total or not (folder / RESULTS).exists():
        raise InputError(
            f"{folder}: the sweep is unfinished, with {len(outcomes):,} of {total:,} runs made; "
            "start it again to resume"
        )
    return Sweep(plan, outcomes)


def _reading(mean: float, margin: float) -> str:
    """Write a mean to the precision that its margin allows.

    >>> _reading(0.027351, 0.00342), _reading(1234.5, 210), _reading(2 / 3, math.nan)
    ('0.0274 ± 0.0034', '1234 ± 210', '0.666667')
    """
    if not 1e-9 * abs(mean) < margin < math.inf:
        return f"{mean:.6g}"
    decimals = max(0, 1 - math.floor(math.log10(margin)))
    return f"{mean:.{decimals}f} ± {margin:.{decimals}f}"


def _tells_rows_apart(name: str, outcomes: dict[int, Outcome]) -> bool:
    return any(
        len({row[name] for row in each.rows if name in row}) > 1 for each in outcomes.values()
    )


def _columns(rows: list[Row]) -> list[str]:
    return list(dict.fromkeys(key for row in rows for key in row))


def _rows(plan: SweepPlan, outcomes: dict[int, Outcome]) -> Iterator[tuple[Row, str | None]]:
    for number, outcome in sorted(outcomes.items()):
        for row in outcome.rows or [{}]:
            yield {**plan.known(number), "failure": outcome.failure, **row}, outcome.traceback
