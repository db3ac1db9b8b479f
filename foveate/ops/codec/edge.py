"""The codec of Gautier (2012, section 4.4): exact values along Sobel edges, the border and sparse seeds."""

import cv2
import numpy as np

from foveate.chunks.jit import kernel
from foveate.chunks.parameters import choices
from foveate.chunks.variables import Array
from foveate.ops.codec.entropy import (
    NUMBER,
    Coder,
    code_flag,
    code_settings,
    code_signed,
    counters,
    exhausted,
)
from foveate.ops.codec.plane import Codec, Plane, Reconstruction, Request, Seeds
from foveate.ops.codec.spreading import diffused, interpolated

_SHORTEST = 14
_SPACING, _SMALLEST_BLOCK, _LARGEST_BLOCK = 10, 8, 512
# East, south, west, north, and then the diagonals.
_WALK = np.array([(0, 1), (1, 0), (0, -1), (-1, 0), (-1, 1), (1, 1), (1, -1), (-1, -1)])
# JBIG's three-line template.
_TEMPLATE = np.array(
    [(-2, -1), (-2, 0), (-2, 1), (-1, -2), (-1, -1), (-1, 0), (-1, 1), (-1, 2), (0, -2), (0, -1)]
)


def sobel_edges(depth: Array, threshold: float) -> Array:
    """Not thinned, so they hold a pixel from each side of a jump."""
    across, down = (cv2.Sobel(depth, cv2.CV_64F, *order) for order in ((1, 0), (0, 1)))
    _, labels, statistics, _ = cv2.connectedComponentsWithStats(
        (across**2 + down**2 > threshold**2).view(np.uint8)
    )
    long_enough = statistics[:, cv2.CC_STAT_AREA] >= _SHORTEST
    return long_enough.take(labels.view(np.int32)) & (labels > 0)


def _encode(coder: Coder, plane: Plane, request: Request) -> bytes:
    edges = sobel_edges(plane.values, 2 ** ((100 - request.quality) / 14 + 1.5) * plane.coarseness)
    _code(
        coder,
        plane.values,
        edges,
        choices(Seeds).index(request.seeds),
        choices(Reconstruction).index(request.reconstruction),
    )
    return b""


def _decode(coder: Coder, plane: Plane, _: bytes) -> Array:
    values, held, spacing, diffuse = _code(coder, plane.values, np.zeros(plane.values.shape, bool), 0, 0)
    filled = (
        diffused(values, held, (plane.low + plane.high + 1) // 2)
        if diffuse
        else interpolated(values, held, spacing)
    )
    return filled.astype(plane.values.dtype)


def _code(
    coder: Coder, depth: Array, edges: Array, quadtree: int, diffuse: int
) -> tuple[Array, Array, int, int]:
    """Returns the coded values, which pixels they are, the seeds' spacing and whether to diffuse."""
    quadtree, diffuse = code_settings(coder, (quadtree, 1), (diffuse, 1))
    padded = np.pad(edges, 2)
    _code_bitmap(coder, padded)
    edges, values = padded[2:-2, 2:-2], depth.astype(np.int32)
    border, seeds = (
        np.ones(edges.shape, bool),
        _quadtree_corners(edges) if quadtree else np.zeros(edges.shape, bool),
    )
    border[1:-1, 1:-1] = False
    seeds[::_SPACING, ::_SPACING] |= not quadtree
    for walked in (border, edges & ~border):
        _code_along(coder, values, np.pad(walked, 1))
    _code_in_order(coder, values.reshape(-1), np.flatnonzero(seeds & ~edges & ~border))
    return values, border | edges | seeds, _SMALLEST_BLOCK if quadtree else _SPACING, diffuse


def _quadtree_corners(edges: Array) -> Array:
    """A block with an edge in it splits in four. The decoder has the edges, so the tree costs nothing."""
    corners, side = np.zeros(edges.shape, bool), _LARGEST_BLOCK
    corners[::side, ::side] = True
    while side > _SMALLEST_BLOCK:
        split = edges
        for axis in (0, 1):
            split = np.logical_or.reduceat(split, np.arange(0, edges.shape[axis], side), axis)
        for down, across in np.ndindex(3, 3):
            points = corners[down * side // 2 :: side, across * side // 2 :: side]
            points |= split[: len(points), : points.shape[1]]
        side //= 2
    return corners


@kernel()
def _code_bitmap(coder: Coder, padded: Array) -> None:
    model = counters(2 ** len(_TEMPLATE))
    for y in range(2, len(padded) - 2):
        for x in range(2, 2 if exhausted(coder) else padded.shape[1] - 2):
            context = 0
            for k in range(len(_TEMPLATE)):
                context = 2 * context + padded[y + _TEMPLATE[k, 0], x + _TEMPLATE[k, 1]]
            padded[y, x] = code_flag(coder, model, context, padded[y, x])


@kernel(inline=True)
def _code_value(coder: Coder, model: Array, context: int, value: int, expected: int) -> int:
    return min(max(expected + code_signed(coder, model, context * NUMBER, value - expected), 0), 65535)


@kernel()
def _code_along(coder: Coder, values: Array, waiting: Array) -> None:
    """DPCM along a walk through the padded mask. At a dead end the walk backs up to a pixel with a way on."""
    model, last, path = counters(len(_WALK) * NUMBER + NUMBER), 0, [(0, 0)]
    for place in range(values.size):
        top, left = place // values.shape[1], place % values.shape[1]
        if not waiting[top + 1, left + 1] or exhausted(coder):
            continue
        last = values[top, left] = _code_value(coder, model, len(_WALK), values[top, left], last)
        waiting[top + 1, left + 1] = False
        path.append((top, left))
        while len(path) > 1:
            y, x = path[-1]
            for way in range(len(_WALK)):
                row, column = y + _WALK[way, 0], x + _WALK[way, 1]
                if waiting[row + 1, column + 1]:
                    last = values[row, column] = _code_value(
                        coder, model, way, values[row, column], values[y, x]
                    )
                    waiting[row + 1, column + 1] = False
                    path.append((row, column))
                    break
            else:
                path.pop()


@kernel()
def _code_in_order(coder: Coder, values: Array, places: Array) -> None:
    model, last = counters(NUMBER), 0
    for place in places:
        last = values[place] = _code_value(coder, model, 0, values[place], last)


EDGE = Codec(_encode, _decode)
