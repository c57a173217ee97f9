"""The errors that callers tell apart."""

from collections.abc import Iterable
from difflib import get_close_matches


class InputError(Exception):
    """The user's input is wrong. The message names the place and the cause."""


class Diverged(Exception):
    """A training's loss or outputs are no longer finite."""


class Unavailable(Exception):
    """The surroundings failed, such as the Hub, the storage or a full disk. The same call may work later."""


class DamagedFile(InputError):
    """A file that qasearch wrote can no longer be read. The message names it."""


def suggestion(word: str, valid: Iterable[str]) -> str:
    """The end of a message about a name that is not among the valid ones."""
    names = list(valid)
    nearest = get_close_matches(word.lower(), names, n=1, cutoff=0.5)
    return f"did you mean '{nearest[0]}'?" if nearest else f"use one of: {', '.join(names)}"


def some(names: Iterable[str], limit: int = 5) -> str:
    """The first few of many names, for a message."""
    listed = list(names)
    more = f" and {len(listed) - limit:,} more" if len(listed) > limit else ""
    return ", ".join(listed[:limit]) + more
