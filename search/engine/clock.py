"""The budget's clock."""

import time
from collections.abc import Callable


class Clock:
    """It counts on from what earlier drivers spent, and can stand still while the search cannot work."""

    def __init__(self, now: Callable[[], float] = time.monotonic) -> None:
        self.now = now
        self._zero = now()
        self._stopped_at: float | None = None

    @property
    def elapsed(self) -> float:
        stopped_at = self._stopped_at  # The heartbeat's thread reads the clock too.
        return (self.now() if stopped_at is None else stopped_at) - self._zero

    def set(self, elapsed: float) -> None:
        self._zero += self.elapsed - elapsed

    def stop(self) -> None:
        if self._stopped_at is None:
            self._stopped_at = self.now()

    def go(self) -> None:
        if self._stopped_at is not None:
            self._zero, self._stopped_at = self._zero + self.now() - self._stopped_at, None
