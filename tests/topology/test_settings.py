import pytest

from docs.generate import generated
from model.errors import HoaxwatchError
from topology.cluster.placement import Placement, place
from topology.service.status import DetectorReport, Rates, bottleneck
from topology.settings import DetectorSettings, load_settings
from workers.detector.timings import Timings


def test_flags_beat_the_environment_which_beats_the_file(tmp_path, monkeypatch):
    (file := tmp_path / "settings.yaml").write_text(
        "model: {bundle: file, runtime: reference, cache_mb: 1}\nray:\n"
    )
    monkeypatch.setenv("HOAXWATCH_MODEL__BUNDLE", "environment")
    monkeypatch.setenv("HOAXWATCH_MODEL__CACHE_MB", "2")
    monkeypatch.setenv("HOAXWATCH_IMAGES__ALLOW_HOSTS", '["a"]')
    settings = load_settings(file, model={"bundle": "flag", "runtime": None})
    assert settings.model.model_dump() == {"bundle": "flag", "runtime": "reference", "cache_mb": 2}
    assert settings.images.allow_hosts == ["a"]


@pytest.mark.parametrize(
    ("variable", "value", "message"),
    [
        ("HOAXWATCH_KAFKA__BOOTSTRAP_SERVER", "a:1", "kafka.bootstrap_server: no such name"),
        ("HOAXWATCH_KAFAK__GROUP", "a", "HOAXWATCH_KAFAK__GROUP: no such name"),
        ("HOAXWATCH_REDIS_URL", "a", "HOAXWATCH_REDIS_URL: no such name"),
        ("HOAXWATCH_KAFKA__BOOTSTRAP_SERVERS", "kafka", "host:port"),
        ("HOAXWATCH_KAFKA__START", "yesterday", "kafka.start: must be"),
        ("HOAXWATCH_DETECTORS__MIN", "many", "detectors.min"),
        ("HOAXWATCH_DETECTORS", '{"min": 3, "max": 2}', "max must not be below min"),
        ("HOAXWATCH_IMAGES__BASE", "/no/such/folder", "images.base"),
        ("HOAXWATCH_IMAGES__ALLOW_HOSTS", "a,b", "allow_hosts|JSON"),
        ("HOAXWATCH_TOPICS__VERDICTS", "hoaxwatch.posts", "a name of its own"),
        ("HOAXWATCH_REDIS__URL", "http://:hunter2@host", "redis.url"),
        ("HOAXWATCH_REDIS__URL", "redis://hunter2:1/2@host", "redis.password"),
        ("HOAXWATCH_REDIS__CA_FILE", __file__, "rediss://"),
        ("HOAXWATCH_KAFKA__PASSWORD", "hunter2", "go together"),
        ("HOAXWATCH_KAFKA__SECURITY_PROTOCOL", "sasl_ssl", "go together"),
        ("HOAXWATCH_KAFKA__CA_FILE", __file__, "need the security_protocol SSL"),
        ("HOAXWATCH_KAFKA__CA_FILE", "/no/such/file", "kafka.ca_file"),
        ("HOAXWATCH_KAFKA__BOOTSTRAP_SERVERS", "me:hunter2@kafka:9092", "host:port"),
        ("HOAXWATCH_IMAGES__PROXY", "http://me:hunter2/@proxy", "images.proxy"),
        ("HOAXWATCH_IMAGES__BASE", "http://me:hunter2/@host", "images.base"),
        ("HOAXWATCH_IMAGES__ALLOW_HOSTS", '["https://host"]', "no scheme"),
        ("HOAXWATCH_IMAGES__HOSTS", '{"host": {}}', "https://cdn"),
        ("HOAXWATCH_IMAGES__HOSTS", '{"https://host": {"headers": {"a": "hunter2\\n"}}}', "one line"),
    ],
)
def test_a_bad_variable_is_named_and_its_secret_is_not(monkeypatch, variable, value, message):
    monkeypatch.setenv(variable, value)
    with pytest.raises(HoaxwatchError, match=message) as caught:
        load_settings()
    assert "hunter2" not in str(caught.value)


@pytest.mark.parametrize("password", ["123", "null", '{"a": 1}', " true "])
def test_a_password_is_text_whatever_it_looks_like(monkeypatch, password):
    monkeypatch.setenv("HOAXWATCH_REDIS__PASSWORD", password)
    assert load_settings().redis.connection() == {"password": password}


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("detektors: {min: 2}", "detektors: no such name"),
        ("_env_file: other", "_env_file: no such name"),
        ("redis:\n  url: [hunter2", "not valid YAML at line 2"),
        ("- a", "sections"),
    ],
)
def test_a_bad_file_is_explained(tmp_path, content, message):
    (tmp_path / "settings.yaml").write_text(content)
    with pytest.raises(HoaxwatchError, match=message):
        load_settings(tmp_path / "settings.yaml")


@pytest.mark.parametrize(
    ("nodes", "settings", "expected"),
    [
        ([{"CPU": 8}], {}, Placement(1, 0, 8)),
        ([{"CPU": 8}], {"min": 3}, Placement(3, 0, 2)),
        ([{"CPU": 2}], {"min": 3}, Placement(3, 0, 0.66)),
        ([{"CPU": 8}, {"CPU": 4}, {}], {}, Placement(2, 0, 4)),
        ([{"CPU": 16, "GPU": 4}, {"CPU": 2}], {}, Placement(4, 1, 4)),
        ([{"CPU": 16, "GPU": 4}], {"max": 1}, Placement(1, 1, 16)),
        ([{"CPU": 16, "GPU": 2}], {"gpus": 0.4}, Placement(4, 0.4, 4)),
        ([{"CPU": 16, "GPU": 2}], {"gpus": 0}, Placement(1, 0, 16)),
        ([{}], {"cpus": 4, "min": 0, "max": 9}, Placement(1, 1, 4)),
        ([{}, {"CPU": 8, "GPU": 4}, {"CPU": 8, "GPU": 1}], {"cpus": 4, "max": 9}, Placement(3, 1, 4)),
        ([{}, {"CPU": 8}], {"cpus": 2, "gpus": 0, "max": 3}, Placement(3, 0, 2)),
    ],
)
def test_placement(nodes, settings, expected):
    assert place(nodes, DetectorSettings(**settings)) == expected


def test_a_service_that_scales_leaves_cores_for_its_last_detector():
    assert place([{"CPU": 8}], DetectorSettings(max=4), grows=True) == Placement(1, 0, 2)


@pytest.mark.parametrize(
    ("slow", "lag", "expected"), [("model", 999, "model"), ("fetch", 999, "fetch"), ("fetch", 3, "none")]
)
def test_rates_and_the_bottleneck(slow, lag, expected):
    rates, later = Rates(), Timings(at=2, batches=5, model_busy_s=2 if slow == "model" else 0.1)
    for stage in later.seconds:
        later.add(stage, 0.4 if stage == slow else 0.01, posts=100)
    for timings in (Timings(at=0), later):
        report = rates.fill(DetectorReport(slot=0, pid=1, partitions=[0], timings=timings))
    assert (report.posts_per_s, report.batch_size, report.stage_ms[slow]) == (50, 20, 400)
    assert bottleneck(lag, [report]) == expected
    report.cores_busy = 1  # Then each stage takes long, as it waits for the interpreter.
    assert bottleneck(lag, [report]) == expected.replace("fetch", "cpu")


def test_the_generated_docs_are_current():
    stale = [path.name for path, content in generated().items() if path.read_text() != content]
    assert not stale, "run `python -m docs.generate`"
