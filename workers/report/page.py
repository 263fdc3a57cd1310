"""report.html: one file that runs no script and fetches nothing."""

import base64
import hashlib
from importlib.resources import files

from jinja2 import Environment, PackageLoader, StrictUndefined

from workers.report import cards, charts, words
from workers.report.figures import LEAST_GROUPS
from workers.report.maps import maps
from workers.report.measure import Study
from workers.report.metrics import THRESHOLD, Metrics, Threshold


def page(study: Study, metrics: Metrics) -> str:
    jinja = Environment(
        loader=PackageLoader("workers.report"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    jinja.filters.update(
        number=words.number, percent=words.percent, span=words.span, counted=words.counted, n="{:,}".format
    )
    jinja.filters.update(telling=_telling)
    jinja.globals.update(dict(metrics), colour=charts.colour, titles=words.TITLES, least_groups=LEAST_GROUPS)
    style = files("workers.report").joinpath("templates/report.css").read_text(encoding="utf-8")
    return jinja.get_template("report.html").render(
        style=style,
        style_hash=base64.b64encode(hashlib.sha256(style.encode()).digest()).decode(),
        missing_images=words.missing_images(metrics.images),
        score_charts=list(charts.score_charts(metrics)),
        run_charts=list(charts.run_charts(metrics.run)),
        maps=list(maps(study)),
        mistakes=lambda model: cards.mistakes(study, model),
        highest=lambda model: cards.highest(study, model),
        disagreements=cards.disagreements(study),
    )


def _telling(thresholds: list[Threshold]) -> list[Threshold]:
    """Of thresholds that flag the same posts, the one nearest to 0.5 will do."""
    furthest_first = sorted(thresholds, key=lambda each: -abs(each.above - THRESHOLD))
    return sorted({each.flagged: each for each in furthest_first}.values(), key=lambda each: each.above)
