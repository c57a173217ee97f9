"""The answers that a row states, in any of their usual shapes."""

import ast
import json
import re
from collections.abc import Sequence
from contextlib import suppress
from datetime import date
from functools import lru_cache
from itertools import zip_longest
from typing import Any

from qa_models.data.columns import OFFSET_NAME, Hints, Layout, plain_name
from qa_models.data.locating import text_between
from qa_models.errors import InputError

NO_ANSWER_MARKERS = ("CANNOTANSWER", "ANSWERNOTFOUND")  # QuAC's and SubjQA's, which also end each context

Stated = tuple[str, int | None]  # an answer's text, and its offset as the file gives it

_TRUTH = {"true": True, "yes": True, "1": True, "false": False, "no": False, "0": False, "": None}
_NO_NUMBER = ("", "-", "na", "n/a", "#n/a", "nan", "none", "null")
_SERIALISED = re.compile(
    r"""\[?\s*\{\s*['"]\w+['"]\s*:|(array\()?\[\s*((np\.\w+\()?['"].*['"]\)?|[\d\s,]*)\s*\](,\s*dtype.*|\))?$""",
    re.DOTALL,
)
_PLAIN_TEXTS = re.compile(r"\[(?:'[^'\\]*'[,\s]*)*\]")
_PLAIN_NUMBERS = re.compile(r"\[\s*(?:\d{1,18}\b[,\s]*)*\]")
_PRINTED_TOKEN = re.compile(r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*"|,\s*dtype=[^)]*|[\w.+-]+|\S""", re.DOTALL)
_WHOLE_NUMBER = re.compile(r"(-?\d{1,3}(?:[,.\s']\d{3})+|-?\d{1,18})(?:[.,]0{1,2})?")


class Flaw(InputError):
    """A fault of one row. A few such rows are left out and listed; many make the file wrong."""

    def __init__(self, place: str, cause: str) -> None:
        super().__init__(f"{place}: {cause}")
        self.cause = cause


def as_text(value: Any, name: str, place: str) -> str:
    """Spreadsheets and data frames turn the answer 1962 into 1962.0, and an empty cell into NaN."""
    if isinstance(value, str):
        return value
    if hasattr(value, "tolist"):
        return as_text(value.tolist(), name, place)
    if value is None or value != value:
        return ""
    if isinstance(value, int | float | date) and not isinstance(value, bool):
        return str(value).removesuffix(".0")
    raise InputError(f"{place}: the {name} should be text, found {str(value)[:40]!r}")


def row_answers(fields: dict[str, Any], layout: Layout, hints: Hints, context: str, place: str) -> list[Stated]:
    """All the answers of a row; none if it is unanswerable."""
    stated: list[Stated] = []
    if layout.detected_answers:
        stated = stated_answers(fields[layout.detected_answers], None, context, place)
    for column in layout.answers:
        found = stated_answers(fields[column.text], fields[column.start] if column.start else None, context, place)
        if stated:
            known = {text.lower() for text, _ in stated}
            found = [answer for answer in found if answer[0].lower() not in known]
        stated += found
    answers = [(text, at) for text, at in stated if text not in NO_ANSWER_MARKERS]
    if hints.no_answer:
        answers = [(text, at) for text, at in answers if text.casefold() not in hints.no_answer]
    category = plain_name(str(fields[layout.category] or "")) if layout.category else ""
    if category == "not_given" or (stated and not answers):
        return []
    if category in ("yes", "no") and not answers:
        raise Flaw(place, f"the answer is '{category}', which is not a part of the context")
    impossible = _truth(fields[layout.is_impossible], place) if layout.is_impossible else None
    if impossible is not None and impossible == bool(answers):
        contradiction = "true, but it has an answer" if impossible else "false, but it has no answer"
        raise Flaw(place, f"is_impossible is {contradiction}")
    return answers


def _truth(value: Any, place: str) -> bool | None:
    if value is True or value is False:
        return value
    word = str(value).strip().lower().removesuffix(".0") if value is not None and value == value else ""
    if word not in _TRUTH:
        raise InputError(f"{place}: is_impossible should be true or false, found {word[:40]!r}")
    return _TRUTH[word]


def stated_answers(value: Any, start: Any, context: str, place: str) -> list[Stated]:
    """The answers in one field, without stray spaces. `start` is the field of their offsets."""
    if isinstance(value, str):
        if _SERIALISED.match(value) and (value == "[]" or value not in context):
            return stated_answers(_parse_cell(value, place), start, context, place)
    elif isinstance(value, dict):
        return _object_answers(value, start, context, place)
    elif isinstance(value, list | tuple):
        starts = _offsets(start, place)
        if len(value) == 1:
            return stated_answers(value[0], starts[0] if starts else None, context, place)
        pairs = zip_longest(value, starts[: len(value)])
        return [answer for text, at in pairs for answer in stated_answers(text, at, context, place)]
    elif hasattr(value, "tolist"):
        return stated_answers(value.tolist(), start, context, place)
    text = as_text(value, "answer", place)
    trimmed = text.strip()
    if not trimmed:
        return []
    offset = start if type(start) is int else as_offset(start, place)
    return [(trimmed, None if offset is None else offset + text.index(trimmed))]


def _object_answers(answer: dict[str, Any], start: Any, context: str, place: str) -> list[Stated]:
    text_field, start_field, end_field = _object_fields(tuple(answer))
    if answer.get("answer_category") == "NOT_GIVEN":
        return [(NO_ANSWER_MARKERS[0], None)]
    start = answer[start_field] if start_field else start
    if text_field:
        return stated_answers(answer[text_field], start, context, place)
    if start_field and end_field:  # Label Studio can leave a span's text out.
        first, stop = as_offset(start, place), as_offset(answer[end_field], place)
        if first is not None and stop is not None and 0 <= first < min(stop, len(context)):
            return stated_answers(*text_between(first, stop, context), context, place)
    raise InputError(f"{place}: an answer has no 'text', only {', '.join(map(str, answer)) or 'nothing'}")


@lru_cache(maxsize=256)
def _object_fields(names: Sequence[str]) -> tuple[str | None, str | None, str | None]:
    """Which fields of an answer object hold its text, its start and its end."""
    spelled = {plain_name(name): name for name in names}
    like_offsets = [name for name in spelled if OFFSET_NAME.search(name) and not re.search("token|end", name)]
    texts = ("text", "answer_text", "span_text", "answer")
    text, start, end = (
        next((spelled[name] for name in wanted if name in spelled), None)
        for wanted in (texts, ("answer_start", "start", "char_spans", *like_offsets), ("end",))
    )
    return text, start, end


def _parse_cell(cell: str, place: str) -> Any:
    """A list or an object that was written into one cell: as JSON, or as Python or numpy prints it."""
    if _PLAIN_TEXTS.fullmatch(cell):  # These two usual shapes need no parser, which takes ten times as long.
        return cell.split("'")[1::2]
    if _PLAIN_NUMBERS.fullmatch(cell):
        return list(map(int, cell[1:-1].replace(",", " ").split()))
    with suppress(ValueError, RecursionError):
        return json.loads(cell)
    tokens: list[str] = []
    for token in _PRINTED_TOKEN.findall(cell):
        if token == "array" or token.startswith("np.") or (token.startswith(",") and "dtype=" in token):
            continue
        # numpy prints no commas, and Python would glue ['a' 'b'] into one text.
        if tokens and tokens[-1] not in "[({,:" and token not in "])},:":
            tokens.append(",")
        tokens.append("None" if token == "nan" else token)
    try:
        return ast.literal_eval("".join(tokens))
    except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
        raise Flaw(place, f"cannot read the list in {cell[:60]!r}") from None


def _offsets(value: Any, place: str) -> Sequence[Any]:
    """One entry for each answer."""
    if isinstance(value, str) and value.lstrip().startswith(("[", "(", "array(")):
        value = _parse_cell(value, place)
    elif hasattr(value, "tolist"):
        value = value.tolist()
    return value if isinstance(value, list | tuple) else [value]


def as_offset(value: Any, place: str) -> int | None:
    """A number however it is typed, or the first of a range or a list of ranges."""
    if value is None or type(value) is int:
        return value
    if isinstance(value, str) and value.isdecimal() and len(value) < 19:
        return int(value)
    entries = _offsets(value, place)
    if not entries or entries[0] is not value:
        return as_offset(entries[0], place) if entries else None
    if isinstance(value, dict):
        return as_offset(value.get("start"), place)
    text = as_text(value, "answer_start", place).strip()
    if re.fullmatch(r"\d\.?\d*[eE]\+?0?\d", text):  # a cell that is formatted as scientific
        return round(float(text))
    number = _WHOLE_NUMBER.fullmatch(text) or re.fullmatch(r"(\d{1,18})[:-]\d+", text)
    if not number and text.lower() not in _NO_NUMBER:
        raise Flaw(place, f"answer_start should be a whole number, found {text[:40]!r}")
    return int(re.sub(r"[^-\d]", "", number[1])) if number else None
