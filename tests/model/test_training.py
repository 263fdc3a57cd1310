import shutil
from dataclasses import replace

import numpy as np
import pytest
import torch
from safetensors.torch import load

from model.bundle import CARD, CHECKPOINT, WEIGHTS
from model.calibration import Aims
from model.errors import HoaxwatchError
from model.networks.build import build
from model.runtimes.choose import ModelSettings, compiled_graphs, load_scorer
from model.runtimes.export import export
from model.training import checkpoint
from model.training.examples import Example, Picture
from model.training.features import Features
from model.training.store import FeatureStore
from model.training.train import Posts, recalibrate, train
from tests import tiny_models
from tests.made_up import encoded, labelled_posts, picture
from tests.tiny_models import quick, workshop


@pytest.fixture(scope="module")
def few(tmp_path_factory):
    return tiny_models.posts(labelled_posts(tmp_path_factory.mktemp("few"), 36, 2, seed=2))


@pytest.fixture(scope="module")
def new(tmp_path_factory):
    return tiny_models.posts(labelled_posts(tmp_path_factory.mktemp("new"), 120, 1, seed=3))


def runs_of(stage):
    sizes = []
    stage.module.register_forward_hook(lambda _, inputs, __: sizes.append(len(inputs[0])))
    return sizes


@torch.no_grad()
@pytest.mark.parametrize(("kind", "stage"), [("mfcan", "bert"), ("fndb", "patches"), ("fndb-siglip", "seen")])
def test_frozen_stages_run_once_even_across_runs_and_change_no_result(configs, kind, stage, tmp_path):
    torch.manual_seed(0)
    network = build(configs[kind]).eval()
    network.freeze("in warm-up")
    pictures = [Picture(str(n), np.array(picture(n, size=(64, 64)))) for n in range(3)]
    posts = [Example("alien " * (1 + n // 3), pictures[n % 3], True, "") for n in range(9)]

    def answers():
        return Features(configs[kind], FeatureStore(tmp_path), "cpu").compute(network, posts, "answer")

    fixed, network.fixed = network.fixed, set()
    expected, network.fixed = answers(), fixed
    sizes = runs_of(network.stages[stage])
    for _ in range(2):
        torch.testing.assert_close(answers(), expected, atol=0.03, rtol=0)
    assert sum(sizes) == 3


@torch.no_grad()
def test_features_from_other_weights_are_not_taken_from_the_cache(tiny_config, few, tmp_path):
    start, features = build(tiny_config).eval(), Features(tiny_config, FeatureStore(tmp_path), "cpu")
    maps = []
    for learnt in (0, 1):
        network = start.twin()
        network.stages["bands"].module.learnt.fill_(learnt)
        network.freeze("in warm-up")
        maps.append(features.compute(network, few.examples[:1], "frequency"))
    assert not torch.allclose(*maps, atol=0.01)


def test_training_learns_from_either_modality_and_moves_the_filters(tiny, tiny_config, labelled, tmp_path):
    results = tiny.manifest.validation.results
    assert min(results["image+text"].auc.value, results["text"].auc.value) > 0.9
    # Where the words tell all, it is chance whether so short a training also learns the images.
    mute = Posts("mute", [replace(each, text="") for each in tiny_models.posts(labelled).examples])
    seeing = train(mute, quick(tiny_config), tmp_path / "out", workshop(tmp_path))
    assert seeing.manifest.validation.results["image"].auc.value > 0.75
    assert tiny.network().stages["bands"].module.learnt.abs().max() > 0.01


@pytest.mark.parametrize(("kind", "variant"), [("fndb", ""), ("fndb-siglip", "oi"), ("mfcan", "t")])
def test_it_trains_saves_compiles_and_serves(configs, kind, variant, few, new, tmp_path, monkeypatch):
    def compile_here(title, program, source, folder):  # Another process would spend seconds on its imports.
        export(bundle.network(), bundle.manifest.network.example(), folder)

    monkeypatch.setattr("model.runtimes.choose.compile_apart", compile_here)
    bundle = train(few, quick(configs[kind], variant), tmp_path / "out", workshop(tmp_path), test=new)
    assert bundle.manifest.test.results.auc.value > 0.9
    try:
        scorer = load_scorer(ModelSettings(bundle=bundle.locator), "cpu", 1)
    finally:
        shutil.rmtree(compiled_graphs(bundle))
    posts = [
        ("shocking alien leaked", picture(900, "fake")),
        ("council budget meeting", picture(901, "real")),
    ]
    fake, real = scorer.score([scorer.prepare(text, encoded(image)) for text, image in posts])
    assert scorer.runtime.name.startswith("openvino")
    assert fake.p_fake > real.p_fake
    assert fake.modalities == {"": ("image", "text"), "oi": ("image",), "t": ("text",)}[variant]


def test_fine_tuning_moves_each_encoder_and_saves_it(tiny_config, few, new, tmp_path):
    preset = quick(tiny_config, fine_tune=True, epochs=1)
    bundle = train(few, preset, tmp_path / "out", workshop(tmp_path), validation=new)
    before, after = build(preset.network).state_dict(), load(bundle.read(WEIGHTS))
    moved = {key.partition(".")[0] for key in after if not torch.equal(before[key], after[key])}
    assert moved >= {"bert", "spatial", "frequency", "bands"}
    load_scorer(ModelSettings(bundle=bundle.locator, runtime="reference"), "cpu", 1)  # Runs the self-test.


@pytest.mark.parametrize("stop_at", ["epoch 2", "all posts, epoch 2"])
def test_a_resumed_training_ends_as_an_unbroken_one(tiny_config, few, tmp_path, monkeypatch, stop_at):
    monkeypatch.setattr(checkpoint, "EVERY_S", 0)
    preset, out, titles = quick(tiny_config, epochs=3, learning_rate=1e-3), tmp_path / "out", set()

    def interrupt(title, done, _):
        if title.startswith(stop_at) and done == 2:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        train(few, preset, out, workshop(tmp_path, interrupt))
    with pytest.raises(HoaxwatchError, match="unfinished training with other posts or settings"):
        train(few, quick(tiny_config, seed=1), out, workshop(tmp_path))
    resumed = train(few, preset, out, workshop(tmp_path, lambda title, *_: titles.add(title)))
    assert "epoch 1" not in titles
    assert not (out / CHECKPOINT).exists()
    assert resumed.digest == train(few, preset, tmp_path / "unbroken/out", workshop(tmp_path)).digest


def test_it_trains_where_no_fold_has_both_labels(tiny_config, few, tmp_path):
    apart = [replace(post, event=f"{post.fake}{n // 4 % 2}") for n, post in enumerate(few.examples)]
    bundle = train(Posts("apart", apart), quick(tiny_config, folds=4), tmp_path / "out", workshop(tmp_path))
    assert bundle.manifest.validation.results["image+text"].auc.value > 0.8


def test_it_stops_early_and_reports_overlap_without_validating_on_it(tiny_config, few, new, tmp_path):
    leaky, titles = Posts("<b>given</b>", [*new.examples, *few.examples[:5]]), set()
    shop = workshop(tmp_path, lambda title, *_: titles.add(title.partition(",")[0]))
    bundle = train(
        few, quick(tiny_config, epochs=50, patience=1), tmp_path / "out", shop, validation=leaky, test=leaky
    )
    manifest = bundle.manifest
    assert sum(title.startswith("epoch") for title in titles) == manifest.training.epochs + 1
    assert manifest.validation.data.overlap == manifest.test.data.overlap == {"image": 5}
    assert manifest.validation.results["image+text"].posts == manifest.test.unseen.posts == 120
    assert manifest.test.results.posts == 125
    assert "5 by image" in bundle.read(CARD).decode()
    assert "<b>" not in bundle.read(CARD).decode()


def test_calibrating_keeps_the_weights_and_follows_the_users_posts(tiny, new, tmp_path):
    """To this user, what the model learnt as fake is real."""
    contrary = Posts("contrary", [Example(each.text, None, not each.fake, "") for each in new.examples])
    rare = recalibrate(tiny, new, Aims(base_rate=0.01), tmp_path / "rare", workshop(tmp_path))
    useless = recalibrate(tiny, contrary, Aims(), tmp_path / "useless", workshop(tmp_path))
    assert rare.read(WEIGHTS) == useless.read(WEIGHTS) == tiny.read(WEIGHTS)
    assert rare.manifest.calibration.judge({}, ())[0] == 0.01
    assert rare.manifest.validation.results["image+text"].caught.value > 0.8
    curves = useless.manifest.calibration.curves
    assert [(curve.fake_above, curve.real_below) for curve in curves.values()] == [(None, None)] * 3


def test_calibrating_on_the_training_posts_is_refused(tiny, labelled, tmp_path):
    with pytest.raises(HoaxwatchError, match="less what the model was trained on"):
        recalibrate(tiny, tiny_models.posts(labelled), Aims(), tmp_path / "out", workshop(tmp_path))
