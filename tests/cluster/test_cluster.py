import os
import subprocess
import sys
import tempfile

import pytest

from tests.cluster.hosts import CHECKOUT


@pytest.mark.cluster
@pytest.mark.parametrize("provider", ["on_prem", "aws"])
def test_ray_up_search_lose_machines_and_ray_down(provider):
    assert os.geteuid() == 0, "the cluster tests make namespaces, so they need root"
    # Its own process namespace ends with the scenario, and takes every host's processes along.
    namespaces = ["unshare", "--net", "--mount", "--pid", "--fork", "--kill-child", "--mount-proc"]
    with tempfile.TemporaryDirectory(dir="/var/tmp") as folder:  # The hosts replace /tmp.
        scenario = [sys.executable, "-m", "tests.cluster.scenarios", provider, folder]
        assert subprocess.run([*namespaces, *scenario], cwd=CHECKOUT, timeout=1200).returncode == 0
