"""From values at some pixels to all of them, in whole numbers, for `edge`.

The border is always among those.
"""

import numpy as np

from foveate.chunks.jit import kernel
from foveate.chunks.variables import Array

_FRACTION = 8
_LEVELS, _SWEEPS = 4, 24


def interpolated(values: Array, held: Array, spacing: int) -> Array:
    """Linear along the seeds' rows and columns first, and then between those."""
    fine, held = values.astype(np.int64) << _FRACTION, held.copy()
    lines = np.zeros(held.shape, np.uint8)
    lines[::spacing] |= 1
    lines[:, ::spacing] |= 2
    for ways in (lines, np.full_like(lines, 3)):
        sums, weights = np.zeros((2, *held.shape), np.int64)
        _add_rows(fine, held, (ways & 1) != 0, sums, weights)
        _add_rows(*(each.T for each in (fine, held, (ways & 2) != 0, sums, weights)))
        np.floor_divide(sums, weights, out=fine, where=weights > 0)
        held |= weights > 0
    return _rounded(fine)


def _rounded(fine: Array) -> Array:
    return (fine + 2 ** (_FRACTION - 1)) >> _FRACTION


@kernel()
def _add_rows(fine: Array, held: Array, wanted: Array, sums: Array, weights: Array) -> None:
    """A line counts for more the nearer its ends are."""
    for y in range(len(fine)):
        start = 0
        for stop in range(1, fine.shape[1]):
            if not held[y, stop]:
                continue
            for x in range(start + 1, stop):
                if wanted[y, x]:
                    weight = 1 + 2**20 // ((x - start) * (stop - x))
                    sums[y, x] += weight * (
                        (fine[y, start] * (stop - x) + fine[y, stop] * (x - start)) // (stop - start)
                    )
                    weights[y, x] += weight
            start = stop


def diffused(values: Array, held: Array, middle: int) -> Array:
    """The heat equation, from coarse to fine. The coarsest level starts at the middle of the range."""
    pyramid = [((values.astype(np.int64) << _FRACTION) * held, held.astype(np.int64))]
    while len(pyramid) < _LEVELS:
        sums, counts = (_halved(each) for each in pyramid[-1])
        pyramid.append((sums, counts))
    fine = np.full(pyramid[-1][0].shape, middle << _FRACTION)
    for level, (sums, counts) in enumerate(reversed(pyramid)):
        guess = fine.repeat(2, axis=0).repeat(2, axis=1)[: len(sums), : sums.shape[1]] if level else fine
        fine = np.where(counts > 0, sums // np.maximum(counts, 1), guess)
        _relax(fine, counts, _SWEEPS << (_LEVELS - 1 - level))
    return _rounded(fine)


def _halved(plane: Array) -> Array:
    for axis in (0, 1):
        plane = np.add.reduceat(plane, np.arange(0, plane.shape[axis], 2), axis)
    return plane


@kernel()
def _relax(fine: Array, counts: Array, sweeps: int) -> None:
    for _ in range(sweeps):
        for y in range(1, len(fine) - 1):
            above, line, below, held = fine[y - 1], fine[y], fine[y + 1], counts[y]
            for x in range(fine.shape[1] - 2):
                if not held[x + 1]:
                    line[x + 1] = (above[x + 1] + below[x + 1] + line[x] + line[x + 2] + 2) >> 2
