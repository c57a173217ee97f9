"""Where an answer's text really stands in its context."""

import unicodedata
from array import array
from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Sequence
from functools import lru_cache
from itertools import accumulate

from qa_models.data.questions import Answer
from qa_models.data.scripts import cuts_word

NEAR = 2  # An offset this close to an occurrence vouches for it, even inside a word.
LONG = 20  # An answer of this many characters is not there by chance, even if it cuts a word.

Span = tuple[int, int]


class _Folding(dict[int, str]):
    """For `str.translate`: each character without its case, with accents coded one way, and spaces as nothing."""

    def __missing__(self, code: int) -> str:
        self[code] = "".join(unicodedata.normalize("NFKD", chr(code).casefold()).split())
        return self[code]


_FOLDING = _Folding({ord(fancy): plain for fancy, plain in zip("‘’“”–—", "''\"\"--", strict=True)})


def locate(text: str, stated: int | None, context: str) -> Answer:
    """The occurrence of `text` that the offset `stated` means, as the context spells it.

    Without a right offset it is the nearest one that is whole words: "no" is not in "north". One that is
    spelled the same is preferred to one that differs in case, spacing or quotation marks.
    """
    if stated is not None and stated >= 0:
        for start in _readings_of(stated, context):
            there = context[start : start + len(text)]
            if there == text or (there.lower() == text.lower() and _is_whole(context, start, start + len(text))):
                return Answer(there, start)
    near = max(stated or 0, 0)
    for occurrences in (_exact_spans, _folded_spans):
        fitting = []
        for start, end in occurrences(text, context):
            if _is_whole(context, start, end) or (near and abs(start - near) <= NEAR):
                fitting.append((abs(start - near), start, end))
                if start >= near:
                    break
        if fitting:
            _, start, end = min(fitting)
            return Answer(context[start:end], start)
    if len(text) >= LONG and (span := next(_folded_spans(text, context), None)):
        return Answer(context[span[0] : span[1]], span[0])
    return Answer(text, -1)


def text_between(start: int, end: int, context: str) -> Answer:
    """The text of a span that has none. Browsers count in UTF-16, which shows when the span cuts a word."""
    recounted = _from_utf16(start, context), _from_utf16(end, context)
    if _edges_on_words(context, *recounted) > _edges_on_words(context, start, end):
        start, end = recounted
    return Answer(context[start:end], start)


def _edges_on_words(context: str, start: int, end: int) -> int:
    text = context[start:end]
    signs = [not cuts_word(context, start), not cuts_word(context, end), text == text.strip(), end <= len(context)]
    return signs.count(True)


def _from_utf16(offset: int, context: str) -> int:
    return len(context[:offset].encode("utf-16-le")[: 2 * offset].decode("utf-16-le", "ignore"))


def _is_whole(context: str, start: int, end: int) -> bool:
    return not (cuts_word(context, start) or cuts_word(context, end))


def _exact_spans(text: str, context: str) -> Iterator[Span]:
    start = context.find(text)
    while start >= 0:
        yield start, start + len(text)
        start = context.find(text, start + 1)


@lru_cache(maxsize=256)
def _folded(context: str) -> tuple[str, Sequence[int]]:
    """A context folded, and where each of its characters begins in that. Its other questions will ask again."""
    pieces = list(map(_FOLDING.__getitem__, map(ord, context)))
    return "".join(pieces), array("i", accumulate(map(len, pieces), initial=0))


def _folded_spans(text: str, context: str) -> Iterator[Span]:
    wanted = text.translate(_FOLDING)
    if not wanted:
        return
    folded, begins = _folded(context)
    for first, stop in _exact_spans(wanted, folded):
        start, end = bisect_right(begins, first) - 1, bisect_left(begins, stop)
        if begins[start] == first and begins[end] == stop:
            yield start, end


def _readings_of(offset: int, context: str) -> Iterator[int]:
    """The offset as it is, as one counted in UTF-16, and as one counted without carriage returns."""
    yield offset
    yield _from_utf16(offset, context)
    at = context.find("\r")
    while 0 <= at <= offset:
        offset += 1
        at = context.find("\r", at + 1)
    yield offset
