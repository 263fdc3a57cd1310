"""A peer: Ray Serve with `serve.batch`, behind a consumer. It commits on a timer, so it may lose posts.

Usage: python -m benchmarks.race.serve PRECISION CHOICES   (with hoaxwatch's settings in the environment)
"""

import asyncio
import json
import sys

import aiohttp
from confluent_kafka import Consumer, Producer

from benchmarks.race import plain
from topology.cluster.start import ray_session
from topology.processes import usable_cores
from topology.settings import load_settings
from topology.signals import stop_on_signals

BATCH, IN_FLIGHT = 32, 128


def deployed(*arguments):
    from ray import serve  # Only inside `ray_session`, which keeps Ray from calling outside hosts.

    @serve.deployment(max_ongoing_requests=IN_FLIGHT, ray_actor_options={"num_cpus": usable_cores()})
    class Model:
        def __init__(self, *arguments):
            self._scorer, self._web = plain.scorer(*arguments), None

        async def __call__(self, post):
            self._web, image = self._web or aiohttp.ClientSession(), None
            if post["images"]:
                async with self._web.get(post["images"][0]) as reply:
                    image = await reply.read()
            prepared = await asyncio.to_thread(self._scorer.prepare, post["text"], image, post["id"])
            return plain.verdict(post, await self.score(prepared))

        @serve.batch(max_batch_size=BATCH, batch_wait_timeout_s=0)
        async def score(self, batch):
            return await asyncio.to_thread(self._scorer.score, batch)

    serve.start(proxy_location="Disabled", logging_config={"enable_access_log": False})
    return serve.run(Model.bind(*arguments), route_prefix=None, logging_config={"enable_access_log": False})


async def consume(settings, model):
    broker = {"bootstrap.servers": settings.kafka.bootstrap_servers}
    consumer = Consumer(broker | {"group.id": settings.kafka.group, "auto.offset.reset": "earliest"})
    consumer.subscribe([settings.topics.posts])
    producer, room = Producer(broker | {"linger.ms": 0}), asyncio.Semaphore(IN_FLIGHT)

    async def answer(post):
        producer.produce(settings.topics.verdicts, await model.remote(post), post["id"])
        producer.poll(0)
        room.release()

    async with asyncio.TaskGroup() as tasks:
        while True:
            if record := consumer.poll(0) or await asyncio.to_thread(consumer.poll, 0.5):
                await room.acquire()
                tasks.create_task(answer(json.loads(record.value())))


def main(precision, choices):
    stop_on_signals()
    settings = load_settings()
    with ray_session(settings.ray):
        asyncio.run(consume(settings, deployed(settings.model.bundle, precision, choices)))


if __name__ == "__main__":
    main(*sys.argv[1:])
