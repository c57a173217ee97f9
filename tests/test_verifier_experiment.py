"""The verifier benchmark lets no question judge a choice that it took part in."""

import numpy as np

from benchmarks import verifier
from qa_models.recipes.validation import make_recipe
from qa_models.scoring.measures import Graded


def half(doubts):
    """A question that is answered rightly, and one that has no answer."""
    answerable = np.array([True, False])
    right = answerable.astype(float)
    return Graded(answerable, np.ones(2, bool), right, right, 1 - right, np.array(doubts))


def test_each_half_is_scored_at_the_others_threshold():
    halves = [half([0.1, 0.2]), half([0.7, 0.8])]  # At its own threshold, each would be perfect.
    tuned, _ = verifier.held_out_f1(lambda number, _: halves[number], [1.0, 1.0])
    assert tuned.tolist() == [1, 0, 0, 1]


def test_each_half_is_scored_at_the_others_weight():
    own_weights = [0.25, 0.75]

    def graded(number, weight):
        return half([0.1, 0.9] if weight == own_weights[number] else [0.9, 0.1])

    tuned, untuned = verifier.held_out_f1(graded, own_weights)
    assert tuned.tolist() == untuned.tolist() == [0, 0, 0, 0]


def test_no_two_designs_are_the_same_recipe():
    recipes = [make_recipe({"model": "transformer"} | design, name) for name, design in verifier.DESIGNS.items()]
    assert len({repr(recipe.settings()) for recipe in recipes}) == len(recipes) > 2
