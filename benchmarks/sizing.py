"""The costs beside the network, by which a deployment is sized: decoding, the indexer, Kafka and Redis.

Usage: python -m benchmarks.sizing POSTS

POSTS is a file of posts with their images beside it.
"""

import sys
import tempfile
import time
from itertools import cycle, islice
from pathlib import Path

from redis import Redis

from model.matching.fingerprint import BYTES, fingerprint
from model.preprocess import decode_image
from tests.support import create_topics, eventually, job_of, produce
from topology.local.servers import local_servers
from topology.settings import Settings
from workers.events import ImageReport, Source
from workers.posts.decoder import encoded
from workers.posts.reader import PostFile
from workers.streams.base import Event
from workers.threads import in_background
from workers.view.indexer import Indexer

VERDICTS = 200_000


def verdict_of(post, number):
    event = Event(
        Source(topic="hoaxwatch.posts", partition=0, offset=number), encoded(post), int(time.time() * 1000)
    )
    image = ImageReport(
        ref=f"https://cdn.example.org/{post.images[0]}",
        status="ok",
        sha256=f"{number:064}",
        fingerprint=bytes(BYTES),
    )
    scored = {
        "verdict": "uncertain",
        "p_fake": 0.5 + number / 1e9,
        "cause": "new",
        "modalities": ["image", "text"],
    }
    more = {
        "post_id": f"{post.id}-{number}",
        "text": post.text,
        "images": [image],
        "created_at": post.created_at,
    }
    return (
        job_of(event)
        .withdrawal("fndb-siglip@000000")
        .model_copy(update=scored | more)
        .model_dump_json()
        .encode()
    )


def main(file):
    posts = [post for _, post in PostFile(file).posts() if post.images]
    images = [(Path(file).parent / ref).read_bytes() for ref in {post.images[0] for post in posts}]
    start = time.process_time()
    for image in images:
        fingerprint(decode_image(image, 224))
    ms, size = 1000 * (time.process_time() - start) / len(images), sum(map(len, images)) // len(images)
    print(f"decoding and its fingerprint: {ms:.1f} ms for {size:,} bytes")

    values = [verdict_of(post, number) for number, post in enumerate(islice(cycle(posts), VERDICTS))]
    with tempfile.TemporaryDirectory() as folder, local_servers(Path(folder)) as servers:
        settings = Settings(
            kafka={"bootstrap_servers": servers.bootstrap_servers},
            redis={"url": servers.redis_url, "stream_length": 1000},
        )
        create_topics(settings)
        produce(settings, values, settings.topics.verdicts)
        indexer, redis = (
            Indexer(settings.kafka, settings.topics, settings.redis),
            Redis.from_url(servers.redis_url),
        )
        empty, start = redis.info()["used_memory"], time.perf_counter()
        running = in_background(indexer.run)
        eventually(lambda: indexer.indexed == VERDICTS, 600)
        seconds = time.perf_counter() - start
        indexer.stop()
        running.result()
        print(f"the indexer: {VERDICTS / seconds:,.0f} verdicts a second")
        kept = (redis.info()["used_memory"] - empty) // VERDICTS
        print(f"a verdict: {sum(map(len, values)) // VERDICTS} bytes, {kept} in Redis")


if __name__ == "__main__":
    main(sys.argv[1])
