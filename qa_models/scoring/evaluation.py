"""Scoring a predictions file against gold answers."""

import json
import logging
import math
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from qa_models.data.answers import as_text
from qa_models.data.formats import MAX_FILE_BYTES
from qa_models.data.reading import read_file
from qa_models.errors import InputError, some
from qa_models.files.text import open_text
from qa_models.scoring.measures import grade, scores_at, span_scores, tuned_scores

log = logging.getLogger("qasearch")

ById = str | Path | Mapping[str, Any]


def evaluate(gold: str | Path, predictions: ById, no_answer_probs: ById | None = None) -> dict[str, float | None]:
    """The official scores and ours. `span_f1` is None when an abstention hides the best span."""
    reading = read_file(gold)
    questions, ids = reading.questions, [question.id for question in reading.questions]
    name = "predictions" if isinstance(predictions, Mapping) else str(predictions)
    entries = _in_order(predictions, ids, name)
    rows = [entry if isinstance(entry, dict) else {"text": entry} for entry in entries]
    if not all("text" in row for row in rows):
        raise InputError(f"{name}: expected {{id: answer}}, or rows with 'id' and 'text'")
    texts = [as_text(row["text"], "prediction", f"{name}, id {key}") for key, row in zip(ids, rows, strict=True)]

    doubts: list[Any] = [row.get("no_answer_probability") for row in rows]
    if no_answer_probs is not None:
        name = "no_answer_probs" if isinstance(no_answer_probs, Mapping) else str(no_answer_probs)
        doubts = _in_order(no_answer_probs, ids, name)
    ranked = no_answer_probs is not None or any(doubt is not None for doubt in doubts)
    for key, doubt in zip(ids, doubts, strict=True):
        if ranked and not (isinstance(doubt, int | float) and math.isfinite(doubt)):
            raise InputError(f"{name}, id {key}: expected a no-answer probability, found {doubt!r}")

    graded = grade(questions, texts, doubts if ranked else [0.0] * len(ids))
    scores: dict[str, float | None] = {**scores_at(graded, math.inf), "span_f1": None}
    if spans_given := all("best_span" in row for row in rows):
        graded = grade(questions, [str(row["best_span"]) for row in rows], graded.no_answer.tolist())
    if spans_given or graded.given[graded.answerable].all():
        scores["span_f1"] = span_scores(graded)["span_f1"]
    return {**scores, **(tuned_scores(graded) if ranked else {})}


def _in_order(source: ById, ids: list[str], name: str) -> list[Any]:
    entries = source if isinstance(source, Mapping) else _read(Path(source).expanduser())
    by_id = {str(key).strip(): entry for key, entry in entries.items()}
    known = set(ids)
    unknown = [key for key in by_id if key not in known]
    extra = f"{len(unknown):,} of its ids are not among the gold questions ({some(unknown)})"
    if missing := [key for key in ids if key not in by_id]:
        lacking = f"{name}: lacks {len(missing):,} of the {len(ids):,} gold questions (ids {some(missing)})"
        raise InputError(f"{lacking}, and {extra}" if unknown else lacking)
    if unknown:
        log.warning(f"{name}: {extra}, so they are not scored")
    return [by_id[key] for key in ids]


def _read(path: Path) -> dict[str, Any]:
    def without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        entries: dict[str, Any] = {}
        for key, value in pairs:
            if key in entries:
                raise InputError(f"{path}: has more than one entry for '{key}'")
            entries[key] = value
        return entries

    with open_text(path, MAX_FILE_BYTES) as text:
        try:
            if ".jsonl" in map(str.lower, path.suffixes):
                content = [json.loads(line) for line in text if line.strip()]
            else:
                content = json.load(text, object_pairs_hook=without_repeats)
        except (json.JSONDecodeError, RecursionError) as error:
            raise InputError(f"{path}: not valid JSON ({error}); predictions are .json or .jsonl") from None
    if isinstance(content, dict) and not isinstance(content.get("data"), list):
        return content
    if isinstance(content, list) and all(isinstance(row, dict) and "id" in row for row in content):
        return without_repeats([(str(row["id"]), row) for row in content])
    raise InputError(f"{path}: expected {{id: answer}}, or rows with 'id' and 'text'")
