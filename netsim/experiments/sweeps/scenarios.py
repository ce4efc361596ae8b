"""Sweeps of a scenario: each run is simulated once, then attacked in every way asked for."""

import math
import sys
import warnings
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from netsim import metrics
from netsim.base.plugins import REGISTRIES, load_plugins
from netsim.base.settings import read_toml
from netsim.errors import InputError
from netsim.experiments.scenario.scenario import Scenario, load_scenario
from netsim.experiments.sweeps.code import own_modules
from netsim.experiments.sweeps.grid import Point, Row, cell, describe
from netsim.experiments.sweeps.keys import check_keys
from netsim.experiments.sweeps.request import SweepRequest
from netsim.experiments.sweeps.runner import FailedRunsWarning, Study
from netsim.experiments.sweeps.worker import explain
from netsim.metrics.exposure_time import of_share
from netsim.metrics.timeline import Timeline
from netsim.solvers.exposure import measure_exposure
from netsim.solvers.methods import METHODS, attack, checked_options

Attacks = dict[str, tuple[str, dict[str, Any]]]  # by label: a method, and its options
Kinds = dict[tuple[str, str], Any]  # by registry and name

_RENAMED = {"dummies": "dummies_sent"}  # a varied [dummies] table has the column of that name
_REGISTRIES: dict[str, dict[str, Any]] = {**REGISTRIES, "attack": METHODS}


def scenario_study(scenario: Path, request: SweepRequest) -> Study:
    """Check the attacks, and the scenario at every point."""
    content = read_toml(scenario)
    load_plugins(request.plugins)
    attacks = _attacks(request.methods, scenario.parent)
    if (request.observe or request.exposed) and not attacks:
        key = "observe" if request.observe else "exposed"
        raise InputError(f"{key}: there is no attack to make; list some methods")
    check_keys(content, request)
    points = _checked_points(scenario, request)
    named = repr([content, request.fixed, [point.values for point in points], attacks])
    kinds = _session_kinds(named, request.plugins)
    seed = int(content.get("seed", 0)) if request.seed is None else request.seed
    main = ["exposed", "blind_exposed", "time_to_exposure" if request.exposed else "revealed"]
    main = [*main, "latency_mean"] if attacks else ["latency_mean", "overhead"]
    return Study(
        name=scenario.name,
        function=measure,
        modules=own_modules(*map(_code, kinds.values())),
        points=points,
        fixed={
            "scenario": scenario,
            "fixed": request.fixed,
            "methods": attacks,
            "observe": request.observe,
            "exposed": request.exposed,
            "plugins": request.plugins,
            "kinds": kinds,
        },
        repeats=request.repeats,
        seed=None if "seed" in request.varied else seed,
        by=["method", "observe"] if attacks else [],
        main=main,
    )


def measure(
    scenario: Path,
    fixed: dict[str, Any],
    changes: dict[str, Any],
    methods: Attacks,
    observe: list[float],
    exposed: float | None,
    plugins: list[Path],
    kinds: Kinds,
    seed: int | None = None,
) -> Iterator[Row]:
    """Make one run, and give a row for each attack and time. An attack fails alone."""
    loaded = load_in_worker(scenario, fixed | changes, plugins, kinds)
    run = loaded.run(seed)
    costs: Row = {_RENAMED.get(name, name): value for name, value in metrics.summary(run).items()}
    if not methods:
        yield costs
        return
    whole, observed = loaded.duration or math.inf, run.observed
    for label, (method, options) in methods.items():
        for time in sorted({min(time, whole) for time in [*observe, whole]}):
            try:
                seen = observed if time == whole else observed.between(0, time)
                estimate = attack(seen, method, **as_text(options))
                if (exposure := measure_exposure(estimate, run)).caution:
                    raise InputError(exposure.caution)  # its figures would read as safety
                found = exposure.shares() | estimate.score(run).as_dict()
                if exposed and time == whole:
                    found |= _times(Timeline(run, method, estimate, **as_text(options)), exposed)
            except (OSError, MemoryError):
                raise  # the machine's fault: the whole run is tried again on resuming
            except Exception as error:
                found = {"failure": explain(error)}
            yield {"method": label, "observe": time, **found, **costs}


def load_in_worker(
    scenario: Path, values: dict[str, Any], plugins: list[Path], kinds: Kinds
) -> Scenario:
    """Load a scenario with the code that it names."""
    load_plugins(plugins)  # afresh, so that nothing they keep passes from one run to the next
    for (registry, name), kind in kinds.items():
        _REGISTRIES[registry][name] = kind
    return load_scenario(scenario, values)


def _times(timeline: Timeline, share: float) -> Row:
    """Give the basis as two flags, so that a summary says of what share of the runs it holds."""
    found = of_share(timeline, share)
    return {
        "time_to_exposure": found.seconds,
        "time_is_extrapolated": int(found.basis == "extrapolated"),
        "time_is_lower_bound": int(found.basis == "at least"),
    }


def _attacks(methods: list[Any], folder: Path) -> Attacks:
    attacks: Attacks = {}
    for given in methods:
        options = dict(given) if isinstance(given, Mapping) else {"method": given}
        if not isinstance(method := options.pop("method", None), str):
            raise InputError(
                f'methods: each is a name, or a table like {{method = "bayes", seed = 1}}, '
                f"not {given!r}"
            )
        labels = {key: cell(value) for key, value in options.items()}
        options = {key: _as_file(value, folder) for key, value in options.items()}
        checked_options(method, as_text(options))
        attacks[f"{method}({describe(labels)})" if options else method] = method, options
    return attacks


def _as_file(option: Any, folder: Path) -> Any:
    """Make a `Path` of an option that names a file, so that it is watched and sent to workers."""
    is_file = isinstance(option, str) and Path(option).suffix and (folder / option).is_file()
    return folder / option if is_file else option


def as_text(options: dict[str, Any]) -> dict[str, Any]:
    return {key: str(value) if isinstance(value, Path) else value for key, value in options.items()}


def _checked_points(scenario: Path, request: SweepRequest) -> list[Point]:
    """Give each point its data files, or its problem. A grid may well have impossible corners."""
    points, longest = [], 0.0
    for point in request.points:
        try:
            loaded = load_scenario(scenario, request.fixed | point.values)
        except InputError as error:
            points.append(Point({}, point.labels, problem=str(error)))
        else:
            points.append(Point({"changes": point.values | loaded.files}, point.labels))
            longest = max(longest, loaded.duration or math.inf)
    if bad := [point for point in points if point.problem]:
        if len(bad) == len(points):
            raise InputError(bad[0].problem)
        warnings.warn(
            f"{len(bad):,} of {len(points):,} points cannot run, and the rest go on. "
            f"At {describe(bad[0].labels)}: {bad[0].problem}",
            FailedRunsWarning,
            stacklevel=5,
        )
    if (latest := max(request.observe, default=0)) > longest:
        raise InputError(
            f"observe: {latest:g} s is past the end of the run, at {longest:g} s; "
            "drop it, or lengthen the scenario's duration"
        )
    return points


def _session_kinds(text: str, plugins: list[Path]) -> Kinds:
    """Find what `text` names that only this process knows, such as a mix made in a notebook."""

    def workers_have(code: Any) -> bool:
        file = getattr(sys.modules.get(code.__module__), "__file__", None) or ""
        return code.__module__.startswith("netsim.") or Path(file) in plugins

    return {
        (registry, name): kind
        for registry, kinds in _REGISTRIES.items()
        for name, kind in kinds.items()
        if repr(name).lower() in text.lower() and not workers_have(_code(kind))
    }


def _code(kind: Any) -> Any:
    return kind if callable(kind) else kind.run
