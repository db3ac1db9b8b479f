"""Interpolation that runs on across a cube's edges, without a padded copy of its faces."""

import numpy as np

from foveate.chunks.jit import f32, kernel
from foveate.chunks.variables import Array
from foveate.ops.filters.sampling import Interpolation, sample_at
from foveate.ops.sphere.geometry import FACE_ROTATIONS, Rays, centres, in_cube

# A strip reaches this many pixels beyond an edge, and is so many deep.
_BEYOND, _DEPTH = 2, 6
_BLOCK = 64


class Seams:
    """Strips along the top, bottom, left and right of each face, all lying down, one above another."""

    def __init__(self, column: Array, interpolation: Interpolation) -> None:
        self._size, self._interpolation = column.shape[1], interpolation
        line = centres(self._size, margin=_DEPTH)
        along, ends = (
            line[_DEPTH - _BEYOND : _BEYOND - _DEPTH],
            np.r_[line[_DEPTH - _BEYOND :][:_DEPTH], line[: _BEYOND - _DEPTH][-_DEPTH:]],
        )
        rays = (
            Rays.of_plane(along, ends, each) for turn in FACE_ROTATIONS for each in (turn, turn[:, [1, 0, 2]])
        )
        x, y = map(
            np.concatenate, zip(*(in_cube(each, self._size, 0, len(ends)) for each in rays), strict=True)
        )
        top = (y + 0.5) // self._size * self._size
        values = sample_at(column, x, y.clip(top, top + self._size - 1), "linear")
        self._strips = values.reshape(24 * _DEPTH, len(along), -1)

    def __call__(self, x: Array, y: Array, values: Array) -> None:
        which, across, down = _near_edges(x, y, self._size)
        values[which] = sample_at(self._strips, across, down, self._interpolation)


@kernel(inline=True)
def _from_middle(y: float, size: int) -> tuple[float, float]:
    """The face, and how far below its middle."""
    face = np.floor((y + f32(0.5)) * f32(1 / size))
    return face, y - face * f32(size) - f32(size / 2 - 0.5)


@kernel()
def _near_edges(x: Array, y: Array, size: int) -> tuple[Array, Array, Array]:
    """The places whose neighbourhood leaves their face, and where they are in the strips."""
    which, across, down = (
        np.empty(len(x), np.int64),
        np.empty(len(x), np.float32),
        np.empty(len(x), np.float32),
    )
    middle, count = f32(size / 2 - 0.5), 0
    for start in range(0, len(x), _BLOCK):
        xs, ys, near = x[start : start + _BLOCK], y[start : start + _BLOCK], np.int32(0)
        for at in range(len(xs)):
            near = np.int32(
                near | (max(abs(xs[at] - middle), abs(_from_middle(ys[at], size)[1])) > middle - f32(1))
            )
        for at in range(len(xs) * near):
            (face, v), u = _from_middle(ys[at], size), xs[at] - middle
            if max(abs(u), abs(v)) > middle - f32(1):
                upright = abs(u) > abs(v)
                along, out = (v, u) if upright else (u, v)
                row = out + middle + _BEYOND if out < 0 else out - middle + 2 * _DEPTH - 1 - _BEYOND
                which[count], across[count] = start + at, along + middle + _BEYOND
                down[count], count = row + (4 * min(face, 5) + 2 * upright) * _DEPTH, count + 1
    return which[:count], across[:count], down[:count]
