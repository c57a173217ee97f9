"""Printing. Users' text is always printed as text, never as markup or control codes."""

import logging
import re
from collections.abc import Iterable, Sequence

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from search.results.sentences import params_text, role_text
from search.strategy.trials import RUNG_SCORE, Trial

results = Console(markup=False, highlight=False, emoji=False)
errors = Console(stderr=True, markup=False, highlight=False, emoji=False)

_COLOURS = {"running": "cyan", "completed": "green", "diverged": "yellow", "failed": "red", "stopped": "dim"}


def say(text: str, console: Console = results) -> None:
    console.print(_printable(text), soft_wrap=True)


def _printable(text: str) -> str:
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


def table(header: Sequence[str], rows: Iterable[Sequence[str | Text]]) -> Table:
    """Only the last column wraps. The others go to Rich as one, since it takes 60 µs to lay out each cell."""
    lines = [[Text(_printable(cell)) if isinstance(cell, str) else cell for cell in row] for row in (header, *rows)]
    widths = [max(cell.cell_len for cell in column) for column in zip(*lines, strict=True)]
    for line in lines:
        for cell, width in zip(line[:-1], widths, strict=False):
            cell.align("left", width)
    grid = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    (leading, last), *body = [(Text("   ").join(line[:-1]), line[-1]) for line in lines]
    grid.add_column(leading, no_wrap=True)
    grid.add_column(last, overflow="fold")
    for row in body:
        grid.add_row(*row)
    return grid


def show_table(grid: Table) -> None:
    """Off a terminal, each row stays on one line."""
    console = results if results.is_terminal else Console(width=10_000)
    with console.capture() as captured:
        console.print(grid)
    print("\n".join(line.rstrip() for line in captured.get().splitlines()))


def trials_table(trials: Iterable[Trial]) -> Table:
    scores = (RUNG_SCORE, "span_f1", "best_f1")
    return table(
        ["trial", "state", "trained", *scores, "settings"],
        (
            [
                str(trial.number),
                Text(trial.state, _COLOURS.get(trial.state, "")),
                f"{trial.done:.0%}",
                *(f"{trial.metrics[name]:.1f}" if trial.metrics else "" for name in scores),
                role_text(trial) or params_text(trial.params),
            ]
            for trial in trials
        ),
    )
