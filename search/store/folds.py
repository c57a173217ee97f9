"""A search's folds. They are dealt from its training and dev questions, so that test stays out of every choice."""

from qa_models.data.groups import folds, independent_groups
from qa_models.data.questions import Questions
from qa_models.data.splits import Splits
from qa_models.errors import InputError
from search.space.points import Space
from search.strategy.intervals import detectable
from search.strategy.trials import Fold


def deal(train: Questions, dev: Questions, count: int) -> list[Questions]:
    """The same on every machine, so they need not be stored."""
    return [fold.grouped() for fold in folds(Questions([*train, *dev]), count)]


def fold_splits(splits: Splits, fold: Fold) -> Splits:
    """With the fold in place of the dev questions, and the other folds to train on."""
    parts = deal(splits.train, splits.dev, fold.of)
    held_out = parts.pop(fold.number)
    return Splits(Questions([question for part in parts for question in part]).grouped(), held_out, splits.test)


def check_folds(count: int, space: Space, splits: Splits) -> None:
    """Refuse, before anything is trained, folds that cannot be dealt or would not be held out."""
    if type(count) is not int or count < 2:
        raise InputError(f"folds: should be a whole number from 2 up, found {count!r}")
    if any(space.span_model_settings(space.settings(point)) for point in space.samples):
        raise InputError(
            "folds: this space's trials start from a span model that is trained on all the training questions, so no "
            "fold would be new to them; name a published one with --set span_model=NAME, or leave out --folds"
        )
    deal(splits.train, splits.dev, count)


def detectable_by_split(splits: Splits, with_folds: bool) -> dict[str, float]:
    """As the manifest holds it."""
    judging = {"dev": splits.dev, "test": splits.test}
    if with_folds:
        judging["all"] = Questions([*splits.train, *splits.dev, *splits.test])
    return {name: detectable(independent_groups(questions)) for name, questions in judging.items()}
