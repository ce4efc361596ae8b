"""The record of who got which copy, and of the originals that leaks are compared with."""

import hashlib
import os
import sqlite3
from collections.abc import Iterable, Iterator, Mapping
from contextlib import closing, contextmanager
from datetime import UTC, datetime, timedelta
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, overload

from PIL import Image

from netsim.base.files import PathLike
from netsim.errors import InputError, unknown
from netsim.watermark import carriers, kinds, ring
from netsim.watermark.carriers import Carrier
from netsim.watermark.detection import LEVEL, Detection, detect_blind, respelt, spellings
from netsim.watermark.documents import Document, Entry
from netsim.watermark.embedding import ALREADY_MARKED, PSNR, embed_untied
from netsim.watermark.keys import Key
from netsim.watermark.pictures import Array

if TYPE_CHECKING:
    import pandas as pd

FORMAT = 3
WAIT = "7 days"

_SCHEMA = """
CREATE TABLE IF NOT EXISTS ledger (format INTEGER PRIMARY KEY, key_check BLOB);
CREATE TABLE IF NOT EXISTS documents (digest BLOB PRIMARY KEY, kind TEXT, name TEXT);
CREATE TABLE IF NOT EXISTS parts (digest BLOB, name TEXT, content BLOB, PRIMARY KEY (digest, name));
CREATE TABLE IF NOT EXISTS copies (
    digest BLOB, recipient TEXT, strength REAL, time TEXT, alarm TEXT, untraced TEXT,
    PRIMARY KEY (digest, recipient)
);
CREATE TABLE IF NOT EXISTS files (sha256 BLOB PRIMARY KEY);
"""


class Ledger:
    """Who got which copy of which document, with enough of each original to recognise it.

    Its marks are tied to their document. A leak is first found among the originals and brought
    back into place, and only then are that document's recipients tested. The ledger is one SQLite
    file that only its owner can read: by default the key's file with `.ledger` added.

    >>> import numpy as np, tempfile
    >>> folder = tempfile.TemporaryDirectory()
    >>> ledger = Ledger(Key.create(f"{folder.name}/secret.key"))
    >>> copy = ledger.embed(np.sin(np.arange(5000) / 50), "bob", name="readings")
    >>> result = ledger.detect(copy[1000:4000])
    >>> result.found(), result.confirmed, result.document
    (['bob'], True, 'readings')
    >>> folder.cleanup()
    """

    def __init__(self, key: Key, path: PathLike | None = None) -> None:
        carriers.check_key(key)
        if path is None and key.path is None:
            raise InputError("this key has no file to keep a ledger beside; give the ledger's path")
        self.key, self.path = key, Path(f"{key.path}.ledger" if path is None else path)

    def embed(self, data: Any, recipient: str, *, name: str = "", **options: Any) -> Any:
        """Give a marked copy of data in memory, and record it. `embed_file` does so for files.

        `name` labels the document in results. The options are those of `embed_file`.
        """
        original, recipient = kinds.document(data, **options), ring.checked_name(recipient)
        self.check_unmarked(original)
        copy = original.copy(self.key, recipient)
        self.record(
            original, name or f"{original.kind} {original.digest.hex()[:8]}", {recipient: b""}
        )
        return copy

    def detect(
        self, leak: Any, recipients: str | Iterable[str] | None = None, *, quick: bool = False
    ) -> Detection:
        """Trace a file, or data in memory, to `recipients`: by default, everyone in the ledger.

        A mark that the ledger does not know is still sought with the key alone, as `detect` does,
        and is then unconfirmed.
        """
        entries = self._entries()
        if recipients is None and not entries:
            raise InputError(
                f"there is no ledger at {self.path}, so say whom to look for, "
                "with --recipient NAME or --names FILE.csv"
            )
        names = spellings(_everyone(entries) if recipients is None else recipients)
        suspect = kinds.document(leak, leak=True)
        # Whether one name's mark was lifted depends on the others' marks, so all are tested.
        tested = list(dict.fromkeys([*names, *_everyone(entries)]))
        return respelt(suspect.trace(self.key, tested, entries, quick=quick), names)

    def add_alarms(self, detection: Detection, level: float = LEVEL) -> list[str]:
        """Record that the copies which `detection` confirms have leaked, and say whose they are.

        A copy counts once, however often it is traced. A document that has leaked and names nobody
        is recorded as untraced, once, against all who then hold it. Nothing is recorded for a lead,
        a transplant, or what may be the unmarked original or a look-alike.
        """
        alarms: dict[str, None] = {}
        for part in detection.parts or [detection]:
            if names := part.accused(level):
                self._note("alarm", part.digest, map(ring.checked_name, names))
                alarms |= dict.fromkeys(names)
            elif self._is_untraced(part):
                self._note("untraced", part.digest, self._holders(part.digest))
        return list(alarms)

    def _is_untraced(self, leak: Detection) -> bool:
        may_be_another = leak.altered and not leak.sealed
        if may_be_another or leak.found() or not (leak.confirmed or leak.doubled):
            return False
        tried = spellings(match.recipient for match in leak.matches)
        query = "SELECT recipient, untraced FROM copies WHERE digest = ?"
        # Traced again, a leak must not count against those who got their copies since.
        return all(who in tried and not noted for who, noted in self._rows(query, leak.digest))

    def add_untraced(self, document: str) -> None:
        """Record that a document has leaked in a form that `add_alarms` does not count."""
        digests = dict(self._rows("SELECT name, digest FROM documents"))
        if document not in digests:
            raise InputError(unknown("document", document, digests))
        self._note("untraced", digests[document], self._holders(digests[document]))

    def _holders(self, digest: bytes) -> list[str]:
        rows = self._rows("SELECT recipient FROM copies WHERE digest = ?", digest)
        return [name for (name,) in rows]

    def _note(self, column: str, digest: bytes, recipients: Iterable[str]) -> None:
        with self._opened() as database:
            database.executemany(
                f"UPDATE copies SET {column} = ifnull({column}, ?) "
                "WHERE (digest, recipient) = (?, ?)",
                [(_now(), digest, name) for name in recipients],
            )

    def history(self, wait: str | float = WAIT) -> "pd.DataFrame":
        """Give the alarm history that `advise` takes: `time`, `recipient`, `outcome`, `document`.

        Each copy is an `alarm` once traced, and `untraced` if its document has leaked with no alarm
        for anyone. Otherwise it is `pending` for `wait`, in seconds or words, and then `quiet`.
        """
        import pandas as pd  # slow to load, and most commands have no use for it

        from netsim.base.settings import seconds

        try:
            settled = _now(timedelta(seconds=seconds(wait)))
        except (ValueError, OverflowError):
            settled = "never"
        if settled > _now():
            raise InputError(f'the wait must be a duration such as "7 days", not {wait!r}')
        rows = self._rows(
            """SELECT time, recipient,
                CASE WHEN alarm NOT NULL THEN 'alarm'
                WHEN untraced NOT NULL AND NOT count(alarm) OVER (PARTITION BY digest)
                    THEN 'untraced'
                WHEN time <= ? THEN 'quiet' ELSE 'pending' END, name
            FROM copies JOIN documents USING (digest) ORDER BY copies.rowid""",
            settled,
        )
        return pd.DataFrame(rows, columns=["time", "recipient", "outcome", "document"])

    def check_unmarked(self, original: Document) -> None:
        """Refuse a document that is itself a marked copy.

        :meta private:
        """
        entries = self._entries()
        if all(entry.digest != original.digest for entry in entries):
            check_unmarked(original, self.key, entries)

    def record(self, original: Document, name: str, files: Mapping[str, bytes]) -> None:
        """Note that recipients got copies, with the SHA-256 of each one's file if it has one.

        :meta private:
        """
        digest, time = original.digest, _now()
        is_new = not self._rows("SELECT 1 FROM documents WHERE digest = ?", digest)
        if self._rows("SELECT 1 FROM documents WHERE name = ?", name):
            name += f" ({digest.hex()[:8]})"  # a history tells documents apart by their names
        rows: dict[str, list[tuple[Any, ...]]] = {
            "documents": [(digest, original.kind, name)],
            "parts": [(digest, *part) for part in original.parts().items()] if is_new else [],
            "copies": [(digest, who, original.strengths[who], time, None, None) for who in files],
            "files": [(sha256,) for sha256 in files.values() if sha256],
        }
        with self._opened() as database:
            for table in filter(rows.get, rows):
                slots = ", ".join("?" * len(rows[table][0]))
                database.executemany(f"INSERT OR IGNORE INTO {table} VALUES ({slots})", rows[table])
            database.executemany(  # a recipient's weakest copy must still count as a whole one
                "UPDATE copies SET strength = min(strength, ?) WHERE (digest, recipient) = (?, ?)",
                [(original.strengths[who], digest, who) for who in files],
            )

    def wrote(self, path: Path) -> bool:
        """Say whether a file is, byte for byte, a copy that the ledger recorded.

        :meta private:
        """
        with path.open("rb") as file:
            sha256 = hashlib.file_digest(file, "sha256").digest()
        return bool(self._rows("SELECT 1 FROM files WHERE sha256 = ?", sha256))

    def _entries(self) -> list[Entry]:
        holders: dict[bytes, dict[str, float]] = {}
        documents = self._rows("SELECT digest, kind, name FROM documents ORDER BY rowid")
        for digest, who, strength in self._rows("SELECT digest, recipient, strength FROM copies"):
            holders.setdefault(digest, {})[who] = strength
        return [
            Entry(digest, kind, name, holders[digest], partial(self._part, digest))
            for digest, kind, name in documents
        ]

    def _part(self, digest: bytes, name: str) -> bytes:
        query = "SELECT content FROM parts WHERE digest = ? AND name = ?"
        return bytes(self._rows(query, digest, name)[0][0])

    def _rows(self, query: str, *values: Any) -> list[Any]:
        """Read, without creating the file."""
        if not (self.path.exists() and self.path.stat().st_size):
            return []
        with self._opened() as database:
            return database.execute(query, values).fetchall()

    @contextmanager
    def _opened(self) -> Iterator[sqlite3.Connection]:
        """Give one transaction on the ledger, which is created if need be."""
        key_check = self.key.stream("ledger", b"", 16)
        try:
            if not self.path.exists():
                self.path.parent.mkdir(parents=True, exist_ok=True)
                self.path.touch(0o600)
            with closing(sqlite3.connect(self.path, timeout=60)) as database, database:
                if not self.path.stat().st_size:
                    first = f"INSERT OR IGNORE INTO ledger VALUES ({FORMAT}, x'{key_check.hex()}');"
                    database.executescript(f"BEGIN IMMEDIATE; {_SCHEMA} {first} COMMIT;")
                version, check = database.execute("SELECT * FROM ledger").fetchone()
                if version != FORMAT:
                    raise InputError(
                        f"{self.path} was written by another version of netsim; use that version, "
                        "or name another ledger with --ledger FILE"
                    )
                if check != key_check:
                    raise InputError(
                        f"{self.path} is another key's ledger; use that key, "
                        "or name another ledger with --ledger FILE"
                    )
                yield database
        except (sqlite3.Error, OSError) as error:
            raise InputError(
                f"cannot use {self.path} as a ledger ({getattr(error, 'strerror', error)}); "
                "restore it, or name another with --ledger FILE"
            ) from None


@overload
def embed(data: Image.Image, key: Key, recipient: str, *, psnr: float = ...) -> Image.Image: ...
@overload
def embed(data: Array, key: Key, recipient: str, *, psnr: float = ...) -> Array: ...
def embed(data: Carrier, key: Key, recipient: str, *, psnr: float = PSNR) -> Carrier:
    """Give a copy of a Pillow image or NumPy array that carries this recipient's mark.

    The mark is spread-spectrum: x + a (pilot + own) / sqrt 2, for two keyed patterns of signs,
    with a set so that 10 log10(peak^2 / mean square change) is `psnr` or more. An array of uint8
    shaped like a picture is marked as one; in any other, the peak is each column's range.
    Data in which the mark could not then be found, or that already carries one made with this key,
    raises `InputError`.

    If the key has a file, in a folder that can be written, this is `Ledger.embed`. Otherwise
    nothing is recorded, and the copy can only ever give an unconfirmed lead.

    >>> import numpy as np
    >>> readings = np.sin(np.arange(5000) / 50)
    >>> copy = embed(readings, Key("an example"), "bob")
    >>> round(float(abs(copy - readings).max()), 3)
    0.022
    """
    carriers.check_key(key)
    carriers.checked(data)
    if key.path and os.access(key.path.parent, os.W_OK):
        copy: Carrier = Ledger(key).embed(data, recipient, psnr=psnr)
        return copy
    return embed_untied(data, key, recipient, psnr=psnr)


def detect(
    data: Carrier, key: Key, recipients: str | Iterable[str], *, quick: bool = False
) -> Detection:
    """Test a picture or array for each recipient's mark.

    If a `Ledger` lies beside the key's file, this is `Ledger.detect`. Otherwise the result is
    unconfirmed, since the key alone cannot always tell that a mark was lifted from another file.

    The pilot picks k alignments, without regard to any name. At each, a name's score is
    z = |sum(w s)|, where the weights w have length 1 and come from the data, and the signs s from
    the key and the name. Data never marked for that name is independent of s, whatever else it
    holds, so among n names p = n k `tail`(z) is valid for any data and any search.

    `quick` allows for cropping only, and skips the search for a turned, tilted or resized picture.

    >>> import numpy as np
    >>> key, readings = Key("an example"), np.sin(np.arange(5000) / 50)
    >>> leak = embed(readings, key, "bob")[1000:4000]
    >>> detect(leak, key, ["alice", "bob", "carol"]).found()
    ['bob']
    """
    carriers.check_key(key)
    if key.path and (ledger := Ledger(key)).path.exists():
        return ledger.detect(carriers.checked(data), recipients, quick=quick)
    return detect_blind(data, key, recipients, quick=quick)


def check_unmarked(original: Document, key: Key, entries: list[Entry]) -> None:
    """Refuse a document that carries a mark of this key."""
    if original.trace(key, _everyone(entries) or ["anyone"], entries, quick=True).is_marked:
        raise InputError(ALREADY_MARKED)


def _everyone(entries: list[Entry]) -> list[str]:
    return sorted({name for entry in entries for name in entry.strengths})


def _now(earlier_by: timedelta = timedelta()) -> str:
    return (datetime.now(UTC) - earlier_by).isoformat(timespec="seconds")
