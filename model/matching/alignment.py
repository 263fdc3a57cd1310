"""Whether two fingerprints are of one picture: lay one over the other as well as it goes, and compare."""

from functools import cache, cached_property

import numpy as np

from model.matching.fingerprint import FREQUENCY, SIDE, Floats, cosines, dct

STEP, REACH = 1 / 64, 20
"""Each of the four edges may lie up to REACH steps off, either way."""
ROUGH_SIDE = 16
HOPELESS, IN_PLACE = 0.5, 0.9
LEAST_LIKENESS = 0.73
"""Two screenshots with one layout and different words reach 0.7."""
MOST_LOCAL_CHANGE = 0.5
"""Past it, something was pasted in or taken out, and a doctored photo is not the same as its original."""
RIM = 6
"""Watermarks and captions go here, so local changes do not count."""

Edges = tuple[slice, slice]
"""The places to try for the first and the last edge, along one axis."""


class Detail:
    """A picture's edges and texture, at an even contrast."""

    def __init__(self, spectrum: Floats) -> None:
        self._spectrum = spectrum
        self.rough = _evened(spectrum, ROUGH_SIDE, sharpness=1.5, highest=14)

    @cached_property
    def fine(self) -> Floats:
        return _evened(self._spectrum, SIDE, sharpness=1, highest=28)


def likeness(one: Detail, other: Detail) -> float:
    """From LEAST_LIKENESS to 1 for copies of a picture, and otherwise 0."""
    if not (places := _placed(one, other)):
        return 0
    (stretches, overlaps, _), rows, columns = _stretches(SIDE), places[:2], places[2:]
    this = one.fine * overlaps[rows][:, None] * overlaps[columns]
    that = stretches[rows] @ other.fine @ stretches[columns].T
    # Along each axis in turn, since lines of text or a horizon agree along one whatever they show.
    alike = min(_correlation(np.diff(this, axis=axis), np.diff(that, axis=axis)) for axis in (0, 1))
    energy = _blurred(this**2 + that**2)
    changes = _blurred((this - that) ** 2) / (energy + 0.3 * energy.mean())
    return alike if alike >= LEAST_LIKENESS and changes[RIM:-RIM, RIM:-RIM].max() <= MOST_LOCAL_CHANGE else 0


def _placed(one: Detail, other: Detail) -> tuple[int, ...] | None:
    """The places of the top, bottom, left and right edges, found roughly and then twice more finely."""
    if _correlation(one.rough, other.rough) >= IN_PLACE and _correlation(one.fine, other.fine) >= IN_PLACE:
        return (REACH,) * 4
    anywhere = (slice(0, None, 4),) * 2
    places, fit = _best_fit(one.rough, other.rough, anywhere, anywhere)
    if fit < HOPELESS * np.sqrt(_mean_square(one.rough) * _mean_square(other.rough)):
        return None
    for stride in (3, 1):
        top, bottom, left, right = (
            slice(max(each - 2 * stride, 0), each + 2 * stride + 1, stride) for each in places
        )
        places, _ = _best_fit(one.fine, other.fine, (top, bottom), (left, right))
    return places


def _best_fit(one: Floats, other: Floats, rows: Edges, columns: Edges) -> tuple[tuple[int, ...], float]:
    """The axes stretch independently, so every pairing of them is tried in three matrix products."""
    stretches, _, scales = _stretches(side := len(one))
    down, across = stretches[rows].reshape(-1, side), stretches[columns].reshape(-1, side * side)
    fits = (one.T @ (down @ other).reshape(-1, side, side)).reshape(-1, side * side) @ across.T
    fits *= np.outer(scales[rows], scales[columns])
    tried = [range(2 * REACH + 1)[each] for each in rows + columns]
    best = np.unravel_index(fits.argmax(), [len(each) for each in tried])
    return tuple(each[index] for each, index in zip(tried, best, strict=True)), float(fits.max())


@cache
def _stretches(side: int) -> tuple[Floats, Floats, Floats]:
    """By the places of two edges: the matrix that resamples, the pixels that overlap, and a fit's scale."""
    shifts, here = STEP * np.arange(-REACH, REACH + 1), (np.arange(side) + 0.5) / side
    there = here + shifts[:, None, None] * (1 - here) + shifts[:, None] * here
    overlaps = (side * np.minimum(there, 1 - there)).clip(0, 1) * (side * np.minimum(here, 1 - here)).clip(
        0, 1
    )
    matrices = cosines(there, side) @ dct(side) * overlaps[..., None]
    scales = overlaps.mean(2) ** -0.75 / side  # Nearly a mean over the overlap, in favour of a larger one.
    return matrices.astype(np.float32), overlaps.astype(np.float32), scales.astype(np.float32)


def _evened(spectrum: Floats, side: int, sharpness: float, highest: float) -> Floats:
    picture = dct(side).T @ (spectrum[:side, :side] * _band(side, sharpness, highest)) @ dct(side)
    energy = _blurred(picture**2)
    return np.asarray(picture / np.sqrt(energy + 0.5 * energy.mean() + 1e-9))


@cache
def _band(side: int, sharpness: float, highest: float) -> Floats:
    frequency = FREQUENCY[:side, :side]
    return np.asarray(frequency**sharpness * np.exp(-((frequency / highest) ** 2)))


@cache
def _blur(side: int) -> Floats:
    bell = np.exp(-0.5 * ((np.arange(side) - np.arange(side)[:, None]) / 2.5) ** 2)
    return np.asarray(bell / bell.sum(1, keepdims=True), np.float32)


def _blurred(picture: Floats) -> Floats:
    return np.asarray(_blur(len(picture)) @ picture @ _blur(len(picture)).T)


def _mean_square(picture: Floats) -> float:
    return float(np.vdot(picture, picture)) / picture.size


def _correlation(one: Floats, other: Floats) -> float:
    return float(np.vdot(one, other) / np.sqrt(np.vdot(one, one) * np.vdot(other, other) + 1e-9))
