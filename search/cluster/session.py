"""Starting a private Ray, or joining a cluster's."""

import logging
import os
import subprocess
import sys
import tempfile
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from unittest import mock

from qa_models.errors import InputError

_ALWAYS = {
    "RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0",  # Under `uv run`, Ray would upload the folder and build a venv.
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_AIR_NEW_OUTPUT": "0",  # The newer output prints even when told to be silent.
    "HF_HUB_DISABLE_TELEMETRY": "1",
    "TUNE_DISABLE_AUTO_CALLBACK_LOGGERS": "1",
    "TUNE_DISABLE_SIGINT_HANDLER": "1",
    "TUNE_DISABLE_STRICT_METRIC_CHECKING": "1",
    "TUNE_GLOBAL_CHECKPOINT_S": "1000000000",
    "TUNE_MAX_PENDING_TRIALS_PG": "10000",
    "TUNE_PRINT_ALL_TRIAL_ERRORS": "0",
}
_EMBEDDED = {
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # Despite its name, this keeps every port on loopback.
    "RAY_enable_worker_prestart": "0",
    "RAY_worker_niceness": "0",  # At Ray's 15, any other busy program would starve the trials.
}


@contextmanager
def ray_session(address: str | None) -> Iterator[None]:
    with ExitStack() as stack:
        stack.enter_context(mock.patch.dict(os.environ, _ALWAYS | ({} if address else _EMBEDDED)))
        stack.enter_context(warnings.catch_warnings(action="ignore"))
        import ray

        if not ray.is_initialized():  # A program that started Ray itself keeps it.
            quiet = {"logging_level": logging.CRITICAL, "log_to_driver": False}
            if address:
                try:
                    ray.init(address, **quiet)
                except (ConnectionError, ValueError) as error:
                    raise InputError(f"cluster: cannot join Ray at '{address}': {error}") from None
            else:
                scratch = stack.enter_context(_watched_scratch())
                # Even with no dashboard, its server would start only to query cloud metadata addresses.
                with (
                    mock.patch("ray._private.node.Node.start_api_server"),
                    mock.patch("ray._private.ray_constants.ENABLE_RAY_CLUSTER", False),
                ):
                    ray.init(
                        "local",
                        include_dashboard=False,
                        object_store_memory=2**27,
                        _temp_dir=scratch,
                        **quiet,
                    )
            stack.callback(ray.shutdown)
        for name in ("ray", "ray.tune", "ray.air", "ray.train"):
            logging.getLogger(name).setLevel(logging.CRITICAL)
        yield


@contextmanager
def _watched_scratch() -> Iterator[str]:
    """A folder for Ray, and a janitor that clears away it and Ray's processes however this one ends."""
    # Ray's sockets go inside it, and a socket's path may be only about 100 bytes.
    scratch = tempfile.mkdtemp(prefix="qas", dir="/tmp" if os.name == "posix" else None)
    script = str(Path(__file__).with_name("janitor.py"))
    command = [sys.executable, "-P", script, scratch]
    with (
        subprocess.Popen(command, stdin=subprocess.PIPE, start_new_session=True),
        mock.patch.dict(os.environ, QASEARCH_RAY=scratch),
    ):
        yield scratch
