"""The space for a next search: this one's, without what did clearly worse, and wider where the best lay at an end."""

import math
import random
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

from qa_models.errors import InputError
from qa_models.files.yaml_text import dump_yaml
from qa_models.recipes.families import recipe_type
from qa_models.recipes.validation import check_value
from search.results.analysis import Effect, Side
from search.results.commands import kept_path
from search.results.readings import is_ordered
from search.results.sentences import value_text
from search.space.description import SpaceDescription
from search.space.dimensions import Dimension, Tree
from search.space.points import CHECKED_DRAWS, Space
from search.store.manifest import Manifest
from search.store.run_folder import SPLITS

FURTHER = 0.5  # of a range's width, by which it is widened
NEVER_WIDENED = ("max_length", "seed")  # An encoder's own limit is not known here, and a seed has no direction.


@dataclass(frozen=True)
class NextSpace:
    changes: list[str]  # in words
    text: str  # a space file, whose paths lead from the top of the run folder


def next_space(manifest: Manifest, effects: Sequence[Effect]) -> NextSpace | None:
    """None if the evidence changes nothing, or leaves nothing to search. Call it within `folder.own_code()`."""
    if manifest.space.listed or not any(effect.ruled_out for effect in effects):
        return None
    for widen in (True, False):
        with suppress(InputError):  # Wider values may be refused in combination with others.
            return _changed(manifest, effects, widen)
    return None


def _changed(manifest: Manifest, effects: Sequence[Effect], widen: bool) -> NextSpace | None:
    space = Space(manifest.space)  # a copy of our own, to change
    named = {dimension.name: dimension for dimension in space.dimensions}
    before = {name: _in_words(dimension) for name, dimension in named.items()}
    for effect in effects:
        dimension = named[effect.dimension.name]
        if widen and effect.open_side and dimension.key not in NEVER_WIDENED:
            _widen(dimension, effect.open_side, space)
        if effect.ruled_out:
            _narrow(dimension, effect)
    used = _in_use(space)
    changes = [
        f"{name}: {_in_words(dimension)} (was {before[name]})"
        for name, dimension in named.items()
        if dimension in used and _in_words(dimension) != before[name]
    ]
    settings = _as_settings(space.tree, space.overrides, {}, used)
    description = replace(manifest.space, settings=dump_yaml(settings), overrides=dump_yaml({}), recipes={})
    if not changes or not Space(description).dimensions:
        return None
    extras: dict[str, Any] = {split: f"data/{split}.json" for split in SPLITS}
    if starts := _starts_inside(manifest.space, description):
        extras["start_from"] = starts
    notes = "".join(f"# {' '.join(change.split())}\n" for change in changes)
    return NextSpace(changes, notes + dump_yaml(_with_kept_paths(settings | extras, manifest)))


def _narrow(dimension: Dimension, effect: Effect) -> None:
    """Untried options stay. A range ends at the nearest value that did worse: the best may lie just short of it."""
    if dimension.options:
        dimension.options = [option for option in dimension.options if option not in effect.ruled_out]
        return
    good = effect.good
    dimension.low = max((value for value in effect.ruled_out if value < good[0]), default=dimension.low)
    dimension.high = min((value for value in effect.ruled_out if value > good[-1]), default=dimension.high)


def _widen(dimension: Dimension, side: Side, space: Space) -> None:
    """As far as the setting's own limits allow, in every model that has it."""
    models = {
        point.settings["model"] for point in space.samples if dimension in point.chosen and "model" in point.settings
    }
    for value in _further_values(dimension, side):
        try:
            for model in models:
                value = check_value(recipe_type(model), dimension.key, value, space.name)
        except InputError:
            continue
        if dimension.options:
            dimension.options = sorted([*dimension.options, value])
        else:
            setattr(dimension, side, value)
        return


def _further_values(dimension: Dimension, side: Side) -> list[float]:
    """Values beyond one end, the boldest first."""
    if any(dimension.branches.values()) or not is_ordered(dimension):  # A new option would lack its own settings.
        return []
    ends = sorted(dimension.options) or [dimension.low, dimension.high]
    inner, edge = ends[-2:] if side == "high" else ends[1::-1]
    whole = isinstance(edge, int)
    by_ratio = dimension.log or (bool(dimension.options) and min(inner, edge) > 0)
    reach = 1 if dimension.options else FURTHER
    values = []
    for part in (reach, reach / 2, reach / 4):
        value = edge * (edge / inner) ** part if by_ratio else edge + part * (edge - inner)
        if dimension.step:
            value = round(edge + dimension.step * round((value - edge) / dimension.step), 12)
        elif not whole:
            value = round(value, 1 - math.floor(math.log10(abs(value - edge))))
        values.append(round(value) if whole else value)
    if side == "low" and not by_ratio and not dimension.step and values[0] < 0 < edge:
        values.insert(1, 0)
    # With no epochs, other settings would cease to apply.
    return [value for value in values if value != edge and (value != 0 or dimension.key != "epochs")]


def _in_use(space: Space) -> set[Dimension]:
    """The settings that some trial could still use."""
    rng, used = random.Random(0), set[Dimension]()
    for _ in range(max([CHECKED_DRAWS, *(10 * len(dimension.options) for dimension in space.all)])):
        space.draw(lambda dimension: rng.choice(dimension.options or [dimension.low]), used)
    return used


def _as_settings(tree: Tree, overrides: Tree, outer: Tree, used: set[Dimension]) -> dict[str, Any]:
    """One level of a space file, with `--set` merged in. `outer` is what `--set` gave at the levels above."""
    settings: dict[str, Any] = {}
    choices: dict[str, Any] = {}  # those whose options bring settings of their own
    for key in tree | overrides:
        dimension = (outer | overrides).get(key) or tree[key]
        if dimension not in used:
            continue
        branches = {
            option: _as_settings(_branch(tree, key, option), _branch(overrides, key, option), outer | overrides, used)
            for option in (dimension.options if dimension.branches or key in tree and tree[key].branches else ())
        }
        if any(branches.values()):
            choices[key] = branches
        elif key in overrides or key not in outer:
            settings[key] = _as_value(dimension)
    return {key: value for key, value in settings.items() if not _set_by_every_option(key, choices)} | choices


def _set_by_every_option(key: str, settings: dict[str, Any]) -> bool:
    """Whether some choice among `settings` sets `key` whichever way it goes, which leaves an outer value unused."""
    choices = [value for value in settings.values() if isinstance(value, dict) and value]
    return any(
        all(isinstance(own, dict) and (key in own or _set_by_every_option(key, own)) for own in choice.values())
        for choice in choices
    )


def _branch(tree: Tree, key: str, option: Any) -> Tree:
    return tree[key].branches.get(option, {}) if key in tree else {}


def _as_value(dimension: Dimension) -> Any:
    if dimension.options:
        return list(dimension.options) if dimension.searched else dimension.options[0]
    ends = {"low": dimension.low, "high": dimension.high}
    return ends | ({"log": True} if dimension.log else {}) | ({"step": dimension.step} if dimension.step else {})


def _in_words(dimension: Dimension) -> str:
    if dimension.options:
        return ", ".join(map(value_text, dimension.options))
    return f"{value_text(dimension.low)} to {value_text(dimension.high)}"


def _starts_inside(old: SpaceDescription, new: SpaceDescription) -> dict[str, Any]:
    """The starting recipes that the new space still holds, by name."""
    inside = {}
    for name, recipe in old.recipes.items():
        with suppress(InputError):
            if Space(replace(new, recipes={name: recipe})).starts:
                inside[name] = recipe
    return inside


def _with_kept_paths(value: Any, manifest: Manifest) -> Any:
    if isinstance(value, dict):
        return {_with_kept_paths(key, manifest): _with_kept_paths(inner, manifest) for key, inner in value.items()}
    if isinstance(value, list):
        return [_with_kept_paths(option, manifest) for option in value]
    return kept_path(value, manifest, ".") if isinstance(value, str) else value
