"""Choosing the contours: which jumps are worth their bits, and which pixels may change sides to save some."""

import cv2
import numpy as np

from foveate.chunks.jit import kernel, unsigned
from foveate.chunks.variables import Array
from foveate.ops.codec.chains import DX, DY, EAST, NORTH, SOUTH, WEST

# What a vertex costs in bits, by its cracks: none, an end, straight on or a turn, a fork, a crossing.
_BITS = np.array([(0, 6, 0.5 if n in (5, 10) else 1.1, 8, 10)[n.bit_count()] for n in range(16)])
# A new contour must gain as much as this many strong cracks.
_ENTRY = 25


def straightened(depth: Array, strong: float, price: float) -> Array:
    """The depth, with pixels moved across their contours where that is worth it."""
    shape, turned = depth.copy(), cv2.transpose(depth)
    for _ in range(2):
        _straighten_rows(shape, depth, strong, price)
        _straighten_rows(shape := cv2.transpose(shape), turned, strong, price)
        shape = cv2.transpose(shape)
    return shape


@kernel(inline=True)
def _excess(before: int, here: int, after: int) -> int:
    """A difference between neighbours, less the slope that both differences beside it share."""
    slope = max(min(before, after), 0) + min(max(before, after), 0)
    return min(abs(here - slope), abs(here))


@kernel()
def jumps(depth: Array) -> Array:
    """By vertex, the jumps across the cracks that leave it eastward and southward."""
    height, width = depth.shape
    found = np.zeros((2, height + 1, width + 1), np.int32)
    steps = np.zeros(width + 2, np.int32)
    for y in range(height):
        line, sideways, downward = depth[y], found[1, y], found[0, y]
        for x in range(width - 1):
            steps[x + 2] = line[x + 1] - line[x]
        for x in range(width - 1):
            sideways[x + 1] = _excess(steps[x + 1], steps[x + 2], steps[x + 3])
        far, above, below = depth[max(y - 2, 0)], depth[max(y - 1, 0)], depth[min(y + 1, height - 1)]
        for x in range(width):
            downward[x] = _excess(above[x] - far[x], line[x] - above[x], below[x] - line[x])
    return found


@kernel(inline=True)
def _jump(jumps: Array, y: int, x: int, d: int) -> int:
    row, column = y - (d == 3), x - (d == 2)
    return jumps[d & 1, row, column] if row >= 0 and column >= 0 else 0


@kernel()
def chosen_cracks(jumps: Array, strong: float, weak: float) -> Array:
    """Contours grow from strong jumps along weak ones."""
    _, rows, columns = jumps.shape
    cracks, seen = np.zeros((rows, columns), np.uint8), np.zeros((rows, columns), np.bool_)
    members = [(0, 0)]
    for top in range(rows):
        for left in range(columns):
            if max(jumps[0, top, left], jumps[1, top, left]) < strong or seen[top, left]:
                continue
            members.clear()
            members.append((top, left))
            seen[top, left], gain, done = True, 0.0, 0
            while done < len(members):
                y, x = members[done]
                done += 1
                best = second = 0
                for d in range(4):
                    jump = _jump(jumps, y, x, d)
                    best, second = max(best, jump), max(second, min(best, jump))
                for d in range(4):
                    jump = _jump(jumps, y, x, d)
                    # A weak crack may carry a contour on, but not branch off one.
                    if (jump < strong and (jump < weak or jump < second)) or cracks[y, x] >> d & 1:
                        continue
                    row, column = y + DY[d], x + DX[d]
                    cracks[y, x] |= 1 << d
                    cracks[row, column] |= 1 << (d ^ 2)
                    gain += (jump / strong) ** 2 - 0.5
                    if not seen[row, column]:
                        seen[row, column] = True
                        members.append((row, column))
            if gain < _ENTRY:
                for y, x in members:
                    cracks[y, x] = 0
    return cracks


@kernel(inline=True)
def _vertex_bits(a: int, b: int, c: int, d: int, strong: float) -> float:
    """What the contours through the corner between four pixels cost, roughly."""
    pattern = (
        (abs(b - d) >= strong) * EAST
        + (abs(c - d) >= strong) * SOUTH
        + (abs(a - c) >= strong) * WEST
        + (abs(a - b) >= strong) * NORTH
    )
    return _BITS[pattern]


@kernel(inline=True)
def _run_bits(shape: Array, y: int, left: int, right: int, strong: float) -> float:
    total = 0.0
    for row in range(y, y + 2):
        for x in range(left, right + 1):
            total += _vertex_bits(
                shape[row - 1, x - 1], shape[row - 1, x], shape[row, x - 1], shape[row, x], strong
            )
    return total


@kernel()
def _straighten_rows(shape: Array, depth: Array, strong: float, price: float) -> None:
    """Move runs of pixels along a contour to its other side, where that saves more bits than it costs."""
    height, width = shape.shape
    kept = np.empty(width, shape.dtype)
    for y in range(1, height - 1):
        for side in (y - 1, y + 1):
            line, other, x = shape[y], shape[side], 1
            while x < width - 1:
                if abs(line[unsigned(x)] - other[unsigned(x)]) < strong:
                    x += 1
                    continue
                left, loss = x, 0.0
                while (
                    x < width - 1
                    and abs(line[x] - other[x]) >= strong
                    and (x == left or max(abs(line[x] - line[x - 1]), abs(other[x] - other[x - 1])) < strong)
                ):
                    loss += float(other[x] - depth[y, x]) ** 2 - float(line[x] - depth[y, x]) ** 2
                    x += 1
                if loss > price * (12 + 3 * (x - left)):
                    continue
                before = _run_bits(shape, y, left, x, strong)
                for at in range(left, x):
                    kept[at], line[at] = line[at], other[at]
                if loss + price * (_run_bits(shape, y, left, x, strong) - before) >= 0:
                    for at in range(left, x):
                        line[at] = kept[at]
