"""Files and folders that appear whole or not at all."""

import json
import os
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any


@contextmanager
def atomic(target: Path) -> Iterator[Path]:
    """Yield a path at which to write a file or a folder; on success it takes `target`'s place."""
    target.parent.mkdir(parents=True, exist_ok=True)
    draft = target.with_name(f".{uuid.uuid4().hex[:8]}.partial")
    try:
        yield draft
        for file in draft.rglob("*") if draft.is_dir() else [draft]:
            if file.is_file():
                with file.open("rb+") as handle:
                    os.fsync(handle.fileno())
        if draft.is_dir() and target.exists():
            _exchange(draft, target)
        else:
            draft.replace(target)
    finally:
        remove(draft)


def _exchange(new: Path, target: Path) -> None:
    """A rename cannot replace a folder, so the old one steps aside, and goes only once the new one stands."""
    old = new.with_suffix(".replaced")
    try:
        target.rename(old)
        new.rename(target)
    finally:
        if target.exists():
            remove(old)
        else:
            old.rename(target)


def remove(path: Path) -> None:
    if path.is_dir():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)


def remove_drafts(folder: Path) -> None:
    """Delete what a writer that was killed left behind. No other may be writing there."""
    for draft in folder.glob(".????????.partial"):
        remove(draft)


def write_text(target: Path, text: str) -> None:
    with atomic(target) as draft:
        draft.write_text(text, encoding="utf-8", newline="")


def write_json(target: Path, value: Any) -> None:
    write_text(target, json.dumps(value, indent=1, ensure_ascii=False) + "\n")
