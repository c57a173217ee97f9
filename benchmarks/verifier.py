"""Whether a verifier beats its own span model, from a checkpoint that already answers well. It needs no Ray.

    python -m benchmarks.verifier --out DIR [--designs ...] [--seeds 0 1 2] [--at-once 6]

Each design is trained for an epoch on the SQuAD sample. The dev file's articles are dealt into two halves, and each
half is scored with the threshold and the verifier's weight that were tuned on the other. So all 6,078 questions
judge, and none judges a choice that it took part in. The table shows whatever is in DIR.
"""

import argparse
import multiprocessing
from collections.abc import Callable, Sequence
from concurrent.futures import ProcessPoolExecutor
from functools import cache
from pathlib import Path
from statistics import fmean
from typing import Any

import numpy as np
import torch

from benchmarks.rung_scores import no_answer_auc
from benchmarks.shared_data import squad
from qa_models.data.groups import folds, independent_groups
from qa_models.data.questions import Questions
from qa_models.recipes.validation import make_recipe
from qa_models.scoring.measures import UNTUNED_THRESHOLD, Graded, grade_candidates, tuned_threshold
from qa_models.training.loop import Trainer
from qa_models.training.verifier_weight import tune_weight, weighed
from search.space.documents import parse_overrides
from search.strategy.intervals import difference_interval

CHECKPOINT = "deepset/tinyroberta-squad2"
TRAINING = {"epochs": 1, "batch_size": 32, "learning_rate": 3e-5}
NO_VERIFIER = "none"
COLUMNS = (
    *("`span_f1`", "No-answer AUC", "F1, untuned", "F1", "Each seed"),
    *("Over no verifier", "Weight", "Over its own span model"),
)
READS = {
    "answer": {"verifier_input": "answer"},
    "sentence": {"verifier_input": "sentence"},
    "window": {"verifier_input": "window", "verifier_window": 100},
}


def design(abstain_by, verifier, reads, **lambdas):
    name = "-".join([abstain_by, verifier, reads, *(f"{key}={value}" for key, value in lambdas.items())])
    return name, TRAINING | {"abstain_by": abstain_by, "verifier": verifier} | READS[reads] | lambdas


DESIGNS = {"untouched": {"epochs": 0}, NO_VERIFIER: TRAINING} | dict(
    [
        *(design("verifier", "shared", "answer", lambda2=ratio) for ratio in (0.1, 1, 10)),
        design("verifier", "shared", "sentence", lambda2=1),
        *(design("verifier", "split", reads) for reads in ("answer", "sentence")),
        *(design("both", "shared", "sentence", lambda2=ratio) for ratio in (0.1, 1, 10)),
        *(design("both", "split", reads) for reads in READS),
        *(design("both", "split", reads, lambda1=0) for reads in ("sentence", "window")),
    ]
)


@cache
def data():
    splits = squad()
    return splits, folds(splits.dev, 2)


def held_out_f1(graded: Callable[[int, float], Graded], weights: Sequence[float]) -> tuple[np.ndarray, np.ndarray]:
    """What each question earns by the other half's weight and threshold, and at the untuned threshold.

    `graded(half, weight)` gives a half's answers, and `weights` has the weight that was tuned on each half.
    """
    tuned, untuned = [], []
    for scored, other in ((0, 1), (1, 0)):
        answers = graded(scored, weights[other])
        tuned.append(answers.earned(answers.f1, tuned_threshold(graded(other, weights[other]))))
        untuned.append(answers.earned(answers.f1, UNTUNED_THRESHOLD))
    return np.concatenate(tuned), np.concatenate(untuned)


def measure(settings: dict[str, Any], file: Path) -> None:
    """Train one design, and save what it makes of each dev question."""
    torch.set_num_threads(1)
    splits, halves = data()
    # At a weight of 1 a model gives the verifier's score alone, from which any mix can be made.
    is_mixed = settings.get("abstain_by") == "both"
    trainer = Trainer(make_recipe(settings | ({"verifier_weight": 1} if is_mixed else {}), file.stem), splits)
    trainer.train(trainer.total_steps)
    found = [(half, *trainer.find_spans(half, quick=True)) for half in halves]

    @cache
    def graded(half: int, weight: float) -> Graded:
        return grade_candidates(halves[half], weighed(*found[half], weight))

    weights = [tune_weight(*half) if is_mixed else 1.0 for half in found]
    tuned, untuned = held_out_f1(graded, weights)
    alone = [graded(half, 1.0) for half in (0, 1)]
    result = {
        "tuned": tuned,
        "untuned": untuned,
        "span_f1": np.concatenate([half.f1 for half in alone]),
        "doubt": np.concatenate([half.no_answer for half in alone]),  # the verifier's alone, if there is one
    }
    if is_mixed:
        result |= {"own": held_out_f1(graded, [0.0, 0.0])[0], "weights": np.array(weights)}
    np.savez_compressed(file, **result)


def print_table(out: Path) -> None:
    dev = Questions([question for half in data()[1] for question in half])
    groups, answerable = independent_groups(dev), np.array([bool(question.answers) for question in dev])
    results = {name: [np.load(file) for file in sorted(out.glob(f"{name}@*.npz"))] for name in DESIGNS}

    def mean(name: str, key: str) -> np.ndarray:
        return np.mean([seed[key] for seed in results[name]], axis=0)

    def lead(earned: np.ndarray, other: np.ndarray) -> str:
        interval = difference_interval(earned, other, groups)
        return f"{interval.value:+.1f} ({interval.low:+.1f} to {interval.high:+.1f})"

    print(f"| Design | {' | '.join(COLUMNS)} |\n{'|---' * (len(COLUMNS) + 1)}|")
    for name, seeds in results.items():
        if not seeds:
            continue
        earned = mean(name, "tuned")
        cells = {
            "`span_f1`": f"{100 * mean(name, 'span_f1')[answerable].mean():.1f}",
            "No-answer AUC": f"{fmean(no_answer_auc(seed['doubt'], answerable) for seed in seeds):.1f}",
            "F1, untuned": f"{100 * mean(name, 'untuned').mean():.1f}",
            "F1": f"{100 * earned.mean():.1f}",
            "Each seed": ", ".join(f"{100 * seed['tuned'].mean():.1f}" for seed in seeds),
        }
        if name != NO_VERIFIER and results[NO_VERIFIER]:
            cells["Over no verifier"] = lead(earned, mean(NO_VERIFIER, "tuned"))
        if "own" in seeds[0]:
            cells["Weight"] = f"{mean(name, 'weights').mean():.2f}"
            cells["Over its own span model"] = lead(earned, mean(name, "own"))
        print(f"| {name} | {' | '.join(cells.get(column, '') for column in COLUMNS)} |")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--designs", nargs="*", choices=list(DESIGNS), default=list(DESIGNS))
    parser.add_argument("--seeds", nargs="+", type=int, default=[0, 1, 2])
    parser.add_argument("--checkpoint", default=CHECKPOINT)
    parser.add_argument("--set", action="append", default=[], metavar="KEY=VALUE")
    parser.add_argument("--at-once", type=int, default=1, help="trainings; several can share a GPU")
    options = parser.parse_args()
    options.out.mkdir(parents=True, exist_ok=True)
    start = {"model": "transformer", "encoder": options.checkpoint}
    trainings = []
    with ProcessPoolExecutor(options.at_once, multiprocessing.get_context("spawn")) as pool:
        for seed in options.seeds:
            for name in options.designs:
                file, trains = options.out / f"{name}@{seed}.npz", DESIGNS[name]["epochs"] > 0
                if not file.exists() and (trains or seed == options.seeds[0]):
                    changes = parse_overrides(options.set) if trains else {}
                    trainings.append(pool.submit(measure, start | DESIGNS[name] | {"seed": seed} | changes, file))
    print_table(options.out)
    for training in trainings:
        training.result()


if __name__ == "__main__":
    main()
