"""Contours between pixels, coded by walking along them.

Vertex (y, x) is the top left corner of pixel (y, x). In `cracks`, of shape (height + 1, width + 1), a
vertex's bit d is set if a contour leaves it in direction d: east, south, west, north.
"""

import numpy as np

from foveate.chunks.jit import kernel, unsigned
from foveate.chunks.variables import Array
from foveate.ops.codec.entropy import (
    NUMBER,
    Coder,
    code_flag,
    code_number,
    counters,
    decoding,
    exhausted,
    give_up,
)
from foveate.ops.codec.mixer import Mixer, code_mixed, new_mixer, set_context

EAST, SOUTH, WEST, NORTH = 1, 2, 4, 8
_VISITED = 16
DX, DY = np.array([1, 0, -1, 0]), np.array([0, 1, 0, -1])
_CONTEXTS, _TRAIL = 7, 32
_GAP, _MORE, _SINGLE, _ANY = 0, NUMBER, NUMBER + 1, NUMBER + 33
_RATE = 60


def cracks_between(across: Array, down: Array) -> Array:
    """From where a pixel is cut off from its right neighbour, and where from the one below."""
    cracks = np.zeros((len(across) + 1, down.shape[1] + 1), np.uint8)
    across, down = across.view(np.uint8), down.view(np.uint8)
    cracks[:-1, 1:-1] |= across * SOUTH
    cracks[1:, 1:-1] |= across * NORTH
    cracks[1:-1, :-1] |= down * EAST
    cracks[1:-1, 1:] |= down * WEST
    return cracks


def outline_of(mask: Array) -> Array:
    return cracks_between(mask[:, 1:] != mask[:, :-1], mask[1:] != mask[:-1])


def inside_of(cracks: Array, first: bool) -> Array:
    """The mask with this outline, given its first pixel."""
    flips = (cracks[:-1, :-1] & SOUTH) != 0
    flips[:, 0] = np.logical_xor.accumulate((cracks[:-1, 0] & EAST) != 0) ^ first
    return np.logical_xor.accumulate(flips, axis=1)


def code_cracks(coder: Coder, cracks: Array) -> None:
    """The decoder's `cracks` start as zeros."""
    starts = np.empty(0, np.intp) if decoding(coder) else np.flatnonzero(cracks)
    _code_cracks(coder, cracks, starts, new_mixer(_CONTEXTS, 6, 15))


@kernel()
def _code_cracks(coder: Coder, cracks: Array, starts: Array, mixer: Mixer) -> None:
    """Each connected contour begins at its first vertex in reading order, so nothing before that is open."""
    model, flat, stride = counters(_ANY + 512), cracks.reshape(-1), cracks.shape[1]
    trail, pending, start, passed = np.zeros((_TRAIL, 2), np.int64), [(0, 0)], -1, 0
    pending.pop()
    while not exhausted(coder):
        while passed < len(starts) and flat[starts[passed]] & _VISITED:
            passed += 1
        if not code_flag(coder, model, _MORE, passed < len(starts)):
            break
        start += 1 + code_number(
            coder, model, _GAP, starts[passed] - start - 1 if passed < len(starts) else 0
        )
        if start >= len(flat) or flat[start] & _VISITED:
            give_up(coder)
            break
        pending.append((start, -1))
        while pending and not exhausted(coder):
            vertex, direction = pending.pop()
            vertex, direction, branches = _walk(coder, cracks, model, mixer, trail, start, vertex, direction)
            for d in range(4):
                if branches >> d & 1:
                    pending.append((vertex + DX[d] + DY[d] * stride, d))
    for vertex in range(len(flat)):
        flat[vertex] &= _VISITED - 1


@kernel(inline=True)
def _surroundings(cracks: Array, start: int, y: int, x: int) -> tuple[int, int]:
    """The directions whose cracks are still to be coded, and those known to be contours."""
    height, width, open_, known = len(cracks) - 1, cracks.shape[1] - 1, 0, 0
    for d in range(4):
        row, column = y + DY[d], x + DX[d]
        if (0 < x < width and 0 <= row <= height) if d & 1 else (0 < y < height and 0 <= column <= width):
            beyond = cracks[unsigned(row), unsigned(column)]
            if beyond & _VISITED:
                known |= (beyond >> (d ^ 2) & 1) << d
            elif row * (width + 1) + column > start:
                open_ |= 1 << d
    return open_, known


@kernel(allocates=False, inner=True)
def _walk(
    coder: Coder,
    cracks: Array,
    model: Array,
    mixer: Mixer,
    trail: Array,
    start: int,
    vertex: int,
    direction: int,
) -> tuple[int, int, int]:
    """Follow a contour until it ends or forks. Returns where, and the directions that go on from there."""
    y, x = vertex // cracks.shape[1], vertex % cracks.shape[1]
    # Moves are straight on, a turn against the last turn, or a turn like it; so mirror images look alike.
    history, runs, last_turn, steps = 3, 0, 1, 0
    while not cracks[y, x] & _VISITED:
        open_, known = _surroundings(cracks, start, y, x)
        truth, ahead = cracks[y, x] & open_, known & ~(1 << (direction ^ 2 if direction >= 0 else 4))
        trail[steps & (_TRAIL - 1), 0], trail[steps & (_TRAIL - 1), 1] = x, y
        situation = (ahead != 0) + 2 * (open_ & (open_ - 1) != 0) + 4 * min(steps >> 1, 3)
        onward = truth | ahead
        single = (
            direction >= 0
            and open_ != 0
            and code_flag(coder, model, _SINGLE + situation, onward != 0 and onward & (onward - 1) == 0)
        )
        if not single:
            branches = 0
            for k in range(4):
                d = (direction + k) & 3
                context = (
                    _ANY
                    + (((direction < 0) * 4 + k) * 4 + min(_count(branches | ahead), 3)) * 16
                    + _count(open_ >> d)
                )
                if open_ >> d & 1 and code_flag(coder, model, context, truth >> d & 1 != 0):
                    branches |= 1 << d
            cracks[y, x] = _VISITED | known | branches
            return y * cracks.shape[1] + x, direction, branches
        if ahead:
            cracks[y, x] = _VISITED | known
            break
        _describe(mixer, trail, steps, direction, last_turn, history, runs)
        move, left = 2, open_
        for option in range(2):
            d = (direction - option * last_turn) & 3
            if left >> d & 1:
                left &= ~(1 << d)
                if (
                    not left
                    or code_mixed(
                        coder, mixer, option, 3 * option + min(history & 3, 2), 0, _RATE, truth >> d & 1 != 0
                    )[0]
                ):
                    move = option
                    break
        turn = 0 if move == 0 else -last_turn if move == 1 else last_turn
        direction, last_turn = (direction + turn) & 3, turn if turn else last_turn
        cracks[y, x] = _VISITED | known | 1 << direction
        history = (history << 2 | move) & 0xFFFFFFFFFFFF
        runs = (runs << 6 & 0xFFFFFFFFFFFF) | (move - 1) << 5 if move else runs + (runs & 31 < 31)
        y, x, steps = y + DY[direction], x + DX[direction], steps + 1
    return vertex, direction, 0


@kernel(inline=True)
def _count(bits: int) -> int:
    return (bits & 1) + (bits >> 1 & 1) + (bits >> 2 & 1) + (bits >> 3 & 1)


@kernel(inline=True)
def _behind(trail: Array, steps: int, back: int, direction: int, last_turn: int) -> tuple[int, int]:
    """How far the walk has come forward and toward its last turn's side, over some steps."""
    now, then = steps & (_TRAIL - 1), max(steps - back, 0) & (_TRAIL - 1)
    dx, dy = trail[now, 0] - trail[then, 0], trail[now, 1] - trail[then, 1]
    return dx * DX[direction] + dy * DY[direction], (dy * DX[direction] - dx * DY[direction]) * last_turn


@kernel(inline=True)
def _describe(
    mixer: Mixer, trail: Array, steps: int, direction: int, last_turn: int, history: int, runs: int
) -> None:
    """`runs` has six bits for each straight run: its length, and the kind of turn into it."""
    _, near = _behind(trail, steps, 6, direction, last_turn)
    _, middle = _behind(trail, steps, 13, direction, last_turn)
    forward, far = _behind(trail, steps, 28, direction, last_turn)
    set_context(mixer, 0, history & 0xFF)
    set_context(mixer, 1, history & 0x3FFFF)
    set_context(mixer, 2, runs & 0x3FFFF)
    set_context(mixer, 3, runs & 0x3FFFFFFF)
    set_context(mixer, 4, ((near + 8) * 32 + middle + 16) * 16 + (history & 15))
    set_context(mixer, 5, ((far + 32) // 2 * 4 + (forward > 8) + (forward > 20)) * 64 + (runs & 63))
    set_context(mixer, 6, ((far + 32) // 4 * 16 + (middle + 16) // 2) * 64 + (history & 63))
