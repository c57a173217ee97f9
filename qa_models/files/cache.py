"""The machine's cache: folders named by their content, built once however many processes ask."""

import json
import os
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import xxhash
from filelock import FileLock

from qa_models.files.atomic import atomic

LAYOUT = 1  # Raise this when the same inputs come to give different cached content.


def cache_root() -> Path:
    default = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "qasearch"
    return Path(os.environ.get("QASEARCH_CACHE") or default)


def digest(*parts: Any) -> str:
    return xxhash.xxh3_128_hexdigest(json.dumps(parts, sort_keys=True).encode())


def path_digest(path: Path) -> str:
    """A digest of the bytes of a file, or of a folder's files."""
    if path.is_dir():
        return digest([(file.name, path_digest(file)) for file in sorted(path.glob("[!.]*"))])
    stat = path.stat()
    return _file_digest(path, stat.st_size, stat.st_mtime_ns)


@cache
def _file_digest(path: Path, size: int, modified: int) -> str:
    state = xxhash.xxh3_128()
    with path.open("rb") as file:
        while block := file.read(1 << 22):
            state.update(block)
    return state.hexdigest()


def cached_folder(kind: str, key: Any, build: Callable[[Path], object]) -> Path:
    """The folder for `key`, which `build` fills if no process has done so."""
    folder = cache_root() / kind / digest(LAYOUT, key)
    if not folder.exists():
        folder.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(folder.with_suffix(".lock")):
            if not folder.exists():
                with atomic(folder) as draft:
                    draft.mkdir()
                    build(draft)
    return folder


def cached_arrays(kind: str, key: Any, build: Callable[[], dict[str, np.ndarray]]) -> dict[str, np.ndarray]:
    """Memory-mapped arrays, which the trials of one machine share through the page cache."""

    def save(folder: Path) -> None:
        for name, array in build().items():
            np.save(folder / f"{name}.npy", array)

    files = cached_folder(kind, key, save).glob("*.npy")
    return {file.stem: np.asarray(np.load(file, mmap_mode="r")) for file in files}
