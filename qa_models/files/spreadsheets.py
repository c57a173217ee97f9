"""Keeping users' text as text in a file that a spreadsheet will open."""

import re
from typing import Any

_LIKE_A_FORMULA = re.compile(r"'*\s*[=+\-@]")


def as_cell(value: Any) -> Any:
    """A leading apostrophe stops a spreadsheet from running the text as a formula."""
    if isinstance(value, str) and _LIKE_A_FORMULA.match(value):
        return f"'{value}"
    return value


def from_cell(cell: str) -> str:
    """The text that `as_cell` was given."""
    return cell.removeprefix("'") if _LIKE_A_FORMULA.match(cell) else cell
