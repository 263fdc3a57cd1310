"""TLS, passwords and permissions against real servers, `hoaxwatch check`, and secrets that stay secret."""

import asyncio
from contextlib import suppress

import pytest

from model.errors import HoaxwatchError
from tests.secured import PASSWORD, secured_servers
from tests.support import (
    answered,
    create_posts_topic,
    create_topics,
    eventually,
    hoaxwatch,
    started,
    verdicts,
)
from tests.workers.test_kafka import finish, stream, take
from topology.cli.check import check_settings
from workers.events import Post
from workers.streams.feed import feed
from workers.view.store import Store


@pytest.fixture(scope="module")
def secured(tmp_path_factory, servers):  # `servers` says whether they can be had.
    with secured_servers(tmp_path_factory.mktemp("secured")) as running:
        yield running


@pytest.fixture
def settings(settings, secured):
    """As the broker's administrator."""
    kafka = {"bootstrap_servers": f"127.0.0.1:{secured.ports['PLAINTEXT']}"}
    return settings.with_changes(kafka=kafka, redis=secured.redis())


def allow_as_documented(secured, settings):
    topics, group = settings.topics, settings.kafka.group
    secured.allow("TOPIC", topics.posts, "READ")
    secured.allow("TOPIC", topics.rescores, "READ", "WRITE")
    secured.allow("TOPIC", topics.reviews, "READ")
    secured.allow("TOPIC", topics.verdicts, "READ", "WRITE")
    secured.allow("TOPIC", topics.dead_letters, "WRITE")
    secured.allow("GROUP", group, "READ")
    secured.allow("TRANSACTIONAL_ID", f"{group}.detector-", "WRITE")


@pytest.fixture
def failures(capsys):
    def check(settings):
        with suppress(HoaxwatchError):
            check_settings(settings, ())
        printed = capsys.readouterr().out
        assert "hunter2" not in printed
        assert "model fndb-siglip" in printed
        return [line.removeprefix("FAIL  ") for line in printed.splitlines() if line.startswith("FAIL")]

    return check


@pytest.mark.parametrize(
    ("listener", "mechanism"),
    [
        ("TLS", "PLAIN"),
        ("MTLS", "PLAIN"),
        ("SASL", "PLAIN"),
        *(("SASLTLS", mechanism) for mechanism in ("PLAIN", "SCRAM-SHA-256", "scram-sha-512")),
    ],
)
def test_each_way_into_kafka_carries_a_transaction_that_check_does_not_disturb(
    secured, settings, failures, listener, mechanism
):
    create_topics(settings)
    allow_as_documented(secured, settings)
    feed([Post(id="1", text="a" * 90_000)], settings.kafka, settings.topics)
    user = settings.with_changes(kafka=secured.kafka(listener, sasl_mechanism=mechanism))

    async def scenario():
        async with stream(user) as source:
            events = await take(source, 1)
            assert failures(user) == []
            await finish(source, events)

    asyncio.run(scenario())
    assert answered(settings) == ["1"]


@pytest.mark.parametrize(
    ("listener", "changes", "advice"),
    [
        ("TLS", {"ca_file": "other-ca.pem"}, "its certificate is not trusted"),
        ("TLS", {"ca_file": "users.acl"}, "cannot load kafka.ca_file"),
        ("TLS", {"bootstrap_servers": "localhost:{TLS}"}, "for another name"),
        ("TLS", {"security_protocol": "PLAINTEXT", "ca_file": None}, "kafka.security_protocol (PLAINTEXT)"),
        ("MTLS", {"cert_file": None}, "kafka.cert_file"),
        ("MTLS", {"key_password": None}, "key_password is wrong"),
        ("SASL", {"password": "hunter2"}, "refuses the login"),
        ("SASLTLS", {"password": "hunter2", "sasl_mechanism": "SCRAM-SHA-256"}, "refuses the login"),
        ("SASL", {"sasl_mechanism": "SCRAM-SHA-256"}, "refuses the login"),
    ],
)
def test_check_names_what_keeps_us_out_of_kafka(
    secured, settings, failures, monkeypatch, listener, changes, advice
):
    monkeypatch.chdir(secured.folder)
    changes = {name: value and value.format(**secured.ports) for name, value in changes.items()}
    (failure,) = failures(
        settings.with_changes(kafka=secured.kafka(listener, connect_timeout_s=1.5, **changes))
    )
    assert advice in failure


@pytest.mark.parametrize(
    ("changes", "advice"),
    [
        ({"username": None, "password": "hunter2"}, "invalid username-password"),
        ({"username": None, "password": None}, "authenticat"),
        ({"ca_file": None}, "CERTIFICATE_VERIFY_FAILED"),
        ({"username": "reader"}, "XADD"),
        ({"prefix": "other"}, "SET: No permissions"),
    ],
)
def test_check_names_what_keeps_us_out_of_redis_and_writes_nothing(
    secured, settings, failures, changes, advice
):
    create_posts_topic(settings)
    (failure,) = failures(settings.with_changes(redis=changes))
    assert advice.lower() in failure.lower()
    assert Store(settings.redis).position() == {}
    with secured.admin() as kafka:
        assert settings.topics.verdicts not in kafka.list_topics()


def test_check_names_each_missing_permission(secured, settings, failures):
    create_topics(settings)
    topics, group = settings.topics, settings.kafka.group
    user = settings.with_changes(kafka=secured.kafka("SASL"), detectors={"max": 2})
    secured.allow("TOPIC", topics.verdicts, "READ")
    secured.allow("TRANSACTIONAL_ID", f"{group}.detector-0", "WRITE")
    secured.allow("TRANSACTIONAL_ID", f"{group}.detector-1", "DESCRIBE")
    assert failures(user) == [
        f"topic {topics.posts}: lacks the permission READ",
        f"topic {topics.rescores}: lacks the permission READ and WRITE",
        f"topic {topics.verdicts}: lacks the permission WRITE",
        f"topic {topics.dead_letters}: lacks the permission WRITE",
        f"topic {topics.reviews}: lacks the permission READ",
        f"group {group}: lacks the permission READ",
        f"transactional id {group}.detector-1: lacks the permission WRITE",
    ]


def test_the_service_runs_on_the_documented_permissions_and_tells_no_secret(
    secured, settings, tiny, host, tmp_path
):
    create_topics(settings)
    allow_as_documented(secured, settings)
    user = settings.with_changes(
        kafka=secured.kafka("SASLTLS", sasl_mechanism="SCRAM-SHA-512"),
        model={"bundle": tiny.locator},
        images={
            "base": f"{host.url}/?signature=hunter2",
            "hosts": {host.url: {"headers": {"X-Key": PASSWORD}}},
        },
        log={"level": "debug"},
    )
    posts = [Post(id=ref, images=[ref]) for ref in ("a.jpg", "status/500")]
    feed(posts, settings.kafka, settings.topics)
    store = Store(settings.with_changes(redis={"username": None}).redis)
    with started("run", folder=tmp_path, settings=user) as service:
        eventually(lambda: store.count(["a.jpg", "status/500"]) == 2)
        results = [
            hoaxwatch(*each.split(), settings=user)
            for each in ("status --json", "check", "review add fake --post a.jpg")
        ]
        commands = [process.cmdline() for process in service.children(recursive=True)]

    assert [result.returncode for result in results] == [0, 0, 1]
    assert "TopicAuthorizationFailed" in results[2].stderr
    assert host.heard[0][1]["X-Key"] == PASSWORD
    told = [user, commands, verdicts(settings), (tmp_path / "stderr").read_text(), results]
    assert "hunter2" not in str(told)
