"""What an image's numbers mean."""

from typing import Any

import cv2
import numpy as np

from foveate.chunks.variables import Array


def full_scale(image: Array) -> float:
    """The value of white: 255 for bytes, and otherwise the usual full scale that the values fit.

    >>> [full_scale(np.array([[value]])) for value in (0.5, 255.0, 4095)]
    [1, 255, 4095]
    """
    if image.dtype == np.uint8:
        return 255
    peak = float(image.max())
    # Resampling may overshoot white a little.
    return next((scale for scale in (1, 255, 1023, 4095, 16383, 65535) if peak <= 1.25 * scale), peak)


def luma(image: Array) -> Array:
    """Grey as float32, by BT.601's weights."""
    pixels = image.astype(np.float32, copy=False)
    return cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY) if image.ndim == 3 else pixels


def as_rgb(image: Array) -> Array:
    """Three channels of bytes or of float32."""
    pixels = image if image.dtype == np.uint8 else image.astype(np.float32, copy=False)
    return pixels if pixels.ndim == 3 else cv2.cvtColor(pixels, cv2.COLOR_GRAY2RGB)


def like(colours: Array, image: Array) -> Array:
    """Float32 RGB in an image's type and channels, rounded and clipped if that holds whole numbers."""
    pixels: Any = colours if image.ndim == 3 else colours[..., 0]
    if image.dtype == np.uint8:
        return cv2.convertScaleAbs(np.maximum(pixels, 0))
    if image.dtype.kind in "iu":
        pixels = np.rint(pixels).clip(np.iinfo(image.dtype).min, np.iinfo(image.dtype).max)
    return pixels.astype(image.dtype)


def as_bytes(image: Array) -> Array:
    """RGB of 8 bits, for showing."""
    return cv2.convertScaleAbs(np.maximum(as_rgb(image), 0), alpha=255 / full_scale(image))
