import hashlib
import json
import pickle
import shutil
import subprocess
import sys
import weakref
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from model.bundle import CARD, MANIFEST, WEIGHTS, Bundle
from model.cache import FeatureCache
from model.errors import HoaxwatchError
from model.presets import PRESETS, Preset
from model.runtimes.choose import ModelSettings, load_scorer
from model.training.card import card
from tests.made_up import encoded, picture

SIGNALS = ("image_novelty", "logit", "text_novelty")
FAKE, REAL = encoded(picture(900, "fake")), encoded(picture(901, "real"))


def counting(scorer, monkeypatch):
    counts, encode = Counter(), scorer.runtime.encode

    def counted(modality, rows):
        counts[modality] += len(rows)
        return encode(modality, rows)

    monkeypatch.setattr(scorer.runtime, "encode", counted)
    return counts


def test_the_default_runtime_is_compiled_and_a_warm_start_needs_no_pytorch(tiny):
    program = (
        "import sys; from model.runtimes.choose import *;"
        f"scorer = load_scorer(ModelSettings(bundle={tiny.locator!r}), 'cpu', 1);"
        "print(scorer.runtime.name, 'torch' in sys.modules)"
    )
    runtime, imported = subprocess.check_output([sys.executable, "-c", program], text=True).split()[-2:]
    assert runtime.startswith("openvino")
    assert imported == "False"


@pytest.mark.parametrize(
    ("texts", "images", "modalities"),
    [
        (("shocking alien leaked", "council budget meeting"), (FAKE, REAL), ("image", "text")),
        (("shocking alien leaked", "council budget meeting"), (None, None), ("text",)),
        (("", " https://t.co/abc "), (FAKE, REAL), ("image",)),
    ],
)
def test_a_post_is_scored_on_what_it_has(scorer, texts, images, modalities):
    fake, real = scorer.score([scorer.prepare(*post) for post in zip(texts, images, strict=True)])
    assert fake.p_fake > 0.5 > real.p_fake
    assert fake.modalities == real.modalities == modalities


def test_a_post_with_nothing_to_score_gets_the_base_rate(scorer):
    (score,) = scorer.score([scorer.prepare("https://t.co/abc")])
    assert (score.p_fake, score.label, score.modalities) == (0.5, "uncertain", ())


def test_a_long_text_is_said_to_be_cut(scorer):
    texts = ["alien " * 22, "alien " * 23, "a" * 100_000]
    assert [score.text_cut for score in scorer.score([scorer.prepare(text) for text in texts])] == [
        False,
        True,
        True,
    ]


@pytest.mark.parametrize(
    ("cache_mb", "encodings"), [(16, {"image": 1, "text": 2}), (0, {"image": 8, "text": 8})]
)
def test_repeats_are_encoded_once_and_score_the_same(tiny, monkeypatch, cache_mb, encodings):
    scorer = load_scorer(ModelSettings(bundle=tiny.locator, cache_mb=cache_mb), "cpu", 1)
    counts = counting(scorer, monkeypatch)
    first, again = (
        scorer.score([scorer.prepare(text, FAKE) for text in ["alien", "budget"] * 2]) for _ in range(2)
    )
    assert counts == encodings
    assert first == again
    assert first[0] == first[2] != first[1]


def test_reposts_that_wait_together_are_decoded_once(scorer):
    first, second = (scorer.prepare(text, FAKE) for text in ("alien", "budget"))
    assert first.image.row[0] is second.image.row[0]
    pixels = weakref.ref(first.image.row[0])
    del first, second
    assert pixels() is None


def test_eviction_between_preparing_and_scoring_is_harmless(scorer):
    expected = scorer.score([scorer.prepare("alien", FAKE)])
    waiting = scorer.prepare("alien", FAKE)
    scorer.cache = FeatureCache(1)
    assert scorer.score([waiting]) == expected


@given(st.lists(st.lists(st.integers(0, 30), max_size=8), max_size=20), st.integers(0, 20_000))
def test_the_cache_is_invisible_and_bounded(batches, max_bytes):
    cache = FeatureCache(max_bytes)
    for keys in batches:
        rows = cache.through(
            [(key, (key,)) for key in keys], lambda rows: [(np.full(50 * n + 1, n),) for (n,) in rows]
        )
        assert [row[0][0] for row in rows] == keys
        assert sum(row[0].nbytes for key in range(31) if (row := cache.get(key))) <= max_bytes


@pytest.fixture
def copied(tiny, tmp_path):
    return shutil.copytree(tiny.folder, tmp_path / "copy")


def edit(folder, **changes):
    (folder / MANIFEST).write_text(json.dumps(json.loads((folder / MANIFEST).read_text()) | changes))


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda folder: (folder / MANIFEST).unlink(), "no model bundle"),
        (lambda folder: (folder / MANIFEST).write_text("{"), "damaged"),
        (lambda folder: (folder / WEIGHTS).write_bytes(b"cut"), "checksum"),
        (lambda folder: edit(folder, format=2), "upgrade hoaxwatch"),
        (lambda folder: edit(folder, self_test=dict.fromkeys(SIGNALS, [9] * 16)), "fails its self-test"),
        (lambda folder: edit(folder, self_test={}), "does not fit its signals"),
    ],
)
def test_a_bad_bundle_is_refused(copied, damage, message):
    damage(copied)
    with pytest.raises(HoaxwatchError, match=message):
        load_scorer(ModelSettings(bundle=str(copied)), "cpu", 1)


def test_a_models_id_follows_its_content_not_its_place(tiny, copied):
    assert Bundle.open(str(copied)).id == tiny.id
    edit(copied, calibration={})
    assert Bundle.open(str(copied)).id != tiny.id


@pytest.mark.parametrize("name", ["mfcan-compact", "fndb-siglip"])
def test_a_shipped_bundle_is_its_preset_and_small_and_has_its_card(name):
    bundle = Bundle.open(name)
    assert sum(file.stat().st_size for file in bundle.folder.iterdir()) <= 12_000_000
    assert Preset(bundle.manifest.network, bundle.manifest.training.recipe) == PRESETS[name]
    assert bundle.read(CARD).decode() == card(bundle.manifest)


def test_a_post_unlike_those_in_training_is_uncertain_and_says_why(scorer):
    noise = encoded(Image.fromarray(np.random.default_rng(0).integers(0, 2, (64, 64), np.uint8) * 255), "PNG")
    posts = [("alien leaked secret 7", FAKE), ("alien leaked secret 7", noise), ("~ " * 20, FAKE)]
    scores = scorer.score([scorer.prepare(*post) for post in posts])
    assert [(score.label, score.unfamiliar) for score in scores] == [
        ("fake", ()),
        ("uncertain", ("image",)),
        ("uncertain", ("text",)),
    ]


class Payload:
    def __init__(self, witness):
        self.witness = witness

    def __reduce__(self):
        return Path.touch, (self.witness,)


@pytest.mark.parametrize("where", ["weights", "text_encoder", "image_encoder"])
def test_a_bundle_cannot_run_code(tiny, tmp_path, where):
    """By a pickle under any name, or by an encoder whose config points at Python of its own."""
    witness, bundle = tmp_path / "witness", shutil.copytree(tiny.folder, tmp_path / "bundle")
    manifest, payload = json.loads((bundle / "manifest.json").read_text()), pickle.dumps(Payload(witness))
    if where == "weights":
        (bundle / "weights.safetensors").write_bytes(payload)
        manifest["weights_sha256"] = hashlib.sha256(payload).hexdigest()
    else:
        encoder = shutil.copytree(manifest["network"][where]["name"], tmp_path / "encoder")
        manifest["network"][where]["name"] = str(encoder)
        for name in ("model.safetensors", "pytorch_model.bin", "adapter_model.bin"):
            (encoder / name).write_bytes(payload)
        (encoder / "own.py").write_text(f"open({str(witness)!r}, 'w')")
        config = json.loads((encoder / "config.json").read_text()) | {
            "auto_map": {"AutoModel": "own.Model", "AutoConfig": "own.Config"},
            "transformers_weights": "adapter_model.bin",
            "model_args": {"checkpoint_path": str(encoder / "pytorch_model.bin")},
        }
        (encoder / "config.json").write_text(json.dumps(config))
    (bundle / "manifest.json").write_text(json.dumps(manifest))

    with pytest.raises(HoaxwatchError, match="cannot load"):
        load_scorer(ModelSettings(bundle=str(bundle), runtime="reference"), "cpu", threads=1)
    assert not witness.exists()
