"""Reviews from the command line and the HTTP API, to the verdicts in Redis."""

import json
from contextlib import closing
from pathlib import Path

import jsonschema
import pytest
from kafka import KafkaAdminClient

from model.errors import HoaxwatchError
from tests.made_up import encoded, picture
from tests.review_loop import call, review_loop
from tests.reviewed import CLAIM, photo
from tests.support import eventually, hoaxwatch, produce, records, verdicts
from topology.settings import load_settings
from workers.reviews.topic import followed, prepare_topic

TOKEN = "a-token-of-some-length"
SCHEMAS = Path(__file__).parents[2] / "docs/schemas"


@pytest.fixture
def loop(settings, tiny, tmp_path):
    with review_loop(settings, tiny, tmp_path) as running:
        yield running


def review(loop, *arguments, fails=False):
    result = hoaxwatch("review", *arguments, settings=loop.settings)
    assert result.returncode == fails, result.stderr
    return result.stderr if fails else result.stdout.strip()


def test_a_review_revises_recent_reposts_decides_new_ones_and_is_withdrawn(loop):
    first = loop.post("first", CLAIM, "0-0")
    loop.post("second", f"RT @a: {CLAIM}", "1-0", "missing", "0-1")
    loop.post("honest", "Eileen Collins, before her flight", "0-2")
    loop.post("deleted", CLAIM, "0-0")
    produce(loop.settings, [{"id": "deleted", "deleted": True}])
    eventually(lambda: not loop.stored("deleted"))
    (loop.images / "0-1").write_bytes(b"")  # A revision must not need the image.

    name = review(loop, "add", "Fake", "--post", "first", "--note", "No", "--link", "https://a.example/1")
    revised = loop.when("first", "review")
    assert (revised.verdict, revised.cause, revised.rank) == ("fake", "review", (first.version, 1))
    assert (revised.p_fake, revised.model_verdict) == (first.p_fake, first.verdict)
    assert (loop.when("second", "review").review.id, revised.review.link) == (name, "https://a.example/1")
    later = loop.post("later", CLAIM, "0-2")
    assert (later.basis, later.revision) == ("review", 0)

    produce(loop.settings, [loop.stored("second").model_dump_json().encode()], loop.settings.topics.rescores)
    rescored = eventually(lambda: (found := loop.stored("second")).cause == "rescore" and found)
    assert (rescored.basis, rescored.images[2].status) == ("review", "not_an_image")

    assert "no review 'nope'" in review(loop, "withdraw", name, "nope", fails=True)
    review(loop, "withdraw", name)
    assert loop.when("first", "model").verdict == first.verdict
    assert [loop.when(each, "model").revision for each in ("second", "later", "honest")] == [3, 1, 0]
    assert [each["cause"] for each in verdicts(loop.settings) if each["post_id"] == "deleted"] == [
        "new",
        "delete",
    ]
    made = json.loads(records(loop.settings, loop.settings.topics.reviews)[0].value)
    for kind, messages in (("verdict", verdicts(loop.settings)), ("review", [made])):
        schema = jsonschema.Draft202012Validator(json.loads((SCHEMAS / f"{kind}.schema.json").read_text()))
        assert all(map(schema.is_valid, messages))


def test_a_file_of_hoaxes_is_imported_once_and_comes_back_as_labelled_posts(loop, tmp_path):
    (tmp_path / "a.png").write_bytes(photo(1))
    (tmp_path / "blank.png").write_bytes(encoded(picture(0).point(lambda _: 255)))
    rows = [
        "Hoaxes of 2026",
        "Image;Text;Scope;Label",
        "a.png;;Picture;",
        "images/2-0;Coffee cures all;;real",
    ]
    rows += ["a.png;;;", "blank.png;Snow;;", "gone.png;Snow;;", "a.png;Snow;;true"]
    (tmp_path / "hoaxes.csv").write_text("\n".join(rows))
    for _ in range(2):
        errors = review(loop, "import", tmp_path / "hoaxes.csv", "--label", "fake", fails=True)
    assert all(
        each in errors for each in ("scope `picture`", "(blank)", "not_found", "'fake' or 'real'", "4 of the")
    )
    assert len(review(loop, "list", "--json").splitlines()) == 2
    assert loop.post("1", "Any caption", "1-1").verdict == "fake"
    assert loop.post("2", "Coffee cures all!", "2-1").review.label == "real"

    (tmp_path / "a.png").write_bytes(photo(3))
    file = Path(review(loop, "export", "--out", tmp_path / "out"))
    (post,) = map(json.loads, file.open())
    assert (post["label"], post["text"], (file.parent / post["images"][0]).read_bytes()) == (
        "real",
        "Coffee cures all",
        photo(2),
    )


def test_the_api_takes_reviews_from_programs_and_from_no_other_site(loop):
    address, post = loop.console(), loop.post("a/b?c", CLAIM, "0-0")
    body = {"post_id": "a/b?c", "label": "fake"}
    refusals = [
        (403, body, {"Origin": "https://elsewhere.example"}),
        (403, body, {"Origin": "null"}),
        (403, body, {"Sec_Fetch_Site": "same-site"}),
        (403, body, {"Host": "rebound.example"}),
        (415, body, {"Content_Type": "text/plain"}),
        (400, body | {"link": "javascript:alert(1)"}, {}),
        (400, body | {"label": "uncertain"}, {}),
        (400, body | {"scoop": "picture"}, {}),
        (404, body | {"post_id": "nobody"}, {}),
        (409, body | {"version": "older"}, {}),
        (413, body | {"note": "a" * 600_000}, {}),
        (400, {"label": "fake", "text": "a", "images": ["../outside"]}, {}),
    ]
    for status, refused, headers in refusals:
        assert call(address, "POST", "/api/reviews", refused, **headers)[0] == status, (refused, headers)
    assert call(address, "GET", "/api/reviews") == (200, {"reviews": [], "total": 0})

    status, answer = call(
        address, "POST", "/api/reviews", {"label": "fake", "scope": "picture", "images": ["0-1"]}
    )
    path = f"/api/reviews/{loop.when('a/b?c', 'review').review.id}"
    assert (status, call(address, "GET", path)) == (201, (200, answer["reviews"][0]))
    assert [call(address, "DELETE", path)[0] for _ in range(2)] == [204, 404]

    image = f"/image?id=a%2Fb%3Fc&sha256={post.images[0].sha256}"
    assert call(address, "GET", image)[1].startswith(b"\xff\xd8")
    (loop.images / "0-0").write_bytes(photo(1))
    assert [call(address, "GET", image + more)[0] for more in ("&large", "0")] == [410, 404]


def test_a_token_and_a_proxy_are_each_required_once_set(loop):
    address, body = (
        loop.console(token=TOKEN, user_header="X-User"),
        {"label": "real", "text": "a", "reviewer": "eve"},
    )
    both = {"Authorization": f"Bearer {TOKEN}", "X_User": "ada", "Host": "console.example"}
    for path in ("/", "/queue", "/status", "/image", "/api/reviews", "/static/../queue"):
        assert call(address, "GET", path, **both | {"Authorization": "Bearer é"})[0] in (401, 403, 404)
    assert call(address, "GET", "/", **both | {"X_User": ""})[0] == 403
    assert call(address, "POST", "/api/reviews", body, **both)[1]["reviews"][0]["reviewer"] == "ada"
    assert call(address, "GET", "/healthz")[0] == 200


def test_the_console_stays_on_loopback_unless_guarded():
    with pytest.raises(HoaxwatchError, match="set token or user_header"):
        load_settings(console={"host": "0.0.0.0"})


def test_a_bad_record_is_passed_over_and_a_topic_that_would_lose_reviews_is_refused(settings):
    prepare_topic(settings.kafka, settings.topics)
    produce(settings, [b"junk"], settings.topics.reviews, key=b"a")
    with followed(settings.kafka, settings.topics) as follower:
        assert (len(follower.book), follower.book.position) == (0, 1)
    topics = settings.topics.model_copy(update={"reviews": f"{settings.topics.reviews}-theirs"})
    with closing(KafkaAdminClient(bootstrap_servers=settings.kafka.bootstrap_servers)) as client:
        client.create_topics({topics.reviews: {"num_partitions": 1}}, wait_for_metadata=True)
    with pytest.raises(HoaxwatchError, match="would lose reviews"):
        prepare_topic(settings.kafka, topics)
