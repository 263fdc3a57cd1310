"""What travels on the topics. The JSON Schemas in docs/schemas are generated from these classes."""

import re
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Annotated, Any, Literal, Self

import msgspec
from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    TypeAdapter,
    ValidationError,
    ValidationInfo,
    field_validator,
    model_validator,
)

from model.calibration import Label
from model.errors import describe
from model.matching.fingerprint import BYTES
from model.runtimes.base import Modality

MAX_EVENT_BYTES = 512 << 10
MAX_PAGE_BYTES = 16 << 20
"""Of another network's event, which may hold hundreds of posts."""
MAX_IMAGES = 32
MAX_TEXT = 100_000
MAX_NESTING = 200
"""The JSON parser's own limit."""
# An escaped backslash, a pair of surrogates, or (captured) half of a pair.
SURROGATE = re.compile(rb"\\\\|\\ud[89ab]\w\w\\ud[c-f]\w\w|(\\ud[89a-f][0-9a-f]{2})", re.IGNORECASE)
ANY_JSON = TypeAdapter[Any](Any)

Cause = Literal["new", "delete", "rescore", "review"]
Reason = Literal["too_large", "not_json", "not_a_post", "failed", "crashed"]

ImageStatus = Literal[
    "ok",
    "not_needed",
    "bad_reference",
    "no_base",
    "outside_base",
    "not_archived",
    "private_address",
    "unreachable",
    "timeout",
    "host_down",
    "rate_limited",
    "not_found",
    "http_error",
    "too_many_redirects",
    "too_large",
    "not_an_image",
    "corrupt",
    "too_many_pixels",
]


def _in_utc(time: datetime) -> datetime:
    try:
        return time.astimezone(UTC) if time.tzinfo else time.replace(tzinfo=UTC)
    except OverflowError as error:
        raise ValueError("the time is out of range") from error


def _whole_number_as_text(value: object) -> object:
    return str(value) if type(value) is int else value  # A float has already lost digits.


def _whole_fingerprint(value: bytes) -> bytes:
    if len(value) != BYTES:
        raise ValueError(f"a fingerprint has {BYTES} bytes")
    return value


Fingerprint = Annotated[bytes, AfterValidator(_whole_fingerprint)]
Time = Annotated[datetime, AfterValidator(_in_utc)]
Name = Annotated[str, BeforeValidator(_whole_number_as_text, json_schema_input_type=str | int)]


def is_fake(label: object) -> bool | None:
    """None for a label that is neither `fake` nor `real`."""
    return {"fake": True, "real": False}.get(str(label).strip().lower())


class Message(BaseModel):
    model_config = ConfigDict(
        frozen=True,
        use_attribute_docstrings=True,
        serialize_by_alias=True,
        ser_json_bytes="base64",
        val_json_bytes="base64",
    )


class Post(Message):
    """A social post, an edit of one, or its withdrawal. Unknown fields are ignored; null means absent."""

    id: Name = Field(min_length=1, max_length=1024)
    text: str = Field("", max_length=MAX_TEXT)
    images: list[str] = Field([], max_length=MAX_IMAGES)
    """URLs, or paths relative to the image base. The first usable one is scored, and all are matched."""
    deleted: bool = False
    """True withdraws the post."""
    created_at: Time | None = None
    updated_at: Time | None = None
    """Orders the versions of a post. Without it, the time of the Kafka record does."""
    lang: str | None = None
    meta: dict[str, Any] = {}
    """Passed through to the verdict."""
    label: Any = None
    """`fake` or `real`, for training and evaluation. Never shown to the network."""
    event: Any = None
    """The story that the post is about, which training keeps on one side of its split."""

    @field_validator("text", "images", "deleted", "meta", mode="before")
    @classmethod
    def _null_means_absent(cls, value: object, info: ValidationInfo) -> object:
        if isinstance(value, list):
            return [each for each in value if each is not None]
        return cls.model_fields[str(info.field_name)].get_default() if value is None else value

    @model_validator(mode="after")
    def _has_content(self) -> Self:
        if not (self.deleted or self.text or self.images):
            raise ValueError("a post needs `text` or `images`")
        return self

    @property
    def is_fake(self) -> bool | None:
        return is_fake(self.label)


class Source(Message):
    """Where an event was read. For a file: its name, 0 and the line number."""

    topic: str
    partition: int
    offset: int


class ImageReport(Message):
    ref: str
    status: ImageStatus
    """`ok`, or the reason that the image was not used."""
    sha256: str | None = None
    fingerprint: Fingerprint | None = None
    """What reviews are matched by. Null for a blank image, and where no reviews are followed."""


class Opinion(Message):
    """What a reviewer says."""

    label: Literal["fake", "real"]
    scope: Literal["claim", "picture"] = "claim"
    """The picture with the claim that it came with, or the picture whatever its caption."""
    reviewer: str = Field(min_length=1, max_length=200)
    note: str = Field("", max_length=2000)
    link: str | None = Field(None, pattern=r"^(?i:https?)://\S+$", max_length=2000)
    """To a fact check."""


class Citation(Opinion):
    """A review, as a verdict names it."""

    id: str


class Verdict(Message):
    """What a detector made of one version of a post. The highest (version, revision) of a post wins."""

    model_config = ConfigDict(json_schema_serialization_defaults_required=True)

    schema_version: Literal[1] = Field(1, alias="schema")
    post_id: str
    verdict: Literal["fake", "real", "uncertain", "withdrawn"]
    p_fake: float | None = Field(None, ge=0, le=1)
    """The model's probability of a fake, at its base rate (a half, as shipped). Null for a withdrawal."""
    basis: Literal["model", "review"] = "model"
    review: Citation | None = None
    """The review that decided it."""
    model_verdict: Label | None = None
    """Under a review, what the model said."""
    reviews_read: int | None = None
    """How far the detector had read the reviews topic."""
    cause: Cause
    """What is behind it: a post or an edit, a withdrawal, a request to score again, or a review."""
    version: str
    """Opaque. Compare versions as strings."""
    revision: int = Field(ge=0)
    """Rises when the same version is scored again."""
    modalities: list[Modality] = []
    """What the score rests on. With neither, p_fake is just the base rate."""
    unfamiliar: list[Modality] = []
    """What is unlike anything that the model was trained on. It makes the verdict `uncertain`."""
    text: str = ""
    text_cut: bool = False
    """Whether the text was longer than the model reads."""
    images: list[ImageReport] = Field([], max_length=MAX_IMAGES)
    created_at: Time | None = None
    lang: str | None = None
    meta: dict[str, Any] = {}
    model: str
    scored_at: Time
    latency_ms: float
    """From the detector reading the event to its scoring."""
    source: Source

    @property
    def rank(self) -> tuple[str, int]:
        return self.version, self.revision

    @property
    def lacks_its_image(self) -> bool:
        return not self.first_image and any(each.status != "not_needed" for each in self.images)

    @property
    def first_image(self) -> ImageReport | None:
        """The one that is scored."""
        return next((each for each in self.images if each.status == "ok"), None)

    @property
    def fingerprints(self) -> list[bytes]:
        return [each.fingerprint for each in self.images if each.fingerprint]

    def under(self, review: Citation | None, reviews_read: int | None) -> Self:
        """With this review deciding it, or with none."""
        own = self.model_verdict or self.verdict
        decision = {
            "verdict": review.label if review else own,
            "basis": "review" if review else "model",
            "model_verdict": own if review else None,
        }
        return self.model_copy(update=decision | {"review": review, "reviews_read": reviews_read})


@dataclass(frozen=True, slots=True)
class DeadLetter:
    """The outcome of an event that is not a post, or that cannot be scored."""

    reason: Reason
    detail: str


Outcome = Verdict | DeadLetter


class BadEvent(Exception):
    def __init__(self, letter: DeadLetter) -> None:
        super().__init__(letter.detail)
        self.letter = letter


def not_a_post(why: str) -> BadEvent:
    return BadEvent(DeadLetter("not_a_post", why))


def parse_json(value: bytes) -> Any:
    """Takes what `parse_post` takes, and raises BadEvent for the rest."""
    try:
        return msgspec.json.decode(value)
    except ValueError, RecursionError:
        pass  # It is faster than pydantic, but refuses NaN and half of a surrogate pair.
    try:
        return ANY_JSON.validate_json(_without_lone_surrogates(value))
    except ValidationError as error:
        raise (_too_large() if len(value) > MAX_EVENT_BYTES else _bad(error)) from error


def parse_post(value: bytes | None, key: bytes | None = None) -> Post:
    """Raises BadEvent, and nothing else, whatever the bytes."""
    if max(len(value or b""), len(key or b"")) > MAX_EVENT_BYTES:
        raise _too_large()
    try:
        if value is None:
            return Post.model_validate({"id": key, "deleted": True})
        return Post.model_validate_json(value)
    except ValidationError as error:
        if value and (mended := _without_lone_surrogates(value)) != value:
            return parse_post(mended)
        raise _bad(error) from error


def _without_lone_surrogates(json: bytes) -> bytes:
    """JavaScript leaves these where it cuts a text in the middle of an emoji. Browsers show U+FFFD."""
    return SURROGATE.sub(lambda found: rb"\ufffd" if found[1] else found[0], json)


def parse_verdict(value: bytes | None) -> Verdict:
    try:
        return Verdict.model_validate_json(value or b"")
    except ValidationError as error:
        raise _bad(error) from error


def _too_large() -> BadEvent:
    return BadEvent(DeadLetter("too_large", f"an event may have at most {MAX_EVENT_BYTES:,} bytes"))


def _bad(error: ValidationError) -> BadEvent:
    first = error.errors()[0]
    if "recursion limit" in first["msg"]:
        return BadEvent(DeadLetter("too_large", f"JSON may nest at most {MAX_NESTING} deep"))
    reasons: dict[str, Reason] = {
        "json_invalid": "not_json",
        "string_too_long": "too_large",
        "too_long": "too_large",
    }
    return BadEvent(DeadLetter(reasons.get(first["type"], "not_a_post"), describe(error)))
