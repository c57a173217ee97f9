"""The verbs for one model or one data file. None of them needs Ray."""

from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from qa_models.errors import InputError
from search.api.arguments import Overrides, PathLike, given_data, show_progress

if TYPE_CHECKING:
    from qa_models.prediction.predictor import Prediction


def train(
    recipe: PathLike,
    out: PathLike,
    *,
    train: PathLike | None = None,
    dev: PathLike | None = None,
    test: PathLike | None = None,
    dataset: str | None = None,
    set: Overrides = None,
    device: str | None = None,
    threads: int | None = None,
) -> dict[str, float]:
    """Train one recipe, and return its dev scores."""
    from qa_models.data.splits import load_splits
    from search.space.documents import data_source, open_document, parse_overrides, recipe_from

    show_progress()
    if "://" in str(out):
        raise InputError("--out: a single training writes to a local folder")
    document = open_document(recipe, "recipe")
    settings = recipe_from(document, parse_overrides(set))
    data = data_source(document, given_data(train, dev, test, dataset))
    splits = load_splits(data, need_test=False)
    from qa_models.hardware.devices import use_threads
    from qa_models.training import standalone

    use_threads(threads)
    return standalone.train(settings, splits, Path(out).expanduser(), str(data), device)


def predict(
    model: PathLike,
    file: PathLike | None = None,
    *,
    out: PathLike | None = None,
    question: str | None = None,
    context: str | None = None,
    threshold: float | None = None,
    device: str | None = None,
    precision: str = "fp32",
    trust_code: bool = False,
) -> "list[Prediction]":
    """Answer the questions of a file, or one question, and write them to `out` if it is given."""
    from qa_models.data.formats import record_rows
    from qa_models.data.reading import read_file, read_rows

    if file is not None and question is None and context is None:
        reading = read_file(file, labels=False)
    elif file is None and question is not None and context is not None:
        reading = read_rows(record_rows([{"question": question, "context": context}], "input"), "input", False)
    else:
        raise InputError("give either a FILE, or both --question and --context")
    target = _output(out, file)
    from qa_models.prediction.predictor import load
    from qa_models.prediction.writing import write_predictions

    predictor = load(model, device=device, threshold=threshold, precision=precision, trust_code=trust_code)
    predictions = predictor.predict(reading.questions)
    if target:
        write_predictions(predictions, target)
    return predictions


def evaluate(
    gold: PathLike,
    predictions: PathLike | Mapping[str, Any],
    *,
    no_answer_probs: PathLike | Mapping[str, float] | None = None,
) -> dict[str, float | None]:
    from qa_models.scoring import evaluation

    return evaluation.evaluate(gold, predictions, no_answer_probs)


def check(file: PathLike, *, write: PathLike | None = None) -> dict[str, Any]:
    """What a search would see in a data file. `write` saves it as clean SQuAD 2.0 JSON."""
    from qa_models.data.reading import read_file
    from qa_models.data.summary import summarise

    target, reading = _output(write, file), read_file(file)
    if target:
        reading.questions.write_squad(target)
    return summarise(reading)


def _output(out: PathLike | None, source: PathLike | None) -> Path | None:
    target = None if out is None else Path(out).expanduser()
    if target and target.is_dir():
        raise InputError(f"{out}: is a folder; name a file to write")
    if target and source and target.resolve() == Path(source).expanduser().resolve():
        raise InputError(f"{out}: is the input file, which is never overwritten; choose another name")
    return target
