"""Telling a picture that came from a copy from one that had the copy's grain added to it.

Grain can be lifted because it lies where the content is quiet. The seal lies where the content is
loud, so its amplitude says what share of the picture itself came from that copy. A flat graphic
has it only on outlines, from which more can be lifted, so less is allowed for there.
"""

import math
from collections.abc import Sequence

import cv2
import numpy as np

from netsim.base.arrays import Bools, Floats
from netsim.watermark.agreement import GROUND
from netsim.watermark.detection import ABSENT
from netsim.watermark.pictures import Array
from netsim.watermark.registration import Overlay
from netsim.watermark.ring import Plane

STEP = 4  # pixels between the samples of the seal's band
BLOCK = 32  # pixels a side: errors further apart are taken as independent
AMPLIFIED = 5 / 4  # more than resampling makes of a speck
IN_STEP = 2 / 3  # seal over fine mark: about 1 or more in a leak, and under 1/2 if lifted
MARGIN = 2  # standard errors by which a forgery must be ruled out
UNCHANGED = 1.1  # the most gain that resampling and JPEG give to detail
ON_GREYS = 4 / 5  # the least of a seal that resampling leaves on the greys
PRECISE = 0.1  # the greatest error of a flat graphic's seal that tells it from lifted grain


def carried(overlay: Overlay, marks: Sequence[Plane], scores: Floats) -> Bools:
    """Say which copies the picture was made from, given their marks and their grain's scores.

    A leak is a mixture of copies, so each has one share of it at every scale, and the shares make
    up the picture. Lifted grain has more specks and grain than seal. What seal it has comes with
    the original's detail, which is then there twice: without that share, a whole picture is left.
    """
    share, error = shares(overlay, [mark[0] for mark in marks])
    top, gain = share.argmax(), _greatest_gain(overlay)
    specks = _specks(overlay, [mark[1] for mark in marks])
    needed = IN_STEP * np.minimum(specks, np.maximum(specks / gain, 1))  # less any sharpening
    # Specks that are no stronger than a copy's own do not outweigh half of the picture.
    needed = np.where(specks < AMPLIFIED, needed.clip(max=1 / 2), needed)
    is_sealed = (share > ABSENT * error) & (share - error >= needed)
    is_in_step = share >= IN_STEP * share[top] * np.minimum(scores / scores[top], 1)
    rest = np.maximum(gain * (1 - share), share.sum() - share)
    doubt = MARGIN * np.sqrt(np.maximum(error @ error - error**2, 0))  # in the others' shares
    is_extra = rest + doubt >= np.maximum(1 - gain * share / 2, 1 / 2)
    if len(marks) > 1 and is_flat(marks[0]):
        # Black and white cut a sum of copies down to what looks like a mixture with more contrast.
        grey, spread = _on_greys(overlay, marks)
        is_sum = max(gain, grey.sum() - MARGIN * math.hypot(*spread)) > UNCHANGED
        is_sum |= specks.sum() > 1
        is_extra |= (is_sum | (share < IN_STEP * share[top])) & ~_is_whole(share, error)
    kept: Bools = is_sealed & is_in_step & ~is_extra
    # One copy must make up half of the picture. Several could be each other's lifted grain.
    least = IN_STEP if kept.sum() > 1 else 1 / 2
    if not kept.any() or share[kept].sum() + np.linalg.norm(error[kept]) > least:
        return kept
    share, error = (each[kept] for each in _on_greys(overlay, marks))
    return kept & bool(share.sum() - MARGIN * np.linalg.norm(error) > least)


def is_flat(mark: Plane) -> bool:
    """Say whether a mark is a page's, chart's or drawing's, with much of it on blank ground."""
    return bool(np.mean(mark[0] == 0) > GROUND)


def is_clear(overlay: Overlay, mark: Plane, *, altered: bool) -> bool:
    """Say whether a lone seal is surely there in strength, and keeps up with its specks.

    Resampling and whitening clip it off white and black, and leave it on the greys. A median
    filter lifts just the reverse, so the greys must agree, and may make the case alone.
    """
    (specks,), gain = _specks(overlay, [mark[1]]), _greatest_gain(overlay)
    (share,), (error,) = shares(overlay, [mark[0]])
    (grey,), (doubt,) = _on_greys(overlay, [mark])
    expected = min(max(specks * gain, IN_STEP * share), ON_GREYS)
    if specks > (1 if altered else AMPLIFIED) or (doubt and grey + MARGIN * doubt < expected):
        return False
    least = share - MARGIN * error
    is_wiped = least > 2 * max(specks, 0)
    needed = 1 / 3 if is_wiped and not altered and gain < UNCHANGED else 1 / 2
    if error < 2 / 3 * PRECISE and least > max(needed, specks * gain / 2):
        return True
    is_clipped = (share + error > 1 / 2 or is_wiped) and not (altered and gain > UNCHANGED)
    needed = max(IN_STEP if altered else 1 / 2, IN_STEP * specks * gain)
    return bool(is_clipped and doubt < 2 * PRECISE and grey - MARGIN * doubt > needed)


def is_missing(overlay: Overlay, mark: Plane) -> bool:
    """Say whether a seal is surely gone even from the greys, where no clipping can take it."""
    (grey,), (doubt,) = _on_greys(overlay, [mark])
    return bool(doubt and grey + MARGIN * doubt < 1 / 2)


def is_whole(overlay: Overlay, mark: Plane, amount: float) -> bool:
    """Say whether a copy was sharpened by some amount, rather than its grain lifted by as much."""
    share, error = shares(overlay, [mark[0]])
    is_enough = _is_whole(share, error, max(amount, 1))[0] and error[0] < PRECISE
    return bool(is_enough) and is_clear(overlay, mark, altered=False)


def stitched(overlay: Overlay, marks: Sequence[Plane]) -> Bools:
    """Say which copies alone make up the part of the picture where their grain is strongest."""
    fine = _fine(overlay.leak - overlay.original)
    matches = [_fine(mark[0] + mark[1]) * fine / (_blur(fine**2, 3) + 1) for mark in marks]
    owners = np.argmax([_blur(match, BLOCK / 2) for match in matches], axis=0)
    alone = np.full(len(marks), _greatest_gain(overlay) < UNCHANGED)
    for at in np.flatnonzero(alone).tolist():
        seen = overlay.seen * (owners == at)
        part = overlay._replace(leak=np.where(seen, overlay.leak, overlay.original), seen=seen)
        grains = np.sum(seen * matches, axis=(1, 2))
        is_sole = max(*np.delete(grains, at), matches[at].sum() - grains[at]) < grains[at] / 4
        alone[at] = is_sole and is_clear(part, marks[at], altered=True)
    return alone


def _is_whole(share: Floats, error: Floats, gain: float = 3) -> Bools:
    """Grain lifted at some gain is up to gain / (1 + gain) of a sum; a copy is all of it."""
    return (share > (1 + gain / (1 + gain)) / 2) & (share - MARGIN * error > IN_STEP)


def is_present(overlay: Overlay, marks: Sequence[Plane], least: float = IN_STEP) -> Bools:
    """Say which copies made up a share of a picture, though its grain may be gone."""
    share, error = shares(overlay, [mark[0] for mark in marks])
    return (share > least) & (share > (ABSENT + 1) * error)


def shares(overlay: Overlay, marks: Sequence[Plane]) -> tuple[Floats, Floats]:
    """Give each mark's amplitude in the seal's band, relative to the picture's, and its error.

    This is a weighted regression, in which other terms absorb changes of tone and of sharpness.
    """
    original, leak = overlay.original, _band(overlay.leak)
    inner = _blur(overlay.seen, 2 * STEP)[::STEP, ::STEP] > 0.9
    if not inner.any():
        return np.zeros(len(marks)), np.ones(len(marks))
    tones = [np.maximum(original - knee, 0) for knee in (0, 32, 96, 160, 224)]
    soft, softer = _blur(original, 1), _blur(original, 3)
    edges = [abs(original - soft), abs(soft - softer), soft - softer]
    # Near white and black, only one side of a mark can be made.
    made = overlay.pilot + sum(marks)
    shared = [overlay.pilot, abs(made) * (original - 127.5), abs(made)]
    terms = np.array([_band(plane).ravel() for plane in (*marks, *tones, *edges, *shared)], float)
    weights = inner.astype(float)
    for _ in range(3):
        weighted = terms * weights.ravel()
        solver = np.linalg.pinv(weighted @ terms.T, 1e-10, hermitian=True) @ weighted
        fit = solver @ leak.ravel()
        left = leak - (fit @ terms).reshape(leak.shape)
        power = _blur(left**2, 3)
        weights = inner / (power + np.median(power[inner]) + 0.01)
    # The ridge keeps the gain at 1 on a picture that has no shading of its own.
    content = _band(original)
    gain = (np.sum(weights * content * leak) + 1) / (np.sum(weights * content**2) + 1)
    errors = [_error(row.reshape(left.shape) * left, STEP) for row in solver[: len(marks)]]
    return fit[: len(marks)] / gain, np.array(errors) / abs(gain)


def _on_greys(overlay: Overlay, marks: Sequence[Plane]) -> tuple[Floats, Floats]:
    """A levels adjustment wipes the seal off white and black, and leaves it whole on the greys."""
    parts = [mark[2] for mark in marks] + [mark[0] - mark[2] for mark in marks]
    share, error = shares(overlay, parts)
    return share[: len(marks)], error[: len(marks)]


def _specks(overlay: Overlay, marks: Sequence[Plane]) -> Floats:
    """Give the amplitude that each mark's specks surely have, in the octaves that edits spare."""
    planes = (overlay.leak - overlay.original, *marks)
    change, *specks = (_fine(plane) * overlay.seen for plane in planes)
    least = [np.sum(change * each) - ABSENT * _error(change * each, 1) for each in specks]
    return np.asarray(least / np.array([np.sum(each * each) + 1 for each in specks], float))


def _error(terms: Array, step: int) -> float:
    """Give the standard error of a sum of terms that lie `step` pixels apart."""
    for axis in (0, 1):
        terms = np.add.reduceat(terms, range(0, terms.shape[axis], BLOCK // step), axis)
    return float(np.linalg.norm(terms))


def _greatest_gain(overlay: Overlay) -> float:
    """Give the most by which any octave of the original's detail is amplified, where it shows."""
    finer, gains = (overlay.leak, overlay.original), []
    for sigma in (1, 2, 4, 8):
        coarser = _blur(overlay.leak, sigma), _blur(overlay.original, sigma)
        y, x = finer[0] - coarser[0], finer[1] - coarser[1]
        xy, xx, yy = (cv2.blur(product, (25, 25)) for product in (x * y, x * x, y * y))
        shows = (2 * xy * abs(xy) > xx * yy) & (overlay.seen > 0)
        gains.append(xy[shows].sum() / (xx[shows].sum() + 1))
        finer = coarser
    return float(overlay.gain * max(gains)) or 1


def _fine(plane: Plane) -> Array:
    return np.asarray(_blur(plane, 1) - _blur(plane, 3))


def _band(plane: Plane) -> Array:
    small = _blur(plane, STEP)[::STEP, ::STEP]
    return small - _blur(small, 4)


def _blur(plane: Array, sigma: float) -> Array:
    return cv2.GaussianBlur(plane, (0, 0), sigma, borderType=cv2.BORDER_REFLECT)
