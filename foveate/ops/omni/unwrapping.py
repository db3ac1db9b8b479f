"""Unwrapping images, and wrapping flat ones into a camera's view."""

from collections.abc import Callable
from dataclasses import dataclass, fields
from functools import lru_cache
from typing import Annotated, Any

import numpy as np
from annotated_types import Interval, doc

from foveate.chunks.moving import Geometry
from foveate.chunks.operator import operator
from foveate.chunks.variables import KNOWN, Array, Points, Shape, Variable, check_size
from foveate.ops.filters.sampling import BLACK, Interpolation, Sampling, chosen, oversampling, resampled
from foveate.ops.omni.cameras import Angle, Camera, Side
from foveate.ops.omni.files import CameraOrFile
from foveate.ops.omni.strips import Method, Strip

Fov = Annotated[float, Interval(ge=0.01, le=170)]
UpsideDown = Annotated[bool, doc("The image's centre shows what is above, not what is below.")]

_MOST_SAMPLES, _PIXELS_AT_ONCE = 4, 2**18


def strip_of(**parameters: Any) -> Strip:
    return Strip(**{each.name: parameters[each.name] for each in fields(Strip) if each.name in parameters})


@lru_cache(maxsize=4)
def _places(mapping: Callable[[Array, Array], Points], shape: Shape, smooth: bool) -> tuple[Array, int]:
    """Where each pixel of a result comes from, kept for the next image, and the samples along a pixel."""
    y, x = np.meshgrid(*(np.linspace(0.5, side - 0.5, 24) for side in shape), indexing="ij")
    spans = [
        np.hypot(*np.subtract(mapping(x + dx, y + dy), mapping(x - dx, y - dy)))
        for dx, dy in ((0.5, 0), (0, 0.5))
    ]
    known = np.sqrt(spans[0] * spans[1])[np.isfinite(spans[0] + spans[1])]
    samples = min(oversampling(np.median(known), "linear"), _MOST_SAMPLES) if smooth and len(known) else 1
    check_size(shape[0] * samples, shape[1] * samples)
    down, across = ((np.arange(side * samples) + 0.5) / samples for side in shape)
    places, rows = np.empty((2, len(down), len(across)), np.float32), max(1, _PIXELS_AT_ONCE // len(across))
    for top in range(0, len(down), rows):
        places[:, top : top + rows] = (
            np.nan_to_num(mapping(*np.meshgrid(across, down[top : top + rows])), nan=-9).clip(-9, 2**20) - 0.5
        )
    return places, samples


def _remapped(
    picture: Array,
    mapping: Callable[[Array, Array], Points],
    shape: Shape,
    interpolation: Interpolation | None,
) -> Array:
    how = chosen(interpolation, picture)
    (x, y), samples = _places(mapping, shape, how != "nearest")
    return resampled(
        picture,
        lambda top, bottom: (x[top:bottom].ravel(), y[top:bottom].ravel()),
        shape,
        how,
        BLACK,
        samples,
    )


@lru_cache(maxsize=8)
def _remembered(strip: Strip) -> Strip:
    """One object for equal strips, so that what it has worked out is kept."""
    return strip


def unwrapped(image: Array, strip: Strip, interpolation: Interpolation | None = None) -> Array:
    strip.camera.check_image(image.shape)
    return _remapped(image, _remembered(strip).to_image, _remembered(strip).shape, interpolation)


def _strip_points(shape: Shape, x: Array, y: Array, **parameters: Any) -> Points:
    parameters["camera"].check_image(shape)
    return strip_of(**parameters).from_image(x, y)


@operator(
    output=Variable("image", "image", "the unwrapped view", "input"),
    geometry=Geometry(lambda **parameters: _remembered(strip_of(**parameters)).shape, _strip_points),
)
def unwrap(
    image: Array,
    *,
    camera: CameraOrFile,
    method: Method = "spherical",
    width: Side | None = None,
    height: Side | None = None,
    azimuth: float = 0.0,
    angle: Angle | None = None,
    fov: Fov = 90.0,
    upside_down: UpsideDown = False,
    mirrored: bool = False,
    interpolation: Sampling = None,
) -> Array:
    """A mirror or fisheye image as a strip all round the axis, or as an ordinary view.

    What is not seen is black.

    Parameters
    ----------
    camera
        What `foveate calibrate` wrote, a file of OpenCV's omnidir, or one of OCamCalib.
    method
        Rows are even in angle, even on a cylinder, spaced to keep rectangles, or those of a pinhole camera.
    width
        By default as fine as the image.
    height
        By default so that pixels are square.
    azimuth
        The direction in the image that comes to the middle, in degrees clockwise from the right.
    angle
        For perspective: the degrees from the axis to look at. By default the middle of the field.
    fov
        For perspective: the degrees from the left edge to the right one.
    mirrored
        Flip left and right, so that what a mirror shows reads the right way.
    """
    return unwrapped(image, strip_of(**locals()), interpolation)


def wrap_points(x: Any, y: Any, **parameters: Any) -> Points:
    """Where points of `unwrap`'s result are in the image. `unwrap.move_points` goes the other way."""
    return strip_of(**unwrap.checked_parameters(parameters)).to_image(
        KNOWN["x"].check(x), KNOWN["y"].check(y)
    )


def _poster(
    shape: Shape, *, camera: Camera, azimuth: float, fov: float, angle: float | None, **_: Any
) -> Strip:
    return _remembered(Strip(camera, "perspective", shape[1], shape[0], azimuth, angle, fov))


@dataclass(frozen=True)
class _Window:
    poster: Strip
    left: int
    top: int

    def __call__(self, x: Array, y: Array) -> Points:
        return self.poster.from_image(x + self.left, y + self.top)


@operator(
    output=Variable("image", "image", "the camera's simulated view", "input"),
    geometry=Geometry(
        lambda camera, **_: camera.shape, lambda shape, x, y, **rest: _poster(shape, **rest).to_image(x, y)
    ),
)
def wrap(
    image: Array,
    *,
    camera: CameraOrFile,
    azimuth: float = 0.0,
    angle: Angle | None = None,
    fov: Fov = 90.0,
    interpolation: Sampling = None,
) -> Array:
    """Simulate a mirror or fisheye camera's view of an ordinary photograph. All around it is black.

    Parameters
    ----------
    camera
        See unwrap.
    azimuth
        Where the photograph is, in degrees clockwise from the right.
    angle
        Its degrees from the axis. By default the middle of the field.
    fov
        The degrees that it spans from left to right.
    """
    assert isinstance(camera, Camera)
    poster = _poster(image.shape[:2], camera=camera, azimuth=azimuth, fov=fov, angle=angle)
    # Most of the view is black, so only the window around the photograph is worked out.
    places = np.array(
        poster.to_image(*np.meshgrid(*(np.linspace(0, side, 129) for side in poster.shape[::-1])))
    )
    ends = np.nan_to_num(places.min(axis=(1, 2)) - 4), np.nan_to_num(places.max(axis=(1, 2)) + 5, nan=np.inf)
    (left, top), (right, bottom) = np.clip(ends, 0, camera.shape[::-1]).astype(int).tolist()
    view = np.zeros((*camera.shape, *image.shape[2:]), image.dtype)
    if left < right and top < bottom:
        shape = bottom - top, right - left
        view[top:bottom, left:right] = _remapped(image, _Window(poster, left, top), shape, interpolation)
    return view
