"""Reading and writing settings as YAML 1.2, in which `3e-5` is a number and `no` is a word."""

import io
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML, YAMLError, events

from qa_models.errors import InputError
from qa_models.files.text import open_text

MAX_BYTES = 1_000_000
MAX_DEPTH = 32
MAX_VALUES = 100_000


def read_yaml(path: Path) -> dict[str, Any]:
    with open_text(path, MAX_BYTES) as text:
        settings = parse_yaml(text.read(), str(path))
    if not isinstance(settings, dict):
        raise InputError(f"{path}: expected settings, one 'key: value' a line")
    named = {setting_name(key): value for key, value in settings.items()}
    if len(named) < len(settings):
        raise InputError(f"{path}: gives one setting twice, in different spellings")
    return named


def setting_name(key: Any) -> str:
    """Letter case, and a hyphen for an underscore, make no difference."""
    return str(key).strip().lower().replace("-", "_")


def parse_yaml(text: str, place: str) -> Any:
    try:
        _check_size(text, place)
        return YAML(typ="safe", pure=True).load(text)
    except (YAMLError, ValueError, TypeError) as error:
        mark = getattr(error, "problem_mark", None)
        line = f", line {mark.line + 1}" if mark else ""
        raise InputError(f"{place}{line}: {getattr(error, 'problem', None) or error}") from None


def _check_size(text: str, place: str) -> None:
    """Refuse deep nesting, and aliases that multiply a small file, before anything is built."""
    opened: list[tuple[str | None, int]] = []
    sizes: dict[str | None, int] = {}
    values = 0
    for event in YAML(typ="safe", pure=True).parse(text):
        if isinstance(event, events.CollectionStartEvent):
            opened.append((event.anchor, values))
            sizes[event.anchor] = MAX_VALUES  # An alias inside its own anchor never ends.
        elif isinstance(event, events.CollectionEndEvent):
            anchor, before = opened.pop()
            sizes[anchor] = values - before
        values += sizes.get(event.anchor, 1) if isinstance(event, events.AliasEvent) else 1
        if len(opened) > MAX_DEPTH:
            raise InputError(f"{place}, line {event.start_mark.line + 1}: nested over {MAX_DEPTH} deep")
        if values > MAX_VALUES:
            raise InputError(f"{place}: is over the limit of {MAX_VALUES:,} values, with aliases expanded")


def dump_yaml(settings: dict[str, Any]) -> str:
    yaml, text = YAML(), io.StringIO()
    yaml.version = (1, 1)  # Writes 3.0e-05, which readers of either version take for a number.
    yaml.width = 10_000
    yaml.dump(settings, text)
    return text.getvalue().removeprefix("%YAML 1.1\n---\n")
