"""The flags of `review`, `console` and `explain`."""

from contextlib import suppress
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from topology.cli.options import Config, Format, Json, Model, Posts, settings_of

review = typer.Typer(help="Label a post or a picture, so that its reposts follow.", no_args_is_help=True)

Scope = Annotated[
    str | None,
    Option(
        metavar="claim|picture", help="The picture with this claim, or with any caption. [default: claim]"
    ),
]
Reviewer = Annotated[str | None, Option(metavar="NAME", help="[default: your login]")]
Note = Annotated[str | None, Option(metavar="TEXT", help="Why.")]
Link = Annotated[str | None, Option(metavar="URL", help="A fact check.")]


@review.command()
def add(
    label: Annotated[str, Argument(metavar="fake|real")],
    post: Annotated[str | None, Option(metavar="ID", help="A post that has a verdict in Redis.")] = None,
    picture: Annotated[int | None, Option(metavar="N", help="Only this of its pictures, from 1.")] = None,
    images: Annotated[
        list[str] | None, Option("--image", metavar="FILE|URL", help="Instead of a post. Repeatable.")
    ] = None,
    text: Annotated[str | None, Option("--text", metavar="TEXT", help="The claim that goes with it.")] = None,
    scope: Scope = None,
    reviewer: Reviewer = None,
    note: Note = None,
    link: Link = None,
    config: Config = None,
) -> None:
    """Review a post, or an image with a claim. Prints the review's id."""
    settings = settings_of(config)
    from topology.cli.review import add_review

    opinion = {"label": label, "scope": scope, "reviewer": reviewer, "note": note, "link": link}
    add_review(opinion, post, picture, images or [], text or "", settings)


@review.command("import")
def import_file(
    posts: Posts,
    label: Annotated[str | None, Option(metavar="fake|real", help="For rows that have none.")] = None,
    scope: Scope = None,
    reviewer: Reviewer = None,
    note: Note = None,
    link: Link = None,
    dialect: Format = None,
    config: Config = None,
) -> None:
    """Review each row of a file of known hoaxes. A row's own columns win over the flags."""
    settings = settings_of(config, posts={"format": dialect})
    from topology.cli.review import import_reviews

    import_reviews(
        posts, {"label": label, "scope": scope, "reviewer": reviewer, "note": note, "link": link}, settings
    )


@review.command("list")
def list_all(as_json: Json = False, config: Config = None) -> None:
    """Show the standing reviews, the latest first."""
    settings = settings_of(config)
    from topology.cli.review import list_reviews

    list_reviews(settings, as_json=as_json)


@review.command()
def withdraw(ids: Annotated[list[str], Argument(metavar="ID...")], config: Config = None) -> None:
    """Take reviews back. The recent posts that they decided go back to the model."""
    settings = settings_of(config)
    from topology.cli.review import withdraw_reviews

    withdraw_reviews(ids, settings)


@review.command()
def export(
    out: Annotated[Path, Option(metavar="DIR", help="Where posts.jsonl and the images go.")],
    config: Config = None,
) -> None:
    """Write the reviews as labelled posts."""
    settings = settings_of(config)
    from topology.cli.review import export_reviews

    print(export_reviews(out, settings))


def console(
    host: Annotated[str | None, Option(metavar="ADDRESS", help="[default: 127.0.0.1]")] = None,
    port: Annotated[int | None, Option(metavar="N", help="0 picks a free port. [default: 8470]")] = None,
    model: Model = None,
    config: Config = None,
) -> None:
    """Serve the web console and the HTTP API for reviews, until Ctrl-C."""
    settings = settings_of(config, console={"host": host, "port": port}, model={"bundle": model})
    from topology.console import run_console

    with suppress(KeyboardInterrupt):
        run_console(settings)


def explain(
    post: Annotated[
        str, Argument(metavar="ID", help="A post that has a verdict in Redis, or is in --posts.")
    ],
    out: Annotated[Path, Option(metavar="FILE", help="A page, or the figures alone if it ends in .json.")],
    posts: Annotated[
        list[str] | None, Option(metavar="FILE", help="Take the post from here, with no servers. Repeatable.")
    ] = None,
    model: Model = None,
    dialect: Format = None,
    config: Config = None,
) -> None:
    """Write down why the model scored a post as it did."""
    settings = settings_of(config, model={"bundle": model}, posts={"format": dialect})
    from topology.cli.explain import explain_post

    explain_post(post, posts or [], out, settings)
