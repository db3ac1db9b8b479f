"""The control that keeps a map's local structure and destroys its layout."""

from typing import Annotated

import numpy as np
from annotated_types import Ge

from foveate.chunks.digests import digest
from foveate.chunks.operator import operator
from foveate.chunks.variables import Array


@operator(output="picture")
def block_shuffle(
    picture: Array, *, size: Annotated[int, Ge(1)] = 64, seed: Annotated[int, Ge(0)] = 0
) -> Array:
    """Rearrange a map in square blocks. A fair score of the result is at chance.

    The map is first rolled by a random amount, so that the narrower blocks at its edges come from anywhere
    too.

    Parameters
    ----------
    size
        The blocks' side in pixels.
    seed
        Fixes the order, together with the map's values, so that each item gets another.
    """
    rng = np.random.default_rng([seed, digest(picture)])
    shuffled = np.roll(picture, tuple(rng.integers(picture.shape[:2])), axis=(0, 1))
    rows, columns = picture.shape[0] // size, picture.shape[1] // size
    whole = shuffled[: rows * size, : columns * size]
    blocks = whole.reshape(rows, size, columns, size, *picture.shape[2:])
    down, across = np.divmod(rng.permutation(rows * columns).reshape(rows, columns), max(columns, 1))
    whole[...] = blocks[down, :, across].swapaxes(1, 2).reshape(whole.shape)
    return shuffled
