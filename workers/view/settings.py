"""The `redis` section of the settings."""

import re
from typing import Any, Self
from urllib.parse import urlsplit

import redis
from pydantic import Field, SecretStr, field_validator, model_validator

from model.schema import File, Section


class RedisSettings(Section):
    url: SecretStr = SecretStr("redis://127.0.0.1:6379/0")
    """A Redis or Valkey server. `rediss://` is over TLS."""
    username: str | None = None
    """Unless it is in the URL."""
    password: SecretStr | None = None
    """Unless it is in the URL."""
    ca_file: File | None = None
    """An authority that the server's certificate may come from, as PEM, besides the system's."""
    cert_file: File | None = None
    """Our own certificate for mutual TLS, as PEM."""
    key_file: File | None = None
    """Its private key, unless that is in `cert_file`."""
    prefix: str = Field("hoaxwatch", min_length=1)
    """What every key starts with."""
    ttl_days: float = Field(7, gt=0, le=36_500)
    """How long a verdict is kept, from its `scored_at`, and how long a withdrawal is remembered."""
    stream_length: int = Field(100_000, ge=1)
    """About how many changes the stream keeps."""

    @field_validator("url")
    @classmethod
    def _well_formed(cls, url: SecretStr) -> SecretStr:
        if re.search(r"//.*[/#?].*@", url.get_secret_value()):  # Its start would be logged as the host.
            raise ValueError("has / # or ? in its password: give that in redis.password")
        try:
            redis.connection.parse_url(url.get_secret_value())
        except ValueError:
            raise ValueError("must be like redis://host:6379/0") from None
        return url

    @model_validator(mode="after")
    def _certificates_are_used(self) -> Self:
        if (self.ca_file or self.cert_file) and not self.url.get_secret_value().startswith("rediss://"):
            raise ValueError("ca_file and cert_file need a url that starts with rediss://")
        return self

    @property
    def address(self) -> str:
        """The server, without the password."""
        parts = urlsplit(self.url.get_secret_value())
        return parts.netloc.rpartition("@")[2] or parts.path

    def connection(self) -> dict[str, Any]:
        """What redis-py needs besides the URL."""
        options = {
            "username": self.username,
            "password": self.password and self.password.get_secret_value(),
            "ssl_ca_certs": self.ca_file,
            "ssl_certfile": self.cert_file,
            "ssl_keyfile": self.key_file,
        }
        return {name: str(value) for name, value in options.items() if value}
