"""The small regions of an over-segmentation: their means, and which of them touch."""

from typing import NamedTuple

import numpy as np

from foveate.chunks.jit import kernel, signed
from foveate.chunks.variables import Array
from foveate.ops.filters.sets import join, number_sets


class Borders(NamedTuple):
    """Each pair of regions that touch, the lower number first, with the count of cracks between them.

    `strength` is a map's sum over those cracks, of the larger value on their two sides.
    """

    first: Array
    second: Array
    length: Array
    strength: Array


@kernel()
def region_sums(labels: Array, count: int, values: Array, step: int = 1) -> Array:
    """`(region, channel)`. The values may have a sample for only every `step` pixels."""
    sums, (height, width) = np.zeros((count, values.shape[2])), labels.shape
    for y in range(height):
        line = values[min((y + step // 2) // step, len(values) - 1)]
        for x in range(width):
            own, sample = sums[labels[y, x]], line[min((x + step // 2) // step, len(line) - 1)]
            for channel in range(len(sample)):
                own[channel] += sample[channel]
    return sums


def region_means(labels: Array, count: int, values: Array) -> Array:
    areas = np.bincount(labels.ravel(), minlength=count)
    return region_sums(labels, count, np.atleast_3d(values)) / areas[:, None]


@kernel()
def borders(labels: Array, count: int, strengths: Array) -> Borders:
    height, width = labels.shape
    # Each region has a linked list of its borders with those of higher numbers.
    heads, found = np.full(count, -1, np.int32), 0
    links, sums = np.empty((8 * count, 3), np.int32), np.empty((8 * count, 2))
    for y in range(height):
        if found + 2 * width > len(links):
            links = np.concatenate((links, np.empty((found + 2 * width, 3), np.int32)))
            sums = np.concatenate((sums, np.empty((found + 2 * width, 2))))
        found = _add_row(labels, strengths, y, heads, links, sums, found)
    return Borders(
        links[:found, 0].copy(), links[:found, 1].copy(), sums[:found, 0].copy(), sums[:found, 1].copy()
    )


@kernel(allocates=False, inner=True)
def _add_row(
    labels: Array, strengths: Array, y: int, heads: Array, links: Array, sums: Array, found: int
) -> int:
    height, width = labels.shape
    for x in range(width):
        for v, u in ((y, min(x + 1, width - 1)), (min(y + 1, height - 1), x)):
            if labels[y, x] != labels[v, u]:
                first, second = min(labels[y, x], labels[v, u]), max(labels[y, x], labels[v, u])
                at = signed(heads[first])
                while at >= 0 and links[at, 1] != second:
                    at = signed(links[at, 2])
                if at < 0:
                    at, found = found, found + 1
                    links[at, 0], links[at, 1], links[at, 2], heads[first] = first, second, heads[first], at
                    sums[at, 0] = sums[at, 1] = 0
                sums[at, 0] += 1
                sums[at, 1] += max(strengths[y, x], strengths[v, u])
    return found


def absorb_small(labels: Array, count: int, values: Array, smallest: float, most: int) -> tuple[Array, int]:
    """Give small regions to the neighbour with the nearest mean, until all are large and few enough."""
    values = np.atleast_3d(values)
    first, second, *_ = borders(labels, count, values[..., 0])
    areas, sums = (
        np.bincount(labels.ravel(), minlength=count).astype(float),
        region_sums(labels, count, values),
    )
    owners = np.arange(count, dtype=np.int32)
    while count > 1 and (count > most or areas.min() < smallest):
        small = areas < smallest
        small[np.argsort(areas, kind="stable")[: max(0, min(count - most, count // 3 + 1))]] = True
        means = sums / areas[:, None]
        merged = _absorbed(first, second, np.square(means[first] - means[second]).sum(axis=1), small)
        owners, first, second, count = merged[owners], merged[first], merged[second], int(merged.max()) + 1
        first, second = first[first != second], second[first != second]
        areas, sums = np.bincount(merged, areas), region_sums(merged[None], count, sums[None])
    return owners.take(labels), count


@kernel()
def _absorbed(first: Array, second: Array, differences: Array, small: Array) -> Array:
    nearest, least = np.arange(len(small)), np.full(len(small), np.inf)
    for at, difference in enumerate(differences):
        for own, other in ((first[at], second[at]), (second[at], first[at])):
            if small[own] and difference < least[own]:
                nearest[own], least[own] = other, difference
    parents = np.arange(len(small), dtype=np.int32)
    for own, other in enumerate(nearest):
        join(parents, own, signed(other))
    number_sets(parents)
    return parents
