"""What frozen layers and their cache save: CPU seconds of a whole trial, which trains and then scores dev.

python -m benchmarks.speed_frozen
"""

import argparse
import os
import tempfile
import time
from pathlib import Path

import torch

from benchmarks.shared_data import data_path
from qa_models.data.splits import DataSource, Splits, load_splits
from qa_models.recipes.validation import make_recipe
from qa_models.scoring.metrics import F1
from qa_models.training.loop import Trainer
from qa_models.training.shared_work import LIMIT_VARIABLE


def trial(settings: dict[str, object], splits: Splits) -> tuple[float, float]:
    """Its CPU seconds, and its dev F1."""
    began = time.process_time()
    trainer = Trainer(make_recipe(settings, "benchmark"), splits, "cpu")
    trainer.train(trainer.total_steps)
    candidates = trainer.predict(trainer.splits.dev)
    return time.process_time() - began, F1.scores(F1.credit(trainer.splits.dev, candidates))["best_f1"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--encoder", default="deepset/tinyroberta-squad2")
    parser.add_argument("--frozen-layers", type=int, default=4)
    parser.add_argument("--questions", type=int, default=200, help="to train on; 0.3 times as many are scored")
    arguments = parser.parse_args()
    torch.set_num_threads(1)
    data = data_path("domains")
    splits = load_splits(DataSource(data / "covid.train.json", data / "covid.dev.json"), need_test=False)
    whole = {"model": "transformer", "encoder": arguments.encoder, "epochs": 1}
    whole |= {"max_train_questions": arguments.questions, "max_dev_questions": round(0.3 * arguments.questions)}
    frozen = whole | {"frozen_layers": arguments.frozen_layers}
    with tempfile.TemporaryDirectory() as cache:
        os.environ["QASEARCH_CACHE"] = cache
        os.environ.pop(LIMIT_VARIABLE, None)
        trial(whole | {"max_train_questions": 8, "max_dev_questions": 8}, splits)  # pays for the imports
        for name, settings in (("all layers", whole), ("frozen, cold cache", frozen), ("frozen, warm cache", frozen)):
            seconds, f1 = trial(settings, splits)
            print(f"{name:20} {seconds:6.1f} CPU-s  F1 {f1:.2f}", flush=True)
        size = sum(file.stat().st_size for file in Path(cache, "frozen").rglob("*") if file.is_file())
        print(f"The cache holds {size / 1e6:.0f} MB")


if __name__ == "__main__":
    main()
