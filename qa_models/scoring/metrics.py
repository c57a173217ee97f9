"""The metric that tunes a model's threshold, and that picks a search's winner."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from numbers import Real
from typing import Self

import numpy as np

from qa_models.data.questions import Answer, Question, Questions
from qa_models.errors import InputError
from qa_models.recipes.imports import import_named
from qa_models.scoring.measures import Candidate, Graded, Scores, grade_candidates, model_scores, tuned_threshold


@dataclass(frozen=True)
class GradedAnswer:
    """One answer to one question. A metric of your own says what it is worth."""

    question: str
    context: str
    gold: tuple[str, ...]  # the right answers; empty if the question has none
    text: str  # what the model answers; empty if it abstains
    f1: float  # from 0 to 1. Abstaining earns 1 if the question has no answer.
    exact: float  # 0 or 1


@dataclass(frozen=True)
class Credit:
    """What each question earns under a metric, both if the model answers it and if it abstains."""

    graded: Graded
    answering: np.ndarray
    abstaining: np.ndarray

    def at(self, threshold: float) -> np.ndarray:
        return np.where(self.graded.answered(threshold), self.answering, self.abstaining)

    def best_threshold(self) -> float:
        """Midway from the last question worth answering to the next, so that rounding flips neither."""
        doubts, level = np.unique(self.graded.no_answer, return_inverse=True)
        gains = np.cumsum(np.bincount(level, self.answering - self.abstaining))
        last = int(np.flatnonzero(gains == gains.max())[-1])
        if gains[last] < 0:
            return 0.0
        return float(doubts[last : last + 2].mean()) if last + 1 < len(doubts) else 1.0


@dataclass(frozen=True)
class Metric:
    """F1, exact match, or 100 times the mean of a function of each graded answer. Higher is better."""

    name: str  # "f1", "exact", or the function's import path
    function: Callable[[GradedAnswer], float] | None = None

    def credit(self, questions: Questions, candidates: Sequence[Candidate]) -> Credit:
        graded = grade_candidates(questions, candidates)
        if self.function is None:
            return Credit(graded, graded.exact if self.name == "exact" else graded.f1, graded.silent)
        answers = zip(questions, candidates, graded.f1.tolist(), graded.exact.tolist(), strict=True)
        answering = [self._worth(question, best.text, f1, exact) for question, best, f1, exact in answers]
        silences = zip(questions, graded.silent.tolist(), strict=True)
        abstaining = [self._worth(question, "", earned, earned) for question, earned in silences]
        return Credit(graded, np.array(answering), np.array(abstaining))

    def checked(self) -> Self:
        """Refuse a function that cannot score the plainest of answers, before anything is trained."""
        question = Question("", "Who wrote it?", "Ada wrote it.", (Answer("Ada", 0),))
        try:
            self.credit(Questions([question]), [Candidate("Ada", 0, 3, 1.0, 0.0)])
        except (AttributeError, TypeError, NameError) as error:
            raise InputError(f"metric: '{self.name}' should take one GradedAnswer, but raised: {error}") from None
        return self

    def _worth(self, question: Question, text: str, f1: float, exact: float) -> float:
        assert self.function
        gold = tuple(answer.text for answer in question.answers)
        worth = self.function(GradedAnswer(question.text, question.context, gold, text, f1, exact))
        if not (isinstance(worth, Real | np.bool_) and math.isfinite(worth)):
            raise InputError(f"metric: '{self.name}' should return a finite number, but gave {worth!r}")
        return float(worth)

    def threshold(self, credit: Credit) -> float:
        """F1's follows the official script."""
        return tuned_threshold(credit.graded) if self.name == "f1" else credit.best_threshold()

    def scores(self, credit: Credit, threshold: float | None = None) -> Scores:
        """The usual scores, and for a function of your own `metric`, `best_metric` and `abstain_metric` too."""
        scores = model_scores(credit.graded) if threshold is None else model_scores(credit.graded, threshold)
        if self.function is None:
            return scores
        own = {"best_metric": credit.at(credit.best_threshold()), "abstain_metric": credit.abstaining}
        if threshold is not None:
            own["metric"] = credit.at(threshold)
        return scores | {name: float(100 * earned.mean()) for name, earned in own.items()}


F1 = Metric("f1")
BUILT_IN_METRICS = {"f1": F1, "exact": Metric("exact")}


def load_metric(name: str) -> Metric:
    """From a built-in name, or from a function's import path."""
    return BUILT_IN_METRICS.get(name) or Metric(name, import_named(name, "metric"))
