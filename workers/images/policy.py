"""Where a post's author may send us: to public addresses, and to what lies under the image base."""

import asyncio
import ipaddress
import os
import socket
from pathlib import Path
from urllib.parse import unquote

from aiohttp import AddrInfoType
from yarl import URL

from workers.images.base import ImageFailure, PassingFailure

GLOBAL_UNICAST = ipaddress.ip_network("2000::/3")
# `is_global` lets these through on some versions of Python. The IPv6 ones tunnel to any IPv4 address.
SPECIAL = [ipaddress.ip_network(net) for net in ("192.0.0.0/24", "192.88.99.0/24", "2001::/23", "2002::/16")]


def is_public(address: str) -> bool:
    try:
        ip = ipaddress.ip_address(address)
    except ValueError:
        return False
    if ip.version == 6 and ip not in GLOBAL_UNICAST:  # Mapped and NAT64 addresses lie outside it.
        return False
    return ip.is_global and not ip.is_multicast and not any(ip in network for network in SPECIAL)


class PrivateAddress(OSError):
    """An OSError, so that aiohttp goes on to a host's other addresses."""


def public_socket(address_info: AddrInfoType) -> socket.socket:
    """Checking the very address to be connected covers literals, names and DNS rebinding at once."""
    family, kind, protocol, _, address = address_info
    if not is_public(address[0]):
        raise PrivateAddress
    return socket.socket(family, kind, protocol)


async def check_for_proxy(host: str, *, look_up: bool) -> None:
    """A proxy hides the address that is connected, so judge the host first. Raises ImageFailure."""
    flags = 0 if look_up else socket.AI_NUMERICHOST  # This still reads spellings such as 0x7f.1.
    try:
        found = await asyncio.get_running_loop().getaddrinfo(host.rstrip("."), None, flags=flags)
    except socket.gaierror as error:
        if look_up:
            raise PassingFailure("unreachable") from error
        public = "." in host.rstrip(".") and not host.rstrip(".").endswith(".localhost")
    else:
        public = all(is_public(str(address[0])) for *_, address in found)
    if not public:
        raise ImageFailure("private_address")


def file_under(base: Path, ref: str) -> Path:
    """The file that `ref` names in the resolved folder `base`. Links may not lead out of it either."""
    path = Path(os.path.realpath(base / ref))  # `resolve` raises RuntimeError on a loop of links.
    if not path.is_relative_to(base):
        raise ImageFailure("outside_base")
    return path


def url_under(base: URL, ref: str) -> URL:
    """The URL of the path `ref` under `base`. It is escaped as a file name, so it cannot add a query."""
    steps = unquote(ref).replace("\\", "/").split("/")
    if not steps[0] or any(step.partition(";")[0] == ".." for step in steps):  # Some servers read `..;` so.
        raise ImageFailure("outside_base")
    return base.joinpath(ref).with_query(base.query)
