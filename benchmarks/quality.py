"""Do the speed measures that change the arithmetic cost any quality?

    python -m benchmarks.quality [--seeds 5]

Batches of like length, paragraphs encoded once, and bf16 are set against the plain
model with shuffled batches in fp32, on the generated data.
"""

import argparse
from itertools import islice

import numpy as np
import torch

from benchmarks.plain import PlainRecurrent
from benchmarks.speed_peers import plain_updates
from qa_models.data.splits import DataSource, load_splits
from qa_models.scoring import grade_candidates, model_scores
from qa_models.trainer import Trainer
from qa_models.validation import make_recipe

SETTINGS = {"model": "recurrent", "word_vectors": "none", "word_dim": 32, "char_cnn": False, "hidden_size": 32}
SETTINGS |= {"epochs": 3, "batch_size": 32, "optimizer": "adam", "learning_rate": 0.005, "weight_average": 0}


def dev_f1(way, seed, splits):
    trainer = Trainer(
        make_recipe(SETTINGS | {"seed": seed, "precision": "bf16" if way == "bf16" else "fp32"}, way), splits
    )
    if way == "plain":
        plain = PlainRecurrent(trainer.model)
        for _ in islice(plain_updates(trainer, plain), trainer.total_steps):
            pass
    else:
        trainer.train(trainer.total_steps)
    return model_scores(grade_candidates(splits.dev, trainer.predict(splits.dev)))["best_f1"]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=5)
    seeds, splits = parser.parse_args().seeds, load_splits(DataSource(dataset="generated"), False)
    torch.set_num_threads(1)
    for way in ("plain", "fp32", "bf16"):
        scores = [dev_f1(way, seed, splits) for seed in range(seeds)]
        print(f"{way}: best_f1 {np.mean(scores):.1f} ± {np.std(scores, ddof=1) / seeds**0.5:.1f}", flush=True)
