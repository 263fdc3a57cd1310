"""`feed bluesky`: the bridge, until it is stopped."""

from contextlib import suppress

from topology.settings import Settings
from workers.feeds.bridge import Bridge
from workers.feeds.outlet import Outlet


def bridge_bluesky(settings: Settings) -> None:
    bridge = Bridge(settings.bluesky, Outlet(settings.kafka, settings.topics))
    with suppress(KeyboardInterrupt), bridge.running() as ended:
        ended.result()
