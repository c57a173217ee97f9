"""Importing the user's own code by its import path."""

import importlib
import importlib.util
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import cache
from operator import attrgetter
from pathlib import Path
from types import ModuleType
from typing import Any

from qa_models.errors import InputError

# Where this machine has its copy of a code file that was named on another, by the path it had there.
copies: dict[str, str] = {}


@contextmanager
def using_copies(mapping: Mapping[str, str]) -> Iterator[None]:
    """Meanwhile, each code file named in `mapping` is imported, and saved, from the copy that it maps to."""
    before = dict(copies)
    copies.update(mapping)
    try:
        yield
    finally:
        copies.clear()
        copies.update(before)


def split_import_path(model: str) -> tuple[str, str]:
    """The module or file, and the class; the class is empty for a plain name."""
    module, colon, attribute = model.rpartition(":")
    return (module, attribute) if colon else (model, "")


def import_named(path: str, kind: str) -> Any:
    """What `file.py:Name` or `package.module:Name` leads to. `kind` says what it is, for the message."""
    module, name = split_import_path(path)
    try:
        return attrgetter(name)(_import(copies.get(module, module)))
    except (ImportError, AttributeError, OSError, SyntaxError) as error:
        raise InputError(f"{kind}: cannot import '{path}': {error}") from None


def _import(module: str) -> ModuleType:
    if not module.endswith(".py"):
        return importlib.import_module(module)
    from qa_models.files.cache import path_digest

    return _run_file(module, f"qasearch_model_{path_digest(Path(module))}")


@cache
def _run_file(module: str, name: str) -> ModuleType:
    """`name` changes with the file's content, so an edited file is run again."""
    spec = importlib.util.spec_from_file_location(name, module)
    assert spec and spec.loader
    sys.modules[name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(sys.modules[name])
    return sys.modules[name]
