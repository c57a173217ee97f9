"""Waits for the driver to end, even by `kill -9`, then clears away its private Ray.

Run as a script with Ray's folder as its argument. The driver holds its standard input open.
"""

import os
import shutil
import sys
from contextlib import suppress

import psutil


def _belongs(process: psutil.Process, scratch: str) -> bool:
    """Everything that Ray starts inherits the mark. A worker overwrites it with its title, but logs there."""
    with suppress(psutil.Error):
        if process.environ().get("QASEARCH_RAY") == scratch:
            return True
        titled = process.name().startswith("ray::")
        return titled and any(file.path.startswith(scratch + os.sep) for file in process.open_files())
    return False


def main(scratch: str) -> None:
    driver = os.getppid()
    sys.stdin.read()
    for _ in range(3):  # A process may start another just before it is killed.
        found = [p for p in psutil.process_iter() if p.pid != driver and _belongs(p, scratch)]
        for process in found:
            with suppress(psutil.Error):
                process.kill()
        if not found:
            break
        psutil.wait_procs(found, timeout=0.2)
    shutil.rmtree(scratch, ignore_errors=True)


if __name__ == "__main__":
    main(sys.argv[1])
