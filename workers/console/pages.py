"""The templates, and an explanation as they and JSON take it."""

from base64 import b64encode
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any

from jinja2 import Environment, FileSystemLoader, StrictUndefined

from workers.console.pictures import overlaid

if TYPE_CHECKING:
    from model.explain import Explanation

STATIC = Path(__file__).with_name("static")
AGES = ((86_400, "d"), (3600, "h"), (60, "min"), (1, "s"))


def _age(time: datetime) -> str:
    seconds = (datetime.now(UTC) - time).total_seconds()
    return next((f"{int(seconds // size)} {unit} ago" for size, unit in AGES if seconds >= size), "now")


TEMPLATES = Environment(
    loader=FileSystemLoader([Path(__file__).with_name("templates"), STATIC]),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
TEMPLATES.filters |= {"age": _age, "jpeg": lambda data: f"data:image/jpeg;base64,{b64encode(data).decode()}"}


def render(name: str, **values: Any) -> str:
    return TEMPLATES.get_template(f"{name}.html").render(values)


def figures_of(explanation: Explanation) -> dict[str, Any]:
    return vars(explanation) | {
        "words": [{"text": text, "effect": effect} for text, effect in explanation.words],
        "maps": {each.title: each.effects.tolist() for each in explanation.maps},
    }


def pictures_of(explanation: Explanation, image: bytes | None) -> dict[str, bytes]:
    """By caption. Each map has a scale of its own, so that says how much it counts."""
    weights = [float(abs(each.effects).sum()) for each in explanation.maps]
    return {
        f"{each.title}: {weight / sum(weights):.0%} of the effect": overlaid(each.under, each.effects, image)
        for each, weight in zip(explanation.maps, weights, strict=True)
        if image and weight
    }
