"""The centre feature of the time-dependent mixture: a Gaussian cut off at the image's edges."""

import numpy as np
from scipy.optimize import brentq
from scipy.special import erf

from foveate.chunks.variables import Array
from foveate.ops.saliency.weights import mixture_weights

_NARROWEST, _WIDEST = 0.01, 1.0
_ROUNDS = 200


def center_density(offsets: Array, widths: Array) -> Array:
    """Over the uniform density, at `(fixation, 2)` offsets from the centre, in shares of a side."""
    return np.exp(-0.5 * ((offsets / widths) ** 2).sum(axis=1)) / _area(widths).prod()


def _area(width: Array | float) -> Array:
    return width * np.sqrt(2 * np.pi) * erf(0.5 / np.sqrt(2) / width)


def _variance(width: float) -> float:
    return float(width**2 * (1 - np.exp(-0.125 / width**2) / _area(width)))


def _width(variance: float) -> float:
    variance = np.clip(variance, _variance(_NARROWEST), _variance(_WIDEST))
    return brentq(lambda width: _variance(width) - variance, _NARROWEST, _WIDEST)


def fit_center(offsets: Array, rivals: Array) -> Array:
    """The most likely widths across and down, given the other features' densities at the same fixations.

    Each fixation counts as far as the centre explains it, so those that other features drew do not widen it.
    """
    shares, widths = np.ones(len(offsets)), np.zeros(2)
    for _ in range(_ROUNDS):
        before, widths = widths, np.array([_width(each) for each in shares @ offsets**2 / shares.sum()])
        if np.abs(widths - before).max() < 1e-5:
            break
        densities = np.column_stack([center_density(offsets, widths) + 1e-30, rivals])
        parts = densities * mixture_weights(densities)
        shares = parts[:, 0] / parts.sum(axis=1)
    return widths
