"""Times the reader on each container and dialect, in CPU time on one core, from a file to valid posts.

Usage: python -m benchmarks.reading POSTS FEEDS

POSTS is a file of our own posts, and FEEDS a folder of `.jsonl` files of other networks' events.
"""

import gzip
import json
import sys
import tempfile
import time
from itertools import cycle, islice
from pathlib import Path

from tests.containers import json_lines, parquet, table
from workers.events import BadEvent
from workers.posts.containers.compression import zstd
from workers.posts.decoder import Decoder
from workers.posts.reader import PostFile, records
from workers.posts.settings import PostSettings

EVENTS, RUNS = 10_000, 3
MAPPING = {
    "id": "item.id",
    "text": "item.text",
    "images": "https://cdn.example.org/{item.images}",
    "created_at": "item.created_at",
    "only": {"type": "post"},
}


def repeated(events):
    return list(islice(cycle(events), EVENTS))


def events_in(path):
    return [record for _, record in records(path) if not isinstance(record, BadEvent)]


def measure(title, content, **settings):
    with tempfile.NamedTemporaryFile() as file:
        file.write(content.encode() if isinstance(content, str) else content)
        file.flush()
        seconds = []
        for _ in range(RUNS):
            posts, start = PostFile(file.name, PostSettings(**settings)), time.process_time()
            count = sum(1 for _ in posts.posts())
            seconds.append(time.process_time() - start)
            posts.raise_for_bad_lines()
    print(f"| {title} | {posts.size / count:,.0f} | {round(count / min(seconds), -3):,.0f} |", flush=True)


def main(own, feeds):
    print("| file | bytes a post | posts/s |\n|---|---|---|")
    posts = repeated(events_in(own))
    lines = json_lines(posts).encode()
    measure("our own posts, JSON Lines", lines)
    measure("the same, gzip", gzip.compress(lines))
    measure("the same, zstd", zstd.compress(lines))
    measure("JSON array", json.dumps(posts))
    cells = [
        post | {name: json.dumps(post[name]) for name in post.keys() & {"images", "meta"}} for post in posts
    ]
    measure("CSV", table(cells))
    measure("Parquet", parquet(posts))
    measure("mapped", json_lines({"type": "post", "item": post} for post in posts), mapping=MAPPING)
    decoder = Decoder(PostSettings())
    for path in sorted(Path(feeds).glob("*.jsonl")):
        events = events_in(path)
        new = [each for each in events if any(post.text for post in decoder.posts(json.dumps(each).encode()))]
        measure(f"{path.stem}, new posts only", json_lines(repeated(new)))
        if len(new) < len(events):
            measure(f"{path.stem}, all events", json_lines(repeated(events)))


if __name__ == "__main__":
    main(*sys.argv[1:])
