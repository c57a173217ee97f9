"""Predictions as a file."""

import csv
import json
from collections.abc import Iterable
from pathlib import Path

from qa_models.files.atomic import atomic, write_json
from qa_models.files.spreadsheets import as_cell
from qa_models.prediction.predictor import Prediction


def write_predictions(predictions: Iterable[Prediction], path: Path) -> None:
    """Rows for .jsonl, .csv and .tsv. Otherwise the official format, with its probabilities beside it."""
    kind = path.suffix.lower()
    if kind not in (".jsonl", ".csv", ".tsv"):
        write_json(path, {p.id: p.text for p in predictions})
        write_json(path.with_suffix(".na_probs.json"), {p.id: p.no_answer_probability for p in predictions})
        return
    encoding = "utf-8" if kind == ".jsonl" else "utf-8-sig"
    with atomic(path) as draft, draft.open("w", encoding=encoding, newline="") as out:
        if kind == ".jsonl":
            out.writelines(json.dumps(vars(p), ensure_ascii=False) + "\n" for p in predictions)
        else:
            writer = csv.writer(out, delimiter="," if kind == ".csv" else "\t")
            writer.writerow(Prediction.__dataclass_fields__)
            writer.writerows(map(as_cell, vars(p).values()) for p in predictions)
