"""Cuts away what reposting adds around a picture: borders, and bars with a caption on them."""

import numpy as np
from numpy.typing import NDArray

Grey = NDArray[np.uint8]

NOISE = 7
"""Shades that JPEG moves a flat colour by."""
PLAIN, LETTERED, UNLIKE = 0.85, 0.55, 0.4
"""The share in a margin's colour: of a row with nothing on it, of a whole bar, and of the picture's rows."""
BEYOND = 16
"""The rows that must be unlike a bar for it to have ended. A line of its own text is thinner."""
BLURRED = 2
LEAST_SIDE = 72
LAYERS = 3


def without_margins(grey: Grey) -> Grey:
    for _ in range(LAYERS):
        rows, columns = _kept(grey), _kept(grey.T)
        before, grey = grey.shape, grey[rows, columns]
        if grey.shape == before:
            break
    return grey[BLURRED:-BLURRED, BLURRED:-BLURRED]


def _kept(grey: Grey) -> slice:
    start, end = _margin(grey), len(grey) - _margin(grey[::-1])
    return slice(start, end) if end - start >= LEAST_SIDE else slice(None)


def _margin(grey: Grey) -> int:
    """The rows at the top that are no part of the picture."""
    colour = np.int16(np.sort(grey[0])[grey.shape[1] // 2])
    if np.count_nonzero(abs(grey[0] - colour) <= NOISE) < UNLIKE * grey.shape[1]:
        return 0
    deepest = len(grey) * 2 // 5
    shares = (abs(grey[: deepest + BLURRED + BEYOND] - colour) <= NOISE).sum(1) / grey.shape[1]
    plain, alike = shares[:deepest] >= PLAIN, (shares >= UNLIKE).cumsum()[BLURRED - 1 :]
    picture_follows = alike[BEYOND:][:deepest] == alike[:deepest]
    is_bar = shares[:deepest].cumsum() >= LETTERED * np.arange(1, deepest + 1)
    if (ends := np.flatnonzero(plain & picture_follows & is_bar)).size:
        return int(ends[-1]) + BLURRED
    # A border in the colour of the picture's own background: both go, with or without it.
    empty = int(plain.argmin())
    return empty + 1 if 0 < empty < len(grey) // 6 else 0
