"""Smoothing that keeps edges."""

from math import ceil
from typing import Annotated

import numpy as np
from annotated_types import Gt, Interval

from foveate.chunks.jit import f32, kernel
from foveate.chunks.operator import operator
from foveate.chunks.variables import Array


@operator(output="picture", halo=lambda sigma: sigma)
def bilateral(
    picture: Array,
    *,
    sigma: Annotated[float, Interval(ge=1, le=50)] = 4.0,
    contrast: Annotated[float, Gt(0)] = 30.0,
) -> Array:
    """Smooth within regions and not across edges, with Smith and Brady's bilateral filter.

    A pixel is left out of its own mean, so an isolated one is replaced. Colours are filtered one by one.

    Parameters
    ----------
    sigma
        The standard deviation of the spatial weight, in pixels, and the radius of the disc that counts.
    contrast
        The standard deviation of the weight for differences, in the picture's own values.
    """
    margin, planes = ceil(sigma), np.moveaxis(np.atleast_3d(picture), 2, 0).astype(np.float32)
    padded = (np.pad(plane, margin, "symmetric") for plane in planes)
    return np.dstack([_smoothed(plane, margin, sigma, contrast) for plane in padded])


@kernel(inline=True)
def _decay(exponent: float) -> float:
    """exp(-exponent) within 0.1 % up to 10, in steps that vectorise."""
    part = min(exponent, f32(60)) * f32(1 / 16)
    growth = f32(1) + part * (f32(1) + part * (f32(1 / 2) + part * (f32(1 / 6) + part * f32(1 / 22))))
    growth *= growth
    growth *= growth
    growth *= growth
    return f32(1) / (growth * growth)


@kernel()
def _smoothed(padded: Array, margin: int, sigma: float, contrast: float) -> Array:
    height, width, sharpness = len(padded) - 2 * margin, padded.shape[1] - 2 * margin, f32(0.5 / contrast**2)
    out, weights = np.zeros((height, width), np.float32), np.empty(width, np.float32)
    for y in range(height):
        centres, sums = padded[y + margin, margin:], out[y]
        weights[:] = 0
        for dy in range(-margin, margin + 1):
            for dx in range(-margin, margin + 1):
                if 0 < dy * dy + dx * dx <= sigma**2:
                    others, far = (
                        padded[y + margin + dy, margin + dx :],
                        f32((dy * dy + dx * dx) / (2 * sigma**2)),
                    )
                    for x in range(width):
                        change = others[x] - centres[x]
                        weight = _decay(far + change * change * sharpness)
                        sums[x] += weight * change
                        weights[x] += weight
        for x in range(width):
            sums[x] = centres[x] + sums[x] / weights[x]
    return out
