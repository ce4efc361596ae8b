"""The plot of a design search."""

from matplotlib.artist import Artist
from matplotlib.axes import Axes

from netsim.base.wording import time_unit
from netsim.errors import require_known
from netsim.experiments.design.result import Design
from netsim.plots.style import ATTACK, BLIND, INK, TRUTH, fit_scale, legend, styled

_COSTS = {"overhead": "Dummies per real message", "latency_p95": "Latency, 95th percentile (s)"}


def front(design: Design, cost: str = "overhead", ax: Axes | None = None) -> Axes:
    """Draw time to exposure against "overhead" or "latency_p95", for each setting tried.

    The settings that no other beats on all three are filled, and the limits are dashed.
    """
    require_known("cost", [cost], _COSTS)
    ax, points, need = styled(ax), design.points, design.require
    name, unit = time_unit(need.safe_for)
    # A time of 0 has no place on a logarithmic scale, so the far ones lie along the foot.
    times = points["time_to_exposure"].clip(lower=need.safe_for / 1000) / unit
    entries: list[tuple[Artist, str]] = []
    for is_front, face, edge, text in [
        (True, TRUTH, TRUTH, "front"),
        (False, "none", BLIND, "beaten"),
    ]:
        rows = points["on_front"] == is_front
        (dots,) = ax.plot(points[cost][rows], times[rows], "o", mfc=face, mec=edge, markersize=5)
        entries.append((dots, text))
    chosen = design.confirmed[cost], max(design.confirmed["time_to_exposure"] / unit, times.min())
    (star,) = ax.plot(*chosen, "*", color=ATTACK, markersize=14)
    legend(ax, [*entries, (star, "chosen" if design.is_met else "nearest")])
    ax.axhline(need.safe_for / unit, color=INK, linestyle="--", linewidth=1)
    if cost == "latency_p95" and need.latency_p95:
        ax.axvline(need.latency_p95, color=INK, linestyle="--", linewidth=1)
    fit_scale(ax.xaxis, points[cost])
    fit_scale(ax.yaxis, [*times, need.safe_for / unit])
    ax.set(xlabel=_COSTS[cost], ylabel=f"Time to exposure ({name})")
    return ax
