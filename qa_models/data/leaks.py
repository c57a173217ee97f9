"""Keeping held-out questions apart from the rest, when the user gives the splits."""

import logging
from itertools import combinations

import numpy as np

from qa_models.data.findings import Reading
from qa_models.data.groups import chosen, passages_of
from qa_models.data.passages import plain_text
from qa_models.data.questions import Questions
from qa_models.errors import InputError, some

log = logging.getLogger("qasearch")

MAX_LEFT_OUT_SHARE = 0.5


def refuse_shared_questions(readings: list[Reading]) -> bool:
    """Refuse a question that is in two of the sets. Returns whether any two share a passage."""
    passages = passages_of(*(reading.questions for reading in readings))
    any_shared = False
    for (first, in_first), (second, in_second) in combinations(zip(readings, passages, strict=True), 2):
        common = np.intersect1d(in_first, in_second)
        if common.size:
            any_shared = True
            earlier = set(_asked(chosen(first.questions, np.isin(in_first, common))).values())
            later = _asked(chosen(second.questions, np.isin(in_second, common)))
            if shared := [key for key, asked in later.items() if asked in earlier]:
                raise InputError(
                    f"{second.name}: {len(shared):,} questions are also in {first.name} (ids {some(shared)}), "
                    "so scores on them would mislead; remove them from one of the two"
                )
    return any_shared


def _asked(questions: Questions) -> dict[str, tuple[bytes, bytes]]:
    """Each question's context and text, by id. Overlap does not count here: two forms may have different totals."""
    contexts = {context: plain_text(context) for context in questions.contexts}
    return {question.id: (contexts[question.context], plain_text(question.text)) for question in questions}


def apart_from_test(train: Questions, dev: Questions, test: Questions, name: str) -> tuple[Questions, Questions]:
    """Train and dev without their questions on the passages of test, which stays whole."""
    in_train, in_dev, in_test = passages_of(train, dev, test)
    kept = []
    for split, questions, passages in (("training", train, in_train), ("dev", dev, in_dev)):
        leaking = np.isin(passages, in_test)
        ids = [question.id for question in chosen(questions, leaking)]
        what = f"{len(ids):,} of the {len(questions):,} {split} questions are on passages of the test questions"
        if len(ids) > MAX_LEFT_OUT_SHARE * len(questions):
            raise InputError(
                f"{name}: {what} (ids {some(ids)}), so the test score would mislead. "
                "Give all the questions as one --train file, which is then split by passage"
            )
        if ids:
            log.warning(f"{name}: {what}, and are left out: {some(ids)}")
        kept.append(chosen(questions, ~leaking) if ids else questions)
    if count := int(np.isin(in_dev[~np.isin(in_dev, in_test)], in_train).sum()):
        log.warning(f"{name}: {count:,} dev questions are on passages that are trained on, so dev scores may run high")
    return kept[0], kept[1]
