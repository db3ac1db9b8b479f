"""Pinhole cameras, as 3x4 matrices K [R | t] from the world to pixels.

A camera looks along its z, with x to the right and y down, and depth is that z. As everywhere, pixel i covers
[i, i + 1), so the first pixel's centre is at 0.5.
"""

import numpy as np
from numpy.typing import ArrayLike

from foveate.chunks.variables import KNOWN, Array
from foveate.errors import FoveateError


def pinhole(
    intrinsics: ArrayLike, rotation: ArrayLike | None = None, translation: ArrayLike = (0, 0, 0)
) -> Array:
    """The projection matrix for K, R and t as OpenCV gives them, where the first pixel's centre is at 0.

    >>> pinhole([[100, 0, 49.5], [0, 100, 49.5], [0, 0, 1]], translation=(-1, 0, 0))[0].tolist()
    [100.0, 0.0, 50.0, -100.0]
    """
    turn = np.eye(3) if rotation is None else np.asarray(rotation, float)
    if np.shape(intrinsics) != (3, 3) or turn.shape != (3, 3) or np.size(translation) != 3:
        raise FoveateError("a camera needs a 3x3 K, a 3x3 R and a t of three numbers")
    to_edges = np.array([[1, 0, 0.5], [0, 1, 0.5], [0, 0, 1]])
    return KNOWN["camera"].check(to_edges @ intrinsics @ np.column_stack([turn, np.ravel(translation)]))


def normalised(camera: Array) -> Array:
    """Scaled so that the third coordinate of a projected point is its depth."""
    return camera / np.linalg.norm(camera[2, :3])


def center(camera: Array) -> Array:
    return -np.linalg.solve(camera[:, :3], camera[:, 3])


def between(left: Array, right: Array, position: float) -> Array:
    """The camera at a share of the way: its centre and intrinsics move linearly, and it turns evenly."""
    from scipy.linalg import rq
    from scipy.spatial.transform import Rotation

    parts = []
    for camera in (left, right):
        intrinsics, rotation = rq(normalised(camera)[:, :3])
        signs = np.sign(np.diag(intrinsics))
        parts.append((intrinsics * signs, rotation * signs[:, None]))
    (near_k, near_r), (far_k, far_r) = parts
    if np.linalg.det(far_r @ near_r.T) < 0:
        raise FoveateError("one camera is the mirror image of the other")
    turn = Rotation.from_rotvec(position * Rotation.from_matrix(far_r @ near_r.T).as_rotvec()).as_matrix()
    place = center(left) + position * (center(right) - center(left))
    return (near_k + position * (far_k - near_k)) @ turn @ near_r @ np.column_stack([np.eye(3), -place])
