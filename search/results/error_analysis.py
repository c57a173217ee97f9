"""The papers' error analysis, over every dev question."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from qa_models.data.questions import Question, Questions
from qa_models.data.scripts import count_words
from qa_models.scoring.measures import Candidate, grade_candidates, scores_at
from search.results.question_kinds import question_kinds

EXAMPLES = 6
AROUND = 250  # characters of context shown on each side of the spans


@dataclass
class Example:
    question: str
    gold: str
    prediction: str
    no_answer_probability: float
    pieces: list[tuple[str, str]]  # the context: text, and which of "gold" and "predicted" cover it


@dataclass
class Group:
    """Questions that have something in common."""

    name: str
    questions: int
    errors: int
    commonest: str  # kind of error; empty if there is none


@dataclass
class Errors:
    threshold: float
    total: int
    right_answers: int
    rightly_abstained: int
    kinds: dict[str, tuple[int, list[Example]]]  # of error, the commonest first: how many, and some of them
    by_question: list[Group] | None  # None if the questions' language is not known
    by_answer: list[Group]
    gold_lengths: list[int]
    predicted_lengths: list[int]
    by_threshold: dict[str, list[float]]

    @property
    def count(self) -> int:
        return self.total - self.right_answers - self.rightly_abstained


def analyse(questions: Questions, candidates: Sequence[Candidate], threshold: float) -> Errors:
    """What a model that abstains above `threshold` gets wrong. Anything short of an exact match is an error."""
    graded = grade_candidates(questions, candidates)
    has, answered = graded.answerable, graded.answered(threshold)
    wrong = {
        "Answered the unanswerable": answered & ~has,
        "Abstained wrongly": ~answered & has,
        "Wrong span": answered & has & (graded.f1 == 0),
        "Partly right": answered & has & (graded.f1 > 0) & (graded.exact == 0),
    }
    kinds = {}
    for name, among in sorted(wrong.items(), key=lambda entry: -entry[1].sum()):
        if shown := np.random.default_rng(0).permutation(np.flatnonzero(among))[:EXAMPLES].tolist():
            kinds[name] = int(among.sum()), [_example(questions[n], candidates[n]) for n in shown]
    asked = question_kinds([question.text for question in questions])
    levels = np.unique([threshold, *np.quantile(graded.no_answer, np.linspace(0, 0.99, 60), method="lower")]).tolist()
    curves = [scores_at(graded, level) for level in levels]
    names = ("f1", "exact", "no_answer_precision", "no_answer_recall")
    return Errors(
        threshold,
        len(questions),
        right_answers=int((answered & has & (graded.exact == 1)).sum()),
        rightly_abstained=int((~answered & ~has).sum()),
        kinds=kinds,
        by_question=_groups(asked, wrong) if asked else None,
        by_answer=_groups(list(map(_answer_kind, questions)), wrong),
        gold_lengths=[count_words(question.answers[0].text) for question in questions if question.answers],
        predicted_lengths=[count_words(candidates[n].text) for n in np.flatnonzero(has).tolist()],
        by_threshold={"threshold": levels} | {name: [scores[name] for scores in curves] for name in names},
    )


def _answer_kind(question: Question) -> str:
    if not question.answers:
        return "No answer"
    words = count_words(question.answers[0].text)
    return "1 word" if words <= 1 else "2 to 4 words" if words <= 4 else "5 words or more"


def _groups(labels: Sequence[str], wrong: Mapping[str, np.ndarray]) -> list[Group]:
    """One for each label, those with the most errors first."""
    groups, labelled = [], np.array(labels)
    for label, questions in Counter(labels).items():
        counts = {name: int(among[labelled == label].sum()) for name, among in wrong.items()}
        errors = sum(counts.values())
        groups.append(Group(label, questions, errors, max(counts, key=lambda name: counts[name]) if errors else ""))
    return sorted(groups, key=lambda group: (-group.errors, -group.questions))


def _example(question: Question, candidate: Candidate) -> Example:
    spans = {"predicted": (candidate.start, candidate.end)}
    if gold := question.located:
        spans["gold"] = (gold.start, gold.start + len(gold.text))
    cuts = sorted({0, len(question.context), *(end for span in spans.values() for end in span)})
    pieces = []
    for start, end in pairwise(cuts):
        text, marks = question.context[start:end], [name for name, (a, b) in spans.items() if a <= start < b]
        if not marks and len(text) > 2 * AROUND:
            text = (text[:AROUND] if start > 0 else "") + " … " + (text[-AROUND:] if end < cuts[-1] else "")
        pieces.append((text, " ".join(marks)))
    answer = question.answers[0].text if question.answers else ""
    return Example(question.text, answer, candidate.text, candidate.no_answer_probability, pieces)
