"""The default attack: every method that applies, combined without a look at the truth."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from netsim.base.arrays import Bools, Floats, Ints
from netsim.base.wording import counted
from netsim.solvers.classification import decided
from netsim.solvers.estimate import Estimate
from netsim.solvers.known import cells_of, known_pairs
from netsim.solvers.methods import Progress, attack, attack_method, checked_options, helpers
from netsim.trace.observed import Observed


@attack_method("auto")
def auto(observed: Observed, *, progress: Progress, **options: Any) -> Estimate:
    """Run `bayes`, with its `options`, and each other attack that may see what it cannot.

    A pair is linked if any of them links it, and takes its evidence from the surest, its `source`.
    A sender's profile comes from the method that is surest of their main contact. `why` says which
    evidence decided.

    >>> import netsim
    >>> sim = netsim.Simulation(netsim.TimedMix(period=1), seed=1)
    >>> sim.add_traffic(netsim.Population(users=20, rate=0.5, contacts=3))
    >>> netsim.attack(sim.run(until=2000).observed).method
    'bayes'
    """
    options = checked_options("bayes", options)
    directed = options.pop("directed", True)
    costs = options.pop("false_link", None), options.pop("missed_link", None)
    others = helpers(observed)
    share = 1 / (1 + len(others) / 4)
    found = [attack(observed, "bayes", progress=lambda done: progress(share * done), **options)]
    if found[0].diagnostics.get("misfit"):
        why = "the logs do not fit the system, so no method was believed"
        return replace(_combined(found, np.empty(0, np.int64)), why=why)
    for name in others:
        found.append(attack(observed, name))
        progress(share * (1 + (len(found) - 1) / 4))
    excluded = cells_of(known_pairs(observed, None, options.get("impossible")))
    return decided(_combined(found, excluded), directed, *costs)


def _combined(found: list[Estimate], excluded: Ints) -> Estimate:
    """Add to the first estimate, which is that of `bayes`, what the others know better."""
    first, receivers = found[0], found[0].shape[1]
    profiler = np.argmax([_confidence(each, first) for each in found], axis=0)
    added = [
        each.cells[
            each.values["linked"]
            | (profiler[each.cells // receivers] == k) & (each.values["probability"] > 1e-3)
        ]
        for k, each in enumerate(found)
    ]
    whole = first.holding(np.setdiff1d(np.concatenate(added), excluded)) if found[1:] else first
    row, column = np.divmod(whole.cells, receivers)
    values, source = dict(whole.values), np.zeros(len(row), np.int8)
    for k, other in enumerate(found[1:], 1):
        # Taking the best of several chances would add up their luck, so only a link counts.
        theirs = other.at("linked", row, column)
        taken = profiler[row] == k
        refuted = taken & _accounted(other)[row] & (other.at("probability", row, column) < 0.01)
        values["linked"] = values["linked"] & ~refuted
        surer = (theirs | taken) & (other.at("related", row, column) > values["related"])
        for name in ("related", "evidence", "z"):
            values[name] = np.where(surer | refuted, other.at(name, row, column), values[name])
        source[surer & ~values["linked"]] = k
        values["linked"] = values["linked"] | theirs
        values["probability"] = np.where(
            taken, other.at("probability", row, column), values["probability"]
        )
        # The other methods say who, and little of how much.
        values["low"] = np.minimum(values["low"], values["probability"])
        values["high"] = np.where(
            surer & (source == k), 1, np.maximum(values["high"], values["probability"])
        )

    methods = [each.method for each in found]
    links = np.bincount(source[values["linked"]], minlength=len(found))
    named = np.bincount(profiler, minlength=len(found))
    if found[1:]:
        values["source"] = np.array(methods, object)[source]
    elsewhere = whole.elsewhere | {"probability": whole.elsewhere["probability"] * (profiler == 0)}
    return replace(
        whole,
        values=values,
        elsewhere=elsewhere,
        unsure=whole.unsure.difference(whole.senders[profiler > 0]),
        method=methods[max(range(len(found)), key=lambda k: (links[k], named[k]))],
        why=_why(methods, links, first),
        diagnostics=first.diagnostics | {"links": dict(zip(methods, links.tolist(), strict=True))},
    )


def _confidence(estimate: Estimate, first: Estimate) -> Floats:
    """Give for each sender how sure the method is of the main contact that it names."""
    rows = np.arange(len(estimate.senders))
    columns = estimate.receivers.get_indexer(pd.Index(estimate.main_contacts()))
    share, is_linked = (estimate.at(name, rows, columns) for name in ("probability", "linked"))
    if estimate is first:
        # With a link it wins, since only it knows shares.
        return np.where(is_linked, 2, first.at("related", rows, columns))
    chances = estimate.diagnostics.get("confidence", share * is_linked)
    # A stream that matches beats a guess of `bayes`, but only one that surely does beats a link.
    is_matched = estimate.diagnostics.get("matched", False)
    return np.asarray(chances + np.where(_accounted(estimate), 3, is_matched))


def _accounted(estimate: Estimate) -> Bools:
    """Mark the senders whose very packets the method has found again, which `bayes` only infers."""
    return np.asarray(estimate.diagnostics.get("accounted", np.zeros(estimate.shape[0], bool)))


def _why(methods: list[str], links: Ints, first: Estimate) -> str:
    tallies = list(zip(methods, links.tolist(), strict=True))
    found = [f"{method} found {counted(count, 'link')}" for method, count in tallies if count]
    why = ", and beyond those ".join(found) or "no single pair stands out from chance"
    if others := [method for method, count in tallies if not count]:
        why += f"; {' and '.join(others)} added none" if found else f" under {' or '.join(others)}"
    if not first.diagnostics["converged"]:
        why += "; bayes has not converged, so its probabilities are rough"
    return why
