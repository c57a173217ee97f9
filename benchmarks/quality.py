"""Do the speed measures that change the arithmetic cost any quality?

    python -m benchmarks.quality

Batches of like length, bf16, and words and paragraphs that are encoded once are set against the peers'
shuffled batches in fp32: the plain BiDAF on the generated data, and Hugging Face's Trainer on SQuAD.
"""

import multiprocessing
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from itertools import islice

import numpy as np
import torch
import transformers

from benchmarks.plain import PlainRecurrent
from benchmarks.shared_data import TINY_BERT, squad
from benchmarks.speed_peers import plain_updates, stock_arguments, stock_features, stock_model
from qa_models.data.splits import DataSource, load_splits
from qa_models.recipes.validation import make_recipe
from qa_models.scoring.measures import grade_candidates, model_scores
from qa_models.training.loop import Trainer

BIDAF = {"model": "recurrent", "word_vectors": "none", "word_dim": 32, "hidden_size": 32}
BIDAF |= {"char_dim": 8, "char_channels": 16, "epochs": 4, "batch_size": 32, "optimizer": "adam", "learning_rate": 5e-3}
BERT = {"model": "transformer", "encoder": TINY_BERT, "epochs": 1, "learning_rate": 6e-4, "max_train_questions": 8000}


def train_plain(trainer):
    list(islice(plain_updates(trainer, PlainRecurrent(trainer.model)), trainer.total_steps))


def train_stock(trainer):
    recipe, tokenizer = trainer.recipe, transformers.AutoTokenizer.from_pretrained(TINY_BERT)
    rows = [feature[0] for feature in stock_features(tokenizer, trainer.splits.train, False)]
    settings = {"learning_rate": recipe.peak_rate, "warmup_steps": recipe.warmup, "weight_decay": recipe.weight_decay}
    arguments = stock_arguments("cpu", num_train_epochs=recipe.epochs, seed=recipe.seed, **settings)
    stock = transformers.Trainer(
        stock_model(TINY_BERT), arguments, transformers.DataCollatorWithPadding(tokenizer), rows
    )
    stock.remove_callback(transformers.PrinterCallback)
    stock.train()
    trainer.model.reader.load_state_dict(stock.model.state_dict())


def dev_scores(settings, way, seed):
    torch.set_num_threads(1)
    recurrent = settings["model"] == "recurrent"
    splits = load_splits(DataSource(dataset="generated"), False) if recurrent else squad()
    precision = "bf16" if way == "bf16" else "fp32"
    trainer = Trainer(make_recipe(settings | {"seed": seed, "precision": precision}, way), splits, "cpu")
    if way == "peer":
        (train_plain if recurrent else train_stock)(trainer)
    else:
        trainer.train(trainer.total_steps)
    return model_scores(grade_candidates(splits.dev, trainer.predict(splits.dev)))


if __name__ == "__main__":
    print("| Model | Seeds | Score | Peer | Ours in fp32 | Ours in bf16 |\n" + "|---" * 6 + "|")
    with ProcessPoolExecutor(mp_context=multiprocessing.get_context("spawn")) as pool:
        for name, settings, seeds, score in (("BiDAF", BIDAF, 10, "best_f1"), ("2-layer BERT", BERT, 6, "span_f1")):
            runs = [pool.map(partial(dev_scores, settings, way), range(seeds)) for way in ("peer", "fp32", "bf16")]
            scores = [[run[score] for run in way] for way in runs]
            cells = (f"{np.mean(way):.1f} ± {np.std(way, ddof=1) / seeds**0.5:.1f}" for way in scores)
            print(f"| {name} | {seeds} | `{score}` | {' | '.join(cells)} |", flush=True)
