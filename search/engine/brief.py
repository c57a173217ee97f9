"""What the coordinator needs to know of a search's definition, as plain data."""

from dataclasses import dataclass, field
from statistics import median

from qa_models.recipes.validation import PATH_SETTINGS
from search.space.points import Space
from search.store.manifest import Fit, Manifest
from search.strategy.trials import Settings

MAX_TIMED = 6  # recipes that are tried, in turn, until two of them have been timed


@dataclass(frozen=True)
class Brief:
    questions: float  # that a typical training sees
    trials: int | None = None  # the most that may be started
    budget: float | None = None  # seconds
    seeds: int | None = None
    expected_workers: int | None = None  # which a cluster may not have at first
    train_all: bool = False  # whether every trial is trained to its end
    test_to_dev: float = 1.0  # the test questions, over the dev questions that a finalist is scored on
    to_check: list[Settings] = field(default_factory=list)  # recipes that between them load all that the space can
    to_time: list[Settings] = field(default_factory=list)
    # For a space that was written to fit its budget:
    known_cost: float | None = None  # seconds for one full training, so nothing is timed and no budget is refused
    sure_trials: int = 0  # the first ones, which start whatever the scheduler would say

    def checked_like(self, settings: Settings) -> Settings | None:
        """The recipe that was checked on behalf of this one."""
        return next((checked for checked in self.to_check if _loads(checked) == _loads(settings)), None)


def make_brief(manifest: Manifest, space: Space) -> Brief:
    options, sizes = manifest.options, manifest.sizes
    samples = [space.settings(point) for point in space.samples]
    longest_last = sorted(samples, key=lambda settings: settings["max_length"])
    first = [space.settings(point) for point in list(space.starts.values())[:1]]
    fit = manifest.fit or Fit()
    return Brief(
        questions=median(s["epochs"] * _at_most(sizes["train"], s.get("max_train_questions")) for s in samples[:30]),
        trials=space.most_trials(options.trials),
        budget=options.budget,
        seeds=options.seeds,
        expected_workers=options.workers,
        train_all=space.listed,
        test_to_dev=sizes["test"] / _at_most(sizes["dev"], samples[0].get("max_dev_questions")),
        to_check=list({_loads(settings): settings for settings in longest_last}.values()),
        # The samples take the ends of each range in turn, so a run of them holds gentle recipes as well as bold ones.
        to_time=[*first, *samples][:MAX_TIMED],
        known_cost=fit.cost,
        sure_trials=fit.sure_trials,
    )


def _at_most(available: int, wanted: int | None) -> int:
    return min(available, wanted or available)


def _loads(settings: Settings) -> tuple[object, ...]:
    """The settings that decide what a recipe loads, and whether that can serve it."""
    return tuple(settings.get(key) for key in (*PATH_SETTINGS, "verifier"))
