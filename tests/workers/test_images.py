"""Image hosts that are slow, broken or dead."""

import asyncio
import hashlib
import time
from email.utils import formatdate

import pytest

from tests.web import PHOTO, ImageHost
from tests.workers.loading import at_once, loading, statuses
from topology.local.servers import free_port
from workers.images.hosts import Breaker
from workers.images.web import retry_after_s


@pytest.fixture(autouse=True)
def short_backoff(monkeypatch):
    monkeypatch.setattr("workers.images.web.FIRST_BACKOFF_S", 0.02)


@pytest.mark.parametrize(
    ("path", "status", "requests"),
    [
        ("to/%2Fa.jpg", "ok", 2),
        ("gzip", "ok", 1),
        ("status/404", "not_found", 1),
        ("status/403", "http_error", 1),
        ("status/503", "http_error", 4),
        ("status/429", "rate_limited", 4),
        ("loop", "too_many_redirects", 6),
        ("to/file%3A%2F%2F%2Fa.jpg", "bad_reference", 1),
        ("to/http%3A%2F%2F%5B", "bad_reference", 1),
        ("page", "not_an_image", 1),
        ("cut", "corrupt", 4),
        ("endless", "too_large", 1),
        ("bomb", "too_large", 1),
        ("drip", "timeout", 1),
        ("held", "timeout", 1),
        ("a" * 9000, "bad_reference", 0),
    ],
    ids=lambda value: str(value)[:20],
)
def test_each_way_that_a_host_fails_has_its_status(host, path, status, requests):
    limits = {"timeout_s": 1 if status == "timeout" else 10, "max_bytes": 2 << 20}
    assert statuses(f"{host.url}/{path}", allow_hosts=[host.address], **limits) == [status]
    assert len(host.requests) == requests


def test_a_host_that_is_down_or_a_url_that_is_none(host):
    down = [f"http://127.0.0.1:{free_port()}/", f"{host.url}/hangup", f"https://{host.address}/"]
    none = ["http://", "http://[::1", "http://127.0.0.1:99999/"]
    assert statuses(*down, *none, allow_hosts=["127.0.0.1"]) == ["unreachable"] * 3 + ["bad_reference"] * 3


def test_the_first_usable_image_is_the_last_one_fetched(host):
    found = loading(lambda load: load("page", "a.jpg", "b.jpg"), base=host.url)
    assert [report.status for report in found] == ["not_an_image", "ok", "not_needed"]
    assert found[1].sha256 == hashlib.sha256(PHOTO).hexdigest()
    assert host.requests == ["/page", "/a.jpg"]


def test_one_deadline_covers_all_of_a_posts_images(host):
    assert statuses("held/1", "held/2", "held/3", base=host.url, deadline_s=0.5) == ["timeout"] * 3
    assert host.requests == ["/held/1"]


def test_retries_back_off(host):
    host.script = [(500, {}), (502, {}), (504, {})]
    assert statuses("a.jpg", base=host.url) == ["ok"]
    assert host.heard[3][0] - host.heard[2][0] >= 0.08


@pytest.mark.parametrize(
    ("header", "seconds"), [("7", 7), (formatdate(1030, usegmt=True), 30), ("soon", 0), ("", 0), ("-1", 0)]
)
def test_retry_after_is_seconds_or_a_date(header, seconds):
    assert retry_after_s(header, now=1000) == seconds


def test_retry_after_holds_back_the_whole_host(host):
    host.script = [(429, {"Retry-After": 1})]
    assert at_once(["a.jpg", "b.jpg"], base=host.url, connections_per_host=1) == ["ok", "ok"]
    assert host.heard[1][0] - host.heard[0][0] >= 1


def test_a_wait_beyond_the_deadline_is_not_begun(host):
    host.script = [(503, {"Retry-After": 3600})]
    assert statuses("a.jpg", "b.jpg", base=host.url) == ["rate_limited"] * 2
    assert len(host.requests) == 1


def test_a_hosts_own_limits_never_time_its_images_out(host):
    refs, limits = [f"slow/0.1/{number}" for number in range(8)], {"base": host.url, "deadline_s": 0.6}
    for own in ({"connections": 1}, {"requests_per_s": 10}):
        start = time.monotonic()
        assert at_once(refs, hosts={host.url: own}, **limits) == ["ok"] * 8
        assert host.heard[-1][0] - start >= 0.7


def test_posts_that_want_one_url_share_its_download(host):
    assert at_once(["slow/0.1"] * 50, base=host.url) == ["ok"] * 50
    assert len(host.requests) == 1


def test_a_shared_download_outlives_the_post_that_began_it(host):
    async def scenario(load):
        first, second = (asyncio.create_task(load("slow/0.3")) for _ in range(2))
        await asyncio.sleep(0.1)
        first.cancel()
        return await second

    assert (loading(scenario, base=host.url)[0].status, len(host.requests)) == ("ok", 1)


def test_the_breaker_opens_probes_and_closes():
    breaker = Breaker()
    for _ in range(50):
        breaker.failed(0, 1)
    assert breaker.admits(1)  # A burst of failures is only a blip.
    assert breaker.admits(1)
    breaker.failed(1, 6)
    assert [breaker.admits(now) for now in (6, 7, 8, 8)] == [True, False, True, False]
    breaker.answered(9)
    for _ in range(50):
        breaker.failed(8, 18)  # URLs that hung on a host that answered others meanwhile.
    assert [breaker.admits(18), breaker.admits(18)] == [True, True]


def test_a_dead_host_is_spared_and_taken_back(host, monkeypatch):
    monkeypatch.setattr("workers.images.hosts.DEAD_AFTER_S", 0)
    monkeypatch.setattr("workers.images.hosts.PROBE_EVERY_S", 1)

    async def scenario(load):
        await asyncio.gather(*(load(f"held/{number}") for number in range(8)))
        with ImageHost() as other:
            found = await load(f"{host.url}/a.jpg", f"{other.url}/a.jpg")
        await asyncio.sleep(1)
        return [report.status for report in (*found, *await load("a.jpg"), *await load("b.jpg"))]

    found = loading(scenario, base=host.url, allow_hosts=["127.0.0.1"], timeout_s=0.3)
    assert (found, len(host.requests)) == (["host_down", "ok", "ok", "ok"], 10)


def test_the_queue_for_a_hanging_host_gives_up_at_the_deadline(host):
    limits = {"timeout_s": 0.5, "deadline_s": 0.5, "connections_per_host": 2}
    assert at_once([f"held/{number}" for number in range(50)], base=host.url, **limits) == ["timeout"] * 50
    assert len(host.requests) < 20


def test_our_own_backlog_never_times_a_healthy_image_out(host, monkeypatch):
    monkeypatch.setattr("workers.images.web.SMALL_IMAGE_BYTES", 0)
    monkeypatch.setattr("workers.images.hosts.BYTES_PER_HOST", 2 * len(PHOTO))
    held, most = set(), []

    async def decode_slowly(image):
        held.add(id(image))
        most.append(len(held))
        await asyncio.sleep(0.5)
        held.remove(id(image))

    limits = {"timeout_s": 1, "deadline_s": 1, "connections_per_host": 8}
    assert at_once(map(str, range(14)), decode_slowly, base=host.url, **limits) == ["ok"] * 14
    assert max(most) == 2
