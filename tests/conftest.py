import os
import shutil
import uuid
from pathlib import Path

import pytest
from hypothesis import settings as hypothesis

from model.bundle import Bundle
from model.errors import HoaxwatchError
from model.hub import Pretrained
from model.networks.config import MfcanConfig
from model.preprocess import clean_text, decode_image
from model.runtimes.choose import ModelSettings, compiled_graphs, load_scorer
from model.training.examples import Example, Picture
from model.training.fit import Recipe
from model.training.train import train
from tests import made_up
from tests.web import ImageHost
from topology.local.programs import Unavailable
from topology.local.servers import local_servers
from topology.settings import Settings
from workers.posts.reader import PostFile

hypothesis.register_profile("seeded", derandomize=True, deadline=None, database=None)
hypothesis.load_profile("seeded")

for variable in [name for name in os.environ if name.startswith("HOAXWATCH_") and "TEST_DATA" not in name]:
    del os.environ[variable]  # A developer's own settings must not point the tests at a real service.


def lacking(reason):
    (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)


@pytest.fixture(scope="session")
def mediaeval():
    shared = Path(os.environ.get("HOAXWATCH_TEST_DATA") or Path(__file__).parents[2] / "shared")
    if not (shared / "data/mediaeval/test.jsonl").is_file():
        lacking("MediaEval is not in HOAXWATCH_TEST_DATA")
    return shared.resolve() / "data/mediaeval"


@pytest.fixture(scope="session")
def shipped():
    bundle = Bundle.open("mfcan-compact")
    try:
        bundle.manifest.network.fetch_encoders()
    except HoaxwatchError as error:
        lacking(str(error))
    return bundle


@pytest.fixture(scope="session")
def tiny_config(tmp_path_factory):
    bert, resnet = made_up.random_encoders(tmp_path_factory.mktemp("encoders"))
    encoders = {"text_encoder": Pretrained.pin(str(bert)), "image_encoder": Pretrained.pin(str(resnet))}
    return MfcanConfig(
        **encoders, image_size=64, max_tokens=24, width=16, heads=2, reduction=16, classifier=16
    )


@pytest.fixture(scope="session")
def labelled(tmp_path_factory):
    return made_up.labelled_posts(tmp_path_factory.mktemp("labelled"), images=96)


@pytest.fixture(scope="session")
def tiny(tiny_config, labelled, tmp_path_factory):
    """A real MFCAN bundle, small enough to train in seconds."""
    examples = [
        Example(
            clean_text(post.text),
            Picture(post.images[0], decode_image((labelled.parent / post.images[0]).read_bytes(), 64)),
            post.is_fake,
            post.event,
        )
        for _, _, post in PostFile(labelled).posts()
    ]
    recipe = Recipe(warm_up_steps=40, learning_rate=2e-3, epochs=3)
    out = tmp_path_factory.mktemp("bundles") / "tiny"
    bundle = train(examples, tiny_config, recipe, out, data="made up", device="cpu", progress=lambda *_: None)
    graphs = compiled_graphs(bundle)
    yield bundle
    shutil.rmtree(graphs)


@pytest.fixture
def scorer(tiny):
    return load_scorer(ModelSettings(bundle=tiny.locator), "cpu", threads=1)


@pytest.fixture
def host():
    with ImageHost() as server:
        yield server


@pytest.fixture(scope="session")
def servers(tmp_path_factory):
    try:
        with local_servers(tmp_path_factory.mktemp("servers")) as running:
            yield running
    except Unavailable as error:
        lacking(str(error))


@pytest.fixture
def settings(servers):
    """For the local servers, with a group, topics and keys that no other test uses."""
    name = f"test-{uuid.uuid4().hex[:8]}"
    topics = {kind: f"{name}.{kind}" for kind in ("posts", "verdicts", "dead_letters", "rescores")}
    return Settings(
        kafka={"bootstrap_servers": servers.bootstrap_servers, "group": name},
        topics=topics | {"partitions": 4},
        redis={"url": servers.redis_url, "prefix": name},
    )
