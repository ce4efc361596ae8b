"""Keeping the allocator and the cycle collector out of a simulation's way."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache

_ALLOCATIONS = 50_000


@cache
def reuse_freed_arrays() -> None:
    """Spare each batch a page fault for every 4 kB, which would cost a fifth of the time.

    glibc hands arrays straight back to the system, until it has seen one as large be freed.
    """
    bytes(32_000_000)  # never touched, so it takes no memory


@contextmanager
def rare_collections() -> Iterator[None]:
    """Look for cycles less often. Looking takes a seventh of an import, or of 20,000 users."""
    usual = gc.get_threshold()
    gc.set_threshold(usual[0] and max(usual[0], _ALLOCATIONS), *usual[1:])
    try:
        yield
    finally:
        gc.set_threshold(*usual)
