"""Drives the product from outside: its command, and Kafka's own clients."""

import json
import os
import subprocess
import sys
import time
from contextlib import closing, contextmanager, suppress
from http.client import HTTPConnection
from pathlib import Path

import psutil
from kafka import KafkaAdminClient, KafkaConsumer, KafkaProducer, TopicPartition
from prometheus_client.parser import text_string_to_metric_families

from workers.detector.job import Job
from workers.posts.decoder import Decoder
from workers.posts.settings import PostSettings
from workers.streams.admin import Admin
from workers.view.store import Store

HOAXWATCH = Path(sys.executable).with_name("hoaxwatch")


def eventually(condition, timeout=90):
    deadline = time.monotonic() + timeout
    while not (result := condition()):
        assert time.monotonic() < deadline, "the condition never held"
        time.sleep(0.1)
    return result


def environment(settings=None, **variables):
    return (settings.as_environment() if settings else os.environ) | variables


def hoaxwatch(*arguments, settings=None, env=None, timeout=400, **options):
    command = [HOAXWATCH, *map(str, arguments)]
    env = environment(settings, **env or {})
    return subprocess.run(command, env=env, capture_output=True, text=True, timeout=timeout, **options)


@contextmanager
def started(*arguments, folder, settings=None, env=None):
    """The command in the background, in a process group of its own, with its output in `folder`."""
    with (folder / "stdout").open("w") as out, (folder / "stderr").open("w") as errors:
        process = psutil.Popen(
            [HOAXWATCH, *map(str, arguments)],
            env=environment(settings, **env or {}),
            cwd=folder,
            stdout=out,
            stderr=errors,
            start_new_session=True,
        )
    try:
        yield process
    finally:
        with suppress(psutil.NoSuchProcess):
            process.terminate()
        process.wait(90)
        print((folder / "stderr").read_text())


def status_when(settings, service, condition, timeout=90):
    def look():
        assert service.poll() is None
        snapshot = Store(settings.redis).status()
        return snapshot and condition(status := json.loads(snapshot)) and status

    return eventually(look, timeout)


def fetch(port, path):
    with closing(HTTPConnection("127.0.0.1", port, timeout=10)) as connection:
        connection.request("GET", path)
        return (response := connection.getresponse()).status, response.read().decode()


def scrape(port):
    """By a sample's name, followed by the values of its labels."""
    families = text_string_to_metric_families(fetch(port, "/metrics")[1])
    return {
        " ".join([each.name, *each.labels.values()]): each.value
        for family in families
        for each in family.samples
    }


def alive(processes):
    def running(process):
        with suppress(psutil.NoSuchProcess):
            return process.is_running() and process.status() != psutil.STATUS_ZOMBIE

    return [process for process in processes if running(process)]


def create_posts_topic(settings):
    with closing(KafkaAdminClient(bootstrap_servers=settings.kafka.bootstrap_servers)) as client:
        layout = {"num_partitions": settings.topics.partitions}
        client.create_topics({settings.topics.posts: layout}, wait_for_metadata=True)


def create_topics(settings):
    create_posts_topic(settings)
    with closing(Admin(settings.kafka, settings.topics)) as admin:
        admin.create_missing(*settings.topics.names)


def produce(settings, values, topic=None, **options):
    """Unkeyed, unless told otherwise. Dictionaries are sent as JSON."""
    with closing(KafkaProducer(bootstrap_servers=settings.kafka.bootstrap_servers)) as producer:
        encoded = [json.dumps(value).encode() if isinstance(value, dict) else value for value in values]
        for sent in [producer.send(topic or settings.topics.posts, value, **options) for value in encoded]:
            sent.get()


def records(settings, topic):
    """Everything that is committed to the topic now."""
    servers = settings.kafka.bootstrap_servers
    options = {"isolation_level": "read_committed", "auto_offset_reset": "earliest", "fetch_max_wait_ms": 20}
    with closing(KafkaConsumer(bootstrap_servers=servers, **options)) as consumer:
        partitions = [TopicPartition(topic, number) for number in consumer.partitions_for_topic(topic)]
        consumer.assign(partitions)
        ends, found = consumer.end_offsets(partitions), []
        while any(consumer.position(partition) < end for partition, end in ends.items()):
            found += [record for batch in consumer.poll(50).values() for record in batch]
        return found


def verdicts(settings):
    return [json.loads(record.value) for record in records(settings, settings.topics.verdicts)]


def answered(settings):
    return sorted(verdict["post_id"] for verdict in verdicts(settings))


def job_of(event):
    (job,) = Job.all_of(event, Decoder(PostSettings()))
    return job


def text_posts(count, prefix="p"):
    return [{"id": f"{prefix}{number:05}", "text": f"weather report {number}"} for number in range(count)]
