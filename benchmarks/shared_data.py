"""The outside data that benchmarks and some tests read: SQuAD, word vectors and recorded curves."""

import os
from pathlib import Path

from qa_models.data.questions import Questions
from qa_models.data.splits import DataSource, load_splits

VARIABLE = "QASEARCH_DATA"
TINY_BERT = "google/bert_uncased_L-2_H-128_A-2"
MINILM = "sentence-transformers/all-MiniLM-L6-v2"
BERT_BASE = "google-bert/bert-base-uncased"
VECTORS = "glove.6B.50d.subset.txt"


def data_path(name: str) -> Path:
    if not os.environ.get(VARIABLE):
        raise SystemExit(f"set {VARIABLE} to the folder that holds squad/, curves/ and the word vectors")
    return Path(os.environ[VARIABLE]).resolve() / name


def squad():
    return load_splits(DataSource(str(data_path("squad/train.json")), str(data_path("squad/dev.json"))), False)


def repeated(questions, count):
    """That many questions: these over again, with each copy of a context made distinct."""
    contexts, items = {}, []
    for n in range(-(-count // len(questions))):
        for q in questions.items[: count - len(items)]:
            items.append(q._replace(id=f"{q.id}-{n}", context=contexts.setdefault((n, q.context), f"{q.context} {n}")))
    return Questions(items)
