"""Notices that the settings have changed, as a mounted ConfigMap does under a running pod."""

import queue
import threading
from collections.abc import Callable
from typing import Any, NamedTuple

import structlog

from model.bundle import Bundle
from model.errors import HoaxwatchError
from model.runtimes.choose import ModelSettings
from topology.settings import Settings

log = structlog.get_logger()

LOOK_EVERY_S = 2


class NewModel(NamedTuple):
    model: ModelSettings
    problem: str | None


def located(model: ModelSettings) -> ModelSettings:
    """Actors have another current folder. Raises HoaxwatchError."""
    return model.model_copy(update={"bundle": Bundle.open(model.bundle).locator})


def needing_a_restart(settings: Settings) -> dict[str, Any]:
    return settings.model_dump(exclude={"model", "scaling"})


class Changes:
    """`latest` and `models` are for other threads."""

    def __init__(self, settings: Settings, read: Callable[[], Settings]) -> None:
        self.latest = settings
        self.models = queue.SimpleQueue[NewModel]()
        self._read, self._complaint = read, ""

    def watch(self, stopped: threading.Event) -> None:
        seen = self.latest
        while not stopped.wait(LOOK_EVERY_S):
            try:
                before, seen = seen, self._read()
            except HoaxwatchError as error:
                if self._complaint != (complaint := str(error)):
                    log.error("cannot read the settings again; keeping the old ones", problem=complaint)
                self._complaint = complaint
                continue
            self._complaint = ""
            if before == seen != self.latest:  # Seen twice, so not caught half written.
                self._take(seen)

    def _take(self, new: Settings) -> None:
        old, self.latest = self.latest, new
        was, now = needing_a_restart(old), needing_a_restart(new)
        if sections := [name for name in now if now[name] != was[name]]:
            log.warning("these settings take effect at the next start", sections=sections)
        if new.model != old.model:
            try:
                self.models.put(NewModel(located(new.model), None))
            except HoaxwatchError as error:
                self.models.put(NewModel(new.model, str(error)))
