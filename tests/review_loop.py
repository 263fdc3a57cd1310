"""A detector, the indexer and the reviser on threads, over real servers, and the console's command."""

import asyncio
import json
from concurrent.futures import Future
from contextlib import ExitStack, closing, contextmanager
from http.client import HTTPConnection
from urllib.parse import urlsplit

from model.runtimes.choose import load_scorer
from tests import support
from tests.reviewed import NAMES, photo
from topology.demo.photos import serve_photos
from workers.detector.loop import Detector
from workers.images.loader import Loader
from workers.reviews.fingerprints import Fingerprints
from workers.reviews.reviser import Reviser
from workers.reviews.topic import followed
from workers.streams.kafka import KafkaStream
from workers.threads import in_background
from workers.view.indexer import Indexer
from workers.view.store import Store


class Loop:
    """Its images are `<number>-<copy>`, as `tests.reviewed.photo` makes them."""

    def __init__(self, settings, folder, running):
        self.images = folder / "images"
        self.images.mkdir()
        for number in range(len(NAMES)):
            for copy in range(3):
                (self.images / f"{number}-{copy}").write_bytes(photo(number, copy))
        base = running.enter_context(serve_photos(self.images, [each.name for each in self.images.iterdir()]))
        self.settings, self._folder, self._running = (
            settings.with_changes(images={"base": base}),
            folder,
            running,
        )
        support.create_topics(settings)
        kafka, topics, detector = settings.kafka, settings.topics, Future()
        for worker in (Indexer(kafka, topics, settings.redis), Reviser(kafka, topics, settings.reviews)):
            running.callback(in_background(worker.run).result, 30)
            running.callback(worker.stop)
        running.callback(in_background(lambda: asyncio.run(self._detect(detector))).result, 30)
        running.callback(detector.result(60).stop)

    async def _detect(self, started):
        settings = self.settings
        scorers, kafka, topics = [load_scorer(settings.model, "cpu", 1)], settings.kafka, settings.topics
        with followed(kafka, topics) as reviews:
            async with Loader(settings.images) as images, KafkaStream(kafka, topics, 0) as stream:
                detector = Detector(
                    stream,
                    images,
                    scorers,
                    settings.batching,
                    1,
                    reviews=reviews,
                    fingerprints=Fingerprints(),
                )
                started.set_result(detector)
                await detector.run()

    def stored(self, post_id):
        return Store(self.settings.redis).verdicts([post_id])[0]

    def post(self, post_id, text, *images):
        support.produce(self.settings, [{"id": post_id, "text": text, "images": images}])
        return support.eventually(lambda: (found := self.stored(post_id)) and found.text == text and found)

    def when(self, post_id, basis):
        return support.eventually(lambda: (found := self.stored(post_id)).basis == basis and found, 30)

    def console(self, **changes):
        """Its address."""
        settings = self.settings.with_changes(console={"port": 0} | changes)
        process = self._running.enter_context(
            support.started("console", folder=self._folder, settings=settings)
        )
        return support.eventually(lambda: process.poll() or (self._folder / "stdout").read_text().strip())


@contextmanager
def review_loop(settings, bundle, folder):
    with ExitStack() as running:
        yield Loop(settings.with_changes(model={"bundle": bundle.locator}), folder, running)


def call(address, method, path, body=None, **headers):
    """The status, and the answer's JSON or bytes."""
    headers = {"Content-Type": "application/json"} | {
        name.replace("_", "-"): each for name, each in headers.items()
    }
    with closing(HTTPConnection(urlsplit(address).netloc, timeout=120)) as connection:
        connection.request(method, path, body and json.dumps(body), headers)
        response = connection.getresponse()
        answer = response.read()
    return response.status, json.loads(answer) if "json" in response.headers.get(
        "Content-Type", ""
    ) else answer
