"""A text file's bytes, unpacked and in UTF-8."""

import bz2
import gzip
import io
import lzma
import re
import zipfile
import zlib
from itertools import islice
from pathlib import Path
from typing import IO

from netsim.errors import InputError

MAX_BYTES = 2**31  # of text, once unpacked: it is held in memory

_BLOCK = 2**24
# A zip file that has a password, or an unknown method of packing, raises RuntimeError.
_UNREADABLE = (OSError, EOFError, RuntimeError, zlib.error, lzma.LZMAError, zipfile.BadZipFile)


def read_utf8(path: Path) -> bytes:
    """Give the file's text, without a byte-order mark, ending in a newline."""
    try:
        with _open(path) as file:
            size = min(max(path.stat().st_size, _BLOCK), MAX_BYTES)  # one block needs no joining
            blocks = iter(lambda: file.read(size), b"")
            data = b"".join(islice(blocks, MAX_BYTES // size + 1))
    except _UNREADABLE as error:
        raise InputError(f"{path}: {getattr(error, 'strerror', None) or error}") from None
    if len(data) > MAX_BYTES:
        raise InputError(f"{path}: over {MAX_BYTES >> 30} GB of text; save it as Parquet")
    if not data.isascii() or b"\0" in data:
        data = decode(data, str(path)).encode()
    return data if data.endswith(b"\n") else data + b"\n"


def decode(data: bytes, label: str) -> str:
    """Read bytes as their byte-order mark says, or else as UTF-8, or else as Windows-1252."""
    from bs4.dammit import UnicodeDammit  # slow to import, and ASCII does not need it

    if not data:
        return ""
    decoded = UnicodeDammit(data, user_encodings=["utf-8", "cp1252"])
    text = decoded.unicode_markup or ""
    if decoded.contains_replacement_characters or "\0" in text:
        raise InputError(f'{label}: not text in a known encoding; save it as "CSV UTF-8"')
    return text


def _open(path: Path) -> IO[bytes] | io.BufferedIOBase:
    match path.suffix.lower():
        case ".gz":
            return gzip.open(path)
        case ".bz2":
            return bz2.open(path)
        case ".xz":
            return lzma.open(path)
        case ".zip":
            with zipfile.ZipFile(path) as archive:
                files = [name for name in archive.namelist() if not re.search("^__MACOSX|/$", name)]
                if len(files) != 1:
                    raise InputError(f"{path}: holds {len(files)} files; unpack the one to read")
                return archive.open(files[0])
    return path.open("rb")
