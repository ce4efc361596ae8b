"""Finding each of a ledger's pictures that a leak shows, and testing names against it."""

import itertools
import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from PIL import Image

from netsim.base.arrays import Bools, Floats
from netsim.watermark import (
    agreement,
    filters,
    formats,
    provenance,
    registration,
    ring,
    seal,
    texture,
)
from netsim.watermark.detection import Detection, as_transplanted, joined, ranked, sifted
from netsim.watermark.documents import Entry
from netsim.watermark.keys import Key
from netsim.watermark.reference import TESTS, Reference
from netsim.watermark.ring import Plane
from netsim.watermark.search import DECISIVE, Alignment, Search

MOST_COPIES = 8  # side by side in one leak
TRIES = provenance.ROUTES * TESTS * 2  # for the first original examined


class _Fit(NamedTuple):
    """The result of laying one original over the leak."""

    result: Detection
    changed: float  # see `agreement.Comparison`; infinite if the leak shows other content
    homography: Floats
    explained: Bools  # for each of the original's cells


class PictureTracer:
    """Traces one leak, whose upright brightness is `leak`."""

    def __init__(self, leak: Plane, key: Key, names: Sequence[str]) -> None:
        self._leak, self._key, self._names = leak, key, names
        self._closest = math.inf

    def trace(self, image: Image.Image, entries: Sequence[Entry], *, quick: bool) -> Detection:
        """Find the originals by their features or, failing that, the marks by their pilot."""
        parts = list(self._copies([entry for entry in entries if entry.kind == "picture"]))
        if any((part.confirmed and part.is_marked) or part.doubled for part in parts):
            return joined([part for part in parts if part.confirmed or part.doubled])
        search = Search(image, self._key, quick=quick)
        blind = provenance.traced(search, self._key, self._names, entries, self._at_pilot)
        if blind.confirmed or blind.doubled or not parts:
            return blind
        if parts[0].transplanted:
            return parts[0]
        if blind.transplanted or blind.found():
            return blind
        recognised = joined([part for part in parts if part.confirmed])
        return replace(recognised, is_marked=blind.is_marked)

    def _copies(self, entries: Sequence[Entry]) -> Iterator[Detection]:
        """Give a result for each copy in the leak, setting its features aside before the next."""
        if not entries:
            return
        originals = [formats.array_from(entry.part("features")) for entry in entries]
        features = registration.features(self._leak, registration.LEAK_FEATURES)
        ordinals = itertools.count(1)
        for number in range(MOST_COPIES):
            fits: list[_Fit] = []
            for group in registration.candidates(self._leak.size, features, originals, number):
                for at, homography in group:
                    # The n-th gets 1 / (n (n + 1)) of the level, and those shares sum to 1.
                    tries = TRIES * math.comb(next(ordinals) + 1, 2)
                    fits.append(last := self._examine(entries[at], homography, tries))
                    if last.result.found() and last.result.confirmed and not last.result.altered:
                        break
                if any(each.changed < math.inf for each in fits):
                    break
            if not fits:
                return
            best = min(fits, key=lambda each: each.changed)
            self._closest = min(self._closest, best.changed)
            if result := _chosen(fits, best.changed):
                yield result
            rest = registration.outside(features, best.homography, best.explained)
            if best.changed == math.inf or len(rest) == len(features):
                return
            features = rest

    def _at_pilot(
        self, search: Search, found: Alignment, entry: Entry, tries: int
    ) -> Detection | None:
        """Lay an original where the pilot places it."""
        if entry.kind != "picture" or not found.view:
            return None
        shape = Reference.from_bytes(entry.part("original")).grain.shape
        ours = search.suspect.positions(found.view)
        theirs = texture.centres(np.indices(shape[::-1], np.float32).T)
        for leak, original in provenance.overlaps(ours, theirs, found, self._key, entry):
            inside = ~np.isnan(leak[..., 0])
            source = np.insert(original[inside], 2, 1, axis=1).astype(float)
            affine = np.linalg.lstsq(source, leak[inside], rcond=None)[0].T
            fit = self._examine(entry, np.vstack([affine, [0, 0, 1]]), tries * TESTS)
            if fit.changed < math.inf and _is_close(fit, self._closest):
                return fit.result
        return None

    def _examine(self, entry: Entry, homography: Floats, tries: int) -> _Fit:
        key, names = self._key, self._names
        reference = Reference.from_bytes(entry.part("original"))
        overlay = registration.restored(self._leak, reference.appearances, homography)
        residual = filters.unexplained(overlay.leak, overlay.original)
        aligned = reference.aligned(residual, overlay.seen, ring.start(key, entry.digest))
        scores = provenance.tied_scores(key, names, entry, aligned)
        shown, expected = map(texture.cell_means, (overlay.leak, overlay.original))
        agrees, changed, explained = agreement.compare(
            shown, expected, texture.centres(overlay.seen)
        )
        result = Detection(
            ranked(names, scores, tries),
            is_marked=bool(abs(ring.Pilot(key).scores(aligned[0])[0]) >= DECISIVE),
            confirmed=agrees,
            document=entry.name,
            altered=changed > agreement.NEGLIGIBLE,
            digest=entry.digest,
        )

        def carried(found: list[str]) -> Bools:
            marks = [reference.mark(key, who, entry.digest) * entry.strengths[who] for who in found]
            return seal.carried(overlay, marks, scores[[names.index(who) for who in found]])

        if agrees:
            result = sifted(result, carried)
        elif result.found() or result.is_marked:
            result = as_transplanted(result)
        return _Fit(result, changed if agrees else math.inf, overlay.homography, explained)


def _is_close(fit: _Fit, closest: float) -> bool:
    return fit.changed <= 2 * closest + agreement.NEGLIGIBLE


def _chosen(fits: list[_Fit], closest: float) -> Detection | None:
    """A mark counts only if no other original fits the leak clearly better than its own does."""
    ordered = sorted(fits, key=lambda each: (not each.result.found(), each.changed))
    for each in ordered:
        if each.result.is_marked and each.changed < math.inf and _is_close(each, closest):
            return each.result
    for each in ordered:
        if each.result.is_marked:
            return as_transplanted(replace(each.result, doubled=False))
    return ordered[0].result if ordered[0].result.confirmed else None
