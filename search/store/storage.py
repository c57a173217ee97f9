"""A run folder's bytes, on a disk or in object storage.

Code always reads and writes under `local`. For object storage that is a scratch mirror, which
`pull` and `push` keep in step; for a disk or a mount it is the folder itself, and they do nothing.
"""

import os
import shutil
import tempfile
from contextlib import suppress
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from qa_models.errors import InputError
from qa_models.files.atomic import atomic, remove


class Storage:
    remote = False
    scratch: tempfile.TemporaryDirectory[str] | None = None  # a local copy, which goes when this does

    def __init__(self, uri: str) -> None:
        self.uri, self.local = uri, Path(uri)

    def pull(self, name: str) -> Path:
        """The up-to-date local copy of a file or folder, which does not exist if there is none."""
        return self.local / name

    def push(self, name: str) -> None:
        pass

    def release(self, name: str) -> None:
        """Free the local copy, if it is only a copy."""

    def delete(self, name: str) -> None:
        remove(self.local / name)

    def names(self, folder: str = "") -> list[str]:
        """What a folder holds, hidden files aside."""
        path = self.local / folder
        return [path.name] if path.is_file() else sorted(entry.name for entry in path.glob("[!.]*"))

    def put(self, source: Path, name: str) -> None:
        copy(source, self.local / name)
        self.push(name)


class ObjectStorage(Storage):
    remote = True

    def __init__(self, uri: str) -> None:
        from pyarrow import fs

        self.scratch = tempfile.TemporaryDirectory(prefix="qasearch-")
        self.uri, self.local = uri, Path(self.scratch.name)
        self.fs: Any
        try:
            if uri.startswith("s3://"):
                self.root, endpoint = uri.removeprefix("s3://"), os.environ.get("AWS_ENDPOINT_URL")
                region = None if endpoint else fs.resolve_s3_region(urlsplit(uri).netloc)
                patient = fs.AwsStandardS3RetryStrategy(max_attempts=8)  # A short outage should not stop a search.
                self.fs = fs.S3FileSystem(endpoint_override=endpoint, region=region, retry_strategy=patient)
            else:
                self.fs, self.root = fs.FileSystem.from_uri(uri)
            self.names()
        except (OSError, ValueError) as error:
            raise InputError(f"{uri}: cannot reach this storage: {error}") from None

    def _key(self, name: str) -> str:
        return f"{self.root}/{name}".rstrip("/")

    def _entries(self, name: str, recursive: bool) -> list[Any]:
        from pyarrow.fs import FileSelector

        return self.fs.get_file_info(FileSelector(self._key(name), allow_not_found=True, recursive=recursive))

    def _files(self, name: str) -> list[str]:
        if self.fs.get_file_info(self._key(name)).is_file:
            return [name]
        return [entry.path[len(self.root) + 1 :] for entry in self._entries(name, True) if entry.is_file]

    def pull(self, name: str) -> Path:
        self.release(name)
        for file in self._files(name):
            if not (self.local / file).resolve().is_relative_to(self.local.resolve()):
                raise InputError(f"{self.uri}: holds a key that leads out of the folder: {file}")
            with atomic(self.local / file) as draft, self.fs.open_input_file(self._key(file)) as source:
                source.download(str(draft), buffer_size=1 << 24)
        return self.local / name

    def push(self, name: str) -> None:
        path = self.local / name
        for file in [path] if path.is_file() else filter(Path.is_file, path.rglob("[!.]*")):
            key = self._key(file.relative_to(self.local).as_posix())
            # An object is replaced only when its upload completes.
            with file.open("rb") as source, self.fs.open_output_stream(key, compression=None) as target:
                shutil.copyfileobj(source, target, 1 << 24)

    def release(self, name: str) -> None:
        remove(self.local / name)

    def delete(self, name: str) -> None:
        self.release(name)
        for file in self._files(name):
            with suppress(FileNotFoundError):
                self.fs.delete_file(self._key(file))

    def names(self, folder: str = "") -> list[str]:
        return sorted(entry.base_name for entry in self._entries(folder, False))


def storage_uri(where: str | Path) -> str:
    """An absolute path, or a URI that is safe to record."""
    if "://" not in str(where):
        return str(Path(where).expanduser().absolute())
    parts = urlsplit(str(where))
    if "@" in str(where) or parts.query:
        raise InputError("the storage address holds credentials or options; give those in the environment")
    return parts.path if parts.scheme == "file" else str(where).rstrip("/")


def open_storage(where: str | Path) -> Storage:
    uri = storage_uri(where)
    return ObjectStorage(uri) if "://" in uri else Storage(uri)


def copy(source: Path, target: Path) -> None:
    with atomic(target) as draft:
        if source.is_dir():
            shutil.copytree(source, draft, ignore=shutil.ignore_patterns(".*"), copy_function=shutil.copyfile)
        else:
            shutil.copyfile(source, draft)
