"""A running service is given new models through its settings file."""

import itertools
import json
import os
import signal
import threading
from collections import Counter

import pytest

from model.bundle import Bundle
from model.errors import HoaxwatchError
from tests import support
from tests.chaos.world import sabotaged
from tests.support import eventually, scrape, started, status_when, text_posts
from tests.tiny_models import copy_of
from topology.demo.photos import serve_photos
from topology.local.servers import free_port
from workers.events import Post
from workers.streams.feed import feed, paced
from workers.threads import in_background

FILES = {"manifest.json", "weights.safetensors"}


def test_bad_models_are_rolled_back_and_a_good_one_rolls_in_with_no_post_lost(settings, tiny, tmp_path):
    support.create_posts_topic(settings)
    port, file, calm = free_port(), tmp_path / "settings.yaml", threading.Event()
    wrong = copy_of(tiny, tmp_path / "wrong", lambda manifest: manifest["self_test"].update(logit=[9] * 16))
    lethal, good = (copy_of(tiny, tmp_path / name) for name in ("lethal", "good"))
    sections = json.loads(settings.model_dump_json(include={"kafka", "topics", "reviews"}))
    sections["redis"] = {"url": settings.redis.url.get_secret_value(), "prefix": settings.redis.prefix}
    fewest = 2

    def configure(bundle):
        more = {"model": {"bundle": str(bundle)}, "detectors": {"min": 2}, "monitoring": {"port": port}}
        file.write_text(json.dumps(sections | more))

    def settled(state, model, running):
        def condition(status):
            nonlocal fewest
            models = [each["model"] for each in status["detectors"] if each["state"] == "running"]
            fewest = min(fewest, len(models))
            rollout = status["rollout"]
            return (rollout["state"], models) == (state, [running] * 2) and model in str(rollout["model"])

        return status_when(settings, service, condition, timeout=180)

    configure(tiny.folder)
    posts = (Post(**each) for each in itertools.takewhile(lambda _: not calm.is_set(), text_posts(20_000)))
    with (
        started("run", "--config", file, folder=tmp_path, env=sabotaged(tmp_path / "switches")) as service,
        serve_photos(good, FILES) as url,
    ):
        feeding = in_background(lambda: feed(paced(posts, 10), settings.kafka, settings.topics))
        try:
            first, fewest = settled("done", "None", tiny.id), 2
            for bundle, why in (("nowhere", "no model bundle"), (wrong, "fails its self-test")):
                configure(bundle)
                status = settled("rolled back", str(bundle), tiny.id)
                assert why in status["rollout"]["why"]
                assert [each["pid"] for each in status["detectors"]] == [
                    each["pid"] for each in first["detectors"]
                ]
            assert fewest == 2

            configure(lethal)
            assert "died" in settled("rolled back", "lethal", tiny.id)["rollout"]["why"]
            assert scrape(port)["hoaxwatch_rollout rolled back"] == 1
            configure(url)
            last = settled("done", url.rstrip("/"), Bundle.open(str(good)).id)
        finally:
            calm.set()
        sent = feeding.result()
        eventually(
            lambda: scrape(port)["hoaxwatch_lag_events"] == 0 and len(support.verdicts(settings)) >= sent
        )
        counts = scrape(port)

        (tmp_path / "switches/cannot-load").touch()
        os.kill(last["detectors"][0]["pid"], signal.SIGKILL)
        eventually(lambda: "cannot load the model that others run" in (tmp_path / "stderr").read_text())
        status_when(
            settings, service, lambda status: [len(each["partitions"]) for each in status["detectors"]] == [4]
        )
    assert service.returncode == 0
    assert support.answered(settings) == [each["id"] for each in text_posts(sent)]
    assert Counter(each["model"].partition("@")[0] for each in support.verdicts(settings)).keys() == {
        "tiny",
        "good",
    }
    assert (fewest, counts["hoaxwatch_restarts_total detector"]) == (1, 2)
    assert counts["hoaxwatch_posts_total"] == pytest.approx(sent, abs=10)


def test_a_bundle_at_a_url_is_downloaded_once_and_pinned(tiny, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    folder = copy_of(tiny, tmp_path / "published")
    with serve_photos(folder, FILES) as url:
        first = Bundle.open(url)
        (folder / "manifest.json").write_bytes(tiny.read("manifest.json"))
        assert (Bundle.open(url).id, Bundle.open(first.locator).id) == (tiny.id, first.id)

        monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "another machine"))
        with pytest.raises(HoaxwatchError, match="no longer the same model"):
            Bundle.open(first.locator)
        (folder / "weights.safetensors").write_bytes(b"half")
        with pytest.raises(HoaxwatchError, match="checksum"):
            Bundle.open(url)
        (folder / "weights.safetensors").write_bytes(tiny.read("weights.safetensors"))
        pinned = Bundle.open(url).locator
        with pytest.raises(HoaxwatchError, match="no password") as refusal:
            Bundle.open(url.replace("//", "//me:secret@"))
    assert (Bundle.open(pinned).id, "secret" in str(refusal.value)) == (tiny.id, False)
