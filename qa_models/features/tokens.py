"""What every tokenizer gives to the windows."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from itertools import chain
from pathlib import Path
from typing import Protocol

import numpy as np


@dataclass
class Tokens:
    """The tokens of the contexts and then of the questions, end to end."""

    ids: np.ndarray
    counts: np.ndarray  # tokens in each text
    spans: np.ndarray  # [context tokens, 2]: the characters of its context that each token covers
    tables: dict[str, np.ndarray] = field(default_factory=dict)  # anything more that is known by id


class Tokenizer(Protocol):
    fingerprint: str
    reserved: int  # places in a window that hold neither question nor context
    question_in_window: bool

    def encode(self, contexts: Sequence[str], questions: Sequence[str]) -> Tokens: ...

    def save(self, folder: Path) -> None: ...


def flat(lists: Iterable[Iterable[int]]) -> np.ndarray:
    return np.fromiter(chain.from_iterable(lists), np.int32)
