"""What an attack concludes about who writes to whom."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from html import escape
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray
from scipy.sparse import csr_array, issparse

from netsim.base.arrays import Bools, Floats, Ints
from netsim.base.files import OutputKind, PathLike
from netsim.errors import InputError
from netsim.solvers.rounds import tally
from netsim.solvers.score import Score, score
from netsim.trace.observed import Observed
from netsim.trace.run import Run

ESTIMATE_FILE = OutputKind("an estimate from netsim")
GRAPH_FILE = OutputKind("a graph from netsim")
MAX_PAIRS = 36_000_000  # in a table of every sender by every receiver
_LISTED = "probability", "evidence", "linked", "error", "low", "high", "related"


@dataclass(frozen=True, eq=False, repr=False)
class Estimate:
    """What an attack concludes about each pair of a sender and a receiver. `of` makes one.

    `profiles` is the chance that a real message of the sender goes to the receiver. `evidence` is
    higher where a relationship is more likely, and `linked` is the method's verdict. A method
    may add standard `errors`, a 95% interval from `low` to `high`, and the probability that each
    pair is `related`.

    `unsure` names the senders of whom the data says too little. Their profiles hold the `blind`
    guess, which is each receiver's share of all deliveries, and their errors are NaN.

    Those tables are built when first asked for. Only the plausible pairs need be held: `cells` are
    their places in a flattened table, in order, and `values` their columns. Any other pair has its
    sender's value in `elsewhere`, or 0; there, a probability is a multiple of the blind guess.
    """

    senders: pd.Index
    blind: "pd.Series[float]"
    unsure: pd.Index
    cells: Ints
    values: dict[str, NDArray[Any]]
    elsewhere: dict[str, Floats] = field(default_factory=dict)
    method: str = ""
    why: str = ""
    diagnostics: dict[str, Any] = field(default_factory=dict)

    @classmethod
    def of(
        cls,
        observed: Observed,
        profiles: ArrayLike,
        *,
        evidence: ArrayLike | None = None,
        linked: ArrayLike | None = None,
        errors: ArrayLike | None = None,
        low: ArrayLike | None = None,
        high: ArrayLike | None = None,
        related: ArrayLike | None = None,
        unsure: ArrayLike | None = None,
        diagnostics: dict[str, Any] | None = None,
    ) -> Self:
        """Name the rows and columns of an attack's results.

        Each table is a DataFrame labelled with user names, in which a pair left out is 0, or an
        array, dense or sparse, in the order of `observed.sent.names` by `observed.delivered.names`.
        `unsure` is a mask over senders, or their names; those with no finite profile are added.
        `evidence` defaults to the profiles, and `linked` to shares above twice the blind guess, or
        above 1/2.
        """
        given = zip(_LISTED, (profiles, evidence, linked, errors, low, high, related), strict=True)
        tables = {name: t for name, t in given if t is not None or name == "probability"}
        cells, values = flattened(observed, tables)
        return cls.of_pairs(observed, cells, values, unsure=unsure, diagnostics=diagnostics)

    @classmethod
    def of_pairs(
        cls,
        observed: Observed,
        cells: Ints,
        values: Mapping[str, NDArray[Any]],
        *,
        elsewhere: Mapping[str, Floats] | None = None,
        unsure: ArrayLike | None = None,
        diagnostics: dict[str, Any] | None = None,
    ) -> Self:
        """Do as `of`, with results that are already flat.

        :meta private:
        """
        senders = observed.sent.names.rename("sender")
        receivers = observed.delivered.names.rename("receiver")
        blind = tally(observed.delivered) / max(observed.delivered.count, 1)
        values, others = dict(values), dict(elsewhere or {})
        marked = np.zeros(len(senders), bool) if unsure is None else _mask(unsure, senders).copy()
        marked[cells[~np.isfinite(values["probability"])] // len(blind)] = True
        edges = cells.searchsorted(np.arange(len(senders) + 1) * len(blind))
        at = np.flatnonzero(marked.repeat(np.diff(edges)))

        def marking(name: str, filler: ArrayLike) -> Floats:
            column = values[name].copy() if len(at) else values[name]
            if len(at):
                column[at] = filler
            return column

        if "evidence" not in values:
            values["evidence"] = marking("probability", 0)
        elif np.isnan(evidence := values["evidence"]).any():
            values["evidence"] = np.nan_to_num(evidence, nan=np.nanmin(evidence, initial=0))
        if "linked" not in values:
            bar = np.minimum(2 * blind, 0.5)[cells % len(blind)]
            values["linked"] = marking("probability", 0) > bar
        values["linked"] = values["linked"] > 0
        values["probability"] = marking("probability", blind[cells[at] % len(blind)])
        if "error" in values:
            values["error"] = marking("error", np.nan)
        others["probability"] = np.where(marked, 1.0, others.get("probability", 0.0))
        guess, diagnostics = pd.Series(blind, receivers), diagnostics or {}
        return cls(senders, guess, senders[marked], cells, values, others, diagnostics=diagnostics)

    @property
    def receivers(self) -> pd.Index:
        """Everyone who was seen to receive."""
        return self.blind.index

    @property
    def shape(self) -> tuple[int, int]:
        """The numbers of senders and receivers."""
        return len(self.senders), len(self.blind)

    @cached_property
    def held(self) -> pd.DataFrame:
        """The pairs held, by `row` and `column`, with each of their `values`."""
        row, column = np.divmod(self.cells, len(self.blind))
        return pd.DataFrame({"row": row, "column": column, **self.values}, copy=False)

    def at(self, name: str, rows: ArrayLike, columns: ArrayLike) -> NDArray[Any]:
        """Look up one of the `values` for pairs of positions in `senders` and `receivers`."""
        rows, columns = np.broadcast_arrays(np.asarray(rows, np.int64), np.asarray(columns))
        values, wanted = self.values[name], rows * len(self.blind) + columns
        found = np.zeros(rows.shape, values.dtype)
        if name in self.elsewhere:
            factor = self.blind.to_numpy()[columns] if name == "probability" else 1
            found[...] = self.elsewhere[name][rows] * factor
        if len(self.cells):
            place = self.cells.searchsorted(wanted).clip(max=len(self.cells) - 1)
            found = np.where(self.cells[place] == wanted, values[place], found)
        return found

    @property
    def not_held(self) -> Floats:
        """Each sender's share of the blind guess that falls on pairs that are not held.

        :meta private:
        """
        row, column = np.divmod(self.cells, len(self.blind))
        held = np.bincount(row, self.blind.to_numpy()[column], len(self.senders))
        return (1 - held).clip(0)

    def holding(self, cells: Ints) -> Self:
        """Hold these pairs too.

        :meta private:
        """
        cells = np.union1d(self.cells, cells)
        pairs = np.divmod(cells, len(self.blind))
        return replace(self, cells=cells, values={k: self.at(k, *pairs) for k in self.values})

    def with_values(self, **values: NDArray[Any]) -> Self:
        """Replace or add columns of the pairs held.

        :meta private:
        """
        return replace(self, values=self.values | values)

    def _table(self, name: str) -> pd.DataFrame:
        senders, receivers = self.shape
        values = self.values[name]
        if len(values) < senders * receivers:
            if senders * receivers > MAX_PAIRS:
                raise InputError(
                    f"a table of {senders:,} senders by {receivers:,} receivers is too large; "
                    "read the estimate with links(), pairs() or main_contacts()"
                )
            table = np.zeros(self.shape, values.dtype)
            if name in self.elsewhere:
                factor = self.blind.to_numpy() if name == "probability" else 1
                table[:] = self.elsewhere[name][:, None] * factor
            table.flat[self.cells] = values
            values = table
        return pd.DataFrame(values.reshape(self.shape), self.senders, self.receivers, copy=False)

    @cached_property
    def profiles(self) -> pd.DataFrame:
        """Senders by receivers: the chance that a real message of the one goes to the other."""
        return self._table("probability")

    @cached_property
    def evidence(self) -> pd.DataFrame:
        """Higher where a relationship is more likely."""
        return self._table("evidence")

    @cached_property
    def linked(self) -> pd.DataFrame:
        """The verdicts."""
        return self._table("linked")

    @cached_property
    def errors(self) -> pd.DataFrame | None:
        """The standard errors of the profiles, if the method has them."""
        return self._table("error") if "error" in self.values else None

    @cached_property
    def low(self) -> pd.DataFrame | None:
        """The lower ends of 95% intervals for the profiles, if the method has them."""
        return self._table("low") if "low" in self.values else None

    @cached_property
    def high(self) -> pd.DataFrame | None:
        """The upper ends of those intervals."""
        return self._table("high") if "high" in self.values else None

    @cached_property
    def related(self) -> pd.DataFrame | None:
        """The probability that the sender writes to the receiver at all, if the method has it."""
        return self._table("related") if "related" in self.values else None

    def main_contacts(self) -> "pd.Series[str]":
        """Name the receiver, other than themself, with the greatest share of each profile."""
        rows, width = np.arange(len(self.senders)), len(self.blind)
        column = self.receivers.get_indexer(pd.Index(self.blind_contacts(self.senders)))
        is_own = self.receivers.get_indexer(self.senders)[self.cells // width] == self.cells % width
        shares = np.where(is_own, -np.inf, self.values["probability"])
        edges = self.cells.searchsorted(rows * width)
        counts = np.diff(edges, append=len(shares))
        if len(shares):
            most = np.maximum.reduceat(shares, edges[counts > 0])
            tops = np.flatnonzero(shares == most.repeat(counts[counts > 0]))
            row, best = np.divmod(self.cells[tops[tops.searchsorted(edges[counts > 0])]], width)
            column[row] = np.where(
                most >= self.at("probability", row, column[row]), best, column[row]
            )
        return pd.Series(self.receivers[column], self.senders)

    def blind_contacts(self, senders: pd.Index) -> "pd.Series[str]":
        """Name for each sender the busiest receiver other than themself.

        :meta private:
        """
        busiest = self.blind.nlargest(2).index
        return pd.Series(busiest[0], senders).mask(senders == busiest[0], busiest[-1])

    def score(self, run: Run) -> Score:
        """Compare with what really happened in `run`, beside what a blind guess scores."""
        return score(self, run)

    def pairs(self) -> pd.DataFrame:
        """List the pairs, one a row. Those left out have the least evidence."""
        evidence = self.values["evidence"]
        telling = (self.values["probability"] != 0) | (evidence > evidence.min(initial=np.inf))
        return self._rows(np.flatnonzero(telling | self.values["linked"]))

    def links(self, most: int | None = None) -> pd.DataFrame:
        """List the linked pairs, or the first `most` of them, strongest evidence first."""
        linked = np.flatnonzero(self.values["linked"])
        shares, evidence = (self.values[name][linked] for name in ("probability", "evidence"))
        return self._rows(linked[np.lexsort((-shares, -evidence))[:most]])

    def _rows(self, places: Ints) -> pd.DataFrame:
        sender, receiver = np.divmod(self.cells[places], len(self.blind))
        listed = [name for name in (*_LISTED, "source") if name in self.values]
        return pd.DataFrame(
            {
                "sender": self.senders[sender],
                "receiver": self.receivers[receiver],
                **{name: self.values[name][places] for name in listed},
                "unsure": self.senders.isin(self.unsure)[sender],
            }
        )

    def to_csv(self, path: PathLike, *, overwrite: bool = False) -> None:
        """Write `pairs()`. Any file but an earlier estimate is replaced only with `overwrite`."""
        from netsim.trace.tables import write_csv

        write_csv(self.pairs(), path, ESTIMATE_FILE, overwrite)

    @property
    def leak(self) -> str:
        """Say so if far more pairs stand out together than could be linked, or else nothing.

        :meta private:
        """
        if (leaking := self.diagnostics.get("leaking", 0)) <= 2 * self.values["linked"].sum():
            return ""
        return (
            f"About {leaking:,} more pairs look related than chance would give, so timing leaks, "
            "though they cannot be confirmed one by one"
        )

    def __str__(self) -> str:
        senders, receivers = self.shape
        unsure = f"; too little data on {len(self.unsure):,} of the senders"
        caution = self.diagnostics.get("caution")
        return (
            f"Estimate by {self.method or 'an unnamed method'}: {senders:,} senders, "
            f"{receivers:,} receivers, {self.values['linked'].sum():,} linked pairs"
            f"{unsure if len(self.unsure) else ''}{self.leak and f'. {self.leak}'}"
            f"{f'. Caution: {caution}' if caution else ''}"
        )

    def __repr__(self) -> str:
        return f"<{self}>"

    def _repr_html_(self) -> str:
        words = "".join(f"<p>{escape(text)}</p>" for text in (str(self), self.why) if text)
        table = self.links(10).drop(columns=["linked", "unsure"])
        html = table.to_html(index=False, float_format="{:.3g}".format) if len(table) else ""
        return f'<div class="tex2jax_ignore mathjax_ignore">{words}{html}</div>'


def flattened(observed: Observed, tables: Mapping[str, Any]) -> tuple[Ints, dict[str, Floats]]:
    """Give the cells that any of the tables holds, which is all unless they are all sparse."""
    senders, receivers = observed.sent.names, observed.delivered.names
    aligned = {name: _aligned(table, senders, receivers) for name, table in tables.items()}
    if not all(map(issparse, aligned.values())):
        dense = {
            k: (t.toarray() if isinstance(t, csr_array) else t).ravel() for k, t in aligned.items()
        }
        return np.arange(len(senders) * len(receivers)), dense
    entries = {name: table.tocoo() for name, table in aligned.items()}
    places = {k: each.row * np.int64(len(receivers)) + each.col for k, each in entries.items()}
    cells = np.unique(np.concatenate(list(places.values())))
    return cells, {
        name: np.bincount(cells.searchsorted(places[name]), each.data, len(cells)).astype(float)
        for name, each in entries.items()
    }


def _aligned(values: Any, senders: pd.Index, receivers: pd.Index) -> Any:
    if isinstance(values, pd.DataFrame):
        values = values.rename(index=str, columns=str)
        _check_names(values.index, senders, "sender")
        _check_names(values.columns, receivers, "receiver")
        # A pivot has NaN for the pairs that it leaves out. Only a row of them says "unsure".
        values = values.fillna(0).where(values.notna().any(axis=1), axis=0)
        values = values.reindex(index=senders, columns=receivers, fill_value=0)
    wanted = f"an attack must give a table of {len(senders)} senders by {len(receivers)} receivers"
    is_sparse = bool(issparse(values))
    try:
        numbers = csr_array(values, dtype=float) if is_sparse else np.asarray(values, float)
    except (TypeError, ValueError) as error:
        raise InputError(f"{wanted}, with a number in each cell: {error}") from None
    if numbers.shape != (len(senders), len(receivers)):
        raise InputError(f"{wanted}, not {type(values).__name__} of shape {numbers.shape}")
    return numbers


def _check_names(given: pd.Index, seen: pd.Index, side: str) -> None:
    if len(unseen := given.difference(seen)):
        raise InputError(
            f"the attack names the {side} {unseen[0]!r}, who was not observed; "
            "rows are senders and columns are receivers"
        )
    if given.has_duplicates:
        raise InputError(f"the attack names the {side} {given[given.duplicated()][0]!r} twice")


def _mask(unsure: Any, senders: pd.Index) -> Bools:
    """Take a mask in the order of `senders`, one labelled with their names, or the names alone."""
    if isinstance(unsure, pd.Series) and unsure.dtype == bool:
        unsure = unsure.index[unsure]
    given = np.asarray(list(unsure))
    if given.dtype != bool:
        _check_names(names := pd.Index(given).astype(str).unique(), senders, "sender")
        given = senders.isin(names)
    if given.shape != senders.shape:
        raise InputError(f"unsure must have one flag for each of the {len(senders)} senders")
    return given
