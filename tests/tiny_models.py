"""Networks and bundles that are real, and small enough to train in seconds."""

import json
import shutil
import tempfile
from contextlib import contextmanager
from pathlib import Path

from model.matching.pdq import fingerprint
from model.preprocess import clean_text, decode_image
from model.presets import preset
from model.runtimes.choose import compiled_graphs
from model.training.examples import Example, Picture
from model.training.store import FeatureStore
from model.training.train import Posts, Workshop, train
from tests import random_encoders
from workers.posts.reader import PostFile

SIZE, MAX_TOKENS = 64, 24
FNDB = {
    "image_size": SIZE,
    "max_tokens": MAX_TOKENS,
    "sentences": 3,
    "caption_tokens": 16,
    "layers": (32, 32, 16),
}


def mfcan(folder):
    encoders = {"text_encoder": random_encoders.bert(folder), "image_encoder": random_encoders.resnet(folder)}
    sizes = {
        "image_size": SIZE,
        "max_tokens": MAX_TOKENS,
        "width": 16,
        "heads": 2,
        "reduction": 16,
        "classifier": 16,
    }
    return preset("mfcan", encoders | sizes).network


def fndb(folder, name="fndb", kinds=("xlnet", "vgg", "blip")):
    roles = ("text_encoder", "image_encoder", "joint_encoder")
    encoders = {role: getattr(random_encoders, kind)(folder) for role, kind in zip(roles, kinds, strict=True)}
    return preset(name, encoders | FNDB).network


def fndb_siglip(folder):
    return fndb(folder, "fndb-siglip", ("bert", "resnet", "siglip"))


def posts(file):
    def picture(ref):
        pixels = decode_image((file.parent / ref).read_bytes(), SIZE)
        return Picture(f"{file.parent / ref}", pixels, fingerprint(pixels))

    examples = [
        Example(clean_text(post.text), picture(post.images[0]), post.is_fake, post.event)
        for _, post in PostFile(file).posts()
    ]
    return Posts(file.name, examples)


def workshop(folder, progress=lambda *_: None, device="cpu"):
    return Workshop(FeatureStore(folder / "features"), device, progress)


def quick(config, variant="", **changes):
    """`config` with a recipe to suit its size."""
    recipe = {"learning_rate": 3e-3, "epochs": 6, "batch": 8, "folds": 2, "decay": "decoupled"}
    fields = dict(config)
    if variant:
        for field in {"branches", "bands", "features", "fusion"} & fields.keys():
            del fields[field]
    return preset(f"{config.architecture}:{variant}", fields | recipe | changes)


def copy_of(bundle, folder, change=lambda manifest: None):
    """The same weights under the folder's name, and any `change` to the manifest."""
    shutil.copytree(bundle.folder, folder)
    change(manifest := json.loads(bundle.read("manifest.json")) | {"name": folder.name})
    (folder / "manifest.json").write_text(json.dumps(manifest))
    return folder


def trained(config, labelled, out):
    with tempfile.TemporaryDirectory() as scratch:
        return train(posts(labelled), quick(config), out, workshop(Path(scratch)))


@contextmanager
def bundle(config, labelled, out):
    """Compiled for the length of the block."""
    graphs = compiled_graphs(made := trained(config, labelled, out))
    try:
        yield made
    finally:
        shutil.rmtree(graphs)
