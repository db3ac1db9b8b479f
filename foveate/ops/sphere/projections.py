"""Panoramas, cube maps and viewports. Each result keeps its source's type, and fixations can move along."""

from functools import partial
from typing import Annotated, Any

import cv2
import numpy as np
from annotated_types import Interval, doc

from foveate.chunks.moving import Geometry
from foveate.chunks.operator import operator
from foveate.chunks.variables import Array, Points, Shape, Variable
from foveate.ops.filters.sampling import (
    EDGE,
    SPHERE,
    Interpolation,
    Sampling,
    chosen,
    oversampling,
    resampled,
    sampleable,
)
from foveate.ops.sphere.geometry import (
    FACE_ROTATIONS,
    Rays,
    centres,
    check_panorama,
    directions,
    in_cube,
    in_panorama,
    panorama_points,
    rotation,
)
from foveate.ops.sphere.layouts import Layout, cells, faces_of, layout_of, layout_shape
from foveate.ops.sphere.seams import Seams

Side = Annotated[int, Interval(ge=1, le=32768)]
Pitch = Annotated[float, doc("Then up.")]
Roll = Annotated[float, doc("Then clockwise.")]

_PANORAMA = Variable("panorama", "image", "longitude across and latitude down", "input")
_FACES = Variable("faces", "image", "the front, right, back, left, up and down", "input", faces=True)
_VIEW = Variable("view", "image", "what a camera at the centre sees", "input")
_MOST_SAMPLES = 4


def _prepared(picture: Array, ratio: float, interpolation: Interpolation, unit: Shape) -> tuple[Array, int]:
    """The source and the samples along a result's pixel.

    A far larger source is first shrunk, to a multiple of `unit`.
    """
    if (samples := oversampling(ratio, interpolation)) <= _MOST_SAMPLES:
        return picture, samples
    count = max(1, round(len(picture) / unit[0] * 2 / ratio))
    shrunk = cv2.resize(
        sampleable(picture, interpolation), (count * unit[1], count * unit[0]), interpolation=cv2.INTER_AREA
    )
    return shrunk, 2


def _look(
    source: Array,
    samples: int,
    turn: Array,
    reach: tuple[float, float],
    interpolation: Interpolation,
    out: Array,
) -> None:
    rays = Rays.of_plane(
        centres(out.shape[1] * samples, reach[0]), centres(len(out) * samples, reach[1]), turn
    )
    resampled(
        source, partial(in_panorama, rays, len(source)), out.shape[:2], interpolation, SPHERE, samples, out
    )


def _to_cube_points(
    shape: Shape,
    x: Array,
    y: Array,
    *,
    size: int,
    yaw: float,
    pitch: float,
    roll: float,
    layout: str,
    **_: Any,
) -> Points:
    seen = np.einsum("pi,fij->fpj", directions(shape, x, y) @ rotation(yaw, pitch, roll), FACE_ROTATIONS)
    face = seen[..., 2].argmax(axis=0)
    own = seen[face, np.arange(len(face))]
    places = ((own[:, :2] / own[:, 2:] + 1) / 2).clip(0, 1 - 1e-9) + cells(layout)[face, ::-1]
    return size * places[:, 0], size * places[:, 1]


@operator(
    output=_FACES, geometry=Geometry(lambda size, layout, **_: layout_shape(layout, size), _to_cube_points)
)
def to_cubemap(
    panorama: Array,
    *,
    size: Side = 512,
    yaw: float = 0,
    pitch: Pitch = 0,
    roll: Roll = 0,
    interpolation: Sampling = None,
    layout: Layout = "column",
) -> Array:
    """A panorama on a cube's six faces: front, right, back, left, up and down.

    Parameters
    ----------
    size
        Of a face, in pixels.
    yaw
        Turn the cube right, in degrees.
    layout
        On NumPy arrays, column comes as (6, size, size, channel), and the others as one picture.
    """
    check_panorama(panorama.shape)
    how, turn = chosen(interpolation, panorama), rotation(yaw, pitch, roll)
    source, samples = _prepared(panorama, len(panorama) / (2 * size), how, (1, 2))
    source = sampleable(source, how)
    out = np.zeros((*layout_shape(layout, size), *panorama.shape[2:]), panorama.dtype)
    for face, own in zip(faces_of(out, layout, size), FACE_ROTATIONS, strict=True):
        _look(source, samples, turn @ own, (1, 1), how, face)
    return out


def _from_cube_points(
    shape: Shape,
    x: Array,
    y: Array,
    *,
    height: int,
    yaw: float,
    pitch: float,
    roll: float,
    layout: str | None,
    **_: Any,
) -> Points:
    layout, size = layout_of(shape, layout)
    (rows, down), (columns, across) = np.divmod(y / size, 1), np.divmod(x / size, 1)
    inside = (cells(layout) == np.column_stack([rows, columns])[:, None]).all(axis=2)
    own = np.column_stack([2 * across - 1, 2 * down - 1, np.where(inside.any(axis=1), 1, np.nan)])
    rays = np.einsum("pij,pj->pi", FACE_ROTATIONS[inside.argmax(axis=1)], own)
    return panorama_points((height, 2 * height), rays @ rotation(yaw, pitch, roll).T)


@operator(output=_PANORAMA, geometry=Geometry(lambda height, **_: (height, 2 * height), _from_cube_points))
def from_cubemap(
    faces: Array,
    *,
    height: Side = 1024,
    yaw: float = 0,
    pitch: Pitch = 0,
    roll: Roll = 0,
    interpolation: Sampling = None,
    layout: Layout | None = None,
) -> Array:
    """The panorama of a cube's faces. With the same angles it undoes to_cubemap.

    Parameters
    ----------
    height
        Of the panorama, in pixels.
    yaw
        How far the cube was turned right, in degrees.
    layout
        By default that of the picture's proportions. A row needs one: row or c6x1.
    """
    name, size = layout_of(faces.shape, layout)
    how, turn = chosen(interpolation, faces), rotation(yaw, pitch, roll).T
    column = faces if name == "column" else np.concatenate(faces_of(faces, name, size))
    column, samples = _prepared(column, 2 * size / height, how, (6, 1))
    column = sampleable(column, how)
    places = partial(in_cube, Rays.of_panorama(height * samples, turn), column.shape[1])
    out, mend = (
        np.empty((height, 2 * height, *faces.shape[2:]), faces.dtype),
        None if how == "nearest" else Seams(column, how),
    )
    return resampled(column, places, (height, 2 * height), how, EDGE, samples, out, mend)


def _rotated_points(
    shape: Shape, x: Array, y: Array, *, yaw: float, pitch: float, roll: float, **_: Any
) -> Points:
    return panorama_points(shape, directions(shape, x, y) @ rotation(yaw, pitch, roll))


@operator(output=_PANORAMA, geometry=Geometry(None, _rotated_points))
def rotate_panorama(
    panorama: Array,
    *,
    yaw: float = 0,
    pitch: Pitch = 0,
    roll: Roll = 0,
    interpolation: Sampling = None,
) -> Array:
    """The panorama from a camera that has turned. What lay in the new direction comes to the centre.

    Parameters
    ----------
    yaw
        Turn right, in degrees.

    Examples
    --------
    >>> rotate_panorama([[1, 2, 3, 4]] * 2, yaw=90)[0].tolist()
    [2, 3, 4, 1]
    """
    check_panorama(panorama.shape)
    if not (pitch or roll) and (shift := yaw % 360 * len(panorama) / 180) % 1 == 0:
        return np.roll(panorama, -int(shift), axis=1)
    places = partial(in_panorama, Rays.of_panorama(len(panorama), rotation(yaw, pitch, roll)), len(panorama))
    return resampled(panorama, places, panorama.shape[:2], chosen(interpolation, panorama), SPHERE)


def _view_points(
    shape: Shape,
    x: Array,
    y: Array,
    *,
    yaw: float,
    pitch: float,
    roll: float,
    fov: float,
    size: int,
    height: int | None,
    **_: Any,
) -> Points:
    right, down, ahead = (directions(shape, x, y) @ rotation(yaw, pitch, roll)).T
    gain = size / 2 / np.tan(np.radians(fov / 2)) / np.where(ahead > 0, ahead, np.nan)
    return size / 2 + gain * right, (height or size) / 2 + gain * down


@operator(output=_VIEW, geometry=Geometry(lambda size, height, **_: (height or size, size), _view_points))
def viewport(
    panorama: Array,
    *,
    yaw: float = 0,
    pitch: Pitch = 0,
    roll: Roll = 0,
    fov: Annotated[float, Interval(ge=0.01, lt=180)] = 90,
    size: Side = 512,
    height: Side | None = None,
    interpolation: Sampling = None,
) -> Array:
    """What a pinhole camera sees from the panorama's centre.

    Parameters
    ----------
    yaw
        Look right, in degrees.
    fov
        The angle from the left edge to the right one.
    size
        The width in pixels.
    height
        By default the width.
    """
    check_panorama(panorama.shape)
    how, reach = chosen(interpolation, panorama), np.tan(np.radians(fov / 2))
    source, samples = _prepared(panorama, len(panorama) * fov / 180 / size, how, (1, 2))
    out = np.empty((height or size, size, *panorama.shape[2:]), panorama.dtype)
    _look(source, samples, rotation(yaw, pitch, roll), (reach, reach * len(out) / size), how, out)
    return out
