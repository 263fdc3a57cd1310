"""The `kafka` and `topics` sections of the settings."""

from typing import Annotated, Literal, Self

from pydantic import Field, SecretStr, ValidatorFunctionWrapHandler, field_validator, model_validator

from model.schema import File, Section
from workers.events import Time

POSTS = "hoaxwatch.posts"

TopicName = Annotated[str, Field(pattern=r"^[A-Za-z0-9._-]{1,249}$")]


class KafkaSettings(Section):
    bootstrap_servers: str = "127.0.0.1:9092"
    """Brokers as `host:port`, separated by commas."""
    group: str = Field("hoaxwatch", min_length=1)
    """The detectors' consumer group. Their transactional ids are `<group>.detector-<slot>`."""
    start: Literal["earliest", "latest"] | Time = "earliest"
    """Where a new group starts: `earliest`, `latest` or an ISO 8601 time. A known group resumes."""
    connect_timeout_s: float = Field(10, gt=0)
    """How long to try the brokers at the start."""
    security_protocol: Literal["PLAINTEXT", "SSL", "SASL_PLAINTEXT", "SASL_SSL"] = "PLAINTEXT"
    """`PLAINTEXT`, `SSL`, `SASL_PLAINTEXT` or `SASL_SSL`, as the brokers' listener has it."""
    sasl_mechanism: Literal["PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512"] = "PLAIN"
    """`PLAIN`, `SCRAM-SHA-256` or `SCRAM-SHA-512`."""
    username: str | None = None
    """For SASL."""
    password: SecretStr | None = None
    """For SASL."""
    ca_file: File | None = None
    """The authorities that the brokers' certificates must come from, as PEM. Unset, the system's."""
    cert_file: File | None = None
    """Our own certificate for mutual TLS, as PEM."""
    key_file: File | None = None
    """Its private key, unless that is in `cert_file`."""
    key_password: SecretStr | None = None
    """If that key is encrypted."""

    @field_validator("security_protocol", "sasl_mechanism", mode="before")
    @classmethod
    def _in_any_case(cls, name: object) -> object:
        return name.upper() if isinstance(name, str) else name

    @model_validator(mode="after")
    def _security_is_whole(self) -> Self:
        # Passing over a certificate in silence would send in plain text what was meant to be encrypted.
        if (self.ca_file or self.cert_file) and not self.uses_tls:
            raise ValueError("ca_file and cert_file need the security_protocol SSL or SASL_SSL")
        if self.key_file and not self.cert_file:
            raise ValueError("key_file needs cert_file")
        if {bool(self.username), bool(self.password)} != {self.security_protocol.startswith("SASL")}:
            raise ValueError(
                "username, password and the security_protocol SASL_SSL or SASL_PLAINTEXT go together"
            )
        return self

    @field_validator("bootstrap_servers")
    @classmethod
    def _hosts_and_ports(cls, servers: str) -> str:
        addresses = [server.strip().rpartition(":") for server in servers.split(",")]
        if not all(host and not set(host) & set("/@") and port.isdecimal() for host, _, port in addresses):
            raise ValueError("must be `host:port`, or several of them separated by commas")
        return ",".join(map("".join, addresses))

    @field_validator("start", mode="wrap")
    @classmethod
    def _one_message(cls, value: object, validate: ValidatorFunctionWrapHandler) -> object:
        try:
            return validate(value)
        except ValueError:
            raise ValueError("must be `earliest`, `latest` or a time such as 2027-01-02T15:00:00Z") from None

    @property
    def uses_tls(self) -> bool:
        return self.security_protocol.endswith("SSL")

    def transactional_id(self, slot: int) -> str:
        return f"{self.group}.detector-{slot}"


class TopicSettings(Section):
    posts: TopicName = POSTS
    """The input. Under any other name it is yours, and must exist already."""
    verdicts: TopicName = "hoaxwatch.verdicts"
    """Verdicts and withdrawals, keyed by post id."""
    dead_letters: TopicName = "hoaxwatch.dead-letters"
    """Events that are not posts, or that cannot be scored."""
    rescores: TopicName = "hoaxwatch.rescores"
    """Verdicts and dead letters to be scored again."""
    reviews: TopicName = "hoaxwatch.reviews"
    """[Reviews](reviews.md), kept for ever: it is compacted, and has one partition."""
    shadow: TopicName | None = None
    """Makes `run` a [shadow](running.md#shadowing-the-live-stream) of this name beside the live service."""
    partitions: int = Field(12, ge=1)
    """Partitions of a topic that hoaxwatch creates. No more detectors than this can share the posts."""
    replication: int | None = Field(None, ge=1)
    """Replicas of a topic that hoaxwatch creates. Unset: 3, or as many as there are brokers."""
    retention_days: float = Field(7, gt=0)
    """How long a topic that hoaxwatch creates keeps its records."""

    @property
    def inputs(self) -> tuple[str, ...]:
        return (self.posts,) if self.shadow else (self.posts, self.rescores)

    @property
    def outputs(self) -> tuple[str, ...]:
        return (self.verdicts,) if self.shadow else (self.verdicts, self.dead_letters)

    @property
    def names(self) -> tuple[str, ...]:
        return self.inputs + self.outputs + (() if self.shadow else (self.reviews,))

    @model_validator(mode="after")
    def _distinct(self) -> Self:
        if len(set(self.names)) < len(self.names):
            raise ValueError("each topic needs a name of its own")
        return self
