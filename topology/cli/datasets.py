"""`import`: a public data set as labelled posts, and an account of its rows."""

from pathlib import Path
from typing import Literal

import structlog

from model.errors import HoaxwatchError
from workers.datasets import fakenewsnet, mediaeval, weibo
from workers.datasets.output import LEFT_OUT, account, left_out, write

log = structlog.get_logger()

Kind = Literal["mediaeval", "weibo", "fakenewsnet"]


def import_dataset(kind: Kind, folder: Path, out: Path, *, remote_images: bool = False) -> None:
    match kind:
        case "mediaeval":
            dataset = mediaeval.read(folder)
        case "weibo":
            dataset = weibo.read(folder, remote_images=remote_images)
        case "fakenewsnet":
            dataset = fakenewsnet.read(folder)
    write(dataset, out)
    print(account(dataset))
    print(f"The posts are in {out}, where {LEFT_OUT} lists each row that was left out.")

    malformed = [(row, why) for row, why in left_out(dataset) if why.reason == "malformed"]
    for row, why in malformed:
        log.warning("bad line", file=str(row.file), line=row.line, problem=why.detail)
    if malformed:
        raise HoaxwatchError(
            f"{len(malformed):,} of the rows are malformed (see above); the rest are in {out}"
        )
