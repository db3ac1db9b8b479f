"""The best one-to-one matching of nearby pixels, kept up to date while pixels come and go.

It is the Hungarian method. Every node has a price; an edge's gain is at most the sum of its ends' prices,
equal to it if they are matched, and an unmatched node's price is 0. A change breaks that at one node, and one
search for a shortest path repairs it.
"""

from heapq import heappop, heappush
from typing import NamedTuple

import numpy as np

from foveate.chunks.jit import kernel, signed
from foveate.chunks.variables import Array
from foveate.errors import FoveateError

MAX_PAIRS = 2**27
# Gains are multiples of this. Each pixel adds a fixed share of it, so that a tie always ends the same way.
GRAIN = 2**16

_FAR = 2**62


class Graph(NamedTuple):
    """The found pixels come first, then the true ones. A node's edges are `starts[node]:starts[node + 1]`."""

    starts: Array
    others: Array
    gains: Array


class _State(NamedTuple):
    alive: Array
    mates: Array
    prices: Array
    distances: Array
    parents: Array
    reached: Array


def disc(radius: float, shape: tuple[int, ...]) -> tuple[Array, Array]:
    """The offsets `(dy, dx)` within a radius that can stay in an image, and their lengths."""
    down, across = (min(int(radius), side - 1) for side in shape)
    offsets = np.mgrid[-down : down + 1, -across : across + 1].reshape(2, -1).T
    lengths = np.hypot(*offsets.T)
    return np.ascontiguousarray(offsets[lengths <= radius]), lengths[lengths <= radius]


def numbered(pixels: Array, shape: tuple[int, ...]) -> tuple[Array, Array]:
    """A node for each distinct flat index: as a map with -1 elsewhere, and for each of the given ones."""
    used = np.zeros(shape, bool)
    used.ravel()[pixels] = True
    nodes = np.full(shape, -1, np.int32)
    nodes[used] = np.arange(np.count_nonzero(used))
    return nodes, nodes.ravel()[pixels]


def graph_of(nodes: Array, truth: Array, offsets: Array, gains: Array) -> Graph:
    points, count = np.flatnonzero(truth), int(nodes.max()) + 1
    degrees = np.zeros(count + len(points) + 1, np.int64)
    if len(points) * len(offsets) <= 64 * MAX_PAIRS:
        _link(nodes, points, offsets, gains, Graph(degrees, np.empty(0, np.int32), gains))
    if len(points) * len(offsets) > 64 * MAX_PAIRS or degrees.sum() > 2 * MAX_PAIRS:
        raise FoveateError(f"over {MAX_PAIRS:,} pairs of pixels are within the tolerance; lower it")
    starts = np.cumsum(degrees)
    graph = Graph(starts, np.empty(starts[-1], np.int32), np.empty(starts[-1], np.int64))
    if starts[-1]:
        _link(nodes, points, offsets, gains, graph)
    return graph


@kernel(allocates=False)
def _link(nodes: Array, points: Array, offsets: Array, gains: Array, graph: Graph) -> None:
    """Count each node's edges or, if there is room for them, fill them in from its end."""
    (height, width), (starts, others, edge_gains) = nodes.shape, graph
    for at, point in enumerate(points):
        true, row, column = len(starts) - 1 - len(points) + at, point // width, point % width
        for offset in range(len(offsets)):
            y, x = row + offsets[offset, 0], column + offsets[offset, 1]
            found = nodes[y, x] if 0 <= y < height and 0 <= x < width else -1
            if found < 0:
                continue
            if not len(others):
                starts[found] += 1
                starts[true] += 1
                continue
            gain = gains[offset] * GRAIN + ((y * width + x) * 0x9E3779B1 >> 16) % GRAIN
            for node, other in ((signed(found), true), (true, signed(found))):
                starts[node] -= 1
                others[starts[node]], edge_gains[starts[node]] = other, gain


@kernel(inner=True)
def _settle(root: int, graph: Graph, state: _State, heap: list[tuple[int, int]]) -> None:
    """Match an unmatched node along the cheapest path, which ends at a free node or by freeing one."""
    (starts, others, gains), (alive, mates, prices, distances, parents, reached) = graph, state
    best, end, freed, count = prices[root], -1, root, 0
    node, distance = root, 0
    while True:
        if distance + prices[node] < best:
            best, end, freed = distance + prices[node], mates[node], node
        for edge in range(starts[node], starts[node + 1]):
            other = others[edge]
            further = distance + prices[node] + prices[other] - gains[edge]
            if further < best and alive[other] and further < distances[other]:
                reached[count] = other
                count += distances[other] == _FAR
                distances[other], parents[other] = further, node
                if mates[other] < 0:
                    best, end, freed = further, other, -1
                else:
                    heappush(heap, (further, signed(other)))
        while heap and heap[0][0] > distances[heap[0][1]]:
            heappop(heap)
        if not heap or heap[0][0] >= best:
            break
        distance, other = heappop(heap)
        node = mates[other]
    heap.clear()

    prices[root] -= best
    for other in reached[:count]:
        if distances[other] < best:
            prices[other] += best - distances[other]
            prices[mates[other]] -= best - distances[other]
        distances[other] = _FAR
    if freed >= 0:
        mates[freed] = -1
    while end >= 0:
        node = parents[end]
        mates[end], mates[node], end = node, end, mates[node]


@kernel()
def follow(graph: Graph, changes: Array, ends: Array, hits: Array) -> tuple[Array, Array]:
    """Switch the nodes in `changes` on or off. At each of `ends`, mark in `hits[end]` those that are matched.

    Returns how many were matched each time, and at last each found node's partner among the true ones.
    """
    starts, others, gains = graph
    size, found = len(starts) - 1, hits.shape[1]
    alive, mates, prices = np.arange(size) >= found, np.full(size, -1), np.zeros(size, np.int64)
    state = _State(
        alive, mates, prices, np.full(size, _FAR), np.empty(size, np.int64), np.empty(size + 1, np.int64)
    )
    heap, matched = [(0, 0) for _ in range(0)], np.zeros(len(ends), np.int64)
    for step, end in enumerate(ends):
        batch = changes[ends[step - 1] if step else 0 : end]
        arrivals = [node for node in batch if not alive[node] and starts[node] < starts[node + 1]]
        for node in batch:
            if alive[node] and mates[node] >= 0:
                mates[mates[node]], mates[node] = -1, -1
            alive[node] = False
        # Newcomers go first: most take the place of a pixel that has just left.
        for node in arrivals:
            alive[node], prices[node] = True, 0
            for edge in range(starts[node], starts[node + 1]):
                prices[node] = max(prices[node], gains[edge] - prices[others[edge]])
            if prices[node]:
                _settle(signed(node), graph, state, heap)
        for true in range(found, size):
            if mates[true] < 0 < prices[true]:
                _settle(true, graph, state, heap)
        for mate in mates[found:]:
            if mate >= 0:
                hits[step, mate] = True
                matched[step] += 1
    return matched, np.where(mates[:found] < 0, -1, mates[:found] - found)
