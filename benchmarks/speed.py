"""qasearch beside its peers, in one run and without Ray.

    python -m benchmarks.speed [--device cuda] [--seconds 15] [ROW ...]

Every measurement has a fresh process, and on the CPU one thread. Batches differ in length, so
training is counted in real tokens and shown as questions of average length.
"""

import argparse
import multiprocessing
import os
import resource
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from functools import partial

from benchmarks.shared_data import MINILM, TINY_BERT, data_path
from qa_models.data.questions import Questions
from qa_models.data.splits import DataSource, load_splits
from search.catalog import open_document, recipe_from


def squad():
    return load_splits(DataSource(str(data_path("squad/train.json")), str(data_path("squad/dev.json"))), False)


def make_trainer(name, changes, device):
    from qa_models.trainer import Trainer

    if not name.startswith("bert"):
        changes = changes | {"word_vectors": str(data_path("glove.6B.50d.subset.txt"))}
    return Trainer(recipe_from(open_document(name, "recipe"), changes), squad(), device)


def ours(name, changes, device, seconds):
    from qa_models.features.batches import training_batches

    trainer = make_trainer(name, changes, device)
    lengths, recipe = trainer.features.lengths, trainer.recipe
    trainer.train(2)
    began = time.perf_counter()
    trainer.train(trainer.steps_per_epoch, seconds)
    batches = training_batches(lengths, recipe.batch_size, recipe.seed, 0)[2 : trainer.step]
    return sum(lengths[rows].sum() for rows in batches) / lengths.mean() / (time.perf_counter() - began)


def plain(name, changes, device, seconds):
    from unittest import mock

    from benchmarks.plain import PlainRecurrent
    from benchmarks.speed_peers import plain_updates

    with mock.patch("qa_models.trainer.keep_freed_memory"):  # That is one of our own measures.
        trainer = make_trainer(name, changes, device)
    updates, lengths, tokens = plain_updates(trainer, PlainRecurrent(trainer.model)), trainer.features.lengths, 0
    next(updates)
    began = time.perf_counter()
    while time.perf_counter() - began < seconds:
        tokens += lengths[next(updates)].sum()
    return tokens / lengths.mean() / (time.perf_counter() - began)


def stock_trainer(changes, grouped, bf16, device, seconds):
    from benchmarks.speed_peers import trainer_tokens_per_second

    mean = make_trainer("bert", changes, "cpu").features.lengths.mean()
    return (
        trainer_tokens_per_second(changes["encoder"], squad().train.sample(4000), device, seconds, grouped, bf16) / mean
    )


def features(who, device, seconds):
    """On 130,000 questions: the shared ones over again, with each copy of a context made distinct."""
    import transformers

    from benchmarks.speed_peers import stock_features
    from qa_models.features.subwords import load_subwords
    from qa_models.features.windows import build_features
    from qa_models.recipes import TransformerRecipe

    train, contexts = squad().train, {}
    items = [
        q._replace(context=contexts.setdefault((n, q.context), f"{q.context} {n}")) for n in range(9) for q in train
    ]
    items, tokenizer, recipe = items[:130_000], load_subwords(TINY_BERT), TransformerRecipe(model="transformer")
    with tempfile.TemporaryDirectory() as os.environ["QASEARCH_CACHE"]:
        if who == "cached":
            build_features(Questions(items), tokenizer, recipe, labels=True)
        began = time.perf_counter()
        if who == "stock":  # Its cost is linear, so a tenth of the questions gives its rate.
            items = items[:13_000]
            for _ in stock_features(
                transformers.AutoTokenizer.from_pretrained(TINY_BERT), Questions(items), "max_length"
            ):
                pass
        else:
            build_features(Questions(items), tokenizer, recipe, labels=True)
        return len(items) / (time.perf_counter() - began)


def predicting(who, device, seconds):
    from benchmarks.speed_peers import stock_model, stock_predict
    from qa_models.inference import find_candidates
    from qa_models.scoring import grade_candidates, model_scores

    model, dev = make_trainer("bert", TINY, device).model, Questions(squad().dev.items[::4])
    stock, began = stock_model(TINY_BERT).to(device), time.perf_counter()
    found = stock_predict(stock, model.tokenizer.pretrained, dev) if who == "stock" else find_candidates(model, dev)
    model_scores(grade_candidates(dev, found))
    return len(dev) / (time.perf_counter() - began)


TINY, MINI = ({"encoder": encoder, "batch_size": 16} for encoder in (TINY_BERT, MINILM))
FP32 = {"precision": "fp32"}


def recurrent_row(name, changes):
    peers = {"plain": partial(plain, name, changes), "ours in fp32": partial(ours, name, changes | FP32)}
    return partial(ours, name, changes), peers


def transformer_row(changes):
    return partial(ours, "bert", changes), {
        "Trainer as in the example": partial(stock_trainer, changes, False, False),
        "Trainer, grouped": partial(stock_trainer, changes, True, False),
        "Trainer, grouped, bf16": partial(stock_trainer, changes, True, True),
    }


ROWS = {
    "bidaf": recurrent_row("bidaf", {}),
    "bidaf-char": recurrent_row("bidaf-char-adadelta", {}),
    "dcn": recurrent_row("dcn-char", {"batch_size": 16}),  # At 64 the plain one needs over 16 GB.
    "bert-tiny": transformer_row(TINY),
    "minilm": transformer_row(MINI),
    "verifier": (partial(ours, "bert-av1", TINY), {"ours without it": partial(ours, "bert", TINY)}),
    "features": (
        partial(features, "ours"),
        {"the example": partial(features, "stock"), "ours, cached": partial(features, "cached")},
    ),
    "predict": (partial(predicting, "ours"), {"the example": partial(predicting, "stock")}),
}


def _measure(task, device, seconds):
    import torch
    import transformers

    transformers.logging.set_verbosity_error()
    torch.set_num_threads(1)
    rate = task(device, seconds)
    peak = (
        resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024
        if device == "cpu"
        else torch.cuda.max_memory_allocated()
    )
    return rate, peak / 1e9


def measure(task, options):
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(_measure, task, options.device, options.seconds).result()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("rows", nargs="*", help=", ".join(ROWS))
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--seconds", type=float, default=15)
    options = parser.parse_args()
    os.environ["TOKENIZERS_PARALLELISM"] = "false"
    print("| Work | Peer | Questions/s: ours | peer | Ratio | Peak GB: ours | peer |\n" + "|---" * 7 + "|")
    for row in options.rows or ROWS:
        rate, peak = measure(ROWS[row][0], options)
        for peer, task in ROWS[row][1].items():
            other, its_peak = measure(task, options)
            print(
                f"| {row} | {peer} | {rate:,.1f} | {other:,.1f} | {rate / other:.2f}x | {peak:.1f} | {its_peak:.1f} |",
                flush=True,
            )
