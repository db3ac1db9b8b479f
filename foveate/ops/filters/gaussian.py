"""The Gaussian: reflected borders, cut at four standard deviations."""

from functools import lru_cache
from typing import Annotated

import cv2
import numpy as np
from annotated_types import Interval

from foveate.chunks.jit import aligned_zeros, kernel
from foveate.chunks.operator import operator
from foveate.chunks.variables import Array, read_only

Sigma = Annotated[float, Interval(ge=0, le=1000)]

_STRIP = 256


@lru_cache(maxsize=64)
def gaussian_taps(sigma: float) -> Array:
    """The weights from `-radius` to `radius`, summing to 1."""
    radius = int(4 * sigma + 0.5)
    weights = np.exp(-0.5 * (np.arange(-radius, radius + 1) / sigma) ** 2) if radius else np.ones(1)
    return read_only((weights / weights.sum()).astype(np.float32))


@kernel(inline=True)
def reflect(index: int, size: int) -> int:
    """Fold any index into `range(size)`, repeating the edge: `c b a | a b c | c b a`."""
    if 0 <= index < size:
        return index
    index %= 2 * size
    return index if index < size else 2 * size - 1 - index


@operator(output="picture", halo=lambda sigma: len(gaussian_taps(sigma)) // 2)
def blur(picture: Array, *, sigma: Sigma = 8.0) -> Array:
    """Blur an image or a map with a Gaussian.

    Borders are reflected and the Gaussian is cut at 4 sigma, as in `scipy.ndimage.gaussian_filter`.

    Parameters
    ----------
    sigma
        The standard deviation in pixels; 0 changes nothing.

    Examples
    --------
    >>> blur([[0, 0, 9, 0, 0]], sigma=1).round(1)
    array([[0.5, 2.2, 3.6, 2.2, 0.5]], dtype=float32)
    """
    taps = gaussian_taps(sigma)
    if len(taps) == 1:
        return picture.astype(np.float32)
    picture = picture.astype(np.float32, copy=False)
    for _ in "yx":
        rows = read_only(picture.reshape(len(picture), -1))
        picture = cv2.transpose(_filter_down(rows, taps).reshape(picture.shape))
    return picture


@kernel()
def _filter_down(rows: Array, taps: Array) -> Array:
    """Filter along y, four output rows from four input rows at a time, in strips that stay in the cache."""
    height, width = rows.shape
    radius = len(taps) // 2
    padded = np.zeros(len(taps) + 9, np.float32)
    padded[3 : 3 + len(taps)] = taps
    source = np.array([reflect(y - radius, height) for y in range(height + len(padded))])
    filtered = np.empty((height, width), np.float32)
    sums = aligned_zeros(4 * _STRIP).reshape(4, _STRIP)
    for left in range(0, width, _STRIP):
        right = min(width, left + _STRIP)
        for y in range(0, height, 4):
            sums[:] = 0
            for k in range(0, len(taps) + 3, 4):
                first, second = rows[source[y + k], left:right], rows[source[y + k + 1], left:right]
                third, fourth = rows[source[y + k + 2], left:right], rows[source[y + k + 3], left:right]
                w0, w1, w2, w3 = padded[k], padded[k + 1], padded[k + 2], padded[k + 3]
                w4, w5, w6 = padded[k + 4], padded[k + 5], padded[k + 6]
                for x in range(right - left):
                    a, b, c, d = first[x], second[x], third[x], fourth[x]
                    sums[0, x] = sums[0, x] + w3 * a + w4 * b + w5 * c + w6 * d
                    sums[1, x] = sums[1, x] + w2 * a + w3 * b + w4 * c + w5 * d
                    sums[2, x] = sums[2, x] + w1 * a + w2 * b + w3 * c + w4 * d
                    sums[3, x] = sums[3, x] + w0 * a + w1 * b + w2 * c + w3 * d
            for row in range(min(4, height - y)):
                target = filtered[y + row, left:right]
                for x in range(right - left):
                    target[x] = sums[row, x]
    return filtered
