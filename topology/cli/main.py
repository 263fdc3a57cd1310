"""The commands and their flags."""

import resource
import sys
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Annotated, Any, Literal

import typer
from typer import Argument, Option

from topology.cli import feeding, replaying, reviewing
from topology.cli.options import (
    Config,
    Format,
    ImageArchive,
    Json,
    Labelled,
    Model,
    NewBundle,
    NoCache,
    Posts,
    Reasons,
    Reviews,
    Runtime,
    Since,
    Until,
    model_flags,
    settings_of,
)

app = typer.Typer(
    help="A streaming detector of fake news: posts in from Kafka, verdicts out to Kafka and Redis.",
    add_completion=False,
    no_args_is_help=True,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
)

app.command()(feeding.demo)
app.command()(feeding.feed)
app.command()(replaying.replay)
app.command()(reviewing.console)
app.add_typer(reviewing.review, name="review")
app.command()(reviewing.explain)


@app.command()
def local(
    folder: Annotated[Path, Option("--dir", metavar="DIR", help="Where the data is kept.")] = Path(
        ".hoaxwatch"
    ),
    kafka_port: Annotated[int, Option(min=0, max=65535, metavar="N", help="0 picks a free port.")] = 9092,
    redis_port: Annotated[int, Option(min=0, max=65535, metavar="N", help="0 picks a free port.")] = 6379,
) -> None:
    """Run real Kafka and Redis on loopback, until Ctrl-C."""
    import time

    from topology.local.servers import local_servers

    settings_of(None)
    with suppress(KeyboardInterrupt), local_servers(folder, kafka_port, redis_port) as servers:
        typer.echo(f"export HOAXWATCH_KAFKA__BOOTSTRAP_SERVERS={servers.bootstrap_servers}")
        typer.echo(f"export HOAXWATCH_REDIS__URL={servers.redis_url}")
        typer.echo(f"Kafka and Redis are ready, with their data in {folder}. Ctrl-C stops them.", err=True)
        while True:
            servers.check()
            time.sleep(1)


@app.command()
def run(
    config: Config = None,
    start: Annotated[
        str | None, Option(metavar="earliest|latest|TIME", help="Where a new group starts.")
    ] = None,
    model: Model = None,
    runtime: Runtime = None,
    no_cache: NoCache = False,
    dialect: Format = None,
    archive: Annotated[
        str | None, Option(metavar="DIR|URL", help="Keep every image here, for `replay` to read.")
    ] = None,
    shadow: Annotated[
        str | None,
        Option(metavar="NAME", help="Run beside the live service, and write only a topic of its own."),
    ] = None,
) -> None:
    """Run the service: the detectors and the indexer, on Ray."""
    from topology.service.run import run_service
    from topology.settings import load_settings

    flags: dict[str, Any] = {
        "kafka": {"start": start},
        "topics": {"shadow": shadow},
        "posts": {"format": dialect},
        "model": model_flags(model, runtime, no_cache),
        "images": {"archive": archive},
    }
    settings = settings_of(config, **flags)
    can_change = config and config.is_file()  # A pipe would be empty the second time.
    with suppress(KeyboardInterrupt):
        run_service(settings, partial(load_settings, config, **flags) if can_change else lambda: settings)


@app.command()
def check(
    posts: Annotated[
        list[str] | None, Argument(metavar="[FILE]...", help="Only show how these are read, with no servers.")
    ] = None,
    dialect: Format = None,
    config: Config = None,
) -> None:
    """Try the service's connections and permissions, and show ten posts as they are read. Writes nothing."""
    from topology.cli.check import check_settings

    check_settings(settings_of(config, posts={"format": dialect}), posts or ())


@app.command()
def score(
    posts: Posts,
    model: Model = None,
    runtime: Runtime = None,
    no_cache: NoCache = False,
    dialect: Format = None,
    config: Config = None,
) -> None:
    """Print the verdicts for files of posts as JSON Lines, with no servers."""
    from topology.cli.files import score_posts

    score_posts(
        posts, settings_of(config, posts={"format": dialect}, model=model_flags(model, runtime, no_cache))
    )


@app.command()
def status(as_json: Json = False, config: Config = None) -> None:
    """Show the running service: detectors, lag, throughput and the bottleneck."""
    from topology.cli.status import show_status

    show_status(settings_of(config), as_json=as_json)


letters = typer.Typer()
app.add_typer(letters, name="dead-letters")


@letters.callback(invoke_without_command=True)
def dead_letters(context: typer.Context) -> None:
    """List the events that got no verdict, or send them again."""
    if context.invoked_subcommand is None:
        list_dead_letters()


@letters.command("list")
def list_dead_letters(
    since: Since = None,
    until: Until = None,
    reasons: Reasons = None,
    retried_too: Annotated[bool, Option("--all", help="Also those that were sent again.")] = False,
    as_json: Json = False,
    config: Config = None,
) -> None:
    """Show each dead letter: where its event was, and why it failed."""
    from topology.cli.again import list_letters, period_of

    period = period_of(since, until)
    list_letters(settings_of(config), period, reasons or (), retried_too=retried_too, as_json=as_json)


@letters.command()
def retry(since: Since = None, until: Until = None, reasons: Reasons = None, config: Config = None) -> None:
    """Have the service try the waiting dead letters again."""
    from topology.cli.again import period_of, retry_letters

    retry_letters(settings_of(config), period_of(since, until), reasons or ())


@app.command()
def rescore(
    since: Since = None,
    until: Until = None,
    statuses: Annotated[
        list[str] | None,
        Option("--image-status", metavar="STATUS", help="Posts with an image of this status. Repeatable."),
    ] = None,
    everything: Annotated[bool, Option("--all", help="Every post, as after a change of model.")] = False,
    dry_run: Annotated[bool, Option("--dry-run", help="Only count them.")] = False,
    config: Config = None,
) -> None:
    """Have the service score again the posts that it scored without their image."""
    from topology.cli import again

    period = again.period_of(since, until)
    again.rescore(settings_of(config), period, statuses or (), everything=everything, dry_run=dry_run)


@app.command("import")
def import_posts(
    kind: Annotated[Literal["mediaeval", "weibo", "fakenewsnet"], Argument(help="Which data set.")],
    folder: Annotated[Path, Argument(metavar="DIR", help="The set, as its authors distribute it.")],
    out: Annotated[Path | None, Option(metavar="DIR", help="Where the posts go. [default: ./KIND]")] = None,
    remote_images: Annotated[
        bool, Option("--remote-images", help="For weibo, keep the URLs of images that have no file.")
    ] = False,
) -> None:
    """Turn a public data set into labelled posts."""
    settings_of(None)
    from topology.cli.datasets import import_dataset

    import_dataset(kind, folder, out or Path(kind), remote_images=remote_images)


@app.command()
def train(
    out: NewBundle,
    posts: Labelled = None,
    reviews: Reviews = False,
    model: Annotated[
        str,
        Option(
            metavar="PRESET[:VARIANT]",
            help="fndb-siglip, mfcan-compact, or the papers' own: mfcan, mfcan-weibo, fndb.",
        ),
    ] = "fndb-siglip",
    validation: Annotated[
        list[str] | None, Option(metavar="FILE", help="Posts to stop and calibrate on, instead of folds.")
    ] = None,
    test: Annotated[
        list[str] | None, Option(metavar="FILE", help="Posts to report results on, and no more.")
    ] = None,
    text_encoder: Annotated[str | None, Option(metavar="NAME|DIR", help="A BERT, RoBERTa or XLNet.")] = None,
    image_encoder: Annotated[str | None, Option(metavar="NAME|DIR", help="A timm ResNet or VGG.")] = None,
    joint_encoder: Annotated[str | None, Option(metavar="NAME|DIR", help="FNDB's BLIP or SigLIP.")] = None,
    changes: Annotated[
        list[str] | None,
        Option("--set", metavar="FIELD=VALUE", help="A change to the network or its recipe. Repeatable."),
    ] = None,
    epochs: Annotated[int | None, Option(min=1, metavar="N", help="The most epochs.")] = None,
    seed: Annotated[
        int | None, Option(min=0, metavar="N", help="Decides the folds and the first weights.")
    ] = None,
    about: Annotated[
        str, Option(metavar="TEXT", help="For the model card: who labelled the posts, and how.")
    ] = "",
    archive: ImageArchive = None,
    dialect: Format = None,
    config: Config = None,
) -> None:
    """Make a model bundle from labelled posts. Repeat the command to resume it."""
    settings = settings_of(config, posts={"format": dialect})
    from topology.cli.train import chosen_preset, to_learn_from, train_bundle

    encoders = {"text_encoder": text_encoder, "image_encoder": image_encoder, "joint_encoder": joint_encoder}
    chosen = chosen_preset(model, changes or (), epochs=epochs, seed=seed, **encoders)
    train_bundle(
        {
            "posts": to_learn_from(posts, settings, reviews=reviews),
            "validation": validation or (),
            "test": test or (),
        },
        out,
        chosen,
        about,
        archive,
        settings,
    )


@app.command()
def calibrate(
    out: NewBundle,
    posts: Labelled = None,
    reviews: Reviews = False,
    model: Model = None,
    base_rate: Annotated[float, Option(metavar="SHARE", help="Of your feed's posts, the fakes.")] = 0.5,
    false_alarms: Annotated[float, Option(metavar="SHARE", help="Of real posts, those called fake.")] = 0.05,
    misses: Annotated[float, Option(metavar="SHARE", help="Of fakes, those called real.")] = 0.05,
    archive: ImageArchive = None,
    dialect: Format = None,
    config: Config = None,
) -> None:
    """Refit a model's probabilities and thresholds to your own labelled posts."""
    settings = settings_of(config, model={"bundle": model}, posts={"format": dialect})
    from topology.cli.train import calibrate_bundle, to_learn_from

    rates = {"base_rate": base_rate, "false_alarms": false_alarms, "misses": misses}
    calibrate_bundle(to_learn_from(posts, settings, reviews=reviews), out, rates, archive, settings)


@app.command()
def tune(
    out: NewBundle,
    posts: Labelled = None,
    reviews: Reviews = False,
    model: Model = None,
    archive: ImageArchive = None,
    dialect: Format = None,
    config: Config = None,
) -> None:
    """Try a model's fast runtimes on your labelled posts, and add int8 if it keeps the answers."""
    settings = settings_of(config, model={"bundle": model}, posts={"format": dialect})
    from topology.cli.train import to_learn_from, tune_bundle

    tune_bundle(to_learn_from(posts, settings, reviews=reviews), out, archive, settings)


def main() -> None:
    from topology.signals import stop_on_signals

    stop_on_signals()
    _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    with suppress(ValueError):  # A download for each post in hand can pass the usual 1,024 open files.
        resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
    try:
        app()
    except Exception as error:
        from model.errors import HoaxwatchError

        if not isinstance(error, HoaxwatchError | OSError):
            raise
        sys.exit(f"hoaxwatch: {error}")


if __name__ == "__main__":
    main()
