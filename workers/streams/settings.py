"""The `kafka` and `topics` sections of the settings."""

from typing import Annotated, Any, Literal, Self

from pydantic import Field, ValidatorFunctionWrapHandler, field_validator, model_validator

from model.schema import Section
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

    @field_validator("bootstrap_servers")
    @classmethod
    def _hosts_and_ports(cls, servers: str) -> str:
        addresses = [server.strip().rpartition(":") for server in servers.split(",")]
        if not all(host and "/" not in host and port.isdecimal() for host, _, port in addresses):
            raise ValueError("must be `host:port`, or several of them separated by commas")
        return ",".join(map("".join, addresses))

    @field_validator("start", mode="wrap")
    @classmethod
    def _one_message(cls, value: object, validate: ValidatorFunctionWrapHandler) -> object:
        try:
            return validate(value)
        except ValueError:
            raise ValueError("must be `earliest`, `latest` or a time such as 2027-01-02T15:00:00Z") from None

    def client(self) -> dict[str, Any]:
        """What every kafka-python client is made with."""
        return {
            "bootstrap_servers": self.bootstrap_servers.split(","),
            "bootstrap_timeout_ms": int(self.connect_timeout_s * 1000),
            "client_id": "hoaxwatch",
            "reconnect_backoff_max_ms": 2000,
        }

    def transactional_id(self, slot: int) -> str:
        return f"{self.group}.detector-{slot}"


class TopicSettings(Section):
    posts: TopicName = POSTS
    """The input. Under any other name it is yours, and must exist already."""
    verdicts: TopicName = "hoaxwatch.verdicts"
    """Verdicts and withdrawals, keyed by post id."""
    dead_letters: TopicName = "hoaxwatch.dead-letters"
    """Events that are not posts."""
    rescores: TopicName = "hoaxwatch.rescores"
    """Verdicts to be scored again."""
    partitions: int = Field(12, ge=1)
    """Partitions of a topic that hoaxwatch creates. No more detectors than this can share the posts."""
    replication: int | None = Field(None, ge=1)
    """Replicas of a topic that hoaxwatch creates. Unset: 3, or as many as there are brokers."""
    retention_days: float = Field(7, gt=0)
    """How long a topic that hoaxwatch creates keeps its records."""

    @property
    def names(self) -> tuple[str, ...]:
        return self.posts, self.verdicts, self.dead_letters, self.rescores

    @model_validator(mode="after")
    def _distinct(self) -> Self:
        if len(set(self.names)) < len(self.names):
            raise ValueError("each topic needs a name of its own")
        return self
