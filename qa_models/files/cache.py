"""The machine's cache: folders named by their content, built once however many processes ask.

Each entry lists the digests of its files, and is built again if they no longer match.
"""

import json
import os
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import xxhash
from filelock import FileLock

from qa_models.errors import Unavailable
from qa_models.files.atomic import atomic, remove

LAYOUT = 3  # Raise this when the same inputs come to give different cached content.
CONTENTS = ".contents.json"


def cache_root() -> Path:
    default = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "qasearch"
    return Path(os.environ.get("QASEARCH_CACHE") or default)


def digest(*parts: Any) -> str:
    return xxhash.xxh3_128_hexdigest(json.dumps(parts, sort_keys=True).encode())


def path_digest(path: Path) -> str:
    """A digest of the bytes of a file, or of a folder's files."""
    if path.is_dir():
        return digest([(file.name, path_digest(file)) for file in sorted(path.glob("[!.]*"))])
    return _file_digest(path, stamp(path))


def stamp(path: Path) -> tuple[int, ...]:
    """Changes whenever the file is written or replaced, so what was read from it can be kept under this key."""
    stat = path.stat()
    return stat.st_ino, stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns


@cache
def _file_digest(path: Path, stamp: tuple[int, ...]) -> str:
    state = xxhash.xxh3_128()
    with path.open("rb") as file:
        while block := file.read(1 << 22):
            state.update(block)
    return state.hexdigest()


def cached_folder(kind: str, key: Any, build: Callable[[Path], object]) -> Path:
    """The folder for `key`, which `build` fills unless a whole one is there.

    Raises `Unavailable` if the cache cannot be written, as on a full disk.
    """
    folder = cache_root() / kind / digest(LAYOUT, key)
    if _is_whole(folder):
        return folder
    try:
        folder.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(folder.with_suffix(".lock")):
            if not _is_whole(folder):  # Another process may have built it meanwhile.
                remove(folder)
                with atomic(folder) as draft:
                    draft.mkdir()
                    build(draft)
                    (draft / CONTENTS).write_text(json.dumps(_contents(draft)))
    except OSError as error:  # On a full disk numpy gives no errno, so no kind is singled out.
        raise Unavailable(
            f"cannot write to the cache in {cache_root()} ({error}); make room there, or set QASEARCH_CACHE"
        ) from error
    return folder


def _contents(folder: Path) -> dict[str, str]:
    files = (file for file in folder.rglob("*") if file.is_file() and file != folder / CONTENTS)
    return {file.relative_to(folder).as_posix(): path_digest(file) for file in files}


def _is_whole(folder: Path) -> bool:
    try:
        return json.loads((folder / CONTENTS).read_bytes()) == _contents(folder)
    except (OSError, ValueError):
        return False


def cached_arrays(kind: str, key: Any, build: Callable[[], dict[str, np.ndarray]]) -> dict[str, np.ndarray]:
    """Memory-mapped arrays, which the trials of one machine share through the page cache."""

    def save(folder: Path) -> None:
        for name, array in build().items():
            np.save(folder / f"{name}.npy", array)

    files = cached_folder(kind, key, save).glob("*.npy")
    return {file.stem: np.asarray(np.load(file, mmap_mode="r")) for file in files}
