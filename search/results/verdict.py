"""Who won, by how much, and how sure that is. The test questions are used only here, after the pick."""

import math
from collections.abc import Sequence
from statistics import fmean, variance
from typing import Any

import numpy as np

from qa_models.scoring.measures import grade_candidates
from search.space.points import Space
from search.store.run_folder import VERDICT, trial_path
from search.store.study import Study
from search.strategy.plan import CONFIRMED
from search.strategy.ranking import seed_scores, standings
from search.strategy.trials import Trial

RESAMPLES = 2000


def compared(trials: Sequence[Trial]) -> list[Trial]:
    """The winner, the runner-up, and the first starting recipe that was trained to its end."""
    finalists = [trial for trial in standings(trials) if trial.state == "completed"]
    start = _start(finalists)
    return finalists[:CONFIRMED] + ([start] if start and start not in finalists[:CONFIRMED] else [])


def _start(finalists: Sequence[Trial]) -> Trial | None:
    return min((trial for trial in finalists if trial.start_name), key=lambda trial: trial.number, default=None)


def bootstrap(values: np.ndarray, paragraphs: np.ndarray, seed_variance: float = 0.0) -> dict[str, float]:
    """A mean in percent with its 95% interval, resampling whole paragraphs, whose questions go together."""
    sums, counts = np.bincount(paragraphs, values), np.bincount(paragraphs)
    rng = np.random.default_rng(0)
    draws = (rng.integers(len(sums), size=len(sums)) for _ in range(RESAMPLES))
    means = np.array([100 * sums[draw].sum() / counts[draw].sum() for draw in draws])
    low, high = np.percentile(means + math.sqrt(seed_variance) * rng.standard_normal(RESAMPLES), [2.5, 97.5])
    return {"value": float(100 * values.mean()), "low": float(low), "high": float(high)}


def write_verdict(study: Study, elapsed: float) -> None:
    """Write `best/`, and then `verdict.json`."""
    folder, trials, chosen = study.folder, study.trials, compared(study.trials)
    winner, test = chosen[0], folder.questions("test")
    paragraphs = np.array([test.contexts[question.context] for question in test])
    earned = {}
    for trial in chosen:
        graded = grade_candidates(test, folder.candidates(trial.number, "test"))
        earned[trial.number] = graded.earned(graded.f1, study.facts[f"test {trial.number}"]["threshold"])
    seeds = [seed_scores(trial, trials, "best_f1") for trial in chosen[:CONFIRMED]]
    spread = fmean([variance(scores) for scores in seeds if len(scores) > 1] or [0])

    def lead_over(other: Trial | None) -> dict[str, Any] | None:
        if other is None or other is winner:
            return None
        lead = bootstrap(earned[winner.number] - earned[other.number], paragraphs, 2 * spread)
        return lead | {"trial": other.number, "name": other.start_name}

    searched = [trial for trial in trials if trial.role == "search"]
    verdict = {
        "winner": winner.number,
        "params": winner.params,
        "start_name": winner.start_name,
        "own_code": ":" in winner.settings["model"],
        "data": folder.manifest.data,
        "dev": winner.metrics,
        "dev_f1_by_seed": seeds[0],
        "seeds": min(map(len, seeds)),
        "test": study.facts[f"test {winner.number}"],
        "test_f1": bootstrap(earned[winner.number], paragraphs),
        "over_abstaining": bootstrap(earned[winner.number] - graded.silent, paragraphs),
        "over_start": lead_over(_start(chosen)),
        "over_runner_up": lead_over(chosen[1] if len(chosen) > 1 else None),
        "trials": len(searched),
        "exhausted": len(searched) == len(Space(folder.manifest.space).grid or ()),
        "elapsed": elapsed,
        "compute": sum(trial.seconds for trial in trials),
        "saved": sum(trial.seconds_to(1) for trial in searched if trial.state == "stopped"),
    }
    folder.storage.delete(VERDICT)
    folder.storage.delete("best")
    for name in ("recipe.yaml", "metrics.json", "model"):
        folder.storage.put(folder.storage.pull(trial_path(winner.number, name)), f"best/{name}")
    folder.write_json(VERDICT, verdict)
