"""The Kafka stream and its administration, against a real broker."""

import asyncio
from contextlib import closing
from datetime import UTC, datetime, timedelta

import pytest
from kafka import KafkaAdminClient, KafkaProducer, TopicPartition
from kafka.admin import ConfigResource
from structlog.testing import capture_logs

from model.errors import HoaxwatchError
from tests.support import answered, create_posts_topic, create_topics, job_of, produce, records, text_posts
from workers.events import DeadLetter
from workers.streams.admin import Admin, fence
from workers.streams.kafka import KafkaStream


def lag(kafka, settings):
    return sum(each.lag for each in kafka.positions(settings.topics.posts).values())


def stream(settings, slot=0):
    return KafkaStream(settings.kafka, settings.topics, slot)


def admin(settings):
    return closing(Admin(settings.kafka, settings.topics))


def raw_admin(settings):
    return closing(KafkaAdminClient(bootstrap_servers=settings.kafka.bootstrap_servers))


async def take(source, count):
    events = []
    async with asyncio.timeout(60):
        while len(events) < count:
            events += await source.poll(count - len(events))
    return events


async def assert_no_more(source):
    assert [await source.poll(100) for _ in range(5)] == [[]] * 5


async def finish(source, events):
    await source.commit([(event, [job_of(event).withdrawal("m")]) for event in events])


def ids(events):
    return sorted(job_of(event).post.id for event in events)


@pytest.fixture
def posts(settings):
    create_topics(settings)
    produce(settings, posts := text_posts(20), partition=0)
    return [post["id"] for post in posts]


def test_a_successor_gets_exactly_what_was_left_unfinished(settings, posts):
    async def scenario():
        async with stream(settings) as first:
            events = await take(first, 15)
            await finish(first, events[1::2])
        with admin(settings) as kafka:
            assert lag(kafka, settings) == 13
        async with stream(settings) as second:
            rest = await take(second, 13)
            await assert_no_more(second)
            await finish(second, rest)

    asyncio.run(scenario())
    assert answered(settings) == posts


def test_after_a_failed_transaction_all_in_hand_is_read_again(settings, posts):
    async def scenario():
        async with stream(settings) as source:
            events = await take(source, 20)
            await finish(source, events[5:10])
            fence(settings.kafka, 0)
            await finish(source, events[10:])
            assert not any(map(source.owns, events))
            again = await take(source, 15)
            await finish(source, events[:5])  # Stale work, though the partition is ours again.
            assert answered(settings) == posts[5:10]
            await finish(source, again)

    asyncio.run(scenario())
    assert answered(settings) == posts


def test_work_on_a_partition_that_moved_away_is_discarded(settings):
    create_topics(settings)
    for partition in range(4):
        produce(settings, text_posts(5, prefix=str(partition)), partition=partition)

    async def scenario():
        async with asyncio.timeout(60), stream(settings, 0) as first:
            held = await take(first, 20)
            async with stream(settings, 1) as second:
                moved = []

                async def keep_polling(source):
                    while not moved or len(moved) < sum(not first.owns(event) for event in held):
                        moved.extend(await source.poll(100))

                await asyncio.gather(keep_polling(first), keep_polling(second))
                assert len(moved) == 10
                await asyncio.gather(finish(first, held), finish(second, moved))
        return held

    assert ids(asyncio.run(scenario())) == answered(settings)


def test_partitions_that_are_added_while_the_detector_is_full_are_read(settings, posts):
    async def scenario():
        async with asyncio.timeout(30), stream(settings) as source:
            events = await take(source, 20)
            for count in range(5, 10):
                with raw_admin(settings) as kafka:
                    kafka.create_partitions({settings.topics.posts: count})
                while len(source.partitions(settings.topics.posts)) < count:
                    source._membership._consumer.topics()  # Instead of waiting for the next refresh.
                    await source.poll(0)
            produce(settings, [{"id": "z", "text": "a"}], partition=8)
            await finish(source, events + await take(source, 1))

    asyncio.run(scenario())
    assert answered(settings) == [*posts, "z"]


def test_one_stuck_event_and_a_full_ledger_lose_nothing(settings):
    create_topics(settings)
    produce(settings, posts := text_posts(2500), partition=0)

    async def scenario():
        async with stream(settings) as source:
            events = await take(source, 2000)
            for _ in range(10):
                events += await source.poll(500)
            assert len(events) < 2048
            await finish(source, events[-1:])
            await finish(source, events[1:-1])
            await finish(source, await take(source, len(posts) - len(events)))
            await finish(source, events[:1])

    asyncio.run(scenario())
    assert answered(settings) == [post["id"] for post in posts]


def test_aborted_input_is_not_read_and_markers_leave_no_lag(settings):
    create_topics(settings)
    with closing(
        KafkaProducer(bootstrap_servers=settings.kafka.bootstrap_servers, transactional_id="feed")
    ) as feed:
        feed.init_transactions()
        for post_id, end in (("aborted", feed.abort_transaction), ("kept", feed.commit_transaction)):
            feed.begin_transaction()
            feed.send(
                settings.topics.posts, b'{"id": "%s", "text": "a"}' % post_id.encode(), partition=0
            ).get()
            end()

    async def scenario():
        async with stream(settings) as source:
            await finish(source, await take(source, 1))
            await assert_no_more(source)

    asyncio.run(scenario())
    with admin(settings) as kafka:
        assert (answered(settings), lag(kafka, settings)) == (["kept"], 0)


def test_posts_lost_to_retention_are_reported(settings, posts):
    async def scenario():
        async with stream(settings) as source:
            await finish(source, await take(source, 5))
        with raw_admin(settings) as kafka:
            kafka.delete_records({TopicPartition(settings.topics.posts, 0): 12})
        async with stream(settings) as source:
            return await take(source, 8)

    with capture_logs() as logs:
        assert ids(asyncio.run(scenario())) == posts[12:]
    assert [line["offsets"] for line in logs if line["log_level"] == "error"] == [7]


NOW = datetime.now(UTC)


@pytest.mark.parametrize(
    ("start", "expected"),
    [
        ("earliest", ["later", "old", "recent"]),
        (NOW - timedelta(hours=1), ["later", "recent"]),
        ("latest", ["later"]),
    ],
    ids=["earliest", "time", "latest"],
)
def test_a_new_group_starts_where_told_and_a_known_one_resumes(settings, start, expected):
    create_topics(settings)
    settings = settings.with_changes(kafka={"start": start})
    for name, age_s in (("old", 7200), ("recent", 60)):
        produce(
            settings,
            [{"id": name, "text": "a"}],
            partition=0,
            timestamp_ms=int(NOW.timestamp() - age_s) * 1000,
        )
    with admin(settings) as kafka:
        kafka.claim_group()
        produce(settings, [{"id": "later", "text": "a"}], partition=1)
        kafka.claim_group()  # A restart before anything was committed.

    async def scenario():
        async with stream(settings) as source:
            events = await take(source, len(expected))
            await assert_no_more(source)
            return events

    assert ids(asyncio.run(scenario())) == expected


def test_a_group_that_is_in_use_is_refused(settings, posts, monkeypatch):
    monkeypatch.setattr("workers.streams.admin.SESSION_TIMEOUT_S", -4)

    async def scenario():
        async with stream(settings) as source:
            await take(source, 1)
            with admin(settings) as kafka, pytest.raises(HoaxwatchError, match="is in use"):
                kafka.claim_group()

    asyncio.run(scenario())


def test_own_topics_are_made_as_stated_but_never_a_named_input(settings):
    settings = settings.with_changes(topics={"retention_days": 2})
    with admin(settings) as kafka, raw_admin(settings) as raw:
        with pytest.raises(HoaxwatchError, match="does not exist"):
            kafka.create_missing(*settings.topics.names)
        assert set(raw.list_topics()).isdisjoint(settings.topics.names)

        create_posts_topic(settings)
        for _ in range(2):
            kafka.create_missing(*settings.topics.names)
        assert len(kafka.partitions(settings.topics.dead_letters)) == 4
        found = raw.describe_configs([ConfigResource("TOPIC", settings.topics.verdicts)])
        assert found["topic"][settings.topics.verdicts]["retention.ms"]["value"] == "172800000"


def test_attempts_reach_a_successor_but_not_a_detector_that_only_rewound(settings, posts):
    async def scenario():
        async with stream(settings) as first:
            events = await take(first, 20)
            assert all(event.watched for event in events)
            first.note_attempts(events[3], 2)
            await first.commit([])
            fence(settings.kafka, 0)
            await finish(first, events[:1])
            events = await take(first, 20)
            assert not any(event.attempts for event in events)
            first.note_attempts(events[4], 3)
            await first.commit([])
            produce(settings, text_posts(1), partition=0)
            assert not (await take(first, 1))[0].watched
        async with stream(settings) as second:
            return {event.source.offset: event.attempts for event in await take(second, 20) if event.attempts}

    assert asyncio.run(scenario()) == {4: 3}


def test_a_partition_that_expired_before_its_first_commit_is_reported(settings, posts):
    with raw_admin(settings) as kafka:
        kafka.delete_records({TopicPartition(settings.topics.posts, 0): 12})

    async def expired():
        async with stream(settings) as source:
            await take(source, 8)
            return source.expired

    assert asyncio.run(expired()) == 12
    settings = settings.with_changes(kafka={"group": f"{settings.kafka.group}-new"})
    with admin(settings) as kafka:
        kafka.claim_group()  # What was gone before a new group began is no loss.
    assert asyncio.run(expired()) == 0


@pytest.mark.parametrize("codec", ["gzip", "snappy", "lz4", "zstd"])
def test_a_compressed_topic(settings, codec):
    with raw_admin(settings) as kafka:
        layout = {"num_partitions": 1, "configs": {"compression.type": codec}}  # So that Java compresses it.
        kafka.create_topics({settings.topics.posts: layout}, wait_for_metadata=True)
    with admin(settings) as kafka:
        kafka.create_missing(*settings.topics.names)
    produce(settings, posts := text_posts(50))

    async def scenario():
        async with stream(settings) as source:
            return await take(source, 50)

    assert ids(asyncio.run(scenario())) == [post["id"] for post in posts]


def test_what_does_not_fit_in_a_small_output_topic_becomes_a_cut_letter(settings):
    topics = settings.topics
    limits = {
        topics.posts: 20 << 20,
        topics.verdicts: 50_000,
        topics.dead_letters: 30_000,
        topics.rescores: 99,
    }
    with raw_admin(settings) as kafka:
        layouts = {name: {"configs": {"max.message.bytes": str(limit)}} for name, limit in limits.items()}
        kafka.create_topics(layouts, wait_for_metadata=True)
    padded = [{"id": str(size), "text": "a", "meta": {"a": "a" * size}} for size in (*[40_000] * 3, 60_000)]
    with closing(
        KafkaProducer(bootstrap_servers=settings.kafka.bootstrap_servers, max_request_size=20 << 20)
    ) as feed:
        feed.send(topics.posts, bytes(12 << 20), b"huge").get()
    produce(settings, padded)

    async def scenario():
        async with stream(settings) as source:
            huge, *rest = await take(source, 5)
            await source.commit([(huge, [DeadLetter("too_large", "")])])
            await finish(source, rest)

    asyncio.run(scenario())
    notes = [dict(letter.headers) for letter in records(settings, topics.dead_letters)]
    assert answered(settings) == ["40000"] * 3
    assert [int(each["hoaxwatch.cut-from-bytes"]) // 1000 for each in notes] == [12_582, 60]
    assert b"its verdict" in notes[1]["hoaxwatch.detail"]
