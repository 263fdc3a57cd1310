"""The `images` section of the settings."""

import re
from pathlib import Path

from pydantic import Field, SecretStr, field_validator
from yarl import URL

from model.schema import Section

WEB = ("http://", "https://")
HEADER = re.compile(r"[\w!#$%&'*+.^`|~-]+:[\t -~]*", re.ASCII)

Origin = tuple[str, str | None, int | None]


def is_web(ref: str) -> bool:
    return ref[:8].lower().startswith(WEB)


def origin_of(url: URL) -> Origin:
    return url.scheme, url.raw_host, url.port


def _web_url(text: str, example: str) -> URL:
    try:
        if (url := URL(text)).host and url.scheme in ("http", "https"):
            return url
    except ValueError:
        pass  # Its message may quote a password.
    raise ValueError(f"must be a URL such as {example}")


def _has_path(url: URL) -> bool:
    return bool(str(url.relative()).strip("/"))


class HostSettings(Section):
    headers: dict[str, SecretStr] = Field({})
    """Sent to this origin alone, never to one that it redirects to."""
    connections: int | None = Field(None, ge=1)
    """Instead of `images.connections_per_host`."""
    requests_per_s: float | None = Field(None, gt=0)
    """The most requests a second, for each detector."""
    use_proxy: bool = True
    """False goes round `images.proxy`."""

    @field_validator("headers")
    @classmethod
    def _sendable(cls, headers: dict[str, SecretStr]) -> dict[str, SecretStr]:
        if not all(HEADER.fullmatch(f"{name}:{value.get_secret_value()}") for name, value in headers.items()):
            raise ValueError("each must be a header's name, with one line of ASCII")
        return headers


class ImageSettings(Section):
    base: str | None = Field(None, repr=False)  # A URL may hold a password, or a signature.
    """A folder or a URL, under which relative image references lie. Unset, they are refused."""
    archive: str | None = Field(None, repr=False, min_length=1)
    """A folder or an fsspec URL where `run` keeps every image that it loads, for `replay` to read."""
    allow_hosts: list[str] = Field([])
    """Hosts, as `name` or `name:port`, that may be fetched from although their address is private."""
    hosts: dict[str, HostSettings] = Field({})
    """Settings for single hosts, by origin, such as `https://cdn.example.org`."""
    proxy: SecretStr | None = None
    """An HTTP proxy for downloads, as `http://user:password@host:port`."""
    proxy_checks_names: bool = False
    """True leaves host names to the proxy, which must then refuse those with private addresses."""
    timeout_s: float = Field(10, gt=0)
    """The time for one request, to the last byte of its answer."""
    deadline_s: float = Field(20, gt=0)
    """The time that one post waits on hosts, for all of its images. After it, the post goes on without."""
    retries: int = Field(3, ge=0, le=10)
    """How often a request is repeated after a failure that may pass."""
    max_bytes: int = Field(20 << 20, ge=1)
    """The largest image file."""
    connections_per_host: int = Field(64, ge=1)
    """Downloads from one host at a time, for each detector."""

    @field_validator("base")
    @classmethod
    def _folder_or_url(cls, base: str | None) -> str | None:
        if base is None:
            return None
        if base.startswith(WEB):
            _web_url(base, "https://cdn.example.org/photos")
            return base
        folder = Path(base).expanduser().resolve()
        if not folder.is_dir():
            raise ValueError("must be a folder that exists, or an http(s) URL")
        return str(folder)

    @field_validator("allow_hosts")
    @classmethod
    def _names_only(cls, hosts: list[str]) -> list[str]:
        if any(set(host) & set("/*@") for host in hosts):
            raise ValueError("each must be `name` or `name:port`, with no scheme, path or wildcard")
        return hosts

    @field_validator("hosts")
    @classmethod
    def _by_origin(cls, hosts: dict[str, HostSettings]) -> dict[str, HostSettings]:
        # With the scheme and port, since an author could otherwise have the headers sent in plain text.
        if any(_has_path(_web_url(name, "https://cdn.example.org")) for name in hosts):
            raise ValueError("an origin has no path")
        return hosts

    @field_validator("proxy")
    @classmethod
    def _a_url(cls, proxy: SecretStr | None) -> SecretStr | None:
        if proxy and _has_path(_web_url(proxy.get_secret_value(), "http://proxy:3128")):
            raise ValueError("must have no path. In a password, write / # ? as %2F %23 %3F")
        return proxy
