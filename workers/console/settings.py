"""The `console` section of the settings."""

import ipaddress
from contextlib import suppress
from typing import Self

from pydantic import Field, SecretStr, model_validator

from model.schema import Section


def is_loopback(host: str) -> bool:
    with suppress(ValueError):
        return ipaddress.ip_address(host).is_loopback
    return host.lower() == "localhost"


class ConsoleSettings(Section):
    host: str = "127.0.0.1"
    """The address to listen on. Any but loopback needs `token` or `user_header`."""
    port: int = Field(8470, ge=0, le=65535)
    """0 picks a free port."""
    token: SecretStr | None = Field(None, min_length=16)
    """What browsers sign in with, and programs send as a bearer token. At least 16 characters."""
    user_header: str | None = Field(None, pattern=r"^[A-Za-z0-9-]+$")
    """The header in which an authenticating proxy names the reviewer. Only that proxy may reach the port."""
    blur: bool = True
    """Thumbnails stay blurred until asked for, as a public feed may show anything."""
    posts: int = Field(20_000, ge=1)
    """The latest posts, which the live view and the queue cover."""

    @model_validator(mode="after")
    def _is_guarded(self) -> Self:
        if not (is_loopback(self.host) or self.token or self.user_header):
            raise ValueError("anyone who reaches this host could write reviews: set token or user_header")
        return self
