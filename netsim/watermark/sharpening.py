"""Redoing on an original the sharpening that a leak has had.

On a page or drawing, sharpening pushes outlines past black and white, and cuts off the mark there.
What is left of the mark can be judged only against an original that has had the same.
"""

from itertools import product

import cv2
import numpy as np

from netsim.watermark.pictures import Array
from netsim.watermark.registration import Overlay
from netsim.watermark.ring import Plane

RADII = (0.6, 0.9, 1.4, 2, 3, 5)  # at two pixels a cell
AMOUNTS = (0.2, 0.4, 0.6, 0.8, 1.1, 1.5, 2, 3, 4)
SAMPLE = 50_000  # pixels that the fit goes by
REACH = 12  # grey levels by which a mark moves an outline


def redone(overlay: Overlay, mark: Plane) -> tuple[Overlay, Plane, float] | None:
    """Give the overlay and a mark after the unsharp mask that fits best, and its amount."""
    original, seen = overlay.original, np.flatnonzero(overlay.seen)
    at = np.random.default_rng(0).choice(seen, SAMPLE) if len(seen) > SAMPLE else seen
    leak, plain = overlay.leak.take(at), original.take(at)
    details = {radius: _detail(original, radius).take(at) for radius in RADII}

    def fit(radius: float, amount: float) -> tuple[float, float, float]:
        """Give the misfit, and the line from the sharpened original's greys to the leak's."""
        x = (plain + amount * details[radius]).clip(0, 255)
        slope = (x - x.mean()) @ leak / (len(x) * x.var() + 1)
        return (leak - slope * x).var(), slope, (leak - slope * x).mean()

    radius, amount = min(product(RADII, (0, *AMOUNTS)), key=lambda each: fit(*each)[0])
    _, slope, offset = fit(radius, amount)
    if not amount or slope <= 0:
        return None
    sharp = original + amount * _detail(original, radius)
    spared = np.minimum(_room(sharp) / _room(original), 1)
    shown = sharp.clip(0, 255)
    matched = np.where(overlay.seen, (overlay.leak - offset) / slope, shown)
    return (
        overlay._replace(leak=matched, original=shown, gain=overlay.gain * slope),
        np.array([(part + amount * _detail(part, radius)) * spared for part in mark]),
        amount,
    )


def _detail(plane: Array, radius: float) -> Array:
    return np.asarray(plane - cv2.GaussianBlur(plane, (0, 0), radius))


def _room(plane: Array) -> Array:
    return np.asarray((plane + REACH).clip(0, 255) - (plane - REACH).clip(0, 255))
