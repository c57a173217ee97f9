"""A trial as plain data."""

from dataclasses import dataclass, field
from typing import Any, Literal

State = Literal["running", "paused", "stopped", "completed", "diverged", "failed"]
Role = Literal["search", "rerun", "span_model"]

RUNG_SCORE = "f1_auc"


@dataclass
class Trial:
    number: int
    params: dict[str, Any] = field(default_factory=dict)  # the searched settings
    settings: dict[str, Any] = field(default_factory=dict)  # the whole recipe
    role: Role = "search"
    rerun_of: int | None = None
    needs: int | None = None  # the trial that trains the span model which this one starts from
    start_name: str | None = None  # the starting recipe that it is
    state: State = "running"
    target: int = 0  # the highest rung that it has been sent to
    results: list[dict[str, float]] = field(default_factory=list)  # dev scores at each rung reached
    done: float = 0.0  # the share of its schedule that is trained
    seconds: float = 0.0  # worker time spent on it
    times: dict[str, float] = field(default_factory=dict)  # of which: training, rung and final scoring
    cost: float = 0.0  # measured: seconds for its whole schedule
    closing: float = 0.0  # measured: seconds to score and save it at the end
    memory: float | None = None  # measured: its peak share of a GPU's memory
    weights: int = 0
    out_of_memory: int = 0  # times
    error: str | None = None

    @property
    def bad(self) -> bool:
        return self.state in ("diverged", "failed")

    @property
    def metrics(self) -> dict[str, float]:
        return self.results[-1] if self.results else {}

    def score(self, rung: int) -> float:
        return self.results[rung][RUNG_SCORE]

    def seconds_to(self, share: float) -> float:
        return self.cost * max(share - self.done, 0) + (self.closing if share == 1 else 0)
