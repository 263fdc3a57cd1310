"""A t-SNE map of what each model's classifier saw."""

from collections.abc import Iterator

import numpy as np
from sklearn.decomposition import PCA
from sklearn.manifold import TSNE

from model.resampling import Floats
from workers.report.measure import Study
from workers.report.metrics import THRESHOLD
from workers.report.svg import Chart, Series
from workers.report.words import counted

LEAST_POINTS = 5
COMPONENTS = 30


def maps(study: Study) -> Iterator[Chart]:
    for number, candidate in enumerate(study.evidence.candidates):
        usable = {
            row: features.ravel()
            for id, row in study.table.sampled.items()
            if (features := candidate.features.get(id)) is not None and np.isfinite(features).all()
        }
        distinct, places = np.unique(np.array(list(usable.values()), float), axis=0, return_inverse=True)
        if len(distinct) < LEAST_POINTS:
            continue
        points, rows = _flattened(distinct)[places], study.table.rows[list(usable)]
        labels, above = rows["label"], rows["p_fake"][:, number] > THRESHOLD
        kinds = (
            [("unlabelled", "grey", labels < 0), ("real", "real", labels == 0), ("fake", "fake", labels == 1)]
            if (labels >= 0).any()
            else [("p_fake up to 0.5", "real", ~above), ("above 0.5", "fake", above)]
        )
        series = [
            Series(name, shade, points[kept].tolist(), "dots") for name, shade, kept in kinds if kept.any()
        ]
        yield Chart(candidate.bundle.id, f"{counted(len(rows), 'post')}.", None, None, series)


def _flattened(features: Floats) -> Floats:
    """In two dimensions, each from 0 to 1."""
    reduced = PCA(min(COMPONENTS, *features.shape), random_state=0).fit_transform(features)
    # Fewer and rougher steps than the defaults are faster, and do for a picture of this size.
    tsne = TSNE(perplexity=min(30, (len(features) - 1) / 3), max_iter=400, angle=0.8, random_state=0)
    points = tsne.fit_transform(reduced).astype(float)
    return np.asarray((points - points.min(0)) / np.ptp(points, axis=0).clip(min=1e-9))
