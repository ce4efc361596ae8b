"""Marking one recipient's copy."""

import math
from collections.abc import Callable
from typing import overload

import numpy as np
from PIL import Image

from netsim.errors import InputError
from netsim.watermark import carriers, columns, filters, pictures, ring, texture
from netsim.watermark.carriers import Carrier
from netsim.watermark.detection import LEVEL, detect
from netsim.watermark.keys import Key
from netsim.watermark.pictures import Array
from netsim.watermark.quality import error_from

PSNR = 42.0
MIN_PSNR, MAX_PSNR = 10, 100
NAMES_TO_STAND_OUT_FROM = 1000

Store = Callable[[Image.Image], Image.Image]


@overload
def embed(data: Image.Image, key: Key, recipient: str, *, psnr: float = ...) -> Image.Image: ...
@overload
def embed(data: Array, key: Key, recipient: str, *, psnr: float = ...) -> Array: ...
def embed(data: Carrier, key: Key, recipient: str, *, psnr: float = PSNR) -> Carrier:
    """Give a copy of a Pillow image or NumPy array that carries this recipient's mark.

    The mark is spread-spectrum: x + a (pilot + own) / sqrt 2, for two keyed patterns of signs,
    with a set so that 10 log10(peak^2 / mean square change) is `psnr` or more. An array of uint8
    shaped like a picture is marked as one; in any other, the peak is each column's range.
    Data in which the mark could not then be found raises `InputError`.

    >>> readings = np.sin(np.arange(5000) / 50)
    >>> copy = embed(readings, Key("an example"), "bob")
    >>> round(float(abs(copy - readings).max()), 3)
    0.022
    """
    marked = embed_for(lambda image: image, data, key, recipient, psnr)
    return marked if isinstance(data, Image.Image) else np.array(marked).reshape(data.shape)


def embed_for(store: Store, data: Carrier, key: Key, recipient: str, psnr: float) -> Carrier:
    """Embed so that PSNR and detection hold for what a lossy `store` makes of a picture."""
    carriers.check_key(key)
    name, data = ring.checked_name(recipient), carriers.checked(data)
    if not MIN_PSNR <= psnr <= MAX_PSNR:
        raise InputError(f"psnr must be from {MIN_PSNR} to {MAX_PSNR} dB, not {psnr}")
    if (marked := _detectable(data, key, name, psnr, store)) is not None:
        return marked
    lower = (value for value in (psnr - 6, psnr - 12, psnr - 18) if value >= MIN_PSNR)
    enough = next((v for v in lower if _detectable(data, key, name, v, store) is not None), None)
    raise InputError(
        f"a mark at {psnr:g} dB could not be detected here: the data is too small, too noisy or "
        "has too few distinct values; mark a larger or richer piece"
        + (f", or allow a stronger mark with psnr {enough:g}" if enough else "")
    )


def _detectable(data: Carrier, key: Key, name: str, psnr: float, store: Store) -> Carrier | None:
    marked: Carrier
    stored: Carrier
    if isinstance(data, Image.Image):
        marked, stored = _marked_picture(data, key, name, psnr, store)
    else:
        marked = stored = columns.marked(data, key, name, psnr)
    found = detect(stored, key, name, quick=True).found(LEVEL / NAMES_TO_STAND_OUT_FROM)
    return marked if found else None


def _marked_picture(
    image: Image.Image, key: Key, recipient: str, psnr: float, store: Store
) -> tuple[Image.Image, Image.Image]:
    """Search for the gain, since rounding, clipping, palettes and JPEG all bend the error."""
    allowed = pictures.peak(image) * 10 ** (-psnr / 20)
    brighten, error_of = pictures.brightener(image), error_from(image)
    grain = _grain(image, key, recipient)
    best, low, high, gain = None, 0.0, 12 * allowed, 0.97 * allowed
    allowed *= filters.rms(grain)
    for _ in range(12):
        marked = brighten(grain * np.float32(gain))
        stored = store(marked)
        error = math.sqrt(error_of(stored))
        if error > allowed:
            high = gain
        else:
            best, low = (marked, stored), gain
            if error >= 0.96 * allowed:
                break
        guess = gain * 0.985 * allowed / error if error else high
        gain = guess if low < guess < high else (low + high) / 2
    if best is None:
        raise InputError(f"JPEG alone takes this picture below {psnr:g} dB; write PNG or TIFF")
    return best


def _grain(image: Image.Image, key: Key, recipient: str) -> ring.Plane:
    """Lay the grain out on the picture as it is shown, which is how it will be copied."""
    orientation = pictures.orientation(image)
    upright = pictures.brightness(pictures.turned(image, orientation))
    grain = texture.grain(upright, key, recipient)
    return np.asarray(pictures.turned(Image.fromarray(grain), orientation, undo=True))
