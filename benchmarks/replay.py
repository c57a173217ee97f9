"""Our search beside its peers on recorded curves, and the cost of its decisions at scale.

python -m benchmarks.replay [--seeds 30] [--tasks held-out|tuning] [--workers 1 4 32]
python -m benchmarks.replay --scale
"""

import argparse
import math

import numpy as np

from benchmarks.search_peers import PEERS, peer_search
from benchmarks.shared_data import data_path
from benchmarks.simulation import Task, our_search

BUDGETS = [5, 10, 30]
PEER_BUDGETS = [2.5, 3.5, 5, 7, 10, 14, 20, 30]
# The search's constants were chosen on the first half, so only the second is reported.
TASKS = {
    "tuning": {
        "DeBERTa": ["deberta-base"],
        "IMDB": [
            "imdb_patch128_LSTM128_avg_bs64",
            "imdb_patch32_GRU64_avg_bs128",
            "imdb_patch32_VRNN64_relu_avg_bs128",
        ],
    },
    "held-out": {
        "DeBERTa": ["deberta-v3-base"],
        "IMDB": [
            "imdb_patch128_LSTM128_embed128_bs64",
            "imdb_patch32_IRNN64_relu_last_bs128",
            "imdb_patch32_LSTM128_bs128",
        ],
    },
}


def quality(outcomes):
    values = [outcome.beaten_by for outcome in outcomes]
    return f"{np.mean(values):.1f} ± {np.std(values, ddof=1) / math.sqrt(len(values)):.1f}"


def compute_to_reach(target, by_budget):
    """The compute at which a peer's mean quality reaches `target`, interpolated on log scales."""
    compute = np.log([np.mean([o.compute for o in outcomes]) for outcomes in by_budget])
    beaten = np.minimum.accumulate([np.mean([o.beaten_by for o in outcomes]) for outcomes in by_budget])
    if beaten[-1] > target:
        return math.inf
    return math.exp(np.interp(-math.log(target + 0.01), -np.log(beaten + 0.01), compute))


def compare(half, seeds, worker_counts):
    """A family's seeds are dealt out among its files."""
    print("| Curves | Workers | Budget | qasearch | " + " | ".join(PEERS) + " | Best peer's compute over ours |")
    print("|---" * (len(PEERS) + 5) + "|")
    for family, names in TASKS[half].items():
        tasks = [Task(data_path(f"curves/{name}.parquet")) for name in names]
        runs = [(tasks[seed % len(tasks)], seed) for seed in range(seeds)]
        for workers in worker_counts:
            peers = [
                list(
                    zip(
                        *(peer_search(name, task, workers, seed, PEER_BUDGETS) for task, seed in runs),
                        strict=True,
                    )
                )
                for name in PEERS
            ]
            for budget in BUDGETS:
                ours = [our_search(task, workers, seed, compute=budget) for task, seed in runs]
                spent, target = np.mean([o.compute for o in ours]), np.mean([o.beaten_by for o in ours])
                needed = min(compute_to_reach(target, peer) for peer in peers)
                ratio = f"{needed / spent:.1f}x" if needed < math.inf else f"over {PEER_BUDGETS[-1] / spent:.1f}x"
                cells = [quality(ours), *(quality(peer[PEER_BUDGETS.index(budget)]) for peer in peers), ratio]
                print(f"| {family} | {workers} | {budget} | {' | '.join(cells)} |", flush=True)


def scale():
    task = Task(data_path("curves/deberta-v3-base.parquet"))
    last = 1000 * np.array(our_search(task, 4, 0, most=1000).decisions[-400:])
    print(
        f"Decisions at 1,000 trials: median {np.median(last):.1f} ms, 99th percentile {np.percentile(last, 99):.1f} ms"
    )
    outcome = our_search(task, 256, 0, seconds=2.5, sampler="random")
    busy = f"{outcome.compute / 256 / outcome.clock:.1%} busy, {outcome.busy_while_starting:.1%} until the last start"
    print(f"256 workers, {len(outcome.trials):,} trials: {busy}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=30)
    parser.add_argument("--tasks", choices=TASKS, default="held-out")
    parser.add_argument("--workers", type=int, nargs="+", default=[1, 4, 32])
    parser.add_argument("--scale", action="store_true")
    options = parser.parse_args()
    scale() if options.scale else compare(options.tasks, options.seeds, options.workers)
