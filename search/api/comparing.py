"""The verb that sets two searches, models or prediction files against each other."""

import logging
from collections.abc import Callable, Mapping
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Any

from search.api.arguments import ColumnNames, Data, NoAnswerTexts, PathLike, show_progress
from search.store.run_folder import MANIFEST, MODEL, RunFolder

if TYPE_CHECKING:
    from qa_models.data.questions import Questions
    from qa_models.scoring.metrics import GradedAnswer

log = logging.getLogger("qasearch")

PREDICTION_SUFFIXES = (".json", ".jsonl", ".csv", ".tsv", ".gz", ".zip")


def compare(
    gold: Data,
    a: Data | Mapping[str, Any],
    b: Data | Mapping[str, Any],
    *,
    columns: ColumnNames = None,
    no_answer: NoAnswerTexts = None,
    metric: "str | Callable[[GradedAnswer], float]" = "f1",
    device: str | None = None,
    trust_code: bool = False,
) -> dict[str, Any]:
    """Score `a` and `b` on the same labelled questions, and give their paired difference with its 95% interval.

        search.compare("test.json", "runs/mine", "deepset/roberta-base-squad2")["difference"]

    Args:
        gold: Labelled questions: a file, a DataFrame, a `datasets.Dataset` or a list of dicts.
        a, b: Each is a search (a folder or s3://...), a saved model, a published checkpoint, or
            predictions as `evaluate` takes them. A model answers at its own threshold.
        columns: The column names of `gold`, as in {"context": "review", "answer": "span"}.
        no_answer: The text, or texts, that `gold` gives as the answer when there is none.
        metric: "f1", "exact", or a function of a `GradedAnswer` or its import path.
        device: "cpu", "cuda" or "cuda:N". By default a GPU, if there is one.
        trust_code: Allow a model of your own to run the Python file that was saved with it.

    Returns:
        `a`, `b` and `difference` (a minus b), each as {value, low, high} in points; the number of
        `questions` and of independent `groups`; and on how many each is better (`a_better`, `b_better`).

    Raises:
        InputError: An input cannot be read, or a gold question has no prediction.
    """
    from qa_models.data.columns import Hints
    from qa_models.data.reading import read_data
    from qa_models.scoring.evaluation import predicted_texts
    from qa_models.scoring.metrics import Metric, load_metric
    from qa_models.scoring.rules import scoring_rule
    from search.results.comparison import compare_answers

    show_progress()
    measure = load_metric(metric) if isinstance(metric, str) else Metric(getattr(metric, "__name__", "metric"), metric)
    measure.checked()
    reading = read_data(gold, hints=Hints.parse(columns, no_answer))
    for problem in reading.problems():
        log.warning(f"{reading.name}: {problem}")
    # Files go first, so that a faulty one is refused before a model has run.
    from_files = [None if _is_model(side) else predicted_texts(reading, side) for side in (a, b)]
    first, second = (
        texts or _model_answers(reading.questions, str(side), device, trust_code)
        for side, texts in zip((a, b), from_files, strict=True)
    )
    log.info(scoring_rule(reading.questions))
    return asdict(compare_answers(reading.questions, first, second, measure))


def _is_model(side: object) -> bool:
    if not isinstance(side, PathLike):
        return False
    path = Path(side).expanduser()
    return path.is_dir() or not (path.exists() or path.suffix.lower() in PREDICTION_SUFFIXES)


def _model_answers(questions: "Questions", name: str, device: str | None, trust_code: bool) -> list[str]:
    model: PathLike = name
    if "://" in name or (Path(name).expanduser() / MANIFEST).is_file():
        from search.store.study import Study
        from search.store.winner import winner_parts

        folder = RunFolder(name)  # A remote search's model stays on this machine for as long as this does.
        model = winner_parts(Study(folder))[MODEL]
        _warn_if_seen(folder, questions, name)
    from qa_models.prediction.predictor import load

    return [answer.text for answer in load(model, device=device, trust_code=trust_code).predict(questions)]


def _warn_if_seen(folder: RunFolder, questions: "Questions", name: str) -> None:
    for split, use in (("train", "was trained on"), ("dev", "chose its winner by")):
        if not folder.storage.files(f"data/{split}.json"):
            continue
        contexts = folder.questions(split).contexts
        if seen := sum(question.context in contexts for question in questions):
            log.warning(
                f"{name} {use} the passages of {seen:,} of these {len(questions):,} questions, which flatters it"
            )
