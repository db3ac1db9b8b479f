"""Disjoint sets for kernels, as each node's parent. A parent's number is never above its child's."""

from foveate.chunks.jit import kernel, unsigned
from foveate.chunks.variables import Array


@kernel(inline=True)
def find_root(parents: Array, node: int) -> int:
    while parents[unsigned(node)] != node:
        parent = parents[unsigned(node)]
        parents[unsigned(node)] = parents[unsigned(parent)]
        node = parents[unsigned(parent)]
    return node


@kernel(inline=True)
def join(parents: Array, first: int, second: int) -> None:
    a, b = find_root(parents, first), find_root(parents, second)
    parents[unsigned(max(a, b))] = min(a, b)


@kernel(inline=True)
def number_sets(parents: Array) -> int:
    """Replace the parents by the sets' numbers, in the order of their first members. Returns their count."""
    count = 0
    for node in range(len(parents)):
        is_first = parents[node] == node
        parents[node] = count if is_first else parents[unsigned(parents[node])]
        count += is_first
    return count
