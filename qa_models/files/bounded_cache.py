"""A part of the machine's cache for many small entries that can be computed again, which never outgrows its limit.

Entries are spread over shelves by their keys, and each shelf keeps to its share of the limit. So a writer looks at only
a few files, and needs no lock and no index that a kill could leave wrong.
"""

import os
import shutil
import uuid
from contextlib import suppress
from pathlib import Path

import xxhash

SHELVES = 256
LEFT_FREE = 2 * 10**9  # bytes of the disk, for checkpoints and models
_DIGEST_BYTES = 16


class BoundedCache:
    """Bytes by key, for any number of processes at once. A disk that fails only makes it forget."""

    def __init__(self, folder: Path, limit: int) -> None:
        self.folder, self.limit = folder, limit

    def get(self, key: bytes) -> bytes | None:
        """None unless the entry is there, just as it was put."""
        path = self._path(key)
        try:
            stored = path.read_bytes()
            os.utime(path)
        except OSError:
            return None
        value = stored[_DIGEST_BYTES:]
        return value if stored[:_DIGEST_BYTES] == _digest(key, value) else None

    def put(self, key: bytes, value: bytes) -> bool:
        """Whether it was stored. The shelf's least recently used entries make room for it."""
        path, stored = self._path(key), _digest(key, value) + value
        room = self.limit // SHELVES - len(stored)
        if room < 0:
            return False
        draft = path.with_name(f"{uuid.uuid4().hex}.partial")  # One that a kill leaves is evicted like any entry.
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            _shrink(path.parent, room)
            if shutil.disk_usage(path.parent).free < LEFT_FREE:
                return False
            draft.write_bytes(stored)  # The digest stands in for a flush to the disk, which would cost far more.
            draft.replace(path)
        except OSError:
            return False
        return True

    def _path(self, key: bytes) -> Path:
        number = xxhash.xxh3_128_intdigest(key)
        return self.folder / f"{number % SHELVES:02x}" / f"{number:032x}"


def _digest(key: bytes, value: bytes) -> bytes:
    state = xxhash.xxh3_128(key)
    state.update(value)
    return state.digest()


def _shrink(shelf: Path, size: int) -> None:
    """Delete the least recently used files, until the rest take at most `size` bytes."""
    files = []
    for entry in os.scandir(shelf):
        with suppress(FileNotFoundError):  # Another process has just removed it.
            files.append((entry.stat().st_mtime_ns, entry.stat().st_size, entry.path))
    for _, file_size, path in sorted(files, reverse=True):
        size -= file_size
        if size < 0:
            Path(path).unlink(missing_ok=True)
