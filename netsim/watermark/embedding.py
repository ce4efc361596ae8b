"""Marking one recipient's copy."""

import math
from collections.abc import Callable
from functools import partial

import numpy as np
from PIL import Image

from netsim.errors import InputError
from netsim.watermark import carriers, columns, filters, pictures, ring, texture
from netsim.watermark.carriers import Carrier
from netsim.watermark.detection import LEVEL, detect_blind
from netsim.watermark.keys import Key
from netsim.watermark.quality import error_from
from netsim.watermark.search import Search

PSNR = 42.0
MIN_PSNR, MAX_PSNR = 10, 100
EMBEDDING_LEVEL = LEVEL / 1000  # a new copy must stand out among a thousand names
ALREADY_MARKED = (
    "it already carries a mark made with this key, and a leak of it would accuse two recipients; "
    "mark the original instead"
)

Store = Callable[[Image.Image], Image.Image]


def embed_untied(data: Carrier, key: Key, recipient: str, *, psnr: float = PSNR) -> Carrier:
    """Do as `embed` does when the key has no ledger."""
    carriers.check_key(key)
    name, original = ring.checked_name(recipient), carriers.checked(data)
    if Search(original, key, quick=True, whole=True).settled:
        raise InputError(ALREADY_MARKED)
    marked = detectable(partial(attempt, original, key, name, unchanged), psnr)
    return marked if isinstance(data, Image.Image) else np.array(marked).reshape(data.shape)


def unchanged(image: Image.Image) -> Image.Image:
    """Store a picture without loss."""
    return image


def detectable(attempt: Callable[[float], Carrier | None], psnr: float) -> Carrier:
    """Give what `attempt` makes at `psnr`, or else say how strong a mark would do."""
    if not MIN_PSNR <= psnr <= MAX_PSNR:
        raise InputError(f"psnr must be from {MIN_PSNR} to {MAX_PSNR} dB, not {psnr}")
    if (marked := attempt(psnr)) is not None:
        return marked
    lower = (value for value in (psnr - 6, psnr - 12, psnr - 18) if value >= MIN_PSNR)
    enough = next((value for value in lower if attempt(value) is not None), None)
    raise InputError(
        f"a mark at {psnr:g} dB could not be detected here: the data is too small, too noisy or "
        "has too few distinct values; mark a larger piece, or a palette picture as RGB or RGBA"
        + (f", or allow a stronger mark with psnr {enough:g}" if enough else "")
    )


def attempt(
    data: Carrier, key: Key, name: str, store: Store, psnr: float, digest: bytes = b""
) -> Carrier | None:
    """Give a marked copy, if the key alone finds the mark in what `store` makes of it."""
    marked: Carrier
    stored: Carrier
    if isinstance(data, Image.Image):
        grain = texture.grain(pictures.brightness(data), key, name)
        marked, stored = painted(data, grain, psnr, store)
    else:
        marked = stored = columns.marked(data, key, name, psnr, digest)
    return marked if detect_blind(stored, key, name, quick=True).found(EMBEDDING_LEVEL) else None


def painted(
    image: Image.Image, upright_grain: ring.Plane, psnr: float, store: Store
) -> tuple[Image.Image, Image.Image]:
    """Add grain, and give the copy and what `store` makes of it.

    The gain is searched for, since rounding, clipping, palettes and JPEG all bend the error.
    """
    allowed = pictures.peak(image) * 10 ** (-psnr / 20)
    brighten, error_of = pictures.brightener(image), error_from(image)
    turned = pictures.turned(Image.fromarray(upright_grain), pictures.orientation(image), undo=True)
    alpha = pictures.opacity(image)
    grain = np.asarray(turned) if alpha is None else np.asarray(turned) * (alpha > 0)
    best, low, high, gain = None, 0.0, 12 * allowed, 0.97 * allowed
    allowed *= min(filters.rms(grain), 1)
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
