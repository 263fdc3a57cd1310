"""All the settings, from flags, then the environment, then one YAML file."""

import json
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Literal, Self

import yaml
from pydantic import Field, SecretStr, ValidationError, model_validator
from pydantic_settings import BaseSettings, EnvSettingsSource, SettingsConfigDict, SettingsError

from model.errors import HoaxwatchError, describe
from model.runtimes.choose import ModelSettings
from model.schema import Section
from workers.console.settings import ConsoleSettings
from workers.detector.settings import BatchSettings
from workers.feeds.settings import BlueskySettings
from workers.images.settings import ImageSettings
from workers.posts.settings import PostSettings
from workers.reviews.settings import ReviewSettings
from workers.streams.settings import KafkaSettings, TopicSettings
from workers.view.settings import RedisSettings

PREFIX = "HOAXWATCH_"


class DetectorSettings(Section):
    min: int = Field(1, ge=0)
    """The fewest detectors. With 0, a quiet feed has none. Without GPUs, they share each machine's cores."""
    max: int | None = Field(None, ge=1)
    """The most detectors: set it to [scale](scaling.md). Unset, each GPU gets one, or else each machine."""
    cpus: float | None = Field(None, gt=0)
    """Cores for each detector, on a cluster that grows. Unset, they and the device follow the machines."""
    gpus: float = Field(1, ge=0, le=1)
    """The share of a GPU for each detector. 0.5 puts two on each; 0 keeps them on the CPU."""
    grace_s: float = Field(20, gt=0)
    """A detector's time to finish the work in hand when it stops. What is left goes to the next."""
    hang_s: float = Field(60, ge=1)
    """An actor is replaced when one batch or one image takes this long, or when it is silent for so long."""

    @model_validator(mode="after")
    def _ordered(self) -> Self:
        if self.max is not None and self.max < self.min:
            raise ValueError("max must not be below min")
        return self


class ScalingSettings(Section):
    latency_s: float = Field(30, gt=0)
    """The goal: how long a post may wait in the topic."""
    start_s: float = Field(30, gt=0)
    """How long a new detector takes to be at work. On a new GPU pod that is minutes."""
    down_after_s: float = Field(300, ge=0)
    """A detector goes when it has not been needed for so long."""


class MonitoringSettings(Section):
    port: int | None = Field(None, ge=1, le=65535)
    """Where `run` and `feed bluesky` serve [metrics and probes](monitoring.md). Unset, nothing listens."""
    host: str = "127.0.0.1"
    """The address to listen on. There is no login."""


class RaySettings(Section):
    address: str | None = Field(None, pattern=r"^(auto|[\w.:\[\]-]+:\d{1,5})$")
    """A cluster to join, as `host:port` or `auto`. Unset, a private Ray starts on loopback."""
    own_node: bool = False
    """For a machine that is not of that cluster: wait for its head, and add a node that takes no detector."""
    logical_gpus: int | None = Field(None, ge=0)
    """The GPUs that the private Ray hands out, whether they exist or not. Unset, those that do."""

    @model_validator(mode="after")
    def _has_a_head(self) -> Self:
        if self.own_node and self.address in (None, "auto"):
            raise ValueError("own_node needs an address, as host:port")
        return self


class LogSettings(Section):
    level: Literal["debug", "info", "warning", "error"] = "info"
    """The least that is logged."""
    format: Literal["auto", "json", "console"] = "auto"
    """`auto` is readable on a terminal, and JSON elsewhere."""


class Settings(BaseSettings):
    model_config = SettingsConfigDict(env_prefix=PREFIX, env_nested_delimiter="__", frozen=True)

    kafka: KafkaSettings = KafkaSettings()
    topics: TopicSettings = TopicSettings()
    redis: RedisSettings = RedisSettings()
    posts: PostSettings = PostSettings()
    bluesky: BlueskySettings = BlueskySettings()
    model: ModelSettings = ModelSettings()
    images: ImageSettings = ImageSettings()
    reviews: ReviewSettings = ReviewSettings()
    console: ConsoleSettings = ConsoleSettings()
    batching: BatchSettings = BatchSettings()
    detectors: DetectorSettings = DetectorSettings()
    scaling: ScalingSettings = ScalingSettings()
    monitoring: MonitoringSettings = MonitoringSettings()
    ray: RaySettings = RaySettings()
    log: LogSettings = LogSettings()

    @property
    def topics_in_use(self) -> list[str]:
        return [each for each in self.topics.names if self.reviews.enabled or each != self.topics.reviews]

    def with_changes(self, **sections: Mapping[str, Any]) -> Settings:
        return _validated(self.model_dump(), sections)

    def as_environment(self) -> dict[str, str]:
        """Our environment, for a child process that is to have just these settings, secrets included."""

        def plain(value: object) -> str:
            return value.get_secret_value() if isinstance(value, SecretStr) else str(value)

        others = {name: value for name, value in os.environ.items() if not name.upper().startswith(PREFIX)}
        sections = self.model_dump().items()
        return others | {PREFIX + name.upper(): json.dumps(each, default=plain) for name, each in sections}


SECTIONS = ", ".join(Settings.model_fields)


def load_settings(file: Path | None = None, **flags: Mapping[str, Any]) -> Settings:
    """`flags` are by section. A flag of None was not given."""
    given = {name: {k: v for k, v in section.items() if v is not None} for name, section in flags.items()}
    return _validated(_from_file(file) if file else {}, _from_environment(), given)


def _validated(*layers: Mapping[str, Any]) -> Settings:
    merged: dict[str, Any] = {}
    for layer in layers:
        for name, section in layer.items():
            both = isinstance(section, dict) and isinstance(merged.get(name), dict)
            merged[name] = merged[name] | section if both else section
    if unknown := merged.keys() - Settings.model_fields.keys():
        raise HoaxwatchError(f"bad setting {min(unknown)}: no such name. The sections are {SECTIONS}")
    try:
        return Settings(**merged)
    except ValidationError as error:
        raise HoaxwatchError(f"bad setting {describe(error)}") from None


def _from_environment() -> dict[str, Any]:
    # pydantic-settings passes over a variable whose section is misspelt.
    for variable in os.environ:
        section = variable.upper().removeprefix(PREFIX).partition("__")[0].lower()
        ours = variable.upper().startswith(PREFIX) and variable != f"{PREFIX}TEST_DATA"
        if ours and section not in Settings.model_fields:
            raise HoaxwatchError(
                f"bad setting {variable}: no such name. Variables are {PREFIX}<SECTION>__<NAME>, "
                f"and the sections are {SECTIONS}"
            )
    try:
        return EnvSettingsSource(Settings)()
    except SettingsError as error:
        raise HoaxwatchError(
            f"bad setting in the environment, where a list or section is JSON: {error}"
        ) from None


def _from_file(file: Path) -> dict[str, Any]:
    try:
        content = yaml.safe_load(file.read_bytes()) or {}
    except OSError as error:
        raise HoaxwatchError(f"cannot read the settings file {file}: {error.strerror}") from error
    except (yaml.YAMLError, ValueError) as error:
        # Not the parser's own message, which quotes the line and so perhaps a password.
        mark = getattr(error, "problem_mark", None)
        raise HoaxwatchError(
            f"{file} is not valid YAML" + (f" at line {mark.line + 1}" if mark else "")
        ) from None
    if not isinstance(content, dict):
        raise HoaxwatchError(f"{file} must hold sections, such as `kafka:`")
    return {str(name): {} if section is None else section for name, section in content.items()}
