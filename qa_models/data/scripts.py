"""What the reader and the scorer need to know of writing systems."""

import re

import regex

# Scripts without spaces between words, and Korean, whose particles are written onto the word.
UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}ー\p{Hangul}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}\p{Tibetan}"

_UNSPACED_CHARACTER = regex.compile(f"[{UNSPACED}]")
_MAYBE_UNSPACED = re.compile("[\u0e00-\u1dff\u2e80-\U0010ffff]")  # their blocks: much quicker to look for
_TOKEN = regex.compile(rf"[{UNSPACED}]|[^\s{UNSPACED}]+")
# Arabic and Hebrew write "and", "in" and "the" onto the next word, so an answer may well begin inside one.
_TWO_OF_A_WORD = regex.compile(rf"(?V1)[[\p{{L}}\p{{M}}]--[{UNSPACED}\p{{Arabic}}\p{{Hebrew}}]]{{2}}|\d\d")


def has_unspaced(text: str) -> bool:
    return bool(not text.isascii() and _MAYBE_UNSPACED.search(text) and _UNSPACED_CHARACTER.search(text))


def count_unspaced(text: str) -> int:
    return len(_UNSPACED_CHARACTER.findall(text)) if has_unspaced(text) else 0


def split_words(text: str) -> list[str]:
    """The words of a text, where each character of an unspaced script is one."""
    return _TOKEN.findall(text) if has_unspaced(text) else text.split()


def count_words(text: str) -> int:
    return len(split_words(text))


def cuts_word(text: str, position: int) -> bool:
    """Whether `position` lies inside a word or a number, in a script that shows where words end."""
    return position > 0 and _TWO_OF_A_WORD.match(text, position - 1) is not None
