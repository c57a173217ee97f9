"""Keeping torch's threads quick on an idle machine, and harmless on a busy one.

Between two operations, OpenMP's threads spin for milliseconds before they sleep. With a core each, that is the
quickest way to wait. Without, a spinning thread holds the core that its partner needs, and an LSTM runs a hundred
times slower. OMP_WAIT_POLICY would fix one way for good, and is read only as torch is imported.

GNU OpenMP also stops spinning while it has more threads than there are cores (see GOMP_SPINCOUNT in its manual).
So while cores are short, we keep a team of extra threads asleep. The number of threads that compute is unchanged,
and so is every result. Waking a thread still costs time, so work whose last bits need not repeat uses fewer too.
"""

import ctypes
import os
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from itertools import islice

import psutil
import torch

from qa_models.hardware.cores import allowed_cores, usable_cores

LOOK_SECONDS = 0.1
CALM_LOOKS = 3  # in a row with a core for each thread, before they spin
SLACK = 0.3  # of a core: what other processes may use without counting as busy
LINGER_SECONDS = 2.0  # The watch outlasts a piece of work by this, so that a run of short calls shares one.


@contextmanager
def sharing_cores() -> Iterator[None]:
    """Meanwhile, torch's threads spin only if each has a core to itself. This also works as a decorator."""
    if torch.get_num_threads() == 1 or sys.platform != "linux" or not hasattr(_process(), "GOMP_parallel"):
        yield
        return
    watch = _watch
    watch.enter(torch.get_num_threads())
    try:
        yield
    finally:
        watch.leave()


@contextmanager
def only_free_cores() -> Iterator[Callable[[], None]]:
    """Yields a function to call between pieces of work. It cuts torch's threads to the cores that are free just now."""
    asked = torch.get_num_threads()

    def use(count: int) -> None:
        if count != torch.get_num_threads():
            torch.set_num_threads(count)

    def adapt() -> None:
        if (spare := _watch.spare) is not None:
            use(max(1, min(asked, int(spare + SLACK))))

    with sharing_cores():
        try:
            yield adapt
        finally:
            use(asked)


def free_cores() -> int:
    """How many cores other processes leave free, at the best of a few looks. This takes half a second."""
    return max(1, int(max(islice(_spare_cores(), 5)) + SLACK))


@cache
def _process() -> ctypes.CDLL:
    """The C functions that this process has loaded, torch's OpenMP among them."""
    return ctypes.CDLL(None)


class _Sleepers:
    """More idle OpenMP threads than there are cores. They last as long as the thread that started them."""

    def __init__(self) -> None:
        self.started, self.dismissed = threading.Event(), threading.Event()
        threading.Thread(target=self._hold, name="qasearch-sleepers", daemon=True).start()
        self.started.wait()

    def _hold(self) -> None:
        try:
            do_nothing = _process().free  # of a null pointer
            _process().GOMP_parallel(do_nothing, None, (os.cpu_count() or 1) + 1, 0)
        finally:
            self.started.set()
        self.dismissed.wait()


class _Watch:
    """Looks at the machine's load while there is work. Until it knows better, it takes the machine to be busy."""

    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.running = False
        self.users = self.threads = 0
        self.last_used = 0.0
        self.spare: float | None = None  # cores, at the last look
        self.sleepers: _Sleepers | None = None

    def enter(self, threads: int) -> None:
        with self.lock:
            if not self.running:
                self._let_spin(False)
                threading.Thread(target=self._run, name="qasearch-cores", daemon=True).start()
                self.running = True
            self.users, self.threads = self.users + 1, threads

    def leave(self) -> None:
        with self.lock:
            self.users, self.last_used = self.users - 1, time.monotonic()

    def _run(self) -> None:
        calm_looks, usable = 0, usable_cores()
        for spare in _spare_cores():
            with self.lock:
                if not self.users and time.monotonic() - self.last_used > LINGER_SECONDS:
                    self._let_spin(True)
                    self.running, self.spare = False, None
                    return
                self.spare = spare
                calm_looks = calm_looks + 1 if self.threads <= min(spare + SLACK, usable) else 0
                self._let_spin(calm_looks >= CALM_LOOKS)

    def _let_spin(self, spin: bool) -> None:
        if spin and self.sleepers:
            self.sleepers.dismissed.set()
            self.sleepers = None
        elif not spin and not self.sleepers:
            self.sleepers = _Sleepers()


def _spare_cores() -> Iterator[float]:
    """For one short stretch after another: how many of our cores were idle or ours."""

    def spare_seconds() -> float:
        allowed, cores = allowed_cores(), enumerate(psutil.cpu_times(percpu=True))
        return time.process_time() + sum(core.idle + core.iowait for number, core in cores if number in allowed)

    while True:
        began, before = time.monotonic(), spare_seconds()
        time.sleep(LOOK_SECONDS)
        yield (spare_seconds() - before) / (time.monotonic() - began)


def _forget_watch() -> None:
    """A forked process has none of its parent's threads."""
    global _watch
    _watch = _Watch()


_watch = _Watch()
if sys.platform == "linux":
    os.register_at_fork(after_in_child=_forget_watch)
