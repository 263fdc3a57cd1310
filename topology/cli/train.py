"""`train`, `calibrate` and `tune`: they read the posts, show progress, and print the new bundle's card."""

import asyncio
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import structlog
import yaml
from pydantic import ValidationError
from rich.console import Console
from rich.progress import Progress

from model.bundle import CARD, CHECKPOINT, Bundle
from model.calibration import Aims
from model.errors import HoaxwatchError, describe
from model.files import cache_home
from model.hub import Pretrained
from model.presets import Preset, preset
from model.runtimes.choose import best_device
from topology.cli.review import export_reviews
from topology.settings import Settings
from workers.images.archive import Archive
from workers.images.keeping import through_archive
from workers.images.loader import Loader
from workers.posts.labelled import read_examples
from workers.posts.reader import PostFile, post_files

if TYPE_CHECKING:
    from model.training.train import Posts, Workshop

log = structlog.get_logger()


def chosen_preset(name: str, assignments: Sequence[str], **flags: Any) -> Preset:
    """`assignments` are `field=value`, with the value in YAML."""
    changes = {}
    for assignment in assignments:
        field, equals, value = assignment.partition("=")
        try:
            changes[field] = value if field.endswith("_encoder") else yaml.safe_load(value)
        except yaml.YAMLError:
            equals = ""
        if not equals:
            raise HoaxwatchError(f"--set takes FIELD=VALUE, such as heads=8, not '{assignment}'")
    changes |= {field: value for field, value in flags.items() if value is not None}
    encoders = {
        field: Pretrained.named(each) for field, each in changes.items() if field.endswith("_encoder")
    }
    return preset(name, changes | encoders)


def to_learn_from(patterns: Sequence[str] | None, settings: Settings, *, reviews: bool) -> list[str]:
    if not (patterns or reviews):
        raise HoaxwatchError("give files of labelled posts, --reviews, or both")
    folder = cache_home() / "hoaxwatch" / "reviews" / settings.topics.reviews
    return [*(patterns or ()), *([str(export_reviews(folder, settings))] if reviews else ())]


@dataclass(frozen=True)
class Session:
    settings: Settings
    archive: Archive
    shop: Workshop

    def read(self, files: Sequence[PostFile], image_size: int) -> Posts:
        from model.training.train import Posts

        async def read() -> Posts:
            async with Loader(self.settings.images) as loader:
                images = through_archive(loader, self.archive, self.settings.images.max_bytes)
                examples = await read_examples(files, images, image_size, self.shop.progress)
            return Posts(_title(files), examples)

        return asyncio.run(read())


def _title(files: Sequence[PostFile]) -> str:
    """For the model card, which should not tell where on a disk the posts lie."""
    first = "/".join(Path(files[0].name).absolute().parts[-2:])
    return first if len(files) == 1 else f"{first} and {len(files) - 1:,} more"


@contextmanager
def session(settings: Settings, archive: Path | None) -> Iterator[Session]:
    from model.training.store import FeatureStore
    from model.training.train import Workshop

    with Progress(console=Console(stderr=True), transient=True, disable=not sys.stderr.isatty()) as bar:
        task = bar.add_task("reading the posts", total=None)

        def progress(title: str, done: int, total: int) -> None:
            bar.update(task, description=title, completed=done, total=total)
            if done == total:
                log.info(title, steps=total)

        home = cache_home() / "hoaxwatch"
        shop = Workshop(FeatureStore(home / "features"), best_device(), progress)
        yield Session(settings, Archive(archive or home / "archive"), shop)


def train_bundle(
    paths: Mapping[str, Sequence[str]],
    out: Path,
    chosen: Preset,
    about: str,
    archive: Path | None,
    settings: Settings,
) -> None:
    """`paths` has the `posts`, and perhaps those for `validation` and `test`."""
    files = {role: post_files(patterns, settings.posts) for role, patterns in paths.items() if patterns}
    if (out / CHECKPOINT).exists():
        log.info("resuming", out=str(out))
    else:
        _require_empty(out)
    chosen.network.fetch_encoders()

    from model.training.train import train

    with session(settings, archive) as work:
        posts = {role: work.read(each, chosen.network.image_size) for role, each in files.items()}
        _show(train(preset=chosen, out=out, shop=work.shop, about=about, **posts))


def calibrate_bundle(
    patterns: Sequence[str], out: Path, rates: Mapping[str, float], archive: Path | None, settings: Settings
) -> None:
    try:
        aims = Aims(**rates)
    except ValidationError as error:
        raise HoaxwatchError(describe(error)) from error
    files, bundle = post_files(patterns, settings.posts), Bundle.open(settings.model.bundle)
    _require_empty(out)

    from model.training.train import recalibrate

    with session(settings, archive) as work:
        _show(recalibrate(bundle, work.read(files, bundle.manifest.network.image_size), aims, out, work.shop))


def tune_bundle(patterns: Sequence[str], out: Path, archive: Path | None, settings: Settings) -> None:
    files, bundle = post_files(patterns, settings.posts), Bundle.open(settings.model.bundle)
    _require_empty(out)

    from model.training.tune import tune

    with session(settings, archive) as work:
        posts = work.read(files, bundle.manifest.network.image_size)
        _show(tune(bundle, posts.name, posts.examples, out, best_device(), work.shop.progress))


def _require_empty(out: Path) -> None:
    out.mkdir(parents=True, exist_ok=True)
    if any(not file.name.endswith(".partial") for file in out.iterdir()):
        raise HoaxwatchError(f"{out} is not empty: choose another --out")


def _show(bundle: Bundle) -> None:
    print(f"{bundle.read(CARD).decode()}\n{bundle.id} is in {bundle.folder}.")
