"""The depth of what observers look at."""

import cv2
import numpy as np

from foveate.chunks.variables import Array


def fixated_depth(depth: Array, x: Array, y: Array, side: float) -> Array:
    """The mean known depth in a square around each fixation, or NaN where all of it is unknown.

    >>> fixated_depth(np.array([[1, 3, *[np.nan] * 3]]), np.array([0, 2, 4]), np.zeros(3), 3).tolist()
    [2.0, 3.0, nan]
    """
    radius, known = int(side // 2), ~np.isnan(depth)
    (top, bottom), (left, right) = (
        np.clip([centres.astype(np.intp) - radius, centres.astype(np.intp) + radius + 1], 0, size)
        for centres, size in zip((y, x), depth.shape, strict=True)
    )
    sums, counts = (
        table[bottom, right] - table[top, right] - table[bottom, left] + table[top, left]
        for table in (cv2.integral(np.where(known, depth, np.float64(0))), cv2.integral(known.view(np.uint8)))
    )
    return sums / np.where(counts, counts, np.nan)
