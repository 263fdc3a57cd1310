"""How long detection pauses on an upgrade and on the loss of Ray's head, with local nodes in place of pods.

Usage: python -m benchmarks.pauses [MODEL]

As Kubernetes would, it starts again whatever has exited. The model must have been compiled.
"""

import itertools
import json
import subprocess
import sys
import tempfile
import threading
import time
from contextlib import ExitStack
from datetime import datetime
from pathlib import Path

import numpy as np

from model.bundle import Bundle
from tests.deploy import ray_cluster
from tests.deploy.autoscaled import service_settings
from tests.support import eventually, started, verdicts
from tests.tiny_models import copy_of
from topology.local.servers import local_servers
from workers.events import Post
from workers.streams.feed import feed, paced
from workers.threads import in_background
from workers.view.store import Store


class Pod:
    def __init__(self, start):
        self._start, self._running = start, ExitStack()
        self.restart()

    def stop(self):
        self._running.close()

    def restart(self):
        self.stop()
        self.process = self._running.enter_context(self._start())

    def tend(self):
        if self.process.poll() is not None:
            self.restart()


def measure(folder, model):
    env, file, calm = ray_cluster.prepare(folder), folder / "settings.yaml", threading.Event()
    with ExitStack() as running:
        settings = service_settings(running.enter_context(local_servers(folder)), model, min=1, max=1, gpus=0)
        env = settings.as_environment() | env | {"HOAXWATCH_MODEL": "{}"}  # The file is to name the model.
        file.write_text(json.dumps({"model": {"bundle": model}}))
        head = Pod(lambda: ray_cluster.head(folder, env))
        worker = Pod(lambda: ray_cluster.worker(folder, env, gpus=0))
        supervisor = Pod(lambda: started("run", "--config", file, folder=folder, env=env))
        for pod in (head, worker, supervisor):
            running.callback(pod.stop)
        numbers = itertools.takewhile(lambda _: not calm.is_set(), itertools.count())
        posts = (Post(id=number, text=f"post {number}") for number in numbers)
        feeding = in_background(lambda: feed(paced(posts, 10), settings.kafka, settings.topics))
        running.callback(calm.set)

        def another_detector(before):
            for pod in (head, worker, supervisor):
                pod.tend()
            status = json.loads(Store(settings.redis).status() or "{}")
            return next(
                (
                    each["pid"]
                    for each in status.get("detectors", ())
                    if each["outcomes"] and each["pid"] != before
                ),
                None,
            )

        other = copy_of(Bundle.open(model), folder / "other")
        changes = {
            "a new model": lambda: file.write_text(json.dumps({"model": {"bundle": str(other)}})),
            "new settings": supervisor.restart,
            "a new cluster": lambda: [each.stop() for each in (supervisor, worker, head)],
            "the head is lost": head.stop,
        }
        pid, pauses = eventually(lambda: another_detector(None), 300), {}
        for name, change in changes.items():
            time.sleep(5)
            since = time.time()
            change()
            pid = eventually(lambda pid=pid: another_detector(pid), 300)
            times = sorted(
                datetime.fromisoformat(each["scored_at"]).timestamp() for each in verdicts(settings)
            )
            pauses[name] = np.diff([each for each in times if each > since - 2]).max()
        calm.set()
        sent = feeding.result()
        eventually(lambda: len(verdicts(settings)) >= sent)
        assert sorted(int(each["post_id"]) for each in verdicts(settings)) == list(range(sent))
    for name, seconds in pauses.items():
        print(f"| {name} | {seconds:.0f} s |")


if __name__ == "__main__":
    if sys.argv[1:2] == ["--inside"]:
        with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch:
            measure(Path(scratch), sys.argv[2])
    else:
        sys.exit(
            subprocess.call(ray_cluster.isolated(__spec__.name, "--inside", *sys.argv[1:] or ["fndb-siglip"]))
        )
