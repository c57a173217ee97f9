"""Running the coordinator's jobs on Ray Tune. Each Tune trial is one job, on a reused actor.

Tune's own state is thrown away: pausing is ending a job at a rung with a checkpoint in the run's
storage, and promoting is a new job that loads it.
"""

import tempfile
import time
from collections.abc import Iterator
from typing import Any

import ray
from ray import tune
from ray.tune.schedulers import FIFOScheduler, TrialScheduler

from search.cluster.demand import Demand
from search.cluster.placement import SHARES, Capacity, Node, gpu_share, thread_count
from search.engine.coordinator import Coordinator
from search.engine.jobs import Job, Report, WorkerSetup
from search.errors import without_secrets
from search.store.manifest import Options

NODES_SECONDS = 1.0  # between looks at the cluster's nodes


class RayDied(Exception):
    """The node that the driver belongs to is gone."""


class _Over(Exception):
    """Leaves Tune's loop without its closing snapshot and analysis, which nobody would read."""


def run_on_tune(coordinator: Coordinator, setup: WorkerSetup, options: Options, autoscale: bool) -> None:
    """Run jobs until the coordinator has no more."""
    dispatcher = _Dispatcher(coordinator, setup, options, autoscale)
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
            # Tune wraps what a searcher or a scheduler raises.
            while isinstance(error, tune.TuneError) and isinstance(error.__context__, Exception):
                error = error.__context__
            if not isinstance(error, _Over):
                raise error from None


class JobActor(tune.Trainable):
    def setup(self, config: dict[str, Any]) -> None:
        self.worker: Any = None
        self.reset_config(config)

    def reset_config(self, new_config: dict[str, Any]) -> bool:
        self.reports: Iterator[Report] | None = None
        return True

    def step(self) -> dict[str, Report]:
        if self.reports is None:
            from search.engine.worker import Worker

            self.worker = self.worker or Worker(self.config["setup"])
            self.reports = self.worker.reports(self.config["job"])
        return {"report": next(self.reports)}

    @classmethod
    def default_resource_request(cls, config: dict[str, Any]) -> tune.PlacementGroupFactory:
        job = config["job"]
        return tune.PlacementGroupFactory([{"CPU": job.threads, "GPU": job.gpus}])


class _Dispatcher(tune.search.Searcher):
    """Asks the coordinator for a job only when a worker is free, so no decision is stale.

    Tune calls `suggest` several times a second whether or not a worker has spoken, so it also keeps time.
    """

    def __init__(self, coordinator: Coordinator, setup: WorkerSetup, options: Options, autoscale: bool) -> None:
        super().__init__()
        self.coordinator, self.setup, self.options = coordinator, setup, options
        self.demand = Demand() if autoscale else None
        self.jobs: dict[str, Job] = {}  # by Tune's id
        self.tune_trials: dict[str, Any] = {}  # those that have not ended, likewise
        self.own_node = ray.get_runtime_context().get_node_id()
        self.share = 1.0  # of a GPU, that the last job took
        self.wants_more = True  # whether a job was ready at the last asking
        self._look_at_nodes()

    def suggest(self, trial_id: str) -> dict[str, Any] | None:
        coordinator = self.coordinator
        if time.monotonic() - self.looked > NODES_SECONDS:
            self._look_at_nodes()
        self._end_by_force(coordinator.tick())
        if len(coordinator.active) >= self.capacity.slots(min(SHARES)):
            return None
        job = coordinator.peek()
        self.wants_more = job is not None
        if job is None:
            if not coordinator.active:
                raise _Over
            return None
        job.threads = self.capacity.threads
        job.gpus = gpu_share(job, coordinator.trials, self.options) if self.capacity.on_gpus else 0.0
        if not self.capacity.fits(job, coordinator.active):
            return None
        self.share = job.gpus or 1.0
        coordinator.start(job)
        self.jobs[trial_id] = job
        return {"job": job, "setup": self.setup}

    def _end_by_force(self, jobs: list[Job]) -> None:
        """Tune can stop a trial only between two steps. A killed actor it takes for an error, and replaces."""
        self.jobs = {key: job for key, job in self.jobs.items() if job not in jobs}
        for key in self.tune_trials.keys() - self.jobs.keys():
            if actor := self.tune_trials[key].temporary_state.ray_actor:  # One that is still starting has none yet.
                ray.kill(actor)
                del self.tune_trials[key]

    def _look_at_nodes(self) -> None:
        coordinator, facts, self.looked = self.coordinator, self.coordinator.record.facts, time.monotonic()
        alive = {node["NodeID"]: node["Resources"] for node in ray.nodes() if node["Alive"]}
        if self.own_node not in alive:
            raise RayDied
        nodes = [Node(have.get("CPU", 0), have.get("GPU", 0), have.get("memory", 0)) for have in alive.values()]
        most_cpus = int(max(node.cpus for node in nodes))
        if most_cpus and facts.threads is None:
            facts.threads = thread_count(nodes, self.options)
            coordinator.record.save_facts()
        self.capacity = Capacity(nodes, self.options, threads=min(facts.threads or 1, max(most_cpus, 1)))
        coordinator.workers = max(1, self.capacity.slots(self.share), len(coordinator.active))
        if self.demand:
            self.demand.update(coordinator, self.capacity, self.share, self.wants_more)

    def on_trial_complete(self, trial_id: str, result: Any = None, error: bool = False) -> None:
        self.tune_trials.pop(trial_id, None)

    def save(self, checkpoint_path: str) -> None:
        pass


class _Recorder(FIFOScheduler):
    def __init__(self, dispatcher: _Dispatcher) -> None:
        super().__init__()
        self.dispatcher, self.coordinator = dispatcher, dispatcher.coordinator

    def on_trial_add(self, tune_controller: Any, trial: Any) -> None:
        self.dispatcher.tune_trials[trial.trial_id] = trial

    def on_trial_result(self, tune_controller: Any, trial: Any, result: dict[str, Any]) -> str:
        job = self.dispatcher.jobs.get(trial.trial_id)
        if job and self.coordinator.hear(job, result["report"]):
            return TrialScheduler.CONTINUE
        self.dispatcher.jobs.pop(trial.trial_id, None)
        self.dispatcher.tune_trials.pop(trial.trial_id, None)
        return TrialScheduler.STOP

    def on_trial_error(self, tune_controller: Any, trial: Any) -> None:
        cause = (trial.get_error() or "no cause is known").strip()
        if job := self.dispatcher.jobs.pop(trial.trial_id, None):
            self.coordinator.lose(job, without_secrets(cause.splitlines()[-1]), "OutOfMemoryError" in cause)
