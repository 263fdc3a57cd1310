"""A seeded feed of posts, edits, deletes and junk, unkeyed and out of order."""

import json
import queue
import random
import threading
import time
from datetime import UTC, datetime, timedelta

from kafka import KafkaProducer

from tests.made_up import WORDS

PAST = datetime(2020, 1, 1, tzinfo=UTC)
JUNK = [
    (b"\xff\0", "not_json"),
    (b'{"id": "cut", "te', "not_json"),
    (b'{"text": "no id"}', "not_a_post"),
    (b"[" * 300, "too_large"),
]


def events(seed):
    """(value, key, what must become of it), without end."""
    rng = random.Random(seed)
    for number in range(1, 10**9):
        roll, text = rng.random(), " ".join(rng.choices([*WORDS["fake"], *WORDS["real"], "\ud83d\0"], k=6))
        # Each version has a time of its own, which may be earlier than that of one already sent.
        updated = PAST + timedelta(seconds=number + rng.randint(-300, 300), microseconds=number % 1000 * 1000)
        post_id = number if roll > 0.2 else max(number - rng.randint(1, 200), 0)
        post = {"id": post_id, "text": text, "updated_at": updated.isoformat()}
        if roll < 0.01:
            value, reason = rng.choice(JUNK)
            yield value, None, reason
        elif roll < 0.02:
            yield None, str(post_id).encode(), "withdrawn"
        elif roll < 0.05:
            yield post | {"deleted": True}, None, "withdrawn"
        else:
            refs = [
                [],
                [f"{number % 500}.jpg"],
                ["status/404", "a.jpg"],
                [f"slow/{rng.randint(1, 3)}/{number}"],
            ]
            yield post | {"images": rng.choices(refs, [80, 16, 2, 2])[0]}, None, "verdict"


class Traffic:
    """Sends in the background, whether or not the brokers are there."""

    def __init__(self, settings, seed, per_s):
        self._topic, self._events, self._per_s = settings.topics.posts, events(seed), per_s
        self._producer = KafkaProducer(
            bootstrap_servers=settings.kafka.bootstrap_servers,
            linger_ms=20,
            metadata_max_age_ms=2000,
            reconnect_backoff_max_ms=1000,
            delivery_timeout_ms=600_000,
            max_block_ms=600_000,
        )
        self._orders, self._closed = queue.Queue(), False
        threading.Thread(target=self._send_orders, daemon=True).start()

    def more(self, count):
        self._orders.put(count)

    def send(self, value, key=None, expect="verdict", partition=None):
        value = json.dumps(value).encode() if isinstance(value, dict) else value
        return self._producer.send(self._topic, value, key, [("expect", expect.encode())], partition)

    def _send_orders(self):
        while True:
            for _ in range(self._orders.get()):
                if self._closed:
                    return
                self.send(*next(self._events))
                time.sleep(1 / self._per_s)
            self._orders.task_done()

    def drain(self):
        self._orders.join()
        self._producer.flush()

    def close(self):
        self._closed = True
        self._producer.close(timeout=1)
