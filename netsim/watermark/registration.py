"""Finding an original inside a leak, and undoing the leak's geometry. No name is looked at here.

SIFT features (Lowe, 2004) and RANSAC give a homography, which ECC and optical flow then refine to
a fraction of a pixel. All four are OpenCV's.
"""

import math
from collections.abc import Iterator, Sequence
from functools import partial
from typing import NamedTuple

import cv2
import numpy as np

from netsim.base.arrays import Floats
from netsim.watermark import filters
from netsim.watermark.pictures import Array
from netsim.watermark.ring import Plane

CANDIDATES = 6  # the most originals tried for one leak
FEATURES, LEAK_FEATURES = 2000, 6000
SHORTLIST_SHARE = 0.25  # of each side's features, with which every original is ranked
MOST_PIXELS = 1_500_000  # in which features are sought
FEWEST_MATCHES = 6

# An original's features are part of the ledger's format.
FEATURE = np.dtype([("at", "<f4", 2), ("salience", "<f4"), ("descriptor", "u1", 128)])


def features(plane: Plane, most: int = FEATURES) -> Array:
    """Give the most salient features first: large ones outlast shrinking, and repeat less."""
    scale = min(1, math.sqrt(MOST_PIXELS / plane.size))
    small = filters.scaled(plane, scale)
    levels = cv2.normalize(small, small.copy(), 0, 255, cv2.NORM_MINMAX).round().astype(np.uint8)
    # Far laxer than Lowe's thresholds: a sky has no contrast, and a drawing little but edges.
    sift = cv2.SIFT.create(
        4 * most, contrastThreshold=0.004, edgeThreshold=50, enable_precise_upscale=True
    )
    points, descriptors = sift.detectAndCompute(levels, None)
    found = np.zeros(len(points), FEATURE)
    if points:
        stretch = np.divide(plane.shape, small.shape)[::-1]
        found["at"] = (np.array([point.pt for point in points]) + 0.5) * stretch - 0.5
        found["salience"] = [point.size * point.response**0.5 for point in points]
        found["descriptor"] = descriptors
    return pooled([found])[:most]


def pooled(groups: Sequence[Array]) -> Array:
    """Join features, the most salient first."""
    joined = np.concatenate(groups)
    return joined[np.argsort(-joined["salience"], kind="stable")]


def candidates(
    pixels: int, found: Array, originals: Sequence[Array], copies: int
) -> Iterator[list[tuple[int, Floats]]]:
    """Give the likeliest originals' positions, each with a homography from it to the leak.

    A second list, of those for the mirror image, is made only if asked for. Once some `copies` are
    found, what is left is usually surroundings, so a candidate needs more matches.
    """
    tolerance = 3 * max(1, math.sqrt(pixels / MOST_PIXELS))
    sides = [(_unit(side), side["at"]) for side in (found, _mirrored(found))]

    def fit(at: int, side: int, share: float, rounds: int) -> tuple[int, Floats]:
        known = originals[at][: round(share * FEATURES)]
        # A sparse original's features rank low among its surroundings', and cost little to match.
        count = round(share**2 * FEATURES * LEAK_FEATURES / max(len(known), 1))
        vectors, points = sides[side]
        return _fit(_unit(known), known["at"], vectors[:count], points[:count], tolerance, rounds)

    most, fewest = 0, FEWEST_MATCHES * (3 if copies else 1)
    for side in range(1 if copies else 2):
        shortlist = list(range(len(originals)))
        if len(shortlist) > CANDIDATES:
            shortlist.sort(key=lambda at: -fit(at, side, SHORTLIST_SHARE, 300)[0])
        fitted = [(*fit(at, side, 1, 5000), at) for at in shortlist[:CANDIDATES]]
        fitted.sort(key=lambda each: -each[0])
        most = max(most, fitted[0][0])
        yield [(at, mapping) for count, mapping, at in fitted if count >= max(fewest, most / 3)]


def outside(found: Array, homography: Floats, explained: Array) -> Array:
    """Drop the leak's features that lie on the `explained` cells of an original."""
    points = _mapped(np.linalg.inv(homography), np.ascontiguousarray(found["at"]))
    columns, rows = (points // 2 + 1).clip(0, np.add(explained.shape, 1)[::-1]).astype(int).T
    return np.asarray(found[~np.pad(explained, 1)[rows, columns]])


class Overlay(NamedTuple):
    """A leak laid over an original, and filled in from it where it is not `seen`."""

    leak: Plane
    original: Plane
    pilot: Plane  # what every copy adds to the original
    seen: Plane
    gain: float  # the leak's contrast before it was matched to the original's
    homography: Floats  # from the original to the leak as it was


def restored(
    leak: Plane, appearances: Sequence[Plane], pilot: Plane, homography: Floats
) -> Overlay:
    """Lay a leak over whichever appearance of an original it shows.

    Where the picture is smooth, the `pilot` that all of its copies share is the detail to go by.
    """
    shrink = np.eye(3)
    shape = appearances[0].shape
    zoom = _zoom(homography, np.array(shape[::-1]) / 2)
    if zoom > 1.3:  # warping alone would alias
        small = filters.scaled(leak, 1.15 / zoom)
        shrink = filters.resizing(leak.shape, small.shape)
        leak, homography = small, shrink @ homography
    warped, seen = _warped(leak, homography, shape)
    original = max(appearances, key=lambda plane: _likeness(warped, plane, seen))
    guide = original + pilot
    likeness = _likeness(warped, guide, seen)
    coarse, close = (partial(_shading_correction, side) for side in (160, 400))
    for correction in (coarse, _corner_correction, _corner_correction, close):
        corrected = homography @ correction(warped, guide, seen)
        again, now_seen = _warped(leak, corrected, shape)
        if (now_alike := _likeness(again, guide, now_seen)) > likeness:
            homography, warped, seen, likeness = corrected, again, now_seen, now_alike
    seen = _inner(seen, 2) > 0  # the surroundings bleed into the edge
    homography, share_seen = np.linalg.inv(shrink) @ homography, seen.astype(np.float32)
    if not seen.any():
        return Overlay(original, original, pilot, share_seen, 1, homography)
    spread = original[seen].std()
    gain = (warped[seen].std() / spread if spread > 1 else 1) or 1
    matched = (warped - warped[seen].mean()) / gain + original[seen].mean()
    return Overlay(np.where(seen, matched, original), original, pilot, share_seen, gain, homography)


def _unit(found: Array) -> Plane:
    """Give descriptors whose dot product is the Hellinger kernel."""
    counts = found["descriptor"].astype(np.float32)
    return np.asarray(np.sqrt(counts / np.maximum(counts.sum(axis=1, keepdims=True), 1)))


def _mirrored(found: Array) -> Array:
    """Give the descriptors that the mirror image would have, at the same places."""
    bins = found["descriptor"].reshape(-1, 4, 4, 8)[:, ::-1, :, -np.arange(8)]
    flipped = found.copy()
    flipped["descriptor"] = bins.reshape(-1, 128)
    return flipped


def _fit(
    known: Plane, source: Plane, found: Plane, target: Plane, tolerance: float, rounds: int
) -> tuple[int, Floats]:
    """Give the homography that most distinctive matches agree on, and how many do."""
    nothing = 0, np.eye(3)
    if min(len(known), len(found)) < FEWEST_MATCHES:
        return nothing
    likeness, rows = known @ found.T, np.arange(len(known))
    nearest = likeness.argmax(axis=1)
    best = likeness[rows, nearest]
    likeness[rows, nearest] = 0
    ratio = (1 - best) / np.maximum(1 - likeness.max(axis=1), 1e-6)  # of squared distances
    order = np.argsort(ratio)[: np.count_nonzero(ratio < 0.85**2)]
    # Many matches to one point would agree on a homography that collapses the picture.
    order = order[np.sort(np.unique(target[nearest[order]], axis=0, return_index=True)[1])]
    if len(order) < FEWEST_MATCHES:
        return nothing
    source, target = source[order], target[nearest[order]]
    # An affine map needs fewer matches, bends less beyond them, and may mirror.
    affine, _ = cv2.estimateAffine2D(source, target, None, cv2.RANSAC, 3 * tolerance, rounds)
    if affine is None:
        return nothing
    homography = np.vstack([affine, [0, 0, 1]])
    near = _misfit(homography, source, target) < tolerance
    close = _misfit(homography, source, target) < 15 * tolerance
    if close.sum() >= 2 * FEWEST_MATCHES:
        bent, _ = cv2.findHomography(source[close], target[close], cv2.RANSAC, tolerance, None, 200)
        if (
            bent is not None
            and (nearer := _misfit(bent, source, target) < tolerance).sum() > 1.1 * near.sum()
        ):
            homography, near = bent, nearer
    stretches = np.linalg.svd(affine[:, :2], compute_uv=False)
    is_plausible = stretches[0] / 3 < stretches[1] and 0.05 < stretches[1] < 50
    return (int(near.sum()), homography) if is_plausible else nothing


def _misfit(homography: Array, source: Array, target: Array) -> Array:
    return np.asarray(np.linalg.norm(_mapped(homography, source) - target, axis=1))


def _mapped(homography: Array, points: Array) -> Array:
    return np.asarray(cv2.perspectiveTransform(points[None], homography)[0])


def _zoom(homography: Floats, point: Array) -> float:
    """Give the leak's pixels for each of the original's, along a side."""
    corners = _mapped(homography, point + np.array([[0.0, 0], [1, 0], [0, 1]]))
    return math.sqrt(abs(np.linalg.det(corners[1:] - corners[0])))


def _warped(leak: Plane, homography: Floats, shape: tuple[int, ...]) -> tuple[Plane, Array]:
    inside = np.ones(leak.shape, np.uint8)
    seen = cv2.warpPerspective(inside, homography, shape[::-1], None, cv2.WARP_INVERSE_MAP)
    return filters.warped(leak, homography, shape), seen > 0


def _likeness(warped: Plane, original: Plane, seen: Array) -> float:
    """Give the correlation of two planes' detail, over the part seen."""
    inner = _inner(seen, 7) > 0
    after, before = (_detail(plane)[inner] for plane in (warped, original))
    return float(after @ before / (np.linalg.norm(after) * np.linalg.norm(before) + 1e-6))


def _shading_correction(side: int, warped: Plane, original: Plane, seen: Array) -> Floats:
    """Align thumbnails by their shading (ECC), which is all that a smooth picture offers."""
    step = math.ceil(math.sqrt(original.size) / side)
    before, after = (
        cv2.blur(plane, (step | 1, step | 1))[::step, ::step] for plane in (original, warped)
    )
    inner = _inner(seen[::step, ::step], 10)  # a rough fit takes in some of the surroundings
    until = (cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 3200 // side, 1e-5)
    start, enlarge = np.eye(3, dtype=np.float32), np.diag([step, step, 1.0])
    try:
        _, small = cv2.findTransformECC(
            before, after, start, cv2.MOTION_HOMOGRAPHY, until, inner, 3
        )
    except cv2.error:  # it did not converge
        return np.eye(3)
    return np.asarray(enlarge @ small @ np.linalg.inv(enlarge))


def _corner_correction(warped: Plane, original: Plane, seen: Array) -> Floats:
    """Follow the original's corners into the warped leak, and fit what motion remains."""
    before, after = _local_contrast(original), _local_contrast(warped)
    inner = _inner(seen, 7)
    spacing = max(4, math.sqrt(inner.sum()) / 40)
    corners = cv2.goodFeaturesToTrack(before, 500, 0.01, spacing, mask=inner, blockSize=7)
    if corners is None or len(corners) < 2 * FEWEST_MATCHES:
        return np.eye(3)
    moved, status, _ = cv2.calcOpticalFlowPyrLK(before, after, corners, corners.copy(), maxLevel=2)
    followed = status.ravel() > 0
    if followed.sum() < 2 * FEWEST_MATCHES:
        return np.eye(3)
    correction, _ = cv2.findHomography(corners[followed], moved[followed], cv2.RANSAC, 0.7)
    return np.eye(3) if correction is None else np.asarray(correction, np.float64)


def _inner(seen: Array, margin: int) -> Array:
    square = np.ones((2 * margin + 1,) * 2, np.uint8)
    return cv2.erode(seen.astype(np.uint8), square, borderValue=0)


def _detail(plane: Plane) -> Plane:
    """Remove the lighting, and the finest noise."""
    return np.asarray(cv2.GaussianBlur(plane, (0, 0), 1) - cv2.blur(plane, (15, 15)))


def _local_contrast(plane: Plane) -> Array:
    detail = _detail(plane)
    scale = np.sqrt(np.maximum(cv2.blur(detail * detail, (31, 31)), 0) + 1)
    return np.asarray(np.clip(128 + 32 * detail / scale, 0, 255), np.uint8)
