"""Finding where a mark lies, from the pilot alone. Nothing here knows of any recipient."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
from PIL import Image

from netsim.watermark import columns, pictures, ring
from netsim.watermark.carriers import Carrier
from netsim.watermark.keys import Key
from netsim.watermark.ring import Plane
from netsim.watermark.texture import Suspect, View

ALIGNMENTS = 4  # the best few are kept: a weak pilot may not come first
DECISIVE = 9  # with a pilot this strong, the recipient's own signs stand out too
OVERWHELMING = 30  # with this one, even a better phase is not worth seeking


@dataclass(frozen=True)
class _Alignment:
    score: float
    folded: Plane
    start: int
    view: View | None


def alignments(data: Carrier, key: Key, *, quick: bool) -> tuple[Plane, bool]:
    """Give the evidence laid on the ring in its likeliest alignments, one a row, of length 1.

    Also say whether the pilot is unmistakable.
    """
    search = _Search(key)
    if isinstance(data, Image.Image):
        upright = pictures.turned(data, pictures.orientation(data))
        search.picture(Suspect(pictures.brightness(upright)), quick=quick)
    else:
        search.consider(columns.cells(data))
        if pictures.has_picture_shape(data):  # a marked picture may since have become floats
            colour = np.atleast_3d(pictures.stretched(data))[..., :3]
            search.picture(Suspect(colour.mean(axis=-1)), quick=quick)
    return np.stack([np.roll(found.folded, found.start) for found in search.best]), search.settled


class _Search:
    def __init__(self, key: Key) -> None:
        self._pilot = ring.Pilot(key)
        self.best: list[_Alignment] = []

    @property
    def settled(self) -> bool:
        return bool(self.best) and self.best[0].score >= DECISIVE

    def picture(self, suspect: Suspect, *, quick: bool) -> None:
        """Try views, likeliest first, until the pilot is unmistakable."""
        for views in suspect.cropped() + ([] if quick else suspect.turned()):
            if not self.settled:
                self._views(suspect, views)
        if quick or self.settled:
            return
        for view in suspect.tilted() + suspect.resized():
            if not self.settled:
                self._views(suspect, [view])
        if likeliest := self.best[0].view:
            self._views(suspect, suspect.near(likeliest))

    def _views(self, suspect: Suspect, views: Iterable[View]) -> None:
        for view in views:
            self.consider(suspect.cells(view), view)
            if self.best[0].score >= OVERWHELMING:
                return

    def consider(self, cells: Plane, view: View | None = None) -> None:
        """Keep this grid's best starts, if they are among the best so far."""
        folded = ring.fold(cells)
        scores = self._pilot.scores(folded)
        for _ in range(ALIGNMENTS):
            start = int(scores.argmax())
            if len(self.best) == ALIGNMENTS and scores[start] <= self.best[-1].score:
                return
            self.best.append(_Alignment(float(scores[start]), folded, start, view))
            self.best = sorted(self.best, key=lambda found: -found.score)[:ALIGNMENTS]
            scores[start] = 0
