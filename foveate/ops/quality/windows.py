"""Means and covariances of two images in sliding windows, a row at a time so that they stay in the cache."""

import numpy as np

from foveate.chunks.jit import kernel, unsigned
from foveate.chunks.variables import Array

# With d = b - a, the rows of moments are the windows' means of a, d, a a, a d and d d. Where the images are
# alike d is small, so that float32 loses nothing. `a` has `middle` taken off for the same reason.
MOMENTS = 5
_RUN, _MOST_UNROLLED = 64, 11


def gaussian_window(size: int, sigma: float, dtype: type) -> Array:
    taps = np.exp(-0.5 * ((np.arange(size) - size // 2) / sigma) ** 2)
    return (taps / taps.sum()).astype(dtype)


@kernel(inner=True)
def buffers(width: int, size: int, channels: int, like: Array) -> tuple[Array, Array, Array]:
    """The ring, a row of column sums, and the moments.

    They are whole vectors long, so no loop has a slow end.
    """
    outputs = -(-(width - (size - 1) * channels) // _RUN) * _RUN
    inputs = -(-(outputs + (size - 1) * channels) // _RUN) * _RUN
    return (
        np.zeros((size, MOMENTS, inputs), like.dtype),
        np.zeros(inputs, like.dtype),
        np.zeros((MOMENTS, outputs), like.dtype),
    )


@kernel(inner=True)
def push_row(a: Array, b: Array, middle: float, ring: Array, y: int) -> None:
    """Put row `y`'s five products into a ring of `(row, moment, x)`."""
    products = ring[y % len(ring)]
    own, change = products[0], products[1]
    for x in range(a.shape[1]):
        own[x] = ring.dtype.type(a[y, x]) - middle
    for x in range(a.shape[1]):
        change[x] = ring.dtype.type(b[y, x]) - ring.dtype.type(a[y, x])
    for moment, first, second in ((2, own, own), (3, own, change), (4, change, change)):
        product = products[moment]
        for x in range(len(product)):
            product[x] = first[x] * second[x]


@kernel(reorder=True, inner=True)
def window_moments(
    ring: Array, top: int, taps: tuple[float, ...], channels: int, column: Array, moments: Array
) -> None:
    """The moments of the windows that start at row `top`. As a tuple, the taps unroll."""
    size = len(taps)
    flat, row_length, width = ring.reshape(-1), ring[0].size, unsigned(ring.shape[2])
    turned = np.empty(size, ring.dtype)
    for k in range(size):
        turned[(top + k) % size] = taps[k]
    for moment in range(MOMENTS):
        start, line = unsigned(moment) * width, moments[moment]
        if size > _MOST_UNROLLED:
            column[:], line[:] = 0, 0
            for k in range(size):
                _add_scaled(column, turned[k], ring[k, moment])
            for k in range(size):
                _add_scaled(line, taps[k], column[k * channels :])
            continue
        for x in range(width):
            total = ring.dtype.type(0)
            for k in range(len(taps)):
                total += turned[k] * flat[unsigned(k * row_length) + start + x]
            column[x] = total
        for x in range(unsigned(len(line))):
            total = ring.dtype.type(0)
            for k in range(len(taps)):
                total += taps[k] * column[x + unsigned(k * channels)]
            line[x] = total


@kernel(inline=True)
def _add_scaled(sums: Array, weight: float, values: Array) -> None:
    for x in range(len(sums)):
        sums[x] += weight * values[x]
