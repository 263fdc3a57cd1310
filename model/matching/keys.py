"""A picture's key: a short unit vector that a crop moves little. It comes from the fingerprint."""

from functools import cache
from pathlib import Path

import numpy as np
from safetensors.numpy import load_file

from model.matching.fingerprint import FREQUENCY, SIDE, Floats, cosines, dct

WIDTH = 96
PROJECTION = Path(__file__).with_name("keys.safetensors")
"""The directions in which pictures differ most, and copies least. `benchmarks.fit_keys` writes it."""
HARMONICS = 4
WAVES = 6


def keys(spectra: Floats) -> Floats:
    centre, directions = _projection()
    found = (layout(spectra) - centre) @ directions
    return np.asarray(found / np.linalg.norm(found, axis=1, keepdims=True))


def layout(spectra: Floats) -> Floats:
    """Roughly where each picture is light, where it has edges, and which way those run."""
    pictures = dct(SIDE).T @ spectra @ dct(SIDE)
    edges = np.empty((len(pictures), SIDE - 2, SIDE - 2), np.complex64)
    edges.real = pictures[:, 1:-1, 2:] - pictures[:, 1:-1, :-2]
    edges.imag = pictures[:, 2:, 1:-1] - pictures[:, :-2, 1:-1]
    strength = abs(edges) + 1e-4
    turn, weight = edges * (1 / strength), np.sqrt(np.sqrt(strength))
    maps = [each - each.mean((1, 2), keepdims=True) for each in (pictures[:, 1:-1, 1:-1], weight)]
    for _ in range(HARMONICS):
        weight = weight * turn
        maps += [weight.real, weight.imag]
    pooled = np.stack(maps, axis=1).reshape(-1, edges[0].size) @ _pooling()
    pooled /= np.linalg.norm(pooled, axis=1, keepdims=True) + 1e-9
    return np.asarray(pooled.reshape(len(pictures), -1))


@cache
def _pooling() -> Floats:
    """The lowest waves over a picture. They count its rim for less, since crops change that most."""
    places = (np.arange(SIDE - 2) + 0.5) / (SIDE - 2)
    waves = np.linalg.qr(cosines(places, WAVES) * np.sin(np.pi * places)[:, None] ** 0.25)[0]
    return np.ascontiguousarray(
        np.kron(waves, waves)[:, FREQUENCY[:WAVES, :WAVES].ravel() <= WAVES - 1], np.float32
    )


@cache
def _projection() -> tuple[Floats, Floats]:
    stored = load_file(PROJECTION)
    return stored["centre"].astype(np.float32), stored["directions"].astype(np.float32)
