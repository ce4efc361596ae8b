"""Finding each of a ledger's pictures that a leak shows, and testing names against it."""

import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import cache
from typing import NamedTuple

import numpy as np
from PIL import Image

from netsim.base.arrays import Bools, Floats
from netsim.watermark import (
    agreement,
    filters,
    formats,
    outlines,
    provenance,
    registration,
    ring,
    seal,
    sharpening,
    texture,
)
from netsim.watermark.detection import EXAMINED, Detection, as_transplanted, joined, ranked, sifted
from netsim.watermark.documents import Entry
from netsim.watermark.keys import Key
from netsim.watermark.reference import TESTS, Reference
from netsim.watermark.ring import Plane
from netsim.watermark.search import DECISIVE, Alignment, Search

MOST_COPIES = 8  # side by side in one leak
MOST_SEALS = 8  # of the likeliest holders, sought in a leak that names nobody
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
        shown = [part for part in parts if part.doubled or not part.transplanted]
        if any(part.is_marked for part in shown):
            return joined(shown)
        search = Search(image, self._key, quick=quick)
        blind = provenance.traced(search, self._key, self._names, entries, self._at_pilot)
        if blind.confirmed or blind.doubled or not parts:
            return blind
        if parts[0].transplanted:
            return parts[0]
        if blind.transplanted or blind.found():
            return blind
        return replace(joined(shown), is_marked=blind.is_marked)

    def _copies(self, entries: Sequence[Entry]) -> Iterator[Detection]:
        """Give a result for each copy in the leak, setting its features aside before the next."""
        if not entries:
            return
        originals = [formats.array_from(entry.part("features")) for entry in entries]
        features = registration.features(self._leak, registration.LEAK_FEATURES)
        ordinals = itertools.count(1)

        def groups(found: int) -> Iterator[list[tuple[int, Floats]]]:
            yield from registration.candidates(self._leak.size, features, originals, found)
            if not found:
                known = [formats.array_from(entry.part("outlines")) for entry in entries]
                yield outlines.candidates(self._leak, known)

        for number in range(MOST_COPIES):
            fits: list[_Fit] = []
            for group in groups(number):
                for at, homography in group:
                    # The n-th gets 1 / (n (n + 1)) of the level, and those shares sum to 1.
                    tries = TRIES * math.comb(next(ordinals) + 1, 2)
                    fits.append(last := self._examine(entries[at], homography, tries))
                    if last.result.accused() and not last.result.altered:
                        break
                if any(each.changed < math.inf and each.result.is_marked for each in fits):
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
        pilot = reference.pilot(key, entry.digest) * min(entry.strengths.values())
        overlay = registration.restored(self._leak, reference.appearances, pilot, homography)
        residual = filters.unexplained(overlay.leak, overlay.original)
        aligned = reference.aligned(residual, overlay.seen, ring.start(key, entry.digest))
        scores = provenance.tied_scores(key, names, entry, aligned)
        agrees, changed, explained = _compared(overlay)
        result = Detection(
            ranked(names, scores, tries),
            is_marked=bool(abs(ring.Pilot(key).scores(aligned[0])[0]) >= DECISIVE),
            confirmed=agrees,
            document=entry.name,
            altered=changed > agreement.NEGLIGIBLE,
            digest=entry.digest,
        )

        @cache
        def mark(who: str) -> Plane:
            return reference.mark(key, who, entry.digest) * entry.strengths[who]

        if agrees:
            result = _judged(result, overlay, mark)
            if result.found() and reference.is_liftable:
                result = replace(result, confirmed=False)
            elif result.confirmed and not result.found():
                held = [m.recipient for m in result.matches if m.recipient in entry.strengths]
                sealed = seal.is_present(overlay, [*map(mark, held[:MOST_SEALS])]).any().item()
                digest = entry.digest if sealed or result.is_marked else b""
                result = replace(result, sealed=sealed, digest=digest)
        elif result.found() or result.is_marked:
            result = as_transplanted(result)
        return _Fit(result, changed if agrees else math.inf, overlay.homography, explained)


def _compared(overlay: registration.Overlay) -> agreement.Comparison:
    shown, expected = map(texture.cell_means, (overlay.leak, overlay.original))
    return agreement.compare(shown, expected, texture.centres(overlay.seen))


def _judged(
    result: Detection, overlay: registration.Overlay, mark: Callable[[str], Plane]
) -> Detection:
    """Keep the names whose copies carried the picture.

    A lone mark is also tried as sharpened: with a second, that is just what lifting makes. On a
    flat graphic with too little seal left to tell either way, it is a lead.
    """
    scores = {match.recipient: match.score for match in result.matches}

    def carried(found: list[str]) -> Bools:
        marks = [*map(mark, found)]
        kept = seal.carried(overlay, marks, np.array([scores[who] for who in found]))
        return kept if kept.all() or len(marks) == 1 else kept | seal.stitched(overlay, marks)

    plain, present = sifted(result, carried), result.found(EXAMINED)
    if len(present) != 1 or not result.found():
        return plain
    own, result = mark(*present), replace(result, is_marked=True)
    is_flat = seal.is_flat(own)
    is_sure = seal.is_clear(overlay, own, altered=result.altered) if is_flat else not plain.doubled
    sharp = None if is_sure and not result.altered else sharpening.redone(overlay, own)
    if sharp:
        is_explained = _compared(sharp[0]).changed <= agreement.NEGLIGIBLE
        result = replace(result, altered=result.altered and not is_explained)
        if not is_sure and (is_explained or not is_flat):
            is_sure = seal.is_whole(*sharp) and seal.is_present(overlay, [own], 0).item()
    if is_sure:
        return result
    is_lifted = plain.doubled and (result.altered or (not sharp and seal.is_missing(overlay, own)))
    if is_flat and not is_lifted:
        return replace(result, confirmed=False)
    return as_transplanted(replace(result, doubled=True))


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
