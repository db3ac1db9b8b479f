"""Predictions that ignore the image."""

from typing import Annotated

import numpy as np
from annotated_types import Ge

from foveate.chunks.operator import operator
from foveate.chunks.variables import Array, Shape


@operator(output="saliency")
def center_bias(shape: Shape, *, width: Annotated[float, Ge(0.01)] = 0.25) -> Array:
    """A Gaussian at the image's centre, with the image's proportions and a peak of 1.

    Parameters
    ----------
    width
        The standard deviation as a share of each side.

    Examples
    --------
    >>> center_bias((1, 3), width=1 / 3).round(2)
    array([[0.61, 1.  , 0.61]], dtype=float32)
    """
    return np.outer(center_profile(shape[0], width), center_profile(shape[1], width))


def center_profile(size: int, width: float) -> Array:
    # Offsets from the middle are exact, so mirrored pixels tie exactly.
    return np.exp(-0.5 * ((np.arange(size) - (size - 1) / 2) / (size * width)) ** 2).astype(np.float32)


@operator(output="saliency")
def uniform(shape: Shape) -> Array:
    """The same value everywhere: chance, as a model or a baseline."""
    return np.ones(shape, np.float32)
