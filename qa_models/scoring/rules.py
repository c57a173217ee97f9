"""How an answer is cut into the tokens that are compared, which depends on its language.

Each question's own text picks its rule. So a question earns the same in every sample and split that holds
it, and nothing has to be stored or asked.
"""

import re
import string
import unicodedata
from collections import Counter
from collections.abc import Callable
from functools import lru_cache
from typing import NamedTuple
from weakref import WeakKeyDictionary

import regex

from qa_models.data.questions import Questions
from qa_models.data.scripts import count_unspaced, split_words

JUDGED_CHARACTERS = 1000  # to tell a context's language; from its middle, since a paper begins with names
# The share of the words below that shows a context to be English: alone, and beside an English question.
ENGLISH_SHARE, ENGLISH_SHARE_IF_ASKED_IN_ENGLISH = 0.1, 0.03
MENTIONED_SHARE = 0.05  # of the questions, for a second rule to be named

_ASCII_PUNCTUATION = str.maketrans("", "", string.punctuation)
_PUNCTUATION = regex.compile(r"\p{P}+")
_ARTICLES = re.compile(r"\b(?:a|an|the)\b")
_ENGLISH_WORD = re.compile(
    r"\b(?:the|of|and|to|that|with|for|from|by|its?|which|were|are|his|they|their|has|have|had|this|at|or|not|be|been"
    r"|your?|our|can|may)\b"
)
# With a capital only at the start: "Wer spielt Doctor Who?" is not English.
_QUESTION_WORDS = "what|which|whom?|whose|when|where|why|how|did|does|the"
_ENGLISH_QUESTION = re.compile(rf"^(?i:{_QUESTION_WORDS})\b| (?:{_QUESTION_WORDS})\b")


class Rule(NamedTuple):
    description: str
    tokens: Callable[[str], tuple[str, ...]]


@lru_cache(maxsize=1 << 16)
def _official_tokens(text: str) -> tuple[str, ...]:
    return tuple(_ARTICLES.sub(" ", text.lower().translate(_ASCII_PUNCTUATION)).split())


@lru_cache(maxsize=1 << 16)
def _any_language_tokens(text: str) -> tuple[str, ...]:
    plain = unicodedata.normalize("NFC", text).lower().translate(_ASCII_PUNCTUATION)
    return tuple(split_words(_PUNCTUATION.sub("", plain)))


OFFICIAL = Rule("by word, as the official SQuAD script does", _official_tokens)
BY_WORD = Rule("by word, ignoring case and all punctuation", _any_language_tokens)
BY_CHARACTER = Rule("by character, ignoring case and all punctuation", _any_language_tokens)

_chosen: WeakKeyDictionary[Questions, list[Rule]] = WeakKeyDictionary()


def rules_for(questions: Questions) -> list[Rule]:
    """Each question's rule."""
    if questions not in _chosen:
        judged: dict[tuple[str, bool], Rule] = {}
        rules = []
        for question in questions:
            key = question.context, _ENGLISH_QUESTION.search(question.text) is not None
            if key not in judged:
                judged[key] = _rule(*key)
            rules.append(judged[key])
        _chosen[questions] = rules
    return _chosen[questions]


def _rule(context: str, asked_in_english: bool) -> Rule:
    if asked_in_english and context.isascii():
        return OFFICIAL
    first = max(len(context) - JUDGED_CHARACTERS, 0) // 2
    middle = context[first : first + JUDGED_CHARACTERS]
    words, unspaced = len(middle.split()), count_unspaced(middle)
    english_share = len(_ENGLISH_WORD.findall(middle.lower())) / max(words + unspaced, 1)
    if english_share >= (ENGLISH_SHARE_IF_ASKED_IN_ENGLISH if asked_in_english else ENGLISH_SHARE):
        return OFFICIAL
    return BY_CHARACTER if unspaced > words / 2 else BY_WORD


def scoring_rule(questions: Questions) -> str:
    """A sentence that says how answers to these questions are scored."""
    (main, _), *others = Counter(rules_for(questions)).most_common() or [(OFFICIAL, 0)]
    exceptions = [
        f"; for {count / len(questions):.0%} of the questions, {rule.description}"
        for rule, count in others
        if count >= MENTIONED_SHARE * len(questions)
    ]
    return f"Answers are compared {main.description}{''.join(exceptions)}."
