"""How many jobs the cluster holds, and what share of a GPU each one gets."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from search.engine.jobs import Job
from search.store.manifest import Options
from search.strategy.trials import Trial

SHARES = (1 / 8, 1 / 4, 1 / 2, 1.0)
HEADROOM = 1.25  # on a trial's own measured peak
UNSEEN_HEADROOM = 2.0  # on the peak of its kind, for a trial that has not run yet
CPU_TRIAL_MEMORY = 2e9


@dataclass(frozen=True)
class Node:
    cpus: float
    gpus: float
    memory: float


def thread_count(nodes: Sequence[Node], options: Options) -> int:
    """One thread for each trial is the most efficient. Cores that no trial would use are shared out."""
    usable = [node for node in nodes if node.cpus >= 1]
    if options.threads or not usable or any(node.gpus for node in usable):
        return options.threads or 1
    limits = [options.workers] if options.workers else []
    if options.trials:  # Only a third of the trials go beyond the first rung, so more workers would soon stand idle.
        limits += [options.trials, max(2, math.ceil(options.trials / 3))]
    per_node = math.ceil(min(limits) / len(usable)) if limits else None
    return min(int(node.cpus // _trials_on(node, per_node)) for node in usable)


def _trials_on(node: Node, wanted: int | None) -> float:
    return max(1, min(wanted or node.cpus, node.cpus, node.memory // CPU_TRIAL_MEMORY))


def gpu_share(job: Job, trials: Sequence[Trial], options: Options) -> float:
    """A whole GPU until a trial of its kind has been measured, and again after running out of memory."""
    if job.out_of_memory.alone:
        return 1.0
    if options.gpus_per_trial:
        return options.gpus_per_trial
    own = None if job.trial is None else trials[job.trial].memory
    alike = [t.memory for t in trials if t.memory and _kind(t.settings) == _kind(job.settings)]
    need = own * HEADROOM if own else max(alike, default=1.0) * UNSEEN_HEADROOM
    return next((share for share in SHARES if share >= need), 1.0)


def _kind(settings: dict[str, object]) -> list[object]:
    return [settings.get(key) for key in ("model", "encoder", "decoder", "verifier")]


class Capacity:
    def __init__(self, nodes: Sequence[Node], options: Options, threads: int) -> None:
        self.on_gpus = bool(options.gpus_per_trial) or (options.gpus_per_trial is None and any(n.gpus for n in nodes))
        self.nodes = [node for node in nodes if node.gpus or not self.on_gpus]
        self.threads, self.most = threads, options.workers

    def slots(self, share: float) -> int:
        """How many jobs of one size can run at once."""

        total = 0
        for node in self.nodes:
            by_cores = int(node.cpus // self.threads)
            total += min(by_cores, int(node.gpus * int(1 / share + 1e-6))) if self.on_gpus else by_cores
        return min(total, self.most or total)

    def fits(self, job: Job, running: Sequence[Job]) -> bool:
        smallest = min(other.gpus for other in (job, *running)) or 1.0
        gpus = sum(other.gpus for other in (job, *running))
        return len(running) < self.slots(smallest) and gpus <= sum(node.gpus for node in self.nodes) + 1e-6
