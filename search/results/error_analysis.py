"""The papers' error analysis, over every dev question."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from qa_models.data.questions import Question, Questions
from qa_models.scoring.measures import Candidate, grade_candidates, scores_at, tuned_threshold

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
class Errors:
    threshold: float
    total: int
    kinds: dict[str, tuple[int, list[Example]]]
    gold_lengths: list[int]
    predicted_lengths: list[int]
    by_threshold: dict[str, list[float]]


def analyse(questions: Questions, candidates: Sequence[Candidate]) -> Errors:
    graded = grade_candidates(questions, candidates)
    threshold, has = tuned_threshold(graded), graded.answerable
    answered = graded.answered(threshold)
    groups = {
        "Answered the unanswerable": answered & ~has,
        "Abstained wrongly": ~answered & has,
        "Wrong span": answered & has & (graded.f1 == 0),
        "Partly right": answered & has & (graded.f1 > 0) & (graded.exact == 0),
        "Right answer": answered & has & (graded.exact == 1),
        "Rightly abstained": ~answered & ~has,
    }
    kinds = {}
    for name, among in groups.items():
        shown = np.random.default_rng(0).permutation(np.flatnonzero(among))[:EXAMPLES]
        kinds[name] = int(among.sum()), [_example(questions[n], candidates[n]) for n in shown]
    levels = np.unique(np.quantile(graded.no_answer, np.linspace(0, 0.99, 60), method="lower")).tolist()
    curves = [scores_at(graded, level) for level in levels]
    names = ("f1", "no_answer_precision", "no_answer_recall")
    return Errors(
        threshold,
        len(questions),
        kinds,
        gold_lengths=[len(question.answers[0].text.split()) for question in questions if question.answers],
        predicted_lengths=[len(candidates[n].text.split()) for n in np.flatnonzero(has).tolist()],
        by_threshold={"threshold": levels} | {name: [scores[name] for scores in curves] for name in names},
    )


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
