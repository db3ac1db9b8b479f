"""Fitting the unified model and the boards' poses to their corners."""

from typing import NamedTuple

import numpy as np

from foveate.chunks.jit import kernel
from foveate.chunks.variables import Array
from foveate.ops.omni.cameras import sphere_pixel, sphere_pixels

_STEP, _MOST_ROUNDS = 1e-7, 200


class Fit(NamedTuple):
    """The camera's values, and each view's pose as `[R | t]`."""

    values: Array
    poses: Array

    def rays(self, points: Array) -> Array:
        return points @ self.poses[..., :3].swapaxes(1, 2) + self.poses[:, None, :, 3]

    def errors(self, points: Array, pixels: Array) -> Array:
        return np.hypot(*(sphere_pixels(self.rays(points), self.values) - pixels).transpose(2, 0, 1))


def planar_poses(points: Array, rays: Array) -> Array:
    """From the homography between each board, which lies around the origin in z = 0, and its rays."""
    plane = np.concatenate([points[..., :2], np.ones_like(points[..., :1])], axis=2)
    apart = np.eye(3) - rays[..., :, None] * rays[..., None, :]
    products = plane[..., :, None] * plane[..., None, :]
    normal = apart.reshape(len(rays), -1, 9).swapaxes(1, 2) @ products.reshape(len(rays), -1, 9)
    normal = normal.reshape(-1, 3, 3, 3, 3).swapaxes(2, 3).reshape(-1, 9, 9)
    homographies = np.linalg.eigh(normal)[1][..., 0].reshape(-1, 3, 3)
    ahead = np.sign(np.einsum("vpi,vik,vpk->v", rays, homographies, plane))
    left, scales, right = np.linalg.svd(homographies[..., :2] * ahead[:, None, None], full_matrices=False)
    axes = left @ right
    turns = np.concatenate([axes, np.cross(axes[..., 0], axes[..., 1])[..., None]], axis=2)
    return np.dstack([turns, homographies[..., 2] * (ahead / scales.mean(axis=1))[:, None]])


def adjusted(
    fit: Fit,
    points: Array,
    pixels: Array,
    free: Array,
    counted: Array,
    softness: float = 1e6,
    precision: float = 1e-6,
) -> Fit:
    """Levenberg-Marquardt over the `free` values and all poses. Errors past `softness` count less (Cauchy).

    It ends when a step gains less than a share `precision` of the cost.
    """

    def cost(each: Fit) -> float:
        return np.log1p((each.errors(points, pixels)[counted] / softness) ** 2).sum()

    damping, least = 1e-6, cost(fit)
    for _ in range(_MOST_ROUNDS):
        columns = _columns(fit.values, fit.rays(points), pixels, free, counted, float(softness))
        normal = columns.swapaxes(1, 2) @ columns
        while not (new := cost(tried := _stepped(fit, normal, free, damping))) < least:
            if (damping := damping * 30) > 1e4:
                return fit
        fit, damping, gain, least = tried, max(damping / 10, 1e-12), 1 - new / least, new
        if gain < precision:
            break
    return fit


@kernel()
def _columns(
    values: Array, rays: Array, pixels: Array, free: Array, counted: Array, softness: float
) -> Array:
    """For each view, the weighted derivatives by the free values, a turn and a shift, and then the misses."""
    columns, nudged, last = np.zeros((*pixels.shape, len(free) + 7)), values.copy(), len(free)
    for view, point in zip(*np.nonzero(counted)):  # noqa: B905
        (x, y, z), own = rays[view, point], columns[view, point]
        u, v = sphere_pixel(x, y, z, values)
        for at, value in enumerate(free):
            nudged[value] += _STEP
            (own[0, at], own[1, at]), nudged[value] = sphere_pixel(x, y, z, nudged), values[value]
        for at, (a, b, c) in enumerate(((x + _STEP, y, z), (x, y + _STEP, z), (x, y, z + _STEP))):
            own[0, last + 3 + at], own[1, last + 3 + at] = sphere_pixel(a, b, c, values)
        misses = u - pixels[view, point, 0], v - pixels[view, point, 1]
        weight = (1 + (misses[0] ** 2 + misses[1] ** 2) / softness**2) ** -0.5
        for axis, seen in enumerate((u, v)):
            row = own[axis]
            for at in range(last + 6):
                row[at] = (row[at] - seen) * (weight / _STEP)
            a, b, c = row[last + 3 : last + 6]
            row[last], row[last + 1], row[last + 2], row[-1] = (
                y * c - z * b,
                z * a - x * c,
                x * b - y * a,
                weight * misses[axis],
            )
    return columns.reshape(len(columns), -1, last + 7)


def _stepped(fit: Fit, normal: Array, free: Array, damping: float) -> Fit:
    """Poses are eliminated first, so time grows in proportion to the views."""
    from scipy.spatial.transform import Rotation

    count, diagonal = len(free), np.eye(normal.shape[1])
    damped, camera, pose = (
        normal * (1 + damping * diagonal) + 1e-12 * diagonal,
        [*range(count), -1],
        slice(count, -1),
    )
    solved = np.linalg.solve(damped[:, pose, pose], damped[:, pose][..., camera])
    reduced = (damped[:, :count][..., camera] - damped[:, :count, pose] @ solved).sum(axis=0)
    step, values = np.linalg.solve(reduced[:, :-1], -reduced[:, -1]), fit.values.copy()
    values[free] += step
    moves = np.nan_to_num(-solved @ np.append(step, 1))
    poses = Rotation.from_rotvec(moves[:, :3]).as_matrix() @ fit.poses
    poses[..., 3] += moves[:, 3:]
    return Fit(values, poses)
