"""The interface for everything that watches a search."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from search.engine.jobs import Report
from search.errors import without_secrets
from search.strategy.objective import Objective
from search.strategy.trials import Trial

if TYPE_CHECKING:
    from search.strategy.verdict import Verdict

log = logging.getLogger("qasearch")


@dataclass(frozen=True)
class SearchInfo:
    folder: str  # its path or URI
    id: str  # the same across `resume`
    objective: Objective
    trials: Sequence[Trial]  # Always up to date. In a resumed search it begins with the earlier ones.


@dataclass(frozen=True)
class Progress:
    elapsed: float  # seconds on the budget's clock
    seconds_to_go: float | None  # an estimate, once there is one
    over_budget: bool
    waiting_for: str | None  # what keeps the search from working


class Callback:
    """Override the events that you want. They come one at a time, on the driver; read, but change nothing.

    An error in a callback is logged, and does not end the search.
    """

    def on_search_start(self, search: SearchInfo) -> None:
        """Also called when a search is resumed."""

    def on_trial_start(self, trial: Trial) -> None:
        """Once for each trial, however often it is paused and promoted."""

    def on_report(self, trial: Trial, report: Report) -> None:
        """Every few seconds of a trial's training. `report` has its `curves`, and at a rung its `scores`."""

    def on_trial_pause(self, trial: Trial) -> None:
        """It has reached a rung below the last, and `trial.last` is its result there."""

    def on_trial_end(self, trial: Trial) -> None:
        """Its state is now completed, stopped, diverged or failed."""

    def on_tick(self, progress: Progress) -> None:
        """About once a second, whether or not anything has happened."""

    def on_search_end(self, verdict: "Verdict | None") -> None:
        """Also called, with None, when the search is interrupted or fails."""


class Callbacks:
    """Passes each event to all callbacks. Only an error in an `essential` one reaches the search."""

    def __init__(self, watching: Sequence[Callback] = (), essential: Sequence[Callback] = ()) -> None:
        self.watching, self.essential = watching, essential
        self._complained: set[tuple[int, str]] = set()

    @property
    def want_ticks(self) -> bool:
        """Whether any of them has an `on_tick` of its own. Working out the progress is not free."""
        hooks = (callback.on_tick for callback in (*self.essential, *self.watching))
        return any(getattr(hook, "__func__", None) is not Callback.on_tick for hook in hooks)

    def send(self, event: str, *arguments: object) -> None:
        """`event` is the name of a method of `Callback`."""
        for callback in self.essential:
            getattr(callback, event)(*arguments)
        for callback in self.watching:
            try:
                getattr(callback, event)(*arguments)
            except (Exception, SystemExit) as error:
                self._complain_once(callback, event, error)

    def _complain_once(self, callback: Callback, event: str, error: BaseException) -> None:
        if (id(callback), event) not in self._complained:
            self._complained.add((id(callback), event))
            name, cause = getattr(callback, "name", type(callback).__name__), f"{type(error).__name__}: {error}"
            log.warning(f"The callback {name} failed in {event}, and the search goes on: {without_secrets(cause)}")
