"""Fixations as maps."""

import numpy as np

from foveate.chunks.jit import LANES, aligned_zeros, kernel
from foveate.chunks.operator import operator
from foveate.chunks.variables import Array, Shape, Variable
from foveate.ops.filters.gaussian import Sigma, blur, gaussian_taps, reflect

_USUAL_PIXELS_PER_DEGREE = 24.0  # OSIE's


def one_degree(pixels_per_degree: float | None) -> float:
    """In pixels, by the item's viewing geometry if that is known."""
    return pixels_per_degree if pixels_per_degree and pixels_per_degree > 0 else _USUAL_PIXELS_PER_DEGREE


def blur_width(sigma: float | None, pixels_per_degree: float | None) -> float:
    return one_degree(pixels_per_degree) if sigma is None else sigma


@operator(output=Variable("counts", "map", "the number of fixations on each pixel", "uint32"))
def fixation_counts(shape: Shape, x: Array, y: Array) -> Array:
    """Count the fixations on each pixel.

    Examples
    --------
    >>> fixation_counts((1, 3), x=[0.2, 0.9, 2.5], y=[0, 0, 0])
    array([[2, 0, 1]], dtype=uint32)
    """
    counts = np.zeros(shape, np.uint32)
    np.add.at(counts, (y.astype(np.intp), x.astype(np.intp)), np.uint32(1))
    return counts


@operator(output="density")
def fixation_density(
    shape: Shape, x: Array, y: Array, pixels_per_degree: float | None = None, *, sigma: Sigma | None = None
) -> Array:
    """Blur the fixation counts into a density that sums to 1.

    An item without fixations gets zeros, which every score takes as "no observers".

    Parameters
    ----------
    sigma
        The Gaussian's standard deviation in pixels. By default one degree of visual angle, or else 24.
    """
    sigma = blur_width(sigma, pixels_per_degree)
    taps = gaussian_taps(sigma)
    # One stamp per fixation costs less than blurring the whole image, until there are very many.
    if len(x) * len(taps) > shape[0] * shape[1]:
        return blur.function(fixation_counts.function(shape, x, y) / np.float32(len(x)), sigma=sigma)
    order = np.argsort(y, kind="stable")
    return _stamp(shape[0], shape[1], x[order].astype(np.intp), y[order].astype(np.intp), taps)


@kernel(inner=True)
def _add_profile(centre: int, size: int, taps: Array, profile: Array, start: int) -> None:
    """Add the taps around `centre`, folded back at the borders, to a profile that begins at `start`."""
    for k in range(len(taps)):
        profile[reflect(centre - len(taps) // 2 + k, size) - start] += taps[k]


@kernel()
def _stamp(height: int, width: int, columns: Array, rows: Array, taps: Array) -> Array:
    """The mean of one separable Gaussian per fixation, built a row at a time. `rows` ascends."""
    count, radius = len(rows), len(taps) // 2
    # Profiles start and end on cache lines, so the inner loop is whole aligned vectors.
    span = (len(taps) + 2 * LANES - 2) // LANES * LANES
    across, down = aligned_zeros(count * span).reshape(count, span), np.zeros((count, len(taps)), np.float32)
    left = np.empty(count, np.intp)
    for n in range(count):
        left[n] = max(0, columns[n] - radius) // LANES * LANES
        _add_profile(columns[n], width, taps, across[n], left[n])
        _add_profile(rows[n], height, taps, down[n], rows[n] - radius)
    density, line = np.empty((height, width), np.float32), aligned_zeros(width + span)
    share = np.float32(1 / max(count, 1))
    first = stop = 0
    for y in range(height):
        while first < count and rows[first] + radius < y:
            first += 1
        while stop < count and rows[stop] - radius <= y:
            stop += 1
        for n in range(first, stop):
            weight, start = down[n, y - rows[n] + radius] * share, np.uintp(left[n])
            for k in range(np.uintp(span)):
                line[start + k] += weight * across[np.uintp(n), k]
        for x in range(width):
            density[y, x], line[x] = line[x], 0
    return density
