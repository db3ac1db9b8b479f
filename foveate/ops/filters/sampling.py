"""The one sampler: a picture's values at any places. Here the first pixel's centre is at 0."""

from collections.abc import Callable
from math import ceil
from typing import Annotated, Any, Literal

import cv2
import numpy as np
from annotated_types import doc

from foveate.chunks.jit import aligned_zeros, f32, kernel, signed, unsigned
from foveate.chunks.simd import (
    WIDE,
    copy_eight,
    copy_four,
    lanes,
    load_byte_of_words,
    load_quad,
    load_wide,
    prefetch,
    store_bytes,
    where_less,
)
from foveate.chunks.variables import Array, Shape, read_only

Interpolation = Literal["nearest", "linear", "cubic"]
# Gives the places `(x, y)` for some rows of the result, as two flat float32 arrays.
Places = Callable[[int, int], tuple[Array, Array]]
Sampling = Annotated[
    Interpolation | None, doc("By default linear, or nearest for whole numbers of 32 bits or more.")
]

# Past the edge there is the edge, the other side of the sphere, or black.
EDGE, SPHERE, BLACK = range(3)

_TAPS = {"nearest": 1, "linear": 2, "cubic": 4}
_BAND, _RUN = 2**15, 512
# The next rows of a result mostly need the source this many rows further down.
_AHEAD = 6


def chosen(interpolation: Interpolation | None, picture: Array) -> Interpolation:
    """Whole numbers of 32 bits or more are labels."""
    return interpolation or ("nearest" if picture.dtype.kind in "iu" and picture.itemsize > 2 else "linear")


def oversampling(ratio: float, interpolation: Interpolation) -> int:
    """The samples along each side of a result's pixel that spans so many of the source's."""
    return 1 if interpolation == "nearest" else max(1, ceil(ratio - 0.25))


def resampled(
    picture: Array,
    places: Places,
    shape: Shape,
    interpolation: Interpolation,
    outside: int,
    samples: int = 1,
    out: Array | None = None,
    mend: Callable[[Array, Array, Array], None] | None = None,
) -> Array:
    """A band of rows at a time, so nothing of the result's size is held but the result.

    With `samples`, the places are for a result that many times as large, which is averaged down. `mend` gets
    each band's x, y and values, and may change the values.
    """
    out = np.empty((*shape, *picture.shape[2:]), picture.dtype) if out is None else out
    source, taps = read_only(np.atleast_3d(sampleable(picture, interpolation))), _TAPS[interpolation]
    rows = max(1, _BAND // (shape[1] * samples**2))
    for top in range(0, shape[0], rows):
        band = out[top : top + rows]
        direct = samples == 1 and band.dtype == source.dtype and band.flags.c_contiguous
        fine = (
            band
            if direct
            else np.empty((len(band) * samples, shape[1] * samples, *band.shape[2:]), source.dtype)
        )
        x, y = places(top * samples, (top + len(band)) * samples)
        _sample(source, x, y, taps, outside, fine.reshape(-1))
        if mend:
            mend(x, y, fine.reshape(len(x), -1))
        if not direct:
            mean = cv2.resize(fine, band.shape[1::-1], interpolation=cv2.INTER_AREA) if samples > 1 else fine
            whole = band.dtype.kind in "iu" and mean.dtype.kind == "f"
            band[...] = (
                np.rint(mean).clip(np.iinfo(band.dtype).min, np.iinfo(band.dtype).max) if whole else mean
            )
    return out


def sample_at(picture: Array, x: Array, y: Array, interpolation: Interpolation) -> Array:
    """The values at float32 places, as `(place, channel)`. The picture must be `sampleable`."""
    out = np.empty((len(x), picture[0, 0].size), picture.dtype)
    _sample(read_only(np.atleast_3d(picture)), x, y, _TAPS[interpolation], EDGE, out.reshape(-1))
    return out


def sampleable(picture: Array, interpolation: Interpolation) -> Array:
    plain = interpolation == "nearest" or picture.dtype in (np.uint8, np.uint16)
    return np.ascontiguousarray(picture, None if plain else np.float32)


def _sample(source: Array, x: Array, y: Array, taps: int, outside: int, out: Array) -> None:
    """Fast kernels do the places well inside, and list the rest."""
    top = 2 ** (8 * out.itemsize) - 1.0 if out.dtype.kind == "u" else np.inf
    if min(source.shape[:2]) < 8:
        edges = np.arange(len(x))
    elif taps == 1:
        edges = _nearest(source, x, y, out)
    else:
        edges = (
            _interpolate_bytes(source, x, y, taps, out)
            if top == 255
            else _interpolate(source, x, y, taps, top, out)
        )
    if taps == 1:
        _nearest_at_edges(source, x, y, edges, outside, out)
    elif len(edges):
        _interpolate_at_edges(source, x, y, edges, taps, outside, top, out)


@kernel(inline=True)
def cubic_weights(part: float) -> tuple[float, float, float, float]:
    """Keys's, for four samples around a point that is so far past the second."""
    rest, half = f32(1) - part, f32(0.5) * part
    first, last = -half * rest * rest, -half * part * rest
    third = half + half * part * (f32(4) - f32(3) * part)
    return first, f32(1) - first - third - last, third, last


@kernel(inline=True)
def _weights(part: float, taps: int) -> tuple[float, float, float, float]:
    return cubic_weights(part) if taps == 4 else (f32(1) - part, part, f32(0), f32(0))


@kernel(inline=True)
def _stored(value: float, top: float) -> float:
    """Rounded and clipped for a type of whole numbers, which has a top."""
    return min(max(value + f32(0.5), f32(0)), f32(top)) if top < np.inf else value


@kernel(inline=True)
def _pixel(source: Array, row: int, column: int, outside: int) -> int:
    """The flat index of a pixel that may lie outside, or -1 for black."""
    height, width, channels = source.shape
    if not (0 <= row < height and 0 <= column < width):
        if outside == BLACK:
            return -1
        if outside == SPHERE:
            beyond = row < 0 or row >= height
            row = -1 - row if row < 0 else 2 * height - 1 - row if beyond else row
            column = (column + width // 2 * beyond) % width
        row, column = min(max(row, 0), height - 1), min(max(column, 0), width - 1)
    return (row * width + column) * channels


@kernel()
def _nearest_at_edges(source: Array, x: Array, y: Array, which: Array, outside: int, out: Array) -> None:
    values, channels = source.ravel(), source.shape[2]
    for at in which:
        first = _pixel(
            source, signed(np.floor(y[at] + f32(0.5))), signed(np.floor(x[at] + f32(0.5))), outside
        )
        for channel in range(channels):
            out[at * channels + channel] = values[first + channel] if first >= 0 else 0


@kernel()
def _interpolate_at_edges(
    source: Array, x: Array, y: Array, which: Array, taps: int, outside: int, top: float, out: Array
) -> None:
    (height, width, channels), values, back = source.shape, source.ravel(), taps // 2 - 1
    sums = np.empty(channels, np.float32)
    for at in which:
        sums[:] = 0
        if outside != BLACK or (-0.5 <= x[at] <= width - 0.5 and -0.5 <= y[at] <= height - 0.5):
            left, upper = np.floor(x[at]), np.floor(y[at])
            across, down = _weights(x[at] - left, taps), _weights(y[at] - upper, taps)
            for row in range(taps):
                for column in range(taps):
                    first = _pixel(
                        source, signed(upper) + row - back, signed(left) + column - back, outside % BLACK
                    )
                    for channel in range(channels):
                        sums[channel] += down[row] * across[column] * values[first + channel]
        for channel in range(channels):
            out[at * channels + channel] = _stored(sums[channel], top)


@kernel(allocates=False, inner=True)
def _locate(
    source: Array,
    x: Array,
    y: Array,
    start: int,
    taps: int,
    firsts: Array,
    weights: Array,
    edges: Array,
    found: int,
) -> int:
    """For a run of places: their first pixels, and their weights across and then down.

    Those too near the edge for whole loads get pixel 0, and are added to the `found` ones in `edges`.
    """
    (height, width, _), count, near_edge = source.shape, min(_RUN, len(x) - start), np.int32(0)
    back, shift, row = f32(taps == 4), f32(0.5 * (taps == 1)), np.int32(width)
    last_x, last_y, across, down = f32(width - 3), f32(height - 3), x[start:], y[start:]
    for at in range(count):
        left, upper = np.floor(across[at] + shift), np.floor(down[at] + shift)
        weights[1, at], weights[5, at] = across[at] - left, down[at] - upper
        within = (left >= back) & (left < last_x) & (upper >= back) & (upper < last_y)
        first = np.int32(np.int32(upper - back) * row) + np.int32(left - back)
        firsts[at] = np.int32(first) if within else np.int32(-1)
        near_edge = np.int32(near_edge | (not within))
    for at in range(count * near_edge):
        if firsts[at] < 0:
            edges[found], firsts[at], found = start + at, 0, found + 1
    for side in (0, 4):
        a, b, c, d = weights[side], weights[side + 1], weights[side + 2], weights[side + 3]
        for at in range(count * (taps == 2)):
            a[at] = f32(1) - b[at]
        for at in range(count * (taps == 4)):
            a[at], b[at], c[at], d[at] = cubic_weights(b[at])
    return found


@kernel(inner=True)
def _scratch(count: int) -> tuple[Array, Array, Array]:
    """For `_locate`. The odd length keeps the rows of weights out of each other's cache lines."""
    return np.empty(_RUN, np.int32), aligned_zeros(8 * (_RUN + 16)).reshape(8, -1), np.empty(count, np.int64)


@kernel()
def _nearest(source: Array, x: Array, y: Array, out: Array) -> Array:
    (firsts, weights, edges), found, values, channels = _scratch(len(x)), 0, source.ravel(), source.shape[2]
    for start in range(0, len(x), _RUN):
        found, line = _locate(source, x, y, start, 1, firsts, weights, edges, found), out[start * channels :]
        count = min(_RUN, len(x) - start)
        # A whole word for the last pixel would pass the end.
        whole = (count - 1) * (channels == 3 and out.itemsize == 1)
        for at in range(whole):
            prefetch(source, 3 * (firsts[at] + _AHEAD * source.shape[1]))
            copy_four(source, 3 * firsts[at], line, 3 * at)
        for channel in range(channels):
            for at in range(whole, count):
                line[unsigned(channels * at + channel)] = values[
                    unsigned(channels * firsts[unsigned(at)] + channel)
                ]
    return edges[:found]


@kernel(inline=True)
def _byte_row(words: Array, weights: Array, at: int, row: int, first: int, step: int, taps: int) -> Any:
    """One channel along one row of the neighbourhoods of WIDE places. `words` has two for each row."""
    total = load_wide(weights, at) * load_byte_of_words(words[2 * row], at, first)
    for tap in range(1, taps):
        byte = first + tap * step
        total += load_wide(weights[tap], at) * load_byte_of_words(words[2 * row + byte // 8], at, byte % 8)
    return total


@kernel(inline=True)
def _byte_channel(words: Array, weights: Array, at: int, first: int, step: int, taps: int) -> Any:
    total = load_wide(weights[4], at) * _byte_row(words, weights, at, 0, first, step, taps) + 0.5
    for row in range(1, taps):
        total += load_wide(weights[4 + row], at) * _byte_row(words, weights, at, row, first, step, taps)
    return where_less(total, 0, 0, where_less(total, 255, total, 255)) if taps == 4 else total


@kernel(inline=True)
def _byte_run(
    source: Array,
    firsts: Array,
    weights: Array,
    count: int,
    channels: int,
    taps: int,
    words: Array,
    out: Array,
) -> None:
    """Fetching is apart from blending, which can then run on whole vectors."""
    stride = channels * source.shape[1]
    for at in range(count):
        first = channels * firsts[at]
        prefetch(source, first + _AHEAD * stride)
        for row in range(taps):
            copy_eight(source, first + row * stride, words[2 * row], at)
            if taps * channels > 8:
                copy_four(source, first + row * stride + 8, words[2 * row + 1], at)
    for at in range(0, count, WIDE):
        red = _byte_channel(words, weights, at, 0, channels, taps)
        if channels == 1:
            store_bytes(out, at, (red,))
        else:
            green, blue = (
                _byte_channel(words, weights, at, 1, 3, taps),
                _byte_channel(words, weights, at, 2, 3, taps),
            )
            store_bytes(out, 3 * at, (red, green, blue))


@kernel()
def _interpolate_bytes(source: Array, x: Array, y: Array, taps: int, out: Array) -> Array:
    (firsts, weights, edges), found, channels = _scratch(len(x)), 0, source.shape[2]
    words, blended = np.zeros((8, _RUN + 8), np.uint64), np.empty(3 * _RUN, np.uint8)
    for start in range(0, len(x), _RUN):
        found, count = (
            _locate(source, x, y, start, taps, firsts, weights, edges, found),
            min(_RUN, len(x) - start),
        )
        # With constants, each call unrolls into code of its own.
        if channels == 3 and taps == 2:
            _byte_run(source, firsts, weights, count, 3, 2, words, blended)
        elif channels == 3:
            _byte_run(source, firsts, weights, count, 3, 4, words, blended)
        elif taps == 2:
            _byte_run(source, firsts, weights, count, 1, 2, words, blended)
        else:
            _byte_run(source, firsts, weights, count, 1, 4, words, blended)
        line = out[start * channels :]
        for at in range(count * channels):
            line[at] = blended[at]
    return edges[:found]


@kernel(inline=True)
def _along(source: Array, at: int, weights: Array, place: int, taps: int) -> Any:
    """A row's colours, weighted."""
    near = load_quad(source, at) * weights[0, place] + load_quad(source, at + 3) * weights[1, place]
    if taps == 2:
        return near
    return (
        near + load_quad(source, at + 6) * weights[2, place] + load_quad(source, at + 9) * weights[3, place]
    )


@kernel()
def _interpolate(source: Array, x: Array, y: Array, taps: int, top: float, out: Array) -> Array:
    (firsts, weights, edges), found, channels = _scratch(len(x)), 0, source.shape[2]
    sums, row = np.empty(3 * _RUN, np.float32), channels * source.shape[1]
    for start in range(0, len(x), _RUN):
        found, count = (
            _locate(source, x, y, start, taps, firsts, weights, edges, found),
            min(_RUN, len(x) - start),
        )
        if channels == 3:
            for at in range(count):
                first = 3 * firsts[at]
                total = (
                    _along(source, first, weights, at, taps) * weights[4, at]
                    + _along(source, first + row, weights, at, taps) * weights[5, at]
                )
                if taps == 4:
                    total += _along(source, first + 2 * row, weights, at, 4) * weights[6, at]
                    total += _along(source, first + 3 * row, weights, at, 4) * weights[7, at]
                sums[3 * at], sums[3 * at + 1], sums[3 * at + 2], _ = lanes(total)
        else:
            for at in range(count):
                total = (
                    load_quad(source, firsts[at]) * weights[4, at]
                    + load_quad(source, firsts[at] + row) * weights[5, at]
                )
                if taps == 4:
                    total += load_quad(source, firsts[at] + 2 * row) * weights[6, at]
                    total += load_quad(source, firsts[at] + 3 * row) * weights[7, at]
                a, b, c, d = lanes(total)
                near = a * weights[0, at] + b * weights[1, at]
                sums[at] = near + c * weights[2, at] + d * weights[3, at] if taps == 4 else near
        line = out[start * channels :]
        for at in range(count * channels):
            line[at] = _stored(sums[at], top)
    return edges[:found]
