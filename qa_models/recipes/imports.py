"""Importing the user's own code by its import path."""

from operator import attrgetter
from typing import Any

from qa_models.errors import InputError
from qa_models.recipes.families import _import, copies, split_import_path


def import_named(path: str, kind: str) -> Any:
    """What `file.py:Name` or `package.module:Name` leads to. `kind` says what it is, for the message."""
    module, name = split_import_path(path)
    try:
        return attrgetter(name)(_import(copies.get(module, module)))
    except (ImportError, AttributeError, OSError, SyntaxError) as error:
        raise InputError(f"{kind}: cannot import '{path}': {error}") from None
