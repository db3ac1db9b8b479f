"""The layers of a small convolutional network, on float32 maps of `(y, x, channel)`. They need no torch."""

from typing import NamedTuple

import numpy as np

from foveate.chunks.jit import aligned_empty, f32, kernel, unsigned
from foveate.chunks.simd import WIDE, load_wide, store, where_less
from foveate.chunks.variables import Array

# Sums for this many pixels by this many channels stay in registers. No output may be narrower.
TILE, _BLOCK = 6, 2 * WIDE


class Filters(NamedTuple):
    """Weights as `(block, y, x and input, output within the block)`."""

    weights: Array
    bias: Array

    @classmethod
    def of(cls, weights: Array, bias: Array) -> "Filters":
        """From `(y, x, input, output)`, with a multiple of 32 outputs."""
        blocks = weights.reshape(len(weights), -1, len(bias) // _BLOCK, _BLOCK).transpose(2, 0, 1, 3)
        packed = aligned_empty(blocks.shape)
        packed[...] = blocks
        return cls(packed, bias)


def convolve(maps: Array, filters: Filters, stride: int, plus: Array | None, rectify: bool) -> Array:
    """With zeros outside. `plus` is added before the result is rectified."""
    out = aligned_empty((*(-(-side // stride) for side in maps.shape[:2]), len(filters.bias)))
    if margin := filters.weights.shape[1] // 2:
        padded = np.empty((len(maps) + 2 * margin, maps.shape[1] + 2 * margin, maps.shape[2]), np.float32)
        padded[:margin] = padded[-margin:] = padded[:, :margin] = padded[:, -margin:] = 0
        padded[margin:-margin, margin:-margin] = maps
        maps = padded
    _convolve(maps, *filters, stride, out[:0] if plus is None else plus, 0 if rectify else -np.inf, out)
    return out


@kernel()
def _convolve(
    maps: Array, weights: Array, bias: Array, stride: int, plus: Array, floor: float, out: Array
) -> None:
    (height, width, outputs), values = out.shape, maps.ravel()
    row, step, (blocks, side, taps, _) = maps[0].size, stride * maps.shape[2], weights.shape
    for y in range(height):
        for block in range(blocks):
            for start in range(0, width, TILE):
                x = min(start, width - TILE)
                a0 = a1 = a2 = a3 = a4 = a5 = load_wide(bias, block * _BLOCK)
                b0 = b1 = b2 = b3 = b4 = b5 = load_wide(bias, block * _BLOCK + WIDE)
                for line in range(side):
                    source, first = (y * stride + line) * row + x * step, (block * side + line) * taps
                    for tap in range(taps):
                        a = load_wide(weights, (first + tap) * _BLOCK)
                        b = load_wide(weights, (first + tap) * _BLOCK + WIDE)
                        at = source + tap
                        v0, v1 = values[unsigned(at)], values[unsigned(at + step)]
                        v2, v3 = values[unsigned(at + 2 * step)], values[unsigned(at + 3 * step)]
                        v4, v5 = values[unsigned(at + 4 * step)], values[unsigned(at + 5 * step)]
                        a0, b0, a1, b1 = a0 + a * v0, b0 + b * v0, a1 + a * v1, b1 + b * v1
                        a2, b2, a3, b3 = a2 + a * v2, b2 + b * v2, a3 + a * v3, b3 + b * v3
                        a4, b4, a5, b5 = a4 + a * v4, b4 + b * v4, a5 + a * v5, b5 + b * v5
                sums = a0, b0, a1, b1, a2, b2, a3, b3, a4, b4, a5, b5
                for part in range(2 * TILE):
                    at = (y * width + x + part // 2) * outputs + block * _BLOCK + part % 2 * WIDE
                    total = sums[part] + load_wide(plus, at) if len(plus) else sums[part]
                    store(out, at, where_less(total, floor, floor, total))


@kernel()
def pool(maps: Array) -> Array:
    """The maximum of 3x3 pixels, at every second one. The sides are odd."""
    height, width, channels = maps.shape
    out, line = np.empty((height // 2 + 1, width // 2 + 1, channels), np.float32), np.empty_like(maps[0])
    for y in range(len(out)):
        above, level, below = maps[max(2 * y - 1, 0)], maps[2 * y], maps[min(2 * y + 1, height - 1)]
        for x in range(width):
            for channel in range(channels):
                line[x, channel] = max(above[x, channel], level[x, channel], below[x, channel])
        for x in range(out.shape[1]):
            left, middle, right = line[max(2 * x - 1, 0)], line[2 * x], line[min(2 * x + 1, width - 1)]
            for channel in range(channels):
                out[y, x, channel] = max(left[channel], middle[channel], right[channel])
    return out


@kernel()
def double(maps: Array) -> Array:
    """Put a linearly interpolated pixel between each two."""
    height, width, channels = maps.shape
    out = np.empty((2 * height - 1, 2 * width - 1, channels), np.float32)
    for y in range(len(out)):
        above, below, line = maps[y // 2], maps[(y + 1) // 2], out[y]
        for x in range(len(line)):
            left, right = x // 2, (x + 1) // 2
            for at in range(channels):
                line[x, at] = f32(0.25) * (
                    above[left, at] + above[right, at] + below[left, at] + below[right, at]
                )
    return out
