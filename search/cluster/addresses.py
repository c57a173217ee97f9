"""What `--cluster` means."""

import os
from pathlib import Path


def is_remote(cluster: str | Path | None) -> bool:
    """Whether the driver runs there, and not here."""
    name = str(cluster or "")
    return name.startswith(("http://", "https://")) or name.lower().endswith((".yaml", ".yml"))


def ray_address(cluster: str | Path | None) -> str | None:
    """For a driver that runs here: the Ray to join, or None to start a private one."""
    address = str(cluster or os.environ.get("RAY_ADDRESS") or "local")
    return None if address == "local" else address
