"""The one reader: rows in, checked and repaired questions out."""

import gc
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import chain, islice
from pathlib import Path
from typing import Any

from qa_models.data.answers import NO_ANSWER_MARKERS, Flaw, Stated, as_text, row_answers, stated_answers
from qa_models.data.columns import NO_HINTS, AnswerColumn, Hints, Layout, find_layout, how_to_name, plain_name
from qa_models.data.findings import Reading
from qa_models.data.formats import Data, Source, data_name
from qa_models.data.locating import locate
from qa_models.data.questions import Answer, Question, Questions
from qa_models.data.records import Row
from qa_models.errors import InputError, some

MAX_CHARACTERS = {"context": 1_000_000, "question": 100_000}
MAX_QUESTIONS = 5_000_000
MAX_FLAWED_SHARE = 0.1
ALWAYS_FORGIVEN = 2  # empty rows or lost answers, so that a small file is not refused for one slip
SAMPLED_ROWS = 200  # in which a column of offsets is looked for


class _Empty(Flaw):
    """A row lacks its question or its context."""


def read_data(data: Data, labels: bool = True, hints: Hints = NO_HINTS) -> Reading:
    """Read a file, a folder or data in memory. With `labels` off, answers are neither needed nor looked at."""
    return _Reader(data_name(data), labels, hints).read_source(data)


def read_several(named: Sequence[tuple[str, Data]], hints: Hints) -> list[Reading]:
    """Read labelled splits under one `--columns`. Some may have the usual names, but one must have each given name."""
    readings = [_Reader(name, True, hints, one_of_several=True).read_source(data) for name, data in named]
    for column, message in readings[0].absent_columns.items():
        if all(column in reading.absent_columns for reading in readings):
            raise InputError(message)
    return readings


def read_file(path: str | Path, labels: bool = True) -> Reading:
    return read_data(path, labels)


def read_rows(rows: Iterable[Row], name: str, labels: bool = True) -> Reading:
    """For a caller that counts on a question for each row: a row that would be left out is refused."""
    reader = _Reader(name, labels, NO_HINTS)
    reading = reader.read(rows)
    if reader.flaws:
        raise reader.flaws[0]
    return reading


@contextmanager
def no_collections() -> Iterator[None]:
    """Millions of new tuples would set off garbage collections that can free none of them."""
    collecting = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if collecting:
            gc.enable()


class _Reader:
    """Gathers the questions of one source, a row at a time."""

    def __init__(self, name: str, labels: bool, hints: Hints, one_of_several: bool = False) -> None:
        self.labels, self.hints, self.one_of_several = labels, hints, one_of_several
        self.reading = Reading(name)
        self.flaws: list[Flaw] = []
        self.questions: dict[str, Question] = {}
        self.layouts: dict[tuple[str, ...], Layout] = {}  # for each set of fields that a row has had
        self.offsets_column: str | None = None
        self.contexts: dict[str, str] = {}  # each as the file has it, and the one copy that is kept
        self.titles: dict[str, str] = {}
        self.ids: dict[tuple[str, str, str], str] = {}  # by the file's id, the context and the question

    def read_source(self, data: Data) -> Reading:
        source = Source(data, self.reading.name, self.hints)
        self.read(source.rows())
        self.reading.encoding = source.encoding
        return self.reading

    def read(self, rows: Iterable[Row]) -> Reading:
        rows, count = iter(rows), 0
        with no_collections():
            first_rows = list(islice(rows, SAMPLED_ROWS))
            if first_rows:
                self._check_fields(first_rows)
                self.offsets_column = self._find_offsets(first_rows) if self.labels else None
            for count, row in enumerate(chain(first_rows, rows), 1):
                if count > MAX_QUESTIONS:
                    raise InputError(f"{self.reading.name}: is over the limit of {MAX_QUESTIONS:,} questions")
                self._take(row, count)
        reading = self.reading
        reading.questions = Questions(list(self.questions.values()))
        reading.lost_answers = [
            q.id for q in reading.questions if q.answers and q.answers[0].start < 0 and not q.located
        ]
        names = dict.fromkeys(name for names in self.layouts for name in names)
        used = set().union(*(layout.used for layout in self.layouts.values()), ["plausible_answers"])
        reading.unused_columns = [str(name) for name in names if name not in used] if self.labels else []
        self._refuse_if_much_is_wrong(count)
        return reading

    def _check_fields(self, rows: Sequence[Row]) -> None:
        """Refuse data in which the parts of a question cannot be found, and say how to name them."""
        names = list(dict.fromkeys(name for row in rows for name in row.fields))
        layout, name = find_layout(names, self.hints, rows[0].place), self.reading.name
        for role, column in self.hints.columns:
            needed = self.labels or role in ("context", "question")
            if needed and plain_name(column) not in map(plain_name, names):
                self.reading.absent_columns[column] = f"{name}: has no column '{column}'. {how_to_name([role], names)}"
                if not (self.one_of_several and layout.context and layout.question and layout.labelled):
                    raise InputError(self.reading.absent_columns[column])
        missing = [role for role in ("context", "question") if not getattr(layout, role)]
        if self.labels and not layout.labelled:
            missing.append("answer")
        if missing:
            remedy = "; without answers, only `predict` takes a file" if missing == ["answer"] else ""
            lacking = " or ".join(f"'{role}'" for role in missing)
            raise InputError(f"{rows[0].place}: has no {lacking} field. {how_to_name(missing, names)}{remedy}")

    def _find_offsets(self, rows: Sequence[Row]) -> str | None:
        """The column, whatever its name, whose numbers point at the answers."""
        layout = find_layout(list(rows[0].fields), self.hints, rows[0].place)
        if not layout.answers or layout.answers[0].start or not layout.context:
            return None
        answer_column, context_column = layout.answers[0].text, layout.context

        def share_right(column: str) -> float:
            right = []
            for place, fields, _ in rows:
                context = str(fields.get(context_column))
                try:
                    stated = stated_answers(fields.get(answer_column), fields.get(column), context, place)
                except InputError:
                    right.append(False)
                    continue
                for text, at in stated[:1]:
                    # Being one off passes, for offsets that are counted from 1.
                    if text not in NO_ANSWER_MARKERS and (start := locate(text, at, context).start) >= 0:
                        right.append(at is not None and abs(start - at) <= 1)
            return sum(right) / max(len(right), 1)

        if not isinstance(rows[0].fields[answer_column], dict):
            shares = {name: share_right(name) for name in rows[0].fields if name not in layout.used}
            if shares and max(shares.values()) > 0.5:
                return max(shares, key=shares.__getitem__)
        return None

    def _layout(self, row: Row) -> Layout:
        names = tuple(row.fields)
        layout = self.layouts.get(names)
        if layout is None:
            layout = find_layout(names, self.hints, row.place)
            if layout.answers and self.offsets_column in names:
                first = AnswerColumn(layout.answers[0].text, self.offsets_column)
                layout = layout._replace(answers=(first, *layout.answers[1:]))
            self.layouts[names] = layout
        return layout

    def _take(self, row: Row, number: int) -> None:
        layout, fields = self._layout(row), row.fields
        given_id = as_text(fields[layout.id], "id", row.place).strip() if layout.id else ""
        # A made-up id counts rows, so it is the same with labels and without.
        key = given_id or f"question-{number}"
        place = f"{row.place} (id {given_id})" if given_id else row.place
        if self.labels and layout.annotation and fields[layout.annotation] in (None, ""):
            self.reading.left_out[key] = "nobody has labelled it"
            return
        try:
            context = self._context(fields[layout.context] if layout.context else None, place)
            text = _required(fields[layout.question] if layout.question else None, "question", place).strip()
            if self.labels and not layout.labelled:
                raise Flaw(place, "there is no 'answer' field (give an empty one if it has none)")
            stated = row_answers(fields, layout, self.hints, context, place) if self.labels else []
        except Flaw as flaw:
            self.flaws.append(flaw.with_traceback(None))
            self.reading.left_out[key] = flaw.cause
            return
        title = as_text(fields[layout.title], "title", place).strip() if layout.title else ""
        answers = self._located(stated, context, key)
        _check_unicode(key + title + "".join([answer.text for answer in answers]), place)

        identity = ("" if layout.annotator and self.labels and not row.shares_context else given_id, context, text)
        if identity in self.ids and (given_id or self.labels):
            self._merge(self.ids[identity], answers)
            self.reading.merged.append(key)
            return
        if key in self.questions:
            key = self._another_id(key, fields[layout.document] if layout.document else None, number, place)
        if not given_id:
            self.reading.generated_ids += 1
        self.ids[identity] = key
        self.questions[key] = Question(key, text, context, answers, self.titles.setdefault(title, title))
        if not self.labels:
            self.reading.columns.append(_kept_columns(row, layout, context))

    def _context(self, value: Any, place: str) -> str:
        if isinstance(value, str) and (known := self.contexts.get(value)):
            return known
        given = context = _required(value, "context", place)
        while context.rstrip().endswith(NO_ANSWER_MARKERS):
            marker = next(marker for marker in NO_ANSWER_MARKERS if context.rstrip().endswith(marker))
            context = _required(context.rstrip().removesuffix(marker).removesuffix(" "), "context", place)
        return self.contexts.setdefault(given, context)

    def _located(self, stated: list[Stated], context: str, key: str) -> tuple[Answer, ...]:
        answers = []
        for text, offset in stated:
            answer = locate(text, offset, context)
            if offset is not None and answer.start not in (offset, -1):
                self.reading.moved_offsets += 1
            if answer.text != text:
                self.reading.respelled.append(key)
            answers.append(answer)
        return tuple(answers)

    def _merge(self, key: str, answers: tuple[Answer, ...]) -> None:
        """A row for each annotator, or the same row twice, is one question with all the answers."""
        question = self.questions[key]
        new = tuple(answer for answer in answers if answer not in question.answers)
        self.questions[key] = question._replace(answers=question.answers + new)

    def _another_id(self, key: str, document: Any, number: int, place: str) -> str:
        renamed = f"{key}-{document}"
        if document is None or renamed in self.questions:
            self.flaws.append(Flaw(place, "the same id is used twice; each question needs its own"))
            renamed = f"{key}-row-{number}"
        while renamed in self.questions:
            renamed += "+"
        self.reading.renamed.append(renamed)
        return renamed

    def _refuse_if_much_is_wrong(self, rows: int) -> None:
        reading = self.reading
        forgiven = ALWAYS_FORGIVEN if self.questions and all(isinstance(f, _Empty) for f in self.flaws) else 0
        if len(self.flaws) > max(MAX_FLAWED_SHARE * rows, forgiven):
            share = f" ({len(self.flaws):,} of {rows:,} rows are flawed, which is over a tenth)" if rows > 1 else ""
            raise InputError(f"{self.flaws[0]}{share}")
        if not self.questions:
            raise InputError(f"{reading.name}: holds no {'labelled ' if reading.left_out else ''}questions")
        answerable, lost = sum(1 for question in reading.questions if question.answers), reading.lost_answers
        if len(lost) > max(MAX_FLAWED_SHARE * answerable, ALWAYS_FORGIVEN) or 0 < len(lost) == answerable:
            commonest, _ = Counter(self.questions[key].answers[0].text for key in lost).most_common(1)[0]
            raise InputError(
                f"{reading.name}: {len(lost):,} of {answerable:,} answers are not in their context, which is over "
                f"a tenth (ids {some(lost)}). An answer must be copied from its context, or be left empty when "
                f"there is none. If a text such as {commonest[:40]!r} means that there is none, give it to --no-answer"
            )


def _kept_columns(row: Row, layout: Layout, context: str) -> dict[str, Any]:
    """What a prediction's row repeats of the input. It holds no second copy of the context."""
    kept = {name: value for name, value in row.fields.items() if name != layout.id or name != "id"}
    if row.shares_context:
        del kept[str(layout.context)]
    elif kept[str(layout.context)] == context:
        kept[str(layout.context)] = context
    return kept


def _required(value: Any, name: str, place: str) -> str:
    text = as_text(value, name, place)
    if not text or text.isspace():
        raise _Empty(place, f"the {name} is {'missing' if value is None else 'empty'}")
    if len(text) > MAX_CHARACTERS[name]:
        raise InputError(f"{place}: the {name} is over the limit of {MAX_CHARACTERS[name]:,} characters")
    _check_unicode(text, place)
    return text


def _check_unicode(text: str, place: str) -> None:
    try:
        text.encode()
    except UnicodeEncodeError as error:
        raise InputError(f"{place}: holds half of a character ({text[error.start]!a})") from None
