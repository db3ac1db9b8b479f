"""An image as light, for models of vision."""

import cv2
import numpy as np

from foveate.chunks.variables import Array
from foveate.errors import FoveateError
from foveate.ops.filters.levels import full_scale


def intensities(image: Array) -> Array:
    """The image in a type that the kernels take. Its scale is free, but light is never negative."""
    if image.dtype in (np.uint8, np.uint16):
        return image
    if image.min() < 0:
        raise FoveateError("the image has negative values; it must hold light intensities")
    return image.astype(np.float32, copy=False)


def shrunk(image: Array, scale: float) -> Array:
    """Resampled by a factor, as float32 with the brightest value at 1."""
    image = intensities(image)
    peak = np.float32(image.max() or 1)
    shape = [max(1, round(side * scale)) for side in image.shape[:2]]
    method = cv2.INTER_AREA if scale < 1 else cv2.INTER_LINEAR
    return cv2.resize(image.astype(np.float32), shape[::-1], interpolation=method) / peak


def unit_light(image: Array) -> Array:
    """Float32 with white at 1."""
    return intensities(image) / np.float32(full_scale(image))
