"""Which score, measured early, best foretells how trials end?

python -m benchmarks.rung_scores record squad|generated    # trains 16 configurations
python -m benchmarks.rung_scores compare                   # reads those, and the tables of `benchmarks.recording`
"""

import json
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import torch

from benchmarks import recording
from benchmarks.shared_data import TINY_BERT, data_path
from qa_models.data.splits import DataSource, load_splits
from qa_models.errors import Diverged
from qa_models.recipes.validation import make_recipe
from qa_models.scoring.measures import grade_candidates, model_scores
from qa_models.training.loop import Trainer
from search.space.documents import open_document

RECORDED = Path(__file__).with_name("recorded_curves.jsonl")
SHARES = (1 / 9, 1 / 3, 1.0)
RATES = (1e-5, 5e-5, 1.2e-4, 3e-4, 6e-4, 1e-3, 3e-3, 1e-2)
CANDIDATES = ("f1", "best_f1", "expected_f1", "mean_f1", "no_answer_auc", "span_f1", "f1_auc")


def configurations(data):
    if data == "squad":
        base = {
            "model": "transformer",
            "encoder": TINY_BERT,
            "epochs": 1,
            "warmup": 0.06,
            "max_train_questions": 8000,
        }
        verifiers = [
            {"learning_rate": 6e-4, "verifier": verifier, "lambda2": weight, "verifier_input": reads}
            for verifier in ("shared", "split")
            for weight, reads in ((0.1, "answer"), (1, "window"), (10, "sentence"), (100, "answer"))
        ]
        return base, [{"learning_rate": rate} for rate in RATES] + verifiers
    base = open_document("demo", "space").settings | {"optimizer": "adam", "hidden_size": 32, "dropout": 0.05}
    rates = [{"learning_rate": rate} for rate in (3e-4, 1e-3, 2e-3, 4e-3, 8e-3, 1.5e-2, 3e-2, 1e-1)]
    heads = [
        {"learning_rate": rate, "answerability_head": True, "lambda2": weight}
        for rate in (3e-3, 1e-2)
        for weight in (0.01, 0.3, 3, 100)
    ]
    return base, rates + heads


def no_answer_auc(doubt: np.ndarray, answerable: np.ndarray) -> float:
    """How often, in percent, an unanswerable question is doubted more than an answerable one."""
    return float(100 * np.mean(doubt[answerable][:, None] < doubt[~answerable]))


def candidate_scores(graded):
    scores, doubt = model_scores(graded), graded.no_answer
    gains = (graded.f1 - graded.silent)[np.argsort(doubt)]
    return scores | {
        "expected_f1": 100 * np.mean(doubt * graded.silent + (1 - doubt) * graded.f1),
        "mean_f1": scores["abstain_f1"] + 100 * np.cumsum(gains).mean() / len(gains),  # over all thresholds
        "no_answer_auc": no_answer_auc(doubt, graded.answerable),
    }


def record(data):
    torch.set_num_threads(1)
    source = DataSource(dataset="generated")
    if data == "squad":
        source = DataSource(str(data_path("squad/train.json")), str(data_path("squad/dev.json")))
    splits, (base, changes) = load_splits(source, need_test=True), configurations(data)
    for change in changes:
        trainer, rungs = Trainer(make_recipe(base | change, data), splits), []
        for share in SHARES:
            # The outcome is measured on other questions than the rungs are.
            questions = splits.test.sample(2000) if share == 1 else splits.dev.sample(600)
            try:
                trainer.train(trainer.step_at(share))
                scores = candidate_scores(grade_candidates(questions, trainer.predict(questions, quick=True)))
            except Diverged:
                scores = dict.fromkeys(CANDIDATES, 0.0)
            rungs.append({name: round(float(scores[name]), 2) for name in CANDIDATES})
        with RECORDED.open("a") as file:
            print(json.dumps({"data": data, "settings": change, "rungs": rungs}), file=file)


def compare():
    """Spearman's correlation between each early score and an outcome."""
    runs = [json.loads(line) for line in RECORDED.read_text().splitlines()]
    columns = {}
    for data, outcome in (("generated", "best_f1"), ("squad", "span_f1"), ("squad", "no_answer_auc")):
        tables = [pd.DataFrame(run["rungs"][n] for run in runs if run["data"] == data) for n in range(len(SHARES))]
        for share, table in zip(SHARES[:-1], tables, strict=False):
            columns[f"{data}: {outcome}", f"{share:.0%}"] = table.rank().corrwith(tables[-1][outcome].rank())
    print(pd.DataFrame(columns).round(2).to_string())


def compare_on_small_data():
    """The same, with test F1 as the outcome, in the mean over the data sets."""
    tables, columns = [pd.read_parquet(path) for path in sorted(recording.RECORDED.glob("*.parquet"))], {}
    for rung, share in enumerate(recording.SHARES[:-1]):
        correlations = []
        for table in tables:
            early = pd.DataFrame(model_scores(recording.graded_at(row, rung)) for _, row in table.iterrows())
            outcome = table["test"].map(lambda scores: scores[-1])
            correlations.append(early[["best_f1", "span_f1", "f1_auc"]].rank().corrwith(outcome.rank()))
        columns[f"{share:.0%}"] = sum(correlations) / len(correlations)
    print(pd.DataFrame(columns).round(2).to_string())


if __name__ == "__main__":
    if sys.argv[1] == "record":
        record(sys.argv[2])
    else:
        compare()
        compare_on_small_data()
