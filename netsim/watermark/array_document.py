"""A NumPy array as a document in a ledger."""

import hashlib
import math
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np

from netsim.base.arrays import Bools, Floats, Ints
from netsim.watermark import agreement, carriers, columns, embedding, formats, mixtures, provenance
from netsim.watermark.detection import Detection, ranked, sifted
from netsim.watermark.documents import Document, Entry
from netsim.watermark.keys import Key
from netsim.watermark.pictures import Array
from netsim.watermark.search import Alignment, Search


class ArrayDocument(Document):
    """Numbers whose order is kept. The pilot aligns a leak, and the original confirms it."""

    kind, options = "array", ("psnr",)

    def __init__(self, source: Any, *, leak: bool = False, psnr: float = embedding.PSNR) -> None:
        self._array = np.asarray(formats.read(source) if isinstance(source, Path) else source)
        self._psnr, self.strengths = psnr, {}
        carriers.checked(self._array)

    @cached_property
    def digest(self) -> bytes:
        table = columns.as_table(self._array)
        return hashlib.sha256(f"array {table.shape}".encode() + table.tobytes()).digest()

    def parts(self) -> dict[str, bytes]:
        return {"original": formats.array_bytes(self._array)}

    def copy(self, key: Key, recipient: str) -> Array:
        return self._marked(key, recipient, self.digest)

    def encoded(self, key: Key, recipient: str, suffix: str, *, tied: bool) -> bytes:
        formats.check_array_suffix(suffix, is_array=True)
        return formats.array_bytes(self._marked(key, recipient, self.digest if tied else b""))

    def trace(
        self, key: Key, names: Sequence[str], entries: Sequence[Entry], *, quick: bool
    ) -> Detection:
        def examine(search: Search, found: Alignment, entry: Entry, tries: int) -> Detection | None:
            if entry.kind != self.kind or found.view:
                return None
            original = formats.array_from(entry.part("original"))
            table = columns.as_table(original)
            places = np.arange(table.size).reshape(*table.shape, 1)
            leak = columns.as_table(self._array)[..., None]
            for ours, at in provenance.overlaps(leak, places, found, key, entry):
                if agreement.of_arrays(ours[..., 0], table.take(at[..., 0])):
                    aligned = np.roll(found.folded, found.start)[None]
                    matches = ranked(
                        names, provenance.tied_scores(key, names, entry, aligned), tries
                    )
                    result = Detection(
                        matches, True, True, document=entry.name, digest=entry.digest
                    )
                    return _judged(result, ours[..., 0], at[..., 0], original, key, entry)
            return None

        return provenance.traced(
            Search(self._array, key, quick=quick), key, names, entries, examine
        )

    def _marked(self, key: Key, recipient: str, digest: bytes) -> Array:
        attempt = partial(
            embedding.attempt, self._array, key, recipient, embedding.unchanged, digest=digest
        )
        self.strengths[recipient] = 10 ** (-self._psnr / 20)
        return np.asarray(embedding.detectable(attempt, self._psnr))


def _judged(
    result: Detection, leak: Floats, at: Ints, original: Array, key: Key, entry: Entry
) -> Detection:
    """Compare the leak with the copies themselves, which the key can make again."""
    table, axis = columns.as_table(original), columns.series_axis(leak)
    theirs = table.take(at)
    is_known = ~np.isnan(leak + theirs)

    def standardised(values: Floats) -> Floats:
        """Give each series' change from the original, in the original's units and range."""
        x, y = (np.where(is_known, each, 0) for each in (theirs, values))
        count = is_known.sum(axis, keepdims=True).clip(1)
        x, y = ((each - each.sum(axis, keepdims=True) / count) * is_known for each in (x, y))
        gain = (x * y).sum(axis, keepdims=True)
        power = (x * x).sum(axis, keepdims=True)
        with np.errstate(all="ignore"):
            change = (y * power / gain - x) / np.sqrt(power / count)
        return np.where(np.isfinite(change), change, 0.0)

    errors = standardised(leak)

    def carried(names: list[str]) -> Bools:
        psnrs = [-20 * math.log10(entry.strengths[name]) for name in names]
        copies = map(partial(columns.marked, original, key, digest=entry.digest), names, psnrs)
        steps = np.array([standardised(columns.as_table(copy).take(at)) for copy in copies])
        kept = mixtures.carried(errors.ravel(), steps.reshape(len(names), -1))
        return np.asarray(kept & mixtures.has_low_band(errors, steps, axis))

    largest = 10 * max(np.median(abs(errors)), *entry.strengths.values())
    return sifted(replace(result, altered=bool(abs(errors).max() > largest)), carried)
