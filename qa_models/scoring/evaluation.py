"""Scoring predictions against gold answers."""

import logging
import math
from collections.abc import Collection
from numbers import Real
from typing import Any, NamedTuple

from qa_models.data.answers import as_text
from qa_models.data.columns import NO_HINTS, Hints
from qa_models.data.findings import Reading
from qa_models.data.formats import Data, as_path, data_name
from qa_models.data.questions import Questions
from qa_models.data.reading import read_data
from qa_models.errors import InputError, some
from qa_models.scoring.measures import Graded, grade, scores_at, span_scores, tuned_scores
from qa_models.scoring.prediction_files import SHAPES, read_entries
from qa_models.scoring.rules import scoring_rule

log = logging.getLogger("qasearch")


class _Predicted(NamedTuple):
    """Predictions in the order of the gold questions. A file need not give the last two."""

    texts: list[str]
    best_spans: list[str] | None
    no_answer: list[float] | None

    def graded(self, questions: Questions, texts: list[str]) -> Graded:
        return grade(questions, texts, self.no_answer or [0.0] * len(texts))


def grade_predictions(questions: Questions, predictions: Data, no_answer_probs: Data | None = None) -> Graded:
    """What each question earns from the answer that `predictions` gives it.

    They are any file that `predict` writes, a mapping of ids to answers, or rows in memory. An abstention
    is already an empty answer, so score the result at a threshold of `math.inf`.
    """
    predicted = _read(questions, predictions, no_answer_probs, ())
    return predicted.graded(questions, predicted.texts)


def predicted_texts(reading: Reading, predictions: Data) -> list[str]:
    """The answer that `predictions` gives each of the gold questions, in their order."""
    return _read(reading.questions, predictions, None, {*reading.merged, *reading.left_out}).texts


def evaluate(
    gold: Data, predictions: Data, no_answer_probs: Data | None = None, hints: Hints = NO_HINTS
) -> dict[str, float | None]:
    """The official scores and ours. `span_f1` is None when an abstention hides the best span."""
    reading = read_data(gold, hints=hints)
    questions = reading.questions
    for problem in reading.problems():
        log.warning(f"{reading.name}: {problem}")
    predicted = _read(questions, predictions, no_answer_probs, {*reading.merged, *reading.left_out})
    graded = predicted.graded(questions, predicted.texts)
    log.info(scoring_rule(questions))
    scores: dict[str, float | None] = {**scores_at(graded, math.inf), "span_f1": None}
    if predicted.best_spans:
        graded = predicted.graded(questions, predicted.best_spans)
    if predicted.best_spans or graded.given[graded.answerable].all():
        scores["span_f1"] = span_scores(graded)["span_f1"]
    return {**scores, **(tuned_scores(graded) if predicted.no_answer else {})}


def _read(
    questions: Questions, predictions: Data, no_answer_probs: Data | None, unscored: Collection[str]
) -> _Predicted:
    """`unscored` are the ids of the gold file's rows that are no question of their own."""
    ids = [question.id for question in questions]
    name = data_name(predictions) if as_path(predictions) else "predictions"
    entries = _in_order(read_entries(predictions, name), ids, unscored, name)
    rows = [entry if isinstance(entry, dict) else {"text": entry} for entry in entries]
    if not all("text" in row for row in rows):
        raise InputError(f"{name}: {SHAPES}")

    def column(field: str) -> list[str]:
        return [as_text(row[field], "prediction", f"{name}, id {key}") for key, row in zip(ids, rows, strict=True)]

    texts, best_spans = column("text"), column("best_span") if all("best_span" in row for row in rows) else None
    doubts: list[Any] = [row.get("no_answer_probability") for row in rows]
    if no_answer_probs is not None:
        name = data_name(no_answer_probs) if as_path(no_answer_probs) else "no_answer_probs"
        doubts = _in_order(read_entries(no_answer_probs, name), ids, unscored, name)
    elif all(doubt is None for doubt in doubts):
        return _Predicted(texts, best_spans, None)
    for key, doubt in zip(ids, doubts, strict=True):
        if not (isinstance(doubt, float | Real) and math.isfinite(doubt)):
            raise InputError(f"{name}, id {key}: expected a no-answer probability, found {doubt!r}")
    return _Predicted(texts, best_spans, doubts)


def _in_order(by_id: dict[str, Any], ids: list[str], unscored: Collection[str], name: str) -> list[Any]:
    known = {*ids, *unscored}
    unknown = [key for key in by_id if key not in known]
    extra = f"{len(unknown):,} of its ids are not among the gold questions ({some(unknown)})"
    if missing := [key for key in ids if key not in by_id]:
        lacking = f"{name}: lacks {len(missing):,} of the {len(ids):,} gold questions (ids {some(missing)})"
        raise InputError(f"{lacking}, and {extra}" if unknown else lacking)
    if unknown:
        log.warning(f"{name}: {extra}, so they are not scored")
    return [by_id[key] for key in ids]
