"""The tables of docs/settings.md, from the recipes' fields."""

from typing import Literal, get_args, get_origin

from qa_models.recipes.settings import Recipe, RecurrentRecipe, TransformerRecipe
from qa_models.recipes.validation import in_words
from search.results.sentences import value_text


def _default(kind, key):
    field = kind.model_fields[key]
    return "" if field.is_required() or field.default is None else f"`{value_text(field.default)}`"


def _meaning(kind, key):
    field = kind.model_fields[key]
    options = get_args(field.annotation) if get_origin(field.annotation) is Literal else ()
    return field.description + (": " + ", ".join(f"`{option}`" for option in options) if options else "")


def tables():
    lines = ["## Every model", "", "| Setting | Recurrent | Transformer | Meaning |", "|---|---|---|---|"]
    for key in Recipe.model_fields:
        defaults = " | ".join(_default(kind, key) for kind in (RecurrentRecipe, TransformerRecipe))
        lines.append(f"| `{key}` | {defaults} | {_meaning(Recipe, key)} |")
    for name, kind in (("recurrent", RecurrentRecipe), ("transformer", TransformerRecipe)):
        lines += ["", f"## `model: {name}`", "", "| Setting | Default | Meaning | Applies when |", "|---|---|---|---|"]
        for key in kind.model_fields:
            if key not in Recipe.model_fields:
                when = [f"`{k}` is {in_words(v)}" for k, v in kind.conditions(key).items()]
                lines.append(f"| `{key}` | {_default(kind, key)} | {_meaning(kind, key)} | {', '.join(when)} |")
    return "\n".join(lines) + "\n"


if __name__ == "__main__":
    print(tables(), end="")
