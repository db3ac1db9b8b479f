"""Directions and pixels.

A direction has x to the right, y down and z ahead; ahead is the panorama's centre.
"""

from typing import NamedTuple

import numpy as np

from foveate.chunks.jit import f32, kernel
from foveate.chunks.variables import Array, Shape, size_text
from foveate.errors import FoveateError


def check_panorama(shape: tuple[int, ...]) -> None:
    if shape[1] != 2 * shape[0]:
        raise FoveateError(f"a panorama is twice as wide as it is high, and this is {size_text(shape)}")


def rotation(yaw: float, pitch: float = 0, roll: float = 0) -> Array:
    """From a camera's directions to the world's, once it has turned right, then up, then clockwise."""
    (cy, cp, cr), (sy, sp, sr) = (each(np.radians([yaw, pitch, roll])).round(15) for each in (np.cos, np.sin))
    right, up = [[cy, 0, sy], [0, 1, 0], [-sy, 0, cy]], [[1, 0, 0], [0, cp, -sp], [0, sp, cp]]
    return np.array(right) @ up @ [[cr, -sr, 0], [sr, cr, 0], [0, 0, 1]]


# Of the front, right, back, left, up and down face.
FACE_ROTATIONS = np.array([*(rotation(yaw) for yaw in (0, 90, 180, -90)), rotation(0, 90), rotation(0, -90)])


def latitudes(height: int) -> Array:
    """Of the rows' centres in radians, from the north."""
    return np.pi * (0.5 - (np.arange(height) + 0.5) / height)


def directions(shape: Shape, x: Array, y: Array) -> Array:
    """`(point, 3)`, from places in a panorama."""
    east, south = 2 * np.pi * (x / shape[1] - 0.5), np.pi * (y / shape[0] - 0.5)
    return np.stack([np.cos(south) * np.sin(east), np.sin(south), np.cos(south) * np.cos(east)], axis=-1)


def panorama_points(shape: Shape, rays: Array) -> tuple[Array, Array]:
    x, y, z = np.moveaxis(rays, -1, 0)
    down = (np.arctan2(y, np.hypot(x, z)) / np.pi + 0.5) * shape[0]
    return (np.arctan2(x, z) / (2 * np.pi) + 0.5) % 1 * shape[1], np.minimum(down, np.nextafter(shape[0], 0))


class Rays(NamedTuple):
    """The pixel in a row and a column looks along `scale[row] * across[:, column] + offset[row]`."""

    across: Array
    scale: Array
    offset: Array

    @classmethod
    def of_plane(cls, x: Array, y: Array, turn: Array) -> "Rays":
        across = turn[:, [0]] * x + turn[:, [2]]
        return cls(*(each.astype(np.float32) for each in (across, np.ones(len(y)), np.outer(y, turn[:, 1]))))

    @classmethod
    def of_panorama(cls, height: int, turn: Array) -> "Rays":
        east, north = np.pi * ((np.arange(2 * height) + 0.5) / height - 1), latitudes(height)
        across = turn[:, [0]] * np.sin(east) + turn[:, [2]] * np.cos(east)
        return cls(
            *(
                each.astype(np.float32)
                for each in (across, np.cos(north), np.outer(-np.sin(north), turn[:, 1]))
            )
        )


def centres(count: int, reach: float = 1.0, margin: int = 0) -> Array:
    """Of pixels that span `-reach` to `reach`, and of more on both sides."""
    return reach * (2 * (np.arange(-margin, count + margin) + 0.5) / count - 1)


@kernel(inline=True)
def _arctan2(y: float, x: float) -> float:
    """To float32's precision, in a form that vectorises (Abramowitz and Stegun 4.4.49)."""
    steep = abs(y) > abs(x)
    ratio = (abs(x) if steep else abs(y)) / ((abs(y) if steep else abs(x)) + f32(1e-30))
    square = ratio * ratio
    series = f32(0.0429096138) + square * (f32(-0.0161657367) + square * f32(0.0028662257))
    series = f32(-0.1420889944) + square * (
        f32(0.1065626393) + square * (f32(-0.0752896400) + square * series)
    )
    angle = ratio + ratio * square * (f32(-0.3333314528) + square * (f32(0.1999355085) + square * series))
    angle = f32(np.pi / 2) - angle if steep else angle
    angle = f32(np.pi) - angle if x < 0 else angle
    return -angle if y < 0 else angle


@kernel()
def in_panorama(rays: Rays, height: int, top: int, bottom: int) -> tuple[Array, Array]:
    """Where some rows' rays meet a panorama, for the sampler."""
    (ax, ay, az), width, gain = (
        (rays.across[0], rays.across[1], rays.across[2]),
        rays.across.shape[1],
        f32(height / np.pi),
    )
    xs, ys = np.empty((bottom - top) * width, np.float32), np.empty((bottom - top) * width, np.float32)
    middle_x, middle_y = f32(height - 0.5), f32(height / 2 - 0.5)
    for row in range(top, bottom):
        scale, ox, oy, oz = rays.scale[row], rays.offset[row, 0], rays.offset[row, 1], rays.offset[row, 2]
        across, down = xs[(row - top) * width :], ys[(row - top) * width :]
        for at in range(width):
            x, y, z = scale * ax[at] + ox, scale * ay[at] + oy, scale * az[at] + oz
            across[at] = _arctan2(x, z) * gain + middle_x
            down[at] = _arctan2(y, np.sqrt(x * x + z * z)) * gain + middle_y
    return xs, ys


@kernel()
def in_cube(rays: Rays, size: int, top: int, bottom: int) -> tuple[Array, Array]:
    """Where they meet a column of six faces."""
    (ax, ay, az), width = (rays.across[0], rays.across[1], rays.across[2]), rays.across.shape[1]
    xs, ys = np.empty((bottom - top) * width, np.float32), np.empty((bottom - top) * width, np.float32)
    # Rounding must not carry a place on an edge over to the next face.
    half, middle, pitch = f32(size / 2 * (1 - 1e-6)), f32(size / 2 - 0.5), f32(size)
    for row in range(top, bottom):
        scale, ox, oy, oz = rays.scale[row], rays.offset[row, 0], rays.offset[row, 1], rays.offset[row, 2]
        across, down = xs[(row - top) * width :], ys[(row - top) * width :]
        for at in range(width):
            x, y, z = scale * ax[at] + ox, scale * ay[at] + oy, scale * az[at] + oz
            aside = abs(x) > abs(z)
            ahead = x if aside else z
            u, face = (
                (-z if aside else x) * (f32(1) if ahead > 0 else f32(-1)),
                f32(aside) + (f32(0) if ahead > 0 else f32(2)),
            )
            polar = abs(y) > abs(ahead)
            u, v = x if polar else u, (z if y < 0 else -z) if polar else y
            face, gain = (
                (f32(4) if y < 0 else f32(5)) if polar else face,
                half / (abs(y) if polar else abs(ahead)),
            )
            across[at], down[at] = u * gain + middle, v * gain + middle + face * pitch
    return xs, ys
