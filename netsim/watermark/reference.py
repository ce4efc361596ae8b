"""What a ledger keeps of a picture, and the evidence of a leak that has been laid over it."""

import io
from typing import NamedTuple, Self

import numpy as np
from scipy.ndimage import uniform_filter

from netsim.watermark import filters, placement, ring, texture
from netsim.watermark.keys import Key
from netsim.watermark.ring import Plane

TESTS = 3  # the grain, the specks, and both
LEVELS = 12  # to a unit of strength: the strongest speck then fits in a byte


class Reference(NamedTuple):
    """An original at two pixels a cell: its brightness on each background, and where marks lie."""

    appearances: list[Plane]
    grain: Plane
    specks: Plane

    @classmethod
    def of(cls, appearances: list[Plane], grain: Plane, specks: Plane) -> Self:
        """Reduce an original, and round it as the ledger will."""
        cell = texture.cell_size(appearances[0].shape)
        reduced = [_rounded(texture.two_pixels_a_cell(plane, cell)) for plane in appearances]
        grain, specks = (_rounded(plane * LEVELS) for plane in (grain, specks))
        return cls(reduced, grain, specks)

    @classmethod
    def from_bytes(cls, content: bytes) -> Self:
        """Undo `to_bytes`."""
        *appearances, grain, specks = np.load(io.BytesIO(content))["planes"].astype(np.float32)
        return cls(appearances, grain, specks)

    def to_bytes(self) -> bytes:
        """Give a compressed .npz file."""
        planes = np.array([*self.appearances, self.grain, self.specks], np.uint8)
        np.savez_compressed(content := io.BytesIO(), planes=planes)
        return content.getvalue()

    def mark(self, key: Key, recipient: str, digest: bytes) -> Plane:
        """Give the recipient's own part of a mark of strength 1: on the ink, and on the ground."""
        own, tied = ring.own(key, recipient, texture.centres(self.grain).shape, digest)
        return self._painted(own + tied, tied, 2 / 3)

    def pilot(self, key: Key, digest: bytes) -> Plane:
        """Give the part that all copies share, in the same way."""
        signs = ring.common(key, filters.shading(texture.cell_means(self.appearances[0])), digest)
        return self._painted(signs, 0 * signs, 1 / 3)

    def _painted(self, signs: Plane, seal: Plane, part: float) -> Plane:
        shape, is_ink = self.grain.shape, self.grain > 0
        grain = self.grain * placement.shaped(signs, seal, shape, part)
        # A speck is the mean of the three rings and of their product.
        specks = self.specks * placement.filled(signs, shape) / 4
        return np.array(np.divide([grain + specks * is_ink, specks * ~is_ink], LEVELS), np.float32)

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


def _rounded(plane: Plane) -> Plane:
    return np.rint(np.clip(plane, 0, 255))
