"""The demo on the live posts of Bluesky."""

import asyncio
import statistics
from collections import Counter, deque
from contextlib import ExitStack, suppress

import typer

from model.errors import HoaxwatchError
from topology.demo.gate import Gate
from topology.demo.steps import (
    Watched,
    console,
    prepare_model,
    prepare_reviews,
    start_console,
    start_servers,
    step,
    watched_service,
)
from topology.demo.tally import guess_for, table
from topology.local.programs import Unavailable
from topology.settings import Settings
from workers.feeds.bridge import Bridge
from workers.feeds.jetstream import try_once
from workers.feeds.outlet import Outlet
from workers.feeds.settings import BlueskySettings

ONCE_POSTS, ONCE_S = 100, 30

CAUTION = (
    "These are real people's posts, and the model checks no facts: it sees only how a post looks and sounds. "
    "Few posts on a live feed are fake, so expect most of its `fake?` guesses to be wrong."
)


def run_live_demo(settings: Settings, rate: float | None, *, once: bool) -> None:
    if settings.bluesky.has_image is None:  # To a post without one, the shipped models say `uncertain`.
        settings = settings.with_changes(bluesky={"has_image": True})
    with step("Trying Bluesky's Jetstream"):
        asyncio.run(try_once(settings.bluesky))
    prepare_model(settings)
    with ExitStack() as running:
        try:
            servers = start_servers(running)
        except Unavailable as error:
            raise HoaxwatchError(
                f"{error}\nA live feed needs it. Without --feed, the demo does not."
            ) from error
        prepare_reviews(settings)
        watched = running.enter_context(watched_service(settings, servers))
        if not once:
            start_console(running, watched.service.settings)
        console.print(f"\nShowing {_described(settings.bluesky)}, and skipping any that would have to queue.")
        console.print(f"{CAUTION}\n", style="yellow")
        _show(watched, Gate(rate, ONCE_POSTS, ONCE_S) if once else Gate(rate))


def _described(bluesky: BlueskySettings) -> str:
    parts = [
        bluesky.sample < 1 and f"{bluesky.sample * 100:g}% of",
        "Bluesky's new posts",
        bluesky.has_image and "with an image",
        bluesky.languages and f"in {' or '.join(bluesky.languages)}",
        bluesky.keywords and f"that say {' or '.join(map(repr, bluesky.keywords))}",
    ]
    return " ".join(str(part) for part in parts if part)


def _show(watched: Watched, gate: Gate) -> None:
    settings, kinds, latencies = watched.service.settings, Counter[str](), deque[float](maxlen=1000)
    bridge = Bridge(settings.bluesky, Outlet(settings.kafka, settings.topics), gate.admits)
    with suppress(KeyboardInterrupt), bridge.running() as ended:
        while not gate.finished:
            if ended.done():
                ended.result()
            for verdict in watched.new_verdicts():
                typer.echo(guess_for(verdict))
                kinds[verdict.verdict] += 1
                kinds["with their image"] += "image" in verdict.modalities
                if (seconds := gate.answered(verdict.post_id)) is not None:
                    latencies.append(seconds)
    rows = {
        "posts": f"{gate.admitted:,} taken, {gate.skipped:,} skipped to stay live, "
        f"of {bridge.counts.events:,} events",
        "guesses": f"{kinds['fake']:,} fake?, {kinds['real']:,} real?, {kinds['uncertain']:,} uncertain",
        "images": f"used for {kinds['with their image']:,}",
        "runtime": watched.runtime,
        "latency": f"p50 {statistics.median(latencies):.2f} s from the feed" if latencies else "unknown",
    }
    typer.echo(table(rows))
