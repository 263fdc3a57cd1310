"""Parquet, a few rows at a time."""

import tempfile
from collections.abc import Iterator
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from workers.posts.containers.base import CHUNK_BYTES, Chunks, Items, Row, Unreadable
from workers.posts.paths import column_name

BATCH_ROWS = 1024


def rows(file: Any) -> Items:
    """Of a file that can seek."""
    try:
        # Without these two, a whole row group is held in memory.
        table = pq.ParquetFile(file, buffer_size=CHUNK_BYTES, pre_buffer=False)
        batches = table.iter_batches(BATCH_ROWS, use_threads=False)
        yield from enumerate((row for batch in batches for row in _rows_of(batch)), 1)
    except (pa.ArrowException, OSError, ValueError, OverflowError) as error:
        raise Unreadable(f"the Parquet file is cut off or damaged: {error}") from error


def rows_of_stream(chunks: Chunks) -> Items:
    """Parquet's index is at its end, so the whole stream goes to disk first."""
    with tempfile.TemporaryFile() as copy:
        copy.writelines(chunks)
        yield from rows(copy)


def _rows_of(batch: Any) -> Iterator[Row]:
    names = [column_name(name) for name in batch.schema.names]
    for cells in zip(*map(_values, batch.columns), strict=True):
        yield {name: cell for name, cell in zip(names, cells, strict=True) if cell is not None}


def _values(column: Any) -> Any:
    if pa.types.is_timestamp(column.type):  # Python's times have no nanoseconds.
        column = column.cast(pa.timestamp("us"), safe=False)
    return column.to_pylist(maps_as_pydicts="lossy")
