"""The chart, against a real API server that has KubeRay's definitions."""

import json
import os
import re

import pytest
import yaml

from tests.conftest import shared_folder
from tests.deploy.programs import CHART, ROOT, kubernetes, run
from topology.cluster.start import QUIET
from topology.settings import load_settings

EXAMPLES = sorted(path.stem for path in (CHART / "examples").glob("*.yaml"))
RAY, APPS = "/apis/ray.io/v1/namespaces/{}/rayclusters", "/apis/apps/v1/namespaces/{}/deployments"


def values(example):
    return ["--values", CHART / "examples" / f"{example}.yaml"]


def rendered(example, *flags):
    return list(
        filter(None, yaml.safe_load_all(run("helm", "template", "hw", CHART, *values(example), *flags)))
    )


def pods(found):
    """Each pod's spec, wherever it lies."""
    if isinstance(found, dict) and "containers" in found:
        return [found]
    inner = found.values() if isinstance(found, dict) else found if isinstance(found, list) else ()
    return [pod for each in inner for pod in pods(each)]


def files_of(objects):
    return next(each["data"] for each in objects if "service.yaml" in each.get("data", ()))


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    definitions = shared_folder("k8s", "rayclusters.yaml") / "rayclusters.yaml"
    anything = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
    with kubernetes(tmp_path_factory.mktemp("kubernetes")) as running:
        running.define(yaml.load(definitions.read_text(), yaml.CSafeLoader))
        for kind in ("PodMonitor", "PrometheusRule"):  # Stand-ins, which check no field.
            spec = {
                "group": "monitoring.coreos.com",
                "scope": "Namespaced",
                "names": {"kind": kind, "plural": f"{kind.lower()}s"},
                "versions": [{"name": "v1", "served": True, "storage": True, "schema": anything}],
            }
            running.define({"metadata": {"name": f"{kind.lower()}s.monitoring.coreos.com"}, "spec": spec})
        yield running


@pytest.mark.parametrize("example", EXAMPLES)
def test_install_and_each_kind_of_upgrade(cluster, example):
    labels = {"pod-security.kubernetes.io/enforce": "restricted"}
    cluster.ask("/api/v1/namespaces", "POST", {"metadata": {"name": example, "labels": labels}})
    changes = []

    def upgrade(*change):
        changes.extend(change)
        notes = cluster.helm("upgrade", "--install", "hw", CHART, "-n", example, *values(example), *changes)
        [ray], deployments = (cluster.ask(path.format(example))["items"] for path in (RAY, APPS))
        supervisor = next(each for each in deployments if each["metadata"]["name"].endswith("-supervisor"))
        files = cluster.ask(f"/api/v1/namespaces/{example}/configmaps/hw-hoaxwatch")["data"]
        settings = yaml.safe_load(files["service.yaml"])
        assert settings["ray"]["address"].startswith(f"{ray['metadata']['name']}-head-svc.{example}.")
        assert f"deployment/{supervisor['metadata']['name']}" in notes
        return ray, supervisor["metadata"]["generation"], settings

    ray, generation, _ = upgrade()
    for number, pod in enumerate(pods(rendered(example))):  # As the controllers would, under that policy.
        body = {"metadata": {"name": f"pod-{number}"}, "spec": pod}
        cluster.ask(f"/api/v1/namespaces/{example}/pods?dryRun=All&fieldValidation=Strict", "POST", body)
    scaled = [{"op": "replace", "path": "/spec/workerGroupSpecs/0/replicas", "value": 3}]
    path = f"{RAY.format(example)}/{ray['metadata']['name']}?fieldManager=autoscaler"
    ray = cluster.ask(path, "PATCH", scaled, "application/json-patch+json")

    same, unchanged, settings = upgrade("--set", "model.bundle=/models/next,scaling.latencyGoalSeconds=5")
    assert (same["spec"], same["metadata"]["uid"], unchanged) == (
        ray["spec"],
        ray["metadata"]["uid"],
        generation,
    )
    assert (settings["model"]["bundle"], settings["scaling"]["latency_s"]) == ("/models/next", 5)

    same, restarted, settings = upgrade("--set", "settings.images.retries=0")
    assert (same["spec"], restarted, settings["images"]["retries"]) == (ray["spec"], generation + 1, 0)

    new, restarted, _ = upgrade("--set", "image.tag=next")
    assert (new["metadata"]["uid"] != ray["metadata"]["uid"], restarted) == (True, generation + 2)
    assert {pod["containers"][0]["image"].rpartition(":")[2] for pod in pods(new)} == {"next"}


@pytest.mark.parametrize("example", EXAMPLES)
def test_each_pods_settings_load_from_what_it_mounts(example, tmp_path, monkeypatch):
    objects, ours = rendered(example), dict(os.environ)
    for pod in pods(objects):
        [container] = pod["containers"]
        env = {each["name"]: each.get("value", "a-value-from-a-secret") for each in container["env"]}
        assert {name: value for name, value in QUIET.items() if "USAGE" in name}.items() <= env.items()
        assert container["securityContext"]["readOnlyRootFilesystem"]
        if not (
            config := re.search(r"--config /etc/hoaxwatch/(\S+)", " ".join(container.get("command", ())))
        ):
            continue
        text = files_of(objects)[config[1]]
        for path in re.findall(r"/etc/secrets/\S+", text):
            assert path.rpartition("/")[0] in [each["mountPath"] for each in container["volumeMounts"]]
        (tmp_path / "secret").touch()
        (tmp_path / "settings").write_text(re.sub(r"/etc/secrets/\S+", str(tmp_path / "secret"), text))
        monkeypatch.setattr(os, "environ", ours | env)
        settings = load_settings(tmp_path / "settings")
        assert bool(settings.kafka.password) == (example == "production")
        is_open = (container["name"], example) == ("console", "production")
        assert (settings.console.host == "0.0.0.0", bool(settings.console.token)) == (is_open, is_open)
    assert any(each["kind"] == "Service" for each in objects) == (example == "production")


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ("scaling.maxDetector=3", "maxDetector"),
        ("scaling.minDetectors=9", "above scaling.maxDetectors"),
        ("redis.url=redis://:secret@host", "redis/url"),
        ("settings.kafka.password=secret", "settings/kafka"),
        ("workers.default.resources.limits.cpu=1500m", "no detector fits"),
        ("workers.default=null", "no group"),
        ("replay.enabled=true", "replay.claim"),
        ("console.userHeader=X-User", "console.clients"),
        ("settings.console.token=secret", "settings/console"),
    ],
)
def test_values_that_cannot_work_are_refused(change, message):
    assert message in run("helm", "template", CHART, *values("cpu-trial"), "--set", change, fails=True)


def test_a_value_stays_text_and_a_long_name_fits_kuberays():
    words = ['a: "b"\n- {{ c }}', "$(d)"]
    objects = rendered("cpu-trial", "--set-json", f"bridges.bluesky.settings.keywords={json.dumps(words)}")
    assert yaml.safe_load(files_of(objects)["bluesky.yaml"])["bluesky"]["keywords"] == words
    long = yaml.safe_load_all(run("helm", "template", "x" * 53, CHART, *values("cpu-trial")))
    assert len(next(each for each in long if each["kind"] == "RayCluster")["metadata"]["name"]) <= 40


def test_the_chart_is_of_this_release():
    run("helm", "lint", "--strict", CHART, *values("production"))
    chart, defaults = (yaml.safe_load((CHART / name).read_text()) for name in ("Chart.yaml", "values.yaml"))
    assert f'\nversion = "{chart["appVersion"]}"\n' in (ROOT / "pyproject.toml").read_text()
    assert f"\nray=={defaults['ray']['version']}\n" in (ROOT / "constraints.txt").read_text()
