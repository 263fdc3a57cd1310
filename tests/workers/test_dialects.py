import json
from datetime import UTC, datetime

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.workers.test_events import anything
from workers.events import MAX_EVENT_BYTES, MAX_PAGE_BYTES, BadEvent, Post, parse_post
from workers.posts.decoder import OURS, Decoder, encoded
from workers.posts.reader import PostFile
from workers.posts.settings import PostSettings

NOON = datetime(2024, 5, 6, 12, tzinfo=UTC)
DID = "did:plc:ann"
URI = f"at://{DID}/app.bsky.feed.post/3k"


def read(event, dialect="auto"):
    return Decoder(PostSettings(format=dialect)).posts(json.dumps(event).encode())


def gist(event, dialect="auto"):
    return [(post.id, "deleted" if post.deleted else post.text, post.images) for post in read(event, dialect)]


def blob(cid):
    return {"$type": "blob", "ref": {"$link": cid}}


def thumbnail(cid):
    return f"https://cdn.bsky.app/img/feed_thumbnail/plain/{DID}/{cid}@jpeg"


def commit(operation="create", collection="app.bsky.feed.post", **record):
    record = {"record": {"text": "hi", **record}} if operation != "delete" else {}
    return {"operation": operation, "collection": collection, "rkey": "3k", **record}


def jetstream_v1(change):
    return {"did": DID, "time_us": int(NOON.timestamp()) * 10**6, "kind": "commit", "commit": change}


def jetstream_v2(change, kind="commit"):
    head = {"$type": f"network.bsky.jetstream.subscribeEvents#{kind}", "did": DID, "time": NOON.isoformat()}
    return {"$type": "message", "payload": head | change}


def status(**fields):
    return {"id": "9", "content": "<p>hi</p>", "account": {"acct": "ann"}, "media_attachments": []} | fields


def streamed(kind, payload):
    return {"stream": ["public"], "event": kind, "payload": payload}


def tweet(**fields):
    return {
        "id": 7.1e17,
        "id_str": "7",
        "text": "hi",
        "created_at": "Mon May 06 12:00:00 +0000 2024",
    } | fields


PICTURES = {"images": [{"image": blob("a")}, {"image": {"cid": "b"}}]}
ATTACHMENTS = [
    {"type": "image", "url": "a", "preview_url": "small"},
    {"type": "image", "url": None, "remote_url": "b"},
    {"type": "video", "url": "film", "preview_url": "c"},
    {"type": "audio", "url": "song", "preview_url": None},
]
LONG = {"full_text": "a &amp;lt; b &gt; c", "extended_entities": {"media": [{"media_url_https": "a"}]}}
ORIGINAL = {
    "id": "1",
    "text": "cut",
    "note_tweet": {"text": "whole"},
    "attachments": {"media_keys": ["k", "?"]},
}
RETWEET = {"id": "2", "text": "RT @ann: cu", "referenced_tweets": [{"type": "retweeted", "id": "1"}]}
INCLUDES = {"tweets": [ORIGINAL], "media": [{"media_key": "k", "preview_image_url": "a"}]}
FLAT = {"type": "retweeted", "id": "1", "text": "whole", "attachments": {"media": [{"url": "a"}, {}]}}
VIEW = {"uri": URI, "record": {"text": "hi"}, "indexedAt": NOON.isoformat()}

EVENTS = {
    "bluesky": [
        (jetstream_v1(commit(embed=PICTURES)), [(URI, "hi", [thumbnail("a"), thumbnail("b")])]),
        (jetstream_v2(commit(embed={"items": [{"image": blob("a")}]})), [(URI, "hi", [thumbnail("a")])]),
        (
            jetstream_v1(commit("update", embed={"record": {}, "media": {"external": {"thumb": blob("a")}}})),
            [(URI, "hi", [thumbnail("a")])],
        ),
        (
            jetstream_v1(commit(text="", embed={"video": blob("v")})),
            [(URI, "", ["https://video.bsky.app/watch/did%3Aplc%3Aann/v/thumbnail.jpg"])],
        ),
        (jetstream_v1(commit(text="", embed={"record": {"uri": URI}})), []),
        (jetstream_v1(commit("delete")), [(URI, "deleted", [])]),
        (jetstream_v2(commit("delete"))["payload"], [(URI, "deleted", [])]),
        (jetstream_v2(commit("delete", "app.bsky.feed.like")), []),
        (jetstream_v2({"name": "OutdatedCursor"}, "info"), []),
        ({"feed": [{"post": VIEW}], "cursor": "c"}, [(URI, "hi", [])]),
    ],
    "mastodon": [
        (status(media_attachments=ATTACHMENTS), [("9", "hi", ["a", "b", "c"])]),
        (
            status(content='<p>a &lt;b&gt;<br />c&#39;s <a href="u">#<span>d</span></a></p><p>e</p>'),
            [("9", "a <b>\nc's #d\n\ne", [])],
        ),
        (status(content="", reblog=status(id="1", spoiler_text="mind")), [("9", "mind\n\nhi", [])]),
        (streamed("status.update", json.dumps(status())), [("9", "hi", [])]),
        ({"event": "update", "payload": status()}, [("9", "hi", [])]),
        (streamed("delete", "9"), [("9", "deleted", [])]),
        (streamed("notification", "{}"), []),
        ([status(), status(id="8")], [("9", "hi", []), ("8", "hi", [])]),
        ({"accounts": [], "statuses": [status()]}, [("9", "hi", [])]),
    ],
    "x": [
        (tweet(retweeted_status=tweet(id_str="1", extended_tweet=LONG)), [("7", "a &lt; b > c", ["a"])]),
        (tweet(quoted_status=tweet(**LONG)), [("7", "hi", [])]),
        (tweet(entities={"media": [{"media_url": "a"}]}), [("7", "hi", ["a"])]),
        ({"statuses": [tweet(), tweet(id_str="8")]}, [("7", "hi", []), ("8", "hi", [])]),
        ({"statuses": [], "search_metadata": {}}, []),
        ({"delete": {"status": {"id": 7.1e17, "id_str": "7"}}}, [("7", "deleted", [])]),
        ({"limit": {"track": 5}}, []),
        ({"data": [RETWEET, ORIGINAL], "includes": INCLUDES}, [("2", "whole", ["a"]), ("1", "whole", ["a"])]),
        ({"data": RETWEET}, [("2", "RT @ann: cu", [])]),
        (RETWEET | {"referenced_tweets": [FLAT]}, [("2", "whole", ["a"])]),
        ({"id": "7", "action": "delete", "reason": "protected"}, [("7", "deleted", [])]),
        ({"id": "7", "action": "scrub_geo"}, []),
        ({"data": {"delete": {"tweet": {"id": "7"}, "event_at": "t"}}}, [("7", "deleted", [])]),
        ({"data": {"withheld": {"tweet": {"id": "7"}, "event_at": "t"}}}, []),
        ({"meta": {"result_count": 0}}, []),
        ({"errors": [{"title": "operational-disconnect"}]}, []),
    ],
}
CASES = [(dialect, *case) for dialect, cases in EVENTS.items() for case in cases]


@pytest.mark.parametrize(("dialect", "event", "expected"), CASES)
def test_an_event_reads_the_same_named_or_recognised(dialect, event, expected):
    assert gist(event) == gist(event, dialect) == expected


@pytest.mark.parametrize(
    ("name", "posts", "with_images", "deletes", "passed_over", "bad"),
    [
        ("bluesky-jetstream-v1", 17, 5, 1, 134, 0),
        ("mastodon-stream", 1, 0, 1, 1, 0),
        ("x-v1", 25, 8, 0, 0, 0),
        ("x-v2-stream", 7, 2, 0, 0, 1),
        ("x-v2-video", 1, 1, 0, 0, 0),
    ],
)
def test_real_feeds(feeds, name, posts, with_images, deletes, passed_over, bad):
    file = PostFile(feeds / f"{name}.jsonl")
    found = list(file.posts())
    lines = (feeds / f"{name}.jsonl").read_bytes().splitlines()
    for number, post in found:
        assert post.id.rpartition("/")[2].encode() in lines[number - 1]
        assert post.deleted or (post.created_at and post.meta["author"])
        assert not any(mark in post.text for mark in ("<p>", "&amp;", "… https://t.co/", "RT @"))
    live = [post for _, post in found if not post.deleted]
    assert (len(live), len(found) - len(live)) == (posts, deletes)
    assert sum(bool(post.images) for post in live) == with_images
    assert (file.passed_over, file.bad_lines) == (passed_over, bad)


def test_both_jetstreams_give_one_post_whose_version_is_not_the_authors_to_choose():
    change = commit(createdAt="2999-01-01T00:00:00Z", langs=["de", "en"])
    (post,), (delete,) = read(jetstream_v1(change)), read(jetstream_v1(commit("delete")))
    assert [post] == read(jetstream_v2(change))
    assert (post.updated_at, delete.updated_at, post.created_at.year, post.lang) == (NOON, NOON, 2999, "de")


@given(anything | st.just("0001-01-01T00:00:00+05:00"), anything, anything)
def test_nothing_that_an_author_writes_beside_the_text_costs_the_post(time, languages, embed):
    (post,) = read(jetstream_v1(commit(createdAt=time, langs=languages, embed=embed)))
    assert (post.text, post.created_at) == ("hi", NOON)


def test_a_label_and_a_story_beside_a_foreign_post_are_kept():
    (post,) = read(tweet(label="fake", event="sandy", lang="en", user={"screen_name": "ann"}))
    assert (post.label, post.event, post.lang, post.created_at) == ("fake", "sandy", "en", NOON)
    assert post.meta == {"author": "ann", "url": "https://x.com/i/status/7"}
    (post,) = read(streamed("update", json.dumps(status())) | {"label": "real"})
    assert (post.label, post.event) == ("real", None)


def test_an_edited_tweet_names_its_first_version():
    first, edit = read(
        {"data": [{"id": id, "text": "a", "edit_history_tweet_ids": ["1", "2"]} for id in "12"]}
    )
    assert (first.meta.get("edit_of"), edit.id, edit.meta["edit_of"]) == (None, "2", "1")


BORROWED = [
    "data",
    "content",
    "user",
    "account",
    "payload",
    "kind",
    "did",
    "commit",
    "delete",
    "action",
    "uri",
]
BORROWED += [
    "id_str",
    "statuses",
    "errors",
    "limit",
    "event",
    "author_id",
    "attachments",
    "record",
    "entities",
]


@given(
    st.dictionaries(st.sampled_from(BORROWED), anything | st.sampled_from(["delete", ORIGINAL]), max_size=4)
)
def test_our_own_post_stays_ours_whatever_else_it_holds(extra):
    post = {"id": "1", "text": "a &amp; b"} | extra
    if {"id_str", "entities"} <= extra.keys():
        post["images"] = []
    assert [encoded(each) for each in read(post)] == [encoded(parse_post(json.dumps(post).encode()))]


def test_our_header_and_a_null_value_mean_the_same_in_every_dialect():
    decoder = Decoder(PostSettings(format="bluesky"))
    assert decoder.posts(b'{"id": "1", "text": "a"}', None, [OURS]) == [Post(id="1", text="a")]
    assert decoder.posts(None, b"1") == [Post(id="1", deleted=True)]


@pytest.mark.parametrize(
    ("event", "dialect", "message"),
    [
        ({"key": 1, "body": "a"}, "auto", "no known kind, with the fields key, body"),
        ({"data": {"id": "1", "text": "a", "images": ["a"]}}, "auto", "no known kind"),
        ({"event": "update", "payload": {"id": 1}}, "auto", "no known kind"),
        (tweet(), "bluesky", "not an event of Bluesky"),
        (tweet(), "mastodon", "not an event of Mastodon"),
        (status(), "x", "not an event of X"),
        ({"key": 1}, "x", "not an event of X"),
        (streamed("update", "{"), "auto", "Invalid JSON"),
        (jetstream_v1(commit()) | {"did": None}, "auto", "malformed event of Bluesky"),
    ],
)
def test_what_is_not_understood_is_never_passed_over(event, dialect, message):
    with pytest.raises(BadEvent, match=message):
        read(event, dialect)


def test_a_page_may_be_larger_than_a_post():
    assert len(read({"data": [ORIGINAL], "includes": {"places": "x" * MAX_EVENT_BYTES}})) == 1
    for event in ({"id": "1", "text": "a", "more": "x" * MAX_EVENT_BYTES}, tweet(more="x" * MAX_PAGE_BYTES)):
        with pytest.raises(BadEvent, match="at most"):
            read(event)


def damaged(value, draw):
    """With one part, at any depth, replaced or removed."""
    if not (value and isinstance(value, dict | list)) or draw(st.integers(0, 4)) == 4:
        return draw(anything)
    copy, key = (
        value.copy(),
        draw(st.sampled_from(list(value) if isinstance(value, dict) else range(len(value)))),
    )
    copy[key] = damaged(value[key], draw)
    if draw(st.integers(0, 4)) == 4:
        del copy[key]
    return copy


@settings(max_examples=500)
@given(st.sampled_from(CASES), st.booleans(), st.data())
def test_a_damaged_event_is_refused_or_gives_posts_that_a_detector_takes(case, named, data):
    try:
        posts = read(damaged(case[1], data.draw), case[0] if named else "auto")
    except BadEvent:
        return
    assert [parse_post(encoded(post)).id for post in posts] == [post.id for post in posts]
