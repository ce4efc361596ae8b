"""Writing outputs: each is whole or absent, and none replaces a file of the user's own."""

import hashlib
import os
import shutil
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from netsim.errors import InputError

PathLike = str | os.PathLike[str]

RECEIPTS = ".netsim-outputs"  # in each folder: a line for every output that was written there


class OutputKind(NamedTuple):
    """A kind of file that netsim writes.

    The rule for every output: it replaces an empty file or netsim's own earlier output of the
    same kind, unedited, and anything else only with `overwrite`. Unless the kind can `recognise`
    such a file, it is known by its digest among the folder's `RECEIPTS`.
    """

    name: str  # with its article, as in "an estimate from netsim"
    recognise: Callable[[Path], bool] | None = None

    def is_own(self, path: Path) -> bool:
        """Say whether a file is an earlier output, as netsim left it."""
        if self.recognise:
            return self.recognise(path)
        receipts = path.resolve().with_name(RECEIPTS)
        return receipts.is_file() and self._receipt(path) in receipts.read_bytes()

    def check(self, path: PathLike | None, overwrite: bool = False) -> None:
        """Refuse a place that may not be written. Call it before long work; None passes."""
        if path is None or not Path(path).exists():
            return
        path = Path(path)
        if not path.is_file():
            what = "a folder" if path.is_dir() else "not an ordinary file"
            raise InputError(f"{path} is {what}; name a file to write")
        if not overwrite and path.stat().st_size and not self.is_own(path):
            raise InputError(
                f"{path} already exists and is not {self.name}, or has been edited; choose another "
                "name, or replace it with --overwrite (in Python, overwrite=True)"
            )

    @contextmanager
    def writing(self, path: PathLike, overwrite: bool = False) -> Iterator[Path]:
        """Give a path at which to build the file, which becomes `path` on success."""
        self.check(path, overwrite)
        with staged(path) as draft:
            yield draft
            # Without a receipt, the only harm is that replacing this file will need `overwrite`.
            with suppress(OSError), Path(path).resolve().with_name(RECEIPTS).open("ab") as receipts:
                receipts.write(self._receipt(draft) + b"\n")

    def _receipt(self, path: Path) -> bytes:
        return f"{file_digest(path)} {self.name}".encode()


def file_digest(path: Path) -> str:
    """Hash a file's contents."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


@contextmanager
def staged(target: PathLike) -> Iterator[Path]:
    """Give a path at which to build a file or folder, which becomes `target` on success.

    Whatever `target` held is replaced, so callers check first that it may be.
    """
    target = Path(target).resolve()
    target.parent.mkdir(parents=True, exist_ok=True)
    scratch = Path(tempfile.mkdtemp(prefix=f".{target.name}.partial-", dir=target.parent))
    draft = scratch / f"new{target.suffix}"
    try:
        yield draft
        if target.exists():
            shutil.copymode(target, draft)
        if not (draft.is_dir() and target.is_dir()):
            draft.replace(target)
        elif not is_empty(target):
            _swap(draft, target, target.with_name(scratch.name[1:].replace("partial", "earlier")))
        else:
            _fill(draft, target)
    finally:
        shutil.rmtree(scratch, ignore_errors=True)


def is_empty(folder: Path) -> bool:
    """Say whether a folder has no files, but perhaps the receipts of deleted ones."""
    return all(path.name == RECEIPTS for path in folder.iterdir())


def _swap(draft: Path, target: Path, earlier: Path) -> None:
    """Replace a folder that has files in it, as no one system call does."""
    try:
        target.rename(earlier)  # in plain sight, in case of a kill before the next line
        draft.rename(target)
    finally:
        if not target.exists():
            earlier.rename(target)
    shutil.rmtree(earlier, ignore_errors=True)


def _fill(draft: Path, target: Path) -> None:
    """Keep an empty folder itself, since a shell may be standing in it."""
    # The JSON file that marks a folder as a finished result goes last.
    for path in sorted(draft.iterdir(), key=lambda path: path.suffix == ".json"):
        shutil.move(path, target / path.name)
