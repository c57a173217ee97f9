"""Optuna's journal file, written so that a crash at any moment loses at most the line being added."""

import json
import os
from typing import Any

from optuna.storages.journal import BaseJournalBackend

from qa_models.errors import DamagedFile
from search.store.run_folder import STUDY
from search.store.storage import Storage


class Journal(BaseJournalBackend):
    """The run's lease stands in for Optuna's lock, and a torn last line is dropped."""

    def __init__(self, storage: Storage) -> None:
        self.storage, self.path = storage, storage.pull(STUDY)
        lines = self.path.read_bytes().split(b"\n")[:-1] if self.path.exists() else []
        entries = [_parse(line) for line in lines]
        if entries and entries[-1] is None:
            del entries[-1], lines[-1]
        if None in entries:
            raise self.damaged(entries.index(None) + 1)
        self.size = sum(len(line) + 1 for line in lines)
        self.unread: list[Any] = entries
        self.count = len(entries)

    def damaged(self, line: int | None = None) -> DamagedFile:
        """Later lines depend on earlier ones, so skipping one could give a trial another's results."""
        place = f"{self.storage.uri}/{STUDY}" + (f", line {line}" if line else "")
        remedy = ", or delete that line and all after it, and `resume` will redo what they recorded" if line else ""
        return DamagedFile(f"{place}: is damaged. Restore the file from a copy{remedy}")

    def read_logs(self, log_number_from: int) -> list[dict[str, Any]]:
        self.unread = self.unread[len(self.unread) - (self.count - log_number_from) :]
        return self.unread

    def append_logs(self, logs: list[dict[str, Any]]) -> None:
        lines = [json.dumps(log, separators=(",", ":")) + "\n" for log in logs]
        self.storage.attempt(lambda: self._append("".join(lines).encode()))
        self.unread += map(json.loads, lines)
        self.count += len(logs)

    def _append(self, content: bytes) -> None:
        with self.path.open("ab") as file:
            file.truncate(self.size)
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        self.size += len(content)


def _parse(line: bytes) -> dict[str, Any] | None:
    try:
        entry = json.loads(line)
    except ValueError:
        return None
    return entry if isinstance(entry, dict) and "op_code" in entry else None
