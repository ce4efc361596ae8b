"""A picture's mark: a faint grain in its brightness, one sign to each square cell of pixels."""

import math
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
from PIL import Image
from scipy.ndimage import gaussian_filter, maximum_filter, minimum_filter, uniform_filter

from netsim.base.arrays import Ints
from netsim.watermark import filters, ring
from netsim.watermark.keys import Key
from netsim.watermark.ring import Plane

Part = Literal["all", "busy", "blank"]

MOST_TILT = 5  # degrees
FEWEST_CELLS = 50  # a side, in the smallest original whose resized copies are searched for


def cell_size(shape: tuple[int, ...]) -> int:
    """Give a cell's side in pixels: the least power of 2 that fits the picture on the ring.

    >>> cell_size((512, 512)), cell_size((3000, 4000))
    (2, 8)
    """
    size = 2
    while math.prod(shape) > ring.LENGTH * size**2:
        size *= 2
    return size


def centres(plane: Plane) -> Plane:
    """Give a view of each cell's centre, in a plane of two pixels a cell.

    A cell sits on the plane's centre, the one point that resizing leaves in place.
    """
    return plane[plane.shape[0] // 2 % 2 :: 2, plane.shape[1] // 2 % 2 :: 2]


def cell_means(plane: Plane) -> Plane:
    """Give the brightness about each cell's centre, in a plane of two pixels a cell."""
    return centres(gaussian_filter(plane, 1))


def masking(host: Plane) -> Plane:
    """Give the relative strength of grain that each place hides: more where there is detail."""
    return np.asarray(np.minimum(_detail(host) + 0.1, 25) ** 0.25)


def share_used(cell: int, typical_masking: float) -> float:
    """Large cells show more on a smooth picture, and JPEG spares them, so they can be fainter."""
    return 1 if cell == 2 else min(typical_masking / 1.5, 1)


def grain(brightness: Plane, key: Key, recipient: str) -> Plane:
    """Give the change in brightness for a copy that has no ledger, of mean square at most 1."""
    cell = cell_size(brightness.shape)
    host = two_pixels_a_cell(brightness, cell)
    mark, hidden = np.zeros_like(host), masking(host)
    shading = filters.shading(cell_means(host))
    centres(mark)[:] = ring.pattern(key, recipient, shading, host.tobytes(), tied=False)
    mark = filters.resized(filters.band_passed(mark) * hidden, brightness.shape)
    return mark * (share_used(cell, filters.rms(hidden)) / (filters.rms(mark) or 1))


@dataclass(frozen=True)
class View:
    """A guess at how a picture's cells lie: their side in pixels, and how it was turned."""

    cell: float
    turn: int = 0  # bits: upside down, mirrored, transposed
    phase: tuple[int, int] = (0, 0)  # in half cells
    tilt: float = 0  # in degrees
    part: Part = "all"  # the part of the picture that is heeded

    @property
    def filtered(self) -> float:
        """The cell size to filter at. Filtering is costly, and one serves for half an octave."""
        return float(2 ** (round(2 * math.log2(self.cell)) / 2))

    def phases(self) -> list["View"]:
        """Give the four ways in which a crop may have cut through the cells."""
        return [replace(self, phase=(down, across)) for down in (0, 1) for across in (0, 1)]


class Suspect:
    """A picture under examination. Gives the evidence of each cell, under any view."""

    def __init__(self, brightness: Plane) -> None:
        self._brightness = brightness
        self._evidence: dict[tuple[float, Part], Plane] = {}
        self._cell = cell_size(brightness.shape)
        self._side = math.sqrt(brightness.size)

    def whole(self) -> list[list[View]]:
        """Give views of a picture at its own scale, with the cells that its size calls for.

        Text and lines drown the specks on a blank background, so that is also tried alone.
        """
        sample = self._brightness[::4]
        is_graphic = np.count_nonzero(sample[:, 4:] == sample[:, :-4]) > 0.4 * sample.size
        parts: list[Part] = ["blank", "all"] if is_graphic else ["all"]
        return [View(self._cell, part=part).phases() for part in parts]

    def cropped(self) -> list[list[View]]:
        """Give views of a picture at its own scale, perhaps cut from one with larger cells.

        Where a picture is smooth its mark can be estimated, and reversed just enough to cancel
        the rest. Where it is busy it cannot, so the busier half is also tried alone.
        """
        whole = self.whole()
        larger = [replace(views[0], cell=self._cell * n) for n in (2, 4) for views in whole]
        return whole + [view.phases() for view in [*larger, View(self._cell, part="busy")]]

    def turned(self) -> list[list[View]]:
        """Give views of a picture that was mirrored or turned by right angles."""
        return [View(self._cell, turn).phases() for turn in range(1, 8)]

    def resized(self) -> list[View]:
        """Give a view for each size that the original may have had, in steps of 3 cells a side."""
        most = min(math.sqrt(ring.LENGTH), 1.25 * self._side)  # beyond that, the band was cut off
        return [View(self._side / cells) for cells in range(FEWEST_CELLS, int(most) + 2, 3)]

    def tilted(self) -> list[View]:
        """Give views of a picture that was straightened a little, in steps of half a degree."""
        return [View(self._cell, tilt=n / 2) for n in range(-2 * MOST_TILT, 2 * MOST_TILT + 1) if n]

    def near(self, view: View) -> list[View]:
        """Give the views between `view` and its neighbours in `resized` or `tilted`."""
        cells = self._side / view.cell
        if view.tilt:
            close = [replace(view, tilt=view.tilt + step / 6) for step in (-1, 0, 1)]
        else:
            close = [
                replace(view, cell=view.cell * (1 + step / (cells + 3))) for step in range(-2, 3)
            ]
        return [phase for other in close for phase in other.phases()]

    def cells(self, view: View) -> Plane:
        """Give the evidence at the centre of each cell."""
        return self._sampled(self._filtered(view.filtered, view.part), view)

    def content(self, view: View) -> Plane:
        """Give the brightness about the centre of each cell."""
        plane = two_pixels_a_cell(self._brightness, view.filtered)
        return self._sampled(gaussian_filter(plane, 1), view)

    def positions(self, view: View) -> Plane:
        """Give each cell's (x, y) in the picture, along a last axis."""
        shape = self._filtered(view.filtered, view.part).shape
        zoom = np.divide(self._brightness.shape, shape)[:, None, None]
        down, across = ((np.indices(shape) + 0.5) * zoom - 0.5).astype(np.float32)
        return np.dstack([self._sampled(plane, view, np.nan) for plane in (across, down)])

    def _sampled(self, plane: Plane, view: View, beyond: float = 0) -> Plane:
        if view.tilt:
            plane = np.asarray(Image.fromarray(plane).rotate(view.tilt, fillcolor=beyond))
        plane = plane[:: -1 if view.turn & 1 else 1, :: -1 if view.turn & 2 else 1]
        plane = plane.T if view.turn & 4 else plane
        rows, columns = (
            _centres(length, 2 * view.cell / view.filtered, phase)
            for length, phase in zip(plane.shape, view.phase, strict=True)
        )
        return plane[rows].take(columns, axis=1)

    def _filtered(self, cell: float, part: Part) -> Plane:
        if (cell, part) not in self._evidence:
            plane = two_pixels_a_cell(self._brightness, cell)
            if part == "busy":
                detail = _detail(plane)
                evidence = self._filtered(cell, "all") * (detail >= np.median(detail))
            else:
                heeded = _background(plane) if part == "blank" else plane
                evidence = filters.evidence(heeded, banded=True, floor=0.05)
            self._evidence[cell, part] = evidence
        return self._evidence[cell, part]


def two_pixels_a_cell(brightness: Plane, cell: float) -> Plane:
    """Resample to the scale at which marks are made and sought."""
    return filters.resized(brightness, tuple(2 * side / cell for side in brightness.shape))


def _detail(plane: Plane) -> Plane:
    return filters.local_power(filters.band_passed(plane))


def _background(plane: Plane) -> Plane:
    """Give the fine detail of the places that have no strong edge near, and 0 elsewhere."""
    is_calm = maximum_filter(plane, 7) - minimum_filter(plane, 7) < 24
    return np.asarray((plane - uniform_filter(plane, 7)) * is_calm)


def _centres(length: int, step: float, phase: int) -> Ints:
    reach = math.ceil(length / step / 2) + 1
    centres: Ints = np.rint(length // 2 + (np.arange(-reach, reach) + phase / 2) * step).astype(int)
    return centres[(centres >= 0) & (centres < length)]
