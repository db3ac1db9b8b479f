"""Nested bilinear grids that the contours cut, so that one surface never blends into another.

A level's cells are twice as wide as the level's below. A *piece* is a connected part of a cell, and has a
value at each of the cell's corners. Pieces that touch share those values, which are the *nodes*; a corner has
a node for each side of a contour. Corners are numbered across and then down.
"""

from typing import NamedTuple

import numpy as np

from foveate.chunks.jit import kernel, unsigned
from foveate.chunks.variables import Array
from foveate.ops.codec.chains import EAST, SOUTH
from foveate.ops.filters.sets import join, number_sets

# For a place on the 3x3 points of a cell, the weights of that cell's corners in quarters.
_ALONG = np.array([[2, 0], [1, 1], [0, 2]])
SPREAD = np.einsum("ya,xb->yxab", _ALONG, _ALONG).reshape(9, 4)
# Values are in 64ths.
FRACTION = 6


class Level(NamedTuple):
    """By piece: its cell's row and column, its corners' nodes and its piece in the next level.

    By node: its own row and column, a piece that it belongs to, and its place in the next level's cell.
    """

    cells: Array
    corners: Array
    parents: Array
    points: Array
    owners: Array
    places: Array


class Mesh(NamedTuple):
    """Pixel (y, x) is in piece `firsts[y >> shift, x >> shift] + parts[y, x]` of the first level."""

    shift: int
    firsts: Array
    parts: Array
    levels: list[Level]


def cut_mesh(cracks: Array, shift: int) -> Mesh:
    """The first level's cells are `2 ** shift` pixels wide, and the last has one cell."""
    firsts, parts, cells, links = _first_pieces(cracks, shift)
    levels = []
    for _ in range((max(firsts.shape) - 2).bit_length() + 1):
        *level, cells, links = _level(cells, links)
        levels.append(Level(*level))
    return Mesh(shift, firsts, parts, levels)


@kernel(inline=True)
def _split_cell(
    cracks: Array, parts: Array, top: int, left: int, bottom: int, right: int, sets: Array
) -> int:
    width = right - left
    for y in range(top, bottom):
        for x in range(left, right):
            at, cut = (y - top) * width + x - left, cracks[unsigned(y), unsigned(x)]
            sets[unsigned(at)] = sets[unsigned(at - 1)] if x > left and not cut & SOUTH else at
            if y > top and not cut & EAST and sets[unsigned(at)] != sets[unsigned(at - width)]:
                join(sets, at, at - width)
    count = number_sets(sets[: (bottom - top) * width])
    for y in range(top, bottom):
        for x in range(left, right):
            parts[unsigned(y), unsigned(x)] = sets[unsigned((y - top) * width + x - left)]
    return count


@kernel()
def _first_pieces(cracks: Array, shift: int) -> tuple[Array, Array, Array, Array]:
    """Also the links: a piece, one that it touches, and whether that lies below it and not to its right."""
    height, width, side = len(cracks) - 1, cracks.shape[1] - 1, 1 << shift
    rows, columns = (height + side - 1) >> shift, (width + side - 1) >> shift
    firsts, parts = np.zeros((rows + 1, columns + 1), np.int32), np.zeros((height, width), np.uint8)
    marked, line, sets = (
        np.zeros((rows, columns), np.uint8),
        np.zeros(columns << shift, np.uint8),
        np.empty(side * side, np.int32),
    )
    count = touched = 0
    for row in range(rows):
        top, bottom = row << shift, min((row + 1) << shift, height)
        line[:] = 0
        for y in range(top, bottom):
            for x in range(width):
                line[x] |= cracks[unsigned(y), x]
        for column in range(columns):
            firsts[row, column], left, cut = count, column << shift, 0
            for x in range(left, left + side):
                cut |= line[unsigned(x)]
            marked[row, column], touched = cut, touched + (cut != 0)
            count += (
                _split_cell(cracks, parts, top, left, bottom, min(left + side, width), sets) if cut else 1
            )
        firsts[row, columns] = count
    cells, links, linked = (
        np.empty((count, 2), np.int32),
        np.empty((2 * rows * columns + 4 * side * touched, 3), np.int32),
        0,
    )
    for row in range(rows):
        for column in range(columns):
            for piece in range(firsts[row, column], firsts[row, column + 1]):
                cells[unsigned(piece), 0], cells[unsigned(piece), 1] = row, column
            for below in range(2):
                before_row, before_column = row - below, column - 1 + below
                if before_row < 0 or before_column < 0:
                    continue
                plain, last_a, last_b = not marked[row, column] | marked[before_row, before_column], -1, -1
                for k in range(
                    1 if plain else min(side, width - (column << shift) if below else height - (row << shift))
                ):
                    y, x = (row << shift) + k * (1 - below), (column << shift) + k * below
                    a, b = firsts[unsigned(before_row), unsigned(before_column)], firsts[row, column]
                    if not plain:
                        if cracks[y, x] & (EAST if below else SOUTH):
                            continue
                        a, b = a + parts[y - below, x - 1 + below], b + parts[y, x]
                    if a != last_a or b != last_b:
                        links[linked, 0], links[linked, 1], links[linked, 2] = a, b, below
                        last_a, last_b, linked = a, b, linked + 1
    return firsts, parts, cells, links[:linked]


@kernel()
def _level(cells: Array, links: Array) -> tuple[Array, Array, Array, Array, Array, Array, Array, Array]:
    """A level's arrays, and then the next level's cells and links."""
    count = len(cells)
    nodes, parents = np.arange(4 * count, dtype=np.int32), np.arange(count, dtype=np.int32)
    for n in range(len(links)):
        a, b, below = links[n, 0], links[n, 1], links[n, 2]
        join(nodes, 4 * a + 1 + below, 4 * b)
        join(nodes, 4 * a + 3, 4 * b + 2 - below)
        if cells[unsigned(b), 1 - below] & 1:
            join(parents, a, b)
    node_count, parent_count = number_sets(nodes), number_sets(parents)
    points, owners = np.empty((node_count, 2), np.int32), np.empty(node_count, np.int32)
    places, next_cells = np.empty(node_count, np.uint8), np.empty((parent_count, 2), np.int32)
    for piece in range(count):
        row, column, parent = cells[piece, 0], cells[piece, 1], unsigned(parents[piece])
        next_cells[parent, 0], next_cells[parent, 1] = row >> 1, column >> 1
        for corner in range(4):
            node, down, right = unsigned(nodes[4 * piece + corner]), corner >> 1, corner & 1
            points[node, 0], points[node, 1], owners[node] = row + down, column + right, piece
            places[node] = 3 * ((row & 1) + down) + (column & 1) + right
    next_links, latest, linked = np.empty_like(links), np.full((parent_count, 2), -1, np.int32), 0
    for n in range(len(links)):
        a, b, below = parents[unsigned(links[n, 0])], parents[unsigned(links[n, 1])], unsigned(links[n, 2])
        if a != b and latest[unsigned(a), below] != b:
            next_links[linked, 0], next_links[linked, 1], next_links[linked, 2] = a, b, below
            latest[unsigned(a), below], linked = b, linked + 1
    return cells, nodes.reshape(count, 4), parents, points, owners, places, next_cells, next_links[:linked]


@kernel()
def refined(level: Level, corners: Array, values: Array) -> Array:
    """Four times the values that this level's nodes get from those of the next, whose `corners` are given."""
    found = np.empty(len(level.owners), values.dtype)
    for node in range(len(found)):
        parent, place = unsigned(level.parents[unsigned(level.owners[node])]), level.places[node]
        found[node] = 0
        for corner in range(4):
            found[node] += SPREAD[place, corner] * values[unsigned(corners[parent, corner])]
    return found


@kernel()
def coarsened(level: Level, corners: Array, values: Array, count: int) -> Array:
    """The transpose of `refined`: four times what the next level's `count` nodes collect from this one's."""
    found = np.zeros(count, values.dtype)
    for node in range(len(values)):
        parent, place = unsigned(level.parents[unsigned(level.owners[node])]), level.places[node]
        for corner in range(4):
            found[unsigned(corners[parent, corner])] += SPREAD[place, corner] * values[node]
    return found


@kernel(inline=True)
def corner_weight(shift: int, down: int, across: int, corner: int) -> int:
    """Of a corner at a pixel of its cell, out of `4 ** (shift + 1)`."""
    y, x, whole = 2 * down + 1, 2 * across + 1, 2 << shift
    return (y if corner & 2 else whole - y) * (x if corner & 1 else whole - x)


@kernel()
def first_masses(firsts: Array, parts: Array, shift: int, corners: Array, count: int) -> Array:
    """The sum of each node's weights over its pixels."""
    (height, width), side, masses = parts.shape, 1 << shift, np.zeros(count, np.int64)
    for row in range(len(firsts) - 1):
        for column in range(firsts.shape[1] - 1):
            first, top, left = firsts[row, column], row << shift, column << shift
            if firsts[row, column + 1] == first + 1 and top + side <= height and left + side <= width:
                for corner in range(4):
                    masses[unsigned(corners[unsigned(first), corner])] += 1 << 4 * shift
                continue
            for y in range(min(side, height - top)):
                for x in range(min(side, width - left)):
                    piece = unsigned(first + parts[unsigned(top + y), unsigned(left + x)])
                    for corner in range(4):
                        masses[unsigned(corners[piece, corner])] += corner_weight(shift, y, x, corner)
    return masses


@kernel()
def render(
    firsts: Array, parts: Array, shift: int, corners: Array, values: Array, top: int, image: Array
) -> None:
    """Interpolate the first level's values at every pixel, rounded to whole numbers from 0 to `top`."""
    (height, width), side = parts.shape, 1 << shift
    bits = 2 * shift + 2 + FRACTION
    for row in range(len(firsts) - 1):
        for column in range(firsts.shape[1] - 1):
            first, shown = firsts[row, column], -1
            a = b = c = d = 0
            for down in range(min(side, height - (row << shift))):
                y, lower = unsigned((row << shift) + down), 2 * down + 1
                for across in range(min(side, width - (column << shift))):
                    x = unsigned((column << shift) + across)
                    if parts[y, x] != shown:
                        shown = parts[y, x]
                        piece = unsigned(first + shown)
                        top_left, top_right = (
                            values[unsigned(corners[piece, 0])],
                            values[unsigned(corners[piece, 1])],
                        )
                        low_left, low_right = (
                            values[unsigned(corners[piece, 2])],
                            values[unsigned(corners[piece, 3])],
                        )
                        a = (top_left << 2 * shift + 2) + (1 << bits - 1)
                        b, c = (top_right - top_left) << shift + 1, (low_left - top_left) << shift + 1
                        d = low_right - low_left - top_right + top_left
                    image[y, x] = min(
                        max((a + c * lower + (b + d * lower) * (2 * across + 1)) >> bits, 0), top
                    )
