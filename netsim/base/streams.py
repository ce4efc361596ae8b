"""Randomness keyed by name, so that no agent's draws depend on another's, or on batching."""

from hashlib import blake2b
from typing import Any

import numpy as np
from numpy.typing import NDArray

from netsim.base.arrays import Floats, Ints
from netsim.base.nested import converted
from netsim.errors import InputError

IDS_PER_ORIGIN = 1_000_000_000

GOLDEN = np.uint64(0x9E3779B97F4A7C15)


def message_key(origin: Any, number: Any, hop: Any) -> Any:
    """Combine unsigned 64-bit numbers, or arrays of them, into the key of a message's draws."""
    return (origin + number + (hop << np.uint64(32))) * GOLDEN


def to_uniform(key: Any) -> Any:
    """Hash a key, or an array of them, to a number strictly between 0 and 1, as SplitMix64 does."""
    key = (key ^ key >> np.uint64(30)) * np.uint64(0xBF58476D1CE4E5B9)
    key = (key ^ key >> np.uint64(27)) * np.uint64(0x94D049BB133111EB)
    return ((key >> np.uint64(12)) + 0.5) * 2.0**-52


class Streams:
    """All the randomness of one simulation."""

    def __init__(self, seed: int | None) -> None:
        if seed is None:
            seed = int(np.random.default_rng().integers(2**53))
        if not isinstance(seed, int | np.integer) or seed < 0:
            raise InputError(f"seed: should be a whole number, 0 or more, not {seed!r}")
        self.seed = int(seed)
        self.origin_keys = np.empty(64, np.uint64)
        self._origins = 0
        self._salts: dict[str, np.uint64] = {}

    def key(self, *names: object) -> int:
        """Give the 64 random bits that belong to these names."""
        text = repr((self.seed, names))
        if "np." in text:  # NumPy's strings and numbers print otherwise than Python's
            text = repr((self.seed, converted(names, np.generic, np.generic.item)))
        return int.from_bytes(blake2b(text.encode(), digest_size=8).digest())

    def generator(self, *names: object) -> np.random.Generator:
        """Start the stream that belongs to these names."""
        return np.random.default_rng(self.key(*names))

    def new_origin(self, *names: object) -> int:
        """Give the first of a run of message ids, whose draws will be keyed by these names."""
        if (self._origins + 1) * IDS_PER_ORIGIN > 2**53:  # ids pass through floats
            raise InputError("over 9 million behaviours have sent messages; use fewer")
        if self._origins == len(self.origin_keys):
            self.origin_keys = np.tile(self.origin_keys, 2)
        first_id = self._origins * IDS_PER_ORIGIN
        # Adding a message's id then leaves the name's key plus the message's place in the run.
        self.origin_keys[self._origins] = (self.key(*names) - first_id) % 2**64
        self._origins += 1
        return first_id

    def keys(self, ids: Ints, hops: Ints | None = None) -> NDArray[np.uint64]:
        """Give each message, at this hop, a number from which its draws are made."""
        origins = self.origin_keys.take(ids // IDS_PER_ORIGIN)
        passed = np.uint64(0) if hops is None else hops.astype(np.uint64)
        keys: NDArray[np.uint64] = message_key(origins, ids.view(np.uint64), passed)
        return keys

    def uniform(self, keys: NDArray[np.uint64], purpose: str) -> Floats:
        """Hash each key and a purpose to a number strictly between 0 and 1."""
        if purpose not in self._salts:
            self._salts[purpose] = np.uint64(self.key(purpose))
        draws: Floats = to_uniform(keys + self._salts[purpose])
        return draws
