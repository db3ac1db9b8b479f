"""Choosing the surfaces' codes: least squares with a price on bits, by sweeps over the levels.

A piece's squared error is a quadratic form in its four corner values: `grams` has its matrix, and the
`pulls` of the nodes are half the negative gradient. Changing a node by d gains 2 pull d - gram d d.
"""

from itertools import pairwise

import numpy as np

from foveate.chunks.jit import kernel, unsigned
from foveate.chunks.variables import Array
from foveate.ops.codec.mesh import FRACTION, SPREAD, Level, Mesh, coarsened, corner_weight, refined
from foveate.ops.codec.surfaces import CONTEXTS, Quantiser, contexts_of

# For each quarter of a cell, its corners as weights of the cell's corners.
_QUARTERS = (SPREAD[np.add.outer([0, 1, 3, 4], [0, 1, 3, 4])] / 4).astype(np.float32)
# The price of a bit in each sweep, over the final one. Starting dear lets coarse nodes take what they can.
_PRICES = (32, 16, 8, 4, 2, 1.5, 1, 0.5, 0.5, 1, 1, 1)


def fitted_codes(mesh: Mesh, steps: list[Quantiser], depth: Array, known: Array, price: float) -> list[Array]:
    levels = mesh.levels
    first, pulls = _first_moments(
        mesh.firsts, mesh.parts, mesh.shift, levels[0].corners, len(levels[0].owners), depth, known
    )
    grams = [first]
    for level, above in pairwise(levels):
        grams.append(_coarser_grams(level, grams[-1], len(above.cells)))
    members = [
        _members(level.corners, gram, len(level.owners)) for level, gram in zip(levels, grams, strict=True)
    ]
    codes = [np.zeros(len(each.steps), np.int64) for each in steps]
    for factor in _PRICES:
        ladder = [pulls]
        for level, above in pairwise(levels):
            ladder.append(coarsened(level, above.corners, ladder[-1], len(above.owners)) / 4)
        change = _move_constants(levels[-1], grams[-1], ladder[-1], steps[-1].steps, codes[-1])
        magnitudes = np.zeros((4, 4), np.uint8)
        for number in reversed(range(len(levels))):
            level = levels[number]
            _pull_back(level.corners, grams[number], change, ladder[number])
            contexts, magnitudes = contexts_of(level, number, steps[number], codes[number], magnitudes)
            flags = _flag_bits(contexts, steps[number].steps, codes[number])
            _descend(
                level.corners,
                grams[number],
                *members[number],
                steps[number].steps,
                contexts,
                flags,
                factor * price,
                ladder[number],
                codes[number],
                change,
            )
            if number:
                change = refined(levels[number - 1], level.corners, change) / 4
    return codes


def _move_constants(level: Level, grams: Array, pulls: Array, steps: Array, codes: Array) -> Array:
    sizes = steps / 2**FRACTION
    best = pulls[level.corners].sum(axis=1) / np.maximum(grams.sum(axis=(1, 2)), 1e-6)
    moves = np.maximum(np.rint(best / sizes).astype(np.int64), -codes)
    codes += moves
    return (moves * sizes)[level.owners]


@kernel()
def _first_moments(
    firsts: Array, parts: Array, shift: int, corners: Array, count: int, depth: Array, known: Array
) -> tuple[Array, Array]:
    (height, width), side = parts.shape, 1 << shift
    grams, pulls = np.zeros((len(corners), 4, 4)), np.zeros(count)
    weights, whole = np.empty((side, side, 4)), np.zeros((4, 4))
    for at in range(side * side):
        y, x = at >> shift, at & side - 1
        for corner in range(4):
            weights[y, x, corner] = corner_weight(shift, y, x, corner) / (4 << 2 * shift)
        for a in range(4):
            for b in range(4):
                whole[a, b] += weights[y, x, a] * weights[y, x, b]
    for row in range(len(firsts) - 1):
        for column in range(firsts.shape[1] - 1):
            first, top, left = firsts[row, column], row << shift, column << shift
            plain = (
                firsts[row, column + 1] == first + 1
                and top + side <= height
                and left + side <= width
                and known[top, left]
            )
            for y in range(min(side, height - top)):
                for x in range(min(side, width - left)):
                    j, i = unsigned(top + y), unsigned(left + x)
                    piece = unsigned(first + parts[j, i])
                    for a in range(4 if known[j, i] else 0):
                        pulls[unsigned(corners[piece, a])] += weights[y, x, a] * depth[j, i]
                        for b in range(0 if plain else 4):
                            grams[piece, a, b] += weights[y, x, a] * weights[y, x, b]
            for a in range(4 if plain else 0):
                for b in range(4):
                    grams[unsigned(first), a, b] = whole[a, b]
    return grams, pulls


@kernel()
def _coarser_grams(level: Level, grams: Array, count: int) -> Array:
    found, half = np.zeros((count, 4, 4)), np.empty((4, 4))
    for piece in range(len(grams)):
        quarter, parent = (
            unsigned(2 * (level.cells[piece, 0] & 1) + (level.cells[piece, 1] & 1)),
            unsigned(level.parents[piece]),
        )
        for a in range(4):
            for b in range(4):
                total = 0.0
                for k in range(4):
                    total += grams[piece, a, k] * _QUARTERS[quarter, k, b]
                half[a, b] = total
        for a in range(4):
            for b in range(4):
                total = 0.0
                for k in range(4):
                    total += _QUARTERS[quarter, k, a] * half[k, b]
                found[parent, a, b] += total
    return found


@kernel()
def _members(corners: Array, grams: Array, count: int) -> tuple[Array, Array, Array]:
    """Each node's corners as a linked list, by its head and each corner's successor; and its own gram."""
    heads, successors, own = np.full(count, -1, np.int32), np.empty(corners.size, np.int32), np.zeros(count)
    for piece in range(len(corners)):
        for corner in range(4):
            node = unsigned(corners[piece, corner])
            successors[4 * piece + corner], heads[node] = heads[node], 4 * piece + corner
            own[node] += grams[piece, corner, corner]
    return heads, successors, own


@kernel()
def _pull_back(corners: Array, grams: Array, change: Array, pulls: Array) -> None:
    for piece in range(len(corners)):
        for a in range(4):
            total = 0.0
            for b in range(4):
                total += grams[piece, a, b] * change[unsigned(corners[piece, b])]
            pulls[unsigned(corners[piece, a])] -= total


@kernel()
def _flag_bits(contexts: Array, steps: Array, codes: Array) -> Array:
    """For each context, how many more bits a code takes than a zero, by how often codes occur there now."""
    counts = np.empty((CONTEXTS, 2))
    counts[:, 0], counts[:, 1] = 4, 0.5
    for node in range(len(codes)):
        counts[unsigned(contexts[node]), unsigned(codes[node] != 0)] += steps[node] != 0
    return np.minimum(np.maximum(np.log2(counts[:, 0] / counts[:, 1]), 0.5), 10.0)


@kernel(inline=True)
def _bits(code: int, flag: float) -> float:
    return flag + 1.5 + 1.7 * np.log2(abs(code)) if code else 0.0


@kernel(allocates=False)
def _descend(
    corners: Array,
    grams: Array,
    heads: Array,
    successors: Array,
    own: Array,
    steps: Array,
    contexts: Array,
    flags: Array,
    price: float,
    pulls: Array,
    codes: Array,
    change: Array,
) -> None:
    """Give each node in turn its best code, twice over."""
    for _ in range(2):
        for node in range(len(codes)):
            pull, gram, code = pulls[node], own[node], codes[node]
            if not steps[node] or gram < 1e-9 or (not code and pull * pull < 2 * price * gram):
                continue
            size, flag = steps[node] / (1 << FRACTION), flags[unsigned(contexts[node])]
            nearest = int(np.rint(code + pull / gram / size))
            best, chosen = price * _bits(code, flag), code
            for option in (nearest, nearest - np.sign(nearest), 0):
                move = (option - code) * size
                cost = move * (gram * move - 2 * pull) + price * _bits(option, flag)
                if cost < best:
                    best, chosen = cost, option
            move, member = (chosen - code) * size, heads[node] if chosen != code else -1
            codes[node], change[node] = chosen, change[node] + move
            while member >= 0:
                for other in range(4):
                    pulls[corners[member >> 2, other]] -= grams[member >> 2, member & 3, other] * move
                member = successors[member]
