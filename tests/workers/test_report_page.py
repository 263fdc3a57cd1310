"""report.html and metrics.json as files."""

import base64
import hashlib
import json
import re
from html.parser import HTMLParser

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests import made_up, replayed
from tests.replayed import feed, post
from workers.report import cards
from workers.report.charts import run_charts
from workers.report.evidence import Likeness
from workers.report.maps import maps
from workers.report.measure import Study
from workers.report.metrics import Metrics
from workers.report.summary import summary
from workers.report.svg import Axis
from workers.report.write import write_report

MARKUP = '</p><script>alert(1)</script><a href="elsewhere">{{ 7 * 7 }}'


class Page(HTMLParser):
    def __init__(self, folder):
        super().__init__()
        self.source, self.tags, self.text = (folder / "report.html").read_text("utf-8"), [], ""
        self.feed(self.source)

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))

    def handle_data(self, data):
        self.text += "" if self.lasttag == "style" else data


def features(ids):
    return {str(id): np.random.default_rng(n).normal(size=8).astype("f") for n, id in enumerate(ids)}


CASES = {
    "no posts": ([], 2),
    "only a delete": ([post(1, None)], 1),
    "no labels": ([post(n, n / 20, 1 - n / 20, image=f"{n}") for n in range(20)], 2),
    "one class": ([post(n, n / 20, 0.5, label="real") for n in range(20)], 2),
    "three posts": ([post(0, 0, label="fake"), post(1, 1, label="real"), post(2, 0.5, lang="en")], 1),
    "models that agree": ([post(n, 1, 1, 1, label=("fake", "real")[n % 2]) for n in range(20)], 3),
    "many models": (list(feed(12, skills=range(7))), 7),
}


@pytest.mark.parametrize("case", CASES)
def test_whatever_was_replayed_gives_strict_json_and_a_page(tmp_path, case):
    posts, models = CASES[case]
    evidence = replayed.evidence(tmp_path, posts, models, features=features(range(3)), seconds=len(posts))

    metrics = write_report(evidence, tmp_path / "out", None)

    assert {path.name for path in (tmp_path / "out").iterdir()} == {"metrics.json", "report.html"}
    written = json.loads((tmp_path / "out/metrics.json").read_text(), parse_constant=pytest.fail)
    assert written["schema"] == 1
    assert Metrics.model_validate(written) == metrics
    page = Page(tmp_path / "out")
    assert not re.search(r"\b(None|nan|inf)\b", page.source + summary(metrics))
    assert all(note.text in page.text for note in metrics.notes)
    assert ("Results" in page.text) == bool(metrics.posts.labelled)


def test_the_page_is_whole_repeatable_and_keeps_a_posts_words_as_words(tmp_path):
    thumbnail = made_up.encoded(made_up.picture(0))
    odd = post(MARKUP, 0.01, 0.99, image="odd", label="fake", text=MARKUP, lang="<b>", event="<i>")
    posts = [odd, *feed(20)]
    more = {"likenesses": {"odd": Likeness(thumbnail, b"", b"")}, "pace": 10}
    evidence = replayed.evidence(
        tmp_path, posts, 2, features=features(each[0]["post_id"] for each in posts), **more
    )

    metrics = write_report(evidence, tmp_path, 0)

    page = Page(tmp_path)
    assert MARKUP in page.text
    assert not {tag for tag, _ in page.tags} & {"script", "a", "link", "iframe"}
    assert {each["src"] for _, each in page.tags if "src" in each} == {
        f"data:image/jpeg;base64,{base64.b64encode(thumbnail).decode()}"
    }
    [policy] = [each["content"] for _, each in page.tags if each.get("http-equiv")]
    style = re.search("<style>(.*)</style>", page.source, re.DOTALL)[1]
    assert policy.startswith("default-src 'none'")
    assert base64.b64encode(hashlib.sha256(style.encode()).digest()).decode() in policy

    assert page.text.index("of images were missing") < page.text.index("accuracy")
    assert "at most 0.5 s behind, with 2 posts waiting" in page.text
    assert all(f"{model.auc:.3f}" in page.text for model in metrics.models)
    assert {each["aria-label"] for _, each in page.tags if "aria-label" in each} == {
        *("Precision and recall", "ROC curve", "Calibration", "Scores"),
        *("Throughput", "Latency", "Lag", "Backlog"),
        *(model.model for model in metrics.models),
    }
    write_report(evidence, tmp_path, 0)
    assert Page(tmp_path).source == page.source


def test_a_card_stands_for_all_the_reposts_of_its_image_or_text(tmp_path):
    posts = [
        *(post(f"viral {n}", 0.9 + n / 1000, 0.1, image="viral", label="real") for n in range(20)),
        *(post(f"chain {n}", 0.8, 0.4, text="pass it on", label="real") for n in range(3)),
        post("mild", 0.6, 0.7, image="mild", label="real"),
        post("right", 0.99, 0.99, image="right", label="fake"),
        post("missed", 0.2, 0.2, image="missed", label="fake"),
    ]
    study = Study(replayed.evidence(tmp_path, posts, 2))

    def shown(cards):
        return [(card.post_id, card.alike) for card in cards]

    assert shown(cards.mistakes(study, 0)["real"]) == [("viral 19", 19), ("chain 0", 2), ("mild", 0)]
    assert shown(cards.mistakes(study, 0)["fake"]) == [("missed", 0)]
    assert shown(cards.highest(study, 0))[:2] == [("right", 0), ("viral 19", 19)]
    assert shown(cards.disagreements(study)) == [("viral 19", 19), ("chain 0", 2)]


def test_the_map_keeps_apart_what_the_features_do(tmp_path):
    posts = [post(n, 0.5, label=("real", "fake")[n % 2]) for n in range(60)]
    seen = {id: each + 20 * (int(id) % 2) for id, each in features(range(60)).items()}
    seen |= {"0": np.full(8, np.nan, "f"), "not in the verdicts": np.zeros(8, "f")}

    [chart] = maps(Study(replayed.evidence(tmp_path, posts, features=seen)))

    real, fake = (np.array(each.points) for each in chart.series)
    assert (len(real), len(fake)) == (29, 30)
    assert np.linalg.norm(real.mean(0) - fake.mean(0)) > 3 * max(*real.std(0), *fake.std(0))


def test_a_long_replays_charts_keep_its_rate_and_its_worst_moment():
    run = replayed.run(1000, pace=1)
    run.timeline[501] = run.timeline[501].model_copy(update={"lag_s": 42})

    throughput, _, lag, _ = run_charts(run)

    assert {rate for each in throughput.series for _, rate in each.points} == {10}
    assert len(lag.series[0].points) == 150
    assert max(seconds for _, seconds in lag.series[0].points) == 42


@given(st.floats(1e-6, 1e9))
def test_an_axis_reaches_its_data_in_a_few_steps(most):
    ticks = Axis.up_to("", most).ticks

    assert 3 <= len(ticks) <= 7
    assert ticks[-2] <= most <= ticks[-1] * (1 + 1e-9)
