"""The kernel of digests that add up."""

import numpy as np

from foveate.chunks.jit import kernel
from foveate.chunks.variables import Array


@kernel()
def mixed_sum(bits: Array, top: int, left: int) -> np.uint64:
    """The sum of SplitMix64's mix of each value with its place."""
    total = np.uint64(0)
    for y in range(bits.shape[0]):
        row = np.uint64(top + y) << np.uint64(32)
        for x in range(bits.shape[1]):
            z = (row + np.uint64(left + x)) * np.uint64(0x9E3779B97F4A7C15) + np.uint64(bits[y, x])
            z = (z ^ (z >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
            z = (z ^ (z >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
            total += z ^ (z >> np.uint64(31))
    return total
