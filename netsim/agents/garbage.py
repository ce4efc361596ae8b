"""Keeping Python's cycle collector out of a simulation's way."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager

_ALLOCATIONS = 50_000


@contextmanager
def rare_collections() -> Iterator[None]:
    """Look for cycles less often. With 100,000 users, looking takes a quarter of the time."""
    usual = gc.get_threshold()
    gc.set_threshold(usual[0] and max(usual[0], _ALLOCATIONS), *usual[1:])
    try:
        yield
    finally:
        gc.set_threshold(*usual)
