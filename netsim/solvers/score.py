"""How close an estimate is to the truth, beside what a blind guess achieves."""

from dataclasses import dataclass, field, fields
from typing import Any, Protocol

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from netsim.base.arrays import Floats, Ints
from netsim.errors import InputError
from netsim.trace.run import Run

TRUTHS = {
    "configured": "the configured profiles",
    "realised": "the shares realised over the whole run",
    "mixed": "the configured profiles, or realised shares where a sender has none",
}


class _Scored(Protocol):
    """The part of an `Estimate` that a score reads."""

    @property
    def senders(self) -> pd.Index: ...
    @property
    def blind(self) -> "pd.Series[float]": ...
    @property
    def unsure(self) -> pd.Index: ...
    @property
    def cells(self) -> Ints: ...
    @property
    def values(self) -> dict[str, NDArray[Any]]: ...
    @property
    def elsewhere(self) -> dict[str, Floats]: ...
    def at(self, name: str, rows: ArrayLike, columns: ArrayLike) -> NDArray[Any]: ...


@dataclass(frozen=True)
class Score:
    """Errors of an estimate, each beside that of a blind guess. Lower is better.

    `truth` is "configured" profiles, shares "realised" over the whole run, or "mixed" when that
    differs by sender. `mse` is the mean squared error per probability with senders weighed
    equally, and `weighted_mse` with senders weighed by real messages sent. Every true sender
    counts: one who is `unsure`, or was never seen, is charged the blind guess's error.
    `misclassified` is the share of pairs on which `linked` is wrong; a blind guess gives every
    pair the commoner verdict.

    `by_sender` has each sender's `messages`, and `error` and `blind_error` summed over receivers.
    """

    truth: str
    senders: int
    receivers: int
    unsure: int
    mse: float
    blind_mse: float
    weighted_mse: float
    blind_weighted_mse: float
    misclassified: float
    blind_misclassified: float
    by_sender: pd.DataFrame = field(repr=False, compare=False)

    @property
    def title(self) -> str:
        """Say which truth the estimate was held against.

        :meta private:
        """
        return f"Against {TRUTHS[self.truth]}"

    def table(self) -> pd.DataFrame:
        """Give the three errors as rows, with the columns `attack` and `blind guess`."""
        rows = {
            "Squared error per probability": (self.mse, self.blind_mse),
            "The same, weighed by messages": (self.weighted_mse, self.blind_weighted_mse),
            "Share of pairs misclassified": (self.misclassified, self.blind_misclassified),
        }
        return pd.DataFrame.from_dict(rows, "index", columns=["attack", "blind guess"])

    def as_dict(self) -> dict[str, Any]:
        """Give every figure, without the table."""
        return {item.name: getattr(self, item.name) for item in fields(self) if item.repr}

    def __str__(self) -> str:
        return f"{self.title}:\n{self.table().to_string(float_format='{:.3g}'.format)}"

    def _repr_html_(self) -> str:
        return f"<p>{self.title}:</p>{self.table().to_html(float_format='{:.3g}'.format)}"


def true_shares(run: Run) -> pd.DataFrame:
    """List the related pairs: `sender`, `receiver`, `share`, and whether that was `configured`."""
    tables = run.rates, run.pair_counts
    sender, receiver = (
        pd.concat([table[side].astype("str") for table in tables]).array
        for side in ("sender", "receiver")
    )
    weight = np.concatenate([tables[0]["rate"], tables[1]["count"]], dtype=float)
    configured = np.arange(len(weight)) < len(tables[0])
    owner, _ = sender.factorize()
    has_rates = np.bincount(owner, weight * configured) > 0
    kept = (weight > 0) & (configured == has_rates[owner])
    shares = weight[kept] / np.bincount(owner, weight * kept)[owner[kept]]
    columns = {"sender": sender[kept], "receiver": receiver[kept], "configured": configured[kept]}
    return pd.DataFrame(columns | {"share": shares})


def score(estimate: _Scored, run: Run) -> Score:
    """Score `estimate` against `run`, without building the true senders-by-receivers table."""
    truth = true_shares(run)
    if truth.empty:
        raise InputError("the run has no real messages, so there is no truth to score against")
    owner, senders = pd.factorize(truth["sender"], sort=True)
    seen_senders, seen_receivers = estimate.senders, estimate.blind.index
    row = seen_senders.get_indexer(senders)
    column = seen_receivers.get_indexer(pd.Index(truth["receiver"]))
    share = truth["share"].to_numpy()

    def squared_errors(guessed: Floats, guess_squares: Floats | float) -> Floats:
        return (np.bincount(owner, share * (share - 2 * guessed)) + guess_squares).clip(0)

    blind = np.append(estimate.blind.to_numpy(), 0)  # the last entry stands for anyone unseen
    blind_error = squared_errors(blind[column], float(blind @ blind))
    seen = (row[owner] >= 0) & (column >= 0)
    at = row[owner][seen], column[seen]
    guessed = np.zeros(len(truth))
    guessed[seen] = estimate.at("probability", *at)
    rest, (held_row, held_column) = (
        estimate.elsewhere["probability"],
        divmod(estimate.cells, len(seen_receivers)),
    )
    beyond_rest = estimate.values["probability"] ** 2 - (rest[held_row] * blind[held_column]) ** 2
    squares = np.append(
        rest**2 * (blind @ blind) + np.bincount(held_row, beyond_rest, len(rest)), 0
    )
    error = np.where(row >= 0, squared_errors(guessed, squares[row]), blind_error)

    counts = run.pair_counts
    writer = senders.get_indexer(pd.Index(counts["sender"]))
    messages = np.bincount(writer, counts["count"], len(senders)).astype(np.int64)
    weights = messages if messages.any() else None
    receivers = len(seen_receivers) + truth["receiver"][column < 0].nunique()
    pairs = (len(seen_senders) + int((row < 0).sum())) * receivers
    wrong = estimate.values["linked"].sum() + len(truth) - 2 * estimate.at("linked", *at).sum()
    configured = truth["configured"]
    return Score(
        truth="configured" if configured.all() else "mixed" if configured.any() else "realised",
        senders=len(senders),
        receivers=receivers,
        unsure=int(((row < 0) | (estimate.unsure.get_indexer(senders) >= 0)).sum()),
        mse=float(error.mean() / receivers),
        blind_mse=float(blind_error.mean() / receivers),
        weighted_mse=float(np.average(error, weights=weights) / receivers),
        blind_weighted_mse=float(np.average(blind_error, weights=weights) / receivers),
        misclassified=float(wrong / pairs),
        blind_misclassified=min(len(truth), pairs - len(truth)) / pairs,
        by_sender=pd.DataFrame(
            {"messages": messages, "error": error, "blind_error": blind_error},
            index=senders.rename("sender"),
        ),
    )
