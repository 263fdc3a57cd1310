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
    return f"{share:.0%}" if share in (0, 1) else f"{share:.1%}"


def span(interval: Interval | None, as_share: bool = False) -> str:
    if not interval:
        return ""
    rough, fine = (".0%", ".1%") if as_share else (".2f", ".3f")
    return " to ".join(format(end, rough if interval[1] - interval[0] > 0.05 else fine) for end in interval)


def estimate(figures: Figures, name: str) -> str:
    interval = span(figures.intervals.get(name))
    return number(figures.figure(name)) + (interval and f" ({interval})")


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def missing_images(images: Images) -> str:
    if not images.wanted:
        return "No image was scored: no post had one for a model to look at."
    if not images.missing:
        return f"0% of images were missing, in {counted(images.wanted, 'post')} with an image."
    reasons = ", ".join(f"{posts:,} {reason}" for reason, posts in images.reasons.items())
    return (
        f"{percent(images.missing_share)} of images were missing: {images.missing:,} of the "
        f"{counted(images.wanted, 'post')} with an image had to do without ({reasons})."
    )
