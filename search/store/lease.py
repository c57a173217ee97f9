"""One driver to a run folder, and a heartbeat that tells others whether it is alive."""

import threading
import time
import uuid
from collections.abc import Callable
from contextlib import ExitStack, suppress
from typing import Any, Self

from qa_models.errors import InputError
from search.errors import SearchFailed
from search.store.run_folder import HEARTBEAT, RunFolder

BEAT_SECONDS = 3.0
STALE_SECONDS = 30.0


class Lease:
    """On a disk, a lock that dies with its process. Object storage has none, so the heartbeat serves."""

    def __init__(self, folder: RunFolder) -> None:
        self.folder, self.id = folder, uuid.uuid4().hex
        self.progress: Callable[[], dict[str, Any]] = dict
        self._stop, self._held = threading.Event(), ExitStack()
        self._confirmed, self._lost = time.monotonic(), False

    def __enter__(self) -> Self:
        from filelock import FileLock, Timeout

        busy = InputError(f"{self.folder.uri}: another driver is running this search")
        if self.folder.storage.remote:
            self._wait_for_silence(busy)
            self._beat()
            time.sleep(1)  # Of two drivers that start together, the later writer wins.
            if self._taken():
                raise busy
        else:
            try:
                self._held.enter_context(FileLock(self.folder.storage.local / ".lock", timeout=0.5))
            except Timeout:
                raise busy from None
        self._thread = threading.Thread(target=self._keep_beating, daemon=True)
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._stop.set()
        self._thread.join()
        with self._held, suppress(OSError):
            if not self._taken():
                self._beat(alive=False)

    def check(self) -> None:
        """Call before writing: a driver that was silent for too long may have been replaced."""
        if self._lost or (time.monotonic() - self._confirmed > STALE_SECONDS / 2 and self._taken()):
            raise SearchFailed(f"{self.folder.uri}: another driver has taken over this search")

    def _wait_for_silence(self, busy: InputError) -> None:
        first, began = self.folder.read_json(HEARTBEAT), time.monotonic()
        while _fresh(first) and time.monotonic() - began < STALE_SECONDS:
            time.sleep(1)
            if self.folder.read_json(HEARTBEAT) != first:
                raise busy

    def _taken(self) -> bool:
        if not self.folder.storage.remote:
            return False
        with _READING:
            return (self.folder.read_json(HEARTBEAT) or {"id": self.id})["id"] != self.id

    def _beat(self, alive: bool = True) -> None:
        with _READING:
            self.folder.write_json(HEARTBEAT, {"id": self.id, "alive": alive, "time": time.time()} | self.progress())
        self._confirmed = time.monotonic()

    def _keep_beating(self) -> None:
        while not self._lost:
            with suppress(OSError):  # The driver's own next write will report a full disk or a lost network.
                self._lost = self._taken()
                if not self._lost:
                    self._beat()
            if self._stop.wait(BEAT_SECONDS):
                return


_READING = threading.Lock()  # Both threads go through the same local copy.


def _fresh(heartbeat: dict[str, Any] | None) -> bool:
    return heartbeat is not None and heartbeat["alive"] and time.time() - heartbeat["time"] < STALE_SECONDS


def driver_alive(folder: RunFolder, heartbeat: dict[str, Any] | None) -> bool:
    from filelock import FileLock, Timeout

    lock = folder.storage.local / ".lock"
    if lock.exists():
        try:
            with FileLock(lock, timeout=0):
                return False
        except Timeout:
            return True
        except OSError:  # A reader may lack the right to lock.
            pass
    return _fresh(heartbeat)
