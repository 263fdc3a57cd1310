"""Rows written out in each kind of file."""

import csv
import io
import json

import pyarrow as pa
import pyarrow.parquet as pq


def json_lines(rows):
    return "".join(f"{json.dumps(row, ensure_ascii=False)}\n" for row in rows)


def table(rows, heading=str, **dialect):
    names, out = list(dict.fromkeys(name for row in rows for name in row)), io.StringIO()
    cells = [[row.get(name, "") for name in names] for row in rows]
    csv.writer(out, **dialect).writerows([map(heading, names), *cells])
    return out.getvalue()


def parquet(rows):
    pq.write_table(pa.Table.from_struct_array(pa.array(rows)), out := io.BytesIO())
    return out.getvalue()
