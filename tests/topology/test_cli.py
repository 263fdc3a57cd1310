import json
import subprocess
import sys

import pytest

from tests.made_up import labelled_posts
from tests.support import hoaxwatch
from topology.local.servers import free_port

CLOSED = f"127.0.0.1:{free_port()}"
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
        ("train - --out ..", "is not empty"),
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
    assert (result.returncode, json.loads(result.stderr.splitlines()[0])["line"]) == (1, 2)


def test_train_makes_a_bundle_that_scores_new_posts(tiny_config, tmp_path):
    encoders = [
        "--text-encoder",
        tiny_config.text_encoder.name,
        "--image-encoder",
        tiny_config.image_encoder.name,
    ]
    posts, new = labelled_posts(tmp_path / "old", 24), labelled_posts(tmp_path / "new", 20, 1, seed=1)
    trained = hoaxwatch("train", posts, "--out", tmp_path / "mine", "--epochs", 2, *encoders)
    assert trained.stdout.startswith("mine@"), trained.stderr

    scored = hoaxwatch("score", new, "--model", tmp_path / "mine", "--runtime", "reference")
    fake = [json.loads(line)["p_fake"] > 0.5 for line in scored.stdout.splitlines()]
    assert fake == [True, False] * 10


def test_train_refuses_posts_without_labels(tmp_path):
    result = hoaxwatch(
        "train", "-", "--out", tmp_path / "new", input='{"id": 1, "text": "a", "label": "humor"}'
    )
    assert result.returncode == 1
    assert "`label` must be `fake` or `real`" in result.stderr
