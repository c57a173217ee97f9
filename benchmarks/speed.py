"""qasearch beside its peers, in one run: python -m benchmarks.speed [--device cuda] [PART ...]

Every measurement has a fresh process, an empty cache and, but for `contention`, one thread.
On a GPU no part needs Ray.
"""

import argparse
import multiprocessing
import os
import resource
import tempfile
from concurrent.futures import ProcessPoolExecutor, wait
from contextlib import suppress
from functools import partial
from pkgutil import resolve_name
from typing import NamedTuple

import psutil

from benchmarks.shared_data import BERT_BASE, MINILM, TINY_BERT
from qa_models.hardware import allocation

PACKED = 8  # trials on a GPU
STOCK_ALLOCATION = dict.fromkeys(allocation.SETTINGS, "1024") | {"THP_MEM_ALLOC_ENABLE": "0"}


class Task(NamedTuple):
    function: str
    arguments: tuple
    stock: bool = False


class Row(NamedTuple):
    work: str
    ours: Task
    peer_name: str = ""
    peer: Task | None = None
    target: str = ""
    unit: str = "q/s"
    key: str = "value"


def our(function, *arguments):
    return Task(function, arguments)


def stock(function, *arguments):
    return Task(function, arguments, True)


def recurrent_rows(gpu):
    models = [
        ("BiDAF", "bidaf", {}, "5x"),
        ("BiDAF with a character CNN", "bidaf-char-adadelta", {}, "7x"),
        ("DCN", "dcn-char", {}, "") if gpu else ("DCN, batch 16", "dcn-char", {"batch_size": 16}, "6x"),
    ]
    for work, name, changes, target in models:
        plain, target = stock("training:plain", name, changes), "3x" if gpu else target
        yield Row(f"Training {work}", our("training:ours", name, changes), "plain", plain, target)
        if gpu:
            graphed = changes | {"cuda_graphs": True}
            yield Row("… with `cuda_graphs`", our("training:ours", name, graphed), "plain", plain, target)
            for label, settings in (("", changes), (", with `cuda_graphs`", graphed)):
                yield Row(
                    f"… {PACKED} at once{label}", our("training:packed", name, settings, PACKED), "plain", plain, "8x"
                )
        else:
            yield Row("… in fp32", our("training:ours", name, changes | {"precision": "fp32"}), "plain", plain, target)


def encoders(gpu):
    return [("BERT-base", BERT_BASE) if gpu else ("the 2-layer BERT", TINY_BERT), ("MiniLM", MINILM)]


def transformer_rows(gpu):
    for work, encoder in encoders(gpu):
        changes = {"encoder": encoder, "batch_size": 16}
        ours = our("training:ours", "bert", changes)
        example, grouped, best = (
            stock("training:stock_trainer", encoder, *flags) for flags in ((False, False), (True, False), (True, True))
        )
        yield Row(f"Training {work}", ours, "`Trainer` as in its example", example, "" if gpu else "4x")
        yield Row("…", ours, "`Trainer` grouped, in bf16", best, "2x" if gpu else "1.2x")
        if gpu:
            graphed = our("training:ours", "bert", changes | {"cuda_graphs": True})
            yield Row("… with `cuda_graphs`", graphed, "`Trainer` grouped, in bf16", best, "2x")
        else:
            fp32 = our("training:ours", "bert", changes | {"precision": "fp32"})
            yield Row("… in fp32", fp32, "`Trainer` grouped", grouped, "1.2x")


def verifier_rows(gpu):
    for work, encoder in encoders(gpu):
        yield Row(
            f"A shared verifier's extra cost, {work}", our("training:verifier", encoder), target="under 25 %", unit="%"
        )


def feature_rows(gpu):
    example = stock("training:features", "stock")
    yield Row("Features for 130,000 questions", our("training:features", "ours"), "the example", example, "3x", "s")
    yield Row("… from the cache", our("training:features", "cached"), target="under 1 s", unit="s")


def prediction_rows(gpu):
    for work, encoder, every in (
        [("BERT-base", BERT_BASE, 1)] if gpu else [("2-layer BERT", TINY_BERT, 1), ("MiniLM", MINILM, 10)]
    ):
        ours = our("training:predicting", "ours", encoder, every)
        example = stock("training:predicting", "stock", encoder, every)
        yield Row(f"Predicting and scoring dev, {work}", ours, "the example", example, "3x")


def pause_rows(gpu):
    for work, encoder in (("MiniLM", MINILM), ("BERT-base", BERT_BASE)):
        ours, limit = (our("training:pausing", who, encoder) for who in ("ours", "bytes"))
        yield Row(
            f"Pause, and resume on another worker, {work}", ours, "only writing its bytes", limit, "under 0.5 s", "s"
        )


def search_rows(gpu):
    for work, family in (("the 2-layer BERT", "transformer"), ("BiDAF with a character CNN", "recurrent")):
        ours, tune = our("search:ours", family, 1), stock("search:ray_tune", family, False)
        peer = "Tune over `Trainer`" if family == "transformer" else "Tune over plain"
        yield Row(f"A search of {work}", ours, peer, tune, "4x", "s")
        if family == "transformer":
            yield Row("…", ours, "`Trainer.hyperparameter_search`", stock("search:hyperparameter_search"), "4x", "s")
            yield Row(
                "…", ours, "Tune over `Trainer` grouped, in bf16", stock("search:ray_tune", family, True), "", "s"
            )
        yield Row("… between two jobs on a worker", ours, target="under 0.5 s", unit="s", key="gap")
        yield Row("… workers' time in training steps", ours, target="over 85 %", unit="%", key="share")
        yield Row(
            "… with 3 times the questions", our("search:ours", family, 3), target="over 85 %", unit="%", key="share"
        )


PARTS = {
    "recurrent": recurrent_rows,
    "transformer": transformer_rows,
    "verifier": verifier_rows,
    "features": feature_rows,
    "predict": prediction_rows,
    "pause": pause_rows,
    "search": search_rows,
}
TABLES = ("commands", "contention")  # parts that print a table of their own
CPU_ONLY = ("search", *TABLES)


def _run(task, device, seconds):
    os.environ.update(STOCK_ALLOCATION if task.stock else {}, OMP_NUM_THREADS="1", TOKENIZERS_PARALLELISM="false")
    os.environ.update(TRANSFORMERS_VERBOSITY="error", HF_HUB_DISABLE_PROGRESS_BARS="1")
    os.dup2(2, 1)  # Only the table goes to standard output.
    with tempfile.TemporaryDirectory() as os.environ["QASEARCH_CACHE"]:
        result = resolve_name(f"benchmarks.speed_{task.function}")(*task.arguments, device, seconds)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024
    if device != "cpu":
        import torch

        peak = torch.cuda.max_memory_reserved(device)
    return {"peak": peak} | (result if isinstance(result, dict) else {"value": result})


_measured = {}


def measure(task, device, seconds):
    """A task that several rows share is run once."""
    if repr(task) not in _measured:
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
            running, together = pool.submit(_run, task, device, seconds), 0
            while task.function.startswith("search") and wait([running], 3).not_done:
                with suppress(psutil.Error):  # All of its processes, with shared pages counted once.
                    together = max(together, sum(p.memory_full_info().pss for p in psutil.Process().children(True)))
            _measured[repr(task)] = running.result() | ({"peak": together} if together else {})
    return _measured[repr(task)]


def cells(row, measure):
    def figure(result):
        value = result[row.key]
        text = f"{value:,.0f} {row.unit}" if value >= 20 else f"{value:#.{2 + (value >= 10)}g} {row.unit}"
        return text + (f" (`f1_auc` {result['f1_auc']:.1f})" if "f1_auc" in result and row.key == "value" else "")

    ours = measure(row.ours)
    value, compared = ours[row.key], ("", "", "", "")
    if row.peer:
        peer = measure(row.peer)
        ratio = (value / peer["value"]) ** (-1 if row.unit == "s" else 1)
        peaks = ", ".join(f"{side['peak'] / 1e9:.1f}" if side["peak"] else "n/a" for side in (ours, peer))
        compared = row.peer_name, figure(peer), f"{ratio:.{1 + (ratio < 2)}f}x", peaks
    missed = False
    if row.target.endswith("x"):
        missed = ratio < float(row.target[:-1])
    elif row.target:
        side, limit, _ = row.target.split()
        missed = (value < float(limit)) != (side == "under")
    return row.work, figure(ours), *compared[:3], row.target + ": **missed**" * bool(missed), compared[3]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", help=", ".join([*PARTS, *TABLES]))
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--seconds", type=float, default=30, help="of each timed training")
    options = parser.parse_args()
    gpu, measuring = options.device != "cpu", partial(measure, device=options.device, seconds=options.seconds)
    known = [part for part in (*PARTS, *TABLES) if not (gpu and part in CPU_ONLY)]
    if unknown := set(options.parts) - set(known):
        parser.error(f"{unknown.pop()} is not one of {', '.join(known)}")
    parts = options.parts or known
    if rows := [row for part in parts if part in PARTS for row in PARTS[part](gpu)]:
        print("| Work | Ours | Peer | Its figure | Ratio | Target | Peak GB: ours, peer |\n" + "|---" * 7 + "|")
    for row in rows:
        print("| " + " | ".join(cells(row, measuring)) + " |", flush=True)
    for part in parts:
        if part in TABLES:
            resolve_name(f"benchmarks.speed_{part}:print_table")()


if __name__ == "__main__":
    main()
