"""What networks say of posts that they have not learnt from."""

import random
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import get_args

import numpy as np
import torch
from torch import Tensor

from model.calibration import Calibration, Evidence
from model.metrics import Metrics, Outcome, measure
from model.networks.stages import Network
from model.runtimes.base import Modality
from model.training.examples import Example, Group, flat, grouped, thinned, weights
from model.training.features import Features
from model.training.splits import Fold

BATCH = 64
SCALING_GROUPS = 512

Lines = dict[Evidence, tuple[float, float]]


@dataclass(frozen=True, slots=True)
class Prediction:
    post: Example
    modalities: tuple[Modality, ...]
    signals: dict[str, float]
    weight: float


@torch.no_grad()
def outputs(features: Features, network: Network, posts: Sequence[Example], name: str) -> Tensor:
    batches = (posts[start : start + BATCH] for start in range(0, len(posts), BATCH))
    return torch.cat([features.compute(network, batch, name).cpu() for batch in batches])


def _signals(features: Features, network: Network, posts: Sequence[Example]) -> list[dict[str, float]]:
    distinct = list(dict.fromkeys(posts))
    answers = outputs(features, network, distinct, "answer").tolist() if posts else []
    signals = {
        post: dict(zip(network.signals, row, strict=True))
        for post, row in zip(distinct, answers, strict=True)
    }
    return [signals[post] for post in posts]


def as_served(features: Features, network: Network, posts: Sequence[Example]) -> list[Prediction]:
    """Each post on all the evidence that it has, and each with the same weight."""
    return [
        Prediction(post, post.evidence(features.modalities), signals, 1)
        for post, signals in zip(posts, _signals(features, network, posts), strict=True)
    ]


def by_evidence(
    features: Features, held_out: Sequence[tuple[Network, Sequence[Group]]], lines: Sequence[Lines] = ()
) -> dict[Evidence, list[Prediction]]:
    """Each post on each kind of evidence that it has, with groups and classes weighted equally.

    `lines` has each network's logit rescaled.
    """
    predictions = {}
    for evidence in get_args(Evidence):
        modalities = tuple(each for each in features.modalities if each in evidence)
        groups: list[Group] = []
        signals: list[dict[str, float]] = []
        for number, (network, side) in enumerate(held_out if "+".join(modalities) == evidence else ()):
            having = grouped(post for post in flat(side) if post.evidence(modalities) == modalities)
            found = _signals(features, network, [post.reduced_to(modalities) for post in flat(having)])
            slope, offset = lines[number].get(evidence, (1, 0)) if lines else (1, 0)
            signals += [each | {"logit": slope * each["logit"] + offset} for each in found]
            groups += having
        if groups:
            predictions[evidence] = [
                Prediction(post, modalities, each, weight)
                for post, each, weight in zip(flat(groups), signals, weights(groups), strict=True)
            ]
    return predictions


def out_of_fold(
    features: Features, final: Network, networks: Sequence[Network], folds: Sequence[Fold]
) -> dict[Evidence, list[Prediction]]:
    """The folds' predictions, on the scale of the `final` network, which their calibration is meant for.

    That one has taken more steps, so its logits are wider and lie elsewhere. What each network says of its
    own training posts shows by how much.
    """
    target = _moments(features, final, folds[0].training + folds[0].held_out)
    lines = [
        {
            evidence: (slope := target[evidence][1] / spread, target[evidence][0] - slope * mean)
            for evidence, (mean, spread) in _moments(features, network, fold.training).items()
            if spread and evidence in target
        }
        for network, fold in zip(networks, folds, strict=True)
    ]
    held_out = [(network, fold.held_out) for network, fold in zip(networks, folds, strict=True)]
    return by_evidence(features, held_out, lines)


def _moments(features: Features, network: Network, groups: Sequence[Group]) -> Lines:
    sample = thinned(random.Random(0).sample(groups, min(len(groups), SCALING_GROUPS)), 1)
    moments = {}
    for evidence, predictions in by_evidence(features, [(network, sample)]).items():
        logits, shares = np.array([(each.signals["logit"], each.weight) for each in predictions]).T
        mean = np.average(logits, weights=shares)
        moments[evidence] = float(mean), float(np.average((logits - mean) ** 2, weights=shares) ** 0.5)
    return moments


def judged(predictions: Iterable[Prediction], calibration: Calibration) -> Metrics:
    return measure(
        [
            Outcome(
                each.post.fake,
                calibration.curve(each.modalities).log_odds(each.signals),
                calibration.judge(each.signals, each.modalities)[1],
                each.post.subject,
                each.weight,
            )
            for each in predictions
        ]
    )
