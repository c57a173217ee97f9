"""What the driver asks of a worker, and what it hears back."""

from dataclasses import dataclass, field
from typing import Any, Literal


@dataclass(eq=False)
class Job:
    # check: fetch and validate an encoder or vectors; time: measure a training's cost;
    # train: take a trial to its next rung; test: score a finalist on the test questions
    kind: Literal["check", "time", "train", "test"]
    settings: dict[str, Any]
    trial: int = -1
    share: float = 1.0
    scored: int | None = None
    span_model: int | None = None  # the trial that trained it
    out_of_memory: int = 0  # 1: give it a whole GPU; from 2: halve its micro-batches each time
    paused_at: float | None = None  # the rung that it is promoted from, if no worker has taken it further
    gpus: float = 0.0
    threads: int = 1
    losses: int = 0  # workers that it has lost without saving any progress


@dataclass
class Report:
    """A job gives any number of these with the outcome "progress", then one with another."""

    outcome: Literal["progress", "done", "diverged", "out_of_memory", "error", "input", "storage"] = "progress"
    seconds: float = 0.0  # of the worker's time, since the last report
    times: dict[str, float] = field(default_factory=dict)  # of which
    began: float = 0.0  # the share of the schedule done before these seconds of training, and after
    done: float = 0.0
    closing: float = 0.0
    questions_seen: int = 0
    saved: bool = False  # whether it has just written a checkpoint
    curves: dict[str, float] = field(default_factory=dict)
    scores: dict[str, float] = field(default_factory=dict)
    samples: list[tuple[str, str, str]] = field(default_factory=list)  # question, gold answer, prediction
    memory: float | None = None
    weights: int = 0
    node: str = ""
    error: str = ""
    traceback: str = ""
