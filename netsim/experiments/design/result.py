"""The answer of a design search, and its folder."""

import json
import math
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import pandas as pd
import tomli_w

from netsim.base.files import OutputKind, PathLike
from netsim.base.settings import seconds
from netsim.base.wording import duration, number, percent, setting
from netsim.errors import InputError
from netsim.experiments.design.request import Requirement
from netsim.experiments.scenario.tables import as_tables
from netsim.experiments.sweeps.grid import cell
from netsim.trace.tables import write_csv

FORMAT = 1
FACTS, TRIALS, SCENARIO, NEAREST = "design.json", "trials.csv", "scenario.toml", "nearest-miss.toml"
FIGURES = ["overhead", "latency_p95", "time_to_exposure"]
_MARK = "# Found by netsim design."
_SCENARIO_FILE = OutputKind("a scenario from netsim design")
_FILES = {
    FACTS: OutputKind("a design from netsim"),
    TRIALS: OutputKind("a design's trials"),
    SCENARIO: _SCENARIO_FILE,
    NEAREST: _SCENARIO_FILE,
}


@dataclass(frozen=True, repr=False, eq=False)
class Design:
    """What a search found. `best` holds the values by dotted key, or None if nothing was enough.

    `chosen` is `best`, or else the nearest miss. `trials` has a row for every run, of which those
    marked `confirms` are the fresh seeds of `chosen`. `scenario` is the scenario with its values.
    """

    name: str
    require: Requirement
    chosen: dict[str, Any]
    is_met: bool
    trials: pd.DataFrame
    scenario: dict[str, Any]
    has_default_attack: bool

    @property
    def best(self) -> dict[str, Any] | None:
        """The cheapest values that met the requirement on fresh seeds."""
        return self.chosen if self.is_met else None

    @cached_property
    def confirmed(self) -> dict[str, float]:
        """The means over the fresh seeds. For times to exposure, the medians."""
        runs = self.trials[self.trials["confirms"]]
        names = [*FIGURES, "time_low", "loss", "exposed", "blind_exposed", "simulated", "watched"]
        means = {name: float(runs[name].mean(skipna=False)) for name in names}
        times = {name: float(runs[name].median()) for name in ("time_to_exposure", "time_low")}
        return means | times

    @cached_property
    def points(self) -> pd.DataFrame:
        """Each setting tried, with its `runs`, its mean figures, and whether it is `on_front`."""
        worked = self.trials[self.trials["failure"].isna()]
        points = worked.groupby(list(self.chosen), sort=False, as_index=False).agg(
            runs=("seed", "size"),
            overhead=("overhead", "mean"),
            latency_p95=("latency_p95", "mean"),
            time_to_exposure=("time_to_exposure", "median"),
        )
        costs = points[FIGURES].fillna(math.inf).to_numpy() * [1, 1, -1]
        beats = (costs[:, None] <= costs).all(axis=2) & (costs[:, None] < costs).any(axis=2)
        return points.assign(on_front=~beats.any(axis=0))

    @property
    def front(self) -> pd.DataFrame:
        """The settings tried that no other beats on overhead, latency and time to exposure."""
        front = self.points[self.points["on_front"]].drop(columns="on_front")
        return front.sort_values("overhead", ignore_index=True)

    @property
    def attacks(self) -> list[str]:
        """The attacks that the chosen values were tested against."""
        listed = self.trials.loc[self.trials["confirms"], "attacks"]
        return list(dict.fromkeys(name for names in listed for name in names.split("; ")))

    @property
    def time(self) -> str:
        """The time to exposure on the fresh seeds, in words.

        :meta private:
        """
        bases = self.trials.loc[self.trials["confirms"], "basis"]
        hedge = "at least" if (bases == "at least").mean() >= 0.5 else "about"
        return f"{hedge} {duration(self.confirmed['time_to_exposure'])}"

    @property
    def headline(self) -> str:
        """The answer in a sentence."""
        values = ", ".join(f"{key} = {setting(key, cell(v))}" for key, v in self.chosen.items())
        wanted = f"safe for {duration(self.require.safe_for)}"
        if self.is_met:
            if not self.has_default_attack:  # which may be far stronger
                wanted += f" against {', '.join(self.attacks)} alone"
            return f"The cheapest design found that is {wanted} has {values}."
        wanted += " within the latency limit" * bool(self.require.latency_p95)
        return f"Nothing in the ranges was shown to be {wanted}. The nearest miss has {values}."

    @property
    def details(self) -> str:
        """What the fresh seeds showed, and how."""
        found, need = self.confirmed, self.require
        delivery = f"delivers 95% within {duration(found['latency_p95'])}"
        if math.isnan(found["latency_p95"]):
            delivery = "has not delivered 95% when the run ends"
        if found["loss"] > 0:
            delivery = f"loses {percent(found['loss'])} of messages; of the rest, it {delivery}"
        is_slow = (self.points["latency_p95"] > (need.latency_p95 or math.inf)).all()
        if is_slow and not self.is_met:
            quickest = duration(self.points["latency_p95"].min())
            delivery += f". No setting tried kept to the latency limit: the best took {quickest}"
        how = f"Each run simulated {duration(found['simulated'])}"
        if found["watched"] > found["simulated"] + 1e-6:  # to which it was rounded
            how += f", with more real traffic, to stand for {duration(found['watched'])}"
        if found["watched"] < need.safe_for:
            how += f"; that vouches for no more than {duration(found['time_low'])}"
            if not (self.is_met or is_slow) and found["time_low"] >= found["watched"] / 2:
                how += ", so a longer log or more `packets` may change the answer"
        for table in as_tables(self.scenario["traffic"]):
            if skip := table.get("skip"):
                how += f". The replay begins {duration(seconds(skip))} into its log"
        better = "a better attack" if self.has_default_attack else "netsim's default attack"
        chance = ""
        if found["blind_exposed"] > need.exposed:
            blind = percent(found["blind_exposed"])
            chance = f" Even a blind guess names {blind}, whatever the system."
        return (
            f"On {self.trials['confirms'].sum()} fresh seeds, it sends {number(found['overhead'])} "
            f"dummies for each real message, and {delivery}. "
            f"It takes {self.time} until more than {percent(need.exposed)} of senders have "
            f"their main contact named.{chance} {how}. It was tested against "
            f"{', '.join(self.attacks)}; {better} may be quicker."
        )

    def __str__(self) -> str:
        return f"{self.headline}\n{self.details}"

    def __repr__(self) -> str:
        return f"<Design: {self.headline}>"


def check_folder(folder: Path, overwrite: bool) -> None:
    """Refuse a folder in which a design would replace a file that is not an earlier design's."""
    for name, kind in _FILES.items():
        kind.check(folder / name, overwrite)


def save(design: Design, folder: Path) -> None:
    """Write the scenario, the trials and last the facts, into a folder that has been checked."""
    name, other = (SCENARIO, NEAREST) if design.is_met else (NEAREST, SCENARIO)
    if (folder / other).is_file() and _SCENARIO_FILE.is_own(folder / other):
        (folder / other).unlink()  # an earlier answer, which no longer stands
    with _SCENARIO_FILE.writing(folder / name, overwrite=True) as draft:
        text = f"{_MARK}\n# {design.headline}\n\n{tomli_w.dumps(design.scenario)}"
        draft.write_text(text, encoding="utf-8")
    write_csv(design.trials, folder / TRIALS, _FILES[TRIALS], overwrite=True)
    facts = vars(design) | {
        "require": design.require.model_dump(),
        "trials": design.trials.to_dict("list"),
    }
    stored = {key: facts[key] for key in Design.__dataclass_fields__}
    with _FILES[FACTS].writing(folder / FACTS, overwrite=True) as draft:
        marks = {"format": "netsim design", "format_version": FORMAT}
        draft.write_text(json.dumps(marks | stored, indent=1) + "\n")


def load_design(folder: PathLike) -> Design:
    """Read the finished design search in `folder`."""
    path = Path(folder) / FACTS
    if not path.is_file():
        raise InputError(f"{folder}: holds no finished design; run netsim design, which resumes")
    try:
        stored: Mapping[str, Any] = json.loads(path.read_bytes())
        if (version := stored["format_version"]) == FORMAT:
            facts = {key: stored[key] for key in Design.__dataclass_fields__}
            made = {
                "require": Requirement(**facts["require"]),
                "trials": pd.DataFrame(facts["trials"]),
            }
            facts.update(made)
            return Design(**facts)
    except (ValueError, TypeError, KeyError):
        raise InputError(f"{path}: damaged; run netsim design again, which resumes") from None
    raise InputError(f"{folder}: written in format {version}; upgrade netsim to read it")
