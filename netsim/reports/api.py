"""Making the right report of whatever is given."""

import os
from collections.abc import Callable
from pathlib import Path

from netsim.base.files import PathLike
from netsim.errors import InputError
from netsim.experiments.design.result import FACTS, Design, load_design
from netsim.experiments.episode import Episode
from netsim.experiments.sweeps.folder import PLAN
from netsim.experiments.sweeps.result import Sweep, load_sweep
from netsim.reports.attacks import observation_report, run_report
from netsim.reports.designs import design_report
from netsim.reports.episodes import episode_report
from netsim.reports.page import Report
from netsim.reports.sweeps import sweep_report
from netsim.trace import folders
from netsim.trace.observed import Observed, load_observed
from netsim.trace.run import Run, load_run

_OPENERS: dict[str, Callable[[Path], Run | Observed | Sweep | Design]] = {
    folders.RUN.marker: load_run,
    folders.OBSERVATION.marker: load_observed,
    PLAN: load_sweep,
    FACTS: load_design,
}


def report(
    source: Run | Observed | Sweep | Design | Episode | PathLike,
    out: PathLike | None = None,
    *,
    method: str | None = None,
    overwrite: bool = False,
    progress: Callable[[float], None] = lambda _: None,
) -> Report:
    """Make one offline page that leads with the finding, and write it to `out` if that is given.

    `source` is a run, an observation, a sweep, a design, an episode, or the folder of one. For a
    folder, `out` defaults to report.html within it. Runs and observations are attacked with
    `method`, by default "auto". A run with a sharing sender tells of its episode instead, unless
    a method is named.

    >>> import netsim
    >>> sim = netsim.Simulation(netsim.TimedMix(period=60), seed=1)
    >>> sim.add_traffic(netsim.Population(users=20, rate=0.01, contacts=3))
    >>> report(sim.run(until="3 days"), method="least-squares").headline
    'After 3 days, an observer can name the main contact of 20 of 20 senders.'
    """
    if isinstance(source, str | os.PathLike):
        folder = Path(source)
        source, out = _open(folder), out or folder / "report.html"
    folders.REPORT_FILE.check(out, overwrite)
    if isinstance(source, Sweep | Design | Episode) and method:
        raise InputError("a method is for a run or an observation; a sweep names its own methods")
    match source:
        case Run() if "sharing" in source.logs and not method:
            senders = source.logs["sharing"]["user"]
            page = episode_report([Episode(source, sender) for sender in senders])
        case Episode():
            page = episode_report([source])
        case Run():
            page = run_report(source, method or "auto", progress)
        case Observed():
            page = observation_report(source, method or "auto", progress)
        case Sweep():
            page = sweep_report(source)
        case Design():
            page = design_report(source)
        case _:
            raise InputError(
                "a report is of a run, an observation, a sweep, a design, an episode or a folder, "
                f"not a {type(source).__name__}"
            )
    if out is not None:
        page.save(out, overwrite=overwrite)
    return page


def _open(folder: Path) -> Run | Observed | Sweep | Design:
    for marker, load in _OPENERS.items():
        if (folder / marker).exists():
            return load(folder)
    if not folder.exists():
        raise InputError(f"{folder}: no such folder")
    raise InputError(
        f"{folder}: not the folder of a run, an observation or a sweep; make one with netsim run, "
        "or netsim sweep"
    )
