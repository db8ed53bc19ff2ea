"""Joining the cluster at RAY_ADDRESS, or starting a private Ray on this machine."""

import os
import secrets
import signal
import site
import sys
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any
from unittest.mock import patch

_cleanup = ExitStack()

_PRIVATE_ENVIRONMENT = {
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # Else Ray swaps 127.0.0.1 for the outside address.
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_TRAIN_ENABLE_PREEMPTION_WATCHER": "0",  # One more process to start, for nothing here.
    "GLOO_SOCKET_IFNAME": "lo0" if sys.platform == "darwin" else "lo",
    "NCCL_SOCKET_IFNAME": "lo",
}


def in_a_job() -> bool:
    """Whether there is a cluster to join. `ray job submit` sets this variable."""
    return bool(os.environ.get("RAY_ADDRESS"))


def connect() -> None:
    """Called by the first stage that needs Ray, so that a finished recipe never starts it."""
    import ray

    if ray.is_initialized():
        return
    if in_a_job():
        _start()
        return
    with no_outside_contact():
        _start(address="local", include_dashboard=False)


def _start(**options: Any) -> None:
    import ray

    _cleanup.callback(ray.shutdown)
    handler = signal.getsignal(signal.SIGTERM)
    ray.init(**options)
    if signal.getsignal(signal.SIGTERM) != handler:
        signal.signal(signal.SIGTERM, handler)  # Ray's own exits without a word.


def disconnect() -> None:
    """Stops a private Ray, and leaves a cluster running."""
    _cleanup.close()


@contextmanager
def no_outside_contact() -> Iterator[None]:
    """Around starting a head. For lack of settings, this uses private parts of Ray."""
    # A token of its own keeps Ray from writing one into the user's home.
    os.environ.update(_PRIVATE_ENVIRONMENT, RAY_AUTH_TOKEN=secrets.token_hex(32))
    from ray._private import ray_constants, services

    # Ray read its environment when it was imported.
    ray_constants.ENABLE_RAY_CLUSTER = False

    # The dashboard process asks three metadata addresses which cloud it is on, unless its home
    # has this file.
    home = Path(_cleanup.enter_context(tempfile.TemporaryDirectory(prefix="cage-ray-")))
    (home / "ray_bootstrap_config.yaml").write_text("{}")
    start_dashboard = services.start_api_server
    # Packages installed with `pip install --user` are found through the real home.
    user_base = site.getuserbase()

    def start_in_scratch_home(*arguments: Any, **options: Any) -> Any:
        with patch.dict(os.environ, HOME=str(home), PYTHONUSERBASE=user_base):
            return start_dashboard(*arguments, **options)

    with patch.object(services, "start_api_server", start_in_scratch_home):
        yield
