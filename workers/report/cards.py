"""The posts worth a look: each model's worst mistakes, and those on which the models disagree most."""

import base64
from dataclasses import dataclass

import numpy as np

from model.preprocess import clean_text
from model.resampling import Flags, Floats
from workers.report.measure import Study
from workers.report.metrics import THRESHOLD
from workers.report.table import VERDICTS

MISTAKES = 4
"""Of each kind, for each model."""
DISAGREEMENTS = 8


@dataclass(frozen=True)
class Card:
    post_id: str
    text: str
    """As the models read it, so without links."""
    label: str | None
    thumbnail: str | None
    """A JPEG in base64."""
    image_status: str
    answers: list[tuple[float, str]]
    """Each model's p_fake and verdict."""
    alike: int
    """How many more of the posts in question have this image or, without one, this text."""


def mistakes(study: Study, model: int) -> dict[str, list[Card]]:
    scores, labels = study.table.rows["p_fake"][:, model], study.table.rows["label"]
    return {
        "real": _cards(study, (labels == 0) & (scores > THRESHOLD), scores, MISTAKES),
        "fake": _cards(study, (labels == 1) & (scores <= THRESHOLD), -scores, MISTAKES),
    }


def highest(study: Study, model: int) -> list[Card]:
    """What is left to show where no label tells a mistake."""
    scores = study.table.rows["p_fake"][:, model]
    return _cards(study, np.ones(len(scores), bool), scores, MISTAKES)


def disagreements(study: Study) -> list[Card]:
    low, high = study.table.rows["p_fake"].min(1), study.table.rows["p_fake"].max(1)
    return _cards(study, (low <= THRESHOLD) & (high > THRESHOLD), high - low, DISAGREEMENTS)


def _cards(study: Study, among: Flags, badness: Floats, most: int) -> list[Card]:
    """The worst post of each of the worst groups."""
    texts, left = study.table.rows["text"], np.flatnonzero(among)
    cards: list[Card] = []
    while len(left) and len(cards) < most:
        worst = left[badness[left].argmax()]
        alike = (study.groups[left] == study.groups[worst]) | (
            (texts[left] == texts[worst]) & (texts[worst] > 0)
        )
        cards.append(_card(study, worst, int(alike.sum()) - 1))
        left = left[~alike]
    return cards


def _card(study: Study, place: int, alike: int) -> Card:
    table = study.table
    row, line = table.rows[place], table.line(place)
    status = table.names["image_status"][row["image_status"]]
    likeness = study.evidence.likeness(table.names["image"][row["image"]]) if status == "ok" else None
    return Card(
        post_id=line.post_id,
        text=clean_text(line.text),
        label={1: "fake", 0: "real"}.get(row["label"]),
        thumbnail=base64.b64encode(likeness.thumbnail).decode() if likeness else None,
        image_status=status,
        answers=[
            (p_fake, VERDICTS[each]) for p_fake, each in zip(row["p_fake"], row["verdict"], strict=True)
        ],
        alike=alike,
    )
