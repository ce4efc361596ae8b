"""Whether a leak shows the content that its mark was made for."""

from typing import NamedTuple, Self

import cv2
import numpy as np
from scipy.ndimage import gaussian_filter, maximum_filter, minimum_filter, uniform_filter

from netsim.base.arrays import Bools, Floats
from netsim.watermark.pictures import Array

WINDOW = 7  # samples a side
# For each scale, in cells: the least share of a leak's detail that the original must explain.
# A caption or a blacked-out line weighs more at the coarse scale.
EXPLAINED = {2: 0.6, 8: 0.4}
SHOWN = 0.25  # the least share of the original's detail, in the part seen, that the leak must show
FAINT = 9  # a variance, in grey levels squared, that lighting and JPEG can add
GROUND = 1 / 3  # pages, charts and drawings are of one shade on more of their area than this
NEGLIGIBLE = 1e-4  # of the detail: less than a letter on a page
REPLACED = 0.02  # the most of their detail that may be gone, if as much has been added


class Comparison(NamedTuple):
    """Whether a leak `agrees` with an original, the share of detail `changed`, and where not."""

    agrees: bool
    changed: float
    explained: Bools


def compare(leak: Array, original: Array, seen: Array) -> Comparison:
    """Compare a leak with the original that it has been laid over.

    Each plane has a sample for each cell. Detail is compared at a fine scale, and at a coarse one
    that is not deceived by the ghost of the original's edges that comes with lifted grain.
    Parts that were blanked count as changed, but not against agreement.
    """
    finest = _Detail.of(leak, original, seen, 1, None)
    if finest is None:
        return Comparison(False, 1, seen > 0)
    added, gone = finest.ours * finest.foreign, finest.theirs * finest.missing
    changed = float(np.maximum(added, gone).sum() / (finest.theirs.sum() + added.sum() + 1))
    return Comparison(_agrees(leak, original, seen), changed, (seen > 0) & (added == 0))


def _agrees(leak: Array, original: Array, seen: Array) -> bool:
    is_graphic = _ground_share(original) > GROUND
    if is_graphic and (hidden := _blacked_out(leak, original)).any() and not hidden.all():
        leak, original = (
            np.where(hidden, np.median(plane[~hidden]), plane) for plane in (leak, original)
        )
        leak = leak * (original.std() / (leak.std() or 1))  # the bars had set its contrast
    scales: list[_Detail] = []
    for step, least in EXPLAINED.items():
        # White noise has a tenth of the variance at the coarser scale.
        detail = _Detail.of(leak, original, seen, step, scales[0].noise / 10 if scales else None)
        if detail is None:
            break
        common = detail.ours[~detail.foreign].sum() + 1
        if common < least * (detail.ours.sum() + 1) or common < SHOWN * (detail.theirs.sum() + 1):
            return False
        scales.append(detail)
    if not scales:
        return False
    added = scales[0].share(scales[0].ours, scales[0].foreign)
    # Two payslips or charts from one template agree in all but what matters.
    if is_graphic and added > REPLACED:
        finest = _Detail.of(leak, original, seen, 1, None)
        if finest and finest.share(finest.theirs, finest.missing) > REPLACED:
            return False
    return True


class _Detail(NamedTuple):
    """The detail in each window of a leak (`ours`) and an original, and where they differ."""

    ours: Floats
    theirs: Floats
    foreign: Bools
    missing: Bools
    noise: float

    @classmethod
    def of(
        cls, leak: Array, original: Array, seen: Array, step: int, noise: float | None
    ) -> Self | None:
        inside = minimum_filter(seen[::step, ::step], 3) > 0
        if not inside.any():
            return None
        y, x = _reduced(leak, step), _reduced(original, step)
        in_leak, in_original, shared = (_covariance(*pair) for pair in ((y, y), (x, x), (x, y)))
        unexplained = in_leak - shared**2 / (in_original + 0.1)
        noise = float(np.quantile(unexplained[inside], 0.2)) if noise is None else noise
        floor = FAINT + 3 * noise
        ours, theirs = (np.sqrt(np.maximum(v - floor, 0)) * inside for v in (in_leak, in_original))
        foreign = unexplained - floor >= 0.25 * (in_leak - floor)
        gains, alike = shared / (in_original + 0.1), (ours * theirs > 0) & ~foreign
        missing = gains / (np.median(gains[alike]) if alike.any() else 1) < 0.5
        return cls(ours, theirs, foreign, missing, noise)

    def share(self, amounts: Floats, where: Bools) -> float:
        """Count only within the outline of what agrees: a crop may be set in any surroundings."""
        agreeing = (self.ours * self.theirs > 0) & ~self.foreign & ~self.missing
        hull = np.zeros(amounts.shape, np.uint8)
        points = cv2.findNonZero(minimum_filter(agreeing, 3).astype(np.uint8))
        if points is not None:
            cv2.fillConvexPoly(hull, cv2.convexHull(points), (1,))
        return float((amounts * hull)[where].sum() / ((amounts * hull).sum() + 1))


def _ground_share(plane: Array) -> float:
    """Give the greatest share of a plane that lies within 12 grey levels."""
    counts = np.bincount(plane.clip(0, 255).astype(np.uint8).ravel())
    return float(np.convolve(counts, np.ones(12)).max() / plane.size)


def _blacked_out(leak: Array, original: Array) -> Bools:
    """Find the solid dark bars of a redaction, on what was a light ground."""
    is_dark = leak < leak.min() + 0.2 * np.ptp(leak)
    was_light = uniform_filter(original, 2 * WINDOW) > original.min() + 0.5 * np.ptp(original)
    return np.asarray(maximum_filter(minimum_filter(is_dark & was_light, 3), 3 + 6))


def _reduced(plane: Array, step: int) -> Floats:
    return np.asarray(gaussian_filter(plane, step / 2, output=float)[::step, ::step])


def of_arrays(leak: Array, original: Array) -> bool:
    """Say whether most series are the original's, in any units, with nothing added but noise."""
    if leak.shape[0] < leak.shape[1]:
        leak, original = leak.T, original.T
    gaps = np.isnan(leak + original)[:5000, :100]
    y, x = (_standardised(np.where(gaps, 0, table[:5000, :100])) for table in (leak, original))
    correlation = (x * y).sum(axis=0)
    residual = y - correlation * x
    is_noise = np.square(np.diff(residual, axis=0)).sum(axis=0) > np.square(residual).sum(axis=0)
    agrees = np.abs(correlation) > np.where(is_noise, 0.5, 0.97)
    return bool(2 * agrees.sum() > y.any(axis=0).sum())


def _covariance(x: Array, y: Array) -> Array:
    return np.asarray(
        uniform_filter(x * y, WINDOW) - uniform_filter(x, WINDOW) * uniform_filter(y, WINDOW)
    )


def _standardised(table: Floats) -> Floats:
    """Give each column centred, clear of outliers, and of length 1."""
    centred = table - np.median(table, axis=0)
    reach = np.quantile(np.abs(centred), 0.99, axis=0)
    centred = np.clip(centred, -reach, reach) / np.where(reach > 0, reach, 1)
    centred -= centred.mean(axis=0)
    return np.asarray(centred / np.maximum(np.linalg.norm(centred, axis=0), 1e-12))
