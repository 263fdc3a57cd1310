"""`hoaxwatch run`: check what can be checked, prepare Kafka, start Ray, and supervise until told to stop."""

from collections.abc import Callable
from contextlib import closing

import structlog

from model.hub import Pretrained
from topology.cluster.start import ray_session
from topology.logs import resolved
from topology.monitoring.server import monitored
from topology.monitoring.service import Vitals
from topology.service.changes import Changes, located
from topology.settings import Settings
from topology.signals import ignore_signals
from workers.images.archive import Archive
from workers.metrics import OF_THE_SERVICE
from workers.reviews.topic import prepare_topic
from workers.streams.admin import Admin

log = structlog.get_logger()

ORPHANS_S = 75
"""Detectors go on working for a minute after Ray's head is lost."""


def run_service(given: Settings, read_settings: Callable[[], Settings]) -> None:
    """Ends with `Stopped` after a signal, or with HoaxwatchError."""
    vitals = Vitals()
    with monitored(given.monitoring, OF_THE_SERVICE, vitals):
        settings = _for_actors(given)
        with closing(Admin(settings.kafka, settings.topics)) as admin:
            admin.create_missing(*settings.topics_in_use)
            if settings.reviews.enabled:
                prepare_topic(settings.kafka, settings.topics)
            admin.claim_group(ORPHANS_S if settings.ray.own_node else 0)
            with ray_session(settings.ray):
                from topology.service.supervisor import Supervisor

                supervisor = Supervisor(settings, admin, Changes(given, read_settings), vitals)
                try:
                    supervisor.supervise()
                finally:
                    ignore_signals()
                    supervisor.stop()


def _for_actors(settings: Settings) -> Settings:
    """They have another current folder, and no terminal."""
    settings = settings.model_copy(update={"model": located(settings.model), "log": resolved(settings.log)})
    if name := settings.topics.shadow:
        return _as_shadow(settings, name)
    if encoder := settings.reviews.claim_encoder:
        settings = settings.with_changes(reviews={"claim_encoder": Pretrained.named(encoder).name})
    if settings.images.archive:
        archive = Archive(settings.images.archive)
        archive.check()
        return settings.with_changes(images={"archive": archive.locator})
    return settings


def _as_shadow(settings: Settings, name: str) -> Settings:
    group, topic = (f"{live}.shadow-{name}" for live in (settings.kafka.group, settings.topics.verdicts))
    log.info("shadowing the live stream", group=group, topic=topic)
    return settings.with_changes(
        kafka={"group": group},
        topics={"verdicts": topic},
        images={"archive": None},
        reviews={"enabled": False},
    )
