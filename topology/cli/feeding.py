"""The flags of `demo` and `feed`."""

from typing import Annotated

from typer import Option

from topology.cli.options import (
    Config,
    Format,
    Model,
    NoCache,
    Posts,
    Rate,
    Runtime,
    model_flags,
    settings_of,
)


def demo(
    posts: Annotated[str | None, Option(metavar="FILE", help="Posts to stream. [default: samples]")] = None,
    once: Annotated[bool, Option("--once", help="Exit when every post is answered.")] = False,
    rate: Rate = None,
    model: Model = None,
    runtime: Runtime = None,
    no_cache: NoCache = False,
    config: Config = None,
) -> None:
    """Stream posts through a local Kafka, Ray and Redis to live verdicts."""
    from topology.demo.run import run_demo

    run_demo(settings_of(config, model=model_flags(model, runtime, no_cache)), posts, rate, once=once)


def feed(posts: Posts, rate: Rate = None, dialect: Format = None, config: Config = None) -> None:
    """Send a file of posts to the posts topic."""
    from topology.cli.files import feed_posts

    feed_posts(posts, settings_of(config, posts={"format": dialect}), rate)
