"""`explain`: what the console shows of one post, as a file."""

import asyncio
import json
from collections.abc import Sequence
from pathlib import Path

from model.bundle import Bundle
from model.errors import HoaxwatchError
from model.preprocess import decode_image
from topology.cli.review import stored_verdict
from topology.settings import Settings
from workers.console.pages import figures_of, pictures_of, render
from workers.console.pictures import LARGE, as_scored, thumbnail
from workers.events import ImageReport, Verdict
from workers.images.base import Image, first_usable
from workers.posts.reader import post_files
from workers.reviews.desk import images_for_review

Subject = tuple[str, bytes | None, Sequence[ImageReport]]


def explain_post(post_id: str, patterns: Sequence[str], out: Path, settings: Settings) -> None:
    bundle = Bundle.open(settings.model.bundle)
    verdict = None if patterns else stored_verdict(post_id, settings)
    text, image, images = asyncio.run(
        _scored(verdict, settings) if verdict else _filed(post_id, patterns, settings)
    )

    from model.explain import Explainer

    explanation = Explainer(bundle).explain(text, image)
    if out.suffix.lower() == ".json":
        review = verdict and verdict.review and verdict.review.model_dump()
        about = {"post_id": post_id, "review": review, "images": {each.ref: each.status for each in images}}
        content = json.dumps(about | figures_of(explanation), indent=2) + "\n"
    else:
        content = render(
            "file",
            post_id=post_id,
            text=text,
            picture=image and thumbnail(image, LARGE),
            images=images,
            verdict=verdict,
            explanation=explanation,
            maps=pictures_of(explanation, image),
        )
    out.parent.mkdir(parents=True, exist_ok=True)
    out.write_text(content, encoding="utf-8")
    print(f"{explanation.verdict}, with p_fake {explanation.p_fake:.2f}. The explanation is {out}")


async def _scored(verdict: Verdict, settings: Settings) -> Subject:
    async with images_for_review(settings.images) as loader:
        scored = verdict.first_image
        return verdict.text, (await as_scored(loader, scored)).data if scored else None, verdict.images


async def _filed(post_id: str, patterns: Sequence[str], settings: Settings) -> Subject:
    async def usable(image: Image) -> bytes:
        decode_image(image.data, LARGE)
        return image.data

    for file in post_files(patterns, settings.posts):
        for _, post in file.posts():
            if post.id == post_id and not post.deleted:
                async with images_for_review(settings.images) as loader:
                    return post.text, *await first_usable(loader, post.images, usable, file.base)
    raise HoaxwatchError(f"there is no post {post_id!r} in {', '.join(patterns)}")
