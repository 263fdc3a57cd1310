"""The report in a few lines, for the terminal."""

from workers.report.metrics import Metrics
from workers.report.words import counted, estimate, missing_images, percent


def summary(metrics: Metrics) -> str:
    posts = metrics.posts
    counts = f"{counted(posts.total, 'post')}, {posts.fake:,} labelled fake and {posts.real:,} real."
    if posts.repeats or posts.deletes:
        counts += (
            f" Set aside: {counted(posts.repeats, 'later version')}, {counted(posts.deletes, 'delete')}."
        )
    lines = [missing_images(metrics.images), counts]
    for model in metrics.models if posts.total else ():
        parts = [
            f"{title} {estimate(model, name)}"
            for name, title in (("accuracy", "accuracy"), ("auc", "AUC"))
            if model.figure(name) is not None
        ]
        verdicts = (f"{percent(count / posts.total)} {name}" for name, count in model.verdicts.items())
        lines.append(f"{model.model}: {'; '.join([*parts, 'verdicts ' + ', '.join(verdicts)])}")
    lines += [note.text for note in metrics.notes if note.topic != "model"]
    return "\n".join(lines)
