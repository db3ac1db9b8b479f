"""Which patch on the fill front goes next: Criminisi's, Daribo's and Gautier's terms.

Arrays are padded, so a patch around any pixel of the image lies inside them. `planes` are R, G, B and depth,
from 0 to 255.
"""

from typing import NamedTuple

import numpy as np

from foveate.chunks.jit import f32, kernel, unsigned
from foveate.chunks.variables import Array

HOLE, KNOWN, OUTSIDE = 0, 1, 2
ANY_SIDE, LEFT, RIGHT, BACKGROUND = range(4)

_SMOOTHING = np.outer(*[np.array([1, 4, 6, 4, 1]) / 16] * 2).astype(np.float32)
# Gautier's C and alpha.
_COHERENCE, _FLAT = 8.0, 0.01
# A front on the wrong side waits until no other is left.
_INHIBITED = 1e-9


class Canvas(NamedTuple):
    """`tensors` holds each known pixel's sums of xx, xy and yy gradient products."""

    planes: Array
    state: Array
    confidence: Array
    tensors: Array


class Rules(NamedTuple):
    """A method, as kernels take it. `step` is the depth difference that separates two surfaces."""

    patch: int
    window: int
    neighbours: int
    share: float
    depth_weight: float
    tensor: bool
    level: bool
    side: int
    full_depth: bool
    step: float


@kernel(inline=True)
def _slope(plane: Array, state: Array, y: int, x: int, down: int, right: int) -> float:
    """The central difference, or a one-sided one beside a hole."""
    ahead, behind = state[y + down, x + right] == KNOWN, state[y - down, x - right] == KNOWN
    rise = plane[y + down * ahead, x + right * ahead] - plane[y - down * behind, x - right * behind]
    return rise * f32(0.5 if ahead and behind else 1)


@kernel(inline=True)
def update_tensor(canvas: Canvas, y: int, x: int, channels: int) -> None:
    xx = xy = yy = f32(0)
    for c in range(channels):
        across, down = (
            _slope(canvas.planes[c], canvas.state, y, x, 0, 1),
            _slope(canvas.planes[c], canvas.state, y, x, 1, 0),
        )
        xx, xy, yy = xx + across * across, xy + across * down, yy + down * down
    canvas.tensors[y, x, 0], canvas.tensors[y, x, 1], canvas.tensors[y, x, 2] = xx, xy, yy


@kernel(inline=True)
def on_front(state: Array, y: int, x: int) -> bool:
    return state[y, x] == HOLE and bool(
        (state[y - 1, x] | state[y + 1, x] | state[y, x - 1] | state[y, x + 1]) & KNOWN
    )


@kernel(reorder=True, inline=True)
def confidence(canvas: Canvas, y: int, x: int, radius: int) -> float:
    total = f32(0)
    for row in range(y - radius, y + radius + 1):
        for column in range(x - radius, x + radius + 1):
            total += canvas.confidence[unsigned(row), unsigned(column)]
    return total / (2 * radius + 1) ** 2


@kernel(inline=True)
def _isophote(canvas: Canvas, y: int, x: int) -> float:
    """The strongest nearby isophote's component along the front's normal."""
    normal_x = normal_y = strongest = 0.0
    for k in range(-1, 2):
        weight = 2 - abs(k)
        normal_x += weight * (
            int(canvas.state[y + k, x + 1] == HOLE) - int(canvas.state[y + k, x - 1] == HOLE)
        )
        normal_y += weight * (
            int(canvas.state[y + 1, x + k] == HOLE) - int(canvas.state[y - 1, x + k] == HOLE)
        )
    for row in range(y - 2, y + 3):
        for column in range(x - 2, x + 3):
            xx, xy, yy = (
                canvas.tensors[row, column, 0],
                canvas.tensors[row, column, 1],
                canvas.tensors[row, column, 2],
            )
            strongest = max(strongest, xx * normal_y**2 - 2 * xy * normal_x * normal_y + yy * normal_x**2)
    return np.sqrt(strongest / 3 / max(normal_x**2 + normal_y**2, 1.0)) / 255 + 1e-3


@kernel(inline=True)
def _coherence(canvas: Canvas, y: int, x: int) -> float:
    """From the squared difference of the smoothed structure tensor's eigenvalues."""
    xx = xy = yy = f32(0)
    for j in range(5):
        for i in range(5):
            row, column, weight = unsigned(y + j - 2), unsigned(x + i - 2), _SMOOTHING[j, i]
            xx += weight * canvas.tensors[row, column, 0]
            xy += weight * canvas.tensors[row, column, 1]
            yy += weight * canvas.tensors[row, column, 2]
    return _FLAT + (1 - _FLAT) * np.exp(-_COHERENCE / ((xx - yy) ** 2 + 4 * xy * xy + 1e-9))


@kernel(inline=True)
def _levelness(canvas: Canvas, y: int, x: int, radius: int) -> float:
    count = total = squares = 0.0
    for row in range(y - radius, y + radius + 1):
        for column in range(x - radius, x + radius + 1):
            if canvas.state[row, column] == KNOWN:
                depth = canvas.planes[3, row, column]
                count, total, squares = count + 1, total + depth, squares + depth * depth
    area = (2 * radius + 1) ** 2
    return area / (area + max(squares - total * total / count, 0.0))


@kernel(inline=True)
def _is_open(canvas: Canvas, rules: Rules, y: int, x: int) -> bool:
    """Whether filling may start from here."""
    if rules.side != BACKGROUND:
        return rules.side == ANY_SIDE or canvas.state[y, x + (1 if rules.side == RIGHT else -1)] == KNOWN
    for row, column in ((y, x + 1), (y, x - 1), (y + 1, x), (y - 1, x)):
        if (
            canvas.state[row, column] == KNOWN
            and abs(canvas.planes[3, row, column] - canvas.planes[3, y, x]) <= rules.step
        ):
            return True
    return False


@kernel(inline=True)
def priority(canvas: Canvas, rules: Rules, y: int, x: int) -> float:
    structure = _coherence(canvas, y, x) if rules.tensor else _isophote(canvas, y, x)
    level = _levelness(canvas, y, x, rules.patch) if rules.level else 1.0
    return (
        confidence(canvas, y, x, rules.patch)
        * structure
        * level
        * (1.0 if _is_open(canvas, rules, y, x) else _INHIBITED)
    )
