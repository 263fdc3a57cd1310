"""Training on a GPU, and scoring with what it makes."""

import json

import pytest
import structlog
import torch
from safetensors.torch import load
from typer.testing import CliRunner

from model.bundle import CHECKPOINT, WEIGHTS, Bundle
from model.training import checkpoint
from model.training.train import train
from tests import made_up, tiny_models
from topology.cli.main import app

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no GPU")

KINDS = pytest.mark.parametrize(
    ("kind", "changes"),
    [("mfcan", {}), ("mfcan", {"fine_tune": True}), ("fndb", {}), ("fndb-siglip", {})],
    ids=["mfcan", "mfcan-fine-tuned", "fndb", "fndb-siglip"],
)


@pytest.fixture
def hoaxwatch(tmp_path, monkeypatch):
    """In this process, which has already spent the seconds that it takes to start CUDA."""

    def run(*arguments):
        result = CliRunner().invoke(app, [*map(str, arguments)], catch_exceptions=False)
        assert result.exit_code == 0, result.stderr
        return result

    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    yield run
    structlog.reset_defaults()


def assignments(chosen):
    fields = chosen.network.model_dump(mode="json") | chosen.recipe.model_dump()
    values = {field: json.dumps(value) for field, value in fields.items()}
    values |= {field: encoder.name for field, encoder in chosen.network.encoders.items()}
    return [f"--set={field}={value}" for field, value in values.items()]


@KINDS
def test_the_commands_train_calibrate_and_score(kind, changes, configs, labelled, hoaxwatch, tmp_path):
    fresh = made_up.labelled_posts(tmp_path / "fresh", images=60, seed=1)
    trained, calibrated = tmp_path / "trained", tmp_path / "calibrated"
    options = assignments(tiny_models.quick(configs[kind], **changes))
    hoaxwatch("train", labelled, "--model", kind, "--out", trained, *options)
    hoaxwatch("calibrate", fresh, "--model", trained, "--out", calibrated)
    assert Bundle.open(str(calibrated)).manifest.validation.results["image+text"].auc.value > 0.9

    fast, exact = (
        hoaxwatch("score", fresh, "--model", calibrated, "--runtime", runtime)
        for runtime in ("auto", "reference")
    )
    assert json.loads(fast.stderr.splitlines()[-1])["runtime"] == "cuda-fp16"
    found, expected = (
        [json.loads(line)["p_fake"] for line in each.stdout.splitlines()] for each in (fast, exact)
    )
    assert len(found) == 180
    assert found == pytest.approx(expected, abs=0.01)


@KINDS
def test_a_resumed_training_ends_like_an_unbroken_one(
    kind, changes, configs, labelled, tmp_path, monkeypatch
):
    def interrupt(title, *_):
        if title.startswith("epoch 2"):
            raise KeyboardInterrupt

    def run(name, *progress):
        shop = tiny_models.workshop(tmp_path, *progress, device="cuda")
        return load(train(posts, chosen, tmp_path / name, shop).read(WEIGHTS))

    monkeypatch.setattr(checkpoint, "EVERY_S", 0)
    monkeypatch.setattr(torch.backends.cudnn, "deterministic", True)
    posts, chosen = tiny_models.posts(labelled), tiny_models.quick(configs[kind], epochs=2, **changes)
    with pytest.raises(KeyboardInterrupt):
        run("resumed", interrupt)
    assert (tmp_path / "resumed" / CHECKPOINT).exists()
    titles = set()
    resumed = run("resumed", lambda title, *_: titles.add(title))
    assert "epoch 1" not in titles
    torch.testing.assert_close(resumed, run("unbroken"), atol=1e-3, rtol=0)
