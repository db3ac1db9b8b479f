"""Non-maximum suppression of soft boundary maps."""

import cv2
import numpy as np

from foveate.chunks.operator import operator
from foveate.chunks.variables import Array
from foveate.ops.segmentation.cracks import unit_map


@operator(output="boundary")
def suppress_non_maxima(boundary: Array) -> Array:
    """Thin a soft map to its ridges, as is usual for neural detectors (Dollar and Zitnick 2015)."""
    from scipy.ndimage import map_coordinates

    soft = _triangle(unit_map(boundary, "boundary").astype(np.float32), 1)
    if min(soft.shape) < 2:
        return soft
    down, across = np.gradient(_triangle(soft, 4))
    (yy, xy), xx = np.gradient(down), np.gradient(across, axis=1)
    with np.errstate(divide="ignore", invalid="ignore"):
        normal = np.nan_to_num(np.arctan(yy * np.where(xy > 0, -1, 1).astype(np.float32) / (xx + 1e-5)))
    y, x = np.indices(soft.shape, np.float32)
    dx, dy = np.cos(normal), np.sin(normal)
    beside = [
        map_coordinates(soft, (y + side * dy, x + side * dx), order=1, mode="nearest") for side in (-1, 1)
    ]
    margin = min(5, min(soft.shape) // 2)
    fades = [
        np.minimum(np.minimum(at, side - 1 - at) / margin, 1)
        for at, side in zip((y, x), soft.shape, strict=True)
    ]
    return soft * (1.01 * soft >= np.maximum(*beside)) * fades[0] * fades[1]


def _triangle(plane: Array, radius: int) -> Array:
    taps = (radius + 1 - np.abs(np.arange(-radius, radius + 1))) / (radius + 1) ** 2
    return cv2.sepFilter2D(plane, -1, taps, taps, borderType=cv2.BORDER_REFLECT)
