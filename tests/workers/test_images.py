import asyncio
import hashlib
from urllib.parse import quote

import pytest
from hypothesis import given
from hypothesis import strategies as st
from yarl import URL

from model.preprocess import decode_image
from tests.web import PHOTO, ImageHost
from topology.local.servers import free_port
from workers.images.base import ImageFailure, first_usable
from workers.images.loader import Loader
from workers.images.policy import is_public, url_under
from workers.images.settings import ImageSettings


def reports(*refs, **settings):
    async def decode(image):
        return decode_image(image.data, 32)

    async def load():
        async with Loader(ImageSettings(**settings)) as loader:
            return (await first_usable(loader, refs, decode))[1]

    return asyncio.run(load())


def statuses(*refs, **settings):
    return [report.status for report in reports(*refs, **settings)]


NOT_PUBLIC = """0.0.0.0 127.0.0.1 10.1.2.3 172.16.0.1 192.168.1.1 169.254.169.254 100.100.100.200
192.0.0.192 224.0.0.1 255.255.255.255 :: ::1 fe80::1%eth0 fc00::1 fec0::1 ff0e::1 ::ffff:10.0.0.1
64:ff9b::a00:1 2002:a00:1:: 2001::1 a.b"""


@pytest.mark.parametrize("address", NOT_PUBLIC.split())
def test_addresses_that_are_not_public(address):
    assert not is_public(address)


@pytest.mark.parametrize("address", ["93.184.215.14", "2606:2800:21f::1"])
def test_public_addresses(address):
    assert is_public(address)


@pytest.mark.parametrize("name", ["127.0.0.1", "localhost"])
def test_a_private_host_is_never_contacted(host, name):
    assert statuses(f"http://{name}:{host.server_port}/a.jpg") == ["private_address"]
    assert host.requests == []


def test_trust_does_not_follow_a_redirect_to_another_host(host):
    with ImageHost() as other:
        hop = f"to/{quote(other.url, safe='')}"
        assert statuses(f"{host.url}/{hop}", allow_hosts=[host.address]) == ["private_address"]
        assert other.requests == []
        assert statuses(f"{host.url}/{hop}", allow_hosts=[host.address, other.address]) == ["ok"]


def test_a_base_url_opens_only_what_lies_under_it(host):
    refs = ["../secret", "a/%2e%2e/%2e%2e/secret", "/secret", f"{host.url}/secret", "my cat?.jpg"]
    assert statuses(*refs, base=f"{host.url}/photos") == [*["outside_base"] * 3, "private_address", "ok"]
    assert host.requests == ["/photos/my%20cat%3F.jpg"]


@given(
    st.lists(st.sampled_from([*"a./\\?#@:;", "..", "%2e", "%2f", "//"]), min_size=1, max_size=8).map("".join)
)
def test_no_reference_leaves_the_base_url(ref):
    try:
        url = url_under(URL("http://host/photos"), ref)
    except ImageFailure:
        return
    assert (url.host, url.parts[1], url.query_string) == ("host", "photos", "")


def test_a_base_folder_opens_only_what_lies_under_it(tmp_path):
    (base := tmp_path / "base").mkdir()
    for file in (tmp_path / "secret.jpg", base / "a.jpg"):
        file.write_bytes(PHOTO)
    (base / "link.jpg").symlink_to(tmp_path / "secret.jpg")
    (base / "loop.jpg").symlink_to(base / "loop.jpg")
    expected = {
        "../secret.jpg": "outside_base",
        str(tmp_path / "secret.jpg"): "outside_base",
        "link.jpg": "outside_base",
        f"file://{base}/a.jpg": "bad_reference",
        "nul\0.jpg": "bad_reference",
        "loop.jpg": "not_found",
        "x" * 5000: "not_found",
        ".": "not_found",
        "a.jpg": "ok",
    }
    assert statuses(*expected, base=str(base)) == list(expected.values())
    assert statuses("a.jpg", base=str(base), max_bytes=10) == ["too_large"]
    assert statuses(str(base / "a.jpg")) == ["no_base"]


@pytest.mark.parametrize(
    ("path", "status"),
    [
        ("to/%2Fa.jpg", "ok"),
        ("status/404", "not_found"),
        ("status/503", "http_error"),
        ("loop", "too_many_redirects"),
        ("to/file%3A%2F%2F%2Fa.jpg", "bad_reference"),
        ("page", "not_an_image"),
        ("cut", "corrupt"),
        ("endless", "too_large"),
        ("drip", "timeout"),
        ("held", "timeout"),
    ],
)
def test_each_way_that_a_host_fails_has_its_status(host, path, status):
    assert statuses(f"{host.url}/{path}", allow_hosts=[host.address], timeout_s=1, max_bytes=2 << 20) == [
        status
    ]


def test_a_host_that_is_down_or_a_url_that_is_none():
    refs = [f"http://127.0.0.1:{free_port()}/", "http://", "http://[::1", "http://127.0.0.1:99999/"]
    assert statuses(*refs, allow_hosts=["127.0.0.1"]) == ["unreachable", *["bad_reference"] * 3]


def test_the_first_usable_image_is_the_last_one_fetched(host):
    found = reports("page", "a.jpg", "b.jpg", base=host.url)
    assert [report.status for report in found] == ["not_an_image", "ok", "not_needed"]
    assert found[1].sha256 == hashlib.sha256(PHOTO).hexdigest()
    assert host.requests == ["/page", "/a.jpg"]


def test_one_deadline_covers_all_of_a_posts_images(host):
    assert statuses("held/1", "held/2", "held/3", base=host.url, deadline_s=0.5) == ["timeout"] * 3
    assert host.requests == ["/held/1"]


def many(count, ref, use, **settings):
    async def load():
        async with Loader(ImageSettings(**settings)) as loader:
            return await asyncio.gather(*(first_usable(loader, [ref], use) for _ in range(count)))

    return [report.status for _, (report,) in asyncio.run(load())]


def test_our_own_backlog_never_times_a_healthy_image_out(host, monkeypatch):
    monkeypatch.setattr("workers.images.loader.SMALL_IMAGE_BYTES", 0)
    monkeypatch.setattr("workers.images.loader.LARGE_IMAGES", 2)
    held, most = set(), []

    async def decode_slowly(image):
        held.add(id(image))
        most.append(len(held))
        await asyncio.sleep(0.5)
        held.remove(id(image))

    limits = {"timeout_s": 1, "deadline_s": 1, "connections_per_host": 8}
    assert many(14, "a.jpg", decode_slowly, base=host.url, **limits) == ["ok"] * 14
    assert max(most) == 2


def test_the_queue_for_a_hanging_host_gives_up_at_the_deadline(host):
    limits = {"timeout_s": 0.5, "deadline_s": 0.5, "connections_per_host": 2}
    assert many(50, "held", None, base=host.url, **limits) == ["timeout"] * 50
    assert len(host.requests) < 20
