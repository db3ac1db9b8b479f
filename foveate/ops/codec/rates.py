"""Comparing rate-distortion curves."""

import warnings

import numpy as np
from numpy.typing import ArrayLike

from foveate.chunks.variables import Array
from foveate.errors import FoveateError


def bd_rate(anchor_rate: ArrayLike, anchor_quality: ArrayLike, rate: ArrayLike, quality: ArrayLike) -> float:
    """Bjøntegaard's rate: how many per cent more bits a codec takes than the anchor, at equal quality.

    Log rate is interpolated by PCHIP, and averaged over the qualities that both reach. Points may come in any
    order, and infinite qualities stay out. Curves that do not overlap give NaN, with a warning.

    Examples
    --------
    >>> round(bd_rate([2, 4, 8], [30, 35, 40], [4, 1, 2], [40, 30, 35]), 6)
    -50.0
    """
    found, why = bd_rate_or_reason(anchor_rate, anchor_quality, rate, quality)
    if why:
        warnings.warn(f"no BD-rate: {why}", stacklevel=2)
    return found


def bd_rate_or_reason(
    anchor_rate: ArrayLike, anchor_quality: ArrayLike, rate: ArrayLike, quality: ArrayLike
) -> tuple[float, str]:
    from scipy.interpolate import PchipInterpolator

    curves = _curve(anchor_rate, anchor_quality), _curve(rate, quality)
    if min(len(qualities) for qualities, _ in curves) < 2:
        return np.nan, "a curve has fewer than two finite qualities"
    low, high = max(qualities[0] for qualities, _ in curves), min(qualities[-1] for qualities, _ in curves)
    if low >= high:
        return np.nan, "the curves share no range of quality"
    anchor, other = (PchipInterpolator(*curve).integrate(low, high) for curve in curves)
    return float(100 * np.expm1((other - anchor) / (high - low))), ""


def _curve(rate: ArrayLike, quality: ArrayLike) -> tuple[Array, Array]:
    """Ascending qualities, each with its least log rate."""
    rates, qualities = np.asarray(rate, float), np.asarray(quality, float)
    if rates.ndim != 1 or rates.shape != qualities.shape:
        raise FoveateError(f"a curve needs a quality for each rate, not {qualities.shape} for {rates.shape}")
    if (rates <= 0).any():
        raise FoveateError("rates must be positive")
    finite = np.isfinite(rates) & np.isfinite(qualities)
    order = np.lexsort((rates[finite], qualities[finite]))
    distinct, first = np.unique(qualities[finite][order], return_index=True)
    return distinct, np.log(rates[finite][order][first])
