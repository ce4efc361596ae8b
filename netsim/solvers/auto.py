"""The default attack: every method that applies, combined without a look at the truth."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from netsim.base.arrays import Bools, Floats, Ints
from netsim.base.wording import counted
from netsim.solvers.chance import OPEN, verdicts
from netsim.solvers.classification import decided
from netsim.solvers.estimate import Estimate
from netsim.solvers.known import cells_of, known_pairs, ruled_out
from netsim.solvers.methods import Progress, attack, attack_method, checked_options, helpers
from netsim.trace.observed import Observed


@attack_method("auto")
def auto(observed: Observed, *, progress: Progress, **options: Any) -> Estimate:
    """Run `bayes`, with its `options`, and each other attack that may see what it cannot.

    A pair is linked if any of them links it, and takes its evidence from the surest, its `source`.
    A sender's profile is the mean of theirs, weighted by how sure each is of the main contact,
    unless one settles it. `why` says which evidence decided.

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
    known = known_pairs(observed, options.get("related"), options.get("impossible"))
    certain, excluded = cells_of(known > 0), cells_of(known < 0)
    if found[0].diagnostics.get("misfit"):
        why = "the logs do not fit the system, so no method was believed"
        return replace(_combined(found, certain), why=why)
    for name in others:
        found.append(ruled_out(attack(observed, name), excluded))
        progress(share * (1 + (len(found) - 1) / 4))
    return decided(_combined(found, certain), directed, *costs)


def _combined(found: list[Estimate], certain: Ints) -> Estimate:
    """Add to the first estimate, which is that of `bayes`, what the others know better.

    The `certain` cells were known beforehand to be related.
    """
    first, receivers = found[0], found[0].shape[1]
    weights, profiler = _weights(found)
    added = [
        each.cells[
            each.values["linked"]
            | (each.values["related"] == OPEN)
            | (weight[each.cells // receivers] * each.values["probability"] > 1e-3)
        ]
        for weight, each in zip(weights, found, strict=True)
    ]
    whole = first.holding(np.concatenate(added)) if found[1:] else first
    row, column = np.divmod(whole.cells, receivers)
    values, source = dict(whole.values), np.zeros(len(row), np.int8)
    values["probability"] = weights[0, row] * values["probability"]
    rest = weights[0] * whole.elsewhere["probability"]
    for k, other in enumerate(found[1:], 1):
        # The best of several chances would add up their luck, so it takes a link or the lead.
        theirs = other.at("linked", row, column)
        taken = profiler[row] == k
        refuted = taken & _accounted(other)[row] & (other.at("probability", row, column) < 0.01)
        refuted &= np.isin(whole.cells, certain, invert=True)
        values["linked"] = values["linked"] & ~refuted
        related, z = (other.at(name, row, column) for name in ("related", "z"))
        stands = theirs | (related == OPEN)
        surer = (stands | taken) & (related > values["related"])
        # A mere suspicion counts only as far as its method does.
        mean = values["related"] + weights[k, row] * (related - values["related"])
        suspected = verdicts(1 - mean, z) | {"z": z}
        for name in ("related", "evidence", "z"):
            values[name] = np.where(surer, suspected[name], values[name])
            values[name] = np.where(
                surer & stands | refuted, other.at(name, row, column), values[name]
            )
        source[(surer | theirs) & ~values["linked"]] = k
        values["linked"] = values["linked"] | theirs
        values["probability"] += weights[k, row] * other.at("probability", row, column)
        # Shares too small to hold are spread over the pairs that are not held.
        small = other.values["probability"] * np.isin(other.cells, whole.cells, invert=True)
        small = np.bincount(other.cells // receivers, small, len(rest))
        rest += weights[k] * small / whole.not_held.clip(1e-9)
        # The other methods say who, and little of how much.
        values["high"] = np.where(source == k, 1, values["high"])
    methods = [each.method for each in found]
    if found[1:]:
        values["low"] = np.minimum(values["low"], values["probability"])
        values["high"] = np.maximum(values["high"], values["probability"])
        values["source"] = np.array(methods, object)[source]

    links = np.bincount(source[values["linked"]], minlength=len(found))
    named = np.bincount(profiler, minlength=len(found))
    return replace(
        whole,
        values=values,
        elsewhere=whole.elsewhere | {"probability": rest},
        unsure=whole.unsure.difference(whole.senders[profiler > 0]),
        method=methods[max(range(len(found)), key=lambda k: (links[k], named[k]))],
        why=_why(methods, links, first),
        diagnostics=first.diagnostics | {"links": dict(zip(methods, links.tolist(), strict=True))},
    )


def _weights(found: list[Estimate]) -> tuple[Floats, Ints]:
    """Give each method's part in each sender's profile, and the method that counts most there.

    Picking the surest alone would waste the rest, and no two are sure on quite the same scale.
    """
    first, (senders, receivers) = found[0], found[0].shape
    weights, shares, traced = np.zeros((3, len(found), senders))
    links, accounts = np.zeros((2, len(found), senders), bool)
    for k, each in enumerate(found):
        main = np.arange(senders), each.receivers.get_indexer(pd.Index(each.main_contacts()))
        shares[k], links[k] = each.at("probability", *main).clip(1e-12), each.at("linked", *main)
        has_profile = np.bincount(each.cells // receivers, each.values["probability"], senders) > 0
        sure = each.diagnostics.get("confidence", 1.0) + each.diagnostics.get("matched", 0)
        weights[k] = (sure + links[k] + _accounted(each)) * (has_profile | (each is first))
        accounts[k] = _accounted(each) & has_profile
        traced[k] = sure * has_profile * (each.method == "packet-tracing")
    # Tracing weighs the same timing and more, so it displaces the rest as far as it reaches.
    # Of the rest only `bayes` knows shares, so its link stands, unless the very packets are found.
    rest = np.where(links[0], np.arange(len(found))[:, None] == 0, 1 - traced.max(axis=0))
    parts = weights * np.where(accounts.any(axis=0), accounts, np.where(traced > 0, 1, rest))
    leader = np.argmax(parts * shares, axis=0)
    parts[1:, (leader == 0) & first.senders.isin(first.unsure)] = 0  # the blind guess stands
    return parts / parts.sum(axis=0), leader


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
