"""The only place where Ray starts. Left to itself, Ray calls outside hosts and listens beyond loopback.

Ray reads its switches when imported, so import it, and any module that does, inside `ray_session` only.
"""

import itertools
import logging
import os
import secrets
import socket
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, chdir, contextmanager, suppress
from pathlib import Path

import psutil
import structlog

from model.errors import HoaxwatchError
from model.files import cache_home
from topology.processes import child
from topology.settings import RaySettings
from topology.signals import stop_deferred

log = structlog.get_logger()

QUIET = {
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_USAGE_STATS_REPORT_URL": "http://127.0.0.1:1/",  # `ray start` reports even that it is disabled.
    "RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0",  # Under `uv run`, Ray would upload the current folder.
    "RAY_DEDUP_LOGS": "0",  # These two keep the actors' log lines whole, and so valid JSON.
    "RAY_DISABLE_WORKER_LOG_PREFIX": "1",
}
RAY_START = [
    sys.executable,
    "-P",
    "-m",
    "ray.scripts.scripts",
    "start",
    "--block",
    "--dashboard-agent-listen-port=0",
]
ON_LOOPBACK = {"RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0"}  # It does so on Linux too.
OBJECT_STORE_BYTES = 80 << 20
"""Near Ray's minimum: live posts never pass through Ray, and those of a replay do in small lots."""


def private_home(folder: Path) -> dict[str, str]:
    """The environment for Ray's own processes. Without this file they probe cloud metadata addresses."""
    (folder / "ray_bootstrap_config.yaml").write_text("{}\n")
    return {"HOME": str(folder), "XDG_CACHE_HOME": str(cache_home()), "RAY_AUTH_TOKEN": secrets.token_hex(32)}


@contextmanager
def ray_session(settings: RaySettings) -> Iterator[None]:
    """Join the named cluster, or run a private one for the length of the block. Once, on the main thread."""
    if "ray" in sys.modules:
        raise RuntimeError("Ray was imported before its switches were set")
    on_this_machine = not settings.address or settings.address.startswith(("127.", "localhost:"))
    os.environ.update(QUIET | (ON_LOOPBACK if on_this_machine and not settings.own_node else {}))
    import ray

    with ExitStack() as stack:
        # In the system's short temporary path, since Ray's sockets lie under it.
        folder = Path(
            stack.enter_context(tempfile.TemporaryDirectory(prefix="hw", ignore_cleanup_errors=True))
        )
        stack.callback(_shut_down)
        if settings.address and settings.own_node:
            with chdir(folder):
                stack.enter_context(_own_node(settings.address, folder))
            stack.callback(ray.shutdown)
        # Ray takes over SIGTERM. It also puts the current folder first on every actor's import path, where a
        # user's `model.py` would shadow our package.
        with stop_deferred(), chdir(folder):
            if settings.address:
                _join(settings.address)
            else:
                os.environ.update(private_home(folder))
                ray.init(
                    address="local",
                    include_dashboard=False,
                    num_gpus=settings.logical_gpus,
                    object_store_memory=OBJECT_STORE_BYTES,
                    logging_level=logging.ERROR,
                    _temp_dir=str(folder),
                )
        yield


def _join(address: str) -> None:
    import ray

    try:
        if address != "auto":
            _knock(address)  # Ray would try for minutes.
        ray.init(address=address, logging_level=logging.ERROR)
    except (OSError, ValueError, ray.exceptions.RayError) as error:
        cause = str(error).partition("\n")[0]
        raise HoaxwatchError(f"cannot join the Ray cluster at {address}: {cause}") from error


def _knock(address: str) -> str:
    """Gives our end's address."""
    host, _, port = address.rpartition(":")
    with socket.create_connection((host.strip("[]"), int(port)), timeout=10) as connection:
        return str(connection.getsockname()[0])


@contextmanager
def _own_node(address: str, folder: Path) -> Iterator[None]:
    """Ray lets a program join a cluster only from one of its nodes."""
    for tries in itertools.count():
        try:
            ours = _knock(address)
            break
        except OSError as error:
            if tries % 60 == 0:
                log.warning("waiting for Ray's head", address=address, why=str(error))
            time.sleep(0.5)
    flags = [
        f"--address={address}",
        f"--node-ip-address={ours}",
        "--num-cpus=0",
        "--num-gpus=0",
        f"--object-store-memory={OBJECT_STORE_BYTES}",
    ]
    changes = {"HOME": private_home(folder)["HOME"], "XDG_CACHE_HOME": str(cache_home())}
    changes |= {"PYTHONUNBUFFERED": "1", "RAY_GRACEFUL_SHUTDOWN_DRAIN_TIMEOUT_S": "0"}
    with (
        (said := folder / "node.log").open("w") as output,
        child(
            [*RAY_START, *flags], grace_s=10, env=os.environ | changes, stdout=output, stderr=output
        ) as node,
    ):
        while "Ray runtime started" not in said.read_text():
            if node.poll() is not None:
                cause = said.read_text().strip().rpartition("\n")[2]
                raise HoaxwatchError(f"cannot add a node to the Ray cluster at {address}: {cause}")
            time.sleep(0.1)
        yield


def _shut_down() -> None:
    import ray

    started = psutil.Process().children(recursive=True)
    ray.shutdown()
    # Ray's agents and idle workers notice only some seconds later that their node is gone.
    for process in started:
        with suppress(psutil.NoSuchProcess):
            process.kill()
