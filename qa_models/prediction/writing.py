"""Predictions as a file."""

import csv
import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import fields
from pathlib import Path
from typing import Any

from qa_models.files.atomic import atomic, write_json
from qa_models.files.spreadsheets import as_cell
from qa_models.prediction.predictor import Prediction

OWN_COLUMNS = [field.name for field in fields(Prediction)]


def write_predictions(
    predictions: Sequence[Prediction], path: Path, inputs: Sequence[Mapping[str, Any]] | None = None
) -> None:
    """Rows for .jsonl, .csv and .tsv. Otherwise the official format, with its probabilities beside it.

    `inputs` holds the columns of each prediction's input, which a row repeats after its own.
    """
    kind = path.suffix.lower()
    if kind not in (".jsonl", ".csv", ".tsv"):
        write_json(path, {p.id: p.text for p in predictions})
        write_json(path.with_suffix(".na_probs.json"), {p.id: p.no_answer_probability for p in predictions})
        return
    inputs = inputs or [{}] * len(predictions)
    names = _output_names(inputs)
    rows = _rows(predictions, inputs, names)
    encoding = "utf-8" if kind == ".jsonl" else "utf-8-sig"
    with atomic(path) as draft, draft.open("w", encoding=encoding, errors="backslashreplace", newline="") as out:
        if kind == ".jsonl":
            out.writelines(_to_json(row) + "\n" for row in rows)
        else:
            header = [*OWN_COLUMNS, *names.values()]
            writer = csv.writer(out, delimiter="," if kind == ".csv" else "\t")
            writer.writerow(map(as_cell, header))
            writer.writerows([_cell(row.get(name)) for name in header] for row in rows)


def _output_names(inputs: Sequence[Mapping[str, Any]]) -> dict[str, str]:
    """An input column that has the name of one of ours, such as `text`, becomes `input_text`."""
    names = {name: str(name) for columns in inputs for name in columns}
    for name in OWN_COLUMNS:
        if name in names:
            renamed = f"input_{name}"
            while renamed in names:
                renamed = f"input_{renamed}"
            names[name] = renamed
    return names


def _rows(
    predictions: Sequence[Prediction], inputs: Sequence[Mapping[str, Any]], names: Mapping[str, str]
) -> Iterator[dict[str, Any]]:
    for prediction, columns in zip(predictions, inputs, strict=True):
        yield vars(prediction) | {names[name]: _without_nan(value) for name, value in columns.items()}


def _without_nan(value: Any) -> Any:
    return None if isinstance(value, float) and value != value else value


def _to_json(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False, default=lambda o: o.tolist() if hasattr(o, "tolist") else str(o))


def _cell(value: Any) -> Any:
    if hasattr(value, "tolist"):
        value = value.tolist()
    return as_cell(_to_json(value) if isinstance(value, list | dict) else value)
