"""What a ledger keeps of a picture, and the evidence of a leak that has been laid over it."""

import io
from typing import NamedTuple, Self

import numpy as np
from scipy.ndimage import grey_opening, uniform_filter

from netsim.watermark import filters, placement, ring, texture
from netsim.watermark.keys import Key
from netsim.watermark.placement import LEVELS, rounded
from netsim.watermark.ring import Plane

TESTS = 3  # the grain, the specks, and both


class Reference(NamedTuple):
    """An original at two pixels a cell: its brightness on each background, and where marks lie."""

    appearances: list[Plane]
    grain: Plane
    specks: Plane
    on_greys: Plane  # the part of the grain that is not on white or black

    @classmethod
    def of(cls, appearances: list[Plane], strengths: list[Plane]) -> Self:
        """Reduce an original, and round it as the ledger will."""
        cell = texture.cell_size(appearances[0].shape)
        reduced = [rounded(texture.two_pixels_a_cell(plane, cell)) for plane in appearances]
        return cls(reduced, *strengths)

    @classmethod
    def from_bytes(cls, content: bytes) -> Self:
        """Undo `to_bytes`."""
        planes = list(np.load(io.BytesIO(content))["planes"].astype(np.float32))
        return cls(planes[:-3], *planes[-3:])

    def to_bytes(self) -> bytes:
        """Give a compressed .npz file."""
        planes = np.array([*self.appearances, *self[1:]], np.uint8)
        np.savez_compressed(content := io.BytesIO(), planes=planes)
        return content.getvalue()

    @property
    def is_liftable(self) -> bool:
        """Whether it is solid black and white, as a bar code is, whose mark a median lifts."""
        ink = abs(self.appearances[0] - np.median(self.appearances[0]))
        is_solid = grey_opening(ink, (3, 3)).sum() > 0.95 * ink.sum()
        return bool(is_solid and 10 * self.on_greys.sum() < self.grain.sum())

    def mark(self, key: Key, recipient: str, digest: bytes) -> Plane:
        """Give the recipient's own part of a mark of strength 1.

        It has three planes: on the ink, on the ground, and what of the first outlasts whitening.
        """
        own, tied = ring.own(key, recipient, texture.centres(self.grain).shape, digest)
        return self._painted(own + tied, tied, 2 / 3)

    def pilot(self, key: Key, digest: bytes) -> Plane:
        """Give the part that all copies share, as one plane."""
        signs = ring.common(key, filters.shading(texture.cell_means(self.appearances[0])), digest)
        return np.asarray(self._painted(signs, 0 * signs, 1 / 3)[:2].sum(axis=0))

    def _painted(self, signs: Plane, seal: Plane, part: float) -> Plane:
        grain = placement.shaped(signs, seal, self.grain, part)
        # A speck is the mean of the three rings and of their product.
        specks = self.specks * placement.filled(signs, grain.shape) / 4
        notches = specks * (self.grain > 0)
        planes = grain * self.grain + notches, specks - notches, grain * self.on_greys + notches
        return np.array(planes, np.float32) / np.float32(LEVELS)

    def aligned(self, residual: Plane, seen: Plane, start: int) -> Plane:
        """Give the evidence in what the original does not explain, laid on the ring: a row a test.

        Whitening spares only the specks on outlines, and blur only the grain, so each is also
        tested alone.
        """
        in_grain = filters.evidence(residual, banded=True, floor=0.05, strength=self.grain * seen)
        detail = residual - uniform_filter(residual, 7)
        weighted = detail * self.specks * seen / (filters.local_power(detail, 15) + 4)
        in_specks = uniform_filter(weighted, 2, output=np.float32, origin=-1)
        grain, specks = (ring.fold(texture.centres(plane)) for plane in (in_grain, in_specks))
        both = (grain + specks) / (np.linalg.norm(grain + specks) or 1)
        return np.roll([grain, specks, both], start, axis=1)
