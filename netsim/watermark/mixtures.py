"""Telling a mixture of copies of some numbers from a copy that had another's steps added to it."""

import numpy as np
from scipy import fft

from netsim.base.arrays import Bools, Floats
from netsim.watermark.detection import ABSENT

LOW_BAND = 1 / 32  # of the frequencies


def carried(errors: Floats, steps: Floats) -> Bools:
    """Say which copies a leak was made from, given how it and they differ from the original.

    However copies are merged, their shares are positive, and a value in which all agree keeps its
    step. An added mark makes that step larger, and leaves a whole copy when it is taken away.
    """
    shares = np.linalg.lstsq(steps.T, errors, rcond=None)[0]
    agreed = steps[0] * (abs(steps - steps[0]) < abs(steps[0]) / 2).all(axis=0)
    overshoot = max(errors @ agreed / (agreed @ agreed or 1), shares.max()) - 1
    is_extra = (overshoot > shares.min() / 2) & (shares.sum() - shares > 1 - shares / 2)
    return np.asarray((shares > 0) & ~(is_extra & (len(shares) > 1)))


def has_low_band(errors: Floats, steps: Floats, axis: int) -> Bools:
    """Say which marks on series have their slow part, which smoothing cannot lift from a copy."""
    spectra = fft.dct(
        np.moveaxis(np.array([errors, *steps], float), axis + 1, 1), axis=1, norm="ortho"
    )
    fits = []
    for band in spectra, spectra[:, : max(2, round(LOW_BAND * spectra.shape[1]))]:
        leak, *marks = band.reshape(len(band), -1)
        solver = np.linalg.pinv(np.array(marks).T)
        shares = solver @ leak
        fits.append((shares, np.linalg.norm(solver * (leak - shares @ np.array(marks)), axis=1)))
    (whole, _), (low, error) = fits
    return np.asarray(low >= np.minimum(whole / 2, whole - ABSENT * error))
