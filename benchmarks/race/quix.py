"""A peer: Quix Streams with the model in the consumer, as a sink that batches. It delivers at least once.

Usage: python -m benchmarks.race.quix PRECISION CHOICES   (with hoaxwatch's settings in the environment)
"""

import sys
from concurrent.futures import ThreadPoolExecutor

import urllib3
from quixstreams import Application
from quixstreams.sinks import BaseSink

from benchmarks.race import plain
from topology.settings import load_settings

FETCHERS, BATCH = 16, 32


class ScoringSink(BaseSink):
    """Images are fetched and decoded from when their post is read, and beside the model."""

    def __init__(self, scorer, producer, topic):
        super().__init__()
        self._scorer, self._producer, self._topic = scorer, producer, topic
        self._web, self._threads = urllib3.PoolManager(maxsize=FETCHERS), ThreadPoolExecutor(FETCHERS)
        self._waiting = []

    def add(self, value, **_):
        self._waiting.append((value, self._threads.submit(self._prepare, value)))

    def _prepare(self, post):
        image = self._web.request("GET", post["images"][0]).data if post["images"] else None
        return self._scorer.prepare(post["text"], image, post["id"])

    def flush(self):
        while batch := self._waiting[:BATCH]:
            scores = self._scorer.score([prepared.result() for _, prepared in batch])
            for (post, _), score in zip(batch, scores, strict=True):
                self._producer.produce(self._topic, plain.verdict(post, score), post["id"])
            self._producer.flush()
            del self._waiting[:BATCH]


def main(precision, choices):
    settings = load_settings()
    scorer = plain.scorer(settings.model.bundle, precision, choices)
    app = Application(
        settings.kafka.bootstrap_servers,
        consumer_group=settings.kafka.group,
        auto_offset_reset="earliest",
        commit_every=4 * BATCH,
        commit_interval=0.01,
        consumer_poll_timeout=0.01,
        producer_extra_config={"linger.ms": 0},
    )
    with app.get_producer() as producer:
        app.dataframe(app.topic(settings.topics.posts)).sink(
            ScoringSink(scorer, producer, settings.topics.verdicts)
        )
        app.run()


if __name__ == "__main__":
    main(*sys.argv[1:])
