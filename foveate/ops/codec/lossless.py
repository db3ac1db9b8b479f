"""`contour` at quality 100: each pixel is asked whether it equals each of a few likely values.

Equal values form regions, so the answers trace the contours between them. A trained network gives the odds,
and goes on learning from the map; a mix of contexts corrects them.
"""

from typing import NamedTuple

import numpy as np

from foveate.chunks.jit import kernel, unsigned
from foveate.chunks.variables import Array
from foveate.ops.codec.entropy import NUMBER, Coder, code_signed, counters, exhausted, give_up
from foveate.ops.codec.mixer import Mixer, code_mixed, new_mixer, set_context
from foveate.ops.codec.neighbours import (
    AROUND,
    COUNT,
    EQUAL,
    FLAT,
    MOST_TRIED,
    REACH,
    SOURCES,
    Network,
    Thought,
    among,
    candidate,
    classify,
    learn,
    new_network,
    new_thought,
    question,
    think,
)

_CONTEXTS, _KINDS = 4, 64
_ESCAPES = 16 * NUMBER
# Errors below this, in 65536ths, teach the network too little for the time.
_SURPRISE = 300


class _Work(NamedTuple):
    """What adapts, and scratch space."""

    model: Array
    around: Array
    classes: Array
    tried: Array
    thought: Thought
    calm: Mixer
    # By column: how far down its value has run, how far the one before did, and how far right it runs on.
    columns: Array


def code_exactly(coder: Coder, values: Array) -> Array:
    """The values, from 0 to 65535. The decoder's only give the shape."""
    padded = np.zeros((len(values) + REACH, values.shape[1] + 2 * REACH), np.int32)
    padded[REACH:, REACH:-REACH] = values
    mixer, net = new_mixer(_CONTEXTS, _KINDS, 18), new_network()
    mixer.weights[...] = 0  # the network alone is the best first guess
    around, classes, tried = (np.zeros(count, np.int32) for count in (COUNT, COUNT, MOST_TRIED))
    work = _Work(
        counters(_ESCAPES),
        around,
        classes,
        tried,
        new_thought(),
        new_mixer(4, 1, 16),
        np.zeros((padded.shape[1], 3), np.int32),
    )
    _code_pixels(coder, padded.reshape(-1), padded.shape[1], AROUND @ (padded.shape[1], 1), mixer, net, work)
    return padded[REACH:, REACH:-REACH]


@kernel(allocates=False)
def _code_pixels(
    coder: Coder, flat: Array, stride: int, offsets: Array, mixer: Mixer, net: Network, work: _Work
) -> None:
    for start in range(REACH * stride, len(flat), stride):
        for x in range(REACH):
            flat[start + x] = flat[start - stride + REACH]
        run = before = 0
        for at in range(start + REACH, start + stride - REACH):
            if exhausted(coder):
                return
            left, differing, x = flat[at - 1], 0, at - start
            for k in range(FLAT):
                differing |= flat[unsigned(at + offsets[k])] ^ left
            if not differing:
                _describe_calm(work, flat, at, offsets, x, run, before)
                if not code_mixed(coder, work.calm, 0, 0, 0, 8, flat[at] != left)[0]:
                    flat[at], run = left, run + 1
                    continue
            for k in range(COUNT):
                work.around[k] = flat[unsigned(at + offsets[k])]
            flat[at] = _code_pixel(coder, mixer, net, work, flat[at], int(not differing))
            run, before = (run + 1, before) if flat[at] == left else (0, run)
        for x in range(start + stride - REACH, start + stride):
            flat[x] = flat[x - 1]
        _note_row(work.columns, flat[start : start + stride], flat[start - stride : start])


@kernel(inline=True)
def _describe_calm(work: _Work, flat: Array, at: int, offsets: Array, x: int, run: int, before: int) -> None:
    """Where all near neighbours agree, a new level starts about a band's width after the last one did."""
    far, columns = 0, work.columns
    for k in range(FLAT, COUNT):
        far += flat[unsigned(at + offsets[k])] != flat[at - 1]
    fall, band, ahead = _scale(columns[x, 0]), _scale(columns[x, 1]), _scale(columns[x, 2])
    set_context(work.calm, 0, (_scale(far) * 16 + ahead) * 16 + _scale(run))
    set_context(work.calm, 1, (fall * 16 + band) * 2 + (far > 0))
    set_context(work.calm, 2, (_scale(run) * 16 + _scale(before)) * 16 + fall)
    set_context(work.calm, 3, (flat[at - 1] * 2 + (far > 0)) * 8 + ahead // 2)


@kernel(inline=True)
def _note_row(columns: Array, row: Array, above: Array) -> None:
    ahead = len(row)
    for x in range(len(row) - 2, -1, -1):
        fall, ahead = columns[x, 0], ahead + 1 if row[x] == row[x + 1] else 0
        columns[x, 0], columns[x, 2] = fall + 1 if row[x] == above[x] else 0, ahead
        if row[x] != above[x] and fall > 3:
            columns[x, 1] = fall


@kernel(inline=True)
def _code_pixel(coder: Coder, mixer: Mixer, net: Network, work: _Work, truth: int, count: int) -> int:
    """With a `count` of 1, the left neighbour is already ruled out."""
    around, tried = work.around, work.tried
    tried[0] = around[0]
    spread = _scale(min(abs(around[0] - around[3]), abs(around[1] - around[3]), abs(around[1] - around[2])))
    # On steep or noisy surfaces no neighbour is likely, and asking would only take time.
    for source in range(SOURCES if spread < 9 else 0):
        value = candidate(around, source)
        if count == MOST_TRIED or among(tried, count, value):
            continue
        if _code_answer(coder, mixer, net, work, value, count, source, truth == value):
            return value
        tried[count], count = value, count + 1
    left, above = around[0], around[1]
    guess = min(max(left + above - around[3], min(left, above)), max(left, above))
    busy = _scale((abs(left - around[3]) + abs(above - around[3]) + abs(above - around[2])) >> 1)
    value = guess + code_signed(coder, work.model, busy * NUMBER, truth - guess)
    if not 0 <= value <= 65535:
        give_up(coder)
        return 0
    return value


@kernel(inline=True)
def _code_answer(
    coder: Coder, mixer: Mixer, net: Network, work: _Work, value: int, count: int, source: int, equal: bool
) -> bool:
    classes, asked = work.classes, question(count, source)
    classify(work.around, value, classes)
    odds, used, active = think(net, work.thought, asked, classes)
    same = pattern = 0
    for k in range(22):
        same |= (classes[k] == EQUAL) << k
    for k in range(8):
        pattern = pattern * 16 + classes[k]
    set_context(mixer, 0, (same & 0xFFF) * 32 + asked)
    set_context(mixer, 1, same * 32 + asked)
    set_context(mixer, 2, pattern * 32 + asked)
    set_context(mixer, 3, (value * 16 + (same & 15)) * 32 + asked)
    equal, error = code_mixed(coder, mixer, 0, min(count, 3) * 16 + (same & 15), odds, 5, equal)
    if abs(error) > _SURPRISE:
        learn(net, work.thought, used, active, error)
    return equal


@kernel(inline=True)
def _scale(number: int) -> int:
    """From 0 to 15, about as the logarithm."""
    scale = min(number, 5)
    for limit in (6, 8, 11, 15, 22, 32, 48, 80, 160, 400):
        scale += number > limit
    return scale
