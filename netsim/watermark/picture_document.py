"""A picture as a document in a ledger: marked to suit its content, and found again in a leak."""

import hashlib
from collections.abc import Sequence
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from netsim.watermark import (
    carriers,
    embedding,
    filters,
    formats,
    outlines,
    picture_tracing,
    pictures,
    registration,
    ring,
    seal,
    texture,
)
from netsim.watermark.carriers import Carrier
from netsim.watermark.detection import ABSENT, Detection, ranked
from netsim.watermark.documents import Document, Entry
from netsim.watermark.embedding import Store
from netsim.watermark.keys import Key
from netsim.watermark.placement import Placement
from netsim.watermark.reference import Reference

# Tracing must first align the copy, which costs evidence. So a fainter mark is tried in earnest.
FAINT = embedding.EMBEDDING_LEVEL**4


class PictureDocument(Document):
    """A picture file, a Pillow image, or an array of uint8 shaped like a picture."""

    kind, options = "picture", ("psnr",)

    def __init__(self, source: Any, *, leak: bool = False, psnr: float = embedding.PSNR) -> None:
        data = formats.read(source, whole=not leak) if isinstance(source, Path) else source
        self._image, self._psnr = carriers.picture(data), psnr
        self.strengths = {}
        self._array_shape = data.shape if isinstance(data, np.ndarray) else None

    @cached_property
    def digest(self) -> bytes:
        hashed = hashlib.sha256(f"picture {self._appearances[0].shape}".encode())
        for plane in self._appearances:
            hashed.update(np.rint(plane).astype(np.uint8).tobytes())
        return hashed.digest()

    def parts(self) -> dict[str, bytes]:
        planes = self._reference.appearances
        return {
            "original": self._reference.to_bytes(),
            "features": formats.array_bytes(
                registration.pooled([*map(registration.features, planes)])
            ),
            "outlines": formats.array_bytes(np.concatenate([*map(outlines.of, planes)])),
        }

    def copy(self, key: Key, recipient: str) -> Carrier:
        return self._marked(key, recipient, embedding.unchanged, tied=True)

    def encoded(self, key: Key, recipient: str, suffix: str, *, tied: bool) -> bytes:
        formats.check_array_suffix(suffix, is_array=self._array_shape is not None)
        if self._array_shape:
            copy = self._marked(key, recipient, embedding.unchanged, tied=tied)
            return formats.array_bytes(np.asarray(copy))
        form = formats.picture_format(suffix)
        copy = self._marked(key, recipient, partial(formats.stored, form), tied=tied)
        return formats.picture_bytes(carriers.picture(copy), form)

    def trace(
        self, key: Key, names: Sequence[str], entries: Sequence[Entry], *, quick: bool
    ) -> Detection:
        tracer = picture_tracing.PictureTracer(self._appearances[0], key, names)
        return tracer.trace(self._image, entries, quick=quick)

    @cached_property
    def _appearances(self) -> list[ring.Plane]:
        return pictures.appearances(self._image)

    @cached_property
    def _placement(self) -> Placement:
        upright = pictures.turned(self._image, pictures.orientation(self._image))
        return Placement(self._appearances[0], pictures.opacity(upright))

    @cached_property
    def _reference(self) -> Reference:
        return Reference.of(self._appearances, self._placement.strengths)

    def _marked(self, key: Key, recipient: str, store: Store, *, tied: bool) -> Carrier:
        attempt = self._attempt if tied else partial(embedding.attempt, self._image)
        copy = embedding.detectable(partial(attempt, key, recipient, store), self._psnr)
        return np.array(copy).reshape(self._array_shape) if self._array_shape else copy

    def _attempt(self, key: Key, recipient: str, store: Store, psnr: float) -> Image.Image | None:
        """Give a tied copy, if its mark is found in what `store` makes of it."""
        original, start = self._reference.appearances[0], ring.start(key, self.digest)
        shading = filters.shading(texture.cell_means(original))
        signs = ring.pattern(key, recipient, shading, self.digest, tied=True)
        grain = self._placement.grain(signs, ring.own(key, recipient, signs.shape, self.digest)[1])
        marked, stored = embedding.painted(self._image, grain, psnr, store)
        shown = pictures.brightness(stored)
        leak = texture.two_pixels_a_cell(shown, texture.cell_size(shown.shape))
        pilot = self._reference.pilot(key, self.digest)
        overlay = registration.Overlay(leak, original, pilot, np.ones_like(leak), 1, np.eye(3))
        aligned = self._reference.aligned(filters.unexplained(leak, original), overlay.seen, start)
        scores = ring.recipient_scores(key, [recipient], aligned, self.digest).max(axis=1)
        (match,) = ranked([recipient], scores, picture_tracing.TRIES)
        # Rounding, clipping and palettes all bend the mark, so its strength is measured.
        (share,), (error,) = seal.shares(
            overlay, [self._reference.mark(key, recipient, self.digest)[0]]
        )
        self.strengths[recipient] = float(share)
        is_found = match.p_value < embedding.EMBEDDING_LEVEL and share > ABSENT * error
        if is_found and match.p_value > FAINT:
            entry = Entry(self.digest, self.kind, "", self.strengths, self.parts().__getitem__)
            traced = PictureDocument(stored, leak=True).trace(key, [recipient], [entry], quick=True)
            is_found = bool(traced.found(embedding.EMBEDDING_LEVEL))
        return marked if is_found else None
