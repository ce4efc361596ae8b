"""Deciding which pairs are related, and measuring such verdicts against the truth."""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from netsim.base.arrays import Bools, Floats, Ints
from netsim.base.plotting import draw
from netsim.errors import InputError
from netsim.solvers.estimate import Estimate
from netsim.solvers.score import true_shares
from netsim.trace.run import Run


def strongest(evidence: Floats, count: int) -> Bools:
    """Mark the `count` greatest entries. Among equals, the first are taken."""
    marks = np.zeros(evidence.size, bool)
    marks[np.argsort(-evidence, axis=None, kind="stable")[:count]] = True
    return marks.reshape(evidence.shape)


def link_share(estimate: Estimate, share: float) -> Estimate:
    """Link that `share` of all pairs which has the most evidence."""
    if not 0 <= share <= 1:
        raise InputError(f"the share of pairs to link must be from 0 to 1, not {share}")
    count = round(share * math.prod(estimate.shape))
    if count > len(estimate.cells):
        estimate = estimate.holding(np.arange(count))
    return estimate.with_values(linked=strongest(estimate.values["evidence"], count))


def link_from(estimate: Estimate, cut: float) -> Estimate:
    """Link the pairs whose evidence is `cut` or more."""
    if (estimate.elsewhere.get("evidence", np.zeros(1)) >= cut).any():
        estimate = estimate.holding(np.arange(estimate.evidence.size))
    return estimate.with_values(linked=estimate.values["evidence"] >= cut)


def link_by_cost(estimate: Estimate, *, false_link: float, missed_link: float) -> Estimate:
    """Link where it pays on average: P(related) > false_link / (false_link + missed_link)."""
    _check_costs(false_link, missed_link)
    if "related" not in estimate.values:
        raise InputError(
            f"{estimate.method or 'this method'} gives no probabilities to weigh costs by; use "
            "bayes, or take curves(estimate, run).cheapest_cut(...) from a simulated run"
        )
    bar = false_link / (false_link + missed_link)
    return estimate.with_values(linked=estimate.values["related"] > bar)


def decided(
    estimate: Estimate, directed: bool, false_link: float | None, missed_link: float | None
) -> Estimate:
    """Apply the options that change the question, or the rule for links. A cost left out is 1."""
    estimate = estimate if directed else undirected(estimate)
    if false_link is None and missed_link is None:
        return estimate
    return link_by_cost(estimate, false_link=false_link or 1, missed_link=missed_link or 1)


def undirected(estimate: Estimate) -> Estimate:
    """Ask whether either user writes to the other, and give both directions that answer.

    Chances combine as 1 - (1 - p)(1 - q), and are then the evidence. Other evidence adds up, as
    the logarithms of the contingency attack do. A pair is linked if either direction was.
    Profiles keep their direction.
    """
    if not estimate.diagnostics.get("directed", True):
        return estimate
    mirrors = mirrored(estimate.cells, estimate.senders, estimate.receivers)
    estimate = estimate.holding(mirrors[mirrors >= 0])
    mirrors = mirrored(estimate.cells, estimate.senders, estimate.receivers)

    def reverse(name: str) -> Any:
        values = estimate.values[name]
        return np.where(mirrors >= 0, values[estimate.cells.searchsorted(mirrors)], False)

    values, elsewhere = estimate.values, estimate.elsewhere
    both = {"linked": values["linked"] | reverse("linked")}
    if "related" in values:
        both["evidence"] = both["related"] = 1 - (1 - values["related"]) * (1 - reverse("related"))
        elsewhere = {name: each for name, each in elsewhere.items() if name != "evidence"}
    else:
        both["evidence"] = values["evidence"] + reverse("evidence")
    diagnostics = estimate.diagnostics | {"directed": False}
    return replace(estimate, values=values | both, elsewhere=elsewhere, diagnostics=diagnostics)


def mirrored(cells: Ints, senders: pd.Index, receivers: pd.Index) -> Ints:
    """Give the cell of each pair's reverse, or -1 if it has none or is its own.

    :meta private:
    """
    row, column = np.divmod(cells, len(receivers))
    row, column = senders.get_indexer(receivers)[column], receivers.get_indexer(senders)[row]
    mirrors = row * len(receivers) + column
    return np.where((row >= 0) & (column >= 0) & (mirrors != cells), mirrors, -1)


@dataclass(frozen=True)
class Confusion:
    """Pairs by truth and verdict, with the paper's five measures under their standard names.

    >>> table = Confusion(true_links=6, false_links=2, missed_links=4, true_strangers=88)
    >>> table.sensitivity, table.positive_predictive_value, table.classification_rate
    (0.6, 0.75, 0.94)
    """

    true_links: int
    false_links: int
    missed_links: int
    true_strangers: int

    @property
    def sensitivity(self) -> float:
        """The share of related pairs that are linked."""
        return _share(self.true_links, self.missed_links)

    @property
    def specificity(self) -> float:
        """The share of unrelated pairs that are not linked."""
        return _share(self.true_strangers, self.false_links)

    @property
    def positive_predictive_value(self) -> float:
        """The share of linked pairs that are related."""
        return _share(self.true_links, self.false_links)

    @property
    def negative_predictive_value(self) -> float:
        """The share of unlinked pairs that are unrelated."""
        return _share(self.true_strangers, self.missed_links)

    @property
    def classification_rate(self) -> float:
        """The share of all pairs that get the right verdict."""
        return _share(self.true_links + self.true_strangers, self.false_links + self.missed_links)

    @property
    def blind_rate(self) -> float:
        """The classification rate of giving every pair the commoner verdict."""
        sides = self.true_links + self.missed_links, self.true_strangers + self.false_links
        return _share(max(sides), min(sides))


@dataclass(frozen=True)
class Curves:
    """A row for each `cut`, from linking no pair to linking all whose evidence reaches the cut.

    `sensitivity` against `false_positive_rate` is the ROC curve, and `precision` against
    `sensitivity` the precision-recall curve. `true_links` and `false_links` are the counts.
    """

    table: pd.DataFrame

    @property
    def roc_area(self) -> float:
        """The chance that a related pair has more evidence than an unrelated one; ties are half."""
        return float(np.trapezoid(self.table["sensitivity"], self.table["false_positive_rate"]))

    @property
    def average_precision(self) -> float:
        """The area under the precision-recall curve, as a sum of steps."""
        return float((self.table["sensitivity"].diff() * self.table["precision"]).sum())

    @property
    def misclassified_at_true_count(self) -> float:
        """The share of wrong verdicts if as many are linked as are related; ties at random."""
        true = self.table["true_links"].to_numpy()
        linked = true + self.table["false_links"].to_numpy()
        return float(2 * (true[-1] - np.interp(true[-1], linked, true)) / linked[-1])

    def plot(self, ax: Any = None) -> Any:
        """Draw the ROC curve, as `plots.roc` does."""
        return draw("roc", self, ax)

    def cheapest_cut(self, *, false_link: float, missed_link: float) -> float:
        """Give the cut at which the two kinds of error cost least, for `link_from`."""
        _check_costs(false_link, missed_link)
        cost = false_link * self.table["false_links"] - missed_link * self.table["true_links"]
        return float(self.table["cut"].to_numpy()[cost.argmin()])


def confusion(estimate: Estimate, run: Run, *, directed: bool = True) -> Confusion:
    """Count the estimate's verdicts against the truth. Unless `directed`, a pair counts once."""
    _, linked, related = _labelled(estimate, run, directed)
    kinds = linked & related, linked & ~related, ~linked & related, ~linked & ~related
    return Confusion(*(int(kind.sum()) for kind in kinds))


def curves(estimate: Estimate, run: Run, *, directed: bool = True) -> Curves:
    """Try every cut of the estimate's evidence against the truth."""
    evidence, _, related = _labelled(estimate, run, directed)
    levels, sizes = np.unique(evidence, return_counts=True)
    hits = np.bincount(np.searchsorted(levels, evidence[related]), minlength=len(levels))
    true, linked = (np.append(0, np.cumsum(counts[::-1])) for counts in (hits, sizes))
    table = pd.DataFrame(
        {"cut": np.append(np.inf, levels[::-1]), "true_links": true, "false_links": linked - true}
    )
    return Curves(
        table.assign(
            sensitivity=table["true_links"] / true[-1],
            false_positive_rate=table["false_links"] / (linked[-1] - true[-1]),
            precision=table["true_links"] / linked,
        )
    )


def _labelled(estimate: Estimate, run: Run, directed: bool) -> tuple[Floats, Bools, Bools]:
    """List each pair's evidence, verdict and truth. Users never seen have the least evidence."""
    estimate = estimate if directed else undirected(estimate)
    truth = true_shares(run)
    senders = estimate.senders.union(truth["sender"].unique())
    receivers = estimate.receivers.union(truth["receiver"].unique())
    related = np.zeros((len(senders), len(receivers)), bool)
    writers, readers = pd.Index(truth["sender"]), pd.Index(truth["receiver"])
    related[senders.get_indexer(writers), receivers.get_indexer(readers)] = True
    axes: dict[str, Any] = {"index": senders, "columns": receivers}
    evidence = estimate.evidence.reindex(**axes, fill_value=-np.inf).to_numpy(copy=True)
    linked = estimate.linked.reindex(**axes, fill_value=False).to_numpy(copy=True)
    counted = np.ones_like(related)
    if not directed:
        both = senders.intersection(receivers)
        square = np.ix_(senders.get_indexer(both), receivers.get_indexer(both))
        for table in (evidence, linked, related):
            table[square] = np.maximum(table[square], table[square].T)
        counted[square] = np.tri(len(both), dtype=bool)
    return evidence[counted], linked[counted], related[counted]


def _check_costs(false_link: float, missed_link: float) -> None:
    if not (0 < false_link < math.inf and 0 < missed_link < math.inf):
        raise InputError(f"both costs must be above 0, not {false_link} and {missed_link}")


def _share(part: int, rest: int) -> float:
    return part / (part + rest) if part + rest else math.nan
