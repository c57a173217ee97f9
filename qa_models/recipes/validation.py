"""From settings as users type them to a recipe, or to one message about the first fault."""

import re
from collections.abc import Mapping
from functools import cache
from pathlib import Path
from typing import Annotated, Any, Literal, get_args, get_origin

from pydantic import ConfigDict, TypeAdapter, ValidationError

from qa_models.errors import InputError, suggestion
from qa_models.recipes.families import recipe_type
from qa_models.recipes.imports import split_import_path
from qa_models.recipes.settings import AboveZero, Recipe

PATH_SETTINGS = ("model", "word_vectors", "encoder", "span_model")


def make_recipe(settings: Mapping[str, Any], place: str) -> Recipe:
    if not isinstance(settings.get("model"), str):
        raise InputError(f"{place}: say which model to train: 'model: recurrent' or 'model: transformer'")
    kind = recipe_type(settings["model"])
    values = {key: check_value(kind, key, value, place) for key, value in settings.items()}
    if values.get("epochs") == 0:  # Any recipe can then be tried untrained, by changing that one line.
        values = {key: value for key, value in values.items() if key not in kind.training_only}
    for key in values:
        if not kind.applies(key, values):
            raise InputError(f"{place}: {cannot_apply(kind, key)}")
    try:
        recipe = kind(**values)
        recipe.prerequisite()
    except ValidationError as error:
        fault = error.errors()[0]
        where = "".join(f"{part}: " for part in fault["loc"])
        raise InputError(f"{place}: {where}{fault['msg'].removeprefix('Value error, ')}") from None
    return recipe


def applicable(settings: Mapping[str, Any]) -> dict[str, Any]:
    """`settings` without those that others among them have made void."""
    kind = recipe_type(settings["model"])
    return {k: v for k, v in settings.items() if k not in kind.model_fields or kind.applies(k, settings)}


def in_words(values: list[Any] | AboveZero) -> str:
    """The values of a condition."""
    return "above 0" if isinstance(values, AboveZero) else " or ".join(str(value).lower() for value in values)


def cannot_apply(kind: type[Recipe], key: str) -> str:
    needs = " and ".join(f"{other} is {in_words(values)}" for other, values in kind.conditions(key).items())
    return f"{key}: cannot apply here; it takes effect only when {needs}"


def check_key(kind: type[Recipe], key: str, place: str) -> None:
    if key not in kind.model_fields:
        raise InputError(f"{place}: unknown setting '{key}'; {suggestion(key, kind.model_fields)}")


def check_value(kind: type[Recipe], key: str, value: Any, place: str) -> Any:
    """One value, as its setting's type."""
    check_key(kind, key, place)
    annotation = kind.model_fields[key].annotation
    types = get_args(annotation) or (annotation,)
    if key == "word_vectors" and value is None:
        value = "none"
    if get_origin(annotation) is Literal:
        words = {str(option).lower(): option for option in types}
        if str(value).strip().lower() not in words:
            raise InputError(f"{place}: {key}: '{value}' is not valid; {suggestion(str(value), words)}")
        return words[str(value).strip().lower()]
    if isinstance(value, str) and value.strip().lower() == "none":
        value = None if type(None) in types else "none"
    if isinstance(value, bool) and bool not in types:
        raise InputError(f"{place}: {key}: '{str(value).lower()}' is not valid here")
    try:
        return _adapter(kind, key).validate_python(value)
    except ValidationError as error:
        cause = error.errors()[0]["msg"].replace("Input should", "should")
        if isinstance(value, list | dict):
            cause = "takes one value here; choices and ranges belong in a space, for `qasearch run`"
        raise InputError(f"{place}: {key}: {cause}, found {str(value)[:60]!r}") from None


@cache
def _adapter(kind: type[Recipe], key: str) -> TypeAdapter[Any]:
    field = kind.model_fields[key]
    annotation: Any = Annotated[(field.annotation, *field.metadata)] if field.metadata else field.annotation
    return TypeAdapter(annotation, config=ConfigDict(allow_inf_nan=False))


def resolve_path(key: str, value: Any, folder: Path, place: str) -> Any:
    """A setting that names a local file, made absolute from `folder`. Hub names stay as they are."""
    if key not in PATH_SETTINGS or not isinstance(value, str) or value.lower() == "none":
        return value
    name, tail = value, ""
    if key == "model":
        module, attribute = split_import_path(value)
        if not attribute:
            return value.lower()
        name, tail = module, f":{attribute}"
        if (folder / f"{module}.py").is_file():
            name = f"{module}.py"
    path = folder / Path(name).expanduser()
    if path.exists():
        return f"{path.resolve()}{tail}"
    if re.match(r"[./~]", name) or name.endswith((".py", ".txt", ".vec", ".gz", ".zip")):
        raise InputError(f"{place}: {key}: there is no file or folder {path}")
    return value
