"""`feed bluesky`: the bridge, until it is stopped."""

from contextlib import suppress

from topology.monitoring.server import monitored
from topology.settings import Settings
from workers.feeds.bridge import Bridge
from workers.feeds.outlet import Outlet
from workers.metrics import OF_THE_BRIDGE


def bridge_bluesky(settings: Settings) -> None:
    bridge = Bridge(settings.bluesky, Outlet(settings.kafka, settings.topics))
    with (
        suppress(KeyboardInterrupt),
        monitored(settings.monitoring, OF_THE_BRIDGE, bridge),
        bridge.running() as ended,
    ):
        ended.result()
