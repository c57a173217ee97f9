"""Finding a model's classes from the `model` setting: a built-in name, or an import path."""

import importlib
import importlib.util
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING

from qa_models.errors import InputError, suggestion
from qa_models.recipes.settings import Recipe, RecurrentRecipe, TransformerRecipe

if TYPE_CHECKING:
    from qa_models.models.base import QAModel

BUILT_IN: dict[str, tuple[type[Recipe], str]] = {
    "recurrent": (RecurrentRecipe, "qa_models.models.recurrent:Recurrent"),
    "transformer": (TransformerRecipe, "qa_models.models.transformer:Transformer"),
}

# Where this machine has its copy of a model file that was named on another, by the path it had there.
copies: dict[str, str] = {}


@contextmanager
def using_copies(mapping: Mapping[str, str]) -> Iterator[None]:
    """Meanwhile, each model file named in `mapping` is imported, and saved, from the copy that it maps to."""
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


def recipe_type(model: str) -> type[Recipe]:
    """A built-in model's settings are known without importing torch."""
    return BUILT_IN[model][0] if model in BUILT_IN else model_type(model).Settings


def model_type(model: str) -> "type[QAModel]":
    module, attribute = split_import_path(BUILT_IN[model][1] if model in BUILT_IN else model)
    if not attribute:
        raise InputError(f"model: '{model}' is unknown; {suggestion(model, BUILT_IN)} (or file.py:Class)")
    from qa_models.models.base import QAModel

    try:
        found = getattr(_import(copies.get(module, module)), attribute)
    except (ImportError, AttributeError, OSError, SyntaxError) as error:
        raise InputError(f"model: cannot import '{model}': {error}") from None
    if not (isinstance(found, type) and issubclass(found, QAModel)):
        raise InputError(f"model: '{model}' is not a subclass of WordModel or EncoderModel")
    return found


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
