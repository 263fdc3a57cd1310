"""The `images` section of the settings."""

from pathlib import Path

from pydantic import Field, field_validator

from model.schema import Section

WEB = ("http://", "https://")


class ImageSettings(Section):
    base: str | None = None
    """A folder or a URL, under which relative image references lie. Unset, they are refused."""
    allow_hosts: list[str] = Field([])
    """Hosts, as `name` or `name:port`, that may be fetched from although their address is private."""
    timeout_s: float = Field(10, gt=0)
    """The time for one download, redirects included."""
    deadline_s: float = Field(20, gt=0)
    """The time that one post waits on hosts, for all of its images. After it, the post goes on without."""
    max_bytes: int = Field(20 << 20, ge=1)
    """The largest image file."""
    connections_per_host: int = Field(64, ge=1)
    """Downloads from one host at a time, for each detector."""

    @field_validator("base")
    @classmethod
    def _folder_or_url(cls, base: str | None) -> str | None:
        if base is None or base.startswith(WEB):
            return base
        folder = Path(base).expanduser().resolve()
        if not folder.is_dir():
            raise ValueError("must be a folder that exists, or an http(s) URL")
        return str(folder)
