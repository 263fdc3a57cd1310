import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import accuracy_score, roc_auc_score

from model.calibration import Aims
from model.metrics import Outcome, measure
from model.training.calibrate import DOUBT, UNFAMILIAR, calibrate
from model.training.examples import Example, thinned
from model.training.predictions import Prediction

TEXT = ("text",)


def held_out(posts=4000, seed=0, **separations):
    """Each signal is normal around 3, with that distance between the classes."""
    rng, fake = np.random.default_rng(seed), np.arange(posts) % 2 == 0
    columns = {name: 3 + rng.normal(np.where(fake, each, -each) / 2) for name, each in separations.items()}
    return [
        Prediction(Example(str(n), None, fake[n], ""), TEXT, {name: columns[name][n] for name in columns}, 1)
        for n in range(posts)
    ]


def verdicts(calibration, predictions):
    return np.array([calibration.judge(each.signals, TEXT)[1] for each in predictions])


def test_it_finds_the_true_curve_and_never_turns_a_signal_round():
    curve = calibrate({"text": held_out(logit=1.5, reads_fake=-1)}, Aims()).curves["text"]
    assert curve.weights == pytest.approx({"logit": 1.5, "reads_fake": 0}, abs=0.1)
    assert curve.log_odds({"logit": 3, "reads_fake": 3}) == pytest.approx(0, abs=0.1)


@pytest.mark.parametrize(("false_alarms", "misses"), [(0.05, 0.05), (0.01, 0.1)])
def test_the_error_rates_are_those_asked_for(false_alarms, misses):
    calibration = calibrate({"text": held_out(logit=1.5)}, Aims(false_alarms=false_alarms, misses=misses))
    labels = verdicts(calibration, held_out(20_000, seed=1, logit=1.5))
    assert false_alarms / 2 < (labels[1::2] == "fake").mean() <= false_alarms
    assert misses / 2 < (labels[::2] == "real").mean() <= misses


def test_a_viral_real_post_counts_against_the_budget_with_all_its_reposts():
    (viral, *_), *_ = thinned([[Example("viral", None, False, "")] * 300], 1)
    predictions = [*held_out(logit=3), Prediction(viral, TEXT, {"logit": 5}, 1)]
    with_it, without = (calibrate({"text": each}, Aims()) for each in (predictions, predictions[:-1]))
    assert [each.judge({"logit": 4.99}, TEXT)[1] for each in (with_it, without)] == ["uncertain", "fake"]


def test_few_held_out_posts_seldom_break_the_budget():
    new_real = np.sort([each.signals["logit"] for each in held_out(20_000, seed=1000, logit=2)[1::2]])
    curves = [calibrate({"text": held_out(240, seed, logit=2)}, Aims()).curves["text"] for seed in range(100)]
    rates = np.array([(curve.log_odds({"logit": new_real}) > curve.fake_above).mean() for curve in curves])
    assert (rates > 0.05).mean() <= DOUBT
    assert rates.mean() > 0.01


@pytest.mark.parametrize(("posts", "separation"), [(4000, 0), (4000, -0.5), (40, 5)])
def test_a_network_no_better_than_chance_or_hardly_tested_abstains(posts, separation):
    calibration = calibrate({"text": held_out(posts, logit=separation)}, Aims())
    scores = [calibration.judge({"logit": logit}, TEXT) for logit in (-9, 3, 15)]
    assert {label for _, label, _ in scores} == {"uncertain"}
    assert scores[0][0] < scores[1][0] < scores[2][0]


def test_p_fake_is_calibrated_on_a_feed_with_the_stated_base_rate():
    calibration = calibrate({"text": held_out(logit=1.5)}, Aims(base_rate=0.1))
    feed = [each for n, each in enumerate(held_out(18_000, seed=1, logit=1.5)) if n % 2 or n % 18 == 0]
    assert np.mean([calibration.judge(each.signals, TEXT)[0] for each in feed]) == pytest.approx(
        0.1, abs=0.01
    )


def test_the_most_novel_posts_are_uncertain():
    predictions = held_out(logit=9, text_novelty=0)
    calibration = calibrate({"text": predictions}, Aims())
    assert (verdicts(calibration, predictions) == "uncertain").mean() == pytest.approx(UNFAMILIAR, abs=0.002)
    assert calibration.judge({"logit": 9, "text_novelty": 9}, TEXT)[1:] == ("uncertain", TEXT)


@given(st.lists(st.tuples(st.booleans(), st.integers(-3, 3), st.integers(1, 5)), max_size=20))
@pytest.mark.filterwarnings("error")
def test_the_metrics_are_scikit_learns(rows):
    rows = [*rows, (True, 0, 1), (False, 1, 2)]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("model.resampling.RESAMPLES", 30)
        metrics = measure(
            [Outcome(fake, score, "real", n, weight) for n, (fake, score, weight) in enumerate(rows)]
        )
    fake, scores, weights = np.array(rows).T
    assert metrics.auc.value == pytest.approx(roc_auc_score(fake, scores, sample_weight=weights), abs=1e-4)
    assert metrics.accuracy.value == pytest.approx(
        accuracy_score(fake, scores > 0, sample_weight=weights), abs=1e-4
    )


def test_reposts_do_not_narrow_an_interval():
    outcomes = [Outcome(n % 2 == 0, n % 3 - 1, "real", n) for n in range(100)]
    once, reposted = measure(outcomes).accuracy, measure(outcomes * 20).accuracy
    assert once == reposted
    assert once.high - once.low == pytest.approx(2 * 1.96 * 0.05, abs=0.02)
