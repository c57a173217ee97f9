"""Which windows an epoch trains on."""

import numpy as np

from qa_models.features.batches import training_batches
from qa_models.features.windows import Features
from qa_models.recipes.settings import Recipe


class Epochs:
    """Each epoch has every window that holds an answer, one window of each question that has none, and the share
    `empty_windows` of the rest. All epochs are equally long, and each depends only on the seed and its number.
    """

    def __init__(self, features: Features, recipe: Recipe) -> None:
        self._windows, self._lengths, self._recipe = features.windows, features.lengths, recipe
        self._holds_answer = self._windows["start"] >= 0
        unanswerable = np.unique(self._windows["question"][~self._windows["answerable"]])
        needed = int(np.count_nonzero(self._holds_answer)) + len(unanswerable)
        self.size = needed + round(recipe.empty_windows * (len(self._windows) - needed))
        self._latest: dict[int, list[np.ndarray]] = {}
        self.tokens = int(self._lengths[self.rows(0)].sum())  # in the first epoch, and about as many in any

    def batches(self, epoch: int) -> list[np.ndarray]:
        """The windows of each of its batches."""
        if epoch not in self._latest:
            rows, recipe = self.rows(epoch), self._recipe
            batches = training_batches(self._lengths[rows], recipe.batch_size, recipe.seed, epoch)
            self._latest = {epoch: [rows[batch] for batch in batches]}
        return self._latest[epoch]

    def rows(self, epoch: int) -> np.ndarray:
        """Its windows, in their own order."""
        if self.size == len(self._windows):
            return np.arange(self.size)
        rng = np.random.default_rng([self._recipe.seed, epoch, 2])
        kept = self._holds_answer.copy()
        unanswerable = rng.permutation(np.flatnonzero(~self._windows["answerable"]))
        kept[unanswerable[np.unique(self._windows["question"][unanswerable], return_index=True)[1]]] = True
        kept[rng.choice(np.flatnonzero(~kept), self.size - np.count_nonzero(kept), replace=False)] = True
        return np.flatnonzero(kept)
