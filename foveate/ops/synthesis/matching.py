"""Finding the source patches most like a partly known one. The work runs along rows of candidates."""

import numpy as np

from foveate.chunks.jit import LANES, f32, kernel, unsigned
from foveate.chunks.variables import Array
from foveate.ops.synthesis.priority import BACKGROUND, HOLE, KNOWN, Canvas, Rules

# Candidates along a row that are scored together. Planes are padded by as many on the right.
RUN = 2 * LANES
NOT_A_SOURCE = f32(1e30)


@kernel(inner=True)
def terms_of(canvas: Canvas, rules: Rules, y: int, x: int, offsets: Array, values: Array) -> int:
    """List what a candidate is compared with: flat offsets from the patch's corner, and the values there.

    Returns how many there are. Depth is already scaled by the root of its weight.
    """
    planes, radius, count = canvas.planes, rules.patch, 0
    for j in range(2 * radius + 1):
        for i in range(2 * radius + 1):
            row, column = y - radius + j, x - radius + i
            state = canvas.state[row, column]
            in_front = rules.side == BACKGROUND and planes[3, row, column] - planes[3, y, x] > rules.step
            first = 0 if state == KNOWN else 3 if state == HOLE and rules.full_depth else 4
            for c in range(4 if in_front else first, 4 if rules.depth_weight else 3):
                offsets[count], values[count] = (
                    (c * planes.shape[1] + j) * planes.shape[2] + i,
                    planes[c, row, column],
                )
                count += 1
    return count


@kernel(inline=True)
def _add_distances(flat: Array, corner: int, offsets: Array, values: Array, distances: Array) -> None:
    """Four terms a pass, so that the sums are loaded and stored less often."""
    count, whole = unsigned(len(distances)), len(offsets) // 4 * 4
    for k in range(0, whole, 4):
        a, b = unsigned(corner + offsets[k]), unsigned(corner + offsets[k + 1])
        c, d = unsigned(corner + offsets[k + 2]), unsigned(corner + offsets[k + 3])
        at_a, at_b, at_c, at_d = values[k], values[k + 1], values[k + 2], values[k + 3]
        for n in range(count):
            first, second = flat[a + n] - at_a, flat[b + n] - at_b
            third, fourth = flat[c + n] - at_c, flat[d + n] - at_d
            distances[n] += first * first + second * second + (third * third + fourth * fourth)
    for k in range(whole, len(offsets)):
        a, at_a = unsigned(corner + offsets[k]), values[k]
        for n in range(count):
            distances[n] += (flat[a + n] - at_a) * (flat[a + n] - at_a)


@kernel(inner=True)
def nearest_patches(
    planes: Array,
    barred: Array,
    rules: Rules,
    y: int,
    x: int,
    offsets: Array,
    values: Array,
    best: Array,
    places: Array,
) -> None:
    """Fill `best` and `places` with the least distances in the window around (y, x), in ascending order.

    `barred` is 0 at the centres of whole source patches.
    """
    _, height, width = planes.shape
    radius, flat = rules.patch, planes.reshape(-1)
    left, right = max(radius, x - rules.window), min(width - radius - RUN, x + rules.window + 1)
    distances = np.empty(-(-(right - left) // RUN) * RUN, np.float32)
    best[:] = NOT_A_SOURCE
    for step in range(2 * rules.window + 1):
        row = y + (step + 1) // 2 * (1 if step % 2 else -1)  # outward, so that the nearer of equals wins
        if not radius <= row < height - radius:
            continue
        line, first, stop = barred[row], left, right
        while first < stop and line[first]:
            first += 1
        while first < stop and line[stop - 1]:
            stop -= 1
        run = distances[: -(-(stop - first) // RUN) * RUN]
        for n in range(len(run)):
            run[n] = line[unsigned(first + n)]
        _add_distances(flat, (row - radius) * width + first - radius, offsets, values, run)
        for n in range(stop - first):
            if run[n] < best[-1]:
                slot = len(best) - 1
                while slot and best[slot - 1] > run[n]:
                    best[slot], places[slot] = best[slot - 1], places[slot - 1]
                    slot -= 1
                best[slot], places[slot] = run[n], row * width + first + n
