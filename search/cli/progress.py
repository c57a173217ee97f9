"""Showing a running search: a live table on a terminal, and a line for each result elsewhere."""

import logging
import time
from collections import Counter

from rich.console import Group
from rich.live import Live
from rich.text import Text

from search.cli.console import errors, printable
from search.cli.tables import trials_table
from search.engine.callbacks import Callback, Progress, SearchInfo
from search.results.sentences import trial_line
from search.strategy.durations import show_duration
from search.strategy.ranking import standings
from search.strategy.trials import Trial
from search.strategy.verdict import Verdict

log = logging.getLogger("qasearch")

LINE_SECONDS = 60.0  # between summaries, where there is no live table


class Terminal(Callback):
    def __init__(self) -> None:
        watched = errors.is_terminal and log.isEnabledFor(logging.INFO)
        self.live = Live(console=errors, auto_refresh=False, transient=True) if watched else None
        self.summarised = time.monotonic()

    def on_search_start(self, search: SearchInfo) -> None:
        self.search = search
        if self.live:
            self.live.start()

    def on_trial_pause(self, trial: Trial) -> None:
        if not self.live:
            log.info(trial_line(trial, self.search.objective))

    def on_trial_end(self, trial: Trial) -> None:
        if trial.bad or (trial.state == "completed" and not self.live):
            log.info(trial_line(trial, self.search.objective))

    def on_tick(self, progress: Progress) -> None:
        trials = self.search.trials
        if self.live:
            running = [trial for trial in trials if trial.state == "running"]
            rows = running + [trial for trial in standings(trials) if trial.state != "running"]
            table = trials_table(rows[: max(3, (errors.height - 6) // 2)], self.search.objective)
            self.live.update(Group(table, Text(printable(self._summary(progress)), "bold")), refresh=True)
        elif time.monotonic() - self.summarised >= LINE_SECONDS:
            self.summarised = time.monotonic()
            log.info(self._summary(progress))

    def on_search_end(self, verdict: Verdict | None) -> None:
        if self.live:
            self.live.stop()

    def _summary(self, progress: Progress) -> str:
        counts = Counter(trial.state for trial in self.search.trials)
        parts = [", ".join(f"{count} {state}" for state, count in counts.items()) or "starting"]
        parts.append(f"{show_duration(progress.elapsed)} so far")
        if progress.over_budget:
            has_finalist = any(trial.is_finalist for trial in self.search.trials)
            parts.append(f"over the budget, {'scoring the best' if has_finalist else 'to finish one trial'}")
        if progress.seconds_to_go is not None and progress.seconds_to_go >= 1:
            parts.append(f"about {show_duration(progress.seconds_to_go)} left")
        if progress.waiting_for:
            parts.append(f"waiting: {progress.waiting_for}")
        return "; ".join(parts)
