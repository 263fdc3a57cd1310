"""What may be concluded from the figures, and what may not, in words."""

from collections.abc import Iterator

from workers.report.evidence import Run
from workers.report.figures import LEAST_GROUPS
from workers.report.metrics import Comparison, Metrics, Model, Note, Posts
from workers.report.words import TITLES, counted, estimate, number, percent

MANY_MISSING = 0.05
FEW_GROUPS = 100
"""Of equal size, they pin an accuracy down to about a tenth either way."""
BASE_RATE_ODDS = 1.5
"""How far the odds of a fake may be from those that a model assumes before it is worth a word."""


def notes(metrics: Metrics) -> list[Note]:
    cautions = [
        *_on_images(metrics),
        *_on_posts(metrics),
        *_on_labels(metrics.posts),
        *_on_base_rate(metrics),
    ]
    cautions += [note for model in metrics.models for note in _on_overlap(model, metrics.posts)]
    findings = [("comparison", _compared(each, metrics.posts)) for each in metrics.comparisons]
    findings += [("model", " ".join(_on_model(each, metrics.posts))) for each in metrics.models]
    findings += [note for model in metrics.models for note in _on_reviews(model)]
    findings += _on_pace(metrics.run)
    return [
        *(Note(kind="finding", topic=topic, text=text) for topic, text in findings if metrics.posts.total),
        *(Note(kind="caution", topic=topic, text=text) for topic, text in cautions),
    ]


def _compared(pair: Comparison, posts: Posts) -> str:
    tested = {name: each for name, each in pair.differences.items() if each.interval}
    if not tested:
        return (
            f"{pair.first} and {pair.second} put {percent(pair.disagreements / max(posts.total, 1))} of the "
            "posts on different sides of 0.5. There are too few labels to tell which is better."
        )
    sentences = []
    for better, worse in ((pair.first, pair.second), (pair.second, pair.first)):
        leads = [
            f"{TITLES[name]} (by {abs(each.value):.3f})"
            for name, each in tested.items()
            if each.better == better
        ]
        if leads:
            sentences.append(f"{better} beats {worse} in {_listed(leads)}.")
    if level := [TITLES[name] for name, each in tested.items() if not each.better]:
        between = "" if sentences else f" between {pair.first} and {pair.second}"
        sentences.append(f"The difference{between} is within noise for {_listed(level)}.")
    return " ".join(sentences)


def _on_reviews(model: Model) -> Iterator[tuple[str, str]]:
    if done := model.reviewing:
        yield (
            "reviews",
            (
                f"These figures are of {model.model} with a simulated reviewer, on a budget of "
                f"{percent(done.budget)} of the posts: {counted(done.reviews, 'review')} decided "
                f"{counted(done.matched, 'later post')}, whose p_fake counts as 0 or 1."
            ),
        )


def _on_model(model: Model, posts: Posts) -> Iterator[str]:
    if model.uncertain == 1:
        yield f"{model.model} left every post uncertain, so only the order of its scores is of use."
    elif model.caught is not None and model.false_alarms is not None:
        yield (
            f"{model.model} called {percent(model.caught)} of the fakes fake, and "
            f"{percent(model.false_alarms)} of the real posts; it left {percent(model.uncertain)} uncertain."
        )
    else:
        yield (
            f"{model.model} called {model.verdicts['fake']:,} of {counted(posts.total, 'post')} fake, and "
            f"left {percent(model.uncertain)} uncertain."
        )
    if auc := model.intervals.get("auc"):
        how = "better than" if auc[0] > 0.5 else "worse than" if auc[1] < 0.5 else "not clearly better than"
        yield f"Its ranking is {how} chance: AUC {estimate(model, 'auc')}."
    accuracy = model.intervals.get("accuracy")
    if accuracy and posts.fake and posts.real and accuracy[0] <= (posts.majority_accuracy or 0):
        yield (
            f"Its accuracy, {estimate(model, 'accuracy')}, is not clearly above the "
            f"{number(posts.majority_accuracy)} of calling every post {_commoner(posts)}."
        )


def _on_pace(run: Run) -> Iterator[tuple[str, str]]:
    if run.pace is not None and run.timeline:
        worst = max(run.timeline, key=lambda each: each.lag_s or 0)
        text = (
            f"At {run.pace:,g} times the original pace, {counted(run.detectors, 'detector')} fell at most "
            f"{worst.lag_s or 0:,.1f} s behind, with {counted(worst.waiting or 0, 'post')} waiting."
        )
        yield "pace", text


def _on_images(metrics: Metrics) -> Iterator[tuple[str, str]]:
    images = metrics.images
    if metrics.posts.total and images.missing == images.wanted:
        yield "images", "No image was scored, so this is an evaluation on text alone."
    elif (images.missing_share or 0) >= MANY_MISSING:
        text = (
            f"For {counted(images.missing, 'post')} whose image was missing, this is an evaluation on text "
            "alone. Images seldom vanish at random, so the rest may not be typical either."
        )
        yield "images", text


def _on_posts(metrics: Metrics) -> Iterator[tuple[str, str]]:
    if not metrics.posts.total:
        yield "posts", "No post was scored."
    lost = {
        "unreadable line": metrics.run.bad_lines,
        "failed post": metrics.run.failed,
        "partly scored post": metrics.posts.incomplete,
    }
    if parts := [counted(count, noun) for noun, count in lost.items() if count]:
        yield "posts", f"The figures leave out {_listed(parts)}."


def _on_labels(posts: Posts) -> Iterator[tuple[str, str]]:
    if posts.total and not posts.labelled:
        yield "labels", "No post is labelled fake or real, so nothing here tells whether a verdict is right."
    elif posts.labelled < posts.total:
        text = (
            f"Only {posts.labelled:,} of {posts.total:,} posts are labelled. Accuracy and the like hold for "
            "the others only if those were picked at random."
        )
        yield "labels", text
    if posts.other_labels:
        yield "labels", f"Neither fake nor real, and so not used: {counted(posts.other_labels, 'label')}."
    if posts.unmatched_labels:
        yield "labels", f"No post was found for {counted(posts.unmatched_labels, 'label')} in the file."
    if not posts.labelled:
        return
    if not (posts.fake and posts.real):
        yield "labels", f"Every label is {_commoner(posts)}: there is no AUC, and accuracy is only a recall."
    if posts.groups < LEAST_GROUPS:
        text = (
            f"The labelled posts make only {counted(posts.groups, 'group')} by image: too few for intervals."
        )
        yield "sample", text
    elif (worth := posts.effective_groups) < FEW_GROUPS:
        text = f"The {posts.labelled:,} labelled posts are few"
        if posts.groups < posts.labelled:
            text = (
                f"Many posts repeat an image: the {posts.labelled:,} with labels fall into {posts.groups:,} "
                f"groups, and weigh as much as {worth:.0f} of equal size"
            )
        yield "sample", f"{text}. Go by the intervals, and take even those as rough."


def _on_base_rate(metrics: Metrics) -> Iterator[tuple[str, str]]:
    posts = metrics.posts
    for rate in sorted({model.base_rate for model in metrics.models}) if posts.total else ():
        whose = _listed([model.model for model in metrics.models if model.base_rate == rate])
        assumed = f"The p_fake of {whose} assumes that {100 * rate:g}% of posts are fake"
        if not (posts.fake and posts.real):
            yield "base_rate", f"{assumed}. Where fakes are rarer, it overstates the chance of one."
        elif not 1 / BASE_RATE_ODDS < posts.fake / posts.real * (1 - rate) / rate < BASE_RATE_ODDS:
            text = (
                f"{assumed}, but {percent(posts.fake / posts.labelled)} of the labelled are. That skews its "
                "calibration and accuracy, though not its AUC. `hoaxwatch calibrate --base-rate` mends it."
            )
            yield "base_rate", text


def _on_overlap(model: Model, posts: Posts) -> Iterator[tuple[str, str]]:
    if model.overlap is None:
        yield "overlap", f"{model.model} has no record of its training posts, so these may be among them."
    elif model.overlap.posts:
        text = (
            f"{percent(model.overlap.posts / posts.total)} of the posts share an image, a text or an event "
            f"with those that {model.model} was trained on, which may flatter it."
        )
        if (without := model.overlap.without) and without.accuracy is None:
            text += " No labelled post is new to it, so this is no test of it."
        elif without:
            text += (
                f" Without them its accuracy is {estimate(without, 'accuracy')}, against "
                f"{number(model.accuracy)} with them."
            )
        yield "overlap", text


def _commoner(posts: Posts) -> str:
    return "fake" if posts.fake > posts.real else "real"


def _listed(parts: list[str]) -> str:
    return " and ".join(filter(None, [", ".join(parts[:-1]), parts[-1]]))
