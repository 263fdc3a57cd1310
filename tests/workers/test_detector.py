"""The detector over a file, and the contract that every stream keeps."""

import asyncio
import itertools
import json
from contextlib import asynccontextmanager

import numpy as np
import pytest
from structlog.testing import capture_logs

from model.errors import HoaxwatchError, ModelBroke
from tests import support
from tests.made_up import write_posts
from tests.support import job_of
from workers.detector.batcher import next_limit
from workers.detector.loop import Detector
from workers.detector.settings import BatchSettings
from workers.images.loader import Loader
from workers.images.settings import ImageSettings
from workers.metrics import DEAD_LETTERS, POSTS
from workers.posts.reader import PostFile
from workers.streams.file import FileStream
from workers.streams.kafka import KafkaStream
from workers.streams.relay import Parcel, RelayStream


@pytest.mark.parametrize(
    ("limit", "size", "seconds", "expected"),
    [
        (8, 8, 0.01, 16),
        (8, 8, 0.4, 10),
        (100, 100, 0.01, 128),
        (64, 1, 0.1, 64),
        (64, 40, 2, 10),
        (16, 16, 9, 8),
        (4, 1, 9, 8),
        (1, 1, 0.3, 2),
    ],
)
def test_batches_grow_with_load_up_to_the_latency_setting(limit, size, seconds, expected):
    assert next_limit(limit, size, seconds, BatchSettings(latency_s=0.5, max_size=128)) == expected


@pytest.fixture(params=["file", "kafka", "relay"])
def stream_of(request, tmp_path):
    """Opens a stream of the given posts. Gives it, and a function for the ids that it has published."""

    @asynccontextmanager
    async def from_file(posts):
        verdicts = []
        stream = FileStream([PostFile(write_posts(tmp_path / "posts", posts))], verdicts.extend)
        yield stream, lambda: [verdict.post_id for verdict in verdicts]

    @asynccontextmanager
    async def from_kafka(posts):
        settings = request.getfixturevalue("settings")
        support.create_topics(settings)
        support.produce(settings, posts)
        async with KafkaStream(settings.kafka, settings.topics, 0) as stream:
            yield stream, lambda: support.answered(settings)

    @asynccontextmanager
    async def from_relay(posts):
        stream = RelayStream()
        stream.give(
            [Parcel(n, json.dumps(post).encode(), ("f", 0, n), 0, b"", None) for n, post in enumerate(posts)]
        )
        yield (
            stream,
            lambda: sorted(json.loads(each.verdicts[0])["post_id"] for each in stream.collect().answers),
        )

    return {"file": from_file, "kafka": from_kafka, "relay": from_relay}[request.param]


def test_a_stream_gives_what_fits_and_publishes_what_is_committed(stream_of):
    posts = support.text_posts(30)

    async def check():
        async with asyncio.timeout(60), stream_of(posts) as (stream, published):
            events = []
            while len(events) < len(posts):
                assert await stream.poll(0) == []
                batch = await stream.poll(7)
                assert len(batch) <= 7
                events += batch
            assert sorted((json.loads(event.value) for event in events), key=str) == posts
            assert all(map(stream.owns, events))
            assert published() == []
            for half in (events[1::2], events[::2]):
                await stream.commit([(event, [job_of(event).withdrawal("m")]) for event in half])
            assert published() == [post["id"] for post in posts]

    asyncio.run(check())


def detect(file, scorers, base, during=None, **batching):
    verdicts = []

    async def run():
        async with Loader(ImageSettings(base=base)) as images:
            posts = PostFile(file)
            posts.base = None
            stream = FileStream([posts], verdicts.extend)
            detector = Detector(stream, images, scorers, BatchSettings(**batching), threads=1)
            await asyncio.gather(detector.run(), *([asyncio.to_thread(during, detector)] if during else []))
            return detector

    return verdicts, asyncio.run(run())


def test_a_slow_image_delays_only_its_own_post(scorer, host, tmp_path):
    posts = [{"id": str(n), "images": ["held" if n == 0 else f"{n}.jpg"]} for n in range(200)]

    def release_when_the_rest_are_done(detector):
        support.eventually(lambda: detector.meter.get((POSTS.name, "")) == 199, timeout=9)
        host.release.set()

    verdicts, detector = detect(
        write_posts(tmp_path / "posts", posts), [scorer], host.url, release_when_the_rest_are_done
    )
    assert [(each.post_id, each.images[0].status) for each in verdicts] == [
        (post["id"], "ok") for post in posts
    ]
    assert detector.timings.batches < 200
    assert set(detector.timings.posts.values()) == {200}


def test_a_full_detector_reads_no_more_and_a_stopped_one_finishes_its_work(scorer, host, tmp_path):
    posts = [{"id": str(n), "images": [f"held/{n}"]} for n in range(500)]

    def stop_when_full(detector):
        support.eventually(lambda: len(host.requests) >= 10, timeout=9)
        detector.stop()
        host.release.set()

    file = write_posts(tmp_path / "posts", posts)
    verdicts, _ = detect(file, [scorer], host.url, stop_when_full, max_in_hand=10)
    assert [verdict.images[0].status for verdict in verdicts] == ["ok"] * 10


def test_posts_on_a_hanging_host_leave_room_for_the_others(scorer, host, tmp_path):
    posts = [{"id": str(n), "images": [f"held/{n}"]} for n in range(300)] + support.text_posts(50)

    def release_when_the_rest_are_done(detector):
        support.eventually(lambda: detector.meter.get((POSTS.name, "")) == 50, timeout=9)
        host.release.set()

    file = write_posts(tmp_path / "posts", posts)
    verdicts, _ = detect(file, [scorer], host.url, release_when_the_rest_are_done)
    assert [verdict.images[0].status for verdict in verdicts[:300]] == ["ok"] * 300


def test_several_scorers_share_one_download(scorer, host, tmp_path):
    file = write_posts(tmp_path / "posts", [{"id": "1", "images": ["a.jpg"]}])
    verdicts, _ = detect(file, [scorer, scorer], host.url)
    assert (len(verdicts), host.requests) == (2, ["/a.jpg"])


def test_the_label_and_event_never_reach_the_network(scorer, tmp_path):
    posts = [
        {"id": label, "text": "alien weather", "label": label, "event": label} for label in ("fake", "real")
    ]
    (first, second), _ = detect(write_posts(tmp_path / "posts", posts), [scorer], None)
    assert first.p_fake == second.p_fake


def failing(scorer, monkeypatch, when):
    """Make the model raise on the batches for which `when` holds."""
    score = scorer.score

    def score_or_raise(batch):
        if when(batch):
            raise MemoryError("out of memory")
        return score(batch)

    monkeypatch.setattr(scorer, "score", score_or_raise)


def test_a_batch_that_runs_out_of_memory_is_split_and_the_next_ones_stay_small(scorer, tmp_path, monkeypatch):
    file, failures = write_posts(tmp_path / "posts", support.text_posts(400)), []
    expected, _ = detect(file, [scorer], None)
    failing(scorer, monkeypatch, lambda batch: len(batch) > 3 and not failures.append(batch))
    verdicts, _ = detect(file, [scorer], None)
    assert [each.p_fake for each in verdicts] == pytest.approx([each.p_fake for each in expected], abs=0.005)
    assert 0 < len(failures) < 10


def test_a_model_of_text_alone_fetches_no_image(scorer, tmp_path):
    scorer.modalities = ("text",)
    posts = write_posts(tmp_path / "posts", [{"id": "1", "text": "alien", "images": ["a.jpg"]}])
    (verdict,), _ = detect(posts, [scorer], None)
    assert (verdict.images[0].status, verdict.modalities) == ("not_needed", ["text"])
    assert not verdict.lacks_its_image


def test_one_failure_of_a_healthy_post_is_not_held_against_it(scorer, tmp_path, monkeypatch):
    calls = itertools.count()
    failing(scorer, monkeypatch, lambda _: next(calls) == 0)
    verdicts, _ = detect(write_posts(tmp_path / "posts", support.text_posts(1)), [scorer], None)
    assert len(verdicts) == 1


def test_a_post_that_always_fails_is_singled_out_with_its_reposts(scorer, tmp_path, monkeypatch):
    cursed = scorer.prepare("alien").text.key
    failing(scorer, monkeypatch, lambda batch: any(post.text.key == cursed for post in batch))
    posts = [each for post in support.text_posts(20) for each in (post, {"id": "x", "text": "alien"})]
    verdicts, detector = detect(write_posts(tmp_path / "posts", posts), [scorer], None)
    assert [verdict.post_id for verdict in verdicts] == [post["id"] for post in posts[::2]]
    assert detector.meter[DEAD_LETTERS.name, "failed"] == 20


def test_a_broken_model_stops_the_detector_instead_of_draining_the_feed(scorer, tmp_path, monkeypatch):
    monkeypatch.setattr(scorer.runtime, "fuse", lambda rows: np.full((len(rows), 3), np.nan))
    with pytest.raises(ModelBroke, match="now fails its self-test"):
        detect(write_posts(tmp_path / "posts", support.text_posts(5)), [scorer], None)


def test_so_does_one_that_passes_its_self_test_but_fails_real_posts(scorer, tmp_path, monkeypatch):
    failing(scorer, monkeypatch, lambda _: True)
    with capture_logs() as logs, pytest.raises(HoaxwatchError, match=r"9 different posts.*out of memory"):
        detect(write_posts(tmp_path / "posts", support.text_posts(500)), [scorer], None)
    assert "bad line" not in [line["event"] for line in logs]
