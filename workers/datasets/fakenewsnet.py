"""FakeNewsNet: its lists of headlines, the articles that its crawler saves, or both."""

import csv
import json
from collections.abc import Iterator
from pathlib import Path

from pydantic import BaseModel, ValidationError

from model.errors import HoaxwatchError, describe
from workers.datasets.rows import Dataset, LeftOut, Row, once_each, post_of
from workers.datasets.sources import find, read_table, walk
from workers.events import MAX_IMAGES, MAX_TEXT, Post, Time
from workers.images.settings import WEB

SOURCES = ("gossipcop", "politifact")
ARTICLE = "news content.json"
NOTES = [
    "The authors define no split. An item with no crawled article is just its headline.",
    "Images are URLs, which train and score will fetch.",
]


class Article(BaseModel):
    title: str | None = None
    text: str | None = None
    top_img: str | None = None
    images: list[str] | None = None
    publish_date: Time | None = None


def read(folder: Path) -> Dataset:
    paths = [path for path in walk(folder) if path.suffix == ".csv" or path.name in ("fake", "real")]
    dataset = Dataset({}, NOTES)
    for source in SOURCES:
        rows: list[Row] = []
        for label in ("fake", "real"):
            rows += _rows(find(paths, f"{source}_{label}.csv"), find(paths, f"{source}/{label}"), label)
        if rows:
            dataset.splits[source] = list(once_each(rows))
    if not dataset.splits:
        raise HoaxwatchError(
            f"FakeNewsNet is not in {folder}: looked for rows in SOURCE_LABEL.csv and for "
            f"SOURCE/LABEL/ID/{ARTICLE}, where SOURCE is {' or '.join(SOURCES)}, and LABEL is fake or real"
        )
    return dataset


def _rows(table: Path | None, crawl: Path | None, label: str) -> Iterator[Row]:
    """The rows of the list, then the crawled items that it does not name."""
    crawled = {item.name: item / ARTICLE for item in crawl.iterdir() if item.is_dir()} if crawl else {}
    listed = set[str]()
    if table:
        for line, cells in read_table(table, csv.excel, {"id": "id", "title": "title"}):
            if isinstance(cells, LeftOut):
                yield Row(table, line, cells)
            else:
                listed.add(name := cells["id"])
                yield Row(table, line, _post(name, label, cells["title"], crawled.get(name)))
    for name in sorted(crawled.keys() - listed):
        file = crawled[name]
        yield Row(file, 1, _post(name, label, "", file) if file.exists() else LeftOut("not_crawled", name))


def _post(name: str, label: str, headline: str, file: Path | None) -> Post | LeftOut:
    article = _article(file) if file and file.exists() else Article()
    if isinstance(article, LeftOut):
        return article
    # The list's headline comes first: a page may have become an error page before it was crawled.
    text = f"{headline or article.title or ''}\n\n{article.text or ''}".strip()
    if not text:
        return LeftOut("no_text", name)
    urls = dict.fromkeys([article.top_img or "", *(article.images or [])])
    return post_of(
        id=name,
        text=text[:MAX_TEXT],
        images=[url for url in urls if url.lower().startswith(WEB)][:MAX_IMAGES],
        created_at=article.publish_date and article.publish_date.isoformat(),
        label=label,
    )


def _article(file: Path) -> Article | LeftOut:
    try:
        return Article.model_validate(json.loads(file.read_bytes()))
    except ValidationError as error:
        return LeftOut("malformed", f"{file}: {describe(error)}")
    except (OSError, ValueError) as error:
        return LeftOut("malformed", f"{file}: {error}")
