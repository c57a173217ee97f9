"""The head's side: submitting the Ray job, being that job, and packing files for the laptop."""

import json
import shlex
import shutil
import sys
import tempfile
import time
import uuid
from collections.abc import Callable
from pathlib import Path
from typing import Any

from qa_models.errors import InputError
from search.cluster.launch import ANSWER
from search.errors import SearchFailed, without_secrets
from search.store.run_folder import HEARTBEAT, MANIFEST, STUDY, VERDICT, RunFolder
from search.store.storage import copy

BEGUN = "qasearch: the search has begun"
WAIT_SECONDS = 45  # for a worker to report. Nodes that must first boot take longer, and are not waited for.


def submit(address: str, parcel: Path, upload: bool) -> dict[str, Any]:
    """Start the job, and watch it until it has begun, been refused, or is only waiting for nodes."""
    from ray.job_submission import JobSubmissionClient

    try:
        client = JobSubmissionClient(address)
    except (ConnectionError, RuntimeError) as error:
        raise InputError(f"cluster: cannot reach Ray's Jobs API at {address}: {error}") from None
    job = client.submit_job(
        submission_id=f"qasearch-{uuid.uuid4().hex[:8]}",
        entrypoint=shlex.join(["python", "-m", "search.cluster.head", "job", "." if upload else str(parcel)]),
        runtime_env={"working_dir": str(parcel)} if upload else None,
    )
    deadline = float("inf")
    while time.monotonic() < deadline:
        ended = client.get_job_status(job).is_terminal()
        printed = client.get_job_logs(job)
        if ANSWER in printed:
            return {"job": job} | json.loads(printed.rpartition(ANSWER)[2].splitlines()[0])
        if ended:
            raise SearchFailed(f"the job {job} ended early:\n{without_secrets(printed[-2000:])}")
        if "\ntrial " in printed:  # A worker has reached the storage, and reported a result.
            break
        if BEGUN in printed:
            deadline = min(deadline, time.monotonic() + WAIT_SECONDS)
        time.sleep(1)
    return {"job": job, "state": "running"}


def job(parcel: Path) -> dict[str, Any]:
    from search.cli.console import show_progress
    from search.engine.driver import drive
    from search.store.definition import refuse_used, update_search

    show_progress()
    began, request = time.monotonic(), json.loads((parcel / "request.json").read_text())
    folder, new = RunFolder(request["out"]), "changes" not in request

    def prepare() -> None:
        if new:
            refuse_used(folder.storage)
            for path in sorted((parcel / "new").iterdir(), key=lambda path: path.name == MANIFEST):
                folder.storage.put(path, path.name)
        else:
            update_search(folder, request["changes"], portable=True)
        print(BEGUN, flush=True)

    try:
        if new:
            refuse_used(folder.storage)
        drive(folder, "auto", prepare, began, new)
    finally:
        if parcel.is_absolute():  # An uploaded parcel is the job's working folder, which Ray looks after.
            shutil.rmtree(parcel)
    return {"state": "finished"}


def pack(uri: str, purpose: str) -> dict[str, Any]:
    folder = RunFolder(uri)
    _ = folder.manifest
    wanted = {
        "status": [],
        "report": ["data/dev.json", "trials/*/dev_spans.json", "inputs/*/*.py"],
        "winner": ["best"],
    }
    target = Path(tempfile.mkdtemp(prefix="qasearch-"))
    for pattern in [MANIFEST, STUDY, HEARTBEAT, VERDICT, *wanted[purpose]]:
        for path in folder.storage.local.glob(pattern):
            copy(path, target / path.relative_to(folder.storage.local))
    return {"folder": str(target)}


def main(command: str, *arguments: str) -> int:
    actions: dict[str, Callable[[], dict[str, Any]]] = {
        "submit": lambda: submit("http://127.0.0.1:8265", Path(arguments[0]), upload=False),
        "job": lambda: job(Path(arguments[0])),
        "pack": lambda: pack(*arguments),
    }
    try:
        answer = actions[command]()
    except (InputError, SearchFailed) as error:
        answer = {"error": str(error), "status": 2 if isinstance(error, InputError) else 1}
    print(ANSWER + json.dumps(answer), flush=True)
    return answer.get("status", 0) if command == "job" else 0


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
