"""The book, the reviser's bookkeeping, the queue and the simulated reviewer, without servers."""

import json
import random
from datetime import UTC, datetime, timedelta

import pytest

from model.errors import HoaxwatchError
from tests.reviewed import CLAIM, image, review, verdict
from workers.events import ImageReport, Opinion
from workers.reviews import reviser
from workers.reviews.book import Book
from workers.reviews.desk import reviews_of_post
from workers.reviews.queue import Queue
from workers.reviews.review import Review
from workers.reviews.reviser import Recent
from workers.reviews.settings import ReviewSettings
from workers.reviews.simulation import review_replay

BLANK = ImageReport(ref="blank", status="ok", sha256="0" * 64)


def book_of(*reviews, meanings=None):
    book = Book(meanings)
    book.apply({each.id: each for each in reviews})
    return book


def test_a_review_decides_a_repost_and_keeps_the_models_score():
    made = review()
    book = book_of(made)
    decided = book.decide(verdict(text=f"RT @a: {CLAIM}", images=[BLANK, image(1), image(0, 1)]))
    assert (decided.verdict, decided.basis, decided.review.id) == ("fake", "review", made.id)
    assert (decided.model_verdict, decided.p_fake) == ("uncertain", 0.4)
    book.apply({made.id: None})
    again = book.decide(decided)
    assert (again.verdict, again.basis, again.review, again.model_verdict) == (
        "uncertain",
        "model",
        None,
        None,
    )


def test_a_miscaptioned_photo_keeps_its_honest_uses_and_a_doctored_one_has_none(meanings):
    honest, reworded = (
        verdict(text="Eileen Collins, before her flight"),
        verdict(text="There's a shark swimming on a flooded Houston freeway"),
    )
    by_claim = book_of(review(), meanings=meanings)
    assert [by_claim.decide(each).basis for each in (honest, reworded)] == ["model", "review"]
    assert book_of(review(scope="picture")).decide(honest).verdict == "fake"


def test_which_review_wins():
    debunking = "This photo is fake"
    book = book_of(
        review(scope="picture"), review("real", text=debunking), review("real", "picture", images=[image(1)])
    )
    assert book.decide(verdict(text=debunking)).verdict == "real"
    assert book.decide(verdict(images=[image(1), image(0)])).verdict == "fake"
    book.apply({(second := review("real", "picture", images=[image(0, 1)])).id: second})
    assert [book.decide(verdict(images=[image(0, copy)])).verdict for copy in (0, 1)] == ["fake", "real"]
    book.apply({(changed := review("real", "picture")).id: changed})
    assert (book.decide(verdict()).verdict, len(book)) == ("real", 4)


def test_a_text_alone_matches_only_posts_without_images():
    book = book_of(review(images=[]))
    cases = [
        verdict(text=f"RT @a: {CLAIM}!", images=[]),
        verdict(text="Other", images=[]),
        verdict(images=[BLANK]),
    ]
    assert [book.decide(each).basis for each in cases] == ["review", "model", "model"]


@pytest.mark.parametrize(
    ("images", "picture", "message"),
    [
        ([BLANK], None, "blank"),
        ([], None, "no picture"),
        ([image(0), image(1)], None, "which one"),
        ([image(0)], 2, "no picture 2"),
    ],
)
def test_what_cannot_be_reviewed_is_refused(images, picture, message):
    with pytest.raises(HoaxwatchError, match=message):
        reviews_of_post(
            Opinion(label="fake", scope="picture", reviewer="ada"), verdict(images=images), picture
        )


def test_a_review_survives_its_topic():
    made = review()
    assert Review.model_validate_json(made.model_dump_json()) == made


@pytest.mark.parametrize("seed", range(20))
def test_every_verdict_ends_as_the_reviews_say_whatever_the_order_and_the_restarts(seed, monkeypatch):
    monkeypatch.setattr(reviser, "CHANGES_KEPT", 3 if seed % 2 else 100)
    chance, book, recent = random.Random(seed), Book(), Recent(ReviewSettings())
    changes, verdicts, requests, read = [], [], [], {"changes": 0, "verdicts": 0}

    def post():
        images = chance.choice([[], [image(0, chance.randrange(3))], [image(1), image(0)]])
        verdicts.append(book.decide(verdict(str(len(verdicts)), chance.choice([CLAIM, "Other"]), images)))

    def change():
        scope, images = chance.choice(
            [("claim", []), ("claim", [image(0)]), ("picture", [image(0)]), ("picture", [image(1)])]
        )
        made = review(chance.choice(["fake", "real"]), scope, images=images)
        changes.append((len(changes), made.id, chance.choice([made, made, None])))

    def detector_reads():
        book.apply({name: each for _, name, each in changes[book.position :]})
        book.position = len(changes)

    def reviser_reads_changes():
        requests.extend(recent.add_changes(changes[read["changes"] :]))
        read["changes"] = len(changes)

    def reviser_reads_verdicts():
        requests.extend(recent.add_verdicts(each.model_dump_json() for each in verdicts[read["verdicts"] :]))
        read["verdicts"] = len(verdicts)

    def detector_revises():
        if requests:
            detector_reads()
            earlier = requests.pop(chance.randrange(len(requests)))
            if (now := book.decide(earlier)).review != earlier.review:
                verdicts.append(now.model_copy(update={"revision": earlier.revision + 1}))

    steps = [
        post,
        post,
        change,
        detector_reads,
        reviser_reads_changes,
        reviser_reads_verdicts,
        detector_revises,
    ]
    for _ in range(80):
        chance.choice(steps)()
        if chance.random() < 0.03:
            start = max(len(changes) - reviser.CHANGES_KEPT, 0)
            recent, read = Recent(ReviewSettings(), start), {"changes": start, "verdicts": 0}
    while reviser_reads_changes() or reviser_reads_verdicts() or requests:
        detector_revises()
    detector_reads()
    winners = {
        each.post_id: each for each in sorted(verdicts, key=lambda each: each.rank, reverse=True)[::-1]
    }
    assert [each.review for each in winners.values()] == [
        book.decide(each).review for each in winners.values()
    ]


def test_only_recent_standing_verdicts_of_the_picture_are_sent_back():
    recent = Recent(ReviewSettings(recent_hours=1, recent_posts=4))
    old = datetime.now(UTC) - timedelta(hours=2)
    gone = verdict("deleted", "", [], verdict="withdrawn", version="2", reviews_read=None)
    for each in (
        verdict("crowded out"),
        verdict("old", scored_at=old),
        gone,
        verdict("deleted"),
        verdict("other", images=[image(1)]),
        verdict("copy", images=[image(0, 1)]),
    ):
        assert recent.add_verdicts([each.model_dump_json()]) == []
    assert [each.post_id for each in recent.add_changes([(0, "a", review())])] == ["copy"]


def test_the_queue_groups_reposts_and_puts_the_spreading_and_the_doubtful_first():
    queue, hour = Queue(100), 3600
    for copy in range(3):
        queue.update(verdict(f"viral {copy}", "Other" if copy == 0 else CLAIM, [image(0, copy)]), 10 * hour)
        queue.update(verdict(f"faded {copy}", images=[image(1, copy)]), 0)
    queue.update(verdict("sure", images=[image(2)], p_fake=0.99), 10 * hour)
    queue.update(verdict("doubtful", images=[], p_fake=0.5), 10 * hour)
    queue.update(verdict("blank", images=[BLANK]), 10 * hour)
    assert [(card.lead, len(card.posts)) for card in queue.top(9)] == [
        ("viral 1", 3),
        ("doubtful", 1),
        ("sure", 1),
        ("faded 0", 3),
    ]
    for copy in (1, 2):
        queue.update(verdict(f"viral {copy}").under(review().citation, 1), 10 * hour)
    queue.update(verdict("sure", "", [], verdict="withdrawn", p_fake=None), 10 * hour)
    assert [card.lead for card in queue.top(9)] == ["doubtful", "viral 0", "faded 0"]


def simulated(tmp_path, posts, budget):
    lines = [
        verdict(
            str(place),
            images=[image(number, place)],
            created_at=None if second is None else datetime.fromtimestamp(second, UTC),
        ).model_dump(mode="json")
        | {"label": "fake"}
        for place, (number, second) in enumerate(posts)
    ]
    (tmp_path / "scored").write_text("".join(json.dumps(line) + "\n" for line in lines))
    (done,) = review_replay(tmp_path / "scored", tmp_path / "out", ["m"], budget)
    written = [json.loads(line) for line in (tmp_path / "out").open()]
    assert [(each["post_id"], each["label"], each["p_fake"]) for each in written] == [
        (each["post_id"], "fake", 0.4) for each in lines
    ]
    return done.reviews, [each["post_id"] for each in written if each["basis"] == "review"]


def test_the_simulated_reviewer_keeps_to_the_budget_the_delay_and_the_queue(tmp_path):
    posts = [(0, 200), (0, 0), (0, 1), (1, 2), (1, 3), (0, 60), (0, 61), (1, 62), (1, 63)]
    assert simulated(tmp_path, posts, 0) == (0, [])
    assert simulated(tmp_path, posts, 0.5) == (2, ["0", "6", "8"])
    assert simulated(tmp_path, posts, 0.2) == (1, ["0"])
    with pytest.raises(HoaxwatchError, match="created_at"):
        simulated(tmp_path, [(0, None)], 0.1)
