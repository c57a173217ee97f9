"""What the verbs have in common: the types of their arguments, and where their data comes from."""

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from qa_models.data.splits import DataSource

PathLike = str | Path
Overrides = Mapping[str, Any] | Iterable[str] | None
# Questions: a file or a folder, a pandas DataFrame, a datasets.Dataset or a list of dicts.
Data = PathLike | Iterable[Any]
# Which columns to read: "context=review,answer=span", or the same as a mapping.
ColumnNames = str | Sequence[str] | Mapping[str, str | Sequence[str]] | None
# The text, or texts, that stand for "no answer" in the data.
NoAnswerTexts = str | Sequence[str] | None


def given_data(
    train: Data | None,
    dev: Data | None,
    test: Data | None,
    dataset: Data | None,
    columns: ColumnNames = None,
    no_answer: NoAnswerTexts = None,
) -> "DataSource":
    from qa_models.data.columns import Hints
    from qa_models.data.splits import DataSource

    hints = Hints.parse(columns, no_answer)
    if dataset is not None and not isinstance(dataset, PathLike) and train is None:
        return DataSource(dataset, dev, test, hints=hints)  # one that is already loaded
    return DataSource(train, dev, test, None if dataset is None else str(dataset), hints)


def show_progress() -> None:
    from search.cli.console import show_progress

    show_progress()
