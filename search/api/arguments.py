"""What the verbs have in common: the types of their arguments, and where their data comes from."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from qa_models.data.splits import DataSource

PathLike = str | Path
Overrides = Mapping[str, Any] | Iterable[str] | None


def given_data(
    train: PathLike | None, dev: PathLike | None, test: PathLike | None, dataset: str | None
) -> "DataSource":
    from qa_models.data.splits import DataSource

    paths = [None if path is None else str(path) for path in (train, dev, test)]
    return DataSource(paths[0], paths[1], paths[2], dataset)


def show_progress() -> None:
    from search.cli.console import show_progress

    show_progress()
