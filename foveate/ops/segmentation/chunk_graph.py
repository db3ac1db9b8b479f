"""The chunk graph. scikit-image's takes 25 times as long for ten times the pixels."""

import numpy as np

from foveate.chunks.jit import kernel, signed, unsigned
from foveate.chunks.operator import operator
from foveate.chunks.parameters import Positive
from foveate.chunks.variables import Array
from foveate.ops.filters.levels import full_scale, luma
from foveate.ops.filters.sets import find_root, number_sets


@operator(output="labels")
def chunk_graph(picture: Array, *, coarseness: Positive = 20.0) -> Array:
    """Join neighbours in order of likeness, while they differ by less than the grey within them varies.

    This is Felzenszwalb and Huttenlocher's method, which Monteiro calls the chunk graph.

    Parameters
    ----------
    coarseness
        A region of n pixels tolerates this much more over n, where white is 255.
    """
    grey = luma(picture) * np.float32(255 / full_scale(picture))
    edges = _edges(grey)
    edges.sort()
    return _joined(grey, edges, coarseness)


@kernel(inline=True)
def _step(direction: int, width: int) -> int:
    """To the pixel on the right, or to one of the three below."""
    return width + direction - 2 if direction else 1


@kernel()
def _edges(grey: Array) -> Array:
    """Each is one number: its cost's bits, its first pixel and its direction. So ties keep their order."""
    (height, width), values, count = grey.shape, grey.ravel(), 0
    edges, cost = np.empty(4 * grey.size, np.int64), np.empty(1, np.float32)
    bits = cost.view(np.int32)
    for at in range(grey.size):
        x = at % width
        for direction in range(4 if at < (height - 1) * width else 1):
            if 0 <= x + (direction - 2 if direction else 1) < width:
                cost[0] = abs(values[at] - values[at + _step(direction, width)])
                edges[count], count = signed(bits[0]) << 32 | 4 * at + direction, count + 1
    return edges[:count]


@kernel()
def _joined(grey: Array, edges: Array, coarseness: float) -> Array:
    parents, sizes = np.arange(grey.size, dtype=np.int32), np.ones(grey.size, np.int32)
    limits, bits = np.full(grey.size, coarseness, np.float32), np.empty(1, np.int32)
    cost = bits.view(np.float32)
    for edge in edges:
        at, bits[0] = (edge & 0xFFFFFFFF) >> 2, edge >> 32
        a, b = find_root(parents, at), find_root(parents, at + _step(edge & 3, grey.shape[1]))
        kept, lost = unsigned(min(a, b)), unsigned(max(a, b))
        if a != b and cost[0] < min(limits[kept], limits[lost]):
            parents[lost], sizes[kept] = kept, sizes[kept] + sizes[lost]
            limits[kept] = cost[0] + coarseness / sizes[kept]
    number_sets(parents)
    return parents.reshape(grey.shape)
