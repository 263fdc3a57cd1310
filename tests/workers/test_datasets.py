import json
import shutil
import tempfile
from contextlib import suppress
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from model.errors import HoaxwatchError
from topology.cli.datasets import import_dataset
from workers.events import MAX_IMAGES, MAX_TEXT, parse_post
from workers.images.policy import file_under

HEADER = "post_id\tpost_text\tuser_id\timage_id(s)\tusername\ttimestamp\tlabel"
HEADER_2015 = "tweetId\ttweetText\tuserId\timageId(s)\tusername\ttimestamp\tlabel"
NEWS = "id,news_url,title,tweet_ids"


def save(file, *lines):
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_text("".join(f"{line}\n" for line in lines), encoding="utf-8")


def read(file):
    return [json.loads(line) for line in file.read_bytes().splitlines()]


def left_out(out):
    return [(entry["line"], entry["reason"]) for entry in read(out / "left-out.ndjson")]


def tweet(number, text="A shark", image="storm_fake_1", time="22:34:01", label="fake"):
    return f"{number}\t{text}\t7\t{image}\tann\tMon Oct 29 {time} +0000 2012\t{label}"


def microblog(number, text="鲨鱼", images=("here", "gone")):
    urls = [f"http://img.example/large/{name}.jpg" for name in images]
    return "\n".join([f"{number}{'|null' * 14}", "|".join([*urls, "null"]), text])


def make_mediaeval(folder, *rows):
    save(folder / "mediaeval2016/devset/posts.txt", HEADER, *rows)
    save(folder / "mediaeval2016/testset/posts_groundtruth.txt", HEADER.replace("(s)", ""))
    save(folder / "unpacked/Big Storm/fakes/storm_fake_1.JPG", "pixels")


def make_weibo(folder, *rows):
    for name in ("train_nonrumor", "test_rumor", "test_nonrumor"):
        save(folder / f"tweets/{name}.txt")
    save(folder / "tweets/train_rumor.txt", *rows)
    save(folder / "rumor_images/here.jpg", "pixels")


def make_fakenewsnet(folder, *rows):
    save(folder / "dataset/politifact_fake.csv", NEWS, *rows)


def crawl(folder, item, **article):
    save(folder / "fakenewsnet_dataset" / item / "news content.json", json.dumps(article))


SETS = {
    "mediaeval": (make_mediaeval, tweet),
    "weibo": (make_weibo, microblog),
    "fakenewsnet": (make_fakenewsnet, lambda number, text="A shark": f"{number},a.example,{text},1\t2"),
}


@pytest.fixture
def folder(tmp_path):
    return tmp_path / "set"


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out"


def test_real_mediaeval_gives_the_prepared_posts(mediaeval, out):
    import_dataset("mediaeval", mediaeval, out)
    for name in ("train.jsonl", "test.jsonl"):
        posts = read(out / name)
        assert posts == read(mediaeval / name)
        for ref in {ref for post in posts for ref in post["images"]}:
            assert file_under(out.resolve(), ref).read_bytes() == (mediaeval / ref).read_bytes()
    written = sum(len(read(file)) for file in out.glob("*.jsonl"))
    assert written + len(left_out(out)) == 15_629 + 2_228 + 14_483 + 3_781


def test_real_weibo_keeps_all_text_and_no_time(mediaeval, out):
    import_dataset("weibo", mediaeval.parent / "weibo-jin", out)
    train, test = read(out / "train.jsonl"), read(out / "test.jsonl")
    assert (len(train), len(test)) == (7_481, 1_930)
    assert [reason for _, reason in left_out(out)] == ["no_text"] * 116
    assert {field for post in train + test for field in post} == {"id", "text", "images", "label"}
    assert {post["label"] for post in train[:20]} == {"fake", "real"}


def test_mediaeval_gives_each_row_its_reason(folder, out, capsys):
    make_mediaeval(
        folder,
        tweet(1, '"Unclosed\u2028quote', image="storm_9, storm_fake_1 ", time="23: 00: 00"),
        tweet(2),
        tweet(2),
        tweet(3, label="humor"),
        tweet(4, image="video_1"),
        tweet(5, "a\ttab"),
        tweet("2.63E+17"),
        tweet(6, time="noon"),
        tweet(7, label="perhaps"),
        tweet(8),
        tweet(8, label="real"),
    )
    with pytest.raises(HoaxwatchError, match="4 of the rows are malformed"):
        import_dataset("mediaeval", folder, out)
    early, late = read(out / "train.jsonl")
    assert early["id"] == "2"
    assert late == {
        "id": "1",
        "text": '"Unclosed\u2028quote',
        "images": ["images/storm_fake_1.JPG"],
        "created_at": "2012-10-29T23:00:00Z",
        "label": "fake",
        "event": "storm",
    }
    reasons = ["repeated_id", "humor", "no_image_file", *["malformed"] * 4, *["conflicting_labels"] * 2]
    assert left_out(out) == list(enumerate(reasons, 4))
    account = (out / "account.txt").read_text()
    assert account in capsys.readouterr().out
    assert "image files missing 2 0" in " ".join(account.split())


def test_the_years_stay_apart_and_one_without_images_is_text_only(folder, out, tmp_path, capsys):
    make_mediaeval(folder, tweet(1), tweet(2))
    save(folder / "mediaeval2015/devset/tweets.txt", HEADER_2015, tweet(1))
    save(folder / "mediaeval2015/testset/tweets.txt", HEADER_2015, tweet(2))
    import_dataset("mediaeval", folder, out)
    ids = {file.stem: [post["id"] for post in read(file)] for file in out.glob("*.jsonl")}
    assert ids == {"train": ["1", "2"], "test": [], "2015-train": ["1"], "2015-test": ["2"]}

    import_dataset("mediaeval", folder / "mediaeval2015", tmp_path / "2015")
    [post] = read(tmp_path / "2015/test.jsonl")
    assert (post["id"], post["event"], post.get("images")) == ("2", "storm", None)
    assert "text-only" in capsys.readouterr().out


def test_linked_images_are_copied_in(folder, out, tmp_path):
    make_mediaeval(folder, tweet(1))
    (folder / "unpacked").rename(tmp_path / "elsewhere")
    (folder / "link").symlink_to(tmp_path / "elsewhere")
    (folder / "loop").symlink_to(folder)
    import_dataset("mediaeval", folder, out)
    assert file_under(out.resolve(), read(out / "train.jsonl")[0]["images"][0]).read_text() == "pixels\n"


@pytest.mark.parametrize("remote", [False, True])
def test_weibo_writes_urls_only_when_asked(folder, out, remote):
    make_weibo(folder, microblog(1))
    import_dataset("weibo", folder, out, remote_images=remote)
    [post] = read(out / "train.jsonl")
    assert post["images"] == ["images/here.jpg", *["http://img.example/large/gone.jpg"] * remote]


def test_a_broken_weibo_post_spoils_no_other(folder, out):
    cut_short = microblog(2).replace("|null", "", 3)
    make_weibo(folder, microblog(1, ""), cut_short, microblog(3), microblog(4, "two\nlines"), microblog(5))
    with pytest.raises(HoaxwatchError, match="malformed"):
        import_dataset("weibo", folder, out)
    assert {post["id"] for post in read(out / "train.jsonl")} == {"3", "5"}
    assert left_out(out) == [(1, "no_text"), (4, "malformed"), (10, "malformed")]


def test_fakenewsnet_joins_its_lists_to_its_crawl(folder, out):
    tweets = "\t".join(["1" * 18] * 30_000)
    make_fakenewsnet(folder, f'p1,a.example,"Sharks,\n""live""",{tweets}', "p2,,Only a headline,")
    top, logo = "https://a.example/top.jpg", "https://a.example/logo.png"
    article = {"title": "Not found", "text": "Body \ud83d", "publish_date": 1351550041.0}
    crawl(folder, "politifact/fake/p1", top_img=top, images=[logo, "data:image/gif;base64,", top], **article)
    many = [f"{logo}?{number}" for number in range(99)]
    crawl(folder, "gossipcop/real/g1", title="Long", text="x" * MAX_TEXT, images=many, publish_date=None)
    (folder / "fakenewsnet_dataset/gossipcop/real/g2").mkdir()
    import_dataset("fakenewsnet", folder, out)
    assert read(out / "politifact.jsonl") == [
        {
            "id": "p1",
            "text": 'Sharks,\n"live"\n\nBody \ufffd',
            "images": [top, logo],
            "created_at": "2012-10-29T22:34:01Z",
            "label": "fake",
        },
        {"id": "p2", "text": "Only a headline", "label": "fake"},
    ]
    [long] = read(out / "gossipcop.jsonl")
    assert (len(long["text"]), len(long["images"]), long["label"]) == (MAX_TEXT, MAX_IMAGES, "real")
    assert left_out(out) == [(1, "not_crawled")]


def test_an_unclosed_quote_or_a_broken_article_costs_one_row(folder, out):
    make_fakenewsnet(folder, 'p1,,"Unclosed,1', "p2,,Fine,1", "p3,,Cut short,1", 'p4,,"Fine, too",1')
    save(folder / "politifact/fake/p3/news content.json", '{"title": ')
    with pytest.raises(HoaxwatchError, match="malformed"):
        import_dataset("fakenewsnet", folder, out)
    assert [post["id"] for post in read(out / "politifact.jsonl")] == ["p2", "p4"]
    assert left_out(out) == [(2, "malformed"), (4, "malformed")]


@pytest.mark.parametrize("kind", SETS)
def test_files_as_people_save_them_give_the_same_posts(kind, folder, out, tmp_path):
    make, row = SETS[kind]
    make(folder, row(1), row(2))
    import_dataset(kind, folder, out)
    for file in [*folder.rglob("*.txt"), *folder.rglob("*.csv")]:
        text = file.read_text("utf-8").replace("post_text", "Post_Text").replace(NEWS, NEWS.upper())
        file.write_bytes(f"\n{text}".replace("\n", "\r\n\r\n").encode("utf-8-sig"))
    import_dataset(kind, folder, tmp_path / "again")
    for file in [*out.glob("*.jsonl"), out / "account.txt"]:
        assert file.read_bytes() == (tmp_path / "again" / file.name).read_bytes()


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (NEWS.encode("utf-16"), "not UTF-8 at line 1"),
        (f"{NEWS}\np1,,Café,1".encode("cp1252"), "not UTF-8 at line 2"),
        (NEWS.replace(",", ";").encode(), "lacks the columns id, title.*','"),
        (b"", "lacks the columns"),
    ],
)
def test_a_file_that_cannot_be_read_says_why(content, message, folder, out):
    folder.mkdir()
    (folder / "gossipcop_real.csv").write_bytes(content)
    with pytest.raises(HoaxwatchError, match=message):
        import_dataset("fakenewsnet", folder, out)
    assert not out.exists()


@pytest.mark.parametrize("kind", SETS)
def test_the_wrong_folder_is_told_what_was_looked_for(kind, folder, out):
    with pytest.raises(HoaxwatchError, match="is not a folder"):
        import_dataset(kind, folder, out)
    folder.mkdir()
    with pytest.raises(HoaxwatchError, match=r"looked for .*\.(txt|csv)"):
        import_dataset(kind, folder, out)
    for copy in ("a", "b"):
        SETS[kind][0](folder / copy)
    with pytest.raises(HoaxwatchError, match="found both"):
        import_dataset(kind, folder, out)


def test_nothing_is_overwritten(folder, out):
    make_weibo(folder, microblog(1))
    save(out / "train.jsonl", "mine")
    with pytest.raises(HoaxwatchError, match="not empty"):
        import_dataset("weibo", folder, out)
    assert (out / "train.jsonl").read_text() == "mine\n"


def test_a_full_disk_leaves_nothing(folder, out, monkeypatch):
    def fail(*_):
        raise OSError("No space left on device")

    make_weibo(folder, microblog(1))
    monkeypatch.setattr(shutil, "copyfile", fail)
    with pytest.raises(HoaxwatchError, match="No space left"):
        import_dataset("weibo", folder, out)
    assert not list(out.iterdir())


@pytest.mark.parametrize("kind", SETS)
@settings(max_examples=40)
@given(rows=st.lists(st.tuples(st.integers(1, 6), st.text("a鲨 \t,|'\\\0\u2028", max_size=5)), min_size=1))
def test_every_row_is_accounted_for(kind, rows):
    make, row = SETS[kind]
    with tempfile.TemporaryDirectory() as scratch:
        folder, out = Path(scratch, "set"), Path(scratch, "out")
        make(folder, *(row(*each) for each in rows))
        with suppress(HoaxwatchError):  # For the malformed rows.
            import_dataset(kind, folder, out)
        posts = [parse_post(line) for file in out.glob("*.jsonl") for line in file.read_bytes().splitlines()]
        lines = {line for line, _ in left_out(out)}
        assert len({post.id for post in posts}) + len(lines) == len(rows)
        assert f"rows read {len(rows)} " in " ".join((out / "account.txt").read_text().split())
