"""What a ledger asks of each kind of document, and what it hands back."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from typing import Any, ClassVar, NamedTuple

from netsim.watermark.detection import Detection
from netsim.watermark.keys import Key


class Entry(NamedTuple):
    """A ledger's record of one original."""

    digest: bytes
    kind: str
    name: str
    strengths: Mapping[str, float]  # see `Document.strengths`; it has every recipient
    part: Callable[[str], bytes]  # reads one of `Document.parts` from the ledger


class Document(ABC):
    """An original that is to be marked, or a leak that is to be traced."""

    kind: ClassVar[str]
    options: ClassVar[tuple[str, ...]]  # the keywords that say how to mark it
    strengths: dict[str, float]  # of each copy made so far, in a unit that the kind chooses

    @abstractmethod
    def __init__(self, source: Any, *, leak: bool = False, **options: Any) -> None:
        """Take a `Path`, or data in memory. A leak has no options, and is never copied."""

    @property
    @abstractmethod
    def digest(self) -> bytes:
        """A hash of the content, and of any option that tracing depends on."""

    @abstractmethod
    def parts(self) -> Mapping[str, bytes]:
        """Give what the ledger must keep in order to trace copies, in parts that are read apart."""

    @abstractmethod
    def copy(self, key: Key, recipient: str) -> Any:
        """Give a marked copy in memory, tied to this document."""

    @abstractmethod
    def encoded(self, key: Key, recipient: str, suffix: str, *, tied: bool) -> bytes:
        """Give a marked copy as the content of a file. It is `tied` if a ledger will record it."""

    @abstractmethod
    def trace(
        self, key: Key, names: Sequence[str], entries: Sequence[Entry], *, quick: bool
    ) -> Detection:
        """Give a match for each name. `entries` are all of the ledger's, of any kind, or none."""
