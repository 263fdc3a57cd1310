"""MediaEval's Verifying Multimedia Use, 2015 and 2016: tweets, and images named after their event."""

import re
from collections.abc import Iterator, Mapping
from datetime import datetime
from pathlib import Path

from model.errors import HoaxwatchError
from workers.datasets.rows import Dataset, LeftOut, Row, once_each, post_of, reference
from workers.datasets.sources import UnquotedTabs, find, images_by_stem, read_table, walk
from workers.events import Post

YEARS = {
    2016: {"train": "devset/posts.txt", "test": "testset/posts_groundtruth.txt"},
    2015: {"train": "devset/tweets.txt", "test": "testset/tweets.txt"},
}
HEADINGS = {
    "posts.txt": ("post_id", "post_text", "image_id(s)"),
    "posts_groundtruth.txt": ("post_id", "post_text", "image_id"),
    "tweets.txt": ("tweetId", "tweetText", "imageId(s)"),
}
# What follows the event in `nepal_01`, `boston_fake_23` or `sandyB_real_4`.
AFTER_EVENT = re.compile(r"((?<=sandy)[AB])?(_fake|_real|_video)?_\d.*")
MISNAMED = {"sandy_real_90": "sandyB_real_90"}
"""2016 renamed this image in its posts, but not its file."""


def read(folder: Path) -> Dataset:
    paths = list(walk(folder))
    images = images_by_stem(paths)
    images |= {name: images[stem] for name, stem in MISNAMED.items() if stem in images}
    dataset = Dataset({}, [])
    for year, files in YEARS.items():
        if found := find(paths, files["train"]) or find(paths, files["test"]):
            # 2016's training set holds 2015's test set, so the years never share a file.
            prefix = f"{year}-" if dataset.splits else ""
            for split, name in files.items():
                rows = once_each(_rows(found.parents[1] / name, images))
                dataset.splits[prefix + split] = sorted(rows, key=_time_and_id)
            dataset.notes.append(f"{prefix}train.jsonl and {prefix}test.jsonl are the split of {year}.")
    if not dataset.splits:
        wanted = " or ".join(f"{' and '.join(files.values())} ({year})" for year, files in YEARS.items())
        raise HoaxwatchError(f"MediaEval is not in {folder}: looked for {wanted}")
    if "2015-test" in dataset.splits:
        dataset.notes.append("Keep the years apart: train.jsonl holds the posts of 2015-test.jsonl.")
    if not images:
        dataset.notes.append(f"The posts are text-only: {folder} holds no images. Unpack them into it.")
    return dataset


def _rows(file: Path, images: Mapping[str, Path]) -> Iterator[Row]:
    headings = (*HEADINGS[file.name], "timestamp", "label")
    columns = dict(zip(headings, ("id", "text", "images", "time", "label"), strict=True))
    for line, cells in read_table(file, UnquotedTabs, columns):
        if isinstance(cells, LeftOut):
            yield Row(file, line, cells)
        else:
            album = {name: images.get(name) for name in map(str.strip, cells["images"].split(",")) if name}
            yield Row(file, line, _post(cells, album, needs_image=bool(images)), album)


def _post(cells: Mapping[str, str], album: Mapping[str, Path | None], *, needs_image: bool) -> Post | LeftOut:
    if not cells["id"].isdecimal():  # A spreadsheet rounds it to 2.63E+17.
        return LeftOut("malformed", f"the id {cells['id']!r} is not a whole number")
    if (label := cells["label"].lower()) not in ("fake", "real", "humor"):
        return LeftOut("malformed", f"the label {label!r} is not fake, real or humor")
    try:
        time = datetime.strptime(cells["time"].replace(": ", ":"), "%a %b %d %H:%M:%S %z %Y")
    except ValueError:
        return LeftOut("malformed", f"the time {cells['time']!r} is not like Mon Oct 29 22:34:01 +0000 2012")
    if label == "humor":
        return LeftOut("humor")
    found = {name: file for name, file in album.items() if file}
    if needs_image and not found:
        return LeftOut("no_image_file", cells["images"])
    return post_of(
        id=cells["id"],
        text=cells["text"],
        images=[reference(file) for file in found.values()],
        created_at=time.isoformat(),
        label=label,
        event=AFTER_EVENT.sub("", next(iter(found or album), "")) or None,
    )


def _time_and_id(row: Row) -> tuple[float, str]:
    post = row.outcome
    return (post.created_at.timestamp(), post.id) if isinstance(post, Post) and post.created_at else (0, "")
