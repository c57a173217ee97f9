"""Ray Tune as the executor. Each Tune trial is one job, on a reused actor.

Tune's own state is thrown away: pausing is ending a job at a rung with a checkpoint in the run's
storage, and promoting is a new job that loads it.
"""

import tempfile
import time
from collections.abc import Callable, Iterator
from typing import Any

import ray
from ray import tune
from ray.tune.schedulers import FIFOScheduler, TrialScheduler

from search.cluster.placement import Capacity, Node, gpu_share, thread_count
from search.engine.coordinator import Coordinator
from search.engine.jobs import Job, Report
from search.errors import without_secrets

NODES_SECONDS = 1.0  # between looks at the cluster's nodes


class JobActor(tune.Trainable):
    def setup(self, config: dict[str, Any]) -> None:
        self.worker: Any = None
        self.reset_config(config)

    def reset_config(self, new_config: dict[str, Any]) -> bool:
        self.reports: Iterator[Report] | None = None
        return True

    def step(self) -> dict[str, Any]:
        if self.reports is None:
            from search.engine.worker import Worker

            self.worker = self.worker or Worker(*self.config["run"])
            self.reports = self.worker.reports(self.config["job"])
        return {"report": next(self.reports)}

    @classmethod
    def default_resource_request(cls, config: dict[str, Any]) -> tune.PlacementGroupFactory:
        job = config["job"]
        return tune.PlacementGroupFactory([{"CPU": job.threads, "GPU": job.gpus}])


class _Over(Exception):
    """Leaves Tune's loop without its closing snapshot and analysis, which nobody would read."""


class _Dispatcher(tune.search.Searcher):
    """Asks the coordinator for a job only when a worker is free, so no decision is stale."""

    def __init__(self, coordinator: Coordinator, autoscale: bool, tick: Callable[[], None]) -> None:
        super().__init__()
        self.coordinator, self.autoscale, self.tick = coordinator, autoscale, tick
        self.jobs: dict[str, Job] = {}
        self.demand: list[Any] = []
        self.looked, self.share, self.starved = 0.0, 1.0, True

    def suggest(self, trial_id: str) -> dict[str, Any] | None:
        coordinator = self.coordinator
        self.tick()
        if time.monotonic() - self.looked > NODES_SECONDS:
            self._look()
        if len(coordinator.active) >= self.capacity.slots(1 / 8):
            return None
        job = coordinator.peek()
        self.starved = job is not None
        if job is None:
            if not coordinator.active:
                raise _Over
            return None
        job.threads = self.capacity.threads
        job.gpus = gpu_share(job, coordinator.trials, coordinator.options) if self.capacity.on_gpus else 0.0
        if not self.capacity.fits(job, coordinator.active):
            return None
        self.share = job.gpus or 1.0
        coordinator.start(job)
        self.jobs[trial_id] = job
        run = (coordinator.folder.uri, coordinator.manifest.id, coordinator.options.checkpoint_seconds)
        return {"job": job, "run": run}

    def _look(self) -> None:
        coordinator, options, self.looked = self.coordinator, self.coordinator.options, time.monotonic()
        resources = [node["Resources"] for node in ray.nodes() if node["Alive"]]
        nodes = [Node(have.get("CPU", 0), have.get("GPU", 0), have.get("memory", 0)) for have in resources]
        cpus = int(max((node.cpus for node in nodes), default=0))
        if cpus and "threads" not in coordinator.study.facts:  # It stays, since results depend on it.
            coordinator.study.note(threads=thread_count(nodes, options))
        self.capacity = Capacity(nodes, options, min(coordinator.study.facts.get("threads", 1), max(cpus, 1)))
        coordinator.workers = max(1, self.capacity.slots(self.share), len(coordinator.active))
        if self.autoscale:
            self._ask_for_nodes()

    def _ask_for_nodes(self) -> None:
        """Tasks that wait for a worker make the autoscaler add one. Unlike a request, they die with the driver."""
        slots, active = self.capacity.slots(self.share), len(self.coordinator.active)
        full = self.starved and (active >= slots or bool(self.coordinator.waiting))
        room = min(self.capacity.most - slots, self.coordinator.left().trials + len(self.coordinator.waiting))
        wanted = int(max(min(room, max(2, slots)), not slots)) if full else 0
        if self.demand:
            self.demand = ray.wait(self.demand, num_returns=len(self.demand), timeout=0)[1]
        while len(self.demand) > wanted:
            ray.cancel(self.demand.pop())
        task = _placeholder.options(num_cpus=self.capacity.threads, num_gpus=int(self.capacity.on_gpus))
        self.demand += [task.remote() for _ in range(wanted - len(self.demand))]

    def on_trial_complete(self, trial_id: str, result: Any = None, error: bool = False) -> None:
        pass

    def save(self, checkpoint_path: str) -> None:
        pass


@ray.remote
def _placeholder() -> None:
    pass


class _Recorder(FIFOScheduler):
    def __init__(self, dispatcher: _Dispatcher) -> None:
        super().__init__()
        self.coordinator, self.jobs = dispatcher.coordinator, dispatcher.jobs

    def on_trial_result(self, tune_controller: Any, trial: Any, result: dict[str, Any]) -> str:
        if self.coordinator.hear(self.jobs[trial.trial_id], result["report"]):
            return TrialScheduler.CONTINUE
        del self.jobs[trial.trial_id]
        return TrialScheduler.STOP

    def on_trial_error(self, tune_controller: Any, trial: Any) -> None:
        cause = (trial.get_error() or "no cause is known").strip()
        if job := self.jobs.pop(trial.trial_id, None):
            self.coordinator.lose(job, without_secrets(cause.splitlines()[-1]), "OutOfMemoryError" in cause)


def execute(coordinator: Coordinator, autoscale: bool, tick: Callable[[], None]) -> None:
    """Run jobs until the coordinator has no more. `tick` is called several times a second."""
    dispatcher = _Dispatcher(coordinator, autoscale, tick)
    with tempfile.TemporaryDirectory(prefix="qasearch-tune-") as scratch:
        try:
            tune.run(
                JobActor,
                name="qasearch",
                search_alg=dispatcher,
                scheduler=_Recorder(dispatcher),
                num_samples=-1,
                reuse_actors=True,
                storage_path=scratch,
                trial_dirname_creator=lambda trial: trial.trial_id,
                verbose=0,
            )
        except Exception as error:
            # Tune wraps what a scheduler raises.
            while isinstance(error, tune.TuneError) and isinstance(error.__context__, Exception):
                error = error.__context__
            if not isinstance(error, _Over):
                raise error from None
