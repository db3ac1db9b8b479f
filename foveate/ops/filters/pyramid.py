"""The Gaussian pyramid. Every level covers the same field, so nothing shifts between levels."""

from collections.abc import Sequence

import cv2
import numpy as np

from foveate.chunks.jit import kernel
from foveate.chunks.variables import Array
from foveate.ops.filters.gaussian import reflect


def resize(plane: Array, shape: Sequence[int]) -> Array:
    """Linear interpolation between pixel centres."""
    return cv2.resize(plane, (shape[1], shape[0]), interpolation=cv2.INTER_LINEAR)


@kernel(inner=True)
def _binomial(size: int) -> Array:
    """Taps from offset -2, centred between two pixels on an even side and on a pixel on an odd one."""
    even, odd = (1, 5, 10, 10, 5, 1), (2, 8, 12, 8, 2, 0)
    return np.array(odd if size % 2 else even, np.float32) / np.float32(32)


@kernel()
def halve(plane: Array) -> Array:
    """Low-pass and subsample a float32 plane."""
    height, width = plane.shape
    halved = np.empty(((height + 1) // 2, (width + 1) // 2), np.float32)
    v0, v1, v2, v3, v4, v5 = _binomial(height)
    h0, h1, h2, h3, h4, h5 = _binomial(width)
    line = np.empty(width + 5, np.float32)
    for y in range(halved.shape[0]):
        a, b, c = plane[reflect(2 * y - 2, height)], plane[reflect(2 * y - 1, height)], plane[2 * y]
        d, e = plane[reflect(2 * y + 1, height)], plane[reflect(2 * y + 2, height)]
        f = plane[reflect(2 * y + 3, height)]
        for x in range(width):
            line[x + 2] = v0 * a[x] + v1 * b[x] + v2 * c[x] + v3 * d[x] + v4 * e[x] + v5 * f[x]
        for outside in (-2, -1, width, width + 1, width + 2):
            line[outside + 2] = line[reflect(outside, width) + 2]
        for x in range(halved.shape[1]):
            left = h0 * line[2 * x] + h1 * line[2 * x + 1] + h2 * line[2 * x + 2]
            halved[y, x] = left + h3 * line[2 * x + 3] + h4 * line[2 * x + 4] + h5 * line[2 * x + 5]
    return halved


def gaussian_pyramid(plane: Array, levels: int) -> list[Array]:
    """Level 0 is the plane itself; each further level is half the size."""
    pyramid = [plane]
    while len(pyramid) < levels:
        pyramid.append(halve(pyramid[-1]))
    return pyramid
