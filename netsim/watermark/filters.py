"""Filters that shape a mark, and that bring it out from under its host."""

import math

import cv2
import numpy as np
from PIL import Image
from scipy import fft, ndimage

from netsim.base.arrays import Floats
from netsim.watermark.ring import Plane


def band(shape: tuple[int, ...]) -> Plane:
    """Give the gain, at each DCT frequency, of the band that a picture's mark occupies.

    It peaks at 0.17 cycles a pixel. Below that the host is loud; above, JPEG and blur erase.
    """
    down, across = (np.linspace(0, 0.5, n, endpoint=False, dtype=np.float32) ** 2 for n in shape)
    squared = down[:, None] + across
    gain: Plane = squared / (squared + 0.25**2) * np.exp(-np.square(squared / 0.22**2))
    return gain


def band_passed(plane: Plane) -> Plane:
    """Keep only the mark's band."""
    spectrum = _spectrum(plane)
    return _plane(spectrum * band(spectrum.shape), plane.shape)


def local_power(plane: Plane, side: int = 7) -> Plane:
    """Give the mean square of about side x side cells around each, even in a thin plane."""
    rows, columns = plane.shape
    window = max(side, side**2 // columns), max(side, side**2 // rows)
    power = ndimage.uniform_filter(np.square(plane), np.minimum(window, plane.shape).tolist())
    return np.maximum(power, 0, out=power)


def rms(plane: Plane) -> float:
    """Give the root mean square."""
    return math.sqrt(np.square(plane).mean())


def evidence(plane: Plane, *, banded: bool, floor: float, strength: Plane | float = 1) -> Plane:
    """Weigh each cell by what it says of the sign embedded there.

    A matched filter that discounts the frequencies, then the places, at which the host is loud.
    `floor` is the power below which a frequency holds nothing but rounding, and `strength` the
    mark's strength at each place, if that is known.
    """
    spectrum = _spectrum(plane - plane.mean())
    whitening = 1 / np.sqrt(local_power(spectrum, 25) + np.float32(floor))
    first = second = whitening
    if banded:
        # A quiet frequency may be one that blur has emptied, so it is trusted only half way.
        gain = band(spectrum.shape)
        first, second = whitening * np.sqrt(gain), np.sqrt(whitening) * gain
    residual = _plane(spectrum * first, plane.shape)
    power = local_power(residual)
    residual *= strength / (power + power.mean() / 10 + 1e-20) ** 0.75
    return _plane(_spectrum(residual) * second, plane.shape)


def unexplained(leak: Plane, original: Plane) -> Plane:
    """Subtract the original, through whichever blur, sharpening or gain fits the leak best."""
    after, before = (_spectrum(plane - plane.mean()) for plane in (leak, original))
    product = ndimage.uniform_filter(after * before, 25)
    response = product / (local_power(before, 25) + np.float32(0.05))
    return _plane(after - response * before, leak.shape)


def shading(cells: Plane, axes: tuple[int, ...] = (0, 1)) -> Plane:
    """Give how much lighter each neighbourhood is than its surroundings, which edits preserve."""
    near, far = cells, cells
    for axis in axes * 2:
        near = ndimage.uniform_filter1d(near, 9, axis)
        far = ndimage.uniform_filter1d(far, 27, axis)
    return near - far


def clear_shading(cells: Plane, axes: tuple[int, ...]) -> Plane:
    """Give the sign of the shading of grey levels, or 0 where a mark or noise could have set it."""
    shade, steps = shading(cells, axes), np.abs(np.diff(cells, axis=axes[0]))
    noise = np.median(steps) if steps.size else 0
    return np.asarray(np.sign(shade) * (np.abs(shade) > 2 + noise / 3), np.float32)


def resized(plane: Plane, shape: tuple[float, ...]) -> Plane:
    """Resample to the nearest whole shape."""
    rows, columns = (max(1, math.floor(side + 0.5)) for side in shape)
    image = Image.fromarray(plane).resize((columns, rows), Image.Resampling.BICUBIC, reducing_gap=2)
    return np.asarray(image)


def scaled(plane: Plane, scale: float) -> Plane:
    """Resample by a factor."""
    return resized(plane, tuple(scale * side for side in plane.shape))


def resizing(before: tuple[int, ...], after: tuple[int, ...]) -> Floats:
    """Give the homography that takes (x, y) from a plane of one shape to its resized self."""
    down, across = np.divide(after, before)
    return np.array([[across, 0, across / 2 - 0.5], [0, down, down / 2 - 0.5], [0, 0, 1]])


def warped(plane: Plane, homography: Floats, shape: tuple[int, ...]) -> Plane:
    """Sample a plane at the places to which a homography takes a grid."""
    how = cv2.WARP_INVERSE_MAP | cv2.INTER_CUBIC, cv2.BORDER_REPLICATE
    return np.asarray(cv2.warpPerspective(plane, homography, shape[::-1], None, *how))


def _spectrum(plane: Plane) -> Plane:
    padding = [(0, fft.next_fast_len(side, real=True) - side) for side in plane.shape]
    padded = np.pad(plane, padding, "symmetric")
    return np.asarray(fft.dctn(padded, norm="ortho", overwrite_x=True), np.float32)


def _plane(spectrum: Plane, shape: tuple[int, ...]) -> Plane:
    padded = np.asarray(fft.idctn(spectrum, norm="ortho", overwrite_x=True), np.float32)
    return padded[: shape[0], : shape[1]]
