"""The indexer and its keys, against real Kafka and Redis."""

import itertools
import json
import subprocess
import sys
from contextlib import closing, contextmanager
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest
import redis
from kafka import KafkaProducer

from tests.support import create_topics, eventually, produce
from topology.local.servers import free_port, redis_server
from workers.events import Source, Verdict
from workers.threads import in_background
from workers.view.indexer import Indexer
from workers.view.store import Store


def verdict(post_id, version, revision=0, kind="real", age=timedelta()):
    made = Verdict(
        post_id=post_id,
        verdict=kind,
        cause="new",
        version=version,
        revision=revision,
        model="m",
        scored_at=datetime.now(UTC) - age,
        latency_ms=0,
        source=Source(topic="t", partition=0, offset=0),
    )
    return made, made.model_dump_json().encode()


@pytest.fixture
def client(servers):
    with redis.Redis.from_url(servers.redis_url) as connection:
        yield connection


@pytest.mark.parametrize("together", [False, True])
@pytest.mark.parametrize("winner", ["fake", "withdrawn"])
def test_the_highest_version_and_revision_wins_in_any_order(settings, client, winner, together):
    store, prefix = Store(settings.redis), settings.redis.prefix
    history = [("1", 5, "real"), ("2", 0, "withdrawn"), ("3", 0, "real"), ("3", 1, winner)]
    for number, order in enumerate(itertools.permutations(history)):
        verdicts = [verdict(str(number), *each) for each in order]
        for batch in [verdicts] if together else [[each] for each in verdicts]:
            assert store.apply(batch, store.position(), {"p": number})
        stored = client.get(f"{prefix}:verdict:{number}")
        assert (json.loads(stored)["verdict"] if stored else "withdrawn") == winner
        ((_, last_change),) = client.xrevrange(f"{prefix}:verdicts", count=1)
        assert json.loads(last_change[b"json"])["verdict"] == winner


def test_the_time_to_live_counts_from_the_scoring(settings, client):
    verdicts = [verdict("six", "1", age=timedelta(days=6)), verdict("eight", "1", age=timedelta(days=8))]
    Store(settings.redis).apply(verdicts, {}, {"p": 1})
    assert client.ttl(f"{settings.redis.prefix}:verdict:six") == pytest.approx(86_400, abs=60)
    assert not client.exists(f"{settings.redis.prefix}:verdict:eight")


def test_in_a_refill_a_withdrawal_past_its_time_still_beats_a_version_scored_later(settings):
    store = Store(settings.redis)
    store.apply([verdict("a", "2", kind="withdrawn", age=timedelta(days=8))], {}, {"p": 1})
    assert store.apply([verdict("a", "1", age=timedelta(days=6))], {"p": 1}, {"p": 2})
    assert store.count(["a"]) == 0


def test_nothing_is_written_from_a_stale_position(settings):
    store = Store(settings.redis)
    assert not store.apply([verdict("a", "1")], {"p": 7}, {"p": 8})
    assert (store.count(["a"]), store.position()) == (0, {})


@contextmanager
def indexing(settings):
    indexer = Indexer(settings.kafka, settings.topics, settings.redis)
    running = in_background(indexer.run)
    yield indexer
    indexer.stop()
    running.result(30)


def test_redis_fills_when_it_comes_up_and_again_when_it_comes_back_empty(settings, tmp_path):
    port = free_port()
    settings = settings.with_changes(redis={"url": f"redis://127.0.0.1:{port}"})
    ids, store = [str(number) for number in range(50)], Store(settings.redis)
    create_topics(settings)
    produce(settings, [b"not a verdict", *(verdict(each, "1")[1] for each in ids)], settings.topics.verdicts)
    with indexing(settings) as indexer:
        for _ in range(2):
            with redis_server(tmp_path, port):
                eventually(lambda: store.count(ids) == len(ids) and indexer.lag == 0)


def test_a_restarted_indexer_goes_on_from_its_position(settings, client):
    create_topics(settings)
    for post_id in ("a", "b"):
        produce(settings, [verdict(post_id, "1")[1]], settings.topics.verdicts, partition=0)
        client.delete(f"{settings.redis.prefix}:verdict:a")
        with indexing(settings):
            pass  # It catches up before it stops.
    changes = client.xrange(f"{settings.redis.prefix}:verdicts")
    assert [change[b"post_id"] for _, change in changes] == [b"a", b"b"]


def test_the_example_consumer_prints_committed_winners_only(settings):
    create_topics(settings)
    servers, topic = settings.kafka.bootstrap_servers, settings.topics.verdicts
    with closing(KafkaProducer(bootstrap_servers=servers, transactional_id="example")) as producer:
        producer.init_transactions()
        producer.begin_transaction()
        producer.send(topic, verdict("aborted", "9")[1], partition=0).get()
        producer.abort_transaction()
    history = [("a", "1"), ("a", "3", 0, "withdrawn"), ("a", "2", 7), ("b", "1"), ("b", "1", 1, "fake")]
    produce(settings, [verdict(*each)[1] for each in history], topic, partition=0)

    example = Path(__file__).parents[2] / "docs/examples/consume_verdicts.py"
    with subprocess.Popen([sys.executable, example, servers, topic], stdout=subprocess.PIPE) as consumer:
        try:
            printed = [json.loads(consumer.stdout.readline())[:2] for _ in range(4)]
        finally:
            consumer.kill()
    assert printed == [["a", "real"], ["a", "withdrawn"], ["b", "real"], ["b", "fake"]]
