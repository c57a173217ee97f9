"""What the survey finds out about a checkpoint, and what follows from that for a budget."""

import math
from dataclasses import dataclass, replace

from search.auto.checkpoints import LONG_WINDOW, Checkpoint
from search.auto.profile import DataProfile
from search.strategy.plan import CONFIRMED
from search.strategy.trials import Settings

STARTING_SECONDS = 20.0  # for new workers to start and load, and for the report at the end
DEV_SHARE = 0.08  # of the budget, that scoring one model on the dev questions may take
FEWEST_DEV = 100  # questions
WINDOWS_PER_QUESTION = 3  # that are trained on, where contexts are long


@dataclass(frozen=True)
class Measured:
    checkpoint: Checkpoint
    untrained: float  # its rung score on a sample of the dev questions
    epoch: float  # seconds for one pass over the training questions, with all its layers tuned
    scoring: float  # seconds for one dev or test question
    needs_lora: bool = False  # whether it is too large to tune whole here

    def scaled_to(self, other: Checkpoint) -> "Measured":
        """A guess at another checkpoint's costs."""
        return replace(self.sped_up(self.checkpoint.size / other.size), checkpoint=other)

    def sped_up(self, times: float) -> "Measured":
        return replace(self, epoch=self.epoch / times, scoring=self.scoring / times)


@dataclass(frozen=True)
class Means:
    """What the search has to work with."""

    profile: DataProfile
    seconds: float  # left of the budget
    workers: int
    folds: int = 0  # that each of the two leaders is trained on at the end
    must_train: bool = False  # whether the user's settings rule out an untouched checkpoint

    def dev_questions(self, measured: Measured) -> int:
        """How many of them a model is scored on."""
        return min(self.profile.dev, max(FEWEST_DEV, int(DEV_SHARE * self.seconds / measured.scoring)))

    def affordable_epochs(self, measured: Measured) -> float:
        """The length of the longest training that leaves time for all the scoring around it.

        The winner and the untouched checkpoint are each scored on dev and on test, side by side if there are workers.
        """
        one_model = measured.scoring * (self.dev_questions(measured) + self.profile.test)
        scoring = one_model if self.workers > 1 else 2 * one_model
        return max(self.seconds - STARTING_SECONDS - scoring, 0) / measured.epoch / self._in_a_row

    @property
    def _in_a_row(self) -> int:
        """The trainings that must fit one after another: one, or else two finalists and their folds."""
        if not self.folds:
            return 1
        return math.ceil(CONFIRMED / self.workers) + math.ceil(CONFIRMED * self.folds / self.workers)


def reading_settings(checkpoint: Checkpoint, profile: DataProfile) -> Settings:
    """How the text is cut into windows, and how many of the empty ones are trained on."""
    if checkpoint.long_context:
        return {"max_length": LONG_WINDOW, "stride": 256, "accumulation": 4}
    if profile.has_long_contexts:
        share = (WINDOWS_PER_QUESTION - 1) / (profile.windows - 1)
        return {"stride": 64, "empty_windows": float(f"{share:.2g}")}
    return {}
