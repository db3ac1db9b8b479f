"""Ghost contours: the pixels just outside an object, which mix its colour with the background's.

Moved with the background they leave a ghost of the outline, and moved with the object a halo. So they are
taken out of the main view, and drawn last at the object's depth, with the old background swapped for the new.
"""

from typing import Any

import cv2
import numpy as np

from foveate.chunks.jit import f32, kernel, unsigned
from foveate.chunks.simd import lanes, load_quad
from foveate.chunks.variables import Array
from foveate.ops.synthesis.projection import EMPTY, MARGIN, is_inside, project, sample

_OFFSETS = np.arange(-MARGIN, MARGIN + 1) ** 2
_COVERAGE, _NEARBY = (
    np.exp(-(_OFFSETS + _OFFSETS[:, None]) / 2 / s**2).astype(np.float32) for s in (0.9, 1.2)
)
_COVERAGE /= _COVERAGE.sum()
# A squared colour difference, of 255, at which the colours say as much about opacity as the geometry does.
_CONTRAST = 2000.0


def split_contours(nearness: Array, width: int, tolerance: float) -> tuple[Array, Array, Array]:
    """The nearness without the contours, that of each pixel's nearest neighbour, and the contours' places."""
    if not width:
        return nearness, nearness, np.empty(0, np.intp)
    reach = np.ones((2 * width - 1, 2 * width + 1), np.uint8)
    reach[:, [0, -1]] = (np.arange(2 * width - 1) == width - 1)[:, None]
    nearest = cv2.dilate(nearness, reach)
    places, main = np.flatnonzero(nearest - nearness > tolerance), nearness.copy()
    main.reshape(-1)[places] = EMPTY
    return main, nearest, places


@kernel()
def lift_contours(
    padded: Array,
    nearness: Array,
    nearest: Array,
    places: Array,
    matrices: Array,
    front: Array,
    tolerance: float,
    white: float,
) -> tuple[Array, Array]:
    """Each visible contour pixel's new place, and its premultiplied colour, transparency and nearness."""
    width = nearness.shape[1]
    pixels, stride = padded.reshape(-1), padded[0].size
    targets, layers, count = np.empty(len(places), np.intp), np.empty((len(places), 5), np.float32), 0
    for place in places:
        y, x = place // width, place % width
        u, v, near = project(matrices[0], x, y, nearest[y, x])
        if not is_inside(front, u, v):
            continue
        row, column = int(v + 0.5), int(u + 0.5)
        u, v, _ = project(matrices[1], column, row, near)
        if near - front[row, column] <= tolerance or not is_inside(nearness, u, v):
            continue
        colour = lanes(sample(pixels, stride, u, v))
        covered, inner, outer = _sides(padded, nearness, nearest, y, x, tolerance)
        # The colour's place on the line from the background to the object, drawn toward the covered share.
        along = length = f32(_CONTRAST * (white / 255) ** 2)
        along *= covered * (2.5 - 1.5 * covered)
        for c in range(3):
            step = inner[c] - outer[c]
            along, length = along + (colour[c] - outer[c]) * step, length + step * step
        clear = f32(1 - min(max(along / length, 0), 1))
        for c in range(3):
            layers[count, c] = colour[c] - clear * outer[c]
        targets[count], layers[count, 3], layers[count, 4] = row * width + column, clear, near
        count += 1
    return targets[:count], layers[:count]


@kernel(inline=True)
def _sides(
    padded: Array, nearness: Array, nearest: Array, y: int, x: int, tolerance: float
) -> tuple[float, Any, Any]:
    """The object's share of a pixel, and the mean colours of the object and of the background nearby."""
    height, width = nearness.shape
    threshold, covered = nearest[y, x] - tolerance, f32(0)
    inner = outer = 0 * load_quad(padded, 0)
    inner_total = outer_total = f32(1e-20)
    for j in range(2 * MARGIN + 1):
        row = unsigned(min(max(y + j - MARGIN, 0), height - 1))
        for i in range(2 * MARGIN + 1):
            column = unsigned(min(max(x + i - MARGIN, 0), width - 1))
            colour = load_quad(padded, 3 * ((y + j) * padded.shape[1] + x + i))
            inside, mixed = f32(nearness[row, column] >= threshold), f32(nearest[row, column] >= threshold)
            near, far = (
                inside * _NEARBY[j, i],
                (f32(1) - inside) * (f32(1) - f32(0.98) * mixed) * _NEARBY[j, i],
            )
            covered += inside * _COVERAGE[j, i]
            inner, inner_total, outer, outer_total = (
                inner + near * colour,
                inner_total + near,
                outer + far * colour,
                outer_total + far,
            )
    return covered, lanes(inner * (1 / inner_total)), lanes(outer * (1 / outer_total))


@kernel()
def draw_contours(colours: Array, targets: Array, layers: Array, weights: Array, tolerance: float) -> None:
    """Lay the nearest contours over each pixel, as the mean of the views that have them, and soften them."""
    height, width, _ = colours.shape
    flat, slots = colours.reshape(-1, 3), np.zeros(height * width, np.int32)
    sums, places, count = np.zeros((len(targets) + 1, 6), np.float32), np.empty(len(targets) + 1, np.intp), 0
    for n, target in enumerate(targets):
        if not slots[target]:
            count += 1
            slots[target], places[count], sums[count, 4] = count, target, EMPTY
        total = sums[slots[target]]
        if layers[n, 4] - total[4] > tolerance:
            total[:] = 0
            total[4] = layers[n, 4]
        if total[4] - layers[n, 4] <= tolerance:
            for c in range(4):
                total[c] += weights[n] * layers[n, c]
            total[5] += weights[n]
    for slot in range(1, count + 1):
        for c in range(3):
            flat[places[slot], c] = (sums[slot, c] + sums[slot, 3] * flat[places[slot], c]) / sums[slot, 5]
    for slot in range(1, count + 1):
        y, x = places[slot] // width, places[slot] % width
        above, below, left, right = (
            max(y - 1, 0),
            min(y + 1, height - 1),
            max(x - 1, 0),
            min(x + 1, width - 1),
        )
        for c in range(3):
            around = colours[above, x, c] + colours[below, x, c] + colours[y, left, c] + colours[y, right, c]
            sums[slot, c] = 0.6 * colours[y, x, c] + 0.1 * around
    for slot in range(1, count + 1):
        for c in range(3):
            flat[places[slot], c] = sums[slot, c]
