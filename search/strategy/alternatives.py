"""What the user could have had without training."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from qa_models.recipes.validation import make_recipe
from search.strategy.trials import Settings, Trial

Kind = Literal["checkpoint", "passage", "nothing"]

# The winner's settings that its untouched checkpoint shares, so that both read the same windows of the same questions.
_SHARED = (
    "max_length",
    "stride",
    "max_question_tokens",
    "max_answer_tokens",
    "max_train_questions",
    "max_dev_questions",
)


@dataclass(frozen=True)
class Alternative:
    """The untouched checkpoint, returning the whole passage or answering nothing, with its scores in the metric."""

    kind: Kind
    dev: float
    test: float
    checkpoint: str | None = None
    trial: int | None = None  # that scored the checkpoint


def checkpoint_of(settings: Settings) -> str | None:
    """The pretrained model that a recipe starts from, if any."""
    return settings.get("span_model") or settings.get("encoder")


def is_untrained(trial: Trial) -> bool:
    """Whether it only tunes the threshold of its checkpoint."""
    return trial.settings.get("epochs") == 0


def untouched_settings(winner: Settings) -> Settings:
    """The recipe that scores the winner's checkpoint as it was, with its threshold tuned."""
    own = {"model": "transformer", "encoder": checkpoint_of(winner), "epochs": 0}
    return make_recipe(
        own | {key: winner[key] for key in _SHARED if key in winner}, "the untouched checkpoint"
    ).settings()


def untouched(winner: Trial, trials: Sequence[Trial]) -> Trial | None:
    """The trial that scored a trained winner's checkpoint as it was; of several, the best on dev."""
    if is_untrained(winner):
        return None
    alike = [
        trial
        for trial in trials
        if is_untrained(trial)
        and trial.state == "completed"
        and trial.rerun_of is None
        and checkpoint_of(trial.settings) == checkpoint_of(winner.settings)
    ]
    return max(alike, key=lambda trial: trial.last.deciding_score, default=None)
