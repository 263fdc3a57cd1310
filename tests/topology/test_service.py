"""`hoaxwatch run` as an operator uses it, on real Kafka, Redis and Ray."""

import ipaddress
import json
import os
import signal
import subprocess
import sys
from contextlib import closing, suppress
from pathlib import Path

import jsonschema
import psutil
import pytest
import redis
from kafka import KafkaAdminClient

from tests.support import (
    alive,
    answered,
    create_posts_topic,
    eventually,
    hoaxwatch,
    produce,
    records,
    started,
    status_when,
    text_posts,
    verdicts,
)
from tests.tiny_models import copy_of
from workers.view.store import Store

SCHEMAS = Path(__file__).parents[2] / "docs/schemas"


@pytest.fixture
def settings(settings, tiny, host):
    create_posts_topic(settings)
    return settings.with_changes(
        model={"bundle": tiny.locator}, images={"base": host.url, "timeout_s": 60, "deadline_s": 60}
    )


def sharing(status):
    owned = [detector["partitions"] for detector in status["detectors"]]
    return all(owned) and sorted(number for each in owned for number in each) == [0, 1, 2, 3]


def addresses(processes):
    found = set()
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            found |= {end.ip for each in process.net_connections() for end in (each.laddr, each.raddr) if end}
    return {ipaddress.ip_address(address.removeprefix("::ffff:")) for address in found}


def test_the_way_of_a_post(settings, labelled, host, tmp_path):
    (tmp_path / "model.py").write_text("raise SystemExit('a user file shadowed the package')")
    client, prefix = redis.Redis.from_url(settings.redis.url.get_secret_value()), settings.redis.prefix

    def stored(post_id):
        return json.loads(client.get(f"{prefix}:verdict:{post_id}") or "{}")

    with started("run", folder=tmp_path, settings=settings) as service:
        assert hoaxwatch("feed", labelled, settings=settings).returncode == 0
        status_when(settings, service, lambda status: status["lag"] == 0)
        posts = [json.loads(line) for line in labelled.read_text().splitlines()]
        assert answered(settings) == sorted(post["id"] for post in posts)
        eventually(lambda: all(stored(verdict["post_id"]) == verdict for verdict in verdicts(settings)))
        jsonschema.validate(posts[0], json.loads((SCHEMAS / "post.schema.json").read_text()))

        # The first version waits for its image while an edit, a delete and a bad event overtake it.
        produce(
            settings,
            [{"id": name, "text": "first", "images": ["held"]} for name in ("edited", "deleted")],
            partition=0,
        )
        produce(settings, [{"id": "edited", "text": "second"}], partition=0)
        produce(settings, [None], key=b"deleted", partition=0)
        produce(settings, [b"\xff not a post"], key=b"k", headers=[("trace", b"1")], partition=0)
        eventually(lambda: stored("edited") and records(settings, settings.topics.dead_letters))
        host.release.set()
        eventually(lambda: len(verdicts(settings)) == len(posts) + 4)
        late = [verdict for verdict in verdicts(settings) if verdict["text"] == "first"]
        produce(settings, [*late, stored("0-0")], settings.topics.rescores)
        eventually(lambda: len(verdicts(settings)) == len(posts) + 7 and stored("0-0")["revision"] == 1)

        assert hoaxwatch("review", "add", "real", "--post", "edited", settings=settings).returncode == 0
        eventually(lambda: stored("edited")["basis"] == "review")

        assert "openvino" in hoaxwatch("status", settings=settings).stdout
        family = service.children(recursive=True)
        assert {address.is_loopback for address in addresses([service, *family])} == {True}

    assert (service.returncode, alive(family)) == (0, [])
    assert (stored("edited")["text"], stored("deleted")) == ("second", {})
    (letter,) = records(settings, settings.topics.dead_letters)
    assert (letter.key, letter.value) == (b"k", b"\xff not a post")
    assert {("trace", b"1"), ("hoaxwatch.reason", b"not_json"), ("hoaxwatch.partition", b"0")} < set(
        letter.headers
    )
    schema = jsonschema.Draft202012Validator(json.loads((SCHEMAS / "verdict.schema.json").read_text()))
    assert all(map(schema.is_valid, verdicts(settings)))
    logged = [
        json.loads(line)["event"]
        for line in (tmp_path / "stderr").read_text().splitlines()
        if "% full" not in line
    ]
    assert "detector started" in logged


def test_two_detectors_on_logical_gpus_outlive_a_kill_and_finish_on_sigterm(settings, host, tmp_path):
    settings = settings.with_changes(ray={"logical_gpus": 2})
    with started("run", folder=tmp_path, settings=settings) as service:
        status_when(settings, service, sharing)
        before = json.loads(hoaxwatch("status", "--json", settings=settings).stdout)
        assert {detector["device"] for detector in before["detectors"]} == {"gpu:0", "gpu:1"}

        held = [{"id": f"held{number}", "images": ["held"]} for number in range(4)]
        assert hoaxwatch("review", "add", "fake", "--text", "Seen before", settings=settings).returncode == 0
        for partition in range(4):
            produce(settings, [held[partition], *text_posts(500, prefix=str(partition))], partition=partition)
        eventually(lambda: len(answered(settings)) > 200)
        os.kill(before["detectors"][0]["pid"], signal.SIGKILL)
        os.kill(before["indexer"]["pid"], signal.SIGKILL)
        status_when(
            settings,
            service,
            lambda status: (
                status["detectors"][0]["restarts"] == 1
                and sharing(status)
                and status["lag"] == sum(detector["in_hand"] for detector in status["detectors"]) == 4
            ),
        )

        for partition in range(4):  # One detector has followed the review, and its successor has caught up.
            produce(settings, [{"id": f"seen{partition}", "text": "seen before!"}], partition=partition)
        eventually(lambda: sum(each["basis"] == "review" for each in verdicts(settings)) == 4)

        service.terminate()
        eventually(lambda: "finishing the work in hand" in (tmp_path / "stderr").read_text())
        host.release.set()
        assert service.wait(60) == 0

    ids = sorted(json.loads(record.value)["id"] for record in records(settings, settings.topics.posts))
    assert answered(settings) == ids
    assert Store(settings.redis).count(ids) == 2008
    with closing(KafkaAdminClient(bootstrap_servers=settings.kafka.bootstrap_servers)) as kafka:
        assert kafka.describe_groups([settings.kafka.group])[settings.kafka.group]["members"] == []


CLUSTER = """
import os, sys
from topology.cluster.start import ray_session
from topology.settings import RaySettings
with ray_session(RaySettings(logical_gpus=1)):
    import ray
    print(ray.get_runtime_context().gcs_address, os.environ["RAY_AUTH_TOKEN"], flush=True)
    sys.stdin.read()
    print(len(ray.nodes()))
"""


def test_it_joins_a_cluster_shares_a_gpu_and_leaves_the_cluster_running(settings, tmp_path):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([sys.executable, "-c", CLUSTER], **pipes) as cluster:
        address, token = cluster.stdout.readline().split()
        settings = settings.with_changes(ray={"address": address}, detectors={"gpus": 0.5})
        with started("run", folder=tmp_path, settings=settings, env={"RAY_AUTH_TOKEN": token}) as service:
            produce(settings, text_posts(10))
            status = status_when(settings, service, lambda status: sharing(status) and status["lag"] == 0)
            assert [detector["device"] for detector in status["detectors"]] == ["gpu:0", "gpu:0"]
            assert service.children() == []
        assert (service.returncode, len(answered(settings))) == (0, 10)
        assert cluster.communicate()[0] == "1\n"


def test_a_model_that_fails_in_the_actor_stops_the_service_with_a_message(settings, tiny, tmp_path):
    copy_of(tiny, tmp_path / "wrong", lambda manifest: manifest["self_test"].update(logit=[9] * 16))
    result = hoaxwatch("run", "--model", "wrong", settings=settings, cwd=tmp_path)
    assert result.returncode == 1
    assert "fails its self-test" in result.stderr.splitlines()[-1]
    assert "Traceback" not in result.stderr
