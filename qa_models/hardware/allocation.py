"""How a process gets memory for its tensors on the CPU. Nothing here imports torch."""

import ctypes
import os
import platform
from functools import cache
from pathlib import Path

# torch reads these when it first allocates, and first multiplies.
SETTINGS = {
    # Both caches keep compiled kernels for each batch shape. At their default of 1,024 that can be 0.5 GB.
    "ONEDNN_PRIMITIVE_CACHE_CAPACITY": "256",
    "LRU_CACHE_CAPACITY": "256",
}
if Path("/sys/kernel/mm/transparent_hugepage").exists():
    SETTINGS["THP_MEM_ALLOC_ENABLE"] = "1"  # In 4 kB pages, faulting in a step's tensors takes a quarter of it.


def configure() -> None:
    for name, value in SETTINGS.items():
        os.environ.setdefault(name, value)


@cache
def map_large_tensors() -> None:
    """Large tensors of ever-changing sizes leave holes in glibc's heap that can double a training's memory.

    From now on they get pages of their own. Faulting those in slows a small transformer by a tenth.
    """
    if platform.libc_ver()[0] == "glibc":
        m_trim_threshold, m_mmap_threshold = -1, -3
        libc = ctypes.CDLL(None)
        libc.mallopt(m_mmap_threshold, 4 << 20)
        libc.mallopt(m_trim_threshold, 64 << 20)
