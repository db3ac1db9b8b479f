"""Visual information fidelity (Sheikh and Bovik 2006), in its authors' multi-scale pixel form."""

import cv2
import numpy as np

from foveate.chunks.jit import kernel
from foveate.chunks.variables import Array
from foveate.ops.quality.pairs import require_side
from foveate.ops.quality.windows import buffers, gaussian_window, push_row, window_moments

_SIDES = (17, 9, 5, 3)
# The variance of the visual noise, and one that counts as none, for values up to 255.
_NOISE, _NONE = 2.0, 1e-10


def information_fidelity(a: Array, b: Array, weights: Array | None, peak: float) -> float:
    """A small image gets the scales that fit."""
    require_side(a, _SIDES[0])
    a, b = a * np.float64(255 / peak), b * np.float64(255 / peak)
    weights = np.ones(a.shape) if weights is None else weights.astype(np.float64)
    kept = held = count = 0.0
    for side in _SIDES:
        taps, margin = gaussian_window(side, side / 5, np.float64), side // 2
        inner = slice(margin, -margin), slice(margin, -margin)
        if side < _SIDES[0]:
            a, b, weights = (
                cv2.sepFilter2D(each, -1, taps, taps)[inner][::2, ::2].copy() for each in (a, b, weights)
            )
        if min(a.shape) < side:
            break
        sums = _information(a, b, np.ascontiguousarray(weights[inner]), tuple(taps))
        kept, held, count = kept + sums[0], held + sums[1], count + weights[inner].sum()
    # A flat reference holds no information, so none of it can be lost.
    return (kept / held if held > 1e-6 else 1.0) if count else np.nan


@kernel()
def _information(a: Array, b: Array, weights: Array, taps: tuple[float, ...]) -> tuple[float, float]:
    """Each window models b as `gain` times a, plus noise. Returns what b keeps of a, and what a holds."""
    ring, column, moments = buffers(a.shape[1], len(taps), 1, a)
    kept = held = 0.0
    for y in range(len(a)):
        push_row(a, b, 128.0, ring, y)
        top = y + 1 - len(taps)
        if top < 0:
            continue
        window_moments(ring, top, taps, 1, column, moments)
        for x in range(weights.shape[1]):
            mean, change = moments[0, x], moments[1, x]
            variance, shared = moments[2, x] - mean * mean, moments[3, x] - mean * change
            if variance < _NONE or not weights[top, x]:
                continue
            covariance = variance + shared
            gain = max(covariance, 0.0) / (variance + _NONE)
            residue = max(covariance + shared + moments[4, x] - change * change - gain * covariance, _NONE)
            kept += weights[top, x] * np.log(1 + gain * gain * variance / (residue + _NOISE))
            held += weights[top, x] * np.log(1 + variance / _NOISE)
    return kept, held
