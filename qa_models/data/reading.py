"""The one reader: rows in, checked and repaired questions out."""

import gc
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from qa_models.data.answers import as_in_context, as_text, locate, stated_answers
from qa_models.data.formats import Row, file_rows
from qa_models.data.questions import Answer, Question, Questions
from qa_models.errors import InputError, some

MAX_CHARACTERS = {"context": 1_000_000, "question": 100_000}
MAX_QUESTIONS = 5_000_000
MAX_LOST_SHARE = 0.1

_TRUTH = {"true": True, "yes": True, "1": True, "false": False, "no": False, "0": False, "": None}


@dataclass
class Reading:
    """The questions of one source, and what had to be done to get them."""

    name: str
    questions: Questions = field(default_factory=lambda: Questions([]))
    moved_offsets: int = 0
    generated_ids: int = 0
    lost_answers: list[str] = field(default_factory=list)  # ids of questions with no answer in the context

    def notes(self) -> list[str]:
        notes = []
        if self.moved_offsets:
            notes.append(f"{self.name}: moved {self.moved_offsets:,} answer offsets to where their text is")
        if self.lost_answers:
            notes.append(
                f"{self.name}: {len(self.lost_answers):,} questions have an answer that is not in their "
                f"context, and are scored but not trained on: {some(self.lost_answers, 20)}"
            )
        return notes


def read_file(path: str | Path, labels: bool = True) -> Reading:
    """Read a data file. With `labels` off, answers are neither needed nor looked at."""
    return read_rows(file_rows(Path(path).expanduser()), str(path), labels)


def read_rows(rows: Iterable[Row], name: str, labels: bool = True) -> Reading:
    collecting = gc.isenabled()
    gc.disable()  # Millions of new tuples would set off collections that can free none of them.
    try:
        reading = _read(rows, name, labels)
    finally:
        if collecting:
            gc.enable()
    if not reading.questions:
        raise InputError(f"{name}: holds no questions")
    answerable = sum(1 for question in reading.questions if question.answers)
    if len(reading.lost_answers) > MAX_LOST_SHARE * answerable:
        raise InputError(
            f"{name}: {len(reading.lost_answers):,} of {answerable:,} answers are not in their context, "
            f"which is over a tenth (ids {some(reading.lost_answers)}). An answer must be copied "
            "from its context, or be left empty when there is none"
        )
    return reading


def _read(rows: Iterable[Row], name: str, labels: bool) -> Reading:
    reading = Reading(name)
    questions: dict[str, Question] = {}
    shared: dict[str, str] = {}  # one copy of each context and title
    unlabelled, any_labelled = None, False
    for place, row in rows:
        if len(questions) >= MAX_QUESTIONS:
            raise InputError(f"{name}: is over the limit of {MAX_QUESTIONS:,} questions")
        key = as_text(row.get("id"), "id", place).strip()
        if key:
            place = f"{place} (id {key})"
        else:
            key = f"question-{len(questions) + 1}"
            reading.generated_ids += 1
        if key in questions:
            raise InputError(f"{place}: the same id is used twice; each question needs its own")
        context = row.get("context")
        context = (isinstance(context, str) and shared.get(context)) or _required(row, "context", place)
        title = as_text(row.get("title"), "title", place).strip()
        answers = _answers(row, context, place, reading) if labels else ()
        if answers and all(answer.start < 0 for answer in answers):
            reading.lost_answers.append(key)
        if "answers" in row or "is_impossible" in row:
            any_labelled = True
        else:
            unlabelled = unlabelled or place
        text = _required(row, "question", place).strip()
        _check_unicode("".join([key, title, *(answer.text for answer in answers)]), place)
        questions[key] = Question(
            key, text, shared.setdefault(context, context), answers, shared.setdefault(title, title)
        )
    if labels and unlabelled:
        remedy = "give an empty one if it has none" if any_labelled else "only `predict` takes such a file"
        raise InputError(f"{unlabelled}: has no 'answer' or 'answers' field; {remedy}")
    reading.questions = Questions(list(questions.values()))
    return reading


def _required(row: dict[str, Any], name: str, place: str) -> str:
    text = as_text(row.get(name), name, place)
    if not text or text.isspace():
        raise InputError(f"{place}: the {name} is {'empty' if name in row else 'missing'}")
    if len(text) > MAX_CHARACTERS[name]:
        raise InputError(f"{place}: the {name} is over the limit of {MAX_CHARACTERS[name]:,} characters")
    _check_unicode(text, place)
    return text


def _check_unicode(text: str, place: str) -> None:
    try:
        text.encode()
    except UnicodeEncodeError as error:
        raise InputError(f"{place}: holds half of a character ({text[error.start]!a})") from None


def _answers(row: dict[str, Any], context: str, place: str, reading: Reading) -> tuple[Answer, ...]:
    stated = stated_answers(row.get("answers"), row.get("answer_start"), context, place)
    impossible = row.get("is_impossible")
    if impossible is not None and not isinstance(impossible, bool):
        word = as_text(impossible, "is_impossible", place).strip().lower()
        if word not in _TRUTH:
            raise InputError(f"{place}: is_impossible should be true or false, found {word[:40]!r}")
        impossible = _TRUTH[word]
    if impossible is not None and impossible == bool(stated):
        contradiction = "true, but it has an answer" if impossible else "false, but it has no answer"
        raise InputError(f"{place}: is_impossible is {contradiction}")
    answers = []
    for text, offset in stated:
        text = as_in_context(text, context)
        start = locate(text, offset, context)
        reading.moved_offsets += offset is not None and start not in (offset, -1)
        answers.append(Answer(text, start))
    return tuple(answers)
