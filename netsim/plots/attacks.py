"""Plots of what an attack recovered, each beside a blind guess."""

import numpy as np
import pandas as pd
from matplotlib.artist import Artist
from matplotlib.axes import Axes

from netsim.base.wording import label, time_unit
from netsim.errors import require_known
from netsim.plots.style import ATTACK, BLIND, INK, TRUTH, as_percent, fit_scale, legend, styled
from netsim.solvers.classification import Curves
from netsim.solvers.estimate import Estimate
from netsim.solvers.score import true_shares
from netsim.trace.run import Run

RECEIVERS_SHOWN = 7


def profile(
    estimate: Estimate, sender: str, run: Run | None = None, ax: Axes | None = None
) -> Axes:
    """Draw one sender's recovered profile, and with a `run` the true one.

    The receivers are those with the largest share in either. Whiskers are the method's 95%
    intervals, if it gives any.

    >>> import netsim
    >>> sim = netsim.Simulation(netsim.TimedMix(period=1), seed=1)
    >>> sim.add_user("ann", netsim.Poisson({"bob": 1, "cy": 3}))
    >>> run = sim.run(until=100)
    >>> ax = profile(netsim.attack(run.observed, "least-squares"), "ann", run)
    >>> [tick.get_text() for tick in ax.get_yticklabels()]
    ['cy', 'bob']
    """
    require_known("sender", [sender], estimate.senders)
    shares = {"recovered": _row(estimate, "probability", sender)}
    if run is not None:
        truth = true_shares(run)
        shares = {"true": truth[truth["sender"] == sender].set_index("receiver")["share"], **shares}
    table = pd.DataFrame(shares).fillna(0)
    table = table.loc[table.max(axis=1).nlargest(RECEIVERS_SHOWN).index]
    table = table.sort_values(list(shares), ascending=False)

    ax, rows, height = styled(ax), np.arange(len(table)), 0.72 / len(shares)
    entries: list[tuple[Artist, str]] = []
    for place, name in enumerate(shares):
        middles = rows + (place + 0.5) * height - 0.36
        bars = ax.barh(middles, table[name], height, color=TRUTH if name == "true" else ATTACK)
        entries.append((bars[0], name))
    if (interval := _interval(estimate, sender)) is not None:
        ends = interval.reindex(table.index)
        ax.hlines(middles, ends["low"], ends["high"], INK, linewidth=1)
    blind = estimate.blind.reindex(table.index, fill_value=0)
    (marks,) = ax.plot(blind, rows, "D", color="white", markeredgecolor=INK, markersize=4.5)
    legend(ax, [*entries, (marks, "blind guess")])
    ax.set_yticks(rows, [label(name, 14) for name in table.index], parse_math=False)
    ax.set(xlabel="Share of the sender's messages", ylim=(len(table) - 0.4, -0.6))
    as_percent(ax.xaxis)
    ax.locator_params("x", nbins=5)
    ax.grid(False, axis="y")
    return ax


def _row(estimate: Estimate, name: str, sender: str) -> "pd.Series[float]":
    columns = np.arange(len(estimate.receivers))
    rows = np.repeat(estimate.senders.get_indexer(pd.Index([sender])), len(columns))
    return pd.Series(estimate.at(name, rows, columns), estimate.receivers)


def _interval(estimate: Estimate, sender: str) -> pd.DataFrame | None:
    if "low" in estimate.held:
        return pd.DataFrame({end: _row(estimate, end, sender) for end in ("low", "high")})
    if "error" not in estimate.held:
        return None
    shares, margin = _row(estimate, "probability", sender), 1.96 * _row(estimate, "error", sender)
    return pd.DataFrame({"low": shares - margin, "high": shares + margin})


def exposure(senders: pd.DataFrame, ax: Axes | None = None) -> Axes:
    """Draw a table from `metrics.exposure`: a dot for each sender, by messages sent.

    Exposure below 0 is drawn at 0. The dashed line is the mean of a blind guess's.
    """
    ax, messages = styled(ax), senders["messages"].clip(lower=1)
    size, alpha = (36, 0.85) if len(senders) <= 100 else (12, 0.5)
    entries: list[tuple[Artist, str]] = []
    for is_right, colour, name in [(True, ATTACK, "named"), (False, BLIND, "missed")]:
        rows = senders["is_right"] == is_right
        heights = senders["exposure"][rows].clip(lower=0)
        dots = ax.scatter(messages[rows], heights, size, colour, alpha=alpha, linewidths=0)
        entries.append((dots, name))
    blind = senders["blind_exposure"].clip(lower=0).mean()
    legend(ax, [*entries, (ax.axhline(blind, color=BLIND, linestyle="--"), "blind guess")])
    fit_scale(ax.xaxis, messages)
    ax.set(xlabel="Messages sent", ylabel="Profile recovered", ylim=(-0.04, 1.04))
    as_percent(ax.yaxis)
    return ax


def roc(curves: Curves, ax: Axes | None = None) -> Axes:
    """Draw the share of related pairs that are linked against that of unrelated ones."""
    ax, table = styled(ax), curves.table
    (line,) = ax.plot(table["false_positive_rate"], table["sensitivity"], color=ATTACK, linewidth=2)
    (chance,) = ax.plot([0, 1], [0, 1], "--", color=BLIND)
    legend(ax, [(line, f"area {curves.roc_area:.3f}"), (chance, "chance")])
    ax.set(xlabel="Unrelated pairs linked", ylabel="Related pairs linked")
    as_percent(ax.xaxis)
    as_percent(ax.yaxis)
    return ax


def learning_curve(curve: pd.DataFrame, ax: Axes | None = None) -> Axes:
    """Draw a table from `metrics.learning_curve`: exposure against the time spent watching."""
    ax = styled(ax)
    name, unit = time_unit(curve["watched"].max())
    times = curve["watched"] / unit
    (blind,) = ax.plot(times, curve["blind_exposed"], "--", color=BLIND, marker=".")
    (found,) = ax.plot(times, curve["revealed"], "s-", color=TRUTH, markersize=4)
    (named,) = ax.plot(times, curve["exposed"], "o-", color=ATTACK, linewidth=2)
    legend(ax, [(named, "named"), (blind, "named blindly"), (found, "found")])
    fit_scale(ax.xaxis, times)
    ax.set(xlabel=f"Time spent watching ({name})", ylabel="Exposure", ylim=(-0.04, 1.04))
    as_percent(ax.yaxis)
    return ax
