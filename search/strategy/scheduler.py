"""The interface of a scheduler: what a free worker should do next."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass

from search.strategy.plan import Plan, Size, make_plan
from search.strategy.trials import Trial


@dataclass(frozen=True)
class Left:
    """What remains of a search. A limit that the search does not have is None."""

    workers: int
    trials: int | None = None  # that may still be started
    seconds: float | None = None  # on the clock, less what the test scores and the report will take
    cost: float = 0.0  # seconds for one full training, as timed at the start; 0 without a budget

    @property
    def can_start(self) -> bool:
        """Whether the limits allow another trial."""
        return (self.trials is None or self.trials > 0) and (self.seconds is None or self.seconds > 0)


@dataclass(frozen=True)
class Start:
    """Train a new configuration, which the sampler chooses, as far as the first rung."""


@dataclass(frozen=True)
class Promote:
    """Continue a paused trial to its next rung."""

    trial: Trial


class Scheduler(ABC):
    """Decides which trials go on. It should keep no state, since a resumed search makes a new one.

    The search looks after the rest: it starts no trial past its limits, makes sure that one trial is
    trained to the end, reruns the best with further seeds, and stops what is still paused.
    """

    def plan(self, size: Size) -> Plan:
        """The rungs. This is called once, and its answer is kept in the study."""
        return make_plan(size)

    @abstractmethod
    def decide(self, trials: Sequence[Trial], plan: Plan, left: Left) -> Start | Promote | None:
        """None waits for the running trials, and ends the search if there are none.

        `trials` includes reruns and span models, whose `role` is not "search". Those never pause.
        """

    def hopeless(self, trials: Sequence[Trial], plan: Plan, left: Left) -> list[Trial]:
        """The paused trials that will never be promoted. They are stopped, which frees their checkpoints."""
        return []
