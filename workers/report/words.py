"""How figures are written, on the page and in the terminal."""

from workers.report.metrics import Figures, Images, Interval

NONE = "\N{EN DASH}"
TITLES = {"accuracy": "accuracy", "auc": "AUC", "recall_at_5": "recall at 5% false alarms"}


def number(value: float | None, digits: int = 3) -> str:
    return NONE if value is None else f"{value:,.{digits}f}"


def percent(share: float | None) -> str:
    """Never 0% for a few, nor 100% for nearly all."""
    if share is None:
        return NONE
    if 0 < share < 0.001 or 0.999 < share < 1:
        return "<0.1%" if share < 0.5 else ">99.9%"
    return f"{share:.1%}".replace(".0%", "%")


def span(interval: Interval | None) -> str:
    return f"{interval[0]:.2f} to {interval[1]:.2f}" if interval else ""


def estimate(figures: Figures, name: str) -> str:
    interval = span(figures.intervals.get(name))
    return number(figures.figure(name)) + (interval and f" ({interval})")


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def missing_images(images: Images) -> str:
    if not images.wanted:
        return "No image was scored: no post had one for a model to look at."
    reasons = ", ".join(f"{posts:,} {reason}" for reason, posts in images.reasons.items())
    return (
        f"{percent(images.missing_share)} of images were missing: {images.missing:,} of the "
        f"{counted(images.wanted, 'post')} with an image had to do without{reasons and f' ({reasons})'}."
    )
