"""The detector in this process, over files: `hoaxwatch score`, and the demo where there is no broker."""

import asyncio
from collections.abc import Callable, Sequence

from model.runtimes.choose import best_device, load_scorer
from model.scorer import Scorer
from topology.processes import usable_cores
from topology.settings import Settings
from workers.detector.loop import Detector
from workers.events import Verdict
from workers.images.loader import Loader
from workers.posts.reader import PostFile
from workers.streams.file import FileStream


def local_scorer(settings: Settings) -> Scorer:
    return load_scorer(settings.model, best_device() if settings.detectors.gpus else "cpu", usable_cores())


def score_files(
    files: Sequence[PostFile], scorer: Scorer, settings: Settings, emit: Callable[[Sequence[Verdict]], None]
) -> None:
    async def detect() -> None:
        async with Loader(settings.images) as images:
            await Detector(FileStream(files, emit), images, [scorer], settings.batching, usable_cores()).run()

    asyncio.run(detect())
