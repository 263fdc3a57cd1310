import json
from datetime import UTC, datetime

import pytest
from hypothesis import given
from hypothesis import strategies as st

from model.errors import HoaxwatchError
from tests.workers.test_events import anything
from topology.settings import Settings, load_settings
from workers.events import BadEvent, Post, parse_post
from workers.posts.cells import images_of
from workers.posts.decoder import OURS, Decoder, encoded
from workers.posts.reader import PostFile
from workers.posts.settings import PostSettings
from workers.posts.times import spelled_time

TIME = datetime(2012, 10, 29, 22, 34, tzinfo=UTC)
MAPPING = {
    "id": ["item.key", "key"],
    "text": ["item.title", "item.body"],
    "images": "https://cdn.example.org/{item.owner.id}/{item.files[].name}.{item.files[].kind}",
    "created_at": "item.at",
    "meta": {"author": "item.owner.name", "first": "item.files[0].name"},
    "only": {"event": ["created", "edited"]},
    "deleted": {"event": "removed"},
}
ITEM = {
    "key": 2**63 + 1,
    "title": "Shark",
    "body": "on the highway",
    "at": 1351550040000,
    "owner": {"id": 7, "name": "ann"},
    "files": [{"name": "a #1", "kind": "jpg"}, {"kind": "gif"}, {"name": "b", "kind": "png"}],
}


def mapped(event, mapping=MAPPING):
    return Decoder(PostSettings(mapping=mapping)).posts(json.dumps(event).encode())


@pytest.mark.parametrize("item", [ITEM, json.dumps(ITEM)])
def test_an_event_of_a_teams_own_shape(item):
    assert mapped({"event": "created", "item": item, "lang": "en"}) == [
        Post(
            id=str(2**63 + 1),
            text="Shark\n\non the highway",
            images=["https://cdn.example.org/7/a%20%231.jpg", "https://cdn.example.org/7/b.png"],
            created_at=TIME,
            lang="en",
            meta={"author": "ann", "first": "a #1"},
        )
    ]


def test_the_filter_passes_over_other_events_but_never_a_delete():
    assert mapped({"event": "liked", "item": ITEM}) == mapped({}) == []
    assert mapped({"event": "removed", "key": 7}) == [Post(id="7", deleted=True)]
    assert mapped({"id": 7, "gone": True}, {"deleted": {"gone": True}}) == [Post(id="7", deleted=True)]


def test_our_own_records_and_a_named_format_are_not_mapped():
    value, post = b'{"id": "1", "text": "a"}', Post(id="1", text="a")
    assert Decoder(PostSettings(mapping=MAPPING)).posts(value, None, [OURS]) == [post]
    assert Decoder(PostSettings(mapping=MAPPING, format="hoaxwatch")).posts(value) == [post]


@pytest.mark.parametrize(
    ("item", "message"),
    [
        ({"title": "a"}, "id: there is nothing at `item.key` or `key`"),
        ({"key": 1}, "needs `text` or `images`"),
        (ITEM | {"title": {"en": "a"}}, "text: it is an object"),
        (ITEM | {"at": "yesterday"}, "created_at: 'yesterday' is not a time"),
        (ITEM | {"owner": {"id": 1e18}}, "images: .* lost digits"),
    ],
)
def test_a_field_that_does_not_fit_is_named(item, message):
    with pytest.raises(BadEvent, match=message):
        mapped({"event": "created", "item": item})


@given(
    st.dictionaries(st.sampled_from(list(ITEM)), anything), st.sampled_from(list(Post.model_fields)), anything
)
def test_any_event_is_refused_or_gives_posts_that_a_detector_takes(changes, name, value):
    try:
        posts = mapped({"event": "created", "item": ITEM | changes, name: value}, MAPPING | {"meta": None})
    except BadEvent:
        return
    assert [parse_post(encoded(post)).id for post in posts] == [post.id for post in posts]


def test_a_table_is_mapped_by_its_headings_however_they_are_written(tmp_path):
    (tmp_path / "table").write_text("Export\nPOST ID;tweetText;user.name;Gone\n7;a;ann;0\n7;;;1\n")
    mapping = {"id": "Post ID", "text": "tweet_text", "meta": {"by": "user.name"}, "deleted": {"gone": 1}}
    assert list(PostFile(tmp_path / "table", PostSettings(mapping=mapping)).posts()) == [
        (3, Post(id="7", text="a", meta={"by": "ann"})),
        (4, Post(id="7", deleted=True)),
    ]


def test_a_mapping_reaches_a_child_process_unchanged(monkeypatch):
    settings = Settings(posts={"mapping": MAPPING})
    monkeypatch.setenv("HOAXWATCH_POSTS", settings.as_environment()["HOAXWATCH_POSTS"])
    assert load_settings().posts == settings.posts


@pytest.mark.parametrize(
    ("posts", "message"),
    [
        ({"mapping": {"txt": "a"}}, "posts.mapping.txt: no such name"),
        ({"mapping": {"images": "https://a/{b}/{c"}}, "do not pair up"),
        ({"mapping": {"id": "."}}, "is not a path"),
        ({"encoding": "klingon"}, "no such encoding"),
    ],
)
def test_a_mistake_in_the_settings_is_named(posts, message):
    with pytest.raises(HoaxwatchError, match=message):
        load_settings(posts=posts)


@pytest.mark.parametrize(
    "spelling",
    [
        "2012-10-29 22:34",
        "2012-10-29 22:34:00 UTC",
        "2012/10/30 00:34:00 +0200",
        "10/29/2012 10:34 PM",
        "29.10.12 22:34",
        "29-Oct-2012 22:34",
        "Monday, October 29th, 2012 at 10:34 pm",
        "Mon, 29 Oct 2012 22:34:00 GMT",
        "Mon Oct 29 22:34:00 +0000 2012",
        1351550040,
        "1351550040000000",
    ],
)
def test_the_spellings_of_a_time(spelling):
    assert spelled_time(spelling, None) == TIME


@pytest.mark.parametrize(
    "spelling", ["01/02/2024", "29 Oct 2012 22:34 EST", "41211.94", "Oct 2012", "1" * 400]
)
def test_a_time_is_not_guessed_at(spelling):
    with pytest.raises(ValueError, match=r"posts\.day_first|not a time"):
        spelled_time(spelling, None)


@given(st.datetimes(datetime(1970, 1, 1), datetime(2068, 1, 1), timezones=st.just(UTC)), st.booleans())
def test_the_order_of_day_and_month_is_a_setting(time, day_first):
    spelling = time.strftime(("%d/%m" if day_first else "%m/%d") + "/%y %I:%M:%S.%f %p")
    assert spelled_time(spelling, day_first) == time


@pytest.mark.parametrize(
    "cell", ['["{}", "{}"]', "['{}', '{}']", "{}|{}", "{}; {}", "{},{}", "{} {}", "{}\n{}"]
)
@pytest.mark.parametrize("refs", [["a, b.jpg", "c d.png"], ["https://a/w_9,h_9/b", "https://a/c?d=1;e=2"]])
def test_the_spellings_of_a_list_of_images(cell, refs):
    assert images_of(cell.format(*refs)) == refs
