"""The driver's life: take the lease, start Ray, run the jobs, write the results."""

import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

from qa_models.errors import InputError
from search.cli.progress import Progress
from search.cluster.session import ray_session
from search.engine.coordinator import Coordinator
from search.errors import SearchFailed, without_secrets
from search.results.report import write_report
from search.results.verdict import write_verdict
from search.space.points import Space
from search.store.lease import Lease
from search.store.run_folder import HEARTBEAT, RunFolder
from search.store.study import Study
from search.strategy.ranking import rank_finalists


def drive(folder: RunFolder, address: str | None, prepare: Callable[[], None], began: float, new: bool) -> None:
    """Run a search to its end. `prepare` writes or updates its definition, once the lease is held."""
    spent = (folder.read_json(HEARTBEAT) or {}).get("elapsed", 0.0)
    lease, written = Lease(folder), False
    lease.progress = lambda: {"elapsed": spent}
    try:
        with lease:
            prepare()
            written = new
            with folder.own_code():
                _search(folder, lease, address, began - spent)
    except InputError:
        # A search that was refused before it learned anything leaves its --out free for the next try.
        if written and not any(trial.results for trial in Study(folder).trials):
            for name in folder.storage.names():
                folder.storage.delete(name)
        raise
    except OSError as error:
        raise SearchFailed(f"could not write to {folder.uri}: {without_secrets(str(error))}") from error


def _search(folder: RunFolder, lease: Lease, address: str | None, started: float) -> None:
    study = Study(folder)
    study.begin()
    study.note(state="running", error=None)
    coordinator = Coordinator(study, Space(folder.manifest.space), started)
    lease.progress = lambda: {
        "elapsed": coordinator.elapsed,
        "done": {trial.number: trial.done for trial in study.trials if trial.state == "running"},
    }
    try:
        with ray_session(address), _sigterm_interrupts(), Progress(coordinator) as progress:
            from search.cluster.tune_executor import execute

            def tick() -> None:
                lease.check()
                progress.refresh()
                coordinator.board.publish(at_most_every=20)

            execute(coordinator, autoscale=bool(address), tick=tick)
        if not rank_finalists(study.trials):
            causes = [trial.error for trial in study.trials if trial.error]
            raise SearchFailed(f"no trial was trained to its end{f': {causes[0]}' if causes else ''}")
        write_verdict(study, coordinator.elapsed)
        write_report(study, finished=True)
        study.note(state="finished")
    except (SearchFailed, InputError) as error:
        with suppress(OSError, SearchFailed):
            lease.check()
            study.note(state="failed", error=str(error))
        raise
    finally:
        with suppress(OSError):
            coordinator.board.publish()


@contextmanager
def _sigterm_interrupts() -> Iterator[None]:
    def interrupt(*_: Any) -> None:
        raise KeyboardInterrupt

    if threading.current_thread() is not threading.main_thread():
        yield
        return
    before = signal.signal(signal.SIGTERM, interrupt)
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, before)
