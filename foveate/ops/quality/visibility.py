"""The visual signal-to-noise ratio (Chandler and Hemami 2007), with its default display and viewing."""

import cv2
import numpy as np

from foveate.chunks.jit import f32
from foveate.chunks.variables import Array
from foveate.errors import FoveateError
from foveate.ops.quality.pairs import require_side

# Luminance is (_GAIN * value) ** _GAMMA, for values up to 255.
_GAIN, _GAMMA = 0.02874, 2.2
_LEVELS = 5
# Cycles per degree of each wavelet level, at 96 pixels an inch from 19.1 inches.
_FREQUENCIES = 96 * 19.1 * np.tan(np.radians(1)) / 2.0 ** np.arange(1, _LEVELS + 1)
_SHARE_OF_CONTRAST = 0.04
# The 9/7 wavelet's analysis filters, from the centre outward.
_LOW, _HIGH = (
    np.array([*half[:0:-1], *half], np.float32)
    for half in (
        (0.852698679009, 0.377402855613, -0.110624404418, -0.023849465020, 0.037828455507),
        (0.788485616406, -0.418092273222, -0.040689417609, 0.064538882629),
    )
)


def band_deviations(plane: Array) -> Array:
    """For each level, the root of the summed variances of its three sub-bands, over the filters' gain."""
    deviations = np.zeros(_LEVELS)
    for level in range(min(_LEVELS, int(np.log2(min(plane.shape))))):
        across = [cv2.filter2D(plane, -1, taps[None])[:, odd::2] for odd, taps in enumerate((_LOW, _HIGH))]
        plane, *bands = (
            cv2.filter2D(half, -1, taps[:, None])[odd::2]
            for half in across
            for odd, taps in enumerate((_LOW, _HIGH))
        )
        deviations[level] = np.sqrt(sum(band.var(dtype=np.float64) for band in bands)) / 2 ** (level + 1)
    return deviations


def _tolerated(contrasts: Array, visibility: float) -> Array:
    """Distortion contrasts by level that keep coarse-to-fine precedence.

    At visibility 0 they are thresholds.
    """
    b0, b1, b2 = 59.8 * (1 - visibility), -0.1258 + 1.1258 * visibility, -0.1087 - 0.8913 * visibility
    return contrasts / (b0 * _FREQUENCIES ** (b1 + b2 * np.log(_FREQUENCIES)))


def visual_snr(a: Array, b: Array, weights: Array | None, peak: float) -> float:
    """Infinite if the distortion is below the threshold of visibility. Outside a mask, there is none."""
    from scipy.optimize import brentq

    require_side(a, 2)
    if weights is not None and not weights.any():
        return np.nan
    a, b = (np.maximum(each * f32(255 / peak), 0) for each in (a, b))
    mean, light = float(a.mean(dtype=np.float64)), (_GAIN * a) ** _GAMMA
    error = np.clip(mean + (b - a) * (1 if weights is None else weights), 0, 255)
    if not np.ptp(error):
        return np.inf
    if not np.ptp(a):
        raise FoveateError(
            "the reference is uniform, so it has no contrast to measure the distortion against"
        )
    mean_light = float(light.mean(dtype=np.float64))
    signal, noise = (
        float(each.std(dtype=np.float64)) / mean_light for each in (light, (_GAIN * error) ** _GAMMA)
    )
    to_contrast = _GAIN * _GAMMA * (_GAIN * mean) ** (_GAMMA - 1) / mean_light
    contrasts = band_deviations(a) * to_contrast

    def excess(visibility: float) -> float:
        return float(np.linalg.norm(_tolerated(contrasts, visibility))) - noise

    if excess(0) >= 0:
        return np.inf
    best = _tolerated(contrasts, brentq(excess, 0, 1 - 1e-12) if excess(1 - 1e-12) > 0 else 0)
    precedence = np.linalg.norm(best - band_deviations(error) * to_contrast) / np.sqrt(2)
    return float(20 * np.log10(signal / (_SHARE_OF_CONTRAST * noise + (1 - _SHARE_OF_CONTRAST) * precedence)))
