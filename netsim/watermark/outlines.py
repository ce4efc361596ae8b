"""Finding an original by its outline, when it is too smooth or too plain to have features.

A picture's frame, and the content that stands out from a plain ground, are each enclosed in a
quadrilateral. Pulled square, what lies inside looks the same whatever the leak's geometry.
"""

from collections.abc import Iterator, Sequence
from contextlib import suppress

import cv2
import numpy as np

from netsim.base.arrays import Floats
from netsim.watermark import filters
from netsim.watermark.pictures import Array
from netsim.watermark.ring import Plane

SIDE, RIM, ZOOM = 48, 2, 6  # a patch's pixels a side and in its rim, and samples to a pixel
TRIED, KEPT = 24, 4  # matches that are aligned, and given: a flag fits four ways round
ALIKE = 0.95  # the least correlation of two patches, once aligned
CONTRAST = 6  # grey levels from the ground

# An original's outlines are part of the ledger's format.
OUTLINE = np.dtype([("to_plane", "<f8", (3, 3)), ("patch", "<f2", (SIDE, SIDE))])


def of(plane: Plane, *, turned: bool = False) -> Array:
    """Give a plane's outlines; if `turned`, each in all eight orientations."""
    small = filters.scaled(plane, min(1, 1000 / np.sqrt(plane.size)))
    square = np.array([[0, 0], [1, 0], [1, 1], [0, 1]], np.float32) * SIDE - 0.5
    found = []
    for corners in _quadrilaterals(small):
        ways = [np.roll(way, by, 0) for way in (corners, corners[::-1]) for by in range(4)]
        # Thin lines would fall between the samples.
        step = np.sqrt(np.clip(cv2.contourArea(corners), 1, small.size)) / (SIDE * ZOOM)
        smooth = np.asarray(cv2.GaussianBlur(small, (0, 0), step / 2), np.float32)
        for way in ways if turned else ways[:1]:
            to_small = cv2.getPerspectiveTransform(square, way)
            fine = to_small @ filters.resizing((ZOOM, ZOOM), (1, 1))
            patch = filters.scaled(filters.warped(smooth, fine, (SIDE * ZOOM,) * 2), 1 / ZOOM)
            found.append((filters.resizing(small.shape, plane.shape) @ to_small, patch))
    return np.array(found, OUTLINE)


def candidates(leak: Plane, originals: Sequence[Array]) -> list[tuple[int, Floats]]:
    """Give the likeliest originals' positions, each with a homography from it to the leak."""
    ours, theirs = of(leak, turned=True), np.concatenate(originals)
    owners = np.repeat(range(len(originals)), list(map(len, originals)))
    likeness = _unit(theirs["patch"]) @ _unit(ours["patch"]).T
    until, fitted = (cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 30, 1e-5), []
    inner = np.pad(np.ones((SIDE - 2 * RIM,) * 2, np.uint8), RIM)
    for at in np.argsort(-likeness, axis=None)[:TRIED]:
        known, found = theirs[at // len(ours)], ours[at % len(ours)]
        before, after = (each["patch"].astype(np.float32) for each in (known, found))
        # Stripes can slide along themselves, so a fit that needs no correction gets none.
        shift: Array = np.eye(3, dtype=np.float32)
        alike = likeness.flat[at]
        if alike < ALIKE:
            with suppress(cv2.error):  # it did not converge
                alike, shift = cv2.findTransformECC(
                    before, after, shift, cv2.MOTION_HOMOGRAPHY, until, inner, 3
                )
        mapping = found["to_plane"] @ shift @ np.linalg.inv(known["to_plane"])
        fitted += [(int(owners[at // len(ours)]), mapping)] * bool(alike >= ALIKE)
    return fitted[:KEPT]


def _quadrilaterals(plane: Plane) -> Iterator[Array]:
    """Give the frame's corners, and those of all content and of its larger pieces."""
    rows, columns = plane.shape
    frame: Array = np.array([[0, 0], [columns, 0], [columns, rows], [0, rows]], np.float32) - 0.5
    kept = [frame]
    yield frame
    plane = np.asarray(cv2.medianBlur(plane, 3))
    gap = np.ones((min(rows, columns) // 10 + 1,) * 2, np.uint8)
    for ground in np.unique(plane[[0, 0, -1, -1], [0, -1, 0, -1]].round()):
        contrast = abs(plane - ground)
        # An edge lies half way up, whatever blur and ringing surround it.
        content = (contrast > np.maximum(cv2.dilate(contrast, np.ones((13, 13))) / 2, CONTRAST)) | (
            cv2.erode(contrast, np.ones((5, 5))) > CONTRAST
        )
        mask = content.astype(np.uint8)
        for each in mask, cv2.morphologyEx(mask, cv2.MORPH_CLOSE, gap):
            pieces = cv2.findContours(each, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0]
            largest = sorted(pieces, key=cv2.contourArea)[-3:]
            for piece in [np.vstack(pieces), *largest] if pieces else []:
                hull = cv2.convexHull(piece)
                if len(hull) >= 4 and cv2.contourArea(hull) > plane.size / 100:
                    corners = cv2.approxPolyN(hull.astype(np.float32), 4).reshape(-1, 2)
                    corners += np.sign(corners - corners.mean(axis=0)) / 2
                    if all(abs(corners[:, None] - old).max(2).min(1).max() > 2 for old in kept):
                        kept.append(corners)
                        yield corners


def _unit(patches: Array) -> Array:
    """Leave out the rim, into which the surroundings bleed."""
    flat = patches[:, RIM:-RIM, RIM:-RIM].reshape(len(patches), -1).astype(np.float32)
    flat -= flat.mean(axis=1, keepdims=True)
    return np.asarray(flat / (np.linalg.norm(flat, axis=1, keepdims=True) + 1))
