"""An answer field in any of its usual shapes, and where its text really stands in the context."""

import ast
import json
import re
import unicodedata
from itertools import zip_longest
from typing import Any

from qa_models.data.formats import fields
from qa_models.errors import InputError

_WORD = re.compile(r"\w\w")
_SERIALISED = re.compile(r"""\[?\s*\{\s*['"]\w+['"]\s*:|\[\s*(['"].*['"])?\s*\]$""", re.DOTALL)


def as_text(value: Any, name: str, place: str) -> str:
    """Spreadsheets and data frames turn the answer 1962 into 1962.0, and an empty cell into NaN."""
    if isinstance(value, str):
        return value
    if value is None or value != value:
        return ""
    if isinstance(value, int | float) and not isinstance(value, bool):
        return str(value).removesuffix(".0")
    raise InputError(f"{place}: the {name} should be text, found {str(value)[:40]!r}")


def stated_answers(value: Any, start: Any, context: str, place: str) -> list[tuple[str, int | None]]:
    """Each answer's text without stray spaces, and its offset as the file states it."""
    if isinstance(value, str) and _SERIALISED.match(value) and value not in context:
        value, start = _parse_cell(value, place), _parse_cell(start, place)
    if isinstance(value, dict):
        named = fields(value, place)
        if "text" not in named:
            raise InputError(f"{place}: an answer has no 'text'")
        return stated_answers(named["text"], named.get("answer_start", named.get("start")), context, place)
    if isinstance(value, list):
        pairs = zip_longest(value, (start if isinstance(start, list) else [start])[: len(value)])
        return [answer for pair in pairs for answer in stated_answers(*pair, context, place)]
    text = as_text(value, "answer", place)
    if not text.strip():
        return []
    offset = _offset(start, place)
    return [(text.strip(), None if offset is None else offset + len(text) - len(text.lstrip()))]


def _parse_cell(cell: Any, place: str) -> Any:
    """A list or an object that was written into one cell, as JSON or as pandas prints it."""
    if not isinstance(cell, str) or not cell.strip():
        return cell
    literal = re.sub(r"array\((\[.*?\])(,\s*dtype=\w+)?\)", r"\1", cell, flags=re.DOTALL)
    for parse in (json.loads, ast.literal_eval):
        try:
            return parse(literal)
        except (ValueError, SyntaxError):
            continue
    raise InputError(f"{place}: cannot read the answers in {cell[:60]!r}")


def _offset(value: Any, place: str) -> int | None:
    if type(value) is int:
        return value
    if isinstance(value, list):
        return _offset(value[0], place) if value else None
    text = as_text(value, "answer_start", place).strip()
    number = re.fullmatch(r"(-?\d{1,3}(?:[,.\s']\d{3})+|-?\d+)(?:[.,]0{1,2})?", text)
    if text and not number:
        raise InputError(f"{place}: answer_start should be a whole number, found {text[:40]!r}")
    return int(re.sub(r"[^-\d]", "", number[1])) if number else None


def as_in_context(text: str, context: str) -> str:
    """`text` as the context spells it, if they differ only in the kind of space or in how accents are coded."""
    if text not in context:
        for form in ("NFC", "NFD"):
            words = unicodedata.normalize(form, text).split()
            if found := re.search(r"\s+".join(map(re.escape, words)), context):
                return found[0]
    return text


def locate(text: str, stated: int | None, context: str) -> int:
    """The offset of `text` in `context` that `stated` means, or -1 if the text is not there."""
    near = max(stated or 0, 0)
    if stated is not None:
        if context.startswith(text, near):
            return near
        for offset in (_from_utf16(near, context), _from_without_cr(near, context)):
            if context.startswith(text, offset):
                return offset
    found, at = [], context.find(text)
    while at >= 0:
        inside_word = bool(at and _WORD.match(context, at - 1) or _WORD.match(context, at + len(text) - 1))
        found.append((inside_word, abs(at - near), at))
        if at >= near and not inside_word:
            break
        at = context.find(text, at + 1)
    return min(found)[2] if found else -1


def _from_utf16(offset: int, context: str) -> int:
    return len(context[:offset].encode("utf-16-le")[: 2 * offset].decode("utf-16-le", "ignore"))


def _from_without_cr(offset: int, context: str) -> int:
    at = context.find("\r")
    while 0 <= at <= offset:
        offset += 1
        at = context.find("\r", at + 1)
    return offset
