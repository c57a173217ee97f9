"""The laptop's side: sending a search to a cluster as a Ray job, and bringing its files back.

With a cluster's YAML file everything goes over the launcher's own SSH connection, so no port is
opened and the cluster's token never leaves the head.
"""

import json
import shlex
import subprocess
import sys
import tempfile
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

from qa_models.errors import InputError
from search.errors import SearchFailed
from search.store.run_folder import Manifest, RunFolder
from search.store.storage import Storage, storage_uri

if TYPE_CHECKING:
    from qa_models.data.splits import Splits

ANSWER = "qasearch-answer "  # begins the line on which the head answers


def is_remote(cluster: str | Path | None) -> bool:
    """Whether the driver runs there, and not here."""
    name = str(cluster or "")
    return name.startswith(("http://", "https://")) or name.lower().endswith((".yaml", ".yml"))


def run(cluster: str, out: str | Path, manifest: Manifest, splits: "Splits") -> dict[str, Any]:
    from search.store.definition import write_search

    uri = _remote_uri(out)
    with _parcel({"out": uri}) as parcel:
        write_search(RunFolder(parcel / "new"), manifest, splits, portable=True)
        return _submit(cluster, parcel)


def resume(cluster: str, folder: str | Path, changes: dict[str, Any]) -> dict[str, Any]:
    with _parcel({"out": _remote_uri(folder), "changes": changes}) as parcel:
        return _submit(cluster, parcel)


def download(cluster: str, folder: str | Path, purpose: str) -> RunFolder:
    """A local copy of those files of a folder on the cluster's mount that `purpose` needs."""
    if "://" in cluster:
        raise InputError(f"{folder}: to read a search through a Jobs address, keep it in s3://...")
    scratch = tempfile.TemporaryDirectory(prefix="qasearch-")
    there = _on_head(cluster, "pack", _remote_uri(folder), purpose)["folder"]
    try:
        _ray("rsync-down", cluster, f"{there}/", f"{scratch.name}/")
    finally:
        _ray("exec", cluster, shlex.join(["rm", "-r", there]))
    storage = Storage(scratch.name)
    storage.uri, storage.scratch = str(folder), scratch
    return RunFolder(storage)


def _remote_uri(where: str | Path) -> str:
    if "://" not in str(where) and not str(where).startswith("/"):
        raise InputError(f"{where}: on a cluster, use s3://... or the absolute path of a folder on a shared mount")
    return storage_uri(where)


@contextmanager
def _parcel(request: dict[str, Any]) -> Iterator[Path]:
    with tempfile.TemporaryDirectory(prefix="qasearch-") as folder:
        (Path(folder) / "request.json").write_text(json.dumps(request))
        yield Path(folder)


def _submit(cluster: str, parcel: Path) -> dict[str, Any]:
    if "://" in cluster:
        from search.cluster.head import submit

        return _checked(submit(cluster, parcel, upload=True))
    there = f"/tmp/qasearch-{uuid.uuid4().hex}"
    _ray("rsync-up", cluster, f"{parcel}/", f"{there}/")
    return _on_head(cluster, "submit", there)


def _on_head(cluster: str, *arguments: str) -> dict[str, Any]:
    # `ray exec` turns every failure into status 1, so the answer comes back as a line of JSON.
    printed = _ray("exec", cluster, shlex.join(["python", "-m", "search.cluster.head", *arguments]))
    return _checked(json.loads(printed.rpartition(ANSWER)[2].splitlines()[0]))


def _checked(answer: dict[str, Any]) -> dict[str, Any]:
    if "error" in answer:
        raise (InputError if answer["status"] == 2 else SearchFailed)(answer["error"])
    return answer


def _ray(command: str, cluster: str, *arguments: str) -> str:
    path = Path(cluster).expanduser().absolute()
    if not path.is_file():
        raise InputError(f"cluster: there is no file {cluster}")
    line = [sys.executable, "-m", "ray.scripts.scripts", command, str(path), *arguments]
    done = subprocess.run(line, stdin=subprocess.DEVNULL, capture_output=True, text=True)
    if done.returncode:
        last = "\n".join((done.stdout + done.stderr).strip().splitlines()[-8:])
        raise SearchFailed(f"`ray {command}` failed; is the cluster up (`ray up {cluster}`)?\n{last}")
    return done.stdout
