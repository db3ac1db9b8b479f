"""Float32 planes with a margin all round, so that kernels read whole vectors of neighbours without tests."""

import numpy as np

from foveate.chunks.jit import LANES, aligned_empty, f32, kernel
from foveate.chunks.simd import WIDE, lanes, load_quad, load_wide, store
from foveate.chunks.variables import Array, Shape
from foveate.ops.filters.sampling import cubic_weights

# The rows above and below. There are LANES columns to the left, and at least as many to the right.
MARGIN = 8


def blank(shape: Shape, count: int) -> Array:
    planes = aligned_empty((count, shape[0] + 2 * MARGIN, (-(-shape[1] // LANES) + 2) * LANES))
    planes.fill(0)
    return planes


def inside(planes: Array, shape: Shape) -> Array:
    return planes[..., MARGIN : MARGIN + shape[0], LANES : LANES + shape[1]]


@kernel(inline=True)
def row_start(plane: Array, y: int) -> int:
    return (y + MARGIN) * plane.shape[-1] + LANES


@kernel(allocates=False)
def extend(plane: Array, width: int) -> None:
    """Repeat the outermost pixels over the margin."""
    for y in range(MARGIN, len(plane) - MARGIN):
        plane[y, :LANES], plane[y, LANES + width :] = plane[y, LANES], plane[y, LANES + width - 1]
    for y in range(MARGIN):
        for x in range(plane.shape[1]):
            plane[y, x], plane[len(plane) - 1 - y, x] = plane[MARGIN, x], plane[len(plane) - 1 - MARGIN, x]


@kernel(allocates=False)
def differentiate(plane: Array, width: int, across: Array, down: Array) -> None:
    """With five taps each way."""
    row = plane.shape[1]
    for y in range(len(plane) - 2 * MARGIN):
        for at in range(row_start(plane, y), row_start(plane, y) + width, WIDE):
            for out, step in ((across, 1), (down, row)):
                near = load_wide(plane, at + step) - load_wide(plane, at - step)
                far = load_wide(plane, at + 2 * step) - load_wide(plane, at - 2 * step)
                store(out, at, near * (8 / 12) - far * (1 / 12))
    extend(across, width)
    extend(down, width)


@kernel()
def warp(plane: Array, width: int, flow: Array, out: Array, seen: Array) -> None:
    """Sample where the flow leads. `seen` is 0 where that is outside, and else 1."""
    height, row = len(plane) - 2 * MARGIN, plane.shape[1]
    places, weights = np.empty(width, np.int32), np.empty((8, width), np.float32)
    for y in range(height):
        across, down = flow[0, y + MARGIN, LANES:], flow[1, y + MARGIN, LANES:]
        visible, line = seen[y + MARGIN, LANES:], out[y + MARGIN, LANES:]
        for x in range(width):
            aim_x, aim_y = f32(x) + across[x], f32(y) + down[x]
            near_x = min(aim_x if aim_x > 0 else f32(0), f32(width - 1))
            near_y = min(aim_y if aim_y > 0 else f32(0), f32(height - 1))
            visible[x] = abs(near_x - aim_x) + abs(near_y - aim_y) < f32(0.5)
            left, top = np.int32(near_x), np.int32(near_y)
            places[x] = (top + MARGIN - 1) * row + left + LANES - 1
            weights[0, x], weights[1, x], weights[2, x], weights[3, x] = cubic_weights(near_x - f32(left))
            weights[4, x], weights[5, x], weights[6, x], weights[7, x] = cubic_weights(near_y - f32(top))
        for x in range(width):
            at = places[x]
            upper = load_quad(plane, at) * weights[4, x] + load_quad(plane, at + row) * weights[5, x]
            lower = (
                load_quad(plane, at + 2 * row) * weights[6, x]
                + load_quad(plane, at + 3 * row) * weights[7, x]
            )
            a, b, c, d = lanes(upper + lower)
            line[x] = a * weights[0, x] + b * weights[1, x] + c * weights[2, x] + d * weights[3, x]
    extend(out, width)
