"""The weighted median of the flow, which moves its edges onto the image's (Sun, Roth and Black 2010)."""

from typing import Any

import numpy as np

from foveate.chunks.jit import aligned_zeros, kernel
from foveate.chunks.simd import WIDE, lanes, load_wide, magnitude, store, where_less
from foveate.chunks.variables import Array
from foveate.ops.motion.planes import MARGIN, extend, row_start
from foveate.ops.motion.variational import uncovered

_HALVINGS = 6
# The differences in grey that halve a neighbour's weight: from its own match, and from the centre.
_MISMATCH, _CONTRAST = 10.0, 7.0
# Flow that bends by fewer pixels than this is kept.
_CALM = 0.3


def neighbour_steps(row: int) -> Array:
    """Flat offsets of an even number of neighbours, sparser far out."""
    spread = (-6, -3, -1, 0, 1, 3, 6)
    return np.array([y * row + x for y in spread for x in spread if y or x])


@kernel(allocates=False)
def visibility(frame: Array, warped: Array, flow: Array, width: int, out: Array) -> None:
    """Near 0 where the flow converges or leads to another grey."""
    for y in range(len(frame) - 2 * MARGIN):
        for at in range(row_start(frame, y), row_start(frame, y) + width, WIDE):
            error = (load_wide(warped, at) - load_wide(frame, at)) * (1 / _MISMATCH)
            store(out, at, uncovered(flow, at) / (1 + error * error))
    extend(out, width)


@kernel(inline=True)
def _median(plane: Array, at: int, steps: Array, weights: Array, half: Any, values: Array) -> Any:
    """Bisection needs no sorting, so each lane can have its own."""
    low = high = load_wide(plane, at)
    for tap, step in enumerate(steps):
        value = load_wide(plane, at + step)
        store(values, tap * WIDE, value)
        low, high = where_less(value, low, value, low), where_less(value, high, high, value)
    for _ in range(_HALVINGS):
        middle, even, odd = (low + high) * 0.5, half * 0, half * 0
        for tap in range(0, len(steps) * WIDE, 2 * WIDE):
            even += where_less(load_wide(values, tap), middle, load_wide(weights, tap), 0)
            odd += where_less(load_wide(values, tap + WIDE), middle, load_wide(weights, tap + WIDE), 0)
        low, high = where_less(even + odd, half, middle, low), where_less(even + odd, half, high, middle)
    for tap in range(len(steps)):
        value = load_wide(values, tap * WIDE)
        high = where_less(value, low, high, where_less(value, high, value, high))
    return high


@kernel()
def weighted_median(flow: Array, frame: Array, visible: Array, width: int, steps: Array, out: Array) -> None:
    weights, values = aligned_zeros(len(steps) * WIDE), aligned_zeros(len(steps) * WIDE)
    row, u, v = frame.shape[1], flow[0], flow[1]
    for y in range(len(frame) - 2 * MARGIN):
        for at in range(row_start(frame, y), row_start(frame, y) + width, WIDE):
            own_u, own_v = load_wide(u, at), load_wide(v, at)
            store(out[0], at, own_u)
            store(out[1], at, own_v)
            bend = own_u * 0
            for step in (3, 3 * row):
                bend += magnitude(load_wide(u, at + step) + load_wide(u, at - step) - own_u * 2)
                bend += magnitude(load_wide(v, at + step) + load_wide(v, at - step) - own_v * 2)
            if max(lanes(bend)) < _CALM:
                continue
            half, grey = own_u * 0, load_wide(frame, at)
            for tap, step in enumerate(steps):
                unlike = (load_wide(frame, at + step) - grey) * (1 / _CONTRAST)
                weight = load_wide(visible, at + step) / (1 + unlike * unlike)
                store(weights, tap * WIDE, weight)
                half += weight * 0.5
            store(out[0], at, where_less(bend, _CALM, own_u, _median(u, at, steps, weights, half, values)))
            store(out[1], at, where_less(bend, _CALM, own_v, _median(v, at, steps, weights, half, values)))
