"""The bridge, against a Jetstream on loopback and a real Kafka."""

import asyncio
import json
import signal
import threading
import time
from contextlib import contextmanager

import pytest
from hypothesis import given
from hypothesis import strategies as st
from kafka.errors import KafkaTimeoutError
from structlog.testing import capture_logs
from typer.testing import CliRunner

from model.errors import HoaxwatchError
from tests.jetstream import V1, V2, Fault, Jetstream, post_ids, recorded, repeated
from tests.support import create_posts_topic, eventually, records, started
from topology.cli.main import app
from topology.local.servers import free_port
from topology.settings import Settings
from workers.events import Post
from workers.feeds import bridge, jetstream, outlet
from workers.feeds.bridge import Bridge
from workers.feeds.cursor import DISORDER_US, Overlap, advanced
from workers.feeds.outlet import Outlet, saved_bookmark
from workers.feeds.protocol import Frame
from workers.feeds.selection import Selection
from workers.feeds.settings import BlueskySettings
from workers.posts.decoder import OURS, Decoder
from workers.posts.settings import PostSettings

both_protocols = pytest.mark.parametrize("path", [V1, V2], ids=["v1", "v2"])


@pytest.fixture(autouse=True)
def _impatient(monkeypatch):
    monkeypatch.setattr(jetstream, "FIRST_PAUSE_S", 0.01)
    monkeypatch.setattr(outlet, "RETRY_S", 0.1)
    monkeypatch.setattr(bridge, "COMMIT_EVERY_S", 0.02)


@pytest.fixture(scope="module")
def events(feeds):
    return recorded(feeds)


@pytest.fixture
def server():
    with Jetstream() as running:
        yield running


@pytest.fixture
def logs():
    with capture_logs() as captured:
        yield captured


def logged(logs, words):
    return [line for line in logs if words in str(line)]


def follow(server, path, cursor, *, until, live=(), **settings):
    """The ids that arrive up to `until`, and the cursor after it. `live` happens once connected."""
    ids, decoder = [], Decoder(PostSettings(format="bluesky"))

    async def scenario():
        arrived = asyncio.Future()

        async def deliver(frame, after):
            ids.extend(post.id for post in decoder.posts(frame.data))
            if ids and ids[-1] == until:
                arrived.set_result(after)
                await asyncio.Future()

        stream = jetstream.Jetstream(BlueskySettings(url=server.url(path), **settings), cursor, deliver)
        following = asyncio.create_task(stream.follow())
        if live:
            await asyncio.to_thread(eventually, lambda: server.listeners)
            server.publish(live)
        (ended,), _ = await asyncio.wait([arrived, following], timeout=60, return_when="FIRST_COMPLETED")
        return ended.result()

    return ids, asyncio.run(scenario())


def cursor_after(server, path, events, count):
    """From following these events, live, as far as their post number `count`."""
    return follow(server, path, None, live=events, until=post_ids(events)[count - 1])[1]


# The stream


@both_protocols
def test_each_post_arrives_once_and_in_order_whatever_the_connections_do(server, events, logs, path):
    events = repeated(events, 4)
    kinds = ["cut", "close", "stall", "too_slow" if path == V2 else "cut"]
    server.script = [Fault("status", 503), Fault("status", 429)]
    server.script += [Fault(kind, count) for kind, count in zip(kinds, (5, 9, 20, 30), strict=True)]
    ids, _ = follow(server, path, None, live=events, until=post_ids(events)[-1], stall_s=3)
    assert ids == post_ids(events)
    assert logged(logs, "no event for 3 s")
    assert bool(logged(logs, "ConsumerTooSlow")) == (path == V2)
    assert not logged(logs, "gap")
    assert server.sent < len(events) / 2  # Likes were not asked for.


def test_v2_resumes_by_number_under_its_subprotocol(server, events):
    cursor = cursor_after(server, V2, events, 7)
    assert follow(server, V2, cursor, until=post_ids(events)[-1])[0] == post_ids(events)[7:]
    assert [request.query.get("cursor") for request in server.requests] == [None, str(cursor.seq)]
    assert server.requests[-1].headers["Sec-WebSocket-Protocol"] == "xrpc.v1.json"


@pytest.mark.parametrize(
    ("before", "after", "first_seq"), [(V1, V2, 1), (V2, V1, 1), (V2, V2, -50), (V2, V2, 10_000)]
)
def test_another_server_or_protocol_repeats_a_few_seconds_and_loses_nothing(
    server, events, logs, before, after, first_seq
):
    events = repeated(events, 3, every_us=10_000_000)
    ids = post_ids(events)
    cursor = cursor_after(server, before, events, 25)
    with Jetstream(events, first_seq) as other:
        assert follow(other, after, cursor, until=ids[-1])[0] == ids[18:]
    assert not logged(logs, "gap")


@both_protocols
def test_a_cursor_that_is_too_old_is_a_gap_and_the_rest_goes_on(server, events, logs, path):
    events = repeated(events, 3, every_us=3600_000_000)
    cursor = cursor_after(server, path, events, 3)
    server.floor = 152
    assert follow(server, path, cursor, until=post_ids(events)[-1])[0] == post_ids(events)[18:]
    (gap,) = logged(logs, "a gap")
    assert (gap["since"], gap["until"]) == ("2026-07-04T14:38:08+00:00", "2026-07-04T15:38:08+00:00")


@pytest.mark.parametrize("busy", [True, False], ids=["busy", "quiet"])
def test_v1_loses_nothing_where_a_replay_meets_the_live_events(server, events, monkeypatch, busy):
    monkeypatch.setattr(jetstream, "CUTOVER_S", 0.6)
    server.cutover_s = 0.2
    posts = [event for event in repeated(events, 4) if post_ids([event])]

    def happen(some):
        for post in some:
            server.publish([post | {"time_us": time.time_ns() // 1000}])
            time.sleep(0.025)

    start_us = time.time_ns() // 1000 - 3_000_000
    past = [post | {"time_us": start_us + index} for index, post in enumerate(posts[:5])]
    cursor = cursor_after(server, V1, past, 2)
    happen(posts[5:15])
    posts = posts if busy else posts[:15]
    (happening := threading.Thread(target=happen, args=[posts[15:]])).start()
    assert follow(server, V1, cursor, until=post_ids(posts)[-1])[0] == post_ids(posts)[2:]
    happening.join()


def test_a_refusal_or_a_server_that_never_answers_is_an_error_that_tells_no_secret(server):
    with pytest.raises(HoaxwatchError, match=r"cannot follow ws://127.0.0.1:\d+/typo/subscribe: HTTP 404\."):
        follow(server, "/typo/subscribe?token=hunter2", None, until=None)
    with pytest.raises(HoaxwatchError, match="HTTP 400 InvalidRequest"):
        follow(server, f"{V2}?wantedCollections=x", None, until=None)
    server.script = [Fault("status", 503)] * 100
    with pytest.raises(HoaxwatchError, match=r"cannot reach .* HTTP 503"):
        follow(server, V1, None, until=None, connect_timeout_s=0.1)
    nowhere = BlueskySettings(url=f"ws://me:hunter2@127.0.0.1:{free_port()}{V1}")
    with pytest.raises(HoaxwatchError, match=r"cannot reach .* Check the network") as raised:
        asyncio.run(jetstream.try_once(nowhere))
    assert "hunter2" not in f"{raised.value} {nowhere}"


@given(st.integers(0, 10**6))
def test_pauses_double_up_to_a_limit(failures):
    longest = min(jetstream.FIRST_PAUSE_S * 2 ** min(failures, 100), jetstream.LONGEST_PAUSE_S)
    assert longest / 2 <= jetstream.pause_s(failures) <= longest


@given(st.lists(st.tuples(st.integers(0, 3), st.integers(0, 2)), min_size=1), st.data())
def test_a_replay_from_anywhere_earlier_goes_on_just_after_the_cursor(steps, data):
    frames, now, cursor = [], 10, None
    for number, (passed, late) in enumerate(steps):  # Times repeat, and are a little out of order.
        now += passed
        frames.append(Frame(b"%d" % number, (now - late) * DISORDER_US // 2))
    had = data.draw(st.integers(1, len(frames)))
    for frame in frames[:had]:
        cursor = advanced(cursor, frame)
    overlap, start = Overlap(cursor), data.draw(st.integers(0, had - 1))
    assert [new for frame in frames[start:] for new in overlap.news(frame)] == frames[had:]


def test_a_time_from_the_future_does_not_stay_in_the_cursor():
    cursor = advanced(advanced(None, Frame(b"a", 10**17)), Frame(b"b", 10**15))
    assert cursor.time_us == 10**15 + DISORDER_US


JSON = st.recursive(
    st.none() | st.integers() | st.text(max_size=3) | st.datetimes().map(str),
    lambda inner: (
        st.lists(inner, max_size=2)
        | st.dictionaries(
            st.sampled_from(["payload", "time_us", "time", "seq", "error", "record", "langs"]), inner
        )
    ),
    max_leaves=8,
)


@given(st.binary() | JSON.map(lambda value: json.dumps(value).encode()))
def test_any_bytes_are_a_frame(data):
    frame = Frame.of(data)
    assert (frame.data, frame.time_us >= 0) == (data, True)


# The selection


@pytest.mark.parametrize(
    ("settings", "count"),
    [
        ({}, 17),
        ({"languages": ["EN"]}, 9),
        ({"languages": ["en-us", "ja"]}, 2),
        ({"languages": ["e"]}, 0),
        ({"keywords": ["TIC TAC", "аватаром"]}, 2),
        ({"keywords": [".*"]}, 0),
        ({"has_image": True}, 5),
        ({"has_image": True, "languages": ["en"], "keywords": ["e"]}, 3),
    ],
)
def test_filters_choose_among_the_posts_and_keep_the_delete(events, settings, count):
    selection, decoder = Selection(BlueskySettings(**settings)), Decoder(PostSettings(format="bluesky"))
    frames = [Frame.of(json.dumps(event).encode()) for event in events]
    kept = [
        post for each in frames for post in decoder.posts(each.data) if selection.wants(post, each.languages)
    ]
    assert sorted(post.deleted for post in kept) == [False] * count + [True]


def test_a_sample_is_the_same_everywhere_and_holds_the_deletes_of_its_posts():
    def sample(share, **fields):
        selection = Selection(BlueskySettings(sample=share))
        return {number for number in range(2000) if selection.wants(Post(id=number, **fields), [])}

    assert sample(0.1, text="a") == sample(0.1, text="edited") == sample(0.1, deleted=True)
    assert sample(0.1, text="a") < sample(0.5, text="a") < sample(1, text="a") == set(range(2000))
    assert len(sample(0.1, text="a")) == 201


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"url": "https://127.0.0.1/subscribe"}, "bluesky.url: must be wss://"),
        ({"url": "ws://127.0.0.1:hunter2/subscribe"}, "bluesky.url: must be wss://"),
        ({"url": "ws://127.0.0.1/"}, "bluesky.url: must be wss://"),
        ({"url": "ws://127.0.0.1/subscribe?cursor=1"}, "must not set cursor"),
        ({"languages": ["en,de"]}, "bluesky.languages"),
        ({"keywords": [" "]}, "bluesky.keywords"),
        ({"sample": 10}, "bluesky.sample"),
    ],
)
def test_bad_settings_are_named(settings, message):
    with pytest.raises(HoaxwatchError, match=message):
        Settings().with_changes(bluesky=settings)


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("feed posts.jsonl --lang en", "are for Bluesky's live posts"),
        ("demo --sample 0.5", "are for Bluesky's live posts"),
        ("feed bluesky posts.jsonl", "./bluesky"),
        ("feed bluesky --rate 5", "use --sample"),
        ("demo --feed bluesky --posts posts.jsonl", "not both"),
    ],
)
def test_flags_that_would_do_nothing_are_refused(command, message):
    result = CliRunner().invoke(app, command.split(), env={"HOAXWATCH_BLUESKY__URL": f"ws://127.0.0.1:1{V1}"})
    assert (result.exit_code, message in result.output) == (2, True)


# Into Kafka


@pytest.fixture
def settings(settings, server):
    create_posts_topic(settings)
    return settings.with_changes(bluesky={"url": server.url(V2)})


@contextmanager
def bridging(settings, server):
    running, earlier = Bridge(settings.bluesky, Outlet(settings.kafka, settings.topics)), len(server.requests)
    with running.running() as ended:
        eventually(lambda: len(server.requests) > earlier and server.listeners)
        yield running.counts, ended


def written(settings):
    return sorted(record.key.decode() for record in records(settings, settings.topics.posts))


@both_protocols
def test_the_command_writes_each_post_once_across_a_kill_and_a_stop(settings, server, events, tmp_path, path):
    events = repeated(events, 40)
    command = ("feed", "bluesky", "--url", server.url(path))
    with started(*command, folder=tmp_path, settings=settings) as process:
        eventually(lambda: server.listeners)
        server.publish(events[:1000])
        eventually(lambda: written(settings))
        server.publish(events[1000:4000])
        process.kill()
    server.publish(events[4000:])
    with started(*command, folder=tmp_path, settings=settings) as process:
        eventually(lambda: len(written(settings)) >= len(post_ids(events)))
        process.send_signal(signal.SIGTERM if path == V1 else signal.SIGINT)
        assert process.wait(20) == 0
    assert written(settings) == sorted(post_ids(events))
    assert all(record.headers == [OURS] for record in records(settings, settings.topics.posts))
    said = [json.loads(line)["event"] for line in (tmp_path / "stderr").read_text().splitlines()]
    assert said == ["following Bluesky", "stopped following Bluesky"]


def test_the_cursor_passes_bad_and_unwanted_events(settings, server, events, logs, monkeypatch):
    monkeypatch.setattr(bridge, "REPORT_EVERY_S", 0.05)
    post = events[1]
    hollow = post | {"commit": post["commit"] | {"record": 7}}
    server.script = [Fault("say", 0, '{"did": "cut sho')]
    with bridging(settings.with_changes(bluesky={"languages": ["la"]}), server) as (counts, _):
        server.publish([hollow, post])
        cursor = eventually(lambda: saved_bookmark(settings.kafka, settings.topics).cursor)
        report = eventually(lambda: [line for line in logged(logs, "so far") if line["behind_s"] > 99])[0]
    assert (cursor.seq, cursor.time_us, written(settings)) == (2, post["time_us"], [])
    assert (counts.bad_events, counts.filtered_out, len(logged(logs, "bad event"))) == (2, 1, 2)
    assert report["behind_s"] == pytest.approx(time.time() - post["time_us"] / 1e6, abs=60)


def test_while_kafka_is_frozen_reading_stops_and_nothing_is_lost(
    settings, servers, server, events, logs, monkeypatch
):
    monkeypatch.setattr(bridge, "MAX_WAITING_BYTES", 10_000)
    events = repeated(events, 10)
    with bridging(settings, server) as (counts, _):
        monkeypatch.setattr(outlet, "TIMEOUT_S", 1)
        servers.kafka.process.suspend()
        try:
            server.publish(events)
            eventually(lambda: logged(logs, "a transaction failed"))
            monkeypatch.setattr(outlet, "TIMEOUT_S", 20)
            assert counts.events < 60
        finally:
            servers.kafka.process.resume()
        eventually(lambda: counts.written == 180)
    assert written(settings) == sorted(post_ids(events))


def test_a_commit_whose_answer_is_lost_is_not_repeated(settings, server, events, monkeypatch):
    def commit_unheard(*arguments):
        monkeypatch.setattr(outlet, "commit", commit)
        commit(*arguments)
        raise KafkaTimeoutError

    commit = outlet.commit
    with bridging(settings, server) as (counts, _):
        monkeypatch.setattr(outlet, "commit", commit_unheard)
        server.publish(events)
        eventually(lambda: counts.written == 18)
    assert written(settings) == sorted(post_ids(events))


def test_a_second_bridge_takes_over_and_no_post_is_doubled(settings, server, events):
    events = repeated(events, 3)
    with bridging(settings, server) as (counts, first):
        server.publish(events[:152])
        eventually(lambda: counts.written == 18)
        with bridging(settings, server) as (_, second):
            server.publish(events[152:304])
            assert "another bridge has taken over" in str(first.exception(30))
            server.publish(events[304:])
            eventually(lambda: len(written(settings)) >= 54)
    assert (second.exception(), written(settings)) == (None, sorted(post_ids(events)))
