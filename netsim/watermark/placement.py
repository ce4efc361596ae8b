"""Where a tied mark goes in a picture, and how strongly.

Grain on a blank background is easily wiped off, and makes a drawing's file many times larger. So
the blank parts' share of the distortion goes to the outlines that they surround, where only the
original can bring it out, and to sparse specks, which the key alone can find.

Under the grain lies a seal: a smooth shading, at scales where the content is far louder. Only the
original brings it out, so it stays behind when grain is lifted from a copy.
"""

import math
from functools import cached_property

import cv2
import numpy as np

from netsim.watermark import filters, texture
from netsim.watermark.agreement import GROUND
from netsim.watermark.pictures import Array
from netsim.watermark.ring import Plane

# Strengths are in units of the root mean square change allowed: 2 grey levels at 42 dB.
OUTLINE_CONTRAST = 32  # grey levels
OUTLINE_STRENGTH = 13  # at most, between black and white
NOTCH_STRENGTH = 17  # of a speck on an outline: enough to stay grey if near-white is wiped
WIPED = 25  # grey levels from white or black, within which a levels adjustment wipes a mark
SPECK_STRENGTH = 4
SPECK_CELLS = 10_000  # a quarter of them get a speck
SPECK_SHARE = 0.3  # at most, of the blank parts' distortion
# Of the grain's distortion. A graphic has only outlines to carry a seal, so it needs more.
SEAL_SHARE, GRAPHIC_SEAL_SHARE = 1 / 9, 1 / 3
LEVELS = 12  # to a unit of strength: the strongest speck then fits in a byte
SEAL_WIDTH = 6  # the sigma of its blur, at two pixels a cell


class Placement:
    """The strength of the grain at each pixel, and of a speck if its cell has one."""

    def __init__(self, brightness: Plane, alpha: Array | None) -> None:
        self._shape, cell = brightness.shape, texture.cell_size(brightness.shape)
        host = texture.two_pixels_a_cell(brightness, cell)
        self._reduced, cells = host.shape, texture.centres(host).shape
        levels = np.rint(np.clip(brightness, 0, 255)).astype(np.uint8)
        self._white, self._black = levels == 255, levels == 0
        self._is_grey = (levels >= WIPED) & (levels <= 255 - WIPED)
        # White cannot be lightened nor black darkened, so there half the change is never made.
        made = np.where(self._white | self._black, np.float32(0.5), np.float32(1))
        visible = np.ones(self._shape, bool) if alpha is None else alpha > 0
        self._made = made if alpha is None else made * alpha / np.float32(255)
        blank = _blank(levels, cell)
        inked = visible & ~blank

        hidden = filters.resized(texture.masking(host), self._shape) * inked
        typical = filters.rms(hidden) / math.sqrt(inked.mean()) if inked.any() else math.inf
        self._grain: Plane = hidden * np.float32(texture.share_used(cell, typical) / typical)

        rng, spare = np.random.default_rng(0), 1 - inked.mean()
        taken = self._reduce((inked | ~visible).astype(np.float32))
        room = texture.centres(_dilated(taken, 9)) == 0
        chosen = room & (rng.random(cells) * room.sum() < SPECK_CELLS)
        speckled = (chosen * texture.centres(self._reduce(made))).mean() / 4
        # Larger specks show more, and outlast JPEG at a lower strength.
        most = SPECK_STRENGTH * math.sqrt(2 / cell)
        speck = min(most, math.sqrt(SPECK_SHARE * spare / speckled)) if speckled else 0
        self._specks = self._enlarge(chosen * np.float32(speck))

        if spare:
            bordering = inked & (_dilated((~inked).astype(np.uint8), 7) > 0)
            outlines = _outlines(levels, bordering, made, spare - speckled * speck**2)
            # An outline with no anti-aliasing has no greys to carry grain, so it gets grey specks.
            hard = np.where(_is_hard(levels), outlines * math.sqrt(1 - GRAPHIC_SEAL_SHARE), 0)
            notch = NOTCH_STRENGTH * _span(levels, 3).astype(np.float32) / 255
            lots = self._enlarge(rng.random(cells, np.float32))
            notches = notch * (lots * notch**2 / 4 < hard**2)
            self._specks += notches
            rest = outlines**2 - np.minimum(hard**2, notch**2 / 4)
            self._grain = np.sqrt(self._grain**2 + rest, dtype=np.float32)

    def grain(self, signs: Plane, seal: Plane) -> Plane:
        """Give the change in brightness for two grids of signs, of mean square about 1 at most."""
        mark = filters.resized(shaped(signs, seal, self.strengths[0]), self._shape)
        mark = mark * self._grain / np.float32(filters.rms(mark) or 1)
        # Only where all three rings agree, so that each speck is evidence of them all.
        mark += self._specks * self._enlarge(np.trunc(signs / 1.5))
        mark[np.where(mark > 0, self._white, self._black)] = 0
        return np.asarray(mark)

    @cached_property
    def strengths(self) -> list[Plane]:
        """The grain's, the specks' and the grain's on greys: in `LEVELS`, at two pixels a cell."""
        planes = self._grain, self._specks, self._grain * self._is_grey
        return [rounded(self._reduce(each * self._made) * LEVELS) for each in planes]

    def _reduce(self, plane: Plane) -> Plane:
        return np.asarray(cv2.resize(plane, self._reduced[::-1], interpolation=cv2.INTER_AREA))

    def _enlarge(self, cells: Array) -> Plane:
        """Give each pixel its cell's value."""
        nearest, plane = cv2.INTER_NEAREST_EXACT, filled(cells, self._reduced)
        return np.asarray(cv2.resize(plane, self._shape[::-1], interpolation=nearest))


def shaped(signs: Plane, seal: Plane, grain: Plane, part: float = 1) -> Plane:
    """Give the grain over the seal, at two pixels a cell. `signs` are a `part` of the rings."""
    shape, share = grain.shape, GRAPHIC_SEAL_SHARE if np.mean(grain == 0) > GROUND else SEAL_SHARE
    fine = filters.band_passed(_at_centres(signs, shape))
    smooth = np.asarray(cv2.GaussianBlur(_at_centres(seal, shape), (0, 0), SEAL_WIDTH), np.float32)
    return np.asarray(
        fine * math.sqrt(part * (1 - share)) / (filters.rms(fine) or 1)
        + smooth * math.sqrt(share) / (filters.rms(smooth) or 1)
    )


def rounded(plane: Plane) -> Plane:
    """Round as a ledger does."""
    return np.rint(np.clip(plane, 0, 255))


def filled(cells: Array, shape: tuple[int, ...]) -> Plane:
    """Give each pixel its cell's value, at two pixels a cell."""
    plane, border = _at_centres(cells, shape), cv2.BORDER_CONSTANT
    return np.asarray(cv2.boxFilter(plane, -1, (2, 2), normalize=False, borderType=border))


def _at_centres(cells: Array, shape: tuple[int, ...]) -> Plane:
    plane = np.zeros(shape, np.float32)
    texture.centres(plane)[:] = cells
    return plane


def _blank(levels: Array, cell: int) -> Array:
    """Find pixels amid one colour, other than the steps of a gentle gradient such as a sky."""
    flat = _span(levels, 3) == 0
    gentle = (~flat & (_span(levels, 7) <= 4)).astype(np.float32)
    return np.asarray(flat & (cv2.blur(gentle, (16 * cell, 16 * cell)) < 0.03))


def _outlines(levels: Array, bordering: Array, made: Plane, power: float) -> Plane:
    """Spread a mean square of at most `power` over outlines, in proportion to their contrast."""
    span = _span(levels, 3)
    contrast = (
        np.asarray(bordering & (span > OUTLINE_CONTRAST), np.float32) * span / np.float32(255)
    )
    strength = min(
        math.sqrt(power) / (filters.rms(contrast * np.sqrt(made)) or 1), OUTLINE_STRENGTH
    )
    return np.asarray(contrast * np.float32(strength))


def _is_hard(levels: Array) -> Array:
    """Find pixels with no neighbour that is between its own neighbours in brightness."""
    high = _dilated(levels, 3)
    between = (levels < high) & (levels > high - _span(levels, 3))
    return np.asarray(_dilated(between.astype(np.uint8), 3) == 0)


def _dilated(plane: Array, side: int) -> Array:
    return cv2.dilate(plane, np.ones((side, side), np.uint8))


def _span(levels: Array, side: int) -> Array:
    return cv2.morphologyEx(levels, cv2.MORPH_GRADIENT, np.ones((side, side), np.uint8))
