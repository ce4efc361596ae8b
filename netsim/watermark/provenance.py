"""Checking a mark that the key alone has found against the documents in a ledger."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

import numpy as np

from netsim.base.arrays import Floats
from netsim.watermark import ring
from netsim.watermark.detection import ABSENT, Detection, as_transplanted, from_search, joined
from netsim.watermark.documents import Entry
from netsim.watermark.keys import Key
from netsim.watermark.pictures import Array
from netsim.watermark.ring import Plane
from netsim.watermark.search import Alignment, Search

ROUTES = 2  # with a ledger, a name may be found by registration or by the pilot: each gets half

# Tests the names on an original at an alignment, as one of some tries. None if it is not there.
Examine = Callable[[Search, Alignment, Entry, int], Detection | None]


def traced(
    search: Search, key: Key, names: Sequence[str], entries: Sequence[Entry], examine: Examine
) -> Detection:
    """Ask which document each mark that the pilot found was made for, and whether it is there.

    A name's two rings are equally strong, so a mark is a document's if its tied score is at least
    half the other.
    """
    result = blind = from_search(search, key, names, ROUTES if entries else 1)
    parts: list[Detection] = []
    examined = set()
    for name, _, score in blind.matches[: max(len(blind.found()), 4 * blind.transplanted)]:
        at = int(ring.recipient_scores(key, [name], search.aligned).argmax())
        held = [entry for entry in entries if name in entry.strengths]
        tied = [tied_scores(key, [name], entry, search.aligned[at : at + 1])[0] for entry in held]
        if not held or max(tied) < max(score / 2, ABSENT):
            continue
        entry = held[int(np.argmax(tied))]
        if (at, entry.digest) in examined:
            continue
        examined.add((at, entry.digest))
        # Any of the ledger's documents might have been chosen, and at any alignment.
        part = examine(search, search.best[at], entry, ROUTES * len(search.best) * len(entries))
        if part is None and result is blind:
            result = replace(as_transplanted(blind), document=entry.name)
        elif part and (part.found() or part.doubled):
            parts.append(part)
    return joined(parts) if parts else result


def tied_scores(key: Key, names: Sequence[str], entry: Entry, aligned: Plane) -> Floats:
    """Score the names that got a copy of a document, at their best row. The others score 0."""
    scores = np.zeros(len(names))
    if held := [at for at, name in enumerate(names) if name in entry.strengths]:
        holders = [names[at] for at in held]
        scores[held] = ring.recipient_scores(key, holders, aligned, entry.digest).max(axis=1)
    return scores


def overlaps(
    leak: Array, original: Array, found: Alignment, key: Key, entry: Entry
) -> Iterator[tuple[Array, Array]]:
    """Give the parts of two grids that the pilot lays on each other, if they are large enough."""
    shift = found.start - ring.start(key, entry.digest)
    for row, column in ring.offsets(shift, leak.shape, original.shape):
        theirs = original[max(row, 0) : row + len(leak), max(column, 0) : column + leak.shape[1]]
        ours = leak[max(-row, 0) :, max(-column, 0) :][: len(theirs), : theirs.shape[1]]
        if 2 * ours[..., 0].size >= min(leak[..., 0].size, original[..., 0].size):
            yield ours, theirs
