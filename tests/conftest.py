import os
import shutil
import uuid
from pathlib import Path

import pytest
import torch
from filelock import FileLock
from hypothesis import settings as hypothesis

from model.bundle import Bundle
from model.errors import HoaxwatchError
from model.presets import DEFAULT
from model.runtimes.choose import ModelSettings, compiled_graphs, load_scorer
from tests import made_up, tiny_models
from tests.web import ImageHost
from topology.local.programs import Unavailable
from topology.local.servers import local_servers
from topology.settings import Settings
from workers.reviews.settings import ReviewSettings

hypothesis.register_profile("seeded", derandomize=True, deadline=None, database=None)
hypothesis.load_profile("seeded")

for variable in [name for name in os.environ if name.startswith("HOAXWATCH_") and "TEST_DATA" not in name]:
    del os.environ[variable]  # A developer's own settings must not point the tests at a real service.


if os.environ.get("PYTEST_XDIST_WORKER"):
    torch.set_num_threads(1)  # Its threads spin while they wait for a core that another test has.
    os.environ["OMP_NUM_THREADS"] = "1"
    os.environ["RAY_worker_niceness"] = "0"  # Else the other test would starve this one's detectors.  # noqa: SIM112


def lacking(reason):
    (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)


def shared_folder(name, sample):
    shared = Path(os.environ.get("HOAXWATCH_TEST_DATA") or Path(__file__).parents[2] / "shared")
    if not (shared / name / sample).is_file():
        lacking(f"{name} is not in HOAXWATCH_TEST_DATA")
    return shared.resolve() / name


@pytest.fixture(scope="session")
def mediaeval():
    return shared_folder("data/mediaeval", "test.jsonl")


@pytest.fixture(scope="session")
def feeds():
    """Real events of Bluesky, Mastodon and X. Their images are on real hosts: never fetch them."""
    return shared_folder("feeds", "x-v1.jsonl")


@pytest.fixture(scope="session")
def shipped():
    try:
        Bundle.open(DEFAULT).manifest.network.fetch_encoders()
    except HoaxwatchError as error:
        lacking(str(error))


@pytest.fixture(scope="session")
def meanings():
    try:
        return ReviewSettings().meanings()
    except HoaxwatchError as error:
        lacking(str(error))


@pytest.fixture(scope="session")
def tiny_config(tmp_path_factory):
    return tiny_models.mfcan(tmp_path_factory.mktemp("encoders"))


@pytest.fixture(scope="session")
def configs(tiny_config, tmp_path_factory):
    """Each kind of network, tiny, on the real classes of its encoders."""
    folder = tmp_path_factory.mktemp("encoders")
    return {
        "mfcan": tiny_config,
        "fndb": tiny_models.fndb(folder),
        "fndb-siglip": tiny_models.fndb_siglip(folder),
    }


@pytest.fixture(scope="session")
def labelled(tmp_path_factory):
    return made_up.labelled_posts(tmp_path_factory.mktemp("labelled"), images=120)


@pytest.fixture(scope="session")
def tiny(tiny_config, labelled, tmp_path_factory):
    """The first worker to want it makes it for all."""
    common = tmp_path_factory.getbasetemp()
    folder = (common.parent if os.environ.get("PYTEST_XDIST_WORKER") else common) / "tiny"
    with FileLock(f"{folder}.lock"):
        if not folder.exists():
            tiny_models.trained(tiny_config, labelled, folder)
    compiled_graphs(bundle := Bundle.open(str(folder)))
    return bundle


def pytest_sessionfinish(session):
    if (folder := session.config._tmp_path_factory.getbasetemp() / "tiny").exists():
        shutil.rmtree(compiled_graphs(Bundle.open(str(folder))))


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
    topics = {kind: f"{name}.{kind}" for kind in ("posts", "verdicts", "dead_letters", "rescores", "reviews")}
    return Settings(
        kafka={"bootstrap_servers": servers.bootstrap_servers, "group": name},
        topics=topics | {"partitions": 4},
        redis={"url": servers.redis_url, "prefix": name},
        reviews={"claim_encoder": None},
    )
