"""The figures of a report: that they are scikit-learn's, and what is counted."""

import json

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn import metrics as sk
from sklearn.calibration import calibration_curve

from model import resampling
from model.bundle import SEEN
from model.errors import HoaxwatchError
from model.matching.pdq import fingerprint
from model.preprocess import decode_image
from model.resampling import Resampler, auc, interval
from model.training.examples import Example, Picture
from model.training.splits import Seen
from tests import made_up, replayed
from tests.replayed import feed, post
from tests.reviewed import taken
from workers.report.evidence import Likeness
from workers.report.figures import RANKED
from workers.report.gate import FIGURES, Gate
from workers.report.measure import Study, measure
from workers.report.summary import summary


@pytest.fixture
def measured(tmp_path):
    def measured(posts, models=1, unmatched_labels=None, **more):
        return measure(Study(replayed.evidence(tmp_path, posts, models, **more)), unmatched_labels)

    return measured


def said(metrics, topic):
    return " ".join(note.text for note in metrics.notes if note.topic == topic)


def look(seed, size=(96, 72)):
    image = made_up.encoded(made_up.picture(seed, size=size))
    return Likeness(b"", fingerprint(decode_image(image, 128)), taken(image))


@pytest.mark.parametrize("digits", [1, 5], ids=["with ties", "with more scores than bins"])
def test_the_figures_are_scikit_learns(measured, digits):
    posts = list(feed(400, reposts=3, skills=(1, 0.3), digits=digits))
    fake = np.array([lines[0]["label"] == "fake" for lines in posts])

    for number, model in enumerate(measured(posts, 2).models):
        scores = np.array([lines[number]["p_fake"] for lines in posts])
        verdicts = np.array([lines[number]["verdict"] for lines in posts])
        precision, recall, f1, _ = sk.precision_recall_fscore_support(fake, scores > 0.5, average=None)
        false_alarms, found, _ = sk.roc_curve(fake, scores, drop_intermediate=False)
        expected = {
            "accuracy": sk.accuracy_score(fake, scores > 0.5),
            "auc": sk.roc_auc_score(fake, scores),
            "average_precision": sk.average_precision_score(fake, scores),
            "caught": sk.recall_score(fake, verdicts == "fake"),
            "false_alarms": (verdicts[~fake] == "fake").mean(),
            "uncertain": (verdicts == "uncertain").mean(),
            **{f"recall_at_{n}": found[false_alarms <= n / 100].max() for n in (1, 5, 10)},
        }
        for n, side in enumerate(("real", "fake")):
            expected |= {f"{side}_precision": precision[n], f"{side}_recall": recall[n], f"{side}_f1": f1[n]}
        assert {name: model.figure(name) for name in expected} == pytest.approx(expected, abs=1e-12)
        assert all(low <= model.figure(name) <= high for name, (low, high) in model.intervals.items())

        confusion = [list(row.values()) for row in model.confusion.values()]
        assert confusion == sk.confusion_matrix(fake, scores > 0.5, labels=[True, False]).tolist()
        assert model.served["real"]["uncertain"] == (verdicts[~fake] == "uncertain").sum()
        bins = np.array([(each.fake_share, each.p_fake) for each in model.calibration.bins])
        assert np.allclose(bins.T, calibration_curve(fake, scores, n_bins=10, strategy="uniform"))
        assert np.trapezoid(*np.array(model.roc_curve).T[::-1]) == pytest.approx(model.auc, abs=0.002)
        for row in model.thresholds:
            above = scores > row.above
            assert (row.flagged, row.wrongly) == (above.sum(), (above & ~fake).sum())
            assert row.recall == pytest.approx(sk.recall_score(fake, above))


@settings(max_examples=15)
@given(st.lists(st.tuples(st.integers(0, 5), st.booleans(), st.integers(0, 4)), min_size=8, max_size=30))
def test_each_resample_is_the_figure_on_whole_subjects_drawn_again(posts):
    scores, fake, subjects = map(np.array, zip(*posts, strict=True))
    resampler = Resampler(subjects)
    figures = resampler.ranked(scores / 5, fake, RANKED)
    copies = resampler.count(np.arange(len(posts)), len(posts))

    for row, weights in enumerate(copies[:4]):
        assert len({*zip(subjects, weights, strict=True)}) == len({*subjects})
        drawn = np.repeat(np.arange(len(posts)), weights.astype(int))
        found = figures["auc"][row], figures["average_precision"][row]
        if len({*fake[drawn]}) == 2:
            scorers = sk.roc_auc_score, sk.average_precision_score
            assert found == pytest.approx([each(fake[drawn], scores[drawn]) for each in scorers])
        else:
            assert np.isnan(found).all()


def test_lots_and_bins_leave_an_interval_as_it_was(monkeypatch):
    rng = np.random.default_rng(0)
    fake = rng.random(1500) < 0.05
    scores = rng.normal(fake * 1.5)

    def found(lots, bins):
        monkeypatch.setattr(resampling, "MOST_LOTS", lots)
        monkeypatch.setattr(resampling, "MOST_BINS", bins)
        return interval(Resampler(np.arange(1500)).ranked(scores, fake, {"auc": auc})["auc"])

    assert found(300, 100) == pytest.approx(found(1500, 1500), abs=0.008)


def test_reposts_do_not_narrow_an_interval(measured):
    once, often = (measured(feed(60, reposts, skills=[1])) for reposts in (1, 20))

    assert np.ptp(often.models[0].intervals["accuracy"]) > 0.7 * np.ptp(once.models[0].intervals["accuracy"])
    assert (often.posts.groups, often.posts.effective_groups) == (60, 60)
    assert "60 groups" in said(often, "sample")


def test_the_paired_test_tells_a_lead_from_noise(measured):
    metrics = measured(feed(200, skills=(0.3, 1.5, 1.5)), 3)
    weak_strong, _, equals = metrics.comparisons

    lead = weak_strong.differences["auc"]
    assert lead.value == pytest.approx(metrics.models[1].auc - metrics.models[0].auc)
    assert lead.better == weak_strong.second
    assert lead.interval[0] > 0
    assert not any(each.better for each in equals.differences.values())
    assert f"{weak_strong.second} beats {weak_strong.first}" in said(metrics, "comparison")
    assert f"between {equals.first} and {equals.second} is within noise" in said(metrics, "comparison")


def test_a_lead_on_a_few_viral_images_is_no_lead(measured):
    labels = ("fake", "real")
    posts = [post(n, n % 2, 1 - n % 2, image=f"{n % 4}", label=labels[n % 2]) for n in range(400)]

    metrics = measured(posts, 2)

    gap = metrics.comparisons[0].differences["accuracy"]
    assert (gap.value, gap.interval, gap.p_value, gap.better) == (1, None, None, None)
    assert metrics.models[0].intervals == {}


def test_the_test_of_accuracy_is_mcnemars_by_image(measured):
    def lead(images):
        """The second model is right about everything, the first about all but these images."""
        posts = [post(n, int(n // 5 >= images), 1, image=f"{n // 5}", label="fake") for n in range(500)]
        metrics = measured(posts, 2)
        assert "accuracy" not in metrics.models[1].intervals
        return metrics.comparisons[0].differences["accuracy"]

    assert lead(0).p_value == 1
    assert lead(4).p_value == pytest.approx(2 / 2**4, abs=0.03)
    assert (lead(4).better, bool(lead(8).better)) == (None, True)


def test_a_post_counts_once_with_its_first_verdict(measured):
    posts = [
        post("a", None, None),
        post("a", 0.9, 0.9, label=" Fake "),
        post("b", 0.1, 0.6, label="real"),
        post("a", 0.1, 0.1, label="real"),
        post("b", None, None),
        post("b", None, None),
        post("never seen", None, None),
        post("c", 0.9, 0.9, label="humor"),
        post("d", 0.9, 0.9, label=["fake"]),
        post("e", 0.9, 0.9),
        post("for one model", 0.9, label="real"),
    ]

    metrics = measured(posts, 2, unmatched_labels=7)

    counts = {"total": 5, "labelled": 2, "other_labels": 2, "unmatched_labels": 7}
    counts |= {"repeats": 1, "deletes": 4, "deleted": 1, "incomplete": 1}
    assert metrics.posts.model_dump(include=set(counts)) == counts
    assert [model.accuracy for model in metrics.models] == [1, 0.5]
    assert metrics.comparisons[0].disagreements == 1
    assert "7 labels" in said(metrics, "labels")


def test_missing_images_come_first(measured):
    second = [{"ref": "x", "status": "timeout"}, {"ref": "y", "status": "ok", "sha256": "y"}]
    posts = [
        *(post(n, 0.5, image="gone", status="not_found", label="fake") for n in range(3)),
        post("has its second", 0.5, images=second),
        post("has none", 0.5),
    ]

    metrics = measured(posts)

    images = metrics.images
    assert (images.missing_share, images.reasons, images.distinct_missing) == (0.75, {"not_found": 3}, 1)
    assert metrics.posts.groups == 1
    assert summary(metrics).startswith("75.0% of images were missing")
    assert "text alone" in summary(metrics)
    by_status = {each.name: each.posts for each in metrics.slices["image_status"]}
    assert by_status == {"not_found": 3, "ok": 1, "no_image": 1}


def test_a_model_that_reads_only_text_hides_no_missing_image(measured):
    text_only, both = (post(1, 0.5, 0.5, image="a", status=each) for each in ("not_needed", "timeout"))

    assert measured([[text_only[0], both[1]]], 2).images.reasons == {"timeout": 1}
    assert measured([text_only], 2).images.missing_share is None


def test_near_copies_are_one_group_and_posts_without_an_image_each_their_own(measured):
    blank = Likeness(b"", b"", b"")
    looks = {"a": look(1), "b": look(2), "c": blank, "d": blank, "larger a": look(1, (192, 144))}
    posts = [post(n, 0.5, image=image, label="fake") for n, image in enumerate([*looks, None, None])]

    assert measured(posts, likenesses=looks).posts.groups == 6


def test_overlap_with_training_is_counted_and_the_figure_given_without_it(measured, tmp_path):
    trained = [
        Example("", Picture("old", np.zeros(0), look(1).pdq), True, "storm"),
        Example("an old tale", None, True, ""),
    ]
    (tmp_path / SEEN).write_bytes(Seen.of(trained).to_bytes())
    posts = [
        post(1, 0.9, 0.9, image="old", event="storm", label="fake"),
        post(2, 0.9, 0.9, image="copy", label="fake"),
        post(3, 0.9, 0.9, image="new", event=" Storm", label="fake"),
        post(4, 0.9, 0.9, text="an old  tale https://example.org/1", label="fake"),
        post(5, 0.1, 0.9, image="newer", text="an old tale", label="fake"),
    ]
    bundles = [replayed.bundle(0, tmp_path), replayed.bundle(1, tmp_path / "nowhere")]

    metrics = measured(posts, bundles=bundles, likenesses={"copy": look(1, (192, 144)), "newer": look(2)})

    model, unknown = metrics.models
    assert model.overlap.by == {"image": 1, "near-duplicate image": 1, "event": 1, "text": 1}
    assert (model.accuracy, model.overlap.without.accuracy) == (0.8, 0)
    assert unknown.overlap is None
    assert "80.0% of the posts" in said(metrics, "overlap")
    assert "no record" in said(metrics, "overlap")


def test_slices_are_few_and_hold_every_post(measured):
    times = [f"2020-05-{n % 3 + 1:02}T{n % 24:02}:00:00Z" for n in range(997)]
    times += ["0001-01-01T00:00:00Z", "9999-12-31T23:59:59Z", None]
    posts = [
        post(n, 0.9, created_at=time, lang="EN" if n < 100 else f"x-{n}", label="fake" if n < 75 else "real")
        for n, time in enumerate(times)
    ]

    slices = measured(posts).slices

    assert all(sum(each.posts for each in kind) == 1000 and len(kind) <= 15 for kind in slices.values())
    names = [each.name for each in slices["time"]]
    assert names[:3] == ["before 2020-05-01 00:00", "2020-05-01 00:00", "2020-05-01 06:00"]
    assert names[-2:] == ["from 2020-05-04 00:00", "(unknown)"]
    english, *_, others = slices["language"]
    assert (english.name, english.models[0].accuracy, others.name) == ("en", 0.75, "(others)")


def test_a_base_rate_far_from_the_models_is_pointed_out(measured):
    def posts(fakes):
        return [post(n, 0.5, label="fake" if n < fakes else "real") for n in range(50)]

    assert "but 2.0% of the labelled are" in said(measured(posts(1)), "base_rate")
    assert not said(measured(posts(24)), "base_rate")


def test_the_gate_holds_every_model_to_every_floor(measured):
    posts = [post(n, 0.9, 0.9 if n else 0.1, label="fake") for n in range(3)] + [post(3, 0, 0, label="real")]
    metrics = measured(posts, 2)
    second = metrics.models[1].model

    assert Gate.parse([]).failures(metrics) == Gate.parse(["0.75", "AUC=1"]).failures(metrics) == []
    assert Gate.parse(["0.8", "fake.recall=0.66667"]).failures(metrics) == [
        f"{second}: accuracy is 0.75, under 0.8",
        f"{second}: fake_recall is {2 / 3}, under 0.66667",
    ]
    assert Gate.parse([f"{name}=0" for name in FIGURES]).failures(metrics) == []


@pytest.mark.parametrize(
    ("label", "floor", "why"),
    [
        (None, "0", "no post is labelled"),
        ("fake", "auc=0", "no post is labelled real"),
        ("fake", "average_precision=0", "no post is labelled real"),
        ("real", "fake_recall=0", "no post is labelled fake"),
        ("real", "real_precision=0", "no labelled post falls on the real side of 0.5"),
    ],
)
def test_a_figure_that_cannot_be_computed_fails_the_gate(measured, label, floor, why):
    metrics = measured([post(1, 0.9, label=label)])

    [failure] = Gate.parse([floor]).failures(metrics)
    assert failure.endswith(f"cannot be computed, as {why}")
    assert json.loads(metrics.model_dump_json())["models"][0]["auc"] is None


@pytest.mark.parametrize(
    "floor", ["", "70", "-0.1", "nan", "auc", "auc=", "=0.5", "speed=0.5", "uncertain=0.5"]
)
def test_nonsense_is_no_gate(floor):
    with pytest.raises(HoaxwatchError, match="--fail-under"):
        Gate.parse([floor])
