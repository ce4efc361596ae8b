"""Naming the recipient of a leaked copy, without the original."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np
from scipy.special import ndtr

from netsim.base.arrays import Bools, Floats
from netsim.errors import InputError
from netsim.watermark import carriers, ring
from netsim.watermark.carriers import Carrier
from netsim.watermark.keys import Key
from netsim.watermark.search import Search

LEVEL = 1e-6
EXAMINED = 0.05  # names with a lower p-value are checked for a lifted mark
ABSENT = 3  # a score that chance often reaches


class Match(NamedTuple):
    """One recipient's result. `score` is in standard deviations of an innocent name's."""

    recipient: str
    p_value: float
    score: float


@dataclass(frozen=True)
class Detection:
    """A match for every name tried, strongest first.

    `is_marked` says that the data clearly carries a mark made with this key, whoever's it is.
    `confirmed` says that the data shows a `document` in a ledger, and was made from the copies of
    the names found, who are then `accused`; `altered`, that it differs from that document in
    places. `transplanted` says that a mark was lifted onto this data, so that every p-value is 1.
    `doubled` says that a mark was added to the document that it was made for; that name's p-value
    is 1. A leak that holds several copies has `parts`, a result for each.
    """

    matches: tuple[Match, ...]
    is_marked: bool
    confirmed: bool = False
    transplanted: bool = False
    document: str | None = None
    doubled: bool = False
    altered: bool = False
    parts: tuple["Detection", ...] = field(default=(), repr=False)
    # The document's, unless this may be the unmarked original, which no recipient had.
    digest: bytes = field(default=b"", repr=False)
    # Whether it shows some holder's seal, and so is no look-alike, however damaged.
    sealed: bool = field(default=False, repr=False)

    def __str__(self) -> str:
        return self.verdict()

    def verdict(self, level: float = LEVEL) -> str:
        """Say in words what the result shows, and what it does not."""
        if self.parts:
            return " ".join(dict.fromkeys(part.verdict(level) for part in self.parts))
        names = self.found(level)
        whose = " and ".join(map(repr, names))
        if self.transplanted:
            return f"{self._why_transplanted()} It accuses nobody."
        if names and not self.confirmed and self.digest:
            return (
                f"Unconfirmed, so only a lead: this resembles {self.document!r} and has the mark "
                f"of {whose}, but is too small, flat or worn to show that the mark was not lifted "
                "from their copy and added. It accuses nobody."
            )
        if names and not self.confirmed:
            return (
                f"Unconfirmed, so only a lead: the key finds the mark of {whose}, but no ledger "
                "shows that it was made for this content, and a mark can be lifted from another "
                "file. It accuses nobody until you check that this is what they were given."
            )
        if names:
            copies = "copies" if names[1:] else "copy"
            changes = " It differs from that document in places; they may never have had it so."
            other = " Another mark on it looks lifted from a second copy, and accuses nobody."
            return (
                f"Confirmed: this was made from the {copies} of {self.document!r} given to {whose}."
                + changes * self.altered
                + other * self.doubled
            )
        seen = f"This {'resembles' if self.altered else 'is'} {self.document!r}. "
        seen *= bool(self.document)
        if self.is_marked:
            advice = "Check the spelling, or try more names."
            return f"{seen}It does carry a mark made with this key. {advice}"
        return f"{seen}No mark made with this key was found."

    def _why_transplanted(self) -> str:
        if self.doubled:
            return (
                f"The mark looks transplanted or doubled: this resembles {self.document!r}, but as "
                "if the mark had been lifted from a copy and added to another, or to a look-alike. "
                "Copies of a small graphic that were merged or retouched can look the same."
            )
        if self.document:
            return (
                f"The mark looks transplanted: it was made for {self.document!r}, and this file "
                "shows something else, or has had parts replaced."
            )
        return "The mark looks transplanted: it was made for other content."

    def found(self, level: float = LEVEL) -> list[str]:
        """Name those with p < `level`, which bounds the chance that any of their marks is absent.

        They may be only leads, since a mark can be lifted. Act on `accused`.
        """
        if not 0 < level < 1:
            raise InputError(f"the level must be between 0 and 1, not {level}")
        return [match.recipient for match in self.matches if match.p_value < level]

    def accused(self, level: float = LEVEL) -> list[str]:
        """Name those `found` whose copies the ledger confirms the data was made from."""
        return self.found(level) * self.confirmed


def detect_blind(
    data: Carrier, key: Key, recipients: str | Iterable[str], *, quick: bool = False
) -> Detection:
    """Do as `detect` does when the key has no ledger."""
    carriers.check_key(key)
    names = spellings(recipients)
    search = Search(carriers.checked(data), key, quick=quick)
    return respelt(from_search(search, key, list(names)), names)


def spellings(recipients: str | Iterable[str]) -> dict[str, str]:
    """Map each distinct name's standard spelling to the one given."""
    given = [recipients] if isinstance(recipients, str) else recipients
    names = {ring.checked_name(name): name for name in given}
    if not names:
        raise InputError("name at least one recipient to look for")
    return names


def respelt(detection: Detection, names: Mapping[str, str]) -> Detection:
    """Give only these names' matches, spelt as they were given."""
    asked = (match for match in detection.matches if match.recipient in names)
    matches = tuple(match._replace(recipient=names[match.recipient]) for match in asked)
    parts = tuple(respelt(part, names) for part in detection.parts)
    return replace(detection, matches=matches, parts=parts)


def from_search(search: Search, key: Key, names: Sequence[str], routes: int = 1) -> Detection:
    """Test each name at the pilot's alignments, as one of `routes` ways to find a name."""
    scores = ring.recipient_scores(key, names, search.aligned)
    best = scores.max(axis=1)
    result = Detection(ranked(names, best, routes * len(search.best)), search.settled)
    # Copies of one document share their alignment, so marks that lie apart were made for two.
    marked = np.isin(names, result.found())
    is_apart = (scores[marked, scores.max(axis=0).argmax()] < ABSENT).any()
    if is_apart or ((search.settled or marked.any()) and _is_misplaced(search, key)):
        return as_transplanted(result)
    return replace(result, is_marked=search.settled or bool(marked.any()))


def _is_misplaced(search: Search, key: Key) -> bool:
    """Say whether the witness fails to follow the data's shading, where that is clear.

    It should be as strong as the rest of the pilot. Release 0.1.0 put the pilot in its places.
    """
    found = search.best[0]
    pilot, is_witness, witness = np.roll(ring.shared(key), -found.start, axis=1)
    verdicts = []
    for shading in search.shadings(found):
        plain, shaded = (ring.fold(found.cells * each) for each in (abs(shading), shading))
        rest = plain @ (pilot * (1 - is_witness))
        expected = 2 * abs(rest) / 3  # the witness has a quarter of the places
        old, new = np.sign(rest) * plain @ (pilot * is_witness), shaded @ (witness * is_witness)
        shown = 2 * max(old, abs(new))
        if expected > ABSENT:
            verdicts.append(shown < min(expected / 2, expected - ABSENT))
    return bool(verdicts) and all(verdicts)


def ranked(names: Sequence[str], scores: Floats, tries: int) -> tuple[Match, ...]:
    """Give matches, strongest first, for scores that are each the best of `tries`."""
    p_values = np.minimum(len(names) * tries * tail(scores), 1)
    matches = map(Match, names, p_values.tolist(), scores.tolist())
    return tuple(sorted(matches, key=lambda match: -match.score))


def as_transplanted(detection: Detection) -> Detection:
    """Keep the scores, and accuse nobody."""
    matches = tuple(match._replace(p_value=1.0) for match in detection.matches)
    return replace(detection, matches=matches, is_marked=True, confirmed=False, transplanted=True)


def sifted(detection: Detection, carried: Callable[[list[str]], Bools]) -> Detection:
    """Clear the names whose marks are present, but whose copies did not carry the content."""
    present = detection.found(EXAMINED)
    if not present:
        return detection
    cleared = set(np.array(present, object)[~carried(present)])
    matches = [m._replace(p_value=1.0) if m.recipient in cleared else m for m in detection.matches]
    clear = detection.found()
    result = replace(
        detection,
        matches=tuple(matches),
        is_marked=detection.is_marked or bool(clear),
        doubled=not cleared.isdisjoint(clear),
    )
    return as_transplanted(result) if result.doubled and not result.found() else result


def joined(parts: Sequence[Detection]) -> Detection:
    """Give one result for the copies in a leak, with each name's best match.

    Beside a confirmed name, leads stay in their `parts`, so that they do not pass as confirmed.
    """
    first, *others = parts = sorted(parts, key=lambda part: (not part.accused(), not part.found()))
    if not others:
        return first
    alike = (part for part in parts if part.confirmed or not first.confirmed)
    every = (match for part in alike for match in part.matches)
    worst_first = sorted(every, key=lambda match: (-match.p_value, match.score))
    best = {match.recipient: match for match in worst_first}
    flags: dict[str, Any] = {
        flag: any(getattr(part, flag) for part in parts)
        for flag in ("is_marked", "doubled", "altered")
    }
    matches = tuple(sorted(best.values(), key=lambda match: -match.score))
    return replace(first, matches=matches, parts=tuple(parts), **flags)


def tail(score: Floats) -> Floats:
    """Bound P(|sum(w s)| >= score), for fair signs s and any weights w of length 1.

    The bound is 2 c Q(score), with Q the normal tail and c = 1 / (4 Q(sqrt 2)), about 3.18
    (Bentkus and Dzindzalieta, "A tight Gaussian bound for weighted sums of Rademacher random
    variables", Bernoulli 21(2), 2015). It is cut off at 1e-300, so that it is never 0.

    >>> tail(np.array([2**0.5, 5])).round(8).tolist()
    [0.5, 1.82e-06]
    """
    return np.maximum(ndtr(-score) / (2 * ndtr(-(2**0.5))), 1e-300)
