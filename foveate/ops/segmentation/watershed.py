"""The rainfalling watershed."""

from typing import Annotated

import numpy as np
from annotated_types import Ge

from foveate.chunks.jit import f32, kernel, unsigned
from foveate.chunks.operator import operator
from foveate.chunks.variables import Array

Flooding = Annotated[float, Ge(0)]

# The directions of the neighbours; the first four share a side. A pixel without a lower one is level.
_DOWN, _ACROSS = (0, 0, -1, 1, -1, -1, 1, 1), (-1, 1, 0, 0, -1, 1, -1, 1)
_LEVEL, _WAITING, _OUTSIDE = 8, 9, 10


@operator(output="labels")
def watershed(energy: Array, *, flooding: Flooding = 0.0, diagonals: bool = True) -> Array:
    """Label each pixel with the basin that its steepest descent ends in.

    A plateau drains by its nearest exit.

    Parameters
    ----------
    flooding
        All that is less than this many standard deviations above the lowest value is first made level.
    diagonals
        Let water run to diagonal neighbours too.

    Examples
    --------
    >>> watershed([[0, 1, 1, 1, 1, 0]])
    array([[0, 0, 0, 1, 1, 1]], dtype=int32)
    """
    exact = np.float32 if np.can_cast(energy.dtype, np.float32) else np.float64
    heights = np.full(np.add(energy.shape, 2), np.inf, exact)
    heights[1:-1, 1:-1] = np.maximum(energy, energy.min() + flooding * energy.std()) if flooding else energy
    return _basins(heights, _steepest(heights, diagonals), 8 if diagonals else 4)


@kernel()
def _steepest(heights: Array, diagonals: bool) -> Array:
    ways, slant = np.full(heights.shape, _OUTSIDE, np.uint8), f32(0.5**0.5 if diagonals else 0)
    for y in range(1, len(heights) - 1):
        above, level, below, out = heights[y - 1], heights[y], heights[y + 1], ways[y]
        for x in range(len(level) - 2):
            own = level[x + 1]
            sides = own - level[x], own - level[x + 2], own - above[x + 1], own - below[x + 1]
            corners = own - above[x], own - above[x + 2], own - below[x], own - below[x + 2]
            steepest, way = own - own, np.int32(_LEVEL)
            for side in range(4):
                way = np.int32(side) if sides[side] > steepest else way
                steepest = sides[side] if sides[side] > steepest else steepest
            for corner in range(4):
                drop = corners[corner] * slant
                way = np.int32(4 + corner) if drop > steepest else way
                steepest = drop if drop > steepest else steepest
            out[x + 1] = way
    return ways


@kernel(inner=True)
def _drain_plateaus(heights: Array, ways: Array, steps: Array, queue: Array) -> None:
    """Lead level pixels to an exit, breadth first. Those left level are minima."""
    count = 0
    for at in np.flatnonzero(ways == _LEVEL):
        for way, step in enumerate(steps):
            if heights[at + step] == heights[at] and ways[at + step] < _LEVEL:
                queue[count], ways[at], count = 8 * at + way, _WAITING, count + 1
                break
    done = 0
    for entry in queue[:count]:
        ways[entry // 8] = entry % 8
    while done < count:
        at, done = queue[done] // 8, done + 1
        for way, step in enumerate(steps):
            if ways[at - step] == _LEVEL and heights[at - step] == heights[at]:
                queue[count], ways[at - step], count = 8 * (at - step), way, count + 1


@kernel()
def _basins(padded: Array, directions: Array, neighbours: int) -> Array:
    (height, width), ways = padded.shape, directions.ravel()
    steps, queue = np.array(_DOWN) * width + np.array(_ACROSS), np.empty(ways.size, np.int64)
    _drain_plateaus(padded.ravel(), ways, steps[:neighbours], queue)
    labels, count = np.full(ways.size, -1, np.int32), 0
    for start in np.flatnonzero(ways == _LEVEL):
        if labels[start] < 0:
            labels[start], queue[0], waiting = count, start, 1
            while waiting:
                waiting -= 1
                at = queue[waiting]
                for step in steps[:neighbours]:
                    if ways[at + step] == _LEVEL and labels[at + step] < 0:
                        labels[at + step], queue[waiting], waiting = count, at + step, waiting + 1
            count += 1
    out = np.empty((height - 2, width - 2), np.int32)
    for y in range(height - 2):
        for x in range(width - 2):
            at, length = (y + 1) * width + x + 1, 0
            while labels[unsigned(at)] < 0:
                queue[unsigned(length)], length = at, length + 1
                at += steps[ways[unsigned(at)]]
            out[y, x] = label = labels[unsigned(at)]
            for passed in range(length):
                labels[unsigned(queue[passed])] = label
    return out
