"""What the saliency models assume of an image."""

import cv2
import numpy as np

from foveate.chunks.variables import Array
from foveate.errors import FoveateError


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
    """Float32 with white at 1. Past 8 bits, white is the usual full scale that the values fit.

    >>> [float(unit_light(np.array([[value]]))[0, 0]) for value in (0.5, 255.0, 4095)]
    [0.5, 1.0, 1.0]
    """
    if image.dtype == np.uint8:
        return image / np.float32(255)
    image = intensities(image)
    peak = float(image.max())
    # Resampling may overshoot white a little.
    white = next((scale for scale in (1, 255, 1023, 4095, 16383, 65535) if peak <= 1.25 * scale), peak)
    return image / np.float32(white)
