"""A pretrained encoder's tokenizer, run once on each context instead of once for each question."""

from collections.abc import Iterator, Sequence
from functools import lru_cache
from itertools import chain
from pathlib import Path

import numpy as np
import tokenizers

from qa_models.errors import InputError
from qa_models.features.tokens import Tokens, flat
from qa_models.files.cache import digest
from qa_models.files.hub import from_pretrained

_CHUNK_CHARACTERS = 2_000_000  # bounds the memory that encodings hold


class Subwords:
    question_in_window = True

    def __init__(self, source: str) -> None:
        self.pretrained = from_pretrained("AutoTokenizer", source)
        if not hasattr(self.pretrained, "backend_tokenizer"):
            raise InputError(f"encoder: the tokenizer of '{source}' gives no character offsets")
        self.backend = tokenizers.Tokenizer.from_str(self.pretrained.backend_tokenizer.to_str())
        self.backend.no_padding()
        self.backend.no_truncation()
        self.backend.encode_special_tokens = True  # "[SEP]" in a user's text is only text.
        self.fingerprint = digest(self.backend.to_str())
        self.pad: int = self.pretrained.pad_token_id or 0

        # Learn from one pair where this tokenizer puts its special tokens.
        pair = self.backend.encode("a", "b")
        first, second = ([n for n, part in enumerate(pair.sequence_ids) if part == side] for side in (0, 1))
        self.prefix: list[int] = pair.ids[: first[0]] or [self.pad]  # Position 0 stands for no answer.
        self.middle: list[int] = pair.ids[first[-1] + 1 : second[0]]
        self.suffix: list[int] = pair.ids[second[-1] + 1 :]
        self.context_type: int = pair.type_ids[second[0]]
        self.reserved = len(self.prefix) + len(self.middle) + len(self.suffix)

    def encode(self, contexts: Sequence[str], questions: Sequence[str]) -> Tokens:
        ids, counts, spans = [], [], []
        for texts, encode in (
            (contexts, self.backend.encode_batch),
            (questions, self.backend.encode_batch_fast),
        ):
            for chunk in _chunks(texts):
                encodings = encode(chunk, add_special_tokens=False)
                ids.append(flat(encoding.ids for encoding in encodings))
                counts.append(list(map(len, encodings)))
                if texts is contexts:
                    spans.append(flat(chain.from_iterable(encoding.offsets for encoding in encodings)))
        return Tokens(np.concatenate(ids), flat(counts), np.concatenate(spans).reshape(-1, 2))

    def save(self, folder: Path) -> None:
        self.pretrained.save_pretrained(folder)


def _chunks(texts: Sequence[str]) -> Iterator[list[str]]:
    chunk, size = [], 0
    for text in texts:
        chunk.append(text)
        size += len(text)
        if size > _CHUNK_CHARACTERS:
            yield chunk
            chunk, size = [], 0
    yield chunk


def load_subwords(source: str) -> Subwords:
    """Kept between trials, and read again if a local folder has been rewritten."""
    return _load(source, Path(source).stat().st_mtime_ns if Path(source).exists() else 0)


@lru_cache(maxsize=4)
def _load(source: str, modified: int) -> Subwords:
    return Subwords(source)
