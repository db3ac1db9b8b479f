"""From the corners of a flat board in several views to a camera."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from foveate.chunks.variables import Array
from foveate.errors import FoveateError
from foveate.ops.omni.adjustment import Fit, adjusted, planar_poses
from foveate.ops.omni.cameras import Camera, SphereCamera
from foveate.ops.omni.rectangles import board_squares, optimised

FEWEST_VIEWS, FEWEST_POINTS, MOST_CORNERS = 3, 6, 1_000_000

# Among the camera's values: the focal lengths and the centre, OpenCV's, and all. Xi is fitted before the
# distortion, which could otherwise stand in for it.
_FIRST, _USUAL, _ALL = np.r_[:4], np.r_[:10], np.r_[:13]
_XI, _ROUGH = 5, 0.01


@dataclass(frozen=True, eq=False)
class Calibration:
    """`rms` is in pixels, over the corners that count.

    `errors` and `counted` have a value for every corner.
    """

    camera: SphereCamera
    rms: float
    views_used: list[int]
    errors: Array
    counted: Array


def calibrate_omni(object_points: Any, image_points: Any, *, image_size: tuple[int, int]) -> Calibration:
    """Fit the unified sphere model.

    No first guess is needed, and corners that are plainly wrong are left out.

    Parameters
    ----------
    object_points
        `(views, points, 3)`: the corners on a flat board, in any unit.
    image_points
        `(views, points, 2)`: where they are seen. Add 0.5 to OpenCV's, whose first pixel's centre is at 0.
    image_size
        The width and the height.
    """
    given, pixels = _checked(object_points, image_points, image_size)
    points, counted = _flattened(given), np.ones(pixels.shape[:2], bool)

    def camera_of(values: Array) -> SphereCamera:
        fx, fy, cx, cy, skew, xi, *distortion = values.tolist()
        size = int(image_size[0]), int(image_size[1])
        return SphereCamera(
            focal=(fx, fy), center=(cx, cy), skew=skew, xi=xi, distortion=tuple(distortion), size=size
        )

    def posed(values: Array) -> Fit:
        return Fit(
            values, planar_poses(points, np.nan_to_num(camera_of(values).unproject(pixels), nan=3**-0.5))
        )

    with np.errstate(all="ignore"):
        focals = max(image_size) * np.geomspace(0.05, 3, 10)
        guesses = [posed(np.array([f, f, *np.divide(image_size, 2), 0, 1, *[0] * 7])) for f in focals]
        fit = min(guesses, key=lambda each: np.median(each.errors(points, pixels)))
        for free in (_FIRST, np.r_[_FIRST, _XI], _USUAL):
            softness = max(1, 3 * np.median(fit.errors(points, pixels)))
            fit = adjusted(fit, points, pixels, free, counted, softness, _ROUGH)
            # A board that is seen nearly flat on may have settled tilted the wrong way.
            fresh = adjusted(posed(fit.values), points, pixels, free[:0], counted, softness, _ROUGH)
            better = np.less(*(np.median(each.errors(points, pixels), axis=1) for each in (fresh, fit)))
            fit = fit._replace(poses=np.where(better[:, None, None], fresh.poses, fit.poses))
        counted = (errors := fit.errors(points, pixels)) < max(5, 20 * np.median(errors))
        counted &= counted.mean(axis=1, keepdims=True) > 0.6
        fit = adjusted(fit, points, pixels, _ALL, counted, precision=1e-5)
    errors, used = fit.errors(points, pixels), np.flatnonzero(counted.any(axis=1))
    if (
        len(used) < FEWEST_VIEWS
        or not (rms := float(np.sqrt(np.mean(errors[counted] ** 2)))) < max(image_size) / 200
    ):
        raise FoveateError(
            "no camera fits these corners; is the board's size right, and the order of the corners?"
        )
    camera = replace(camera_of(fit.values), field=_field(camera_of(fit.values), fit.rays(points)[counted]))
    squares = board_squares(given, np.where(counted[..., None], pixels, np.nan))
    return Calibration(
        optimised(camera, squares) if len(squares) else camera, rms, used.tolist(), errors, counted
    )


def _checked(object_points: Any, image_points: Any, image_size: Any) -> tuple[Array, Array]:
    try:
        points, pixels = (np.asarray(each, float) for each in (object_points, image_points))
        # OpenCV's lists have an axis of 1 more.
        points, pixels = (
            points.reshape(len(points), -1, points.shape[-1]),
            pixels.reshape(len(pixels), -1, pixels.shape[-1]),
        )
    except (TypeError, ValueError):
        raise FoveateError("the points must be arrays of (views, points, 3) and (views, points, 2)") from None
    if (
        points.shape[2] != 3
        or pixels.shape != (*points.shape[:2], 2)
        or not np.isfinite(points.sum() + pixels.sum())
    ):
        raise FoveateError(
            f"the points must be finite, (views, points, 3) and (views, points, 2), not {points.shape} and "
            f"{pixels.shape}"
        )
    if len(points) < FEWEST_VIEWS or points.shape[1] < FEWEST_POINTS:
        raise FoveateError(
            f"needs at least {FEWEST_VIEWS} views of {FEWEST_POINTS} corners, not {len(points)} of "
            f"{points.shape[1]}"
        )
    if pixels.size > 2 * MOST_CORNERS:
        raise FoveateError(f"past the limit of {MOST_CORNERS:,} corners")
    if np.shape(image_size) != (2,) or (pixels < -1).any() or (pixels > np.add(image_size, 1)).any():
        raise FoveateError(f"some corners lie outside image_size={image_size}, which is (width, height)")
    return points, pixels


def _flattened(points: Array) -> Array:
    """Each board around the origin in z = 0, and of about unit size."""
    centred = points - points.mean(axis=1, keepdims=True)
    _, extents, axes = np.linalg.svd(centred, full_matrices=False)
    if (extents[:, 2] > 0.01 * extents[:, 1]).any() or not (extents[:, 1] > 1e-3 * extents[:, 0]).all():
        raise FoveateError("each view's object points must cover a flat board")
    return centred @ axes.swapaxes(1, 2) * (points.shape[1] ** 0.5 / extents[:, :1, None])


def _field(camera: Camera, rays: Array) -> tuple[float, float]:
    """What the boards cover, and as much of a margin as the model reaches."""
    angles = np.arctan2(np.linalg.norm(rays[:, :2], axis=1), rays[:, 2])
    margin = 0.15 * np.ptp(angles)
    beyond = np.minimum(angles.max() + np.linspace(0, margin, 20), np.pi)
    widest = beyond[np.isfinite(camera.radii(beyond))].max(initial=angles.max())
    return round(float(np.degrees(max(angles.min() - margin, 0))), 3), round(float(np.degrees(widest)), 3)
