"""What an operator does after a fault, and what the service does when the fault is its own."""

import json
import time

import psutil
import pytest

from tests.chaos.world import sabotaged
from tests.support import (
    answered,
    create_posts_topic,
    eventually,
    hoaxwatch,
    produce,
    records,
    started,
    text_posts,
    verdicts,
)
from workers.view.store import Store


@pytest.fixture
def settings(settings, tiny, host):
    create_posts_topic(settings)
    return settings.with_changes(model={"bundle": tiny.locator}, images={"base": host.url, "retries": 0})


@pytest.fixture
def switches(tmp_path):
    return tmp_path / "switches"


def serving(settings, switches):
    return started("run", folder=switches.parent, settings=settings, env=sabotaged(switches))


def said(settings, command):
    result = hoaxwatch(*command.split(), settings=settings)
    assert result.returncode == 0, result.stderr
    return result.stdout


def letters(settings, flags=""):
    return [json.loads(line) for line in said(settings, f"dead-letters list --json {flags}").splitlines()]


def test_dead_letters_are_retried_once_and_never_undo_a_later_version(settings, switches):
    cursed = [{"id": name, "text": "fails-the-model"} for name in ("kept", "edited", "deleted")]
    produce(settings, [*cursed, b"\x1b[2Jjunk"], timestamp_ms=int(time.time() - 60) * 1000)
    produce(settings, [{"id": "edited", "text": "later"}, {"id": "deleted", "deleted": True}])
    with serving(settings, switches):
        eventually(lambda: Store(settings.redis).status())
        eventually(lambda: len(records(settings, settings.topics.dead_letters)) == 4)
        assert sorted((each["reason"], each["state"]) for each in letters(settings)) == [
            ("failed", "superseded"),
            ("failed", "superseded"),
            ("failed", "waiting"),
            ("not_json", "waiting"),
        ]
        assert said(settings, "dead-letters list --reason not_json").endswith("|  [2Jjunk\n")
        assert letters(settings, "--until 1h") == []

        assert "Sent 2 dead letters again, and left 2 (2 superseded)" in said(settings, "dead-letters retry")
        eventually(lambda: len(records(settings, settings.topics.dead_letters)) == 6)
        (switches / "cured").touch()
        assert "Sent 1 " in said(settings, "dead-letters retry --reason failed --since 1h")
        eventually(lambda: Store(settings.redis).count(["kept"]))
        assert "Sent 0 " in said(settings, "dead-letters retry --reason failed")

    (original,) = [each for each in records(settings, settings.topics.posts) if b"kept" in each.value]
    (verdict,) = [each for each in verdicts(settings) if each["post_id"] == "kept"]
    assert (verdict["cause"], verdict["revision"], verdict["source"]["offset"]) == (
        "rescore",
        2,
        original.offset,
    )
    assert verdict["version"] < min(each["version"] for each in verdicts(settings) if each != verdict)
    assert answered(settings) == ["deleted", "edited", "kept"]
    assert len(letters(settings, "--all")) == 6


def test_rescore_gives_posts_their_image_by_time_and_status(settings, switches, host):
    names = ["plain", "edited", "deleted"]
    host.script = [(503, {})] * 3
    produce(settings, [{"id": name, "text": "a", "images": [name]} for name in names])
    with serving(settings, switches):
        eventually(lambda: Store(settings.redis).count(names) == 3)
        later = [{"id": "edited", "images": ["a.jpg"]}, {"id": "deleted", "deleted": True}]
        produce(settings, [*later, {"id": "gone", "images": ["status/404"]}, *text_posts(1)])
        eventually(lambda: len(verdicts(settings)) == 7)
        expected = {
            "": 2,
            "--all": 4,
            "--until 1h": 0,
            "--since 2999-01-01": 0,
            "--image-status ok,not_found": 2,
        }
        for flags, count in expected.items():
            assert f"Would send {count} posts" in said(settings, f"rescore --dry-run {flags}")
        assert "Sent 1 posts" in said(settings, "rescore --image-status http_error --since 1h")
        eventually(lambda: len(verdicts(settings)) == 8)
        assert "Sent 0 posts" in said(settings, "rescore --image-status http_error")

    first, second = [each for each in verdicts(settings) if each["post_id"] == "plain"]
    assert (first["modalities"], second["modalities"]) == (["text"], ["image", "text"])
    assert (second["version"], second["revision"]) == (first["version"], 1)


@pytest.mark.slow
def test_a_post_that_hangs_the_model_is_found_among_the_healthy(settings, switches):
    posts = text_posts(100)
    produce(settings, [*posts[:10], {"id": "x", "text": "hangs-the-model"}, *posts[10:]], partition=0)
    with serving(settings.with_changes(detectors={"hang_s": 2}), switches):
        eventually(lambda: Store(settings.redis).status())
        eventually(lambda: records(settings, settings.topics.dead_letters), timeout=200)
        eventually(lambda: len(answered(settings)) >= len(posts))
    assert answered(settings) == [post["id"] for post in posts]
    assert [(each["reason"], each["offset"]) for each in letters(settings)] == [("crashed", 10)]


@pytest.mark.slow
def test_a_model_that_crashes_on_everything_stops_the_service_and_blames_no_post(settings, switches):
    produce(settings, posts := text_posts(30))
    environment = sabotaged(switches)
    (switches / "broken").touch()
    result = hoaxwatch("run", settings=settings, env=environment)
    assert result.returncode == 1
    assert "no single post is to blame" in result.stderr.splitlines()[-1]

    (switches / "broken").unlink()
    with serving(settings, switches):
        eventually(lambda: len(answered(settings)) >= len(posts))
    assert (answered(settings), letters(settings)) == ([post["id"] for post in posts], [])


def test_the_death_of_a_private_ray_ends_the_service(settings, switches, tmp_path):
    produce(settings, text_posts(1))
    with serving(settings, switches) as service:
        eventually(lambda: Store(settings.redis).count(["p00000"]))
        (raylet,) = [each for each in psutil.Process(service.pid).children() if each.name() == "raylet"]
        raylet.kill()
        assert service.wait(90) == 1
    assert "Ray" in (tmp_path / "stderr").read_text().splitlines()[-1]
