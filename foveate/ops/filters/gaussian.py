"""The Gaussian: reflected borders, cut at four standard deviations."""

from functools import lru_cache
from typing import Annotated

import cv2
import numpy as np
from annotated_types import Interval

from foveate.chunks.jit import LANES, aligned_zeros, kernel
from foveate.chunks.operator import operator
from foveate.chunks.variables import Array, read_only

Sigma = Annotated[float, Interval(ge=0, le=1000)]

# With more taps than this, it pays to load each row once for four outputs.
_SHORT = 41
_STRIP = 512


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
    # NumPy asks for huge pages, which numba's own arrays do not get.
    blurred, radius = np.empty(picture.shape, np.float32), len(taps) // 2
    if len(taps) <= _SHORT:
        _filter_by_rows(_as_rows(picture), taps, picture[0, 0].size, blurred.reshape(len(blurred), -1))
        return blurred
    # Bands of rows keep the temporaries small, and a band's transpose is a whole number of strips.
    for top in range(0, len(picture), _STRIP):
        start, bottom = max(0, top - radius), min(len(picture), top + _STRIP)
        band = _filtered(picture[start : bottom + radius], taps, top - start, bottom - start)
        cv2.transpose(_filtered(cv2.transpose(band), taps, 0, band.shape[1]), blurred[top:bottom])
    return blurred


def _as_rows(picture: Array) -> Array:
    return read_only(np.ascontiguousarray(picture, np.float32).reshape(len(picture), -1))


def _filtered(picture: Array, taps: Array, top: int, bottom: int) -> Array:
    return _filter_down(_as_rows(picture), taps, top, bottom).reshape(-1, *picture.shape[1:])


@kernel()
def _filter_by_rows(rows: Array, taps: Array, channels: int, filtered: Array) -> None:
    """Both directions for one row at a time, adding the mirrored taps in pairs. It needs no transposes."""
    (height, length), radius = rows.shape, len(taps) // 2
    weights = np.zeros(radius + 3, np.float32)
    _copy(taps[radius:], weights)
    margin, width = (radius + 2) * channels, length // channels
    start = -(-margin // LANES) * LANES
    padded, across = aligned_zeros(start + length + margin), aligned_zeros(length)
    down = padded[start : start + length]
    outside = np.concatenate((np.arange(-margin, 0), np.arange(length, length + margin)))
    mirrored = np.array([reflect(at // channels, width) * channels + at % channels for at in outside])
    for y in range(height):
        for x in range(length):
            down[x] = weights[0] * rows[y, x]
        for k in range(1, radius + 1, 2):
            near = rows[reflect(y - k, height)], rows[reflect(y + k, height)]
            far = rows[reflect(y - k - 1, height)], rows[reflect(y + k + 1, height)]
            _add_pairs(down, weights[k], near, weights[k + 1], far)
        for n in range(len(outside)):
            padded[start + outside[n]] = down[mirrored[n]]
        for x in range(length):
            across[x] = weights[0] * down[x]
        for k in range(1, radius + 1, 2):
            beside = padded[start - k * channels :], padded[start + k * channels :]
            beyond = padded[start - (k + 1) * channels :], padded[start + (k + 1) * channels :]
            _add_pairs(across, weights[k], beside, weights[k + 1], beyond)
        _copy(across, filtered[y])


@kernel(inline=True)
def _add_pairs(sums: Array, w: float, near: tuple[Array, Array], v: float, far: tuple[Array, Array]) -> None:
    (a, b), (c, d) = near, far
    for x in range(len(sums)):
        sums[x] = sums[x] + w * (a[x] + b[x]) + v * (c[x] + d[x])


@kernel()
def _filter_down(rows: Array, taps: Array, top: int, bottom: int) -> Array:
    """Rows `top` to `bottom`, filtered along y: four from four at a time, in aligned strips."""
    height, width = rows.shape
    padded = np.zeros(len(taps) + 9, np.float32)
    _copy(taps, padded[3:])
    source = np.array([reflect(y - len(taps) // 2, height) for y in range(top, bottom + len(padded))])
    filtered = np.empty((bottom - top, width), np.float32)
    span = min(_STRIP, -(-width // LANES) * LANES)
    sums, strip = aligned_zeros(4 * span).reshape(4, span), aligned_zeros(height * span).reshape(height, span)
    for left in range(0, width, span):
        count = min(span, width - left)
        for y in range(height):
            _copy(rows[y, left : left + count], strip[y])
        for y in range(0, bottom - top, 4):
            sums[:] = 0
            for k in range(0, len(taps) + 3, 4):
                first, second = strip[source[y + k]], strip[source[y + k + 1]]
                third, fourth = strip[source[y + k + 2]], strip[source[y + k + 3]]
                w0, w1, w2, w3 = padded[k], padded[k + 1], padded[k + 2], padded[k + 3]
                w4, w5, w6 = padded[k + 4], padded[k + 5], padded[k + 6]
                for x in range(-(-count // LANES) * LANES):
                    a, b, c, d = first[x], second[x], third[x], fourth[x]
                    sums[0, x] = sums[0, x] + w3 * a + w4 * b + w5 * c + w6 * d
                    sums[1, x] = sums[1, x] + w2 * a + w3 * b + w4 * c + w5 * d
                    sums[2, x] = sums[2, x] + w1 * a + w2 * b + w3 * c + w4 * d
                    sums[3, x] = sums[3, x] + w0 * a + w1 * b + w2 * c + w3 * d
            for row in range(min(4, bottom - top - y)):
                _copy(sums[row, :count], filtered[y + row, left:])
    return filtered


@kernel(inline=True)
def _copy(source: Array, target: Array) -> None:
    # numba's slice assignment is several times slower than this loop, and takes seconds to compile.
    for x in range(len(source)):
        target[x] = source[x]
