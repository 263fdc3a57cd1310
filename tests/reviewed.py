"""Pictures, verdicts and reviews for the tests of the review loop."""

import importlib.util
import random
from datetime import UTC, datetime
from functools import cache
from pathlib import Path

from model.matching.fingerprint import PIXELS, fingerprint
from model.preprocess import decode_image
from tests.reposts import repost
from workers.events import ImageReport, Opinion, Verdict
from workers.reviews.review import reviews_of

PHOTOS = Path(importlib.util.find_spec("skimage").origin).with_name("data")
NAMES = ("astronaut.png", "chelsea.png", "coffee.png", "rocket.jpg", "camera.png", "motorcycle_left.png")
CLAIM = "A shark is swimming down the flooded highway in Houston right now"


@cache
def photo(number, copy=0):
    data = (PHOTOS / NAMES[number]).read_bytes()
    return repost(data, random.Random(f"{number} {copy}")) if copy else data


def taken(data):
    return fingerprint(decode_image(data, PIXELS))


@cache
def image(number, copy=0):
    sha256 = f"{number:032x}{copy:032x}"
    return ImageReport(
        ref=f"{number}-{copy}", status="ok", sha256=sha256, fingerprint=taken(photo(number, copy))
    )


def review(label="fake", scope="claim", text=CLAIM, images=None):
    opinion = Opinion(label=label, scope=scope, reviewer="ada")
    (made,) = reviews_of(opinion, text, [image(0)] if images is None else images)
    return made


def verdict(post_id="1", text=CLAIM, images=None, **changes):
    fields = {
        "verdict": "uncertain",
        "p_fake": 0.4,
        "cause": "new",
        "version": "1",
        "revision": 0,
        "model": "m",
    }
    fields |= {"scored_at": datetime.now(UTC), "latency_ms": 1, "reviews_read": 0}
    source = {"topic": "posts", "partition": 0, "offset": 0}
    return Verdict(
        post_id=post_id,
        text=text,
        images=[image(0)] if images is None else images,
        source=source,
        **fields | changes,
    )
