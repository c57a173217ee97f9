"""The outside data that benchmarks and some tests read: SQuAD, word vectors and recorded curves."""

import os
from pathlib import Path

VARIABLE = "QASEARCH_DATA"
TINY_BERT = "google/bert_uncased_L-2_H-128_A-2"
MINILM = "sentence-transformers/all-MiniLM-L6-v2"


def data_path(name: str) -> Path:
    if not os.environ.get(VARIABLE):
        raise SystemExit(f"set {VARIABLE} to the folder that holds squad/, curves/ and the word vectors")
    return Path(os.environ[VARIABLE]).resolve() / name
