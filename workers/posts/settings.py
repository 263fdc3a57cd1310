"""The `posts` section of the settings."""

from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BeforeValidator, Field, field_validator

from model.schema import Section
from workers.posts.paths import expression


def _listed(value: object) -> object:
    return value if isinstance(value, list) else [value]


def _well_formed(source: str) -> str:
    expression(source)
    return source


Source = Annotated[str, AfterValidator(_well_formed)]
Sources = Annotated[list[Source], BeforeValidator(_listed)]
Condition = dict[Source, Annotated[list[Any], BeforeValidator(_listed)]]


class MappingSettings(Section):
    id: Sources = Field(["id"], min_length=1)
    """A [path or a template](formats.md#your-own-shape). Of several, the first with a value counts."""
    text: Sources = Field(["text"])
    """Several are joined as paragraphs."""
    images: Sources = Field(["images", "image", "image_urls", "image_url"])
    """Several are all taken, in order."""
    created_at: Sources = Field(["created_at"])
    """A time in any [usual spelling](formats.md#tables)."""
    updated_at: Sources = Field(["updated_at"])
    """The time that orders the versions of a post."""
    lang: Sources = Field(["lang"])
    """The language."""
    label: Sources = Field(["label"])
    """`fake` or `real`."""
    event: Sources = Field(["event"])
    """The story that the post is about."""
    meta: dict[str, Source] | None = None
    """What to pass through to the verdict, each under a name. Unset, the field `meta`."""
    deleted: Condition = Field({})
    """What makes an event a delete, such as `{type: removed}`. Empty, the field `deleted` being true."""
    only: Condition = Field({})
    """What an event must have to be a post, such as `{type: [created, edited]}`. Others are passed over."""


class PostSettings(Section):
    format: Literal["auto", "hoaxwatch", "bluesky", "mastodon", "x"] = "auto"
    """Whose events these are. `auto` follows `mapping` if there is one, and else each event's shape."""
    mapping: MappingSettings | None = None
    """Where the fields are in [events of your own shape](#postsmapping)."""
    day_first: bool | None = None
    """Whether 01/02/2024 in a table or a mapped event is in February. Unset, such a date is refused."""
    encoding: str | None = None
    """Of files, such as `cp1252`. Unset, UTF-8, UTF-16 or UTF-32."""

    @field_validator("encoding")
    @classmethod
    def _known(cls, encoding: str | None) -> str | None:
        try:
            "a".encode(encoding or "utf-8")
        except LookupError:
            raise ValueError("no such encoding") from None
        return encoding
