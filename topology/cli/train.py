"""`train`: reads the posts, shows progress, and reports the result."""

import asyncio
import sys
from pathlib import Path

import structlog
from rich.console import Console
from rich.progress import Progress

from model.errors import HoaxwatchError
from model.hub import Pretrained
from model.networks.config import PRESETS, MfcanConfig
from model.runtimes.choose import best_device
from topology.settings import Settings
from workers.images.loader import Loader
from workers.posts.reader import PostFile

log = structlog.get_logger()


def network_config(preset: str, text_encoder: str | None, image_encoder: str | None) -> MfcanConfig:
    if preset not in PRESETS:
        raise HoaxwatchError(f"no preset '{preset}': choose from {', '.join(PRESETS)}")
    encoders = {"text_encoder": text_encoder, "image_encoder": image_encoder}
    return PRESETS[preset].model_copy(
        update={key: Pretrained.pin(name) for key, name in encoders.items() if name}
    )


def train_bundle(
    path: Path, out: Path, config: MfcanConfig, epochs: int, seed: int, settings: Settings
) -> None:
    file = PostFile(path)
    out.mkdir(parents=True, exist_ok=True)
    if any(out.iterdir()):
        raise HoaxwatchError(f"{out} is not empty: choose another --out")

    from model.training.examples import Example
    from model.training.fit import Recipe
    from model.training.train import train
    from workers.posts.labelled import read_examples

    with Progress(console=Console(stderr=True), transient=True, disable=not sys.stderr.isatty()) as bar:
        task = bar.add_task("reading the posts", total=None)

        def progress(title: str, done: int, total: int) -> None:
            bar.update(task, description=title, completed=done, total=total)
            if done == total:
                log.info(title, steps=total)

        async def read() -> list[Example]:
            async with Loader(settings.with_changes(images={"base": str(file.folder)}).images) as loader:
                return await read_examples(file, loader, config.image_size, progress)

        recipe, data = Recipe(seed=seed, epochs=epochs), f"{file.folder.name}/{path.name}"
        bundle = train(
            asyncio.run(read()), config, recipe, out, data=data, device=best_device(), progress=progress
        )

    record = bundle.manifest.training
    events = ", ".join(record.held_out.events) or "no named event"
    print(f"{bundle.id} is in {out}: {record.trained_on.posts:,} posts, best after epoch {record.epochs}.")
    print(f"On {record.held_out.posts:,} held-out posts ({events}), each image and class weighted equally:")
    for evidence, metrics in record.results.items():
        print(f"  {evidence:10}  accuracy {metrics.accuracy:.3f}  AUC {metrics.auc or 'unknown'}")
