"""The service on Ray's own autoscaler, with the chart's way of joining. test_autoscaler.py runs it."""

import sys
import tempfile
import time
from pathlib import Path

from tests.chaos.world import sabotaged
from tests.deploy import ray_cluster
from tests.support import answered, eventually, produce, scrape, started, status_when, text_posts
from topology.local.servers import local_servers
from topology.settings import Settings

METRICS = 9464


def service_settings(servers, bundle, **detectors):
    return Settings(
        kafka={"bootstrap_servers": servers.bootstrap_servers},
        redis={"url": servers.redis_url},
        topics={"partitions": 6},
        model={"bundle": bundle},
        reviews={"claim_encoder": None},
        detectors={"cpus": 1} | detectors,
        scaling={"latency_s": 4, "start_s": 5, "down_after_s": 5},
        monitoring={"port": METRICS},
        ray={"address": ray_cluster.ADDRESS, "own_node": True},
    )


def main(folder, bundle):
    env, sent, start = ray_cluster.prepare(folder) | sabotaged(folder / "switches"), [], time.monotonic()
    (folder / "switches/slow").write_text("0.02")

    def send(count):
        sent.extend(posts := text_posts(count, prefix=f"{len(sent)}-"))
        produce(settings, posts)

    def until(what, condition):
        status = status_when(settings, service, condition, timeout=180)
        nodes = ray_cluster.added_nodes(head)
        print(
            f"{time.monotonic() - start:4.0f} s  {what}: lag {status['lag']}, {nodes} added nodes", flush=True
        )
        return status

    def at_work(status):
        return [each["pid"] for each in status["detectors"] if each["partitions"]]

    with (
        local_servers(folder / "servers") as servers,
        ray_cluster.head(folder, env, most_workers=3) as head,
        ray_cluster.worker(folder, env) as evicted,
    ):
        settings = service_settings(servers, bundle, min=0, max=3)
        with started("run", folder=folder, settings=settings, env=env) as service:
            until("started", lambda status: True)
            send(100)
            until("one detector", at_work)
            send(3000)
            first = until("a backlog", lambda status: status["detectors"][0]["in_hand"])["detectors"][0]
            evicted.terminate()
            until("its node is drained", lambda status: first["pid"] not in at_work(status))
            evicted.wait(20)

            burst = until("three detectors", lambda status: len(at_work(status)) == 3)
            assert (ray_cluster.added_nodes(head), burst["lag"] > 0) == (3, True)
            assert {each["device"] for each in burst["detectors"]} == {"gpu:0"}
            (folder / "switches/slow").unlink()
            until("the backlog is gone", lambda status: status["lag"] == 0)
            until(
                "no detector or node",
                lambda status: not (status["detectors"] or ray_cluster.added_nodes(head)),
            )

            send(1)
            until("a post has woken it", lambda status: at_work(status) and status["lag"] == 0)
            eventually(lambda: scrape(METRICS)["hoaxwatch_posts_total"] == len(sent))
            assert scrape(METRICS)["hoaxwatch_restarts_total detector"] == 0
        assert service.returncode == 0
        assert answered(settings) == sorted(post["id"] for post in sent)
        log = (folder / "stderr").read_text()
        assert ("a node is draining" in log, "did not finish" in log) == (True, False)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch:  # Short, for Ray's sockets.
        main(Path(scratch), sys.argv[1])
