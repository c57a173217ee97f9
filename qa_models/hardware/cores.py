"""How many cores this process may use. Nothing here imports torch."""

import os
from collections.abc import Iterator
from pathlib import Path

CGROUPS = Path("/sys/fs/cgroup")
MEMBERSHIP = Path("/proc/self/cgroup")


def usable_cores() -> int:
    """The cores that this process may run on, or as many whole ones as a container's CPU quota pays for."""
    return max(1, int(min([len(allowed_cores()), *_quotas()])))


def allowed_cores() -> set[int]:
    """The numbers of the cores that this process may run on."""
    if hasattr(os, "sched_getaffinity"):
        return os.sched_getaffinity(0)
    return set(range(os.cpu_count() or 1))


def _quotas() -> Iterator[float]:
    """In cores: the quota of this process's control group, and of each one above it, in either version's files."""
    lines = MEMBERSHIP.read_text().splitlines() if MEMBERSHIP.exists() else []
    for line in lines:
        _, controllers, name = line.split(":", 2)
        if not controllers:
            root, files = CGROUPS, ["cpu.max"]
        elif "cpu" in controllers.split(","):
            root, files = CGROUPS / "cpu", ["cpu.cfs_quota_us", "cpu.cfs_period_us"]
        else:
            continue
        group = Path(name.lstrip("/"))
        for folder in (group, *group.parents):  # A container often sees its own group as the root.
            try:
                quota, period = " ".join((root / folder / file).read_text() for file in files).split()
            except OSError:
                continue
            if quota.isdigit():  # No limit is written as "max" or -1.
                yield int(quota) / int(period)
