"""Keyed rings of signs, and how a grid is laid on one.

Cell (row, column) of a grid reads its sign at `start + row * STRIDE + column`. Cropping a grid
only moves `start`, so one FFT tries every crop. Each copy carries the pilot, which all recipients
share and which serves only to find `start`, and the recipient's own ring. A copy in a ledger
carries a third, which belongs to that recipient and that document alone. A witness, which follows
the content, takes a quarter of the pilot's places.
"""

import unicodedata
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import fft

from netsim.base.arrays import Bools, Floats, Ints
from netsim.errors import InputError
from netsim.watermark.keys import Key

Plane = NDArray[np.float32]

LENGTH = 2**18
# The best odd stride: no grid of up to 79,000 cells, however long and thin, reads a sign twice,
# and one that fills the ring reads none more than a few times. There is no tile to average.
STRIDE = 56_739


def places(shape: tuple[int, ...]) -> Ints:
    """Give each cell's place on the ring, for a start of 0."""
    rows = np.arange(shape[0], dtype=np.int64) * STRIDE
    return (rows[:, None] + np.arange(shape[1])) & (LENGTH - 1)


def start(key: Key, content: bytes) -> int:
    """Give the start for some content, so that averaging unlike copies brings out no mark."""
    return int.from_bytes(key.stream("start", content, 8)) % LENGTH


def pattern(key: Key, recipient: str, shading: Plane, content: bytes, *, tied: bool) -> Plane:
    """Give the grid to embed, of variance 1. If `tied`, `content` is the document's digest."""
    at = _from_start(key, content, shading.shape)
    rings = [_signs(_own(key, recipient, digest))[at] for digest in (b"", content)[: 1 + tied]]
    grid = sum(rings, common(key, shading, content))
    return np.asarray(grid / np.float32((len(rings) + 1) ** 0.5), np.float32)


def common(key: Key, shading: Plane, content: bytes) -> Plane:
    """Give the grid that all copies share: the pilot, and the witness that follows `shading`."""
    at = _from_start(key, content, shading.shape)
    pilot, is_witness, witness = shared(key)
    return np.where(is_witness[at], witness[at] * np.copysign(1, shading), pilot[at])


def own(key: Key, recipient: str, shape: tuple[int, ...], digest: bytes) -> tuple[Plane, Plane]:
    """Give the two grids of signs in a tied copy that are its recipient's: the tied one last."""
    at = _from_start(key, digest, shape)
    return _signs(_own(key, recipient, b""))[at], _signs(_own(key, recipient, digest))[at]


def shared(key: Key) -> tuple[Plane, Bools, Plane]:
    """Give the pilot's signs, the places where the witness stands in for it, and the witness's."""
    is_witness = (_bits(key, "witness place", "1") & _bits(key, "witness place", "2")) > 0
    return _signs(_bits(key, "pilot")), is_witness, _signs(_bits(key, "witness"))


def offsets(shift: int, inner: tuple[int, ...], outer: tuple[int, ...]) -> list[tuple[int, int]]:
    """Give each (row, column) of `outer` at which an overlapping `inner` starts `shift` later."""
    rows = np.arange(1 - inner[0], outer[0])
    columns = (shift - rows * STRIDE + inner[1] - 1) % LENGTH - inner[1] + 1
    return [(int(rows[at]), int(columns[at])) for at in np.flatnonzero(columns < outer[1])]


def fold(grid: Plane) -> Plane:
    """Lay weights on the ring, scaled to length 1 unless all are 0."""
    ring = np.bincount(places(grid.shape).ravel(), grid.ravel(), LENGTH).astype(np.float32)
    ring /= np.linalg.norm(ring) or 1
    return ring


class Pilot:
    """Scores every start of a folded grid against the key's pilot."""

    def __init__(self, key: Key) -> None:
        pilot, is_witness, witness = shared(key)
        self._whole = fft.rfft(pilot)  # as release 0.1.0 embedded it
        self._rest, self._witness = fft.rfft([pilot * (1 - is_witness), witness * is_witness])

    def scores(self, folded: Plane, shaded: Plane | None = None) -> Plane:
        """Give the size of the correlation at each start, in standard deviations.

        With the evidence times the shading's signs, `shaded`, the witness counts in its places.
        """
        if shaded is None:
            return np.abs(_correlated(folded, self._whole))
        return np.abs(_correlated(folded, self._rest)) + _correlated(shaded, self._witness)


def _correlated(folded: Plane, spectrum: NDArray[Any]) -> Plane:
    product = fft.rfft(folded).conj()
    product *= spectrum
    return np.asarray(fft.irfft(product, overwrite_x=True))


def recipient_scores(
    key: Key, recipients: Sequence[str], aligned: Plane, digest: bytes = b""
) -> Floats:
    """Give the size of each recipient's correlation (a row) with each row of `aligned` (a column).

    With a document's `digest`, the signs are those tied to that document.
    """
    used = np.flatnonzero(aligned.any(axis=0))
    weights = np.ascontiguousarray(aligned[:, used])
    ones = np.array([weights @ _own(key, name, digest).take(used) for name in recipients])
    scores: Floats = np.abs(2 * ones - weights.sum(axis=1, dtype=np.float64))
    return scores


def checked_name(recipient: str) -> str:
    """Spell a name one way, since systems differ in how they encode `Zoë`."""
    if not isinstance(recipient, str) or not recipient.strip():
        raise InputError("a recipient's name must be text, and not blank")
    return unicodedata.normalize("NFC", recipient.strip())


def _from_start(key: Key, content: bytes, shape: tuple[int, ...]) -> Ints:
    return (places(shape) + start(key, content)) & (LENGTH - 1)


def _own(key: Key, recipient: str, digest: bytes) -> NDArray[np.uint8]:
    return _bits(key, f"recipient{digest.hex()}", recipient)


def _signs(bits: NDArray[np.uint8]) -> Plane:
    return np.asarray(bits * np.float32(2) - 1, np.float32)


def _bits(key: Key, purpose: str, name: str = "") -> NDArray[np.uint8]:
    stream = key.stream(purpose, name.encode(errors="surrogatepass"), LENGTH // 8)
    return np.unpackbits(np.frombuffer(stream, np.uint8))
