"""The codec of Morvan and others (2007): a quadtree of constant, linear, wedgelet and platelet blocks.

A leaf is its kind, its dividing line, and for each side of that a mean and two slopes. The mean is at the
block's centre, and slopes are across the block, all in steps that shrink as blocks grow.
"""

import numpy as np

from foveate.chunks.jit import kernel
from foveate.chunks.variables import Array
from foveate.ops.codec.entropy import (
    NUMBER,
    Coder,
    code_bit,
    code_flag,
    code_settings,
    code_signed,
    counters,
    exhausted,
)
from foveate.ops.codec.plane import Codec, Plane, Request

_LEVELS = 7  # blocks of 1 to 64 pixels
_LINEAR, _DIVIDED, _SPLIT = 1, 2, 4
_KIND, _FROM, _TO, _FIRST = range(4)
_FRACTION = 4


@kernel(inline=True)
def _rim_bits(level: int) -> int:
    """Lines join two of `2 ** bits` points around a block."""
    return min(level + 2, 5)


@kernel(inline=True)
def _rim_point(level: int, number: int) -> tuple[int, int]:
    quarter, side = 1 << _rim_bits(level) - 2, 1 << level
    along = number % quarter * side // quarter
    return ((along, 0), (side, along), (side - along, side), (0, side - along))[number // quarter]


@kernel(inline=True)
def _first_side(level: int, start: int, end: int, y: int, width: int) -> tuple[int, int]:
    """The run of a block's row `y` whose centres lie to one side of a line."""
    (x0, y0), (x1, y1) = _rim_point(level, start), _rim_point(level, end)
    # The side is where slope * x + rest > 0.
    slope, rest = 2 * (y1 - y0), (1 - 2 * x0) * (y1 - y0) - (2 * y + 1 - 2 * y0) * (x1 - x0)
    if slope > 0:
        return min(max(-rest // slope + 1, 0), width), width
    return 0, (width if rest > 0 else 0) if slope == 0 else min(max(-(rest // slope), 0), width)


@kernel(inline=True)
def _step(base: int, level: int) -> int:
    return max(base >> level, 1 << _FRACTION - 1)


@kernel(inline=True)
def _add_run(
    sums: Array, top: int, left: int, side: int, y: int, start: int, stop: int, moments: Array
) -> None:
    """Add a run's 1, u, v, uu, uv, vv, z, uz and vz, where u and v run from -1/2 to 1/2 across the block."""
    count, middle = stop - start, (side - 1) / 2
    u, v = ((start + stop - 1) / 2 - middle) / side, (y - middle) / side
    z = sums[top + y, left + stop, 0] - sums[top + y, left + start, 0]
    uz = (sums[top + y, left + stop, 1] - sums[top + y, left + start, 1] - (left + middle) * z) / side
    uu = count * (u * u + (count * count - 1) / (12 * side * side))
    for at, value in enumerate(
        (1.0 * count, count * u, count * v, uu, count * u * v, count * v * v, z, uz, v * z)
    ):
        moments[at] += value


@kernel(inline=True)
def _fit(m: Array, linear: int, step: float, price: float, codes: Array) -> float:
    """Quantise the least-squares fit into `codes`. Returns its cost, less the sum of the squared depths."""
    count, b, c = max(m[0], 1e-9), 0.0, 0.0
    if linear:
        uu, uv, vv = (
            m[3] - m[1] ** 2 / count + 1e-3,
            m[4] - m[1] * m[2] / count,
            m[5] - m[2] ** 2 / count + 1e-3,
        )
        uz, vz = m[7] - m[1] * m[6] / count, m[8] - m[2] * m[6] / count
        b, c = (
            np.rint((uz * vv - vz * uv) / (uu * vv - uv**2) / (3 * step)),
            np.rint((vz * uu - uz * uv) / (uu * vv - uv**2) / (3 * step)),
        )
    bits = 5 + linear * (2 + 2 * np.log2((1 + abs(b)) * (1 + abs(c))))
    codes[1], codes[2], b, c = b, c, 3 * step * b, 3 * step * c
    codes[0] = np.rint((m[6] - b * m[1] - c * m[2]) / count / step)
    a = codes[0] * step
    squares = a * a * m[0] + b * b * m[3] + c * c * m[5] + 2 * (a * b * m[1] + a * c * m[2] + b * c * m[4])
    return squares - 2 * (a * m[6] + b * m[7] + c * m[8]) + price * bits


@kernel()
def _best_leaves(sums: Array, level: int, base: int, price: float, below: Array) -> tuple[Array, Array]:
    """Each block's cheapest leaf or split, and its cost. `below` has the costs of the level under it."""
    height, width, side, step = len(sums), sums.shape[1] - 1, 1 << level, _step(base, level) / 2**_FRACTION
    rows, columns = -(-height // side), -(-width // side)
    leaves, costs, trial = (
        np.zeros((rows, columns, 9), np.int32),
        np.empty((rows, columns)),
        np.zeros(9, np.int32),
    )
    whole, part, rest = np.empty(9), np.empty(9), np.empty(9)
    for row, column in np.ndindex(rows, columns):
        top, left, leaf = row * side, column * side, leaves[row, column]
        down, across = min(side, height - top), min(side, width - left)
        best, leaf[_KIND], energy = (
            (below[2 * row : 2 * row + 2, 2 * column : 2 * column + 2].sum() if level else np.inf),
            _SPLIT,
            0.0,
        )
        whole[:] = 0
        for y in range(down):
            _add_run(sums, top, left, side, y, 0, across, whole)
            energy += sums[top + y, left + across, 2] - sums[top + y, left, 2]
        for kind in range(2 if level else 1):
            trial[_KIND], cost = kind, energy + _fit(whole, kind, step, price, trial[_FIRST:])
            if cost < best:
                best, leaf[:] = cost, trial
        line = price * 2 * _rim_bits(level)
        for start in range(1 << _rim_bits(level) if level and best > line + 10 * price else 0):
            for end in range(start + 1, 1 << _rim_bits(level)):
                part[:] = 0
                for y in range(down):
                    first, stop = _first_side(level, start, end, y, across)
                    _add_run(sums, top, left, side, y, first, stop, part)
                for at in range(9):
                    rest[at] = whole[at] - part[at]
                for kind in range(2 if part[0] and rest[0] else 0):
                    cost = (
                        energy
                        + line
                        + _fit(part, kind, step, price, trial[_FIRST:])
                        + _fit(rest, kind, step, price, trial[_FIRST + 3 :])
                    )
                    if cost < best:
                        trial[_KIND], trial[_FROM], trial[_TO] = _DIVIDED | kind, start, end
                        best, leaf[:] = cost, trial
        costs[row, column] = best + 2 * price
    return leaves, costs


@kernel()
def _code_tree(coder: Coder, leaves: Array, starts: Array, base: int, top: int, image: Array) -> None:
    """Code and draw the leaves in turn, so that each mean is predicted from the pixels drawn beside it.

    The encoder's `leaves` has the blocks of each level from `starts[level]`. The decoder's is empty.
    """
    (height, width), model = image.shape, counters(_LEVELS * (4 + 3 * NUMBER))
    leaf, largest = np.zeros(9, np.int64), 1 << _LEVELS - 1
    pending = [(_LEVELS - 1, y, x) for y in range(0, height, largest) for x in range(0, width, largest)][::-1]
    while pending and not exhausted(coder):
        level, y, x = pending.pop()
        first, step = level * (4 + 3 * NUMBER), _step(base, level)
        if len(leaves):
            leaf[:] = leaves[starts[level] + (y >> level) * -(-width >> level) + (x >> level)]
        if level and code_flag(coder, model, first, leaf[_KIND] == _SPLIT):
            half = 1 << level - 1
            pending += [
                (level - 1, j, i) for j in (y + half, y) for i in (x + half, x) if j < height and i < width
            ]
            continue
        divided = level > 0 and code_flag(coder, model, first + 1, leaf[_KIND] & _DIVIDED != 0)
        linear = level > 0 and code_flag(coder, model, first + 2 + divided, leaf[_KIND] & _LINEAR != 0)
        for at in (_FROM, _TO):
            point = 0
            for place in range(_rim_bits(level) if divided else 0):
                point |= code_bit(coder, 32768, leaf[at] >> place & 1 != 0) << place
            leaf[at] = point
        beside = np.int64(
            image[min(y + (1 << level) // 2, height - 1), x - 1] if x else image[y - 1, x] if y else 0
        )
        for at in range(_FIRST, _FIRST + 3 + 3 * divided):
            expected, model_at = ((beside << _FRACTION) // step, divided) if at % 3 == 0 else (0, 2)
            found = (
                expected + code_signed(coder, model, first + 4 + model_at * NUMBER, leaf[at] - expected)
                if linear or at % 3 == 0
                else 0
            )
            leaf[at] = min(max(found, -(2**24)), 2**24)
        _draw(leaf, divided, level, step, top, image[y : y + (1 << level), x : x + (1 << level)])


@kernel(inline=True)
def _draw(leaf: Array, divided: bool, level: int, step: int, top: int, block: Array) -> None:
    side, bits = 1 << level, _FRACTION + level + 1
    for y in range(len(block)):
        first, stop = _first_side(level, leaf[_FROM], leaf[_TO], y, block.shape[1]) if divided else (0, side)
        for x in range(block.shape[1]):
            at = _FIRST if first <= x < stop else _FIRST + 3
            value = 2 * side * leaf[at] + 3 * (
                leaf[at + 1] * (2 * x + 1 - side) + leaf[at + 2] * (2 * y + 1 - side)
            )
            block[y, x] = min(max((value * step + (1 << bits - 1)) >> bits, 0), top)


def _encode(coder: Coder, plane: Plane, request: Request) -> bytes:
    price, depth = request.price(plane), plane.values.astype(np.float64)
    (base,) = code_settings(coder, (int(3 * np.sqrt(price) * 2**_FRACTION), 2**24))
    sums = np.zeros((len(depth), depth.shape[1] + 1, 3))
    np.cumsum(np.stack([depth, depth * np.arange(depth.shape[1]), depth**2], axis=2), axis=1, out=sums[:, 1:])
    levels, costs = [], np.empty((0, 0))
    for level in range(_LEVELS):
        leaves, costs = _best_leaves(sums, level, base, price, costs)
        levels.append(leaves.reshape(-1, 9))
    _code_tree(
        coder,
        np.concatenate(levels),
        np.cumsum([0, *map(len, levels)]),
        base,
        plane.high,
        np.empty_like(plane.values),
    )
    return b""


def _decode(coder: Coder, plane: Plane, _: bytes) -> Array:
    (base,) = code_settings(coder, (0, 2**24))
    _code_tree(coder, np.empty((0, 9), np.int32), np.empty(0, np.int64), base, plane.high, plane.values)
    return plane.values


PLATELET = Codec(_encode, _decode)
