"""The flags that several commands share, and how they become settings."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

from typer import Argument, Option

if TYPE_CHECKING:
    from topology.settings import Settings

FILES = "Files, globs or URLs of posts, or - for standard input."
Posts = Annotated[list[str], Argument(metavar="FILE...", help=FILES)]
Labelled = Annotated[list[str] | None, Argument(metavar="[FILE]...", help=FILES)]
Reviews = Annotated[bool, Option("--reviews", help="Learn from the standing reviews, with or without files.")]
Format = Annotated[
    str | None,
    Option(
        "--format", metavar="NAME", help="hoaxwatch, bluesky, mastodon or x. [default: by each event's shape]"
    ),
]
Config = Annotated[Path | None, Option(metavar="FILE", help="A YAML file of settings.")]
Model = Annotated[
    str | None, Option(metavar="NAME|DIR", help="A shipped model or a bundle. [default: fndb-siglip]")
]
Runtime = Annotated[Literal["auto", "reference"] | None, Option(help="Compiled (auto), or eager fp32.")]
NoCache = Annotated[bool, Option("--no-cache", help="Encode every image and text, however often it repeats.")]
Rate = Annotated[float | None, Option(min=0, metavar="N", help="Send at most N posts a second.")]
Since = Annotated[
    str | None, Option(metavar="TIME", help="From this ISO 8601 time, or age such as 90m or 2d.")
]
Until = Annotated[str | None, Option(metavar="TIME", help="Up to this time or age.")]
Reasons = Annotated[
    list[str] | None,
    Option(
        "--reason", metavar="NAME", help="not_json, not_a_post, too_large, failed or crashed. Repeatable."
    ),
]
NewBundle = Annotated[Path, Option("--out", metavar="DIR", help="The new bundle's folder, which names it.")]
ImageArchive = Annotated[
    Path | None, Option(metavar="DIR", help="Where downloaded images are kept. [default: in the cache]")
]
Json = Annotated[bool, Option("--json", help="Print JSON.")]


def settings_of(config: Path | None, **flags: dict[str, Any]) -> Settings:
    from topology.logs import configure_logs
    from topology.settings import load_settings

    settings = load_settings(config, **flags)
    configure_logs(settings.log)
    return settings


def model_flags(model: str | None, runtime: str | None, no_cache: bool) -> dict[str, Any]:
    return {"bundle": model, "runtime": runtime, "cache_mb": 0 if no_cache else None}
