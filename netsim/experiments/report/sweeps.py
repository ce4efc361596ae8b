"""The report of a sweep: which setting does best, and how sure that is."""

from functools import partial

import pandas as pd

from netsim import plots
from netsim.experiments.report.page import Chart, Report, Section, Table, Tile
from netsim.experiments.sweeps.result import Sweep
from netsim.plots.sweeps import at_end, differing, strongest
from netsim.wording import counted, duration, give_or_take, label, number, percent, setting

ROWS_SHOWN, MEASURES_SHOWN = 24, 6
_COSTS = {"latency_p95": "latency", "overhead": "overhead"}
_OF_SCENARIOS = ("mse", "blind_mse", *_COSTS, "loss")
_INTERVALS = "Bars are 95% intervals of the mean over repeats."
_ONE_RUN = "Without repeats there are no intervals, so a difference may be chance."


def sweep_report(sweep: Sweep) -> Report:
    """Compare a sweep's settings: by privacy if it holds scores, or else by its first measure."""
    page = Report(f"the sweep {label(sweep.name)}", "This sweep gave no numbers.", "")
    known = [name for name in sweep.measures if sweep.rows[name].notna().any()]
    if set(_COSTS) <= set(sweep.measures) and set(known) & set(_OF_SCENARIOS):
        known = [name for name in _OF_SCENARIOS if name in known]
    if {"mse", "blind_mse"} <= set(known):
        _add_privacy(page, sweep, known)
    elif known:
        _add_measures(page, sweep, known[:MEASURES_SHOWN])
    if known:
        page.sections.append(Section("The numbers", table=_numbers(sweep, known)))
    if len(failures := sweep.failures):
        page.lede += f" {len(failures):,} of {counted(len(sweep.rows), 'row')} failed."
        reasons = failures["failure"].value_counts().head(ROWS_SHOWN)
        rows = [[f"{count:,}", label(reason, 300)] for reason, count in reasons.items()]
        table = Table(["Rows", "Reason"], rows, "Failed rows are in no mean.")
        page.sections.append(Section("What failed", table=table))
    page.facts = {"Varied": ", ".join(sweep.varied) or "nothing", "Rows": f"{len(sweep.rows):,}"}
    return page


def _add_privacy(page: Report, sweep: Sweep, known: list[str]) -> None:
    costs = [name for name in _COSTS if name in known]
    means = strongest(sweep, "mse", "blind_mse", *costs)
    # Relative to a blind guess, so that settings with different numbers of users compare.
    blind = means["blind_mse"].where(means["blind_mse"] > 0)
    left = means[["mse", "mse_low", "mse_high"]].div(blind, axis=0).fillna({"mse": 1})
    most, least = left["mse"].idxmax(), left["mse"].idxmin()
    keys = differing(means, sweep.varied)
    best, worst = _point(means, most, keys), _point(means, least, keys)
    shares = [_percent_left(left["mse"][row]) for row in (most, least)]
    if not keys:
        page.headline = f"The attack is left with {shares[0]} of a blind guess's error."
    elif _overlap(left, "mse", most, least):
        page.headline = "No setting clearly protects better than another."
    else:
        page.headline = f"Senders are best protected at {best}."
    page.lede = "The more error that the strongest attack tried is left with, the better."
    if keys:
        page.lede = (
            f"The strongest attack tried is left with {shares[0]} of a blind guess's error at "
            f"{best}, and with {shares[1]} at {worst}. {_doubt(left, 'mse', most)}"
        )
    for row, name, share in zip(dict.fromkeys([most, least]), (best, worst), shares, strict=False):
        page.tiles.append(Tile(share, "of a blind guess's error", name))
        if "latency_p95" in costs:
            page.tiles.append(
                Tile(duration(means["latency_p95"][row]), "latency, 95th percentile", name)
            )
    charts = [
        Chart(f"Error against {label(key)}", _INTERVALS, partial(plots.sweep, sweep, "mse", key))
        for key in keys[:2] or differing(sweep.rows, sweep.keys[:1])
    ]
    if "observe" in sweep.keys and sweep.rows["observe"].nunique() > 1:
        only = {"method": means["method"][most]} if keys and "method" in means else {}
        caption = "".join(f"The method is {label(name)}. " for name in only.values()) + _INTERVALS
        draw = partial(plots.sweep, sweep, "mse", "observe", only=only)
        charts.append(Chart("Error against observation time", caption, draw))
    for cost in costs:
        if means[cost].max() > 1.05 * means[cost].min():
            caption = "Up and to the left is better. The line joins the settings that none beats."
            draw = partial(plots.tradeoff, sweep, cost, "mse")
            charts.append(Chart(f"Privacy against {_COSTS[cost]}", caption, draw))
    if charts:
        text = "Higher error means better protection, up to that of a blind guess."
        page.sections.append(Section("How the settings compare", text, charts))


def _percent_left(share: float) -> str:
    return percent(share) if share >= 0.1 else f"{number(float(f'{100 * share:.2g}'))}%"


def _add_measures(page: Report, sweep: Sweep, measures: list[str]) -> None:
    first = measures[0]
    means = at_end(sweep, first)
    most, least = means[first].idxmax(), means[first].idxmin()
    keys = differing(means, sweep.keys)
    if not keys:
        page.headline = f"The mean {label(first)} is {_mean(means, first, most)}."
        return
    high, low = (
        f"{_mean(means, first, row)} at {_point(means, row, keys)}" for row in (most, least)
    )
    page.headline = f"{label(first)} is highest at {_point(means, most, keys)}."
    if _overlap(means, first, most, least):
        page.headline = f"No setting clearly changes {label(first)}."
    page.lede = f"It runs from {low} to {high}. {_doubt(means, first, most)}"
    charts = [
        Chart(label(name), _INTERVALS, partial(plots.sweep, sweep, name, keys[0]))
        for name in measures
    ]
    page.sections.append(Section("How the settings compare", charts=charts))


def _overlap(means: pd.DataFrame, name: str, higher: int | str, lower: int | str) -> bool:
    low, high = means[f"{name}_low"][higher], means[f"{name}_high"][lower]
    return bool(low <= high or means[name][higher] == means[name][lower])


def _doubt(means: pd.DataFrame, name: str, top: int | str) -> str:
    if pd.isna(means[f"{name}_low"][top]):
        return _ONE_RUN
    close = sum(_overlap(means, name, top, row) for row in means.index.drop(top))
    if close:
        return f"The highest has a 95% interval that overlaps {counted(close, 'other')}."
    return "The highest has a 95% interval clear of all others."


def _point(means: pd.DataFrame, row: int | str, keys: list[str]) -> str:
    return ", ".join(f"{label(key)} = {setting(key, means[key][row])}" for key in keys)


def _mean(means: pd.DataFrame, name: str, row: int | str) -> str:
    return give_or_take(means[name][row], means[f"{name}_high"][row] - means[name][row])


def _numbers(sweep: Sweep, measures: list[str]) -> Table:
    means = at_end(sweep, *measures)
    keys = differing(means, sweep.keys)
    measures = [name for name in measures if means[name].any()][:MEASURES_SHOWN] or measures[:1]
    rows = [
        [setting(key, means[key][row]) for key in keys]
        + [f"{means['runs'][row]:,}", *(_mean(means, name, row) for name in measures)]
        for row in means.index[:ROWS_SHOWN]
    ]
    note = "Means ± 95% margins"
    note += ", after the longest observation." if "observe" in sweep.keys else "."
    note += f" The first {len(rows)} of {len(means):,} rows." * (len(rows) < len(means))
    return Table([label(name) for name in [*keys, "runs", *measures]], rows, note)
