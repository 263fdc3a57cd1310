import hashlib
import json
import subprocess
import sys
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest

from tests.made_up import labelled_posts, write_posts
from tests.support import hoaxwatch

CLOSED = "127.0.0.1:1"
NO_SERVERS = {
    "HOAXWATCH_KAFKA__BOOTSTRAP_SERVERS": CLOSED,
    "HOAXWATCH_KAFKA__CONNECT_TIMEOUT_S": "1",
    "HOAXWATCH_REDIS__URL": f"redis://:hunter2@{CLOSED}",
}


def test_help_loads_nothing_heavy():
    program = "import sys, topology.cli.main; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", program], text=True).split()
    assert {"torch", "ray", "kafka", "numpy", "pydantic"}.isdisjoint(loaded)


INTERRUPTED_IN_A_FINALISER = """
import signal, time
from topology.signals import Stopped, stop_on_signals

class Finalised:
    def __del__(self):
        signal.raise_signal(signal.SIGINT)

stop_on_signals()
try:
    Finalised()
    time.sleep(20)
except Stopped:
    signal.raise_signal(signal.SIGINT)
    print("cleaned up")
"""


def test_a_ctrl_c_is_never_lost_and_a_second_does_not_break_the_clean_up():
    assert subprocess.check_output([sys.executable, "-c", INTERRUPTED_IN_A_FINALISER]) == b"cleaned up\n"


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("run", f"cannot reach Kafka at {CLOSED}"),
        ("feed -", f"cannot reach Kafka at {CLOSED}"),
        ("status", f"Redis at {CLOSED}"),
        ("run --model nowhere", "no model bundle 'nowhere'"),
        ("score - --model nowhere", "no model bundle 'nowhere'"),
        ("demo --model nowhere", "no model bundle 'nowhere'"),
        ("demo --posts -", "has no posts"),
        ("score nowhere.jsonl", "cannot read nowhere.jsonl"),
        ("run --config nowhere.yaml", "cannot read the settings file"),
        ("run --start soon", "bad setting kafka.start"),
        ("train - --out new --model huge", "no preset 'huge'"),
        ("train - --out new --model fndb:low", "fndb has no variant 'low'"),
        ("train - --out new --model mfcan --set heads=7", "cannot be shared among 7 heads"),
        ("train - --out new --set colour=red", "colour: no such name"),
        ("train - --out ..", "is not empty"),
        ("score - --model fndb", "hoaxwatch train FILE --model fndb"),
        ("calibrate - --out new --false-alarms 5", "false_alarms: Input should be less than 1"),
        ("import weibo .", "tweets"),
    ],
)
def test_a_mistake_gets_one_clear_message(arguments, message, tmp_path):
    result = hoaxwatch(*arguments.split(), env=NO_SERVERS, input="", cwd=tmp_path)
    assert (result.returncode, result.stdout) == (1, "")
    (line,) = result.stderr.splitlines()
    assert message in line
    assert "hunter2" not in line


def test_score_prints_verdicts_in_order_and_reports_bad_lines(tiny):
    lines = '{"id": 1, "text": "alien", "meta": {"by": "é"}}\nnonsense\n{"id": 1, "deleted": true}\n'
    result = hoaxwatch("score", "-", "--model", tiny.folder, input=lines)
    verdict, withdrawal = map(json.loads, result.stdout.splitlines())
    assert (verdict["meta"], verdict["model"], withdrawal["verdict"]) == ({"by": "é"}, tiny.id, "withdrawn")
    assert verdict["version"] < withdrawal["version"]
    bad_lines = [json.loads(line)["line"] for line in result.stderr.splitlines() if '"bad line"' in line]
    assert (result.returncode, bad_lines) == (1, [2])


@pytest.fixture
def address(tmp_path):
    """Of a web server for the folder `old`."""
    handler = partial(SimpleHTTPRequestHandler, directory=tmp_path / "old")
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever).start()
        yield f"127.0.0.1:{server.server_port}"
        server.shutdown()


def test_train_keeps_remote_images_and_calibrate_refits_its_bundle_on_reviews(
    settings, tiny_config, address, tmp_path
):
    local, new = labelled_posts(tmp_path / "old", 24), labelled_posts(tmp_path / "new", 20, 1, seed=1)
    posts = [json.loads(line) for line in local.read_text().splitlines()]
    for post in posts:
        post["images"] = [f"http://{address}/{post['images'][0]}"]
    remote, archive = write_posts(tmp_path / "remote.jsonl", posts), ("--archive", tmp_path / "archive")
    env = {"XDG_CACHE_HOME": str(tmp_path), "HOAXWATCH_IMAGES__ALLOW_HOSTS": json.dumps([address])}
    choices = ["--model", "MFCAN-compact:t+s", "--epochs", 5, "--set", "batch=8", "--set", "image_size=64"]
    choices += [
        "--text-encoder",
        tiny_config.text_encoder.name,
        "--image-encoder",
        tiny_config.image_encoder.name,
    ]
    trained = hoaxwatch("train", remote, "--out", tmp_path / "mine", *choices, *archive, env=env)
    assert "72 posts, 36 of them fake; 24 images" in trained.stdout, trained.stderr
    kept = {file.name: file.read_bytes() for file in (tmp_path / "archive/images").glob("*/*")}
    assert set(kept.values()) == {file.read_bytes() for file in (local.parent / "images").iterdir()}
    assert all(hashlib.sha256(data).hexdigest() == name for name, data in kept.items())

    # The host is now refused, so the archive is how the training posts are recognised.
    assert hoaxwatch("review", "import", new, settings=settings).stdout == "Imported 20 reviews\n"
    choices = ["--model", tmp_path / "mine", "--base-rate", 0.4, "--out", tmp_path / "refit", *archive]
    known, env = write_posts(tmp_path / "known.jsonl", posts[:1]), {"XDG_CACHE_HOME": str(tmp_path)}
    refit = hoaxwatch("calibrate", known, "--reviews", *choices, settings=settings, env=env)
    assert "overlap with the training posts: 1 by image" in refit.stdout, refit.stderr
    assert "40% of posts are fake" in refit.stdout

    scored = hoaxwatch("score", new, "--model", tmp_path / "refit", "--runtime", "reference")
    p_fake = [json.loads(line)["p_fake"] for line in scored.stdout.splitlines()]
    assert sum(p_fake[::2]) / 10 > 0.6 > 0.3 > sum(p_fake[1::2]) / 10


def test_train_refuses_posts_without_labels(tiny_config, tmp_path):
    result = hoaxwatch(
        "train",
        "-",
        "--out",
        tmp_path / "new",
        "--model",
        "mfcan:s",
        "--image-encoder",
        tiny_config.image_encoder.name,
        input='{"id": 1, "text": "a", "label": "humor"}',
    )
    assert result.returncode == 1
    assert "`label` must be `fake` or `real`" in result.stderr
