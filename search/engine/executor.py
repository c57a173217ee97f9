"""The interface of an executor: whatever runs the coordinator's jobs."""

from abc import ABC, abstractmethod
from typing import Self

from search.engine.coordinator import Coordinator


class Executor(ABC):
    """Ray Tune is one executor, and a simulated clock another. An executor decides nothing; it only does this:

    - keeps `coordinator.workers` at the number of jobs that it can run at once;
    - when a worker is free, takes the job from `coordinator.peek()`, and says so with `start(job)`;
    - passes each report to `hear(job, report)`, and lets the job go on only if that returns True;
    - tells `lose(job, cause)` of a worker that died;
    - calls `tick()` every second or so, reports or none, and ends by force the jobs that it returns.
    """

    def __enter__(self) -> Self:
        """Start whatever it needs."""
        return self

    def __exit__(self, *_: object) -> None:  # noqa: B027
        """Leave nothing running."""

    @abstractmethod
    def run(self, coordinator: Coordinator) -> None:
        """Run jobs until `peek()` gives none and none is active."""
