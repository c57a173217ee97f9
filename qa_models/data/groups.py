"""The units that are split whole, and cutting questions along them."""

import random
from collections.abc import Sequence

import numpy as np

from qa_models.data.passages import joined, same_passages
from qa_models.data.questions import Questions
from qa_models.errors import InputError

MIN_ARTICLES = 3  # Fewer titles than this name a collection, not its articles.


def passages_of(*sets: Questions) -> list[np.ndarray]:
    """For each set, the number of each question's passage. The numbers hold across the sets."""
    contexts = list(dict.fromkeys(context for questions in sets for context in questions.contexts))
    numbers = dict(zip(contexts, same_passages(contexts).tolist(), strict=True))
    return [np.array([numbers[question.context] for question in questions], int) for questions in sets]


def independent_groups(questions: Questions) -> np.ndarray:
    """For each question, the number (from 0 up) of the unit that it is split, and so resampled, with.

    A unit is an article, with every other that shares a passage with it. A passage without a title is a
    unit of its own, and so is every passage where titles would give fewer than three.
    """
    (passages,) = passages_of(questions)
    articles = _articles(questions, passages)
    return articles if len(np.unique(articles)) >= MIN_ARTICLES else passages


def folds(questions: Questions, count: int, seed: int = 0) -> list[Questions]:
    """`count` sets of about equal size that share no unit, and together hold every question once, in its order."""
    if count < 2:
        raise InputError(f"folds: should be 2 or more, found {count}")
    return split(questions, [1 / count] * count, "the data", seed, "add data, or use fewer folds")


def split(
    questions: Questions,
    shares: Sequence[float],
    name: str,
    seed: int = 0,
    remedy: str = "add data, or give --dev and --test",
) -> list[Questions]:
    """A seeded split that keeps articles whole, or passages where articles are too few or uneven."""
    (passages,) = passages_of(questions)
    for groups, by_title in ((_articles(questions, passages), True), (passages, False)):
        parts = _deal(questions, groups, by_title, shares, seed)
        sizes = np.bincount(parts, minlength=len(shares))
        if all(size >= share * len(questions) / 3 for size, share in zip(sizes, shares, strict=True)):
            break
    if not sizes.all():
        raise InputError(
            f"{name}: has only {len(np.unique(passages))} contexts that do not repeat or overlap each other, "
            f"too few to split in {len(shares)}; {remedy}"
        )
    return [chosen(questions, parts == part) for part in range(len(shares))]


def chosen(questions: Questions, wanted: np.ndarray) -> Questions:
    return Questions([questions[index] for index in np.flatnonzero(wanted).tolist()])


def _articles(questions: Questions, passages: np.ndarray) -> np.ndarray:
    first_passage: dict[str, int] = {}
    links = {
        (first_passage.setdefault(question.title, passage), passage)
        for question, passage in zip(questions, passages.tolist(), strict=True)
        if question.title
    }
    return joined(int(passages.max(initial=-1)) + 1, links)[passages]


def _deal(questions: Questions, groups: np.ndarray, by_title: bool, shares: Sequence[float], seed: int) -> np.ndarray:
    """Each question's part. The groups are shuffled, and each goes to the part that is furthest from its share."""
    _, first_questions, counts = np.unique(groups, return_index=True, return_counts=True)
    firsts, sizes = [questions[index] for index in first_questions.tolist()], counts.tolist()
    # Sorting by name first makes the split the same in whatever order a file lists its articles.
    names = [first.title if by_title and first.title else first.context for first in firsts]
    order = sorted(range(len(names)), key=names.__getitem__)
    random.Random(seed).shuffle(order)
    filled, part_of = [0] * len(shares), np.zeros(len(order), int)
    for dealt, group in enumerate(order):
        part = min(range(len(shares)), key=lambda n: (filled[n] + sizes[group] / 2) / shares[n])
        if len(order) - dealt <= filled.count(0):
            part = filled.index(0)
        part_of[group] = part
        filled[part] += sizes[group]
    return part_of[groups]
