"""Trying the checkpoints on a worker, smallest first: each is scored untrained, and timed."""

import logging
from collections.abc import Callable, Sequence

from search.auto.checkpoints import Checkpoint
from search.auto.measurements import Means, Measured, reading_settings
from search.auto.planning import LORA_RANK, batch_size, ideal_epochs
from search.auto.profile import DataProfile
from search.engine.accounting import full_cost
from search.engine.brief import Brief
from search.engine.jobs import Job, Report
from search.engine.preparation import Preparation
from search.strategy.durations import show_duration
from search.strategy.objective import RUNG_SCORE
from search.strategy.trials import Settings

log = logging.getLogger("qasearch")

SCORED_WINDOWS = 120  # in the sample of dev questions
FEWEST_SCORED = 20  # questions
FULL_MEMORY = 0.9  # of a GPU's, above which tuning the whole checkpoint leaves no room for longer batches


class Survey(Preparation):
    """Takes the place of a search's preparation, but is never `done`: the executor stops when it has no more jobs."""

    def __init__(
        self,
        offered: Sequence[Checkpoint],
        fallbacks: Sequence[Checkpoint],
        profile: DataProfile,
        fixed: Settings,
        seconds_left: Callable[[], float],
    ) -> None:
        """`fixed` holds the settings that the user has given."""
        super().__init__(Brief(profile.train))
        self.profile, self.fixed, self.seconds_left = profile, fixed, seconds_left
        self.untried = sorted(offered, key=lambda checkpoint: checkpoint.size)
        self.fallbacks = sorted(fallbacks, key=lambda checkpoint: checkpoint.size)
        self.measured: list[Measured] = []
        self.skipped: list[str] = []  # a sentence for each
        self.on_gpus = False
        self._trying: Checkpoint | None = None
        self._with_lora: set[Checkpoint] = set()

    @property
    def done(self) -> bool:
        return False

    def next_job(self, workers: int) -> Job | None:
        """One at a time, since each shows whether the next could be afforded."""
        if self._trying:
            return None
        if not self.untried and not self.measured and self.fallbacks:
            log.warning("No checkpoint for this language could be had, so one for another is tried")
            self.untried, self.fallbacks = self.fallbacks, []
        if not self.untried:
            return None
        guess = self.measured[-1].scaled_to(self.untried[0]) if self.measured else None
        means = Means(self.profile, self.seconds_left(), workers)
        if guess and means.affordable_epochs(guess) < ideal_epochs(self.profile):
            names = ", ".join(checkpoint.name for checkpoint in self.untried)
            log.info(f"Too slow for this budget, at about {show_duration(guess.epoch)} an epoch or more: {names}.")
            self.untried = []
            return None
        self._trying = self.untried.pop(0)
        return self._job(self._trying)

    def _job(self, checkpoint: Checkpoint) -> Job:
        settings = {
            "model": "transformer",
            "batch_size": batch_size(self.profile),
            "accumulation": 1,
            "freeze_embeddings": True,
        }
        settings |= reading_settings(checkpoint, self.profile) | self.fixed | {"encoder": checkpoint.name, "epochs": 1}
        settings.pop("max_dev_questions", None)  # The scoring's cost is then that of all the dev questions.
        if checkpoint in self._with_lora:
            settings["lora_rank"] = LORA_RANK
        return Job("survey", settings, scored=max(FEWEST_SCORED, round(SCORED_WINDOWS / self.profile.windows)))

    def hear(self, job: Job, report: Report) -> None:
        checkpoint, self._trying = self._trying, None
        assert checkpoint
        self.on_gpus = job.gpus > 0
        too_large = report.outcome == "out_of_memory" or (report.memory or 0) > FULL_MEMORY
        if too_large and checkpoint not in self._with_lora:
            self._with_lora.add(checkpoint)
            self.untried.insert(0, checkpoint)
        elif report.outcome == "done":
            self._note(checkpoint, report)
        else:
            self._skip(checkpoint, report.error)

    def _note(self, checkpoint: Checkpoint, report: Report) -> None:
        epoch, scoring = full_cost(report) or report.seconds, report.closing / self.profile.dev
        for note in report.notes:
            log.warning(note)
        self.measured.append(
            Measured(checkpoint, report.scores[RUNG_SCORE], epoch, scoring, checkpoint in self._with_lora)
        )
        log.info(
            f"{checkpoint.name}: untrained, it scores {report.scores['best_f1']:.0f} F1 on {report.scores['total']} "
            f"dev questions; an epoch takes {show_duration(epoch)}."
        )

    def _skip(self, checkpoint: Checkpoint, reason: str) -> None:
        self.skipped.append(f"Skipping {checkpoint.name}: {reason}")
        log.info(self.skipped[-1])

    def takes_too_long(self, job: Job, silence: float, elapsed: float) -> bool:
        """The first checkpoint is waited for, since there is no search without one."""
        return bool(self.measured) and silence > self.seconds_left() / 2
