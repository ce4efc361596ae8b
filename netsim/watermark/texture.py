"""A picture's mark: a faint grain in its brightness, one sign to each square cell of pixels."""

import math
from dataclasses import dataclass, replace

import numpy as np

from netsim.arrays import Ints
from netsim.watermark import filters, ring
from netsim.watermark.keys import Key
from netsim.watermark.ring import Plane

FEWEST_CELLS = 100**2  # in the smallest original whose resized copies are searched for


def cell_size(shape: tuple[int, ...]) -> int:
    """Give a cell's side in pixels: the least power of 2 that fits the picture on the ring.

    >>> cell_size((512, 512)), cell_size((3000, 4000))
    (2, 8)
    """
    size = 2
    while math.prod(shape) > ring.LENGTH * size**2:
        size *= 2
    return size


def grain(brightness: Plane, key: Key, recipient: str) -> Plane:
    """Give the change in brightness, of mean square 1, and strongest where the picture is busy."""
    host = two_pixels_a_cell(brightness, cell_size(brightness.shape))
    mark = np.zeros_like(host)
    # A cell sits on the centre, the one point that resizing by an unknown factor leaves in place.
    cells = mark[host.shape[0] // 2 % 2 :: 2, host.shape[1] // 2 % 2 :: 2]
    cells[:] = ring.pattern(key, recipient, cells.shape, host.tobytes())
    busy = np.minimum(filters.local_power(filters.band_passed(host)) + 0.1, 25)
    mark = filters.resized(filters.band_passed(mark) * busy**0.2, brightness.shape)
    return mark / (np.sqrt(np.square(mark).mean()) or 1)


@dataclass(frozen=True)
class View:
    """A guess at how a picture's cells lie: their side in pixels, and how it was turned."""

    cell: float
    turn: int = 0  # bits: upside down, mirrored, transposed
    phase: tuple[int, int] = (0, 0)  # in half cells

    def phases(self) -> list["View"]:
        """Give the four ways in which a crop may have cut through the cells."""
        return [replace(self, phase=(down, across)) for down in (0, 1) for across in (0, 1)]


class Suspect:
    """A picture under examination. Gives the evidence of each cell, under any view."""

    def __init__(self, brightness: Plane) -> None:
        self._brightness = brightness
        self._evidence: dict[float, Plane] = {}
        self._cell = cell_size(brightness.shape)

    def cropped(self) -> list[list[View]]:
        """Give views of a picture at its own scale, perhaps cut from one with larger cells."""
        return [View(self._cell * factor).phases() for factor in (1, 2, 4)]

    def turned(self) -> list[list[View]]:
        """Give views of a picture that was mirrored or turned by right angles."""
        return [View(self._cell, turn).phases() for turn in range(1, 8)]

    def resized(self) -> list[View]:
        """Give a view for each size that the original may have had, in steps of 3 cells a side."""
        side = math.sqrt(self._brightness.size)
        most = min(math.sqrt(ring.LENGTH), 1.25 * side)  # beyond that, the band was cut off
        return [View(side / cells) for cells in np.arange(math.sqrt(FEWEST_CELLS), most + 2, 3)]

    def near(self, view: View) -> list[View]:
        """Give the views between `view` and its neighbours in `resized`."""
        side = math.sqrt(self._brightness.size)
        sizes = [side / (side / view.cell + step) for step in (-2, -1, 0, 1, 2)]
        return [phase for size in sizes for phase in View(size).phases()]

    def cells(self, view: View) -> Plane:
        """Give the evidence at the centre of each cell."""
        # Filtering is the costly step, and one filter serves for half an octave of cell sizes.
        filtered = 2 ** (round(2 * math.log2(view.cell)) / 2)
        if filtered not in self._evidence:
            plane = two_pixels_a_cell(self._brightness, filtered)
            self._evidence[filtered] = filters.evidence(plane, banded=True, floor=0.05)
        plane = self._evidence[filtered]
        plane = plane[:: -1 if view.turn & 1 else 1, :: -1 if view.turn & 2 else 1]
        plane = plane.T if view.turn & 4 else plane
        rows, columns = (
            _centres(length, 2 * view.cell / filtered, phase)
            for length, phase in zip(plane.shape, view.phase, strict=True)
        )
        return plane[rows].take(columns, axis=1)


def two_pixels_a_cell(brightness: Plane, cell: float) -> Plane:
    """Resample to the scale at which marks are made and sought."""
    return filters.resized(brightness, tuple(2 * side / cell for side in brightness.shape))


def _centres(length: int, step: float, phase: int) -> Ints:
    reach = math.ceil(length / step / 2) + 1
    centres = np.rint(length // 2 + (np.arange(-reach, reach) + phase / 2) * step).astype(int)
    return centres[(centres >= 0) & (centres < length)]
