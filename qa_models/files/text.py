"""Opening a user's file, compressed or not, with its faults turned into messages."""

import io
import json
import lzma
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

from qa_models.errors import InputError


@contextmanager
def open_bytes(path: Path) -> Iterator[IO[bytes]]:
    from fsspec.compression import compr
    from fsspec.utils import infer_compression

    try:
        with path.open("rb") as file:
            yield compr[infer_compression(path.name)](file, mode="rb")
    except (OSError, EOFError, zlib.error, lzma.LZMAError, zipfile.BadZipFile) as error:
        raise InputError(f"{path}: cannot be read: {getattr(error, 'strerror', None) or error}") from None


@contextmanager
def open_text(path: Path, max_bytes: int) -> Iterator[IO[str]]:
    """UTF-8, UTF-16 or UTF-32 text, with its line ends as they are."""
    with open_bytes(path) as stream:
        encoding = json.detect_encoding(stream.read(4))
        stream.seek(max_bytes)
        if stream.read(1):
            raise InputError(f"{path}: is over the limit of {max_bytes / 1e6:,.0f} MB, uncompressed")
        stream.seek(0)
        try:
            yield io.TextIOWrapper(stream, encoding=encoding, newline="")
        except UnicodeDecodeError as error:
            near = error.object[max(0, error.start - 30) : error.end + 10].decode("ascii", "replace")
            raise InputError(f"{path}: is not UTF-8 text near {near!r}; save it as UTF-8") from None
