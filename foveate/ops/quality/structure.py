"""SSIM (Wang and others 2004) and its multi-scale form (Wang, Simoncelli and Bovik 2003)."""

import cv2
import numpy as np

from foveate.chunks.jit import f32, kernel
from foveate.chunks.variables import Array, read_only
from foveate.ops.quality.pairs import require_side
from foveate.ops.quality.windows import buffers, gaussian_window, push_row, window_moments

_SIDE = 11
_TAPS = tuple(gaussian_window(_SIDE, 1.5, np.float32))
_EXPONENTS = np.array([0.0448, 0.2856, 0.3001, 0.2363, 0.1333])


def similarity(a: Array, b: Array, weights: Array | None, peak: float) -> tuple[float, float]:
    """The mean SSIM over whole windows, and the mean of its contrast and structure terms alone."""
    require_side(a, _SIDE)
    channels, margin = a[0, 0].size, _SIDE // 2
    if weights is not None:
        weights = np.repeat(weights[margin:-margin, margin:-margin], channels, axis=1)
        if not weights.any():
            return np.nan, np.nan
    a, b = (read_only(each.reshape(len(each), -1)) for each in (a, b))
    return _similarity(a, b, weights, channels, f32(peak), _TAPS)


def multiscale_similarity(a: Array, b: Array, weights: Array | None, peak: float) -> float:
    """An image too small for five scales gets those that fit, with their exponents scaled up to match."""
    require_side(a, _SIDE)
    exponents, terms = _EXPONENTS[: int(np.log2(min(a.shape) // _SIDE)) + 1], []
    for scale in range(len(exponents)):
        if scale:
            a, b, weights = _halved(a), _halved(b), None if weights is None else _halved(weights)
        whole, contrast = similarity(a, b, weights, peak)
        terms.append(whole if scale == len(exponents) - 1 else contrast)
    # A mask along the border may hold no whole window at the coarse scales.
    if not (known := ~np.isnan(terms)).any():
        return np.nan
    return float(
        np.prod(np.maximum(terms, 0)[known] ** (exponents[known] * _EXPONENTS.sum() / exponents[known].sum()))
    )


def _halved(plane: Array) -> Array:
    height, width = plane.shape[0] // 2, plane.shape[1] // 2
    return cv2.resize(plane[: 2 * height, : 2 * width], (width, height), interpolation=cv2.INTER_AREA)


@kernel(reorder=True)
def _similarity(
    a: Array, b: Array, weights: Array | None, channels: int, peak: float, taps: tuple[float, ...]
) -> tuple[float, float]:
    height, width = a.shape
    middle, two = peak / f32(2), f32(2)
    c1, c2 = (f32(0.01) * peak) ** 2, (f32(0.03) * peak) ** 2
    ring, column, moments = buffers(width, len(taps), channels, np.empty(0, np.float32))
    whole = contrast = count = 0.0
    for y in range(height):
        push_row(a, b, middle, ring, y)
        top = y + 1 - len(taps)
        if top < 0:
            continue
        window_moments(ring, top, taps, channels, column, moments)
        row_whole = row_contrast = row_count = f32(0)
        for x in range(width - (len(taps) - 1) * channels):
            mean, change = moments[0, x], moments[1, x]
            covariance = moments[2, x] + moments[3, x] - mean * (mean + change)
            structure = two * covariance + c2
            structure /= structure + (moments[4, x] - change * change)
            light = two * (mean + middle) * (mean + middle + change) + c1
            weight = f32(1) if weights is None else weights[top, x]
            row_whole += weight * structure * light / (light + change * change)
            row_contrast += weight * structure
            row_count += weight
        whole, contrast, count = whole + row_whole, contrast + row_contrast, count + row_count
    return whole / count, contrast / count
