"""The report in a few lines, for the terminal."""

from workers.report.metrics import Metrics
from workers.report.words import counted, estimate, missing_images, percent


def summary(metrics: Metrics) -> str:
    posts = metrics.posts
    lines = [
        missing_images(metrics.images),
        f"{counted(posts.total, 'post')}, {posts.labelled:,} labelled ({posts.fake:,} fake); "
        f"{posts.repeats:,} edits or repeats and {counted(posts.deletes, 'delete')} set aside.",
    ]
    for model in metrics.models if posts.total else ():
        parts = [
            f"{title} {estimate(model, name)}"
            for name, title in (("accuracy", "accuracy"), ("auc", "AUC"))
            if model.figure(name) is not None
        ]
        parts += [f"{percent(count / posts.total)} {verdict}" for verdict, count in model.verdicts.items()]
        lines.append(f"{model.model}: {', '.join(parts)}")
    lines += [note.text for note in metrics.notes if note.topic != "model"]
    return "\n".join(lines)
