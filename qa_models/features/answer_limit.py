"""Fitting `max_answer_tokens` to the training answers."""

import numpy as np

from qa_models.data.questions import Questions
from qa_models.features.tokens import Tokenizer
from qa_models.features.windows import build_features
from qa_models.recipes.settings import Recipe

SAMPLE = 2000  # questions


def with_answer_limit(recipe: Recipe, train: Questions, tokenizer: Tokenizer) -> Recipe:
    """The recipe with `max_answer_tokens` set: as it is given, or else to the longest training answer.

    An answer more than twice as long as 99 in 100 is passed over, so that one stray label does not lift the limit.
    The sample is fixed, so a recipe gets the same value alone and in a search.
    """
    if recipe.max_answer_tokens is not None:
        return recipe
    windows = build_features(train.sample(SAMPLE), tokenizer, recipe, labels=True).windows
    held = windows[windows["start"] >= 0]
    one_each = held[np.unique(held["question"], return_index=True)[1]]
    lengths = one_each["end"] - one_each["start"] + 1
    limit = recipe.least_answer_limit
    if lengths.size:
        ordinary = lengths[lengths <= 2 * np.quantile(lengths, 0.99, method="higher")]
        limit = max(limit, int(ordinary.max()))
    return recipe.model_copy(update={"max_answer_tokens": limit})
