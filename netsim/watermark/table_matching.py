"""Finding an original's rows in a leaked table, and what the leak has added to their numbers.

Nothing here depends on a recipient, so an innocent name's signs stay independent of the evidence.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from decimal import Decimal
from typing import NamedTuple, Self

import numpy as np
import pandas as pd

from netsim.base.arrays import Bools, Floats, Ints
from netsim.watermark import mixtures
from netsim.watermark.keys import Key
from netsim.watermark.table_cells import Cells, Hashes, combined, folded
from netsim.watermark.table_marks import ColumnChange, PilotMatch, RowBits, signs

MIN_ROWS = 25  # fewer cannot give a significant score
_MAX_CELLS = 100_000  # of a column; more add nothing to a score of over 100
_AGREEMENT = 2 / 3  # a half is chance


class Evidence(NamedTuple):
    """For one changed column: each distinct identity's number, mean change in it, and weight."""

    change: ColumnChange
    identities: Hashes
    values: Floats
    errors: Floats
    weights: Floats
    unchanged: int  # the leak's rows that are the original's, but for a mark and rounding
    has_moved: bool  # further than rounding the original, or float32, would have moved it


@dataclass(frozen=True)
class Original:
    """What a ledger keeps: the changed columns' numbers, and only hashes of the other cells.

    `headings` lists the changed columns first. Arrays have a row for each column.
    """

    headings: list[str]
    most: list[float]
    values: Floats
    hashes: Hashes
    identities: Hashes

    def evidence(self, position: int, rows: Ints, leaked: Floats) -> Evidence | None:
        """Weigh the numbers that a leak has for these rows, or give None if they are other data."""
        values = self.values[position]
        known = ~np.isnan(values[rows] + leaked)
        blank = np.count_nonzero(np.isnan(values[rows]) & np.isnan(leaked))
        rows, leaked = rows[known], leaked[known]
        if len(rows) < MIN_ROWS:
            return None
        errors = leaked - values[rows]
        others = np.random.default_rng(0).choice(values[~np.isnan(values)], len(rows))
        closer = (abs(errors) < abs(leaked - others))[others != values[rows]]
        if closer.sum() <= _AGREEMENT * len(closer):
            return None
        near = abs(errors) <= 3 * max(self.most[position], float(np.median(abs(errors))))
        identities, back = np.unique(self.identities[rows[near]], return_inverse=True)
        most, centred = self.most[position], errors[near] - errors[near].mean()
        weights, counts = np.bincount(back, centred), np.bincount(back)
        unit = _last_digit(leaked, most)
        # Of a rounded copy's steps, only those that crossed half a unit still show.
        ways = np.array(np.broadcast_arrays(0, -1, 1, np.sign(values[rows])))  # nearest, or one way
        moved = abs(errors + ways * unit / 2) > unit / 2 + most / 10 + 1e-7 * abs(leaked)
        kept = slice(None, None, 1 + len(identities) // _MAX_CELLS)
        return Evidence(
            ColumnChange.within(position, Decimal(str(most))),
            identities[kept],
            (np.bincount(back, values[rows[near]]) / counts)[kept],
            (weights / counts / most)[kept],
            (weights[kept] / most).round(6),
            int(blank + np.count_nonzero(abs(errors) < 1.1 * most + unit / 2)),
            bool(moved[:, near].mean(axis=1).min() > most / max(unit, most) / 20),
        )

    def alignments(self, leak: Sequence[Cells]) -> Iterator[tuple[bool, list[Evidence]]]:
        """Match rows in each of a few ways, since any column may be missing or renumbered.

        With each way's evidence, say whether unchanged cells alone were enough to match rows.
        """
        changed, pairs = self._pair(leak)
        pairs.sort(key=lambda pair: -pair[1].variety)
        ways = [pairs[at : at + 1] for at in range(min(3, len(pairs)))]
        ways += [pairs[at:] for at in range(min(3, len(pairs) - 1))]
        for way in [*ways, []]:
            groups, wanted = self._groups(way, len(leak[0].text))
            if np.count_nonzero(wanted >= 0) < MIN_ROWS:
                continue
            found = []
            for position, cells in changed.items():
                rows = self._rows(position, groups, wanted, cells.values)
                found.append(self.evidence(position, rows[rows >= 0], cells.values[rows >= 0]))
            is_keyed = np.count_nonzero(np.bincount(groups)[wanted[wanted >= 0]] == 1) >= MIN_ROWS
            yield bool(is_keyed), [each for each in found if each]

    def explained(self, leak: Sequence[Cells], rivals: Iterable[Self]) -> Ints:
        """Count the cells of each leaked row that is this table's, with up to two marks on it.

        All `rivals` get the same allowance, or the coarsest mark would explain any noise best.
        """
        limits = [pair for each in rivals for pair in zip(each.headings, each.most, strict=False)]
        changed, pairs = self._pair(leak)
        groups, wanted = self._groups(pairs, len(leak[0].text))
        same = wanted >= 0
        for at, cells in changed.items():
            rows = self._rows(at, groups, wanted, cells.values)
            most = max(limit for name, limit in limits if folded(name) == folded(self.headings[at]))
            same &= (rows >= 0) & ~(abs(self.values[at][rows] - cells.values) > 2.5 * most)
        return np.asarray(same * (len(changed) + len(pairs)))

    def _groups(self, way: list[tuple[Hashes, Cells]], length: int) -> tuple[Ints, Ints]:
        """Group rows by some columns. Give each row's group, and each leaked row's or -1."""
        ours = combined([hashes for hashes, _ in way], len(self.identities))
        theirs = combined([cells.hashes for _, cells in way], length)
        keys, groups = np.unique(ours, return_inverse=True)
        return groups, pd.Index(keys).get_indexer(pd.Index(theirs))

    def at_sighting(self, sighting: PilotMatch | None) -> Iterator[tuple[bool, list[Evidence]]]:
        """Match rows by the columns that the key alone found, whatever they are called."""
        if sighting is None:
            return
        keys, firsts = np.unique(self.identities, return_index=True)
        at = pd.Index(keys).get_indexer(pd.Index(sighting.identifier.hashes))
        rows, leaked = firsts[at[at >= 0]], sighting.marked.values[at >= 0]
        if len(rows) >= MIN_ROWS:
            positions = range(len(self.values))[sighting.positions]
            found = (self.evidence(position, rows, leaked) for position in positions)
            yield True, [each for each in found if each]

    def _rows(self, position: int, groups: Ints, wanted: Ints, leaked: Floats) -> Ints:
        """Give the row that is alone in each wanted group, or alone near the number; else -1."""
        # Complex numbers sort by group, and then by value.
        points = groups + 1j * np.nan_to_num(self.values[position], nan=1e300)
        order = np.argsort(points)
        targets, reach = wanted + 1j * np.nan_to_num(leaked), 1.001j * self.most[position]
        first, end = np.searchsorted(points[order], [targets - reach, targets + reach])
        sizes = np.bincount(groups)
        alone = sizes[wanted] == 1
        first = np.where(alone, (sizes.cumsum() - 1)[wanted], first)
        is_found = (wanted >= 0) & (alone | (end - first == 1))
        return np.where(is_found, order[first.clip(max=len(order) - 1)], -1)

    def _pair(self, leak: Sequence[Cells]) -> tuple[dict[int, Cells], list[tuple[Hashes, Cells]]]:
        """Find the changed columns and the others: by heading, or else by what they hold."""
        named = {folded(cells.heading): cells for cells in leak}
        found = {at: named.get(folded(heading)) for at, heading in enumerate(self.headings)}
        spare, first = [cells for cells in leak if cells not in found.values()], len(self.values)
        for at in [at for at in reversed(found) if found[at] is None]:
            fits = [
                _overlap(self.hashes[at - first], cells)
                if at >= first
                else _likeness(self.values[at], cells)
                for cells in spare
            ]
            if max(fits, default=0) > 0.5:
                found[at] = spare.pop(int(np.argmax(fits)))
        paired = [(at, cells) for at, cells in found.items() if cells]
        return (
            {at: cells for at, cells in paired if at < first},
            [(self.hashes[at - first], cells) for at, cells in paired if at >= first],
        )


def _last_digit(numbers: Floats, most: float) -> float:
    """Give the unit that numbers are rounded to, or 0 if it is far below a mark's steps."""
    units = 10.0 ** (np.floor(np.log10(most)) + np.arange(-1, 7))
    ratios = numbers[:1000, None] / units
    return float(units[(abs(ratios - ratios.round()) < 1e-6).all(axis=0)].max(initial=0))


def _overlap(hashes: Hashes, cells: Cells) -> float:
    """Give the share of a column's first distinct cells that are among `hashes`."""
    return float(np.isin(np.unique(cells.hashes[:1000]), hashes).mean())


def _likeness(values: Floats, cells: Cells) -> float:
    """Give 1 less the greatest distance between two columns' distribution functions."""
    ours, theirs = (np.sort(each[~np.isnan(each)]) for each in (values, cells.values))
    if not len(theirs):
        return 0
    ranks = np.searchsorted(ours, theirs) / len(ours)
    return 1 - float(abs(ranks - np.searchsorted(theirs, theirs) / len(theirs)).max())


def scores(evidence: Sequence[Evidence], key: Key, names: Sequence[str], digest: bytes) -> Floats:
    """Give |sum(w s)| / |w| for each name's directions s."""
    totals, squares = np.zeros(len(names)), 0.0
    for change, identities, _, _, weights, *_ in evidence:
        rows = RowBits(key, identities[weights != 0])
        used = weights[weights != 0]
        totals += [used @ signs(rows.directions(name, digest), change.position) for name in names]
        squares += float(used @ used)
    result: Floats = abs(totals) / (np.sqrt(squares) or 1)
    return result


def carried(evidence: Sequence[Evidence], key: Key, digest: bytes, names: list[str]) -> Bools:
    """Say whose copies a leak was made from, by making their steps again."""
    steps = []
    for change, identities, values, *_ in evidence:
        rows = RowBits(key, identities)
        steps.append([change.steps(values, rows, name, digest) / change.units for name in names])
    return mixtures.carried(np.concatenate([each.errors for each in evidence]), np.hstack(steps))
