"""Thinning as MATLAB's `bwmorph` does it (Guo and Hall 1989), on 64 pixels at a time."""

import numpy as np

from foveate.chunks.jit import kernel, signed
from foveate.chunks.variables import Array

_ONE, _LAST = np.uint64(1), np.uint64(63)


@kernel(inline=True)
def _east(words: Array, at: int) -> int:
    return (words[at + 1] >> _ONE) | (words[at + 2] << _LAST)


@kernel(inline=True)
def _west(words: Array, at: int) -> int:
    return (words[at + 1] << _ONE) | (words[at] >> _LAST)


@kernel(inline=True)
def _count_of_four(a: int, b: int, c: int, d: int) -> tuple[int, int, int]:
    """Where at least one, at least two, and all four are set."""
    return a | b | c | d, ((a | b) & (c | d)) | (a & b) | (c & d), a & b & c & d


@kernel(allocates=False, inner=True)
def _peel(words: Array, row: int, second: bool, peeled: Array) -> bool:
    """One sub-iteration. The neighbours x1 to x8 run anticlockwise from the east."""
    above, level, below, out = words, words[row:], words[2 * row :], peeled[row + 1 :]
    removed = np.uint64(0)
    for at in range(len(words) - 2 * row - 2):
        x1, x2, x3, x4 = _east(level, at), _east(above, at), above[at + 1], _west(above, at)
        x5, x6, x7, x8 = _west(level, at), _west(below, at), below[at + 1], _east(below, at)
        one, two, _ = _count_of_four(~x1 & (x2 | x3), ~x3 & (x4 | x5), ~x5 & (x6 | x7), ~x7 & (x8 | x1))
        _, two_even, all_even = _count_of_four(x1 | x2, x3 | x4, x5 | x6, x7 | x8)
        _, two_odd, all_odd = _count_of_four(x2 | x3, x4 | x5, x6 | x7, x8 | x1)
        sheltered = (x6 | x7 | ~x4) & x5 if second else (x2 | x3 | ~x8) & x1
        gone = level[at + 1] & one & ~two & two_even & two_odd & ~(all_even & all_odd) & ~sheltered
        out[at] = level[at + 1] ^ gone
        removed |= gone
    return bool(removed)


@kernel()
def thinned_changes(levels: Array, count: int) -> tuple[Array, Array]:
    """Thin `levels > k` for each k from `count - 1` down to 0, and list the pixels that change.

    Returns their flat indices, and where each k's end. A pixel's changes put it on and off in turn.
    """
    height, width = levels.shape
    row = width // 64 + 1
    starts = np.zeros(count + 2, np.int64)
    for value in levels.ravel():
        starts[value + 1] += value > 0
    starts = np.cumsum(starts)
    bits, filled = np.empty(starts[-1], np.int64), starts.copy()
    for y in range(height):
        for x in range(width):
            level = signed(levels[y, x])
            if level:
                bits[filled[level]] = ((y + 1) * row + 1) * 64 + x
                filled[level] += 1

    thick = np.zeros((height + 2) * row + 2, np.uint64)
    thin, spare, before = thick.copy(), thick.copy(), thick.copy()
    changes, ends = [np.int32(0)][:0], np.zeros(count, np.int64)
    for step, level in enumerate(range(count, 0, -1)):
        if starts[level] < starts[level + 1]:
            for bit in bits[starts[level] : starts[level + 1]]:
                thick[bit >> 6] |= _ONE << np.uint64(bit & 63)
            thin[:] = thick
            while _peel(thin, row, False, spare) | _peel(spare, row, True, thin):
                pass
            for at in range(row + 1, len(thin)):
                differs, before[at] = thin[at] ^ before[at], thin[at]
                while differs:
                    first = ((at - 1) // row - 1) * width + (at - 1) % row * 64
                    rest = differs & (differs - _ONE)
                    changes.append(np.int32(first + signed(np.log2(differs ^ rest))))
                    differs = rest
        ends[step] = len(changes)
    return np.array(changes), ends
