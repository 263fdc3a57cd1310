"""A Ray cluster of several nodes on this machine, in a network namespace that has only loopback."""

import fcntl
import json
import os
import socket
import struct
import sys
from contextlib import contextmanager, suppress

import psutil

from tests.support import eventually
from topology.cluster.start import OBJECT_STORE_BYTES, QUIET, RAY_START, private_home
from topology.processes import child

ADDRESS = "127.0.0.9:6379"
"""Like a Service's, it is not the head's own. The nodes have theirs too, so 127.0.0.1 has none."""
HEAD_ID = "f" * 51 + "00000"
"""What Ray's provider of local nodes takes the head to be."""
SIOCSIFFLAGS, IFF_UP = 0x8914, 1


def isolated(module, *arguments):
    """The command that runs a module with no network."""
    return [
        "unshare",
        "--net",
        "--uts",
        *["--map-root-user"] * bool(os.getuid()),
        sys.executable,
        "-m",
        module,
        *arguments,
    ]


def prepare(folder):
    """Call it first, in the namespace. Gives the environment of Ray's processes."""
    assert "lo" in (names := dict(map(reversed, socket.if_nameindex())))
    assert not any(psutil.net_if_stats()[name].isup for name in names), "this is not a new namespace"
    socket.sethostname("localhost")  # With no route, Ray takes the address of this name.
    with socket.socket() as handle:
        fcntl.ioctl(handle, SIOCSIFFLAGS, struct.pack("16sH22x", b"lo", IFF_UP))
    return QUIET | private_home(folder) | {"RAY_AUTH_MODE": "token", "RAY_TMPDIR": str(folder)}


@contextmanager
def node(folder, env, *flags):
    log, family = folder / f"node-{len(list(folder.glob('node-*')))}.log", []
    command = [*RAY_START, f"--object-store-memory={OBJECT_STORE_BYTES}", *flags]
    env = os.environ | env | {"PYTHONUNBUFFERED": "1"}
    with (
        log.open("w") as out,
        child(command, grace_s=1, env=env, cwd=folder, stdout=out, stderr=out) as process,
    ):
        try:
            eventually(lambda: "Ray runtime started" in log.read_text() or process.poll() is not None)
            assert process.poll() is None, log.read_text()
            yield process
        finally:
            with suppress(psutil.NoSuchProcess):
                family = [process, *process.children(recursive=True)]
            for each in family:
                with suppress(psutil.NoSuchProcess):
                    each.kill()


def worker(folder, env, gpus=1):
    return node(
        folder,
        env,
        f"--address={ADDRESS}",
        "--node-ip-address=127.0.0.3",
        "--num-cpus=1",
        f"--num-gpus={gpus}",
    )


def head(folder, env, most_workers=0):
    """Its autoscaler, the one that the chart asks for, adds nodes with a logical GPU each."""
    resources = {"CPU": 1, "GPU": 1, "object_store_memory": OBJECT_STORE_BYTES}
    config = {
        "cluster_name": "test",
        "max_workers": most_workers,
        "idle_timeout_minutes": 0.05,
        "head_node_type": "ray.head.default",
        "available_node_types": {
            "ray.head.default": {"resources": {"CPU": 0}, "node_config": {}, "max_workers": 0},
            "gpu": {"resources": resources, "node_config": {}, "min_workers": 0, "max_workers": most_workers},
        },
        "provider": {
            "type": "external",  # The type "fake_multinode" needs a file that Ray's wheel lacks.
            "module": "ray.autoscaler._private.fake_multi_node.node_provider.FakeMultiNodeProvider",
            "gcs_address": ADDRESS,
            "head_node_id": HEAD_ID,
            **dict.fromkeys(("use_node_id_as_ip", "disable_node_updaters", "launch_multiple"), True),
            "disable_launch_config_check": True,
        },
        "auth": {},
        "docker": {},
        "file_mounts": {},
        "cluster_synced_files": [],
        **{f"{name}_commands": [] for name in ("initialization", "setup", "head_setup", "worker_setup")},
        **{f"{name}_start_ray_commands": [] for name in ("head", "worker")},
    }
    (folder / "autoscaler.json").write_text(json.dumps(config))
    env = env | {
        "RAY_FAKE_CLUSTER": "1",
        "RAY_enable_autoscaler_v2": "1",
        "AUTOSCALER_UPDATE_INTERVAL_S": "1",
    }
    env |= dict.fromkeys(("RAY_CLOUD_INSTANCE_ID", "RAY_OVERRIDE_NODE_ID_FOR_TESTING"), HEAD_ID)
    flags = [
        "--head",
        "--node-ip-address=127.0.0.2",
        "--num-cpus=0",
        "--num-gpus=0",
        "--include-dashboard=false",
    ]
    return node(folder, env, *flags, f"--autoscaling-config={folder / 'autoscaler.json'}")


def added_nodes(head_process):
    def is_raylet(process):
        with suppress(psutil.NoSuchProcess):
            return process.name() == "raylet" and process.status() != psutil.STATUS_ZOMBIE

    return sum(map(bool, map(is_raylet, head_process.children(recursive=True)))) - 1
