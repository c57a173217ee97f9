"""Starting a search's driver as a Ray job."""

import shlex
import time
import uuid
from dataclasses import replace
from pathlib import Path

from qa_models.errors import InputError
from search.cluster.messages import BEGUN, Answer
from search.errors import SearchFailed, without_secrets

WAIT_SECONDS = 45  # for a worker to report. Nodes that must first boot take longer, and are not waited for.


def submit(address: str, parcel: Path, upload: bool) -> Answer:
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
    begun_at = None
    while begun_at is None or time.monotonic() < begun_at + WAIT_SECONDS:
        ended = client.get_job_status(job).is_terminal()
        printed = client.get_job_logs(job)
        if answer := Answer.found_in(printed):
            return replace(answer, job=job)
        if ended:
            raise SearchFailed(f"the job {job} ended early:\n{without_secrets(printed[-2000:])}")
        if "\ntrial " in printed:  # A worker has reached the storage, and reported a result.
            break
        if begun_at is None and BEGUN in printed:
            begun_at = time.monotonic()
        time.sleep(1)
    return Answer(job, "running")
