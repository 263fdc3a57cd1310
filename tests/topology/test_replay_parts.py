"""What a replay reads, when that falls due, and how it resumes. No Ray."""

import json
from collections import Counter
from datetime import UTC, datetime, timedelta
from itertools import accumulate, islice

import numpy as np
import pytest
from hypothesis import given
from hypothesis import settings as hypothesis
from hypothesis import strategies as st

from model.errors import HoaxwatchError
from tests import support
from tests.containers import json_lines
from tests.support import hoaxwatch
from topology.replay.entries import Entries
from topology.replay.journal import VERDICTS, Progress, journal_in
from topology.replay.request import EVERY_PARTITION, Selection
from topology.replay.sources import Files, Topic
from topology.replay.timeline import MOST_SPELLS, STEP, Timeline
from workers.posts.labels import Labels
from workers.posts.reader import PostFile
from workers.streams.history import Period
from workers.streams.relay import Answer

START = datetime(2020, 1, 1, tzinfo=UTC)


def at(seconds):
    return START + timedelta(seconds=seconds)


def dated(post_id, seconds):
    return {"id": post_id, "text": "a", "created_at": at(seconds).isoformat()}


def files(folder, shards, selection=None, merged=False):
    for number, shard in enumerate(shards):
        (folder / str(number)).write_text(json_lines(shard))
    found = [PostFile(folder / str(number)) for number in range(len(shards))]
    return Files(found, selection or Selection(), 0, merged=merged)


def ids(source, marks=None):
    return [found.post.id for step in source.steps(marks or {}) for found in step.found]


def fresh(**changes):
    return Progress(**{"asked": {"models": "a"}, "period": Period()} | changes)


def answered(entry):
    for work in entry.works:
        work.answer = Answer(0, [json.dumps({"post_id": work.post_id}).encode()], None, 0)
    return entry


@hypothesis(max_examples=40)
@given(
    st.lists(st.lists(st.none() | st.integers(0, 30), max_size=8), min_size=1, max_size=3),
    st.lists(st.tuples(st.integers(0, 6), st.integers(0, 3)), max_size=4),
    st.sampled_from([None, 2]),
)
def test_kills_at_any_point_leave_the_same_lines_and_counts(tmp_path_factory, times, kills, pace):
    shards = [
        ["oops" if time is None else dated(f"{lane}-{n}", time) for n, time in enumerate(shard)]
        for lane, shard in enumerate(times)
    ]

    def life(out, saved=None, unsaved=0):
        with journal_in(out, fresh()) as journal:
            progress = journal.progress
            source = files(out, shards, Selection(sample=0.8), merged=bool(pace))
            entries = Entries({}, pace, progress.origin, progress.due_s).of(source, dict(progress.marks))
            for entry in islice(entries, saved):
                journal.write(answered(entry))
            journal.checkpoint()
            for entry in islice(entries, unsaved):
                journal.write(answered(entry))
        return (out / VERDICTS).read_text(), +progress.counts

    out = tmp_path_factory.mktemp("killed")
    for saved, unsaved in kills:
        life(out, saved, unsaved)
    assert life(out) == life(tmp_path_factory.mktemp("whole"))


@pytest.mark.parametrize(
    ("stamps", "then", "message"),
    [
        (["1"], {"asked": {"models": "b"}, "stamps": ["1"]}, "differs in its models"),
        (["1"], {"stamps": ["2"]}, "input, which has changed"),
        ([None], {"stamps": [None]}, "pipe"),
    ],
)
def test_another_replay_is_not_resumed(tmp_path, stamps, then, message):
    with journal_in(tmp_path, fresh(stamps=stamps, marks={0: 5})) as journal:
        journal.checkpoint()
    with pytest.raises(HoaxwatchError, match=message), journal_in(tmp_path, fresh(**then)):
        pass


def test_a_folder_that_is_taken_or_damaged_is_left_as_it_is(tmp_path):
    def refused(message):
        with pytest.raises(HoaxwatchError, match=message), journal_in(tmp_path, fresh()):
            pass

    (tmp_path / VERDICTS).write_text("theirs")
    refused("already holds")
    assert (tmp_path / VERDICTS).read_text() == "theirs"
    (tmp_path / VERDICTS).unlink()
    with journal_in(tmp_path, fresh()) as journal:
        refused("at work")
        journal.write(answered(next(Entries({}, None, None, 0).of(files(tmp_path, [[dated("a", 0)]]), {}))))
        journal.checkpoint()
    (tmp_path / VERDICTS).write_text("")
    refused("lost lines")


@pytest.mark.parametrize(
    ("selection", "expected"),
    [
        (Selection(Period(at(1), at(3))), ["1", "2", "2"]),
        (Selection(Period(until=at(1))), ["0"]),
        (Selection(from_offsets={EVERY_PARTITION: 2}, to_offsets={EVERY_PARTITION: 4}), ["1", "2"]),
    ],
)
def test_a_file_between_two_times_or_lines(tmp_path, selection, expected):
    posts = [*(dated(str(n), n) for n in range(3)), {"id": "2", "deleted": True}, dated("3", 3)]
    assert ids(files(tmp_path, [[*posts, {"id": "undated", "text": "a"}]], selection)) == expected


def test_a_sample_follows_its_seed_and_keeps_a_posts_versions_together(tmp_path):
    posts = support.text_posts(1000)
    shards = [posts, [{"id": post["id"], "deleted": True} for post in posts]]
    one, again, other = (ids(files(tmp_path, shards, Selection(sample=0.2, seed=seed))) for seed in (1, 1, 2))
    assert one == again != other
    assert set(Counter(one).values()) == {2}
    assert len(one) / 2 == pytest.approx(200, abs=40)


def test_shards_fall_due_by_their_times_at_the_pace(tmp_path):
    shards = [[dated("b", 110), dated("late", 50), dated("d", 160)], [dated("a", 100), dated("c", 130)]]
    entries = list(Entries({}, 10, None, 0).of(files(tmp_path, shards, merged=True), {}))
    due = {work.post_id: work.due_s for entry in entries for work in entry.works}
    assert list(due.items()) == [("a", 0), ("b", 1), ("late", 1), ("c", 3), ("d", 6)]
    assert sum(entry.counts["out_of_order"] for entry in entries) == 1


def test_the_share_read_moves_through_a_small_file(tmp_path):
    source = files(tmp_path, [support.text_posts(2000)] * 2)
    shares = [source.share_read for step in source.steps({}) if step.found]
    assert shares == pytest.approx(np.arange(4000) / 4000, abs=0.03)


def test_a_topic_between_two_times_or_offsets_up_to_its_end_at_the_start(settings):
    support.create_posts_topic(settings)
    now = datetime.now(UTC).replace(microsecond=0)
    for second in (0, 1, 2, 5, 3, 6):
        stamp = int(now.timestamp() + second) * 1000
        support.produce(settings, [dated(str(second), 0)], partition=second % 2, timestamp_ms=stamp)

    def topic(*selection, spans=None):
        return Topic(settings.topics.posts, settings, Selection(*selection), spans)

    whole = topic()
    assert ids(topic(Period(now + timedelta(seconds=1), now + timedelta(seconds=4)))) == ["1", "2", "3"]
    assert ids(topic(Period(), {EVERY_PARTITION: 1}, {1: 2})) == ["2", "5", "6"]
    support.produce(settings, [dated("later", 0)], partition=0)
    assert ids(whole) == ["0", "1", "2", "5", "3", "6"]
    assert ids(topic(spans=whole.spans), {0: 2, 1: 1}) == ["5", "3", "6"]
    with pytest.raises(HoaxwatchError, match="no partition 9"):
        topic(Period(), {9: 0})


@given(st.lists(st.tuples(st.floats(0, 200), st.floats(0.01, 500)), min_size=1, max_size=30))
def test_the_timeline_counts_each_post_and_knows_the_oldest_that_waits(posts):
    due = np.array(list(accumulate(gap for gap, _ in posts)))
    done, timeline = due + [latency for _, latency in posts], Timeline()
    for due_s, done_s in zip(due, done, strict=True):
        timeline.add(due_s, done_s, done_s - due_s)
    *moments, last = timeline.moments(paced=True)
    assert (len(moments) < MOST_SPELLS, last.waiting, last.at_s) == (True, 0, done.max())
    for moment in moments:
        waiting = due[(due < moment.at_s) & (done >= moment.at_s)]
        assert moment.waiting == len(waiting)
        assert moment.lag_s == pytest.approx(moment.at_s - waiting.min(initial=moment.at_s))
    median = np.quantile(done - due, 0.5, method="inverted_cdf")
    assert timeline.latency_s(0.5) == pytest.approx(median, rel=STEP - 1)


def test_an_id_that_was_saved_as_a_number_finds_its_post(tmp_path):
    (tmp_path / "labels.csv").write_text("id,label\n12.0,fake\nv1.0,real")
    assert Labels(str(tmp_path / "labels.csv")).is_fake == {"12": True, "v1.0": False}


def test_labels_that_are_unclear_are_counted_and_not_guessed_at(tmp_path):
    rows = [
        "Post ID,Label",
        "a, Fake",
        "b,REAL",
        "b,real",
        "c,1",
        "d,",
        "e,fake",
        "e,real",
        "e,fake",
        ",fake",
    ]
    (tmp_path / "labels.csv").write_text("\n".join(rows))
    labels = Labels(str(tmp_path / "labels.csv"))
    assert (labels.is_fake, labels.bad_lines) == ({"a": True, "b": False}, 4)
    verdicts = [{"post_id": "a", "verdict": "real"}, {"post_id": "b", "verdict": "withdrawn"}]
    (tmp_path / VERDICTS).write_text(json_lines(verdicts))
    assert labels.unmatched(tmp_path / VERDICTS) == 1


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--topic", "posts"], "either files or --topic"),
        (["--from-offset", "1:5"], "no partitions"),
        (["--sample", "10"], "--sample is a share"),
        (["--images", "nowhere"], "no folder of images"),
        (["--since", "2021-01-01"], "no post to replay: 1 left out"),
    ],
)
def test_a_mistake_is_named_before_anything_starts(tiny, tmp_path, flags, message):
    (tmp_path / "posts").write_text(json_lines([dated("a", 0)]))
    result = hoaxwatch("replay", "posts", "--model", tiny.folder, "--out", "out", *flags, cwd=tmp_path)
    assert (result.returncode, message in result.stderr) == (1, True), result.stderr
