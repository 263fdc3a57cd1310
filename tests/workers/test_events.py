import json
from datetime import UTC

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support import job_of
from workers.events import (
    MAX_EVENT_BYTES,
    MAX_NESTING,
    BadEvent,
    DeadLetter,
    Post,
    Source,
    parse_post,
    parse_verdict,
)
from workers.streams.base import Event
from workers.streams.letters import Letter


def test_a_post_as_exports_write_it():
    post = parse_post(b'{"id": 42, "text": null, "images": ["a"], "meta": null, "label": " FAKE", "more": 1}')
    assert (post.id, post.text, post.meta, post.is_fake) == ("42", "", {}, True)


@pytest.mark.parametrize("event", [(b'{"id": "7", "deleted": true}', None), (None, b"7")])
def test_both_kinds_of_delete(event):
    assert parse_post(*event) == Post(id="7", deleted=True)


@pytest.mark.parametrize(
    ("value", "reason", "detail"),
    [
        (b"\xff\x00", "not_json", "Invalid JSON"),
        (b"[" * 100_000, "too_large", "nest at most 200"),
        (b'{"id": "1", "text": "%s"}' % (b"a" * 100_001), "too_large", "text: .* at most 100000"),
        (b'{"id": "%s", "text": "a"}' % (b"a" * 1025), "too_large", "id: .* at most 1024"),
        (json.dumps({"id": "1", "images": ["a"] * 33}).encode(), "too_large", "images: .* at most 32"),
        (b"[1]", "not_a_post", "object"),
        (b'{"text": "no id"}', "not_a_post", "id: Field required"),
        (b'{"id": 1.5e17, "text": "a"}', "not_a_post", "id:"),
        (b'{"id": "1"}', "not_a_post", "needs `text` or `images`"),
        (b'{"id": "1", "text": "a", "updated_at": "0001-01-01T00:00:00+05:00"}', "not_a_post", "updated_at"),
        (None, "not_a_post", "id:"),
        (b" " * (MAX_EVENT_BYTES + 1), "too_large", "at most"),
    ],
    ids=range(12),
)
def test_what_is_not_a_post_says_why(value, reason, detail):
    with pytest.raises(BadEvent, match=detail) as caught:
        parse_post(value)
    assert caught.value.letter.reason == reason


anything = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(st.characters(), max_size=5),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=3), inner, max_size=3),
    max_leaves=6,
)
almost_posts = st.dictionaries(st.sampled_from(list(Post.model_fields)), anything, max_size=2).map(
    lambda fields: json.dumps({"id": "1", "text": "a"} | fields).encode()
)


def job(value, timestamp=0, partition=0, offset=0):
    return job_of(Event(Source(topic="t", partition=partition, offset=offset), value, timestamp))


@given(
    st.lists(st.sampled_from(["a", "\0", "\\", "\\ud83d", "\ud83d", "\ude00", "\U0001f600", "u"]), min_size=1)
)
def test_any_text_reads_as_a_browser_shows_it(pieces):
    text = "".join(pieces)
    shown = text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
    post = parse_post(json.dumps({"id": text, "text": text, "meta": {text: [text]}}).encode())
    assert (post.id, post.text, post.meta) == (shown, shown, {shown: [shown]})


@given(st.integers(-(10**40), 10**40))
def test_a_numeric_id_keeps_every_digit(number):
    assert parse_post(b'{"id": %d, "text": "a"}' % number).id == str(number)


@given(st.sets(st.sampled_from(sorted(Post.model_fields.keys() - {"id", "images"}))))
def test_null_means_absent(fields):
    post = {"id": "1", "images": [None, "a"]} | dict.fromkeys(fields)
    assert parse_post(json.dumps(post).encode()) == Post(id="1", images=["a"])


@given(almost_posts, st.integers(0, 60), st.binary(max_size=4))
def test_damage_gives_a_post_or_a_dead_letter(value, place, noise):
    try:
        post = parse_post(value[:place] + noise + value[place + 1 :])
    except BadEvent as bad:
        post = bad.letter
    assert isinstance(post, DeadLetter) or (post.id and (post.deleted or post.text or post.images))


@given(st.binary() | almost_posts, st.integers(-1, 2**63))
def test_any_event_is_a_dead_letter_or_has_a_verdict_that_reads_back(value, timestamp):
    try:
        verdict = job(value, timestamp).withdrawal("m")
    except BadEvent:
        return
    assert parse_verdict(verdict.model_dump_json().encode()).rank == verdict.rank


def test_the_deepest_post_has_a_verdict_that_reads_back():
    for depth in range(300, 0, -1):
        value = b'{"id": "1", "text": "a", "meta": ' + b'{"a":' * depth + b"1" + b"}" * (depth + 1)
        try:
            verdict = job(value).withdrawal("m")
        except BadEvent:
            continue
        assert parse_verdict(verdict.model_dump_json().encode()).meta == verdict.meta
        assert depth + 1 == MAX_NESTING
        return
    pytest.fail("no depth was accepted")


places = st.tuples(st.datetimes(timezones=st.just(UTC)), st.integers(0, 99_999), st.integers(0, 2**63 - 1))


@given(places, places)
def test_versions_sort_as_time_then_partition_then_offset(first, second):
    def version(time, partition, offset):
        post = {"id": "1", "text": "a", "updated_at": time.isoformat()}
        return job(json.dumps(post).encode(), 5, partition, offset).version

    assert (version(*first) < version(*second)) == (first < second)


def test_without_updated_at_the_records_time_is_the_version():
    assert job(b'{"id": "1", "text": "a"}', 1500, 3, 812).version == (
        "1970-01-01T00:00:01.500000Z/000003/0000000000000000812"
    )


def test_on_an_unkeyed_topic_a_delete_wins_a_tie_in_time():
    post, delete = b'{"id": "1", "text": "a"}', b'{"id": "1", "deleted": true}'
    assert job(post, 5, partition=9).version < job(delete, 5, partition=0).version < job(post, 6).version


@given(st.binary(max_size=9000), st.binary(max_size=3000) | st.none(), st.integers(5000, 20_000))
def test_a_letter_fits_its_topic_and_says_when_it_is_cut(value, key, limit):
    headers = [("trace", b"1" * 2000), ("hoaxwatch.retries", b"7")]
    event = Event(Source(topic="t", partition=1, offset=2), value * 4, 3, key, headers)
    value, key, headers = Letter.of(event, DeadLetter("not_json", "x" * 9999)).record(limit)
    record = Event(Source(topic="letters", partition=0, offset=0), value, 99, key, headers)
    letter = Letter.read(record)
    assert record.size + 100 < limit
    assert (letter.event.source, letter.event.timestamp_ms, letter.event.retries) == (event.source, 3, 0)
    assert letter.notes.cut_from_bytes or (value, key, headers[0]) == (
        event.value,
        event.key,
        event.headers[0],
    )
