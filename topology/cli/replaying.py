"""The flags of `replay`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from topology.cli.options import (
    FILES,
    Config,
    Format,
    NoCache,
    Runtime,
    Since,
    Until,
    model_flags,
    settings_of,
)

Offsets = list[str] | None
OFFSET = "[PARTITION:]N"


def replay(
    out: Annotated[Path, Option(metavar="DIR", help="Where the verdicts and the report go.")],
    files: Annotated[list[str] | None, Argument(metavar="[FILE]...", help=FILES)] = None,
    topic: Annotated[str | None, Option(metavar="NAME", help="A Kafka topic, instead of files.")] = None,
    models: Annotated[
        list[str] | None,
        Option("--model", metavar="NAME|DIR", help="Repeat it to compare models. [default: fndb-siglip]"),
    ] = None,
    labels: Annotated[str | None, Option(metavar="FILE", help="A table of `id` and `label`.")] = None,
    since: Since = None,
    until: Until = None,
    from_offset: Annotated[
        Offsets, Option(metavar=OFFSET, help="From this offset, or line of a file.")
    ] = None,
    to_offset: Annotated[Offsets, Option(metavar=OFFSET, help="Up to this one, which is left out.")] = None,
    sample: Annotated[float, Option(metavar="SHARE", help="Only this share of the posts.")] = 1,
    seed: Annotated[int, Option(metavar="N", help="Decides the sample.")] = 0,
    pace: Annotated[
        float | None, Option(metavar="N", help="The original pace times N. [default: flat out]")
    ] = None,
    images: Annotated[
        list[str] | None,
        Option(metavar="DIR|URL", help="An archive or a folder of images to read. Repeatable."),
    ] = None,
    archive: Annotated[
        str | None, Option(metavar="DIR|URL", help="An archive to read, and to add downloaded images to.")
    ] = None,
    offline: Annotated[bool, Option("--offline", help="Download no image from its URL.")] = False,
    review_budget: Annotated[
        float | None,
        Option(metavar="SHARE", help="Simulate a reviewer who answers for this share of the posts."),
    ] = None,
    fail_under: Annotated[
        list[str] | None,
        Option(
            metavar="[METRIC=]N", help="Exit with status 3 if accuracy, or the metric, is lower. Repeatable."
        ),
    ] = None,
    runtime: Runtime = None,
    no_cache: NoCache = False,
    dialect: Format = None,
    config: Config = None,
) -> None:
    """Send history through the detectors, and write a report. Repeat the command to resume it."""
    settings = settings_of(
        config,
        posts={"format": dialect},
        model=model_flags(None, runtime, no_cache),
        images={"archive": archive},
    )
    from topology.cli.again import period_of
    from topology.cli.replay import offsets_of, replay_and_report
    from topology.replay.request import Request, Selection

    offsets = offsets_of("--from-offset", from_offset or ()), offsets_of("--to-offset", to_offset or ())
    request = Request(
        files=files or [],
        topic=topic,
        models=models or [settings.model.bundle],
        selection=Selection(period_of(since, until), *offsets, sample, seed),
        times_as_typed=(since, until),
        pace=pace,
        images=images or [],
        keeps_downloads=archive is not None,
        offline=offline,
        review_budget=review_budget,
    )
    replay_and_report(request, labels, fail_under or (), settings, out)
