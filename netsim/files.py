"""All-or-nothing writing: a result is either whole or absent."""

import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

PathLike = str | os.PathLike[str]


@contextmanager
def staged(target: PathLike) -> Iterator[Path]:
    """Give a path at which to build a file or folder, which becomes `target` on success.

    Whatever `target` held is replaced, so callers check first that it may be.
    """
    target = Path(target).resolve()
    target.parent.mkdir(parents=True, exist_ok=True)
    scratch = Path(tempfile.mkdtemp(prefix=f".{target.name}.partial-", dir=target.parent))
    draft, earlier = scratch / f"new{target.suffix}", scratch / "earlier"
    try:
        yield draft
        if draft.is_dir() and target.is_dir():
            target.rename(earlier)  # no system call replaces a folder that has files in it
        draft.replace(target)
    finally:
        if earlier.exists() and not target.exists():
            earlier.rename(target)
        shutil.rmtree(scratch, ignore_errors=True)
