"""`tune`, and which runtimes a tuned bundle may use."""

import json
import shutil
from dataclasses import replace

import numpy as np
import pytest

from model.bundle import CARD, RANGES, Bundle
from model.calibration import Aims
from model.errors import HoaxwatchError
from model.preprocess import blank_image
from model.runtimes import cpu
from model.runtimes.choose import Option, allowed_runtimes, compiled_graphs
from model.runtimes.reference import ReferenceRuntime
from model.training import tune
from model.training.train import recalibrate
from model.tuning import Parity, Tuning
from tests import made_up, tiny_models
from tests.support import hoaxwatch

HOLDS = Parity(posts=1000, mean_change=0.01, same_side=0.99, accuracy_change=-0.005)


@pytest.fixture(scope="module")
def fresh(tmp_path_factory):
    return made_up.labelled_posts(tmp_path_factory.mktemp("fresh"), images=120, seed=1)


def test_parity_counts_from_the_base_rate():
    found = Parity.of([0.3, 0.1, 0.6, 0.15], [0.1, 0.1, 0.4, 0.1], [True, False, True, True], even=0.2)
    assert found == Parity(posts=4, mean_change=0.1125, same_side=0.75, accuracy_change=0.25)


@pytest.mark.parametrize(
    "change", [{"mean_change": 0.0101}, {"same_side": 0.989}, {"accuracy_change": 0.0051}]
)
def test_each_limit_is_enough_to_fail(change):
    tuning = Tuning(
        data="", parity={"a": {"text": HOLDS}, "b": {"text": HOLDS, "image": HOLDS.model_copy(update=change)}}
    )
    assert [*map(tuning.holds, "abc")] == [True, False, None]


@pytest.mark.parametrize(
    ("trials", "avx2", "allowed"),
    [
        ({}, True, ["bf16", "f32"]),
        ({"bf16": False}, True, ["f32"]),
        ({"int8-bf16": True, "int8-f32": True}, True, ["int8-bf16", "bf16", "int8-f32", "f32"]),
        ({"int8-bf16": False, "int8-f32": True, "bf16": False}, True, ["int8-f32", "f32"]),
        ({"int8-bf16": True, "int8-f32": True}, False, ["bf16", "f32"]),
    ],
)
def test_int8_must_have_passed_and_no_runtime_may_have_failed(tiny, monkeypatch, trials, avx2, allowed):
    monkeypatch.setattr(cpu, "precisions", lambda: ["bf16", "f32"])
    monkeypatch.setattr(cpu, "has_fast_int8", lambda: avx2)
    parity = {
        f"openvino-{name}": {"text": HOLDS.model_copy(update={"same_side": float(passed)})}
        for name, passed in trials.items()
    }
    tuning = Tuning(data="", int8=["image"], ranges_sha256="0", parity=parity)
    bundle = replace(tiny, manifest=tiny.manifest.model_copy(update={"tuning": tuning}))
    assert [each.name.removeprefix("openvino-") for each in allowed_runtimes(bundle, 1, "cpu")] == allowed


@pytest.mark.skipif(not cpu.has_fast_int8(), reason="this processor has no AVX2")
def test_the_command_adds_int8_that_keeps_the_answers(tiny, fresh, tmp_path):
    result = hoaxwatch("tune", fresh, "--model", tiny.folder, "--out", tmp_path / "fast")
    assert result.returncode == 0, result.stderr
    tuned = Bundle.open(str(tmp_path / "fast"))
    assert tuned.manifest.tuning.int8 == ["image", "text"]
    assert tuned.manifest.calibration == tiny.manifest.calibration
    assert "| `openvino-int8-f32` | image+text | 240 |" in tuned.read(CARD).decode()

    option = next(allowed_runtimes(tuned, 1, "cpu"))
    assert "image" in option.int8
    runtime, rows = (
        option.load(),
        [(post.picture.pixels,) for post in tiny_models.posts(fresh).examples[:30:3]],
    )
    shutil.rmtree(compiled_graphs(tuned, option.int8))
    graph = runtime._requests["image"].get_compiled_model().get_runtime_model()
    assert any(
        each.get_rt_info()["runtimePrecision"].astype(str) == "u8"
        and each.get_rt_info()["layerType"].astype(str) == "Convolution"
        for each in graph.get_ops()
    )
    together, singly = runtime.encode("image", rows), [runtime.encode("image", [row])[0] for row in rows]
    np.testing.assert_allclose([row[0] for row in together], [row[0] for row in singly], atol=0.02)
    blank = [(blank_image(tiny_models.SIZE),)]
    found, exact = (each.encode("image", blank)[0] for each in (runtime, ReferenceRuntime(tuned.network())))
    np.testing.assert_allclose(found[0], exact[0], atol=1e-5)

    shop = tiny_models.workshop(tmp_path)
    assert not recalibrate(tuned, tiny_models.posts(fresh), Aims(), tmp_path / "again", shop).manifest.tuning
    (tuned.folder / RANGES).write_bytes(b"cut")
    with pytest.raises(HoaxwatchError, match=f"{RANGES} does not match its checksum"):
        Bundle.open(str(tuned.folder))


class Contrary(ReferenceRuntime):
    def fuse(self, rows):
        return (fused := super().fuse(rows))._replace(signals=-fused.signals)


@pytest.mark.parametrize(("harmful", "kept"), [({"text"}, ["image"]), ({"image", "text"}, [])])
def test_encoders_that_int8_would_harm_are_left_alone(tiny, fresh, tmp_path, monkeypatch, harmful, kept):
    def runtimes(bundle, *_):
        if tuning := bundle.manifest.tuning:
            kind = ReferenceRuntime if harmful.isdisjoint(tuning.int8) else Contrary
            yield Option(tune.ALL_INT8, tuning.int8, lambda: kind(network))

    network = tiny.network()
    monkeypatch.setattr(tune, "fast_runtimes", runtimes)
    monkeypatch.setattr(tune, "compiled_graphs", lambda bundle, _: bundle.folder)
    posts = tiny_models.posts(fresh)
    tuned = tune.tune(tiny, posts.name, posts.examples, tmp_path / "out", "cpu", lambda *_: None)
    assert tuned.manifest.tuning.int8 == kept
    assert (tuned.folder / RANGES).exists() == bool(kept)


def test_too_few_posts_are_refused(tiny, fresh, tmp_path):
    with pytest.raises(HoaxwatchError, match="few has too few posts"):
        tune.tune(tiny, "few", tiny_models.posts(fresh).examples[:200], tmp_path, "cpu", lambda *_: None)


def test_a_manifest_from_before_tuning_opens(tiny, tmp_path):
    folder = tiny_models.copy_of(tiny, tmp_path / "old", lambda manifest: manifest.pop("tuning"))
    assert "tuning" not in json.loads((folder / "manifest.json").read_text())
    assert Bundle.open(str(folder)).manifest.tuning is None
