"""The chart's own commands on local servers, and the dashboard and alerts against what they serve."""

import json
import re
from contextlib import ExitStack

import pytest
import yaml

from tests import support
from tests.deploy.programs import CHART, ROOT, run
from tests.deploy.test_chart import files_of, pods, rendered
from tests.jetstream import V2, Jetstream, recorded
from tests.support import eventually, fetch, scrape, started
from topology.local.servers import free_port
from workers.view.store import Store

ALERTS = CHART / "files/alerts.yaml"
RULES = {rule["alert"]: rule for rule in yaml.safe_load(ALERTS.read_text())["groups"][0]["rules"]}
PANELS = json.loads((ROOT / "deploy/grafana/dashboard.json").read_text())["panels"]
QUERIES = [target["expr"] for panel in PANELS for target in panel["targets"]]

STEADY = {
    "detectors_max": "4x60",
    "latency_goal_seconds": "30x60",
    "posts_total": "0+6000x60",
    'verdicts_total,verdict="real"': "0+6000x60",
    'images_total,status="ok"': "0+6000x60",
}
CASES = {  # A series, its values when all is well, and when it is not.
    "SupervisorAbsent": ("detectors_max", "4x60", "4 stale"),
    "ServerUnreachable": ('reachable,server="kafka"', "1x60", "0x60"),
    "LatencyGoalMissed": ("lag_seconds", "20x60", "40x60"),
    "BacklogNearsRetention": ("retention_used_ratio", "0.1x60", "0.8x60"),
    "PostsExpired": ("expired_total", "5x60", "0+1x60"),
    "DetectorsPending": ('detectors,state="pending"', "0x45 1x15", "1x60"),
    "ActorsRestarting": ('restarts_total,actor="detector"', "0x40 1x20", "0+1x60"),
    "IndexerLagging": ("indexer_lag_events", "3000x60", "9000x60"),
    "ImageFailures": ('images_total,status="timeout"', "0+300x60", "0+3000x60"),
    "DeadLetters": ('dead_letters_total,reason="not_json"', "0+6x60", "0+600x60"),
    "ModelRolledBack": ('rollout,state="rolled back"', "0x60", "1x60"),
    "ScoresDrifting": ("score_drift", "0.1x60", "0.4x60"),
    "BridgeBehind": ("bridge_behind_seconds", "2x60", "900x60"),
}


def test_the_rendered_commands_run_and_serve_every_metric_that_is_named(
    settings, tiny, feeds, host, tmp_path
):
    objects, ports = rendered("cpu-trial"), {"supervisor": free_port(), "bluesky": free_port()}
    support.create_posts_topic(settings)
    posts = [
        post | {"images": [image]} for post in support.text_posts(10) for image in ("a.jpg", "status/404")
    ]
    support.produce(settings, [*posts, b"junk"])
    here = {
        name: value
        for name, value in settings.as_environment().items()
        if re.search("_(KAFKA|TOPICS|REDIS|REVIEWS)$", name)
    }
    here |= {
        "HOAXWATCH_RAY": '{"address": null, "own_node": false}',
        "HOAXWATCH_DETECTORS": '{"cpus": 1, "max": 1}',
    }
    here |= {"HOAXWATCH_MODEL__BUNDLE": tiny.locator, "HOAXWATCH_IMAGES__BASE": host.url}
    with ExitStack() as running:
        jetstream = running.enter_context(Jetstream())
        here |= {"HOAXWATCH_BLUESKY__URL": jetstream.url(V2), "HOAXWATCH_BLUESKY__LANGUAGES": '["zz"]'}
        containers = {pod["containers"][0]["name"]: pod["containers"][0] for pod in pods(objects)}
        for name, port in ports.items():
            _, *arguments, config = containers[name]["command"]
            (folder := tmp_path / name).mkdir()
            (folder / "config").write_text(files_of(objects)[config.removeprefix("/etc/hoaxwatch/")])
            env = here | {"HOAXWATCH_MONITORING": json.dumps({"host": "127.0.0.1", "port": port})}
            running.enter_context(started(*arguments, "config", folder=folder, env=env))
        _, *arguments, config = containers["console"]["command"]
        (tmp_path / "config").write_text(files_of(objects)[config.removeprefix("/etc/hoaxwatch/")])
        env = here | {"HOAXWATCH_CONSOLE__PORT": str(console := free_port())}
        running.enter_context(started(*arguments, "config", folder=tmp_path, env=env))
        eventually(lambda: jetstream.listeners and Store(settings.redis).status())
        jetstream.publish([event for event in recorded(feeds) if "delete" not in json.dumps(event)])
        for name, port in ports.items():
            for probe in ("readinessProbe", "livenessProbe"):
                path = containers[name][probe]["httpGet"]["path"]
                eventually(lambda port=port, path=path: fetch(port, path)[0] == 200)
        eventually(lambda: scrape(ports["supervisor"])["hoaxwatch_posts_total"] == 21)
        eventually(lambda: "<b>1</b> detector" in fetch(console, "/status")[1])
        found = scrape(ports["supervisor"]) | scrape(ports["bluesky"])
        run("promtool", "check", "metrics", input=fetch(ports["supervisor"], "/metrics")[1])
        for command in containers["test"]["command"][-1].split(" && "):
            result = support.hoaxwatch(*command.split()[1:-1], tmp_path / "supervisor/config", env=here)
            assert result.returncode == 0, result.stdout + result.stderr

    for query in [*QUERIES, *(rule["expr"] for rule in RULES.values())]:
        for name, matchers in re.findall(r"(hoaxwatch_\w+)(\{.*?\})", query):
            wanted = [name, *re.findall(r'(?<!job)="(.*?)"', matchers)]
            assert any(f"{each} ".startswith(f"{' '.join(wanted)} ") for each in found), query
    expected = {
        "dead_letters_total not_json": 1,
        "images_total ok": 10,
        "images_total not_found": 10,
        "cache_hits_total image": 9,
        "cache_misses_total image": 1,
        "latency_seconds_count": 21,
        "p_fake_count": 20,
        "batch_size_sum": 20,
        "stage_posts_total model": 20,
        "detectors running": 1,
        f"model_detectors {tiny.id}": 1,
    }
    assert {name: found[f"hoaxwatch_{name}"] for name in expected} == expected
    assert found["hoaxwatch_bridge_events_total filtered_out"] > 0


def test_promtool_takes_the_rendered_rules_and_the_dashboards_queries(tmp_path):
    [rules] = [
        each["spec"] for each in rendered("production", "-n", "ours") if each["kind"] == "PrometheusRule"
    ]
    assert all('job="ours/hw-hoaxwatch"' in rule["expr"] for rule in rules["groups"][0]["rules"])
    queries = [each.replace("$__rate_interval", "1m") for each in QUERIES]
    rules["groups"].append(
        {"name": "panels", "rules": [{"record": f"p{n}", "expr": each} for n, each in enumerate(queries)]}
    )
    (tmp_path / "alerts.yaml").write_text(yaml.dump(rules))
    (tmp_path / "prometheus.yaml").write_bytes((ROOT / "deploy/prometheus.yaml").read_bytes())
    assert f"{len(RULES) + len(QUERIES)} rules found" in run(
        "promtool", "check", "config", tmp_path / "prometheus.yaml"
    )


@pytest.mark.parametrize("alert", RULES)
def test_an_alert_fires_on_its_fault_alone_and_has_a_runbook(alert, tmp_path):
    faulty, *histories = CASES[alert.removeprefix("Hoaxwatch")]

    def case(history, firing):
        series = [
            {
                "series": 'hoaxwatch_{}{{job="hoaxwatch",instance="a"{}{}}}'.format(*name.partition(",")),
                "values": values,
            }
            for name, values in (STEADY | {faulty: history}).items()
        ]
        samples = [{"labels": f'{{alertname="{alert}"}}', "value": 1}] * firing
        check = {"expr": 'count by (alertname) (ALERTS{alertstate="firing"})', "eval_time": "55m"}
        return {
            "interval": "1m",
            "input_series": series,
            "promql_expr_test": [check | {"exp_samples": samples}],
        }

    tests = {"rule_files": [str(ALERTS)], "tests": list(map(case, histories, (0, 1), strict=True))}
    (tmp_path / "tests.yaml").write_text(yaml.dump(tests))
    assert "SUCCESS" in run("promtool", "test", "rules", tmp_path / "tests.yaml")
    assert f"`{alert}`" in (ROOT / "docs/operations.md").read_text()
