"""Two sets of answers to the same questions, side by side."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from qa_models.data.groups import MIN_ARTICLES, independent_groups
from qa_models.data.questions import Questions
from qa_models.scoring.measures import Candidate
from qa_models.scoring.metrics import Metric
from search.strategy.intervals import Interval, difference_interval, score_interval


@dataclass(frozen=True)
class Comparison:
    """As `compare --json` prints it."""

    metric: str
    questions: int
    groups: int  # the independent units among them
    group_name: str
    a: Interval
    b: Interval
    difference: Interval  # a minus b
    a_better: int  # the questions on which a earns more
    b_better: int


def compare_answers(questions: Questions, a: Sequence[str], b: Sequence[str], metric: Metric) -> Comparison:
    """`a` and `b` have a text for each question, which is empty for an abstention."""
    first, second = (metric.credit(questions, [Candidate(t, 0, 0, 1.0, 0.0) for t in texts]).at(1) for texts in (a, b))
    groups = independent_groups(questions)
    return Comparison(
        metric=metric.name,
        questions=len(questions),
        groups=len(np.unique(groups)),
        group_name=group_name(questions, groups),
        a=score_interval(first, groups),
        b=score_interval(second, groups),
        difference=difference_interval(first, second, groups),
        a_better=int((first > second).sum()),
        b_better=int((second > first).sum()),
    )


def group_name(questions: Questions, groups: np.ndarray) -> str:
    """What the independent groups are: "articles", or "passages" where titles are few or missing."""
    titles = {question.title for question in questions if question.title}
    return "articles" if len(titles) >= max(MIN_ARTICLES, len(np.unique(groups))) else "passages"
