"""Writing to the terminal. Users' text is always printed as text, never as markup or control codes."""

import errno
import logging
import os
import re
import sys
from collections.abc import Callable
from typing import IO, Any, cast

from rich.console import Console


class _Stream:
    """Standard output or error. Once its terminal has closed, or its reader has left, what is written is dropped."""

    def __init__(self, name: str) -> None:
        self._name = name

    @property
    def _stream(self) -> IO[str]:
        """Under a live table, Rich puts a proxy in its place, which would write back to this."""
        current = getattr(sys, self._name)
        return getattr(current, "rich_proxied_file", current)

    def __getattr__(self, attribute: str) -> Any:
        return getattr(self._stream, attribute)

    def write(self, text: str) -> None:
        self._unless_gone(lambda stream: stream.write(text))

    def flush(self) -> None:
        self._unless_gone(lambda stream: stream.flush())

    def _unless_gone(self, action: Callable[[IO[str]], object]) -> None:
        stream = self._stream
        try:
            action(stream)
        except OSError as error:
            if error.errno not in (errno.EIO, errno.EPIPE):
                raise
            with open(os.devnull, "w") as nowhere:  # Python's own last flush then succeeds too.
                os.dup2(nowhere.fileno(), stream.fileno())


def _console(stream: str) -> Console:
    return Console(file=cast(IO[str], _Stream(stream)), markup=False, highlight=False, emoji=False)


results, errors = _console("stdout"), _console("stderr")


def say(text: str, console: Console = results) -> None:
    console.print(printable(text), soft_wrap=True)


def printable(text: str) -> str:
    return re.sub(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]", " ", text)


class _Handler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        say(record.getMessage(), errors)


def show_progress() -> None:
    """Send our log to standard error, unless the program has set that logger up itself."""
    log = logging.getLogger("qasearch")
    if not log.handlers:
        log.addHandler(_Handler())
        log.propagate = False
        log.setLevel(log.level or logging.INFO)
