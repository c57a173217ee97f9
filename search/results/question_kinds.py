"""Sorting questions by what they ask for, from their question words."""

import re
from collections.abc import Sequence

OTHER = "Other"
COVERED = 0.6  # the share of questions that one language's words must sort, for the kinds to mean anything
SAMPLE = 300  # questions, to choose the language by

# A question takes the kind whose pattern comes first in it; at the same place, the kind that is listed first.
_KINDS = ("When", "How many", "Why", "Where", "Who", "How", "What or which", "Yes or no")
_SPACED = {
    "English": (
        r"when|(?:what|which) (?:year|date|day|month|time|century|decade)",
        r"how (?:many|much|long|old|far|often)|what percent\w*",
        r"why",
        r"where",
        r"who|whom|whose",
        r"how",
        r"what|which",
        r"^(?:do|does|did|is|are|was|were|can|could|will|would|may|has|have|should)",
    ),
    "German": (
        r"wann|welche\w? (?:jahr|tag|monat|jahrhundert)",
        r"wie ?viel\w*|wie (?:lange?|alt|weit|oft|hoch)",
        r"warum|weshalb|wieso",
        r"wo|woher|wohin",
        r"wer|wen|wem|wessen",
        r"wie",
        r"was|welche\w?|wo(?:mit|für|von|durch|zu|bei|nach|r(?:in|auf|aus|an|über))",
    ),
    "Spanish": (
        r"cuándo|qué (?:año|fecha|día|mes|siglo|década)",
        r"cuánt[oa]s?|qué porcentaje",
        r"por qué",
        r"a?dónde",
        r"quién(?:es)?",
        r"cómo",
        r"qué|cuál(?:es)?",
    ),
    "French": (
        r"quand|quel(?:le)? (?:année|date|jour|mois|siècle)",
        r"combien|quel pourcentage",
        r"pourquoi",
        r"où",
        r"qui",
        r"comment",
        r"quel(?:le)?s?|quoi|qu['’]est|^que?",
    ),
}
_CHINESE = (
    r"[什甚][么麼]时[候间]|[什甚]麼時[候間]|何[时時]|哪一?[年天]",
    r"多[少久长長大远遠]|[几幾]",
    r"[为為][什甚][么麼]|[为為]何",
    r"哪[里裡儿兒]|何[处處地]|[什甚][么麼]地方",
    r"[谁誰]",
    r"如何|怎[么麼样樣]",
    r"[什甚][么麼]|哪",
)
_LANGUAGES = [*([rf"\b(?:{words})\b" for words in patterns] for patterns in _SPACED.values()), _CHINESE]
LANGUAGE_NAMES = f"{', '.join(_SPACED)} or Chinese"


def question_kinds(texts: Sequence[str]) -> list[str] | None:
    """The kind of each question, or None if they are not mostly in one of the known languages."""
    languages = [re.compile("|".join(f"({words})" for words in language), re.IGNORECASE) for language in _LANGUAGES]
    sample = texts[:: 1 + len(texts) // SAMPLE]
    pattern = max(languages, key=lambda language: len(list(filter(language.search, sample))))
    kinds = [
        _KINDS[found.lastindex - 1] if found and found.lastindex else OTHER for found in map(pattern.search, texts)
    ]
    return kinds if kinds.count(OTHER) <= (1 - COVERED) * len(kinds) else None
