"""`hoaxwatch replay` and what `run` does for it, on real Ray and Kafka."""

import gzip
import json
import os
import signal
import sqlite3
from contextlib import closing, suppress

import psutil
import pytest
from kafka import KafkaAdminClient
from redis import Redis
from sklearn.metrics import accuracy_score, roc_auc_score

from tests import support
from tests.made_up import encoded, picture
from tests.reviewed import photo
from tests.support import eventually, hoaxwatch, started
from tests.tiny_models import copy_of


def lines(file):
    return [json.loads(line) for line in file.read_text().splitlines()]


def write(file, posts):
    text = "".join(f"{post if isinstance(post, str) else json.dumps(post)}\n" for post in posts).encode()
    file.write_bytes(gzip.compress(text) if file.suffix == ".gz" else text)
    return file


def findings(verdicts):
    return {
        each["post_id"]: (
            each["verdict"],
            each["version"],
            [image | {"fingerprint": None} for image in each["images"]],
        )
        for each in verdicts
    }


@pytest.fixture(scope="module")
def other(tiny, tmp_path_factory):
    """The same weights under another calibration."""

    def shift(manifest):
        for curve in manifest["calibration"]["curves"].values():
            curve["intercept"] += 1

    return copy_of(tiny, tmp_path_factory.mktemp("bundles") / "other", shift)


def test_two_models_on_shards_give_a_report_that_agrees_with_scikit_learn(
    tiny, other, labelled, host, tmp_path
):
    posts = [each | {"images": [f"https://cdn.example.org/{each['images'][0]}"]} for each in lines(labelled)]
    truth = {each["id"]: each.pop("label") for each in posts}
    truth[posts[0]["id"]] = "real"  # So that there is a mistake to show.
    web = [{"id": f"web{n}", "images": [f"{host.url}/{n % 2}.jpg"]} for n in range(40)]
    gone = {"id": "gone", "text": "its image has vanished", "images": [f"{host.url}/status/404"]}
    write(tmp_path / "a.jsonl.gz", [*posts[:50], "oops", *web])
    write(tmp_path / "b.jsonl.gz", [*posts[50:], gone, {"id": posts[0]["id"], "deleted": True}])
    rows = [f"{post_id};{label.upper()}" for post_id, label in (truth | {"nobody": "fake"}).items()]
    write(tmp_path / "labels.csv", ["ID;Label", *rows])
    command = ["replay", "*.jsonl.gz", "--out", "out", "--labels", "labels.csv", "--images", labelled.parent]
    command += ["--model", tiny.folder, "--model", other]
    env = {"HOAXWATCH_IMAGES__PROXY": host.url, "HOAXWATCH_IMAGES__PROXY_CHECKS_NAMES": "true"}
    env |= {"HOAXWATCH_IMAGES__ALLOW_HOSTS": json.dumps([host.address])}

    result = hoaxwatch(*command, env=env, cwd=tmp_path)
    assert (result.returncode, "1 of the lines" in result.stderr) == (1, True), result.stderr
    assert sorted(host.requests) == [f"{host.url}/{path}" for path in ("0.jpg", "1.jpg", "status/404")]
    verdicts, metrics = (
        lines(tmp_path / "out/verdicts.jsonl"),
        json.loads((tmp_path / "out/metrics.json").read_text()),
    )
    order = [each["id"] for each in (*posts[:50], *web, *posts[50:], gone, posts[0])]
    assert [each["post_id"] for each in verdicts] == [post_id for post_id in order for _ in range(2)]
    for own, measured in zip((verdicts[::2], verdicts[1::2]), metrics["models"], strict=True):
        own = [each for each in own if each["post_id"] in truth and each["verdict"] != "withdrawn"]
        fake, p_fake = [each["label"] == "fake" for each in own], [each["p_fake"] for each in own]
        assert [each["label"] for each in own] == list(truth.values())
        assert measured["accuracy"] == pytest.approx(accuracy_score(fake, [p > 0.5 for p in p_fake]))
        assert measured["auc"] == pytest.approx(roc_auc_score(fake, p_fake))
        assert measured["uncached_ms"] > 0
    assert metrics["posts"]["unmatched_labels"] == 1
    assert "data:image/jpeg" in (tmp_path / "out/report.html").read_text()

    before = (tmp_path / "out/verdicts.jsonl").read_bytes()
    gated = hoaxwatch(
        *command, "--fail-under", "real_recall=1", "--fail-under", "fake_recall=1", env=env, cwd=tmp_path
    )
    assert (gated.returncode, "already replayed" in gated.stderr) == (3, True), gated.stderr
    assert "differs in its sample" in hoaxwatch(*command, "--sample", 0.5, env=env, cwd=tmp_path).stderr
    assert (tmp_path / "out/verdicts.jsonl").read_bytes() == before


def test_a_paced_replay_outlives_its_detector_and_resumes_after_a_kill(tiny, tmp_path):
    times = [{"created_at": f"2020-01-01T00:{n // 60:02}:{n % 60:02}Z"} for n in range(3000)]
    posts = [post | time for post, time in zip(support.text_posts(3000), times, strict=True)]
    shards = [write(tmp_path / f"{n}.jsonl", posts[n::2]) for n in range(2)]
    command = ["replay", *shards, "--out", tmp_path / "out", "--model", tiny.folder, "--pace", 400]

    def saved():
        with closing(sqlite3.connect(tmp_path / "out/replay.sqlite", timeout=60)) as notes:
            row = notes.execute("SELECT json FROM progress").fetchone()
        return json.loads(row[0])["counts"].get("events", 0) if row else 0

    def detectors():
        return [
            each
            for each in support.alive(replay.children(recursive=True))
            if "ReplayActor" in each.name() + str(each.cmdline())
        ]

    with started(*command, folder=tmp_path, env={"HOAXWATCH_DETECTORS__MIN": "2"}) as replay:
        eventually((tmp_path / "out/verdicts.jsonl").exists)
        eventually(saved)
        detectors()[0].kill()
        eventually(lambda: "an actor died" in (tmp_path / "stderr").read_text())
        at_death = saved()
        eventually(lambda: saved() > at_death)
        family, at_work = replay.children(recursive=True), detectors()
        os.kill(replay.pid, signal.SIGKILL)
    eventually(lambda: not support.alive(at_work))
    for each in support.alive(family):  # Ray's agents would wait a minute for its head to come back.
        with suppress(psutil.NoSuchProcess):
            each.kill()
    assert 0 < saved() < 3000
    with (tmp_path / "out/verdicts.jsonl").open("a") as verdicts:
        verdicts.write('{"post_id": "half a li')

    result = hoaxwatch(*command)
    assert (result.returncode, "resuming" in result.stderr) == (0, True), result.stderr
    assert [each["post_id"] for each in lines(tmp_path / "out/verdicts.jsonl")] == [
        each["id"] for each in posts
    ]
    run = json.loads((tmp_path / "out/metrics.json").read_text())["run"]
    assert (run["events"], run["out_of_order"], sum(each["answered"] for each in run["timeline"])) == (
        3000,
        0,
        3000,
    )
    assert run["seconds"] >= 2999 / 400


def test_a_shadow_and_a_replay_agree_with_the_service_and_leave_it_alone(tiny, settings, host, tmp_path):
    host.photo = encoded(picture(3, "fake"))
    settings = settings.with_changes(
        model={"bundle": tiny.locator},
        images={"allow_hosts": [host.address], "archive": str(tmp_path / "kept")},
    )
    support.create_posts_topic(settings)
    tweets = [{"id": str(n), "text": f"tweet {n}", "edit_history_tweet_ids": [str(n)]} for n in range(3)]
    posts = [post | {"images": [f"{host.url}/{post['id']}"]} for post in support.text_posts(30)]
    support.produce(settings, [*posts, {"data": tweets}, b"oops", {"id": "p00000", "deleted": True}])
    redis, group = Redis.from_url(settings.redis.url.get_secret_value()), settings.kafka.group

    def ours():
        with closing(KafkaAdminClient(bootstrap_servers=settings.kafka.bootstrap_servers)) as client:
            names = [*client.list_topics(), *(each["group_id"] for each in client.list_groups())]
        return sorted(
            name.removeprefix(group)
            for name in [*names, *map(bytes.decode, redis.keys())]
            if name.startswith(group)
        )

    shadow = settings.with_changes(topics={"verdicts": f"{settings.topics.verdicts}.shadow-next"})
    with started("run", "--shadow", "next", folder=tmp_path, settings=settings):
        eventually(lambda: "detector started" in (tmp_path / "stderr").read_text())
        eventually(lambda: len(support.verdicts(shadow)) == 34)
    assert ours() == [".posts", ".shadow-next", ".verdicts.shadow-next"]
    assert not (tmp_path / "kept").exists()

    with started("run", folder=tmp_path, settings=settings):
        eventually(lambda: "detector started" in (tmp_path / "stderr").read_text())
        eventually(lambda: len(support.verdicts(settings)) == 34)
    live, before = support.verdicts(settings), ours()
    host.requests.clear()
    result = hoaxwatch(
        "replay", "--topic", settings.topics.posts, "--out", tmp_path / "out", settings=settings
    )
    assert (result.returncode, "1 of the records" in result.stderr) == (1, True), result.stderr
    assert (host.requests, ours(), support.verdicts(settings) == live) == ([], before, True)

    def in_order(verdicts):
        return sorted(verdicts, key=lambda each: (each["post_id"], each["version"]))

    for theirs in (support.verdicts(shadow), lines(tmp_path / "out/verdicts.jsonl")):
        assert findings(in_order(theirs)) == findings(in_order(live))
        assert [each["p_fake"] for each in in_order(theirs)] == pytest.approx(
            [each["p_fake"] for each in in_order(live)], abs=2e-3
        )


def test_a_simulated_reviewer_catches_the_reposts_that_the_model_gets_wrong(tiny, tmp_path):
    posts = []
    for minute in range(20):
        (tmp_path / str(minute)).write_bytes(photo(minute % 2, minute))
        when = f"2020-01-01T00:{minute:02}:00Z"
        posts.append(
            {
                "id": minute,
                "text": "council report " * 5,
                "images": [str(minute)],
                "created_at": when,
                "label": "fake",
            }
        )
    command = [
        "replay",
        write(tmp_path / "posts.jsonl", posts),
        "--model",
        tiny.folder,
        "--out",
        tmp_path / "out",
    ]

    def figures(budget):
        result = hoaxwatch(*command, "--review-budget", budget)
        assert "simulated reviewer" in result.stdout, result.stderr
        return json.loads((tmp_path / "out/metrics.json").read_text())

    reviewed, verdicts = figures(0.5), lines(tmp_path / "out/verdicts.jsonl")
    assert reviewed["models"][0]["reviewing"] == {"budget": 0.5, "reviews": 2, "matched": 17}
    right = [
        each["verdict"] == "fake" if each["basis"] == "review" else each["p_fake"] > 0.5 for each in verdicts
    ]
    assert reviewed["models"][0]["accuracy"] == sum(right) / 20 > figures(0)["models"][0]["accuracy"]
    assert reviewed["posts"]["groups"] == 2
    assert "use of --review-budget" in hoaxwatch(*command).stderr
