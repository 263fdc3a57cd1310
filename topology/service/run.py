"""`hoaxwatch run`: check what can be checked, prepare Kafka, start Ray, and supervise until told to stop."""

from contextlib import closing

import structlog

from model.bundle import Bundle
from topology.cluster.start import ray_session
from topology.logs import resolved
from topology.settings import Settings
from topology.signals import ignore_signals
from workers.images.archive import Archive
from workers.streams.admin import Admin

log = structlog.get_logger()


def run_service(settings: Settings) -> None:
    """Ends with `Stopped` after a signal, or with HoaxwatchError."""
    bundle = Bundle.open(settings.model.bundle)
    # Actors have another current folder, and no terminal.
    settings = settings.with_changes(
        model={"bundle": bundle.locator}, log=resolved(settings.log).model_dump()
    )
    if name := settings.topics.shadow:
        settings = _as_shadow(settings, name)
    elif settings.images.archive:
        archive = Archive(settings.images.archive)
        archive.check()
        settings = settings.with_changes(images={"archive": archive.locator})
    with closing(Admin(settings.kafka, settings.topics)) as admin:
        admin.create_missing(*settings.topics.names)
        admin.claim_group()
        with ray_session(settings.ray):
            from topology.service.supervisor import Supervisor

            supervisor = Supervisor(settings, admin)
            try:
                supervisor.supervise()
            finally:
                ignore_signals()
                supervisor.stop()


def _as_shadow(settings: Settings, name: str) -> Settings:
    group, topic = (f"{live}.shadow-{name}" for live in (settings.kafka.group, settings.topics.verdicts))
    log.info("shadowing the live stream", group=group, topic=topic)
    return settings.with_changes(kafka={"group": group}, topics={"verdicts": topic}, images={"archive": None})
