"""Finding a model's classes from the `model` setting: a built-in name, or an import path."""

from typing import TYPE_CHECKING

from qa_models.errors import InputError, suggestion
from qa_models.recipes.imports import import_named, split_import_path
from qa_models.recipes.settings import Recipe, RecurrentRecipe, TransformerRecipe

if TYPE_CHECKING:
    from qa_models.models.base import QAModel

BUILT_IN: dict[str, tuple[type[Recipe], str]] = {
    "recurrent": (RecurrentRecipe, "qa_models.models.recurrent:Recurrent"),
    "transformer": (TransformerRecipe, "qa_models.models.transformer:Transformer"),
}


def recipe_type(model: str) -> type[Recipe]:
    """A built-in model's settings are known without importing torch."""
    return BUILT_IN[model][0] if model in BUILT_IN else model_type(model).Settings


def model_type(model: str) -> "type[QAModel]":
    path = BUILT_IN[model][1] if model in BUILT_IN else model
    if not split_import_path(path)[1]:
        raise InputError(f"model: '{model}' is unknown; {suggestion(model, BUILT_IN)} (or file.py:Class)")
    from qa_models.models.base import QAModel

    found = import_named(path, "model")
    if not (isinstance(found, type) and issubclass(found, QAModel)):
        raise InputError(f"model: '{model}' is not a subclass of WordModel or EncoderModel")
    return found
