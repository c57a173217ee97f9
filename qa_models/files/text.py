"""Opening a user's file, compressed or not, with its faults turned into messages."""

import io
import json
import logging
import lzma
import re
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

from qa_models.errors import InputError, some

WINDOWS_1252 = "windows-1252"

_PACKAGING = re.compile(r"(^|/)(__MACOSX/|\.[^/]*$|(readme|licen[cs]e)[^/]*$|thumbs\.db$|desktop\.ini$)", re.IGNORECASE)
# What another alphabet, or damaged UTF-8, looks like when it is read as Windows-1252.
_GARBLED = re.compile(r"[À-ÿ](?:[^\x00-\x7f]{3}[À-ÿ]|(?<=Ã)[¡-¿]|(?<=â)€)")


@contextmanager
def open_bytes(path: Path) -> Iterator[IO[bytes]]:
    from fsspec.compression import compr
    from fsspec.utils import infer_compression

    compression = infer_compression(path.name)
    try:
        with path.open("rb") as file:
            yield _only_member(file, path) if compression == "zip" else compr[compression](file, mode="rb")
    except (OSError, EOFError, zlib.error, lzma.LZMAError, zipfile.BadZipFile) as error:
        raise InputError(f"{path}: cannot be read: {getattr(error, 'strerror', None) or error}") from None


def _only_member(file: IO[bytes], path: Path) -> IO[bytes]:
    archive = zipfile.ZipFile(file)
    names = [name for name in archive.namelist() if not name.endswith("/") and not _PACKAGING.search(name)]
    if not names:
        raise InputError(f"{path}: holds no file")
    if len(names) > 1:
        raise InputError(f"{path}: holds {len(names):,} files ({some(names)}); unzip it, and name the one to read")
    try:
        return archive.open(names[0])
    except RuntimeError as error:  # It has a password, or a kind of compression that Python lacks.
        raise InputError(f"{path}: cannot be read: {error}") from None


def check_size(size: int, max_bytes: int, path: Path) -> None:
    if size > max_bytes:
        raise InputError(f"{path}: is over the limit of {max_bytes / 1e6:,.0f} MB, uncompressed")


@contextmanager
def open_text(path: Path, max_bytes: int) -> Iterator[io.TextIOWrapper]:
    """UTF-8, UTF-16, UTF-32 or Windows-1252 text, with its line ends as they are. Its `encoding` says which."""
    with open_bytes(path) as stream:
        stream.seek(max_bytes)
        check_size(max_bytes + len(stream.read(1)), max_bytes, path)
        stream.seek(0)
        text = _as_text(stream.read(), path)
    yield text


def _as_text(content: bytes, path: Path) -> io.TextIOWrapper:
    from bs4.dammit import UnicodeDammit

    logging.getLogger("bs4.dammit").setLevel(logging.ERROR)  # The message below says it better.
    decoded = UnicodeDammit(content or b"\n", user_encodings=[json.detect_encoding(content), WINDOWS_1252])
    encoding = decoded.original_encoding or "utf-8"
    is_western = encoding == WINDOWS_1252 and not _GARBLED.search(decoded.unicode_markup or "")
    if decoded.contains_replacement_characters or not (is_western or encoding.startswith("utf")):
        raise InputError(f"{path}: is not UTF-8 or Windows-1252 text; save it as UTF-8 (in Excel, 'CSV UTF-8')")
    return io.TextIOWrapper(io.BytesIO(decoded.markup), encoding=encoding, newline="")
