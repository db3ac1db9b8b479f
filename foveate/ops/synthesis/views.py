"""New views as operators: from rectified cameras and disparity, or from any pinhole cameras and depth."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Annotated

import numpy as np
from annotated_types import Interval, doc

from foveate.chunks.cameras import between, center, normalised
from foveate.chunks.jit import f32
from foveate.chunks.operator import operator
from foveate.chunks.variables import Array, Variable
from foveate.errors import FoveateError
from foveate.ops.synthesis.inpainting import TOLERANCE, Method, Patch, Side, Window, fill
from foveate.ops.synthesis.rendering import Rendering, Source

VIEW = Variable("view", "image", "the new view", "input")
HOLES = Variable("holes", "map", "1 where the source does not show what the new view sees", "uint8")
VIEW_DISPARITY = Variable(
    "view_disparity", "map", "the new view's disparity, with its holes at the background's"
)
VIEW_DEPTH = Variable("view_depth", "map", "the new view's depth, with its holes at the background's")

Ghost = Annotated[
    int, Interval(ge=0, le=16), doc("The width of the mixed pixels around an object that move with it.")
]
Shift = Annotated[
    float, Interval(ge=-100, le=100), doc("How far the camera moves to the right, in baselines.")
]
Position = Annotated[float, Interval(ge=0, le=1)]
Blend = Annotated[
    bool, doc("Mix the two by distance. Otherwise the farther only fills the nearer one's holes.")
]

# Without blending, the farther camera counts only where the nearer one sees nothing.
_LAST_RESORT = 1e-6


def _rectified(image: Array, disparity: Array, shift: float) -> Source:
    matrix = np.eye(4)
    matrix[0, 3] = -shift
    # What moves apart by over a pixel is an edge, but a coarsely quantised slope is not.
    return Source(image, disparity, matrix, float(np.clip(TOLERANCE / 2 / (abs(shift) + 1e-9), 1, 1e6)))


def _unit(camera: Array, baseline: float, depth: Array) -> float:
    """Nearness times depth: the focal length times the baseline. A camera that only turns has none."""
    if (depth <= 0).any():
        raise FoveateError("depth must be positive, and NaN where it is unknown")
    focal = np.sqrt(abs(np.linalg.det(normalised(camera)[:, :3])))
    return float(max(focal * baseline, 1e-3 * np.nan_to_num(np.fmin.reduce(depth, axis=None), nan=1)))


def _posed(image: Array, depth: Array, camera: Array, target: Array, unit: float) -> Source:
    to_centres = np.array([[1, 0, -0.5], [0, 1, -0.5], [0, 0, 1]])
    old, new = (np.vstack([to_centres @ normalised(each), [0, 0, 0, unit]]) for each in (camera, target))
    matrix = new @ np.linalg.inv(old)
    # Rounding must not hide that two cameras are rectified, or the same.
    matrix = np.where(np.abs(matrix - np.eye(4)) < 1e-9, np.eye(4), matrix)
    return Source(image, f32(unit) / depth, matrix, TOLERANCE)


def _alone(image: Array, depth: Array, camera: Array, target: Array) -> tuple[Source, float]:
    """The target counts as the middle of a baseline, as it does by default between rectified cameras."""
    unit = _unit(camera, 2 * float(np.linalg.norm(center(target) - center(camera))), depth)
    return _posed(image, depth, camera, target, unit), unit


def _weighted(left: Source, right: Source, position: float, blend: bool) -> list[Source]:
    share = np.clip(position if blend else float(position > 0.5), _LAST_RESORT, 1 - _LAST_RESORT)
    return [replace(left, weight=1 - share), replace(right, weight=share)]


def _finished(sources: Sequence[Source], ghost: int, method: Method, patch: int, window: int) -> Array:
    view = Rendering(sources, ghost)
    for source in sources:
        if np.array_equal(source.matrix, np.eye(4)):
            return source.image.copy()
    # Gautier starts from the side that the camera moves to. With two views, or no sideways move, depth
    # decides.
    across, down = sources[0].matrix[:2, 3]
    side: Side = (
        "background" if len(sources) > 1 or abs(across) <= abs(down) else "right" if across < 0 else "left"
    )
    side = side if method == "gautier" else "any"
    fill(
        view.colours,
        view.holes,
        view.nearness,
        view.white,
        view.tolerance,
        method,
        side,
        patch=patch,
        window=window,
    )
    return view.finished()


def _unfinished(source: Source, ghost: int) -> tuple[Array, Array, Array]:
    view = Rendering([source], ghost)
    # Contours need a background to be drawn over.
    fill(view.colours, view.holes, view.nearness, view.white, view.tolerance, "smooth", "any")
    pixels = view.finished()
    pixels[view.holes] = 0
    return pixels, view.holes, view.nearness


@operator(output=VIEW)
def extrapolate_view(
    image: Array,
    disparity: Array,
    *,
    shift: Shift = 0.5,
    method: Method = "smooth",
    patch: Patch = 2,
    window: Window = 30,
    ghost: Ghost = 2,
) -> Array:
    """A finished new view from one rectified view and its disparity.

    Parameters
    ----------
    method
        How holes are filled; see inpaint. smooth comes nearest to the true view, and the others keep texture.
    patch
        The radius of the patches that the other methods copy.
    """
    return _finished([_rectified(image, disparity, shift)], ghost, method, patch, window)


@operator(output=VIEW)
def interpolate_view(
    left: Array,
    left_disparity: Array,
    right: Array,
    right_disparity: Array,
    *,
    position: Position = 0.5,
    blend: Blend = True,
    method: Method = "smooth",
    ghost: Ghost = 2,
) -> Array:
    """A finished view between two rectified views. Both disparities are positive for near things.

    Parameters
    ----------
    position
        From 0 at the left camera to 1 at the right one.
    method
        How what neither sees is filled; see inpaint.
    """
    sources = _rectified(left, left_disparity, position), _rectified(right, right_disparity, position - 1)
    return _finished(_weighted(*sources, position, blend), ghost, method, 2, 30)


@operator(output=(VIEW, HOLES, VIEW_DISPARITY))
def warp_view(image: Array, disparity: Array, *, shift: Shift = 0.5, ghost: Ghost = 2) -> dict[str, Array]:
    """A new rectified view with black holes, their mask, and its disparity: the inputs of inpaint."""
    view, holes, nearness = _unfinished(_rectified(image, disparity, shift), ghost)
    return {"view": view, "holes": holes, "view_disparity": nearness}


@operator(output=VIEW)
def extrapolate_to_camera(
    image: Array,
    depth: Array,
    camera: Array,
    target: Array,
    *,
    method: Method = "smooth",
    patch: Patch = 2,
    window: Window = 30,
    ghost: Ghost = 2,
) -> Array:
    """The finished view of any pinhole camera, from one view with its depth and camera.

    Parameters
    ----------
    method
        How holes are filled; see inpaint.
    patch
        The radius of the patches that exemplar methods copy.
    """
    return _finished([_alone(image, depth, camera, target)[0]], ghost, method, patch, window)


@operator(output=VIEW)
def interpolate_to_camera(
    left: Array,
    left_depth: Array,
    left_camera: Array,
    right: Array,
    right_depth: Array,
    right_camera: Array,
    target: Array | None = None,
    *,
    position: Position | None = None,
    blend: Blend = True,
    method: Method = "smooth",
    ghost: Ghost = 2,
) -> Array:
    """The finished view of any pinhole camera, from two views with their depths and cameras.

    Parameters
    ----------
    position
        Put the camera between the two, from 0 at the left to 1, in place of the target. Without either, 0.5.
    method
        How what neither sees is filled; see inpaint.
    """
    if target is None or position is not None:
        target = between(left_camera, right_camera, 0.5 if position is None else position)
    to_left, to_right = (
        float(np.linalg.norm(center(target) - center(each))) for each in (left_camera, right_camera)
    )
    unit = max(_unit(left_camera, to_left + to_right, depth) for depth in (left_depth, right_depth))
    sources = (
        _posed(left, left_depth, left_camera, target, unit),
        _posed(right, right_depth, right_camera, target, unit),
    )
    return _finished(_weighted(*sources, to_left / (to_left + to_right or 1), blend), ghost, method, 2, 30)


@operator(output=(VIEW, HOLES, VIEW_DEPTH, VIEW_DISPARITY))
def warp_to_camera(
    image: Array, depth: Array, camera: Array, target: Array, *, ghost: Ghost = 2
) -> dict[str, Array]:
    """The view of any pinhole camera with its holes left black, their mask, and its depth and disparity."""
    source, unit = _alone(image, depth, camera, target)
    view, holes, nearness = _unfinished(source, ghost)
    return {"view": view, "holes": holes, "view_depth": unit / nearness, "view_disparity": nearness}
