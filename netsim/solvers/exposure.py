"""The one measure of what an attack gives away, which drives every headline."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from netsim.base.arrays import Floats, Ints
from netsim.base.wording import counted, percent
from netsim.errors import InputError
from netsim.solvers.estimate import Estimate
from netsim.solvers.score import true_shares
from netsim.trace.run import Run

FALSE_LINK_RATE = 0.05


@dataclass(frozen=True)
class Exposure:
    """What an attack gives away about the users whom the observer watched, beside a blind guess.

    Of the `senders`, the main contact is `named` for some: nobody else gets more of the sender's
    messages than the receiver whom the attack puts first. Of the `relationships`, some are `found`:
    they lie in the longest run of the attack's ranking in which at most `false_link_rate` of the
    pairs are unrelated. A blind guess ranks receivers by their deliveries. `links` counts the
    attack's own verdicts, which it made without the truth, and `false_links` the wrong ones.

    `by_sender` has the receiver `named`, that receiver's `estimated` and `true` share of the
    sender's messages, `is_right` and `blind_is_right`. `caution` is the attack's reason, if it has
    one, why low counts do not show that the system is safe.
    """

    senders: int
    named: int
    blind_named: int
    relationships: int
    found: int
    blind_found: int
    false_link_rate: float
    links: int
    false_links: int
    by_sender: pd.DataFrame = field(repr=False, compare=False)
    caution: str | None = None

    def as_dict(self) -> dict[str, Any]:
        """Give the counts, with those named and those found also as shares."""
        counts = {name: value for name, value in vars(self).items() if name != "by_sender"}
        return self.shares() | counts

    def shares(self) -> dict[str, float]:
        """Give the shares of senders `exposed` and relationships `revealed`, and `blind_` ones."""
        senders, relationships = (count or np.nan for count in (self.senders, self.relationships))
        return {
            "exposed": self.named / senders,
            "blind_exposed": self.blind_named / senders,
            "revealed": self.found / relationships,
            "blind_revealed": self.blind_found / relationships,
        }

    def headline(self, opening: str = "An observer") -> str:
        """Give the finding in a sentence: with the relationships found if they say more."""
        return self._finding(opening) + (f" But {self.caution}." if self.caution else "")

    def _finding(self, opening: str) -> str:
        if not self.senders:
            return f"{opening} sees both ends of no relationship, so exposure cannot be measured."
        named = f"the main contact of {self.named:,} of {counted(self.senders, 'sender')}"
        shares = self.shares()
        if self.found > self.blind_found and shares["revealed"] > shares["exposed"]:
            return (
                f"{opening} can find {self.found:,} of "
                f"{counted(self.relationships, 'relationship')}, and name {named}."
            )
        # Within two standard errors, as McNemar's test counts them, the gain may be luck.
        differ = (self.by_sender["is_right"] != self.by_sender["blind_is_right"]).sum()
        if self.named - self.blind_named <= 2 * np.sqrt(differ):
            return f"{opening} names {named}; a blind guess names {self.blind_named:,}."
        return f"{opening} can name {named}."

    def table(self) -> pd.DataFrame:
        """Give the two counts as rows, with the columns `attack`, `blind guess` and `out of`."""
        found = f"Relationships found at {percent(self.false_link_rate)} false links"
        rows = {
            "Main contacts named": (self.named, self.blind_named, self.senders),
            found: (self.found, self.blind_found, self.relationships),
        }
        return pd.DataFrame.from_dict(rows, "index", columns=["attack", "blind guess", "out of"])

    def __str__(self) -> str:
        return f"{self.headline()}\n{self.table().to_string()}"

    def _repr_html_(self) -> str:
        return f"<p>{self.headline()}</p>{self.table().to_html()}"


def measure_exposure(
    estimate: Estimate, run: Run, false_link_rate: float = FALSE_LINK_RATE
) -> Exposure:
    """Count the main contacts that `estimate` names, and the relationships that it finds.

    Only relationships whose two ends the observer saw count, so unwatched users dilute nothing.

    >>> import netsim
    >>> sim = netsim.Simulation(netsim.TimedMix(period=1), seed=1)
    >>> sim.add_traffic(netsim.Population(users=20, rate=1, contacts=3))
    >>> run = sim.run(until=2000)
    >>> found = measure_exposure(netsim.attack(run.observed, "least-squares"), run)
    >>> found.named, found.found, found.relationships
    (20, 60, 60)
    """
    if not 0 <= false_link_rate < 1:
        raise InputError(f"false_link_rate: should be from 0 to under 1, not {false_link_rate}")
    truth, held = watched_relationships(estimate, run), estimate.held
    height, width = len(estimate.senders), len(estimate.receivers)
    related = np.isin(_cells(held, width), _cells(truth, width))
    linked = held["linked"].to_numpy(bool)
    found = _found(  # the pairs that are not held tie for the last place
        np.append(estimate.values["evidence"], -np.inf),
        np.append(related, len(truth) - related.sum()),
        np.append(np.ones(len(held)), height * width - len(held)),
        false_link_rate,
    )
    writers, everyone = np.bincount(truth["column"], minlength=width), np.full(width, height)
    by_sender = main_contacts(estimate, truth)
    return Exposure(
        senders=len(by_sender),
        named=int(by_sender["is_right"].sum()),
        blind_named=int(by_sender["blind_is_right"].sum()),
        relationships=len(truth),
        found=found,
        blind_found=_found(np.asarray(estimate.blind, float), writers, everyone, false_link_rate),
        false_link_rate=false_link_rate,
        links=int(linked.sum()),
        false_links=int((linked & ~related).sum()),
        by_sender=by_sender,
        caution=estimate.diagnostics.get("caution"),
    )


def watched_relationships(estimate: Estimate, run: Run, *, unseen: bool = False) -> pd.DataFrame:
    """Give the `true_shares` whose two ends were seen, with their `row` and `column`.

    With `unseen` the others stay, and -1 stands for a user who is not in the estimate.
    """
    truth = true_shares(run)
    truth["row"] = estimate.senders.get_indexer(pd.Index(truth["sender"]))
    truth["column"] = estimate.receivers.get_indexer(pd.Index(truth["receiver"]))
    return truth if unseen else truth[(truth["row"] >= 0) & (truth["column"] >= 0)]


def _cells(pairs: pd.DataFrame, width: int) -> Ints:
    return (pairs["row"] * width + pairs["column"]).to_numpy(np.int64)


def _found(evidence: Floats, related: Any, pairs: Any, false_link_rate: float) -> int:
    """Count the related pairs above the lowest cut that keeps to the rate. Ties stay together."""
    _, level = np.unique(-evidence, return_inverse=True)
    true, taken = (np.bincount(level, weights).cumsum() for weights in (related, pairs))
    return int(true[taken - true <= false_link_rate * taken].max(initial=0))


def main_contacts(estimate: Estimate, truth: pd.DataFrame) -> pd.DataFrame:
    """Hold the receivers that an attack names against the `true_shares` of some senders."""
    shares = truth.set_index(["sender", "receiver"])["share"]
    is_own = (truth["sender"].astype(str) == truth["receiver"].astype(str)).to_numpy()
    most = shares[~is_own].groupby("sender").max()
    senders = most.index

    def true_share(receivers: Any) -> Floats:
        pairs = pd.MultiIndex.from_arrays([senders, receivers])
        return shares.reindex(pairs, fill_value=0).to_numpy()

    busiest = estimate.blind_contacts(senders)
    named = estimate.main_contacts().reindex(senders).fillna(busiest)
    rows = estimate.senders.get_indexer(senders)
    shown = estimate.at(
        "probability", rows.clip(0), estimate.receivers.get_indexer(pd.Index(named))
    )
    columns = {
        "named": named,
        "estimated": np.where(rows >= 0, shown, estimate.blind[busiest]),
        "true": true_share(named),
        "is_right": np.isclose(true_share(named), most),
        "blind_is_right": np.isclose(true_share(busiest), most),
    }
    return pd.DataFrame(columns, senders)
