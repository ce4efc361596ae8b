"""Finding where a mark lies, from the pilot alone. Nothing here knows of any recipient."""

from collections.abc import Iterable
from functools import cached_property
from typing import NamedTuple

import numpy as np
from PIL import Image

from netsim.watermark import columns, filters, pictures, ring
from netsim.watermark.carriers import Carrier
from netsim.watermark.keys import Key
from netsim.watermark.ring import Plane
from netsim.watermark.texture import Suspect, View

ALIGNMENTS = 4  # the best few are kept: a weak pilot may not come first
DECISIVE = 7  # with a pilot this strong, the recipient's own signs stand out too
OVERWHELMING = 30  # with this one, even a better phase is not worth seeking


class Alignment(NamedTuple):
    """One way to lay the data's evidence on the ring."""

    score: float  # the pilot's
    cells: Plane
    folded: Plane
    start: int
    view: View | None  # None for an array of numbers


class Search:
    """The likeliest alignments of a picture or array, best first."""

    def __init__(self, data: Carrier, key: Key, *, quick: bool, whole: bool = False) -> None:
        """`quick` allows for cropping alone, and `whole` for none that changes the cell size."""
        self._pilot, self._data = ring.Pilot(key), data
        self.best: list[Alignment] = []
        if isinstance(data, Image.Image):
            self.suspect = Suspect(pictures.brightness(data))
        else:
            self._consider(cells := columns.cells(data))
            if not self.settled:
                plain = columns.plain(data)
                self._consider(cells, None, filters.shading(plain, (columns.series_axis(plain),)))
            if not pictures.has_picture_shape(data):
                return
            # A marked picture may since have become floats.
            self.suspect = Suspect(np.atleast_3d(pictures.stretched(data))[..., :3].mean(axis=-1))
        if whole:
            self._until_settled(self.suspect, self.suspect.whole())
            self._with_witness(self.suspect)
            return
        self._picture(self.suspect, quick=quick)
        if isinstance(data, Image.Image) and data.has_transparency_data and not self.settled:
            # Line art is often drawn in alpha alone, which leaves its colour to the mark.
            opaque = pictures.rgba(data).convert("RGB")
            colour = Suspect(pictures.brightness(opaque))
            self._until_settled(colour, colour.whole())

    @property
    def settled(self) -> bool:
        """Whether the pilot is unmistakable."""
        return bool(self.best) and self.best[0].score >= DECISIVE

    @cached_property
    def aligned(self) -> Plane:
        """The evidence laid on the ring in each alignment, one a row, of length 1."""
        return np.stack([np.roll(found.folded, found.start) for found in self.best])

    def shadings(self, found: Alignment) -> list[Plane]:
        """Give the signs that the witness may follow, with 0 where noise could have set them."""
        planes: list[tuple[Plane, tuple[int, ...]]]
        if found.view:
            planes = [(self.suspect.content(found.view), (0, 1))]
        else:
            plain = 255 * columns.plain(np.asarray(self._data))
            # A slice does not show along which axis the series ran.
            planes = [(plain, (axis,)) for axis in (0, 1) if plain.shape[axis] > 1]
        return [filters.clear_shading(*each) for each in planes]

    def _picture(self, suspect: Suspect, *, quick: bool) -> None:
        """Try views, likeliest first, until the pilot is unmistakable."""
        self._until_settled(suspect, suspect.cropped() + ([] if quick else suspect.turned()))
        self._with_witness(suspect)
        if quick or self.settled:
            return
        self._until_settled(suspect, ([view] for view in suspect.tilted() + suspect.resized()))
        if likeliest := self.best[0].view:
            self._views(suspect, suspect.near(likeliest))

    def _with_witness(self, suspect: Suspect) -> None:
        """Try the likeliest views again, at twice the cost, for a pilot too weak alone."""
        for view in suspect.whole()[-1]:
            if not self.settled:
                self._consider(suspect.cells(view), view, filters.shading(suspect.content(view)))

    def _until_settled(self, suspect: Suspect, groups: Iterable[list[View]]) -> None:
        for views in groups:
            if not self.settled:
                self._views(suspect, views)

    def _views(self, suspect: Suspect, views: Iterable[View]) -> None:
        for view in views:
            self._consider(suspect.cells(view), view)
            if self.best[0].score >= OVERWHELMING:
                return

    def _consider(
        self, cells: Plane, view: View | None = None, shading: Plane | None = None
    ) -> None:
        """Keep this grid's best starts, if they are among the best so far."""
        folded = ring.fold(cells)
        shaded = None if shading is None else ring.fold(cells * np.sign(shading))
        scores = self._pilot.scores(folded, shaded)
        for _ in range(ALIGNMENTS):
            start = int(scores.argmax())
            if len(self.best) == ALIGNMENTS and scores[start] <= self.best[-1].score:
                return
            self.best.append(Alignment(float(scores[start]), cells, folded, start, view))
            self.best = sorted(self.best, key=lambda found: -found.score)[:ALIGNMENTS]
            scores[start] = 0
