"""Posts with a pattern to learn."""

import io
import json
import random

import numpy as np
from PIL import Image

WORDS = {
    "fake": ["shocking", "alien", "secret", "miracle", "leaked", "unbelievable"],
    "real": ["council", "report", "weather", "meeting", "library", "budget"],
}


def picture(seed, label="real", size=(96, 72)):
    """Coloured blotches: reddish for a fake, bluish for a real post."""
    blotches = np.random.default_rng(seed).integers(0, 140, (12, 16, 3), dtype=np.uint8)
    blotches[..., 0 if label == "fake" else 2] += 110
    return Image.fromarray(blotches).resize(size, Image.Resampling.BICUBIC)


def encoded(image, kind="JPEG", **options):
    file = io.BytesIO()
    image.save(file, kind, **options)
    return file.getvalue()


def labelled_posts(folder, images, posts_per_image=3, size=(96, 72), seed=0):
    """Writes posts.jsonl and its images into `folder`, and returns the file."""
    rng = random.Random(seed)
    (folder / "images").mkdir(parents=True)
    posts = []
    for number in range(images):
        label, ref = ("fake", "real")[number % 2], f"images/{number}.jpg"
        (folder / ref).write_bytes(encoded(picture(seed * 100_000 + number, label, size)))
        for repost in range(posts_per_image):
            text = " ".join([*rng.choices(WORDS[label], k=rng.randint(2, 20)), str(number)])
            event = f"event-{seed}-{number // 6}"
            posts.append(
                {"id": f"{number}-{repost}", "text": text, "images": [ref], "label": label, "event": event}
            )
    return write_posts(folder / "posts.jsonl", posts)


def write_posts(path, posts):
    path.write_text("".join(json.dumps(post) + "\n" for post in posts))
    return path
