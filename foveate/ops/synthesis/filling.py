"""Smooth filling from the background: of unknown geometry, and of a new view's geometry and colours."""

import numpy as np

from foveate.chunks.jit import Integer, f32, kernel, unsigned
from foveate.chunks.variables import Array, read_only
from foveate.errors import FoveateError
from foveate.ops.synthesis.projection import EMPTY, cover

# Sixteen directions, as fixed-point steps that move one pixel along their larger axis.
_BITS = 12
_UNIT = 2**_BITS
_DIRECTIONS = np.stack([np.sin(np.arange(16) * np.pi / 8), np.cos(np.arange(16) * np.pi / 8)], axis=1)
_RAYS = np.rint(_UNIT * _DIRECTIONS / np.abs(_DIRECTIONS).max(axis=1, keepdims=True)).astype(np.intp)
# A squared gradient below which a surface counts as flat.
_FLAT = 10
# In grey levels of colour difference, for each step of one tolerance toward the camera.
_COST_OF_NEARNESS = 50
# How many pixels a search goes on through nearer surfaces.
_PAST_OBJECTS = 40


@kernel(inline=True)
def _along(ray: Integer, y: Integer, x: Integer, steps: Integer) -> tuple[Integer, Integer]:
    return y + ((_RAYS[ray, 0] * steps + _UNIT // 2) >> _BITS), x + (
        (_RAYS[ray, 1] * steps + _UNIT // 2) >> _BITS
    )


@kernel(inline=True)
def _first_known(
    room: Array, ray: Integer, y: Integer, x: Integer, steps: Integer
) -> tuple[Integer, Integer, Integer]:
    """The row, column and steps of the next known pixel along a ray; 0 steps if it leaves the image first."""
    while True:
        row, column = _along(ray, y, x, steps)
        if unsigned(row) >= room.shape[0] or unsigned(column) >= room.shape[1]:
            return row, column, 0
        leap = room[unsigned(row), unsigned(column)]
        if not leap:
            return row, column, steps
        steps += max(np.intp(leap), steps >> 3)


@kernel()
def _room(unknown: Array, places: Array) -> Array:
    """How far a ray may leap from each pixel without passing a known one: the chessboard distance."""
    height, width = unknown.shape
    room = np.zeros((height + 2, width + 2), np.int16)
    room[0] = room[-1] = room[:, 0] = room[:, -1] = 2**14
    flat, stride = room.reshape(-1), width + 2
    padded = places + 2 * (places // width) + stride + 1
    for at in padded:
        flat[at] = 1 + min(flat[at - 1], flat[at - stride - 1], flat[at - stride], flat[at - stride + 1])
    for at in padded[::-1]:
        flat[at] = min(
            flat[at], 1 + min(flat[at + 1], flat[at + stride + 1], flat[at + stride], flat[at + stride - 1])
        )
    return room[1:-1, 1:-1]


def guess_unknown(nearness: Array, image: Array, tolerance: float, white: float) -> Array:
    """Give each NaN the value that one of eight rays meets first.

    Far surfaces and like colours are preferred.

    Sensors and stereo matchers fail mostly beside an object, on the background that it hides from them.
    """
    filled = nearness.astype(np.float32)
    if len(places := np.flatnonzero(unknown := np.isnan(filled))) == filled.size:
        raise FoveateError("the depth or disparity is unknown everywhere")
    if len(places):
        _guess(filled, _room(unknown, places), places, read_only(image), f32(tolerance), 255 / white)
        if len(missed := places[np.isnan(filled.reshape(-1)[places])]):
            filled.reshape(-1)[missed] = np.nanmin(filled)
    return filled


@kernel()
def _guess(nearness: Array, room: Array, places: Array, image: Array, tolerance: float, gain: float) -> None:
    height, width = nearness.shape
    met, costs = np.empty(8, np.float32), np.empty(8, np.float32)
    for place in places:
        y, x, count, farthest = place // width, place % width, 0, np.inf
        for ray in range(0, len(_RAYS), 2):
            row, column, steps = _first_known(room, ray, y, x, np.intp(room[y, x]))
            if not steps:
                continue
            met[count], farthest = nearness[row, column], min(farthest, nearness[row, column])
            row, column = _along(ray, y, x, steps + 1)  # the first may be a mixed pixel
            row, column, unlike = min(max(row, 0), height - 1), min(max(column, 0), width - 1), f32(0)
            for c in range(3):
                unlike += abs(f32(image[row, column, c]) - f32(image[y, x, c]))
            costs[count] = gain * unlike + steps
            count += 1
        best = np.inf
        for n in range(count):
            cost = costs[n] + _COST_OF_NEARNESS * min((met[n] - farthest) / tolerance, 5)
            if cost < best:
                best, nearness[y, x] = cost, met[n]


@kernel(inline=True)
def _hidden(
    sources: tuple[Array, ...], backs: Array, x: Integer, y: Integer, near: float, tolerance: float
) -> bool:
    for number in range(len(backs)):  # noqa: SIM110
        if cover(sources[number], backs[number], x, y, near) <= tolerance:
            return False
    return True


@kernel()
def fill_depth(landed: Array, sources: tuple[Array, ...], backs: Array, tolerance: float) -> Array:
    """Continue the farther side of each hole along its row.

    What a hole shows was hidden from every source. If the farther side would not have been, as in the gap
    between two near objects, the search goes on outward for a surface that would.
    """
    height, width = landed.shape
    filled = landed.copy()
    for y in range(height):
        line, start = landed[y], 0
        while start < width:
            if line[start] != EMPTY:
                start += 1
                continue
            stop = start
            while stop < width and line[stop] == EMPTY:
                stop += 1
            first = near = f32(np.inf)
            for reach in range(max(start, width - stop)):
                before = near
                for x in (start - 1 - reach, stop + reach):
                    if 0 <= x < width and line[x] != EMPTY:
                        near = min(near, line[x])
                first = first if reach else near
                if near < before and _hidden(sources, backs, (start + stop) // 2, y, near, tolerance):
                    first = near
                    break
                if reach > 2 * _PAST_OBJECTS or stop - start < 4:  # so narrow a hole is a contour's
                    break
            filled[y, start:stop] = first
            start = stop
    _fill_empty_rows(filled)
    return filled


def continued_background(nearness: Array) -> Array:
    """Each run of NaN along a row takes the farther of its two neighbours.

    >>> continued_background(np.array([[np.nan, 5, np.nan, 2]])).tolist()
    [[5.0, 5.0, 2.0, 2.0]]
    """
    landed = np.where(np.isnan(nearness), EMPTY, nearness).astype(np.float32)
    return fill_depth(landed, (landed,), np.empty((0, 4, 4), np.float32), f32(0))


@kernel(inner=True)
def _fill_empty_rows(filled: Array) -> None:
    for y in range(1, len(filled)):
        if np.isinf(filled[y, 0]):
            filled[y] = filled[y - 1]
    for y in range(len(filled) - 2, -1, -1):
        if np.isinf(filled[y, 0]):
            filled[y] = filled[y + 1]


@kernel(inner=True)
def _structure(colours: Array, room: Array, y: Integer, x: Integer, tensor: Array) -> None:
    """The mean xx, xy and yy gradient products over the known 2x2 cells nearby, with a floor."""
    height, width = room.shape
    xx = xy = yy = count = f32(0)
    for row in range(max(y - 3, 0), min(y + 3, height - 1)):
        for column in range(max(x - 3, 0), min(x + 3, width - 1)):
            top, bottom, left, right = (
                unsigned(row),
                unsigned(row + 1),
                unsigned(column),
                unsigned(column + 1),
            )
            if room[top, left] | room[bottom, left] | room[top, right] | room[bottom, right]:
                continue
            for c in range(3):
                falling = colours[bottom, right, c] - colours[top, left, c]
                rising = colours[top, right, c] - colours[bottom, left, c]
                across, down = falling + rising, falling - rising
                xx, xy, yy = xx + across * across, xy + across * down, yy + down * down
            count += f32(3 * 4)
    floor = _FLAT * max(count, f32(1))
    # Texture alone should not cost a pixel most of its say.
    scale = floor + (xx + yy) / 12
    tensor[0], tensor[1], tensor[2] = (xx + floor) / scale, xy / scale, (yy + floor) / scale


def fill_smoothly(colours: Array, holes: Array, nearness: Array, tolerance: float) -> None:
    """Give each hole pixel the mean of what sixteen rays meet. Colours run from 0 to 255.

    Rays pass through surfaces that are nearer than the pixel. Each is weighted by the inverse of the squared
    change to expect along it, from its length and the gradients where it ends, so that edges run on into the
    hole.
    """
    usual, places = colours.reshape(-1, 3)[np.argmin(holes)], np.flatnonzero(holes)
    _cast_rays(colours, _room(holes, places), places, read_only(nearness), f32(2 * tolerance), usual)


@kernel()
def _cast_rays(
    colours: Array, room: Array, places: Array, nearness: Array, tolerance: float, usual: Array
) -> None:
    tensors = np.zeros((*room.shape, 3), np.float32)
    width = room.shape[1]
    for place in places:
        y, x = place // width, place % width
        red = green = blue = total = f32(0)
        for ray in range(0, len(_RAYS), 2 if room[y, x] == 1 else 1):  # eight do beside known pixels
            row, column, steps = _first_known(room, ray, y, x, np.intp(room[y, x]))
            weight, first = f32(1e-3), (row, column, steps)
            while 0 < steps <= first[2] + _PAST_OBJECTS:
                if nearness[row, column] - nearness[y, x] <= tolerance:
                    weight, first = f32(1), (row, column, steps)
                    break
                row, column, steps = _first_known(room, ray, y, x, steps + 2 + (steps >> 1))
            row, column, steps = first
            if steps:
                down, across = f32(row - y), f32(column - x)
                j, i = unsigned(row), unsigned(column)
                if not tensors[j, i, 0]:
                    _structure(colours, room, row, column, tensors[j, i])
                xx, xy, yy = tensors[j, i, 0], tensors[j, i, 1], tensors[j, i, 2]
                weight /= xx * across * across + (xy + xy) * across * down + yy * down * down
                red += weight * colours[j, i, 0]
                green += weight * colours[j, i, 1]
                blue += weight * colours[j, i, 2]
                total += weight
        if not total:  # so little is known that every ray missed it
            red, green, blue, total = usual[0], usual[1], usual[2], f32(1)
        colours[y, x, 0], colours[y, x, 1], colours[y, x, 2] = red / total, green / total, blue / total
