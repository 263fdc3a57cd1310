import itertools
import json
import os
import re
import shutil
import signal
import time

import pytest
from hypothesis import given
from hypothesis import strategies as st

from model.errors import HoaxwatchError
from model.runtimes.choose import compiled_graphs
from tests.jetstream import V2, Jetstream, recorded, repeated
from tests.made_up import write_posts
from tests.review_loop import call
from tests.support import alive, eventually, hoaxwatch, records, started, verdicts
from topology.demo.gate import MAX_UNANSWERED, PATIENCE_S, Gate
from topology.demo.live import run_live_demo
from topology.demo.tally import guess_for, line_for
from topology.local.servers import free_port
from topology.settings import Settings
from workers.events import Post, parse_verdict
from workers.streams.feed import feed
from workers.view.store import Store


def exported(text):
    """Settings from the `export` lines that `demo` and `local` print."""
    found = re.search(r"BOOTSTRAP_SERVERS=(\S+)\n.*REDIS__URL=(\S+)\n", text)
    return found and Settings(kafka={"bootstrap_servers": found[1]}, redis={"url": found[2]})


def interrupt(process):
    """As a terminal does. Gives the processes that were running under it."""
    family = process.children(recursive=True)
    os.killpg(process.pid, signal.SIGINT)
    process.wait(90)
    return family


@pytest.mark.usefixtures("servers", "shipped")
def test_mediaeval_through_the_demo_and_through_score(mediaeval, tmp_path):
    posts = [json.loads(line) for line in (mediaeval / "test.jsonl").read_text().splitlines()[::20]]
    for ref in {ref for post in posts for ref in post["images"]}:
        (tmp_path / ref).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(mediaeval / ref, tmp_path / ref)
    file = write_posts(tmp_path / "posts.jsonl", posts)
    with started("demo", "--posts", file, folder=tmp_path) as demo:
        settings = eventually(
            lambda: demo.poll() is None and exported((tmp_path / "stderr").read_text()), 400
        )
        streamed = {verdict["post_id"]: verdict for verdict in verdicts(settings)}
        assert len(verdicts(settings)) == Store(settings.redis).count(list(streamed)) == 56
        address = re.search(r"The console is at (\S+)", (tmp_path / "stderr").read_text())[1]
        eventually(lambda: b"in the last hour" in call(address, "GET", "/queue")[1])
        assert alive(interrupt(demo)) == []
    summary = (tmp_path / "stdout").read_text()
    assert "56 in the topic hoaxwatch.verdicts, 56 in Redis" in summary
    assert "used for 56 of the 56" in summary

    scored = [json.loads(line) for line in hoaxwatch("score", file).stdout.splitlines()]
    assert len(scored) == 56
    for verdict in scored:
        assert verdict["p_fake"] == pytest.approx(streamed[verdict["post_id"]]["p_fake"], abs=0.005)
        assert verdict["images"][0] == streamed[verdict["post_id"]]["images"][0] | {"fingerprint": None}
    labels = [post["label"] == "fake" for post in posts]
    right = sum((verdict["p_fake"] > 0.5) == fake for verdict, fake in zip(scored, labels, strict=True))
    assert float(re.search(r"accuracy +(\S+)", summary)[1]) == pytest.approx(right / 56, abs=0.01)


def test_no_free_port_comes_twice_and_each_can_be_taken():
    ports = [free_port() for _ in range(400)]
    assert len(set(ports)) == len(ports)
    assert [free_port(port) for port in ports] == ports


@pytest.mark.usefixtures("servers")
def test_the_samples_and_no_process_left_behind(tiny, tmp_path):
    family = set()
    real = {"HOAXWATCH_KAFKA__BOOTSTRAP_SERVERS": "127.0.0.1:1", "HOAXWATCH_TOPICS__POSTS": "production"}
    with started("demo", "--once", "--rate", 0, "--model", tiny.folder, folder=tmp_path, env=real) as demo:
        eventually(lambda: family.update(demo.children(recursive=True)) or demo.poll() is not None)
    assert (demo.returncode, alive(family)) == (0, [])
    assert len(family) > 5
    assert "40 in the topic hoaxwatch.verdicts, 40 in Redis" in (tmp_path / "stdout").read_text()
    assert "used for 37 of the 38" in (tmp_path / "stdout").read_text()


@pytest.mark.usefixtures("servers")
@pytest.mark.parametrize("starting", ["java", "raylet"])
def test_ctrl_c_during_the_start_leaves_nothing(tiny, tmp_path, starting):
    def command_lines():
        return " ".join(
            " ".join(child.as_dict(["cmdline"])["cmdline"] or []) for child in alive(demo.children(True))
        )

    with started("demo", "--model", tiny.folder, folder=tmp_path) as demo:
        eventually(lambda: {"java": "kafka.Kafka"}.get(starting, starting) in command_lines())
        assert alive(interrupt(demo)) == []
    assert demo.returncode == 130
    assert "Traceback" not in (tmp_path / "stderr").read_text()


def test_where_kafka_cannot_be_downloaded_the_demo_says_so_and_goes_on(tiny, labelled, tmp_path):
    (programs := tmp_path / "bin").mkdir()
    scripts = {
        "valkey-server": "echo Ready to accept connections; exec /bin/sleep 60",
        "java": """echo 'openjdk version "25"' >&2""",
        "mvn": "echo '[ERROR] no route to the repository'; exit 1",
    }
    for name, script in scripts.items():
        (programs / name).write_text(f"#!/bin/sh\n{script}\n")
        (programs / name).chmod(0o755)
    (tmp_path / "hoaxwatch").mkdir()
    (tmp_path / "hoaxwatch/compiled").symlink_to(compiled_graphs(tiny).parent)

    offline = {"PATH": str(programs), "XDG_CACHE_HOME": str(tmp_path)}
    result = hoaxwatch("demo", "--posts", labelled, "--model", tiny.folder, "--once", env=offline)
    assert result.returncode == 0
    assert "cannot download Kafka: no route to the repository" in result.stderr
    assert "360, with no broker" in result.stdout
    assert "used for 360 of the 360" in result.stdout


def test_a_post_cannot_drive_the_terminal(tiny):
    result = hoaxwatch(
        "score", "-", "--model", tiny.folder, input='{"id": "\\u0007", "text": "\\u001b[2J\\nhi"}'
    )
    assert line_for(parse_verdict(result.stdout.encode())).endswith("[2J hi")
    assert "\x1b[2J" not in line_for(parse_verdict(result.stdout.encode()))
    assert guess_for(parse_verdict(result.stdout.encode())).isprintable()


@pytest.mark.usefixtures("servers")
def test_the_live_demo_skips_what_would_queue_and_accuses_nobody(tiny, feeds, host, tmp_path):
    # Every request for an image ends at our own proxy, which refuses it.
    images = {"HOAXWATCH_IMAGES": json.dumps({"proxy": host.url, "proxy_checks_names": True, "retries": 0})}
    events = recorded(feeds)
    with Jetstream() as server:
        flags = (
            "--feed",
            "bluesky",
            "--url",
            server.url(V2),
            "--lang",
            "en",
            "--once",
            "--model",
            tiny.folder,
        )
        with started("demo", *flags, folder=tmp_path, env=images) as demo:
            eventually(lambda: demo.poll() is not None or (len(server.requests) > 1 and server.listeners))
            family = demo.children(recursive=True)
            for burst in itertools.takewhile(lambda _: server.listeners, range(200)):
                server.publish(repeated(events, 20, first=20 * burst))
                time.sleep(0.2)
            assert (demo.wait(90), alive(family)) == (0, [])
    shown, said = (tmp_path / "stdout").read_text(), (tmp_path / "stderr").read_text()
    assert len(re.findall(r"^(fake\?|real\?|uncertain) .*\(image: \w+\)", shown, re.MULTILINE)) == 100
    assert re.search(r"100 taken, [1-9]\d* skipped", shown)
    assert "did:plc" not in shown
    assert "Showing Bluesky's new posts with an image in en" in said
    assert "checks no facts" in said


def test_with_no_network_the_live_demo_says_so_before_it_starts_anything():
    settings = Settings(bluesky={"url": f"ws://127.0.0.1:{free_port()}{V2}"}, model={"bundle": "not-reached"})
    with pytest.raises(HoaxwatchError, match=r"cannot reach ws://127\.0\.0\.1.*Check the network"):
        run_live_demo(settings, None, once=True)


@given(st.randoms(use_true_random=True), st.sampled_from([0, 4]))
def test_the_gate_skips_just_the_posts_that_would_queue_or_pass_the_rate(random, rate):
    now, last, waiting = 0, -1, {}
    gate = Gate(rate, clock=lambda: now)
    for number in range(150):
        now += random.choice([0, 0, 0.125, 2])
        waiting = {name: since for name, since in waiting.items() if now - since < PATIENCE_S}
        if waiting and random.random() < 0.2:
            name = next(iter(waiting))
            assert gate.answered(name) == now - waiting.pop(name)
        due = len(waiting) < MAX_UNANSWERED and (not rate or now - last >= 1 / rate)
        assert gate.admits(Post(id=number, text="a")) == due
        assert [gate.admits(Post(id=number, deleted=True)) for _ in range(2)] == [due, False]
        if due:
            waiting[str(number)] = last = now


def test_the_gate_closes_in_time_and_does_not_wait_for_ever():
    now = 0
    gate = Gate(None, posts=100, seconds=30, clock=lambda: now)
    assert gate.admits(Post(id=1, text="never answered"))
    now = 30
    assert (gate.admits(Post(id=2, text="late")), gate.finished) == (False, False)
    now = PATIENCE_S
    assert gate.finished


@pytest.mark.usefixtures("servers")
def test_local_servers_keep_their_data_and_refuse_a_busy_port(tmp_path):
    for run in (1, 2):
        with started("local", "--kafka-port", 0, "--redis-port", 0, folder=tmp_path) as local:
            settings = eventually(lambda: exported((tmp_path / "stdout").read_text()))
            feed([Post(id="1", text="a")], settings.kafka, settings.topics)
            assert len(records(settings, settings.topics.posts)) == run
            port = settings.kafka.bootstrap_servers.partition(":")[2]
            second = hoaxwatch(
                "local", "--dir", "other", "--kafka-port", port, "--redis-port", 0, cwd=tmp_path
            )
            assert f"port {port} is not free" in second.stderr
            assert alive(interrupt(local)) == []
        assert local.returncode == 0
