"""One driver to a run folder, with a heartbeat that tells others whether it is alive."""

import threading
import time
import uuid
from collections.abc import Callable
from contextlib import ExitStack, suppress
from dataclasses import asdict, replace
from typing import Self

from qa_models.errors import InputError, Unavailable
from search.errors import SearchFailed
from search.store.heartbeat import STALE_SECONDS, Heartbeat, read_heartbeat
from search.store.run_folder import HEARTBEAT, RunFolder

BEAT_SECONDS = 3.0
SETTLE_SECONDS = 1.0  # Of two drivers that start together on object storage, the later writer within this wins.


class Lease:
    """On a disk, a lock that dies with its process. Object storage has none, so the heartbeat serves."""

    def __init__(self, folder: RunFolder) -> None:
        self.folder, self.id = folder, uuid.uuid4().hex
        self.inherited = Heartbeat()  # the last driver's
        self.progress: Callable[[], Heartbeat] = lambda: self.inherited
        self._stop, self._held = threading.Event(), ExitStack()
        self._confirmed, self._lost = time.monotonic(), False
        self._one_thread = threading.Lock()  # Both threads go through the same local copy.

    def __enter__(self) -> Self:
        busy = InputError(f"{self.folder.uri}: another driver is running this search")
        if self.folder.storage.remote:
            self._take_by_heartbeat(busy)
        else:
            self._take_by_lock(busy)
        self._thread = threading.Thread(target=self._keep_beating, daemon=True)
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self.stop_beating()
        self._held.close()

    def stop_beating(self) -> None:
        """Write the last heartbeat, which says that the driver has ended."""
        if self._stop.is_set():
            return
        self._stop.set()
        self._thread.join()
        with suppress(OSError, Unavailable):
            if not self._taken():
                self._beat(alive=False)

    def check(self) -> None:
        """Call before writing: a driver that was silent for too long may have been replaced."""
        if self._lost or (time.monotonic() - self._confirmed > STALE_SECONDS / 2 and self._taken()):
            raise SearchFailed(f"{self.folder.uri}: another driver has taken over this search")

    def _take_by_lock(self, busy: InputError) -> None:
        from filelock import FileLock, Timeout

        try:
            self._held.enter_context(FileLock(self.folder.storage.local / ".lock", timeout=0.5))
        except Timeout:
            raise busy from None
        self.inherited = read_heartbeat(self.folder)

    def _take_by_heartbeat(self, busy: InputError) -> None:
        self.inherited, began = read_heartbeat(self.folder), time.monotonic()
        while self.inherited.fresh and time.monotonic() - began < STALE_SECONDS:
            time.sleep(1)
            if read_heartbeat(self.folder) != self.inherited:
                raise busy
        try:
            self._beat()
            time.sleep(SETTLE_SECONDS)
            taken = self._taken()
        except KeyboardInterrupt:
            self._beat(alive=False)
            raise
        if taken:
            raise busy

    def _taken(self) -> bool:
        if not self.folder.storage.remote:
            return False
        with self._one_thread:
            return read_heartbeat(self.folder).id not in (self.id, "")

    def _beat(self, alive: bool = True) -> None:
        heartbeat = replace(self.progress(), id=self.id, alive=alive, time=time.time())
        with self._one_thread:
            self.folder.write_json(HEARTBEAT, asdict(heartbeat))
        self._confirmed = time.monotonic()

    def _keep_beating(self) -> None:
        while not self._lost:
            with suppress(OSError, Unavailable):  # The driver's own next write will meet the same fault.
                self._lost = self._taken()
                if not self._lost:
                    self._beat()
            if self._stop.wait(BEAT_SECONDS):
                return


def driver_alive(folder: RunFolder, heartbeat: Heartbeat) -> bool:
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
    return heartbeat.fresh
