"""Our search beside its peers on recorded curves, and the cost of its decisions at scale.

python -m benchmarks.replay [--seeds 30] [--tasks held-out|tuning] [--workers 1 4]
python -m benchmarks.replay --scale
"""

import argparse
import math

import numpy as np

from benchmarks.search_peers import PEERS, peer_search
from benchmarks.shared_data import data_path
from benchmarks.simulation import Task, our_search
from qa_models.errors import InputError

BUDGETS = [5, 10, 20]  # in full trainings, over all the workers
PEER_BUDGETS = [1, 2.5, 3.5, 5, 7, 10, 14, 20, 30]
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


def time_to_reach(target, by_budget):
    """The time at which a peer's mean quality reaches `target`, interpolated on log scales."""
    clock = np.log([np.mean([o.clock for o in outcomes]) for outcomes in by_budget])
    beaten = np.minimum.accumulate([np.mean([o.beaten_by for o in outcomes]) for outcomes in by_budget])
    if beaten[-1] > target:
        return math.inf
    return math.exp(np.interp(-math.log(target + 0.01), -np.log(beaten + 0.01), clock))


def compare(half, seeds, worker_counts):
    """A family's seeds are dealt out among its files."""
    print("| Curves | Workers | Budget | qasearch | " + " | ".join(PEERS) + " | Best peer's time over ours |")
    print("|---" * (len(PEERS) + 5) + "|")
    for family, names in TASKS[half].items():
        tasks = [Task(data_path(f"curves/{name}.parquet")) for name in names]
        runs = [(tasks[seed % len(tasks)], seed) for seed in range(seeds)]
        for workers in worker_counts:
            cut_offs, peers = [budget / workers for budget in PEER_BUDGETS], []
            for name in PEERS:
                by_run = [peer_search(name, task, workers, seed, cut_offs) for task, seed in runs]
                peers.append(list(zip(*by_run, strict=True)))
            for budget in BUDGETS:
                ours = [accepted(task, workers, seed, budget / workers) for task, seed in runs]
                ours = [outcome for outcome in ours if outcome]
                if len(ours) < 0.9 * seeds:
                    continue
                spent, target = np.mean([o.clock for o in ours]), np.mean([o.beaten_by for o in ours])
                needed = min(time_to_reach(target, peer) for peer in peers)
                ratio = f"{needed / spent:.1f}x" if needed < math.inf else f"over {cut_offs[-1] / spent:.1f}x"
                cells = [quality(ours), *(quality(peer[PEER_BUDGETS.index(budget)]) for peer in peers), ratio]
                print(f"| {family} | {workers} | {budget} | {' | '.join(cells)} |", flush=True)


def accepted(task, workers, seed, clock):
    """None if the product refuses the budget. A row in which it often does is left out."""
    try:
        return our_search(task, workers, seed, clock)
    except InputError:
        return None


def scale():
    task = Task(data_path("curves/deberta-v3-base.parquet"))
    last = 1000 * np.array(our_search(task, 4, 0, trials=1000).decisions[-400:])
    print(
        f"Decisions at 1,000 trials: median {np.median(last):.1f} ms, 99th percentile {np.percentile(last, 99):.1f} ms"
    )
    outcome = our_search(task, 256, 0, clock=2.5, sampler="random")
    busy = f"{outcome.compute / 256 / outcome.clock:.1%} busy, {outcome.busy_while_starting:.1%} until the last start"
    print(f"256 workers, {len(outcome.trials):,} trials: {busy}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=30)
    parser.add_argument("--tasks", choices=TASKS, default="held-out")
    parser.add_argument("--workers", type=int, nargs="+", default=[1, 4])
    parser.add_argument("--scale", action="store_true")
    options = parser.parse_args()
    scale() if options.scale else compare(options.tasks, options.seeds, options.workers)
