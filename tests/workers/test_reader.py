import bz2
import gzip
import io
import json
import lzma
import os
import threading
import tracemalloc
from datetime import UTC, datetime
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import fsspec
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st
from structlog.testing import capture_logs

from model.errors import HoaxwatchError
from tests.containers import json_lines, parquet, table
from tests.workers.test_events import anything
from workers.events import MAX_EVENT_BYTES, MAX_PAGE_BYTES, BadEvent, Post
from workers.posts.containers import json_text
from workers.posts.containers.compression import zstd
from workers.posts.reader import PostFile, post_files, raise_for_bad_lines, records
from workers.posts.settings import PostSettings

FIELDS = [
    {"id": "867468138991964161", "text": 'Ça, "va";\n{"id": 1}\n\\', "images": ["a b.jpg", "c.png"]},
    {"id": "2", "text": "NULL", "created_at": "2012-10-29T22:34:01Z", "label": "fake", "meta": {"by": "é"}},
    {"id": "2", "deleted": True},
]
POSTS = [Post(**fields) for fields in FIELDS]
LINE = b'{"id": "1", "text": "a"}'
GZIPPED = gzip.compress(LINE + b"\n", mtime=0)


CONTAINERS = {
    "lines": json_lines(FIELDS).encode(),
    "lines from Windows": json_lines(FIELDS).replace("\n", "\r\n\r\n").encode("utf-8-sig"),
    "lines from PowerShell": json_lines(FIELDS).encode("utf-16"),
    "array": json.dumps(FIELDS).encode(),
    "indented array": json.dumps(FIELDS, indent=2).encode("utf-8-sig"),
    "arrays": json_lines([[], FIELDS[:2], FIELDS[2:]]).encode(),
    "indented objects": "\n".join(json.dumps(each, indent=1) for each in FIELDS).encode(),
    "csv": table(FIELDS).encode(),
    "csv from Excel": ("Posts;;\r\n;;\r\n" + table(FIELDS, str.title, delimiter=";") + ";;\r\n").encode(
        "utf-8-sig"
    ),
    "tsv from Excel": table(FIELDS, lambda name: name.upper().replace("_", " "), delimiter="\t").encode(
        "utf-16"
    ),
    "parquet": parquet(FIELDS),
}
COMPRESSIONS = [gzip.compress, zstd.compress, bz2.compress, partial(lzma.compress, preset=0)]


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    """The posts and the problems in some content, each by its number."""
    path = tmp_path_factory.mktemp("reader") / "posts"

    def read(content, **settings):
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        with capture_logs() as logs:
            posts = list(PostFile(path, PostSettings(**settings)).posts())
        return posts, {log["line"]: log["problem"] for log in logs}

    return read


def unnumbered(result):
    posts, problems = result
    assert problems == {}
    return [post for _, post in posts]


@pytest.mark.parametrize("name", CONTAINERS)
def test_every_container_gives_the_same_posts_however_it_is_compressed(read, name):
    content = CONTAINERS[name]
    assert unnumbered(read(content)) == POSTS
    for compress in COMPRESSIONS:
        assert unnumbered(read(compress(content[:3]) + compress(content[3:]))) == POSTS


@pytest.mark.parametrize(
    "name", ["bluesky-jetstream-v1", "mastodon-stream", "x-v1", "x-v2-stream", "x-v2-video"]
)
def test_a_feed_reads_the_same_as_an_array_and_as_parquet(read, feeds, name):
    events = [record for _, record in records(feeds / f"{name}.jsonl") if isinstance(record, dict)]
    posts = unnumbered(read(json_lines(events)))
    assert unnumbered(read(json.dumps(events, indent=2))) == posts
    if (
        name != "bluesky-jetstream-v1"
    ):  # Parquet has no column of two types, as its `subject` is, and no `{}`.
        assert unnumbered(read(parquet(json.loads(json.dumps(events).replace(": {}", ": null"))))) == posts


def test_mastodons_stream_as_curl_saves_it(read):
    status = json.dumps({"id": "9", "content": "<p>hi</p>", "account": {}})
    posts, problems = read(f":)\nevent: update\ndata: {status}\n\n:thump\nevent: delete\ndata: 9\n\noops\n")
    assert [(number, post.id, post.deleted) for number, post in posts] == [(3, "9", False), (7, "9", True)]
    assert list(problems) == [9]


@pytest.mark.parametrize(
    ("content", "good", "bad"),
    [
        (
            b"\n".join([LINE, b"", b"oops", b"x" * 3 * MAX_EVENT_BYTES, LINE]),
            [1, 5],
            {3: "JSON", 4: "at most"},
        ),
        (b"x" * (MAX_PAGE_BYTES + 99) + b"\n" + LINE, [2], {1: "at most"}),
        (b'"id", "of a cut line"}\n' + LINE, [2], {1: "JSON"}),
        (b'{"id": "1",\n' + LINE, [2], {1: "JSON"}),
        (b'\xef\xbb\xbf{"id": "1", "text": "\xe9"}\n' + LINE, [2], {1: "JSON"}),
        (b'[%s, {"id": oops}, null, %s,]' % (LINE, LINE), [1, 4], {2: "JSON", 3: "object"}),
        (b'[{"id": "%s"}, %s]' % (b"x" * 2 * MAX_PAGE_BYTES, LINE), [2], {1: "at most"}),
        (b"[%s," % LINE, [1], {2: "never closed"}),
        (
            'id,text\n1,"a\nb"\n2,a,b\n3,"a\n4,a\n5,"a"\nid,text\n6,',
            [2, 6, 7],
            {4: "3 cells", 5: "quotes", 9: "needs"},
        ),
        ("id,text\n1,caf\xe9\n2,a".encode("cp1252"), [3], {2: "posts.encoding"}),
        ("id,text\n8.67468E+17,a\n2,a", [3], {2: "lost digits"}),
        (parquet([{"id": 8.67468e17, "text": "a"}, {"id": 2.0, "text": "a"}]), [2], {1: "lost digits"}),
        ("key;body\n1;a\n2;a", [], {1: "column `id`. It begins 'key;body'"}),
        ("id,text,Text\n1,a,b", [], {1: "more than one column"}),
        (b"PK\x03\x04...", [], {1: "save it as CSV"}),
        (CONTAINERS["parquet"][:-9], [], {1: "cut off"}),
        (GZIPPED + b"junk", [1], {2: "damaged"}),
        (b"", [], {}),
    ],
    ids=lambda value: None if isinstance(value, list | dict) else "",
)
def test_what_is_bad_is_reported_by_its_number_and_the_rest_go_on(read, content, good, bad):
    posts, problems = read(content)
    assert ([number for number, _ in posts], list(problems)) == (good, list(bad))
    assert all(cause in problems[number] for number, cause in bad.items()), problems


@pytest.mark.parametrize("compress", COMPRESSIONS[:2])
@pytest.mark.parametrize("write", [json_lines, table, json.dumps])
def test_what_comes_before_a_cut_is_kept_and_the_cut_post_is_not(read, compress, write):
    rows = [{"id": str(number), "text": f"{number**9} " * 50} for number in range(600)]
    posts, problems = read(compress(write(rows).encode())[:-100])
    assert len(posts) > 400
    assert [post.text for _, post in posts] == [row["text"] for row in rows[: len(posts)]]
    assert problems == {posts[-1][0] + 1: "the compressed file is cut off here"}


def test_quotes_mean_nothing_in_a_plain_tsv(read):
    posts = unnumbered(read('id\ttext\n1\t"Run," he said\n2\t"Oh\n3\ta "b"\n'))
    assert [post.text for post in posts] == ['"Run," he said', '"Oh', 'a "b"']


def test_another_encoding_is_a_setting(read):
    assert unnumbered(read("id,text\n1,café".encode("cp1252"), encoding="cp1252"))[0].text == "café"


def test_parquets_own_types(read):
    columns = {
        "id": pa.array([2**62 + 1]),
        "text": pa.array([b"a"]),
        "created_at": pa.array([10**18 + 1], pa.timestamp("ns", "Asia/Tokyo")),
        "meta": pa.array([[("by", "ann")]], pa.map_(pa.string(), pa.string())),
    }
    pq.write_table(pa.table(columns), out := io.BytesIO())
    time = datetime.fromtimestamp(10**9, UTC)
    assert unnumbered(read(out.getvalue())) == [
        Post(id=2**62 + 1, text="a", created_at=time, meta={"by": "ann"})
    ]


@given(st.lists(st.dictionaries(st.text('"\\{}[],a'), anything, max_size=3), max_size=4), st.integers(1, 9))
def test_an_array_is_cut_into_its_objects_wherever_its_chunks_end(objects, size):
    text = json.dumps(objects).encode()
    found = json_text.objects(text[start : start + size] for start in range(0, len(text), size))
    assert list(found) == [(number, json.dumps(each).encode()) for number, each in enumerate(objects, 1)]


@given(st.lists(st.text('a,;\t|" \n{}é').map("<{}>".format), max_size=4), st.sampled_from(",;\t|"))
def test_any_text_survives_a_table(read, texts, separator):
    rows = [{"text": text, "id": "1"} for text in ["first", *texts]]
    assert [post.text for post in unnumbered(read(table(rows, delimiter=separator)))] == ["first", *texts]


@given(
    st.sampled_from([gzip.compress(LINE), *map(CONTAINERS.get, ["lines", "array", "csv", "parquet"])]),
    st.integers(0, 2000),
    st.binary(max_size=4),
)
def test_damage_is_reported_and_never_raised(read, content, place, noise):
    place %= len(content)
    posts, problems = read(content[:place] + noise + content[place + 1 :])
    assert posts or problems


def test_an_array_is_not_held_in_memory(tmp_path):
    (tmp_path / "posts").write_text(json.dumps([{"id": 1, "text": "a" * 20_000}] * 1000))
    tracemalloc.start()
    count = sum(1 for _ in PostFile(tmp_path / "posts").posts())
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert (count, peak < 5e6) == (1000, True)


@pytest.mark.parametrize("start", [LINE + b"\n", b"[" + LINE, b"id,text\n1,a\n", GZIPPED])
@pytest.mark.timeout(10)
def test_a_live_pipe_gives_each_post_as_it_comes(start, monkeypatch):
    with open((ends := os.pipe())[0]) as stdin, open(ends[1], "wb", 0) as pipe:  # noqa: PTH123
        monkeypatch.setattr("sys.stdin", stdin)
        pipe.write(start)
        file = PostFile("-")
        assert next(file.posts())[1] == Post(id="1", text="a")
        assert (file.base, file.size, file.stamp) == (str(Path.cwd()), None, None)


def test_globs_are_expanded_in_order_and_nothing_is_opened_early(tmp_path):
    (tmp_path / "folder").mkdir()
    for name in ("b", "a", "[a]", "folder/c"):
        (tmp_path / name).write_bytes(LINE + b"\noops")
    open_files = len(os.listdir("/dev/fd"))  # noqa: PTH208
    files = post_files([f"{tmp_path}/[a]", f"{tmp_path}/?", f"file://{tmp_path}/**/*"], PostSettings())
    assert [file.name.removeprefix(f"{tmp_path}/") for file in files] == ["[a]", "a", "b", "folder/c"]
    assert (len(os.listdir("/dev/fd")), files[3].base) == (open_files, str(tmp_path / "folder"))  # noqa: PTH208
    assert [len(list(file.posts())) for file in files] == [1, 1, 1, 1]
    assert files[0].position == files[0].size == len(LINE) + 5
    with pytest.raises(HoaxwatchError, match="4 of the lines in 4 files"):
        raise_for_bad_lines(files)
    (tmp_path / "a").write_bytes(LINE)
    assert [PostFile(file.address).stamp == file.stamp for file in files] == [True, False, True, True]


@pytest.mark.parametrize(
    ("pattern", "message"),
    [
        ("nowhere.jsonl", "cannot read nowhere.jsonl: No such file"),
        ("nowhere/*.jsonl", "no file matches nowhere/"),
        (".", "is a folder"),
        ("memory://nowhere", "cannot read memory://nowhere: No such file"),
        ("nohow://ann:hunter2@host/a", "cannot read nohow://host/a: Protocol not known"),
    ],
)
def test_a_missing_file_is_named_at_once(pattern, message):
    with pytest.raises(HoaxwatchError, match=message):
        post_files([pattern], PostSettings())


def test_a_glob_at_a_url():
    shards = {"/shards/2": CONTAINERS["parquet"], "/shards/1": gzip.compress(CONTAINERS["csv"])}
    fsspec.filesystem("memory").pipe(shards)
    files = post_files(["memory://shards/*"], PostSettings())
    assert [(file.name, file.base) for file in files] == [
        ("memory://shards/1", None),
        ("memory://shards/2", None),
    ]
    assert [[post for _, post in file.posts()] for file in files] == [POSTS, POSTS]
    assert [PostFile(file.address).stamp for file in files] == [file.stamp for file in files]


def test_a_file_on_the_web_keeps_its_secrets(tmp_path):
    (tmp_path / "posts").write_bytes(CONTAINERS["parquet"])
    with ThreadingHTTPServer(
        ("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=tmp_path)
    ) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        host = f"127.0.0.1:{server.server_port}"
        (file,) = post_files([f"http://ann:hunter2@{host}/posts?sig=hunter2*/"], PostSettings())
        posts = [post for _, post in file.posts()]
        with pytest.raises(HoaxwatchError, match="404") as caught:
            PostFile(f"http://ann:hunter2@{host}/gone?sig=hunter2")
        server.shutdown()
    assert (posts, file.name, file.base) == (POSTS, f"http://{host}/posts", f"http://ann:hunter2@{host}")
    assert "hunter2" not in str(caught.value)


def test_records_come_before_any_dialect(tmp_path):
    (tmp_path / "table").write_text("Post ID;Label\n7;fake\n")
    (tmp_path / "lines").write_text('{"id": 7}\n[7]\n')
    assert list(records(tmp_path / "table")) == [(2, {"post_id": "7", "label": "fake"})]
    assert [type(record) for _, record in records(tmp_path / "lines")] == [dict, BadEvent]
