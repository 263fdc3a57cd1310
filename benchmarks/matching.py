"""What reviews match and what they do not, and the cost of a look-up in a large index.

Usage: python -m benchmarks.matching DATA [REVIEWS] [--tuning]

The constants were chosen on the training images and on captions/tuning.jsonl. `--tuning` measures on those.
"""

import ctypes
import json
import random
import sys
import time
from collections import defaultdict
from datetime import UTC, datetime
from pathlib import Path

import numpy as np
import psutil

from model.matching import pdq
from model.matching.fingerprint import PIXELS, SIDE, dct, fingerprint, packed, spectra
from model.preprocess import clean_text, decode_image
from tests import reposts
from workers.reviews.book import Book
from workers.reviews.review import Review
from workers.reviews.settings import ReviewSettings

CAPTIONS = Path(__file__).with_name("captions")
CLAIM = "A caption of the usual length, which says that this photo was taken somewhere else #news"


def posts_in(data, *names):
    return [(data / name, json.loads(line)) for name in names for line in (data / name).open()]


def images_in(data, *names):
    files = {file.parent / post["images"][0] for file, post in posts_in(data, *names)}
    return [file.read_bytes() for file in sorted(files)]


def taken(image):
    return fingerprint(decode_image(image, PIXELS))


def review(name, picture, **more):
    about = {"reviewer": "someone", "link": f"https://factcheck.example/{name}", "text": CLAIM}
    where = {"image": f"https://cdn.example.org/{name}.jpg", "sha256": "0" * 64, "post_id": "1" * 19}
    fields = {"label": "fake", "scope": "picture", "reviewed_at": datetime.now(UTC)} | about | where | more
    return Review(id=f"{name:0>20}", fingerprint=picture, **fields)


def add(book, kind, pictures):
    changes = {each.id: each for n, picture in enumerate(pictures) if (each := review(f"{kind}{n}", picture))}
    book.apply(changes)
    return dict.fromkeys(changes)


def pad(book, real, count):
    """Each is a blend of three real pictures, turned and shifted, so that its key is like a photo's."""
    chance, pictures = np.random.default_rng(0), dct(SIDE).T @ spectra(real) @ dct(SIDE)
    pictures /= pictures.std((1, 2), keepdims=True)
    turned = np.vstack([np.rot90(pictures, turns, (1, 2)) for turns in (1, 2, 3)])
    for start in range(0, count, 250):
        layers = (
            np.roll(turned[chance.choice(len(turned), 250)], chance.integers(-6, 7, 2), (1, 2)) for _ in "abc"
        )
        add(book, f"pad{start}-", packed(sum(layers)))


def look_up(book, pictures, times):
    found = []
    for picture in pictures:
        start = time.perf_counter()
        found.append(book.match("", [picture] if picture else []))
        times.append(1000 * (time.perf_counter() - start))
    return found


def memory():
    ctypes.CDLL(None).malloc_trim(0)
    return psutil.Process().memory_info().rss


def share(flags):
    return f"{np.mean(flags):.2%} of {len(flags):,}"


def pictures(data, size, tuning):
    tuned_on = images_in(data, "mediaeval/train.jsonl"), images_in(data, "weibo-mfan/train.jsonl")
    held_out = (
        images_in(data, "mediaeval/test.jsonl"),
        images_in(data, "weibo-mfan/validation.jsonl", "weibo-mfan/test.jsonl"),
    )
    chance, images = (
        random.Random(1),
        [image for each in (tuned_on if tuning else held_out) for image in each],
    )
    kinds = {"recompressed": [], **{each.__name__: [each] for each in reposts.CHANGES}}
    kinds = ({} if tuning else kinds) | {"all five": reposts.CHANGES, "at random": None}
    copies = {
        kind: [reposts.repost(image, chance, changes) for image in images] for kind, changes in kinds.items()
    }
    hashes = [
        [pdq.fingerprint(decode_image(image, PIXELS)) for image in pair]
        for pair in zip(images, copies["at random"], strict=True)
    ]
    print(f"PDQ alone, at random: {share([any(pdq.near_pairs(*pair)) for pair in hashes])}")
    copies = {kind: [*map(taken, each)] for kind, each in copies.items()}
    copies["doctored"] = [taken(reposts.doctored(image, chance.choice(images), chance)) for image in images]
    originals = [*map(taken, images)]
    in_both = {each.read_bytes() for each in (data / "mediaeval/images").glob("malaysia*")}  # An event.
    sets = [
        [
            (taken(image), taken(reposts.repost(image, chance)))
            for image in one + other
            if image not in in_both
        ]
        for one, other in zip(tuned_on, held_out, strict=True)
    ]
    texts = {clean_text(post["text"])[:60] for _, post in posts_in(data, "mediaeval/test.jsonl")}
    texts = {text[20:40]: text for text in sorted(texts)}.values()
    shots = [taken(reposts.screenshot(text)) for text in chance.sample(list(texts), 200)]

    book, before, start = Book(), memory(), time.perf_counter()
    for padding in (0, size):
        pad(book, [each for one in sets for each, _ in one if each], padding)
        (file,) = book._gallery._column(
            "SELECT page_count * page_size FROM pragma_page_count, pragma_page_size"
        )
        print(f"\nWith {padding:,} more, made and added in {time.perf_counter() - start:.0f} s:")
        print(f"  {(memory() - before) / 1e6:.0f} MB of memory, and {file / 1e6:.0f} MB of file")
        times, added = defaultdict(list), add(book, "real", originals)
        for kind, each in copies.items():
            print(f"  {kind}: {share([bool(found) for found in look_up(book, each, times['a copy'])])}")
        book.apply(added)
        added = add(book, "repost", copies["at random"])
        again = [taken(reposts.repost(image, chance)) for image in images]
        print(f"  at random, the reviewed one too: {share([*map(bool, look_up(book, again, []))])}")
        book.apply(added)
        unrelated = []
        for reviewed, others in (sets, sets[::-1]):
            added = add(book, "other", [each for each, _ in reviewed])
            unrelated += look_up(book, [each for pair in others for each in pair], times["unrelated"])
            book.apply(added)
        print(f"  unrelated: {share([*map(bool, unrelated)])}")
        added = add(book, "shot", shots[:100])
        print(f"  screenshots of that layout: {share([*map(bool, look_up(book, shots[100:], []))])}")
        book.apply(added)
        for kind, each in times.items():
            print(f"  ms for {kind}: mean {np.mean(each):.2f}, p99 {np.percentile(each, 99):.2f}")
        start = time.perf_counter()


def captions(tuning):
    picture = taken(reposts.screenshot("Any picture will do"))
    cases = [*map(json.loads, (CAPTIONS / ("tuning.jsonl" if tuning else "held-out.jsonl")).open())]
    for title, meanings in (("With the encoder", ReviewSettings().meanings()), ("Without", None)):
        book, matched = Book(meanings), defaultdict(list)
        for case in cases:
            book.apply({"claim": review("claim", picture, scope="claim", text=case["claim"])})
            for kind in ("retweeted", "reworded", "different", "debunking"):
                for place, caption in enumerate(case[kind], 1):
                    matched[f"{kind} {place}"].append(found := bool(book.match(caption, [picture])))
                    matched["different or debunking"] += [found] * (kind[0] == "d")
        print(f"{title}:", *(f"{kind}: {share(each)}" for kind, each in sorted(matched.items())), sep="\n  ")


if __name__ == "__main__":
    folder, *size = [each for each in sys.argv[1:] if each != "--tuning"]
    captions("--tuning" in sys.argv)
    pictures(Path(folder), int(size[0]) if size else 1_000_000, "--tuning" in sys.argv)
