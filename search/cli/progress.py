"""Showing a running search: a live table on a terminal, and an occasional line elsewhere."""

import logging
import math
import time
from collections import Counter
from typing import Self

from rich.console import Group
from rich.live import Live
from rich.text import Text

from search.cli.console import errors, trials_table
from search.engine.coordinator import Coordinator
from search.strategy import asha
from search.strategy.plan import show_duration
from search.strategy.ranking import standings

log = logging.getLogger("qasearch")

LINE_SECONDS = 60.0


class Progress:
    def __init__(self, coordinator: Coordinator) -> None:
        self.coordinator, self.shown = coordinator, time.monotonic()
        watched = errors.is_terminal and log.isEnabledFor(logging.INFO)
        self.live = Live(console=errors, auto_refresh=False, transient=True) if watched else None

    def __enter__(self) -> Self:
        if self.live:
            self.live.start()
            log.addFilter(_not_in_table)
        return self

    def __exit__(self, *_: object) -> None:
        if self.live:
            log.removeFilter(_not_in_table)
            self.live.stop()

    def refresh(self) -> None:
        if time.monotonic() - self.shown < (1 if self.live else LINE_SECONDS):
            return
        self.shown, trials = time.monotonic(), self.coordinator.trials
        if not self.live:
            log.info(self._summary())
            return
        running = [trial for trial in trials if trial.state == "running"]
        rows = running + [trial for trial in standings(trials) if trial.state != "running"]
        table = trials_table(rows[: max(3, (errors.height - 6) // 2)])
        self.live.update(Group(table, Text(self._summary(), "bold")), refresh=True)

    def _summary(self) -> str:
        coordinator, trials = self.coordinator, self.coordinator.trials
        counts = Counter(trial.state for trial in trials)
        parts = [", ".join(f"{count} {state}" for state, count in counts.items()) or "starting"]
        if coordinator.waiting and not coordinator.active:
            parts.append("waiting for a worker")
        parts.append(f"{show_duration(coordinator.elapsed)} so far")
        if coordinator.plan and any(trial.cost for trial in trials):
            left = asha.seconds_left(trials, coordinator.plan, coordinator.left())
            if left < math.inf:
                parts.append(f"about {show_duration(max(left, 0))} left")
        return "; ".join(parts)


def _not_in_table(record: logging.LogRecord) -> bool:
    return not getattr(record, "in_table", False)
