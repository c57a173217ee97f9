"""TensorBoard's event files in a run folder: one run for each trial, which moves when its name changes.

A run's folder holds a description, which is replaced, and files of curves, which only grow.
"""

import time
import uuid
from collections.abc import Sequence
from contextlib import suppress
from io import BytesIO
from pathlib import PurePosixPath
from typing import Any

from tensorboard.compat.proto.event_pb2 import Event
from tensorboard.compat.proto.summary_pb2 import Summary
from tensorboard.summary.writer.record_writer import RecordWriter

from qa_models.errors import Unavailable
from qa_models.files.atomic import atomic
from search.store.storage import Storage

CURVES = "curves"
DESCRIPTION = "events.out.tfevents.0.000000"  # It sorts first, so it counts over any description in an older file.


class EventFiles:
    def __init__(self, storage: Storage) -> None:
        self.storage = storage
        self._runs: dict[int, str] = {}  # by trial: where it is written now
        self._files: dict[int, str] = {}  # by trial: the name of the file of curves that is growing
        self._left_behind: dict[int, set[str]] = {}  # by trial: runs whose curves have yet to be moved
        self._unpublished: set[str] = set()

    def find_earlier_runs(self) -> None:
        for run in {PurePosixPath(name).parent.name for name in self.storage.files(CURVES)}:
            if (number := run.partition("_")[0].partition(".")[0]).isdecimal():
                self._left_behind.setdefault(int(number), set()).add(run)

    def run_of(self, number: int) -> str | None:
        return self._runs.get(number)

    def describe_root(self, values: Sequence[Any]) -> None:
        self._replace(DESCRIPTION, values)

    def describe_run(self, number: int, run: str, values: Sequence[Any]) -> None:
        """From now on the trial is the run of this name, and what it wrote under another follows it there."""
        if self._runs.get(number) == run:
            return
        earlier = self._left_behind.get(number, set()) | {self._runs.get(number, run)}
        self._left_behind[number], self._runs[number] = earlier - {run}, run
        self._files[number] = f"events.out.tfevents.{time.time_ns()}.{uuid.uuid4().hex[:6]}"
        self._replace(f"{CURVES}/{run}/{DESCRIPTION}", values)
        if not self.storage.remote:
            self.publish()

    def append(self, number: int, values: Sequence[Any], step: int) -> None:
        name = f"{CURVES}/{self._runs[number]}/{self._files[number]}"
        path = self.storage.local / name
        path.parent.mkdir(parents=True, exist_ok=True)
        records = _records(values, step, begins_file=not path.exists())
        with path.open("ab") as file:
            file.write(records)
        self._unpublished.add(name)

    def publish(self) -> None:
        with suppress(Unavailable):  # What is left goes next time.
            for name in sorted(self._unpublished):
                self.storage.push(name)
                self._unpublished.remove(name)
            for number in self._left_behind.keys() & self._runs.keys():
                for run in self._left_behind[number]:
                    self._move(f"{CURVES}/{run}", f"{CURVES}/{self._runs[number]}")
                del self._left_behind[number]

    def _move(self, old: str, new: str) -> None:
        """Copying comes first, so a crash loses nothing."""
        for name in self.storage.files(old):
            if name != f"{old}/{DESCRIPTION}":
                self.storage.put(self.storage.pull(name), new + name.removeprefix(old))
        self.storage.delete(old)

    def _replace(self, name: str, values: Sequence[Any]) -> None:
        with atomic(self.storage.local / name) as draft:
            draft.write_bytes(_records(values, step=0, begins_file=True))
        self._unpublished.add(name)


def _records(values: Sequence[Any], step: int, begins_file: bool) -> bytes:
    events = [Event(wall_time=time.time(), file_version="brain.Event:2")] if begins_file else []
    events.append(Event(wall_time=time.time(), step=step, summary=Summary(value=values)))
    records = BytesIO()
    for event in events:
        RecordWriter(records).write(event.SerializeToString())
    return records.getvalue()
