"""TensorBoard's event files, written by the driver alone so that they are live on a cluster too."""

import re
import time
import uuid
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from tensorboard.compat.proto.event_pb2 import Event
from tensorboard.compat.proto.summary_pb2 import Summary
from tensorboard.compat.proto.tensor_pb2 import TensorProto
from tensorboard.compat.proto.types_pb2 import DT_STRING
from tensorboard.plugins.hparams import api_pb2, metadata, plugin_data_pb2
from tensorboard.plugins.text.metadata import create_summary_metadata
from tensorboard.summary.writer.record_writer import RecordWriter

from qa_models.errors import Unavailable
from search.engine.callbacks import Callback, Progress, SearchInfo
from search.engine.jobs import Report
from search.results.sentences import value_text
from search.space.points import Space
from search.store.storage import Storage
from search.strategy.trials import Trial
from search.strategy.verdict import Verdict

PUBLISH_SECONDS = 20.0  # between uploads to object storage
MORE_CURVES = ("f1", "exact", "avna")  # beside the scores that tables show
NOT_USED = "-"  # in the column of a conditional choice; a conditional number is left empty
_STATUSES = {
    "completed": api_pb2.STATUS_SUCCESS,
    "stopped": api_pb2.STATUS_SUCCESS,
    "diverged": api_pb2.STATUS_FAILURE,
    "failed": api_pb2.STATUS_FAILURE,
}


class TensorBoard(Callback):
    def __init__(self, storage: Storage, space: Space) -> None:
        self.storage, self.space = storage, space
        self.file = f"events.out.tfevents.{time.time_ns()}.{uuid.uuid4().hex[:6]}"
        self.unpublished: set[str] = set()
        self.published = 0.0
        self.numeric: dict[str, bool] = {}
        for dimension in space.dimensions:
            numbers = all(type(option) in (int, float) for option in dimension.options)
            self.numeric[dimension.key] = self.numeric.get(dimension.key, True) and numbers

    def on_search_start(self, search: SearchInfo) -> None:
        self.scores = search.objective.shown_scores
        self._describe_experiment()
        for trial in search.trials:  # A crash may have come between the study's line and its marker.
            self.on_trial_start(trial)
            self.on_trial_end(trial)

    def _describe_experiment(self) -> None:
        """One summary at the root names every column, or TensorBoard would take them from a single trial."""
        kinds = {True: api_pb2.DATA_TYPE_FLOAT64, False: api_pb2.DATA_TYPE_STRING}
        tags = [*(f"dev/{name}" for name in self.scores), "train/percent_done"]
        experiment = api_pb2.Experiment(
            hparam_infos=[api_pb2.HParamInfo(name=key, type=kinds[numeric]) for key, numeric in self.numeric.items()],
            metric_infos=[api_pb2.MetricInfo(name=api_pb2.MetricName(tag=tag)) for tag in tags],
        )
        self._write("", [_hparams(metadata.EXPERIMENT_TAG, experiment=experiment)])

    def on_trial_start(self, trial: Trial) -> None:
        if trial.role != "search":
            return
        info = plugin_data_pb2.SessionStartInfo(group_name=run_name(trial), start_time_secs=time.time())
        for key, numeric in self.numeric.items():
            if not numeric:
                info.hparams[key].string_value = value_text(trial.params.get(key, NOT_USED))
            elif key in trial.params:
                info.hparams[key].number_value = trial.params[key]
        self._write(run_name(trial), [_hparams(metadata.SESSION_START_INFO_TAG, session_start_info=info)])

    def on_trial_end(self, trial: Trial) -> None:
        """TensorBoard keeps the first status that it sees, so only a final one is written."""
        if trial.role == "search" and trial.state in _STATUSES:
            info = plugin_data_pb2.SessionEndInfo(status=_STATUSES[trial.state], end_time_secs=time.time())
            values = [_hparams(metadata.SESSION_END_INFO_TAG, session_end_info=info)]
            self._write(run_name(trial), values + ([_text("error", [[trial.error]])] if trial.error else []))

    def on_report(self, trial: Trial, report: Report) -> None:
        scalars = report.curves | {
            f"dev/{name}": report.scores[name] for name in (*self.scores, *MORE_CURVES) if report.scores
        }
        if scalars:
            scalars["train/percent_done"] = 100 * report.done
            values = [Summary.Value(tag=tag, simple_value=value) for tag, value in scalars.items()]
            if report.samples:
                values.append(_text("predictions", [("question", "gold answer", "prediction"), *report.samples]))
            self._write(run_name(trial), values, report.questions_seen)

    def on_tick(self, progress: Progress) -> None:
        if time.monotonic() - self.published >= PUBLISH_SECONDS:
            self._publish()

    def on_search_end(self, verdict: Verdict | None) -> None:
        self._publish()

    def _publish(self) -> None:
        with suppress(Unavailable):  # What is left goes next time.
            for name in sorted(self.unpublished):
                self.storage.push(name)
                self.unpublished.remove(name)
        self.published = time.monotonic()

    def _write(self, run: str, values: list[Any], step: int = 0) -> None:
        name = f"curves/{run}/{self.file}" if run else self.file
        path = self.storage.local / name
        events = [Event(wall_time=time.time(), step=step, summary=Summary(value=values))]
        if not path.exists():
            path.parent.mkdir(parents=True, exist_ok=True)
            events.insert(0, Event(wall_time=time.time(), file_version="brain.Event:2"))
        with path.open("ab") as file:
            for event in events:
                RecordWriter(file).write(event.SerializeToString())
        self.unpublished.add(name)


def run_name(trial: Trial) -> str:
    """The number, then the first few settings by their initials: `007_adam_lr=0.002_hs=48`."""
    if trial.role != "search":
        return f"{trial.number:03}_" + ("span_model" if trial.rerun_of is None else f"rerun_of_{trial.rerun_of:03}")
    parts = [f"{trial.number:03}"]
    for key, value in list(trial.params.items())[:4]:
        initials = "".join(word[:1] + re.sub(r"\D", "", word[1:]) for word in key.split("_"))
        parts.append(value.rsplit("/", 1)[-1][:20] if isinstance(value, str) else f"{initials}={value_text(value)}")
    return re.sub(r"[^A-Za-z0-9_.=+-]", "-", "_".join(parts))


def _hparams(tag: str, **content: Any) -> Any:
    return Summary.Value(
        tag=tag,
        metadata=metadata.create_summary_metadata(plugin_data_pb2.HParamsPluginData(**content)),
        tensor=metadata.NULL_TENSOR,
    )


def _text(tag: str, rows: Sequence[Sequence[str]]) -> Any:
    """A table. TensorBoard renders Markdown, so every mark that could start any becomes an entity."""

    def literal(text: str) -> bytes:
        return re.sub(r"[^\w ,]|_", lambda mark: f"&#{ord(mark[0])};", " ".join(text.split())[:500]).encode()

    tensor = TensorProto(dtype=DT_STRING, string_val=[literal(cell) for row in rows for cell in row])
    for size in (len(rows), len(rows[0])):
        tensor.tensor_shape.dim.add(size=size)
    return Summary.Value(tag=tag, metadata=create_summary_metadata(tag, ""), tensor=tensor)
