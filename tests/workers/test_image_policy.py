"""Where a post's author can and cannot send us. Every request goes to a server of the test's own."""

import asyncio
import ipaddress
from urllib.parse import quote

import pytest
from hypothesis import given
from hypothesis import strategies as st
from yarl import URL

from tests.web import PHOTO, ImageHost
from tests.workers.loading import statuses
from workers.images.base import ImageFailure
from workers.images.policy import check_for_proxy, is_public, url_under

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


NETWORKS = "0.0.0.0/8 10.0.0.0/8 100.64.0.0/10 127.0.0.0/8 169.254.0.0/16 172.16.0.0/12 192.168.0.0/16"


@given(st.sampled_from(NETWORKS.split()).flatmap(lambda network: st.ip_addresses(network=network)))
def test_a_private_address_stays_so_in_every_wrapping(address):
    in_6to4 = ipaddress.IPv6Address((0x2002 << 112) | (int(address) << 80))
    forms = [address, f"::ffff:{address}", f"::{address}", f"64:ff9b::{address}", in_6to4]
    assert not any(is_public(str(form)) for form in forms)


@pytest.mark.parametrize(
    "name", ["10.0.0.1", "::1", "0x7f.1", "2130706433", "127.0.0.1.", "localhost", "a.localhost", "intranet"]
)
def test_what_is_plainly_private_is_not_left_to_the_proxy(name):
    with pytest.raises(ImageFailure, match="private_address"):
        asyncio.run(check_for_proxy(name, look_up=False))


def test_a_proxy_carries_the_download_but_opens_nothing_private(host):
    with ImageHost() as proxy:
        through = {"proxy": f"http://me:secret@{proxy.address}"}
        private = [f"{host.url}/a.jpg", f"http://localhost:{host.server_port}/a.jpg"]
        assert statuses(*private, **through) == ["private_address"] * 2
        assert statuses(private[0], allow_hosts=[host.address], **through) == ["ok"]
        assert statuses("http://cdn.test/a.jpg", proxy_checks_names=True, **through) == ["ok"]
        hop = f"http://cdn.test/to/{quote(private[0], safe='')}"
        assert statuses(hop, proxy_checks_names=True, **through) == ["private_address"]
        assert (len(proxy.requests), proxy.requests[0], host.requests) == (3, private[0], [])
        assert proxy.heard[0][1]["Proxy-Authorization"] == "Basic bWU6c2VjcmV0"

        assert statuses("a.jpg", base=host.url, hosts={host.url: {"use_proxy": False}}, **through) == ["ok"]
        assert (len(proxy.requests), host.requests) == (3, ["/a.jpg"])


def test_a_hosts_headers_and_password_go_to_it_alone(host):
    with ImageHost() as other:
        settings = {"allow_hosts": ["127.0.0.1"], "hosts": {host.url: {"headers": {"X-Key": "secret"}}}}
        away = f"http://me:secret@{host.address}/to/{quote(other.url, safe='')}"
        assert statuses(away, **settings) == statuses(f"{host.url}/to/%2Fa.jpg", **settings) == ["ok"]
        assert [headers["X-Key"] for _, headers in host.heard] == ["secret"] * 3
        assert [(headers["X-Key"], headers["Authorization"]) for _, headers in other.heard] == [(None, None)]


def test_headers_for_https_never_travel_in_plain_text(host):
    hosts = {f"https://{host.address}": {"headers": {"X-Key": "secret"}}}
    assert statuses(f"{host.url}/a.jpg", allow_hosts=[host.address], hosts=hosts) == ["ok"]
    assert "X-Key" not in host.heard[0][1]
