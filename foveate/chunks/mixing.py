"""SplitMix64, for digests that add up and for random draws inside kernels."""

import numpy as np

from foveate.chunks.jit import kernel
from foveate.chunks.variables import Array


@kernel(inline=True)
def mixed(counter: np.uint64, salt: np.uint64) -> np.uint64:
    """64 well-mixed bits for each value of a counter."""
    z = counter * np.uint64(0x9E3779B97F4A7C15) + salt
    z = (z ^ (z >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    z = (z ^ (z >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return z ^ (z >> np.uint64(31))


@kernel()
def mixed_sum(bits: Array, top: int, left: int) -> np.uint64:
    """The sum of the mix of each value with its place."""
    total = np.uint64(0)
    for y in range(bits.shape[0]):
        row = np.uint64(top + y) << np.uint64(32)
        for x in range(bits.shape[1]):
            total += mixed(row + np.uint64(left + x), np.uint64(bits[y, x]))
    return total
