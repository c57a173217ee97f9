"""Keeping the tests' Ray and AWS clients away from cloud metadata addresses and usage servers."""

import os
import shutil
import subprocess
from functools import cache

QUIET = {
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_USAGE_STATS_REPORT_URL": "http://127.0.0.1:9/",
    "AWS_EC2_METADATA_DISABLED": "true",
    "HF_HUB_DISABLE_TELEMETRY": "1",
}


@cache
def loopback_only():
    """The start of a command line that leaves a command no network but loopback, where that is possible."""
    prefix = ["unshare", "--net", *(["--map-root-user"] if os.geteuid() else [])]
    prefix += ["sh", "-c", 'ip link set lo up && exec "$@"', "sh"]
    works = shutil.which("unshare") and subprocess.run([*prefix, "true"], capture_output=True).returncode == 0
    return prefix if works else []
