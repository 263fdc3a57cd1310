"""The faults. Each strikes a World while posts flow, and makes sure that it did strike."""

import time
import uuid
from contextlib import suppress

import psutil
from kafka import TopicPartition

from tests.support import eventually, hoaxwatch, records

FAULTS = []


def fault(function):
    FAULTS.append(function)
    return function


def a_detector(world, rng):
    return rng.choice(world.until_settled()[:-1])


def restarts(status):
    return sum(each["restarts"] for each in status["detectors"])


@fault
def kill_a_detector(world, rng):
    a_detector(world, rng).kill()


@fault
def kill_a_detector_in_a_transaction(world, rng):
    world.switch_on("die-in-transaction")
    world.until_taken("die-in-transaction")


@fault
def kill_the_indexer(world, rng):
    world.until_settled()[-1].kill()


@fault
def kill_the_supervisor(world, rng):
    world.kill_service()
    world.start_service()


@fault
def freeze_a_detector_past_its_session(world, rng):
    detector = a_detector(world, rng)
    detector.suspend()
    time.sleep(rng.uniform(12, 14))
    with suppress(psutil.NoSuchProcess):
        detector.resume()


@fault
def move_partitions_in_mid_download(world, rng):
    """The survivor takes them all, begins their downloads, and must hand half of them back."""
    detector, paths = a_detector(world, rng), [f"held/{uuid.uuid4().hex}" for _ in range(4)]
    world.host.release.clear()
    for partition, path in enumerate(paths):
        world.traffic.send({"id": path, "images": [path]}, partition=partition)
    eventually(lambda: all(f"/{path}" in world.host.requests for path in paths))
    detector.kill()
    world.until_settled()
    world.host.release.set()


@fault
def restart_a_broker(world, rng):
    world.start_servers()
    rng.choice(world.brokers).kill()
    world.start_servers()


@fault
def kill_every_broker_in_mid_commit(world, rng):
    world.start_servers()
    world.switch_on("kill-in-commit", " ".join(str(broker.process.pid) for broker in world.brokers))
    world.until_taken("kill-in-commit")
    time.sleep(0.5)
    for broker in world.brokers:
        broker.kill()
    world.start_servers()


@fault
def lose_one_broker_of_three(world, rng):
    """It stays away until another fault needs it."""
    world.start_servers()
    with world.admin() as kafka:
        eventually(
            lambda: all(
                len(each["isr_nodes"]) == 3
                for topic in kafka.describe_topics()
                for each in topic["partitions"]
            )
        )
    rng.choice(world.brokers).kill()
    world.traffic.send({"id": (name := uuid.uuid4().hex), "text": "without one broker"})
    world.status_when(lambda _: world.client.exists(f"hoaxwatch:verdict:{name}"))


@fault
def bring_redis_back_empty(world, rng):
    world.redis.kill()
    time.sleep(rng.uniform(1, 4))
    world.redis.start().result()


@fault
def add_a_partition(world, rng):
    world.start_servers()
    topic = rng.choice([world.settings.topics.posts, world.settings.topics.verdicts])
    with world.admin() as kafka:
        kafka.create_partitions({topic: len(kafka.describe_topics([topic])[0]["partitions"]) + 1})


@fault
def fall_behind_retention(world, rng):
    world.start_servers()
    world.until_idle()
    world.stop_service()
    world.expired += [record for record in world.posts() if record.partition == 0]
    *_, last = (world.traffic.send({"id": "x", "text": "a"}, None, "expired", 0).get(60) for _ in range(25))
    with world.admin() as kafka:
        kafka.delete_records({TopicPartition(last.topic, 0): last.offset + 1})
    world.start_service()
    world.status_when(lambda status: status["expired"] >= 25)
    assert "posts expired before they were read" in world.log.read_text()


@fault
def hang_a_model(world, rng):
    before = restarts(world.status_when(bool))
    world.switch_on("hang")
    world.until_taken("hang")
    world.status_when(lambda status: restarts(status) > before)


@fault
def run_out_of_memory(world, rng):
    world.switch_on("out-of-memory")
    world.until_taken("out-of-memory")


def curse(world, text, reason):
    key = uuid.uuid4().hex.encode()
    world.traffic.send({"id": key.decode(), "text": text}, key, expect=reason)

    def lettered(_):
        time.sleep(1)
        return any(each.key == key for each in records(world.settings, world.settings.topics.dead_letters))

    world.status_when(lettered)


@fault
def send_a_post_that_crashes(world, rng):
    curse(world, rng.choice(["crashes-the-decoder", "crashes-the-model"]), "crashed")


@fault
def send_a_post_that_fails(world, rng):
    curse(world, "fails-the-model", "failed")


def rescore(world):
    """No fault, but more to get exactly right under them."""
    result = hoaxwatch("rescore", "--image-status", "not_found", settings=world.settings)
    assert result.returncode == 0, result.stderr
