"""The start of a search: checking what it will load, timing it, and saying what the budget buys."""

import math
import random
from collections.abc import Sequence
from statistics import fmean, median

from qa_models.errors import InputError
from qa_models.recipes.validation import PATH_SETTINGS
from search.engine.jobs import Job
from search.space.points import Space
from search.store.run_folder import Manifest, Options
from search.strategy.plan import CONFIRMED, Plan, full_length_plan, make_plan, show_duration
from search.strategy.trials import Trial

TIMED = 2  # recipes that are timed before a budget is planned


def preliminary_jobs(space: Space, options: Options) -> list[Job]:
    # The first trial would find a fault in a lone encoder, but a second one might wait for hours.
    longest_first = sorted(map(space.settings, space.samples), key=lambda settings: -settings["max_length"])
    loads = {tuple(settings.get(key) for key in PATH_SETTINGS): settings for settings in reversed(longest_first)}
    jobs = [Job("check", settings) for settings in loads.values()] if len(loads) > 1 else []
    if options.budget:
        points = [*list(space.starts.values())[:1], *random.Random(0).sample(space.samples, TIMED)]
        jobs += [Job("time", space.settings(point)) for point in points[:TIMED]]
    return jobs


def plan_search(
    space: Space, manifest: Manifest, timings: Sequence[Trial], workers: int, seconds: float
) -> tuple[Plan, float]:
    """The plan, and the measured cost of one full training (0 if there is no budget)."""
    options, costs = manifest.options, [trial.cost + trial.closing for trial in timings]
    if seconds <= min(costs, default=0):
        needed = f"one training takes about {show_duration(min(costs))} here, and " if costs else ""
        raise InputError(
            f"budget: {needed}{show_duration(max(seconds, 0))} of it is left after starting up; "
            "raise --budget, or lower epochs or max_train_questions"
        )
    cost = fmean(costs or [0])
    trials = min(filter(None, [options.trials, len(space.grid or ())]), default=None)
    if space.listed:
        return full_length_plan(trials or 1, options.seeds), cost
    samples, available = map(space.settings, space.samples[:30]), manifest.sizes["train"]
    questions = median(s["epochs"] * min(s.get("max_train_questions", available), available) for s in samples)
    if not cost:
        return make_plan(trials, None, questions, options.seeds), cost
    sequential = seconds / cost
    return make_plan(trials, sequential * (options.workers or workers), questions, options.seeds, sequential), cost


def announce(plan: Plan, trials: float, cost: float, workers: int, seconds: float) -> str:
    lines = []
    if cost:
        trainings = seconds * workers / cost
        closing = plan.finalists * 2 / 3 + CONFIRMED * (plan.seeds - 1)
        trials = min(trials, max(1, math.floor((trainings - closing) / plan.cost_per_trial())))
        lines.append(
            f"One full training takes about {show_duration(cost)}, so the budget is worth {trainings:.1f} of them."
        )
    count = "As many trials as fit" if trials == math.inf else f"{'About ' if cost else ''}{trials:.0f} trials"
    shares = ", ".join(f"{share:.0%}" for share in plan.rungs)
    reruns = f"; the best {CONFIRMED} get {plan.seeds} seeds each" if plan.seeds > 1 else ""
    return " ".join([*lines, f"{count}, {workers} at a time, scored at {shares} of their training{reruns}."])
