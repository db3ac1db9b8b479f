"""Nearness and farness as predictions of gaze (Gautier 2012, section 2.6.1)."""

from typing import Annotated

import numpy as np
from annotated_types import Gt

from foveate.chunks.operator import operator
from foveate.chunks.variables import Array

Metres = Annotated[float, Gt(0)]

# The sigmoid goes from 12 % to 88 % over a tenth of the depth range.
_STEEPNESS = 40


def _plane(depth: Array, threshold: float | None, near: bool) -> Array:
    known = ~np.isnan(depth)
    nearest, farthest = float(np.fmin.reduce(depth, axis=None)), float(np.fmax.reduce(depth, axis=None))
    if not farthest > nearest:
        return np.ones(depth.shape, np.float32)
    span = farthest - nearest
    place = ((depth - np.float64(nearest)) / span).astype(np.float32)
    split = 0.5 if threshold is None else (threshold - nearest) / span
    if near:
        place, split = 1 - place, 1 - split
    # Once the whole scene is on the other side, the sigmoid's shape is kept and its underflow avoided.
    plane = place / (1 + np.exp(_STEEPNESS * (min(split, 1.5) - place)))
    plane[~known] = plane.mean(where=known)
    return plane


@operator(output="saliency")
def foreground(depth: Array, *, threshold: Metres | None = None) -> Array:
    """Nearness, cut off by a sigmoid beyond half the scene's depth range.

    Unknown pixels get the mean of the others. Depth that is constant or all unknown gives a uniform map.

    Parameters
    ----------
    threshold
        Split at this many metres instead.

    Examples
    --------
    >>> foreground([[1, 2, 4, 5, np.nan]]).round(2)
    array([[1.  , 0.75, 0.  , 0.  , 0.44]], dtype=float32)
    """
    return _plane(depth, threshold, near=True)


@operator(output="saliency")
def background(depth: Array, *, threshold: Metres | None = None) -> Array:
    """Farness, cut off by a sigmoid nearer than half the scene's depth range.

    Unknown pixels get the mean of the others. Depth that is constant or all unknown gives a uniform map.

    Parameters
    ----------
    threshold
        Split at this many metres instead.
    """
    return _plane(depth, threshold, near=False)
