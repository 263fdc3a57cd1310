"""The flags of `demo` and `feed`."""

from typing import Annotated, Any, Literal

from typer import Argument, BadParameter, Option

from topology.cli.options import (
    FILES,
    Config,
    Format,
    Model,
    NoCache,
    Rate,
    Runtime,
    model_flags,
    settings_of,
)

BLUESKY = "bluesky"

Url = Annotated[str | None, Option("--url", metavar="URL", help="Bluesky: the Jetstream, v1 or v2.")]
Languages = Annotated[
    list[str] | None, Option("--lang", metavar="TAG", help="Bluesky: only this language. Repeatable.")
]
Keywords = Annotated[
    list[str] | None,
    Option("--keyword", metavar="TEXT", help="Bluesky: only posts with this text. Repeatable."),
]
HasImage = Annotated[
    bool | None, Option("--has-image/--text-too", help="Bluesky: only posts with an image, or all.")
]
Sample = Annotated[float | None, Option(metavar="SHARE", help="Bluesky: only this share, such as 0.1.")]


def demo(
    posts: Annotated[str | None, Option(metavar="FILE", help="Posts to stream. [default: samples]")] = None,
    live: Annotated[Literal["bluesky"] | None, Option("--feed", help="Stream live posts instead.")] = None,
    once: Annotated[
        bool, Option("--once", help="Exit when every post is answered, or 100 of a live feed.")
    ] = False,
    rate: Rate = None,
    url: Url = None,
    languages: Languages = None,
    keywords: Keywords = None,
    has_image: HasImage = None,
    sample: Sample = None,
    model: Model = None,
    runtime: Runtime = None,
    no_cache: NoCache = False,
    config: Config = None,
) -> None:
    """Stream posts through a local Kafka, Ray and Redis to live verdicts."""
    if live and posts:
        raise BadParameter("give --posts or --feed, not both")
    bluesky = _bluesky_flags(url, languages, keywords, has_image, sample, in_use=bool(live))
    settings = settings_of(config, bluesky=bluesky, model=model_flags(model, runtime, no_cache))
    if live:
        from topology.demo.live import run_live_demo

        run_live_demo(settings, rate, once=once)
    else:
        from topology.demo.run import run_demo

        run_demo(settings, posts, rate, once=once)


def feed(
    posts: Annotated[
        list[str], Argument(metavar="FILE...|bluesky", help=f"{FILES} Or bluesky, for its live posts.")
    ],
    rate: Rate = None,
    dialect: Format = None,
    url: Url = None,
    languages: Languages = None,
    keywords: Keywords = None,
    has_image: HasImage = None,
    sample: Sample = None,
    config: Config = None,
) -> None:
    """Send files of posts, or the live posts of Bluesky, to the posts topic."""
    bluesky = _bluesky_flags(url, languages, keywords, has_image, sample, in_use=BLUESKY in posts)
    if BLUESKY not in posts:
        from topology.cli.files import feed_posts

        feed_posts(posts, settings_of(config, posts={"format": dialect}), rate)
    elif len(posts) > 1:
        raise BadParameter("bluesky goes alone. A file of that name is ./bluesky")
    elif rate is not None or dialect:
        raise BadParameter("--rate and --format are for files. To take fewer live posts, use --sample")
    else:
        from topology.cli.bluesky import bridge_bluesky

        bridge_bluesky(settings_of(config, bluesky=bluesky))


def _bluesky_flags(*values: object, in_use: bool) -> dict[str, Any]:
    if not in_use and any(value is not None for value in values):
        raise BadParameter("--url, --lang, --keyword, --has-image and --sample are for Bluesky's live posts")
    return dict(zip(("url", "languages", "keywords", "has_image", "sample"), values, strict=True))
