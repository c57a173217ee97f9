"""Imports run one way."""

import ast
from pathlib import Path

import pytest

import search

ROOT = Path(__file__).parents[1]
LAYERS = ["space", "strategy", "store", "engine", "results", "auto", "cluster"]


def imports(folder):
    """Each module that a file under `folder` imports, wherever in the file."""
    found = set()
    for file in (ROOT / folder).rglob("*.py"):
        for node in ast.walk(ast.parse(file.read_text("utf-8"))):
            if isinstance(node, ast.Import):
                found |= {alias.name for alias in node.names}
            elif isinstance(node, ast.ImportFrom):
                found |= {f"{node.module}.{alias.name}" for alias in node.names}
    return found


@pytest.mark.parametrize("layer", LAYERS[:-1])
def test_a_layer_uses_only_those_below_it_and_not_ray(layer):
    above = [f"search.{name}" for name in (*LAYERS[LAYERS.index(layer) + 1 :], "api", "cli", "driver", "plugins")]
    assert not [name for name in imports(f"search/{layer}") if name.startswith(("ray", *above))]


def test_one_training_needs_nothing_of_the_search_and_nothing_is_mocked():
    assert not [name for name in imports("qa_models") if name.startswith(("search", "ray", "optuna", "unittest"))]
    assert not [name for name in imports("search") if name.startswith("unittest")]


def test_help_describes_every_public_name():
    assert not [name for name in search.__all__ if not getattr(search, name).__doc__]
