"""Keeping users' text as text in a file that a spreadsheet will open."""

from typing import Any


def as_cell(value: Any) -> Any:
    """A leading apostrophe stops a spreadsheet from running the text as a formula."""
    if isinstance(value, str) and value.lstrip().startswith(("=", "+", "-", "@")):
        return f"'{value}"
    return value
