"""A table's mark: each number's keyed step, and the test for it that needs only the key.

A step carries two bits, each a keyed hash of the row's identity and the recipient. Its size sets
the parity of the last digit that changes, which the key alone can check. Its direction also depends
on the document, and shows only against the original. In a quarter of the rows, the parity is a
pilot that all recipients share. In the others it is also keyed by the number's leading digits, so
that last digits moved to other numbers name nobody.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from decimal import Decimal
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd

from netsim.base.arrays import Bools, Floats, Ints
from netsim.watermark.detection import LEVEL, Detection, ranked, tail
from netsim.watermark.keys import Key
from netsim.watermark.table_cells import Cells, Hashes

MAX_DECIMALS = 9
_PARITIES = 8  # columns past this many repeat the parities of earlier ones
_MAX_ROWS, _MAX_IDENTIFIERS = 4_000, 64  # that the test with the key alone looks at


class RowBits:
    """Keyed bits for rows, by their identities."""

    def __init__(self, key: Key, identities: Hashes) -> None:
        self.key, self._names = key, np.array(identities.astype("<u8").view("V8").tolist(), object)

    def bits(self, purpose: str, subject: bytes = b"") -> Hashes:
        """Give 64 pseudorandom bits a row (SipHash), unrelated for each purpose and subject."""
        secret = bytes(byte & 127 for byte in self.key.stream(f"table {purpose}", subject, 16))
        bits: Hashes = pd.util.hash_array(self._names, hash_key=secret.decode(), categorize=False)
        return bits

    def directions(self, recipient: str, digest: bytes) -> Hashes:
        """Give bits that say which way each changed column moves."""
        return self.bits("direction", digest + recipient.encode(errors="surrogatepass"))

    def parities(self, recipient: str) -> Hashes:
        """Give the recipient's own parities."""
        return self.bits("parity", recipient.encode(errors="surrogatepass"))

    def pilot(self) -> tuple[Bools, Hashes]:
        """Say which rows carry the pilot, and give its parities."""
        bits = self.bits("pilot")
        return bits >> 62 == 0, bits


def signs(bits: Hashes, position: Any) -> Floats:
    """Give +1 or -1 for one bit."""
    values: Floats = 1 - 2.0 * (bits >> np.asarray(position, np.uint64) & 1)
    return values


def _evenness(values: Floats, decimals: Any) -> Floats:
    """Give +1 where the digit at this place is even, -1 where odd, and 0 for 0 or no number."""
    with np.errstate(all="ignore"):  # the offset is far from where a written number could lie
        odd: Floats = np.floor(values * 10.0**decimals + 0.499_937) % 2
    return np.where(values == 0, 0, np.nan_to_num(1 - 2 * odd))


def binding(key: Key, values: Floats, decimals: int) -> Floats:
    """Give a keyed sign for the digits from the hundreds of units up, which a step seldom moves."""
    with np.errstate(all="ignore"):
        leading = np.nan_to_num(np.floor((values * 10.0**decimals + 0.499_937) / 100)) + 0.0
    distinct, back = np.unique(leading, return_inverse=True)
    return signs(RowBits(key, distinct.view(np.uint64)).bits("binding"), 0)[back]


@dataclass(frozen=True)
class ColumnChange:
    """The `position`-th changed column, which may move by `units` times 10^-`decimals`."""

    position: int
    decimals: int
    units: int

    @property
    def unit(self) -> Decimal:
        """The value of the last digit that changes."""
        return Decimal(1).scaleb(-self.decimals)

    @classmethod
    def within(cls, position: int, limit: Decimal) -> Self:
        """Give the largest change that a limit allows, in its own leading digit."""
        decimals = max(0, -limit.adjusted())
        return cls(position, decimals, int(limit.scaleb(decimals)))

    def steps(self, values: Floats, rows: RowBits, recipient: str, digest: bytes) -> Ints:
        """Give each value's step in units. None changes its sign, or leaves the column's range.

        Zeros stay, and so do the extremes, which are often caps, or codes such as -999.
        """
        (is_pilot, pilot), bit = rows.pilot(), self.position % _PARITIES
        own = signs(rows.parities(recipient), bit) * binding(rows.key, values, self.decimals)
        keeps_parity = _evenness(values, self.decimals) == np.where(
            is_pilot, signs(pilot, bit), own
        )
        directions = rows.directions(recipient, digest)
        sizes = self.units - (keeps_parity == self.units % 2)
        steps, unit = sizes * signs(directions, self.position), float(self.unit)
        low, high, slack = np.nanmin(values), np.nanmax(values), unit * 1e-6
        steps *= (low < values) & (values < high)
        up, down = (
            (low - slack < new) & (new < high + slack) & (new * np.sign(values) > slack)
            for new in (values + steps * unit, values - steps * unit)
        )
        return np.where(up, steps, np.where(down, -steps, 0)).astype(np.int64)


class PilotMatch(NamedTuple):
    """The columns in which the pilot lies, and which changed columns would have that pilot."""

    identifier: Cells
    marked: Cells
    positions: slice


def detect_with_key(
    columns: Sequence[Cells], key: Key, names: Sequence[str]
) -> tuple[Detection, PilotMatch | None]:
    """Find by the pilot which column identifies rows and which digit is marked, then test names."""
    identifiers = sorted(columns, key=lambda each: -each.variety)[:_MAX_IDENTIFIERS]
    count = min(len(columns[0].text), _MAX_ROWS)
    sample = np.linspace(0, len(columns[0].text) - 1, count).astype(np.intp)
    pilots, own = np.zeros((len(identifiers), _PARITIES, count)), []
    for pilot, column in zip(pilots, identifiers, strict=True):
        identities = column.hashes[sample]
        rows, is_first = RowBits(key, identities), ~pd.Index(identities).duplicated()
        is_pilot, bits = rows.pilot()
        pilot += signs(bits, np.arange(_PARITIES)[:, None]) * (is_pilot & is_first)
        own.append((rows, ~is_pilot & is_first))
    best, scores, tries, sighting = 0.0, np.zeros(len(names)), 1, None
    for column in columns:
        if np.isnan(values := column.values[sample]).all():
            continue
        evenness = _evenness(values[:, None], np.arange(MAX_DECIMALS + 1))
        found = pilots @ evenness / np.sqrt(abs(pilots[:, :1]) @ abs(evenness)).clip(1)
        tries += found.size
        if found.max() > best:
            best, (which, position, place) = (
                found.max(),
                np.unravel_index(found.argmax(), found.shape),
            )
            chosen = own[which][0], own[which][1] * evenness[:, place], position
            digits = values, int(place)
            sighting = PilotMatch(identifiers[which], column, slice(position, None, _PARITIES))
    if best:
        rows, weights, position = chosen
        weights = weights * binding(key, *digits)
        totals = [weights @ signs(rows.parities(name), position) for name in names]
        scores = np.abs(totals) / max(float(np.linalg.norm(weights)), 1)
    matches = ranked(names, scores, 1)
    is_marked = min(tries * float(tail(np.array(best))), matches[0].p_value) < LEVEL
    return Detection(matches, is_marked), sighting if is_marked else None
