"""Simulated sensor noise."""

from typing import Annotated

import numpy as np
from annotated_types import Ge

from foveate.chunks.digests import digest
from foveate.chunks.operator import operator
from foveate.chunks.variables import Array, Variable
from foveate.ops.filters.levels import full_scale, like


@operator(output=Variable("picture", "image", "the input, changed", dtype="input"))
def add_noise(
    picture: Array, *, sigma: Annotated[float, Ge(0)] = 10.0, seed: Annotated[int, Ge(0)] = 0
) -> Array:
    """Add Gaussian noise to each channel. The picture keeps its type and stays between black and white.

    Parameters
    ----------
    sigma
        The standard deviation, where white is 255.
    seed
        Fixes the noise, together with the picture's values, so that each item gets another.
    """
    white, rng = full_scale(picture), np.random.default_rng([seed, digest(picture)])
    noisy = picture + rng.standard_normal(picture.shape, np.float32) * np.float32(sigma * white / 255)
    return like(np.atleast_3d(noisy.clip(min(0, picture.min()), max(white, picture.max()))), picture)
