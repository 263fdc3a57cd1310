"""`hoaxwatch run`: check what can be checked, prepare Kafka, start Ray, and supervise until told to stop."""

from contextlib import closing

from model.bundle import Bundle
from topology.cluster.start import ray_session
from topology.logs import resolved
from topology.settings import Settings
from topology.signals import ignore_signals
from workers.streams.admin import Admin


def run_service(settings: Settings) -> None:
    """Ends with `Stopped` after a signal, or with HoaxwatchError."""
    bundle = Bundle.open(settings.model.bundle)
    # Actors have another current folder, and no terminal.
    settings = settings.with_changes(
        model={"bundle": bundle.locator}, log=resolved(settings.log).model_dump()
    )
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
